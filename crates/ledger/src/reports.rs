//! What agents measured. It is stored apart from Slurm's record, and linked to a run whichever of the two comes first.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use minicbor::Decoder;
use minicbor::bytes::ByteSlice;
use sledger_model::{Job, JobId, NodeReport, StepId, Timestamp, Visit, encode};

use crate::packed::{compress, decompress};
use crate::sql::{Engine, Row, Transaction, values};
use crate::{Ledger, Result, digests, rows};

/// A job's reports as one value. Each is followed by its compressed series, or by CBOR's null.
pub fn column(with_series: bool, engine: Engine) -> String {
    let null = if engine == Engine::Sqlite { "x'f6'" } else { r"'\xf6'::bytea" };
    let series = format!("coalesce((SELECT body FROM report_series WHERE report_series.id = report.id), {null})");
    let each = format!("body || {}", if with_series { &series } else { null });
    let all = match engine {
        Engine::Sqlite => format!("CAST(group_concat({each}, '') AS BLOB)"),
        Engine::Postgres => format!("string_agg({each}, '')"),
    };
    format!("(SELECT {all} FROM report WHERE report.key = job.key)")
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
    Ok(minicbor::decode::<NodeReport>(row.bytes(0)?)?.visit)
}

fn best_run(visit: &Visit, runs: &[(i64, Job)]) -> Option<i64> {
    runs.iter().filter_map(|(key, run)| Some((visit.misfit(run)?, *key))).min().map(|(_, key)| key)
}

/// Call it for the ids of runs that are new, or have changed their keys, times or nodes. Returns the keys of the runs
/// whose reports may have changed.
pub fn link(transaction: &Transaction, ids: &[JobId]) -> Result<Vec<i64>> {
    let sql = "SELECT (SELECT body FROM report WHERE id = earliest) FROM
               (SELECT min(+id) AS earliest FROM report WHERE job = ?1 GROUP BY visit) AS visits";
    let visits = transaction.all_for(sql, ids.iter().map(|id| [id.0.into()]), visit)?;
    let runs = rows::with_ids(transaction, visits.iter().map(|visit| visit.job))?;
    for visit in visits {
        let key = runs.get(&visit.job).and_then(|runs| best_run(&visit, runs));
        let sql = "UPDATE report SET key = ?1 WHERE job = ?2 AND visit = ?3 AND key IS DISTINCT FROM ?1";
        transaction.execute(sql, values![key, visit.job.0, visit.token])?;
    }
    Ok(runs.into_values().flatten().map(|(key, _)| key).collect())
}

/// Those of the keys that have more than so many reports.
pub fn with_more_than(
    transaction: &Transaction,
    reports: u32,
    keys: impl IntoIterator<Item = i64>,
) -> Result<Vec<i64>> {
    let sql = format!("SELECT key FROM (SELECT key FROM report WHERE key = ?1 LIMIT 1 OFFSET {reports}) AS beyond");
    transaction.all_for(&sql, keys.into_iter().map(|key| [key]), |row| row.number(0))
}

/// The `job`, `visit` and `step` columns.
fn subject(report: &NodeReport) -> [i64; 3] {
    [report.visit.job.0.into(), report.visit.token, step_code(report.step())]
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
        let series = Some(std::mem::take(&mut report.series)).filter(|series| !series.is_empty());
        let series = series.map(|series| encode(&<&ByteSlice>::from(&compress(&series)[..])));
        Self { body: encode(&report), report, series }
    }
}

impl Ledger {
    /// Stores all or none. A report that is no later than the one stored changes nothing.
    pub fn store_reports<'a>(&mut self, reports: impl IntoIterator<Item = &'a PackedReport>) -> Result<()> {
        self.database.write(|transaction| {
            let reports = Vec::from_iter(reports);
            let mut stored = HashMap::new();
            let sql =
                "SELECT job, visit, step, id, stage, taken FROM report WHERE job = ?1 AND visit = ?2 AND step = ?3";
            transaction.each_for(sql, reports.iter().map(|packed| subject(&packed.report)), |row| {
                let subject = [row.number(0)?, row.number(1)?, row.number(2)?];
                stored.insert(subject, (row.number(3)?, (row.number(4)?, row.number(5)?)));
                Ok(())
            })?;
            let runs = rows::with_ids(transaction, reports.iter().map(|packed| packed.report.visit.job))?;
            let mut last_id = transaction.number("SELECT max(id) FROM report", &[])?.unwrap_or_default();
            let mut digests = digests::Changes::default();
            for PackedReport { report, body, series } in reports {
                let (subject @ [job, visit, step], (stage, taken)) =
                    (subject(report), (report.stage as i64, report.taken.0 as i64));
                let id = match stored.get(&subject) {
                    Some((_, age)) if *age >= (stage, taken) => continue,
                    Some(&(id, _)) => {
                        transaction.delete("report", "id", id)?;
                        series.iter().try_for_each(|_| transaction.delete("report_series", "id", id))?;
                        id
                    }
                    None => last_id + 1,
                };
                last_id = last_id.max(id);
                stored.insert(subject, (id, (stage, taken)));
                let runs = runs.get(&report.visit.job).map_or(&[][..], Vec::as_slice);
                let key = best_run(&report.visit, runs);
                let has_ended = |key: &i64| runs.iter().any(|(own, run)| own == key && run.ended_by().is_some());
                digests.refresh(key.filter(has_ended));
                transaction.insert("report", values![id, job, visit, step, key, stage, taken, &body[..]])?;
                if let Some(series) = series {
                    transaction.insert("report_series", values![id, report.taken_at().0, &series[..]])?;
                }
            }
            digests.put_off_large(transaction)?;
            digests.save(transaction)
        })
    }

    /// How many of the latest jobs whose visits began then have reports that fit no run.
    pub fn unlinked_jobs(&mut self, began: RangeInclusive<Timestamp>) -> Result<u32> {
        self.database.read(|transaction| {
            let visits = transaction.all(
                "SELECT body FROM report WHERE key IS NULL ORDER BY id DESC LIMIT 10000",
                &[],
                visit,
            )?;
            Ok(visits
                .iter()
                .filter(|visit| began.contains(&visit.began))
                .map(|visit| visit.job)
                .collect::<HashSet<_>>()
                .len() as u32)
        })
    }
}
