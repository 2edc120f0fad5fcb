//! Sums of what ended jobs held, one row for each day of UTC. Storing a job changes them in the same transaction.
//!
//! A window in any zone is its whole days of UTC, plus the hours at its two ends, which are summed from the jobs. So
//! are the jobs that have not ended, and the few that lasted for months or whose times are out of order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use foldhash::HashMap;

use rusqlite::{Params, Transaction, params};
use sledger_model::{
    Held, Job, Load, Payer, Query, Seconds, Sign, Sums, Tenure, Text, Timestamp, Totals, Window, encode,
};

use crate::database::blob;
use crate::packed::unpack_job;
use crate::plan::Plan;
use crate::{Ledger, Result, key, payer};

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
        let mut statement = transaction.prepare_cached("SELECT payers, loads FROM rollup WHERE day = ?1")?;
        if let Some(row) = statement.query([start.0])?.next()? {
            add_payers(&mut day.payers, blob(row, 0)?)?;
            day.loads = minicbor::decode(blob(row, 1)?)?;
        }
        Ok(day)
    }

    /// The same sums always give the same bytes, and no sums give no row.
    fn save(mut self, transaction: &Transaction, start: Timestamp) -> Result<()> {
        let payers: BTreeMap<_, _> = self.payers.into_iter().filter(|(_, held)| !held.is_empty()).collect();
        self.loads.retain(|_, loads| loads.iter().any(|load| *load != Load::default()));
        if payers.is_empty() && self.loads.is_empty() {
            transaction.prepare_cached("DELETE FROM rollup WHERE day = ?1")?.execute([start.0])?;
            return Ok(());
        }
        let sql = "INSERT INTO rollup VALUES (?1, ?2, ?3) ON CONFLICT (day) DO UPDATE SET payers = ?2, loads = ?3";
        transaction.prepare_cached(sql)?.execute(params![start.0, encode(&payers), encode(&self.loads)])?;
        Ok(())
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

fn each_job(
    transaction: &Transaction,
    condition: &str,
    parameters: impl Params,
    mut each: impl FnMut(i64, Job) -> Result<()>,
) -> Result<()> {
    let mut statement = transaction.prepare_cached(&format!("SELECT payer, body FROM job WHERE {condition}"))?;
    let mut rows = statement.query(parameters)?;
    while let Some(row) = rows.next()? {
        each(row.get(0)?, unpack_job(blob(row, 1)?)?)?;
    }
    Ok(())
}

fn payer_by_id<'a>(transaction: &Transaction, known: &'a mut HashMap<i64, Payer>, id: i64) -> Result<&'a Payer> {
    if !known.contains_key(&id) {
        known.extend(payer::select(transaction, "id = ?1", [id])?);
    }
    Ok(known.get(&id).ok_or(rusqlite::Error::QueryReturnedNoRows)?)
}

impl Ledger {
    /// The window's ends must be on a quarter of an hour. `until` says how far to count a job that has not ended.
    pub fn totals(&mut self, window: Window, sums: Sums, until: impl Fn(&Job) -> Timestamp) -> Result<Totals> {
        self.database.read(|transaction| {
            let (mut held, mut payers) = (HashMap::<i64, Held>::default(), HashMap::default());
            let (mut totals, with_loads) = (Totals::default(), sums == Sums::Loads);
            let mut statement =
                transaction.prepare("SELECT day, iif(?3, loads, payers) FROM rollup WHERE day > ?1 AND day < ?2")?;
            let mut rows = statement.query((window.start.0 - DAY.0 as i64, window.end.0, with_loads))?;
            while let Some(row) = rows.next()? {
                let start = Timestamp(row.get(0)?);
                let whole = Window { start, end: start + DAY };
                if !with_loads {
                    if whole.within(window) == whole {
                        add_payers(&mut held, blob(row, 1)?)?;
                    }
                    continue;
                }
                for (cluster, loads) in minicbor::decode::<Loads>(blob(row, 1)?)? {
                    let hours = totals.loads.entry(cluster).or_default();
                    for (quarter, load) in whole.periods(EPOCH, QUARTER).zip(&loads) {
                        for hour in quarter.within(window).periods(window.start, Seconds::HOUR) {
                            hours.entry(hour.start).or_default().change(load, Sign::Plus);
                        }
                    }
                }
            }
            for part in window
                .periods(EPOCH, DAY)
                .map(|day| day.within(window))
                .filter(|part| !with_loads && part.length() < DAY)
            {
                let mut plan = Plan::new(transaction, &Query { window: part, ..Query::default() })?;
                while let Some(range) = plan.next_range(transaction)? {
                    let bounds = [*range.start(), *range.end(), LONGEST_SPAN];
                    each_job(transaction, "key BETWEEN ?1 AND ?2 AND +span BETWEEN 0 AND ?3", bounds, |id, job| {
                        held.entry(id).or_default().add(&Tenure::new(&job, EPOCH).held(part));
                        Ok(())
                    })?;
                }
            }
            each_job(transaction, "span = ?1 OR span > ?2", [key::OPEN_SPAN, LONGEST_SPAN], |id, job| {
                let tenure = Tenure::new(&job, until(&job));
                if !with_loads {
                    held.entry(id).or_default().add(&tenure.held(window));
                } else if payer_by_id(transaction, &mut payers, id)?.reservation.is_none() {
                    let hours = totals.loads.entry(job.cluster.clone()).or_default();
                    for hour in tenure.whole().within(window).periods(window.start, Seconds::HOUR) {
                        hours.entry(hour.start).or_default().change(&Load::of(tenure, hour.within(window)), Sign::Plus);
                    }
                }
                Ok(())
            })?;
            for (id, amounts) in held.into_iter().filter(|(_, amounts)| !amounts.is_empty()) {
                totals.payers.push((payer_by_id(transaction, &mut payers, id)?.clone(), amounts));
            }
            Ok(totals)
        })
    }

    /// Sums and digests every job again. Returns how many days there are, and how many of them were wrong.
    pub fn rebuild_rollups(&mut self) -> Result<(u32, u32)> {
        self.database.write(|transaction| {
            transaction.execute_batch("CREATE TEMP TABLE former AS SELECT * FROM rollup; DELETE FROM rollup")?;
            let (mut changes, mut payers) = (Changes::default(), HashMap::default());
            each_job(transaction, "true ORDER BY key", [], |id, job| {
                changes.count(transaction, &job, id, payer_by_id(transaction, &mut payers, id)?, Sign::Plus)
            })?;
            changes.save(transaction)?;
            crate::digests::rebuild(transaction)?;
            let counts = transaction.query_one(
                "SELECT count(new.day), count(*) FILTER (WHERE (new.payers, new.loads) IS NOT (former.payers, former.loads))
                 FROM rollup new FULL JOIN former USING (day)",
                [],
                |row| Ok((row.get(0)?, row.get(1)?)),
            )?;
            transaction.execute_batch("DROP TABLE former")?;
            Ok(counts)
        })
    }
}
