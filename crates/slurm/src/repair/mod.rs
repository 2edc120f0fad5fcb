//! Puts right what Slurm recorded wrongly, and notes where the truth cannot be told. docs/repairs.md gives the rules.

mod cpu;
mod memory;

use sledger_model::{
    Direction, Exit, Finding, Findings, Horizon, Job, Note, Notes, Record, Resource, Resources, Seconds, Source, State,
    Statistic, Step, TimeLimit, Timestamp,
};

use crate::codes::{INFINITE, NO_NODES, NO_VALUE};

/// A site may let jobs overrun their limits, and a controller may be slow to report an end.
const OVERRUN: Seconds = Seconds(6 * 3600);

/// For a job with no limit.
const LONGEST_RUN: Seconds = Seconds(366 * 86_400);

pub fn repair(record: &mut Record, now: Timestamp) {
    if record.job.source == Source::Run {
        return;
    }
    let Record { job, notes, steps, findings, .. } = record;
    if job.allocated.energy.take_if(|energy| energy.0 == 0).is_some() {
        findings.add(Finding::NoEnergyMeter);
    }
    drop_empty_energy(notes, findings);
    for step in steps.iter_mut() {
        drop_unset(step, findings);
        drop_empty_energy(&mut step.notes, findings);
        restore_disk(step, findings);
    }
    if job.allocated.energy.is_some() || steps.iter().any(|step| step.notes.get(Note::ConsumedEnergy).is_some()) {
        findings.add(Finding::NodeEnergy);
    }
    if let (Some(State::Completed), Some(Exit::Signal(_))) = (job.progress.state, job.progress.exit) {
        job.progress.state = Some(State::Failed);
        findings.add(Finding::KilledButCompleted);
    }
    drop_planned_allocation(job, findings);
    stop_runaway(record, now);
    memory::repair(record);
    cpu::repair(record, now);
}

/// When it restarts, the controller sends its jobs again, with what the scheduler last tried for one that waited.
fn drop_planned_allocation(job: &mut Job, findings: &mut Findings) {
    job.node_count.take_if(|nodes| *nodes == 0);
    let was_never_placed = job.progress.start.is_none() && &*job.nodes == NO_NODES;
    if was_never_placed && job.allocated.cpus > Some(0) && job.requested.cpus.is_some() {
        job.allocated = Resources::default();
        findings.add(Finding::NeverHeld);
    }
}

/// The markers as they are, and as the upgrade to 18.08 scaled them.
fn is_marker(value: u64) -> bool {
    let is_scaled = |marker: u32| [1, 1000, 1024].iter().any(|scale| u64::from(marker) * scale == value);
    value >= NO_VALUE.into() && (value >= 1 << 62 || is_scaled(NO_VALUE) || is_scaled(INFINITE))
}

fn drop_unset(step: &mut Step, findings: &mut Findings) {
    for spread in &mut step.statistics.0 {
        for statistic in Statistic::FIGURES {
            if spread.get(statistic).is_some_and(is_marker) {
                spread.forget(statistic);
                findings.add(Finding::Unset);
            }
        }
    }
    if step.cpu.take_if(|cpu| cpu.total().whole_seconds().0 >= u64::from(NO_VALUE) * 1000).is_some() {
        findings.add(Finding::Unset);
    }
    let is_zero = |spread: &sledger_model::Spread| {
        Statistic::FIGURES.iter().all(|statistic| spread.get(*statistic).is_none_or(|value| value == 0))
    };
    if step.statistics.0.extract_if(.., |spread| spread.resource == Resource::Energy && is_zero(spread)).count() > 0 {
        findings.add(Finding::NoEnergyMeter);
    }
}

fn drop_empty_energy(notes: &mut Notes, findings: &mut Findings) {
    if let Some(joules) = notes.number(Note::ConsumedEnergy).filter(|joules| *joules == 0 || is_marker(*joules)) {
        notes.remove(Note::ConsumedEnergy);
        findings.add(if joules == 0 { Finding::NoEnergyMeter } else { Finding::Unset });
    }
}

/// The conversion turned MiB into KiB, and called them bytes.
fn restore_disk(step: &mut Step, findings: &mut Findings) {
    for spread in step.statistics.0.iter_mut().filter(|spread| step.converted && spread.resource == Resource::Disk) {
        for statistic in Statistic::FIGURES {
            if let Some(kibibytes @ 1..) = spread.get(statistic) {
                spread.set(statistic, Some(kibibytes.saturating_mul(1024)));
                findings.add(Finding::ShrunkenDisk);
            }
        }
    }
}

/// Where a job that is still running long past its time limit is taken to have stopped.
pub fn runaway_end(job: &Job, now: Timestamp) -> Option<Timestamp> {
    let limit = job.time_limit.and_then(TimeLimit::seconds).unwrap_or(LONGEST_RUN);
    let is_runaway = job.progress.state == Some(State::Running) && job.progress.elapsed(now) > limit + OVERRUN;
    is_runaway.then(|| job.progress.start.unwrap_or(job.filed_at()) + limit + job.progress.time_suspended(now))
}

/// How far to count a job that has not ended.
pub fn counted_until(job: &Job, horizon: Horizon) -> Timestamp {
    horizon.runaways_at.and_then(|now| runaway_end(job, now)).unwrap_or(horizon.end)
}

fn stop_runaway(Record { job, steps, findings, .. }: &mut Record, now: Timestamp) {
    let Some(end) = runaway_end(job, now) else { return };
    findings.add(Finding::Runaway);
    let limit = end.since(job.progress.start.unwrap_or(job.filed_at())) - job.progress.time_suspended(now);
    job.progress.elapsed = Some(limit);
    for progress in steps.iter_mut().map(|step| &mut step.progress).filter(|progress| !progress.is_finished()) {
        progress.elapsed = Some(progress.elapsed(end).min(limit));
    }
}

/// A figure of what went into a step's tasks.
fn figure(step: &Step, resource: Resource, statistic: Statistic) -> Option<u64> {
    step.statistics.get(&resource, Direction::In, statistic)
}
