//! The files of `--input`, `--output` and `--error`.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sledger_model::{Job, StepId};

/// Patterns for their names. A stream without one is passed through.
#[derive(Clone, Debug, Default)]
pub struct Files {
    pub input: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub append: bool,
}

impl Files {
    /// One task's standard input, output and error. Errors go with the output unless they have a file of their own.
    pub fn open(&self, directory: Option<&Path>, job: &Job, step: StepId, rank: u32) -> io::Result<[Option<File>; 3]> {
        let mut reading = OpenOptions::new();
        reading.read(true);
        // Appending lets several tasks share a file.
        let mut writing = OpenOptions::new();
        writing.append(true).create(true).custom_flags(if self.append { 0 } else { libc::O_TRUNC });
        let open = |pattern: Option<&String>, options: &OpenOptions| {
            let Some(pattern) = pattern else { return Ok(None) };
            let name = if pattern == "none" {
                "/dev/null".to_owned()
            } else {
                sledger_slurm::pattern::expand(pattern, job, step, rank)
            };
            let path = directory.unwrap_or(Path::new("")).join(name);
            options
                .open(&path)
                .map(Some)
                .map_err(|error| io::Error::new(error.kind(), format!("cannot open {}: {error}", path.display())))
        };
        let error = self.error.as_ref().or(self.output.as_ref());
        Ok([open(self.input.as_ref(), &reading)?, open(self.output.as_ref(), &writing)?, open(error, &writing)?])
    }
}
