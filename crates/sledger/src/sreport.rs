//! `sledger sreport`

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use sledger_agent::run::CLUSTER as OWN_CLUSTER;
use sledger_agent::say;
use sledger_model::{Text, is_named};
use sledger_report::sreport::{Request, Settings, Unit};
use sledger_report::table::{Layout, Table, abbreviates};
use sledger_report::{View, printable};
use sledger_slurm::lists;

use crate::location::Location;
use crate::site::{self, Site};
use crate::store::Store;

const REPORTS: &str = "\
Reports:
  cluster Utilization
  cluster AccountUtilizationByUser | AccountUtilizationByQOS | UserUtilizationByAccount
  cluster UserUtilizationByWckey | WCKeyUtilizationByUser
  user TopUsage [Group] [TopCount=N]
  job SizesByAccount | SizesByWckey | SizesByAccountAndWckey [Grouping=N,N] [PrintJobCount] [FlatView]
  reservation Utilization

Each takes Start=, End=, Clusters= and Format=, and as they apply Users=, Accounts=, WCKeys= and Tree.
The default period is yesterday. With no report, commands are read from standard input.";

#[derive(clap::Args)]
#[command(infer_long_args = true, args_override_self = true, after_help = REPORTS)]
pub struct Arguments {
    /// Report on every cluster
    #[arg(short, long = "all_clusters", conflicts_with_all = ["cluster", "local"])]
    all_clusters: bool,
    /// Report on these clusters; the jobs of sledger run are on "local" [default: this machine's]
    #[arg(
        short = 'M',
        long,
        env = "SREPORT_CLUSTER",
        hide_env_values = true,
        value_name = "LIST",
        conflicts_with = "local"
    )]
    cluster: Option<String>,
    /// Report on this machine's cluster
    #[arg(long)]
    local: bool,
    /// No title or header
    #[arg(short, long)]
    noheader: bool,
    /// End each field with |
    #[arg(short, long, overrides_with = "parsable2")]
    parsable: bool,
    /// Separate fields with |
    #[arg(short = 'P', long)]
    parsable2: bool,
    /// Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer [default: Minutes]
    #[arg(short, value_name = "UNIT", value_parser = Unit::parse)]
    time: Option<Unit>,
    /// These resources, or ALL [default: cpu]
    #[arg(short = 'T', long, env = "SREPORT_TRES", value_name = "LIST", hide_env_values = true)]
    tres: Option<String>,
    /// Order users by Name or by Time [default: Time]
    #[arg(short, long, value_name = "ORDER", value_parser = is_by_name)]
    sort: Option<bool>,
    /// Print the version of Slurm that it answers as
    #[arg(short = 'V', long)]
    version: bool,
    /// Accepted, as Slurm's are. They change no report
    #[arg(short = 'Q', long, short_alias = 'v', aliases = ["verbose", "immediate", "federation"], hide = true)]
    quiet: bool,
    #[arg(long, action = clap::ArgAction::Help, hide = true)]
    usage: (),
    /// The report, and its conditions
    #[arg(value_name = "REPORT")]
    words: Vec<String>,
}

fn is_by_name(order: &str) -> Result<bool> {
    ensure!(abbreviates(order, "name", 1) || abbreviates(order, "time", 1), "the order is Name or Time");
    Ok(abbreviates(order, "name", 1))
}

struct Session {
    arguments: Arguments,
    settings: Settings,
    site: Site,
    history: Store,
}

impl Arguments {
    pub fn report(mut self, location: &Location, view: View) -> Result<u8> {
        let mut ledger = location.open()?;
        let site = Site::read(&mut ledger)?;
        let settings = Settings {
            table: Table {
                layout: Layout::chosen(self.parsable, self.parsable2, "|"),
                has_header: !self.noheader,
                to_terminal: io::stdout().is_terminal(),
            },
            unit: self.time.unwrap_or(Unit::MINUTES),
            resources: self.tres.take(),
            by_name: self.sort == Some(true),
            view,
            dialect: site.version(&[])?.dialect(),
            clock: site::clock()?,
            time_format: site::time_format(),
        };
        let words = if self.version { vec!["version".to_owned()] } else { std::mem::take(&mut self.words) };
        let mut session = Session { arguments: self, settings, site, history: ledger };
        if words.is_empty() { session.converse() } else { session.obey(&words).map(|_| 0) }
    }
}

impl Session {
    /// The exit status is 1 if any command failed.
    fn converse(&mut self) -> Result<u8> {
        let (mut status, mut line) = (0, String::new());
        loop {
            if io::stdin().is_terminal() {
                write!(io::stdout(), "sreport: ").and_then(|()| io::stdout().flush())?;
            }
            line.clear();
            if io::stdin().read_line(&mut line)? == 0 {
                return Ok(status);
            }
            self.settings.clock = site::clock()?;
            match shlex::split(&line).context("a quote is not closed").and_then(|words| self.obey(&words)) {
                Ok(true) => {}
                Ok(false) => return Ok(status),
                Err(error) if error.is::<io::Error>() => return Err(error),
                Err(error) => {
                    say(printable(&format!("{error:#}")));
                    status = 1;
                }
            }
        }
    }

    /// Returns whether to go on.
    fn obey(&mut self, words: &[String]) -> Result<bool> {
        let Some(command) = words.first() else { return Ok(true) };
        let commands = [
            ("help", 2),
            ("quiet", 4),
            ("exit", 1),
            ("quit", 4),
            ("local", 3),
            ("nonparsable", 4),
            ("parsable", 8),
            ("parsable2", 9),
            ("sort", 1),
            ("time", 1),
            ("verbose", 4),
            ("version", 4),
        ];
        let value = || words.get(1).with_context(|| format!("{command} needs a value"));
        match commands.into_iter().find(|(name, least)| abbreviates(command, name, *least)).map(|(name, _)| name) {
            Some("exit" | "quit") => return Ok(false),
            Some("help") => writeln!(io::stdout(), "{REPORTS}")?,
            Some("version") => write!(io::stdout(), "{}", site::version_line(self.site.version(&[])?))?,
            Some(name @ ("nonparsable" | "parsable" | "parsable2")) => {
                self.settings.table.layout = Layout::chosen(name == "parsable", name == "parsable2", "|")
            }
            Some("sort") => self.settings.by_name = is_by_name(value()?)?,
            Some("time") => self.settings.unit = Unit::parse(value()?)?,
            Some(_) => {}
            None => {
                let request = Request::parse(words, &self.settings.clock)?;
                let clusters = self.clusters(&request);
                self.settings.dialect = self.site.version(&clusters)?.dialect();
                io::stdout().write_all(&self.settings.report(&request, &clusters, &mut self.history)?)?;
            }
        }
        Ok(true)
    }

    /// What `sledger run` recorded is its user's own word, so it counts only if named, or if there is nothing else.
    fn clusters(&self, request: &Request) -> Vec<Text> {
        let mut named = self.arguments.cluster.iter().flat_map(|list| lists::split(list)).collect::<Vec<_>>();
        named.extend(request.filter.clusters.iter().cloned());
        if named.is_empty() && !self.arguments.all_clusters && !request.has("all_clusters") {
            named.extend(self.site.home().cloned());
        }
        let mut clusters: Vec<_> = self.site.clusters().filter(|name| is_named(&named, name)).cloned().collect();
        if is_named(&named, OWN_CLUSTER) && (clusters.is_empty() || !named.is_empty()) {
            clusters.push(OWN_CLUSTER.into());
        }
        clusters.sort();
        clusters.dedup();
        clusters
    }
}
