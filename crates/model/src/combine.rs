//! Two testimonies, one answer: the measurement that agents' reports and Slurm's record come to together.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Add, ControlFlow};

use crate::{
    Basis, Figure, Finding, HardwareUse, Job, Measurement, Micros, NodeReport, NodeUse, Place, Program, Progress,
    Record, Seconds, Series, Stage, State, Step, StepId, StepMeasurement, StepSeries, Text, Timestamp, hostlist,
    reported_usage,
};

/// One report for each step and node, whatever the order and the repeats. A live report has no series of its own.
fn latest(mut reports: Vec<NodeReport>) -> Vec<NodeReport> {
    let identity = |report: &NodeReport| {
        (report.step(), report.visit.node.clone(), report.is_whole_job.then_some(report.visit.token))
    };
    reports.sort_by_cached_key(|report| {
        (identity(report), std::cmp::Reverse((report.stage, report.taken_at(), report.taken)))
    });
    reports.dedup_by(|older, newer| {
        let is_same = identity(older) == identity(newer);
        if is_same {
            // An agent that was killed has forgotten the peaks since its last checkpoint.
            newer.measured.cover(&older.measured);
            if newer.series.is_empty() {
                newer.series = std::mem::take(&mut older.series);
            }
        }
        is_same
    });
    reports
}

fn positions(nodes: &str) -> HashMap<Text, u32> {
    let mut positions = HashMap::new();
    let _ = hostlist::try_each(nodes, |host| {
        positions.insert(host.into(), positions.len() as u32);
        ControlFlow::Continue(())
    });
    positions
}

fn hardware_of<'a>(reports: impl ExactSizeIterator<Item = &'a NodeReport>) -> HardwareUse {
    let are_several = reports.len() > 1;
    let each = reports.map(|report| match are_several {
        true => report.measured.hardware.clone().with_gpus_named_after(&report.visit.node),
        false => report.measured.hardware.clone(),
    });
    HardwareUse::side_by_side(each)
}

/// Where Slurm has no record of a step yet.
fn stand_in(reports: &[NodeReport]) -> Step {
    let first = &reports[0];
    let start = first.visit.began + (first.taken - first.measured.elapsed).whole_seconds();
    Step {
        id: first.measured.id,
        name: first.measured.id.to_string().into(),
        progress: Progress { state: Some(State::Running), start: Some(start), ..Progress::default() },
        tasks: Some(reports.iter().map(|report| report.measured.tasks.len() as u32).sum()),
        nodes: hostlist::compress(reports.iter().map(|report| &*report.visit.node)).into(),
        ..Step::default()
    }
}

/// None if Slurm's figures are to stand: some node gave no final reading, and Slurm has one.
fn measure_step(step: &Step, reports: &[NodeReport]) -> Option<StepMeasurement> {
    let nodes = positions(&step.nodes);
    let is_over = step.progress.end.is_some();
    let is_whole = reports.len() >= nodes.len() && reports.iter().all(|each| each.stage == Stage::Final || !is_over);
    if !is_whole && is_over && step.cpu.is_some_and(|cpu| cpu.total().0 > 0) {
        return None;
    }
    let mut measured = StepMeasurement {
        id: step.id,
        elapsed: reports.iter().map(|report| report.measured.elapsed).max()?,
        usage: reports.iter().map(|report| report.measured.usage).reduce(Add::add)?,
        programs: Program::combine(reports.iter().flat_map(|report| report.measured.programs.iter().cloned())),
        hardware: hardware_of(reports.iter()),
        ..StepMeasurement::default()
    };
    for NodeReport { visit, measured: part, .. } in reports {
        let node = if nodes.len() == 1 { Some(0) } else { nodes.get(&visit.node).copied() };
        // On one node, tasks are started in the order of their ranks.
        let rank = |index: usize| part.place(index).rank.or((nodes.len() == 1).then_some(index as u32));
        measured.places.extend((0..part.tasks.len()).map(|index| Place { rank: rank(index), node }));
        measured.tasks.extend(&part.tasks);
        measured.pids.extend(part.pids.iter().map(|(_, pids)| (visit.node.clone(), pids.clone())));
    }
    // Slurm's count of the processes that were waited for includes their last moments.
    if let (Some(ours), Some(slurms)) = (&mut measured.usage.cpu, step.cpu)
        && !reports.iter().all(|report| report.has_cpu_counter)
        && slurms.total() > ours.value.total()
    {
        let factor = slurms.total().share_of(ours.value.total());
        ours.value = slurms.if_split().unwrap_or(ours.value.scaled_to(slurms.total()));
        let even_share = slurms.total().0 / measured.tasks.len().max(1) as u64;
        for cpu in measured.tasks.iter_mut().filter_map(|task| task.cpu.as_mut()) {
            let total = factor.map_or(even_share, |factor| (cpu.value.total().0 as f64 * factor) as u64);
            cpu.value = cpu.value.scaled_to(Micros(total));
        }
    }
    if let ([task], Some(1)) = (&mut measured.tasks[..], step.task_count()) {
        *task = measured.usage;
    }
    if !is_whole {
        measured.usage = measured.usage.on_basis(Basis::AtLeast);
    }
    Some(measured)
}

fn series_of<'a>(reports: impl Iterator<Item = &'a NodeReport>, origin: Timestamp) -> Series {
    let shifted = reports.map(|report| (report.visit.began.since(origin).micros(), &report.series));
    Series::sum(&shifted.filter(|(_, series)| !series.is_empty()).collect::<Vec<_>>())
}

/// A job visits a node again if nothing held its cgroup between two steps.
fn by_node(reports: &[NodeReport], origin: Timestamp) -> Vec<NodeUse> {
    let mut nodes = BTreeMap::<&Text, Vec<&NodeReport>>::new();
    reports.iter().for_each(|report| nodes.entry(&report.visit.node).or_default().push(report));
    let node = |(name, reports): (&Text, Vec<&NodeReport>)| {
        let (visits, steps) = reports.split_at(reports.partition_point(|report| report.is_whole_job));
        let usages = |reports: &[&NodeReport]| reports.iter().map(|report| report.measured.usage).collect::<Vec<_>>();
        let peaks = usages(&reports).into_iter().reduce(|peaks, usage| peaks.covering(&usage)).unwrap_or_default();
        NodeUse {
            name: name.clone(),
            usage: usages(steps).into_iter().reduce(Add::add).unwrap_or_default().with_peaks_of(&peaks),
            hardware: visits
                .iter()
                .fold(None::<HardwareUse>, |earlier, visit| {
                    let used = visit.measured.hardware.clone();
                    Some(match earlier {
                        Some(earlier) => used.after(&earlier),
                        None => used,
                    })
                })
                .unwrap_or_default(),
            series: series_of(visits.iter().copied(), origin),
        }
    };
    nodes.into_iter().map(node).collect()
}

/// Slurm's times stand, but they are whole seconds, and must not make a short job look more than fully busy.
fn elapsed(job: &Job, steps: &[StepMeasurement], until: Timestamp) -> Micros {
    let longest = steps.iter().filter(|step| step.id != StepId::Extern).map(|step| step.elapsed).max();
    let ran = longest.unwrap_or_default() - job.progress.time_suspended(until).micros();
    let by_slurm = job.progress.elapsed(until);
    by_slurm.micros().max(ran.min((by_slurm + Seconds(1)).micros()))
}

impl Record {
    /// Turns `reports` into `measurement` and `series`. A step that they do not cover keeps Slurm's figures.
    pub fn combine_reports(&mut self) {
        let reports = latest(std::mem::take(&mut self.reports));
        let Some(origin) = reports.iter().map(|report| report.visit.began).min() else { return };
        let (mut measured, mut series, mut unrecorded) = (Vec::new(), Vec::new(), Vec::new());
        let is_running = !self.job.progress.is_finished();
        for of_one in reports.chunk_by(|one, other| one.step() == other.step()) {
            if let Some(id) = of_one[0].step() {
                let recorded =
                    self.steps.binary_search_by_key(&id, |step| step.id).ok().map(|index| &self.steps[index]);
                // The later steps of a job that was resized belong to its next run.
                if recorded.is_none() && self.job.progress.state == Some(State::Resizing) {
                    continue;
                }
                let assumed = recorded.is_none().then(|| stand_in(of_one));
                let Some(step) = recorded.or(assumed.as_ref()).and_then(|step| measure_step(step, of_one)) else {
                    continue;
                };
                measured.push(step);
                unrecorded.extend(assumed.filter(|_| is_running && of_one[0].stage == Stage::Running));
            }
            series.push(StepSeries { step: of_one[0].step(), series: series_of(of_one.iter(), origin) });
        }
        if measured.is_empty() {
            return;
        }
        self.steps.append(&mut unrecorded);
        self.steps.sort_by_key(Step::key);
        series.retain(|each| !each.series.is_empty());
        self.series = series;
        self.measurement = Some(Box::new(self.measure_job(measured, &reports, by_node(&reports, origin))));
    }

    fn measure_job(&mut self, steps: Vec<StepMeasurement>, reports: &[NodeReport], nodes: Vec<NodeUse>) -> Measurement {
        let is_measured = |step: &&Step| steps.binary_search_by_key(&step.id, |measured| measured.id).is_ok();
        let others: Vec<_> = self.steps.iter().filter(|step| !is_measured(step)).cloned().collect();
        let by_slurm = reported_usage(&others);
        let peaks = nodes.iter().map(|node| node.usage).reduce(Add::add).unwrap_or_default().covering(&by_slurm);
        let mut usage = steps.iter().map(|step| step.usage).fold(by_slurm, Add::add).with_peaks_of(&peaks);
        let weakest = steps
            .iter()
            .filter_map(|step| step.usage.cpu)
            .map(|cpu| cpu.basis)
            .filter(|basis| *basis == Basis::AtLeast);
        let weakest = weakest.chain(by_slurm.needed_memory.map(|peak| peak.basis)).max();
        usage.needed_memory =
            usage.needed_memory.map(|peak| Figure { basis: peak.basis.max(weakest.unwrap_or(peak.basis)), ..peak });
        if self.findings.has(Finding::OutOfMemory) {
            let value = usage.needed_memory.map(|peak| peak.value).max(self.memory_limit_reached());
            usage.needed_memory = value.map(|value| Figure { value, basis: Basis::AtLeast });
        }
        if others.is_empty() {
            use Finding::*;
            let has_all_nodes = Some(nodes.len() as u32) >= self.job.number_of_nodes();
            self.findings.remove(&[TaskCpu, LostCpu, ImpossibleCpu, UnrecordedCpu, PageCache]);
            self.findings.remove(if has_all_nodes { &[FirstNodeOnly] } else { &[] });
        }
        let running = reports.iter().filter(|report| report.stage == Stage::Running && !report.is_whole_job);
        let taken = running.map(NodeReport::taken_at).min();
        let until = reports.iter().map(NodeReport::taken_at).max().unwrap_or_default();
        let of_job = &reports[..reports.partition_point(|report| report.is_whole_job)];
        Measurement {
            elapsed: elapsed(&self.job, &steps, until),
            cut_short: weakest == Some(Basis::AtLeast) && self.job.progress.is_finished(),
            hardware: hardware_of(of_job.iter()),
            usage,
            steps,
            taken,
            nodes,
        }
    }
}
