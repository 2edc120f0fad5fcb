//! What a node's agent tells the server.

use minicbor::{Decode, Encode};

use crate::{
    Bytes, Hardware, Job, JobId, Micros, Problem, Seconds, Series, StepId, StepMeasurement, Text, TimeLimit, Timestamp,
};

/// A job's stay on one node. The agent does not know the submit time, so the run is found later.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Visit {
    /// Empty if the agent could not tell.
    #[n(0)] pub cluster: Text,
    #[n(1)] pub node: Text,
    #[n(2)] pub job: JobId,
    /// Tells it from the job's other visits. It rests on no clock, and outlasts a restart of the agent.
    #[n(3)] pub token: i64,
    #[n(4)] pub began: Timestamp,
}

impl Visit {
    /// For prologs, and for the controller's clock against the server's.
    const SLACK: Seconds = Seconds(300);
    const DAY: Seconds = Seconds(86_400);
    const YEAR: Seconds = Seconds(366 * 86_400);

    /// How poorly it fits a run that has its job id. None if it cannot be that run's.
    pub fn misfit(&self, run: &Job) -> Option<impl Ord + use<>> {
        let is_on_node = crate::hostlist::position(&run.nodes, &self.node).is_some();
        let is_on_cluster =
            self.cluster.known().zip(run.cluster.known()).map(|(one, other)| one.eq_ignore_ascii_case(other));
        let start = run.progress.start?;
        // A run whose end was never recorded must not take the visits of a later job with its id.
        let longest = run.time_limit.and_then(TimeLimit::seconds).unwrap_or(Self::YEAR)
            + Self::DAY
            + run.progress.time_suspended(self.began);
        let outside = start.since(self.began).max(self.began.since(run.ended_by().unwrap_or(start + longest)));
        let fits = run.source != crate::Source::Run && is_on_cluster.unwrap_or(is_on_node) && outside <= Self::SLACK;
        fits.then_some((!is_on_node, outside, self.began.0.abs_diff(start.0)))
    }
}

/// Of two reports on one thing, the one at the later stage stands. The discriminants are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Stage {
    #[default]
    #[n(0)] Running = 0,
    /// It ended while no agent ran, and the figures end at the last reading.
    #[n(1)] CutShort = 1,
    #[n(2)] Final = 2,
}

/// What one step, or the whole job, has used on one node. Figures are totals, so a later report replaces an earlier.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct NodeReport {
    #[n(0)] pub visit: Visit,
    /// Then `measured` has no id, tasks or programs.
    #[n(1)] pub is_whole_job: bool,
    #[n(2)] pub stage: Stage,
    /// When it was taken, from the start of the visit.
    #[n(3)] pub taken: Micros,
    #[n(4)] pub measured: StepMeasurement,
    /// A cgroup counted the CPU time. Otherwise it is a sum over processes, which lacks the last moments of each.
    #[n(5)] pub has_cpu_counter: bool,
    /// Its times are from the start of the visit.
    #[n(6)] pub series: Series,
}

impl NodeReport {
    pub fn step(&self) -> Option<StepId> {
        (!self.is_whole_job).then_some(self.measured.id)
    }

    pub fn taken_at(&self) -> Timestamp {
        self.visit.began + self.taken.whole_seconds()
    }
}

/// How an agent fares.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct NodeStatus {
    #[n(0)] pub node: Text,
    #[n(1)] pub version: Text,
    /// What it measures processes by, such as `cgroup-v2` and `taskstats`.
    #[n(2)] pub methods: Vec<Text>,
    #[n(3)] pub hardware: Vec<Hardware>,
    #[n(4)] pub problems: Vec<Problem>,
    #[n(5)] pub steps: u32,
    /// In each second, over the last minute or two.
    #[n(6)] pub cpu: Option<Micros>,
    #[n(7)] pub private_memory: Option<Bytes>,
    #[n(8)] pub spooled: Bytes,
    /// How long the oldest spool file has waited.
    #[n(9)] pub backlog: Seconds,
    /// The server fills in the last two.
    #[n(10)] pub heard: Timestamp,
    /// The seconds by which the node's clock is ahead of the server's.
    #[n(11)] pub clock_offset: i64,
}
