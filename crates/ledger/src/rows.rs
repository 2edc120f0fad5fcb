//! Reading the rows of single jobs.

use foldhash::HashMap;
use sledger_model::{Job, JobId, Parts};

use crate::packed::{Blobs, PART_TABLES, unpack_job};
use crate::sql::{Engine, Row, Transaction, values};
use crate::{Error, Result, key, reports};

/// Enough to tell whether a job matches.
pub const NOTES: Parts = Parts { notes: true, steps: false, series: false };

pub const KEY: usize = 0;
pub const SUPERSEDED: usize = 1;
pub const IS_OPEN: usize = 2;
const FIRST_BLOB: usize = 3;

pub fn select(parts: Parts, engine: Engine) -> String {
    select_with(parts, parts.steps.then(|| reports::column(parts.series, engine)))
}

/// As subqueries, the parts that were not asked for cost nothing.
fn select_with(parts: Parts, reports: Option<String>) -> String {
    let wanted = [parts.notes, parts.steps, parts.steps, parts.series];
    let column =
        |(table, wanted): (_, bool)| wanted.then(|| format!("(SELECT body FROM {table} WHERE {table}.key = job.key)"));
    let columns = PART_TABLES.iter().zip(wanted).map(column).chain([reports]);
    let columns: Vec<_> = columns.map(|column| column.unwrap_or("NULL".to_owned())).collect();
    format!("SELECT key, superseded, ended IS NULL AND superseded = 0, body, {} FROM job", columns.join(", "))
}

/// Of a row from [`select`].
pub fn blobs<'a>(row: &Row<'a>) -> Result<Blobs<&'a [u8]>> {
    let mut blobs = Blobs::<&[u8]>::default();
    for (column, each) in (FIRST_BLOB..).zip(&mut blobs) {
        *each = row.bytes(column)?;
    }
    Ok(blobs)
}

pub fn load(transaction: &Transaction, key: i64, parts: Parts) -> Result<Blobs<Vec<u8>>> {
    Ok(load_all(transaction, [key], parts)?.pop().ok_or(Error::Missing)?.1)
}

pub type Loaded = Vec<(i64, Blobs<Vec<u8>>)>;

/// Each with its key, in the order given.
pub fn load_all(transaction: &Transaction, keys: impl IntoIterator<Item = i64>, parts: Parts) -> Result<Loaded> {
    load_by(transaction, keys, &select(parts, transaction.engine()))
}

/// The same without agents' reports.
pub fn load_stored(transaction: &Transaction, keys: impl IntoIterator<Item = i64>, parts: Parts) -> Result<Loaded> {
    load_by(transaction, keys, &select_with(parts, None))
}

fn load_by(transaction: &Transaction, keys: impl IntoIterator<Item = i64>, select: &str) -> Result<Loaded> {
    let owned = |row: &Row| Ok((row.number(KEY)?, blobs(row)?.map(<[u8]>::to_vec)));
    transaction.all_for(&format!("{select} WHERE key = ?1"), keys.into_iter().map(|key| [key]), owned)
}

/// Leaves agents' reports.
pub fn delete(transaction: &Transaction, key: i64) -> Result<()> {
    PART_TABLES.iter().chain(&["job"]).try_for_each(|table| transaction.delete(table, "key", key))
}

/// A run and its key.
pub type Run = (i64, Job);

fn run(row: &Row) -> Result<Run> {
    Ok((row.number(0)?, unpack_job(row.bytes(1)?)?))
}

/// On any cluster. An id that no run has is left out.
pub fn with_ids(transaction: &Transaction, ids: impl IntoIterator<Item = JobId>) -> Result<HashMap<JobId, Vec<Run>>> {
    let (mut ids, mut runs) = (Vec::from_iter(ids), HashMap::<_, Vec<_>>::default());
    ids.sort_unstable();
    ids.dedup();
    transaction.each_for(
        "SELECT key, body FROM job WHERE id = ?1",
        ids.into_iter().map(|id| [id.0.into()]),
        |row| run(row).map(|run| runs.entry(run.1.id).or_default().push(run)),
    )?;
    Ok(runs)
}

/// Every stored run with this job's id on its cluster, with its key, in order from the key `from`. Array tasks whose own ids
/// are unknown are looked for only if `some_lack_ids`.
pub fn runs(transaction: &Transaction, job: &Job, from: i64, some_lack_ids: bool) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    if let Some(id) = job.raw_id() {
        runs = transaction.all("SELECT key, body FROM job WHERE id = ?1 AND +key >= ?2", values![id.0, from], run)?;
    }
    if let Some((parent, member)) = job.parent().zip(job.member()).filter(|_| some_lack_ids) {
        let sql = "SELECT key, body FROM job WHERE parent = ?1 AND member = ?2 AND +key >= ?3";
        runs.extend(transaction.all(sql, values![parent.0, key::member(member), from], run)?);
    }
    Ok(sharing_id_with(job, runs))
}

/// In order, and each once.
pub fn sharing_id_with(job: &Job, mut runs: Vec<Run>) -> Vec<Run> {
    runs.retain(|(_, run)| run.shares_id_with(job));
    runs.sort_by_key(|(key, _)| *key);
    runs.dedup_by_key(|(key, _)| *key);
    runs
}
