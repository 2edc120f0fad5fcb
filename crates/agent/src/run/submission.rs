//! What a user asks `run` for.

use std::ffi::OsString;
use std::path::PathBuf;

use rustix::process::Signal;
use sledger_model::{ArrayTasks, Job, Mebibytes, MemoryRequest, Notes, Resources, Seconds, Text};

use super::Files;
use crate::hardware::Setup;

/// The cluster that `run` files its jobs under. Its ids are its own.
pub const CLUSTER: &str = "local";

/// A signal that warns of the time limit.
#[derive(Clone, Copy, Debug)]
pub struct Warning {
    pub signal: Signal,
    pub before: Seconds,
    /// To the script itself, in place of its numbered steps.
    pub to_script: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub tasks: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub memory: Option<MemoryRequest>,
    pub generic: Vec<(Text, u64)>,
}

impl Request {
    pub fn cpus(&self) -> u32 {
        self.tasks.unwrap_or(1).saturating_mul(self.cpus_per_task.unwrap_or(1))
    }

    pub fn states_cpus(&self) -> bool {
        self.tasks.or(self.cpus_per_task).is_some()
    }

    pub fn resources(&self) -> Resources {
        let memory = self.memory.map(|request| match request {
            MemoryRequest::PerCpu(each) => each.times(self.cpus()),
            MemoryRequest::PerNode(all) => all,
            MemoryRequest::WholeNode => {
                let machine = rustix::system::sysinfo();
                Mebibytes((machine.totalram * u64::from(machine.mem_unit)) >> 20)
            }
        });
        Resources {
            cpus: Some(self.cpus()),
            memory,
            nodes: Some(1),
            other: self.generic.clone(),
            ..Resources::default()
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub command: Vec<OsString>,
    /// A batch job gets all of Slurm's variables, and its processes end with it. A plain command runs as under `time`.
    pub is_batch: bool,
    /// With the name, account, partition, QOS and time limit that were asked for.
    pub job: Job,
    pub notes: Notes,
    pub request: Request,
    pub array: Option<ArrayTasks>,
    pub files: Files,
    pub directory: Option<PathBuf>,
    pub variables: Vec<(OsString, OsString)>,
    pub warning: Option<Warning>,
    /// The options that have already been named as meaning nothing here.
    pub ignored: Vec<String>,
    pub node: Setup,
}
