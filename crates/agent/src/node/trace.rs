//! The series of a step or a job, which takes no room while it is idle.

use minicbor::{Decode, Encode};
use sledger_model::{Micros, Point, Series};

#[derive(Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Trace {
    #[n(0)] series: Series,
    /// The last of a row of points at which nothing changed.
    #[n(1)] idle: Option<Point>,
}

impl Trace {
    pub fn starting_at(time: Micros) -> Self {
        Self { series: Series::default(), idle: Some(Point::origin(time)) }
    }

    pub fn push(&mut self, point: Point) {
        self.idle.take().into_iter().chain([point]).for_each(|point| self.series.push(point));
    }

    pub fn rest(&mut self, point: Point) {
        self.idle = Some(point);
    }

    pub fn series(&self) -> Series {
        let mut series = self.series.clone();
        self.idle.into_iter().for_each(|point| series.push(point));
        series.compacted()
    }
}
