//! What agents measured. It is stored apart from Slurm's record, and linked to a run whichever of the two comes first.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use minicbor::Decoder;
use minicbor::bytes::ByteSlice;
use rusqlite::{OptionalExtension, Row, Transaction, params};
use sledger_model::{Job, JobId, NodeReport, StepId, Timestamp, Visit, encode};

use crate::database::blob;
use crate::packed::{compress, decompress};
use crate::{Ledger, Result, digests, rows};

/// A job's reports as one value. Each is followed by its compressed series, or by CBOR's null.
pub fn column(with_series: bool) -> String {
    let series = "coalesce((SELECT body FROM report_series WHERE report_series.id = report.id), x'f6')";
    let series = if with_series { series } else { "x'f6'" };
    format!("(SELECT CAST(group_concat(body || {series}, '') AS BLOB) FROM report WHERE report.key = job.key)")
}

/// Adds a report that has no series to such a value.
pub fn append(column: &mut Vec<u8>, report: &NodeReport) {
    column.extend(encode(report));
    column.extend(encode(&None::<&ByteSlice>));
}

pub fn unpack(column: &[u8]) -> Result<Vec<NodeReport>> {
    let (mut decoder, mut reports) = (Decoder::new(column), Vec::<NodeReport>::new());
    while decoder.position() < column.len() {
        let report = reports.push_mut(decoder.decode()?);
        if let Some(series) = decoder.decode::<Option<&ByteSlice>>()? {
            report.series = decompress(series)?;
        }
    }
    Ok(reports)
}

/// The `step` column.
fn step_code(step: Option<StepId>) -> i64 {
    match step {
        None => -1,
        Some(StepId::Interactive) => -2,
        Some(StepId::Batch) => -3,
        Some(StepId::Extern) => -4,
        Some(StepId::Numbered(number)) => number.into(),
    }
}

fn visit(row: &Row) -> Result<Visit> {
    Ok(minicbor::decode::<NodeReport>(blob(row, 0)?)?.visit)
}

fn best_run(visit: &Visit, runs: &[(i64, Job)]) -> Option<i64> {
    runs.iter().filter_map(|(key, run)| Some((visit.misfit(run)?, *key))).min().map(|(_, key)| key)
}

/// Call it when a run with this id is new, or has changed its key, times or nodes. Returns the keys of the runs
/// whose reports may have changed.
pub fn link(transaction: &Transaction, id: JobId) -> Result<Vec<i64>> {
    let mut statement = transaction.prepare_cached("SELECT body FROM report WHERE job = ?1 GROUP BY visit")?;
    let visits: Vec<_> = statement.query_and_then([id.0], visit)?.collect::<Result<_>>()?;
    let runs = if visits.is_empty() { Vec::new() } else { rows::with_id(transaction, id)? };
    for visit in visits {
        let sql = "UPDATE report SET key = ?1 WHERE job = ?2 AND visit = ?3 AND key IS NOT ?1";
        transaction.prepare_cached(sql)?.execute((best_run(&visit, &runs), id.0, visit.token))?;
    }
    Ok(runs.into_iter().map(|(key, _)| key).collect())
}

pub fn are_on(transaction: &Transaction, key: i64) -> Result<bool> {
    Ok(transaction.prepare_cached("SELECT 1 FROM report WHERE key = ?1")?.exists([key])?)
}

/// A report that is ready to store, so that the one thread that writes need not encode it.
pub struct PackedReport {
    /// Without its series.
    report: NodeReport,
    body: Vec<u8>,
    series: Option<Vec<u8>>,
}

impl From<NodeReport> for PackedReport {
    fn from(mut report: NodeReport) -> Self {
        let series = Some(std::mem::take(&mut report.series)).filter(|series| !series.points().is_empty());
        let series = series.map(|series| encode(&<&ByteSlice>::from(&compress(&series)[..])));
        Self { body: encode(&report), report, series }
    }
}

impl Ledger {
    /// Stores all or none. A report that is no later than the one stored changes nothing.
    pub fn store_reports<'a>(&mut self, reports: impl IntoIterator<Item = &'a PackedReport>) -> Result<()> {
        self.database.write(|transaction| {
            let mut put = transaction.prepare_cached(
                "INSERT INTO report (job, visit, step, key, stage, taken, body) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                 ON CONFLICT (job, visit, step) DO UPDATE SET key = ?4, stage = ?5, taken = ?6, body = ?7
                 WHERE (report.stage, report.taken) < (?5, ?6) RETURNING id",
            )?;
            let mut put_series = transaction.prepare_cached(
                "INSERT INTO report_series VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET time = ?2, body = ?3",
            )?;
            let (mut runs, mut digests) = (HashMap::new(), digests::Changes::default());
            for PackedReport { report, body, series } in reports {
                let NodeReport { visit, stage, taken, .. } = report;
                let runs = match runs.entry(visit.job) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(rows::with_id(transaction, visit.job)?),
                };
                let (step, key) = (step_code(report.step()), best_run(visit, runs));
                let has_ended = |key: &i64| runs.iter().any(|(own, run)| own == key && run.ended_by().is_some());
                digests.refresh(key.filter(has_ended));
                let row = params![visit.job.0, visit.token, step, key, *stage as u8, taken.0 as i64, body];
                if let Some((id, series)) =
                    put.query_one(row, |row| row.get::<_, i64>(0)).optional()?.zip(series.as_ref())
                {
                    put_series.execute((id, report.taken_at().0, series))?;
                }
            }
            digests.save(transaction)
        })
    }

    /// How many of the latest jobs whose visits began then have reports that fit no run.
    pub fn unlinked_jobs(&mut self, began: RangeInclusive<Timestamp>) -> Result<u32> {
        self.database.read(|transaction| {
            let mut statement =
                transaction.prepare("SELECT body FROM report WHERE key IS NULL ORDER BY id DESC LIMIT 10000")?;
            let visits: Vec<_> = statement.query_and_then([], visit)?.collect::<Result<_>>()?;
            Ok(visits
                .iter()
                .filter(|visit| began.contains(&visit.began))
                .map(|visit| visit.job)
                .collect::<HashSet<_>>()
                .len() as u32)
        })
    }
}
