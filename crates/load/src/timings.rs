//! How long each of many things took.

use std::fmt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::server::output;

#[derive(Default)]
pub struct Timings(pub Vec<Duration>);

impl Timings {
    /// Returns what the command printed.
    pub fn time(&mut self, command: &mut Command) -> Result<String> {
        let began = Instant::now();
        output(command).inspect(|_| self.0.push(began.elapsed()))
    }

    /// In milliseconds, by nearest rank.
    pub fn percentile(&self, percent: usize) -> Option<f64> {
        let mut sorted = self.0.clone();
        sorted.sort();
        Some(sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?)?.as_secs_f64() * 1e3)
    }
}

impl fmt::Display for Timings {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        let [Some(median), Some(most), Some(all)] = [50, 99, 100].map(|percent| self.percentile(percent)) else {
            return write!(to, "none");
        };
        write!(to, "median {median:.1} ms, 99% {most:.1} ms, longest {all:.0} ms, of {}", self.0.len())
    }
}

#[test]
fn percentiles_go_by_nearest_rank() {
    let timings = Timings((1..=200).rev().map(Duration::from_millis).collect());
    assert_eq!(timings.to_string(), "median 100.0 ms, 99% 198.0 ms, longest 200 ms, of 200");
}
