//! A meter on a cgroup that Slurm may remove at any moment, and that may not hold all the processes.

use minicbor::{Decode, Encode};
use sledger_model::{CpuTime, Micros, Point};

use super::member::{excess, higher};
use crate::measure::{Meter, Reading};

#[derive(Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Gauge {
    #[n(0)] pub meter: Meter,
    /// The cgroup's CPU time when it was last read, and how far the sum over processes then fell short of it.
    #[n(1)] counted: Option<CpuTime>,
    #[n(2)] shortfall: CpuTime,
    /// The counter was gone at the last reading, and had not been read after the tasks' end.
    #[n(3)] missed_the_end: bool,
}

impl Gauge {
    pub fn has_counter(&self) -> bool {
        self.counted.is_some() && !self.missed_the_end
    }

    /// Returns the reading as the counter corrects it.
    pub fn observe(&mut self, time: Micros, mut reading: Reading, is_settled: bool) -> (Reading, Point) {
        let counted = self.meter.cgroup.cpu();
        self.missed_the_end = counted.is_none() && !self.meter.is_closed;
        self.counted = counted.or(self.counted);
        if let Some(counted) = counted.filter(|_| is_settled) {
            self.shortfall = excess(counted, reading.work.cpu);
        }
        reading.work.cpu = higher(self.counted.unwrap_or_default(), reading.work.cpu + self.shortfall);
        reading.cpu_may_be_short &= !self.has_counter();
        (reading, self.meter.observe(time, reading))
    }
}
