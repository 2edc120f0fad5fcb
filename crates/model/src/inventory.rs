//! What a machine or a cluster is made of.

use std::collections::HashMap;

use minicbor::{Decode, Encode};

use crate::{Bytes, Text, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Inventory {
    #[n(0)] pub cluster: Text,
    #[n(1)] pub taken: Option<Timestamp>,
    #[n(2)] pub nodes: Vec<Node>,
    #[n(3)] pub claims: Vec<Claim>,
}

/// What one claim holds in all.
#[derive(Clone, Debug, Default)]
pub struct Holding<'a> {
    pub nodes: Vec<&'a str>,
    pub cpus: u64,
    pub memory: Bytes,
    pub gpus: u64,
}

impl Inventory {
    /// By the claim's id.
    pub fn holdings(&self) -> HashMap<u32, Holding<'_>> {
        let mut holdings = HashMap::<u32, Holding>::new();
        for (node, part) in self.nodes.iter().flat_map(|node| node.allocations.iter().map(move |part| (node, part))) {
            let holding = holdings.entry(part.claim).or_default();
            holding.nodes.push(&node.name);
            holding.cpus += u64::from(part.cpus);
            holding.memory += part.memory;
            holding.gpus += u64::from(part.gpus);
        }
        holdings
    }
}

/// Text is empty where the source does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Node {
    /// As Slurm knows it.
    #[n(0)] pub name: Text,
    /// On a Cray, its place in the cabinets.
    #[n(1)] pub location: Text,
    /// In capitals, like the role.
    #[n(2)] pub state: Text,
    #[n(3)] pub role: Text,
    #[n(4)] pub processor: Text,
    #[n(5)] pub sockets: Option<u32>,
    /// Over all sockets.
    #[n(6)] pub cores: Option<u32>,
    /// Hardware threads.
    #[n(7)] pub cpus: Option<u32>,
    #[n(8)] pub memory: Option<Bytes>,
    #[n(9)] pub labels: Vec<Label>,
    #[n(10)] pub gpus: Vec<Accelerator>,
    #[n(11)] pub allocations: Vec<Allocation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Label {
    #[n(0)] pub name: Text,
    #[n(1)] pub is_hard: bool,
    #[n(2)] pub repels: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Accelerator {
    #[n(0)] pub model: Text,
    #[n(1)] pub state: Text,
    #[n(2)] pub memory: Option<Bytes>,
    /// None for a MIG instance, which has several.
    #[n(3)] pub file: Option<String>,
    /// The id of the claim that holds it.
    #[n(4)] pub claim: Option<u32>,
}

/// What one claim holds of one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Allocation {
    #[n(0)] pub claim: u32,
    #[n(1)] pub cpus: u32,
    #[n(2)] pub memory: Bytes,
    #[n(3)] pub gpus: u32,
}

/// What ALPS calls a reservation: a running job's hold on nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Claim {
    #[n(0)] pub id: u32,
    #[n(1)] pub user: Text,
    #[n(2)] pub uid: Option<u32>,
    #[n(3)] pub account: Text,
    /// The scheduler's id for the job.
    #[n(4)] pub batch_id: Text,
    #[n(5)] pub start: Option<Timestamp>,
    #[n(6)] pub commands: Vec<Text>,
}
