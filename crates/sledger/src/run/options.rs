//! The options that sbatch and srun have in common.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use sledger_agent::MOST_TASKS;
use sledger_agent::run::{Files, Request};
use sledger_model::{Mebibytes, MemoryRequest, Resources, TimeLimit};
use sledger_slurm::{Invalid, duration, size, tres};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum OpenMode {
    Append,
    Truncate,
}

#[derive(clap::Args)]
pub struct Common {
    /// Name of the job [default: the program's]
    #[arg(short = 'J', long, value_name = "NAME")]
    pub job_name: Option<String>,
    /// Tasks that each srun starts
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    ntasks: Option<u32>,
    /// CPUs for each task
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=65_535))]
    cpus_per_task: Option<u32>,
    /// Memory for the job, such as 500M or 4G; 0 for all
    #[arg(long, value_name = "SIZE", value_parser = size::parse_memory, overrides_with_all = ["mem_per_cpu", "mem_per_gpu"])]
    mem: Option<Mebibytes>,
    /// Memory for each CPU
    #[arg(long, value_name = "SIZE", value_parser = size::parse_memory, overrides_with = "mem_per_gpu")]
    mem_per_cpu: Option<Mebibytes>,
    /// Generic resources, such as gpu:2 or gpu:a100:1
    #[arg(long, value_name = "LIST")]
    gres: Option<String>,
    /// GPUs, such as 2 or a100:2
    #[arg(short = 'G', long, alias = "gpus-per-node", value_name = "N")]
    gpus: Option<String>,
    /// Time limit: minutes, M:S, H:M:S or D-H:M:S
    #[arg(short, long, value_name = "TIME", value_parser = duration::parse_limit, allow_negative_numbers = true)]
    pub time: Option<TimeLimit>,
    /// File for standard output and error, such as slurm-%j.out [default: pass them through]
    #[arg(short, long, value_name = "PATTERN")]
    output: Option<String>,
    /// File for standard error
    #[arg(short, long, value_name = "PATTERN")]
    error: Option<String>,
    /// File for standard input
    #[arg(short, long, value_name = "PATTERN")]
    input: Option<String>,
    /// What to do with an output file that exists [default: truncate]
    #[arg(long, value_name = "MODE")]
    open_mode: Option<OpenMode>,
    /// Folder to run in
    #[arg(short = 'D', long, value_name = "FOLDER")]
    chdir: Option<PathBuf>,
    /// Variables to add to the environment, such as ALL,SEED=7
    #[arg(long, value_name = "LIST")]
    export: Option<String>,

    #[arg(short = 'N', long, hide = true, value_parser = least_nodes)]
    nodes: Option<u32>,
    #[arg(long, hide = true, alias = "tasks-per-node", value_parser = value_parser!(u32).range(1..))]
    ntasks_per_node: Option<u32>,
    #[arg(long, hide = true)]
    gpus_per_task: Option<String>,
    #[arg(long, hide = true, value_parser = value_parser!(u32).range(1..=65_535))]
    cpus_per_gpu: Option<u32>,
    #[arg(long, hide = true, value_parser = size::parse_memory)]
    mem_per_gpu: Option<Mebibytes>,
}

/// `2` or `2-4`.
fn least_nodes(text: &str) -> Result<u32, Invalid> {
    let least = text.split(['-', ',']).next().and_then(|least| least.parse().ok());
    least.filter(|least| *least > 0).ok_or_else(|| Invalid::new(text, "a number of nodes"))
}

impl Common {
    /// The tasks of all the nodes that were asked for run here.
    pub fn request(&self) -> Result<Request> {
        let spread = self.nodes.unwrap_or(1).saturating_mul(self.ntasks_per_node.unwrap_or(1));
        let tasks = self.ntasks.or((spread > 1 || self.ntasks_per_node.is_some()).then_some(spread));
        let task_count = tasks.unwrap_or(1);
        ensure!(task_count <= MOST_TASKS, "{task_count} tasks are more than the limit of {MOST_TASKS} on one machine");
        let gpus = self.gpus.as_ref().or(self.gpus_per_task.as_ref());
        let copies = if self.gpus.is_some() { 1 } else { task_count as usize };
        let list: Vec<_> =
            gpus.into_iter().flat_map(|gpus| vec![format!("gpu:{gpus}"); copies]).chain(self.gres.clone()).collect();
        let generic = if list.is_empty() { Vec::new() } else { tres::parse_generic(&list.join(","))? };
        let gpu_count = Resources { other: generic.clone(), ..Resources::default() }.gpus().filter(|count| *count > 0);
        let cpus_for_gpus = self
            .cpus_per_gpu
            .zip(gpu_count)
            .map(|(each, gpus)| u64::from(each).saturating_mul(gpus).div_ceil(task_count.into()));
        let whole = self.mem.or(self.mem_per_gpu.zip(gpu_count).map(|(each, gpus)| each.times(gpus)));
        let memory = match (whole, self.mem_per_cpu) {
            (Some(Mebibytes(0)), _) | (_, Some(Mebibytes(0))) => Some(MemoryRequest::WholeNode),
            _ => whole.map(MemoryRequest::PerNode).or(self.mem_per_cpu.map(MemoryRequest::PerCpu)),
        };
        let cpus_per_task = self.cpus_per_task.or(cpus_for_gpus.and_then(|cpus| cpus.try_into().ok()));
        Ok(Request { tasks, cpus_per_task, memory, generic })
    }

    pub fn files(&self) -> Files {
        Files {
            input: self.input.clone(),
            output: self.output.clone(),
            error: self.error.clone(),
            append: self.open_mode == Some(OpenMode::Append),
        }
    }

    pub fn directory(&self) -> Result<Option<PathBuf>> {
        let resolve = |folder: &PathBuf| {
            folder.join(".").canonicalize().with_context(|| format!("cannot run in {}", folder.display()))
        };
        self.chdir.as_ref().map(resolve).transpose()
    }

    /// The environment is always passed on, since there is no login on another node to rebuild it from.
    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        let pairs = self.export.iter().flat_map(|list| list.split(',')).filter_map(|item| item.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Those whose values cannot be honoured here.
    pub fn ignored(&self) -> Vec<String> {
        let restricts = self
            .export
            .as_ref()
            .is_some_and(|list| list.split(',').all(|item| !item.eq_ignore_ascii_case("all") && !item.contains('=')));
        let options = [(self.nodes.is_some_and(|nodes| nodes > 1), "--nodes"), (restricts, "--export")];
        options.iter().filter(|(ignored, _)| *ignored).map(|(_, name)| (*name).to_owned()).collect()
    }
}
