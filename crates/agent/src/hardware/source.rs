//! One kind of hardware: whether it is there, when it is read, and what has changed.

use std::time::{Duration, Instant};

use rustix::process::Pid;
use sledger_collect::Root;
use sledger_collect::hardware::Reader;
use sledger_model::{Device, Hardware, Increase, Problem, Text};

use super::odometer::Odometer;
use super::probe::{self, Probe};
use super::settings::{Mode, Setup};
use super::{survey, tell_administrator};

/// The longest that a job waits for a reading. It does not wait again until that one has come.
const PATIENCE: Duration = Duration::from_millis(500);

/// A GPU's load is a sample, so a young step is looked at more often: at this share of its age.
const SAMPLES_IN_A_LIFE: u32 = 10;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

pub struct Reading {
    pub hardware: Hardware,
    pub devices: Vec<Device>,
    pub increases: Vec<Increase>,
    /// Some of what happened since the reading before is not in `increases`.
    pub has_gaps: bool,
    /// Others come at intervals, so it may stand for its whole period.
    pub is_sample: bool,
    pub taken: Instant,
    /// The time of the reading before.
    pub since: Option<Instant>,
    pub period: Duration,
}

pub struct Source {
    pub hardware: Hardware,
    root: Root,
    reader: Reader,
    mode: Mode,
    interval: Duration,
    pub is_present: bool,
    /// From the first question on.
    probe: Option<Probe>,
    odometer: Odometer,
    asked: Instant,
    /// When the last reading was asked for.
    read: Option<Instant>,
    is_unreadable: bool,
    pub problem: Option<Problem>,
    has_complained: bool,
}

impl Source {
    /// None if the settings turn it off.
    pub fn new(setup: &Setup, hardware: Hardware, job: Option<Text>) -> Option<Self> {
        let mode = setup.mode(hardware);
        (mode != Mode::Off).then(|| Self {
            hardware,
            root: setup.root.clone(),
            reader: setup.reader(hardware, job),
            mode,
            interval: Duration::from_secs(setup.interval(hardware).0),
            is_present: false,
            probe: None,
            odometer: Odometer::default(),
            asked: Instant::now(),
            read: None,
            is_unreadable: false,
            problem: None,
            has_complained: false,
        })
    }

    pub fn look(&mut self) {
        self.is_present = self.is_present || self.mode == Mode::On || self.reader.is_present();
        if !self.is_present {
            self.odometer.advance(self.hardware, &[], Duration::ZERO);
        }
    }

    pub fn has_child(&self, pid: Pid) -> bool {
        self.probe.as_ref().is_some_and(|probe| probe.pid() == Some(pid))
    }

    /// It is tried again when absent hardware is next looked for.
    pub fn probe_died(&mut self) {
        self.is_present = false;
        self.probe.take().into_iter().for_each(Probe::forget);
        self.complain(&survey::CRASHED.problem());
    }

    /// Its last reading is not up to date, or not whole.
    pub fn is_behind(&self) -> bool {
        self.is_unreadable || self.probe.as_ref().is_some_and(|probe| probe.waiting_since().is_some())
    }

    /// `newest` is when the newest step began.
    pub fn due(&self, newest: Instant) -> Option<Instant> {
        let quickened = (self.asked.saturating_duration_since(newest) / SAMPLES_IN_A_LIFE).max(SHORTEST_INTERVAL);
        let interval = if self.hardware == Hardware::Gpu { self.interval.min(quickened) } else { self.interval };
        (self.is_present && !interval.is_zero()).then(|| self.asked + interval)
    }

    /// At once if it has never been asked.
    pub fn first_or_after(&self, interval: Duration) -> Instant {
        if self.probe.is_none() && !self.is_unreadable { self.asked } else { self.asked + interval }
    }

    pub fn ask(&mut self, pids: &[u32]) {
        self.asked = Instant::now();
        if self.is_present && self.probe.is_none() {
            self.probe = Probe::start(&mut self.reader).ok();
            self.is_unreadable = self.probe.is_none();
        }
        let Some(probe) = &mut self.probe else { return };
        match probe.waiting_since().map(|since| since.elapsed()) {
            Some(waited) if waited >= probe::hung_after(self.hardware) => self.complain(&survey::HUNG.problem()),
            Some(waited) if waited >= PATIENCE => {}
            _ => probe.ask(pids),
        }
    }

    pub fn receive(&mut self, wait: bool) -> Option<Reading> {
        let (asked, devices) = self.probe.as_mut()?.answer(if wait { PATIENCE } else { Duration::ZERO })?;
        let since = self.read.replace(asked);
        let period = since.map_or(Duration::ZERO, |since| asked - since);
        let (increases, lost_some) = self.odometer.advance(self.hardware, &devices, period);
        let missing = (devices.is_empty() && self.mode == Mode::On).then(|| survey::MISSING.problem());
        let problem = devices.iter().find_map(|device| device.problem.clone()).or(missing);
        self.problem = None;
        self.is_unreadable = problem.inspect(|problem| self.complain(problem)).is_some();
        if devices.is_empty() && self.mode == Mode::Auto {
            (self.probe, self.is_present, self.read) = (None, false, None);
        }
        let (has_gaps, is_sample) = (lost_some || self.is_unreadable, !self.interval.is_zero());
        Some(Reading { hardware: self.hardware, devices, increases, has_gaps, is_sample, taken: asked, since, period })
    }

    fn complain(&mut self, problem: &Problem) {
        self.problem = Some(problem.clone());
        if !std::mem::replace(&mut self.has_complained, true) {
            tell_administrator(&self.root, self.hardware.name(), problem);
        }
    }
}
