//! The table of payers. Jobs and rollups refer to it by id.

use foldhash::HashMap;
use rusqlite::{OptionalExtension, Params, Transaction, params};
use sledger_model::{Payer, Query, encode};

use crate::database::{blob, list};
use crate::{Ledger, Result};

/// Those looked up in one transaction.
#[derive(Default)]
pub struct PayerIds(HashMap<Payer, i64>);

impl PayerIds {
    /// Adds the payer if it is new.
    pub fn id(&mut self, transaction: &Transaction, payer: &Payer) -> Result<i64> {
        if let Some(id) = self.0.get(payer) {
            return Ok(*id);
        }
        let (name, body) = (&*payer.user, encode(payer));
        let mut find = transaction.prepare_cached("SELECT id FROM payer WHERE name = ?1 AND body = ?2")?;
        let id = match find.query_one(params![name, body], |row| row.get(0)).optional()? {
            Some(id) => id,
            None => transaction
                .prepare_cached("INSERT INTO payer (name, uid, body) VALUES (?1, ?2, ?3) RETURNING id")?
                .query_one(params![name, payer.uid, body], |row| row.get(0))?,
        };
        self.0.insert(payer.clone(), id);
        Ok(id)
    }
}

pub fn select(transaction: &Transaction, condition: &str, parameters: impl Params) -> Result<Vec<(i64, Payer)>> {
    let mut statement = transaction.prepare_cached(&format!("SELECT id, body FROM payer WHERE {condition}"))?;
    statement.query_and_then(parameters, |row| Ok((row.get(0)?, minicbor::decode(blob(row, 1)?)?)))?.collect()
}

/// None if the query wants them all.
pub fn wanted(transaction: &Transaction, query: &Query) -> Result<Option<Vec<i64>>> {
    if !query.picks_payers() {
        return Ok(None);
    }
    let mut payers = if query.users.is_empty() { select(transaction, "true", [])? } else { Vec::new() };
    for user in &query.users {
        payers.extend(select(transaction, "name = ?1 OR uid = ?2", (user.name.as_deref(), user.uid))?);
    }
    Ok(Some(payers.into_iter().filter(|(_, payer)| query.wants_payer(payer)).map(|(id, _)| id).collect()))
}

/// That a job has one of these.
pub fn condition(ids: Option<&[i64]>) -> String {
    ids.map_or("1".to_owned(), |ids| format!("payer IN ({})", list(ids.iter().copied())))
}

impl Ledger {
    pub fn knows_user(&mut self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM payer WHERE name = ?1 UNION ALL SELECT 1 FROM site WHERE kind = 'user' AND cluster = '' AND name = ?1";
        self.database.read(|transaction| Ok(transaction.prepare(sql)?.exists([name])?))
    }
}
