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

/// The least that is ever advised, and the steps to which advice is rounded up.
type Scale = (f64, [u64; 3]);
const MEMORY: Scale = (500.0, [100, 512, 1024]);
const TIME: Scale = (600.0, [300, 900, 3600]);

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

/// Like runs have this in common. For memory they also asked for as much of it, and for time and CPUs for as much time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shape {
    partition: Text,
    nodes: Option<u32>,
    cpus: Option<u32>,
    gpus: Option<u64>,
}

impl Shape {
    fn of(run: &Digest) -> Self {
        Self { partition: run.payer.partition.clone(), nodes: run.node_count, cpus: run.cpus, gpus: run.gpus }
    }
}

impl Digest {
    fn has_run(&self) -> bool {
        self.elapsed.is_some() && self.state.is_some_and(State::is_final)
    }

    pub fn memory_a_node(&self) -> Option<Mebibytes> {
        Some(Mebibytes(self.memory?.0 / u64::from(self.node_count.unwrap_or(1).max(1)))).filter(|each| each.0 > 0)
    }

    /// What its fullest node needed, if it ran long enough for that to be known.
    pub fn measured_peak(&self) -> Option<Mebibytes> {
        let was_seen = self.peak_memory?.basis < Basis::Reported || self.elapsed? >= SAMPLED_AFTER.micros();
        self.particulars.fullest_node.filter(|peak| was_seen && peak.0 > 0)
    }
}

/// What the rules need of a run.
#[derive(Clone, Copy)]
struct Run {
    memory: Option<Mebibytes>,
    time_limit: Option<Seconds>,
    is_complete: bool,
    ran_out_of_memory: bool,
    timed_out: bool,
    elapsed: Option<f64>,
    peak: Option<f64>,
    /// Even if it may have needed more.
    seen_peak: f64,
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
    /// The run whose request it is about.
    pub like: Digest,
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

/// How far a script's like runs have differed from one to the next, under any request. A few may agree by chance.
#[derive(Clone, Copy, Default)]
struct Scatter {
    /// Each is an estimate of the variance of the logarithms.
    squares: f64,
    pairs: f64,
}

impl Scatter {
    /// As so many runs, beside those that are alike.
    const MOST_WEIGHT: f64 = 10.0;

    fn add(&mut self, before: Option<f64>, now: Option<f64>) {
        if let Some((before, now)) = before.zip(now) {
            self.squares += (now.max(1.0) / before.max(1.0)).ln().powi(2) / 2.0;
            self.pairs += 1.0;
        }
    }
}

/// What the next value should stay under: the highest so far with a margin that shrinks as evidence grows, or if they
/// scatter, about Student's 99.8% prediction bound for their logarithms.
fn ceiling(values: &[f64], family: Scatter) -> Option<f64> {
    let count = Some(values.len()).filter(|count| *count >= FEWEST_RUNS)? as f64;
    let logs = || values.iter().map(|value| value.max(1.0).ln());
    let (mean, freedom) = (logs().sum::<f64>() / count, count - 1.0);
    let squares = logs().map(|log| (log - mean).powi(2)).sum::<f64>();
    let weight = family.pairs.min(Scatter::MOST_WEIGHT);
    let pooled = (squares + weight * family.squares / family.pairs.max(1.0)) / (freedom + weight);
    let deviation = pooled.max(squares / freedom).sqrt();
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
    scatter: Scatter,
}

impl Case {
    fn new(
        runs: &[&Run],
        asked: Option<u64>,
        (killed_at, scatter): (u64, Scatter),
        killed: fn(&Run) -> bool,
        figure: impl Fn(&Run) -> Option<f64>,
    ) -> Self {
        Self {
            asked: asked.map(|asked| asked as f64),
            completed: runs.iter().filter(|run| run.is_complete).filter_map(|run| figure(run)).collect(),
            highest: runs.iter().filter_map(|run| figure(run)).fold(0.0, f64::max),
            kills: runs.iter().filter(|run| killed(run)).count(),
            killed_at: killed_at as f64,
            scatter,
        }
    }

    fn enough(&self, (least, steps): Scale) -> Option<u64> {
        let safe = if self.kills > 0 { 2.0 * self.asked? } else { ceiling(&self.completed, self.scatter)? };
        Some(rounded_up(safe.max(1.25 * self.highest).max(1.5 * self.killed_at).max(least), steps))
    }

    fn verdict<T>(&self, scale: Scale, unit: fn(u64) -> T) -> Verdict<T> {
        let is_worthwhile = |enough: &u64| self.asked.is_none_or(|asked| *enough as f64 <= asked * (1.0 - WORTHWHILE));
        let advised = self.enough(scale).filter(|enough| self.kills > 0 || is_worthwhile(enough));
        Verdict { advised: advised.map(unit), evidence: Evidence::of(&self.completed), kills: self.kills }
    }
}

#[derive(Default)]
struct Runs {
    by_shape: HashMap<Shape, VecDeque<Run>>,
    out_of_memory_at: Mebibytes,
    timed_out_at: Seconds,
    memory_scatter: Scatter,
    time_scatter: Scatter,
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
        let runs = family.by_shape.entry(Shape::of(run)).or_default();
        if runs.len() == MOST_RUNS {
            runs.pop_front();
        }
        let run = Run {
            memory: run.memory,
            time_limit: run.time_limit,
            seen_peak: run.particulars.fullest_node.unwrap_or_default().0 as f64,
            is_complete: run.state == Some(State::Completed) && !run.ran_out_of_memory,
            ran_out_of_memory: run.ran_out_of_memory,
            timed_out,
            elapsed: run.elapsed.map(Micros::as_seconds),
            peak: run.measured_peak().map(|peak| peak.0 as f64),
            cpu: run.cpu_use().map(|cpu| cpu.used),
            is_one_task: run.particulars.tasks == Some(1) && run.node_count == Some(1),
            gpu_efficiency: run.gpu_use().map(|gpu| gpu.efficiency()),
        };
        let before = || runs.iter().rev().filter(|before| before.is_complete && run.is_complete);
        family.memory_scatter.add(before().filter(|it| it.memory == run.memory).find_map(|it| it.peak), run.peak);
        family
            .time_scatter
            .add(before().filter(|it| it.time_limit == run.time_limit).find_map(|it| it.elapsed), run.elapsed);
        runs.push_back(run);
    }

    /// For a run like this one. None if there has been none.
    pub fn advice(&self, like: &Digest) -> Option<Advice> {
        let family = self.0.get(&Family::of(like))?;
        let runs = family.by_shape.get(&Shape::of(like))?;
        let as_large: Vec<_> = runs.iter().filter(|run| run.memory == like.memory).collect();
        let as_long: Vec<_> = runs.iter().filter(|run| run.time_limit == like.time_limit).collect();
        let mut memory = family.memory(like, &as_large);
        let (time, cpus) = family.time_and_cpus(like, &as_long);
        // Memory that is asked for by the CPU would shrink with them.
        memory.advised = memory.advised.or(cpus.advised.and(like.memory_a_node()));
        let gpus: Vec<_> = runs.iter().filter(|run| run.is_complete).filter_map(|run| run.gpu_efficiency).collect();
        let idle_gpus = Evidence::of(&gpus).filter(|gpus| gpus.measured >= FEWEST_RUNS && gpus.most < 0.01);
        let idle_gpu_runs = idle_gpus.map(|gpus| gpus.measured);
        Some(Advice { like: like.clone(), runs: runs.len(), memory, time, cpus, idle_gpu_runs })
    }
}

impl Runs {
    fn memory(&self, like: &Digest, runs: &[&Run]) -> Verdict<Mebibytes> {
        let asked = like.memory_a_node().map(|each| each.0);
        let case = Case::new(
            runs,
            asked,
            (self.out_of_memory_at.0, self.memory_scatter),
            |run| run.ran_out_of_memory,
            |run| run.peak,
        );
        let highest = runs.iter().map(|run| run.seen_peak).fold(0.0, f64::max);
        Case { highest, ..case }.verdict(MEMORY, Mebibytes)
    }

    fn time_and_cpus(&self, like: &Digest, runs: &[&Run]) -> (Verdict<Seconds>, Verdict<u32>) {
        let limit = like.time_limit.map(|limit| limit.0);
        let case = |longest: &dyn Fn(&Run) -> Option<f64>| {
            Case::new(runs, limit, (self.timed_out_at.0, self.time_scatter), |run| run.timed_out, longest)
        };
        let (mut time, mut cpus) = (case(&|run| run.elapsed).verdict(TIME, Seconds), fewer_cpus(like, runs));
        let slower = cpus.advised.map(|fewer| case(&|run| Some(longest_on(fewer, run.elapsed?, run.cpu?))));
        let fits = |enough: u64| time.kills == 0 && limit.is_none_or(|limit| enough <= limit);
        match slower.filter(|slower| slower.enough(TIME).is_some_and(fits)) {
            Some(slower) => time.advised = slower.verdict(TIME, Seconds).advised,
            None => cpus.advised = None,
        }
        (time, cpus)
    }
}

/// On fewer CPUs, a run takes no longer than it did plus all its work shared among them (Brent's bound).
pub fn longest_on(cpus: u32, elapsed: f64, cpu_seconds: f64) -> f64 {
    elapsed + cpu_seconds / f64::from(cpus)
}

/// Only for one task: how several could be laid out anew is more than their figures tell.
fn fewer_cpus(like: &Digest, runs: &[&Run]) -> Verdict<u32> {
    let completed = || runs.iter().filter(|run| run.is_complete);
    let busy: Vec<_> = completed().filter_map(|run| Some(run.cpu? / run.elapsed?)).collect();
    let evidence = Evidence::of(&busy);
    let enough = |busy: Evidence| if busy.most <= 1.05 { 1 } else { (busy.most * 1.25).ceil() as u32 };
    let is_sure = |busy: &Evidence| busy.measured >= FEWEST_RUNS && completed().all(|run| run.is_one_task);
    // Where whole cores are allocated, the capacity is of the CPUs that were asked for.
    let asked = like.cpu_capacity.zip(like.elapsed).and_then(|(capacity, elapsed)| capacity.share_of(elapsed));
    let advised = evidence.filter(is_sure).map(enough).filter(|enough| Some(2.0 * f64::from(*enough)) <= asked);
    Verdict { advised, evidence, kills: 0 }
}
