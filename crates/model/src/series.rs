use minicbor::{Decode, Encode};

use crate::{Bytes, Micros, StepId, sum};

/// One reading, or several that were thinned into one. Counters are cumulative, so thinning loses no total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Point {
    /// Since the job started.
    #[n(0)]
    pub time: Micros,
    #[n(1)]
    pub cpu: Micros,
    /// The least and the most memory that was needed since the point before.
    #[n(2)]
    pub memory_low: Option<Bytes>,
    #[n(3)]
    pub memory_high: Option<Bytes>,
    #[n(4)]
    pub read: Option<Bytes>,
    #[n(5)]
    pub written: Option<Bytes>,
}

impl Point {
    fn beside(self, other: Self) -> Self {
        Self {
            time: self.time,
            cpu: self.cpu + other.cpu,
            memory_low: sum(self.memory_low, other.memory_low),
            memory_high: sum(self.memory_high, other.memory_high),
            read: sum(self.read, other.read),
            written: sum(self.written, other.written),
        }
    }

    fn after(self, earlier: Self) -> Self {
        Self {
            memory_low: self.memory_low.into_iter().chain(earlier.memory_low).min(),
            memory_high: self.memory_high.max(earlier.memory_high),
            ..self
        }
    }
}

/// Usage over time, in at most [`Series::MAX_POINTS`] points however long the job runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Series {
    #[n(0)]
    points: Vec<Point>,
    /// Readings within one slot of this length share a point.
    #[n(1)]
    resolution: Micros,
}

impl Series {
    pub const MAX_POINTS: usize = 1000;

    pub fn points(&self) -> &[Point] {
        &self.points
    }

    pub fn push(&mut self, point: Point) {
        self.add(point);
        while self.points.len() > Self::MAX_POINTS {
            self.resolution = self.resolution.times(2u32).max(Micros::from_millis(125));
            for point in std::mem::take(&mut self.points) {
                self.add(point);
            }
        }
    }

    /// Of what ran side by side, each starting after its own delay.
    pub fn sum(parts: &[(Micros, &Self)]) -> Self {
        let mut all = Self::default();
        let span = |(delay, part): &(Micros, &Self)| {
            Some([part.points.first()?, part.points.last()?].map(|point| *delay + point.time))
        };
        let spans = || parts.iter().filter_map(span).flatten();
        let (Some(start), Some(end)) = (spans().min(), spans().max()) else { return all };
        if let [(delay, only)] = parts {
            all.points.extend(only.points.iter().map(|point| Point { time: point.time + *delay, ..*point }));
            return all;
        }
        let slots = parts.iter().map(|(_, part)| part.points.len() as u64 - 1).max().unwrap_or_default().max(1);
        let time =
            |slot: u64| start + Micros((u128::from((end - start).0) * u128::from(slot) / u128::from(slots)) as u64);
        for (from, to) in (0..=slots).map(|slot| (time(slot.saturating_sub(1)), time(slot))) {
            let each = parts
                .iter()
                .filter(|(delay, _)| to >= *delay)
                .filter_map(|(delay, part)| part.over(from - *delay, to - *delay));
            all.points.extend(each.reduce(Point::beside).map(|point| Point { time: to, ..point }));
        }
        all
    }

    /// One point for a stretch of time. None before the first.
    fn over(&self, from: Micros, to: Micros) -> Option<Point> {
        let next = self.points.partition_point(|point| point.time <= to);
        let before = *self.points.get(next.checked_sub(1)?)?;
        let within = &self.points[self.points.partition_point(|point| point.time <= from).min(next - 1)..next];
        let memory = within.iter().copied().reduce(|earlier, later| later.after(earlier))?;
        let Some(after) = self.points.get(next) else {
            let has_ended = before.time < from;
            let gauge = |size: Option<Bytes>| if has_ended { size.map(|_| Bytes(0)) } else { size };
            return Some(Point {
                memory_low: gauge(memory.memory_low),
                memory_high: gauge(memory.memory_high),
                ..before
            });
        };
        let share = (to - before.time).share_of(after.time - before.time).unwrap_or_default();
        let between = |low: u64, high: u64| low + (high.saturating_sub(low) as f64 * share) as u64;
        let size = |low: Option<Bytes>, high: Option<Bytes>| Some(Bytes(between(low?.0, high?.0)));
        Some(Point {
            cpu: Micros(between(before.cpu.0, after.cpu.0)),
            read: size(before.read, after.read),
            written: size(before.written, after.written),
            ..memory
        })
    }

    fn add(&mut self, point: Point) {
        let slot = |point: &Point| point.time.0 / self.resolution.0.max(1);
        match self.points.last_mut() {
            Some(last) if slot(last) == slot(&point) => *last = point.after(*last),
            _ => self.points.push(point),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct StepSeries {
    /// None for the whole job.
    #[n(0)]
    pub step: Option<StepId>,
    #[n(1)]
    pub series: Series,
}
