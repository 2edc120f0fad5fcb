//! `sledger job`

use std::io::Write;

use anyhow::{Context, Result, bail};
use sledger_agent::say;
use sledger_ledger::Ledger;
use sledger_model::{Job, Parts, Query, Record, Seconds, Selector, State, Text, Timestamp};
use sledger_report::{View, job, prepare, printable};
use sledger_slurm::job_id;

use crate::store::{Location, this_user};

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as 12, 12_3 or 30+1 [default: your latest job]
    #[arg(value_parser = job_id::parse_selector)]
    id: Option<Selector>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Look on this cluster only; the jobs of sledger run are on "local"
    #[arg(short = 'M', long, visible_alias = "clusters", value_name = "NAME")]
    cluster: Option<String>,
}

impl Arguments {
    pub fn show(self, location: &Location, view: View) -> Result<()> {
        let mut ledger = location.open()?;
        let query = Query {
            clusters: self.cluster.iter().map(Text::from).collect(),
            parts: Parts::ALL,
            never_eligible: true,
            ..Query::default()
        };
        let mut record = match self.id {
            Some(selector) => named(&mut ledger, selector, query)?,
            None => ledger
                .latest(&Query { users: vec![this_user()], ..query })?
                .context("you have no job in the ledger yet")?,
        };
        let clock = crate::site::true_clock();
        prepare(&mut record, view, clock.now);
        let earlier = earlier_runs(&mut ledger, &record.job, clock.now)?;
        let text = if self.json {
            format!("{:#}\n", job::json(&record, earlier, clock.now))
        } else {
            job::screen(&record, earlier, &clock)
        };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}

/// The newest job that the selector can mean. Says so if there are others.
fn named(ledger: &mut Ledger, selector: Selector, query: Query) -> Result<Record> {
    let query = Query { jobs: [selector].into_iter().collect(), ..query };
    let rank = |record: &Record| (record.job.filed_at(), record.job.id == selector.job);
    let (mut best, mut matches) = (None::<Record>, 0u64);
    for record in ledger.jobs(&query) {
        let record = record?;
        matches += 1;
        if best.as_ref().is_none_or(|best| rank(&record) >= rank(best)) {
            best = Some(record);
        }
    }
    let Some(record) = best else { bail!("there is no such job in {}", ledger.path().display()) };
    if matches > 1 {
        let (id, cluster) = (job::id(&record.job), printable(&record.job.cluster));
        say(format_args!(
            "showing {id} on {cluster}, one of {matches} that sledger sacct -X -j {} -o JobID,Cluster lists",
            selector.job
        ));
    }
    Ok(record)
}

/// Going back for as long as each was ended by something that starts a job again, and not long before the next.
fn earlier_runs(ledger: &mut Ledger, job: &Job, now: Timestamp) -> Result<job::EarlierRuns> {
    const SOON: Seconds = Seconds(7 * 86_400);
    let selector = Selector { job: job.parent().unwrap_or(job.id), member: job.member(), ..Selector::default() };
    let query = Query { jobs: [selector].into_iter().collect(), every_run: true, ..Query::default() };
    let is_earlier = |run: &Job| run.shares_id_with(job) && run.filed_at() < job.filed_at();
    let runs =
        ledger.jobs(&query).map(|run| run.map(|run| run.job)).filter(|run| run.as_ref().map_or(true, is_earlier));
    let (mut earlier, mut next) = (job::EarlierRuns::default(), job.filed_at());
    for run in runs.collect::<Result<Vec<_>, _>>()?.iter().rev() {
        let starts_again =
            matches!(run.progress.state, Some(State::Requeued | State::Resizing | State::NodeFail | State::Preempted));
        if !starts_again || run.ended_by().is_none_or(|end| next.since(end) > SOON) {
            break;
        }
        earlier = job::EarlierRuns { runs: earlier.runs + 1, elapsed: earlier.elapsed + run.progress.elapsed(now) };
        next = run.filed_at();
    }
    Ok(earlier)
}
