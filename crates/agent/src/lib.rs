//! Measures jobs, its own or Slurm's, and spools what it finds. No SQL.

mod channel;
pub mod hardware;
mod measure;
pub mod node;
pub mod run;
pub mod spool;
pub mod srun;
mod system;

use std::io::Write;

pub use sledger_collect::Root;

/// In one step.
pub const MOST_TASKS: u32 = 4096;

/// Writes a message to standard error in one piece. A closed stream must not stop a job, so failure is ignored.
pub fn say(message: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("sledger: {message}\n").as_bytes());
}

pub fn name_ignored(options: &[String]) {
    if !options.is_empty() {
        say(format_args!("ignoring what means nothing on one machine: {}", options.join(", ")));
    }
}

fn host_name() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().split('.').next().unwrap_or_default().to_owned()
}

/// Tells of an outage when it begins, when its cause changes and when it ends, and not in between.
pub struct Outage {
    cause: Option<String>,
    at_its_end: &'static str,
}

impl Outage {
    pub fn new(at_its_end: &'static str) -> Self {
        Self { cause: None, at_its_end }
    }

    pub fn note(&mut self, error: Option<impl std::fmt::Display>) {
        let cause = error.map(|error| format!("{error:#}").replace(char::is_control, " "));
        match &cause {
            _ if cause == self.cause => {}
            Some(cause) => say(format_args!("{cause}; trying again until it works")),
            None => say(self.at_its_end),
        }
        self.cause = cause;
    }
}
