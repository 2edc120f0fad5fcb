//! What sledger itself measured, kept apart from the scheduler's record.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Add;

use minicbor::{Decode, Encode};

use crate::{
    Bytes, CpuTime, Direction, HardwareUse, Micros, Note, NoteValue, Record, Resource, Series, Spread, Statistic, Step,
    StepId, Text, Timestamp,
};

/// What a figure rests on, from the firmest down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Basis {
    /// The kernel counted it, or bounds it closely.
    #[n(0)]
    Exact,
    /// The truth can be higher: something may have happened between two looks.
    #[n(1)]
    Sampled,
    /// Slurm's figure.
    #[n(2)]
    Reported,
    /// Worked out from Slurm's figures, in place of a wrong one.
    #[n(3)]
    Repaired,
    /// The truth is higher.
    #[n(4)]
    AtLeast,
    /// It includes whatever else ran on the node, or on the GPU.
    #[n(5)]
    NodeWide,
}

impl Basis {
    /// In the order of their discriminants.
    pub const ALL: [Self; 6] =
        [Self::Exact, Self::Sampled, Self::Reported, Self::Repaired, Self::AtLeast, Self::NodeWide];

    pub fn exact_if(exact: bool) -> Self {
        if exact { Self::Exact } else { Self::Sampled }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Sampled => "sampled",
            Self::Reported => "reported",
            Self::Repaired => "repaired",
            Self::AtLeast => "at least",
            Self::NodeWide => "node-wide",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Figure<T> {
    #[n(0)]
    pub value: T,
    #[n(1)]
    pub basis: Basis,
}

impl<T> Figure<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Figure<U> {
        Figure { value: convert(self.value), basis: self.basis }
    }
}

impl<T: Add<Output = T>> Add for Figure<T> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { value: self.value + other.value, basis: self.basis.max(other.basis) }
    }
}

/// What a task, a step or a whole job used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Usage {
    #[n(0)]
    pub cpu: Option<Figure<CpuTime>>,
    /// The peak of anonymous and shared memory, each page once, at one moment.
    #[n(1)]
    pub needed_memory: Option<Figure<Bytes>>,
    /// The peak of what a cgroup was charged, page cache included.
    #[n(2)]
    pub charged_memory: Option<Figure<Bytes>>,
    #[n(3)]
    pub virtual_size: Option<Figure<Bytes>>,
    #[n(4)]
    pub major_faults: Option<Figure<u64>>,
    #[n(5)]
    pub minor_faults: Option<Figure<u64>>,
    /// Through read and write calls, whether to a disk, a cache or a pipe.
    #[n(6)]
    pub read: Option<Figure<Bytes>>,
    #[n(7)]
    pub written: Option<Figure<Bytes>>,
    /// Only while it runs.
    #[n(8)]
    pub present: Option<Present>,
}

/// The memory that is needed now, and what is used each second, over the last few.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Present {
    #[n(0)] pub memory: Bytes,
    #[n(1)] pub cpu: Micros,
    #[n(2)] pub read: Option<Bytes>,
    #[n(3)] pub written: Option<Bytes>,
}

/// None only if both are.
#[inline]
pub fn sum<T: Add<Output = T>>(one: Option<T>, other: Option<T>) -> Option<T> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one + other),
        (one, other) => one.or(other),
    }
}

impl Add for Present {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            memory: self.memory + other.memory,
            cpu: self.cpu + other.cpu,
            read: sum(self.read, other.read),
            written: sum(self.written, other.written),
        }
    }
}

/// Peaks add up too, as they do over nodes.
impl Add for Usage {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            cpu: sum(self.cpu, other.cpu),
            needed_memory: sum(self.needed_memory, other.needed_memory),
            charged_memory: sum(self.charged_memory, other.charged_memory),
            virtual_size: sum(self.virtual_size, other.virtual_size),
            major_faults: sum(self.major_faults, other.major_faults),
            minor_faults: sum(self.minor_faults, other.minor_faults),
            read: sum(self.read, other.read),
            written: sum(self.written, other.written),
            present: sum(self.present, other.present),
        }
    }
}

impl Usage {
    /// With peaks no lower than those of one of its parts, which may have been caught where the whole's was not.
    #[must_use]
    pub fn covering(mut self, part: &Self) -> Self {
        for (whole, part) in
            [(&mut self.needed_memory, part.needed_memory), (&mut self.virtual_size, part.virtual_size)]
        {
            if let Some(part) = part {
                let whole = whole.get_or_insert(Figure { basis: Basis::Sampled, ..part });
                whole.value = whole.value.max(part.value);
            }
        }
        self
    }

    #[must_use]
    pub fn with_peaks_of(self, other: &Self) -> Self {
        let Self { needed_memory, charged_memory, virtual_size, .. } = *other;
        Self { needed_memory, charged_memory, virtual_size, ..self }
    }

    /// With no figure on a firmer basis than this.
    #[must_use]
    pub fn on_basis(mut self, basis: Basis) -> Self {
        let Self {
            cpu, needed_memory, charged_memory, virtual_size, major_faults, minor_faults, read, written, ..
        } = &mut self;
        let sizes = [needed_memory, charged_memory, virtual_size, read, written]
            .into_iter()
            .flatten()
            .map(|size| &mut size.basis);
        let counts = [major_faults, minor_faults].into_iter().flatten().map(|count| &mut count.basis);
        sizes.chain(counts).chain(cpu.as_mut().map(|cpu| &mut cpu.basis)).for_each(|own| *own = basis.max(*own));
        self
    }

    /// The weaker basis of the two figures that most questions are about.
    pub fn basis(&self) -> Option<Basis> {
        self.cpu.map(|cpu| cpu.basis).max(self.needed_memory.map(|memory| memory.basis))
    }
}

/// All the processes of one name that were seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Program {
    #[n(0)]
    pub name: Text,
    #[n(1)]
    pub processes: u64,
    #[n(2)]
    pub cpu: Micros,
    /// Of its largest process.
    #[n(3)]
    pub peak_memory: Option<Bytes>,
}

impl Program {
    pub fn absorb(&mut self, other: &Self) {
        self.processes += other.processes;
        self.cpu += other.cpu;
        self.peak_memory = self.peak_memory.max(other.peak_memory);
    }

    /// One for each name, the busiest first.
    pub fn combine(programs: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut by_name = BTreeMap::<Text, Self>::new();
        for program in programs {
            by_name.entry(program.name.clone()).and_modify(|known| known.absorb(&program)).or_insert(program);
        }
        let mut combined: Vec<_> = by_name.into_values().collect();
        combined.sort_by_key(|program| Reverse(program.cpu));
        combined
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct StepMeasurement {
    #[n(0)]
    pub id: StepId,
    #[n(1)]
    pub elapsed: Micros,
    #[n(2)]
    pub usage: Usage,
    /// By rank, unless there are `places`.
    #[n(3)]
    pub tasks: Vec<Usage>,
    #[n(4)]
    pub programs: Vec<Program>,
    #[n(5)]
    #[cbor(default)]
    pub hardware: HardwareUse,
    /// One for each of `tasks`, or none.
    #[n(6)]
    #[cbor(default)]
    pub places: Vec<Place>,
    /// While it runs, its processes on each node. The node's name is empty where there is only one.
    #[n(7)]
    #[cbor(default)]
    pub pids: Vec<(Text, Vec<u32>)>,
}

/// Where a task ran, as far as is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Place {
    #[n(0)] pub rank: Option<u32>,
    /// Counted from 0 within the step's host list.
    #[n(1)] pub node: Option<u32>,
}

impl StepMeasurement {
    /// Drops what holds only while it runs.
    pub fn come_to_rest(&mut self) {
        self.tasks.iter_mut().chain([&mut self.usage]).for_each(|usage| usage.present = None);
        (self.pids, self.hardware.gpu_load_now) = (Vec::new(), None);
    }

    /// Raises its peaks to those of an earlier measurement of the same.
    pub fn cover(&mut self, earlier: &Self) {
        self.usage = self.usage.covering(&earlier.usage);
        if self.places == earlier.places {
            self.tasks.iter_mut().zip(&earlier.tasks).for_each(|(task, earlier)| *task = task.covering(earlier));
        }
    }

    pub fn place(&self, index: usize) -> Place {
        self.places.get(index).copied().unwrap_or(Place { rank: Some(index as u32), node: Some(0) })
    }

    /// Enters one figure for each of `tasks` among a step's statistics.
    pub(crate) fn spread_over_tasks(&self, spread: &mut Spread, figures: &[u64]) {
        spread.set_from_tasks(figures);
        for (task, node) in [(Statistic::MaxTask, Statistic::MaxNode), (Statistic::MinTask, Statistic::MinNode)] {
            let place = spread.get(task).map(|index| self.place(index as usize)).unwrap_or_default();
            spread.set(task, place.rank.map(u64::from));
            spread.set(node, place.node.map(u64::from));
        }
    }

    fn apply(&self, step: &mut Step) {
        step.cpu = self.usage.cpu.map(|cpu| cpu.value).or(step.cpu);
        self.hardware.apply(step, self);
        let (is_running, count) = (!step.progress.is_finished(), step.task_count().unwrap_or(self.tasks.len() as u32));
        for (resource, direction, figure) in TASK_FIGURES {
            let figures: Vec<_> = self.tasks.iter().filter_map(figure).collect();
            if figures.is_empty() {
                continue;
            }
            let total = match resource {
                // As in sstat, these are what is in use now.
                Resource::Memory => self.usage.present.filter(|_| is_running).map(|present| present.memory.0),
                Resource::VirtualMemory => None,
                // It includes what belongs to no task, such as a task epilog.
                _ => figure(&self.usage),
            };
            let spread = step.statistics.entry(resource, direction);
            self.spread_over_tasks(spread, &figures);
            let total = total.or(spread.get(Statistic::Total));
            spread.set(Statistic::Total, total);
            spread.set(Statistic::Average, total.map(|total| total / u64::from(count.max(1))));
            if figures.len() != count as usize {
                spread.forget(Statistic::Min);
            }
            if figures.len() != self.tasks.len() {
                [Statistic::MaxTask, Statistic::MaxNode].into_iter().for_each(|place| spread.forget(place));
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Measurement {
    #[n(0)]
    pub elapsed: Micros,
    #[n(1)]
    pub usage: Usage,
    /// In the order of their ids.
    #[n(2)]
    pub steps: Vec<StepMeasurement>,
    /// Whatever measured the job died, and the figures end at its last reading.
    #[n(3)]
    pub cut_short: bool,
    #[n(4)]
    #[cbor(default)]
    pub hardware: HardwareUse,
    /// While it runs, the time of the oldest reading that went into it.
    #[n(5)]
    pub taken: Option<Timestamp>,
    /// By name. Only agents tell nodes apart.
    #[cbor(skip)]
    pub nodes: Vec<NodeUse>,
}

/// What a job used on one of its nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeUse {
    pub name: Text,
    pub usage: Usage,
    pub hardware: HardwareUse,
    /// Its times are those of the job's series.
    pub series: Series,
}

impl Measurement {
    pub fn step(&self, id: StepId) -> Option<&StepMeasurement> {
        self.steps.binary_search_by_key(&id, |step| step.id).ok().map(|index| &self.steps[index])
    }
}

type TaskFigure = fn(&Usage) -> Option<u64>;

const TASK_FIGURES: [(Resource, Direction, TaskFigure); 6] = [
    (Resource::Cpu, Direction::In, |task| Some(task.cpu?.value.total().millis())),
    (Resource::Memory, Direction::In, |task| Some(task.needed_memory?.value.0)),
    (Resource::VirtualMemory, Direction::In, |task| Some(task.virtual_size?.value.0)),
    (Resource::Pages, Direction::In, |task| Some(task.major_faults?.value)),
    (Resource::Disk, Direction::In, |task| Some(task.read?.value.0)),
    (Resource::Disk, Direction::Out, |task| Some(task.written?.value.0)),
];

impl Record {
    /// The programs of all steps together.
    pub fn programs(&self) -> Vec<Program> {
        let steps = self.measurement.iter().flat_map(|measurement| &measurement.steps);
        Program::combine(steps.flat_map(|step| step.programs.iter().cloned()))
    }

    /// Those that were measured. A job of `run` has one.
    pub fn nodes(&self) -> Cow<'_, [NodeUse]> {
        let Some(measured) = &self.measurement else { return Cow::Borrowed(&[]) };
        if !measured.nodes.is_empty() {
            return Cow::Borrowed(&measured.nodes);
        }
        let series = self.series.iter().find(|each| each.step.is_none()).map(|each| each.series.clone());
        let (name, hardware) = (self.job.nodes.clone(), measured.hardware.clone());
        vec![NodeUse { name, usage: measured.usage, hardware, series: series.unwrap_or_default() }].into()
    }

    /// Puts measured usage in the place of whatever the scheduler reported for the same steps.
    pub fn apply_measurement(&mut self) {
        let Some(measurement) = &self.measurement else { return };
        if let Some(energy) = measurement.hardware.energy() {
            self.notes.set(Note::ConsumedEnergy, NoteValue::Number(energy.value.0));
        }
        for step in &mut self.steps {
            measurement.step(step.id).inspect(|measured| measured.apply(step));
        }
    }
}
