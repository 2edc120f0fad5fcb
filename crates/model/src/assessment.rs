//! A whole job's use beside what it held.

use std::ops::Add;

use crate::{
    Basis, Bytes, CpuTime, Direction, Figure, Finding, Job, Joules, Mebibytes, MemoryRequest, Micros, Note, Record,
    Resource, State, Statistic, Step, StepId, Timestamp, Usage,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assessment {
    /// None until the job starts.
    pub elapsed: Option<Micros>,
    pub cpus: Option<u32>,
    pub gpus: Option<u64>,
    pub requested_memory: Option<Bytes>,
    pub usage: Usage,
    pub energy: Option<Joules>,
    /// The CPU time that it could have used, wherever that gives an efficiency.
    pub cpu_capacity: Option<Micros>,
    pub cpu_efficiency: Option<f64>,
    /// Only where the other nodes were not measured.
    pub first_node_cpu_efficiency: Option<f64>,
    pub memory_efficiency: Option<f64>,
    pub gpu_efficiency: Option<f64>,
    pub time_efficiency: Option<f64>,
    /// Its figures cover all its nodes, and all its time so far.
    pub is_whole: bool,
}

impl Assessment {
    pub fn of(record: &Record, now: Timestamp) -> Self {
        let Record { job, findings, steps, notes, .. } = record;
        let (elapsed, usage) = match &record.measurement {
            Some(measured) => (Some(measured.elapsed), measured.usage),
            None => (job.progress.known_elapsed(now).map(|elapsed| elapsed.micros()), record.reported_usage()),
        };
        let requested_memory = job.requested_memory();
        // Slurm reports a step's use only when the step ends, so until the job does the sum is short.
        let is_over = record.measurement.is_some() || job.progress.state.is_none_or(State::is_final);
        let is_whole = is_over && !findings.has(Finding::FirstNodeOnly);
        let cpu = usage.cpu.filter(|_| is_over).map(|cpu| cpu.value.total());
        let capacity =
            |cpus: Option<u32>| Some(elapsed?.times(cpus?)).filter(|capacity| capacity.0 > 0 && cpu.is_some());
        let cpu_capacity = match findings.has(Finding::WholeCores) {
            true => capacity(job.required_cpus.or(job.requested.cpus)).zip(cpu).map(|(asked, used)| asked.max(used)),
            false => capacity(job.cpus()),
        };
        let (cpu_capacity, busy) =
            (cpu_capacity.filter(|_| is_whole), |capacity: Option<Micros>| cpu?.share_of(capacity?));
        let first_node_cpus = || {
            let script = steps.iter().find(|step| step.id == StepId::Batch)?;
            script.allocated.cpus.or(job.cpus()?.checked_div(job.number_of_nodes()?))
        };
        let memory_efficiency = || usage.needed_memory?.value.share_of(requested_memory?);
        let time_efficiency = || elapsed?.share_of(job.time_limit?.seconds()?.micros());
        let noted_energy = |notes: &crate::Notes| notes.number(Note::ConsumedEnergy).map(Joules);
        // The script's and the extern step's cover the same nodes at the same time as the others.
        let of_steps = || {
            let numbered = steps.iter().filter(|step| matches!(step.id, StepId::Numbered(_)));
            let all_numbered = numbered.filter_map(|step| noted_energy(&step.notes)).reduce(Add::add);
            steps.iter().map(|step| noted_energy(&step.notes)).fold(all_numbered, Option::max)
        };
        let untracked_gpus = job.untracked.as_ref().and_then(|untracked| untracked.gpus());
        let gpus = job.allocated.gpus().or(job.requested.gpus()).max(untracked_gpus);
        let gpu_efficiency = || match &record.measurement {
            Some(measured) => {
                // An agent does not learn of the GPUs on a node where no step ran.
                let seen = measured.hardware.gpus.len() as u64;
                let held = gpus.filter(|_| job.source != crate::Source::Run).unwrap_or(0).max(seen);
                Some(measured.hardware.gpu_efficiency(measured.elapsed)? * seen as f64 / held as f64)
            }
            None => Some(gpu_time_used(steps, now)?.share_of(elapsed?.times(gpus?))?.min(1.0)),
        };
        Self {
            elapsed,
            cpus: job.cpus(),
            gpus,
            gpu_efficiency: gpu_efficiency().filter(|_| is_whole),
            requested_memory,
            usage,
            energy: job.allocated.energy.or(noted_energy(notes)).or_else(of_steps),
            cpu_capacity,
            cpu_efficiency: busy(cpu_capacity),
            first_node_cpu_efficiency: findings
                .has(Finding::FirstNodeOnly)
                .then(|| busy(capacity(first_node_cpus())))
                .flatten(),
            memory_efficiency: memory_efficiency().filter(|_| is_whole && !findings.has(Finding::PageCache)),
            time_efficiency: time_efficiency(),
            is_whole,
        }
    }
}

impl Record {
    /// That of the steps, unless a listing gave the job more than it gave them.
    pub fn cpu(&self) -> Option<CpuTime> {
        let listed = self.job.listed.as_ref().and_then(|listed| listed.cpu);
        cpu_of(&self.steps)
            .into_iter()
            .chain(listed)
            .max_by_key(|cpu| cpu.total())
            .filter(|_| !self.findings.doubt_cpu())
    }

    fn reported_usage(&self) -> Usage {
        let Self { findings, steps, .. } = self;
        let mut usage = reported_usage(steps);
        let basis = if findings.has(Finding::LostCpu) { Basis::Repaired } else { Basis::Reported };
        usage.cpu = self.cpu().map(|value| Figure { value, basis });
        if findings.has(Finding::ShrunkenDisk) {
            [&mut usage.read, &mut usage.written]
                .into_iter()
                .flatten()
                .for_each(|figure| figure.basis = Basis::Repaired);
        }
        if findings.has(Finding::OutOfMemory) {
            let value = usage.needed_memory.map(|peak| peak.value).max(self.memory_limit_reached());
            usage.needed_memory = value.map(|value| Figure { value, basis: Basis::AtLeast });
        }
        usage
    }

    /// For a job that was killed for memory, one node's limit: a step's own, or else the job's.
    pub fn memory_limit_reached(&self) -> Option<Bytes> {
        let Self { job, steps, .. } = self;
        let killed = steps.iter().filter(|step| step.progress.state == Some(State::OutOfMemory));
        let of_step =
            |step: &Step| Some(Bytes(step.allocated.memory?.bytes().0 / u64::from(step.allocated.nodes?.max(1))));
        let of_job = || Some(Bytes(job.requested_memory()?.0 / u64::from(job.number_of_nodes().unwrap_or(1).max(1))));
        killed.filter_map(of_step).max().or_else(of_job)
    }

    /// The most memory that any one node can have needed, to judge by the job's `peak` over them all.
    pub fn fullest_node(&self, peak: Bytes) -> Bytes {
        let nodes = self.job.number_of_nodes().unwrap_or(1);
        if let Some(measured) = &self.measurement {
            let peaks = measured.nodes.iter().filter_map(|node| node.usage.needed_memory).map(|peak| peak.value);
            let has_all = nodes > 1 && peaks.clone().count() == nodes as usize;
            return peaks.max().filter(|_| has_all).unwrap_or(peak);
        }
        let numbered = || self.steps.iter().filter(|step| matches!(step.id, StepId::Numbered(_)));
        let share_on_a_node = |step: &Step| {
            let largest_task = step.statistics.get(&Resource::Memory, Direction::In, Statistic::Max)?;
            let tasks = step.tasks?.div_ceil(step.node_count.or(step.allocated.nodes)?.max(1));
            Bytes(largest_task).times(tasks).share_of(step.peak(&Resource::Memory)?)
        };
        let Some(share) = numbered().map(|step| share_on_a_node(step).unwrap_or(1.0).min(1.0)).reduce(f64::max) else {
            return peak;
        };
        // Unlike in the job's peak, the script counts on top of its steps: this must not err low.
        let script = self.steps.iter().find(|step| step.id == StepId::Batch);
        let script = script.and_then(|step| step.peak(&Resource::Memory)).unwrap_or_default();
        Bytes((peak.0 as f64 * share) as u64) + script
    }

    /// A step's elapsed time and usage: measured, or else as Slurm reported them.
    pub fn step_figures(&self, step: &Step, now: Timestamp) -> (Option<Micros>, Usage) {
        match self.measurement.as_ref().and_then(|measurement| measurement.step(step.id)) {
            Some(measured) => (Some(measured.elapsed), measured.usage),
            None => (
                step.progress.known_elapsed(now).map(|elapsed| elapsed.micros()),
                reported_usage(std::slice::from_ref(step)),
            ),
        }
    }
}

impl Job {
    /// What it asked for, over all nodes.
    pub fn memory_asked_for(&self) -> Option<Mebibytes> {
        self.requested.memory.or_else(|| match self.memory_request? {
            MemoryRequest::PerCpu(each) => Some(each.times(self.cpus()?)),
            MemoryRequest::PerNode(each) => Some(each.times(self.number_of_nodes().unwrap_or(1))),
            MemoryRequest::WholeNode => None,
        })
    }

    /// Over all nodes. A request for each CPU, or for whole nodes, comes to whatever was then allocated.
    pub fn requested_memory(&self) -> Option<Bytes> {
        self.allocated.memory.or(self.memory_asked_for()).map(Mebibytes::bytes)
    }
}

/// Slurm gives each step the percentages of its tasks' GPUs, added up, as of its last sample.
fn gpu_time_used(steps: &[Step], now: Timestamp) -> Option<Micros> {
    let utilization = Resource::Other(crate::hardware_use::GPU_BUSY.into());
    let used = |step: &Step| {
        let percent = step.total(&utilization, Direction::In)?;
        Some(Micros(step.progress.known_elapsed(now)?.micros().times(percent).0 / 100))
    };
    steps.iter().filter_map(used).reduce(Add::add)
}

/// The CPU time of the steps, if any has a figure.
fn cpu_of(steps: &[Step]) -> Option<CpuTime> {
    steps.iter().filter_map(|step| step.cpu).reduce(Add::add)
}

impl Step {
    /// The peak of all its tasks together, as nearly as the statistics tell. Slurm's total is only the last sample.
    pub fn peak(&self, resource: &Resource) -> Option<Bytes> {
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
        get(Statistic::Total).or_else(|| Some(get(Statistic::Average)?.saturating_mul(self.task_count()?.into())))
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
pub fn reported_usage(steps: &[Step]) -> Usage {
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
        present: None,
    }
}
