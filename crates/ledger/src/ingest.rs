//! Storing records. Storing one again changes nothing.

use std::ops::AddAssign;

use minicbor::bytes::{ByteSlice, ByteVec};
use minicbor::{Decode, Encode};
use rusqlite::{Statement, Transaction, params};
use sledger_model::{Item, Job, Parts, Payer, Rejected, Sign, SiteRecord, Timestamp, encode};

use crate::packed::{Blobs, PART_TABLES, Packed, unpack, unpack_part};
use crate::payer::PayerIds;
use crate::rollup::Changes;
use crate::{Ledger, Result, digests, key, reports, rows, site};

/// What became of the jobs that were stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Tally {
    #[n(0)] pub new: u64,
    #[n(1)] pub updated: u64,
    #[n(2)] pub unchanged: u64,
}

impl Tally {
    pub fn total(self) -> u64 {
        self.new + self.updated + self.unchanged
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.new += other.new;
        self.updated += other.updated;
        self.unchanged += other.unchanged;
    }
}

/// What one transaction stores. Filling it does the encoding, so another thread can do that.
#[derive(Default)]
pub struct Batch {
    jobs: Vec<Packed>,
    site: Vec<SiteRecord>,
    rejected: Vec<Rejected>,
    weight: usize,
}

/// About how many bytes any row takes.
const A_ROW: usize = 256;

fn weight(packed: &Packed) -> usize {
    A_ROW + packed.blobs.iter().map(Vec::len).sum::<usize>()
}

impl Batch {
    pub fn push(&mut self, item: Item) {
        self.weight += match item {
            Item::Job(record) => weight(self.jobs.push_mut(Packed::new(*record))),
            Item::Site(record) => {
                self.site.push(*record);
                A_ROW
            }
            Item::Rejected(row) => A_ROW + self.rejected.push_mut(row).row.len(),
        };
    }

    /// Large enough to store efficiently. Readers wait while it commits, so it should not grow much more.
    pub fn is_full(&self) -> bool {
        self.weight >= 8 << 20
    }

    /// Leaves the latest tenth of the jobs for the next batch. Sources are only nearly in the order of time, and one
    /// job stored too early keeps SQLite from filling the pages before it.
    #[must_use]
    pub fn take_most(&mut self) -> Self {
        self.sort();
        let latest = self.jobs.split_off(self.jobs.len() - self.jobs.len() / 10);
        let weight = latest.iter().map(weight).sum();
        std::mem::replace(self, Self { jobs: latest, weight, ..Self::default() })
    }

    pub fn has_site_records(&self) -> bool {
        !self.site.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.site.is_empty() && self.rejected.is_empty()
    }

    pub fn drop_jobs_ended_before(&mut self, time: Timestamp) {
        self.jobs.retain(|packed| packed.job.ended_by().is_none_or(|end| end >= time));
    }

    /// For a server to store.
    pub fn to_bytes(&self) -> Vec<u8> {
        let jobs: Vec<Blobs<&ByteSlice>> =
            self.jobs.iter().map(|job| job.blobs.each_ref().map(|blob| blob[..].into())).collect();
        encode(&(jobs, &self.site, &self.rejected))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (jobs, site, rejected): (Vec<Blobs<ByteVec>>, _, _) = minicbor::decode(bytes)?;
        let jobs =
            jobs.into_iter().map(|blobs| Ok(Packed::new(unpack(&blobs.map(Vec::from))?))).collect::<Result<_>>()?;
        Ok(Self { jobs, site, rejected, weight: bytes.len() })
    }

    fn sort(&mut self) {
        self.jobs.sort_by_cached_key(|packed| packed.job.listing_order());
    }
}

impl FromIterator<Item> for Batch {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        let mut batch = Self::default();
        items.into_iter().for_each(|item| batch.push(item));
        batch
    }
}

impl Ledger {
    /// Stores all of it or none.
    pub fn store(&mut self, batch: &mut Batch) -> Result<Tally> {
        // Appending in key order leaves SQLite's pages full.
        batch.sort();
        self.database.write(|transaction| {
            batch.site.iter().try_for_each(|record| site::store(transaction, record))?;
            batch.rejected.iter().try_for_each(|row| site::store_rejected(transaction, row))?;
            let mut ingest = Ingest::new(transaction)?;
            batch.jobs.iter().try_for_each(|packed| ingest.store(packed))?;
            ingest.rollup.save(transaction)?;
            ingest.digests.save(transaction)?;
            Ok(ingest.tally)
        })
    }
}

struct Ingest<'a> {
    transaction: &'a Transaction<'a>,
    put_job: Statement<'a>,
    put_parts: Vec<Statement<'a>>,
    payers: PayerIds,
    rollup: Changes,
    digests: digests::Changes,
    last_key: i64,
    highest_id: Option<u32>,
    some_lack_ids: bool,
    has_reports: bool,
    tally: Tally,
}

impl<'a> Ingest<'a> {
    fn new(transaction: &'a Transaction) -> Result<Self> {
        // Only with OR FAIL does SQLite not copy pages aside for each statement. An error undoes the transaction.
        let put_part = |table| transaction.prepare(&format!("INSERT OR FAIL INTO {table} VALUES (?1, ?2)"));
        Ok(Self {
            transaction,
            put_job: transaction
                .prepare("INSERT OR FAIL INTO job VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)")?,
            put_parts: PART_TABLES.iter().map(put_part).collect::<rusqlite::Result<_>>()?,
            payers: PayerIds::default(),
            rollup: Changes::default(),
            digests: digests::Changes::default(),
            last_key: transaction.query_one("SELECT coalesce(max(key), -1) FROM job", [], |row| row.get(0))?,
            highest_id: transaction.query_one("SELECT max(id) FROM job", [], |row| row.get(0))?,
            some_lack_ids: transaction.prepare("SELECT 1 FROM job WHERE id IS NULL")?.exists([])?,
            has_reports: transaction.prepare("SELECT 1 FROM report")?.exists([])?,
            tally: Tally::default(),
        })
    }

    fn store(&mut self, arriving: &Packed) -> Result<()> {
        self.some_lack_ids |= arriving.job.raw_id().is_none();
        let is_first_run = !self.some_lack_ids && Some(arriving.job.id.0) > self.highest_id;
        self.highest_id = self.highest_id.max(Some(arriving.job.id.0));
        let mut runs =
            if is_first_run { Vec::new() } else { rows::runs(self.transaction, &arriving.job, 0, self.some_lack_ids)? };
        let exactly = runs.iter().rposition(|(_, run)| run.submit.is_some() && run.submit == arriving.job.submit);
        let same_run = exactly.or_else(|| runs.iter().rposition(|(_, run)| run.is_same_run(&arriving.job)));
        let merged;
        let (key, packed, has_moved) = match same_run.map(|index| runs.remove(index)) {
            None => {
                self.tally.new += 1;
                (self.free_key(&arriving.job)?, arriving, true)
            }
            Some((key, run)) => {
                let stored = rows::load_stored(self.transaction, key, Parts::ALL)?;
                let merge = || Result::Ok(Packed::new(unpack(&stored)?.merge(unpack(&arriving.blobs)?)));
                merged = (stored != arriving.blobs).then(merge).transpose()?;
                let Some(merged) = merged.as_ref().filter(|merged| merged.blobs != stored) else {
                    self.tally.unchanged += 1;
                    return Ok(());
                };
                self.tally.updated += 1;
                let payer = Payer::of(&run, &unpack_part(&stored[1])?);
                let payer_id = self.payers.id(self.transaction, &payer)?;
                self.rollup.count(self.transaction, &run, payer_id, &payer, Sign::Minus)?;
                let whereabouts =
                    |job: &Job| (job.filed_at(), job.id, job.progress, job.nodes.clone(), job.cluster.clone());
                (self.refile(key, &merged.job)?, merged, whereabouts(&run) != whereabouts(&merged.job))
            }
        };
        for (earlier, _) in runs.iter().filter(|(other, _)| *other < key) {
            self.transaction.prepare_cached("UPDATE job SET superseded = 1 WHERE key = ?1")?.execute([earlier])?;
        }
        self.write(key, packed, runs.iter().any(|(other, _)| *other > key))?;
        if self.has_reports {
            if has_moved {
                self.digests.refresh(reports::link(self.transaction, packed.job.id)?);
            }
            self.digests.refresh(reports::are_on(self.transaction, key)?.then_some(key));
        }
        Ok(())
    }

    /// Makes room for a job's new rows. One that has learnt its submit time moves there.
    fn refile(&mut self, key: i64, job: &Job) -> Result<i64> {
        rows::delete(self.transaction, key)?;
        self.digests.remove(key);
        if key::of_second(job.filed_at()).contains(&key) { Ok(key) } else { self.free_key(job) }
    }

    fn free_key(&mut self, job: &Job) -> Result<i64> {
        let keys = key::of_second(job.filed_at());
        if self.last_key <= *keys.end() {
            self.last_key = (self.last_key + 1).max(*keys.start());
            return Ok(self.last_key);
        }
        let mut last = self.transaction.prepare_cached("SELECT max(key) FROM job WHERE key BETWEEN ?1 AND ?2")?;
        let last: Option<i64> = last.query_one([keys.start(), keys.end()], |row| row.get(0))?;
        Ok(last.map_or(*keys.start(), |last| last + 1))
    }

    fn write(&mut self, key: i64, Packed { job, payer, digest, blobs }: &Packed, superseded: bool) -> Result<()> {
        let payer_id = self.payers.id(self.transaction, payer)?;
        self.put_job.execute(params![
            key,
            job.progress.state.map(|state| state as u8),
            payer_id,
            superseded,
            key::mark(&job.name),
            key::host_mark(job),
            job.nodes_allocated(),
            job.raw_id().map(|id| id.0),
            job.parent().map(|parent| parent.0),
            job.member().map(key::member),
            key::span(job),
            job.ended_by().map(|end| end.0),
            blobs[0],
        ])?;
        for (put, body) in self.put_parts.iter_mut().zip(&blobs[1..]).filter(|(_, body)| !body.is_empty()) {
            put.execute(params![key, body])?;
        }
        self.digests.put(key, payer_id, digest.as_deref().cloned());
        self.rollup.count(self.transaction, job, payer_id, payer, Sign::Plus)
    }
}
