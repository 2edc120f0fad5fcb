//! `sledger seff`

use std::io::Write;

use anyhow::Result;
use sledger_model::{Parts, Query, Record, Selector};
use sledger_report::{View, prepare, seff};
use sledger_slurm::{job_id, lists};

use crate::location::Location;
use crate::site::{self, Site};

/// As Slurm's seff exits.
const NOT_FOUND: u8 = 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as 12, 12_3 or 30+1. An array's id adds a summary of all its tasks
    #[arg(value_parser = job_id::parse_selector)]
    id: Selector,
    /// Look on this cluster; the jobs of sledger run are on "local" [default: this machine's, and local]
    #[arg(short = 'M', long, value_name = "NAME")]
    cluster: Option<String>,
}

impl Arguments {
    pub fn show(self, location: &Location, view: View) -> Result<u8> {
        let (mut ledger, now) = (location.open()?, site::clock()?.now);
        let site = Site::read(&mut ledger)?;
        let query = Query {
            jobs: [Selector { step: None, ..self.id }].into_iter().collect(),
            clusters: self.cluster.as_deref().map_or_else(|| site.default_clusters(view), lists::split),
            parts: Parts { series: false, ..Parts::ALL },
            ..Query::default()
        };
        // Ids are reused, so only the newest job with this one counts.
        let rank = |record: &Record| (record.job.id == self.id.job && self.id.member.is_none(), record.job.filed_at());
        let (mut best, mut arrays) = (None::<Record>, std::collections::HashMap::<_, seff::Array>::new());
        for record in ledger.jobs(&query) {
            let mut record = record?;
            prepare(&mut record, view, now);
            if is_task(&record, self.id) && view == View::Repaired {
                arrays.entry(record.job.cluster.clone()).or_default().add(&record, now);
            }
            if best.as_ref().is_none_or(|best| rank(&record) >= rank(best)) {
                best = Some(record);
            }
        }
        let Some(record) = best else {
            writeln!(std::io::stderr(), "Job not found.")?;
            return Ok(NOT_FOUND);
        };
        let mut text = seff::report(&record, view, now);
        if let Some(array) = arrays.remove(&record.job.cluster).filter(|_| is_task(&record, self.id)) {
            text = format!("{text}\n{}", array.summary(self.id.job));
        }
        std::io::stdout().write_all(text.as_bytes())?;
        Ok(0)
    }
}

/// Whether it is a task of an array that the selector names as a whole.
fn is_task(record: &Record, selector: Selector) -> bool {
    selector.member.is_none() && record.job.parent() == Some(selector.job) && record.job.leader().is_none()
}
