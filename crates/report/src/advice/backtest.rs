//! How the advice would have fared: each completed run is held against what had ended when it was submitted.

use std::collections::BTreeMap;

use anyhow::Result;
use sledger_model::{Digest, Experience, Query, Search, State, Timestamp, longest_on};

use crate::History;
use crate::sheet::{Column, Unit};

/// Of one resource. Amounts are in hours of a CPU, of a GiB, or of the time limit.
#[derive(Default)]
pub struct Backtest {
    resource: &'static str,
    runs: u64,
    /// Those that would have asked for less, and whose need is known.
    lowered: u64,
    killed: u64,
    asked: f64,
    /// By the runs that would have lived. Where the advice is to ask for more, that counts against it.
    saved: f64,
}

impl Backtest {
    /// `hours` turns the three others into amounts. Returns whether it was lowered, and whether killed.
    fn count(&mut self, asked: Option<f64>, advised: Option<f64>, needed: Option<f64>, hours: f64) -> (bool, bool) {
        let Some((asked, needed)) = asked.zip(needed) else { return (false, false) };
        let advised = advised.unwrap_or(asked);
        let (is_lowered, is_killed) = (advised < asked, advised < asked && needed > advised);
        self.runs += 1;
        self.lowered += u64::from(is_lowered);
        self.killed += u64::from(is_killed);
        self.asked += asked * hours;
        self.saved += if is_killed { 0.0 } else { (asked - advised) * hours };
        (is_lowered, is_killed)
    }

    /// Memory, time, CPUs, and runs as a whole.
    pub fn run(history: &mut dyn History, query: Query, now: Timestamp) -> Result<[Self; 4]> {
        let mut all = ["memory", "time", "cpus", "any"].map(|resource| Self { resource, ..Self::default() });
        let (mut experience, mut going_on, mut count) =
            (Experience::default(), BTreeMap::<(Timestamp, u64), Digest>::new(), 0);
        history.search(&Search { query, newest_first: false, now }, &mut |found| {
            let run = found.whole();
            while let Some(ended) = going_on.first_entry().filter(|first| first.key().0 <= run.filed) {
                experience.learn(&ended.remove());
            }
            if run.state == Some(State::Completed) && run.elapsed.is_some() {
                judge(&mut all, &experience, run);
            }
            count += 1;
            going_on.insert((run.until, count), run.clone());
            Ok(())
        })?;
        Ok(all)
    }

    pub fn columns() -> Vec<Column<Self>> {
        type C = Column<Backtest>;
        let amount = |it: &Backtest, amount: f64| (it.asked > 0.0).then_some(amount);
        vec![
            C::text("resource", |it| it.resource.into()).shown("Resource", 0),
            C::whole("runs", Unit::Count, |it| Some(it.runs)).shown("Completed runs", 0),
            C::whole("lowered", Unit::Count, |it| Some(it.lowered)).shown("Told to ask less", 0),
            C::whole("killed", Unit::Count, |it| Some(it.killed)).shown("Killed", 0),
            C::real("killed_share", Unit::Fraction, |it| Some(it.killed as f64 / it.lowered as f64))
                .shown("Of those", 0),
            C::real("asked_hours", Unit::Count, move |it| amount(it, it.asked)),
            C::real("saved_hours", Unit::Count, move |it| amount(it, it.saved)),
            C::real("saved_share", Unit::Fraction, |it| Some(it.saved / it.asked)).shown("Saved", 0),
        ]
    }
}

fn judge([memory, time, cpus, any]: &mut [Backtest; 4], experience: &Experience, run: &Digest) {
    let advice = experience.advice(run);
    let (size, limit, fewer) =
        advice.map_or((None, None, None), |it| (it.memory.advised, it.time.advised, it.cpus.advised));
    let (hours, nodes) =
        (run.elapsed.unwrap_or_default().as_seconds() / 3600.0, f64::from(run.node_count.unwrap_or(1)));
    let [asked, advised, needed] =
        [run.memory_a_node(), size, run.particulars.fullest_node].map(|size| size.map(|size| size.0 as f64));
    let [asked_time, advised_time] = [run.time_limit, limit].map(|limit| limit.map(|limit| limit.0 as f64));
    let longest = match fewer {
        Some(fewer) => run.cpu.map(|cpu| longest_on(fewer, hours * 3600.0, cpu.value.as_seconds())),
        None => Some(hours * 3600.0),
    };
    let (is_on_fewer, _) = cpus.count(run.cpus.map(f64::from), fewer.map(f64::from), run.cpu.map(|_| 0.0), hours);
    // On fewer CPUs, it may overrun even the limit that it had.
    let overruns = is_on_fewer && advised_time.is_none() && asked_time.is_some() && longest > asked_time;
    cpus.killed += u64::from(overruns);
    let outcomes = [
        memory.count(asked, advised, needed, hours * nodes / 1024.0),
        time.count(asked_time, advised_time, longest, 1.0 / 3600.0),
        (is_on_fewer, overruns),
    ];
    any.runs += 1;
    any.lowered += u64::from(outcomes.iter().any(|(is_lowered, _)| *is_lowered));
    any.killed += u64::from(outcomes.iter().any(|(_, is_killed)| *is_killed));
}
