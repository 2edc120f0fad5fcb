//! Reads series at other times than their own, so that they can be put together.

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
    pub fn of(field: &Field, points: &[Point]) -> Self {
        let readings = points.iter().filter_map(|point| Some((point.time, (field.get)(point)?))).collect();
        Self { kind: field.kind, readings, next: 0 }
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
    /// The times of its first and last points.
    pub(super) fn span(&self) -> Option<[Micros; 2]> {
        let packed = packing::times(&self.packed);
        let times = || packed.iter().copied().chain(self.recent.iter().map(|point| point.time));
        Some([times().next()?, times().next_back()?])
    }

    /// Of what ran side by side, each starting after its own delay. Only one of them is unpacked at a time.
    pub fn sum(parts: &[(Micros, &Self)]) -> Self {
        if let [(delay, only)] = parts {
            let mut points = only.unpacked();
            points.iter_mut().for_each(|point| point.time += *delay);
            return Self::of(points);
        }
        let spans = parts.iter().filter_map(|(delay, part)| Some(part.span()?.map(|time| time + *delay)));
        let Some([start, end]) = spans.reduce(|all, one| [all[0].min(one[0]), all[1].max(one[1])]) else {
            return Self::default();
        };
        let slots = parts.iter().map(|(_, part)| part.len()).fold(2, usize::max) as u128 - 1;
        let times: Vec<_> =
            (0..=slots).map(|slot| start + Micros((u128::from((end - start).0) * slot / slots) as u64)).collect();
        let mut sums: Vec<_> = FIGURES.iter().map(|_| (vec![None; times.len()], Micros(0))).collect();
        for (delay, part) in parts {
            let points = part.unpacked();
            let Some(ended) = points.last().map(|last| last.time + *delay) else { continue };
            for (field, (sums, last_read)) in FIGURES.iter().zip(&mut sums) {
                let mut readings = Readings::of(field, &points);
                let Some(its_last) = readings.last_time() else { continue };
                // What was read to a part's end stays known while the others go on.
                *last_read = (*last_read).max(if its_last + *delay < ended { its_last + *delay } else { end });
                for slot in times.partition_point(|time| time < delay)..times.len() {
                    let Some(value) = readings.until(times[slot] - *delay) else { continue };
                    let is_gone = field.kind != Kind::Counter && ended < times[slot.saturating_sub(1)];
                    let sum: &mut u64 = sums[slot].get_or_insert(0);
                    *sum = sum.saturating_add(if is_gone { 0 } else { value });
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
