//! One job: on a screen, as JSON, and in the two lines with which `run` ends.

mod array;
mod diagnosis;
mod find;
mod hardware;
mod json;
mod screen;
mod sparkline;

pub use array::{Array, Spread};
pub use diagnosis::Diagnosis;
pub use find::{Dossier, everything_of};
pub use json::{json, listed_json};
pub use screen::{details, screen};
use sledger_model::{Assessment, Exit, Job, Progress, Record, Timestamp};
use sledger_slurm::{job_id, state, written};

use crate::human;

pub fn id(job: &Job) -> String {
    written(|out| job_id::write(out, job, Some(job_id::TASK_LIST_ROOM)))
}

/// `FAILED (exit code 3)`
pub fn outcome(progress: &Progress) -> String {
    let state = progress.state.map_or("state unknown", state::name);
    match progress.exit {
        Some(Exit::Code(code @ 1..)) => format!("{state} (exit code {code})"),
        Some(Exit::Signal(signal @ ..=64)) => format!("{state} (signal {signal})"),
        _ => state.to_owned(),
    }
}

pub fn summary(record: &Record, now: Timestamp) -> [String; 2] {
    let assessment = Assessment::of(record, now);
    let usage = assessment.usage;
    let share = |fraction: Option<f64>, whole: Option<String>| {
        fraction
            .zip(whole)
            .map(|(fraction, whole)| format!(" = {} of {whole}", human::percent(fraction)))
            .unwrap_or_default()
    };
    let cpu_share = share(assessment.cpu_efficiency, assessment.cpus.map(|cpus| human::count(cpus, "CPU")));
    let memory_share = share(assessment.memory_efficiency, assessment.requested_memory.map(human::bytes));
    let figures = [
        usage.cpu.map(|cpu| format!("CPU {}{cpu_share}", human::figure(cpu, |cpu| human::time(cpu.total())))),
        usage.needed_memory.map(|peak| format!("memory {}{memory_share}", human::figure(peak, human::bytes))),
        record.measurement.as_ref().and_then(|measured| Some(format!("GPU {}", hardware::all_gpus(measured)?))),
        usage.read.map(|read| format!("read {}", human::figure(read, human::bytes))),
        usage.written.map(|written| format!("wrote {}", human::figure(written, human::bytes))),
    ];
    let after = assessment.elapsed.map(|elapsed| format!(" after {}", human::time(elapsed))).unwrap_or_default();
    [
        format!("job {} {}{after}", id(&record.job), outcome(&record.job.progress)),
        figures.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
}
