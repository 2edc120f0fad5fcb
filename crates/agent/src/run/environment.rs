//! The `SLURM_*` variables of a job and of its steps.

use std::ffi::{OsStr, OsString};

use sledger_model::{ArrayTasks, Job, MemoryRequest, PartOf, TimeLimit};

use super::Submission;

/// Equal to `SLURM_JOB_ID` when that is ours, and not a real Slurm job's.
const OWN_JOB: &str = "SLEDGER_JOB_ID";

#[derive(Default)]
pub struct Variables(pub Vec<(OsString, OsString)>);

impl Variables {
    pub fn set(&mut self, names: &[&str], value: impl ToString) {
        self.0.extend(names.iter().map(|name| (name.into(), value.to_string().into())));
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_os_str())
    }

    fn set_known(&mut self, names: &[&str], value: Option<impl ToString>) {
        value.into_iter().for_each(|value| self.set(names, value));
    }

    fn set_rank(&mut self, rank: u32) {
        self.set(&["SLURM_PROCID", "SLURM_LOCALID"], rank);
        self.set(&["SLURM_NODEID"], 0);
    }
}

/// The job inside which this process runs.
pub enum Enclosing {
    Slurm(String),
    Run(String),
}

impl Enclosing {
    pub fn find() -> Option<Self> {
        let id = std::env::var("SLURM_JOB_ID").ok().filter(|id| !id.is_empty())?;
        let cluster = std::env::var("SLURM_CLUSTER_NAME").map(|name| format!(" on {name}")).unwrap_or_default();
        Some(match std::env::var(OWN_JOB) {
            Ok(own) if own == id => Self::Run(format!("job {id}{cluster}")),
            _ => Self::Slurm(format!("Slurm job {id}{cluster}")),
        })
    }
}

/// The whole environment of the job's command. Inside a real Slurm job, Slurm's variables stay as they are.
pub fn of_job(submission: &Submission, job: &Job, enclosing: Option<&Enclosing>) -> Variables {
    let mut variables = Variables(std::env::vars_os().collect());
    if matches!(enclosing, Some(Enclosing::Run(_))) {
        let describes_outer_job =
            |name: &str| name.starts_with("SLURM_") && name != "SLURM_CONF" && name != "SLURM_TIME_FORMAT";
        variables.0.retain(|(name, _)| !name.to_str().is_some_and(describes_outer_job));
    }
    if !matches!(enclosing, Some(Enclosing::Slurm(_))) {
        set_identity(&mut variables, job);
        // MPI launchers that find these start no more ranks than were asked for, so a plain command goes without.
        if submission.is_batch {
            set_allocation(&mut variables, submission, job);
        }
    }
    if let (Some(tasks), Some(PartOf::Array { array, task })) = (&submission.array, &job.part_of) {
        variables.set(&["SLURM_ARRAY_JOB_ID"], array);
        variables.set(&["SLURM_ARRAY_TASK_ID"], task);
        set_array(&mut variables, tasks);
    }
    variables.0.extend(submission.variables.iter().cloned());
    variables
}

fn set_identity(variables: &mut Variables, job: &Job) {
    variables.set(&["SLURM_JOB_ID", OWN_JOB], job.id);
    variables.set(&["SLURM_JOB_NAME"], &job.name);
    variables.set(&["SLURM_CLUSTER_NAME"], &job.cluster);
    variables.set(&["SLURM_SUBMIT_HOST"], &job.nodes);
    variables.0.extend(std::env::current_dir().map(|directory| ("SLURM_SUBMIT_DIR".into(), directory.into())));
    variables.set_known(&["SLURM_JOB_USER"], job.user.known());
    variables.set_known(&["SLURM_JOB_UID"], job.uid);
    variables.set_known(&["SLURM_JOB_GID"], job.gid);
    variables.set_known(&["SLURM_JOB_ACCOUNT"], job.account.known());
    variables.set_known(&["SLURM_JOB_PARTITION"], job.partition.known());
    variables.set_known(&["SLURM_JOB_QOS"], job.qos.known());
    variables.set_known(&["SLURM_JOB_START_TIME"], job.progress.start.map(|start| start.0));
    let limit = job.time_limit.and_then(TimeLimit::seconds);
    variables.set_known(&["SLURM_JOB_END_TIME"], job.progress.start.zip(limit).map(|(start, limit)| (start + limit).0));
}

fn set_allocation(variables: &mut Variables, submission: &Submission, job: &Job) {
    let request = &submission.request;
    variables.set(&["SLURM_JOBID"], job.id);
    variables.set(&["SLURM_JOB_NODELIST", "SLURM_NODELIST", "SLURMD_NODENAME"], &job.nodes);
    variables.set(&["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], 1);
    variables.set(&["SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE"], request.cpus());
    variables.set(&["SLURM_TASKS_PER_NODE"], request.tasks.unwrap_or(1));
    variables.set_known(&["SLURM_NTASKS", "SLURM_NPROCS"], request.tasks);
    variables.set_known(&["SLURM_CPUS_PER_TASK"], request.cpus_per_task);
    variables.set_known(&["SLURM_GPUS_ON_NODE"], job.allocated.gpus().filter(|gpus| *gpus > 0));
    match request.memory {
        Some(MemoryRequest::PerCpu(each)) => variables.set(&["SLURM_MEM_PER_CPU"], each.0),
        _ => variables.set_known(&["SLURM_MEM_PER_NODE"], job.allocated.memory.map(|memory| memory.0)),
    }
    variables.set(&["SLURM_GTIDS"], 0);
    variables.set_rank(0);
}

fn set_array(variables: &mut Variables, tasks: &ArrayTasks) {
    variables.set(&["SLURM_ARRAY_TASK_COUNT"], tasks.count());
    variables.set_known(&["SLURM_ARRAY_TASK_MIN"], tasks.ids().next());
    variables.set_known(&["SLURM_ARRAY_TASK_MAX"], tasks.ids().next_back());
    variables.set(&["SLURM_ARRAY_TASK_STEP"], sledger_slurm::job_id::stride(tasks).unwrap_or(1));
}

/// What one task of a numbered step gets on top of srun's own environment.
pub fn of_task(job: &Job, step: u32, request: &super::Request, rank: u32) -> Variables {
    let mut variables = Variables::default();
    let tasks = request.tasks.unwrap_or(1);
    variables.set(&["SLURM_STEP_ID", "SLURM_STEPID"], step);
    variables.set(&["SLURM_STEP_NODELIST"], &job.nodes);
    variables.set(&["SLURM_STEP_NUM_NODES"], 1);
    variables.set(
        &["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_TASKS_PER_NODE", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"],
        tasks,
    );
    variables.set(&["SLURM_CPUS_ON_NODE"], request.cpus());
    variables.set_known(&["SLURM_CPUS_PER_TASK"], request.cpus_per_task);
    variables.set(&["SLURM_GTIDS"], (0..tasks).map(|rank| rank.to_string()).collect::<Vec<_>>().join(","));
    variables.set_rank(rank);
    variables
}
