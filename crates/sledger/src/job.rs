//! `sledger job`

use std::io::Write;

use anyhow::{Context, Result, bail};
use sledger_agent::say;
use sledger_ledger::Ledger;
use sledger_model::{Parts, Query, Record, Selector, Text};
use sledger_report::{job, prepare, printable};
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
    pub fn show(self, location: &Location) -> Result<()> {
        let mut ledger = location.open()?;
        let query =
            Query { clusters: self.cluster.iter().map(Text::from).collect(), parts: Parts::ALL, ..Query::default() };
        let mut record = match self.id {
            Some(selector) => named(&mut ledger, selector, query)?,
            None => ledger
                .latest(&Query { users: vec![this_user()], ..query })?
                .context("you have no job in the ledger yet")?,
        };
        prepare(&mut record);
        let clock = crate::clock();
        let text =
            if self.json { format!("{:#}\n", job::json(&record, clock.now)) } else { job::screen(&record, &clock) };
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
