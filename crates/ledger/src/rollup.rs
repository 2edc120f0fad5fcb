//! Sums of what ended jobs held, one row for each day of UTC. Storing a job changes them in the same transaction.
//!
//! A window in any zone is its whole days of UTC, plus the hours at its two ends, which are summed from the jobs. So
//! are the jobs that have not ended, and the few that lasted for months or whose times are out of order.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::HashMap;
use sledger_model::{
    Held, Job, Load, Payer, Query, Seconds, Sign, Sums, Tenure, Text, Timestamp, Totals, Window, encode,
};

use crate::packed::unpack_job;
use crate::plan::Plan;
use crate::sql::{Row, Transaction, values};
use crate::{Error, Ledger, Result, key, payer};

const DAY: Seconds = Seconds(86_400);
/// Every zone's hours begin on a quarter.
const QUARTER: Seconds = Seconds(900);
const EPOCH: Timestamp = Timestamp(0);

/// Jobs of this span lived under 194 days.
const LONGEST_SPAN: i64 = 10;

/// An import holds no more days than this in memory.
const MOST_DAYS: usize = 256;

/// The `loads` column: each cluster's, quarter by quarter.
type Loads = BTreeMap<Text, Vec<Load>>;

#[derive(Default)]
struct Day {
    payers: HashMap<i64, Held>,
    loads: Loads,
}

/// Adds the `payers` column of a row to `sums`.
fn add_payers(sums: &mut HashMap<i64, Held>, column: &[u8]) -> Result<()> {
    for entry in minicbor::Decoder::new(column).map_iter()? {
        let (id, held) = entry?;
        sums.entry(id).or_default().add(&held);
    }
    Ok(())
}

impl Day {
    fn load(transaction: &Transaction, start: Timestamp) -> Result<Self> {
        let mut day = Self::default();
        transaction.each("SELECT payers, loads FROM rollup WHERE day = ?1", values![start.0], |row| {
            day.loads = minicbor::decode(row.bytes(1)?)?;
            add_payers(&mut day.payers, row.bytes(0)?)
        })?;
        Ok(day)
    }

    /// The same sums always give the same bytes, and no sums give no row.
    fn save(mut self, transaction: &Transaction, start: Timestamp) -> Result<()> {
        let payers: BTreeMap<_, _> = self.payers.into_iter().filter(|(_, held)| !held.is_empty()).collect();
        self.loads.retain(|_, loads| loads.iter().any(|load| *load != Load::default()));
        if payers.is_empty() && self.loads.is_empty() {
            return transaction.delete("rollup", "day", start.0);
        }
        let sql = "INSERT INTO rollup VALUES (?1, ?2, ?3) ON CONFLICT (day) DO UPDATE SET payers = ?2, loads = ?3";
        transaction.execute(sql, values![start.0, &encode(&payers)[..], &encode(&self.loads)[..]])
    }
}

/// The days that one transaction changes.
#[derive(Default)]
pub struct Changes(BTreeMap<Timestamp, Day>);

impl Changes {
    pub fn count(&mut self, transaction: &Transaction, job: &Job, id: i64, payer: &Payer, sign: Sign) -> Result<()> {
        if !(0..=LONGEST_SPAN).contains(&key::span(job)) {
            return Ok(());
        }
        if self.0.len() > MOST_DAYS {
            self.save(transaction)?;
        }
        let tenure = Tenure::new(job, EPOCH);
        for window in tenure.whole().periods(EPOCH, DAY) {
            let day = match self.0.entry(window.start) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Day::load(transaction, window.start)?),
            };
            day.payers.entry(id).or_default().change(&tenure.held(window), sign);
            if payer.reservation.is_none() {
                let empty = || vec![Load::default(); (DAY.0 / QUARTER.0) as usize];
                let loads = day.loads.entry(job.cluster.clone()).or_insert_with(empty);
                for period in tenure.whole().within(window).periods(EPOCH, QUARTER) {
                    let index = period.start.since(window.start).0 / QUARTER.0;
                    loads[index as usize].change(&Load::of(tenure, period), sign);
                }
            }
        }
        Ok(())
    }

    pub fn save(&mut self, transaction: &Transaction) -> Result<()> {
        std::mem::take(&mut self.0).into_iter().try_for_each(|(start, day)| day.save(transaction, start))
    }
}

/// Those that meet the condition with each pair of bounds, and their payers' ids.
fn each_job(
    transaction: &Transaction,
    condition: &str,
    bounds: impl IntoIterator<Item = [i64; 2]>,
    mut each: impl FnMut(i64, Job) -> Result<()>,
) -> Result<()> {
    let sql = format!("SELECT payer, body FROM job WHERE {condition}");
    transaction.each_for(&sql, bounds, |row| each(row.number(0)?, unpack_job(row.bytes(1)?)?))
}

/// The spans of the jobs that the stored sums leave out.
const LEFT_OUT: [[i64; 2]; 2] = [[key::OPEN_SPAN; 2], [LONGEST_SPAN + 1, *key::SPANS.end()]];

/// By day.
fn checksums(transaction: &Transaction) -> Result<BTreeMap<i64, u64>> {
    let hasher = foldhash::quality::FixedState::default();
    let checksum = |row: &Row| Ok((row.number(0)?, hasher.hash_one([row.bytes(1)?, row.bytes(2)?])));
    Ok(transaction.all("SELECT day, payers, loads FROM rollup", &[], checksum)?.into_iter().collect())
}

impl Ledger {
    /// The window's ends must be on a quarter of an hour. `until` says how far to count a job that has not ended.
    pub fn totals(&mut self, window: Window, sums: Sums, until: impl Fn(&Job) -> Timestamp) -> Result<Totals> {
        self.database.read(|transaction| {
            let mut held = HashMap::<i64, Held>::default();
            let (mut totals, with_loads) = (Totals::default(), sums == Sums::Loads);
            let sql = format!(
                "SELECT day, {} FROM rollup WHERE day > ?1 AND day < ?2",
                if with_loads { "loads" } else { "payers" }
            );
            transaction.each(&sql, values![window.start.0 - DAY.0 as i64, window.end.0], |row| {
                let start = Timestamp(row.number(0)?);
                let whole = Window { start, end: start + DAY };
                if !with_loads {
                    if whole.within(window) == whole {
                        add_payers(&mut held, row.bytes(1)?)?;
                    }
                    return Ok(());
                }
                for (cluster, loads) in minicbor::decode::<Loads>(row.bytes(1)?)? {
                    let hours = totals.loads.entry(cluster).or_default();
                    for (quarter, load) in whole.periods(EPOCH, QUARTER).zip(&loads) {
                        for hour in quarter.within(window).periods(window.start, Seconds::HOUR) {
                            hours.entry(hour.start).or_default().change(load, Sign::Plus);
                        }
                    }
                }
                Ok(())
            })?;
            for part in window
                .periods(EPOCH, DAY)
                .map(|day| day.within(window))
                .filter(|part| !with_loads && part.length() < DAY)
            {
                let mut plan = Plan::new(transaction, &Query { window: part, ..Query::default() })?;
                while let Some(ranges) = plan.next_ranges(transaction)? {
                    let condition = format!("key BETWEEN ?1 AND ?2 AND +span BETWEEN 0 AND {LONGEST_SPAN}");
                    each_job(
                        transaction,
                        &condition,
                        ranges.into_iter().map(|range| range.into_inner().into()),
                        |id, job| {
                            held.entry(id).or_default().add(&Tenure::new(&job, EPOCH).held(part));
                            Ok(())
                        },
                    )?;
                }
            }
            let mut reserved = BTreeSet::new();
            if with_loads {
                let sql = "SELECT DISTINCT +payer FROM job WHERE span BETWEEN ?1 AND ?2";
                let payers = payer::with_ids(transaction, transaction.all_for(sql, LEFT_OUT, |row| row.number(0))?)?;
                reserved.extend(payers.into_iter().filter_map(|(id, payer)| payer.reservation.and(Some(id))));
            }
            each_job(transaction, "span BETWEEN ?1 AND ?2", LEFT_OUT, |id, job| {
                let tenure = Tenure::new(&job, until(&job));
                if !with_loads {
                    held.entry(id).or_default().add(&tenure.held(window));
                } else if !reserved.contains(&id) {
                    let hours = totals.loads.entry(job.cluster.clone()).or_default();
                    for hour in tenure.whole().within(window).periods(window.start, Seconds::HOUR) {
                        hours.entry(hour.start).or_default().change(&Load::of(tenure, hour.within(window)), Sign::Plus);
                    }
                }
                Ok(())
            })?;
            held.retain(|_, amounts| !amounts.is_empty());
            for (id, payer) in payer::with_ids(transaction, held.keys().copied())? {
                totals.payers.extend(held.remove(&id).map(|amounts| (payer, amounts)));
            }
            Ok(totals)
        })
    }

    /// Sums and digests every job again. Returns how many days there are, and how many of them were wrong.
    pub fn rebuild_rollups(&mut self) -> Result<(u32, u32)> {
        self.database.write(|transaction| {
            let former = checksums(transaction)?;
            transaction.execute("DELETE FROM rollup", &[])?;
            let (mut changes, payers) = (Changes::default(), payer::by_id(transaction, |_| true)?);
            let sql = "SELECT key, payer, body FROM job WHERE key > ?1 ORDER BY key LIMIT 10000";
            let (mut done, job) = (-1_i64, |row: &Row| Ok((row.number(0)?, row.number(1)?, row.bytes(2)?.to_vec())));
            while let jobs @ [.., (last, ..)] = &transaction.all(sql, values![done], job)?[..] {
                for (_, id, job) in jobs {
                    let payer = payers.get(*id as usize).and_then(Option::as_ref).ok_or(Error::Missing)?;
                    changes.count(transaction, &unpack_job(job)?, *id, payer, Sign::Plus)?;
                }
                done = *last;
            }
            changes.save(transaction)?;
            crate::digests::rebuild(transaction)?;
            let new = checksums(transaction)?;
            let days: BTreeSet<_> = new.keys().chain(former.keys()).collect();
            Ok((new.len() as u32, days.into_iter().filter(|day| new.get(day) != former.get(day)).count() as u32))
        })
    }
}
