//! Slurm counts CPU time twice: from `wait4`, which misses orphans and killed steps, and by sampling, which misses
//! programs that have ended. Both err low, so of two figures that are possible the higher is the nearer.

use sledger_model::Statistic::{Average, Max, Min, Total};
use sledger_model::{
    CpuTime, Direction, Finding, Findings, Job, Micros, Progress, Record, Resource, Seconds, Step, StepId, Timestamp,
};

use super::figure;

/// Sampled times are cut to whole seconds in places, for each task.
const ROUNDING: Micros = Micros(2_000_000);

/// A step that ran this long cannot have used no CPU time at all.
const LONG_ENOUGH: Seconds = Seconds(5);

fn differ(one: Micros, other: Micros, tasks: u32) -> bool {
    (one - other) + (other - one) > ROUNDING.times(tasks) + Micros(one.max(other).0 / 100)
}

/// Twice what was allocated: where nothing confines a job, it does overstep.
fn is_possible(time: Micros, progress: &Progress, cpus: Option<u32>, now: Timestamp) -> bool {
    let held = || Some((progress.known_elapsed(now)? + Seconds(1)).micros().times(cpus.filter(|cpus| *cpus > 0)?));
    held().is_none_or(|held| time <= held.times(2u32) + ROUNDING)
}

fn sampled(step: &Step, statistic: sledger_model::Statistic) -> Option<Micros> {
    figure(step, Resource::Cpu, statistic).map(Micros::from_millis)
}

fn repair_step(step: &mut Step, job: &Job, findings: &mut Findings, now: Timestamp) {
    let tasks = step.task_count();
    let for_all = |statistic| Some(sampled(step, statistic)?.times(tasks.unwrap_or(1)));
    let by_samples = sampled(step, Total).or(for_all(Average)).max(for_all(Min)).max(sampled(step, Max));
    let by_wait = step.cpu.map(CpuTime::total);
    // A batch script's helpers and a step's threads may use any of the job's CPUs.
    let possible = |time: &Micros| is_possible(*time, &step.progress, step.allocated.cpus.max(job.cpus()), now);
    let agreed =
        by_wait.zip(by_samples).filter(|(one, other)| !differ(*one, *other, tasks.unwrap_or(1))).map(|(one, _)| one);
    let Some(truth) = agreed.or(by_wait.filter(possible).max(by_samples.filter(possible))) else {
        if by_wait.or(by_samples).is_some() {
            step.cpu = None;
            step.statistics.0.retain(|spread| spread.resource != Resource::Cpu);
            findings.add(Finding::ImpossibleCpu);
        }
        return;
    };
    if truth.0 == 0 && step.id != StepId::Extern && step.progress.elapsed(now) >= LONG_ENOUGH {
        step.cpu = None;
        return findings.add(Finding::UnrecordedCpu);
    }
    if by_wait != Some(truth) && (by_wait.is_some() || tasks.is_some() || sampled(step, Total).is_some()) {
        step.cpu = Some(CpuTime::unsplit(truth));
        by_wait.inspect(|_| findings.add(Finding::LostCpu));
    }
    if let Some(tasks) = tasks.filter(|_| by_samples.is_some()) {
        repair_tasks(step, truth, tasks, findings);
    }
}

fn repair_tasks(step: &mut Step, total: Micros, tasks: u32, findings: &mut Findings) {
    let average = Micros(total.0 / u64::from(tasks));
    let is_off = |statistic, truth, tasks| sampled(step, statistic).is_some_and(|time| differ(time, truth, tasks));
    let is_on_wrong_side = |statistic, side| {
        is_off(statistic, average, 1)
            && (tasks == 1 || sampled(step, statistic).map(|time| time.cmp(&average)) == Some(side))
    };
    let sum_is_off = is_off(Average, average, 1) || is_off(Total, total, tasks);
    let wrong = [
        (Min, is_on_wrong_side(Min, std::cmp::Ordering::Greater)),
        (Max, is_on_wrong_side(Max, std::cmp::Ordering::Less)),
    ];
    if !sum_is_off && wrong.iter().all(|(_, is_wrong)| !is_wrong) {
        return;
    }
    findings.add(Finding::TaskCpu);
    // If the samples missed much, they missed it from the least and the most busy task as well.
    let missed_much = sampled(step, Average)
        .and_then(|sampled| sampled.share_of(average))
        .is_some_and(|share| !(0.9..=1.1).contains(&share));
    let spread = step.statistics.entry(Resource::Cpu, Direction::In);
    if tasks == 1 {
        return spread.set_from_tasks(&[total.millis()]);
    }
    spread.set(Average, Some(average.millis()));
    spread.set(Total, Some(total.millis()));
    wrong
        .into_iter()
        .filter(|(_, is_wrong)| *is_wrong || missed_much)
        .for_each(|(statistic, _)| spread.forget(statistic));
}

pub fn repair(Record { job, steps, findings, .. }: &mut Record, now: Timestamp) {
    for step in steps.iter_mut().filter(|step| step.progress.state.is_none_or(|state| state.is_final())) {
        repair_step(step, job, findings, now);
    }
    let (progress, cpus) = (job.progress, job.cpus());
    let own_total = job
        .listed
        .as_mut()
        .and_then(|listed| listed.cpu.take_if(|cpu| !is_possible(cpu.total(), &progress, cpus, now)));
    if own_total.is_some() && steps.iter().all(|step| step.cpu.is_none()) {
        findings.add(Finding::ImpossibleCpu);
    }
    let has = |is_it: fn(&StepId) -> bool| steps.iter().any(|step| is_it(&step.id));
    // Where ssh logins are adopted, the extern step shows the work on the other nodes.
    let is_busy_extern = |step: &Step| step.id == StepId::Extern && step.cpu.is_some_and(|cpu| cpu.total() > ROUNDING);
    let of_steps: Micros = steps.iter().filter_map(|step| step.cpu).map(CpuTime::total).sum();
    let lacks_steps =
        job.listed.as_ref().and_then(|listed| listed.cpu).is_some_and(|cpu| differ(cpu.total(), of_steps, 1));
    if job.number_of_nodes() > Some(1)
        && !lacks_steps
        && has(|id| *id == StepId::Batch)
        && !has(|id| matches!(id, StepId::Numbered(_)))
        && !steps.iter().any(is_busy_extern)
    {
        findings.add(Finding::FirstNodeOnly);
    }
    // With two threads a core, a request is rounded up to even, or doubled if each task gets a core.
    let is_rounded_up = |(asked, given): (u32, u32)| {
        given > asked && (given == asked.saturating_mul(2) || given == asked.next_multiple_of(2))
    };
    if job.required_cpus.or(job.requested.cpus).zip(job.allocated.cpus).is_some_and(is_rounded_up) {
        findings.add(Finding::WholeCores);
    }
}
