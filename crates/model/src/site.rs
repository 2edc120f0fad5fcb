//! What an import brings beside jobs.

use std::ops::RangeInclusive;

use minicbor::{Decode, Encode};

use crate::{Inventory, Job, NodeStatus, Record, Release, Resources, Seconds, Text, Timestamp, Window};

/// Anything that a ledger stores.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Job(Box<Record>),
    Site(Box<SiteRecord>),
    Rejected(Rejected),
}

/// A row that could not be understood, kept for inspection.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Rejected {
    /// The source, and the line or table in it.
    #[n(0)]
    pub place: String,
    #[n(1)]
    pub cause: String,
    #[n(2)]
    pub row: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SiteRecord {
    /// Empty for what all clusters share.
    #[n(0)]
    pub cluster: Text,
    /// Of two records of one thing, the later has the higher revision.
    #[n(1)]
    pub revision: u64,
    /// Old jobs still refer to what was deleted.
    #[n(2)]
    pub deleted: bool,
    #[n(3)]
    pub fact: Fact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Privilege {
    #[n(0)] None,
    #[n(1)] Operator,
    #[n(2)] Administrator,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
#[rustfmt::skip]
pub enum Fact {
    #[n(0)] Cluster { #[n(0)] release: Option<Release> },
    #[n(1)] Account { #[n(0)] name: Text, #[n(1)] description: Text, #[n(2)] organization: Text },
    #[n(2)] User { #[n(0)] name: Text, #[n(1)] privilege: Privilege },
    #[n(3)] Coordinator { #[n(0)] account: Text, #[n(1)] user: Text },
    /// Without a user, it places the account under its parent.
    #[n(4)] Association {
        #[n(0)] id: u32,
        #[n(1)] account: Text,
        #[n(2)] user: Text,
        #[n(3)] partition: Text,
        #[n(4)] parent_account: Text,
        #[n(5)] is_default: bool,
        #[n(6)] default_qos: Option<u32>,
    },
    #[n(5)] Qos { #[n(0)] id: u32, #[n(1)] name: Text, #[n(2)] description: Text },
    #[n(6)] Wckey { #[n(0)] id: u32, #[n(1)] name: Text, #[n(2)] user: Text },
    #[n(7)] Resource { #[n(0)] id: u32, #[n(1)] name: Text },
    /// A reservation that was changed has one of these for each stretch.
    #[n(8)] Reservation {
        #[n(0)] id: u32,
        #[n(1)] name: Text,
        #[n(2)] start: Timestamp,
        #[n(3)] end: Option<Timestamp>,
        #[n(4)] nodes: Text,
        #[n(5)] resources: Resources,
        #[n(6)] associations: Text,
        #[n(7)] flags: u64,
    },
    /// A stretch in which a node was out of service or, with no node, in which the cluster had these resources.
    #[n(9)] Event {
        #[n(0)] node: Text,
        #[n(1)] start: Timestamp,
        #[n(2)] end: Option<Timestamp>,
        #[n(3)] resources: Resources,
        #[n(4)] state: u64,
        #[n(5)] reason: Text,
        #[n(6)] cluster_nodes: Text,
    },
    #[n(10)] Script { #[n(0)] id: u64, #[n(1)] text: Text },
    #[n(11)] Import(#[n(0)] Receipt),
    #[n(12)] Inventory(#[n(0)] Box<Inventory>),
    #[n(13)] Agent(#[n(0)] Box<NodeStatus>),
}

/// What a source held for one cluster, counted before any of it was stored.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Receipt {
    #[n(0)]
    pub source: Text,
    /// The earliest and the latest submit time.
    #[n(1)]
    pub submitted: RangeInclusive<Timestamp>,
    #[n(2)]
    pub holdings: Holdings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Holdings {
    #[n(0)]
    pub jobs: u64,
    #[n(1)]
    pub cpu_time: Seconds,
}

impl Holdings {
    pub fn add(&mut self, job: &Job) {
        self.jobs += 1;
        self.cpu_time += job.cpu_time_held().unwrap_or_default();
    }
}

impl Fact {
    /// For reservations and events.
    pub fn window(&self) -> Option<Window> {
        let (Self::Reservation { start, end, .. } | Self::Event { start, end, .. }) = self else { return None };
        Some(Window { start: *start, end: end.unwrap_or(Timestamp::MAX) })
    }

    /// Its kind, and what tells it from others of that kind on one cluster. Both are stored.
    pub fn identity(&self) -> (&'static str, String) {
        match self {
            Self::Cluster { .. } => ("cluster", String::new()),
            Self::Account { name, .. } => ("account", name.to_string()),
            Self::User { name, .. } => ("user", name.to_string()),
            Self::Coordinator { account, user } => ("coordinator", format!("{account}/{user}")),
            Self::Association { id, .. } => ("association", id.to_string()),
            Self::Qos { name, .. } => ("qos", name.to_string()),
            Self::Wckey { id, .. } => ("wckey", id.to_string()),
            Self::Resource { name, .. } => ("resource", name.to_string()),
            Self::Reservation { id, start, .. } => ("reservation", format!("{id}/{}", start.0)),
            Self::Event { node, start, .. } => ("event", format!("{}/{node}", start.0)),
            Self::Script { id, .. } => ("script", id.to_string()),
            Self::Inventory(_) => ("inventory", String::new()),
            Self::Agent(status) => ("agent", status.node.to_string()),
            Self::Import(receipt) => ("import", receipt.source.to_string()),
        }
    }
}
