//! Which step each process on the node belongs to.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rustix::process::Pid;
use sledger_collect::Root;
use sledger_collect::events::{Fork, ThreadExit};
use sledger_model::{JobId, StepId};
use sledger_slurm::cgroup::{STEP_DAEMON, step_of_title};

use super::job::Job;
use super::layout::Listing;
use super::step::{Seat, Step};
use crate::hardware::TenantId;

pub type Jobs = BTreeMap<TenantId, Job>;
pub type StepKey = (TenantId, StepId);

pub fn step_of(jobs: &mut Jobs, (job, step): StepKey) -> Option<&mut Step> {
    jobs.get_mut(&job)?.steps.get_mut(&step)
}

#[derive(Clone, Copy)]
enum Role {
    Daemon,
    Process(Seat),
    Thread(Seat),
}

#[derive(Default)]
pub struct Roster(HashMap<Pid, (StepKey, Role)>);

/// The job and step of a slurmstepd. Its tasks have its title too, until they become the user's program.
pub fn daemon_of(root: &Root, pid: Pid) -> Option<(JobId, StepId)> {
    let is_daemon = |pid| root.process(pid).name().is_some_and(|name| &*name == STEP_DAEMON);
    let step = is_daemon(pid).then(|| step_of_title(&root.process(pid).title()?))??;
    (!root.process(pid).stat()?.parent.is_some_and(is_daemon)).then_some(step)
}

impl Roster {
    pub fn has(&self, pid: Pid) -> bool {
        self.0.contains_key(&pid)
    }

    /// Returns its job's id, which its title gives.
    pub fn find_daemon(&mut self, root: &Root, key: StepKey, step: &mut Step, listing: &Listing) -> Option<JobId> {
        let work = || listing.processes.iter().map(|(pid, _)| *pid);
        let parents = work().filter_map(|pid| root.process(pid).stat()?.parent);
        let its_job = |pid| daemon_of(root, pid).filter(|(_, id)| *id == step.id).map(|(job, _)| (pid, job));
        let (pid, job) =
            listing.daemons().chain(parents).chain(work()).filter(|pid| !self.has(*pid)).find_map(its_job)?;
        step.daemon = Some(pid);
        self.0.insert(pid, (key, Role::Daemon));
        Some(job)
    }

    fn enter(&mut self, root: &Root, key: StepKey, step: &mut Step, pid: Pid, seat: Seat) {
        self.0.insert(pid, (key, Role::Process(seat)));
        for thread in root.process(pid).threads().into_iter().filter(|thread| *thread != pid) {
            self.0.insert(thread, (key, Role::Thread(seat)));
            step.member(seat).into_iter().for_each(|member| member.has_threads = true);
        }
    }

    /// For a step that was read from a checkpoint.
    pub fn resume(&mut self, root: &Root, key: StepKey, step: &mut Step) {
        for (pid, seat) in step.seats().collect::<Vec<_>>() {
            if step.member(seat).is_some_and(|member| member.resume(root)) {
                self.enter(root, key, step, pid, seat);
            }
        }
    }

    /// Takes in the processes of a step that no fork has told of.
    pub fn admit(&mut self, root: &Root, key: StepKey, step: &mut Step, listing: &Listing) {
        let unknown = listing.processes.iter().filter(|(pid, _)| !self.has(*pid));
        // One that is exiting is still listed after its record has come.
        let mut new: Vec<_> = unknown
            .filter_map(|(pid, rank)| Some((*pid, *rank, root.process(*pid).stat().filter(|stat| !stat.is_exiting)?)))
            .collect();
        new.sort_by_key(|(.., stat)| stat.started);
        for (pid, rank, stat) in new {
            let seat = match stat.parent.and_then(|parent| self.0.get(&parent)).filter(|(its, _)| *its == key) {
                Some((_, Role::Daemon)) => step.seat_daemons_child(pid),
                Some((_, Role::Process(parent) | Role::Thread(parent))) => step.seat(parent.task, pid),
                None => step.seat_stranger(root, pid, rank),
            };
            self.enter(root, key, step, pid, seat);
        }
        for (pid, rank) in &listing.processes {
            if let Some((its, Role::Process(seat))) = self.0.get(pid)
                && *its == key
            {
                step.note_listing(*seat, *rank);
            }
        }
        step.note_cgroups(listing);
    }

    /// Returns the step, if it was in one. Hearing of one twice changes nothing.
    pub fn note_fork(&mut self, jobs: &mut Jobs, fork: &Fork) -> Option<StepKey> {
        let is_thread = fork.thread != fork.process;
        if matches!(self.0.get(&fork.thread), Some((_, Role::Daemon | Role::Process(_)))) {
            return None;
        }
        let mut place = || {
            let (key, role) = *self.0.get(if is_thread { &fork.process } else { &fork.parent })?;
            let step = step_of(jobs, key)?;
            let role = match (role, is_thread) {
                (Role::Daemon, false) => Role::Process(step.seat_daemons_child(fork.process)),
                (Role::Process(parent), false) => Role::Process(step.seat(parent.task, fork.process)),
                (Role::Process(seat), true) => {
                    step.member(seat).map(|member| member.has_threads = true).map(|()| Role::Thread(seat))?
                }
                _ => return None,
            };
            Some((key, role))
        };
        // A thread whose exit went unheard must not pass its id on to a stranger.
        let place = place();
        match place {
            Some(place) => self.0.insert(fork.thread, place),
            None => self.0.remove(&fork.thread),
        };
        place.map(|(key, _)| key)
    }

    /// Returns the step, if it was one of a step's.
    pub fn note_exit(&mut self, jobs: &mut Jobs, exit: &ThreadExit) -> Option<StepKey> {
        let (key, role) = *self.0.get(&exit.thread)?;
        let step = step_of(jobs, key)?;
        match role {
            Role::Daemon => return None,
            Role::Process(seat) | Role::Thread(seat) => step.note_exit(seat, exit),
        }
        if !matches!(role, Role::Process(seat) if step.member(seat).is_some()) {
            self.0.remove(&exit.thread);
        }
        Some(key)
    }

    pub fn forget(&mut self, key: StepKey, pids: &[Pid]) {
        for pid in pids {
            if self.0.get(pid).is_some_and(|(its, _)| *its == key) {
                self.0.remove(pid);
            }
        }
    }

    pub fn forget_step(&mut self, key: StepKey) {
        self.0.retain(|_, (its, _)| *its != key);
    }
}
