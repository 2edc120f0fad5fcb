//! What a Lustre server counts for each job. It looks like YAML, but old releases do not quote ids.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use sledger_model::{Counting, Device, Metric};

use super::{Place, lustre};
use crate::Root;

pub(super) fn targets(root: &Root) -> Vec<Place> {
    let of_kind = |(kind, description): (&str, &'static str)| {
        let found = lustre::find(root, kind, "job_stats").into_iter();
        found.map(move |(name, path)| Place { name, description: description.to_owned(), path })
    };
    [("mdt", "metadata target"), ("obdfilter", "storage target")].into_iter().flat_map(of_kind).collect()
}

/// The target, and then its entries: all of them, or one job's.
pub(super) fn read(target: &Place, job: Option<&str>) -> Vec<Device> {
    let mut devices = vec![target.device()];
    match File::open(&target.path).and_then(|file| parse(BufReader::new(file), job)) {
        Ok(entries) => devices.extend(entries.into_iter().map(|entry| entry.into_device(target))),
        Err(error) => devices[0].problem = Some(lustre::problem(target, &error)),
    }
    devices
}

#[derive(Default)]
struct Entry {
    id: String,
    since: Option<u64>,
    read: Option<u64>,
    written: Option<u64>,
    /// Only a metadata target has this line.
    opens: Option<u64>,
    operations: u64,
    transfers: u64,
}

impl Entry {
    fn take(&mut self, key: &str, value: &str) {
        let field = |name: &str| value.split_once(name)?.1.split([',', '}']).next()?.trim().parse::<u64>().ok();
        let samples = field("samples:");
        let add = |sum: &mut u64| *sum = sum.saturating_add(samples.unwrap_or(0));
        match key {
            "start_time" => self.since = value.split_ascii_whitespace().next().and_then(lustre::moment),
            // These time the calls. Old releases gave these names to the lines of bytes.
            "read" | "write" if !value.contains("bytes") => {}
            "read_bytes" | "write_bytes" | "read" | "write" => {
                *(if key.starts_with("read") { &mut self.read } else { &mut self.written }) = field("sum:");
                add(&mut self.transfers);
            }
            "open" => {
                self.opens = samples;
                add(&mut self.operations);
            }
            // Each is counted under `rename` as well.
            _ if key.contains("_rename") => {}
            _ => add(&mut self.operations),
        }
    }

    fn into_device(self, target: &Place) -> Device {
        let counters = [
            (Metric::ReadBytes, self.read),
            (Metric::WrittenBytes, self.written),
            (Metric::MetadataOperations, self.opens.map(|_| self.operations)),
            (Metric::Opens, self.opens),
        ];
        Device {
            name: format!("{}/{}", target.name, self.id).into(),
            counters: counters.into_iter().filter_map(|(metric, value)| Some((metric, value?))).collect(),
            counting: Counting::Together { since: self.since, events: self.operations.saturating_add(self.transfers) },
            job: Some(self.id.into()),
            ..target.device()
        }
    }
}

fn parse(file: impl BufRead, job: Option<&str>) -> io::Result<Vec<Entry>> {
    let (mut entries, mut is_wanted) = (Vec::<Entry>::new(), false);
    for line in file.split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let Some((key, value)) = line.split_once(':') else { continue };
        if key == "- job_id" {
            let id = unquoted(value.trim());
            // `jobid_name` may add the user, the host and more after the job's own id.
            is_wanted = job.is_none_or(|job| id.split(['.', ':', '@']).next() == Some(job));
            entries.extend(is_wanted.then(|| Entry { id, ..Entry::default() }));
        } else if let Some(entry) = entries.last_mut().filter(|_| is_wanted) {
            entry.take(key.trim(), value);
        }
    }
    Ok(entries)
}

fn unquoted(id: &str) -> String {
    let Some(inside) = id.strip_prefix('"').and_then(|id| id.strip_suffix('"')) else { return id.to_owned() };
    let mut pieces = inside.split("\\x");
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece.split_at_checked(2).and_then(|(code, rest)| Some((u8::from_str_radix(code, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend("\\x".bytes().chain(piece.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
