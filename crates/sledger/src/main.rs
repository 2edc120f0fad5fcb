//! Arguments, settings, and dispatch on the name that the program was called by.

mod admin;
mod agent;
mod answers;
mod audit;
mod import;
mod inventory;
mod link;
mod location;
mod manual;
mod node;
mod parallel;
mod run;
mod sacct;
mod seff;
mod serve;
mod settings;
mod site;
mod source;
mod sreport;
mod sstat;
mod store;
mod top;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::builder::FalseyValueParser;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use sledger_agent::say;
use sledger_report::View;

/// Job accounting for Slurm clusters and single machines
#[derive(Parser)]
#[command(name = "sledger", version, max_term_width = 100)]
struct Cli {
    /// The ledger: a file, or a postgres:// URL [default: SLEDGER_DB, then sledger/ledger.db in your data folder]
    #[arg(long, global = true, value_name = "FILE")]
    db: Option<OsString>,
    /// The server: a host, a URL or a socket [default: SLEDGER_SERVER, then the one in /etc/sledger]
    #[arg(long, global = true, value_name = "ADDRESS")]
    server: Option<String>,
    /// Show imported jobs as Slurm would, with nothing repaired
    #[arg(long, global = true, env = "SLEDGER_AS_RECORDED", value_parser = FalseyValueParser::new(), hide_env_values = true)]
    as_recorded: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Run a command or a batch script, and record what it uses
    Run(Deferred<run::Arguments>),
    /// Show what one job asked for and what it used
    Job(Deferred<answers::job::Arguments>),
    /// List jobs with their CPU, memory, GPU and time efficiency
    Jobs(Deferred<answers::jobs::Arguments>),
    /// Draw #SBATCH lines for next time from like runs
    Advise(Deferred<answers::advise::Arguments>),
    /// Sum up what was allocated and used, and the waits, or make a bill
    Usage(Deferred<answers::usage::Arguments>),
    /// Show who and what leaves most idle, and which running jobs do so now
    Waste(Deferred<answers::waste::Arguments>),
    /// Write jobs, steps or series as Parquet, CSV or JSON Lines
    Export(Deferred<answers::export::Arguments>),
    /// List jobs and steps as Slurm's sacct does
    Sacct(Deferred<sacct::Arguments>),
    /// Show running steps as Slurm's sstat does
    Sstat(Deferred<sstat::Arguments>),
    /// Watch what running jobs use, beside what they hold
    Top(Deferred<top::Arguments>),
    /// Sum up usage as Slurm's sreport does
    Sreport(Deferred<sreport::Arguments>),
    /// Show a job's efficiency as Slurm's seff does
    Seff(Deferred<seff::Arguments>),
    /// Make links named sacct, sstat, sreport and seff, through which sledger stands in for Slurm's commands
    Link(Deferred<link::Arguments>),
    /// Add a site's history from slurmdbd's database, a dump of it, sacct or a Cray's inventory
    Import(Deferred<import::Arguments>),
    /// List what was repaired or flagged, and check the ledger against its sources
    Audit(Deferred<audit::Arguments>),
    /// Show this node's hardware, and what can be read of it
    Node(Deferred<node::Arguments>),
    /// List this machine's or a Cray's nodes, or write Slurm's configuration for them
    Inventory(Deferred<inventory::Arguments>),
    /// Sum every job again for sreport and usage. Storing a job keeps the sums current, so this only checks or repairs them
    Rollup,
    /// Write the settings, the certificate and the systemd units for a cluster
    Setup(Deferred<admin::setup::Arguments>),
    /// Keep a cluster's ledger and answer for it, or with --open show your own in a browser
    Serve(Deferred<serve::Arguments>),
    /// Measure Slurm's jobs on this node, for the server
    Agent(Deferred<agent::Arguments>),
    /// List each node's sources, lag and cost
    Nodes(Deferred<admin::nodes::Arguments>),
    /// Check an installation, and say what to mend
    Doctor(Deferred<admin::doctor::Arguments>),
    /// Copy the ledger as it is at one moment, even while it is served
    Backup(Deferred<admin::backup::Arguments>),
    /// Move a ledger from a file to PostgreSQL or back, and verify it
    Copy(Deferred<admin::copy::Arguments>),
    /// Get a token for the server, or revoke tokens
    Token(Deferred<admin::token::Arguments>),
    /// Write the man pages and the shell completions
    Manual(Deferred<manual::Arguments>),
}

/// Arguments that are described to clap only if their command is the one called, which saves each start some time.
struct Deferred<T>(Box<T>);

impl<T: FromArgMatches> FromArgMatches for Deferred<T> {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        T::from_arg_matches(matches).map(|arguments| Self(Box::new(arguments)))
    }

    fn from_arg_matches_mut(matches: &mut clap::ArgMatches) -> Result<Self, clap::Error> {
        T::from_arg_matches_mut(matches).map(|arguments| Self(Box::new(arguments)))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

impl<T: Args> Args for Deferred<T> {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.defer(T::augment_args)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        command.defer(T::augment_args_for_update)
    }
}

/// Listing sacct's fields takes a tenth of the time of a small query, so only the help does it.
fn with_all_help() -> clap::Command {
    Cli::command().mut_subcommands(|command| match command.get_name() {
        "sacct" => command.after_long_help(sacct::field_help()),
        _ => command,
    })
}

fn parse(words: &[OsString]) -> Result<Cli, clap::Error> {
    let matches = Cli::command().try_get_matches_from(words).or_else(|_| with_all_help().try_get_matches_from(words));
    Cli::from_arg_matches_mut(&mut matches?)
}

fn dispatch(mut words: Vec<OsString>) -> anyhow::Result<u8> {
    let called_as = words.first().and_then(|name| Path::new(name).file_name()?.to_str());
    if called_as == Some("srun") {
        return run::srun(&words);
    }
    let drop_in = link::DROP_INS.into_iter().find(|name| Some(*name) == called_as);
    if let Some(name) = drop_in {
        words.splice(..1, ["sledger".into(), name.into()]);
    }
    let Cli { db, server, as_recorded, action } = parse(&words)?;
    let view = if as_recorded { View::AsRecorded } else { View::Repaired };
    let location = location::Location::new(db, server, drop_in.and_then(|_| link::ledger()));
    let own_words = words.splitn(2, |word| word == "sacct").last().unwrap_or_default();
    match action {
        Action::Run(arguments) => {
            return run::run(*arguments.0, &location.fit_to_record(&words), &location).inspect(|_| location.deliver());
        }
        Action::Sreport(arguments) => return arguments.0.report(&location, view),
        Action::Seff(arguments) => return arguments.0.show(&location, view),
        Action::Doctor(arguments) => return arguments.0.check(&location),
        Action::Sstat(arguments) => arguments.0.list(&location)?,
        Action::Top(arguments) => arguments.0.show(&location)?,
        Action::Setup(arguments) => arguments.0.write()?,
        Action::Serve(arguments) => arguments.0.serve(&location)?,
        Action::Agent(arguments) => arguments.0.watch(&location)?,
        Action::Nodes(arguments) => arguments.0.list(&location)?,
        Action::Backup(arguments) => arguments.0.copy(&location)?,
        Action::Copy(arguments) => arguments.0.copy()?,
        Action::Token(arguments) => arguments.0.issue(&location)?,
        Action::Manual(arguments) => arguments.0.write(with_all_help())?,
        Action::Job(arguments) => arguments.0.show(&location, view)?,
        Action::Jobs(arguments) => arguments.0.list(&location)?,
        Action::Advise(arguments) => arguments.0.advise(&location)?,
        Action::Usage(arguments) => arguments.0.report(&location)?,
        Action::Waste(arguments) => arguments.0.report(&location)?,
        Action::Export(arguments) => arguments.0.export(&location)?,
        Action::Sacct(arguments) => arguments.0.list(own_words, &location, view)?,
        Action::Link(arguments) => arguments.0.link(&location)?,
        Action::Import(arguments) => arguments.0.import(&location)?,
        Action::Audit(arguments) => arguments.0.audit(&location)?,
        Action::Node(arguments) => arguments.0.show()?,
        Action::Inventory(arguments) => arguments.0.show(&location)?,
        Action::Rollup => {
            let (days, wrong) = location.open()?.rebuild_rollups()?;
            writeln!(std::io::stdout(), "{} summed; {wrong} had been wrong", sledger_report::count(days, "day"))?;
        }
    }
    Ok(0)
}

/// A message may quote a database's address that was given in the wrong place, or a line of the settings.
fn without_passwords(message: &str) -> String {
    let arguments = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let before_host =
        |word: &str| Some(format!("{}@", word.rsplit_once('@')?.0.split_once(":/")?.1.split_once(':')?.1));
    let in_query = |word: &str| Some(format!("password={}", word.split_once("password=")?.1.split('&').next()?));
    arguments.chain(message.split_whitespace().map(str::to_owned)).fold(message.to_owned(), |message, word| {
        let secrets = [(before_host(&word), "***@"), (in_query(&word), "password=***")];
        secrets.into_iter().fold(message, |message, (secret, mask)| match secret {
            Some(secret) => message.replace(&secret, mask),
            None => message,
        })
    })
}

fn main() -> ExitCode {
    let error = match dispatch(std::env::args_os().collect()) {
        Ok(status) => return status.into(),
        Err(error) => error,
    };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let text = usage.to_string();
        let _ = if without_passwords(&text) == text {
            usage.print()
        } else {
            std::io::stderr().write_all(without_passwords(&text).as_bytes())
        };
        // Slurm's commands exit with 1 on a usage error, and scripts check for that.
        return u8::from(usage.use_stderr()).into();
    }
    // After `| head` there is nothing to say. The status is that of SIGPIPE, which ends Slurm's commands.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::from(141);
    }
    say(sledger_report::printable(&without_passwords(&format!("{error:#}"))));
    ExitCode::FAILURE
}
