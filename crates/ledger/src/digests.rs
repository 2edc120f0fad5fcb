//! Keeping a digest of each run that has ended. Storing a job or a report changes them in the same transaction.
//!
//! They are derived, so a release that changes what a digest comes to must add a migration that rebuilds them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rusqlite::{OptionalExtension, Transaction, params};
use sledger_model::{Digest, Parts, Payer, Record};

use crate::block::{self, Block, Filed};
use crate::database::numbers;
use crate::packed::unpack;
use crate::payer::PayerIds;
use crate::{Result, rows};

/// Changing one run writes its whole block anew.
const BLOCK_ROWS: usize = 512;

pub const PARTS: Parts = Parts { series: false, ..Parts::ALL };

/// None until it has ended.
pub fn of_ended(record: Record, payer: &Arc<Payer>) -> Option<Digest> {
    record.job.ended_by().map(|end| sledger_slurm::digest(record, Arc::clone(payer), end))
}

enum Change {
    To(Option<Box<Filed>>),
    /// To whatever the stored record and its reports come to.
    Unknown,
}

/// Those of one transaction, by key.
#[derive(Default)]
pub struct Changes(BTreeMap<i64, Change>);

impl Changes {
    pub fn put(&mut self, key: i64, payer: i64, digest: Option<Digest>) {
        self.0.insert(key, Change::To(digest.map(|digest| Box::new(Filed { key, payer, digest }))));
    }

    pub fn remove(&mut self, key: i64) {
        self.0.insert(key, Change::To(None));
    }

    pub fn refresh(&mut self, keys: impl IntoIterator<Item = i64>) {
        self.0.extend(keys.into_iter().map(|key| (key, Change::Unknown)));
    }

    pub fn save(&mut self, transaction: &Transaction) -> Result<()> {
        let mut payers = PayerIds::default();
        while let Some(&key) = self.0.keys().next() {
            let (first, mut rows) = block_for(transaction, key)?;
            let next =
                numbers(transaction, "SELECT first FROM digest WHERE first > ?1 ORDER BY first LIMIT 1", [first])?;
            let later = next.first().map(|next| self.0.split_off(next)).unwrap_or_default();
            let (changes, before) = (std::mem::replace(&mut self.0, later), rows.len());
            rows.retain(|row| !changes.contains_key(&row.key));
            let kept = rows.len();
            for (key, change) in changes {
                rows.extend(match change {
                    Change::To(filed) => filed.map(|filed| *filed),
                    Change::Unknown => work_out(transaction, key, &mut payers)?,
                });
            }
            // Most changes to a job that runs are none here.
            if (before, rows.len()) != (kept, kept) {
                rows.sort_by_key(|row| row.key);
                replace(transaction, first, &rows, next.is_empty())?;
            }
        }
        Ok(())
    }
}

/// The last that begins no later than the key, or else the first of all.
fn block_for(transaction: &Transaction, key: i64) -> Result<(i64, Vec<Filed>)> {
    let sql = "SELECT first, body FROM digest
               WHERE first = coalesce((SELECT max(first) FROM digest WHERE first <= ?1), (SELECT min(first) FROM digest))";
    let stored: Option<(i64, Vec<u8>)> =
        transaction.prepare_cached(sql)?.query_one([key], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
    stored.map_or(Ok((key, Vec::new())), |(first, body)| Ok((first, Block::read(&body)?.all()?)))
}

fn replace(transaction: &Transaction, first: i64, rows: &[Filed], is_last: bool) -> Result<()> {
    transaction.prepare_cached("DELETE FROM digest WHERE first = ?1")?.execute([first])?;
    // History grows at its end, so only a block before that needs room to spare.
    let each = if is_last { BLOCK_ROWS } else { rows.len().div_ceil(rows.len().div_ceil(BLOCK_ROWS).max(1)).max(1) };
    for rows in rows.chunks(each) {
        let lives = || rows.iter().map(|row| row.digest.life());
        let (earliest, latest) = (lives().map(|life| life.start().0).min(), lives().map(|life| life.end().0).max());
        let mut insert = transaction.prepare_cached("INSERT INTO digest VALUES (?1, ?2, ?3, ?4)")?;
        insert.execute(params![rows[0].key, earliest, latest, block::pack(rows)])?;
    }
    Ok(())
}

fn work_out(transaction: &Transaction, key: i64, payers: &mut PayerIds) -> Result<Option<Filed>> {
    let record = unpack(&rows::load(transaction, key, PARTS)?)?;
    let payer = Arc::new(Payer::of(&record.job, &record.notes));
    let id = payers.id(transaction, &payer)?;
    Ok(of_ended(record, &payer).map(|digest| Filed { key, payer: id, digest }))
}

pub fn rebuild(transaction: &Transaction) -> Result<()> {
    transaction.execute("DELETE FROM digest", [])?;
    let sql = format!("SELECT key FROM job WHERE key > ?1 ORDER BY key LIMIT {}", 32 * BLOCK_ROWS);
    let (mut changes, mut done) = (Changes::default(), -1);
    while let keys @ [.., last] = &numbers(transaction, &sql, [done])?[..] {
        done = *last;
        changes.refresh(keys.iter().copied());
        changes.save(transaction)?;
    }
    Ok(())
}
