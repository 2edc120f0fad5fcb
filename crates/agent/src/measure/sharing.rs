//! Counting each page once where no cgroup does it for us.
//!
//! Forked processes share anonymous pages, and any may share shared memory. Only a walk of their page tables says how
//! many, and that takes milliseconds a gigabyte. Between walks, each process counts for what it had at the last one
//! and the anonymous memory that it has gained since, which errs low.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use sledger_collect::Root;
use sledger_model::Bytes;

use super::pace::Budget;
use super::tracked::Tracked;

/// If no more than this can be counted twice, no walk is worth it.
const NEGLIGIBLE: Bytes = Bytes(4 << 20);

/// A walk during quick growth is soon out of date, so it is put off for up to this long.
const PATIENCE: Duration = Duration::from_secs(2);

/// How fast the kernel walks.
const BYTES_A_NANOSECOND: u64 = 300;

pub struct Sharing {
    budget: Budget,
    /// The number of sharers, their memory and their page faults at the last walk. Faults reveal copying on write.
    walked: (usize, Bytes, u64),
    last_walk: Instant,
    last_sum: Bytes,
}

impl Default for Sharing {
    fn default() -> Self {
        let budget = Budget::new(5000, Duration::from_millis(15));
        Self { budget, walked: Default::default(), last_walk: Instant::now(), last_sum: Bytes(0) }
    }
}

impl Sharing {
    /// Sets each process's portion.
    pub fn apportion(&mut self, root: &Root, processes: Vec<&mut Tracked>) {
        let parents: HashSet<_> =
            processes.iter().filter(|each| each.stat.is_fork).map(|each| each.stat.parent).collect();
        let shareable = |each: &Tracked| match each.stat.is_fork || parents.contains(&Some(each.pid)) {
            true => each.needed(),
            false => each.memory.map(|memory| memory.shared).unwrap_or_default(),
        };
        let (mut sharers, alone): (Vec<_>, Vec<_>) = processes.into_iter().partition(|each| shareable(each).0 > 0);
        let amounts = || sharers.iter().map(|each| shareable(each));
        let sum: Bytes = amounts().sum();
        let is_negligible = sum - amounts().max().unwrap_or_default() <= NEGLIGIBLE;
        let is_settled = (sum - self.last_sum) + (self.last_sum - sum) <= Bytes(sum.0 / 50);
        self.last_sum = sum;
        for each in alone.into_iter().chain(sharers.extract_if(.., |_| is_negligible)) {
            each.portion = each.needed();
        }
        let state = (sharers.len(), sum, sharers.iter().map(|each| each.stat.own.minor_faults).sum());
        let is_due = is_settled || self.last_walk.elapsed() > PATIENCE;
        if !sharers.is_empty()
            && state != self.walked
            && is_due
            && self.budget.can_afford(Duration::from_nanos(sum.0 / BYTES_A_NANOSECOND))
        {
            self.budget.spend(|| walk(root, &mut sharers));
            (self.walked, self.last_walk) = (state, Instant::now());
        }
    }
}

fn walk(root: &Root, sharers: &mut [&mut Tracked]) {
    let portions: Vec<_> =
        sharers.iter().map(|each| root.process(each.pid).proportional_memory().unwrap_or(each.portion)).collect();
    // The processes are read one after another. A page that was mapped or unmapped meanwhile may have been counted
    // more than once, so as much as their sizes changed is taken off.
    let change = |each: &&mut Tracked| {
        let now = root.process(each.pid).memory().map(|memory| memory.needed()).unwrap_or_default();
        (now - each.needed()) + (each.needed() - now)
    };
    let sum: Bytes = portions.iter().copied().sum();
    let certain = (sum - sharers.iter().map(change).sum()).share_of(sum).unwrap_or_default();
    for (each, portion) in sharers.iter_mut().zip(portions) {
        each.portion = Bytes((portion.0 as f64 * certain) as u64).min(each.needed());
    }
}
