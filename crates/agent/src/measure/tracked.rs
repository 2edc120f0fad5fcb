//! One process, followed from sample to sample.

use std::time::Duration;

use rustix::process::Pid;
use sledger_collect::process::{Io, Memory, Stat, Work};
use sledger_collect::{Root, clock};
use sledger_model::{Bytes, Micros, Program};

use super::Reading;

/// Growth below this is a program's code being paged in.
const MAPPED_DATA: Bytes = Bytes(16 << 20);

/// A process that ran for less than this, as on a busy machine, has not shown that it stopped doing something.
const BARELY: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub struct Tracked {
    pub pid: Pid,
    pub stat: Stat,
    cpu: Duration,
    pub io: Option<Io>,
    pub memory: Option<Memory>,
    /// What of its needed memory counts towards a sum, in which pages shared with others must stand once.
    pub portion: Bytes,
    previous_portion: Bytes,
    /// By how much its needed memory had been higher than now, if it set a record since the sample before.
    overshoot: Option<Bytes>,
    pub most_mapped: Bytes,
    /// It was last seen growing by mapping files, so any further growth is put down to that.
    pub is_mapping: bool,
}

pub enum Refreshed {
    Gone,
    Idle,
    /// With what to add to its program's figures.
    Ran(Program),
}

impl Tracked {
    pub fn new(pid: Pid) -> Self {
        Self {
            pid,
            stat: Stat::default(),
            cpu: Duration::ZERO,
            io: None,
            memory: None,
            portion: Bytes(0),
            previous_portion: Bytes(0),
            overshoot: None,
            most_mapped: Bytes(0),
            is_mapping: false,
        }
    }

    /// `inherited` is the most that it can have been forked with.
    pub fn refresh(&mut self, root: &Root, inherited: Bytes) -> Refreshed {
        (self.previous_portion, self.overshoot) = (self.portion, None);
        let is_new = self.stat.threads == 0;
        let Some(cpu) = clock::process_cpu(self.pid) else { return Refreshed::Gone };
        // A process that has not run has not forked, grown or read either, and finding that out opens no file.
        if cpu == self.cpu && !is_new {
            return Refreshed::Idle;
        }
        let process = root.process(self.pid);
        let Some(stat) = process.stat().filter(|stat| is_new || stat.started == self.stat.started) else {
            return Refreshed::Gone;
        };
        if self.stat.is_fork && !stat.is_fork {
            (self.memory, self.portion, self.most_mapped) = (None, Bytes(0), Bytes(0));
        }
        let inherited = if stat.is_fork { inherited } else { Bytes(0) };
        let is_new_program = stat.name != self.stat.name;
        let used = cpu.saturating_sub(self.cpu);
        (self.stat, self.cpu) = (stat, cpu);
        self.io = process.io().or(self.io);
        let peak_memory = self.note_memory(process.memory(), inherited, used);
        Refreshed::Ran(Program {
            name: self.stat.name.clone(),
            processes: is_new_program.into(),
            cpu: used.into(),
            peak_memory,
        })
    }

    /// Returns the most that it is known to have needed since the sample before.
    fn note_memory(&mut self, memory: Option<Memory>, inherited: Bytes, ran: Duration) -> Option<Bytes> {
        let Some(now) = memory else {
            self.portion = Bytes(0);
            self.memory =
                self.memory.map(|last| Memory { highest_resident: last.highest_resident, ..Memory::default() });
            return None;
        };
        let before = self.memory.replace(now).unwrap_or(Memory { anonymous: inherited, ..Memory::default() });
        // New anonymous pages are its alone. Whether shared memory is, only `Sharing` can tell.
        self.portion = (self.portion + now.anonymous - before.anonymous).min(now.needed());
        self.most_mapped = self.most_mapped.max(now.file);
        let (mapped, grown) = (now.file - before.file, now.needed() - before.needed());
        let goes_on_mapping = self.is_mapping && (mapped.0 > 0 || ran < BARELY);
        self.is_mapping = mapped >= grown && (mapped > MAPPED_DATA || goes_on_mapping);
        if now.highest_resident != before.highest_resident {
            self.overshoot = Some(now.highest_resident - self.most_mapped - now.needed());
        }
        Some(now.needed() + self.overshoot.unwrap_or_default())
    }

    pub fn needed(&self) -> Bytes {
        self.memory.map(|memory| memory.needed()).unwrap_or_default()
    }

    /// What it held all the way from the sample before to this one.
    pub fn steady(&self) -> Bytes {
        self.portion.min(self.previous_portion)
    }

    /// How far above that it rose in between, if it is known to have.
    pub fn surge(&self) -> Bytes {
        self.overshoot.map(|overshoot| self.portion + overshoot - self.steady()).unwrap_or_default()
    }

    pub fn own_work(&self) -> Work {
        Work { cpu: self.stat.own.cpu.scaled_to(Micros::from(self.cpu)), ..self.stat.own }
    }

    /// Its own and that of the descendants that it waited for.
    pub fn work(&self) -> Work {
        self.own_work() + self.stat.children
    }

    /// As it stands, without what it has used so far.
    pub fn reading(&self) -> Reading {
        Reading {
            memory: self.portion,
            largest_process: self.needed(),
            steady: self.steady(),
            surge: self.surge(),
            virtual_size: self.memory.map(|memory| memory.virtual_size),
            ..Reading::default()
        }
    }

    /// The most memory that a child can have been forked with.
    pub fn bequest(&self) -> Bytes {
        self.memory.map(|memory| memory.highest_resident.max(memory.anonymous)).unwrap_or_default()
    }
}
