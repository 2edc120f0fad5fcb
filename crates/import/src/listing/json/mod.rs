//! `sacct --json`, in each of its shapes from 21.08 on, read one job at a time.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use sledger_model::Rejected;

use super::{Listing, Options};
use crate::{Error, History, Result};

mod record;

/// Of one job with its steps. Nesting is limited to 128 levels by the parser.
const LARGEST_JOB: usize = 32 << 20;

/// Fails once too much has been read for one value.
struct Limited<'a, R>(R, &'a Cell<usize>);

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.set(self.1.get() + count);
        if self.1.get() > LARGEST_JOB {
            return Err(io::Error::other(format!(
                "a job is larger than the limit of {} MiB: list it with -P",
                LARGEST_JOB >> 20
            )));
        }
        Ok(count)
    }
}

struct Document<'a> {
    listing: Listing,
    name: &'a str,
    options: &'a Options,
    read: &'a Cell<usize>,
    count: u64,
    has_jobs: bool,
}

impl Document<'_> {
    fn add(&mut self, job: &Value) -> Result<()> {
        self.read.set(0);
        self.count += 1;
        match record::record(job, self.options) {
            Ok(record) => self.listing.add(record),
            Err(cause) => {
                let as_error = Error::Unsuitable(format!("entry {} of \"jobs\": {cause}", self.count));
                self.listing.reject(
                    Rejected { place: format!("{}, entry {}", self.name, self.count), cause, row: job.to_string() },
                    as_error,
                )
            }
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Document<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> std::result::Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Document<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("what sacct --json prints")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.has_jobs |= key == "jobs";
            if key == "jobs" { map.next_value_seed(&mut *self)? } else { map.next_value::<IgnoredAny>().map(drop)? }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut jobs: A) -> std::result::Result<(), A::Error> {
        while let Some(job) = jobs.next_element::<Value>()? {
            self.add(&job).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}

/// Several documents may follow each other.
pub fn read_json(input: impl Read, name: &str, options: &Options) -> Result<History> {
    let read = Cell::new(0);
    let mut document = Document { listing: Listing::new()?, name, options, read: &read, count: 0, has_jobs: false };
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(Limited(input, &read)));
    loop {
        parser.deserialize_map(&mut document).map_err(|error| {
            Error::Unsuitable(if error.is_eof() { format!("the JSON is cut off: {error}") } else { error.to_string() })
        })?;
        if parser.end().is_ok() {
            break;
        }
    }
    if !document.has_jobs {
        return Err(Error::Unsuitable("it is JSON, but has no list of \"jobs\" as sacct --json has".to_owned()));
    }
    document.listing.finish()
}
