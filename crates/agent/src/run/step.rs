//! A step while it runs.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use sledger_collect::Root;
use sledger_collect::cgroup::Cgroup;
use sledger_model::{Exit, HardwareUse, Micros, Point, Program, Seconds, State, StepId, StepMeasurement, Text};

use super::launch::Launch;
use crate::measure::{Meter, Reading, Task};
use crate::system::Signals;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);

/// Why a step is being ended early.
#[derive(Clone, Copy)]
pub struct Ending {
    pub state: State,
    pub by: Option<u32>,
    /// None while it is free to carry on, having only been signalled.
    kill_at: Option<Instant>,
}

pub struct RunningStep {
    pub id: StepId,
    pub tasks: Vec<Task>,
    pub ending: Option<Ending>,
    /// One task's failure ends the others.
    pub all_or_nothing: bool,
    /// Over all tasks. The only task's own meter serves a step of one.
    meter: Option<Meter>,
    started: Instant,
    /// Fixed when its last task ends.
    elapsed: Option<Duration>,
    deadline: Option<Instant>,
}

impl RunningStep {
    /// If a task cannot be started, those before it are being killed in the step that comes with the error.
    pub fn start(
        id: StepId,
        launches: Vec<Launch>,
        limit: Option<Seconds>,
        parent: &Cgroup,
        signals: &Signals,
    ) -> (Self, io::Result<()>) {
        let cgroup = parent.make_child(&format!("step_{id}"));
        let meter = (launches.len() > 1).then(|| Meter::new(cgroup.clone()));
        let mut tasks = Vec::new();
        let mut first_started = None;
        let result = launches.into_iter().enumerate().try_for_each(|(rank, launch)| {
            tasks.push(launch.start(
                if meter.is_some() { cgroup.make_child(&format!("task_{rank}")) } else { cgroup.clone() },
                signals,
            )?);
            first_started.get_or_insert_with(Instant::now);
            Ok(())
        });
        let started = first_started.unwrap_or_else(Instant::now);
        let deadline = limit.and_then(|limit| started.checked_add(Duration::from_secs(limit.0)));
        let ending = result.is_err().then_some(Ending { state: State::Failed, by: None, kill_at: Some(started) });
        (Self { id, tasks, ending, all_or_nothing: false, meter, started, elapsed: None, deadline }, result)
    }

    pub fn meter(&self) -> Option<&Meter> {
        self.meter.as_ref().or(self.tasks.first().map(|task| &task.meter))
    }

    pub fn scan(&mut self, root: &Root) {
        self.tasks.iter_mut().for_each(|task| task.scan(root));
    }

    /// As of the last scan.
    pub fn has_processes(&self) -> bool {
        self.tasks.iter().any(|task| task.pids().next().is_some())
    }

    /// Turns the last scan into figures.
    pub fn observe(&mut self, time: Micros) -> (Reading, Point) {
        let (mut sum, mut point) = (Reading::default(), Point::default());
        for task in &mut self.tasks {
            let reading = task.reading();
            (sum, point) = (sum + reading, task.meter.observe(time, reading));
        }
        (sum, self.meter.as_mut().map_or(point, |meter| meter.observe(time, sum)))
    }

    pub fn measurement(&self, hardware: HardwareUse) -> StepMeasurement {
        let tasks: Vec<_> = self.tasks.iter().map(|task| task.meter.usage()).collect();
        StepMeasurement {
            id: self.id,
            elapsed: self.elapsed.unwrap_or_else(|| self.started.elapsed()).into(),
            usage: tasks
                .iter()
                .fold(self.meter().map(Meter::usage).unwrap_or_default(), |all, task| all.covering(task)),
            tasks,
            programs: Program::combine(self.tasks.iter().flat_map(Task::programs)),
            hardware,
            places: Vec::new(),
            pids: vec![(
                Text::default(),
                self.tasks.iter().flat_map(Task::pids).map(|pid| pid.as_raw_pid() as u32).collect(),
            )],
        }
    }

    /// To every process as of the last scan.
    pub fn signal_all(&self, signal: Signal) {
        self.tasks.iter().for_each(|task| task.signal_all(signal));
    }

    /// To each task's first process, as if we were not in between.
    pub fn signal_tasks(&self, signal: Signal) {
        self.tasks.iter().for_each(|task| task.signal_first(signal));
    }

    /// If it now fails, that is why.
    pub fn note_cancellation(&mut self, by: Option<u32>) {
        self.ending.get_or_insert(Ending { state: State::Cancelled, by, kill_at: None });
    }

    /// Asks every process to end, and kills those that have not after a while.
    pub fn terminate(&mut self, state: State, by: Option<u32>) {
        self.signal_all(Signal::TERM);
        self.signal_all(Signal::CONT);
        if self.ending.is_none_or(|ending| ending.kill_at.is_none()) {
            self.ending = Some(Ending { state, by, kill_at: Some(Instant::now() + GRACE) });
        }
        self.deadline = None;
    }

    pub fn abort(&mut self) {
        let ending = self.ending.unwrap_or(Ending { state: State::Cancelled, by: None, kill_at: None });
        self.ending = Some(Ending { kill_at: Some(Instant::now()), ..ending });
    }

    pub fn is_overdue(&self) -> bool {
        self.elapsed.is_none() && self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    pub fn next_alarm(&self) -> Option<Instant> {
        self.ending.and_then(|ending| ending.kill_at).or(self.deadline)
    }

    /// Notes tasks that have ended. True once all have.
    pub fn check_tasks(&mut self) -> bool {
        let all_ended = self.tasks.iter().all(|task| task.exit.is_some());
        if all_ended {
            self.elapsed.get_or_insert_with(|| self.started.elapsed());
        } else if self.all_or_nothing
            && self.tasks.iter().any(|task| task.exit.is_some_and(|exit| exit != Exit::SUCCESS))
        {
            self.abort();
        }
        all_ended
    }

    /// Some(false) while processes that were asked to end are being given time to.
    pub fn grace_is_over(&self) -> Option<bool> {
        self.ending?.kill_at.map(|kill_at| kill_at <= Instant::now())
    }

    /// The worst of its tasks'.
    pub fn exit(&self) -> Exit {
        let exits = self.tasks.iter().map(|task| task.exit.unwrap_or(Exit::Signal(libc::SIGKILL as u8)));
        exits.max_by_key(|exit| exit.shell_status()).unwrap_or(Exit::Code(1))
    }

    /// Why it was ended, unless it shrugged off a signal and succeeded.
    pub fn ended_early(&self) -> Option<Ending> {
        self.ending.filter(|ending| ending.kill_at.is_some() || self.exit() != Exit::SUCCESS)
    }
}
