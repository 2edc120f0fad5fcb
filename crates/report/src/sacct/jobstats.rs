//! The summary that Princeton's jobstats keeps in AdminComment, from which reportseff takes its GPU figures.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Map, Value, json};
use sledger_model::{Assessment, Basis, HeldGpu, NodeUse, Record, Timestamp};

/// Readers divide by what they find, so a figure is given only together with what it is a share of.
fn node(node: &NodeUse, held: &Assessment, nodes: u32) -> Value {
    let mut figures = Map::new();
    let mut put = |key: &str, value: Value| figures.insert(key.to_owned(), value);
    // The record does not say how the allocation was divided, and an even share gives the right average.
    let each = |whole: f64| whole / f64::from(nodes);
    let usable_cpus = held.cpu_capacity.zip(held.elapsed).and_then(|(capacity, elapsed)| capacity.share_of(elapsed));
    if let Some((cpu, cpus)) = node.usage.cpu.zip(usable_cpus) {
        put("total_time", cpu.value.total().as_seconds().into());
        put("cpus", each(cpus).into());
    }
    if let Some((peak, memory)) = node.usage.needed_memory.zip(held.requested_memory.filter(|memory| memory.0 > 0)) {
        put("used_memory", peak.value.0.into());
        put("total_memory", each(memory.0 as f64).into());
    }
    let of_gpu = |gpu: &HeldGpu| {
        let busy = gpu.load.busy?.share_of(held.elapsed?)?.min(1.0);
        Some([
            json!((busy * 1000.0).round() / 10.0),
            gpu.load.peak_memory?.0.into(),
            gpu.memory.filter(|all| all.0 > 0)?.0.into(),
        ])
    };
    let gpus: Vec<_> =
        node.hardware.gpus.iter().enumerate().filter_map(|(index, gpu)| Some((index, of_gpu(gpu)?))).collect();
    if !gpus.is_empty() && node.hardware.gpu_load_basis() != Basis::NodeWide {
        for (place, key) in ["gpu_utilization", "gpu_used_memory", "gpu_total_memory"].into_iter().enumerate() {
            put(key, gpus.iter().map(|(index, figures)| (index.to_string(), figures[place].clone())).collect());
        }
    }
    figures.into()
}

/// None unless sledger measured the job on all its nodes.
pub fn summary(record: &Record, now: Timestamp) -> Option<String> {
    let (held, nodes) = (Assessment::of(record, now), record.nodes());
    let count = record.job.number_of_nodes().filter(|count| *count as usize == nodes.len() && *count > 0)?;
    let summary = json!({
        "nodes": nodes.iter().map(|each| (&*each.name, node(each, &held, count))).collect::<Value>(),
        "total_time": held.elapsed?.as_seconds(),
        "gpus": nodes.iter().map(|node| node.hardware.gpus.len()).sum::<usize>(),
    });
    let mut zipped = GzEncoder::new(Vec::new(), Compression::default());
    zipped.write_all(summary.to_string().as_bytes()).ok()?;
    Some(format!("JS1:{}", data_encoding::BASE64.encode(&zipped.finish().ok()?)))
}
