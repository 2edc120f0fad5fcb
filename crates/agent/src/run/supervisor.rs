//! The loop that sees one job from its start to its end.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpid, getuid, set_child_subreaper};
use sledger_collect::Root;
use sledger_collect::cgroup::Tree;
use sledger_model::{Exit, Progress, State, Step, StepId, TimeLimit};

use super::environment::{self, Enclosing, Variables};
use super::launch::{Inheritance, Launch};
use super::monitor::{Monitor, THE_JOB};
use super::recorder::Recorder;
use super::step::RunningStep;
use super::step_server::StepServer;
use super::{Submission, Warning};
use crate::hardware::{Named, Watch};
use crate::measure::Pace;
use crate::say;
use crate::system::{NEWS_WANTED, Received, Signals, allow_many_files, wait_for};

/// The record as it stands, how the job ended, and how its command did.
pub fn supervise(submission: &Submission, recorder: Recorder, signals: &Signals) -> (Recorder, Progress, Exit) {
    let tree = Tree::make(&Root::default());
    let (job, enclosing) = (&recorder.record.job, Enclosing::find());
    let environment = environment::of_job(submission, job, enclosing.as_ref());
    let id = environment.get("SLURM_JOB_ID").unwrap_or_default().to_string_lossy().into();
    let mut hardware = Watch::new(&submission.node, Some(id));
    hardware.admit(THE_JOB, job.allocated.gpus().unwrap_or(0), Named::new(|name| environment.get(name)));
    let monitor = Monitor::new(recorder, tree.top.clone(), hardware);
    let mut supervisor = Supervisor { submission, signals, monitor, pace: Pace::new(), server: None, warning: None };
    let (outcome, exit) = match supervisor.start(environment, enclosing) {
        Ok(()) => supervisor.watch(),
        Err(error) => {
            say(format_args!("the job could not start: {error}"));
            let failed = Progress { state: Some(State::Failed), exit: Some(Exit::Code(1)), ..Progress::default() };
            let record = &mut supervisor.monitor.recorder.record;
            (record.steps, record.series, record.measurement) = Default::default();
            (failed, Exit::Code(1))
        }
    };
    (supervisor.monitor.recorder, outcome, exit)
}

struct Supervisor<'a> {
    submission: &'a Submission,
    signals: &'a Signals,
    monitor: Monitor,
    pace: Pace,
    /// None inside a real Slurm job, whose `srun` stays its own.
    server: Option<StepServer<'a>>,
    warning: Option<(Instant, Warning)>,
}

impl Supervisor<'_> {
    fn start(&mut self, mut environment: Variables, enclosing: Option<Enclosing>) -> io::Result<()> {
        let submission = self.submission;
        let job = self.monitor.recorder.record.job.clone();
        if !matches!(enclosing, Some(Enclosing::Slurm(_))) {
            let server = StepServer::new(submission, &mut environment);
            self.server = server.inspect_err(|error| say(format_args!("srun will not work in this job: {error}"))).ok();
        }
        let directory = submission.directory.as_deref();
        let streams = submission.files.open(directory, &job, StepId::Batch, 0)?;
        let inheritance = Inheritance::of_this_process();
        allow_many_files();
        set_child_subreaper(Some(getpid()))?;

        let (progress, allocated, nodes) = (job.progress, job.allocated, job.nodes);
        self.monitor.announce(Step {
            name: "batch".into(),
            progress,
            tasks: Some(1),
            allocated,
            nodes,
            ..Step::default()
        });
        self.monitor.recorder.save();
        let launch = Launch {
            command: &submission.command,
            environment,
            directory,
            streams,
            inheritance: &inheritance,
            detached: false,
        };
        let limit = job.time_limit.and_then(TimeLimit::seconds);
        let (script, started) =
            RunningStep::start(StepId::Batch, vec![launch], limit, &self.monitor.cgroup, self.signals);
        self.monitor.steps.push(script);
        self.pace.step_started();
        self.warning = submission.warning.zip(limit).and_then(|(warning, limit)| {
            Some((Instant::now().checked_add(Duration::from_secs((limit - warning.before).0))?, warning))
        });
        started
    }

    fn watch(&mut self) -> (Progress, Exit) {
        loop {
            let alarms =
                self.monitor.steps.iter().filter_map(RunningStep::next_alarm).chain(self.warning.map(|(at, _)| at));
            let sample_due = self.pace.due().min(self.monitor.recorder.heartbeat_due());
            let sources = [self.signals.as_fd()].into_iter().chain(self.server.iter().flat_map(StepServer::sources));
            let ready = wait_for(sources, alarms.fold(sample_due.min(self.monitor.hardware.due()), Instant::min));
            if ready[0] {
                for received in self.signals.take() {
                    if received.signal == NEWS_WANTED { self.tell_news() } else { self.pass_on(received) }
                }
                self.monitor.reap();
            }
            if let Some(server) = &mut self.server {
                server.serve(&ready[1..], &mut self.monitor, self.signals).then(|| self.pace.step_started());
            }
            self.enforce_limits();
            for index in (1..self.monitor.steps.len()).rev() {
                if self.is_over(index) {
                    self.retire(index);
                }
            }
            if self.is_over(0) {
                return self.finish();
            }
            if let Some(server) = &mut self.server {
                server.admit(&self.monitor);
            }
            self.monitor.sample_hardware();
            if sample_due <= Instant::now() {
                self.sample();
            }
        }
    }

    fn tell_news(&mut self) {
        self.sample();
        self.monitor.recorder.save();
    }

    fn sample(&mut self) {
        self.monitor.start_clock();
        self.pace.budget.spend(|| self.monitor.scan_all());
        self.monitor.resolve_shared_memory();
        self.pace.budget.spend(|| self.monitor.observe());
        let peak = self.monitor.recorder.record.measurement.as_ref().and_then(|measured| measured.usage.needed_memory);
        self.pace.sampled(self.monitor.depends_on_samples(), peak.map(|peak| peak.value).unwrap_or_default());
        self.monitor.recorder.save_if_due();
    }

    fn pass_on(&mut self, received: Received) {
        let by = received.sender_uid.or(Some(getuid().as_raw()));
        // As scancel does: a shell does not hand the signal on to the program that it is waiting for.
        if received.signal == Signal::TERM && self.submission.is_batch {
            return self.monitor.scan(0).terminate(State::Cancelled, by);
        }
        let script = &mut self.monitor.steps[0];
        if received.asks_to_end() {
            script.note_cancellation(by);
        }
        if received.needs_forwarding() {
            script.signal_tasks(received.signal);
        }
    }

    fn enforce_limits(&mut self) {
        if let Some((_, warning)) = self.warning.take_if(|(at, _)| *at <= Instant::now()) {
            let (script, numbered) = self.monitor.steps.split_at(1);
            (if warning.to_script { script } else { numbered })
                .iter()
                .for_each(|step| step.signal_tasks(warning.signal));
        }
        for index in 0..self.monitor.steps.len() {
            if self.monitor.steps[index].is_overdue() {
                // Each srun in the script hands the signal on to its step.
                self.monitor.scan(index).terminate(State::Timeout, None);
            }
        }
    }

    fn is_over(&mut self, index: usize) -> bool {
        let step = &mut self.monitor.steps[index];
        match (step.check_tasks(), step.grace_is_over()) {
            (_, Some(true)) | (true, None) => true,
            (true, Some(false)) => !self.monitor.scan(index).has_processes(),
            (false, _) => false,
        }
    }

    fn retire(&mut self, index: usize) {
        let step = self.monitor.retire(index);
        self.monitor.recorder.end_step(step.id, step_outcome(&step));
        if let Some(server) = &mut self.server {
            server.report(&step);
        }
    }

    fn finish(&mut self) -> (Progress, Exit) {
        while let index @ 1.. = self.monitor.steps.len() - 1 {
            self.monitor.steps[index].abort();
            self.retire(index);
        }
        let script = &self.monitor.steps[0];
        if self.submission.is_batch || script.ended_early().is_some() || matches!(script.exit(), Exit::Signal(_)) {
            self.monitor.drain(0);
        } else {
            self.monitor.scan(0);
        }
        self.monitor.read_hardware();
        self.monitor.observe();
        let script = &self.monitor.steps[0];
        let (exit, of_step) = (script.exit(), step_outcome(script));
        let outcome = match script.ended_early() {
            Some(ending) if ending.state == State::Timeout => Progress { exit: None, ..of_step },
            Some(_) => of_step,
            None => Progress {
                state: Some(if exit == Exit::SUCCESS { State::Completed } else { State::Failed }),
                ..of_step
            },
        };
        // As in Slurm, it is the job that timed out; its script was cancelled.
        let state = of_step.state.map(|state| if state == State::Timeout { State::Cancelled } else { state });
        self.monitor.recorder.end_step(StepId::Batch, Progress { state, cancelled_by: None, ..of_step });
        (outcome, exit)
    }
}

fn step_outcome(step: &RunningStep) -> Progress {
    let (exit, ending) = (step.exit(), step.ended_early());
    let state = ending.map(|ending| ending.state).unwrap_or(match exit {
        Exit::SUCCESS => State::Completed,
        Exit::Code(_) => State::Failed,
        Exit::Signal(_) => State::Cancelled,
    });
    Progress {
        state: Some(state),
        exit: Some(exit),
        cancelled_by: ending.and_then(|ending| ending.by),
        ..Progress::default()
    }
}
