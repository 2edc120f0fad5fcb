//! What each node last said of itself and of what runs on it. It lives in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sledger_model::{Job, JobId, NodeReport, NodeStatus, Seconds, Text, Timestamp};

/// A node that has been silent this long is taken to have left the cluster.
const FORGOTTEN_AFTER: Seconds = Seconds(30 * 86_400);

/// So that the ledger knows of a node when the server starts again.
const SAVED_EVERY: Seconds = Seconds(600);

const SHORTEST_INTERVAL: Seconds = Seconds(2);
const MOST_SHIPMENTS_A_SECOND: u64 = 2000;

#[derive(Default)]
struct Node {
    status: NodeStatus,
    running: Vec<NodeReport>,
    saved: Timestamp,
}

#[derive(Default)]
pub struct Fleet {
    nodes: BTreeMap<Text, Node>,
    by_job: HashMap<JobId, BTreeSet<Text>>,
}

impl Fleet {
    pub fn new(saved: impl Iterator<Item = NodeStatus>) -> Self {
        let node =
            |status: NodeStatus| (status.node.clone(), Node { saved: status.heard, status, running: Vec::new() });
        Self { nodes: saved.map(node).collect(), by_job: HashMap::new() }
    }

    pub fn hear(&mut self, status: NodeStatus, running: Option<Vec<NodeReport>>) {
        let node = self.nodes.entry(status.node.clone()).or_default();
        node.status = status;
        let Some(running) = running else { return };
        let jobs = |reports: &[NodeReport]| reports.iter().map(|report| report.visit.job).collect::<BTreeSet<_>>();
        let (before, now) = (jobs(&node.running), jobs(&running));
        for job in before.difference(&now) {
            if self.by_job.get_mut(job).is_some_and(|nodes| nodes.remove(&node.status.node) && nodes.is_empty()) {
                self.by_job.remove(job);
            }
        }
        for job in now.difference(&before) {
            self.by_job.entry(*job).or_default().insert(node.status.node.clone());
        }
        node.running = running;
    }

    /// For a run that has not ended.
    pub fn reports_on(&self, job: &Job) -> Vec<NodeReport> {
        let nodes = self.by_job.get(&job.id).into_iter().flatten().filter_map(|node| self.nodes.get(node));
        let reports = nodes.flat_map(|node| &node.running);
        reports.filter(|report| report.visit.job == job.id && report.visit.misfit(job).is_some()).cloned().collect()
    }

    pub fn live_interval(&self) -> Seconds {
        SHORTEST_INTERVAL.max(Seconds(self.nodes.len() as u64 / MOST_SHIPMENTS_A_SECOND))
    }

    pub fn statuses(&self) -> Vec<NodeStatus> {
        let is_remembered = |status: &&NodeStatus| crate::now().since(status.heard) < FORGOTTEN_AFTER;
        self.nodes.values().map(|node| &node.status).filter(is_remembered).cloned().collect()
    }

    /// Those that are due to be saved or, with `all`, that have changed since they were.
    pub fn take_unsaved(&mut self, all: bool) -> Vec<NodeStatus> {
        let is_due =
            |node: &&mut Node| node.status.heard.since(node.saved) > if all { Seconds(0) } else { SAVED_EVERY };
        let take = |node: &mut Node| {
            node.saved = node.status.heard;
            node.status.clone()
        };
        self.nodes.values_mut().filter(is_due).map(take).collect()
    }
}
