//! Forgetting what is older than a site wants to keep.

use sledger_model::{Payer, Sign, Timestamp};

use crate::packed::unpack;
use crate::payer::PayerIds;
use crate::rollup::Changes;
use crate::sql::{is_in, values};
use crate::{Ledger, Result, digests, key, rows};

/// In one transaction, so that ingest never waits long.
const ROWS_AT_ONCE: usize = 2000;

impl Ledger {
    /// Deletes some of the series that ended before then, and tells whether there may be more.
    pub fn forget_series(&mut self, before: Timestamp) -> Result<bool> {
        self.database.write(|transaction| {
            // Ids rise with time, so the old ones are among the first.
            let of_agents = format!(
                "DELETE FROM report_series WHERE time < ?1 AND id IN (SELECT id FROM report_series ORDER BY id LIMIT {ROWS_AT_ONCE})
                 RETURNING 1"
            );
            let of_run = format!(
                "DELETE FROM series WHERE key IN (SELECT key FROM series JOIN job USING (key)
                 WHERE series.key < ?2 AND ended < ?1 LIMIT {ROWS_AT_ONCE})
                 RETURNING 1"
            );
            let of_agents = transaction.numbers(&of_agents, values![before.0])?;
            let of_run = transaction.numbers(&of_run, values![before.0, *key::of_second(before).start()])?;
            Ok(!of_agents.is_empty() || !of_run.is_empty())
        })
    }

    /// Deletes some of the jobs that ended before then, with their part of the sums, and tells whether there may be more.
    pub fn forget_jobs(&mut self, before: Timestamp) -> Result<bool> {
        self.database.write(|transaction| {
            let sql = format!("SELECT key FROM job WHERE key < ?2 AND +ended < ?1 LIMIT {ROWS_AT_ONCE}");
            let keys = transaction.numbers(&sql, values![before.0, *key::of_second(before).start()])?;
            let (mut payers, mut rollup) = (PayerIds::default(), Changes::default());
            let mut digests = digests::Changes::default();
            for (key, blobs) in rows::load_stored(transaction, keys.iter().copied(), rows::NOTES)? {
                digests.remove(key);
                let record = unpack(&blobs)?;
                let payer = Payer::of(&record.job, &record.notes);
                rollup.count(transaction, &record.job, payers.id(transaction, &payer)?, &payer, Sign::Minus)?;
                rows::delete(transaction, key)?;
            }
            let reports = format!("FROM report WHERE {}", is_in("key", keys.iter().copied()));
            transaction
                .script(&format!("DELETE FROM report_series WHERE id IN (SELECT id {reports}); DELETE {reports}"))?;
            rollup.save(transaction)?;
            digests.save(transaction)?;
            Ok(!keys.is_empty())
        })
    }
}
