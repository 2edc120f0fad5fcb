//! A node's hardware and its counters, for its administrator.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use sledger_model::{Bytes, Device, Gpu, Hardware, Metric, Node, Partition, Presence, Problem, Survey};

use crate::human::{self, printable};
use crate::{inventory, metric};

const MOST_JOBS: usize = 10;

fn status(survey: &Survey) -> &'static str {
    match survey.presence {
        Presence::Off => "off",
        Presence::Absent => "absent",
        Presence::Missing => "missing",
        Presence::Present if survey.problems().next().is_none() => "ok",
        Presence::Present if survey.devices.iter().any(|each| !each.counters.is_empty() || each.gpu.is_some()) => {
            "partly readable"
        }
        Presence::Present => "unreadable",
    }
}

/// A Lustre server's entries for each job, the job with the most traffic first.
fn jobs(survey: &Survey) -> Vec<(&str, Vec<&Device>)> {
    let mut jobs = BTreeMap::<&str, Vec<&Device>>::new();
    for device in &survey.devices {
        device.job.iter().for_each(|job| jobs.entry(job).or_default().push(device));
    }
    let mut jobs: Vec<_> = jobs.into_iter().collect();
    jobs.sort_by_cached_key(|(_, entries)| {
        let sum = |metric| Device::sum(entries.iter().copied(), metric).unwrap_or(0);
        std::cmp::Reverse((
            sum(Metric::ReadBytes).saturating_add(sum(Metric::WrittenBytes)),
            sum(Metric::MetadataOperations),
        ))
    });
    jobs
}

fn devices(survey: &Survey) -> impl Iterator<Item = &Device> {
    survey.devices.iter().filter(|device| device.job.is_none())
}

fn gpu_figures(gpu: &Gpu) -> impl Iterator<Item = String> {
    let memory = gpu
        .memory_used
        .zip(gpu.memory)
        .map(|(used, all)| format!("{} of {} used", human::bytes(used), human::bytes(all)));
    let divided = (gpu.partition == Partition::Divided).then(|| "divided by MIG".to_owned());
    [gpu.busy.map(|busy| format!("{:.0}% busy", busy * 100.0)), memory, divided].into_iter().flatten()
}

fn section(survey: &Survey) -> String {
    let how_often = match (survey.presence, survey.interval.0) {
        (Presence::Present, 0) => ", read as steps start and end".to_owned(),
        (Presence::Present, seconds) => format!(", read every {seconds} s"),
        _ => String::new(),
    };
    let mut text = format!("{}: {}{how_often}\n", survey.hardware.name(), status(survey));
    for device in devices(survey) {
        let counters = metric::phrases(survey.hardware, |metric| device.counter(metric));
        let overlap = device.overlaps.then(|| "not added".to_owned());
        let is_mute = survey.hardware == Hardware::Fabric && counters.is_empty() && device.problem.is_none();
        let remark = overlap.or(is_mute.then(|| "its driver counts no traffic".to_owned()));
        let figures: Vec<_> = device.gpu.iter().flat_map(gpu_figures).chain(counters).chain(remark).collect();
        let kind = device.description.known().map(|kind| format!(" ({kind})")).unwrap_or_default();
        let line = format!("{}{kind}{}{}", device.name, if figures.is_empty() { "" } else { ": " }, figures.join(", "));
        text += &format!("  {}\n    {}\n", printable(&line), printable(&device.path));
    }
    let jobs = jobs(survey);
    for (id, entries) in jobs.iter().take(MOST_JOBS) {
        let figures = metric::phrases(survey.hardware, |metric| Device::sum(entries.iter().copied(), metric));
        text += &format!("  job {}: {}\n", printable(id), figures.join(", "));
    }
    text += &human::more(jobs.len(), MOST_JOBS);
    let problems: Vec<_> = survey.problems().collect();
    for alike in problems.chunk_by(|one, other| one.cure == other.cure) {
        let others = Some(alike.len() - 1).filter(|others| *others > 0).map(|others| format!(" (and {others} more)"));
        text += &format!(
            "  Problem: {}{}\n  Cure: {}\n",
            printable(&alike[0].cause),
            others.unwrap_or_default(),
            alike[0].cure
        );
    }
    text
}

pub fn screen(node: &Node, surveys: &[Survey]) -> String {
    let counts = [(node.sockets, "socket"), (node.cores, "core"), (node.cpus, "CPU")];
    let counts = counts.into_iter().filter_map(|(count, noun)| Some(human::count(count?, noun)));
    let parts: Vec<_> = node
        .processor
        .known()
        .map(str::to_owned)
        .into_iter()
        .chain(counts)
        .chain(node.memory.map(human::bytes))
        .collect();
    let heading = format!("Node {}{}{}", node.name, if parts.is_empty() { "" } else { ": " }, parts.join(", "));
    format!("{}\n\n{}", printable(&heading), surveys.iter().map(section).collect::<String>())
}

fn problem(problem: &Problem) -> Value {
    json!({ "cause": problem.cause, "cure": problem.cure })
}

fn device(hardware: Hardware, device: &Device) -> Value {
    let identity = json!({
        "name": &*device.name,
        "description": device.description.known(),
        "path": device.path,
        "in_sum": !device.overlaps,
        "problem": device.problem.as_ref().map(problem),
    });
    let size = |size: Option<Bytes>| size.map(|size| size.0);
    let gpu = device.gpu.as_ref().map(|gpu| {
        json!({
            "file": gpu.file,
            "mig": match gpu.partition { Partition::Whole => None, Partition::Divided => Some("divided"), Partition::Instance => Some("instance") },
            "utilization": gpu.busy,
            "memory_bytes": size(gpu.memory),
            "memory_used_bytes": size(gpu.memory_used),
            "processes": gpu.clients.iter().map(|each| json!({ "pid": each.pid, "memory_bytes": size(each.memory) })).collect::<Value>(),
        })
    });
    metric::object([identity, metric::json(hardware, |metric| device.counter(metric)), gpu.unwrap_or_default()])
}

fn counters(survey: &Survey) -> Value {
    let hardware = survey.hardware;
    let job = |(id, entries): &(&str, Vec<&Device>)| {
        metric::object([
            json!({ "id": id }),
            metric::json(hardware, |metric| Device::sum(entries.iter().copied(), metric)),
        ])
    };
    // A server that can be read and lists no such use has seen none.
    let nothing = (hardware == Hardware::LustreJobs && survey.problems().next().is_none()).then_some(0);
    metric::object([
        metric::json(hardware, |metric| Device::sum(&survey.devices, metric).or(nothing)),
        json!({ "devices": devices(survey).map(|each| device(hardware, each)).collect::<Value>() }),
        (hardware == Hardware::LustreJobs)
            .then(|| json!({ "jobs": jobs(survey).iter().map(job).collect::<Value>() }))
            .into(),
    ])
}

pub fn json(node: &Node, surveys: &[Survey]) -> Value {
    let each = |value: &dyn Fn(&Survey) -> Value| {
        surveys.iter().map(|survey| (survey.hardware.name().to_owned(), value(survey))).collect::<Map<_, _>>()
    };
    let source = |survey: &Survey| json!({ "status": status(survey), "interval_seconds": survey.interval.0, "problems": survey.problems().map(problem).collect::<Value>() });
    let figures = each(&|survey| (survey.presence == Presence::Present).then(|| counters(survey)).into());
    metric::object([inventory::node(node), json!({ "sources": each(&source) }), figures.into()])
}
