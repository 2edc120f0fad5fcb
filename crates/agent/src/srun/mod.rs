//! The `srun` that a job of `run` finds on its PATH. It asks `run` for a step, and waits for its end.

pub(crate) mod protocol;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use protocol::{FromRun, FromSrun, SOCKET_VARIABLE, StepRequest, bytes};
use sledger_model::{Exit, Job, StepId, Text, TimeLimit};

use crate::channel::Channel;
use crate::run::{Files, Inheritance, Request};
use crate::system::{Signals, wait_for};

/// A line that is longer is labelled in pieces.
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Srun {
    pub command: Vec<OsString>,
    pub submit_line: String,
    pub name: Option<Text>,
    /// What is missing is the job's.
    pub request: Request,
    pub time_limit: Option<TimeLimit>,
    pub files: Files,
    pub directory: Option<PathBuf>,
    pub variables: Vec<(OsString, OsString)>,
    pub label: bool,
    pub overlap: bool,
    pub all_or_nothing: bool,
    pub ignored: Vec<String>,
}

fn job_is_gone(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("the sledger run that this job belongs to cannot be reached: {error}"))
}

impl Srun {
    /// Returns the status to exit with: the highest of the tasks'.
    pub fn run(&self) -> io::Result<u8> {
        let socket = std::env::var(SOCKET_VARIABLE)
            .map_err(|_| io::Error::other("this srun works only inside a job of sledger run"))?;
        let mut channel =
            Channel::new(UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket)?).map_err(job_is_gone)?);
        let request = self.request()?;
        let tasks = request.tasks;
        channel.send(&FromSrun::Request(Box::new(request)))?;
        // Until it is admitted, a signal simply ends this process.
        let FromRun::Admitted { job, number, unnamed } = hear(&mut channel, None)? else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        crate::name_ignored(&unnamed);
        let signals = Signals::hold()?;
        let mut labellers = Vec::new();
        let streams = (0..tasks)
            .map(|rank| self.streams(&job, number, rank, tasks, &mut labellers))
            .collect::<io::Result<Vec<_>>>()?;
        channel.send(&FromSrun::Streams)?;
        streams.into_iter().try_for_each(|streams| channel.send_streams(&streams))?;
        match hear(&mut channel, Some(&signals))? {
            FromRun::Ended { tasks, exit } => {
                labellers.into_iter().for_each(|labeller| drop(labeller.join()));
                report_failures(&job, &tasks);
                Ok(exit.shell_status())
            }
            FromRun::Failed(cause) => Err(io::Error::other(format!("the step could not start: {cause}"))),
            FromRun::Admitted { .. } => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    fn request(&self) -> io::Result<StepRequest> {
        let from_job =
            |name| std::env::var(name).ok()?.parse().ok().filter(|count| (1..=crate::MOST_TASKS).contains(count));
        let environment = std::env::vars_os().chain(self.variables.iter().cloned());
        let request = StepRequest {
            command: self.command.iter().map(bytes).collect(),
            environment: environment.map(|(name, value)| (bytes(name), bytes(value))).collect(),
            directory: bytes(self.directory.clone().map_or_else(std::env::current_dir, Ok)?),
            inheritance: Inheritance::of_this_process(),
            name: self.name.clone(),
            submit_line: self.submit_line.clone(),
            tasks: self.request.tasks.or_else(|| from_job("SLURM_NTASKS")).unwrap_or(1),
            cpus_per_task: self.request.cpus_per_task.or_else(|| from_job("SLURM_CPUS_PER_TASK")),
            memory: self.request.memory,
            generic: Some(self.request.generic.clone()).filter(|generic| !generic.is_empty()),
            time_limit: self.time_limit,
            // A step inside a step would wait for ever for the CPUs that its parent holds.
            overlap: self.overlap || std::env::var_os("SLURM_STEP_ID").is_some(),
            all_or_nothing: self.all_or_nothing,
            ignored: self.ignored.clone(),
        };
        crate::system::allow_many_files();
        Ok(request)
    }

    fn streams(
        &self,
        job: &Job,
        number: u32,
        rank: u32,
        tasks: u32,
        labellers: &mut Vec<JoinHandle<()>>,
    ) -> io::Result<[File; 3]> {
        let [input, output, error] = self.files.open(self.directory.as_deref(), job, StepId::Numbered(number), rank)?;
        let mut outgoing = |file: Option<File>, own: &dyn AsFd| {
            let file = file.map_or_else(|| copy_of(own), Ok)?;
            if !self.label {
                return Ok::<_, io::Error>(file);
            }
            let (reader, writer) = io::pipe()?;
            let label = format!("{rank:width$}: ", width = (tasks - 1).to_string().len());
            labellers.push(std::thread::Builder::new().spawn(move || copy_labelled(reader, &label, file))?);
            Ok(OwnedFd::from(writer).into())
        };
        Ok([
            input.map_or_else(|| own_input(rank), Ok)?,
            outgoing(output, &io::stdout())?,
            outgoing(error, &io::stderr())?,
        ])
    }
}

/// Waits for the next message, passing signals on meanwhile.
fn hear(channel: &mut Channel, signals: Option<&Signals>) -> io::Result<FromRun> {
    loop {
        let sources = [channel.as_fd()].into_iter().chain(signals.map(Signals::as_fd));
        if wait_for(sources, Instant::now() + Duration::from_secs(3600))[0] {
            return channel.receive().map_err(job_is_gone);
        }
        for received in signals.into_iter().flat_map(Signals::take) {
            // If the step has just ended, the message that says so is still there to read.
            let _ = channel.send(&FromSrun::Signal(received.signal.as_raw()));
        }
    }
}

fn copy_of(stream: &dyn AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// Every task can read a file. A pipe or a terminal goes to the first task alone.
fn own_input(rank: u32) -> io::Result<File> {
    let mut input = copy_of(&io::stdin())?;
    if rank == 0 {
        Ok(input)
    } else if input.metadata()?.is_file() {
        let mut again = File::open("/proc/self/fd/0")?;
        again.seek(io::SeekFrom::Start(input.stream_position()?))?;
        Ok(again)
    } else {
        File::open("/dev/null")
    }
}

fn copy_labelled(from: impl Read, label: &str, mut to: File) {
    let mut from = BufReader::new(from);
    let mut line = label.as_bytes().to_vec();
    while from.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
        && to.write_all(&line).is_ok()
    {
        line.truncate(label.len());
    }
}

fn report_failures(job: &Job, tasks: &[Option<Exit>]) {
    let ranked: Vec<_> = tasks.iter().enumerate().collect();
    for alike in ranked.chunk_by(|one, next| one.1 == next.1) {
        let what = match alike[0].1 {
            Some(Exit::Code(code @ 1..)) => format!("Exited with exit code {code}"),
            Some(Exit::Signal(signal)) => format!("Killed by signal {signal}"),
            _ => continue,
        };
        let which = match alike {
            [(first, _), .., (last, _)] => format!("tasks {first}-{last}"),
            _ => format!("task {}", alike[0].0),
        };
        let _ = writeln!(io::stderr(), "srun: error: {}: {which}: {what}", job.nodes);
    }
}
