//! Finding jobs, a page at a time. A `Plan` narrows the search, and `Query::matches` decides.

use rusqlite::{Row, Transaction};
use sledger_model::{Job, Parts, Query, Record, State};

use crate::database::numbers;
use crate::packed::{unpack, unpack_job, unpack_part};
use crate::page::{Entry, Page};
use crate::plan::Plan;
use crate::rows::NOTES;
use crate::{Ledger, Result, key, payer, rows};

/// Bytes read in one transaction. Between pages no lock is held, so a slow consumer holds up nobody.
const PAGE: usize = 48 << 10;

/// A page goes on to the end of a second, so that it can be sorted, unless that takes more than this.
const LARGEST_PAGE: usize = 8 * PAGE;

/// `Job::listing_order`, within one second.
const LISTING_ORDER: &str = "CASE WHEN member < 0 THEN 0 ELSE coalesce(parent, 0) END,
    CASE WHEN member >= 0 THEN member ELSE 4294967295 END, id, key";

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
            let condition = payer::condition(payer::wanted(transaction, query)?.as_deref());
            let mut latest: Option<(i64, Job)> = None;
            let mut statement =
                transaction.prepare(&format!("SELECT key FROM job WHERE {condition} ORDER BY key DESC"))?;
            for key in statement.query_map([], |row| row.get(0))? {
                let key = key?;
                let Record { job, notes, .. } = unpack(&rows::load(transaction, key, NOTES)?)?;
                match &latest {
                    Some((best, _)) if key::second(*best) != key::second(key) => break,
                    Some((_, best)) if best.id > job.id => {}
                    _ if query.matches(&job, &notes) => latest = Some((key, job)),
                    _ => {}
                }
            }
            latest.map(|(key, _)| unpack(&rows::load(transaction, key, query.parts)?)).transpose()
        })
    }
}

impl Page<'_> {
    fn take(&mut self, transaction: &Transaction, row: &Row) -> Result<()> {
        let (key, blobs) = (row.get(rows::KEY)?, rows::blobs(row)?);
        if self.query.every_run || !row.get(rows::SUPERSEDED)? || !self.is_hidden(transaction, key, blobs[0])? {
            self.push(key, row.get(rows::IS_OPEN)?, blobs);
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
}

impl<'a> Reader<'a> {
    fn new(transaction: &Transaction, query: &'a Query) -> Result<Self> {
        let plan = Plan::new(transaction, query)?;
        let select = rows::select(Parts { notes: query.parts.notes || query.reads_notes(), ..query.parts });
        let sql = ["true", &plan.condition]
            .map(|condition| format!("{select} WHERE key BETWEEN ?1 AND ?2 AND {condition} ORDER BY key"));
        Ok(Self { query, plan, sql, crowd: Vec::new() })
    }

    fn is_finished(&self) -> bool {
        self.plan.is_finished() && self.crowd.is_empty()
    }

    fn read_page(&mut self, transaction: &Transaction) -> Result<Page<'a>> {
        let mut page = Page { query: self.query, bytes: Vec::with_capacity(PAGE + PAGE / 4), rows: Vec::new() };
        let mut for_few = transaction.prepare_cached(&self.sql[0])?;
        while let Some(key) = self.crowd.pop() {
            if let Some(row) = for_few.query([key, key])?.next()? {
                page.take(transaction, row)?;
            }
            if page.bytes.len() >= PAGE {
                return Ok(page);
            }
        }
        while let Some(range) = self.plan.next_range(transaction)? {
            let mut for_many =
                (!key::is_in_one_second(&range)).then(|| transaction.prepare_cached(&self.sql[1])).transpose()?;
            let mut rows = for_many.as_mut().unwrap_or(&mut for_few).query([range.start(), range.end()])?;
            while let Some(row) = rows.next()? {
                let key = row.get(rows::KEY)?;
                let same_second = |other: &Entry| key::second(other.key) == key::second(key);
                let is_same_second = page.rows.last().is_some_and(same_second);
                if page.bytes.len() < if is_same_second { LARGEST_PAGE } else { PAGE } {
                    page.take(transaction, row)?;
                    continue;
                }
                self.plan.put_back(key..=*range.end());
                if is_same_second {
                    page.rows.retain(|row| !same_second(row));
                    self.sort_crowd(transaction, key)?;
                }
                return Ok(page);
            }
        }
        Ok(page)
    }

    fn sort_crowd(&mut self, transaction: &Transaction, key: i64) -> Result<()> {
        let (first, last) = (key & !key::LAST_SLOT, key | key::LAST_SLOT);
        let sql = format!(
            "SELECT key FROM job WHERE key BETWEEN ?1 AND ?2 AND {} ORDER BY {LISTING_ORDER}",
            self.plan.condition
        );
        self.crowd = numbers(transaction, &sql, [first, last])?;
        self.crowd.reverse();
        self.plan.skip_through(last);
        Ok(())
    }
}
