//! The agent's spool: reports that wait for the server, in files if the disk takes them and in memory if not.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sledger_model::{Bytes, Problem, Seconds, Series};
use sledger_protocol::Parcel;

use crate::say;
use crate::spool::{set_aside, write_whole};

const WHOLE: &str = "whole";
/// Its series have been given up.
const BARE: &str = "bare";

const BLOCK: u64 = 4096;
const MOST_IN_MEMORY: Bytes = Bytes(4 << 20);

/// Each file takes a block, so those that lose their series are also joined.
const JOINED_AT_ONCE: usize = 64;

/// The microsecond in which it was written, or the next that is free.
pub type Number = u64;

struct Entry {
    has_series: bool,
    size: Bytes,
    /// None if it is on the disk.
    in_memory: Option<Vec<u8>>,
}

pub struct Outbox {
    folder: PathBuf,
    cap: Bytes,
    entries: BTreeMap<Number, Entry>,
    /// Of what is on the disk, and of what is in memory.
    sizes: [Bytes; 2],
    lost: Option<&'static str>,
    cannot_write: Option<String>,
}

fn microsecond() -> Number {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

impl Outbox {
    pub fn open(folder: &Path, cap: Bytes) -> io::Result<Self> {
        let mut outbox = Self {
            folder: folder.to_owned(),
            cap,
            entries: BTreeMap::new(),
            sizes: [Bytes(0); 2],
            lost: None,
            cannot_write: None,
        };
        for file in folder.read_dir()? {
            let (size, name) = file.and_then(|file| Ok((file.metadata()?.len(), file.file_name())))?;
            match name.to_str().and_then(|name| name.split_once('.')).map(|(number, kind)| (number.parse(), kind)) {
                Some((Ok(number), kind @ (WHOLE | BARE))) => {
                    outbox.enter(
                        number,
                        Entry { has_series: kind == WHOLE, size: Bytes(size.next_multiple_of(BLOCK)), in_memory: None },
                    );
                }
                Some((_, "draft")) => fs::remove_file(folder.join(name))?,
                _ => {}
            }
        }
        Ok(outbox)
    }

    fn file(&self, number: Number, has_series: bool) -> PathBuf {
        self.folder.join(format!("{number}.{}", if has_series { WHOLE } else { BARE }))
    }

    fn enter(&mut self, number: Number, entry: Entry) {
        self.sizes[usize::from(entry.in_memory.is_some())] += entry.size;
        if let Some(replaced) = self.entries.insert(number, entry) {
            self.release(number, &replaced);
        }
    }

    fn release(&mut self, number: Number, entry: &Entry) {
        let size = &mut self.sizes[usize::from(entry.in_memory.is_some())];
        *size = *size - entry.size;
        if entry.in_memory.is_none() {
            // One that stays is sent again, which changes nothing.
            let _ = fs::remove_file(self.file(number, entry.has_series));
        }
    }

    pub fn remove(&mut self, number: Number) {
        self.entries.remove(&number).inspect(|entry| self.release(number, entry));
    }

    fn put(&mut self, number: Number, has_series: bool, sealed: Vec<u8>) {
        let written = write_whole(&self.file(number, has_series), &sealed, true);
        self.cannot_write = written.as_ref().err().map(io::Error::to_string);
        let size = Bytes((sealed.len() as u64).next_multiple_of(if written.is_ok() { BLOCK } else { 1 }));
        self.enter(number, Entry { has_series, size, in_memory: written.is_err().then_some(sealed) });
    }

    /// `sealed` is parcels.
    pub fn add(&mut self, sealed: Vec<u8>) {
        let next = self.entries.last_key_value().map_or(0, |(last, _)| last + 1);
        self.put(microsecond().max(next), true, sealed);
        for (is_in_memory, cap) in [(false, self.cap), (true, MOST_IN_MEMORY)] {
            while self.sizes[usize::from(is_in_memory)] > cap {
                self.make_room(is_in_memory);
            }
        }
    }

    /// Gives up the oldest series or, if there are none, the oldest totals.
    fn make_room(&mut self, is_in_memory: bool) {
        let mut there = self.entries.iter().filter(|(_, entry)| entry.in_memory.is_some() == is_in_memory);
        let whole: Vec<_> = there
            .clone()
            .filter(|(_, entry)| entry.has_series)
            .map(|(number, _)| *number)
            .take(JOINED_AT_ONCE)
            .collect();
        let Some(&first) = whole.first() else {
            self.lost = Some("the spool was full, and totals were given up");
            return there.next().map(|(number, _)| *number).into_iter().for_each(|oldest| self.remove(oldest));
        };
        self.lost.get_or_insert("the spool was full, and series were given up");
        let mut parcels: Vec<_> =
            whole.iter().filter_map(|number| self.read(*number)).flat_map(|(_, parcels)| parcels).collect();
        parcels.iter_mut().flat_map(|parcel| &mut parcel.reports).for_each(|report| report.series = Series::default());
        self.put(first, false, Parcel::seal(&parcels));
        whole[1..].iter().for_each(|number| self.remove(*number));
    }

    /// One that cannot be read is set aside, so that it holds up no other.
    fn read(&mut self, number: Number) -> Option<(Vec<u8>, Vec<Parcel>)> {
        let entry = self.entries.get(&number)?;
        let file = self.file(number, entry.has_series);
        let read = || {
            let sealed = entry.in_memory.clone().map_or_else(|| fs::read(&file), Ok)?;
            let parcels = Parcel::unseal(&sealed).map_err(|error| set_aside(&file, error))?;
            Ok((sealed, parcels))
        };
        let read: Result<_, crate::spool::Error> = read();
        if let Err(error) = &read {
            say(format_args!("cannot read {}: {error}", file.display()));
            self.lost = Some("a spool file could not be read");
            self.sizes[usize::from(entry.in_memory.is_some())].0 -= entry.size.0;
            self.entries.remove(&number);
        }
        read.ok()
    }

    /// The oldest, up to about this size.
    pub fn oldest(&mut self, most: Bytes) -> Vec<(Number, Vec<u8>)> {
        let sizes = self
            .entries
            .iter()
            .scan(Bytes(0), |sum, (number, entry)| Some((*number, std::mem::replace(sum, *sum + entry.size))));
        let numbers: Vec<_> = sizes.take_while(|(_, before)| *before < most).map(|(number, _)| number).collect();
        numbers.into_iter().filter_map(|number| Some((number, self.read(number)?.0))).collect()
    }

    /// Moves to the disk what it had no room for.
    pub fn flush(&mut self) {
        while self.sizes[1].0 > 0 {
            let held = self
                .entries
                .iter()
                .find_map(|(number, entry)| Some((*number, entry.has_series, entry.in_memory.clone()?)));
            held.into_iter().for_each(|(number, has_series, sealed)| self.put(number, has_series, sealed));
            if self.cannot_write.is_some() {
                return;
            }
        }
    }

    pub fn size_without(&self, leaving: &[Number]) -> Bytes {
        self.sizes[0] + self.sizes[1]
            - leaving.iter().filter_map(|number| self.entries.get(number)).map(|entry| entry.size).sum()
    }

    pub fn backlog(&self) -> Seconds {
        Seconds(
            self.entries.first_key_value().map_or(0, |(oldest, _)| microsecond().saturating_sub(*oldest) / 1_000_000),
        )
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        let folder = self.folder.display();
        let cannot_write = self.cannot_write.as_ref().map(|error| {
            Problem::new(
                format_args!("{folder} cannot be written ({error}), so reports wait in memory"),
                "make room there",
            )
        });
        cannot_write
            .into_iter()
            .chain(self.lost.map(|lost| Problem::new(lost, "see the agent's log; a restart clears this")))
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use sledger_model::{JobId, Micros, NodeReport, Point};

    use super::*;

    fn parcel(job: u32) -> Vec<u8> {
        let mut report = NodeReport::default();
        report.visit.job = JobId(job);
        // Scrambled, so that they take several blocks.
        let point = |time: u64| {
            let scrambled = |field| BuildHasherDefault::<DefaultHasher>::new().hash_one((job, time, field));
            let [memory_low, memory_high, gpu_memory, read, written, fabric_sent] =
                [0, 1, 2, 3, 4, 5].map(|field| Some(Bytes(scrambled(field) >> (scrambled(field) % 32))));
            Point {
                time: Micros(time),
                memory_low,
                memory_high,
                gpu_memory,
                read,
                written,
                fabric_sent,
                ..Point::default()
            }
        };
        (0..1000).for_each(|time| report.series.push(point(time)));
        Parcel::seal(&[Parcel { reports: vec![report], ..Parcel::default() }])
    }

    /// Each report's job, and whether it has its series.
    fn after_adding(jobs: u32, cap: Bytes) -> Vec<(u32, bool)> {
        let folder = tempfile::tempdir().unwrap();
        let mut outbox = Outbox::open(folder.path(), cap).unwrap();
        for job in 0..jobs {
            outbox.add(parcel(job));
            assert!(
                folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>()
                    <= cap.0
            );
        }
        let sealed = Outbox::open(folder.path(), cap).unwrap().oldest(cap);
        let reports =
            sealed.iter().flat_map(|(_, sealed)| Parcel::unseal(sealed).unwrap()).flat_map(|parcel| parcel.reports);
        reports.map(|report| (report.visit.job.0, !report.series.points().is_empty())).collect()
    }

    #[test]
    fn a_full_spool_gives_up_series_and_then_the_oldest_totals() {
        let kept = after_adding(50, Bytes(100_000));
        assert_eq!(kept.iter().map(|(job, _)| *job).collect::<Vec<_>>(), (0..50).collect::<Vec<_>>());
        assert!(kept.is_sorted_by_key(|(_, has_series)| *has_series) && !kept[0].1);
        assert_eq!(after_adding(5, Bytes(2 * BLOCK)), [(3, false), (4, false)]);
    }
}
