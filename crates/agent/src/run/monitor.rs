//! Follows every process of a job's steps, and feeds what they use to the record.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpid};
use sledger_collect::Root;
use sledger_collect::cgroup::Cgroup;
use sledger_model::{Micros, Point, Step, StepId};

use super::recorder::Recorder;
use super::step::RunningStep;
use crate::hardware::{Owners, TenantId, Watch};
use crate::measure::{Meter, Reading, Sharing, Task};
use crate::system;

/// How long killed processes are waited for. One that is stuck in the kernel counts as it was last seen.
const TIME_TO_DIE: Duration = Duration::from_secs(2);

pub const THE_JOB: TenantId = TenantId(0);

pub struct Monitor {
    pub recorder: Recorder,
    /// The script's is first, and stays to the end.
    pub steps: Vec<RunningStep>,
    pub cgroup: Cgroup,
    pub hardware: Watch,
    root: Root,
    started: Instant,
    /// Over all steps. Until there is a second, the script's serves.
    meter: Option<Meter>,
    ended_steps: Reading,
    /// Children that are not the job's, or no longer count.
    strangers: HashSet<Pid>,
    sharing: Sharing,
}

impl Monitor {
    pub fn new(recorder: Recorder, cgroup: Cgroup, hardware: Watch) -> Self {
        let root = Root::default();
        // A shell that turned into us with `exec` leaves us its background jobs.
        let strangers = root.process(getpid()).children(1).into_iter().collect();
        let (started, sharing) = (Instant::now(), Sharing::default());
        Self {
            recorder,
            steps: Vec::new(),
            cgroup,
            hardware,
            root,
            started,
            meter: None,
            ended_steps: Reading::default(),
            strangers,
            sharing,
        }
    }

    fn time(&self) -> Micros {
        self.started.elapsed().into()
    }

    /// Enters a step in the record, before its tasks start.
    pub fn announce(&mut self, step: Step) {
        if let (None, Some(script)) = (&self.meter, self.steps.first().and_then(RunningStep::meter)) {
            self.meter.insert(script.clone()).cgroup = self.cgroup.clone();
        }
        let gpus = step.allocated.gpus().unwrap_or(0);
        self.hardware.begin(THE_JOB, step.id, step.tasks.unwrap_or(1), gpus, &|_| owners(&self.steps));
        self.recorder.add_step(step, Point::origin(self.time()));
    }

    fn tasks(&mut self) -> impl Iterator<Item = &mut Task> {
        self.steps.iter_mut().flat_map(|step| &mut step.tasks)
    }

    /// The task that a child of ours belongs to. An orphan is known by its session or, if it left that, its variables.
    fn owner(&mut self, pid: Pid) -> Option<&mut Task> {
        if self.strangers.contains(&pid) || self.hardware.has_child(pid) {
            return None;
        }
        let process = self.root.process(pid);
        let find = |is_it: &dyn Fn(&RunningStep, usize) -> bool| {
            self.steps
                .iter()
                .enumerate()
                .find_map(|(index, step)| Some((index, (0..step.tasks.len()).find(|rank| is_it(step, *rank))?)))
        };
        let by_session = || {
            let session = process.stat()?.session?;
            find(&|step, rank| step.tasks[rank].pid == session)
        };
        let by_variables = || {
            let [number, its_rank] = process.variables(["SLURM_STEP_ID", "SLURM_PROCID"]);
            let id = StepId::Numbered(number?.parse().ok()?);
            find(&|step, rank| step.id == id && its_rank == Some(rank.to_string()))
        };
        let tracked = find(&|step, rank| step.tasks[rank].pids().any(|each| each == pid));
        let (index, rank) =
            tracked.or_else(|| (self.steps.len() > 1).then(|| by_session().or_else(by_variables))?).unwrap_or_default();
        self.steps.get_mut(index)?.tasks.get_mut(rank)
    }

    /// Waits for the children that have ended. As their subreaper, we also get every orphan of the job.
    pub fn reap(&mut self) {
        let root = self.root.clone();
        while let Some(pid) = system::ended_child() {
            match self.owner(pid) {
                Some(task) => task.bury(&root, pid, || root.process(getpid()).io_gained(|| system::reap(pid))),
                None => {
                    system::reap(pid);
                    self.strangers.remove(&pid);
                    self.hardware.child_ended(pid);
                }
            }
        }
    }

    fn adopt_orphans(&mut self) {
        let known: HashSet<Pid> = self.tasks().flat_map(|task| task.pids()).collect();
        for orphan in self.root.process(getpid()).children(1).into_iter().filter(|pid| !known.contains(pid)) {
            self.owner(orphan).into_iter().for_each(|task| task.adopt(orphan));
        }
    }

    /// Brings one step's list of processes up to date.
    pub fn scan(&mut self, index: usize) -> &mut RunningStep {
        self.adopt_orphans();
        self.steps[index].scan(&self.root);
        &mut self.steps[index]
    }

    pub fn start_clock(&mut self) {
        if self.steps[0].tasks.iter().any(Task::lacks_clock) {
            self.adopt_orphans();
            self.steps[0].tasks.iter_mut().for_each(|task| task.start_clock(&self.root));
        }
    }

    pub fn scan_all(&mut self) {
        self.adopt_orphans();
        self.steps.iter_mut().for_each(|step| step.scan(&self.root));
    }

    /// Where a cgroup counts memory, there is nothing to do.
    pub fn resolve_shared_memory(&mut self) {
        let tasks =
            self.steps.iter_mut().flat_map(|step| &mut step.tasks).filter(|task| task.meter.cgroup.memory.is_none());
        self.sharing.apportion(&self.root, tasks.flat_map(Task::tracked).collect());
    }

    fn observe_step(&mut self, index: usize) -> (Reading, Point) {
        let time = self.time();
        let (reading, point) = self.steps[index].observe(time);
        let step = &self.steps[index];
        self.recorder.update_step(step.measurement(self.hardware.usage(THE_JOB, Some(step.id))), point);
        (reading, point)
    }

    /// Turns the last scan into figures for each step and for the job.
    pub fn observe(&mut self) {
        let (script, script_point) = self.observe_step(0);
        let all = (1..self.steps.len()).fold(self.ended_steps + script, |sum, index| sum + self.observe_step(index).0);
        let point = self.meter.as_mut().map_or(script_point, |meter| meter.observe(script_point.time, all));
        let usage = self.meter.as_ref().or(self.steps[0].meter()).map(Meter::usage).unwrap_or_default();
        for (hardware, point) in self.hardware.take_points(THE_JOB, || self.started.elapsed().into()) {
            self.recorder.hardware_series.push(hardware, point);
        }
        self.recorder.update_job(usage, self.hardware.usage(THE_JOB, None), point);
    }

    pub fn sample_hardware(&mut self) {
        self.hardware.tick(&|_| owners(&self.steps));
    }

    /// For the end of a step.
    pub fn read_hardware(&mut self) {
        self.hardware.catch_up(&|_| owners(&self.steps));
    }

    pub fn depends_on_samples(&mut self) -> bool {
        self.tasks().any(|task| task.depends_on_samples())
    }

    /// Kills what is left of a step, and counts it.
    pub fn drain(&mut self, index: usize) {
        let began = Instant::now();
        while self.scan(index).has_processes() && began.elapsed() < TIME_TO_DIE {
            self.steps[index].signal_all(Signal::KILL);
            std::thread::sleep(Duration::from_millis(1));
            self.reap();
        }
    }

    /// Ends a numbered step, with its final reading.
    pub fn retire(&mut self, index: usize) -> RunningStep {
        self.drain(index);
        self.read_hardware();
        self.ended_steps = self.ended_steps + self.observe_step(index).0.at_rest();
        let step = self.steps.remove(index);
        self.hardware.end(THE_JOB, Some(step.id));
        self.strangers.extend(step.tasks.iter().flat_map(Task::pids));
        step.meter().inspect(|meter| meter.cgroup.remove());
        step
    }
}

fn owners(steps: &[RunningStep]) -> Owners {
    let tasks = steps.iter().flat_map(|step| step.tasks.iter().enumerate().map(|(rank, task)| ((step.id, rank), task)));
    tasks.flat_map(|(owner, task)| task.pids().map(move |pid| (pid.as_raw_pid() as u32, owner))).collect()
}
