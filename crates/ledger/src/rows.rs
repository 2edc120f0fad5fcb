//! Reading the rows of single jobs.

use rusqlite::{Row, Transaction};
use sledger_model::{Job, Parts};

use crate::database::blob;
use crate::packed::{Blobs, PART_TABLES, unpack_job};
use crate::{Result, key};

/// Enough to tell whether a job matches.
pub const NOTES: Parts = Parts { notes: true, steps: false, series: false };

pub const KEY: usize = 0;
pub const SUPERSEDED: usize = 1;
const FIRST_BLOB: usize = 2;

/// As subqueries, the parts that were not asked for cost nothing.
pub fn select(parts: Parts) -> String {
    let wanted = [parts.notes, parts.steps, parts.steps, parts.series];
    let column = |(table, wanted)| match wanted {
        true => format!("(SELECT body FROM {table} WHERE {table}.key = job.key)"),
        false => "NULL".to_owned(),
    };
    let columns: Vec<_> = PART_TABLES.iter().zip(wanted).map(column).collect();
    format!("SELECT key, superseded, body, {} FROM job", columns.join(", "))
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
    let mut statement = transaction.prepare_cached(&format!("{} WHERE key = ?1", select(parts)))?;
    let mut rows = statement.query([key])?;
    Ok(blobs(rows.next()?.ok_or(rusqlite::Error::QueryReturnedNoRows)?)?.map(<[u8]>::to_vec))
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
