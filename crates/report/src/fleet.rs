//! The agents of a cluster.

use serde_json::{Value, json};
use sledger_model::{Hardware, NodeStatus, Problem, Seconds, Timestamp, hostlist};

use crate::human::{self, printable};

/// An agent with nothing to say is heard every ten seconds.
const SILENT_AFTER: Seconds = Seconds(60);

/// In seconds. munge refuses a credential from five minutes away.
pub const WRONG_CLOCK: u64 = 60;

/// The age of the oldest thing that the server has yet to hear from it.
pub fn lag(node: &NodeStatus, now: Timestamp) -> Seconds {
    now.since(node.heard) + node.backlog
}

/// Its own, and what only the server can tell.
fn problems_of(node: &NodeStatus, now: Timestamp) -> Vec<Problem> {
    if now.since(node.heard) > SILENT_AFTER {
        return vec![Problem::new("the agent has not been heard for over a minute", "run sledger doctor there")];
    }
    let clock = (node.clock_offset.unsigned_abs() > WRONG_CLOCK)
        .then(|| Problem::new("its clock is over a minute from the server's", "run a time service"));
    node.problems.iter().cloned().chain(clock).collect()
}

/// Each problem once, with the nodes that have it.
pub fn all_problems(nodes: &[NodeStatus], now: Timestamp) -> Vec<Problem> {
    let mut found = std::collections::BTreeMap::<_, Vec<&str>>::new();
    for node in nodes {
        problems_of(node, now)
            .into_iter()
            .for_each(|problem| found.entry((problem.cause, problem.cure)).or_default().push(&node.node));
    }
    found
        .into_iter()
        .map(|((cause, cure), nodes)| Problem::new(format_args!("{}: {cause}", hostlist::compress(nodes)), &cure))
        .collect()
}

fn sources(node: &NodeStatus) -> impl Iterator<Item = &str> {
    node.methods.iter().map(|method| &**method).chain(node.hardware.iter().map(|hardware| Hardware::name(*hardware)))
}

pub fn screen(nodes: &[NodeStatus], now: Timestamp) -> String {
    let row = |node: &NodeStatus| {
        [
            printable(&node.node).into_owned(),
            node.steps.to_string(),
            human::time(lag(node, now).micros()),
            human::bytes(node.spooled),
            node.cpu.map(|cpu| format!("{:.2}%", cpu.as_seconds() * 100.0)).unwrap_or_default(),
            node.private_memory.map(human::bytes).unwrap_or_default(),
            printable(&node.version).into_owned(),
            printable(&sources(node).collect::<Vec<_>>().join(",")).into_owned(),
        ]
    };
    let header = ["Node", "Steps", "Lag", "Spooled", "CPU", "Memory", "Version", "Sources"].map(str::to_owned);
    let problems = all_problems(nodes, now)
        .into_iter()
        .map(|Problem { cause, cure }| format!("\n{}\n  Cure: {}\n", printable(&cause), printable(&cure)));
    human::table(&[header].into_iter().chain(nodes.iter().map(row)).collect::<Vec<_>>()) + &problems.collect::<String>()
}

pub fn problems(problems: &[Problem]) -> Value {
    problems.iter().map(|problem| json!({ "cause": problem.cause, "cure": problem.cure })).collect()
}

pub fn json(nodes: &[NodeStatus], now: Timestamp) -> Value {
    let node = |node: &NodeStatus| {
        json!({
            "name": &*node.node,
            "version": &*node.version,
            "sources": sources(node).collect::<Value>(),
            "steps": node.steps,
            "heard_time": node.heard.0,
            "lag_seconds": lag(node, now).0,
            "clock_offset_seconds": node.clock_offset,
            "spooled_bytes": node.spooled.0,
            "busy_cpus": node.cpu.map(|cpu| cpu.as_seconds()),
            "private_memory_bytes": node.private_memory.map(|bytes| bytes.0),
            "problems": problems(&problems_of(node, now)),
        })
    };
    json!({ "nodes": nodes.iter().map(node).collect::<Value>() })
}
