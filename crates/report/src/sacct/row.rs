//! One line of a listing, and the figures that several fields derive from it.

use sledger_model::{
    Assessment, Bytes, CpuTime, Direction, Exit, Finding, Job, Mebibytes, Micros, Note, NoteValue, Notes, Progress,
    Record, Resource, Resources, Seconds, Source, State, Statistic, Step, StepId, Text, TimeLimit, Timestamp, Usage,
    hostlist,
};
use sledger_slurm::codes::{self, NO_NODES, NO_VALUE};
use sledger_slurm::version::Dialect;
use sledger_slurm::{pattern, written};

use super::Listing;
use super::value::Value;
use crate::table::Overflow;
use crate::{View, people};

/// A job's own line, or one of its steps'.
pub struct Row<'a> {
    pub(super) listing: &'a Listing<'a>,
    pub(super) record: &'a Record,
    pub(super) step: Option<&'a Step>,
    /// The job's or the step's, as it is to be shown.
    pub(super) progress: Progress,
}

const UNKNOWN: Value = Value::Word("Unknown", Overflow::Cut);

/// Slurm lets a wait be negative, and then has no way to print it.
pub fn wait<'a>(seconds: i64) -> Value<'a> {
    u64::try_from(seconds).map_or(Value::Word("INVALID", Overflow::Spill), |seconds| Value::Duration(Seconds(seconds)))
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

    pub(super) fn now(&self) -> Timestamp {
        self.listing.style.clock.now
    }

    fn is_as_recorded(&self) -> bool {
        self.listing.view == View::AsRecorded
    }

    fn is_from_database(&self) -> bool {
        matches!(self.job().source, Source::Database(_))
    }

    /// Slurm's database has a default for everything, and sacct prints it.
    pub(super) fn or_default(&self, cell: Cell<'a>, default: Value<'a>) -> Cell<'a> {
        cell.or(self.is_from_database().then_some(default))
    }

    /// What an upgrade would have put in a job's column that its release lacks.
    pub(super) fn upgrade_default(&self) -> Cell<'a> {
        self.job_only().filter(|_| self.is_as_recorded() && self.is_from_database()).map(|_| Value::Number(0))
    }

    pub(super) fn notes(&self) -> &'a Notes {
        self.step.map_or(&self.record.notes, |step| &step.notes)
    }

    pub(super) fn note(&self, note: Note) -> Cell<'a> {
        noted(self.notes(), note)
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
        if self.step.is_some() && self.listing.dialect == Dialect::V2411 {
            return None;
        }
        if self.listing.expand_patterns {
            return self.expanded_file(note).map(|file| Value::Name(file.into()));
        }
        let relative = self.step.and_then(|step| Some((step.notes.text(Note::WorkDir)?, step.notes.text(note)?)));
        match relative.filter(|(_, file)| !file.starts_with('/')) {
            Some((folder, file)) => Some(Value::Name(format!("{folder}/{file}").into())),
            None => self.note(note),
        }
    }

    pub(super) fn expanded_file(&self, note: Note) -> Option<String> {
        let (file, job) = (self.notes().text(note)?, self.job());
        // 24.11 goes by the first step that it lists, and leaves out the slash after the folder.
        let as_24_11 = self.is_as_recorded() && self.listing.dialect == Dialect::V2411;
        let of_first_step = |text: fn(&Step) -> &Text| self.record.steps.first().map_or("(null)", |step| text(step));
        let own = |symbol| match (symbol, as_24_11) {
            ('N', true) => Some(of_first_step(|step| &step.nodes).to_owned()),
            ('s', true) => Some(of_first_step(|step| &step.name).to_owned()),
            ('n' | 't', true) => Some("0".to_owned()),
            ('N', false) => Some(written(|out| _ = hostlist::write_nth(out, self.node_list(), 0))),
            ('r', false) => Some(self.notes().number(Note::Restarts).unwrap_or(0).to_string()),
            ('S', false) => {
                self.record.notes.number(Note::DatabaseIndex).map(|id| written(|out| codes::write_sluid(out, id)))
            }
            _ => None,
        };
        let name = pattern::expand_with(file, job, self.step.map_or(StepId::Batch, |step| step.id), 0, own);
        let folder = self.notes().text(Note::WorkDir).filter(|_| !file.starts_with('/')).unwrap_or_default();
        let slash = if as_24_11 || folder.is_empty() || folder.ends_with('/') { "" } else { "/" };
        Some(format!("{folder}{slash}{name}"))
    }

    pub(super) fn node_list(&self) -> &'a str {
        self.step.map_or(&self.job().nodes, |step| &step.nodes)
    }

    /// For the notes that serve only to print what Slurm would.
    pub(super) fn has_marker(&self, note: Note) -> bool {
        self.is_as_recorded() && self.notes().get(note).is_some()
    }

    pub(super) fn reservation(&self) -> Option<&'a str> {
        self.notes().text(Note::Reservation).filter(|_| !self.has_marker(Note::ReservationMissed))
    }

    /// In kilohertz.
    pub(super) fn frequency(&self) -> Option<f64> {
        let exact = self.notes().number(Note::ExactFrequency).map(f64::from_bits);
        exact.or(self.notes().number(Note::AverageFrequency).map(|whole| whole as f64))
    }

    pub(super) fn uid(&self) -> Option<u32> {
        let job = self.job_only()?;
        job.user.known().filter(|_| self.listing.local_uids).and_then(people::uid).or(job.uid)
    }

    pub(super) fn user_name(&self) -> Option<Text> {
        self.job().user.known().map(Text::from).or_else(|| people::user_name(self.job().uid?))
    }

    pub(super) fn group_name(&self) -> Option<Text> {
        people::group_of(self.record)
    }

    /// The number stands for a name that nobody knows.
    pub(super) fn name_or_id(&self, name: fn(&Self) -> Option<Text>, id: Option<u32>) -> Cell<'a> {
        self.job_only()?;
        name(self).or_else(|| Some(id?.to_string().into())).map(Value::Name)
    }

    pub(super) fn allocated(&self) -> &'a Resources {
        self.step.map_or(&self.job().allocated, |step| &step.allocated)
    }

    pub(super) fn allocated_cpus(&self) -> Option<u32> {
        let none_yet = self.is_from_database() || self.has_not_run();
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
        match self.listing.view {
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
        self.progress
            .known_elapsed(self.now())
            .or((!self.job().source.is_listing() || self.has_not_run()).then_some(Seconds(0)))
    }

    pub(super) fn time_held(&self) -> Option<Seconds> {
        Some(self.elapsed()?.times(self.allocated_cpus()?))
    }

    /// It ended, and is known never to have started.
    pub(super) fn never_started(&self) -> bool {
        self.job_only().is_some_and(|job| !job.start_unrecorded)
            && self.progress.start.is_none()
            && self.progress.end.is_some()
            && self.has_not_run()
    }

    /// In seconds. `instead_of_start` is when Slurm takes a job that never started to have stopped waiting.
    fn waited_until(&self, instead_of_start: Option<Timestamp>) -> Option<i64> {
        let job = self.job_only()?;
        if job.source.is_listing() && (job.eligible.is_none() || (job.progress.start.is_none() && !self.has_not_run()))
        {
            return None;
        }
        let Some(eligible) = job.eligible else { return Some(0) };
        Some(if self.is_as_recorded() {
            self.progress.start.or(instead_of_start.filter(|_| self.never_started())).unwrap_or(self.now()).0
                - eligible.0
        } else {
            job.progress.start.or(job.progress.end).unwrap_or(self.now()).since(eligible).0 as i64
        })
    }

    pub(super) fn waited(&self) -> Option<i64> {
        self.waited_until(self.progress.end)
    }

    pub(super) fn cpu_time_waited(&self) -> Option<i64> {
        Some(self.waited_until(Some(Timestamp(NO_VALUE.into())))?.wrapping_mul(self.job().required_cpus?.into()))
    }

    /// Slurm keeps this one in 32 bits.
    pub(super) fn raw_cpu_time_waited(&self) -> Option<u64> {
        let seconds = self.cpu_time_waited()?;
        if self.is_as_recorded() {
            Some(seconds as u32).filter(|raw| *raw < NO_VALUE).map(u64::from)
        } else {
            Some(seconds as u64)
        }
    }

    /// A step was submitted, became eligible and started all at once.
    pub(super) fn time(&self, of_job: Option<Timestamp>) -> Cell<'a> {
        Some(self.step.map_or(of_job, |_| self.progress.start).map_or(UNKNOWN, Value::Time))
    }

    pub(super) fn start(&self) -> Cell<'a> {
        if self.never_started() { Some(Value::Word("None", Overflow::Cut)) } else { self.time(self.progress.start) }
    }

    pub(super) fn end(&self) -> Cell<'a> {
        // -T gives every job an end, and Slurm prints that for a step that has none.
        let of_job = || self.listing.truncate.then(|| self.listing.row(self.record, None).progress.end)?;
        Some(self.progress.end.or_else(of_job).map_or(UNKNOWN, Value::Time))
    }

    pub(super) fn time_limit(&self, show: fn(Seconds) -> Value<'a>) -> Cell<'a> {
        let of_step = |step: &Step| step.time_limit.filter(|_| self.listing.dialect == Dialect::V2605);
        match self.step.map_or(self.job().time_limit, of_step)? {
            TimeLimit::Of(limit) => Some(show(limit)),
            TimeLimit::Unlimited => self.job_only().map(|_| Value::Text("UNLIMITED")),
            TimeLimit::OfPartition => Some(Value::Text("Partition_Limit")),
        }
    }

    pub(super) fn exit(&self) -> Cell<'a> {
        Some(Value::Exit(match self.progress.exit {
            // Until 26.05, sacct drops the top bit of an exit code.
            Some(Exit::Code(code))
                if self.is_as_recorded() && self.is_from_database() && self.listing.dialect == Dialect::V2411 =>
            {
                Exit::Code(code & 127)
            }
            Some(exit) => exit,
            None if self.job().source == Source::Run => Exit::SUCCESS,
            None => return None,
        }))
    }

    /// These fields count what finished steps used, so they are 0 while there are none. Scripts parse them as times.
    pub(super) fn cpu_time(&self) -> Option<CpuTime> {
        let cpu = self.step.map_or_else(|| self.record.cpu(), |step| step.cpu);
        let is_nothing_yet = || self.has_not_run() || self.progress.state.is_some_and(|state| !state.is_final());
        let is_zero = || self.is_as_recorded() || (is_nothing_yet() && !self.record.findings.doubt_cpu());
        cpu.or_else(|| is_zero().then(CpuTime::default))
    }

    pub(super) fn cpu(&self, part: fn(CpuTime) -> Option<Micros>) -> Cell<'a> {
        part(self.cpu_time()?).map(Value::Cpu)
    }

    pub(super) fn findings(&self) -> Cell<'a> {
        self.job_only()?;
        Some(Value::Name(self.record.findings.notable().map(Finding::name).collect::<Vec<_>>().join(",").into()))
    }

    pub(super) fn node_wide(&self) -> Cell<'a> {
        let measurement = self.record.measurement.as_ref()?;
        let used = self.step.map_or(Some(&measurement.hardware), |step| Some(&measurement.step(step.id)?.hardware))?;
        Some(Value::Name(used.node_wide().collect::<Vec<_>>().join(",").into()))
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
        self.job_only().map(|_| Assessment::of(self.record, self.now()))
    }

    pub(super) fn used(&self) -> Usage {
        self.step.map_or_else(
            || Assessment::of(self.record, self.now()).usage,
            |step| self.record.step_figures(step, self.now()).1,
        )
    }
}
