//! Reading the rows of single jobs.

use rusqlite::{Row, Transaction};
use sledger_model::{Job, JobId, Parts};

use crate::database::blob;
use crate::packed::{Blobs, PART_TABLES, unpack_job};
use crate::{Result, key, reports};

/// Enough to tell whether a job matches.
pub const NOTES: Parts = Parts { notes: true, steps: false, series: false };

pub const KEY: usize = 0;
pub const SUPERSEDED: usize = 1;
pub const IS_OPEN: usize = 2;
const FIRST_BLOB: usize = 3;

pub fn select(parts: Parts) -> String {
    select_with(parts, parts.steps.then(|| reports::column(parts.series)))
}

/// As subqueries, the parts that were not asked for cost nothing.
fn select_with(parts: Parts, reports: Option<String>) -> String {
    let wanted = [parts.notes, parts.steps, parts.steps, parts.series];
    let column =
        |(table, wanted): (_, bool)| wanted.then(|| format!("(SELECT body FROM {table} WHERE {table}.key = job.key)"));
    let columns = PART_TABLES.iter().zip(wanted).map(column).chain([reports]);
    let columns: Vec<_> = columns.map(|column| column.unwrap_or("NULL".to_owned())).collect();
    format!("SELECT key, superseded, ended IS NULL AND NOT superseded, body, {} FROM job", columns.join(", "))
}

/// Of a row from [`select`].
pub fn blobs<'a>(row: &'a Row) -> Result<Blobs<&'a [u8]>> {
    let mut blobs = Blobs::<&[u8]>::default();
    for (column, each) in (FIRST_BLOB..).zip(&mut blobs) {
        *each = blob(row, column)?;
    }
    Ok(blobs)
}

pub fn load(transaction: &Transaction, key: i64, parts: Parts) -> Result<Blobs<Vec<u8>>> {
    load_by(transaction, key, &select(parts))
}

/// Without agents' reports.
pub fn load_stored(transaction: &Transaction, key: i64, parts: Parts) -> Result<Blobs<Vec<u8>>> {
    load_by(transaction, key, &select_with(parts, None))
}

fn load_by(transaction: &Transaction, key: i64, select: &str) -> Result<Blobs<Vec<u8>>> {
    let mut statement = transaction.prepare_cached(&format!("{select} WHERE key = ?1"))?;
    let mut rows = statement.query([key])?;
    Ok(blobs(rows.next()?.ok_or(rusqlite::Error::QueryReturnedNoRows)?)?.map(<[u8]>::to_vec))
}

/// Leaves agents' reports.
pub fn delete(transaction: &Transaction, key: i64) -> Result<()> {
    for table in PART_TABLES.iter().chain(&["job"]) {
        transaction.prepare_cached(&format!("DELETE FROM {table} WHERE key = ?1"))?.execute([key])?;
    }
    Ok(())
}

/// On any cluster, each with its key.
pub fn with_id(transaction: &Transaction, id: JobId) -> Result<Vec<(i64, Job)>> {
    let mut statement = transaction.prepare_cached("SELECT key, body FROM job WHERE id = ?1")?;
    statement.query_and_then([id.0], |row| Ok((row.get(0)?, unpack_job(blob(row, 1)?)?)))?.collect()
}

/// Every stored run with this job's id on its cluster, with its key, in order from the key `from`. Array tasks whose own ids
/// are unknown are looked for only if `some_lack_ids`.
pub fn runs(transaction: &Transaction, job: &Job, from: i64, some_lack_ids: bool) -> Result<Vec<(i64, Job)>> {
    let mut runs = Vec::new();
    let mut gather = |sql, parameters: &[i64]| {
        let mut statement = transaction.prepare_cached(sql)?;
        let mut rows = statement.query(rusqlite::params_from_iter(parameters))?;
        while let Some(row) = rows.next()? {
            runs.push((row.get(0)?, unpack_job(blob(row, 1)?)?));
        }
        Result::Ok(())
    };
    if let Some(id) = job.raw_id() {
        gather("SELECT key, body FROM job WHERE id = ?1 AND key >= ?2", &[id.0.into(), from])?;
    }
    if let Some((parent, member)) = job.parent().zip(job.member()).filter(|_| some_lack_ids) {
        gather(
            "SELECT key, body FROM job WHERE parent = ?1 AND member = ?2 AND key >= ?3",
            &[parent.0.into(), key::member(member), from],
        )?;
    }
    runs.retain(|(_, run)| run.shares_id_with(job));
    runs.sort_by_key(|(key, _)| *key);
    runs.dedup_by_key(|(key, _)| *key);
    Ok(runs)
}
