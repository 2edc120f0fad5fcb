//! A Lustre client's counters, for each mount.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use sledger_model::{Counting, Device, Metric, Problem};

use super::{Place, entries, line, unreadable};
use crate::Root;

/// Until 2.11, and from 2.12 on. Vendors backport, so the version decides nothing.
pub(super) const HOMES: [&str; 2] = ["proc/fs/lustre", "sys/kernel/debug/lustre"];
/// Anyone can list this, but it has no counters.
pub(super) const TUNABLES: &str = "sys/fs/lustre";

/// Each folder of this kind, once, with the path that `file` has in it or ought to have.
pub(super) fn find(root: &Root, kind: &str, file: &str) -> Vec<(String, std::path::PathBuf)> {
    let [old, new] = HOMES.map(|home| root.0.join(home).join(kind));
    let listed = [old.clone(), new.clone(), root.0.join(TUNABLES).join(kind)].into_iter().flat_map(entries);
    let folders = listed.filter(|(_, path)| path.is_dir()).map(|(name, _)| {
        let path = Some(old.join(&name).join(file)).filter(|path| path.exists());
        let path = path.unwrap_or_else(|| new.join(&name).join(file));
        (name, path)
    });
    folders.collect::<BTreeMap<_, _>>().into_iter().collect()
}

pub(super) fn problem(place: &Place, error: &std::io::Error) -> Problem {
    let mut problem = unreadable(&place.path, error, "only root can read debugfs: run sledger as root");
    if error.kind() == ErrorKind::NotFound {
        problem.cure = "mount -t debugfs none /sys/kernel/debug, and run sledger as root".to_owned();
    }
    problem
}

pub(super) fn mounts(root: &Root) -> Vec<Place> {
    let mount =
        |(name, path): (String, _)| Some(Place { description: name.rsplit_once('-')?.0.to_owned(), name, path });
    find(root, "llite", "stats").into_iter().filter_map(mount).collect()
}

pub(super) fn read(root: &Root, mount: &Place) -> Device {
    let mut device = mount.device();
    let tracked = |home: &str| line(root.0.join(home).join("llite").join(&mount.name).join("stats_track_pid"));
    if tracked(TUNABLES).or_else(|| tracked(HOMES[0])).is_some_and(|whom| !whom.starts_with('0')) {
        let cause = format_args!("{} counts only some processes", mount.name);
        device.problem = Some(Problem::new(cause, "lctl set_param llite.*.stats_track_pid=0"));
        return device;
    }
    match crate::try_read(&mount.path).map(|text| parse(&text)) {
        Ok(Some(parsed)) => (device.counters, device.counting) = parsed,
        Ok(None) => {
            let cause = format_args!("{} is not in a format that sledger knows", device.path);
            device.problem = Some(Problem::new(cause, "report it, with the file and Lustre's version"));
        }
        Err(error) => device.problem = Some(problem(mount, &error)),
    }
    device
}

/// `1748858812.971617845`, as a number that is only compared.
pub(super) fn moment(text: &str) -> Option<u64> {
    text.replace('.', "").parse().ok()
}

/// Lines are `name count samples [unit] min max sum sumsq`, as far as they go. One whose count is zero is left out.
fn parse(text: &str) -> Option<(Vec<(Metric, u64)>, Counting)> {
    let (mut read, mut written, mut since, mut events) = ((0, 0), (0, 0), None, 0u64);
    for line in text.lines() {
        match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            ["start_time", time, ..] => since = moment(time),
            [name, count, "samples", ref rest @ ..] => {
                let count: u64 = count.parse().ok()?;
                events = events.saturating_add(count);
                let with_sum = || Some((count, rest.get(3)?.parse().ok()?));
                match name {
                    "read_bytes" => read = with_sum()?,
                    "write_bytes" => written = with_sum()?,
                    _ => {}
                }
            }
            _ => {}
        }
    }
    let counters = vec![
        (Metric::ReadBytes, read.1),
        (Metric::WrittenBytes, written.1),
        (Metric::ReadCalls, read.0),
        (Metric::WriteCalls, written.0),
    ];
    (events > 0 || text.contains("snapshot_time")).then_some((counters, Counting::Together { since, events }))
}
