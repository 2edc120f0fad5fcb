//! The names that Slurm gives its cgroups, from 20.11 to 26.05, and the title of a step's slurmstepd.

use sledger_model::{JobId, StepId};

use crate::codes::parse_sluid;
use crate::job_id::parse_step;

pub const STEP_DAEMON: &str = "slurmstepd";

/// For a folder that holds one slurmd's jobs: its node's name, which is empty unless a host may run several.
pub fn node_of_base(name: &str, is_v2: bool) -> Option<&str> {
    let node = if is_v2 { name.strip_suffix("slurmstepd.scope")? } else { name.strip_prefix("slurm")? };
    if node.is_empty() {
        Some(node)
    } else if is_v2 {
        node.strip_suffix('_')
    } else {
        node.strip_prefix('_')
    }
}

/// For a job's folder: its id, unless it is named by its SLUID.
pub fn job(name: &str) -> Option<Option<JobId>> {
    match name.strip_prefix("job_") {
        Some(id) => Some(Some(JobId(id.parse().ok()?))),
        None => parse_sluid(name).map(|_| None),
    }
}

/// A heterogeneous step's `+N` is left out: each component has a job id of its own.
fn step_id(text: &str) -> Option<StepId> {
    parse_step(text.split('+').next()?)
}

pub fn step(name: &str) -> Option<StepId> {
    step_id(name.strip_prefix("step_")?)
}

/// The task's rank in its step, over all nodes.
pub fn task(name: &str) -> Option<u32> {
    name.strip_prefix("task_")?.parse().ok()
}

/// From `slurmstepd: [12.batch]` or `slurmstepd: [12.extern stepmgr]`.
pub fn step_of_title(title: &str) -> Option<(JobId, StepId)> {
    let (job, step) = title.strip_prefix("slurmstepd: [")?.split([']', ' ']).next()?.split_once('.')?;
    Some((JobId(job.parse().ok()?), step_id(step)?))
}
