//! Follows a node's hardware while jobs run. docs/hardware.md explains the method.

mod gpus;
mod odometer;
mod probe;
mod settings;
mod source;
mod span;
mod survey;
mod syslog;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

pub use gpus::Named;
use rustix::process::Pid;
pub use settings::{BadSettings, Setup, read_settings};
use sledger_collect::Root;
use sledger_model::{Hardware, HardwareUse, Micros, Point, Problem, StepId, Text};
use source::Source;
use span::Span;
pub use survey::survey;
pub use syslog::tell_administrator;

/// How often absent hardware is looked for, besides at the start and end of each step.
const SEARCH_INTERVAL: Duration = Duration::from_secs(60);

/// A task of a step, by rank.
pub type Owner = (StepId, usize);

/// The job's processes, as far as they are known.
pub type Owners = HashMap<u32, Owner>;

/// One of the jobs on the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TenantId(pub u64);

/// Asked only when GPUs are to be read.
type OwnersOf<'a> = &'a dyn Fn(TenantId) -> Owners;

struct Tenant {
    gpus: gpus::Gpus,
    /// The job's is first, and then come those of its running steps.
    spans: Vec<Span>,
    /// Its steps have all ended, though its cgroup has not gone.
    is_idle: bool,
}

pub struct Watch {
    sources: Vec<Source>,
    root: Root,
    /// The agent sees every job on the node, and so can tell when one is alone.
    sees_all_jobs: bool,
    tenants: BTreeMap<TenantId, Tenant>,
    next_search: Instant,
    /// When the newest step began.
    newest: Instant,
}

impl Watch {
    /// `only_job` is what Lustre files the job of `run` under. The agent has none.
    pub fn new(setup: &Setup, only_job: Option<Text>) -> Self {
        let kinds = Hardware::ALL.into_iter().filter(|kind| only_job.is_some() || *kind != Hardware::LustreJobs);
        Self {
            sources: kinds.filter_map(|hardware| Source::new(setup, hardware, only_job.clone())).collect(),
            root: setup.root.clone(),
            sees_all_jobs: only_job.is_none(),
            tenants: BTreeMap::new(),
            next_search: Instant::now(),
            newest: Instant::now(),
        }
    }

    /// `gpus` is how many it asked for.
    pub fn admit(&mut self, job: TenantId, gpus: u64, named: Named) {
        self.tenants.insert(
            job,
            Tenant {
                gpus: gpus::Gpus::new(self.root.clone(), named),
                spans: vec![Span::new(None, 0, gpus)],
                is_idle: false,
            },
        );
        self.note_company();
    }

    pub fn follows(&self, job: TenantId, step: Option<StepId>) -> bool {
        self.tenants.get(&job).is_some_and(|tenant| tenant.spans.iter().any(|span| span.step == step))
    }

    pub fn note_idle(&mut self, job: TenantId) {
        self.tenants.entry(job).and_modify(|tenant| tenant.is_idle = true);
    }

    fn note_company(&mut self) {
        let at_work = self.tenants.values().filter(|tenant| !tenant.is_idle);
        let has_company = !self.sees_all_jobs || at_work.count() > 1;
        self.spans().for_each(|span| span.had_company |= has_company);
    }

    fn spans(&mut self) -> impl Iterator<Item = &mut Span> {
        self.tenants.values_mut().flat_map(|tenant| &mut tenant.spans)
    }

    /// Call it just before the step's tasks start.
    pub fn begin(&mut self, job: TenantId, step: StepId, tasks: u32, gpus: u64, owners: OwnersOf) {
        let mut span = Span::new(Some(step), tasks, gpus);
        self.tenants.entry(job).and_modify(|tenant| tenant.gpus.were_asked_for |= gpus > 0);
        self.catch_up(owners);
        for source in self.sources.iter().filter(|source| self.matters(source) && source.is_behind()) {
            span.note_gap(source.hardware);
        }
        self.tenants.entry(job).and_modify(|tenant| {
            tenant.spans.push(span);
            tenant.is_idle = false;
        });
        self.note_company();
        self.newest = Instant::now();
    }

    /// For a step whose tasks, and Slurm's numbers of whose GPUs, were learnt after it began.
    pub fn describe(&mut self, job: TenantId, step: StepId, tasks: usize, gpus: &[String]) {
        let Some(tenant) = self.tenants.get_mut(&job) else { return };
        tenant.gpus.named.add_slurms(gpus);
        for span in tenant.spans.iter_mut().filter(|span| span.step == Some(step)) {
            span.grow(tasks, gpus.len() as u64);
        }
    }

    /// NVML can take seconds to start. A job with no sign of a GPU never waits for it, nor starts it if it is brief.
    fn matters(&self, source: &Source) -> bool {
        source.hardware != Hardware::Gpu || self.tenants.values().any(|tenant| tenant.gpus.concern(&tenant.spans[0]))
    }

    /// Takes a reading of everything now, and waits for those that answer in time.
    pub fn catch_up(&mut self, owners: OwnersOf) {
        self.search();
        // An answer that lies unread would make its source look late.
        (0..self.sources.len()).for_each(|index| self.receive(index, false));
        let awaited: Vec<_> = (0..self.sources.len()).filter(|index| self.matters(&self.sources[*index])).collect();
        awaited.iter().for_each(|index| self.ask(*index, owners));
        for index in awaited {
            self.receive(index, true);
            let (hardware, is_behind) = (self.sources[index].hardware, self.sources[index].is_behind());
            self.spans().filter(|_| is_behind).for_each(|span| span.note_gap(hardware));
        }
    }

    /// Of a step, or of the job.
    pub fn end(&mut self, job: TenantId, step: Option<StepId>) {
        self.tenants.entry(job).and_modify(|tenant| tenant.spans.retain(|span| step.is_some() && span.step != step));
        self.tenants.retain(|_, tenant| !tenant.spans.is_empty());
    }

    /// Of a running step, or of the job.
    pub fn usage(&self, job: TenantId, step: Option<StepId>) -> HardwareUse {
        let Some(Tenant { gpus, spans, .. }) = self.tenants.get(&job) else { return HardwareUse::default() };
        let span = spans.iter().find(|span| span.step == step);
        span.map(|span| span.usage(&gpus.held_by(span, &spans[0]))).unwrap_or_default()
    }

    /// The job's totals as of each reading since the last call. `time` says how long the job has run by now.
    pub fn take_points(&mut self, job: TenantId, time: impl Fn() -> Micros) -> Vec<(Hardware, Point)> {
        let points = self.tenants.get_mut(&job).into_iter().flat_map(|tenant| tenant.spans[0].points.drain(..));
        points.map(|(kind, taken, point)| (kind, Point { time: time() - taken.elapsed().into(), ..point })).collect()
    }

    /// The kinds that the node has, each with what was wrong with it when it was last read.
    pub fn present(&self) -> impl Iterator<Item = (Hardware, Option<&Problem>)> {
        let known = self.sources.iter().filter(|source| source.is_present || source.problem.is_some());
        known.map(|source| (source.hardware, source.problem.as_ref()))
    }

    /// When `tick` next has something to ask.
    pub fn due(&self) -> Instant {
        self.sources.iter().filter_map(|source| self.due_of(source)).fold(self.next_search, Instant::min)
    }

    fn due_of(&self, source: &Source) -> Option<Instant> {
        let Some(oldest) = self.tenants.values().next() else {
            // An idle node reads its hardware only to tell whether it can.
            return source.is_present.then(|| source.first_or_after(SEARCH_INTERVAL));
        };
        source.due(if self.matters(source) { self.newest } else { oldest.spans[0].began })
    }

    /// Takes in the answers that have come, and asks for the readings that are due. It never waits.
    pub fn tick(&mut self, owners: OwnersOf) {
        if self.next_search <= Instant::now() {
            self.search();
        }
        for index in 0..self.sources.len() {
            self.receive(index, false);
            if self.due_of(&self.sources[index]).is_some_and(|due| due <= Instant::now()) {
                self.ask(index, owners);
            }
        }
    }

    pub fn has_child(&self, pid: Pid) -> bool {
        self.sources.iter().any(|source| source.has_child(pid))
    }

    /// Call it for each child that was waited for, whose pid may now go to another process.
    pub fn child_ended(&mut self, pid: Pid) {
        let Some(source) = self.sources.iter_mut().find(|source| source.has_child(pid)) else { return };
        source.probe_died();
        let hardware = source.hardware;
        self.spans().for_each(|span| span.note_gap(hardware));
    }

    fn search(&mut self) {
        self.sources.iter_mut().for_each(Source::look);
        self.next_search = Instant::now() + SEARCH_INTERVAL;
    }

    fn ask(&mut self, index: usize, owners: OwnersOf) {
        let source = &mut self.sources[index];
        let on_gpus = self.tenants.iter_mut().filter(|_| source.hardware == Hardware::Gpu && source.is_present);
        let pids: Vec<_> = on_gpus.flat_map(|(job, tenant)| tenant.gpus.look_for(owners(*job))).collect();
        source.ask(&pids);
    }

    fn receive(&mut self, index: usize, wait: bool) {
        while let Some(reading) = self.sources[index].receive(wait) {
            for Tenant { gpus, spans, .. } in self.tenants.values_mut() {
                let shares = if reading.hardware == Hardware::Gpu { gpus.share_out(&reading) } else { Vec::new() };
                spans.iter_mut().for_each(|span| span.absorb(&reading, &shares));
            }
        }
    }
}
