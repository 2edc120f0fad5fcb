//! A job's use over time, node by node, against what it held.

use maud::{Markup, html};
use sledger_model::{Bytes, Digest, Micros, NodeUse, Point, Record, Source};
use sledger_report::human;

use crate::chart::{self, Chart, Scale, Style, Trace};
use crate::parts;

/// More lines cannot be told apart.
const MOST_NODES: usize = 6;

#[derive(Clone, Copy)]
enum Reading {
    /// Drawn as how fast it rose.
    Counter(fn(&Point) -> Option<f64>),
    Level(fn(&Point) -> Option<f64>),
}

impl Reading {
    fn between(self, pair: &[Point]) -> Option<f64> {
        match self {
            Self::Counter(get) => {
                Some((get(&pair[1])? - get(&pair[0])?).max(0.0) / (pair[1].time - pair[0].time).as_seconds())
                    .filter(|rate| rate.is_finite())
            }
            Self::Level(get) => get(&pair[1]),
        }
    }
}

fn size(bytes: Option<Bytes>) -> Option<f64> {
    bytes.map(|bytes| bytes.0 as f64)
}

/// `held` is by each node.
fn chart(
    title: &str,
    scale: Scale,
    readings: &[(&str, Reading)],
    held: Option<f64>,
    nodes: &[&NodeUse],
    note: &str,
) -> Option<Markup> {
    let mut traces = Vec::new();
    for (number, node) in nodes.iter().enumerate() {
        let points = node.series.points();
        for (place, (name, reading)) in readings.iter().enumerate() {
            let (name, style, colour) = match nodes.len() {
                1 => ((*name).to_owned(), if place == 0 { Style::Area } else { Style::Line }, place + 1),
                _ if readings.len() == 1 => (node.name.to_string(), Style::Line, number + 1),
                _ => (
                    format!("{} {}", node.name, name.to_lowercase()),
                    if place == 0 { Style::Line } else { Style::Dashed },
                    number + 1,
                ),
            };
            let (edges, values) = (
                points.iter().map(|point| point.time.as_seconds()),
                points.windows(2).map(|pair| reading.between(pair)),
            );
            traces.push(Trace { name, style, colour, edges: edges.collect(), values: values.collect() });
        }
    }
    let end = traces.iter().filter_map(|trace| trace.edges.last().copied()).fold(0.0, f64::max);
    traces.push(Trace {
        name: "Allocated".to_owned(),
        style: Style::Limit,
        colour: 0,
        edges: vec![0.0, end],
        values: vec![held.filter(|held| *held > 0.0)],
    });
    Chart { title, note: note.to_owned(), scale, traces, labels: None }.markup()
}

/// Of many, the busiest and the idlest.
fn to_draw<'a>(nodes: &'a [NodeUse], chosen: Option<&str>) -> Vec<&'a NodeUse> {
    let mut nodes: Vec<_> =
        nodes.iter().filter(|node| !node.series.is_empty() && chosen.is_none_or(|name| name == &*node.name)).collect();
    if nodes.len() > MOST_NODES {
        nodes.sort_by_key(|node| node.usage.cpu.map(|cpu| cpu.value.total()));
        nodes.drain(MOST_NODES / 2..nodes.len() - MOST_NODES / 2);
    }
    nodes
}

pub fn charts(record: &Record, job: &Digest, chosen: Option<&str>) -> Markup {
    use Reading::{Counter, Level};
    let all = record.nodes();
    let (nodes, count) = (to_draw(&all, chosen), job.node_count.unwrap_or(1).max(1));
    if nodes.iter().all(|node| node.series.points().len() < 2) {
        let cause = match (&record.measurement, job.start) {
            (_, None) => "It has not run.",
            (None, _) => "Slurm keeps only totals. Use over time is recorded where the sledger agent runs.",
            (Some(_), _) if record.job.source != Source::Run && !job.has_end => "No series has arrived yet.",
            (Some(_), _) => "It has no series: the job was too short, or they have been deleted.",
        };
        return parts::section("Over time", None, parts::empty(html! { p { (cause) } }));
    }
    let each = |whole: Option<f64>| whole.map(|whole| whole / f64::from(count));
    let note = if count > 1 { "on each node" } else { "" };
    let of_node = |hardware| {
        let is_shared = nodes.iter().any(|node| node.hardware.basis(hardware) == Some(sledger_model::Basis::NodeWide));
        if is_shared { "of the whole node, with other jobs" } else { note }
    };
    let gpu_memory = nodes[0].hardware.gpus.iter().map(|gpu| size(gpu.memory)).sum();
    let charts = [
        chart(
            "CPUs",
            Scale::Count,
            &[("Busy", Counter(|point| Some(point.cpu.as_seconds())))],
            each(job.cpus.map(f64::from)),
            &nodes,
            note,
        ),
        chart(
            "Memory",
            Scale::Bytes,
            &[("Needed", Level(|point| size(point.memory_high)))],
            each(size(job.memory.map(|memory| memory.bytes()))),
            &nodes,
            note,
        ),
        chart(
            "GPUs",
            Scale::Count,
            &[("Busy", Counter(|point| point.gpu_busy.map(Micros::as_seconds)))],
            each(job.gpus.map(|gpus| gpus as f64)),
            &nodes,
            note,
        ),
        chart(
            "GPU memory",
            Scale::Bytes,
            &[("In use", Level(|point| size(point.gpu_memory)))],
            gpu_memory,
            &nodes,
            note,
        ),
        chart(
            "I/O",
            Scale::BytesASecond,
            &[("Read", Counter(|point| size(point.read))), ("Written", Counter(|point| size(point.written)))],
            None,
            &nodes,
            note,
        ),
        chart(
            "Lustre",
            Scale::BytesASecond,
            &[
                ("Read", Counter(|point| size(point.lustre_read))),
                ("Written", Counter(|point| size(point.lustre_written))),
            ],
            None,
            &nodes,
            of_node(sledger_model::Hardware::Lustre),
        ),
        chart(
            "Fabric",
            Scale::BytesASecond,
            &[
                ("Received", Counter(|point| size(point.fabric_received))),
                ("Sent", Counter(|point| size(point.fabric_sent))),
            ],
            None,
            &nodes,
            of_node(sledger_model::Hardware::Fabric),
        ),
    ];
    let title = match (chosen, nodes.len() < all.len()) {
        (Some(node), _) => format!("Over time, on {}", human::clipped(node, 40)),
        (None, true) => format!("Over time, on the busiest and the idlest of {} nodes", all.len()),
        (None, false) => "Over time".to_owned(),
    };
    chart::group(&title, charts)
}
