//! What a job or a step used of its node's hardware.

use std::ops::Add;

use minicbor::{Decode, Encode};

use crate::{
    Basis, Bytes, Direction, Figure, Hardware, Joules, Metric, Micros, Note, NoteValue, Resource, Statistic, Step,
    StepMeasurement, Text,
};

// Slurm's names. It counts Lustre in MiB, and a busy GPU as 100.
const LUSTRE: &str = "fs/lustre";
const FABRIC: &str = "ic/ofed";
const NETWORK: &str = "ic/sysfs";
pub(crate) const GPU_BUSY: &str = "gres/gpuutil";

/// How far one counter went.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Increase {
    #[n(0)] pub hardware: Hardware,
    #[n(1)] pub device: Text,
    #[n(2)] pub metric: Metric,
    #[n(3)] pub amount: u64,
}

/// Of some processes, on one or more GPUs. A figure is None if the driver did not always give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct GpuLoad {
    /// Added up over the GPUs.
    #[n(0)]
    pub busy: Option<Micros>,
    #[n(1)]
    pub peak_memory: Option<Bytes>,
}

impl GpuLoad {
    pub const UNKNOWN: Self = Self { busy: None, peak_memory: None };
    pub const IDLE: Self = Self { busy: Some(Micros(0)), peak_memory: Some(Bytes(0)) };

    fn with(self, other: Self, join_peaks: fn(Bytes, Bytes) -> Bytes) -> Self {
        Self {
            busy: self.busy.zip(other.busy).map(|(one, other)| one + other),
            peak_memory: self.peak_memory.zip(other.peak_memory).map(|(one, other)| join_peaks(one, other)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct HeldGpu {
    #[n(0)] pub name: Text,
    #[n(1)] pub model: Text,
    #[n(2)] pub load: GpuLoad,
    /// Other processes were on it, so its energy is not the job's alone.
    #[n(3)] pub had_others: bool,
    /// Nor is its load, since the driver did not tell them apart.
    #[n(4)] pub load_is_shared: bool,
    /// All that the device has.
    #[n(5)] pub memory: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct HardwareUse {
    #[n(0)] pub increases: Vec<Increase>,
    /// These were there, but for some or all of the time could not be followed.
    #[n(1)] pub gaps: Vec<Hardware>,
    #[n(2)] pub gpus: Vec<HeldGpu>,
    /// Over all of `gpus`.
    #[n(3)] pub gpu_load: Option<GpuLoad>,
    /// Likewise, by rank.
    #[n(4)] pub gpu_load_of_tasks: Vec<GpuLoad>,
    /// No other job was on the node, so what the node's counters show is this one's.
    #[n(5)] #[cbor(default)] pub was_alone: bool,
    /// While it runs: for how long of each second its GPUs are busy, added up, and the memory in use on them.
    #[n(6)] pub gpu_load_now: Option<GpuLoad>,
}

fn total<'a>(increases: impl Iterator<Item = &'a Increase>) -> Option<u64> {
    increases.map(|increase| increase.amount).reduce(u64::saturating_add)
}

impl HardwareUse {
    /// On several nodes at once.
    pub fn side_by_side(parts: impl IntoIterator<Item = Self>) -> Self {
        let beside =
            |one: Option<GpuLoad>, other| one.into_iter().chain(other).reduce(|one, other| one.with(other, Add::add));
        let all = parts.into_iter().reduce(|mut all, mut part| {
            all.gpus.append(&mut part.gpus);
            all.gpu_load_of_tasks.append(&mut part.gpu_load_of_tasks);
            all.gpu_load = beside(all.gpu_load, part.gpu_load);
            all.gpu_load_now = beside(all.gpu_load_now, part.gpu_load_now);
            all.with_counts_of(&part)
        });
        all.unwrap_or_default().tidied()
    }

    /// With what was measured on the same node before its agent was restarted.
    #[must_use]
    pub fn after(mut self, earlier: &Self) -> Self {
        for gpu in &earlier.gpus {
            match self.gpus.iter_mut().find(|own| own.name == gpu.name) {
                Some(own) => {
                    own.load = own.load.with(gpu.load, Bytes::max);
                    own.had_others |= gpu.had_others;
                    own.load_is_shared |= gpu.load_is_shared;
                }
                None => self.gpus.push(gpu.clone()),
            }
        }
        self.gpu_load =
            self.gpu_load.into_iter().chain(earlier.gpu_load).reduce(|one, other| one.with(other, Bytes::max));
        for (own, task) in self.gpu_load_of_tasks.iter_mut().zip(&earlier.gpu_load_of_tasks) {
            *own = own.with(*task, Bytes::max);
        }
        self.gaps.extend(earlier.increases.iter().map(|increase| increase.hardware));
        self.with_counts_of(earlier).tidied()
    }

    fn with_counts_of(mut self, other: &Self) -> Self {
        self.increases.extend_from_slice(&other.increases);
        self.gaps.extend_from_slice(&other.gaps);
        Self { was_alone: self.was_alone && other.was_alone, ..self }
    }

    /// With each counter and each gap once.
    fn tidied(mut self) -> Self {
        let counter = |each: &Increase| (each.hardware, each.device.clone(), each.metric);
        self.increases.sort_by_key(counter);
        self.increases.dedup_by(|repeat, first| {
            let is_same = counter(repeat) == counter(first);
            first.amount = first.amount.saturating_add(if is_same { repeat.amount } else { 0 });
            is_same
        });
        self.gaps.sort();
        self.gaps.dedup();
        self
    }

    /// `card0` is another GPU on each node.
    #[must_use]
    pub fn with_gpus_named_after(mut self, node: &str) -> Self {
        let counters = self.increases.iter_mut().filter(|increase| increase.hardware == Hardware::Gpu);
        for name in counters.map(|increase| &mut increase.device).chain(self.gpus.iter_mut().map(|gpu| &mut gpu.name)) {
            *name = format!("{node}:{}", &**name).into();
        }
        self
    }

    pub fn of(&self, hardware: Hardware) -> impl Iterator<Item = &Increase> {
        self.increases.iter().filter(move |increase| increase.hardware == hardware)
    }

    pub fn has_gaps(&self, hardware: Hardware) -> bool {
        self.gaps.contains(&hardware)
    }

    pub fn amount(&self, hardware: Hardware, metric: Metric) -> Option<u64> {
        total(self.of(hardware).filter(|increase| increase.metric == metric))
    }

    pub fn amount_on(&self, hardware: Hardware, device: &str, metric: Metric) -> Option<u64> {
        total(self.of(hardware).filter(|increase| increase.metric == metric && &*increase.device == device))
    }

    /// What its counters' increases rest on. None if there are none.
    pub fn basis(&self, hardware: Hardware) -> Option<Basis> {
        self.of(hardware).next()?;
        Some(match hardware {
            Hardware::Gpu if self.gpus.iter().any(|gpu| gpu.had_others) => Basis::NodeWide,
            Hardware::Lustre | Hardware::Fabric | Hardware::Network | Hardware::Energy if !self.was_alone => {
                Basis::NodeWide
            }
            _ if self.has_gaps(hardware) => Basis::AtLeast,
            _ => Basis::Exact,
        })
    }

    pub fn gpu_load_basis(&self) -> Basis {
        if self.gpus.iter().any(|gpu| gpu.load_is_shared) { Basis::NodeWide } else { Basis::Sampled }
    }

    /// The share of the time that its GPUs were busy.
    pub fn gpu_efficiency(&self, elapsed: Micros) -> Option<f64> {
        Some(self.gpu_load?.busy?.share_of(elapsed.times(self.gpus.len() as u64))?.min(1.0))
    }

    pub fn energy(&self) -> Option<Figure<Joules>> {
        Some(self.microjoules()?.map(|energy| Joules(energy.saturating_add(500_000) / 1_000_000)))
    }

    /// By a meter of the whole node, or else by those of processors, memory and the job's GPUs.
    fn microjoules(&self) -> Option<Figure<u64>> {
        let covers_gpus = self.amount_on(Hardware::Energy, WHOLE_NODE, Metric::Microjoules).is_some();
        let parts: &[_] = if covers_gpus { &[Hardware::Energy] } else { &[Hardware::Energy, Hardware::Gpu] };
        let figure = |part: &Hardware| {
            Some(Figure { value: self.amount(*part, Metric::Microjoules)?, basis: self.basis(*part)? })
        };
        parts.iter().filter_map(figure).reduce(Add::add)
    }

    /// Slurm's names for the figures that include others' use.
    pub fn node_wide(&self) -> impl Iterator<Item = &'static str> {
        let bases = [
            ("energy", self.energy().map(|energy| energy.basis)),
            (LUSTRE, self.basis(Hardware::Lustre)),
            (GPU_BUSY, Some(self.gpu_load_basis())),
            (FABRIC, self.basis(Hardware::Fabric)),
            (NETWORK, self.basis(Hardware::Network)),
        ];
        bases.into_iter().filter(|(_, basis)| *basis == Some(Basis::NodeWide)).map(|(name, _)| name)
    }

    /// Enters it among a step's statistics, under Slurm's names and in Slurm's units.
    pub(crate) fn apply(&self, step: &mut Step, measured: &StepMeasurement) {
        use {Direction::*, Hardware::*, Metric::*};
        let elapsed = measured.elapsed;
        let named = |name: &str| Resource::Other(name.into());
        let lustre = |metric| Some(self.amount(Lustre, metric).or(self.amount(LustreJobs, metric))? >> 20);
        let joules = self.energy().map(|energy| energy.value.0);
        let of_the_node = [
            (named(LUSTRE), In, lustre(ReadBytes)),
            (named(LUSTRE), Out, lustre(WrittenBytes)),
            (named(FABRIC), In, self.amount(Fabric, ReceivedBytes)),
            (named(FABRIC), Out, self.amount(Fabric, SentBytes)),
            (named(NETWORK), In, self.amount(Network, ReceivedBytes)),
            (named(NETWORK), Out, self.amount(Network, SentBytes)),
            (Resource::Energy, In, joules),
            (Resource::Energy, Out, self.microjoules().and_then(|energy| energy.value.checked_div(elapsed.0))),
        ];
        let tasks = step.task_count().unwrap_or(1);
        for (resource, direction, amount) in of_the_node {
            let Some(amount) = amount else { continue };
            // No counter says which task it was, so the node's figure stands for the largest and the smallest.
            let spread = step.statistics.entry(resource, direction);
            spread.set_from_tasks(&[amount]);
            spread.set(Statistic::Average, Some(amount / u64::from(tasks)));
            if tasks > 1 {
                spread.forget(Statistic::Min);
                spread.set(Statistic::MaxTask, None);
            }
            if measured.places.iter().any(|place| place.node != Some(0)) {
                spread.forget(Statistic::Max);
            }
        }
        if let Some(joules) = joules {
            step.notes.set(Note::ConsumedEnergy, NoteValue::Number(joules));
        }
        let most = 100 * self.gpus.len() as u64;
        let percent = |load: &GpuLoad| Some(((load.busy?.share_of(elapsed)? * 100.0).round() as u64).min(most));
        let memory = |load: &GpuLoad| Some(load.peak_memory?.0);
        for (name, figure) in [(GPU_BUSY, &percent as &dyn Fn(&GpuLoad) -> _), ("gres/gpumem", &memory)] {
            let each = self.gpu_load_of_tasks.iter().map(figure).collect::<Option<Vec<_>>>();
            if let Some((each, whole)) = each.zip(self.gpu_load.as_ref().and_then(figure)) {
                let spread = step.statistics.entry(named(name), In);
                if each.len() == measured.tasks.len() {
                    measured.spread_over_tasks(spread, &each);
                }
                spread.set(Statistic::Total, Some(whole));
            }
        }
    }
}

/// The name of an energy meter that covers everything in the node.
pub const WHOLE_NODE: &str = "node";
