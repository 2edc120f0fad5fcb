//! The command line of the `srun` that jobs of `run` get.

use std::ffi::OsString;

use anyhow::Result;
use clap::Parser;
use sledger_agent::srun::Srun;

use super::ignored::{self, Ignored};
use super::options::Common;

/// Run a step of the enclosing job of sledger run
#[derive(Parser)]
#[command(name = "srun", version, infer_long_args = true, args_override_self = true)]
struct Arguments {
    #[command(flatten)]
    common: Common,
    /// Start each line of output with its task's number
    #[arg(short, long)]
    label: bool,
    /// End all tasks when one fails
    #[arg(short = 'K', long, value_name = "0|1", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    kill_on_bad_exit: Option<u8>,
    /// Do not wait for other steps to free CPUs
    #[arg(long)]
    overlap: bool,
    /// These two describe what happens anyway.
    #[arg(long, hide = true)]
    exact: bool,
    #[arg(short, long, hide = true)]
    unbuffered: bool,
    #[command(flatten)]
    ignored: Ignored<ignored::Srun>,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn srun(words: &[OsString]) -> Result<u8> {
    // srun also takes the value joined to the short option, and clap cannot be told so.
    let options = words.iter().position(|word| word == "-K0" || word == "-K1");
    let respelled = options.map(|at| {
        [&words[..at], &[words[at].to_string_lossy().replace("-K", "-K=").into()], &words[at + 1..]].concat()
    });
    let arguments =
        Arguments::try_parse_from(words).or_else(|error| respelled.map_or(Err(error), Arguments::try_parse_from))?;
    let Arguments { common, label, kill_on_bad_exit, overlap, ignored, command, .. } = arguments;
    // Within a job, srun's --exclusive asks for what steps get here anyway.
    let ignored = ignored.0.into_iter().filter(|option| option != "--exclusive").chain(common.ignored()).collect();
    let step = Srun {
        command,
        submit_line: super::command_line("srun", &words[1..]),
        name: common.job_name.as_ref().map(Into::into),
        request: common.request()?,
        time_limit: common.time,
        files: common.files(),
        directory: common.directory()?,
        variables: common.variables(),
        label,
        overlap,
        all_or_nothing: kill_on_bad_exit.is_some_and(|kill| kill != 0),
        ignored,
    };
    Ok(step.run()?)
}
