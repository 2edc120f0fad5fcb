//! When two records are of one run, and how they become one whatever the order in which they arrived.

use std::mem::take;

use crate::{Job, Progress, Record, Release, Resources, Seconds, Source, Step, Text, Timestamp};

/// No job waits and runs for longer, and no cluster uses an id again sooner.
const LONGEST_LIFE: Seconds = Seconds(60 * 86_400);

fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> Option<bool> {
    one.zip(other).map(|(one, other)| one == other)
}

impl Job {
    /// Whether the two have one id on one cluster, as far as their sources say.
    pub fn shares_id_with(&self, other: &Self) -> bool {
        let either_is_ours = self.source == Source::Run || other.source == Source::Run;
        agree(self.cluster.known(), other.cluster.known()).unwrap_or(!either_is_ours)
            && agree(self.raw_id(), other.raw_id()).unwrap_or_else(|| self.part_of == other.part_of)
    }

    /// For two that share an id. The submit time decides, and listings that lack it go by what they have.
    pub fn is_same_run(&self, other: &Self) -> bool {
        let may_be_submitted_at =
            |job: &Self, time| job.listed.as_ref().is_some_and(|listed| listed.other_submit == time);
        let (ours, theirs) = (&self.progress, &other.progress);
        let by_submit = agree(self.submit, other.submit)
            .map(|same| same || may_be_submitted_at(self, other.submit) || may_be_submitted_at(other, self.submit));
        let by_overlap = || {
            let ((start, end), (other_start, other_end)) = self.lifetime(other).zip(other.lifetime(self))?;
            Some(start <= other_end && other_start <= end)
        };
        let is_uncontradicted = || {
            let whole_name = |job: &'_ Self| job.name.known().filter(|name| !name.ends_with('+')).map(Text::from);
            let outcome = |progress: &Progress| progress.state.filter(|state| state.is_final());
            agree(whole_name(self), whole_name(other)).unwrap_or(true)
                && agree(outcome(ours), outcome(theirs)).unwrap_or(true)
        };
        // ALPS notes a start by its own clock.
        let one_is_alps = self.source == Source::Inventory || other.source == Source::Inventory;
        let by_start =
            agree(ours.start, theirs.start).filter(|same| *same || !one_is_alps || self.source == other.source);
        let by_times = by_submit.or(by_start).or(agree(ours.end, theirs.end));
        by_times.or_else(by_overlap).unwrap_or_else(is_uncontradicted)
    }

    /// The stretch of time in which to look for `other`.
    fn lifetime(&self, other: &Self) -> Option<(Timestamp, Timestamp)> {
        let start = Some(self.filed_at()).filter(|time| time.0 > 0)?;
        let is_only_steps = |job: &Self| job.listed.as_ref().is_some_and(|listed| listed.seen == Some(job.filed_at()));
        let end = if is_only_steps(self) && !is_only_steps(other) { start } else { start + LONGEST_LIFE };
        Some((start, self.progress.end.unwrap_or(end)))
    }

    /// Of two records of a run, the higher is the better.
    fn rank(&self) -> impl Ord + use<> {
        let (finished, started) = (self.progress.is_finished(), self.progress.start.is_some());
        match self.source {
            Source::Inventory => (-1, 0, self.revision, None),
            Source::Text => (0, u64::from(finished) * 2 + u64::from(started), self.revision, None),
            Source::Json => (1, u64::from(finished) * 2 + u64::from(started), self.revision, None),
            // An upgrade does not change a row's revision, and the one to 18.08 loses figures.
            Source::Database(release) => (2, self.revision, finished.into(), Some((release < Release(1808), release))),
            Source::Run => (2, self.revision, finished.into(), None),
        }
    }
}

/// Gives each of the fields that has no value in `$kept` the one from `$other`.
macro_rules! fill_gaps {
    ($kept:expr, $other:expr => $($field:ident)*) => {
        $(if is_empty(&$kept.$field) {
            $kept.$field = take(&mut $other.$field);
        })*
    };
}

fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn fill_progress(kept: &mut Progress, other: &mut Progress) {
    if kept.is_finished() == other.is_finished() || kept.state.is_none() || other.state.is_none() {
        fill_gaps!(kept, other => state end exit cancelled_by suspended elapsed);
    }
    fill_gaps!(kept, other => start);
    kept.elapsed.take_if(|_| kept.start.is_some() && kept.end.is_some());
}

fn fill_resources(kept: &mut Resources, other: &mut Resources) {
    fill_gaps!(kept, other => cpus memory nodes billing other energy);
}

fn fill_step(kept: &mut Step, other: &mut Step) {
    fill_progress(&mut kept.progress, &mut other.progress);
    fill_resources(&mut kept.allocated, &mut other.allocated);
    fill_gaps!(kept, other => name tasks nodes cpu time_limit node_count converted);
    kept.notes.fill_gaps(&other.notes);
    kept.statistics.fill_gaps(&other.statistics);
}

fn fill_job(kept: &mut Job, other: &mut Job) {
    let (mut listed, mut others) = (kept.listed.take().unwrap_or_default(), other.listed.take().unwrap_or_default());
    if listed.lacks_raw_id && !others.lacks_raw_id {
        (kept.id, listed.lacks_raw_id) = (other.id, false);
    }
    fill_gaps!(listed, others => cpu seen memory);
    kept.listed = Some(listed).filter(|listed| !is_empty(listed));
    fill_progress(&mut kept.progress, &mut other.progress);
    fill_resources(&mut kept.requested, &mut other.requested);
    fill_resources(&mut kept.allocated, &mut other.allocated);
    fill_gaps!(kept, other => cluster submit name user uid gid account partition qos eligible time_limit memory_request
        nodes part_of required_cpus node_count);
}

impl Record {
    /// The better record wins. Listings fill each other's gaps, and no step is lost: slurmdbd purges them early.
    #[must_use]
    pub fn merge(self, arriving: Self) -> Self {
        let (mut kept, mut other) =
            if arriving.job.rank() >= self.job.rank() { (arriving, self) } else { (self, arriving) };
        let is_listing = kept.job.source.is_listing();
        // A database's record stands, but a listing may know how a job went on that the database last saw unfinished.
        if other.job.source.is_listing() && other.job.progress.is_finished() && !kept.job.progress.is_finished() {
            let (job, later) = (&mut kept.job, &other.job);
            if job.progress.start.is_none() {
                (job.allocated, job.nodes, job.node_count) =
                    (later.allocated.clone(), later.nodes.clone(), later.node_count);
            }
            job.progress = Progress { start: job.progress.start.or(later.progress.start), ..later.progress };
        }
        // On a Cray, only ALPS knew which GPUs a job held.
        fill_gaps!(kept.job, other.job => untracked);
        if is_listing {
            fill_job(&mut kept.job, &mut other.job);
            kept.notes.fill_gaps(&other.notes);
        }
        // A step's end does not change the revision of its job. Only `run` can take one back, if it was thought dead.
        let ends_stand = kept.job.source != Source::Run;
        kept.steps.append(&mut other.steps);
        // The sort is stable, so of two steps that are as far along the better record's comes first, and stays.
        kept.steps.sort_by_key(|step| {
            (step.key(), ends_stand && step.progress.state.is_some() && !step.progress.is_finished())
        });
        kept.steps.dedup_by(|other, step| {
            let is_same = step.key() == other.key();
            if is_same && is_listing {
                fill_step(step, other);
            }
            is_same
        });
        kept
    }
}
