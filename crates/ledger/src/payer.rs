//! The table of payers. Jobs and rollups refer to it by id.

use std::sync::Arc;

use foldhash::HashMap;
use sledger_model::{Payer, Query, encode};

use crate::block::Payers;
use crate::sql::{Engine, Row, Transaction, Value, is_in, values};
use crate::{Ledger, Result};

/// About how many payers can be read in the time of a round trip.
const ROWS_A_TRIP: usize = 100;

/// Those looked up in one transaction.
#[derive(Default)]
pub struct PayerIds {
    known: HashMap<Payer, i64>,
    highest: Option<i64>,
    knows_all: bool,
}

impl PayerIds {
    /// Adds the payer if it is new.
    pub fn id(&mut self, transaction: &Transaction, payer: &Payer) -> Result<i64> {
        if let Some(id) = self.known.get(payer) {
            return Ok(*id);
        }
        let is_remote = transaction.engine() == Engine::Postgres;
        if is_remote && !self.knows_all && self.known.len() * ROWS_A_TRIP > self.highest(transaction)? as usize {
            self.known.extend(select(transaction, "true", &[])?.into_iter().map(|(id, payer)| (payer, id)));
            self.knows_all = true;
            return self.id(transaction, payer);
        }
        let (name, body) = (&*payer.user, &encode(payer)[..]);
        let find = || transaction.number("SELECT id FROM payer WHERE name = ?1 AND body = ?2", values![name, body]);
        let id = match if self.knows_all { None } else { find()? } {
            Some(id) => id,
            None => {
                let id = self.highest(transaction)? + 1;
                transaction.insert("payer", values![id, name, payer.uid, body])?;
                *self.highest.insert(id)
            }
        };
        self.known.insert(payer.clone(), id);
        Ok(id)
    }

    fn highest(&mut self, transaction: &Transaction) -> Result<i64> {
        let highest = self.highest.map_or_else(|| highest_id(transaction), Ok)?;
        Ok(*self.highest.insert(highest))
    }
}

pub fn highest_id(transaction: &Transaction) -> Result<i64> {
    Ok(transaction.number("SELECT max(id) FROM payer", &[])?.unwrap_or_default())
}

fn unpack(row: &Row) -> Result<(i64, Payer)> {
    Ok((row.number(0)?, minicbor::decode(row.bytes(1)?)?))
}

fn select(transaction: &Transaction, condition: &str, parameters: &[Value]) -> Result<Vec<(i64, Payer)>> {
    transaction.all(&format!("SELECT id, body FROM payer WHERE {condition}"), parameters, unpack)
}

pub fn with_ids(transaction: &Transaction, ids: impl IntoIterator<Item = i64>) -> Result<Vec<(i64, Payer)>> {
    transaction.all_for("SELECT id, body FROM payer WHERE id = ?1", ids.into_iter().map(|id| [id]), unpack)
}

pub fn by_id(transaction: &Transaction, is_wanted: impl Fn(&Payer) -> bool) -> Result<Payers> {
    let mut payers = Payers::new();
    for (id, payer) in select(transaction, "true ORDER BY id", &[])? {
        payers.resize(id as usize, None);
        payers.push(is_wanted(&payer).then(|| Arc::new(payer)));
    }
    Ok(payers)
}

/// None if the query wants them all.
pub fn wanted(transaction: &Transaction, query: &Query) -> Result<Option<Vec<i64>>> {
    if !query.picks_payers() {
        return Ok(None);
    }
    let mut payers = if query.users.is_empty() { select(transaction, "true", &[])? } else { Vec::new() };
    for name in query.users.iter().filter_map(|user| user.name.as_deref()) {
        payers.extend(select(transaction, "name = ?1", values![name])?);
    }
    let uids = query.users.iter().filter_map(|user| Some([user.uid?.into()]));
    payers.extend(transaction.all_for("SELECT id, body FROM payer WHERE uid = ?1", uids, unpack)?);
    let mut ids: Vec<_> = payers.into_iter().filter(|(_, payer)| query.wants_payer(payer)).map(|(id, _)| id).collect();
    ids.sort_unstable();
    ids.dedup();
    Ok(Some(ids))
}

/// That `column` has one of these.
pub fn condition(column: &str, ids: Option<&[i64]>) -> String {
    ids.map_or("true".to_owned(), |ids| is_in(column, ids.iter().copied()))
}

impl Ledger {
    pub fn knows_user(&mut self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM payer WHERE name = ?1
                   UNION ALL SELECT 1 FROM site WHERE kind = 'user' AND cluster = '' AND name = ?1 LIMIT 1";
        self.database.read(|transaction| Ok(transaction.number(sql, values![name])?.is_some()))
    }
}
