//! The field table and every renderer. No SQL.

mod human;
pub mod job;
pub mod sacct;

pub use human::printable;
use sledger_model::Record;

/// Turns a stored record into what is shown of it.
pub fn prepare(record: &mut Record) {
    let progress = &mut record.job.progress;
    if let (Some(start), Some(end)) = (&mut progress.start, progress.end) {
        *start = end.min(*start);
    }
    // A step whose end was never reported ended with its job.
    for step in record.steps.iter_mut().filter(|step| step.progress.end.is_none() && progress.end.is_some()) {
        (step.progress.end, step.progress.state) = (progress.end, progress.state);
    }
    record.apply_measurement();
}
