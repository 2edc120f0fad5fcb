//! Starting one task, inside its cgroup from its first instruction.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use minicbor::{Decode, Encode};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit, setsid, umask};
use sledger_collect::cgroup::{Cgroup, Version};

use super::environment::Variables;
use crate::measure::{Clock, Task};
use crate::say;
use crate::system::{self, Signals};

/// Those that srun hands on.
const LIMITS: [Resource; 10] = [
    Resource::As,
    Resource::Core,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Memlock,
    Resource::Nofile,
    Resource::Nproc,
    Resource::Rss,
    Resource::Stack,
];

/// What a task would have inherited from whoever asked for it.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Inheritance {
    #[n(0)]
    umask: u32,
    #[n(1)]
    limits: [(Option<u64>, Option<u64>); 10],
}

impl Inheritance {
    pub fn of_this_process() -> Self {
        let mask = umask(Mode::empty());
        umask(mask);
        Self { umask: mask.bits(), limits: LIMITS.map(getrlimit).map(|limit| (limit.current, limit.maximum)) }
    }

    fn take_on(&self) -> io::Result<()> {
        umask(Mode::from_bits_truncate(self.umask));
        for (resource, (current, maximum)) in LIMITS.into_iter().zip(self.limits) {
            setrlimit(resource, Rlimit { current, maximum })?;
        }
        Ok(())
    }
}

pub struct Launch<'a> {
    pub command: &'a [OsString],
    pub environment: Variables,
    pub directory: Option<&'a Path>,
    pub streams: [Option<File>; 3],
    pub inheritance: &'a Inheritance,
    /// In a session of its own, by which its orphans are known. It then ends if we do.
    pub detached: bool,
}

impl Launch<'_> {
    /// A command that cannot be run says so itself and exits as it would under a shell.
    pub fn start(self, cgroup: Cgroup, signals: &Signals) -> io::Result<Task> {
        let unified = cgroup.folders().find(|folder| folder.version == Version::V2);
        let (mut gate, opener) = io::pipe()?;
        let (forked, misplaced) = match unified.map(|folder| system::fork_into(&File::open(&folder.path)?)) {
            Some(Ok(forked)) => (forked, None),
            // Before Linux 5.7, and in containers that forbid clone3.
            _ => (system::fork()?, unified),
        };
        let Some(pid) = forked else {
            drop(opener);
            for folder in cgroup.folders().filter(|folder| folder.version == Version::V1) {
                // A thread that moves itself does so without stalling. If it fails, the cgroup is found empty.
                let _ = std::fs::write(folder.path.join("tasks"), "0");
            }
            let _ = gate.read(&mut [0]);
            self.become_command(signals)
        };
        let is_counted = cgroup.cpu.is_some() && misplaced.is_none_or(|folder| folder.add(pid).is_some());
        let clock = match (is_counted, self.detached) {
            (true, _) => Clock::None,
            (false, true) => Clock::from_the_start(pid),
            (false, false) => Clock::Later,
        };
        Ok(Task::new(pid, cgroup, clock))
    }

    fn become_command(self, signals: &Signals) -> ! {
        let program = self.command[0].clone();
        let error = self.exec(signals).unwrap_or_else(|error| error);
        say(format_args!("cannot run {}: {error}", program.display()));
        system::exit_now(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
    }

    fn exec(self, signals: &Signals) -> io::Result<io::Error> {
        if self.detached {
            setsid()?;
            set_parent_process_death_signal(Some(Signal::KILL))?;
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env_clear().envs(self.environment.0);
        if let Some(directory) = self.directory {
            command.current_dir(directory);
        }
        for (stream, attach) in self.streams.into_iter().zip([Command::stdin::<File>, Command::stdout, Command::stderr])
        {
            stream.map(|file| attach(&mut command, file));
        }
        self.inheritance.take_on()?;
        signals.release();
        Ok(command.exec())
    }
}
