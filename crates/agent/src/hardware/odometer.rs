//! Turns readings of counters into their increases, across resets, wraps and devices that come and go.

use std::collections::BTreeMap;
use std::time::Duration;

use sledger_model::{Counting, Device, Hardware, Increase, Text};

/// More than any one processor draws.
const MOST_MICROJOULES_A_SECOND: f64 = 1e9;

#[derive(Default)]
pub struct Odometer {
    /// Each device as it was last seen with counters, and whether the last reading had it. None before the first.
    known: Option<BTreeMap<Text, (Device, bool)>>,
}

fn was_reset(before: Counting, now: Counting) -> bool {
    let (Counting::Together { since, events }, Counting::Together { since: new_since, events: new_events }) =
        (before, now)
    else {
        return false;
    };
    since != new_since || new_events < events
}

impl Odometer {
    /// The increases since the last call, `period` ago, and whether some were lost.
    pub fn advance(&mut self, hardware: Hardware, devices: &[Device], period: Duration) -> (Vec<Increase>, bool) {
        let is_first = self.known.is_none();
        let mut earlier = self.known.take().unwrap_or_default();
        let (mut known, mut increases, mut lost_some) = (BTreeMap::new(), Vec::new(), false);
        for device in devices.iter().filter(|device| !device.overlaps) {
            let before = earlier.remove(&device.name).map(|(before, _)| before);
            // What is new since the last reading has counted nothing else, if it counts from its own start.
            let starts_now = before.is_none() && !is_first && matches!(device.counting, Counting::Together { .. });
            let reset = before.as_ref().is_some_and(|before| was_reset(before.counting, device.counting));
            for &(metric, value) in &device.counters {
                let (amount, is_whole) =
                    match (before.as_ref().and_then(|before| before.counter(metric)), device.counting) {
                        (None, _) if starts_now => (value, true),
                        (None, _) => {
                            lost_some |= !is_first;
                            continue;
                        }
                        (Some(last), Counting::WrapsAt(range)) => {
                            let amount =
                                value.checked_sub(last).unwrap_or(range.saturating_sub(last).saturating_add(value));
                            (amount, period.as_secs_f64() * MOST_MICROJOULES_A_SECOND < range as f64)
                        }
                        (Some(last), _) if reset || value < last => (value, false),
                        (Some(last), _) => (value - last, true),
                    };
                lost_some |= !is_whole;
                increases.push(Increase { hardware, device: device.name.clone(), metric, amount });
            }
            let kept = before.filter(|_| device.counters.is_empty()).unwrap_or_else(|| device.clone());
            known.insert(device.name.clone(), (kept, true));
        }
        // A server drops the entry of a job that has long been idle. Anything else takes its last counts with it.
        for (name, (device, was_there)) in earlier.into_iter().filter(|(_, (device, _))| device.job.is_none()) {
            lost_some |= was_there && !device.counters.is_empty();
            known.insert(name, (device, false));
        }
        self.known = Some(known);
        (increases, lost_some)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use sledger_model::Metric;

    use super::*;

    fn total(readings: impl IntoIterator<Item = Option<(u64, Counting)>>) -> (u64, bool) {
        let mut odometer = Odometer::default();
        readings.into_iter().fold((0, false), |(sum, lost), reading| {
            let device = reading.map(|(value, counting)| Device {
                counters: vec![(Metric::ReadBytes, value)],
                counting,
                ..Device::default()
            });
            let (increases, lost_now) = odometer.advance(Hardware::Lustre, device.as_slice(), Duration::ZERO);
            (sum + increases.iter().map(|increase| increase.amount).sum::<u64>(), lost || lost_now)
        })
    }

    fn mount(bytes: u64, since: u64) -> Option<(u64, Counting)> {
        Some((bytes, Counting::Together { since: Some(since), events: bytes }))
    }

    #[test]
    fn a_reset_shows_by_its_time_even_if_the_counter_has_passed_its_old_value() {
        assert_eq!(total([mount(100, 1), mount(110, 1), mount(500, 2)]), (510, true));
    }

    #[test]
    fn a_new_mount_counts_whole_but_a_new_port_only_from_when_it_is_seen() {
        assert_eq!(total([None, mount(70, 1), mount(100, 1)]), (100, false));
        assert_eq!(total([None, Some((70, Counting::Running)), Some((100, Counting::Running))]), (30, true));
    }

    #[test]
    fn what_comes_back_does_not_bring_its_old_total() {
        assert_eq!(total([mount(1000, 1), None, mount(1005, 1)]), (5, true));
    }

    proptest! {
        #[test]
        fn wrapping_loses_nothing(start in 0..1000u64, rises in proptest::collection::vec(0..1000u64, 0..30)) {
            let values = rises.iter().scan(start, |value, rise| { *value += rise; Some(*value) });
            let readings = [start].into_iter().chain(values).map(|value| Some((value % 1000, Counting::WrapsAt(1000))));
            prop_assert_eq!(total(readings), (rises.iter().sum(), false));
        }
    }
}
