//! Asks the real sacct, for those who cannot read its database.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use sledger_model::{Seconds, Window};

use crate::listing::{Options, read_text};
use crate::{Error, History, Result};

/// slurmdbd builds a whole answer in memory, so no question covers more than this.
pub const LONGEST_WINDOW: Seconds = Seconds(86_400);

/// No name has it, as names can have `|`.
const DELIMITER: &str = "\x1f";

pub struct Sacct {
    program: PathBuf,
    cluster: Option<String>,
}

impl Sacct {
    /// The first on PATH that is not this program under another name.
    pub fn find(cluster: Option<String>) -> Result<Self> {
        let own = std::env::current_exe()?;
        let is_slurms = |program: &PathBuf| {
            program.canonicalize().is_ok_and(|file| file != own && file.file_name() != own.file_name())
        };
        let program = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .map(|folder| folder.join("sacct"))
            .find(is_slurms);
        Ok(Self {
            program: program.ok_or_else(|| Error::Unsuitable("Slurm's sacct is not on PATH".to_owned()))?,
            cluster,
        })
    }

    /// Every job that sacct lets this user see.
    pub fn read(&self, window: Window) -> Result<History> {
        let utc = |time: sledger_model::Timestamp| {
            jiff::Timestamp::from_second(time.0.max(1)).unwrap_or_default().strftime("%FT%T").to_string()
        };
        let mut command = Command::new(&self.program);
        command
            .args(["--allusers", "--duplicates", "--parsable2", "--noconvert", "--format=ALL"])
            .arg(format!("--delimiter={DELIMITER}"));
        command
            .args(["-S", &utc(window.start), "-E", &utc(window.end)])
            .args(self.cluster.iter().map(|name| format!("--clusters={name}")));
        command.env("TZ", "UTC").env_remove("SLURM_TIME_FORMAT").env("SLURM_BITSTR_LEN", "0");
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let listing = std::io::BufReader::new(child.stdout.take().expect("it is piped"));
        let (history, ended) = std::thread::scope(|scope| {
            let ended = scope.spawn(|| child.wait_with_output());
            (read_text(listing, "sacct", &Options::default()), ended.join())
        });
        let ended = ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let complaint = String::from_utf8_lossy(&ended.stderr);
        if ended.status.code().is_some_and(|code| code != 0) || (history.is_ok() && !ended.status.success()) {
            return Err(Error::Unsuitable(format!(
                "sacct failed ({}): {}",
                ended.status,
                complaint.lines().last().unwrap_or_default()
            )));
        }
        history
    }
}
