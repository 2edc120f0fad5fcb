//! One process of a step, known from samples, from the records of its threads' exits, or from both.

use minicbor::{Decode, Encode};
use rustix::process::Pid;
use sledger_collect::Root;
use sledger_collect::events::ThreadExit;
use sledger_collect::process::{Io, Work};
use sledger_model::{Bytes, CpuTime, Micros, Program, Text};

use crate::measure::{Refreshed, Tracked};

/// What only ever rises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Effort {
    #[n(0)] pub work: Work,
    #[n(1)] pub io: Io,
}

/// The split of a total is an estimate, so the two parts are never taken from different counts.
pub fn higher(one: CpuTime, other: CpuTime) -> CpuTime {
    if other.total() > one.total() { other } else { one }
}

pub fn excess(more: CpuTime, less: CpuTime) -> CpuTime {
    CpuTime::new(more.user - less.user, more.system - less.system).scaled_to(more.total() - less.total())
}

impl Effort {
    fn join(self, other: Self, cpu: fn(CpuTime, CpuTime) -> CpuTime, count: fn(u64, u64) -> u64) -> Self {
        let (ours, theirs, size) = (self.work, other.work, |one: Bytes, other: Bytes| Bytes(count(one.0, other.0)));
        Self {
            work: Work {
                cpu: cpu(ours.cpu, theirs.cpu),
                minor_faults: count(ours.minor_faults, theirs.minor_faults),
                major_faults: count(ours.major_faults, theirs.major_faults),
            },
            io: Io {
                read: size(self.io.read, other.io.read),
                written: size(self.io.written, other.io.written),
                storage: size(self.io.storage, other.io.storage),
            },
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { work: self.work + other.work, io: self.io + other.io }
    }

    pub fn beyond(self, other: Self) -> Self {
        self.join(other, excess, u64::saturating_sub)
    }

    /// Of two counts of one thing that can each only be short.
    pub fn or_more(self, other: Self) -> Self {
        self.join(other, higher, u64::max)
    }
}

#[derive(Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Member {
    #[n(0)] pid: i32,
    /// From its first sample on.
    #[n(1)] started: Option<u64>,
    #[n(2)] name: Text,
    /// Its own, by the last sample and by its threads that have ended. Both include those threads.
    #[n(3)] sampled: Effort,
    #[n(4)] recorded: Effort,
    #[n(5)] peak_memory: Option<Bytes>,
    /// Then the end of its first thread need not be its own.
    #[n(6)] pub has_threads: bool,
    /// The last sample did not find it. Its records may still be on their way.
    #[n(7)] pub is_gone: bool,
    #[cbor(skip)] pub tracked: Option<Box<Tracked>>,
}

impl Member {
    pub fn new(pid: Pid) -> Self {
        Self { pid: pid.as_raw_pid(), ..Self::default() }
    }

    pub fn pid(&self) -> Option<Pid> {
        Pid::from_raw(self.pid)
    }

    pub fn effort(&self) -> Effort {
        self.sampled.or_more(self.recorded)
    }

    /// As of the last sample, with the descendants that it had waited for.
    pub fn with_children(&self) -> Option<Effort> {
        self.tracked.as_ref().map(|tracked| Effort { work: tracked.work(), io: tracked.io.unwrap_or_default() })
    }

    pub fn peak_memory(&self) -> Option<Bytes> {
        self.peak_memory
    }

    pub fn program(&self) -> Option<Program> {
        let cpu: Micros = self.effort().work.cpu.total();
        self.name.known().map(|name| Program { name: name.into(), processes: 1, cpu, peak_memory: self.peak_memory })
    }

    /// For one that was read from a checkpoint: whether it is still there. One that was never sampled is found anew.
    pub fn resume(&mut self, root: &Root) -> bool {
        let started = self.pid().and_then(|pid| root.process(pid).stat()).map(|stat| stat.started);
        if started.is_none() || started != self.started {
            (self.pid, self.is_gone) = (0, true);
        }
        !self.is_gone
    }

    /// Returns whether it has run or gone. `inherited` is the most memory that a child of that process was forked with.
    pub fn sample(&mut self, root: &Root, inherited: impl FnOnce(Pid) -> Bytes) -> bool {
        let Some(pid) = self.pid() else { return false };
        let process = root.process(pid);
        let parent = || process.stat().filter(|stat| stat.is_fork)?.parent;
        let inherited = self.tracked.is_none().then(parent).flatten().map(inherited).unwrap_or_default();
        let tracked = self.tracked.get_or_insert_with(|| Box::new(Tracked::new(pid)));
        let io_before = tracked.io;
        match tracked.refresh(root, inherited) {
            Refreshed::Idle => return false,
            Refreshed::Ran(program) if *self.started.get_or_insert(tracked.stat.started) == tracked.stat.started => {
                (self.name, self.peak_memory) = (program.name, self.peak_memory.max(program.peak_memory));
                self.has_threads |= tracked.stat.threads > 1;
                // A process's own file includes the children that it has waited for, which have records of their own.
                let threads = || process.counted_threads(tracked.stat.threads).into_iter();
                let of_threads = || threads().filter_map(|thread| process.thread(thread).io());
                let io = match tracked.stat.children == Work::default() {
                    true => tracked.io.unwrap_or_default(),
                    false if tracked.io.is_some() && tracked.io == io_before => self.sampled.io,
                    false => of_threads().fold(self.recorded.io, |sum, io| sum + io),
                };
                self.sampled = self.sampled.or_more(Effort { work: tracked.own_work(), io });
            }
            _ => (self.is_gone, self.tracked) = (true, None),
        }
        true
    }

    /// Returns the memory that it needed at a peak that no sample saw, if that was its own and not its parent's.
    pub fn note_exit(&mut self, exit: &ThreadExit) -> Option<Bytes> {
        self.recorded = self.recorded.plus(Effort { work: exit.work, io: exit.io });
        if exit.thread.as_raw_pid() != self.pid {
            return None;
        }
        self.name = exit.name.clone();
        let seen = self.tracked.as_deref().filter(|seen| seen.stat.is_fork == exit.is_fork);
        let highest_seen = seen.and_then(|seen| seen.memory).map(|memory| memory.highest_resident);
        let is_new = Some(exit.highest_resident) > highest_seen && !seen.is_some_and(|seen| seen.is_mapping);
        let peak = is_new.then(|| exit.highest_resident - seen.map(|seen| seen.most_mapped).unwrap_or_default());
        self.peak_memory = self.peak_memory.max(peak);
        peak.filter(|_| !exit.is_fork)
    }
}
