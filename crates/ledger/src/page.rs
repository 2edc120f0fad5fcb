//! Rows that may match a query, still packed, so that other threads and other hosts can unpack them.

use std::ops::Range;

use minicbor::{Decoder, Encoder};
use sledger_model::{Job, NodeReport, Notes, Query, Record};

use crate::packed::{Blobs, unpack_job, unpack_part, unpack_rest};
use crate::{Error, Result, key, reports};

pub(crate) struct Entry {
    pub key: i64,
    /// The job has not ended.
    is_open: bool,
    /// Where in the page's bytes they are.
    blobs: Blobs<Range<usize>>,
}

pub struct Page<'a> {
    pub(crate) query: &'a Query,
    pub(crate) bytes: Vec<u8>,
    pub(crate) rows: Vec<Entry>,
}

impl<'a> Page<'a> {
    pub(crate) fn push(&mut self, key: i64, is_open: bool, blobs: Blobs<&[u8]>) {
        let blobs = blobs.map(|blob| {
            self.bytes.extend_from_slice(blob);
            self.bytes.len() - blob.len()..self.bytes.len()
        });
        self.rows.push(Entry { key, is_open, blobs });
    }

    fn blobs(&self, row: &Entry) -> Blobs<&[u8]> {
        row.blobs.clone().map(|range| &self.bytes[range])
    }

    /// The job and its notes, if it matches.
    fn if_wanted(&self, blobs: Blobs<&[u8]>) -> Result<Option<(Job, Notes)>> {
        let (job, notes) = (unpack_job(blobs[0])?, unpack_part(blobs[1])?);
        Ok((self.query.matches(&job, &notes) && self.query.is_on_hosts(&job.nodes)).then_some((job, notes)))
    }

    /// Calls `each` with those that do match, in listing order.
    pub fn each<E: From<Error>>(
        &self,
        mut each: impl FnMut(Record) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut found = Vec::new();
        for second in self.rows.chunk_by(|one, other| key::second(one.key) == key::second(other.key)) {
            for blobs in second.iter().map(|row| self.blobs(row)) {
                found.extend(self.if_wanted(blobs)?.map(|(job, notes)| (job, notes, blobs)));
            }
            found.sort_by_key(|(job, ..)| job.listing_order());
            found.drain(..).try_for_each(|(job, notes, blobs)| each(unpack_rest(job, notes, blobs)?))?;
        }
        Ok(())
    }

    /// The matching records of some pages.
    pub fn records<E: From<Error>>(
        pages: impl Iterator<Item = std::result::Result<Self, E>>,
    ) -> impl Iterator<Item = std::result::Result<Record, E>> {
        pages.flat_map(|page| {
            let mut records = Vec::new();
            let read = page.and_then(|page| {
                page.each(|record| {
                    records.push(Ok(record));
                    Ok(())
                })
            });
            records.into_iter().chain(read.err().map(Err))
        })
    }

    /// Writes it for sending, with nothing outside the query's scope. `live` gives the latest reports on a running job.
    pub fn write(&self, out: &mut Vec<u8>, live: impl Fn(&Job) -> Vec<NodeReport>) -> Result<()> {
        let mut encoder = Encoder::new(out);
        for row in &self.rows {
            let (mut blobs, mut all_reports) = (self.blobs(row), Vec::new());
            let is_live = row.is_open && self.query.parts.steps;
            if is_live || !self.query.scope.is_everything() || self.query.self_reported.is_some() {
                let Some((job, _)) = self.if_wanted(blobs)? else { continue };
                if let [.., stored] = &mut blobs
                    && is_live
                {
                    all_reports.extend_from_slice(stored);
                    live(&job).iter().for_each(|report| reports::append(&mut all_reports, report));
                    *stored = &all_reports;
                }
            }
            // The rest of a key counts the jobs that were submitted in its second, whoever's they were.
            let written = encoder
                .i64(key::second(row.key))
                .and_then(|encoder| blobs.iter().try_fold(encoder, |encoder, blob| encoder.bytes(blob)));
            written.expect("writing to memory cannot fail");
        }
        Ok(())
    }

    /// From what [`Page::write`] wrote.
    pub fn read(query: &'a Query, bytes: Vec<u8>) -> Result<Self> {
        let (mut decoder, mut rows) = (Decoder::new(&bytes), Vec::new());
        while decoder.position() < bytes.len() {
            let key = *key::of_second(decoder.decode()?).start();
            let row = rows.push_mut(Entry { key, is_open: false, blobs: Blobs::default() });
            for blob in &mut row.blobs {
                let length = decoder.bytes()?.len();
                *blob = decoder.position() - length..decoder.position();
            }
        }
        Ok(Self { query, bytes, rows })
    }
}
