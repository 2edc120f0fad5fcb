//! The field table and every renderer. No SQL.

pub mod audit;
pub mod fleet;
mod human;
pub mod inventory;
pub mod job;
mod metric;
pub mod node;
pub mod people;
pub mod sacct;
pub mod seff;
pub mod sreport;
pub mod table;
pub mod top;
mod truncate;

pub use human::{count, printable};
use sledger_model::{Record, Source, State, Timestamp};
use sledger_slurm::version::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Repaired,
    /// What Slurm would show.
    AsRecorded,
}

/// Turns a stored record into what is shown of it.
pub fn prepare(record: &mut Record, view: View, now: Timestamp) {
    // From 26.05 on, a resized job's steps go on in its next run.
    let hands_steps_on = view == View::AsRecorded
        && record.job.progress.state == Some(State::Resizing)
        && matches!(record.job.source, Source::Database(release) if release >= Version::NEWEST);
    let progress = &mut record.job.progress;
    if let (Some(start), Some(end)) = (&mut progress.start, progress.end) {
        *start = end.min(*start);
    }
    // A step whose end was never reported ended with its job.
    let is_open = |step: &&mut sledger_model::Step| step.progress.start.is_some() && step.progress.end.is_none();
    for step in record.steps.iter_mut().filter(is_open).filter(|_| progress.end.is_some() && !hands_steps_on) {
        (step.progress.end, step.progress.state) = (progress.end, progress.state);
    }
    if view == View::Repaired {
        sledger_slurm::repair(record, now);
        record.combine_reports();
    }
    record.apply_measurement();
}
