//! Turns readings of a task, a step or a job into its totals, its peaks and the points of its series.

use std::ops::Add;

use minicbor::{Decode, Encode};
use sledger_collect::cgroup::{Cgroup, Charge};
use sledger_collect::process::{Io, Work};
use sledger_model::{Basis, Bytes, Figure, Micros, Point, Present, Usage, sum};

/// What the processes of one or more tasks show at one moment.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Reading {
    /// So far, by the living and the dead.
    #[n(0)] pub work: Work,
    #[n(1)] pub io: Option<Io>,
    /// No counter covers processes that nobody waited for.
    #[n(2)] pub cpu_may_be_short: bool,
    /// There were such processes, or there is no telling.
    #[n(3)] pub counts_may_be_short: bool,
    /// The sum of the processes' portions.
    #[n(4)] pub memory: Bytes,
    #[n(5)] pub largest_process: Bytes,
    /// Of `memory`, what was held ever since the reading before.
    #[n(6)] pub steady: Bytes,
    /// The most that any one process is known to have held on top of that.
    #[n(7)] pub surge: Bytes,
    /// The highest mark that any one process has ever left, as far as it was needed memory.
    #[n(8)] pub high_water: Option<Bytes>,
    #[n(9)] pub virtual_size: Option<Bytes>,
}

impl Add for Reading {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            work: self.work + other.work,
            io: sum(self.io, other.io),
            cpu_may_be_short: self.cpu_may_be_short || other.cpu_may_be_short,
            counts_may_be_short: self.counts_may_be_short || other.counts_may_be_short,
            memory: self.memory + other.memory,
            largest_process: self.largest_process.max(other.largest_process),
            steady: self.steady + other.steady,
            surge: self.surge.max(other.surge),
            high_water: self.high_water.max(other.high_water),
            virtual_size: sum(self.virtual_size, other.virtual_size),
        }
    }
}

impl Reading {
    /// What an ended step goes on adding to its job.
    #[must_use]
    pub fn at_rest(self) -> Self {
        Self {
            memory: Bytes(0),
            largest_process: Bytes(0),
            steady: Bytes(0),
            surge: Bytes(0),
            virtual_size: None,
            ..self
        }
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Meter {
    #[cbor(skip)] pub cgroup: Cgroup,
    #[n(0)] last: Reading,
    #[cbor(skip)] last_charge: Option<Charge>,
    #[n(1)] last_needed: Bytes,
    #[n(2)] last_point: Point,
    /// Needed memory is known to have reached this.
    #[n(3)] seen: Option<Bytes>,
    /// High-water marks suggest that it reached this.
    #[n(4)] inferred: Option<Bytes>,
    #[n(5)] highest_charge: Option<Bytes>,
    #[n(6)] swapped: bool,
    #[n(7)] virtual_size: Option<Bytes>,
    #[n(8)] highest_cache: Option<Bytes>,
    /// Rates are counted from the first of these, which the second replaces once it is old enough.
    #[cbor(skip)] earlier: [Option<Point>; 2],
    /// Its cgroup was read after its tasks had ended, so that reading stands when the cgroup is gone.
    #[cbor(skip)] pub is_closed: bool,
}

const RATES_OVER: Micros = Micros(2_000_000);

/// Programs' code, read-ahead and the kernel's own memory, beside page tables.
const USUAL_CACHE: Bytes = Bytes(16 << 20);

impl Meter {
    pub fn new(cgroup: Cgroup) -> Self {
        Self { cgroup, ..Self::default() }
    }

    pub fn observe(&mut self, time: Micros, reading: Reading) -> Point {
        let last = self.last_charge.filter(|_| self.is_closed).map(|last| Charge {
            needed: Bytes(0),
            swapped: Bytes(0),
            ..last
        });
        self.observe_charged(time, reading, self.cgroup.charge().or(last))
    }

    /// For when nothing has run since the last reading. It reads no file.
    pub fn rest(&mut self, time: Micros) -> Point {
        let held = Some(self.last_needed);
        self.advance(Point { time, memory_low: held, memory_high: held, ..self.last_point })
    }

    fn advance(&mut self, point: Point) -> Point {
        if self.earlier[1].is_none_or(|second| point.time - second.time >= RATES_OVER) {
            self.earlier = [self.earlier[1].or(Some(point)), Some(point)];
        }
        self.last_point = point;
        point
    }

    fn present(&self) -> Option<Present> {
        let (from, to) = (self.earlier[0]?, self.last_point);
        let per_second = Micros(1_000_000).share_of(to.time - from.time).unwrap_or_default();
        let rate = |from: u64, to: u64| (to.saturating_sub(from) as f64 * per_second) as u64;
        let traffic = |from: Option<Bytes>, to: Option<Bytes>| Some(Bytes(rate(from.unwrap_or_default().0, to?.0)));
        Some(Present {
            memory: self.last_needed,
            cpu: Micros(rate(from.cpu.0, to.cpu.0)),
            read: traffic(from.read, to.read),
            written: traffic(from.written, to.written),
        })
    }

    fn observe_charged(&mut self, time: Micros, reading: Reading, charge: Option<Charge>) -> Point {
        self.highest_cache = self.highest_cache.max(charge.map(|charge| charge.incidental));
        let (needed, between) = match charge {
            Some(charge) => (charge.needed + charge.swapped, self.needed_at_new_peak(charge, &reading)),
            None => (reading.memory.max(reading.largest_process), reading.steady + reading.surge),
        };
        let highest = needed.max(between);
        self.seen = self.seen.max(Some(highest).filter(|bytes| bytes.0 > 0));
        self.inferred = self.inferred.max(reading.high_water);
        self.highest_charge = self.highest_charge.max(charge.map(|charge| charge.peak.unwrap_or(charge.current)));
        self.swapped |= charge.is_some_and(|charge| charge.swapped.0 > 0);
        self.virtual_size = self.virtual_size.max(reading.virtual_size);
        // A process that ends during a sample is missing from that one, so counters could seem to fall.
        let point = Point {
            time,
            cpu: reading.work.cpu.total().max(self.last_point.cpu),
            memory_low: Some(needed.min(self.last_needed)),
            memory_high: Some(highest.max(self.last_needed)),
            read: reading.io.map(|io| io.read).max(self.last_point.read),
            written: reading.io.map(|io| io.written).max(self.last_point.written),
            ..Point::default()
        };
        (self.last, self.last_charge, self.last_needed) = (reading, charge, needed);
        self.advance(point)
    }

    /// If the cgroup's peak rose since the last reading, it did so at a moment when the page cache was no larger than
    /// it is now, or than it was then plus all that has passed through it since. The rest of the peak was needed.
    fn needed_at_new_peak(&self, charge: Charge, reading: &Reading) -> Bytes {
        let risen = charge.peak.filter(|peak| Some(*peak) > self.highest_charge);
        let Some((peak, io)) = risen.zip(reading.io) else { return Bytes(0) };
        // A sparse file fills the cache with no traffic to count, and the kernel may since have taken any of it back.
        if self.cache_beyond(io.storage).0 > 0 {
            return Bytes(0);
        }
        let passed_through = io.storage - self.last.io.unwrap_or_default().storage;
        peak - charge.incidental.max(self.last_charge.map(|last| last.incidental).unwrap_or_default() + passed_through)
    }

    /// The cache that so much traffic does not account for.
    fn cache_beyond(&self, traffic: Bytes) -> Bytes {
        let page_tables = Bytes(self.seen.unwrap_or_default().0 / 100);
        self.highest_cache.unwrap_or_default() - traffic - USUAL_CACHE - page_tables
    }

    pub fn usage(&self) -> Usage {
        let counts_peak = self.last_charge.is_some_and(|charge| charge.peak.is_some());
        let ceiling = self.highest_charge.filter(|_| counts_peak && !self.swapped);
        // Cache that no read or write call brought in was mapped, and a high-water mark may include all of it.
        let mapped = self.last.io.map(|io| self.cache_beyond(io.read + io.written)).filter(|mapped| mapped.0 > 0);
        let inferred = self.inferred.map(|mark| mapped.map_or(mark, |mapped| mark - mapped - USUAL_CACHE));
        let needed = self.seen.max(inferred.map(|inferred| ceiling.map_or(inferred, |ceiling| inferred.min(ceiling))));
        let is_pinned =
            |needed: Bytes| ceiling.is_some_and(|ceiling| ceiling - needed <= Bytes(needed.0 / 100 * 3 + (8 << 20)));
        let basis = Basis::exact_if(!self.last.counts_may_be_short);
        Usage {
            cpu: Some(Figure { value: self.last.work.cpu, basis: Basis::exact_if(!self.last.cpu_may_be_short) }),
            needed_memory: needed.map(|value| Figure { value, basis: Basis::exact_if(is_pinned(value)) }),
            charged_memory: self.highest_charge.map(|value| Figure { value, basis: Basis::exact_if(counts_peak) }),
            virtual_size: self.virtual_size.map(|value| Figure { value, basis: Basis::Sampled }),
            major_faults: Some(Figure { value: self.last.work.major_faults, basis }),
            minor_faults: Some(Figure { value: self.last.work.minor_faults, basis }),
            read: self.last.io.map(|io| Figure { value: io.read, basis }),
            written: self.last.io.map(|io| Figure { value: io.written, basis }),
            present: self.present(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// Each reading is, in MiB: needed now, cache now, the cgroup's peak, and all storage traffic so far.
    fn peak_after(readings: &[[u64; 4]]) -> (u64, Basis) {
        let mut meter = Meter::default();
        for [needed, cache, peak, storage] in readings.iter().map(|reading| reading.map(|size| Bytes(size * MIB))) {
            let charge =
                Charge { needed, swapped: Bytes(0), incidental: cache, current: needed + cache, peak: Some(peak) };
            meter.observe_charged(
                Micros(0),
                Reading { io: Some(Io { storage, ..Io::default() }), ..Reading::default() },
                Some(charge),
            );
        }
        meter.usage().needed_memory.map(|peak| (peak.value.0 / MIB, peak.basis)).unwrap()
    }

    #[test]
    fn a_peak_between_readings_is_what_the_cache_cannot_explain() {
        assert_eq!(peak_after(&[[10, 0, 10, 0], [10, 0, 810, 0]]), (810, Basis::Exact));
        assert_eq!(peak_after(&[[10, 500, 510, 500], [10, 500, 1310, 500]]), (810, Basis::Sampled));
    }

    #[test]
    fn a_file_written_and_removed_between_readings_was_not_needed() {
        assert_eq!(peak_after(&[[10, 0, 10, 0], [10, 0, 1010, 1000]]), (10, Basis::Sampled));
    }

    #[test]
    fn cache_that_came_with_no_traffic_and_was_taken_back_was_not_needed() {
        assert_eq!(peak_after(&[[50, 200, 250, 0], [50, 533, 650, 0]]), (50, Basis::Sampled));
    }

    #[test]
    fn a_high_water_mark_counts_only_beyond_the_files_that_were_mapped() {
        let peak_with_mark = |cache: u64, written: u64| {
            let [needed, cache, written, mark] = [50, cache, written, 600].map(|size| Bytes(size * MIB));
            let io = Some(Io { written, storage: written, ..Io::default() });
            let current = needed + cache;
            let charge = Charge { needed, swapped: Bytes(0), incidental: cache, current, peak: Some(current) };
            let mut meter = Meter::default();
            meter.observe_charged(
                Micros(0),
                Reading { io, high_water: Some(mark), ..Reading::default() },
                Some(charge),
            );
            meter.usage().needed_memory.unwrap().value.0 / MIB
        };
        assert_eq!((peak_with_mark(600, 0), peak_with_mark(600, 600)), (50, 600));
    }

    #[test]
    fn an_old_peak_is_not_read_against_a_cache_that_has_since_gone() {
        assert_eq!(peak_after(&[[100, 1000, 1100, 1000], [100, 0, 1100, 1000], [100, 0, 1100, 1000]]).0, 100);
    }
}
