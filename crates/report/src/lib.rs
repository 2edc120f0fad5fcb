//! The field table and every renderer. No SQL.

pub mod audit;
mod human;
pub mod job;
pub mod sacct;

pub use human::{count, printable};
use sledger_model::{Record, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Repaired,
    /// What Slurm would show.
    AsRecorded,
}

/// Turns a stored record into what is shown of it.
pub fn prepare(record: &mut Record, view: View, now: Timestamp) {
    let progress = &mut record.job.progress;
    if let (Some(start), Some(end)) = (&mut progress.start, progress.end) {
        *start = end.min(*start);
    }
    // A step whose end was never reported ended with its job.
    let is_open = |step: &&mut sledger_model::Step| step.progress.start.is_some() && step.progress.end.is_none();
    for step in record.steps.iter_mut().filter(is_open).filter(|_| progress.end.is_some()) {
        (step.progress.end, step.progress.state) = (progress.end, progress.state);
    }
    if view == View::Repaired {
        sledger_slurm::repair(record, now);
    }
    record.apply_measurement();
}
