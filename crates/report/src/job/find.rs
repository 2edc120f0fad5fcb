//! Which job an id means, with the runs that went before it and the array that it stands for.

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

/// Every job, with all its parts.
pub fn everything_of(clusters: Vec<Text>) -> Query {
    Query { clusters, parts: Parts::ALL, never_eligible: true, ..Query::default() }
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
        let (mut best, mut tasks, mut matches) = (None::<Record>, Vec::new(), 0);
        let query = Query { jobs: [selector].into_iter().collect(), every_run: run.is_some(), ..query };
        let may_be_array = selector.member.is_none() && run.is_none();
        let is_task = |job: &Job| may_be_array && job.parent() == Some(selector.job) && job.leader().is_none();
        history.each_job(&query, &mut |record| {
            if run.is_some_and(|run| run != record.job.filed_at()) {
                return;
            }
            matches += 1;
            let is_best = best.as_ref().is_none_or(|best| rank(&record.job) >= rank(&best.job));
            let other = if is_best { best.replace(record) } else { Some(record) };
            tasks.extend(other.filter(|other| is_task(&other.job)).map(|task| digest(task, now)));
        })?;
        let Some(record) = best else { return Ok(None) };
        let mut dossier = Self::of(history, record, view, now)?;
        tasks.retain(|task| is_task(&dossier.record.job) && task.payer.cluster == dossier.record.job.cluster);
        dossier.others = if run.is_some() { 0 } else { matches - 1 - tasks.len() as u64 };
        if is_task(&dossier.record.job) {
            tasks.push(dossier.digest.clone());
            tasks.sort_by_key(|task| task.particulars.part_of.as_ref().and_then(PartOf::member));
            dossier.array = Some(Array { id: selector.job, tasks });
        }
        Ok(Some(dossier))
    }

    /// Of that very run.
    pub fn of_run(history: &mut dyn History, run: &Digest, view: View, now: Timestamp) -> Result<Option<Self>> {
        let (named, query) = (&run.particulars, everything_of(vec![run.payer.cluster.clone()]));
        let (job, member) = named.part_of.as_ref().map_or((named.id, None), |part| (part.parent(), part.member()));
        Self::find(history, Selector { job, member, ..Selector::default() }, Some(run.filed), query, view, now)
    }

    pub fn of(history: &mut dyn History, mut record: Record, view: View, now: Timestamp) -> Result<Self> {
        let earlier = earlier_runs(history, &record.job, now)?;
        prepare(&mut record, view, now);
        let digest = sledger_slurm::digest_of_prepared(&record, Payer::of(&record.job, &record.notes).into(), now);
        Ok(Self { record, digest, earlier, array: None, others: 0 })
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
fn earlier_runs(history: &mut dyn History, job: &Job, now: Timestamp) -> Result<Vec<Digest>> {
    const SOON: Seconds = Seconds(7 * 86_400);
    let jobs = [Selector { job: job.parent().unwrap_or(job.id), member: job.member(), ..Selector::default() }];
    let query = Query { jobs: jobs.into_iter().collect(), every_run: true, parts: WITHOUT_SERIES, ..Query::default() };
    let mut runs = Vec::new();
    history.each_job(&query, &mut |run| {
        if run.job.shares_id_with(job) && run.job.filed_at() < job.filed_at() {
            runs.push(digest(run, now));
        }
    })?;
    let mut next = job.filed_at();
    let goes_on = |run: &&Digest| {
        let starts_again =
            matches!(run.state, Some(State::Requeued | State::Resizing | State::NodeFail | State::Preempted));
        starts_again && std::mem::replace(&mut next, run.filed).since(run.until) <= SOON
    };
    let count = runs.iter().rev().take_while(goes_on).count();
    Ok(runs.split_off(runs.len() - count))
}
