//! Which job an id means, with the runs that went before it and the array that it stands for.

use std::cmp::Ordering;

use anyhow::Result;
use sledger_model::{Digest, Job, PartOf, Parts, Payer, Query, Record, Seconds, Selector, State, Text, Timestamp};

use super::Array;
use crate::{History, View, prepare};

/// All that there is to tell of one job.
pub struct Dossier {
    /// Prepared.
    pub record: Record,
    pub digest: Digest,
    /// The runs that a requeue or a resize ended, the first first.
    pub earlier: Vec<Digest>,
    /// Only if the id was an array's.
    pub array: Option<Array>,
    /// How many other jobs the id can mean, beside the array's tasks.
    pub others: u64,
}

/// Every job, with enough of it to choose one.
pub fn everything_of(clusters: Vec<Text>) -> Query {
    Query { clusters, parts: Parts { notes: true, ..Parts::default() }, never_eligible: true, ..Query::default() }
}

fn digest(record: Record, now: Timestamp) -> Digest {
    let payer = Payer::of(&record.job, &record.notes).into();
    sledger_slurm::digest(record, payer, now)
}

const WITHOUT_SERIES: Parts = Parts { series: false, ..Parts::ALL };

impl Dossier {
    /// Of the newest job that the selector can mean, or of the `run` of it that was submitted then.
    pub fn find(
        history: &mut dyn History,
        selector: Selector,
        run: Option<Timestamp>,
        query: Query,
        view: View,
        now: Timestamp,
    ) -> Result<Option<Self>> {
        let rank = |job: &Job| (job.filed_at(), job.id == selector.job);
        let query = Query { jobs: [selector].into_iter().collect(), every_run: run.is_some(), ..query };
        let (mut best, mut matches) = (None::<Job>, 0);
        history.each_job(&query, &mut |Record { job, .. }| {
            if run.is_none_or(|run| run == job.filed_at()) {
                matches += 1;
                best = best.take().filter(|best| rank(best) > rank(&job)).or(Some(job));
            }
        })?;
        let Some(mut dossier) = best.map(|best| Self::of(history, &best, view, now)).transpose()?.flatten() else {
            return Ok(None);
        };
        let is_task = |job: &Job| job.parent() == Some(selector.job) && job.leader().is_none();
        if selector.member.is_none() && run.is_none() && is_task(&dossier.record.job) {
            let (clusters, mut tasks) = (vec![dossier.record.job.cluster.clone()], Vec::new());
            history.each_job(&Query { clusters, parts: WITHOUT_SERIES, ..query }, &mut |record| {
                if is_task(&record.job) && record.job.cluster == dossier.record.job.cluster {
                    tasks.push(digest(record, now));
                }
            })?;
            tasks.sort_by_key(|task| task.particulars.part_of.as_ref().and_then(PartOf::member));
            dossier.array = Some(Array { id: selector.job, tasks });
        }
        let shown = dossier.array.as_ref().map_or(1, |array| array.tasks.len() as u64);
        dossier.others = if run.is_some() { 0 } else { u64::saturating_sub(matches, shown) };
        Ok(Some(dossier))
    }

    /// Of that very run.
    pub fn of_run(history: &mut dyn History, run: &Digest, view: View, now: Timestamp) -> Result<Option<Self>> {
        let ((job, member), query) = (crate::jobs::by_id(run), everything_of(vec![run.payer.cluster.clone()]));
        Self::find(history, Selector { job, member, ..Selector::default() }, Some(run.filed), query, view, now)
    }

    /// None if that run has left the ledger meanwhile.
    pub fn of(history: &mut dyn History, job: &Job, view: View, now: Timestamp) -> Result<Option<Self>> {
        let jobs = [Selector { job: job.parent().unwrap_or(job.id), member: job.member(), ..Selector::default() }];
        let query =
            Query { jobs: jobs.into_iter().collect(), every_run: true, parts: Parts::ALL, ..everything_of(Vec::new()) };
        let (mut own, mut earlier) = (None, Vec::new());
        history.each_job(&query, &mut |run| match run
            .job
            .shares_id_with(job)
            .then(|| run.job.filed_at().cmp(&job.filed_at()))
        {
            Some(Ordering::Less) => earlier.push(digest(run, now)),
            Some(Ordering::Equal) => own = Some(run),
            _ => {}
        })?;
        Ok(own.map(|mut record| {
            prepare(&mut record, view, now);
            let digest = sledger_slurm::digest_of_prepared(&record, Payer::of(&record.job, &record.notes).into(), now);
            Self { earlier: leading_up_to(job, earlier), record, digest, array: None, others: 0 }
        }))
    }

    /// An array's tasks, or else the job's runs.
    pub fn rows(&self) -> Vec<&Digest> {
        match &self.array {
            Some(array) => array.tasks.iter().collect(),
            None => self.earlier.iter().chain([&self.digest]).collect(),
        }
    }
}

/// Going back for as long as each was ended by something that starts a job again, and not long before the next.
fn leading_up_to(job: &Job, mut runs: Vec<Digest>) -> Vec<Digest> {
    const SOON: Seconds = Seconds(7 * 86_400);
    let mut next = job.filed_at();
    let goes_on = |run: &&Digest| {
        let starts_again =
            matches!(run.state, Some(State::Requeued | State::Resizing | State::NodeFail | State::Preempted));
        starts_again && std::mem::replace(&mut next, run.filed).since(run.until) <= SOON
    };
    let count = runs.iter().rev().take_while(goes_on).count();
    runs.split_off(runs.len() - count)
}
