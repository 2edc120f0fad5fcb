//! `sledger job`

use std::io::Write;

use anyhow::{Context, Result};
use sledger_agent::say;
use sledger_model::{Query, Record, Selector};
use sledger_report::{View, job, prepare, printable};
use sledger_slurm::job_id;

use crate::location::Location;
use crate::store::{Store, this_user};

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
        let (mut ledger, query) = (location.open()?, job::everything_of(self.cluster.as_deref()));
        let mut record = match self.id {
            Some(selector) => named(&mut ledger, selector, query)?,
            None => ledger
                .latest(&Query { users: vec![this_user()], ..query })?
                .context("you have no job in the ledger yet")?,
        };
        let clock = crate::site::true_clock();
        prepare(&mut record, view, clock.now);
        let earlier = job::earlier_runs(&mut |query, each| ledger.each_job(&query, each), &record.job, clock.now)?;
        let text = if self.json {
            format!("{:#}\n", job::json(&record, Some(earlier), clock.now))
        } else {
            job::screen(&record, earlier, &clock)
        };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}

/// Says so if the selector can mean others too.
fn named(ledger: &mut Store, selector: Selector, query: Query) -> Result<Record> {
    let (found, matches) = job::named(&mut |query, each| ledger.each_job(&query, each), selector, query)?;
    let record = found.with_context(|| format!("there is no such job in {}", ledger.name()))?;
    if matches > 1 {
        let (id, cluster) = (job::id(&record.job), printable(&record.job.cluster));
        say(format_args!(
            "showing {id} on {cluster}, one of {matches} that sledger sacct -X -j {} -o JobID,Cluster lists",
            selector.job
        ));
    }
    Ok(record)
}
