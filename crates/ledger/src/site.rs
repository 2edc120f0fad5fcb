//! What is stored beside jobs: associations, reservations and the like, and the rows that an import rejected.

use rusqlite::{Params, Transaction, params};
use sledger_model::{Rejected, SiteRecord, Window, encode};

use crate::database::blob;
use crate::{Ledger, Result};

impl Ledger {
    /// Those whose `Fact::identity` names this kind.
    pub fn site_records(&mut self, kind: &str) -> Result<Vec<SiteRecord>> {
        self.select_site("kind = ?1", [kind])
    }

    /// The reservations or events that reach into a window.
    pub fn site_records_in(&mut self, kind: &str, window: Window) -> Result<Vec<SiteRecord>> {
        self.select_site("kind = ?1 AND ended >= ?2 AND began < ?3", (kind, window.start.0, window.end.0))
    }

    /// The one with this `Fact::identity`.
    pub fn site_record(&mut self, kind: &str, cluster: &str, name: &str) -> Result<Option<SiteRecord>> {
        Ok(self.select_site("kind = ?1 AND cluster = ?2 AND name = ?3", [kind, cluster, name])?.pop())
    }

    fn select_site(&mut self, condition: &str, parameters: impl Params) -> Result<Vec<SiteRecord>> {
        self.database.read(|transaction| {
            let sql = format!("SELECT body FROM site WHERE {condition} ORDER BY cluster, name");
            let mut statement = transaction.prepare_cached(&sql)?;
            statement.query_and_then(parameters, |row| Ok(minicbor::decode(blob(row, 0)?)?))?.collect()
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
        "INSERT INTO site VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (kind, cluster, name)
         DO UPDATE SET revision = ?4, ended = ?6, body = ?7 WHERE site.revision <= ?4 AND site.body <> ?7",
    )?;
    let (began, ended) = record.fact.window().map(|window| (window.start.0, window.end.0)).unzip();
    upsert.execute(params![kind, &*record.cluster, name, record.revision as i64, began, ended, encode(record)])?;
    Ok(())
}

pub fn store_rejected(transaction: &Transaction, row: &Rejected) -> Result<()> {
    let mut insert = transaction.prepare_cached("INSERT INTO rejected VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING")?;
    insert.execute([&row.place, &row.cause, &row.row])?;
    Ok(())
}
