//! One line of a listing, and the figures that several fields derive from it.

use std::cell::RefCell;
use std::collections::HashMap;

use sledger_model::{
    Assessment, Bytes, CpuTime, Direction, Exit, Finding, Job, Mebibytes, Micros, Note, NoteValue, Notes, Progress,
    Record, Release, Resource, Resources, Seconds, Source, State, Statistic, Step, Text, TimeLimit, Timestamp, Usage,
};
use sledger_slurm::codes::NO_NODES;

use super::value::Value;
use crate::View;

/// Group names, each looked up once.
#[derive(Default)]
pub struct Groups(RefCell<HashMap<u32, Text>>);

/// A job's own line, or one of its steps'.
pub struct Row<'a> {
    pub(super) record: &'a Record,
    pub(super) step: Option<&'a Step>,
    pub(super) now: Timestamp,
    pub(super) view: View,
    pub(super) groups: &'a Groups,
}

pub type Cell<'a> = Option<Value<'a>>;

pub fn number<'a>(number: Option<impl Into<u64>>) -> Cell<'a> {
    number.map(|number| Value::Number(number.into()))
}

fn noted(notes: &Notes, note: Note) -> Cell<'_> {
    Some(match notes.get(note)? {
        NoteValue::Text(text) => Value::Text(text),
        NoteValue::Number(number) => Value::Number(*number),
    })
}

/// Where a note holds a number, shows it through `show`.
pub fn with_number<'a>(cell: Cell<'a>, show: impl FnOnce(u64) -> Value<'a>) -> Cell<'a> {
    cell.map(|value| if let Value::Number(number) = value { show(number) } else { value })
}

impl<'a> Row<'a> {
    pub(super) fn job(&self) -> &'a Job {
        &self.record.job
    }

    /// None on a step's line.
    pub(super) fn job_only(&self) -> Option<&'a Job> {
        self.step.is_none().then_some(self.job())
    }

    fn release(&self) -> Option<Release> {
        match self.job().source {
            Source::Database(release) => Some(release),
            Source::Run | Source::Json | Source::Text => None,
        }
    }

    /// Slurm's database has a default for everything, and sacct prints it.
    pub(super) fn or_default(&self, cell: Cell<'a>, default: Value<'a>) -> Cell<'a> {
        cell.or(self.release().map(|_| default))
    }

    pub(super) fn progress(&self) -> &'a Progress {
        self.step.map_or(&self.job().progress, |step| &step.progress)
    }

    pub(super) fn note(&self, note: Note) -> Cell<'a> {
        noted(self.step.map_or(&self.record.notes, |step| &step.notes), note)
    }

    /// The job's note, on its steps' lines too.
    pub(super) fn job_note(&self, note: Note) -> Cell<'a> {
        noted(&self.record.notes, note)
    }

    pub(super) fn coded(&self, note: Note, write: fn(&mut String, u64)) -> Cell<'a> {
        with_number(self.note(note), |code| Value::Coded(code, write))
    }

    /// A step's relative path is shown from its working folder.
    pub(super) fn file(&self, note: Note) -> Cell<'a> {
        let relative = self.step.and_then(|step| Some((step.notes.text(Note::WorkDir)?, step.notes.text(note)?)));
        match relative.filter(|(_, file)| !file.starts_with('/')) {
            Some((folder, file)) => Some(Value::Name(format!("{folder}/{file}").into())),
            None => self.note(note),
        }
    }

    pub(super) fn user(&self) -> Cell<'a> {
        let job = self.job_only()?;
        job.user.known().map(Value::Text).or_else(|| {
            let uid = job.uid?;
            Some(Value::Name(
                uzers::get_user_by_uid(uid).map_or(uid.to_string().into(), |user| user.name().to_string_lossy().into()),
            ))
        })
    }

    pub(super) fn group(&self) -> Cell<'a> {
        self.note(Note::Group).or_else(|| {
            let gid = self.job_only()?.gid?;
            let look_up = || {
                uzers::get_group_by_gid(gid)
                    .map_or(gid.to_string().into(), |group| group.name().to_string_lossy().into())
            };
            Some(Value::Name(self.groups.0.borrow_mut().entry(gid).or_insert_with(look_up).clone()))
        })
    }

    pub(super) fn allocated(&self) -> &'a Resources {
        self.step.map_or(&self.job().allocated, |step| &step.allocated)
    }

    pub(super) fn allocated_cpus(&self) -> Option<u32> {
        let none_yet = self.release().is_some() || self.has_not_run();
        self.allocated().cpus.or(self.job().allocated.cpus).or(none_yet.then_some(0))
    }

    pub(super) fn allocated_nodes(&self) -> Option<u32> {
        let count = self.step.map_or(self.job().node_count, |step| step.node_count);
        count.or(self.allocated().nodes).or(self.allocated_cpus().filter(|cpus| *cpus == 0))
    }

    pub(super) fn nodes(&self) -> Option<u32> {
        self.job_only().and_then(Job::number_of_nodes).or(self.allocated_nodes())
    }

    pub(super) fn requested_memory(&self) -> Cell<'a> {
        let job = self.job_only()?;
        match self.view {
            View::Repaired => job.memory_asked_for().or(job.allocated.memory).map(Value::Memory),
            View::AsRecorded => {
                let total = job.requested.memory.map(Value::Memory);
                let listed = job.listed.as_ref().and_then(|listed| listed.memory.known()).map(Value::Text);
                self.or_default(listed.or(total), Value::Memory(Mebibytes(0)))
            }
        }
    }

    fn has_not_run(&self) -> bool {
        let job = self.job();
        job.progress.state == Some(State::Pending)
            || &*job.nodes == NO_NODES
            || (!job.source.is_listing() && job.progress.start.is_none())
    }

    pub(super) fn elapsed(&self) -> Option<Seconds> {
        self.progress()
            .known_elapsed(self.now)
            .or((!self.job().source.is_listing() || self.has_not_run()).then_some(Seconds(0)))
    }

    pub(super) fn time_held(&self) -> Option<Seconds> {
        Some(self.elapsed()?.times(self.allocated_cpus()?))
    }

    pub(super) fn waited(&self) -> Option<Seconds> {
        let job = self.job_only()?;
        let until = job.progress.start.or(job.progress.end).unwrap_or(self.now);
        let is_unknown = job.source.is_listing()
            && (job.eligible.is_none() || (job.progress.start.is_none() && !self.has_not_run()));
        (!is_unknown).then(|| job.eligible.map_or(Seconds(0), |eligible| until.since(eligible)))
    }

    pub(super) fn cpu_time_waited(&self) -> Option<Seconds> {
        Some(self.waited()?.times(self.job().required_cpus?))
    }

    /// A step was submitted, became eligible and started all at once.
    pub(super) fn time(&self, of_job: Option<Timestamp>) -> Cell<'a> {
        Some(self.step.map_or(of_job, |step| step.progress.start).map_or(Value::Text("Unknown"), Value::Time))
    }

    pub(super) fn start(&self) -> Cell<'a> {
        match self.job_only() {
            Some(job)
                if job.progress.start.is_none()
                    && job.progress.end.is_some()
                    && self.has_not_run()
                    && !job.start_unrecorded =>
            {
                Some(Value::Text("None"))
            }
            _ => self.time(self.job().progress.start),
        }
    }

    pub(super) fn time_limit(&self, show: fn(Seconds) -> Value<'a>) -> Cell<'a> {
        match self.step.map_or(self.job().time_limit, |step| step.time_limit)? {
            TimeLimit::Of(limit) => Some(show(limit)),
            TimeLimit::Unlimited => self.job_only().map(|_| Value::Text("UNLIMITED")),
            TimeLimit::OfPartition => Some(Value::Text("Partition_Limit")),
        }
    }

    pub(super) fn exit(&self) -> Cell<'a> {
        Some(Value::Exit(match self.progress().exit {
            // Until 26.05, sacct drops the top bit of an exit code.
            Some(Exit::Code(code))
                if self.view == View::AsRecorded && self.release().is_some_and(|release| release < Release(2605)) =>
            {
                Exit::Code(code & 127)
            }
            Some(exit) => exit,
            None if self.job().source == Source::Run => Exit::SUCCESS,
            None => return None,
        }))
    }

    /// These fields count what finished steps used, so they are 0 while there are none. Scripts parse them as times.
    pub(super) fn cpu(&self, part: fn(CpuTime) -> Option<Micros>) -> Cell<'a> {
        let cpu = self.step.map_or_else(|| self.record.cpu(), |step| step.cpu);
        let is_nothing_yet = self.has_not_run() || self.progress().state.is_some_and(|state| !state.is_final());
        let is_zero = self.view == View::AsRecorded || (is_nothing_yet && !self.record.findings.doubt_cpu());
        part(cpu.or(is_zero.then(CpuTime::default))?).map(Value::Cpu)
    }

    pub(super) fn findings(&self) -> Cell<'a> {
        self.job_only()?;
        Some(Value::Name(self.record.findings.notable().map(Finding::name).collect::<Vec<_>>().join(",").into()))
    }

    pub(super) fn energy(&self) -> Cell<'a> {
        number(self.job_only().and_then(|job| job.allocated.energy).map(|energy| energy.0))
            .or(self.note(Note::ConsumedEnergy))
    }

    pub(super) fn statistic(&self, resource: Resource, direction: Direction, statistic: Statistic) -> Cell<'a> {
        let step = self.step?;
        let value = step.statistics.get(&resource, direction, statistic)?;
        Some(match (statistic, resource) {
            (Statistic::MaxNode | Statistic::MinNode, _) => Value::Host(&step.nodes, value),
            (Statistic::MaxTask | Statistic::MinTask, _) => Value::Number(value),
            // What we measured or repaired is shown as finely as TotalCPU, so that for one task they read the same.
            (_, Resource::Cpu) if self.record.measurement.is_some() || self.record.findings.has(Finding::TaskCpu) => {
                Value::Cpu(Micros::from_millis(value))
            }
            (_, Resource::Cpu) => Value::Cpu(Micros::from_millis(value).whole_seconds().micros()),
            (_, Resource::Disk) => Value::Traffic(Bytes(value)),
            _ => Value::Count(value),
        })
    }

    pub(super) fn usage(&self, direction: Direction, statistic: Statistic) -> Cell<'a> {
        Some(Value::Usage(self.step?, direction, statistic))
    }

    /// None on a step's line.
    pub(super) fn assessment(&self) -> Option<Assessment> {
        self.job_only().map(|_| Assessment::of(self.record, self.now))
    }

    pub(super) fn used(&self) -> Usage {
        self.step.map_or_else(
            || Assessment::of(self.record, self.now).usage,
            |step| self.record.step_figures(step, self.now).1,
        )
    }
}
