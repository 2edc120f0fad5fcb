//! Copies of the ledger, and forgetting what is older than a site wants to keep.

use std::path::Path;

use sledger_model::{Payer, Sign, Timestamp};

use crate::database::numbers;
use crate::packed::unpack;
use crate::payer::PayerIds;
use crate::rollup::Changes;
use crate::{Ledger, Result, digests, key, rows};

/// In one transaction, so that ingest never waits long.
const ROWS_AT_ONCE: usize = 2000;

impl Ledger {
    /// As of one moment. The file must be empty, or not exist.
    pub fn copy_to(&mut self, path: &Path) -> Result<()> {
        self.database.outside_transaction(|connection| {
            Ok(connection.execute("VACUUM INTO CAST(?1 AS TEXT)", [path.as_os_str().as_encoded_bytes()]).map(drop)?)
        })
    }

    /// Deletes some of the series that ended before then, and tells whether there may be more.
    pub fn forget_series(&mut self, before: Timestamp) -> Result<bool> {
        self.database.write(|transaction| {
            // Ids rise with time, so the old ones are among the first.
            let of_agents = format!(
                "DELETE FROM report_series WHERE time < ?1 AND id IN (SELECT id FROM report_series ORDER BY id LIMIT {ROWS_AT_ONCE})"
            );
            let of_run = format!(
                "DELETE FROM series WHERE key IN (SELECT key FROM series JOIN job USING (key)
                 WHERE series.key < ?2 AND ended < ?1 LIMIT {ROWS_AT_ONCE})"
            );
            let deleted = transaction.execute(&of_agents, [before.0])?
                + transaction.execute(&of_run, [before.0, *key::of_second(before).start()])?;
            Ok(deleted > 0)
        })
    }

    /// Deletes some of the jobs that ended before then, with their part of the sums, and tells whether there may be more.
    pub fn forget_jobs(&mut self, before: Timestamp) -> Result<bool> {
        self.database.write(|transaction| {
            let sql = format!("SELECT key FROM job WHERE key < ?2 AND ended < ?1 LIMIT {ROWS_AT_ONCE}");
            let keys = numbers(transaction, &sql, [before.0, *key::of_second(before).start()])?;
            let (mut payers, mut rollup) = (PayerIds::default(), Changes::default());
            let mut digests = digests::Changes::default();
            for &key in &keys {
                digests.remove(key);
                let record = unpack(&rows::load_stored(transaction, key, rows::NOTES)?)?;
                let payer = Payer::of(&record.job, &record.notes);
                rollup.count(transaction, &record.job, payers.id(transaction, &payer)?, &payer, Sign::Minus)?;
                rows::delete(transaction, key)?;
                let series = "DELETE FROM report_series WHERE id IN (SELECT id FROM report WHERE key = ?1)";
                for sql in [series, "DELETE FROM report WHERE key = ?1"] {
                    transaction.prepare_cached(sql)?.execute([key])?;
                }
            }
            rollup.save(transaction)?;
            digests.save(transaction)?;
            Ok(!keys.is_empty())
        })
    }
}
