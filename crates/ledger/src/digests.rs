//! Keeping a digest of each run that has ended. Storing a job or a report changes them in the same transaction,
//! but for a run with very many reports, which is noted as outdated. A search then works that one out for itself.
//!
//! They are derived, so a release that changes what a digest comes to must add a migration that rebuilds them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sledger_model::{Digest, Parts, Payer, Record};

use crate::block::{self, Block, Filed};
use crate::packed::unpack;
use crate::payer::PayerIds;
use crate::sql::{Transaction, values};
use crate::{Ledger, Result, reports, rows, views};

/// Changing one run writes its whole block anew.
const BLOCK_ROWS: usize = 512;

/// Adding up more than these again for each shipment would take time by the square of their number.
const MOST_REPORTS_TO_ADD_UP_AT_ONCE: u32 = 1000;

pub const PARTS: Parts = Parts { series: false, ..Parts::ALL };

/// None until it has ended.
pub fn of_ended(record: Record, payer: &Arc<Payer>) -> Option<Digest> {
    record.job.ended_by().map(|end| sledger_slurm::digest(record, Arc::clone(payer), end))
}

/// Those of one transaction, by key.
#[derive(Default)]
pub struct Changes {
    known: BTreeMap<i64, Option<Box<Filed>>>,
    /// They become whatever the stored record and its reports come to.
    unknown: BTreeSet<i64>,
}

impl Changes {
    pub fn put(&mut self, key: i64, payer: i64, digest: Option<Digest>) {
        self.known.insert(key, digest.map(|digest| Box::new(Filed { key, payer, digest })));
    }

    pub fn remove(&mut self, key: i64) {
        self.known.insert(key, None);
    }

    pub fn refresh(&mut self, keys: impl IntoIterator<Item = i64>) {
        self.unknown.extend(keys);
    }

    pub fn put_off_large(&mut self, transaction: &Transaction) -> Result<()> {
        for key in reports::with_more_than(transaction, MOST_REPORTS_TO_ADD_UP_AT_ONCE, self.unknown.iter().copied())? {
            self.unknown.remove(&key);
            transaction.execute("INSERT INTO outdated VALUES (?1) ON CONFLICT DO NOTHING", values![key])?;
        }
        Ok(())
    }

    fn work_out(&mut self, transaction: &Transaction) -> Result<()> {
        let mut payers = PayerIds::default();
        for keys in Vec::from_iter(std::mem::take(&mut self.unknown)).chunks(BLOCK_ROWS) {
            for (key, blobs) in rows::load_all(transaction, keys.iter().copied(), PARTS)? {
                let record = unpack(&blobs)?;
                let payer = Arc::new(Payer::of(&record.job, &record.notes));
                self.put(key, payers.id(transaction, &payer)?, of_ended(record, &payer));
            }
        }
        Ok(())
    }

    pub fn save(&mut self, transaction: &Transaction) -> Result<()> {
        self.work_out(transaction)?;
        for (key, filed) in &self.known {
            views::replace(transaction, *key, filed.as_ref().map(|filed| &filed.digest))?;
        }
        while let Some(&key) = self.known.keys().next() {
            let (first, mut rows) = block_for(transaction, key)?;
            let next = transaction.number("SELECT min(first) FROM digest WHERE first > ?1", values![first])?;
            let later = next.map(|next| self.known.split_off(&next)).unwrap_or_default();
            let (changes, before) = (std::mem::replace(&mut self.known, later), rows.len());
            rows.retain(|row| !changes.contains_key(&row.key));
            let kept = rows.len();
            rows.extend(changes.into_values().flatten().map(|filed| *filed));
            // Most changes to a job that runs are none here.
            if (before, rows.len()) != (kept, kept) {
                rows.sort_by_key(|row| row.key);
                replace(transaction, first, &rows, next.is_none())?;
            }
        }
        Ok(())
    }
}

/// The last that begins no later than the key, or else the first of all.
fn block_for(transaction: &Transaction, key: i64) -> Result<(i64, Vec<Filed>)> {
    let sql = "SELECT first, body FROM digest
               WHERE first = coalesce((SELECT max(first) FROM digest WHERE first <= ?1), (SELECT min(first) FROM digest))";
    let mut stored =
        transaction.all(sql, values![key], |row| Ok((row.number(0)?, Block::read(row.bytes(1)?)?.all()?)))?;
    Ok(stored.pop().unwrap_or((key, Vec::new())))
}

fn replace(transaction: &Transaction, first: i64, rows: &[Filed], is_last: bool) -> Result<()> {
    transaction.delete("digest", "first", first)?;
    // History grows at its end, so only a block before that needs room to spare.
    let each = if is_last { BLOCK_ROWS } else { rows.len().div_ceil(rows.len().div_ceil(BLOCK_ROWS).max(1)).max(1) };
    for rows in rows.chunks(each) {
        let lives = || rows.iter().map(|row| row.digest.life());
        let (earliest, latest) = (lives().map(|life| life.start().0).min(), lives().map(|life| life.end().0).max());
        transaction.insert("digest", values![rows[0].key, earliest, latest, &block::pack(rows)[..]])?;
    }
    Ok(())
}

impl Ledger {
    /// Works out one of the digests that were put off, and tells whether there was any.
    pub fn update_digest(&mut self) -> Result<bool> {
        self.database.write(|transaction| {
            let Some(key) = transaction.number("SELECT min(key) FROM outdated", &[])? else { return Ok(false) };
            transaction.delete("outdated", "key", key)?;
            Changes { unknown: [key].into(), ..Changes::default() }.save(transaction).map(|()| true)
        })
    }
}

pub fn rebuild(transaction: &Transaction) -> Result<()> {
    transaction.script("DELETE FROM digest; DELETE FROM outdated")?;
    views::clear(transaction)?;
    let sql = format!("SELECT key FROM job WHERE key > ?1 ORDER BY key LIMIT {}", 32 * BLOCK_ROWS);
    let (mut changes, mut done) = (Changes::default(), -1);
    while let keys @ [.., last] = &transaction.numbers(&sql, values![done])?[..] {
        done = *last;
        changes.refresh(keys.iter().copied());
        changes.save(transaction)?;
    }
    Ok(())
}
