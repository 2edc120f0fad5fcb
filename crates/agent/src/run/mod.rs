//! `sledger run`: a job on this machine, with no daemon and no Slurm.

mod array;
mod environment;
mod launch;
mod monitor;
mod recorder;
mod step;
mod step_server;
mod streams;
mod submission;
mod supervisor;

use std::io;
use std::time::SystemTime;

use environment::Enclosing;
pub(crate) use launch::Inheritance;
use recorder::Recorder;
use rustix::process::{Signal, getgid, getpid, getuid, kill_process};
use sledger_model::{Exit, Job, JobId, Note, Progress, Record, Source, State, Timestamp};
pub use streams::Files;
pub use submission::{CLUSTER, Request, Submission, Warning};

use crate::say;
use crate::spool::{Slot, Spool};
use crate::system::Signals;

/// As `timeout` exits, for a command that took its time limit calmly and reported success.
const TIMED_OUT: Exit = Exit::Code(124);

/// Runs the job, or each task of the array, with ids from `id` up. Without a spool nothing is stored.
/// `ended` is told of each job, and whether it was stored. Returns the status to exit with.
pub fn run(submission: &Submission, id: JobId, spool: Option<&Spool>, ended: &dyn Fn(&Record, bool)) -> io::Result<u8> {
    let runner = Runner { submission, spool, ended, signals: Signals::hold()? };
    let record = pending_record(submission, id);
    let exit = match &submission.array {
        Some(tasks) => runner.run_array(&record, tasks)?,
        None => runner.run_job(record),
    };
    // A shell leaves a loop on Ctrl-C only if its child died of it.
    if exit == Exit::Signal(Signal::INT.as_raw() as u8) {
        runner.signals.release();
        kill_process(getpid(), Signal::INT)?;
    }
    Ok(exit.shell_status())
}

fn pending_record(submission: &Submission, id: JobId) -> Record {
    let now = Some(Timestamp::from(SystemTime::now()));
    let job = Job {
        cluster: CLUSTER.into(),
        id,
        source: Source::Run,
        submit: now,
        eligible: now,
        user: uzers::get_user_by_uid(getuid().as_raw())
            .map(|user| user.name().to_string_lossy().into())
            .unwrap_or_default(),
        uid: Some(getuid().as_raw()),
        gid: Some(getgid().as_raw()),
        progress: Progress { state: Some(State::Pending), ..Progress::default() },
        requested: submission.request.resources(),
        required_cpus: Some(submission.request.cpus()),
        memory_request: submission.request.memory,
        ..submission.job.clone()
    };
    let mut notes = submission.notes.clone();
    if let Some(Enclosing::Slurm(outer) | Enclosing::Run(outer)) = Enclosing::find() {
        notes.set_text(Note::EnclosingJob, outer);
    }
    let files = &submission.files;
    for (note, file) in [
        (Note::StandardInput, &files.input),
        (Note::StandardOutput, &files.output),
        (Note::StandardError, &files.error),
    ] {
        notes.set_text(note, file.as_deref().unwrap_or_default());
    }
    if let Ok(directory) = submission.directory.clone().map_or_else(std::env::current_dir, Ok) {
        notes.set_text(Note::WorkDir, directory.to_string_lossy());
    }
    Record { job, notes, ..Record::default() }
}

struct Runner<'a> {
    submission: &'a Submission,
    spool: Option<&'a Spool>,
    ended: &'a dyn Fn(&Record, bool),
    signals: Signals,
}

impl Runner<'_> {
    fn slot(&self, job: &Job) -> Option<Slot> {
        self.spool.map(|spool| spool.slot(job.id, job.filed_at()))
    }

    fn run_job(&self, mut record: Record) -> Exit {
        let job = &mut record.job;
        job.progress =
            Progress { state: Some(State::Running), start: Some(SystemTime::now().into()), ..Progress::default() };
        (job.allocated, job.nodes) = (job.requested.clone(), crate::host_name().into());
        let slot = self.slot(job);
        let (recorder, outcome, exit) =
            supervisor::supervise(self.submission, Recorder::new(record, slot), &self.signals);
        self.conclude(recorder, outcome);
        if outcome.state == Some(State::Timeout) && exit == Exit::SUCCESS { TIMED_OUT } else { exit }
    }

    fn conclude(&self, recorder: Recorder, outcome: Progress) {
        let (record, stored) = recorder.finish(outcome);
        if let (Some(Err(error)), Some(spool)) = (&stored, self.spool) {
            say(format_args!("the job's record could not be stored in {}: {error}", spool.folder().display()));
        }
        (self.ended)(&record, matches!(stored, Some(Ok(()))));
    }
}
