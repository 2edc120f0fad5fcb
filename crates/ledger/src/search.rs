//! Going through the digests that a query matches: the stored ones, and those of jobs that have not ended or
//! whose stored one is outdated.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use foldhash::HashMap;
use sledger_model::{Found, Job, NodeReport, Search};

use crate::block::{Block, Filed, Payers};
use crate::database::Database;
use crate::packed::unpack;
use crate::sql::{Transaction, values};
use crate::{Error, Ledger, Result, digests, key, payer, rows};

/// Read in one transaction. No lock is held while they are gone through.
const BLOCKS_AT_ONCE: usize = 16;

/// How many may work on one answer. A login node's cores are everyone's.
pub fn threads_for_an_answer() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(4)
}

/// Rises as the search goes on.
fn place(search: &Search, key: i64) -> i64 {
    if search.newest_first { -key } else { key }
}

/// The next one last.
fn open_jobs(
    search: &Search,
    transaction: &Transaction,
    payers: &Payers,
    live: &dyn Fn(&Job) -> Vec<NodeReport>,
) -> Result<Vec<Filed>> {
    let sql = "SELECT key, payer FROM job INDEXED BY job_by_span WHERE span = ?1 AND ended IS NULL
               UNION ALL SELECT key, payer FROM job WHERE key IN (SELECT key FROM outdated)";
    let mut wanted = HashMap::default();
    transaction.each(sql, values![key::OPEN_SPAN], |row| {
        let (key, payer) = (row.number(0)?, row.number(1)?);
        wanted.extend(payers.get(payer as usize).and_then(|known| Some((key, (payer, known.as_ref()?)))));
        Ok(())
    })?;
    let (mut open, query) = (Vec::new(), &search.query);
    let select = format!("{} WHERE key = ?1", rows::select(digests::PARTS, transaction.engine()));
    transaction.each_for(&select, wanted.keys().map(|key| [*key]), |row| {
        let key = row.number(rows::KEY)?;
        let ((payer, known), mut record) = (wanted[&key], unpack(&rows::blobs(row)?.map(<[u8]>::to_vec))?);
        record.reports.extend(live(&record.job));
        let digest = sledger_slurm::digest(record, Arc::clone(known), search.now);
        if query.wants_digest(&digest) {
            open.push(Filed { key, payer, digest });
        }
        Ok(())
    })?;
    open.sort_by_key(|filed| -place(search, filed.key));
    Ok(open)
}

/// A part of the history, still packed, so that another thread can go through it.
#[derive(Default)]
struct Stretch {
    blocks: Vec<Vec<u8>>,
    /// The next one last.
    open: Vec<Filed>,
    /// The place at which the stretch before ended. A block that has been split since brings some of its rows again.
    after: i64,
}

impl Stretch {
    fn each<E: From<Error>>(
        self,
        search: &Search,
        payers: &mut Payers,
        mut each: impl FnMut(Found) -> Outcome<E>,
    ) -> Outcome<E> {
        let Self { blocks, mut open, mut after } = self;
        for block in &blocks {
            Block::read(block)?.search(&search.query, payers, search.newest_first, |key, found| {
                // One that is outdated, or has ended meanwhile, is in the block too.
                while let Some(mut filed) = open.pop_if(|filed| place(search, filed.key) <= place(search, key)) {
                    after = place(search, filed.key);
                    each(Found { digest: &mut filed.digest, unpack: &|_| {} })?;
                }
                if place(search, key) > after { each(found) } else { Ok(()) }
            })?;
        }
        open.iter_mut().rev().try_for_each(|filed| each(Found { digest: &mut filed.digest, unpack: &|_| {} }))
    }
}

type Outcome<E> = std::result::Result<(), E>;

struct Scan<'a> {
    search: &'a Search,
    database: &'a mut Database,
    open: Vec<Filed>,
    /// The first key of the last block that was read, and the place at which that block ended.
    done: i64,
    after: i64,
    is_finished: bool,
}

impl<'a> Scan<'a> {
    fn new(
        database: &'a mut Database,
        search: &'a Search,
        live: &dyn Fn(&Job) -> Vec<NodeReport>,
    ) -> Result<(Self, Payers)> {
        let (payers, open) = database.read(|transaction| {
            let payers = payer::by_id(transaction, |payer| search.query.wants_payer(payer))?;
            open_jobs(search, transaction, &payers, live).map(|open| (payers, open))
        })?;
        let is_finished = payers.iter().all(Option::is_none);
        Ok((Self { search, database, open, done: place(search, -i64::MAX), after: i64::MIN, is_finished }, payers))
    }

    fn next(&mut self) -> Result<Option<Stretch>> {
        if self.is_finished {
            return Ok(None);
        }
        let (search, mut stretch) = (self.search, Stretch { after: self.after, ..Stretch::default() });
        let (beyond, order) = if search.newest_first { ("<", "DESC") } else { (">", "ASC") };
        let sql = format!(
            "SELECT first FROM digest INDEXED BY digest_by_time WHERE first {beyond} ?1 AND latest >= ?2 AND earliest < ?3
             ORDER BY first {order} LIMIT {BLOCKS_AT_ONCE}"
        );
        stretch.blocks = self.database.read(|transaction| {
            let (window, mut blocks) = (search.query.window, Vec::new());
            let firsts = transaction.numbers(&sql, values![self.done, window.start.0, window.end.0])?;
            transaction.each_for(
                "SELECT body FROM digest WHERE first = ?1",
                firsts.into_iter().map(|first| [first]),
                |row| {
                    blocks.push(row.bytes(0)?.to_vec());
                    Ok(())
                },
            )?;
            Ok(blocks)
        })?;
        self.is_finished = stretch.blocks.len() < BLOCKS_AT_ONCE;
        if let Some(last) = stretch.blocks.last() {
            let (first, last) = Block::read(last)?.keys().into_inner();
            (self.done, self.after) = (first, place(search, first).max(place(search, last)));
        }
        let later = self.open.partition_point(|filed| !self.is_finished && place(search, filed.key) > self.after);
        stretch.open = self.open.split_off(later);
        Ok(Some(stretch))
    }
}

impl Ledger {
    /// `live` gives the latest reports on a running job.
    pub fn search<E: From<Error>>(
        &mut self,
        search: &Search,
        live: &dyn Fn(&Job) -> Vec<NodeReport>,
        mut each: impl FnMut(Found) -> Outcome<E>,
    ) -> Outcome<E> {
        let (mut scan, mut payers) = Scan::new(&mut self.database, search, live)?;
        while let Some(stretch) = scan.next()? {
            stretch.each(search, &mut payers, &mut each)?;
        }
        Ok(())
    }

    /// The same on several threads, each of which adds to its own copy of `empty`. They take the history in turn, so
    /// that the same question gives the same sums.
    pub fn sum<T: Clone + Send, E: From<Error> + Send>(
        &mut self,
        search: &Search,
        live: &dyn Fn(&Job) -> Vec<NodeReport>,
        empty: &T,
        add: impl Fn(&mut T, Found) -> Outcome<E> + Sync,
    ) -> std::result::Result<Vec<T>, E> {
        let ((mut scan, mut payers), mut own, add) =
            (Scan::new(&mut self.database, search, live)?, empty.clone(), &add);
        let threads = std::cell::LazyCell::new(threads_for_an_answer);
        std::thread::scope(|scope| {
            let (mut helpers, mut turn) = (Vec::new(), 0);
            while let Some(stretch) = scan.next()? {
                if turn > helpers.len() {
                    let ((sender, stretches), mut sum) = (sync_channel::<Stretch>(2), empty.clone());
                    // Threads that shared payers would contend for their counts.
                    let mut payers = payers.iter().map(|payer| payer.as_deref().cloned().map(Arc::new)).collect();
                    let work = move || {
                        let done = stretches
                            .iter()
                            .try_for_each(|stretch| stretch.each(search, &mut payers, |found| add(&mut sum, found)));
                        done.map(|()| sum)
                    };
                    // At a limit on processes, fewer threads do the work.
                    helpers.extend(
                        std::thread::Builder::new().spawn_scoped(scope, work).ok().map(|thread| (sender, thread)),
                    );
                }
                match turn.checked_sub(1).and_then(|helper| helpers.get(helper)) {
                    // Joining it tells why it has stopped.
                    Some((sender, _)) => scan.is_finished |= sender.send(stretch).is_err(),
                    None => stretch.each(search, &mut payers, |found| add(&mut own, found))?,
                }
                turn = if scan.is_finished { 0 } else { (turn + 1) % *threads };
            }
            let threads: Vec<_> = helpers.into_iter().map(|(_, thread)| thread).collect();
            [Ok(own)]
                .into_iter()
                .chain(threads.into_iter().map(|thread| thread.join().expect("a panic ends the program")))
                .collect()
        })
    }
}
