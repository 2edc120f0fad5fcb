//! A job for programs to read. docs/job.md lists the keys; a figure that is unknown is null.

use serde_json::{Value, json};
use sledger_model::{
    Assessment, Bytes, Digest, Figure, Finding, MemoryRequest, Note, Point, Present, Program, Progress, Record, Source,
    StepId, TimeLimit, Timestamp, Usage,
};
use sledger_slurm::state;

use super::{Array, Diagnosis, Dossier, hardware, id};
use crate::metric::object;
use crate::{jobs, sheet};

fn progress(progress: &Progress) -> Value {
    let exit = progress.exit.filter(|_| progress.is_finished());
    json!({
        "state": progress.state.map(state::name),
        "exit_code": jobs::exit_code(exit),
        "signal": jobs::signal(exit),
        "start_time": progress.start.map(|time| time.0),
        "end_time": progress.end.map(|time| time.0),
    })
}

fn present(present: Present) -> Value {
    json!({
        "busy_cpus": present.cpu.as_seconds(),
        "memory_bytes": present.memory.0,
        "read_bytes_a_second": present.read.map(|bytes| bytes.0),
        "written_bytes_a_second": present.written.map(|bytes| bytes.0),
    })
}

fn usage(usage: &Usage) -> Value {
    let size = |figure: Option<Figure<Bytes>>| figure.map(|figure| figure.map(|bytes| json!(bytes.0)));
    let count = |figure: Option<Figure<u64>>| figure.map(|figure| figure.map(Value::from));
    let split = usage.cpu.filter(|cpu| cpu.value.if_split().is_some());
    let figures = [
        ("cpu_seconds", usage.cpu.map(|cpu| cpu.map(|cpu| cpu.total().as_seconds().into()))),
        ("user_cpu_seconds", split.map(|cpu| cpu.map(|cpu| cpu.user.as_seconds().into()))),
        ("system_cpu_seconds", split.map(|cpu| cpu.map(|cpu| cpu.system.as_seconds().into()))),
        ("peak_memory_bytes", size(usage.needed_memory)),
        ("charged_memory_bytes", size(usage.charged_memory)),
        ("virtual_memory_bytes", size(usage.virtual_size)),
        ("major_page_faults", count(usage.major_faults)),
        ("minor_page_faults", count(usage.minor_faults)),
        ("read_bytes", size(usage.read)),
        ("written_bytes", size(usage.written)),
    ];
    let basis: Value =
        figures.iter().map(|(key, figure)| (*key, figure.as_ref().map(|figure| figure.basis.name()))).collect();
    figures
        .into_iter()
        .map(|(key, figure)| (key, figure.map(|figure| figure.value)))
        .chain([("basis", Some(basis)), ("now", usage.present.map(present))])
        .collect()
}

fn program(program: &Program) -> Value {
    json!({
        "name": &*program.name,
        "processes": program.processes,
        "cpu_seconds": program.cpu.as_seconds(),
        "peak_memory_bytes": program.peak_memory.map(|bytes| bytes.0),
    })
}

fn series(record: &Record, step: Option<StepId>) -> Option<Value> {
    // The series of a job's only step is the job's.
    let find = |step| record.series.binary_search_by_key(&step, |each| each.step).ok();
    let points = record.series[find(step).or_else(|| find(None).filter(|_| record.steps.len() == 1))?].series.points();
    let sizes = |get: fn(&Point) -> Option<Bytes>| {
        points.iter().map(|point| get(point).map(|bytes| bytes.0)).collect::<Value>()
    };
    Some(json!({
        "seconds": points.iter().map(|point| point.time.as_seconds()).collect::<Value>(),
        "cpu_seconds": points.iter().map(|point| point.cpu.as_seconds()).collect::<Value>(),
        "memory_low_bytes": sizes(|point| point.memory_low),
        "memory_high_bytes": sizes(|point| point.memory_high),
        "read_bytes": sizes(|point| point.read),
        "written_bytes": sizes(|point| point.written),
        "gpu_busy_seconds": points.iter().map(|point| point.gpu_busy.map(|busy| busy.as_seconds())).collect::<Value>(),
        "gpu_memory_bytes": sizes(|point| point.gpu_memory),
        "lustre_read_bytes": sizes(|point| point.lustre_read),
        "lustre_written_bytes": sizes(|point| point.lustre_written),
        "fabric_received_bytes": sizes(|point| point.fabric_received),
        "fabric_sent_bytes": sizes(|point| point.fabric_sent),
    }))
}

pub fn json(Dossier { record, digest, earlier, array, .. }: &Dossier, now: Timestamp) -> Value {
    let (Diagnosis { failure, waste, balance }, columns) = (Diagnosis::of(record, digest, now), jobs::columns());
    let told = json!({
        "failure": failure,
        "waste": waste,
        "balance": balance.as_ref().map(|(_, words)| words),
        "is_balanced": balance.map(|(is_even, _)| is_even),
        "earlier_runs": earlier.iter().map(|run| sheet::json(&columns, run)).collect::<Value>(),
        "array": array.as_ref().map(Array::json),
    });
    object([figures(record, Some(earlier), now), told])
}

/// A list of jobs does not look for their earlier runs.
pub fn listed_json(record: &Record, now: Timestamp) -> Value {
    figures(record, None, now)
}

fn figures(record: &Record, earlier: Option<&[Digest]>, now: Timestamp) -> Value {
    let Record { job, notes, measurement, .. } = record;
    let assessment = Assessment::of(record, now);
    let steps = record.steps.iter().map(|step| {
        let (elapsed, used) = record.step_figures(step, now);
        let measured = measurement.as_ref().and_then(|measurement| measurement.step(step.id));
        let identity = json!({
            "id": step.id.to_string(),
            "name": step.name.known(),
            "tasks": step.tasks,
            "elapsed_seconds": elapsed.map(|elapsed| elapsed.as_seconds()),
        });
        let detail = json!({
            "programs": measured.map(|measured| measured.programs.iter().map(program).collect::<Value>()),
            "series": series(record, Some(step.id)),
        });
        let hardware = hardware::json(measured.map(|measured| (&measured.hardware, measured.elapsed)));
        object([identity, progress(&step.progress), usage(&used), hardware, detail])
    });
    let (per_cpu, per_node) = match job.memory_request {
        Some(MemoryRequest::PerCpu(each)) => (Some(each.bytes().0), None),
        Some(MemoryRequest::PerNode(each)) => (None, Some(each.bytes().0)),
        Some(MemoryRequest::WholeNode) | None => (None, None),
    };
    let names = |repairs| {
        record.findings.notable().filter(|finding| finding.is_repair() == repairs).map(Finding::name).collect::<Value>()
    };
    let identity = json!({
        "id": id(job),
        "raw_id": job.raw_id().map(|id| id.0),
        "cluster": job.cluster.known(),
        "source": match job.source { Source::Run => "run", Source::Inventory => "alps", _ => "slurm" },
        "name": job.name.known(),
        "user": job.user.known(),
        "account": job.account.known(),
        "partition": job.partition.known(),
        "node_list": job.nodes.known().filter(|_| job.progress.start.is_some()),
        "command": notes.text(Note::SubmitLine),
        "enclosing_job": notes.text(Note::EnclosingJob),
        "submit_time": job.submit.map(|time| time.0),
    });
    let request = json!({
        "elapsed_seconds": assessment.elapsed.map(|elapsed| elapsed.as_seconds()),
        "time_limit_seconds": job.time_limit.and_then(TimeLimit::seconds).map(|limit| limit.0),
        "nodes": job.number_of_nodes(),
        "cpus": assessment.cpus,
        "gpus": assessment.gpus,
        "requested_memory_bytes": assessment.requested_memory.map(|bytes| bytes.0),
        "requested_memory_per_cpu_bytes": per_cpu,
        "requested_memory_per_node_bytes": per_node,
        "cpu_efficiency": assessment.cpu_efficiency,
        "memory_efficiency": assessment.memory_efficiency,
        "gpu_efficiency": assessment.gpu_efficiency,
        "time_efficiency": assessment.time_efficiency,
        "first_node_cpu_efficiency": assessment.first_node_cpu_efficiency,
        "energy_joules": assessment.energy.map(|energy| energy.0),
        "runs": earlier.map(|earlier| earlier.len() + 1),
        "elapsed_seconds_of_all_runs": assessment.elapsed.zip(earlier).map(|(elapsed, earlier)| (elapsed + earlier.iter().filter_map(|run| run.elapsed).sum()).as_seconds()),
        "repairs": names(true),
        "flags": names(false),
    });
    let detail = json!({
        "cut_short": measurement.as_ref().is_some_and(|measurement| measurement.cut_short),
        "programs": measurement.as_ref().map(|_| record.programs().iter().map(program).collect::<Value>()),
        "steps": steps.collect::<Value>(),
        "series": series(record, None),
    });
    object([
        identity,
        progress(&job.progress),
        request,
        usage(&assessment.usage),
        hardware::json(measurement.as_ref().map(|measured| (&measured.hardware, measured.elapsed))),
        detail,
    ])
}
