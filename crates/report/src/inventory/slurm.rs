//! Node lines for slurm.conf and gres.conf.

use std::collections::{BTreeMap, BTreeSet};

use sledger_model::{Accelerator, Inventory, Node};

use super::{grouped, is_up};

/// With nothing in it that would mean something to Slurm.
fn word(text: &str) -> String {
    let parts = text.split(|character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
}

/// ALPS keeps the others for logins.
fn batch_nodes(inventory: &Inventory) -> impl Iterator<Item = &Node> {
    inventory.nodes.iter().filter(|node| &*node.role != "INTERACTIVE")
}

/// Each that works, with its type as Slurm's own detection would spell it.
fn working_gpus(node: &Node) -> impl Iterator<Item = (String, &Accelerator)> {
    node.gpus.iter().filter(|gpu| is_up(&gpu.state)).map(|gpu| (word(&gpu.model).to_ascii_lowercase(), gpu))
}

fn describe(node: &Node) -> String {
    let mut line = node.cpus.map(|cpus| format!(" CPUs={cpus}")).unwrap_or_default();
    let each = |parts: Option<u32>, wholes: Option<u32>| {
        parts
            .zip(wholes)
            .filter(|(parts, wholes)| parts.checked_rem(*wholes) == Some(0))
            .map(|(parts, wholes)| parts / wholes)
    };
    if let (Some(sockets), Some(cores), Some(threads)) =
        (node.sockets, each(node.cores, node.sockets), each(node.cpus, node.cores))
    {
        line += &format!(" Sockets={sockets} CoresPerSocket={cores} ThreadsPerCore={threads}");
    }
    line.extend(node.memory.map(|memory| format!(" RealMemory={}", memory.0 >> 20)));
    let mut types = BTreeMap::<String, u32>::new();
    working_gpus(node).for_each(|(name, _)| *types.entry(name).or_default() += 1);
    let gres = types
        .iter()
        .map(|(name, count)| if name.is_empty() { format!("gpu:{count}") } else { format!("gpu:{name}:{count}") });
    // Moab's labels are `MOAB:FEATURE=bigmem`.
    let attracting = node.labels.iter().filter(|label| !label.repels);
    let features: BTreeSet<_> = attracting
        .map(|label| word(label.name.rsplit('=').next().unwrap_or_default()))
        .filter(|name| !name.is_empty())
        .collect();
    for (key, values) in [("Gres", gres.collect::<Vec<_>>()), ("Features", features.into_iter().collect())] {
        line.extend((!values.is_empty()).then(|| format!(" {key}={}", values.join(","))));
    }
    line.extend((!is_up(&node.state)).then(|| format!(" State=DOWN Reason=\"{} in ALPS\"", word(&node.state))));
    line
}

pub fn slurm_conf(inventory: &Inventory) -> String {
    let has_gpus = batch_nodes(inventory).any(|node| working_gpus(node).next().is_some());
    let lines = grouped(batch_nodes(inventory).map(|node| (node, describe(node)))).into_iter();
    has_gpus
        .then(|| "GresTypes=gpu\n".to_owned())
        .into_iter()
        .chain(lines.map(|(names, line)| format!("NodeName={names}{line}\n")))
        .collect()
}

pub fn gres_conf(inventory: &Inventory) -> String {
    let of_node = |node| {
        let line = |(name, gpu): (String, &Accelerator)| {
            let name = if name.is_empty() { name } else { format!(" Type={name}") };
            Some(format!("Name=gpu{name} File={}", gpu.file.as_ref()?))
        };
        // Slurm finds the files of MIG instances itself.
        let lines = working_gpus(node).map(line).collect::<Option<Vec<_>>>();
        (node, lines.unwrap_or_else(|| vec!["AutoDetect=nvml".to_owned()]))
    };
    let groups = grouped(batch_nodes(inventory).map(of_node));
    groups
        .iter()
        .flat_map(|(names, lines)| lines.iter().map(move |line| format!("NodeName={names} {line}\n")))
        .collect()
}
