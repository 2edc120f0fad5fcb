//! What to ask for next time, drawn from like runs. docs/advice.md gives the rules and how they fare.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::{Basis, Digest, Mebibytes, Micros, Seconds, State, Text};

/// Nothing is lowered on fewer measured runs, and only so many of the latest count.
pub const FEWEST_RUNS: usize = 5;
const MOST_RUNS: usize = 200;

/// Slurm samples every 30 s by default, so its peak for a shorter run than this says nothing.
const SAMPLED_AFTER: Seconds = Seconds(60);

/// A change must save at least this share.
const WORTHWHILE: f64 = 0.2;

const LEAST_MEMORY: f64 = 500.0;
const LEAST_TIME: f64 = 600.0;

/// One user's runs of one script, as far as names tell: digits do not count.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Family {
    cluster: Text,
    user: (Text, Option<u32>),
    name: Text,
}

/// With `*` for each number.
pub fn name_pattern(name: &str) -> Text {
    let mut pattern: Vec<_> = name.chars().map(|each| if each.is_ascii_digit() { '*' } else { each }).collect();
    pattern.dedup_by(|one, other| *one == '*' && *other == '*');
    String::from_iter(pattern).into()
}

impl Family {
    fn of(run: &Digest) -> Self {
        let payer = &run.payer;
        let user = (payer.user.clone(), payer.uid.filter(|_| payer.user.is_empty()));
        Self { cluster: payer.cluster.clone(), user, name: name_pattern(&run.particulars.name) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Request {
    partition: Text,
    counts: [Option<u64>; 5],
}

impl Request {
    fn of(run: &Digest) -> Self {
        let (nodes, cpus) = (run.node_count.map(u64::from), run.cpus.map(u64::from));
        let (memory, time) = (run.memory.map(|memory| memory.0), run.time_limit.map(|limit| limit.0));
        Self { partition: run.payer.partition.clone(), counts: [nodes, cpus, run.gpus, memory, time] }
    }
}

impl Digest {
    fn has_run(&self) -> bool {
        self.elapsed.is_some() && self.state.is_some_and(State::is_final)
    }

    pub fn memory_a_node(&self) -> Option<Mebibytes> {
        Some(Mebibytes(self.memory?.0 / u64::from(self.node_count.unwrap_or(1).max(1)))).filter(|each| each.0 > 0)
    }

    /// What its fullest node needed, if that was really measured.
    pub fn measured_peak(&self) -> Option<Mebibytes> {
        let was_seen = self.peak_memory?.basis < Basis::Reported || self.elapsed? >= SAMPLED_AFTER.micros();
        self.particulars.fullest_node.filter(|peak| was_seen && peak.0 > 0)
    }

    /// With fewer CPUs, it takes no longer than it did plus all its work shared among them (Brent's bound).
    pub fn longest_on(&self, fewer_cpus: Option<u32>) -> Option<Micros> {
        match fewer_cpus {
            Some(cpus) => Some(self.elapsed? + Micros(self.cpu?.value.0 / u64::from(cpus))),
            None => self.elapsed,
        }
    }
}

/// What the rules need of a run.
#[derive(Clone, Copy)]
struct Run {
    is_complete: bool,
    ran_out_of_memory: bool,
    timed_out: bool,
    elapsed: Option<f64>,
    peak: Option<f64>,
    cpu: Option<f64>,
    is_one_task: bool,
    gpu_efficiency: Option<f64>,
}

/// The lowest and the highest that completed runs showed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Evidence {
    pub measured: usize,
    pub least: f64,
    pub most: f64,
}

impl Evidence {
    fn of(values: &[f64]) -> Option<Self> {
        let extreme = |pick: fn(f64, f64) -> f64| values.iter().copied().reduce(pick);
        Some(Self { measured: values.len(), least: extreme(f64::min)?, most: extreme(f64::max)? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict<T> {
    /// None to leave the request as it is.
    pub advised: Option<T>,
    pub evidence: Option<Evidence>,
    /// The like runs that were killed for want of it.
    pub kills: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    /// The latest of the like runs.
    pub latest: Digest,
    pub runs: usize,
    /// For each node. The evidence is in MiB.
    pub memory: Verdict<Mebibytes>,
    /// The evidence is in seconds.
    pub time: Verdict<Seconds>,
    /// The evidence is in CPUs that were busy.
    pub cpus: Verdict<u32>,
    /// Only if every measured run left its GPUs idle: how many those were.
    pub idle_gpu_runs: Option<usize>,
}

impl Advice {
    pub fn has_news(&self) -> bool {
        self.changes_anything() || self.idle_gpu_runs.is_some()
    }

    pub fn changes_anything(&self) -> bool {
        self.memory.advised.is_some() || self.time.advised.is_some() || self.cpus.advised.is_some()
    }
}

/// What the next value should stay under: the highest so far with a margin that shrinks as evidence grows, or if they
/// scatter, about Student's 99.8% prediction bound for their logarithms.
fn ceiling(values: &[f64]) -> Option<f64> {
    let count = Some(values.len()).filter(|count| *count >= FEWEST_RUNS)? as f64;
    let logs = || values.iter().map(|value| value.max(1.0).ln());
    let (mean, freedom) = (logs().sum::<f64>() / count, count - 1.0);
    let deviation = (logs().map(|log| (log - mean).powi(2)).sum::<f64>() / freedom).sqrt();
    let student = 2.88 * (1.0 + 2.3 / freedom + 8.0 / freedom.powi(2));
    let scattered = (mean + student * deviation * (1.0 + 1.0 / count).sqrt()).exp();
    Some(scattered.max(Evidence::of(values)?.most * (1.25 + 1.0 / count)))
}

/// Up to the largest of the steps that is at most a quarter of it.
fn rounded_up(amount: f64, steps: [u64; 3]) -> u64 {
    let step = steps.into_iter().rfind(|step| *step as f64 <= amount / 4.0).unwrap_or(steps[0]);
    (amount.ceil() as u64).min(u64::MAX / 2).next_multiple_of(step)
}

/// What bears on one limit.
struct Case {
    asked: Option<f64>,
    completed: Vec<f64>,
    /// Also of the runs that did not complete, and so might have needed more.
    highest: f64,
    kills: usize,
    /// The highest limit at which a run of the family was killed.
    killed_at: f64,
}

impl Case {
    fn new(
        runs: &VecDeque<Run>,
        asked: Option<u64>,
        killed_at: u64,
        killed: fn(&Run) -> bool,
        figure: impl Fn(&Run) -> Option<f64>,
    ) -> Self {
        Self {
            asked: asked.map(|asked| asked as f64),
            completed: runs.iter().filter(|run| run.is_complete).filter_map(&figure).collect(),
            highest: runs.iter().filter_map(&figure).fold(0.0, f64::max),
            kills: runs.iter().filter(|run| killed(run)).count(),
            killed_at: killed_at as f64,
        }
    }

    fn enough(&self, least: f64, steps: [u64; 3]) -> Option<u64> {
        let safe = if self.kills > 0 { 2.0 * self.asked? } else { ceiling(&self.completed)? };
        Some(rounded_up(safe.max(1.25 * self.highest).max(1.5 * self.killed_at).max(least), steps))
    }

    fn verdict<T>(&self, least: f64, steps: [u64; 3], unit: fn(u64) -> T) -> Verdict<T> {
        let is_worthwhile = |enough: &u64| self.asked.is_none_or(|asked| *enough as f64 <= asked * (1.0 - WORTHWHILE));
        let advised = self.enough(least, steps).filter(|enough| self.kills > 0 || is_worthwhile(enough));
        Verdict { advised: advised.map(unit), evidence: Evidence::of(&self.completed), kills: self.kills }
    }
}

#[derive(Default)]
struct Runs {
    by_request: HashMap<Request, (Digest, VecDeque<Run>)>,
    out_of_memory_at: Mebibytes,
    timed_out_at: Seconds,
}

/// Of each script, the latest run that has ended.
#[derive(Default)]
pub struct Latest(HashMap<Family, Digest>);

impl Latest {
    /// Newest first.
    pub fn offer(&mut self, run: &Digest) {
        if run.has_run() {
            self.0.entry(Family::of(run)).or_insert_with(|| run.clone());
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = &Digest> {
        self.0.values()
    }
}

/// What past runs showed.
#[derive(Default)]
pub struct Experience(HashMap<Family, Runs>);

impl Experience {
    /// Oldest first. One that has not both started and ended tells nothing.
    pub fn learn(&mut self, run: &Digest) {
        if !run.has_run() {
            return;
        }
        let (family, timed_out) = (self.0.entry(Family::of(run)).or_default(), run.state == Some(State::Timeout));
        if run.ran_out_of_memory {
            family.out_of_memory_at = family.out_of_memory_at.max(run.memory_a_node().unwrap_or_default());
        }
        if timed_out {
            let limit = run.time_limit.max(run.elapsed.map(Micros::whole_seconds));
            family.timed_out_at = family.timed_out_at.max(limit.unwrap_or_default());
        }
        let (latest, runs) = family.by_request.entry(Request::of(run)).or_default();
        latest.clone_from(run);
        if runs.len() == MOST_RUNS {
            runs.pop_front();
        }
        runs.push_back(Run {
            is_complete: run.state == Some(State::Completed) && !run.ran_out_of_memory,
            ran_out_of_memory: run.ran_out_of_memory,
            timed_out,
            elapsed: run.elapsed.map(Micros::as_seconds),
            peak: run.measured_peak().map(|peak| peak.0 as f64),
            cpu: run.cpu_use().map(|cpu| cpu.used),
            is_one_task: run.particulars.tasks == Some(1) && run.node_count == Some(1),
            gpu_efficiency: run.gpu_use().map(|gpu| gpu.efficiency()),
        });
    }

    /// For a run like this one. None if there has been none.
    pub fn advice(&self, like: &Digest) -> Option<Advice> {
        const MEMORY_STEPS: [u64; 3] = [100, 512, 1024];
        const TIME_STEPS: [u64; 3] = [300, 900, 3600];
        let family = self.0.get(&Family::of(like))?;
        let (latest, runs) = family.by_request.get(&Request::of(like))?;
        let (asked, limit) = (latest.memory_a_node().map(|each| each.0), latest.time_limit.map(|limit| limit.0));
        let memory = Case::new(runs, asked, family.out_of_memory_at.0, |run| run.ran_out_of_memory, |run| run.peak);
        let time_on = |cpus: Option<u32>| {
            let longest =
                |run: &Run| Some(run.elapsed? + cpus.map_or(Some(0.0), |cpus| Some(run.cpu? / f64::from(cpus)))?);
            Case::new(runs, limit, family.timed_out_at.0, |run| run.timed_out, longest)
        };
        let (mut memory, mut time) = (
            memory.verdict(LEAST_MEMORY, MEMORY_STEPS, Mebibytes),
            time_on(None).verdict(LEAST_TIME, TIME_STEPS, Seconds),
        );
        let mut cpus = fewer_cpus(latest, runs);
        // Fewer CPUs may take longer, which the time limit must allow for.
        let slower = time_on(cpus.advised);
        let fits = |enough: u64| limit.is_none_or(|limit| enough <= limit);
        cpus.advised =
            cpus.advised.filter(|_| time.kills == 0 && slower.enough(LEAST_TIME, TIME_STEPS).is_some_and(fits));
        if cpus.advised.is_some() {
            time.advised = slower.verdict(LEAST_TIME, TIME_STEPS, Seconds).advised;
            // Memory that is asked for by the CPU would shrink with them.
            memory.advised = memory.advised.or(latest.memory_a_node());
        }
        let gpus: Vec<_> = runs.iter().filter(|run| run.is_complete).filter_map(|run| run.gpu_efficiency).collect();
        let idle_gpus = Evidence::of(&gpus).filter(|gpus| gpus.measured >= FEWEST_RUNS && gpus.most < 0.01);
        let idle_gpu_runs = idle_gpus.map(|gpus| gpus.measured);
        Some(Advice { latest: latest.clone(), runs: runs.len(), memory, time, cpus, idle_gpu_runs })
    }
}

/// Only for one task: how several could be laid out anew is more than their figures tell.
fn fewer_cpus(latest: &Digest, runs: &VecDeque<Run>) -> Verdict<u32> {
    let completed = || runs.iter().filter(|run| run.is_complete);
    let busy: Vec<_> = completed().filter_map(|run| Some(run.cpu? / run.elapsed?)).collect();
    let evidence = Evidence::of(&busy);
    let enough = |busy: Evidence| if busy.most <= 1.05 { 1 } else { (busy.most * 1.25).ceil() as u32 };
    let is_sure = |busy: &Evidence| busy.measured >= FEWEST_RUNS && completed().all(|run| run.is_one_task);
    // Where whole cores are allocated, the capacity is of the CPUs that were asked for.
    let asked = latest.cpu_capacity.zip(latest.elapsed).and_then(|(capacity, elapsed)| capacity.share_of(elapsed));
    let advised = evidence.filter(is_sure).map(enough).filter(|enough| Some(2.0 * f64::from(*enough)) <= asked);
    Verdict { advised, evidence, kills: 0 }
}
