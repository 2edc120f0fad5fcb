//! What sledger itself measured, kept apart from the scheduler's record.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Add;

use minicbor::{Decode, Encode};

use crate::{Bytes, CpuTime, Direction, HardwareUse, Micros, Note, NoteValue, Record, Resource, StepId, Text};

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
    /// By rank.
    #[n(3)]
    pub tasks: Vec<Usage>,
    #[n(4)]
    pub programs: Vec<Program>,
    #[n(5)]
    #[cbor(default)]
    pub hardware: HardwareUse,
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

    /// Puts measured usage in the place of whatever the scheduler reported for the same steps.
    pub fn apply_measurement(&mut self) {
        let Some(measurement) = &self.measurement else { return };
        if let Some(energy) = measurement.hardware.energy() {
            self.notes.set(Note::ConsumedEnergy, NoteValue::Number(energy.value.0));
        }
        for step in &mut self.steps {
            let Some(measured) = measurement.step(step.id) else { continue };
            step.cpu = measured.usage.cpu.map(|cpu| cpu.value).or(step.cpu);
            measured.hardware.apply(step, measured.elapsed);
            for (resource, direction, figure) in TASK_FIGURES {
                if let Some(tasks) = measured.tasks.iter().map(figure).collect::<Option<Vec<_>>>() {
                    step.statistics.entry(resource, direction).set_from_tasks(&tasks);
                }
            }
        }
    }
}
