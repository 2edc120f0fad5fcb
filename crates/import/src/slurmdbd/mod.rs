//! Puts the rows of slurmdbd's tables together into jobs. Tables may come in any order.

mod job;
mod names;
mod progress;
mod row;
mod site;
mod step;

use std::collections::BTreeMap;

use job::JobTable;
pub use names::Names;
pub use row::Rows;
use row::{BadRow, Cells, Parsed};
use site::{Kind, SiteTable};
use sledger_model::{Fact, Item, Record, Rejected, Release, SiteRecord, Step, Text};
use step::StepTable;

use crate::staging::{Shelf, Staging};
use crate::{Contents, Error, History, Result};

const MOST_CLUSTERS: usize = 1000;

enum Reader {
    Jobs(Box<JobTable>),
    Steps(Box<StepTable>),
    Suspensions(Box<site::Columns>),
    Site(Box<SiteTable>),
}

impl Reader {
    /// With the cluster that the table belongs to, if any. None for the tables that hold nothing of ours.
    fn of<'a>(table: &'a str, columns: &[String]) -> Option<(&'a str, Self)> {
        let site = |kind| Self::Site(Box::new(SiteTable::new(kind, columns)));
        let name = table.strip_suffix("_table")?;
        let shared = [
            ("acct", Kind::Account),
            ("acct_coord", Kind::Coordinator),
            ("user", Kind::User),
            ("qos", Kind::Qos),
            ("tres", Kind::Resource),
        ];
        if let Some((_, kind)) = shared.iter().find(|(known, _)| *known == name) {
            return Some(("", site(*kind)));
        }
        Some(match name.rsplit_once('_')? {
            (cluster, "job") => (cluster, Self::Jobs(Box::new(JobTable::new(columns)))),
            (cluster, "step") => (cluster, Self::Steps(Box::new(StepTable::new(columns)))),
            (cluster, "suspend") => (cluster, Self::Suspensions(Box::new(site::Columns::new(columns)))),
            (cluster, "assoc") => (cluster, site(Kind::Association)),
            (cluster, "wckey") => (cluster, site(Kind::Wckey)),
            (cluster, "resv") => (cluster, site(Kind::Reservation)),
            (cluster, "event") => (cluster, site(Kind::Event)),
            (rest, "script") => (rest.strip_suffix("_job")?, site(Kind::Script)),
            _ => return None,
        })
    }
}

pub struct Table {
    cluster: Text,
    columns: Vec<String>,
    reader: Reader,
    shelf: Shelf,
}

struct Cluster {
    /// Jobs, steps and suspensions, each under the job's key.
    shelves: [Shelf; 3],
    release: Option<Release>,
}

/// A database that is being read.
pub struct Tables(Database);

/// A database that has been read to its end.
pub struct Database {
    staging: Staging,
    clusters: BTreeMap<Text, Cluster>,
    names: Names,
    site: Shelf,
    rejected: Shelf,
    rows: u64,
}

impl Tables {
    /// `names` are those already known.
    pub fn new(names: Names) -> Result<Self> {
        let mut staging = Staging::new()?;
        let (site, rejected) = (staging.new_shelf()?, staging.new_shelf()?);
        Ok(Self(Database { staging, clusters: BTreeMap::new(), names, site, rejected, rows: 0 }))
    }

    /// None if the table holds nothing of ours.
    pub fn open(&mut self, name: &str, columns: Vec<String>) -> Result<Option<Table>> {
        let Some((cluster, reader)) = Reader::of(name, &columns) else { return Ok(None) };
        let shelf = match &reader {
            Reader::Site(_) => self.0.site,
            Reader::Jobs(table) => {
                let cluster = self.cluster(cluster)?;
                cluster.release = Some(table.release);
                cluster.shelves[0]
            }
            Reader::Steps(_) => self.cluster(cluster)?.shelves[1],
            Reader::Suspensions(_) => self.cluster(cluster)?.shelves[2],
        };
        Ok(Some(Table { cluster: cluster.into(), columns, reader, shelf }))
    }

    fn cluster(&mut self, name: &str) -> Result<&mut Cluster> {
        let Database { clusters, staging, .. } = &mut self.0;
        if clusters.len() > MOST_CLUSTERS {
            return Err(Error::Unsuitable(format!("it has more than the limit of {MOST_CLUSTERS} clusters")));
        }
        Ok(match clusters.entry(name.into()) {
            std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::btree_map::Entry::Vacant(new) => new.insert(Cluster {
                shelves: [staging.new_shelf()?, staging.new_shelf()?, staging.new_shelf()?],
                release: None,
            }),
        })
    }

    pub fn add(&mut self, table: &Table, row: &Cells, place: impl FnOnce() -> String) -> Result<()> {
        self.0.rows += 1;
        self.stage(table, row).unwrap_or_else(|BadRow(cause)| {
            let rejected = Rejected { place: place(), cause, row: row.describe(&table.columns) };
            self.0.staging.add(self.0.rejected, self.0.rows, &rejected)
        })
    }

    fn stage(&mut self, table: &Table, row: &Cells) -> Parsed<Result<()>> {
        let Database { staging, names, rows, .. } = &mut self.0;
        if row.len() != table.columns.len() {
            return Err(BadRow(format!("it has {} values for {} columns", row.len(), table.columns.len())));
        }
        match &table.reader {
            Reader::Jobs(jobs) => jobs.read(row, &table.cluster).map(|(key, job)| staging.add(table.shelf, key, &job)),
            Reader::Steps(steps) => steps.read(row).map(|(key, step)| staging.add(table.shelf, key, &step)),
            Reader::Suspensions(columns) => {
                columns.suspension(row).map(|(key, each)| staging.add(table.shelf, key, &each))
            }
            Reader::Site(site) => site.read(row, &table.cluster).map(|record| {
                names.learn(&record);
                staging.add(table.shelf, *rows, &record)
            }),
        }
    }

    pub fn has_jobs(&self) -> bool {
        self.0.clusters.values().any(|cluster| cluster.release.is_some())
    }

    pub fn names(&self) -> Names {
        self.0.names.clone()
    }

    pub fn finish(mut self) -> Result<History> {
        self.0.staging.flush()?;
        Ok(History(Contents::Database(Box::new(self.0))))
    }
}

pub fn no_jobs() -> Error {
    Error::Unsuitable("it has no table of Slurm jobs".to_owned())
}

/// Whether anything of ours is in a table of this name.
pub fn is_wanted(table: &str) -> bool {
    Reader::of(table, &[]).is_some()
}

impl Database {
    pub fn each_item<E: From<Error>>(
        &self,
        mut each: impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.staging.each_key([self.site, self.rejected], |_, [site, rejected]| {
            for mut record in site.decode::<SiteRecord>()? {
                if let Fact::Reservation { resources, .. } | Fact::Event { resources, .. } = &mut record.fact {
                    self.names.name_resources(resources);
                }
                each(Item::Site(Box::new(record)))?;
            }
            rejected.decode()?.into_iter().map(Item::Rejected).try_for_each(&mut each)
        })?;
        for (name, Cluster { shelves, release }) in &self.clusters {
            each(crate::cluster(name, *release))?;
            self.staging.each_key(*shelves, |key, [jobs, steps, suspensions]| {
                let (mut steps, suspensions) = (steps.decode::<Step>()?, suspensions.decode()?);
                let Some(mut record) = jobs.decode::<Record>()?.pop() else {
                    let (place, row) =
                        (format!("cluster {name}"), format!("job_db_inx={key}, {steps:?}, {suspensions:?}"));
                    return each(Item::Rejected(Rejected {
                        place,
                        cause: "steps or suspensions of a job that has no row".to_owned(),
                        row,
                    }));
                };
                steps.sort_by_key(Step::key);
                steps.dedup_by_key(|step| Step::key(step));
                (record.steps, record.job.suspensions) = (steps, suspensions);
                self.names.complete(&mut record);
                each(Item::Job(Box::new(record)))
            })?;
        }
        Ok(())
    }
}
