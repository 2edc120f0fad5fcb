//! Sums of what ended jobs held, one row for each day of UTC. Storing a job changes them in the same transaction.
//!
//! A window in any zone is its whole days of UTC, plus the hours at its two ends, which are summed from the jobs. So
//! are the jobs that have not ended, and the few that lasted for months or whose times are out of order.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use minicbor::{Decode, Encode};
use rusqlite::{Params, Transaction, params};
use sledger_model::{Held, Job, Load, Payer, Query, Seconds, Sign, Tenure, Text, Timestamp, Totals, Window, encode};

use crate::database::blob;
use crate::packed::unpack_job;
use crate::plan::Plan;
use crate::{Ledger, Result, key, payer};

const DAY: Seconds = Seconds(86_400);
const EPOCH: Timestamp = Timestamp(0);

/// Jobs of this span lived under 194 days.
const LONGEST_SPAN: i64 = 10;

/// An import holds no more days than this in memory.
const MOST_DAYS: usize = 256;

#[derive(Default, PartialEq, Encode, Decode)]
struct Day {
    #[n(0)]
    payers: Vec<(i64, Held)>,
    /// Each cluster's, period by period.
    #[n(1)]
    loads: BTreeMap<Text, Vec<Load>>,
}

/// A day's sums while they change.
#[derive(Default)]
struct OpenDay {
    payers: HashMap<i64, Held>,
    loads: BTreeMap<Text, Vec<Load>>,
}

impl OpenDay {
    fn close(mut self) -> Day {
        let mut payers: Vec<_> = self.payers.into_iter().filter(|(_, held)| !held.is_empty()).collect();
        payers.sort_unstable_by_key(|(id, _)| *id);
        self.loads.retain(|_, loads| loads.iter().any(|load| *load != Load::default()));
        Day { payers, loads: self.loads }
    }
}

fn each_day(
    transaction: &Transaction,
    window: Window,
    mut each: impl FnMut(Timestamp, Day) -> Result<()>,
) -> Result<()> {
    let mut statement = transaction.prepare_cached("SELECT day, body FROM rollup WHERE day >= ?1 AND day < ?2")?;
    let mut rows = statement.query([window.start.0, window.end.0])?;
    while let Some(row) = rows.next()? {
        each(Timestamp(row.get(0)?), minicbor::decode(blob(row, 1)?)?)?;
    }
    Ok(())
}

/// The days that one transaction changes.
#[derive(Default)]
pub struct Changes(BTreeMap<Timestamp, OpenDay>);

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
                Entry::Vacant(new) => {
                    let mut open = OpenDay::default();
                    each_day(transaction, window, |_, Day { payers, loads }| {
                        open = OpenDay { payers: payers.into_iter().collect(), loads };
                        Ok(())
                    })?;
                    new.insert(open)
                }
            };
            day.payers.entry(id).or_default().change(&tenure.held(window), sign);
            if payer.reservation.is_none() {
                let empty = || vec![Load::default(); (DAY.0 / Load::PERIOD.0) as usize];
                let loads = day.loads.entry(job.cluster.clone()).or_insert_with(empty);
                for period in tenure.whole().within(window).periods(EPOCH, Load::PERIOD) {
                    let index = period.start.since(window.start).0 / Load::PERIOD.0;
                    loads[index as usize].change(&Load::of(tenure, period), sign);
                }
            }
        }
        Ok(())
    }

    pub fn save(&mut self, transaction: &Transaction) -> Result<()> {
        let sql =
            "INSERT INTO rollup VALUES (?1, ?2) ON CONFLICT (day) DO UPDATE SET body = ?2 WHERE rollup.body <> ?2";
        for (start, day) in std::mem::take(&mut self.0) {
            transaction.prepare_cached(sql)?.execute(params![start.0, encode(&day.close())])?;
        }
        Ok(())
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
    pub fn totals(&mut self, window: Window, with_loads: bool, until: impl Fn(&Job) -> Timestamp) -> Result<Totals> {
        self.database.read(|transaction| {
            let (mut held, mut payers) = (HashMap::<i64, Held>::new(), HashMap::new());
            let mut totals = Totals::default();
            let days: Vec<_> = window.periods(EPOCH, DAY).collect();
            let touched =
                days.first().zip(days.last()).map(|(first, last)| Window { start: first.start, end: last.end });
            each_day(transaction, touched.unwrap_or(window), |start, day| {
                let whole = Window { start, end: start + DAY };
                if whole.within(window) == whole {
                    day.payers.iter().for_each(|(id, amounts)| held.entry(*id).or_default().add(amounts));
                }
                for (cluster, loads) in day.loads.into_iter().filter(|_| with_loads) {
                    let periods = whole.periods(EPOCH, Load::PERIOD).map(|period| period.start).zip(loads);
                    let inside = periods.filter(|(start, _)| (window.start..window.end).contains(start));
                    totals.loads.entry(cluster).or_default().extend(inside);
                }
                Ok(())
            })?;
            for part in days.iter().map(|day| day.within(window)).filter(|part| part.length() < DAY) {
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
                held.entry(id).or_default().add(&tenure.held(window));
                if with_loads && payer_by_id(transaction, &mut payers, id)?.reservation.is_none() {
                    for period in tenure.whole().within(window).periods(EPOCH, Load::PERIOD) {
                        let loads = totals.loads.entry(job.cluster.clone()).or_default();
                        loads.entry(period.start).or_default().change(&Load::of(tenure, period), Sign::Plus);
                    }
                }
                Ok(())
            })?;
            for (id, amounts) in held.into_iter().filter(|(_, amounts)| !amounts.is_empty()) {
                totals.payers.insert(payer_by_id(transaction, &mut payers, id)?.clone(), amounts);
            }
            Ok(totals)
        })
    }

    /// Sums every job again. Returns how many days there are, and how many of them were wrong.
    pub fn rebuild_rollups(&mut self) -> Result<(u32, u32)> {
        self.database.write(|transaction| {
            transaction.execute_batch("CREATE TEMP TABLE former AS SELECT * FROM rollup; DELETE FROM rollup")?;
            let (mut changes, mut payers) = (Changes::default(), HashMap::new());
            each_job(transaction, "true ORDER BY key", [], |id, job| {
                changes.count(transaction, &job, id, payer_by_id(transaction, &mut payers, id)?, Sign::Plus)
            })?;
            changes.save(transaction)?;
            let counts = transaction.query_one(
                "SELECT count(rollup.day), count(*) FILTER (WHERE coalesce(rollup.body, ?1) <> coalesce(former.body, ?1))
                 FROM rollup FULL JOIN former USING (day)",
                [encode(&Day::default())],
                |row| Ok((row.get(0)?, row.get(1)?)),
            )?;
            transaction.execute_batch("DROP TABLE former")?;
            Ok(counts)
        })
    }
}
