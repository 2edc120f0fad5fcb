//! Storing records. Storing one again changes nothing.

use std::ops::AddAssign;

use foldhash::HashMap;
use minicbor::bytes::{ByteSlice, ByteVec};
use minicbor::{Decode, Encode};
use sledger_model::{Item, Job, JobId, Parts, Payer, Rejected, Sign, SiteRecord, Timestamp, encode};

use crate::packed::{Blobs, PART_TABLES, Packed, unpack, unpack_part};
use crate::payer::PayerIds;
use crate::rollup::Changes;
use crate::rows::Run;
use crate::sql::{Transaction, values};
use crate::{Error, Ledger, Result, digests, key, reports, rows, site};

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
            for jobs in batch.jobs.chunks(JOBS_AT_ONCE) {
                ingest.look_ahead(jobs)?;
                jobs.iter().try_for_each(|packed| ingest.store(packed))?;
            }
            ingest.link_reports()?;
            ingest.rollup.save(transaction)?;
            ingest.digests.save(transaction)?;
            Ok(ingest.tally)
        })
    }
}

const JOBS_AT_ONCE: usize = 1024;

/// What storing some jobs is likely to ask, read in a few queries and not in a few for each. Whatever has been changed
/// since is taken out.
#[derive(Default)]
struct Ahead {
    runs: HashMap<JobId, Vec<Run>>,
    records: HashMap<i64, Blobs<Vec<u8>>>,
    /// By second, for those before the last job's.
    free_keys: HashMap<i64, i64>,
}

struct Ingest<'a> {
    transaction: &'a Transaction<'a>,
    ahead: Ahead,
    payers: PayerIds,
    rollup: Changes,
    digests: digests::Changes,
    last_key: i64,
    highest_id: Option<i64>,
    some_lack_ids: bool,
    has_reports: bool,
    /// The ids of runs that may fit other reports than before, and the keys of all that were written.
    moved: Vec<JobId>,
    written: Vec<i64>,
    tally: Tally,
}

/// Its place among the runs with the job's id.
fn same_run(runs: &[Run], job: &Job) -> Option<usize> {
    let among =
        |is_same: &dyn Fn(&Job) -> bool| runs.iter().rposition(|(_, run)| run.shares_id_with(job) && is_same(run));
    among(&|run| run.submit.is_some() && run.submit == job.submit).or_else(|| among(&|run| run.is_same_run(job)))
}

/// For each of these seconds, the key after its last.
fn free_keys(transaction: &Transaction, seconds: impl Iterator<Item = i64>) -> Result<HashMap<i64, i64>> {
    let keys = |second| key::of_second(Timestamp(second)).into_inner();
    let mut free: HashMap<_, _> = seconds.map(|second| (second, keys(second).0)).collect();
    let sql = "SELECT key FROM job WHERE key BETWEEN ?1 AND ?2 ORDER BY key DESC LIMIT 1";
    let last = transaction.all_for(sql, free.keys().map(|second| keys(*second).into()), |row| row.number(0))?;
    free.extend(last.into_iter().map(|last| (key::second(last), last + 1)));
    Ok(free)
}

fn second_of(job: &Job) -> i64 {
    key::second(*key::of_second(job.filed_at()).start())
}

impl<'a> Ingest<'a> {
    fn new(transaction: &'a Transaction) -> Result<Self> {
        let sql = "SELECT (SELECT max(key) FROM job), (SELECT max(id) FROM job),
                   (SELECT 1 FROM job WHERE id IS NULL LIMIT 1), (SELECT max(id) FROM report)";
        let found = transaction
            .all(sql, &[], |row| Ok([row.optional(0)?, row.optional(1)?, row.optional(2)?, row.optional(3)?]));
        let [last_key, highest_id, lacking, last_report] = found?.pop().ok_or(Error::Missing)?;
        Ok(Self {
            transaction,
            ahead: Ahead::default(),
            payers: PayerIds::default(),
            rollup: Changes::default(),
            digests: digests::Changes::default(),
            last_key: last_key.unwrap_or(-1),
            highest_id,
            some_lack_ids: lacking.is_some(),
            has_reports: last_report.is_some(),
            moved: Vec::new(),
            written: Vec::new(),
            tally: Tally::default(),
        })
    }

    fn look_ahead(&mut self, jobs: &[Packed]) -> Result<()> {
        let ids = jobs.iter().filter_map(|packed| packed.job.raw_id());
        let mut runs = rows::with_ids(self.transaction, ids.filter(|id| Some(id.0.into()) <= self.highest_id))?;
        let (mut keys, mut seconds) = (Vec::new(), Vec::new());
        for Packed { job, .. } in jobs {
            let own = job.raw_id().map_or(&[][..], |id| runs.entry(id).or_default());
            match same_run(own, job) {
                Some(index) => keys.push(own[index].0),
                None => seconds.extend(Some(second_of(job)).filter(|second| *second < key::second(self.last_key))),
            }
            self.highest_id = self.highest_id.max(Some(job.id.0.into()));
        }
        let records = rows::load_stored(self.transaction, keys, Parts::ALL)?.into_iter().collect();
        self.ahead = Ahead { runs, records, free_keys: free_keys(self.transaction, seconds.into_iter())? };
        Ok(())
    }

    fn runs(&mut self, job: &Job) -> Result<Vec<Run>> {
        self.some_lack_ids |= job.raw_id().is_none();
        let known = job.raw_id().and_then(|id| self.ahead.runs.remove(&id));
        if let Some(runs) = known.filter(|_| !self.some_lack_ids || job.member().is_none()) {
            return Ok(rows::sharing_id_with(job, runs));
        }
        let runs = rows::runs_after(self.transaction, &[(-1, job)], self.some_lack_ids)?.concat();
        runs.iter().for_each(|(_, run)| drop(self.ahead.runs.remove(&run.id)));
        Ok(runs)
    }

    fn stored(&mut self, key: i64) -> Result<Blobs<Vec<u8>>> {
        let load = || Ok(rows::load_stored(self.transaction, [key], Parts::ALL)?.pop().ok_or(Error::Missing)?.1);
        self.ahead.records.remove(&key).map_or_else(load, Ok)
    }

    fn store(&mut self, arriving: &Packed) -> Result<()> {
        let mut runs = self.runs(&arriving.job)?;
        let merged;
        let (key, packed, has_moved) = match same_run(&runs, &arriving.job).map(|index| runs.remove(index)) {
            None => {
                self.tally.new += 1;
                (self.free_key(&arriving.job)?, arriving, true)
            }
            Some((key, run)) => {
                let stored = self.stored(key)?;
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
            self.transaction.execute("UPDATE job SET superseded = 1 WHERE key = ?1", values![*earlier])?;
        }
        self.write(key, packed, runs.iter().any(|(other, _)| *other > key))?;
        if self.has_reports {
            self.moved.extend(has_moved.then_some(packed.job.id));
            self.written.push(key);
        }
        Ok(())
    }

    fn link_reports(&mut self) -> Result<()> {
        self.digests.refresh(reports::link(self.transaction, &self.moved)?);
        self.digests.refresh(reports::with_more_than(self.transaction, 0, self.written.drain(..))?);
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
        let second = second_of(job);
        if !self.ahead.free_keys.contains_key(&second) {
            self.ahead.free_keys.extend(free_keys(self.transaction, [second].into_iter())?);
        }
        let free = self.ahead.free_keys.get_mut(&second).ok_or(Error::Missing)?;
        Ok(std::mem::replace(free, *free + 1))
    }

    fn write(&mut self, key: i64, Packed { job, payer, digest, blobs }: &Packed, superseded: bool) -> Result<()> {
        let payer_id = self.payers.id(self.transaction, payer)?;
        let row = values![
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
            &blobs[0][..],
        ];
        self.transaction.insert("job", row)?;
        for (table, body) in PART_TABLES.iter().zip(&blobs[1..]).filter(|(_, body)| !body.is_empty()) {
            self.transaction.insert(table, values![key, &body[..]])?;
        }
        self.digests.put(key, payer_id, digest.as_deref().cloned());
        self.rollup.count(self.transaction, job, payer_id, payer, Sign::Plus)
    }
}
