//! Listings in the formats of Slurm's sacct.

mod columns;
pub mod document;
mod fields;
pub mod format;
mod jobstats;
mod row;
mod scripts;
pub mod sstat;
mod value;

pub use columns::Columns;
pub use fields::{FIELDS, Field, OWN_FIELDS};
use row::Row;
pub use scripts::Scripts;
use sledger_model::{Finding, Note, NoteValue, Query, Record, Source, Step};
use sledger_slurm::version::Dialect;
pub use value::Style;

use crate::View;
use crate::truncate::Cut;

/// What to show of the jobs that a query finds, in whatever form.
pub struct Listing<'a> {
    pub query: &'a Query,
    pub style: Style,
    pub view: View,
    pub dialect: Dialect,
    pub steps: bool,
    /// Times are cut to the query's window.
    pub truncate: bool,
    /// Each unstarted task of an array has its own line.
    pub expand_arrays: bool,
    /// File names have their `%` patterns replaced.
    pub expand_patterns: bool,
    /// A uid is the one that the user's name has on this machine.
    pub local_uids: bool,
    /// An empty AdminComment gets jobstats' summary.
    pub jobstats: bool,
    /// Set if the jobs' scripts are to be shown.
    pub scripts: Option<&'a Scripts>,
}

impl<'a> Listing<'a> {
    /// With steps, and none of sacct's options.
    pub fn plain(query: &'a Query, style: Style, dialect: Dialect) -> Self {
        Self {
            query,
            style,
            view: View::Repaired,
            dialect,
            steps: true,
            truncate: false,
            expand_arrays: false,
            expand_patterns: false,
            local_uids: false,
            jobstats: false,
            scripts: None,
        }
    }
}

impl Listing<'_> {
    /// Turns a stored record into what is shown of it, if anything is.
    fn prepare(&self, mut record: Record) -> Option<Record> {
        crate::prepare(&mut record, self.view, self.style.clock.now);
        if self.jobstats
            && record.notes.text(Note::AdminComment).is_none_or(str::is_empty)
            && let Some(summary) = jobstats::summary(&record, self.style.clock.now)
        {
            record.notes.set(Note::AdminComment, NoteValue::Text(summary.into()));
        }
        if self.view == View::AsRecorded && record.job.source != Source::Run {
            // Slurm adds up only the steps that it lists.
            let Record { job, steps, .. } = &mut record;
            steps.retain(|step| self.steps && self.query.wants_step(job, step));
        }
        (!self.is_runaway_before_window(&record)).then_some(record)
    }

    /// Or it would be charged again in every period since.
    fn is_runaway_before_window(&self, record: &Record) -> bool {
        record.findings.has(Finding::Runaway)
            && self.query.jobs.is_empty()
            && self.query.states.is_empty()
            && record.job.progress.counted_until(self.style.clock.now) < self.query.window.start
    }

    fn row<'a>(&'a self, record: &'a Record, step: Option<&'a Step>) -> Row<'a> {
        let cut = Cut { window: self.query.window, now: self.style.clock.now, view: self.view };
        let progress = match (step, self.truncate) {
            (None, false) => record.job.progress,
            (None, true) => cut.job(&record.job),
            (Some(step), false) => step.progress,
            (Some(step), true) => cut.step(&record.job, step.progress),
        };
        Row { listing: self, record, step, progress }
    }

    fn step_rows<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = Row<'a>> {
        let is_wanted = |step: &&Step| self.steps && self.query.wants_step(&record.job, step);
        record.steps.iter().filter(is_wanted).map(|step| self.row(record, Some(step)))
    }
}
