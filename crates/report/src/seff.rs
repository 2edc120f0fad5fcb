//! A job's efficiency in the layout of Slurm's seff.

use std::collections::BTreeMap;
use std::fmt::Write;

use sledger_model::Statistic::{Average, Max, Total};
use sledger_model::{
    Assessment, Basis, Bytes, Direction, Exit, Finding, Job, JobId, MemoryRequest, Micros, PartOf, Record, Resource,
    Seconds, State, Step, Timestamp,
};
use sledger_slurm::{duration, state, written};

use crate::human::{self, count};
use crate::{View, people, printable};

const NOT_MEASURED: &str = "not measured";

fn time(time: Micros) -> String {
    written(|out| duration::write(out, time.whole_seconds()))
}

/// seff's kilobytes are 1024 bytes, and it has none smaller.
fn size(bytes: f64) -> String {
    let power = (bytes as u64).checked_ilog(1024).map_or(2, |power| power.max(1));
    format!("{:.2} {}B", bytes / 1024f64.powi(power as i32), ["K", "M", "G", "T", "P", "E"][power as usize - 1])
}

fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

/// The figures in the lower half of the report.
struct Used {
    elapsed: Micros,
    cpus: u32,
    cpu: Option<Micros>,
    cpu_efficiency: Option<f64>,
    memory: Option<Bytes>,
    memory_efficiency: Option<f64>,
    allocated_memory: Option<Bytes>,
    remarks: Vec<String>,
}

fn memory(step: &Step, statistic: sledger_model::Statistic) -> u64 {
    step.statistics.get(&Resource::Memory, Direction::In, statistic).unwrap_or(0)
}

/// The step whose last sample of memory was highest.
fn largest_step(record: &Record) -> Option<&Step> {
    record.steps.iter().rev().max_by_key(|step| memory(step, Total)).filter(|step| memory(step, Total) > 0)
}

fn uneven_tasks(record: &Record) -> Option<f64> {
    let step = largest_step(record)?;
    let (most, average) = (memory(step, Max), memory(step, Average));
    (most > average && average > 0).then(|| most as f64 / average as f64)
}

impl Used {
    /// What is not known counts as 0.
    fn as_recorded(record: &Record, now: Timestamp) -> Self {
        let job = &record.job;
        let (elapsed, cpus) = (job.progress.elapsed(now).micros(), job.allocated.cpus.unwrap_or(1).max(1));
        let cpu = (record.cpu().unwrap_or_default().total() + Micros(500_000)).whole_seconds().micros();
        let peak = Bytes(largest_step(record).map_or(0, |step| memory(step, Total)));
        let allocated = job.allocated.memory.unwrap_or_default().bytes();
        let uneven = uneven_tasks(record).map(|ratio| {
            format!(
                "The task which had the largest memory consumption differs by {} from the average task max memory consumption",
                percent(ratio)
            )
        });
        let unfinished = (job.progress.state == Some(State::Running)).then(|| {
            "WARNING: Efficiency statistics can only be obtained after the job has ended as seff tool is based on the accounting database data.".to_owned()
        });
        Self {
            elapsed,
            cpus,
            cpu: Some(cpu),
            cpu_efficiency: cpu.share_of(elapsed.times(cpus)).or(Some(0.0)),
            memory: Some(peak),
            memory_efficiency: peak.share_of(allocated).or(Some(0.0)),
            allocated_memory: Some(allocated),
            remarks: uneven.into_iter().chain(unfinished).collect(),
        }
    }

    fn assessed(record: &Record, now: Timestamp) -> Self {
        let (job, assessment) = (&record.job, Assessment::of(record, now));
        let is_whole = record.measurement.is_some() || job.progress.is_finished();
        let (cpu, peak) =
            (assessment.usage.cpu.filter(|_| is_whole), assessment.usage.needed_memory.filter(|_| is_whole));
        let mut remarks: Vec<_> =
            record.findings.notable().map(|finding| format!("Note: {}.", finding.explanation())).collect();
        remarks.extend(
            uneven_tasks(record)
                .filter(|ratio| *ratio >= 1.1)
                .map(|ratio| format!("Note: the largest task needed {ratio:.2} times the memory of the average one.")),
        );
        if [cpu.map(|cpu| cpu.basis), peak.map(|peak| peak.basis)].contains(&Some(Basis::Sampled)) {
            remarks.push("Note: some of this was sampled, and may be low; sledger job says which.".to_owned());
        }
        match (job.progress.is_finished(), is_whole) {
            (true, _) => {}
            (false, true) => {
                remarks.push("WARNING: The job has not ended; this is what it has used so far.".to_owned())
            }
            (false, false) => remarks
                .push("WARNING: The job has not ended, and Slurm reports a step's use only when it ends.".to_owned()),
        }
        let asked_for = job.required_cpus.filter(|_| record.findings.has(Finding::WholeCores));
        Self {
            elapsed: assessment.elapsed.unwrap_or_default(),
            cpus: asked_for.or(assessment.cpus).unwrap_or(1),
            cpu: cpu.map(|cpu| cpu.value.total()),
            cpu_efficiency: assessment.cpu_efficiency,
            memory: peak.map(|peak| peak.value),
            memory_efficiency: assessment.memory_efficiency,
            allocated_memory: assessment.requested_memory,
            remarks,
        }
    }

    fn write(&self, out: &mut String, job: &Job) -> std::fmt::Result {
        let or_absent = |figure: Option<String>| figure.unwrap_or(NOT_MEASURED.to_owned());
        writeln!(out, "CPU Utilized: {}", or_absent(self.cpu.map(time)))?;
        let held = time(self.elapsed.times(self.cpus));
        let efficiency = self.cpu_efficiency.map(|share| format!("{} of {held} core-walltime", percent(share)));
        writeln!(out, "CPU Efficiency: {}", or_absent(efficiency))?;
        writeln!(out, "Job Wall-clock time: {}", time(self.elapsed))?;
        writeln!(out, "Memory Utilized: {}", or_absent(self.memory.map(|peak| size(peak.0 as f64))))?;
        let (parts, part) = match job.memory_request {
            Some(MemoryRequest::PerCpu(_)) => (job.cpus(), "core"),
            _ => (job.number_of_nodes(), "node"),
        };
        let efficiency = self.memory_efficiency.zip(self.allocated_memory).map(|(share, Bytes(whole))| {
            let each = whole as f64 / f64::from(parts.unwrap_or(1).max(1));
            format!("{} of {} ({}/{part})", percent(share), size(whole as f64), size(each))
        });
        writeln!(out, "Memory Efficiency: {}", or_absent(efficiency))?;
        self.remarks.iter().try_for_each(|remark| writeln!(out, "{remark}"))
    }
}

fn write_report(out: &mut String, record: &Record, view: View, now: Timestamp) -> std::fmt::Result {
    let job = &record.job;
    writeln!(out, "Job ID: {}", job.id)?;
    if job.parent().is_some() && job.leader().is_none() {
        writeln!(out, "Array Job ID: {}", crate::job::id(job))?;
    }
    writeln!(out, "Cluster: {}", printable(&job.cluster))?;
    let user = job.user.known().map(Into::into).or_else(|| people::user_name(job.uid?)).unwrap_or_default();
    let group = people::group_of(record).or(job.gid.map(|gid| gid.to_string().into())).unwrap_or_default();
    writeln!(out, "User/Group: {}/{}", printable(&user), printable(&group))?;
    let name = job.progress.state.map_or("UNKNOWN", state::name);
    match (job.progress.state, job.progress.exit, view) {
        (Some(State::Pending | State::Running), ..) | (_, None, View::Repaired) => writeln!(out, "State: {name}")?,
        (_, Some(Exit::Code(code)), _) => writeln!(out, "State: {name} (exit code {code})")?,
        (_, Some(Exit::Signal(signal)), View::Repaired) => {
            writeln!(out, "State: {name} (exit code 0, signal {signal})")?
        }
        (.., View::AsRecorded) => writeln!(out, "State: {name} (exit code 0)")?,
    }
    let (cpus, nodes) = match view {
        View::Repaired => (job.cpus(), job.number_of_nodes()),
        View::AsRecorded => (job.allocated.cpus, job.node_count),
    };
    match (cpus.unwrap_or(1), nodes.unwrap_or(1).max(1)) {
        (..=1, _) => writeln!(out, "Cores: 1")?,
        (cpus, nodes) => writeln!(out, "Nodes: {nodes}\nCores per node: {}", cpus / nodes)?,
    }
    match (job.progress.state, view) {
        (Some(State::Pending), _) => writeln!(out, "Efficiency not available for jobs in the PENDING state."),
        (_, View::Repaired) => Used::assessed(record, now).write(out, job),
        (_, View::AsRecorded) => Used::as_recorded(record, now).write(out, job),
    }
}

/// Of a record that has been through `prepare`.
pub fn report(record: &Record, view: View, now: Timestamp) -> String {
    written(|out| write_report(out, record, view, now).expect("writing to memory cannot fail"))
}

/// The tasks of an array taken together.
#[derive(Default)]
pub struct Array {
    states: BTreeMap<&'static str, u64>,
    /// Over the tasks whose CPU time is known.
    cpu_used: Micros,
    cpu_held: Micros,
    /// Of each task that has ended: CPU efficiency, memory, its efficiency, and seconds.
    figures: [Vec<f64>; 4],
}

impl Array {
    pub fn add(&mut self, record: &Record, now: Timestamp) {
        let job = &record.job;
        let tasks = if let Some(PartOf::UnstartedTasks { tasks, .. }) = &job.part_of { tasks.count() } else { 1 };
        *self.states.entry(job.progress.state.map_or("UNKNOWN", state::name)).or_default() += u64::from(tasks);
        if !job.progress.is_finished() || job.progress.known_elapsed(now).is_none() {
            return;
        }
        let used = Used::assessed(record, now);
        if let Some(cpu) = used.cpu.filter(|_| used.cpu_efficiency.is_some()) {
            (self.cpu_used, self.cpu_held) = (self.cpu_used + cpu, self.cpu_held + used.elapsed.times(used.cpus));
        }
        let own = [
            used.cpu_efficiency,
            used.memory.map(|peak| peak.0 as f64),
            used.memory_efficiency,
            Some(used.elapsed.as_seconds()),
        ];
        self.figures.iter_mut().zip(own).for_each(|(all, own)| all.extend(own));
    }

    /// Its labels differ from a job's, which scripts look for.
    pub fn summary(mut self, id: JobId) -> String {
        let states: Vec<_> = self.states.iter().map(|(state, tasks)| format!("{tasks} {state}")).collect();
        let mut out =
            format!("Array {id}: {}; {}\n", count(self.states.values().sum::<u64>(), "task"), states.join(", "));
        if let Some(share) = self.cpu_used.share_of(self.cpu_held) {
            out += &format!(
                "Together they used {} of {} core-walltime ({})\n",
                time(self.cpu_used),
                time(self.cpu_held),
                percent(share)
            );
        }
        let seconds = |seconds: f64| time(Seconds(seconds as u64).micros());
        let labels: [(_, &dyn Fn(f64) -> String); 4] = [
            ("CPU used", &percent),
            ("Memory needed", &size),
            ("Memory used", &percent),
            ("Wall-clock time", &seconds),
        ];
        let mut rows = vec![["", "Least", "Median", "Most", "Tasks"].map(str::to_owned)];
        for ((label, show), all) in labels.into_iter().zip(&mut self.figures).filter(|(_, all)| !all.is_empty()) {
            all.sort_by(f64::total_cmp);
            let median = all[(all.len() - 1) / 2].midpoint(all[all.len() / 2]);
            rows.push([label.to_owned(), show(all[0]), show(median), show(all[all.len() - 1]), all.len().to_string()]);
        }
        if rows.len() > 1 { out + &human::table(&rows) } else { out }
    }
}
