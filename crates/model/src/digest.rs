//! One run of a job in one row: what it held and what it used, with its steps folded in.

use std::ops::RangeInclusive;
use std::sync::Arc;

use minicbor::{Decode, Encode};

use crate::{
    Assessment, Basis, Bytes, Exit, Figure, Finding, JobId, Joules, Mebibytes, Micros, PartOf, Pauses, Payer, Query,
    Record, Seconds, Source, State, Step, Text, TimeLimit, Timestamp, Window,
};

/// What names a run. Sums need none of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Particulars {
    pub id: JobId,
    pub lacks_raw_id: bool,
    pub part_of: Option<PartOf>,
    pub name: Text,
    pub nodes: Text,
    /// Several are joined by `+`.
    pub gpu_type: Text,
    pub exit: Option<Exit>,
    /// Of its widest step.
    pub tasks: Option<u32>,
    /// No one node needed more.
    pub fullest_node: Option<Mebibytes>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Digest {
    pub payer: Arc<Payer>,
    pub particulars: Particulars,
    pub is_self_reported: bool,
    pub state: Option<State>,
    pub ran_out_of_memory: bool,
    /// The submit time if it `has_submit`, and otherwise the nearest thing to it.
    pub filed: Timestamp,
    pub has_submit: bool,
    pub eligible: Option<Timestamp>,
    pub start: Option<Timestamp>,
    /// The end if it `has_end`, and otherwise how far it counts.
    pub until: Timestamp,
    pub has_end: bool,
    pub pauses: Pauses,
    pub elapsed: Option<Micros>,
    pub time_limit: Option<Seconds>,
    pub node_count: Option<u32>,
    pub cpus: Option<u32>,
    pub memory: Option<Mebibytes>,
    pub gpus: Option<u64>,
    pub billing: Option<u64>,
    pub cpu: Option<Figure<Micros>>,
    pub cpu_capacity: Option<Micros>,
    pub peak_memory: Option<Figure<Bytes>>,
    /// Added up over its GPUs.
    pub gpu_busy: Option<Micros>,
    pub energy: Option<Figure<Joules>>,
}

/// A search of digests.
#[derive(Clone, Debug, Encode, Decode)]
#[rustfmt::skip]
pub struct Search {
    #[n(0)] pub query: Query,
    /// Otherwise the first to be submitted comes first.
    #[n(1)] pub newest_first: bool,
    /// How far to count the jobs that have not ended.
    #[n(2)] pub now: Timestamp,
}

/// A digest whose particulars, other than its name and its type of GPU, are unpacked only if they are wanted.
pub struct Found<'a> {
    pub digest: &'a mut Digest,
    pub unpack: &'a dyn Fn(&mut Particulars),
}

impl<'a> Found<'a> {
    pub fn whole(self) -> &'a Digest {
        (self.unpack)(&mut self.digest.particulars);
        self.digest
    }
}

/// Of one resource over a whole run: in CPU or GPU seconds, or in byte seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Use {
    pub used: f64,
    /// What it could have used.
    pub capacity: f64,
}

impl Use {
    pub fn efficiency(self) -> f64 {
        self.used / self.capacity
    }

    pub fn idle(self) -> f64 {
        (self.capacity - self.used).max(0.0)
    }

    fn of(used: f64, capacity: f64) -> Option<Self> {
        (capacity > 0.0).then_some(Self { used, capacity })
    }
}

fn firm<T>(figure: Option<Figure<T>>) -> Option<T> {
    figure.filter(|figure| figure.basis < Basis::AtLeast).map(|figure| figure.value)
}

impl Digest {
    /// Of a prepared record.
    pub fn of(record: &Record, payer: Arc<Payer>, until: Timestamp, now: Timestamp) -> Self {
        let (Record { job, findings, .. }, held) = (record, Assessment::of(record, now));
        let usage = held.usage.on_basis(if held.is_whole { Basis::Exact } else { Basis::AtLeast });
        let hardware = record.measurement.as_ref().map(|measured| &measured.hardware);
        let gpus = held.gpus.max(hardware.map(|used| used.gpus.len() as u64).filter(|seen| *seen > 0));
        let is_gpu_load_own = hardware.is_none_or(|used| used.gpu_load_basis() != Basis::NodeWide);
        let gpu_busy = || Some(Micros((held.gpu_efficiency? * held.elapsed?.times(gpus?).0 as f64).round() as u64));
        let peak_memory = usage.needed_memory.filter(|_| !findings.has(Finding::PageCache));
        let resources = if job.allocated.gpus().is_some() { &job.allocated } else { &job.requested };
        let gpu_types: Vec<_> = resources.other.iter().filter_map(|(name, _)| name.strip_prefix("gres/gpu:")).collect();
        let of_whole_nodes = held.energy.map(|value| Figure { value, basis: Basis::NodeWide });
        Self {
            payer,
            particulars: Particulars {
                id: job.id,
                lacks_raw_id: job.raw_id().is_none(),
                part_of: job.part_of.clone(),
                name: job.name.clone(),
                nodes: if job.progress.start.is_some() { job.nodes.clone() } else { Text::default() },
                gpu_type: gpu_types.join("+").into(),
                exit: job.progress.exit.filter(|_| job.progress.is_finished()),
                tasks: record
                    .steps
                    .iter()
                    .filter(|step| step.id != crate::StepId::Extern)
                    .filter_map(Step::task_count)
                    .max(),
                fullest_node: firm(peak_memory).map(|peak| Mebibytes(record.fullest_node(peak).0.div_ceil(1 << 20))),
            },
            is_self_reported: job.source == Source::Run,
            state: job.progress.state,
            ran_out_of_memory: findings.has(Finding::OutOfMemory),
            filed: job.filed_at(),
            has_submit: job.submit.is_some(),
            eligible: job.eligible,
            start: job.progress.start,
            until,
            has_end: job.progress.end.is_some(),
            pauses: Pauses::of(job),
            elapsed: held.elapsed,
            time_limit: job.time_limit.and_then(TimeLimit::seconds),
            node_count: job.number_of_nodes(),
            cpus: held.cpus,
            memory: held.requested_memory.map(|bytes| Mebibytes(bytes.0 >> 20)),
            gpus,
            billing: job.allocated.billing,
            cpu: usage.cpu.map(|cpu| cpu.map(|cpu| cpu.total())),
            cpu_capacity: held.cpu_capacity,
            peak_memory,
            gpu_busy: gpu_busy().filter(|_| is_gpu_load_own),
            energy: hardware.and_then(|used| used.energy()).or(of_whole_nodes),
        }
    }

    pub fn life(&self) -> RangeInclusive<Timestamp> {
        self.filed.min(self.start.unwrap_or(self.filed))..=self.until.max(self.filed)
    }

    /// When it held what it was allocated. None if it never started.
    pub fn running(&self) -> Option<Window> {
        self.start.map(|start| Window { start, end: self.until.max(start) })
    }

    /// From when it could have started, as far as that is known.
    pub fn wait(&self) -> Option<Seconds> {
        let from = self.eligible.or(self.has_submit.then_some(self.filed)).filter(|_| !self.is_self_reported)?;
        Some(self.start?.since(from))
    }

    pub fn cpu_use(&self) -> Option<Use> {
        Use::of(firm(self.cpu)?.as_seconds(), self.cpu_capacity?.as_seconds())
    }

    /// Its peak counts for all its time, since it had to ask for that much. One that was killed for memory used all.
    pub fn memory_use(&self) -> Option<Use> {
        let (held, seconds) = (self.memory?.bytes(), self.elapsed?.as_seconds());
        let peak = if self.ran_out_of_memory { held } else { firm(self.peak_memory)? };
        Use::of(peak.0 as f64 * seconds, held.0 as f64 * seconds)
    }

    pub fn gpu_use(&self) -> Option<Use> {
        Use::of(self.gpu_busy?.as_seconds(), self.elapsed?.times(self.gpus?).as_seconds())
    }

    pub fn time_efficiency(&self) -> Option<f64> {
        self.elapsed?.share_of(self.time_limit?.micros())
    }
}
