//! `run`'s side of srun: it starts each step's tasks as its own children, so that they are measured apart from the
//! script.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::process::{Signal, geteuid};
use sledger_model::{MemoryRequest, Note, Notes, Progress, State, Step, StepId, TimeLimit};
use tempfile::TempDir;

use super::environment::{self, Variables};
use super::launch::Launch;
use super::monitor::Monitor;
use super::step::RunningStep;
use super::{Request, Submission};
use crate::channel::Channel;
use crate::srun::protocol::{FromRun, FromSrun, SOCKET_VARIABLE, StepRequest, os_string};
use crate::system::Signals;

enum Stage {
    Connected,
    Waiting(Box<StepRequest>),
    /// It is opening its tasks' files.
    Admitted(Box<StepRequest>, u32),
    Running {
        step: StepId,
        cpus: u32,
    },
}

struct Client {
    channel: Channel,
    stage: Stage,
}

pub struct StepServer<'a> {
    submission: &'a Submission,
    listener: UnixListener,
    /// In the order of their arrival.
    clients: Vec<Client>,
    named_options: HashSet<String>,
    /// First on the job's PATH, with a link named srun to this program.
    _links: TempDir,
}

fn request_of(step: &StepRequest, job: &Request) -> Request {
    let memory = step.memory.or(job.memory).filter(|memory| *memory != MemoryRequest::WholeNode).or(job.memory);
    let generic = step.generic.clone().unwrap_or_else(|| job.generic.clone());
    Request { tasks: Some(step.tasks), cpus_per_task: step.cpus_per_task, memory, generic }
}

impl<'a> StepServer<'a> {
    pub fn new(submission: &'a Submission, environment: &mut Variables) -> io::Result<Self> {
        let links = tempfile::Builder::new().prefix("sledger-").rand_bytes(12).tempdir()?;
        std::os::unix::fs::symlink(std::env::current_exe()?, links.path().join("srun"))?;
        let name = links.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        let path = environment.get("PATH").unwrap_or("/bin:/usr/bin".as_ref()).to_owned();
        let folders = [links.path().to_owned()].into_iter().chain(std::env::split_paths(&path));
        environment.0.push(("PATH".into(), std::env::join_paths(folders).map_err(io::Error::other)?));
        environment.set(&[SOCKET_VARIABLE], name);
        let named_options = submission.ignored.iter().cloned().collect();
        Ok(Self { submission, listener, clients: Vec::new(), named_options, _links: links })
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [self.listener.as_fd()].into_iter().chain(self.clients.iter().map(|client| client.channel.as_fd()))
    }

    /// `ready` tells which of the sources have something to read. True if a step was started.
    pub fn serve(&mut self, ready: &[bool], monitor: &mut Monitor, signals: &Signals) -> bool {
        let steps_before = monitor.recorder.next_step_number();
        let mut has_news = ready[1..].iter();
        self.clients.retain_mut(|client| {
            let is_gone = has_news.next() == Some(&true) && client.hear(self.submission, monitor, signals).is_err();
            if let Some(index) = client.step_index(monitor).filter(|_| is_gone) {
                monitor.steps[index].abort();
            }
            !is_gone
        });
        while let Some(Ok((stream, _))) = ready[0].then(|| self.listener.accept()) {
            // Anyone can reach an abstract socket, and what we start runs as us.
            if rustix::net::sockopt::socket_peercred(&stream).is_ok_and(|peer| peer.uid == geteuid()) {
                self.clients.push(Client { channel: Channel::new(stream), stage: Stage::Connected });
            }
        }
        monitor.recorder.next_step_number() > steps_before
    }

    /// Lets in the next waiting step that fits into the job's free CPUs. One at a time, so that numbers leave no gaps.
    pub fn admit(&mut self, monitor: &Monitor) {
        let job = &self.submission.request;
        let mut busy = 0u32;
        for client in &self.clients {
            match client.stage {
                Stage::Admitted(..) => return,
                Stage::Running { cpus, .. } => busy = busy.saturating_add(cpus),
                _ => {}
            }
        }
        let fits = |step: &StepRequest| {
            step.overlap
                || !job.states_cpus()
                || busy == 0
                || busy.saturating_add(request_of(step, job).cpus()) <= job.cpus()
        };
        for client in &mut self.clients {
            if let Stage::Waiting(request) = &client.stage
                && fits(request)
            {
                let number = monitor.recorder.next_step_number();
                let unnamed = request
                    .ignored
                    .iter()
                    .filter(|option| self.named_options.insert((*option).clone()))
                    .cloned()
                    .collect();
                // If it has gone, the next look at its socket shows that.
                let _ = client.channel.send(&FromRun::Admitted {
                    job: Box::new(monitor.recorder.record.job.clone()),
                    number,
                    unnamed,
                });
                client.stage = Stage::Admitted(request.clone(), number);
                return;
            }
        }
    }

    /// Tells a step's srun how its tasks ended.
    pub fn report(&mut self, ended: &RunningStep) {
        let is_its = |client: &mut Client| matches!(client.stage, Stage::Running { step, .. } if step == ended.id);
        for mut client in self.clients.extract_if(.., is_its) {
            let _ = client.channel.send(&FromRun::Ended {
                tasks: ended.tasks.iter().map(|task| task.exit).collect(),
                exit: ended.exit(),
            });
        }
    }
}

impl Client {
    fn step_index(&self, monitor: &Monitor) -> Option<usize> {
        let Stage::Running { step, .. } = self.stage else { return None };
        monitor.steps.iter().position(|running| running.id == step)
    }

    fn hear(&mut self, submission: &Submission, monitor: &mut Monitor, signals: &Signals) -> io::Result<()> {
        match (self.channel.receive()?, &self.stage) {
            (FromSrun::Request(request), Stage::Connected) if !request.command.is_empty() => {
                self.stage = Stage::Waiting(request)
            }
            (FromSrun::Streams, Stage::Admitted(asked, number)) => {
                let streams =
                    (0..asked.tasks).map(|_| self.channel.receive_streams()).collect::<io::Result<Vec<_>>>()?;
                let request = request_of(asked, &submission.request);
                let started = start(asked, &request, *number, streams, monitor, signals);
                self.stage = Stage::Running {
                    step: StepId::Numbered(*number),
                    cpus: if asked.overlap { 0 } else { request.cpus() },
                };
                started.or_else(|error| self.channel.send(&FromRun::Failed(error.to_string())))?;
            }
            (FromSrun::Signal(number), Stage::Running { .. }) => {
                if let Some((index, signal)) = self.step_index(monitor).zip(Signal::from_named_raw(number)) {
                    let step = monitor.scan(index);
                    if signal == Signal::TERM {
                        step.terminate(State::Cancelled, None)
                    } else {
                        step.signal_all(signal)
                    }
                }
            }
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
        Ok(())
    }
}

fn start(
    asked: &StepRequest,
    request: &Request,
    number: u32,
    streams: Vec<[Option<std::fs::File>; 3]>,
    monitor: &mut Monitor,
    signals: &Signals,
) -> io::Result<()> {
    let job = &monitor.recorder.record.job;
    let command: Vec<OsString> = asked.command.iter().map(os_string).collect();
    let directory = PathBuf::from(os_string(&asked.directory));
    let launches = (0..).zip(streams).map(|(rank, streams)| {
        let inherited = asked.environment.iter().map(|(name, value)| (os_string(name), os_string(value)));
        let environment = Variables(inherited.chain(environment::of_task(job, number, request, rank).0).collect());
        Launch {
            command: &command,
            environment,
            directory: Some(&directory),
            streams,
            inheritance: &asked.inheritance,
            detached: true,
        }
    });
    let launches = launches.collect();
    let mut notes = Notes::default();
    notes.set_text(Note::SubmitLine, asked.submit_line.as_str());
    let program = || Path::new(&command[0]).file_name().unwrap_or_default().to_string_lossy().into();
    let id = StepId::Numbered(number);
    monitor.announce(Step {
        id,
        name: asked.name.clone().unwrap_or_else(program),
        progress: Progress {
            state: Some(State::Running),
            start: Some(SystemTime::now().into()),
            ..Progress::default()
        },
        tasks: request.tasks,
        allocated: request.resources(),
        nodes: job.nodes.clone(),
        time_limit: asked.time_limit,
        notes,
        ..Step::default()
    });
    let (mut step, started) =
        RunningStep::start(id, launches, asked.time_limit.and_then(TimeLimit::seconds), &monitor.cgroup, signals);
    step.all_or_nothing = asked.all_or_nothing;
    monitor.steps.push(step);
    started
}
