//! Finding jobs. SQL narrows the search by id, time, user and state, and `Query::matches` decides.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use rusqlite::{Row, Transaction};
use sledger_model::{Job, Parts, Query, Record, State, User};

use crate::packed::{PART_TABLES, Packed, unpack_job};
use crate::{Ledger, Result, key};

/// Rows read in one transaction. Between pages no lock is held, so a slow consumer holds up nobody.
const PAGE: usize = 1024;

impl Ledger {
    /// The matching jobs, in listing order, each with all its steps.
    pub fn jobs<'a>(&'a mut self, query: &'a Query) -> Jobs<'a> {
        Jobs { ledger: self, query, plan: None, unsorted: Vec::new(), ready: VecDeque::new() }
    }

    pub fn knows_user(&mut self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM person WHERE name = ?1 UNION ALL SELECT 1 FROM site WHERE kind = 'user' AND cluster = '' AND name = ?1";
        self.database.read(|transaction| Ok(transaction.prepare(sql)?.exists([name])?))
    }

    /// The job submitted last of those that `query` matches.
    pub fn latest(&mut self, query: &Query) -> Result<Option<Record>> {
        self.database.read(|transaction| {
            let sql =
                format!("SELECT key, body FROM job WHERE {} ORDER BY key DESC", people(transaction, &query.users)?);
            let mut statement = transaction.prepare(&sql)?;
            let mut rows = statement.query([])?;
            let mut latest: Option<(i64, Job)> = None;
            while let Some(row) = rows.next()? {
                let (key, job): (i64, Job) = (row.get(0)?, unpack_job(blob(row, 1)?)?);
                match &latest {
                    Some((best, _)) if key::second(*best) != key::second(key) => break,
                    Some((_, best)) if best.id > job.id => {}
                    _ if query.matches(&job) => latest = Some((key, job)),
                    _ => {}
                }
            }
            latest.map(|(key, _)| load(transaction, key, query.parts)?.unpack()).transpose()
        })
    }
}

pub struct Jobs<'a> {
    ledger: &'a mut Ledger,
    query: &'a Query,
    plan: Option<Plan>,
    /// Those of the last second read, of which the next page may have more.
    unsorted: Vec<Found>,
    ready: VecDeque<Found>,
}

impl Iterator for Jobs<'_> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && self.plan.as_ref().is_none_or(|plan| !plan.ranges.is_empty()) {
            if let Err(error) = self.read_page() {
                self.plan = Some(Plan::default());
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(|found| found.packed.unpack())
    }
}

impl Jobs<'_> {
    fn read_page(&mut self) -> Result<()> {
        let finished = self.ledger.database.read(|transaction| {
            let plan = match &mut self.plan {
                Some(plan) => plan,
                unplanned => unplanned.insert(Plan::new(transaction, self.query)?),
            };
            plan.read_page(transaction, self.query, &mut self.unsorted)?;
            Ok(plan.ranges.is_empty())
        })?;
        let last = self.unsorted.last().map(|found| key::second(found.key)).filter(|_| !finished);
        let complete = self.unsorted.partition_point(|found| Some(key::second(found.key)) != last);
        self.unsorted[..complete].sort_by_key(|found| found.packed.job.listing_order());
        self.ready.extend(self.unsorted.drain(..complete));
        Ok(())
    }
}

#[derive(Default)]
struct Plan {
    /// The keys still to be read, ascending.
    ranges: VecDeque<RangeInclusive<i64>>,
    sql: String,
}

fn list(numbers: impl IntoIterator<Item = i64>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

fn keys(transaction: &Transaction, sql: &str, parameters: impl rusqlite::Params) -> Result<Vec<i64>> {
    Ok(transaction.prepare_cached(sql)?.query_map(parameters, |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

/// A condition on the `person` column.
fn people(transaction: &Transaction, users: &[User]) -> Result<String> {
    if users.is_empty() {
        return Ok("true".to_owned());
    }
    let mut ids = Vec::new();
    for user in users {
        let sql = "SELECT id FROM person WHERE name = ?1 OR (uid = ?2 AND (?1 IS NULL OR name = ''))";
        ids.extend(keys(transaction, sql, (user.name.as_deref(), user.uid))?);
    }
    // Given several, SQLite would sort all their remaining jobs for every page. `+` makes it walk the keys instead.
    Ok(format!("{}person IN ({})", if ids.len() > 1 { "+" } else { "" }, list(ids)))
}

impl Plan {
    fn new(transaction: &Transaction, query: &Query) -> Result<Self> {
        let people = people(transaction, &query.users)?;
        let mut single = Vec::new();
        let mut ranges = Vec::new();
        if query.jobs.is_empty() {
            let (start, end) = (query.window.start, query.window.end);
            let window = *key::of_second(start).start()..=*key::of_second(end).end();
            let outside = format!(
                "SELECT key FROM job INDEXED BY job_by_span WHERE span = ?1 AND +key NOT BETWEEN ?2 AND ?3 AND {people}"
            );
            single.extend(keys(transaction, &outside, [key::OPEN_SPAN, *window.start(), *window.end()])?);
            let reaching_in = format!("{outside} AND ended BETWEEN ?4 AND ?5");
            for span in key::SPANS {
                let bounds = [span, *window.start(), *window.end(), start.0, start.0.saturating_add(key::reach(span))];
                single.extend(keys(transaction, &reaching_in, bounds)?);
            }
            ranges.push(window);
        } else {
            for id in query.jobs.ids().collect::<std::collections::BTreeSet<_>>() {
                let sql = "SELECT key FROM job WHERE id = ?1 UNION ALL SELECT key FROM job WHERE parent = ?1";
                single.extend(keys(transaction, sql, [id.0])?);
            }
        }
        ranges.extend(single.into_iter().map(|key| key..=key));
        ranges.sort_unstable_by_key(|range| *range.start());
        let mut joined: VecDeque<RangeInclusive<i64>> = VecDeque::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            match joined.back_mut() {
                Some(last) if *range.start() - 1 <= *last.end() => *last = *last.start()..=*range.end(),
                _ => joined.push_back(range),
            }
        }
        let states = match query.states.iter().all(|state| state.is_final()) && !query.states.is_empty() {
            true => format!("state IN ({})", list(query.states.iter().map(|state| *state as i64))),
            false => "true".to_owned(),
        };
        let sql = format!("{} WHERE key BETWEEN ?1 AND ?2 AND {people} AND {states} ORDER BY key", select(query.parts));
        Ok(Self { ranges: joined, sql })
    }

    fn read_page(&mut self, transaction: &Transaction, query: &Query, found: &mut Vec<Found>) -> Result<()> {
        let mut statement = transaction.prepare_cached(&self.sql)?;
        let mut room = PAGE;
        while let Some(range) = self.ranges.pop_front() {
            let mut rows = statement.query([range.start(), range.end()])?;
            while let Some(row) = rows.next()? {
                let key: i64 = row.get(KEY)?;
                if room == 0 {
                    self.ranges.push_front(key..=*range.end());
                    return Ok(());
                }
                room -= 1;
                let job: Job = unpack_job(blob(row, JOB)?)?;
                let may_be_hidden = !query.every_run && job.progress.state != Some(State::Resizing);
                let has_later_match = || -> Result<bool> {
                    Ok(runs(transaction, &job, true)?.iter().any(|(other, run)| *other > key && query.matches(run)))
                };
                if query.matches(&job) && !(may_be_hidden && row.get(SUPERSEDED)? && has_later_match()?) {
                    found.push(Found { key, packed: with_parts(job, row)? });
                }
            }
        }
        Ok(())
    }
}

const KEY: usize = 0;
const SUPERSEDED: usize = 1;
const JOB: usize = 2;
const FIRST_PART: usize = 3;

/// As subqueries, the parts that were not asked for cost nothing.
fn select(parts: Parts) -> String {
    let wanted = [parts.notes, parts.steps, parts.steps, parts.series];
    let column = |(table, wanted)| match wanted {
        true => format!("(SELECT body FROM {table} WHERE {table}.key = job.key)"),
        false => "NULL".to_owned(),
    };
    let columns: Vec<_> = PART_TABLES.iter().zip(wanted).map(column).collect();
    format!("SELECT key, superseded, body, {} FROM job", columns.join(", "))
}

/// Empty for NULL.
fn blob<'a>(row: &'a Row, column: usize) -> Result<&'a [u8]> {
    Ok(row.get_ref(column)?.as_blob_or_null().map_err(rusqlite::Error::from)?.unwrap_or_default())
}

/// Still packed, since a whole array may wait to be sorted.
struct Found {
    key: i64,
    packed: Packed,
}

fn with_parts(job: Job, row: &Row) -> Result<Packed> {
    let mut parts = <[Vec<u8>; 4]>::default();
    for (column, part) in (FIRST_PART..).zip(&mut parts) {
        *part = blob(row, column)?.to_vec();
    }
    Ok(Packed { job: Box::new(job), parts })
}

pub fn load(transaction: &Transaction, key: i64, parts: Parts) -> Result<Packed> {
    let mut statement = transaction.prepare_cached(&format!("{} WHERE key = ?1", select(parts)))?;
    let mut rows = statement.query([key])?;
    let row = rows.next()?.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
    with_parts(unpack_job(blob(row, JOB)?)?, row)
}

/// Every stored run with this job's id on its cluster, with its key, in order. Array tasks whose own ids are unknown are
/// looked for only if `some_lack_ids`.
pub fn runs(transaction: &Transaction, job: &Job, some_lack_ids: bool) -> Result<Vec<(i64, Job)>> {
    let mut runs = Vec::new();
    let mut gather = |sql, parameters: &[u32]| {
        let mut statement = transaction.prepare_cached(sql)?;
        let mut rows = statement.query(rusqlite::params_from_iter(parameters))?;
        while let Some(row) = rows.next()? {
            runs.push((row.get(0)?, unpack_job(blob(row, 1)?)?));
        }
        Result::Ok(())
    };
    if let Some(id) = job.raw_id() {
        gather("SELECT key, body FROM job WHERE id = ?1", &[id.0])?;
    }
    if let Some((parent, member)) = job.parent().zip(job.member()).filter(|_| some_lack_ids) {
        gather("SELECT key, body FROM job WHERE parent = ?1 AND member = ?2", &[parent.0, member.number()])?;
    }
    runs.retain(|(_, run)| run.shares_id_with(job));
    runs.sort_by_key(|(key, _)| *key);
    runs.dedup_by_key(|(key, _)| *key);
    Ok(runs)
}
