//! One of Slurm's steps on this node: which processes are whose, and what they have used.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use minicbor::{Decode, Encode};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use sledger_collect::events::ThreadExit;
use sledger_collect::{Root, clock};
use sledger_model::{HardwareUse, Micros, Place, Program, StepId, StepMeasurement, Text};

use super::gauge::Gauge;
use super::layout::Listing;
use super::member::Member;
use super::task::{MemberId, Task};
use super::trace::Trace;
use crate::measure::{Programs, Reading, Sharing};

/// Memory that processes share is resolved only once it has stopped growing, and so after they last ran.
const SAMPLES_AFTER_A_CHANGE: u8 = 3;

/// A process's place in its step. Task 0 holds what belongs to no real task, such as a task epilog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub task: usize,
    pub member: MemberId,
}

const NO_TASK: usize = 0;
const ONLY_TASK: usize = 1;

#[derive(Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Step {
    #[n(0)] pub id: StepId,
    /// Both from the start of the job's visit.
    #[n(1)] began: Micros,
    #[n(2)] pub taken: Micros,
    #[n(3)] tasks: Vec<Task>,
    #[n(4)] members_ever: MemberId,
    #[n(5)] pub gauge: Gauge,
    #[n(6)] pub trace: Trace,
    /// Of the processes that have ended.
    #[n(7)] programs: Programs,
    #[n(8)] pub last: Reading,
    /// Some exits may have gone unheard.
    #[n(9)] pub has_gaps: bool,
    /// What earlier agents measured.
    #[n(10)] pub earlier_hardware: Option<HardwareUse>,
    #[cbor(skip)] pub daemon: Option<Pid>,
    /// Slurm's numbers.
    #[cbor(skip)] pub gpus: Vec<String>,
    #[cbor(skip)] sharing: Sharing,
    #[cbor(skip)] samples_since_a_change: u8,
    #[cbor(skip)] leader_end: Option<OwnedFd>,
}

impl Step {
    pub fn new(id: StepId, began: Micros, has_gaps: bool) -> Self {
        // Only a numbered step can have more than one task.
        let only_task = (!matches!(id, StepId::Numbered(_))).then(|| Task::new(Some(0)));
        let tasks = [Task::default()].into_iter().chain(only_task).collect();
        Self { id, began, taken: began, tasks, trace: Trace::starting_at(began), has_gaps, ..Self::default() }
    }

    fn real_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.is_real)
    }

    pub fn task_count(&self) -> usize {
        self.real_tasks().count()
    }

    /// Each living process, with the index of its task among the real ones, or of the one before.
    pub fn processes(&self) -> impl Iterator<Item = (Pid, usize)> {
        let mut real_so_far = 0usize;
        self.tasks.iter().flat_map(move |task| {
            real_so_far += usize::from(task.is_real);
            task.pids().map(move |pid| (pid, real_so_far.saturating_sub(1)))
        })
    }

    pub fn seats(&self) -> impl Iterator<Item = (Pid, Seat)> {
        let members =
            self.tasks.iter().enumerate().flat_map(|(task, of)| of.members.iter().map(move |each| (task, each)));
        members.filter_map(|(task, (member, its))| Some((its.pid()?, Seat { task, member: *member })))
    }

    pub fn seat(&mut self, task: usize, pid: Pid) -> Seat {
        (self.members_ever, self.samples_since_a_change) = (self.members_ever + 1, 0);
        self.tasks[task].members.insert(self.members_ever, Member::new(pid));
        Seat { task, member: self.members_ever }
    }

    pub fn member(&mut self, seat: Seat) -> Option<&mut Member> {
        self.tasks[seat.task].members.get_mut(&seat.member)
    }

    /// slurmstepd forks all its tasks, and puts them in their cgroups, before it lets any run. So what it forks after a
    /// task has ended is no task, and nor was what ended before then without having been seen there.
    pub fn seat_daemons_child(&mut self, pid: Pid) -> Seat {
        let has_ended = |task: &Task| task.leader.is_some() && task.leader().is_none();
        let task = match self.id {
            StepId::Numbered(_) if self.tasks.iter().any(|task| task.was_listed && has_ended(task)) => {
                return self.seat(NO_TASK, pid);
            }
            StepId::Numbered(_) => {
                self.tasks.iter_mut().filter(|task| has_ended(task)).for_each(|task| task.is_real = false);
                self.add_task(None)
            }
            _ => ONLY_TASK,
        };
        let seat = self.seat(task, pid);
        // The record of the last one's exit may be among the news that is yet to be taken in.
        if self.tasks[task].leader().and_then(Member::pid).and_then(clock::process_cpu).is_none() {
            (self.tasks[task].leader, self.tasks[task].introductions) = (Some(seat.member), 0);
            self.gauge.meter.is_closed = false;
        }
        seat
    }

    fn add_task(&mut self, rank: Option<u32>) -> usize {
        self.tasks.push(Task::new(rank));
        self.tasks.len() - 1
    }

    /// For a process in its cgroups whose parent is neither slurmstepd nor a member: an orphan, or one that was adopted.
    pub fn seat_stranger(&mut self, root: &Root, pid: Pid, rank: Option<u32>) -> Seat {
        if self.id == StepId::Extern && !self.has_gaps {
            let seat = self.seat(ONLY_TASK, pid);
            self.tasks[ONLY_TASK].note_adoption(root, seat.member);
            return seat;
        }
        let rank = match self.id {
            StepId::Numbered(_) => {
                rank.or_else(|| root.process(pid).variables(["SLURM_PROCID"])[0].as_ref()?.parse().ok())
            }
            _ => Some(0),
        };
        let known = rank.and_then(|rank| self.tasks.iter().position(|task| task.rank == Some(rank)));
        let task = known.unwrap_or_else(|| if rank.is_some() { self.add_task(rank) } else { NO_TASK });
        self.seat(task, pid)
    }

    /// For a process that was found in its cgroups, in the folder of this rank if there is one.
    pub fn note_listing(&mut self, seat: Seat, rank: Option<u32>) {
        let task = &mut self.tasks[seat.task];
        task.was_listed = true;
        task.rank = task.rank.or(rank.filter(|_| task.leader == Some(seat.member)));
    }

    pub fn note_cgroups(&mut self, listing: &Listing) {
        let mut cgroup = listing.work.cgroup();
        // pam_systemd takes an adopted login out of some of Slurm's cgroups again, and not out of others.
        cgroup.memory.take_if(|_| self.id == StepId::Extern);
        if cgroup.folders().count() >= self.gauge.meter.cgroup.folders().count() {
            self.gauge.meter.cgroup = cgroup;
        }
        for task in self.tasks.iter_mut().filter(|task| task.gauge.meter.cgroup.folders().count() < 2) {
            if let Some(folders) = task.rank.and_then(|rank| listing.tasks.get(&rank)) {
                task.gauge.meter.cgroup = folders.cgroup();
            }
        }
    }

    pub fn note_exit(&mut self, seat: Seat, exit: &ThreadExit) {
        self.samples_since_a_change = 0;
        self.tasks[seat.task].note_exit(seat.member, exit, &mut self.programs);
    }

    /// Readable once one of its tasks' leaders has ended.
    pub fn leader_end(&self) -> Option<BorrowedFd<'_>> {
        self.leader_end.as_ref().map(AsFd::as_fd)
    }

    /// Finds a living leader to wait for. Returns whether the last has now ended, so that Slurm is about to remove the
    /// cgroups.
    pub fn await_a_leader(&mut self, has_ended: impl Fn(BorrowedFd) -> bool) -> bool {
        self.leader_end.take_if(|end| has_ended(end.as_fd()));
        if self.leader_end.is_some() || self.gauge.meter.is_closed {
            return false;
        }
        let mut leaders = self.tasks.iter().filter_map(|task| task.leader()?.pid());
        let mut has_no_pidfds = false;
        self.leader_end = leaders.find_map(|pid| {
            let end = pidfd_open(pid, PidfdFlags::empty())
                .inspect_err(|error| has_no_pidfds |= *error != rustix::io::Errno::SRCH);
            end.ok().filter(|end| !has_ended(end.as_fd()))
        });
        self.leader_end.is_none() && !has_no_pidfds && self.tasks.iter().any(|task| task.leader.is_some())
    }

    /// After the sample that follows its last task's end.
    pub fn close(&mut self) {
        let has_other_work = self.id == StepId::Extern && self.processes().next().is_some();
        for gauge in self.tasks.iter_mut().map(|task| &mut task.gauge).chain([&mut self.gauge]) {
            gauge.meter.is_closed = !has_other_work && gauge.meter.cgroup.folders().all(|folder| folder.path.exists());
        }
        self.tasks.iter_mut().for_each(|task| task.leader = task.leader.filter(|_| self.id != StepId::Extern));
    }

    /// Learns what it can from the variables of its tasks' leaders. Returns whether there were any new ones.
    pub fn introduce(&mut self, root: &Root) -> bool {
        let lists: Vec<_> = self.tasks.iter_mut().filter_map(|task| task.introduce(root)).collect();
        for [of_step, of_job] in &lists {
            // A step inherits the list of its job's first node, whichever node it is on.
            let list = of_job.as_ref().filter(|_| !matches!(self.id, StepId::Numbered(_))).or(of_step.as_ref());
            let numbers = list.iter().flat_map(|list| list.split(',')).filter(|number| number.parse::<u8>().is_ok());
            self.gpus.extend(numbers.map(str::to_owned));
            self.gpus.sort();
            self.gpus.dedup();
        }
        !lists.is_empty()
    }

    /// Returns whether anything may have changed. If nothing has run, no file is read.
    pub fn sample(&mut self, root: &Root, time: Micros, hears_exits: bool, retired: &mut Vec<Pid>) -> bool {
        self.taken = time;
        for task in &mut self.tasks {
            if task.sample(root, &mut self.programs, retired) {
                self.samples_since_a_change = 0;
            }
        }
        let has_several = self.task_count() > 1;
        if self.samples_since_a_change == SAMPLES_AFTER_A_CHANGE {
            self.tasks.iter_mut().filter(|_| has_several).for_each(|task| _ = task.gauge.meter.rest(time));
            self.trace.rest(self.gauge.meter.rest(time));
            return false;
        }
        self.samples_since_a_change += 1;
        let has_charge = |gauge: &Gauge| gauge.meter.cgroup.memory.is_some();
        let uncharged =
            self.tasks.iter_mut().filter(|task| !has_charge(if has_several { &task.gauge } else { &self.gauge }));
        self.sharing.apportion(root, uncharged.flat_map(Task::tracked).collect());
        let may_be_short = self.has_gaps || !hears_exits;
        let (mut all, mut is_settled) = (Reading::default(), true);
        for task in self.tasks.iter_mut().filter(|task| task.rank.is_some() || task.has_had_members()) {
            let reading = Reading {
                cpu_may_be_short: may_be_short,
                counts_may_be_short: may_be_short,
                ..task.reading(hears_exits)
            };
            is_settled &= task.is_settled();
            all = all + if has_several { task.gauge.observe(time, reading, task.is_settled()).0 } else { reading };
        }
        let point;
        (self.last, point) = self.gauge.observe(time, all, is_settled);
        self.trace.push(point);
        true
    }

    pub fn has_had_processes(&self) -> bool {
        self.members_ever > 0
    }

    pub fn is_at_work(&self) -> bool {
        self.daemon.is_some() || self.has_had_processes()
    }

    pub fn measurement(&self, hardware: HardwareUse) -> StepMeasurement {
        let real: Vec<_> = self.real_tasks().collect();
        let own = |task: &&Task| if real.len() > 1 { task.gauge.meter.usage() } else { self.gauge.meter.usage() };
        let tasks: Vec<_> = real.iter().map(own).collect();
        StepMeasurement {
            id: self.id,
            elapsed: self.taken - self.began,
            usage: tasks.iter().fold(self.gauge.meter.usage(), |all, task| all.covering(task)),
            tasks,
            programs: Program::combine(self.programs.iter().chain(self.tasks.iter().flat_map(Task::programs))),
            hardware,
            places: real.iter().map(|task| Place { rank: task.rank, node: None }).collect(),
            pids: vec![(Text::default(), self.processes().map(|(pid, _)| pid.as_raw_pid() as u32).collect())],
        }
    }
}
