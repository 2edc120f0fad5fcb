//! What DRM drivers tell of each open file of a GPU, as the kernel's drm-usage-stats.rst lays down.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use sledger_model::{Bytes, GpuClient};

use super::entries;
use crate::{Root, read};

/// The GPU's PCI address, and the client's id. Processes that inherited one file are one client.
type Key = (String, u64);

#[derive(Clone, Copy, Default)]
struct Engine {
    nanoseconds: Option<u64>,
    cycles: u64,
    /// The GPU's own clock, where the driver counts cycles in place of time.
    all_cycles: Option<u64>,
    /// How many engines the counters add up.
    capacity: u64,
}

type Engines = BTreeMap<String, Engine>;

/// The counters as of the last reading.
#[derive(Default)]
pub(super) struct Clients {
    engines: HashMap<Key, Engines>,
    read_at: Option<Instant>,
}

impl Clients {
    /// One for each of these processes on each GPU, with the GPU's address.
    pub fn read(&mut self, root: &Root, pids: &[u32]) -> Vec<(String, GpuClient)> {
        let (earlier, now) = (std::mem::take(&mut self.engines), Instant::now());
        let nanoseconds = self.read_at.replace(now).map(|then| (now - then).as_nanos() as f64);
        let mut found = BTreeMap::<(String, u32), GpuClient>::new();
        for &pid in pids {
            for (key, mut engines, memory) in descriptions(root, pid).iter().filter_map(|text| parse(text)) {
                if self.engines.contains_key(&key) {
                    continue;
                }
                let busy = engines.iter_mut().map(|(name, engine)| {
                    engine.busy_since(
                        earlier.get(&key).and_then(|engines| engines.get(name)).copied().unwrap_or_default(),
                        nanoseconds,
                    )
                });
                let busy = busy.reduce(f64::max);
                // amdgpu leaves out the engines that a client has not used.
                let client =
                    found.entry((key.0.clone(), pid)).or_insert(GpuClient { pid, memory: None, busy: Some(0.0) });
                client.busy = Some(client.busy.unwrap_or(0.0) + busy.unwrap_or(0.0));
                client.memory = client.memory.into_iter().chain(memory).reduce(std::ops::Add::add);
                self.engines.insert(key, engines);
            }
        }
        found.into_iter().map(|((address, _), client)| (address, client)).collect()
    }
}

impl Engine {
    /// A counter may dip for a while, and is then held at its highest.
    fn busy_since(&mut self, earlier: Self, nanoseconds: Option<f64>) -> f64 {
        self.nanoseconds = self.nanoseconds.max(earlier.nanoseconds);
        self.cycles = self.cycles.max(earlier.cycles);
        let (used, passed) = match self.nanoseconds {
            Some(used) => (used - earlier.nanoseconds.unwrap_or(0), nanoseconds),
            None => (
                self.cycles - earlier.cycles,
                self.all_cycles.zip(earlier.all_cycles).map(|(now, then)| now.saturating_sub(then) as f64),
            ),
        };
        passed.filter(|passed| *passed > 0.0).map_or(0.0, |passed| used as f64 / passed / self.capacity.max(1) as f64)
    }
}

fn descriptions(root: &Root, pid: u32) -> Vec<String> {
    let process = root.0.join(format!("proc/{pid}"));
    let is_something_else =
        |number: &str| process.join("fd").join(number).read_link().is_ok_and(|file| !file.starts_with("/dev/dri"));
    entries(process.join("fdinfo"))
        .into_iter()
        .filter(|(number, _)| !is_something_else(number))
        .filter_map(|(_, path)| read(path))
        .collect()
}

/// How the keys that matter start. Where one starts like another, the longer is first.
const KINDS: [&str; 8] =
    ["client", "engine-capacity", "engine", "total-cycles", "cycles", "total", "memory", "resident"];

fn parse(text: &str) -> Option<(Key, Engines, Option<Bytes>)> {
    let (mut address, mut id, mut engines) = (None, None, Engines::new());
    // For each of the GPU's own regions, the best figure that the driver gives.
    let mut regions = BTreeMap::<&str, (u8, u64)>::new();
    for (key, value) in text.lines().filter_map(|line| line.strip_prefix("drm-")?.split_once(':')) {
        let mut words = value.split_ascii_whitespace();
        let first = words.next().unwrap_or_default();
        let Ok(number) = first.parse::<u64>() else {
            address = address.or((key == "pdev").then(|| first.to_owned()));
            continue;
        };
        let Some((kind, name)) =
            KINDS.iter().find_map(|kind| Some((*kind, key.strip_prefix(kind)?.strip_prefix('-')?)))
        else {
            continue;
        };
        let mut engine = |set: &dyn Fn(&mut Engine)| set(engines.entry(name.to_owned()).or_default());
        match kind {
            "client" if name == "id" => id = Some(number),
            "engine-capacity" => engine(&|engine| engine.capacity = number),
            "engine" => engine(&|engine| engine.nanoseconds = Some(number)),
            "total-cycles" => engine(&|engine| engine.all_cycles = Some(number)),
            "cycles" => engine(&|engine| engine.cycles = number),
            _ if name.starts_with("vram") || name.starts_with("local") => {
                let unit = match words.next() {
                    Some("KiB") => 1 << 10,
                    Some("MiB") => 1 << 20,
                    _ => 1,
                };
                let best = regions.entry(name).or_default();
                *best = (*best).max((u8::from(kind != "total"), number.saturating_mul(unit)));
            }
            _ => {}
        }
    }
    let memory = regions.into_values().map(|(_, bytes)| Bytes(bytes)).reduce(std::ops::Add::add);
    Some(((address?, id?), engines, memory))
}
