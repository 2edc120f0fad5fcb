//! One of Slurm's jobs on this node.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use minicbor::{Decode, Encode};
use sledger_model::{
    HardwareSeries, HardwareUse, JobId, Micros, NodeReport, Seconds, Series, Stage, StepId, StepMeasurement, Text,
    Timestamp, Visit,
};
use sledger_protocol::Moment;

use super::layout::{Folders, JobName};
use super::step::Step;
use super::trace::Trace;
use crate::hardware::{TenantId, Watch};
use crate::measure::{Meter, Reading};

/// What every report needs beside its job.
pub struct Sender<'a> {
    pub cluster: &'a Text,
    pub node: &'a Text,
    pub now: &'a Moment,
    pub hardware: &'a Watch,
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub struct Job {
    #[n(0)] pub name: JobName,
    /// A folder that is named by its SLUID does not say.
    #[n(1)] pub id: Option<JobId>,
    #[n(2)] token: i64,
    /// As uptime.
    #[n(3)] pub began: Micros,
    #[n(4)] pub inodes: Vec<u64>,
    #[n(5)] pub steps: BTreeMap<StepId, Step>,
    /// Steps that have ended and whose folders are still there.
    #[n(6)] pub lingering: BTreeSet<StepId>,
    #[n(7)] ended_steps: Option<Reading>,
    #[n(8)] meter: Meter,
    #[n(9)] trace: Trace,
    /// From `began`.
    #[n(10)] taken: Micros,
    #[n(11)] earlier_hardware: Option<HardwareUse>,
    /// What this agent and the earlier ones had measured at the last checkpoint, of the job and of each step.
    #[n(12)] saved_hardware: Vec<(Option<StepId>, HardwareUse)>,
    #[n(13)] #[cbor(default)] hardware_series: HardwareSeries,
    /// Since its last point.
    #[cbor(skip)] hardware_was_read: bool,
    #[cbor(skip)] pub folders: Folders,
    /// From `began`: when its series last went to the server.
    #[cbor(skip)] series_sent: Micros,
}

impl Job {
    pub fn new(name: JobName, began: Micros) -> Self {
        Self {
            id: sledger_slurm::cgroup::job(&name.folder).flatten(),
            token: RandomState::new().hash_one((&name, began.0)) as i64,
            name,
            began,
            inodes: Vec::new(),
            steps: BTreeMap::new(),
            lingering: BTreeSet::new(),
            ended_steps: None,
            meter: Meter::default(),
            trace: Trace::starting_at(Micros(0)),
            taken: Micros(0),
            earlier_hardware: None,
            saved_hardware: Vec::new(),
            hardware_series: HardwareSeries::default(),
            hardware_was_read: false,
            folders: Folders::default(),
            series_sent: Micros(0),
        }
    }

    pub fn move_into(&mut self, folders: Folders) {
        let cgroup = folders.cgroup();
        self.meter.cgroup.memory = cgroup.memory.or(self.meter.cgroup.memory.take());
        (self.inodes, self.folders) = (folders.inodes(), folders);
    }

    /// Sums its steps' last readings.
    pub fn observe(&mut self, time: Micros, has_changed: bool) {
        self.taken = time;
        // A job whose processes sleep still needs points to show what its hardware does.
        let needs_point = std::mem::take(&mut self.hardware_was_read);
        if !has_changed {
            let point = self.meter.rest(time);
            return if needs_point { self.trace.push(point) } else { self.trace.rest(point) };
        }
        let all = self.steps.values().fold(self.ended_steps.unwrap_or_default(), |all, step| all + step.last);
        // The extern step holds nothing that a cgroup is trusted for, so the others' end is the job's.
        self.meter.is_closed = self.steps.values().all(|step| step.gauge.meter.is_closed || step.id == StepId::Extern);
        self.trace.push(self.meter.observe(time, all));
    }

    pub fn take_in_hardware(&mut self, tenant: TenantId, watch: &mut Watch) {
        for (hardware, point) in watch.take_points(tenant, || super::now().uptime - self.began) {
            let earlier = self.earlier_hardware.as_ref().map(|earlier| earlier.as_point(hardware));
            self.hardware_series.push(hardware, point.counted_on_from(&earlier.unwrap_or_default()));
            self.hardware_was_read = true;
        }
    }

    pub fn remove_step(&mut self, id: StepId) -> Option<Step> {
        let step = self.steps.remove(&id)?;
        if step.has_had_processes() {
            self.ended_steps = Some(self.ended_steps.unwrap_or_default() + step.last.at_rest());
        }
        Some(step)
    }

    /// A job whose folder Slurm failed to remove has nothing to say.
    pub fn is_at_work(&self) -> bool {
        self.steps.values().any(Step::is_at_work)
    }

    pub fn has_run(&self) -> bool {
        self.ended_steps.is_some() || self.is_at_work()
    }

    fn hardware(&self, tenant: TenantId, step: Option<&Step>, watch: &Watch) -> HardwareUse {
        let since_start = watch.usage(tenant, step.map(|step| step.id));
        match step.map_or(&self.earlier_hardware, |step| &step.earlier_hardware) {
            Some(earlier) => since_start.after(earlier),
            None => since_start,
        }
    }

    pub fn prepare_checkpoint(&mut self, tenant: TenantId, watch: &Watch) {
        let everything = self.steps.values().map(Some).chain([None]);
        self.saved_hardware =
            everything.map(|step| (step.map(|step| step.id), self.hardware(tenant, step, watch))).collect();
    }

    /// For one that was read from a checkpoint.
    pub fn resume(&mut self) {
        for (step, hardware) in std::mem::take(&mut self.saved_hardware) {
            match step.and_then(|step| self.steps.get_mut(&step)) {
                Some(step) => (step.earlier_hardware, step.has_gaps) = (Some(hardware), true),
                None => self.earlier_hardware = Some(hardware),
            }
        }
    }

    /// After ten seconds, and then ever more rarely. Once it has said yes, they count as sent.
    pub fn series_are_due(&mut self, uptime: Micros) -> bool {
        let interval = Micros(self.series_sent.0 / 2).clamp(Seconds(10).micros(), Seconds(600).micros());
        let are_due = self.is_at_work() && uptime - self.began - self.series_sent >= interval;
        self.series_sent = if are_due { uptime - self.began } else { self.series_sent };
        are_due
    }

    pub fn running_reports(&self, tenant: TenantId, with_series: bool, sender: &Sender) -> Vec<NodeReport> {
        let parts =
            self.steps.values().filter(|step| step.is_at_work()).map(Some).chain(self.is_at_work().then_some(None));
        parts.filter_map(|step| self.report(tenant, step, Stage::Running, with_series, sender)).collect()
    }

    /// On one step, or on the whole job. None while its id is unknown.
    pub fn report(
        &self,
        tenant: TenantId,
        step: Option<&Step>,
        stage: Stage,
        with_series: bool,
        sender: &Sender,
    ) -> Option<NodeReport> {
        let hardware = self.hardware(tenant, step, sender.hardware);
        let series = match step {
            _ if !with_series => Series::default(),
            Some(step) => step.trace.series(),
            None => self.hardware_series.laid_over(&self.trace.series(), &hardware),
        };
        let mut measured = match step {
            Some(step) => step.measurement(hardware),
            None => StepMeasurement {
                elapsed: self.taken,
                usage: self.meter.usage(),
                hardware,
                ..StepMeasurement::default()
            },
        };
        if stage != Stage::Running {
            measured.come_to_rest();
        }
        let age = (sender.now.uptime - self.began).whole_seconds();
        Some(NodeReport {
            visit: Visit {
                cluster: sender.cluster.clone(),
                node: self.name.node.known().map_or(sender.node.clone(), Text::from),
                job: self.id?,
                token: self.token,
                began: Timestamp(sender.now.time.0 - age.0 as i64),
            },
            is_whole_job: step.is_none(),
            stage,
            taken: step.map_or(self.taken, |step| step.taken),
            measured,
            has_cpu_counter: step.is_some_and(|step| step.gauge.has_counter()),
            series,
        })
    }
}
