//! What is stored beside jobs: associations, reservations and the like, and the rows that an import rejected.

use rusqlite::{Transaction, params};
use sledger_model::{Rejected, SiteRecord, encode};

use crate::{Ledger, Result};

impl Ledger {
    /// Those whose `Fact::identity` names this kind.
    pub fn site_records(&mut self, kind: &str) -> Result<Vec<SiteRecord>> {
        self.database.read(|transaction| {
            let mut statement = transaction.prepare("SELECT body FROM site WHERE kind = ?1 ORDER BY cluster, name")?;
            statement
                .query_map([kind], |row| row.get::<_, Vec<u8>>(0))?
                .map(|body| Ok(minicbor::decode(&body?)?))
                .collect()
        })
    }

    /// How many rows imports have rejected, and the first `most` of them.
    pub fn rejected(&mut self, most: u32) -> Result<(u32, Vec<Rejected>)> {
        self.database.read(|transaction| {
            let count = transaction.query_one("SELECT count(*) FROM rejected", [], |row| row.get(0))?;
            let mut statement = transaction.prepare("SELECT place, cause, content FROM rejected LIMIT ?1")?;
            let rows = statement
                .query_map([most], |row| Ok(Rejected { place: row.get(0)?, cause: row.get(1)?, row: row.get(2)? }))?;
            Ok((count, rows.collect::<rusqlite::Result<_>>()?))
        })
    }
}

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
