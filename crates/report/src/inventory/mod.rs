//! An inventory: on a screen, as JSON, and as Slurm's configuration.

mod slurm;

use std::collections::HashMap;

use serde_json::{Value, json};
use sledger_model::{Accelerator, Inventory, Node, hostlist};
pub use slurm::{gres_conf, slurm_conf};

use crate::human::{self, printable};

/// The host list of the nodes that each description fits, in the order in which they first appear.
fn grouped<'a, T: Clone + Eq + std::hash::Hash>(described: impl Iterator<Item = (&'a Node, T)>) -> Vec<(String, T)> {
    let (mut groups, mut places) = (Vec::<(Vec<&str>, T)>::new(), HashMap::new());
    for (node, description) in described {
        let place = *places.entry(description).or_insert_with_key(|new| {
            groups.push((Vec::new(), new.clone()));
            groups.len() - 1
        });
        groups[place].0.push(&node.name);
    }
    groups.into_iter().map(|(names, description)| (hostlist::compress(names), description)).collect()
}

fn is_up(state: &str) -> bool {
    state.is_empty() || state == "UP"
}

fn gpus(gpus: &[Accelerator]) -> String {
    let alike = |one: &Accelerator, other: &Accelerator| (&one.model, &one.state) == (&other.model, &other.state);
    let describe = |alike: &[Accelerator]| {
        let state = if is_up(&alike[0].state) { String::new() } else { format!(" ({})", alike[0].state) };
        format!("{} {}{state}", alike.len(), alike[0].model.known().unwrap_or("GPU"))
    };
    gpus.chunk_by(alike).map(describe).collect::<Vec<_>>().join(", ")
}

pub fn screen(inventory: &Inventory) -> String {
    let number = |number: Option<u32>| number.map(|number| number.to_string()).unwrap_or_default();
    let describe = |node: &Node| {
        let labels = node.labels.iter().map(|label| &*label.name).collect::<Vec<_>>().join(",");
        let memory = node.memory.map(human::bytes).unwrap_or_default();
        [
            node.state.to_string(),
            node.role.to_string(),
            number(node.sockets),
            number(node.cores),
            number(node.cpus),
            memory,
            gpus(&node.gpus),
            labels,
        ]
    };
    let mut nodes =
        vec![["Nodes", "State", "Role", "Sockets", "Cores", "CPUs", "Memory", "GPUs", "Labels"].map(str::to_owned)];
    for (names, cells) in grouped(inventory.nodes.iter().map(|node| (node, describe(node)))) {
        nodes.push(std::array::from_fn(|column| {
            column.checked_sub(1).map_or_else(|| human::clipped(&names, 40), |cell| printable(&cells[cell]).into())
        }));
    }
    let (held, mut claims) =
        (inventory.holdings(), vec![["Reservation", "Job", "User", "Nodes", "CPUs", "GPUs"].map(str::to_owned)]);
    claims.extend(inventory.claims.iter().map(|claim| {
        let held = held.get(&claim.id).cloned().unwrap_or_default();
        let (id, cpus, gpus) = (claim.id.to_string(), held.cpus.to_string(), held.gpus.to_string());
        [&*id, &claim.batch_id, &claim.user, &hostlist::compress(held.nodes), &cpus, &gpus]
            .map(|cell| human::clipped(cell, 40))
    }));
    human::table(&nodes) + &if claims.len() > 1 { format!("\n{}", human::table(&claims)) } else { String::new() }
}

pub(crate) fn node(node: &Node) -> Value {
    let gpu = |gpu: &Accelerator| {
        let memory = gpu.memory.map(|memory| memory.0);
        json!({
            "model": gpu.model.known(),
            "state": gpu.state.known(),
            "memory_bytes": memory,
            "file": gpu.file,
            "reservation_id": gpu.claim,
        })
    };
    let label =
        |label: &sledger_model::Label| json!({ "name": &*label.name, "hard": label.is_hard, "repels": label.repels });
    json!({
        "name": &*node.name,
        "location": node.location.known(),
        "state": node.state.known(),
        "role": node.role.known(),
        "processor": node.processor.known(),
        "sockets": node.sockets,
        "cores": node.cores,
        "cpus": node.cpus,
        "memory_bytes": node.memory.map(|memory| memory.0),
        "labels": node.labels.iter().map(label).collect::<Value>(),
        "gpus": node.gpus.iter().map(gpu).collect::<Value>(),
        "reservation_ids": node.allocations.iter().map(|each| each.claim).collect::<Value>(),
    })
}

/// A line for each node, so that no more than one is ever held as a tree.
pub fn json(inventory: &Inventory) -> String {
    let held = inventory.holdings();
    let claim = |claim: &sledger_model::Claim| {
        let held = held.get(&claim.id).cloned().unwrap_or_default();
        json!({
            "id": claim.id,
            "batch_id": claim.batch_id.known(),
            "user": claim.user.known(),
            "account": claim.account.known(),
            "start_time": claim.start.map(|time| time.0),
            "commands": claim.commands.iter().map(|command| &**command).collect::<Value>(),
            "nodes": held.nodes,
            "cpus": held.cpus,
            "memory_bytes": held.memory.0,
            "gpus": held.gpus,
        })
    };
    let lines = |values: &mut dyn Iterator<Item = Value>| {
        values.map(|value| format!("\n  {value}")).collect::<Vec<_>>().join(",")
    };
    format!(
        "{{\"cluster\": {}, \"time\": {}, \"nodes\": [{}\n], \"reservations\": [{}\n]}}\n",
        json!(inventory.cluster.known()),
        json!(inventory.taken.map(|time| time.0)),
        lines(&mut inventory.nodes.iter().map(node)),
        lines(&mut inventory.claims.iter().map(claim)),
    )
}
