//! What is stored beside jobs: associations, reservations and the like, and the rows that an import rejected.

use std::collections::BTreeSet;

use sledger_model::{Fact, NodeStatus, Note, Query, Rejected, SiteRecord, Window, encode};

use crate::sql::{Row, Transaction, Value, values};
use crate::{Ledger, Result};

impl Ledger {
    /// Those whose `Fact::identity` names this kind.
    pub fn site_records(&mut self, kind: &str) -> Result<Vec<SiteRecord>> {
        self.select_site("kind = ?1", values![kind])
    }

    /// The reservations or events that reach into a window.
    pub fn site_records_in(&mut self, kind: &str, window: Window) -> Result<Vec<SiteRecord>> {
        self.select_site("kind = ?1 AND ended >= ?2 AND began < ?3", values![kind, window.start.0, window.end.0])
    }

    /// As a server last saved them.
    pub fn agents(&mut self) -> Result<Vec<NodeStatus>> {
        let saved = self.site_records("agent")?.into_iter();
        Ok(saved
            .filter_map(|record| if let Fact::Agent(status) = record.fact { Some(*status) } else { None })
            .collect())
    }

    /// The batch scripts of the jobs that a query matches.
    pub fn scripts(&mut self, query: &Query) -> Result<Vec<SiteRecord>> {
        let (mut wanted, mut scripts) = (BTreeSet::new(), Vec::new());
        for record in self.jobs(&Query { parts: crate::rows::NOTES, ..query.clone() }) {
            let record = record?;
            wanted.extend(record.notes.number(Note::Script).map(|id| (record.job.cluster, id)));
        }
        for (cluster, id) in wanted {
            scripts.extend(
                self.select_site(
                    "kind = 'script' AND cluster = ?1 AND name = ?2",
                    values![&*cluster, &*id.to_string()],
                )?,
            );
        }
        Ok(scripts)
    }

    fn select_site(&mut self, condition: &str, parameters: &[Value]) -> Result<Vec<SiteRecord>> {
        self.database.read(|transaction| {
            let sql = format!("SELECT body FROM site WHERE {condition} ORDER BY cluster, name");
            transaction.all(&sql, parameters, |row| Ok(minicbor::decode(row.bytes(0)?)?))
        })
    }

    /// How many rows imports have rejected, and the first `most` of them.
    pub fn rejected(&mut self, most: u32) -> Result<(u32, Vec<Rejected>)> {
        self.database.read(|transaction| {
            let count = transaction.number("SELECT count(*) FROM rejected", &[])?.unwrap_or_default();
            let rejected = |row: &Row| {
                Ok(Rejected { place: row.text(0)?.into(), cause: row.text(1)?.into(), row: row.text(2)?.into() })
            };
            Ok((
                count as u32,
                transaction.all("SELECT place, cause, content FROM rejected LIMIT ?1", values![most], rejected)?,
            ))
        })
    }
}

pub fn store(transaction: &Transaction, record: &SiteRecord) -> Result<()> {
    let (kind, name) = record.fact.identity();
    let upsert = "INSERT INTO site VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (kind, cluster, name)
                  DO UPDATE SET revision = ?4, ended = ?6, body = ?7 WHERE site.revision <= ?4 AND site.body <> ?7";
    let (began, ended) = record.fact.window().map(|window| (window.start.0, window.end.0)).unzip();
    let body = &encode(record)[..];
    transaction.execute(upsert, values![kind, &*record.cluster, &*name, record.revision as i64, began, ended, body])
}

pub fn store_rejected(transaction: &Transaction, row: &Rejected) -> Result<()> {
    let insert = "INSERT INTO rejected VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    transaction.execute(insert, values![&*row.place, &*row.cause, &*row.row])
}
