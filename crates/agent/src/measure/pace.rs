//! When to take the next sample.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use sledger_model::Bytes;

/// Keeps some work within a share of one core, after a first allowance.
pub struct Budget {
    since: Instant,
    one_part_in: u32,
    allowance: Duration,
    spent: Duration,
}

fn own_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl Budget {
    pub fn new(one_part_in: u32, allowance: Duration) -> Self {
        Self { since: Instant::now(), one_part_in, allowance, spent: Duration::ZERO }
    }

    pub fn spend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let before = own_cpu();
        let result = work();
        self.spent += own_cpu().saturating_sub(before);
        result
    }

    pub fn can_afford(&self, cost: Duration) -> bool {
        self.spent + cost <= self.allowance + self.since.elapsed() / self.one_part_in
    }

    /// When what was spent will have been earned.
    pub fn next_allowed(&self) -> Instant {
        self.since + self.spent.saturating_sub(self.allowance) * self.one_part_in
    }
}

const FIRST_INTERVAL: Duration = Duration::from_millis(20);
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
const ALLOWANCE_A_STEP: Duration = Duration::from_millis(3);

const ALLOWANCE_A_PEAK: Duration = Duration::from_millis(2);

/// Samples come quickly after a step starts and then once a second, or as much more rarely as 0.04% of a core needs.
pub struct Pace {
    pub budget: Budget,
    interval: Duration,
    last: Instant,
    /// As of the last sample.
    spent: Duration,
    /// The last peak of memory that earned an allowance.
    peak: Bytes,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            budget: Budget::new(2500, Duration::ZERO),
            interval: FIRST_INTERVAL,
            last: Instant::now(),
            spent: Duration::ZERO,
            peak: Bytes(0),
        }
    }

    pub fn step_started(&mut self) {
        self.budget.allowance += ALLOWANCE_A_STEP;
        // Steps that start in quick succession must not put the sample off for ever.
        if self.interval > FIRST_INTERVAL {
            (self.interval, self.last) = (FIRST_INTERVAL, Instant::now());
        }
    }

    /// `hurry` if CPU time that no sample sees is lost.
    pub fn sampled(&mut self, hurry: bool, peak: Bytes) {
        // Memory that is rising must not use up the samples that are to find its top. Few can each find a new peak.
        let cost = self.budget.spent - std::mem::replace(&mut self.spent, self.budget.spent);
        if peak - self.peak > Bytes(self.peak.0 / 32 + (4 << 20)) {
            (self.budget.allowance, self.peak) = (self.budget.allowance + cost.min(ALLOWANCE_A_PEAK), peak);
        }
        self.interval = (self.interval * 2).min(if hurry { FIRST_INTERVAL * 2 } else { USUAL_INTERVAL });
        self.last = Instant::now();
    }

    pub fn due(&self) -> Instant {
        (self.last + self.interval).max(self.budget.next_allowed())
    }
}
