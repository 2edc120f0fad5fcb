use std::fmt;
use std::ops::RangeInclusive;

use minicbor::{Decode, Encode};

use crate::{
    CpuTime, Findings, Joules, Measurement, Mebibytes, Member, NodeReport, Notes, Seconds, Step, StepSeries, Text,
    Timestamp, Window,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct JobId(#[n(0)] pub u32);

impl fmt::Display for JobId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// All that is known of one run of a job. The ledger keeps the parts apart, and a query loads only those it needs.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Record {
    #[n(0)]
    pub job: Job,
    #[n(1)]
    pub notes: Notes,
    /// In the order of their ids.
    #[n(2)]
    pub steps: Vec<Step>,
    #[n(3)]
    pub measurement: Option<Box<Measurement>>,
    /// The job's first, then the steps' in the order of their ids. A job's only step has none of its own.
    #[n(4)]
    pub series: Vec<StepSeries>,
    /// From agents, until `combine_reports` has used them. The ledger links them to the job.
    #[cbor(skip)]
    pub reports: Vec<NodeReport>,
    #[cbor(skip)]
    pub findings: Findings,
}

/// One run of a job, as its scheduler saw it. Ids wrap and requeues add runs, so its identity is cluster, id and
/// submit time together.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Job {
    #[n(0)]
    pub cluster: Text,
    #[n(1)]
    pub id: JobId,
    #[n(2)]
    pub submit: Option<Timestamp>,
    #[n(3)]
    pub source: Source,
    /// Of two records of this run from one kind of source, the later has the higher revision.
    #[n(4)]
    pub revision: u64,
    #[n(5)]
    pub name: Text,
    #[n(6)]
    pub user: Text,
    #[n(7)]
    pub uid: Option<u32>,
    #[n(8)]
    pub gid: Option<u32>,
    #[n(9)]
    pub account: Text,
    #[n(10)]
    pub partition: Text,
    #[n(11)]
    pub qos: Text,
    #[n(12)]
    pub eligible: Option<Timestamp>,
    #[n(13)]
    pub progress: Progress,
    #[n(14)]
    pub time_limit: Option<TimeLimit>,
    #[n(15)]
    pub requested: Resources,
    #[n(16)]
    pub memory_request: Option<MemoryRequest>,
    #[n(17)]
    pub allocated: Resources,
    /// A host list, such as `n[1-3]`.
    #[n(18)]
    pub nodes: Text,
    #[n(19)]
    pub part_of: Option<PartOf>,
    #[cbor(n(20), skip_if = "Vec::is_empty")]
    pub suspensions: Vec<Suspension>,
    /// Slurm counts these two apart from the resources, and some sources have nothing else.
    #[n(21)]
    pub required_cpus: Option<u32>,
    #[n(22)]
    pub node_count: Option<u32>,
    /// It ended with no word of its start, so whether it ran is unknown.
    #[cbor(n(23), skip_if = "crate::is_false")]
    pub start_unrecorded: bool,
    /// Generic resources that the site did not make a TRES, as it need not have until 20.11.
    #[n(24)]
    pub untracked: Option<Box<Resources>>,
    #[n(25)]
    pub listed: Option<Box<Listed>>,
}

/// What only a record from sacct's output needs, since that may have any columns and any lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Listed {
    /// From the job's own line.
    #[n(0)]
    pub cpu: Option<CpuTime>,
    /// An array task that is known only as `12_3`. Its `id` is then the array's.
    #[n(1)]
    pub lacks_raw_id: bool,
    /// When clocks go back, a local time means one of two moments.
    #[n(2)]
    pub other_submit: Option<Timestamp>,
    /// Only its steps were listed, and one of them started then.
    #[n(3)]
    pub seen: Option<Timestamp>,
    /// ReqMem as it was printed, where that was not a total.
    #[n(4)]
    pub memory: Text,
}

impl Job {
    /// The submit time, or the nearest thing to it that the source gave.
    pub fn filed_at(&self) -> Timestamp {
        let seen = self.listed.as_ref().and_then(|listed| listed.seen);
        self.submit.or(self.eligible).or(self.progress.start).or(self.progress.end).or(seen).unwrap_or_default()
    }

    /// When it ended or, if a listing does not say, the earliest that it can have. None while it may go on.
    pub fn ended_by(&self) -> Option<Timestamp> {
        let may_go_on = !self.source.is_listing() || self.progress.state.is_some_and(|state| !state.is_final());
        let from = self.progress.start.unwrap_or(self.filed_at());
        self.progress.end.or((!may_go_on).then(|| from + self.progress.elapsed.unwrap_or_default()))
    }

    pub fn raw_id(&self) -> Option<JobId> {
        self.listed.as_ref().is_none_or(|listed| !listed.lacks_raw_id).then_some(self.id)
    }

    /// Its number among an array's tasks or a heterogeneous job's components.
    pub fn member(&self) -> Option<Member> {
        self.part_of.as_ref()?.member()
    }

    /// Elapsed time by allocated CPUs, once it has finished.
    pub fn cpu_time_held(&self) -> Option<Seconds> {
        let elapsed = self.progress.known_elapsed(self.ended_by()?)?;
        Some(elapsed.times(self.allocated.cpus?))
    }

    /// Those allocated, or until then those requested.
    pub fn cpus(&self) -> Option<u32> {
        self.allocated.cpus.or(self.requested.cpus).or(self.required_cpus)
    }

    pub fn nodes_allocated(&self) -> Option<u32> {
        self.node_count.or(self.allocated.nodes)
    }

    /// Those allocated, or until then those requested.
    pub fn number_of_nodes(&self) -> Option<u32> {
        self.nodes_allocated().or(self.requested.nodes)
    }

    /// The array or heterogeneous job that this belongs to.
    pub fn parent(&self) -> Option<JobId> {
        self.part_of.as_ref().map(PartOf::parent)
    }

    /// Jobs are listed in this order.
    pub fn listing_order(&self) -> impl Ord + use<> {
        let (array, task) = match self.part_of {
            Some(PartOf::Array { array, task }) => (array, task),
            Some(PartOf::UnstartedTasks { array, .. }) => (array, u32::MAX),
            _ => (JobId(0), u32::MAX),
        };
        (self.filed_at(), array, task, self.id)
    }
}

/// Where a record came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum Source {
    /// Self-reported by `sledger run`.
    #[default]
    #[n(0)]
    Run,
    #[n(1)]
    Database(#[n(0)] Release),
    /// What `sacct --json` printed.
    #[n(2)]
    Json,
    /// What sacct printed in columns.
    #[n(3)]
    Text,
    /// A reservation in an inventory of ALPS.
    #[n(4)]
    Inventory,
}

impl Source {
    /// It may lack any part of a record.
    pub fn is_listing(self) -> bool {
        matches!(self, Self::Json | Self::Text | Self::Inventory)
    }
}

/// A Slurm release as year and month: 24.11 is 2411.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Release(#[n(0)] pub u16);

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:02}", self.0 / 100, self.0 % 100)
    }
}

/// How far a job or step has come, and how it ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Progress {
    #[n(0)]
    pub state: Option<State>,
    #[n(1)]
    pub start: Option<Timestamp>,
    #[n(2)]
    pub end: Option<Timestamp>,
    #[n(3)]
    pub exit: Option<Exit>,
    /// The uid of whoever cancelled it.
    #[n(4)]
    pub cancelled_by: Option<u32>,
    #[n(5)]
    pub suspended: Option<Suspended>,
    /// Only where it does not follow from the start and the end.
    #[n(6)]
    pub elapsed: Option<Seconds>,
}

impl Progress {
    pub fn is_finished(&self) -> bool {
        self.state.map_or(self.end.is_some(), State::is_final)
    }

    pub fn time_suspended(&self, now: Timestamp) -> Seconds {
        match self.suspended {
            None => Seconds(0),
            Some(Suspended::For(seconds)) => seconds,
            Some(Suspended::Since(then)) => now.since(then),
        }
    }

    /// The time spent running, without suspensions. None before the start, or if the source does not tell.
    pub fn known_elapsed(&self, now: Timestamp) -> Option<Seconds> {
        let end = self.end.or(self.state.filter(|state| !state.is_final()).map(|_| now));
        self.elapsed.or_else(|| Some(end?.since(self.start?) - self.time_suspended(now)))
    }

    /// For one that has not ended: now, unless its elapsed time has been fixed.
    pub fn counted_until(&self, now: Timestamp) -> Timestamp {
        self.start.zip(self.elapsed).map_or(now, |(start, elapsed)| start + elapsed + self.time_suspended(now))
    }

    pub fn elapsed(&self, now: Timestamp) -> Seconds {
        self.known_elapsed(now).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum Suspended {
    #[n(0)]
    For(#[n(0)] Seconds),
    /// Still suspended. Earlier suspensions count as if they had come just before this one.
    #[n(1)]
    Since(#[n(0)] Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Suspension {
    #[n(0)]
    pub start: Timestamp,
    #[n(1)]
    pub end: Option<Timestamp>,
}

impl Suspension {
    pub fn window(&self) -> Window {
        Window { start: self.start, end: self.end.unwrap_or(Timestamp::MAX) }
    }
}

/// The discriminants are stored too, in the ledger's `state` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum State {
    #[n(0)] Pending = 0,
    #[n(1)] Running = 1,
    #[n(2)] Suspended = 2,
    #[n(3)] Completed = 3,
    #[n(4)] Cancelled = 4,
    #[n(5)] Failed = 5,
    #[n(6)] Timeout = 6,
    #[n(7)] NodeFail = 7,
    #[n(8)] Preempted = 8,
    #[n(9)] BootFail = 9,
    #[n(10)] Deadline = 10,
    #[n(11)] OutOfMemory = 11,
    #[n(12)] Requeued = 12,
    #[n(13)] Resizing = 13,
    #[n(14)] Revoked = 14,
}

impl State {
    /// In the order of their discriminants.
    pub const ALL: [Self; 15] = {
        use State::*;
        [
            Pending,
            Running,
            Suspended,
            Completed,
            Cancelled,
            Failed,
            Timeout,
            NodeFail,
            Preempted,
            BootFail,
            Deadline,
            OutOfMemory,
            Requeued,
            Resizing,
            Revoked,
        ]
    };

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Suspended)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(flat)]
pub enum Exit {
    #[n(0)]
    Code(#[n(0)] u8),
    #[n(1)]
    Signal(#[n(0)] u8),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);

    /// The status as a shell reports it.
    pub fn shell_status(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal | 128,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum TimeLimit {
    #[n(0)]
    Of(#[n(0)] Seconds),
    #[n(1)]
    Unlimited,
    #[n(2)]
    OfPartition,
}

impl TimeLimit {
    pub fn seconds(self) -> Option<Seconds> {
        match self {
            Self::Of(seconds) => Some(seconds),
            Self::Unlimited | Self::OfPartition => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum MemoryRequest {
    #[n(0)]
    PerCpu(#[n(0)] Mebibytes),
    #[n(1)]
    PerNode(#[n(0)] Mebibytes),
    #[n(2)]
    WholeNode,
}

/// What was requested or allocated, over all nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Resources {
    #[n(0)]
    pub cpus: Option<u32>,
    #[n(1)]
    pub memory: Option<Mebibytes>,
    #[n(2)]
    pub nodes: Option<u32>,
    #[n(3)]
    pub billing: Option<u64>,
    /// Under names such as `gres/gpu` and `license/matlab`.
    #[cbor(n(4), skip_if = "Vec::is_empty")]
    pub other: Vec<(Text, u64)>,
    #[n(5)]
    pub energy: Option<Joules>,
}

impl Resources {
    /// `gres/gpu` and `gres/gpu:a100` count the same devices, and a site may track either or both.
    pub fn gpus(&self) -> Option<u64> {
        let typed = self.other.iter().filter(|(name, _)| name.starts_with("gres/gpu:")).map(|(_, count)| *count);
        let all = self.other.iter().find(|(name, _)| &**name == "gres/gpu").map(|(_, count)| *count);
        // A count of CPUs alone is not a list from which GPUs are missing.
        let is_full_list = self.nodes.is_some() || !self.other.is_empty();
        is_full_list.then(|| all.unwrap_or_else(|| typed.fold(0, u64::saturating_add)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum PartOf {
    #[n(0)]
    Array {
        #[n(0)]
        array: JobId,
        #[n(1)]
        task: u32,
    },
    /// The tasks of an array that have not started share one record.
    #[n(1)]
    UnstartedTasks {
        #[n(0)]
        array: JobId,
        #[n(1)]
        tasks: Box<ArrayTasks>,
    },
    #[n(2)]
    Heterogeneous {
        #[n(0)]
        leader: JobId,
        #[n(1)]
        offset: u32,
    },
}

impl PartOf {
    pub fn parent(&self) -> JobId {
        let (Self::Array { array: id, .. }
        | Self::UnstartedTasks { array: id, .. }
        | Self::Heterogeneous { leader: id, .. }) = self;
        *id
    }

    pub fn member(&self) -> Option<Member> {
        match *self {
            Self::Array { task, .. } => Some(Member::ArrayTask(task)),
            Self::Heterogeneous { offset, .. } => Some(Member::Component(offset)),
            Self::UnstartedTasks { .. } => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct ArrayTasks {
    /// Ascending, and neither overlapping nor touching.
    #[n(0)]
    ranges: Vec<RangeInclusive<u32>>,
    /// How many may run at once.
    #[n(1)]
    pub throttle: Option<u32>,
}

impl ArrayTasks {
    pub fn new(ascending: impl IntoIterator<Item = u32>, throttle: Option<u32>) -> Self {
        let mut ranges: Vec<RangeInclusive<u32>> = Vec::new();
        for task in ascending {
            match ranges.last_mut() {
                Some(last) if task <= last.end().saturating_add(1) => *last = *last.start()..=task,
                _ => ranges.push(task..=task),
            }
        }
        Self { ranges, throttle }
    }

    pub fn ranges(&self) -> &[RangeInclusive<u32>] {
        &self.ranges
    }

    pub fn count(&self) -> u32 {
        self.ranges.iter().map(|range| range.end() - range.start() + 1).sum()
    }

    pub fn pop_first(&mut self) -> Option<u32> {
        let (first, last) = self.ranges.first()?.clone().into_inner();
        self.ranges.splice(..1, (first < last).then(|| first + 1..=last));
        Some(first)
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.ranges.iter().cloned().flatten()
    }
}
