use minicbor::{Decode, Encode};

use crate::{Bytes, Micros, StepId};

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
