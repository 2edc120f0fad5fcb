//! What one step, or the whole job, has used of the hardware so far.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sledger_model::{
    Bytes, Device, GpuLoad, Hardware, HardwareUse, HeldGpu, Increase, Metric, Micros, Point, StepId, Text,
};

use super::gpus::Share;
use super::source::Reading;

pub struct Span {
    /// None for the job.
    pub step: Option<StepId>,
    pub began: Instant,
    pub gpus_asked_for: u64,
    /// Another job was on the node, or may have been.
    pub had_company: bool,
    counted: BTreeMap<(Hardware, Text, Metric), u64>,
    gaps: Vec<Hardware>,
    /// For how much of its time there are samples of the GPUs. None if the settings allow none.
    sampled: Option<Duration>,
    /// Those that any process has been seen on.
    gpus: BTreeMap<Text, Seen>,
    load: GpuLoad,
    /// In one second, at the last reading.
    load_now: GpuLoad,
    load_of_tasks: Vec<GpuLoad>,
    /// For the job's series, until they are taken.
    pub points: Vec<(Hardware, Instant, Point)>,
}

#[derive(Clone, Copy)]
struct Seen {
    load: GpuLoad,
    by_us: bool,
    by_others: bool,
    load_is_shared: bool,
}

const UNSEEN: Seen = Seen { load: GpuLoad::IDLE, by_us: false, by_others: false, load_is_shared: false };

fn add_to<'a>(load: &mut GpuLoad, shares: impl Iterator<Item = &'a Share> + Clone, period: Duration) {
    let busy: Option<f64> = shares.clone().map(|share| share.busy).sum();
    let memory: Option<Bytes> = shares.map(|share| share.memory).sum();
    load.busy = load.busy.zip(busy).map(|(so_far, busy)| so_far + Micros::from(period.mul_f64(busy)));
    load.peak_memory = load.peak_memory.zip(memory).map(|(peak, memory)| peak.max(memory));
}

impl Span {
    pub fn new(step: Option<StepId>, tasks: u32, gpus_asked_for: u64) -> Self {
        Self {
            step,
            gpus_asked_for,
            had_company: false,
            load_now: GpuLoad::UNKNOWN,
            counted: BTreeMap::new(),
            gaps: Vec::new(),
            sampled: Some(Duration::ZERO),
            began: Instant::now(),
            gpus: BTreeMap::new(),
            load: GpuLoad::IDLE,
            load_of_tasks: vec![GpuLoad::IDLE; tasks as usize],
            points: Vec::new(),
        }
    }

    pub fn grow(&mut self, tasks: usize, gpus: u64) {
        self.load_of_tasks.resize(tasks.max(self.load_of_tasks.len()), GpuLoad::IDLE);
        self.gpus_asked_for = self.gpus_asked_for.max(gpus);
    }

    pub fn note_gap(&mut self, hardware: Hardware) {
        if !self.gaps.contains(&hardware) {
            self.gaps.push(hardware);
        }
    }

    pub fn absorb(&mut self, reading: &Reading, shares: &[Share]) {
        // It came late, and holds what happened before.
        if reading.since.is_some_and(|since| since < self.began) {
            return;
        }
        if reading.hardware == Hardware::Gpu {
            self.sampled = self.sampled.filter(|_| reading.is_sample).map(|so_far| so_far + reading.period);
        }
        if reading.has_gaps {
            self.note_gap(reading.hardware);
        }
        for Increase { hardware, device, metric, amount } in &reading.increases {
            let sum = self.counted.entry((*hardware, device.clone(), *metric)).or_default();
            *sum = sum.saturating_add(*amount);
        }
        let step = self.step;
        let is_ours =
            |share: &&Share| share.owner.is_some_and(|(its_step, _)| step.is_none_or(|step| step == its_step));
        let ours = shares.iter().filter(is_ours);
        add_to(&mut self.load, ours.clone(), reading.period);
        if reading.hardware == Hardware::Gpu {
            self.load_now = GpuLoad::IDLE;
            add_to(&mut self.load_now, ours.clone(), Duration::from_secs(1));
        }
        for (rank, load) in self.load_of_tasks.iter_mut().enumerate() {
            add_to(load, ours.clone().filter(|share| share.owner.is_some_and(|(_, its)| its == rank)), reading.period);
        }
        for on_one in shares.chunk_by(|one, other| one.gpu == other.gpu) {
            let (seen, ours) =
                (self.gpus.entry(on_one[0].gpu.clone()).or_insert(UNSEEN), on_one.iter().filter(is_ours));
            add_to(&mut seen.load, ours.clone(), reading.period);
            seen.by_us |= ours.clone().next().is_some();
            seen.load_is_shared |= ours.clone().any(|share| share.is_shared);
            seen.by_others |= seen.load_is_shared || on_one.iter().any(|share| share.owner.is_none());
        }
        if step.is_none() {
            self.points.extend(self.point(reading.hardware).map(|point| (reading.hardware, reading.taken, point)));
        }
    }

    fn point(&self, hardware: Hardware) -> Option<Point> {
        let amount = |hardware, metric| {
            let counters = self.counted.iter().filter(|((of, _, its), _)| (*of, *its) == (hardware, metric));
            counters.map(|(_, amount)| *amount).reduce(u64::saturating_add)
        };
        Point::of_hardware(hardware, GpuLoad { busy: self.load.busy, ..self.load_now }, amount)
    }

    fn seen(&self, gpu: &Text) -> Seen {
        self.gpus.get(gpu).copied().unwrap_or(UNSEEN)
    }

    pub fn has_used(&self, gpu: &Text) -> bool {
        self.seen(gpu).by_us
    }

    pub fn saw_others_on(&self, gpu: &Text) -> bool {
        self.seen(gpu).by_others
    }

    pub fn usage(&self, held: &[&Device]) -> HardwareUse {
        // A GPU that nobody looked at must not pass for idle.
        let is_known = self
            .sampled
            .is_some_and(|sampled| !self.gaps.contains(&Hardware::Gpu) || sampled > self.began.elapsed().mul_f64(0.9));
        let if_known = |load| if is_known { load } else { GpuLoad::UNKNOWN };
        let is_its = |hardware, device: &Text| hardware != Hardware::Gpu || held.iter().any(|gpu| gpu.name == *device);
        let counted = self.counted.iter().filter(|((hardware, device, _), _)| is_its(*hardware, device));
        let gpu = |gpu: &&Device| {
            let Seen { load, by_others, load_is_shared, .. } = self.seen(&gpu.name);
            HeldGpu {
                name: gpu.name.clone(),
                model: gpu.description.clone(),
                load: if_known(load),
                had_others: by_others,
                load_is_shared,
                memory: gpu.gpu.as_ref().and_then(|gpu| gpu.memory),
            }
        };
        HardwareUse {
            increases: counted
                .map(|((hardware, device, metric), amount)| Increase {
                    hardware: *hardware,
                    device: device.clone(),
                    metric: *metric,
                    amount: *amount,
                })
                .collect(),
            gaps: self.gaps.clone(),
            was_alone: !self.had_company,
            gpu_load_now: (!held.is_empty()).then_some(if_known(self.load_now)),
            gpus: held.iter().map(gpu).collect(),
            gpu_load: (!held.is_empty()).then_some(if_known(self.load)),
            gpu_load_of_tasks: if held.is_empty() || !is_known { Vec::new() } else { self.load_of_tasks.clone() },
        }
    }
}
