//! What to sum jobs by, and the sums.

use minicbor::{Decode, Encode};

use crate::{Price, Query, Seconds, Text, Timestamp, Use, Window, sum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Key {
    #[n(0)] Cluster,
    #[n(1)] User,
    #[n(2)] Account,
    #[n(3)] Partition,
    #[n(4)] Qos,
    #[n(5)] Wckey,
    #[n(6)] State,
    #[n(7)] Name,
    #[n(8)] GpuType,
    #[n(9)] Job,
}

impl Key {
    pub fn is_of_payer(self) -> bool {
        !matches!(self, Self::State | Self::Name | Self::GpuType | Self::Job)
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Grouping {
    #[n(0)] pub keys: Vec<Key>,
    #[n(1)] pub by_period: bool,
    #[n(2)] pub with_waits: bool,
}

/// Its answer has a list of lines for each of the groupings.
#[derive(Clone, Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Breakdown {
    #[n(0)] pub query: Query,
    #[n(1)] pub groupings: Vec<Grouping>,
    /// Where one period ends and the next begins: ascending, and inside the query's window.
    #[n(2)] pub edges: Vec<Timestamp>,
    /// The first that fits applies.
    #[n(3)] pub prices: Option<Vec<Price>>,
    #[n(4)] pub now: Timestamp,
}

impl Breakdown {
    /// Whether its lines tell of single jobs, and not only of what was charged.
    pub fn tells_of_jobs(&self) -> bool {
        let Query { names, hosts, states, .. } = &self.query;
        let by_job = self.groupings.iter().flat_map(|grouping| &grouping.keys).any(|key| !key.is_of_payer());
        // A price can single jobs out, and a refusal names one.
        by_job || self.prices.is_some() || !names.is_empty() || hosts.is_some() || !states.is_empty()
    }
}

/// One resource's count times seconds. Whole numbers, as allocations are, add up exactly below 2^53.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Account {
    /// None if no job's record says.
    #[n(0)] pub allocated: Option<f64>,
    /// The rest is of the jobs that were measured: what they were allocated, and what they could have used of it.
    #[n(1)] measured: f64,
    #[n(2)] capacity: f64,
    #[n(3)] used: f64,
    #[n(4)] idle: f64,
}

impl Account {
    /// For the `share` of a run in which it was `allocated` so much.
    #[inline]
    pub fn count(&mut self, allocated: Option<f64>, of_run: Option<Use>, share: f64) {
        self.allocated = sum(self.allocated, allocated);
        if let Some(of_run) = of_run {
            self.measured += allocated.unwrap_or(0.0);
            self.capacity += of_run.capacity * share;
            self.used += of_run.used * share;
            self.idle += of_run.idle() * share;
        }
    }

    fn add(&mut self, other: &Self) {
        self.allocated = sum(self.allocated, other.allocated);
        self.measured += other.measured;
        self.capacity += other.capacity;
        self.used += other.used;
        self.idle += other.idle;
    }

    pub fn used(&self) -> Option<f64> {
        (self.capacity > 0.0).then_some(self.used)
    }

    /// A job that oversteps its allocation does not make up for another's waste.
    pub fn idle(&self) -> Option<f64> {
        self.used().map(|_| self.idle)
    }

    pub fn efficiency(&self) -> Option<f64> {
        Some(self.used()? / self.capacity)
    }

    /// The share of what was allocated that the other figures are about.
    pub fn measured(&self) -> Option<f64> {
        Some(self.measured / self.allocated.filter(|allocated| *allocated > 0.0)?)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Amounts {
    /// The runs that held anything in the period, and those of them that started in it.
    #[n(0)] pub jobs: u64,
    #[n(1)] pub started: u64,
    #[n(2)] pub cpu: Account,
    #[n(3)] pub memory: Account,
    #[n(4)] pub gpu: Account,
    #[n(5)] pub node_seconds: Option<f64>,
    #[n(6)] pub billing_seconds: Option<f64>,
    #[n(7)] pub joules: Option<f64>,
    /// Of whole nodes, so jobs that shared one each count all of it.
    #[n(8)] pub node_joules: Option<f64>,
    #[n(9)] pub cost: Option<f64>,
}

impl Amounts {
    pub fn add(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.started += other.started;
        self.cpu.add(&other.cpu);
        self.memory.add(&other.memory);
        self.gpu.add(&other.gpu);
        self.node_seconds = sum(self.node_seconds, other.node_seconds);
        self.billing_seconds = sum(self.billing_seconds, other.billing_seconds);
        self.joules = sum(self.joules, other.joules);
        self.node_joules = sum(self.node_joules, other.node_joules);
        self.cost = sum(self.cost, other.cost);
    }
}

/// Of the runs that started in a period. Each percentile is a wait that one of them had.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Waits {
    #[n(0)] pub median: Seconds,
    #[n(1)] pub p90: Seconds,
    #[n(2)] pub p99: Seconds,
    #[n(3)] pub longest: Seconds,
}

impl Waits {
    pub fn of(mut seconds: &mut [u32]) -> Option<Self> {
        let (count, longest) = (seconds.len(), Seconds((*seconds.iter().max()?).into()));
        let mut passed = 0;
        // Each is found among those that the one before left above it.
        let [median, p90, p99] = [50, 90, 99].map(|percent| {
            let index = (count * percent).div_ceil(100) - 1 - passed;
            seconds.select_nth_unstable(index);
            (seconds, passed) = (&mut std::mem::take(&mut seconds)[index..], passed + index);
            Seconds(seconds[0].into())
        });
        Some(Self { median, p90, p99, longest })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Line {
    /// One for each key of its grouping.
    #[n(0)] pub labels: Vec<Text>,
    #[n(1)] pub period: Window,
    #[n(2)] pub amounts: Amounts,
    #[n(3)] pub waits: Option<Waits>,
}
