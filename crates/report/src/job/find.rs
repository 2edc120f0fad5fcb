//! Which job an id means, and which runs went before it.

use sledger_model::{Job, Parts, Query, Record, Seconds, Selector, State, Text, Timestamp};

/// Calls its second argument with each job that a query matches.
pub type Jobs<'a, E> = &'a mut dyn FnMut(Query, &mut dyn FnMut(Record)) -> Result<(), E>;

/// The runs that a requeue or a resize ended, before the one shown.
#[derive(Clone, Copy, Default)]
pub struct EarlierRuns {
    pub runs: u32,
    pub elapsed: Seconds,
}

/// Every job, with all its parts.
pub fn everything_of(cluster: Option<&str>) -> Query {
    Query {
        clusters: cluster.into_iter().map(Text::from).collect(),
        parts: Parts::ALL,
        never_eligible: true,
        ..Query::default()
    }
}

/// The newest job that the selector can mean, and how many it can.
pub fn named<E>(jobs: Jobs<E>, selector: Selector, query: Query) -> Result<(Option<Record>, u64), E> {
    let rank = |record: &Record| (record.job.filed_at(), record.job.id == selector.job);
    let (mut best, mut matches) = (None::<Record>, 0);
    jobs(Query { jobs: [selector].into_iter().collect(), ..query }, &mut |record| {
        matches += 1;
        if best.as_ref().is_none_or(|best| rank(&record) >= rank(best)) {
            best = Some(record);
        }
    })?;
    Ok((best, matches))
}

/// Going back for as long as each was ended by something that starts a job again, and not long before the next.
pub fn earlier_runs<E>(jobs: Jobs<E>, job: &Job, now: Timestamp) -> Result<EarlierRuns, E> {
    const SOON: Seconds = Seconds(7 * 86_400);
    let selector = Selector { job: job.parent().unwrap_or(job.id), member: job.member(), ..Selector::default() };
    let is_earlier = |run: &Job| run.shares_id_with(job) && run.filed_at() < job.filed_at();
    let mut runs = Vec::new();
    jobs(Query { jobs: [selector].into_iter().collect(), every_run: true, ..Query::default() }, &mut |run| {
        runs.extend(Some(run.job).filter(is_earlier));
    })?;
    let (mut earlier, mut next) = (EarlierRuns::default(), job.filed_at());
    for run in runs.iter().rev() {
        let starts_again =
            matches!(run.progress.state, Some(State::Requeued | State::Resizing | State::NodeFail | State::Preempted));
        if !starts_again || run.ended_by().is_none_or(|end| next.since(end) > SOON) {
            break;
        }
        earlier = EarlierRuns { runs: earlier.runs + 1, elapsed: earlier.elapsed + run.progress.elapsed(now) };
        next = run.filed_at();
    }
    Ok(earlier)
}
