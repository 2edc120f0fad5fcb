//! What sacct printed, as text or as JSON.

mod columns;
mod json;
mod layout;
mod line;
mod realign;
mod text;
mod times;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::tz::TimeZone;
pub use json::read_json;
use sledger_model::{Item, Note, Record, Rejected, Release, Text};
use sledger_slurm::version::Version;
pub use text::read_text;

use crate::staging::{Shelf, Staging};
use crate::{Contents, Error, History, Result, cluster};

/// What a listing may not say about itself.
#[derive(Clone)]
pub struct Options {
    pub zone: TimeZone,
    pub cluster: Text,
    /// For a listing with no header: each column's name, and its width if the columns are aligned.
    pub columns: Vec<(String, usize)>,
    pub delimiter: Option<String>,
    /// As for strptime.
    pub time_format: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { zone: TimeZone::UTC, cluster: Text::default(), columns: Vec::new(), delimiter: None, time_format: None }
    }
}

pub struct Listing {
    staging: Staging,
    jobs: Shelf,
    rejected: Shelf,
    /// With their releases, where a listing has a field that only the newest does.
    clusters: BTreeMap<Text, Option<Release>>,
    rejected_count: u64,
    first_fault: Option<Error>,
}

impl Listing {
    fn new() -> Result<Self> {
        let mut staging = Staging::new()?;
        let (jobs, rejected) = (staging.new_shelf()?, staging.new_shelf()?);
        Ok(Self { staging, jobs, rejected, clusters: BTreeMap::new(), rejected_count: 0, first_fault: None })
    }

    /// Under a key that puts jobs in the order of time, and the repeats of one job together.
    fn add(&mut self, mut record: Record) -> Result<()> {
        let release = self.clusters.entry(record.job.cluster.clone()).or_default();
        *release = release.or(record.notes.get(Note::OriginalSluid).map(|_| Version::NEWEST));
        record.steps.reverse();
        record.steps.sort_by_key(|step| step.key());
        record.steps.dedup_by_key(|step| step.key());
        let job = &record.job;
        let scattered = BuildHasherDefault::<DefaultHasher>::new().hash_one((job.id, job.member()));
        self.staging.add(self.jobs, (job.filed_at().0 as u64) << 29 | scattered >> 35, &record)
    }

    fn reject(&mut self, rejected: Rejected, as_error: Error) -> Result<()> {
        self.first_fault.get_or_insert(as_error);
        self.rejected_count += 1;
        self.staging.add(self.rejected, self.rejected_count, &rejected)
    }

    /// If no row at all was good, it is the file that is bad.
    fn finish(mut self) -> Result<History> {
        self.staging.flush()?;
        match self.first_fault.take() {
            Some(fault) if self.clusters.is_empty() => Err(fault),
            _ => Ok(History(Contents::Listing(Box::new(self)))),
        }
    }

    pub fn each_item<E: From<Error>>(
        &self,
        mut each: impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.staging.each_key([self.rejected], |_, [rows]| {
            rows.decode()?.into_iter().map(Item::Rejected).try_for_each(&mut each)
        })?;
        self.clusters.iter().try_for_each(|(name, release)| each(cluster(name, *release)))?;
        self.staging.each_key([self.jobs], |_, [records]| {
            let mut distinct: Vec<Record> = Vec::new();
            for record in records.decode::<Record>()? {
                let same = distinct
                    .iter()
                    .position(|known| known.job.shares_id_with(&record.job) && known.job.is_same_run(&record.job));
                match same {
                    Some(index) => distinct[index] = std::mem::take(&mut distinct[index]).merge(record),
                    None => distinct.push(record),
                }
            }
            distinct.into_iter().try_for_each(|record| each(Item::Job(Box::new(record))))
        })
    }
}
