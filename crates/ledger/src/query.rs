//! Finding jobs, a page at a time. A `Plan` narrows the search, and `Query::matches` decides.

use std::ops::ControlFlow;

use sledger_model::{Job, Parts, Query, Record, State};

use crate::packed::{unpack, unpack_job, unpack_part};
use crate::page::Page;
use crate::plan::Plan;
use crate::rows::NOTES;
use crate::sql::{Engine, Row, Transaction, values};
use crate::{Ledger, Result, key, payer, rows};

/// Bytes read in one transaction. Between pages no lock is held, so a slow consumer holds up nobody.
const PAGE: usize = 48 << 10;

/// Each transaction takes three round trips or more.
const PAGE_OF_POSTGRES: usize = 384 << 10;

/// A page goes on to the end of a second, so that it can be sorted, unless that takes more than so many pages.
const LARGEST_PAGE: usize = 8;

const KEYS_AT_ONCE: usize = 512;

/// `Job::listing_order`, within one second.
const LISTING_ORDER: &str = "CASE WHEN member < 0 THEN 0 ELSE coalesce(parent, 0) END,
    CASE WHEN member >= 0 THEN member ELSE 4294967295 END, id NULLS FIRST, key";

impl Ledger {
    /// The matching jobs, in listing order, each with all its steps.
    pub fn jobs<'a>(&'a mut self, query: &'a Query) -> impl Iterator<Item = Result<Record>> {
        Page::records(self.pages(query))
    }

    /// The same, in parts that are still packed and that other threads can unpack.
    pub fn pages<'a>(&'a mut self, query: &'a Query) -> impl Iterator<Item = Result<Page<'a>>> + Send {
        let (mut reader, mut is_finished) = (None, false);
        std::iter::from_fn(move || {
            if std::mem::replace(&mut is_finished, true) {
                return None;
            }
            Some(self.database.read(|transaction| {
                let reader = match &mut reader {
                    Some(reader) => reader,
                    unplanned => unplanned.insert(Reader::new(transaction, query)?),
                };
                let page = reader.read_page(transaction)?;
                is_finished = reader.is_finished();
                Ok(page)
            }))
        })
    }

    /// The job submitted last of those that `query` matches.
    pub fn latest(&mut self, query: &Query) -> Result<Option<Record>> {
        self.database.read(|transaction| {
            let condition = payer::condition("payer", payer::wanted(transaction, query)?.as_deref());
            let (mut latest, mut before, mut most) = (None::<(i64, Job)>, i64::MAX, 8);
            let sql = format!("SELECT key FROM job WHERE {condition} AND key < ?1 ORDER BY key DESC LIMIT ?2");
            'search: while let keys @ [.., last] = &transaction.numbers(&sql, values![before, most])?[..] {
                for (key, blobs) in rows::load_all(transaction, keys.iter().copied(), NOTES)? {
                    let Record { job, notes, .. } = unpack(&blobs)?;
                    match &latest {
                        Some((best, _)) if key::second(*best) != key::second(key) => break 'search,
                        Some((_, best)) if best.id > job.id => {}
                        _ if query.matches(&job, &notes) => latest = Some((key, job)),
                        _ => {}
                    }
                }
                (before, most) = (*last, (most * 4).min(1_i64 << 14));
            }
            latest.map(|(key, _)| unpack(&rows::load(transaction, key, query.parts)?)).transpose()
        })
    }
}

impl Page<'_> {
    fn take(&mut self, transaction: &Transaction, row: &Row) -> Result<()> {
        let (key, blobs) = (row.number(rows::KEY)?, rows::blobs(row)?);
        if self.query.every_run || row.number(rows::SUPERSEDED)? == 0 || !self.is_hidden(transaction, key, blobs[0])? {
            self.push(key, row.number(rows::IS_OPEN)? != 0, blobs);
        }
        Ok(())
    }

    /// Whether a later run of the job matches too.
    fn is_hidden(&self, transaction: &Transaction, key: i64, job: &[u8]) -> Result<bool> {
        let job = unpack_job(job)?;
        if job.progress.state == Some(State::Resizing) {
            return Ok(false);
        }
        for (later, run) in &rows::runs(transaction, &job, key + 1, true)? {
            let notes = self.query.reads_notes().then(|| rows::load(transaction, *later, NOTES)).transpose()?;
            if self.query.matches(run, &unpack_part(&notes.unwrap_or_default()[1])?) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

struct Reader<'a> {
    query: &'a Query,
    plan: Plan,
    /// For a few keys, and for many. SQLite builds a condition's lists anew each time, which only many repay.
    sql: [String; 2],
    /// The keys left of a second with too many jobs for a page, the next one last.
    crowd: Vec<i64>,
    page_bytes: usize,
    /// How many rows have been read, and their bytes.
    read: (usize, usize),
}

impl<'a> Reader<'a> {
    fn new(transaction: &Transaction, query: &'a Query) -> Result<Self> {
        let plan = Plan::new(transaction, query)?;
        let select = rows::select(
            Parts { notes: query.parts.notes || query.reads_notes(), ..query.parts },
            transaction.engine(),
        );
        let sql = ["true", &plan.condition]
            .map(|condition| format!("{select} WHERE key BETWEEN ?1 AND ?2 AND {condition} ORDER BY key"));
        let page_bytes = if transaction.engine() == Engine::Sqlite { PAGE } else { PAGE_OF_POSTGRES };
        Ok(Self { query, plan, sql, crowd: Vec::new(), page_bytes, read: (1, 2048) })
    }

    fn is_finished(&self) -> bool {
        self.plan.is_finished() && self.crowd.is_empty()
    }

    fn read_page(&mut self, transaction: &Transaction) -> Result<Page<'a>> {
        let mut page = Page { query: self.query, bytes: Vec::with_capacity(self.page_bytes * 5 / 4), rows: Vec::new() };
        while !self.crowd.is_empty() && page.bytes.len() < self.page_bytes {
            self.read_crowd(transaction, &mut page)?;
        }
        while self.crowd.is_empty() && self.read_ranges(transaction, &mut page)? {}
        Ok(page)
    }

    fn read_crowd(&mut self, transaction: &Transaction, page: &mut Page) -> Result<()> {
        let bounds: Vec<_> = self.crowd.iter().rev().take(KEYS_AT_ONCE).flat_map(|key| [*key; 2]).collect();
        let mut last = bounds[bounds.len() - 1];
        transaction.visit_for(&self.sql[0], &bounds, 2, None, &mut |row| {
            page.take(transaction, row)?;
            if page.bytes.len() < self.page_bytes {
                return Ok(ControlFlow::Continue(()));
            }
            last = row.number(rows::KEY)?;
            Ok(ControlFlow::Break(()))
        })?;
        while self.crowd.pop().is_some_and(|key| key != last) {}
        Ok(())
    }

    /// Returns whether the page may take more.
    fn read_ranges(&mut self, transaction: &Transaction, page: &mut Page) -> Result<bool> {
        let Some(ranges) = self.plan.next_ranges(transaction)? else { return Ok(false) };
        let sql = &self.sql[usize::from(!key::is_in_one_second(&ranges[0]))];
        let bounds: Vec<_> = ranges.iter().flat_map(|range| [*range.start(), *range.end()]).collect();
        // PostgreSQL sends all that is asked for, so ask for little more than fills the page.
        let (before, (rows_so_far, bytes_so_far)) = (page.bytes.len(), self.read);
        let most = 64 + self.page_bytes.saturating_sub(before) * rows_so_far / bytes_so_far;
        let (mut seen, mut key, mut is_full) = (0, 0, false);
        let is_same_second =
            |page: &Page, key| page.rows.last().is_some_and(|last| key::second(last.key) == key::second(key));
        transaction.visit_for(sql, &bounds, 2, Some(most), &mut |row| {
            (seen, key) = (seen + 1, row.number(rows::KEY)?);
            is_full = page.bytes.len() >= self.page_bytes * if is_same_second(page, key) { LARGEST_PAGE } else { 1 };
            if is_full { Ok(ControlFlow::Break(())) } else { page.take(transaction, row).map(ControlFlow::Continue) }
        })?;
        self.read = (rows_so_far + seen, bytes_so_far + page.bytes.len() - before);
        if is_full || seen == most {
            self.plan.put_back(ranges, key - i64::from(is_full));
        }
        if is_full && is_same_second(page, key) {
            page.rows.retain(|row| key::second(row.key) != key::second(key));
            self.sort_crowd(transaction, key)?;
        }
        Ok(!is_full)
    }

    fn sort_crowd(&mut self, transaction: &Transaction, key: i64) -> Result<()> {
        let (first, last) = (key & !key::LAST_SLOT, key | key::LAST_SLOT);
        let sql = format!(
            "SELECT key FROM job WHERE key BETWEEN ?1 AND ?2 AND {} ORDER BY {LISTING_ORDER}",
            self.plan.condition
        );
        self.crowd = transaction.numbers(&sql, values![first, last])?;
        self.crowd.reverse();
        self.plan.skip_through(last);
        Ok(())
    }
}
