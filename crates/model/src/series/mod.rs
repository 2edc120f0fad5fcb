//! Usage over time.

mod hardware;
mod packing;
mod point;
mod resample;

use std::sync::OnceLock;

pub use hardware::HardwareSeries;
use minicbor::bytes::ByteVec;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};
pub use point::Point;

use crate::{Micros, StepId};

/// Packing takes in all the points anew, so it waits for so many more.
const MOST_RECENT: usize = 12;

/// At most [`Series::MAX_POINTS`] points however long the job runs. Packing keeps each counter's total and each peak
/// exactly, and rounds the rest to within 1% of a level, or of a counter's last steps.
#[derive(Clone, Debug, Default)]
pub struct Series {
    packed: Vec<u8>,
    /// To be added to the times of the packed ones.
    delay: Micros,
    /// Those that follow them.
    recent: Vec<Point>,
    /// Readings within one slot of this length share a point.
    resolution: Micros,
    /// Both kinds, once they have been asked for.
    all: OnceLock<Vec<Point>>,
}

impl Series {
    pub const MAX_POINTS: usize = 1000;

    fn of(points: Vec<Point>) -> Self {
        Self { recent: points, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.packed.is_empty() && self.recent.is_empty()
    }

    /// Unpacked, they take some twenty times the room for as long as the series lives.
    pub fn points(&self) -> &[Point] {
        if self.packed.is_empty() { &self.recent } else { self.all.get_or_init(|| self.unpacked()) }
    }

    fn unpacked(&self) -> Vec<Point> {
        let mut points = packing::unpack(&self.packed);
        points.iter_mut().for_each(|point| point.time += self.delay);
        points.reserve_exact(self.recent.len());
        points.extend(&self.recent);
        points
    }

    fn len(&self) -> usize {
        packing::count(&self.packed) + self.recent.len()
    }

    pub fn push(&mut self, point: Point) {
        self.all.take();
        self.recent.push(point);
        thin(&mut self.recent, self.resolution);
        if self.recent.len() <= MOST_RECENT && self.len() <= Self::MAX_POINTS {
            return;
        }
        let mut points = self.unpacked();
        while points.len() > Self::MAX_POINTS {
            self.resolution = self.resolution.times(2u32).max(Micros::from_millis(125));
            thin(&mut points, self.resolution);
        }
        // The last one's slot may still be open.
        self.recent = points.split_off(points.len() - 1);
        (self.packed, self.delay) = (packing::pack(&points), Micros(0));
    }

    fn all_packed(&self) -> Vec<u8> {
        let is_ready = self.recent.is_empty() && self.delay == Micros(0);
        if is_ready { self.packed.clone() } else { packing::pack(&self.unpacked()) }
    }

    fn delayed(&self, by: Micros) -> Self {
        let recent = self.recent.iter().map(|point| Point { time: point.time + by, ..*point }).collect();
        Self { packed: self.packed.clone(), delay: self.delay + by, recent, ..Self::default() }
    }

    /// In the least room, for one that will grow no more.
    #[must_use]
    pub fn compacted(&self) -> Self {
        Self { packed: self.all_packed(), resolution: self.resolution, ..Self::default() }
    }
}

fn thin(points: &mut Vec<Point>, resolution: Micros) {
    let slot = |point: &Point| point.time.0 / resolution.0.max(1);
    points.dedup_by(|later, earlier| (slot(later) == slot(earlier)).then(|| earlier.absorb(later)).is_some());
}

/// Two are equal if they would be stored alike.
impl PartialEq for Series {
    fn eq(&self, other: &Self) -> bool {
        self.resolution == other.resolution && self.all_packed() == other.all_packed()
    }
}

impl Eq for Series {}

/// A release that knows only `points` reads an empty series, and so still gets the totals beside it.
#[derive(Encode, Decode)]
#[rustfmt::skip]
struct Stored {
    /// No longer written.
    #[n(0)] points: Vec<Point>,
    #[n(1)] resolution: Micros,
    #[n(2)] packed: Option<ByteVec>,
}

impl<C> Encode<C> for Series {
    fn encode<W: encode::Write>(&self, to: &mut Encoder<W>, context: &mut C) -> Result<(), encode::Error<W::Error>> {
        let packed = (!self.is_empty()).then(|| self.all_packed().into());
        Stored { points: Vec::new(), resolution: self.resolution, packed }.encode(to, context)
    }
}

impl<'b, C> Decode<'b, C> for Series {
    fn decode(from: &mut Decoder<'b>, context: &mut C) -> Result<Self, decode::Error> {
        let Stored { points, resolution, packed } = Stored::decode(from, context)?;
        let series = Self { packed: packed.map(Vec::from).unwrap_or_default(), resolution, ..Self::of(points) };
        let is_whole = packing::columns(&series.packed).is_some() && series.len() <= Self::MAX_POINTS;
        is_whole.then_some(series).ok_or_else(|| decode::Error::message("a series is damaged"))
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
