//! What is stored beside jobs: associations, reservations and the like, and the rows that an import rejected.

use rusqlite::{Transaction, params};
use sledger_model::{Rejected, SiteRecord, encode};

use crate::Result;

pub fn store(transaction: &Transaction, record: &SiteRecord) -> Result<()> {
    let (kind, name) = record.fact.identity();
    let mut upsert = transaction.prepare_cached(
        "INSERT INTO site VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (kind, cluster, name)
         DO UPDATE SET revision = ?4, body = ?5 WHERE site.revision <= ?4 AND site.body <> ?5",
    )?;
    upsert.execute(params![kind, &*record.cluster, name, record.revision as i64, encode(record)])?;
    Ok(())
}

pub fn store_rejected(transaction: &Transaction, row: &Rejected) -> Result<()> {
    let mut insert = transaction.prepare_cached("INSERT INTO rejected VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING")?;
    insert.execute([&row.place, &row.cause, &row.row])?;
    Ok(())
}
