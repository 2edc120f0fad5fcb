//! An array: each task is a job of its own, supervised by a process of its own.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::process::{getuid, kill_process};
use sledger_model::{ArrayTasks, Exit, JobId, PartOf, Progress, Record, State};

use super::Runner;
use super::recorder::Recorder;
use crate::system::{self, wait_for};

/// The last task takes over the record of the unstarted ones, with its id, so its revisions must be the higher.
const FIRST_REVISION_OF_A_TASK: u64 = 1 << 32;

impl Runner<'_> {
    /// As in Slurm, the last task gets the array's own id, and until then that stands for the unstarted tasks.
    pub(super) fn run_array(&self, template: &Record, tasks: &ArrayTasks) -> io::Result<Exit> {
        let array = template.job.id;
        let fitting =
            std::thread::available_parallelism().map_or(1, usize::from) / self.submission.request.cpus() as usize;
        let at_once = tasks.throttle.map_or(fitting.max(1), |throttle| throttle as usize);
        let mut unstarted = tasks.clone();
        let mut waiting = Recorder::new(template.clone(), self.slot(&template.job));
        let mut running = HashSet::new();
        let (mut worst, mut cancelled_by, mut next_id) = (Exit::SUCCESS, None, array.0);
        loop {
            while running.len() < at_once
                && cancelled_by.is_none()
                && let Some(task) = unstarted.pop_first()
            {
                next_id += 1;
                let mut record = template.clone();
                record.job.id = if unstarted.count() == 0 { array } else { JobId(next_id) };
                record.job.part_of = Some(PartOf::Array { array, task });
                record.job.revision = FIRST_REVISION_OF_A_TASK;
                match system::fork()? {
                    Some(pid) => running.insert(pid),
                    None => system::exit_now(self.run_job(record).shell_status()),
                };
            }
            if unstarted.count() > 0 {
                waiting.record.job.part_of = Some(PartOf::UnstartedTasks { array, tasks: Box::new(unstarted.clone()) });
                waiting.save();
            }
            if running.is_empty() {
                break;
            }
            wait_for([self.signals.as_fd()], Instant::now() + crate::spool::HEARTBEAT);
            for received in self.signals.take() {
                if received.asks_to_end() {
                    cancelled_by = received.sender_uid.or(Some(getuid().as_raw()));
                    worst = Exit::Signal(received.signal.as_raw() as u8);
                }
                for pid in running.iter().filter(|_| received.needs_forwarding()) {
                    let _ = kill_process(*pid, received.signal);
                }
            }
            while let Some(pid) = system::ended_child() {
                let exit = system::reap(pid).exit;
                if running.remove(&pid) && exit.shell_status() > worst.shell_status() {
                    worst = exit;
                }
            }
        }
        if unstarted.count() > 0 {
            self.conclude(waiting, Progress { state: Some(State::Cancelled), cancelled_by, ..Progress::default() });
        }
        Ok(worst)
    }
}
