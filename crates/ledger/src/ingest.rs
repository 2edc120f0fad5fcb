//! Storing records. Storing one again changes nothing.

use std::collections::HashMap;
use std::ops::AddAssign;

use rusqlite::{OptionalExtension, Transaction, params};
use sledger_model::{Item, Job, Parts, Record, Text, encode};

use crate::{Ledger, Result, key, query, site};

/// What became of the jobs that were stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub new: u64,
    pub updated: u64,
    pub unchanged: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.new += other.new;
        self.updated += other.updated;
        self.unchanged += other.unchanged;
    }
}

impl Ledger {
    /// Stores all of `items` or none. Readers wait while it commits, so pass thousands at a time, not millions.
    pub fn store(&mut self, items: Vec<Item>) -> Result<Tally> {
        self.database.write(|transaction| {
            let mut ingest = Ingest { transaction, people: HashMap::new(), tally: Tally::default() };
            let mut records = Vec::with_capacity(items.len());
            for item in items {
                match item {
                    Item::Job(record) => records.push(record),
                    Item::Site(record) => site::store(transaction, &record)?,
                    Item::Rejected(row) => site::store_rejected(transaction, &row)?,
                }
            }
            // Appending in key order leaves SQLite's pages full.
            records.sort_by_key(|record| record.job.listing_order());
            records.into_iter().try_for_each(|record| ingest.store(*record))?;
            Ok(ingest.tally)
        })
    }
}

struct Ingest<'a> {
    transaction: &'a Transaction<'a>,
    people: HashMap<(Text, Option<u32>), i64>,
    tally: Tally,
}

impl Ingest<'_> {
    fn store(&mut self, arriving: Record) -> Result<()> {
        let mut runs = query::runs(self.transaction, &arriving.job)?;
        let same_run = runs.iter().position(|(_, run)| run.submit == arriving.job.submit);
        let (key, record) = match same_run.map(|index| runs.remove(index)) {
            None => {
                self.tally.new += 1;
                (self.free_key(&arriving.job)?, arriving)
            }
            Some((key, _)) => {
                let stored = query::load(self.transaction, key, Parts::ALL)?;
                let merged = (stored != arriving).then(|| stored.clone().merge(arriving));
                let Some(merged) = merged.filter(|merged| *merged != stored) else {
                    self.tally.unchanged += 1;
                    return Ok(());
                };
                self.tally.updated += 1;
                (key, merged)
            }
        };
        for (earlier, _) in runs.iter().filter(|(other, _)| *other < key) {
            self.transaction.prepare_cached("UPDATE job SET superseded = 1 WHERE key = ?1")?.execute([earlier])?;
        }
        self.write(key, &record, runs.iter().any(|(other, _)| *other > key))
    }

    fn free_key(&self, job: &Job) -> Result<i64> {
        let keys = key::of_second(job.filed_at());
        let mut last = self.transaction.prepare_cached("SELECT max(key) FROM job WHERE key BETWEEN ?1 AND ?2")?;
        let last: Option<i64> = last.query_one([keys.start(), keys.end()], |row| row.get(0))?;
        Ok(last.map_or(*keys.start(), |last| last + 1))
    }

    fn person(&mut self, job: &Job) -> Result<i64> {
        let who = (job.user.clone(), job.uid);
        if let Some(id) = self.people.get(&who) {
            return Ok(*id);
        }
        let id = |sql| self.transaction.prepare_cached(sql)?.query_one(params![&*job.user, job.uid], |row| row.get(0));
        let id = match id("SELECT id FROM person WHERE name = ?1 AND uid IS NOT DISTINCT FROM ?2").optional()? {
            Some(id) => id,
            None => id("INSERT INTO person (name, uid) VALUES (?1, ?2) RETURNING id")?,
        };
        self.people.insert(who, id);
        Ok(id)
    }

    fn write(&mut self, key: i64, record: &Record, superseded: bool) -> Result<()> {
        let job = &record.job;
        let person = self.person(job)?;
        self.transaction.prepare_cached("REPLACE INTO job VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)")?.execute(
            params![
                key,
                job.progress.state.map(|state| state as u8),
                person,
                superseded,
                job.id.0,
                job.parent().map(|parent| parent.0),
                key::span(job),
                job.progress.end.map(|end| end.0),
                encode(job),
            ],
        )?;
        let put = |sql, body: Vec<u8>| self.transaction.prepare_cached(sql)?.execute(params![key, body]);
        put("REPLACE INTO notes VALUES (?1, ?2)", encode(&record.notes))?;
        if !record.steps.is_empty() {
            put("REPLACE INTO steps VALUES (?1, ?2)", encode(&record.steps))?;
        }
        if let Some(measurement) = &record.measurement {
            put("REPLACE INTO measurement VALUES (?1, ?2)", encode(measurement))?;
        }
        if !record.series.is_empty() {
            put("REPLACE INTO series VALUES (?1, ?2)", zstd::bulk::compress(&encode(&record.series), 3)?)?;
        }
        Ok(())
    }
}
