//! Follows a node's hardware while a job runs. docs/hardware.md explains the method.

mod gpus;
mod odometer;
mod probe;
mod settings;
mod source;
mod span;
mod survey;
mod syslog;

use std::collections::HashMap;
use std::time::{Duration, Instant};

pub use gpus::Named;
use rustix::process::Pid;
pub use settings::{BadSettings, Setup};
use sledger_model::{Hardware, HardwareUse, StepId, Text};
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

pub struct Watch {
    sources: Vec<Source>,
    gpus: gpus::Gpus,
    /// The job's is first, and then come those of its running steps.
    spans: Vec<Span>,
    next_search: Instant,
    /// When the newest step began.
    newest: Instant,
}

impl Watch {
    /// `job` is what Lustre files the job under, and `gpus` how many it asked for.
    pub fn new(setup: &Setup, job: Text, gpus: u64, named: Named) -> Self {
        let now = Instant::now();
        Self {
            sources: Hardware::ALL
                .into_iter()
                .filter_map(|hardware| Source::new(setup, hardware, Some(job.clone())))
                .collect(),
            gpus: gpus::Gpus::new(setup.root.clone(), named),
            spans: vec![Span::new(None, 0, gpus)],
            next_search: now,
            newest: now,
        }
    }

    /// Call it just before the step's tasks start.
    pub fn begin(&mut self, step: StepId, tasks: u32, gpus: u64, owners: &dyn Fn() -> Owners) {
        let mut span = Span::new(Some(step), tasks, gpus);
        self.gpus.were_asked_for |= gpus > 0;
        self.catch_up(owners);
        for source in self.sources.iter().filter(|source| self.matters(source) && source.is_behind()) {
            span.note_gap(source.hardware);
        }
        self.spans.push(span);
        self.newest = Instant::now();
    }

    /// NVML can take seconds to start. A job with no sign of a GPU never waits for it, nor starts it if it is brief.
    fn matters(&self, source: &Source) -> bool {
        source.hardware != Hardware::Gpu || self.gpus.concern(&self.spans[0])
    }

    /// Takes a reading of everything now, and waits for those that answer in time.
    pub fn catch_up(&mut self, owners: &dyn Fn() -> Owners) {
        self.search();
        // An answer that lies unread would make its source look late.
        (0..self.sources.len()).for_each(|index| self.receive(index, false));
        let awaited: Vec<_> = (0..self.sources.len()).filter(|index| self.matters(&self.sources[*index])).collect();
        awaited.iter().for_each(|index| self.ask(*index, owners));
        for index in awaited {
            self.receive(index, true);
            let source = &self.sources[index];
            self.spans.iter_mut().filter(|_| source.is_behind()).for_each(|span| span.note_gap(source.hardware));
        }
    }

    pub fn end(&mut self, step: StepId) {
        self.spans.retain(|span| span.step != Some(step));
    }

    /// Of a running step, or of the job.
    pub fn usage(&self, step: Option<StepId>) -> HardwareUse {
        let span = self.spans.iter().find(|span| span.step == step);
        span.map(|span| span.usage(&self.gpus.held_by(span, &self.spans[0]))).unwrap_or_default()
    }

    /// When `tick` next has something to ask.
    pub fn due(&self) -> Instant {
        self.sources.iter().filter_map(|source| self.due_of(source)).fold(self.next_search, Instant::min)
    }

    fn due_of(&self, source: &Source) -> Option<Instant> {
        source.due(if self.matters(source) { self.newest } else { self.spans[0].began })
    }

    /// Takes in the answers that have come, and asks for the readings that are due. It never waits.
    pub fn tick(&mut self, owners: &dyn Fn() -> Owners) {
        let now = Instant::now();
        if self.next_search <= now {
            self.search();
        }
        for index in 0..self.sources.len() {
            self.receive(index, false);
            if self.due_of(&self.sources[index]).is_some_and(|due| due <= now) {
                self.ask(index, owners);
            }
        }
    }

    pub fn has_child(&self, pid: Pid) -> bool {
        self.sources.iter().any(|source| source.has_child(pid))
    }

    /// Call it for each child that was waited for, whose pid may now go to another process.
    pub fn child_ended(&mut self, pid: Pid) {
        for source in self.sources.iter_mut().filter(|source| source.has_child(pid)) {
            source.probe_died();
            self.spans.iter_mut().for_each(|span| span.note_gap(source.hardware));
        }
    }

    fn search(&mut self) {
        self.sources.iter_mut().for_each(Source::look);
        self.next_search = Instant::now() + SEARCH_INTERVAL;
    }

    fn ask(&mut self, index: usize, owners: &dyn Fn() -> Owners) {
        let source = &mut self.sources[index];
        if source.hardware == Hardware::Gpu && source.is_present {
            source.ask(&self.gpus.look_for(owners()));
        } else {
            source.ask(&[]);
        }
    }

    fn receive(&mut self, index: usize, wait: bool) {
        while let Some(reading) = self.sources[index].receive(wait) {
            let shares = if reading.hardware == Hardware::Gpu { self.gpus.share_out(&reading) } else { Vec::new() };
            self.spans.iter_mut().for_each(|span| span.absorb(&reading, &shares));
        }
    }
}
