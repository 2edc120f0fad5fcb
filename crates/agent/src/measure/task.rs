//! One process that we started, and all that descends from it.

use std::collections::HashSet;

use rustix::process::{Pid, Signal, getpid, kill_process};
use sledger_collect::Root;
use sledger_collect::cgroup::Cgroup;
use sledger_collect::clock::TaskClock;
use sledger_collect::process::{Io, MachineTime, Work};
use sledger_model::{Bytes, CpuTime, Exit, Micros, Program};

use super::meter::{Meter, Reading};
use super::programs::Programs;
use super::tracked::{Refreshed, Tracked};
use crate::system::Reaped;

/// `stat` gives the time of waited-for children in ticks of 10 ms, and rounds both parts of it down.
const ROUNDING: Micros = Micros(20_000);

/// The largest process seen so far, mapped files included.
#[derive(Clone, Copy, Default)]
struct Largest {
    resident: Bytes,
    mapped: Bytes,
    was_mapping: bool,
}

/// What counts CPU time where no cgroup does.
pub enum Clock {
    None,
    /// To be attached at the first sample. The first such counter on a machine takes some 15 ms to open, and the
    /// command must not wait for that.
    Later,
    Running {
        before: Micros,
        threads: Vec<TaskClock>,
        machine: Option<MachineTime>,
    },
}

impl Clock {
    /// For a process that has not begun yet.
    pub fn from_the_start(pid: Pid) -> Self {
        let machine = Root::default().machine_time();
        TaskClock::attach(pid).map_or(Self::None, |clock| Self::Running {
            before: Micros(0),
            threads: vec![clock],
            machine,
        })
    }

    /// A task clock also runs while a hypervisor has taken the CPU away. The kernel tells how long that was only for the
    /// whole machine, so `without_stolen` takes off the machine's share.
    fn read(&self, without_stolen: bool) -> Option<Micros> {
        let Self::Running { before, threads, machine } = self else { return None };
        let counted = threads.iter().map(TaskClock::read).sum::<Option<Micros>>()?;
        let share = |earlier| Some(Root::default().machine_time()?.share_run_since(earlier));
        let share = machine.filter(|_| without_stolen).and_then(share).unwrap_or(1.0);
        Some(*before + Micros((counted.0 as f64 * share) as u64))
    }
}

pub struct Task {
    pub pid: Pid,
    pub exit: Option<Exit>,
    pub meter: Meter,
    clock: Clock,
    /// Parents before their children. Read in that order, a child that ends meanwhile is never counted twice.
    processes: Vec<Tracked>,
    /// Of the processes that we waited for, and as much as was seen of those that nobody did.
    ended_work: Work,
    ended_io: Option<Io>,
    has_unwaited_children: bool,
    largest: Largest,
    high_water: Option<Bytes>,
    programs: Programs,
}

impl Task {
    pub fn new(pid: Pid, cgroup: Cgroup, clock: Clock) -> Self {
        Self {
            pid,
            exit: None,
            meter: Meter::new(cgroup),
            clock,
            processes: vec![Tracked::new(pid)],
            ended_work: Work::default(),
            ended_io: None,
            has_unwaited_children: false,
            largest: Largest::default(),
            high_water: None,
            programs: Programs::default(),
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.processes.iter().map(|each| each.pid)
    }

    pub fn tracked(&mut self) -> impl Iterator<Item = &mut Tracked> {
        self.processes.iter_mut()
    }

    /// Takes in an orphan that no sample has seen.
    pub fn adopt(&mut self, pid: Pid) {
        self.processes.push(Tracked::new(pid));
    }

    pub fn signal_all(&self, signal: Signal) {
        for pid in self.pids() {
            // It may have just ended, or have become another user's.
            let _ = kill_process(pid, signal);
        }
    }

    pub fn signal_first(&self, signal: Signal) {
        if self.exit.is_none() {
            let _ = kill_process(self.pid, signal);
        }
    }

    /// Whether CPU time that no sample sees is being lost.
    pub fn depends_on_samples(&self) -> bool {
        self.has_unwaited_children && matches!(self.clock, Clock::None) && self.meter.cgroup.cpu.is_none()
    }

    pub fn lacks_clock(&self) -> bool {
        matches!(self.clock, Clock::Later)
    }

    pub fn start_clock(&mut self, root: &Root) {
        self.clock = Clock::None;
        // This one takes the wait. The threads are then all listed before any is counted, so none counts twice.
        let Some(_first) = TaskClock::attach(getpid()) else { return };
        self.scan(root);
        let threads: Vec<_> = self.pids().flat_map(|pid| root.process(pid).threads()).collect();
        let threads = threads.into_iter().filter_map(TaskClock::attach).collect();
        self.clock = Clock::Running { before: self.reading().work.cpu.total(), threads, machine: root.machine_time() };
    }

    /// Finds new processes, drops ended ones and reads the rest.
    pub fn scan(&mut self, root: &Root) {
        let mut known: HashSet<Pid> = self.pids().collect();
        let mut ignoring = HashSet::new();
        let mut queue: std::collections::VecDeque<_> = self.processes.drain(..).map(|each| (each, Bytes(0))).collect();
        while let Some((mut process, inherited)) = queue.pop_front() {
            let refreshed = process.refresh(root, inherited);
            if process.stat.ignores_children {
                ignoring.insert(Some(process.pid));
            }
            match refreshed {
                Refreshed::Gone if ignoring.contains(&process.stat.parent) => {
                    self.add_ended(process.work(), process.io)
                }
                Refreshed::Gone => {}
                Refreshed::Idle => self.processes.push(process),
                Refreshed::Ran(program) => {
                    self.note(&process, program);
                    let children = root.process(process.pid).children(process.stat.threads);
                    self.has_unwaited_children |= process.stat.ignores_children && !children.is_empty();
                    let bequest = process.bequest();
                    queue.extend(
                        children.into_iter().filter(|pid| known.insert(*pid)).map(|pid| (Tracked::new(pid), bequest)),
                    );
                    self.processes.push(process);
                }
            }
        }
    }

    fn note(&mut self, process: &Tracked, program: Program) {
        if let Some(memory) = process.memory.filter(|memory| memory.highest_resident >= self.largest.resident) {
            self.largest = Largest {
                resident: memory.highest_resident,
                mapped: process.most_mapped,
                was_mapping: process.is_mapping,
            };
        }
        self.high_water = self.high_water.max(program.peak_memory);
        self.programs.add(program);
    }

    fn add_ended(&mut self, work: Work, io: Option<Io>) {
        self.ended_work = self.ended_work + work;
        self.ended_io = io.map(|io| io + self.ended_io.unwrap_or_default()).or(self.ended_io);
    }

    /// Accounts for one of its processes that has ended as our child. `reap` waits for it.
    pub fn bury(&mut self, root: &Root, pid: Pid, reap: impl FnOnce() -> (Reaped, Option<Io>)) {
        let index = self.processes.iter().position(|each| each.pid == pid);
        let mut process = index.map_or_else(|| Tracked::new(pid), |index| self.processes.remove(index));
        let last_look = process.refresh(root, Bytes(0));
        let (reaped, io) = reap();
        self.add_ended(reaped.work, io);
        // A mark above all that were seen is that of a peak between samples. How much of it was mapped files is not
        // recorded, and is taken from the largest process that was seen.
        let is_unseen = reaped.highest_resident > self.largest.resident && !self.largest.was_mapping;
        let unseen_peak = is_unseen.then(|| reaped.highest_resident - self.largest.mapped);
        self.high_water = self.high_water.max(unseen_peak);
        if let Refreshed::Ran(program) = last_look {
            let was_childless = process.stat.children == Work::default();
            self.note(&process, Program { peak_memory: unseen_peak.filter(|_| was_childless), ..program });
        }
        if pid == self.pid && self.exit.is_none() {
            self.exit = Some(reaped.exit);
        }
    }

    /// As of the last scan.
    pub fn reading(&self) -> Reading {
        let of_process = |each: &Tracked| Reading { work: each.work(), io: each.io, ..each.reading() };
        let ended =
            Reading { work: self.ended_work, io: self.ended_io, high_water: self.high_water, ..Reading::default() };
        let mut reading = self.processes.iter().map(of_process).fold(ended, |sum, each| sum + each);
        let highest_virtual_size =
            self.processes.iter().filter_map(|each| each.memory).map(|memory| memory.highest_virtual_size).max();
        reading.virtual_size = reading.virtual_size.max(highest_virtual_size);
        let known = reading.work.cpu;
        let counted = self.counted_cpu(known);
        reading.work.cpu = counted.filter(|counted| counted.total() > known.total()).unwrap_or(known);
        let is_short = reading.work.cpu.total() - known.total() > Micros(known.total().0 / 100) + ROUNDING;
        reading.cpu_may_be_short = counted.is_none();
        reading.counts_may_be_short = counted.is_none() || is_short || self.has_unwaited_children;
        reading
    }

    /// By a counter that also covers processes that nobody waited for.
    fn counted_cpu(&self, known: CpuTime) -> Option<CpuTime> {
        self.meter.cgroup.cpu().or_else(|| {
            // A small excess may be stolen time, and proves nothing.
            let excess = self.clock.read(false)? - known.total();
            let is_real = self.has_unwaited_children || excess > Micros(known.total().0 / 20) + ROUNDING;
            Some(if is_real { CpuTime::new(self.clock.read(true)? - known.system, known.system) } else { known })
        })
    }

    pub fn programs(&self) -> impl Iterator<Item = Program> {
        self.programs.iter()
    }
}
