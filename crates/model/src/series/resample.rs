//! Reads series at other times than their own, so that they can be put together.

use super::packing::Column;
use super::point::{FIGURES, Field, Kind, Point};
use super::{Series, packing};
use crate::Micros;

/// One figure of a series, at the times at which it has one.
pub(super) struct Readings {
    kind: Kind,
    readings: Vec<(Micros, u64)>,
    /// The first that is later than the last time asked for.
    next: usize,
}

impl Readings {
    fn new(field: &Field, readings: impl IntoIterator<Item = (Micros, u64)>) -> Self {
        Self { kind: field.kind, readings: readings.into_iter().collect(), next: 0 }
    }

    pub fn last_time(&self) -> Option<Micros> {
        self.readings.last().map(|(time, _)| *time)
    }

    /// Over the stretch since the last call. A counter rises evenly between readings. None before the first.
    pub fn until(&mut self, time: Micros) -> Option<u64> {
        let first = self.next;
        self.next += self.readings[first..].iter().take_while(|(read, _)| *read <= time).count();
        let last = self.next.checked_sub(1)?;
        if let (Kind::Counter, [(from, low), (to, high), ..]) = (self.kind, &self.readings[last..]) {
            let share = (time - *from).share_of(*to - *from).unwrap_or_default();
            return Some(low.saturating_add((high.saturating_sub(*low) as f64 * share) as u64));
        }
        let within = self.readings[first.min(last)..=last].iter().map(|(_, value)| *value);
        within.reduce(|earlier, later| self.kind.join(earlier, later))
    }
}

/// Takes a figure from the points that lie wholly after its last reading.
pub(super) fn forget_after(points: &mut [Point], field: &Field, last_read: Micros) {
    let unread = points.iter_mut().skip_while(|point| point.time < last_read).skip(1);
    unread.for_each(|point| (field.set)(point, None));
}

impl Series {
    pub(super) fn times(&self) -> Vec<Micros> {
        let packed = packing::columns(&self.packed).and_then(|columns| Some(columns.first()?.values()));
        let packed = packed.unwrap_or_default().into_iter().map(|(_, time)| Micros(time) + self.delay);
        packed.chain(self.recent.iter().map(|point| point.time)).collect()
    }

    /// The times of its first and last points.
    pub(super) fn span(&self) -> Option<[Micros; 2]> {
        let times = self.times();
        Some([*times.first()?, *times.last()?])
    }

    /// Each of `FIGURES`, as if its points were at these times. It makes no points, which would be slower.
    pub(super) fn readings(&self, times: &[Micros]) -> impl Iterator<Item = Readings> {
        let columns = packing::columns(&self.packed).unwrap_or_default();
        (1..).zip(FIGURES).map(move |(index, field)| {
            let packed = columns.iter().find(|column| column.field == index).map(Column::values).unwrap_or_default();
            let mut readings = Readings::new(field, packed.into_iter().map(|(point, value)| (times[point], value)));
            let recent = self.recent.iter().zip(&times[times.len() - self.recent.len()..]);
            readings.readings.extend(recent.filter_map(|(point, time)| Some((*time, (field.get)(point)?))));
            readings
        })
    }

    /// Of what ran side by side, each starting after its own delay. Only one of them is unpacked at a time.
    pub fn sum(parts: &[(Micros, &Self)]) -> Self {
        if let [(delay, only)] = parts {
            return only.delayed(*delay);
        }
        let spans = parts.iter().filter_map(|(delay, part)| Some(part.span()?.map(|time| time + *delay)));
        let Some([start, end]) = spans.reduce(|all, one| [all[0].min(one[0]), all[1].max(one[1])]) else {
            return Self::default();
        };
        let slots = parts.iter().map(|(_, part)| part.len()).fold(2, usize::max) as u128 - 1;
        let times: Vec<_> =
            (0..=slots).map(|slot| start + Micros((u128::from((end - start).0) * slot / slots) as u64)).collect();
        let mut sums: Vec<_> = FIGURES.iter().map(|_| (vec![None::<u64>; times.len()], Micros(0))).collect();
        for (delay, part) in parts {
            let own_times: Vec<_> = part.times().into_iter().map(|time| time + *delay).collect();
            let Some(&ended) = own_times.last() else { continue };
            for (mut readings, (sums, last_read)) in part.readings(&own_times).zip(&mut sums) {
                let Some(its_last) = readings.last_time() else { continue };
                // What was read to a part's end stays known while the others go on.
                *last_read = (*last_read).max(if its_last < ended { its_last } else { end });
                let mut from = start;
                for (sum, to) in sums.iter_mut().zip(&times) {
                    let is_gone = readings.kind != Kind::Counter && ended < std::mem::replace(&mut from, *to);
                    if let Some(value) = readings.until(*to) {
                        *sum = Some(sum.unwrap_or(0).saturating_add(if is_gone { 0 } else { value }));
                    }
                }
            }
        }
        let mut points: Vec<_> = times.iter().map(|time| Point { time: *time, ..Point::default() }).collect();
        for (field, (sums, last_read)) in FIGURES.iter().zip(sums) {
            points.iter_mut().zip(sums).for_each(|(point, sum)| (field.set)(point, sum));
            forget_after(&mut points, field, last_read);
        }
        Self::of(points)
    }
}
