//! What a job asked for and what it used, on one screen.

use sledger_model::{
    Assessment, Bytes, Digest, Figure, Finding, Job, MemoryRequest, Micros, Note, Point, Record, Source, State,
    TimeLimit, Timestamp,
};
use sledger_slurm::moment::Clock;

use super::sparkline::{self, Sparkline};
use super::{Array, Diagnosis, Dossier, hardware, id, outcome};
use crate::human::{self, NOT_MEASURED, clipped, more};
use crate::jobs;
use crate::sheet::Screen;

const MOST_STEPS: usize = 8;
const MOST_PROGRAMS: usize = 5;
const MOST_NAMED: usize = 5;
const LONGEST_TEXT: usize = 66;
const WIDTH: usize = 80;

pub fn screen(dossier: &Dossier, screen: &Screen) -> String {
    let (Dossier { record, digest, earlier, .. }, clock) = (dossier, &screen.clock);
    let (assessment, screen) =
        (Assessment::of(record, clock.now), &Screen { width: screen.width.or(Some(WIDTH)), ..screen.clone() });
    let sections = [
        heading(record, earlier, clock),
        Diagnosis::of(record, digest, clock.now).sentences().map(|sentence| screen.paragraph("  ", sentence)).collect(),
        use_beside_request(record, &assessment),
        findings(record, &assessment),
        charts(record),
        steps(record, clock.now),
        busiest_programs(record, &assessment),
        runs(dossier, screen),
        dossier.array.as_ref().map(|tasks| array(tasks, screen)).unwrap_or_default(),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn heading(record: &Record, earlier: &[Digest], clock: &Clock) -> String {
    let Record { job, notes, .. } = record;
    let local = |time| clock.local(time).strftime("%F %T").to_string();
    let owner =
        [("", &job.user), ("account ", &job.account), ("partition ", &job.partition), ("cluster ", &job.cluster)];
    let owner: Vec<_> = owner.iter().filter_map(|(label, name)| Some(format!("{label}{}", name.known()?))).collect();
    let started = job.progress.start.map(|start| {
        let waited =
            job.submit.map(|submit| start.since(submit)).filter(|waited| waited.0 > 0 && job.source != Source::Run);
        let waited =
            waited.map(|waited| format!(", after waiting {}", human::time(waited.micros()))).unwrap_or_default();
        format!("{}{}{waited}", local(start), job.nodes.known().map(|nodes| format!(" on {nodes}")).unwrap_or_default())
    });
    let cut_short = record.measurement.as_ref().is_some_and(|measurement| measurement.cut_short);
    let facts = [
        ("User", Some(owner.join(", "))),
        ("Command", notes.text(Note::SubmitLine).map(str::to_owned)),
        ("Submitted", job.submit.filter(|_| started.is_none()).map(local)),
        ("Started", started),
        (
            "Before",
            (!earlier.is_empty()).then(|| {
                format!(
                    "{} of {} in all",
                    human::count(earlier.len() as u64, "earlier run"),
                    human::time(earlier.iter().filter_map(|run| run.elapsed).sum())
                )
            }),
        ),
        ("Inside", notes.text(Note::EnclosingJob).map(|outer| format!("{outer}, whose figures include these"))),
        ("Cut short", cut_short.then(|| "sledger run was killed; the figures end at its last reading".to_owned())),
    ];
    let rows: Vec<_> =
        facts.into_iter().filter_map(|(label, text)| Some([label.to_owned(), clipped(&text?, LONGEST_TEXT)])).collect();
    format!("Job {} {}: {}\n{}", id(job), clipped(&job.name, 40), outcome(&job.progress), human::table(&rows))
}

fn memory_request(job: &Job, whole: Option<Bytes>) -> Option<String> {
    let each = match job.memory_request {
        Some(MemoryRequest::PerCpu(each)) => Some(format!("{} a CPU", human::bytes(each.bytes()))),
        Some(MemoryRequest::PerNode(each)) if Some(each.bytes()) != whole => {
            Some(format!("{} a node", human::bytes(each.bytes())))
        }
        _ => None,
    };
    match (whole.map(human::bytes), each) {
        (Some(whole), Some(each)) => Some(format!("{whole} ({each})")),
        (whole, each) => whole.or(each),
    }
}

fn use_beside_request(record: &Record, assessment: &Assessment) -> String {
    let (job, measured, usage) = (&record.job, record.measurement.as_deref(), assessment.usage);
    let row = |label: &str, used: Option<String>, asked: Option<String>, efficiency: Option<f64>| {
        [
            label.to_owned(),
            used.unwrap_or(NOT_MEASURED.to_owned()),
            asked.unwrap_or_default(),
            efficiency.map(human::percent).unwrap_or_default(),
        ]
    };
    let limit = job.time_limit.and_then(TimeLimit::seconds).map(|limit| human::time(limit.micros()));
    let cpu = usage.cpu.map(|cpu| human::figure(cpu, |cpu| human::time(cpu.total())));
    let mut rows = vec![
        ["", "Used", "Asked for", "Efficiency"].map(str::to_owned),
        row(
            "Time",
            assessment
                .elapsed
                .map(human::time)
                .or((job.progress.state == Some(State::Pending)).then(|| "not started".to_owned())),
            limit,
            assessment.time_efficiency,
        ),
        row("CPU", cpu, assessment.cpus.map(|cpus| human::count(cpus, "CPU")), assessment.cpu_efficiency),
        row(
            "Memory",
            size(usage.needed_memory),
            memory_request(job, assessment.requested_memory),
            assessment.memory_efficiency,
        ),
    ];
    let gpus = assessment.gpus.filter(|gpus| *gpus > 0).map(|gpus| human::count(gpus, "GPU"));
    let sampled_by_slurm = || assessment.gpu_efficiency.map(|busy| format!("{} busy", human::percent(busy)));
    let gpu_load = measured.map_or_else(sampled_by_slurm, hardware::all_gpus);
    rows.extend((gpus.is_some() || gpu_load.is_some()).then(|| row("GPU", gpu_load, gpus, assessment.gpu_efficiency)));
    let details = details(record, assessment);
    human::table(&rows) + if details.is_empty() { "" } else { "\n" } + &human::table(&details)
}

fn size(figure: Option<Figure<Bytes>>) -> Option<String> {
    figure.map(|figure| human::figure(figure, human::bytes))
}

/// The lesser figures, each with its label.
pub fn details(record: &Record, assessment: &Assessment) -> Vec<[String; 2]> {
    let (measured, usage) = (record.measurement.as_deref(), assessment.usage);
    let reported_energy = || assessment.energy.map(|energy| format!("{} J", energy.0));
    let labelled = |parts: &[(Option<String>, &str)]| {
        let known: Vec<_> =
            parts.iter().filter_map(|(figure, label)| Some(format!("{} {label}", figure.as_ref()?))).collect();
        (!known.is_empty()).then(|| known.join(", "))
    };
    let faults = |figure: Option<Figure<u64>>| figure.map(|figure| human::figure(figure, |faults| faults.to_string()));
    let cpu = |part: fn(sledger_model::CpuTime) -> Micros| {
        usage.cpu.and_then(|cpu| cpu.value.if_split()).map(|cpu| human::time(part(cpu)))
    };
    let details = [
        ("CPU time", labelled(&[(cpu(|cpu| cpu.user), "user"), (cpu(|cpu| cpu.system), "system")])),
        (
            "Other memory",
            labelled(&[(size(usage.charged_memory), "charged with cache"), (size(usage.virtual_size), "virtual")]),
        ),
        ("Page faults", labelled(&[(faults(usage.major_faults), "major"), (faults(usage.minor_faults), "minor")])),
        ("Energy", measured.map_or_else(reported_energy, |measured| hardware::energy(&measured.hardware))),
        ("I/O", labelled(&[(size(usage.read), "read"), (size(usage.written), "written")])),
    ];
    let mut details: Vec<_> = details.into_iter().filter_map(|(label, text)| Some([label.to_owned(), text?])).collect();
    details.extend(measured.into_iter().flat_map(|measured| hardware::rows(&measured.hardware, measured.elapsed)));
    details
}

fn runs(Dossier { earlier, digest, .. }: &Dossier, screen: &Screen) -> String {
    if earlier.is_empty() {
        return String::new();
    }
    let keys = ["state", "start_time", "elapsed_seconds", "cpu_efficiency", "memory_efficiency", "gpu_efficiency"];
    let columns = jobs::columns().into_iter().filter_map(|column| match column.key {
        "node_list" => Some(column.shown("Run on", 0)),
        key => keys.contains(&key).then_some(column),
    });
    let narrower = Screen { width: screen.width.map(|width| width.saturating_sub(2)), ..screen.clone() };
    let table = narrower.table(&columns.collect::<Vec<_>>(), earlier.iter().chain([digest]));
    table.lines().map(|line| format!("  {line}\n")).collect()
}

fn array(array: &Array, screen: &Screen) -> String {
    let spreads = array.spreads();
    let mut rows = vec![["", "Least", "Median", "90%", "Most", "Tasks"].map(str::to_owned)];
    rows.extend(spreads.iter().map(|spread| {
        let [least, median, p90, most] = spread.words(&screen.clock);
        [spread.name.to_owned(), least, median, p90, most, spread.measured.to_string()]
    }));
    let list = |label: String, all: Vec<String>| {
        let rest = all.len().checked_sub(MOST_NAMED).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more"));
        let named: Vec<_> = all.into_iter().take(MOST_NAMED).chain(rest).collect();
        if named.is_empty() { String::new() } else { screen.paragraph("  ", &format!("{label}: {}", named.join(", "))) }
    };
    let outliers = spreads.iter().map(|spread| {
        let each = spread
            .outliers
            .iter()
            .map(|(task, value)| format!("{} ({})", jobs::id(task), spread.unit.words(*value, &screen.clock)));
        list(format!("{} stands out in", spread.name), each.collect())
    });
    let failures = list("Failed".to_owned(), array.failures().map(jobs::id).collect());
    let table = if spreads.is_empty() { String::new() } else { human::table(&rows) };
    screen.paragraph("", &format!("Array {} has {}", array.id, array.in_words()))
        + &table
        + &outliers.collect::<String>()
        + &failures
}

fn findings(record: &Record, assessment: &Assessment) -> String {
    let label = |finding: Finding| if finding.is_repair() { "Repaired" } else { "Note" }.to_owned();
    let mut rows: Vec<_> =
        record.findings.notable().map(|finding| [label(finding), finding.explanation().to_owned()]).collect();
    let first_node = assessment.first_node_cpu_efficiency.map(human::percent);
    rows.extend(first_node.map(|busy| ["Note".to_owned(), format!("the first node's CPUs were {busy} busy")]));
    human::table(&rows)
}

fn charts(record: &Record) -> String {
    let points: &[Point] =
        record.series.iter().find(|each| each.step.is_none()).map_or(&[], |each| each.series.points());
    let chart = |label: &str, line: Option<Sparkline>, scale: fn(f64) -> String| {
        line.map(|line| [label.to_owned(), line.text, format!("up to {}", scale(line.highest))])
    };
    let speed = |bytes: f64| format!("{}/s", human::bytes(Bytes(bytes as u64)));
    let charts = [
        chart("CPU", sparkline::rate(points, |point| Some(point.cpu.as_seconds())), |cpus| format!("{cpus:.2} CPUs")),
        chart("Memory", sparkline::memory(points), |bytes| human::bytes(Bytes(bytes as u64))),
        chart("I/O", sparkline::rate(points, |point| Some((point.read? + point.written?).0 as f64)), speed),
    ];
    human::table(&charts.into_iter().flatten().collect::<Vec<_>>())
}

fn steps(record: &Record, now: Timestamp) -> String {
    if record.steps.is_empty() {
        return String::new();
    }
    let mut rows = vec![["Step", "Name", "State", "Tasks", "Time", "CPU", "Memory"].map(str::to_owned)];
    rows.extend(record.steps.iter().take(MOST_STEPS).map(|step| {
        let (elapsed, usage) = record.step_figures(step, now);
        [
            step.id.to_string(),
            clipped(&step.name, 14),
            outcome(&step.progress),
            step.tasks.map(|tasks| tasks.to_string()).unwrap_or_default(),
            elapsed.map(human::time).unwrap_or_default(),
            usage.cpu.map(|cpu| human::time(cpu.value.total())).unwrap_or_default(),
            usage.needed_memory.map(|peak| human::bytes(peak.value)).unwrap_or_default(),
        ]
    }));
    human::table(&rows) + &more(record.steps.len(), MOST_STEPS)
}

fn busiest_programs(record: &Record, assessment: &Assessment) -> String {
    let mut programs = record.programs();
    let (Some(cpu), false) = (assessment.usage.cpu, programs.is_empty()) else { return String::new() };
    let unseen = cpu.value.total() - programs.iter().map(|program| program.cpu).sum();
    // The largest has a place even if it was not among the busiest.
    let largest = (0..programs.len()).max_by_key(|index| programs[*index].peak_memory);
    if let Some(largest) = largest.filter(|largest| *largest >= MOST_PROGRAMS) {
        programs.swap(largest, MOST_PROGRAMS - 1);
    }
    let mut rows = vec![["Program", "CPU", "Largest process", "Processes seen"].map(str::to_owned)];
    rows.extend(programs.iter().take(MOST_PROGRAMS).map(|program| {
        let memory = program.peak_memory.map(human::bytes).unwrap_or_default();
        [clipped(&program.name, 20), human::time(program.cpu), memory, program.processes.to_string()]
    }));
    if unseen.share_of(cpu.value.total()).is_some_and(|share| share >= 0.01) {
        rows.push(["(between samples)".to_owned(), human::time(unseen), String::new(), String::new()]);
    }
    human::table(&rows) + &more(programs.len(), MOST_PROGRAMS)
}
