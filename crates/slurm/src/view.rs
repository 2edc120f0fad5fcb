//! From what was recorded to what is shown.

use std::sync::Arc;

use sledger_model::{Digest, Payer, Record, Source, State, Timestamp};

use crate::version::Version;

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
        crate::repair(record, now);
        record.combine_reports();
    }
    record.apply_measurement();
}

/// A job that has not ended counts up to `now`, or as a runaway up to its limit.
pub fn digest(mut record: Record, payer: Arc<Payer>, now: Timestamp) -> Digest {
    prepare(&mut record, View::Repaired, now);
    digest_of_prepared(&record, payer, now)
}

pub fn digest_of_prepared(record: &Record, payer: Arc<Payer>, now: Timestamp) -> Digest {
    Digest::of(record, payer, record.job.ended_by().unwrap_or(record.job.progress.counted_until(now)), now)
}
