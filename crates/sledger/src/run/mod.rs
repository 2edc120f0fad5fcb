//! `sledger run`

mod ignored;
mod options;
mod script;
mod srun;

use std::ffi::OsString;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use ignored::{Ignored, Sbatch};
use options::Common;
use rustix::process::Signal;
use script::Script;
use sledger_agent::run::{Submission, Warning};
use sledger_agent::{name_ignored, say};
use sledger_model::{ArrayTasks, Job, JobId, Note, Notes, Record, Seconds, Text, TimeLimit};
use sledger_slurm::{Invalid, job_id};
pub use srun::srun;

use crate::Action;
use crate::location::Location;
use crate::node::Place;

#[derive(Args)]
#[command(
    infer_long_args = true,
    args_override_self = true,
    after_help = "The options are sbatch's, and override a script's #SBATCH lines. Only --time is enforced; the other \
        requests are what use is compared with. sbatch's remaining options are accepted and ignored."
)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
    /// Account to record the job under
    #[arg(short = 'A', long, value_name = "NAME")]
    account: Option<String>,
    /// Run an array, such as 1-10, 1,3,8 or 0-30:3%2; %N runs N at once
    #[arg(short, long, value_name = "TASKS", value_parser = job_id::parse_tasks)]
    array: Option<ArrayTasks>,
    /// Warn the steps, or with B: the script, before the time limit, such as B:USR1@60
    #[arg(long, value_name = "SIGNAL", value_parser = parse_warning)]
    signal: Option<Warning>,
    /// Comment to record with the job
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// Run this with sh, as a batch script
    #[arg(long, value_name = "COMMANDS", conflicts_with = "command")]
    wrap: Option<OsString>,
    /// Print no summary
    #[arg(short = 'Q', long)]
    quiet: bool,
    #[command(flatten)]
    place: Place,
    #[arg(short, long, hide = true)]
    partition: Option<String>,
    #[arg(short, long, hide = true)]
    qos: Option<String>,
    /// It always does.
    #[arg(short = 'W', long, hide = true)]
    wait: bool,
    #[command(flatten)]
    ignored: Ignored<Sbatch>,
    /// A command or a batch script, and its arguments
    #[arg(required_unless_present = "wrap", trailing_var_arg = true)]
    command: Vec<OsString>,
}

const SIGNALS: [(&str, Signal); 11] = [
    ("HUP", Signal::HUP),
    ("INT", Signal::INT),
    ("QUIT", Signal::QUIT),
    ("ABRT", Signal::ABORT),
    ("KILL", Signal::KILL),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
    ("ALRM", Signal::ALARM),
    ("TERM", Signal::TERM),
    ("URG", Signal::URG),
    ("XCPU", Signal::XCPU),
];

/// `[B:]signal[@seconds]`
fn parse_warning(text: &str) -> Result<Warning, Invalid> {
    let upper = text.to_ascii_uppercase();
    let (flags, rest) = upper.split_once(':').unwrap_or(("", &upper));
    let (name, before) = rest.split_once('@').unwrap_or((rest, "60"));
    let named = SIGNALS.iter().find(|(known, _)| *known == name.trim_start_matches("SIG")).map(|(_, signal)| *signal);
    let signal = named.or_else(|| Signal::from_named_raw(name.parse().ok()?));
    let warning = signal.zip(before.parse().ok()).map(|(signal, before)| Warning {
        signal,
        before: Seconds(before),
        to_script: flags.contains('B'),
    });
    warning.ok_or_else(|| Invalid::new(text, "a signal and seconds, such as USR1@60 or B:TERM@30"))
}

fn command_line(program: &str, arguments: &[OsString]) -> String {
    let quoted = arguments.iter().map(|word| word.to_string_lossy()).map(|word| {
        let is_plain = !word.is_empty()
            && word.chars().all(|character| character.is_alphanumeric() || "-_=./:,%@+".contains(character));
        if is_plain { word.into_owned() } else { shlex::try_quote(&word).unwrap_or_default().into_owned() }
    });
    [program.to_owned()].into_iter().chain(quoted).collect::<Vec<_>>().join(" ")
}

/// Reads the command line again, with the script's options before its own.
fn with_directives(script: &Script, before: &[OsString], after: &[OsString]) -> Result<Arguments> {
    let mut checker =
        Arguments::augment_args(clap::Command::new("#SBATCH")).no_binary_name(true).disable_help_flag(true);
    for directive in &script.directives {
        let place = || format!("{}, line {}", script.path.display(), directive.line);
        let matches = checker.try_get_matches_from_mut(directive.words.iter().map(String::as_str).chain(["script"]));
        let matches = matches.map_err(|error| {
            anyhow!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
        });
        let matches = matches.with_context(place)?;
        if let [stray, _, ..] = &matches.get_many::<OsString>("command").into_iter().flatten().collect::<Vec<_>>()[..] {
            bail!("{}: {stray:?} is not an option", place());
        }
    }
    let from_script: Vec<_> =
        script.directives.iter().flat_map(|directive| &directive.words).map(OsString::from).collect();
    match crate::parse(&[before, &from_script, after].concat())?.action {
        Action::Run(arguments) => Ok(*arguments.0),
        _ => unreachable!("the command is the same as at the first reading"),
    }
}

impl Arguments {
    fn submission(self, script: Option<Script>, submit_line: String) -> Result<Submission> {
        let request = self.common.request()?;
        let directory = self.common.directory()?;
        let program = self.command.first().and_then(|program| Path::new(program).file_name());
        let name = self
            .common
            .job_name
            .clone()
            .unwrap_or_else(|| program.map_or("wrap".into(), |name| name.to_string_lossy().into()));
        let is_batch = script.is_some()
            || self.wrap.is_some()
            || self.array.is_some()
            || request.states_cpus()
            || request.memory.is_some()
            || !request.generic.is_empty();
        let command = match (script, self.wrap) {
            (_, Some(commands)) => vec!["/bin/sh".into(), "-c".into(), commands],
            (Some(script), _) => {
                let path = if directory.is_some() { std::path::absolute(script.path)? } else { script.path };
                [&script.interpreter[..], &[path.into()], &self.command[1..]].concat()
            }
            (None, None) => self.command,
        };
        let mut notes = Notes::default();
        notes.set_text(Note::SubmitLine, submit_line);
        notes.set_text(Note::Comment, self.comment.unwrap_or_default());
        let recorded_only = [(&self.partition, "--partition"), (&self.qos, "--qos")];
        let recorded_only =
            recorded_only.iter().filter(|(value, _)| value.is_some()).map(|(_, name)| (*name).to_owned());
        let text = |text: &Option<String>| text.as_ref().map(Text::from).unwrap_or_default();
        Ok(Submission {
            command,
            is_batch,
            job: Job {
                name: name.into(),
                account: text(&self.account),
                partition: text(&self.partition),
                qos: text(&self.qos),
                time_limit: Some(self.common.time.unwrap_or(TimeLimit::Unlimited)),
                ..Job::default()
            },
            notes,
            request,
            array: self.array,
            files: self.common.files(),
            directory,
            variables: self.common.variables(),
            warning: self.signal,
            node: self.place.setup_for_a_job()?,
            ignored: recorded_only.chain(self.common.ignored()).chain(self.ignored.0).collect(),
        })
    }
}

/// `words` is the whole command line.
pub fn run(mut arguments: Arguments, words: &[OsString], location: &Location) -> Result<u8> {
    let subcommand = words.windows(2).position(|pair| pair[1] == "run" && pair[0] != "--db").unwrap_or_default() + 1;
    let (before, after) = words.split_at(subcommand + 1);
    let script = arguments.command.first().map(|name| Script::find(name)).transpose()?.flatten();
    if let Some(script) = script.as_ref().filter(|script| !script.directives.is_empty()) {
        arguments = with_directives(script, before, after)?;
    }
    let quiet = arguments.quiet;
    let submission = arguments.submission(script, command_line("sledger run", after))?;
    name_ignored(&submission.ignored);
    let reserved = location.reserve(submission.array.as_ref().map_or(1, ArrayTasks::count));
    let reserved = reserved.inspect_err(|error| say(format_args!("this job will not be recorded: {error:#}"))).ok();
    let (spool, id) = reserved.map_or((None, JobId(std::process::id())), |(spool, id)| (Some(spool), id));
    let summarise = |record: &Record, stored: bool| {
        let [outcome, figures] = sledger_report::job::summary(record, SystemTime::now().into());
        let stored = if stored { "" } else { " (not recorded)" };
        match (quiet, figures.is_empty()) {
            (true, _) => {}
            (false, true) => say(format_args!("{outcome}{stored}")),
            (false, false) => say(format_args!("{outcome}{stored}\n  {figures}")),
        }
    };
    Ok(sledger_agent::run::run(&submission, id, spool.as_ref(), &summarise)?)
}
