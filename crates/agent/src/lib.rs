//! Runs and measures jobs, and spools their records. No SQL.

pub mod hardware;
mod measure;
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
