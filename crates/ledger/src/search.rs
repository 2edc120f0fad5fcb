//! Going through the digests that a query matches: the stored ones, and those of jobs that have not ended.

use std::sync::Arc;

use foldhash::HashMap;
use minicbor::Decoder;
use sledger_model::{Found, Job, NodeReport, Payer, Query, Search, Timestamp, encode};

use crate::block::{self, Block, Filed, Payers};
use crate::packed::unpack;
use crate::sql::{Transaction, values};
use crate::{Error, Ledger, Result, digests, key, payer, rows};

/// Read in one transaction. No lock is held while they are gone through.
const BLOCKS_AT_ONCE: usize = 16;

const ROWS_A_PARCEL: usize = 2048;

struct Scan<'a>(&'a Search);

impl Scan<'_> {
    /// Rises as the search goes on.
    fn place(&self, key: i64) -> i64 {
        if self.0.newest_first { -key } else { key }
    }

    /// The next one last.
    fn open_jobs(
        &self,
        transaction: &Transaction,
        payers: &Payers,
        live: &dyn Fn(&Job) -> Vec<NodeReport>,
    ) -> Result<Vec<Filed>> {
        let sql = "SELECT key, payer FROM job INDEXED BY job_by_span WHERE span = ?1 AND ended IS NULL";
        let mut wanted = HashMap::default();
        transaction.each(sql, values![key::OPEN_SPAN], |row| {
            let (key, payer) = (row.number(0)?, row.number(1)?);
            wanted.extend(payers.get(payer as usize).and_then(|known| Some((key, (payer, known.as_ref()?)))));
            Ok(())
        })?;
        let (mut open, query) = (Vec::new(), &self.0.query);
        let select = format!("{} WHERE key = ?1", rows::select(digests::PARTS, transaction.engine()));
        transaction.each_for(&select, wanted.keys().map(|key| [*key]), |row| {
            let key = row.number(rows::KEY)?;
            let ((payer, known), mut record) = (wanted[&key], unpack(&rows::blobs(row)?.map(<[u8]>::to_vec))?);
            record.reports.extend(live(&record.job));
            let digest = sledger_slurm::digest(record, Arc::clone(known), self.0.now);
            if query.wants_digest(&digest) {
                open.push(Filed { key, payer, digest });
            }
            Ok(())
        })?;
        open.sort_by_key(|filed| -self.place(filed.key));
        Ok(open)
    }

    /// Fills `bytes` with those that come after the block `done`. Returns where each ends, and its first key.
    fn next_blocks(&self, transaction: &Transaction, done: i64, bytes: &mut Vec<u8>) -> Result<Vec<(usize, i64)>> {
        let (beyond, order) = if self.0.newest_first { ("<", "DESC") } else { (">", "ASC") };
        let sql = format!(
            "SELECT first FROM digest INDEXED BY digest_by_time WHERE first {beyond} ?1 AND latest >= ?2 AND earliest < ?3
             ORDER BY first {order} LIMIT {BLOCKS_AT_ONCE}"
        );
        let window = self.0.query.window;
        let (firsts, mut blocks) =
            (transaction.numbers(&sql, values![done, window.start.0, window.end.0])?, Vec::new());
        bytes.clear();
        let select = "SELECT first, body FROM digest WHERE first = ?1";
        transaction.each_for(select, firsts.into_iter().map(|first| [first]), |row| {
            bytes.extend_from_slice(row.bytes(1)?);
            blocks.push((bytes.len(), row.number(0)?));
            Ok(())
        })?;
        Ok(blocks)
    }
}

impl Ledger {
    /// `live` gives the latest reports on a running job.
    pub fn search<E: From<Error>>(
        &mut self,
        search: &Search,
        live: &dyn Fn(&Job) -> Vec<NodeReport>,
        mut each: impl FnMut(Found) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let scan = Scan(search);
        let (payers, mut open) = self.database.read(|transaction| {
            let payers = payer::by_id(transaction, |payer| search.query.wants_payer(payer))?;
            scan.open_jobs(transaction, &payers, live).map(|open| (payers, open))
        })?;
        let (mut done, mut place, mut bytes) = (scan.place(-i64::MAX), i64::MIN, Vec::new());
        let mut is_finished = payers.iter().all(Option::is_none);
        while !is_finished {
            let blocks = self.database.read(|transaction| scan.next_blocks(transaction, done, &mut bytes))?;
            let mut start = 0;
            is_finished = blocks.len() < BLOCKS_AT_ONCE;
            for (end, first) in blocks {
                Block::read(&bytes[start..end])?.search(
                    &search.query,
                    &payers,
                    search.newest_first,
                    |key, found| {
                        while let Some(mut filed) = open.pop_if(|filed| scan.place(filed.key) <= scan.place(key)) {
                            place = scan.place(filed.key);
                            each(Found { digest: &mut filed.digest, unpack: &|_| {} })?;
                        }
                        // A job that ends meanwhile, or a block that is split, would come twice.
                        if scan.place(key) > place {
                            place = scan.place(key);
                            each(found)?;
                        }
                        std::result::Result::<(), E>::Ok(())
                    },
                )?;
                (start, done) = (end, first);
            }
        }
        open.iter_mut().rev().try_for_each(|filed| each(Found { digest: &mut filed.digest, unpack: &|_| {} }))
    }
}

/// Packs digests for sending. Each parcel brings the payers that are new, numbered so as to tell nothing of others.
#[derive(Default)]
pub struct Sender {
    numbers: HashMap<Arc<Payer>, i64>,
    last: Option<(Arc<Payer>, i64)>,
    new: Vec<Payer>,
    rows: Vec<Filed>,
}

impl Sender {
    /// Returns whether a parcel is full.
    pub fn push(&mut self, found: Found) -> bool {
        let digest = found.whole().clone();
        let again = self.last.as_ref().filter(|(last, _)| Arc::ptr_eq(last, &digest.payer)).map(|(_, number)| *number);
        let payer = again.or_else(|| self.numbers.get(&digest.payer).copied()).unwrap_or_else(|| {
            self.new.push(Payer::clone(&digest.payer));
            let number = self.numbers.len() as i64;
            *self.numbers.entry(Arc::clone(&digest.payer)).or_insert(number)
        });
        self.last = Some((Arc::clone(&digest.payer), payer));
        self.rows.push(Filed { key: 0, payer, digest });
        self.rows.len() == ROWS_A_PARCEL
    }

    pub fn write(&mut self, out: &mut Vec<u8>) {
        out.extend(encode(&std::mem::take(&mut self.new)));
        out.extend(block::pack(&self.rows));
        self.rows.clear();
    }
}

/// Unpacks what one [`Sender`] wrote.
#[derive(Default)]
pub struct Receiver(Payers);

impl Receiver {
    pub fn read<E: From<Error>>(
        &mut self,
        parcel: &[u8],
        mut each: impl FnMut(Found) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut decoder = Decoder::new(parcel);
        self.0.extend(
            decoder.decode::<Vec<Payer>>().map_err(Error::from)?.into_iter().map(|payer| Some(Arc::new(payer))),
        );
        let window = sledger_model::Window { start: Timestamp(i64::MIN), end: Timestamp(i64::MAX) };
        let all = Query { window, ..Query::default() };
        Block::read(&parcel[decoder.position()..])?.search(&all, &self.0, false, |_, found| each(found))
    }
}
