//! Two records of one run become one, whatever the order in which they arrived.

use crate::{Record, Step};

impl Record {
    /// The later record wins, but keeps the steps that only the earlier has: slurmdbd purges steps before their jobs.
    #[must_use]
    pub fn merge(self, arriving: Self) -> Self {
        let freshness = |record: &Self| (record.job.revision, record.job.progress.is_finished());
        let (mut kept, other) =
            if freshness(&arriving) >= freshness(&self) { (arriving, self) } else { (self, arriving) };
        // A step's end does not change the revision of its job.
        let is_tie = kept.job.revision == other.job.revision;
        kept.steps.extend(other.steps);
        // The sort is stable, so otherwise the later record's step comes first, and stays.
        kept.steps.sort_by_key(|step| (step.key(), is_tie && !step.progress.is_finished()));
        kept.steps.dedup_by_key(|step| Step::key(step));
        kept
    }
}
