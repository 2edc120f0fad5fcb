//! A whole job's use beside what it held.

use std::ops::Add;

use crate::{
    Basis, Bytes, CpuTime, Direction, Figure, Job, MemoryRequest, Micros, Record, Resource, Statistic, Step, StepId,
    Timestamp, Usage,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assessment {
    /// None until the job starts.
    pub elapsed: Option<Micros>,
    pub cpus: Option<u32>,
    pub gpus: Option<u64>,
    pub requested_memory: Option<Bytes>,
    pub usage: Usage,
    pub cpu_efficiency: Option<f64>,
    pub memory_efficiency: Option<f64>,
    pub time_efficiency: Option<f64>,
}

impl Assessment {
    pub fn of(record: &Record, now: Timestamp) -> Self {
        let job = &record.job;
        let (elapsed, usage) = match &record.measurement {
            Some(measured) => (Some(measured.elapsed), measured.usage),
            None => (job.progress.start.map(|_| job.progress.elapsed(now).micros()), reported_usage(&record.steps)),
        };
        let cpus = job.cpus();
        let requested_memory = job.requested_memory();
        // Slurm reports a step's use only when the step ends, so until the job does the sum is short.
        let whole = record.measurement.is_some() || job.progress.is_finished();
        let cpu_efficiency = || usage.cpu.filter(|_| whole)?.value.total().share_of(elapsed?.times(cpus?));
        let memory_efficiency = || usage.needed_memory.filter(|_| whole)?.value.share_of(requested_memory?);
        let time_efficiency = || elapsed?.share_of(job.time_limit?.seconds()?.micros());
        Self {
            elapsed,
            cpus,
            gpus: job.allocated.gpus().or(job.requested.gpus()),
            requested_memory,
            usage,
            cpu_efficiency: cpu_efficiency(),
            memory_efficiency: memory_efficiency(),
            time_efficiency: time_efficiency(),
        }
    }
}

impl Record {
    /// A step's elapsed time and usage: measured, or else as Slurm reported them.
    pub fn step_figures(&self, step: &Step, now: Timestamp) -> (Micros, Usage) {
        match self.measurement.as_ref().and_then(|measurement| measurement.step(step.id)) {
            Some(measured) => (measured.elapsed, measured.usage),
            None => (step.progress.elapsed(now).micros(), reported_usage(std::slice::from_ref(step))),
        }
    }
}

impl Job {
    /// Over all nodes. A request for each CPU, or for whole nodes, comes to whatever was then allocated.
    pub fn requested_memory(&self) -> Option<Bytes> {
        let from_request = || match self.memory_request? {
            MemoryRequest::PerCpu(each) => Some(each.times(self.cpus()?)),
            MemoryRequest::PerNode(each) => Some(each.times(self.number_of_nodes()?)),
            MemoryRequest::WholeNode => None,
        };
        self.allocated.memory.or(self.requested.memory).or_else(from_request).map(|memory| memory.bytes())
    }
}

/// The CPU time of the steps, if any has a figure.
pub fn cpu_of(steps: &[Step]) -> Option<CpuTime> {
    steps.iter().filter_map(|step| step.cpu).reduce(Add::add)
}

impl Step {
    /// The peak of all its tasks together, as nearly as the statistics tell. Slurm's total is only the last sample.
    fn peak(&self, resource: &Resource) -> Option<Bytes> {
        let get = |statistic| self.statistics.get(resource, Direction::In, statistic).map(Bytes);
        let tasks = self.tasks.unwrap_or(1);
        let at_least = get(Statistic::Min).map(|min| min.times(tasks)).max(get(Statistic::Max));
        match get(Statistic::Total).or(get(Statistic::Average).map(|average| average.times(tasks))) {
            Some(total) => at_least.max(Some(total)),
            None => get(Statistic::Max).map(|max| max.times(tasks)),
        }
    }

    fn total(&self, resource: &Resource, direction: Direction) -> Option<u64> {
        let get = |statistic| self.statistics.get(resource, direction, statistic);
        get(Statistic::Total).or_else(|| Some(get(Statistic::Average)?.saturating_mul(self.tasks?.into())))
    }
}

/// Numbered steps that overlap add up. A batch script mostly waits while they run, so its peak is not added to theirs.
fn peak_of(steps: &[Step], resource: &Resource) -> Option<Bytes> {
    let mut changes = Vec::new();
    let mut highest = None;
    for step in steps {
        let Some(peak) = step.peak(resource) else { continue };
        highest = highest.max(Some(peak));
        if let (StepId::Numbered(_), Some(start), Some(end)) = (step.id, step.progress.start, step.progress.end) {
            changes.extend([(start, i128::from(peak.0)), (end, -i128::from(peak.0))]);
        }
    }
    changes.sort_unstable();
    let mut held = 0;
    for (_, change) in changes {
        held += change;
        highest = highest.max(Some(Bytes(held.clamp(0, u64::MAX.into()) as u64)));
    }
    highest
}

/// What Slurm's figures for these steps come to.
fn reported_usage(steps: &[Step]) -> Usage {
    fn reported<T>(value: Option<T>) -> Option<Figure<T>> {
        value.map(|value| Figure { value, basis: Basis::Reported })
    }
    let total = |resource, direction| {
        steps.iter().filter_map(|step| step.total(&resource, direction)).reduce(u64::saturating_add)
    };
    Usage {
        cpu: reported(cpu_of(steps)),
        needed_memory: reported(peak_of(steps, &Resource::Memory)),
        virtual_size: reported(peak_of(steps, &Resource::VirtualMemory)),
        major_faults: reported(total(Resource::Pages, Direction::In)),
        read: reported(total(Resource::Disk, Direction::In).map(Bytes)),
        written: reported(total(Resource::Disk, Direction::Out).map(Bytes)),
        charged_memory: None,
        minor_faults: None,
    }
}
