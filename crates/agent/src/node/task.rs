//! The processes of one of Slurm's tasks.

use std::collections::BTreeMap;

use foldhash::HashMap;
use minicbor::{Decode, Encode};
use rustix::process::Pid;
use sledger_collect::Root;
use sledger_collect::events::ThreadExit;
use sledger_model::{Bytes, Program};

use super::gauge::Gauge;
use super::member::{Effort, Member};
use crate::measure::{Programs, Reading, Tracked};

/// In the middle of its `exec`, a process has no variables yet. Some never have any.
const MOST_INTRODUCTIONS: u8 = 5;

/// Members are numbered as they are found, which puts parents before their children.
pub type MemberId = u64;

#[derive(Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Task {
    #[n(0)] pub rank: Option<u32>,
    /// The member that slurmstepd started.
    #[n(1)] pub leader: Option<MemberId>,
    #[n(2)] pub gauge: Gauge,
    #[n(3)] pub members: BTreeMap<MemberId, Member>,
    #[n(4)] ended: Effort,
    /// What parents' counts of their children show beyond the members' own: what each used as it ended, and all that
    /// ran while nothing listened.
    #[n(5)] unseen: Effort,
    /// What processes had used before they were adopted.
    #[n(6)] brought_along: Effort,
    #[n(7)] high_water: Option<Bytes>,
    #[n(8)] highest_virtual_size: Option<Bytes>,
    /// One of those that Slurm counts.
    #[n(9)] pub is_real: bool,
    /// One of its processes has been seen in the step's cgroups.
    #[n(10)] pub was_listed: bool,
    #[cbor(skip)] surge: Bytes,
    /// How often its leader's variables have been read.
    #[cbor(skip)] pub introductions: u8,
}

impl Task {
    pub fn new(rank: Option<u32>) -> Self {
        Self { rank, is_real: true, ..Self::default() }
    }
    pub fn leader(&self) -> Option<&Member> {
        self.members.get(&self.leader?).filter(|leader| !leader.is_gone)
    }

    /// Once its leader has become the user's program: learns its rank, and gives Slurm's lists of the GPUs of its step and
    /// of its job.
    pub fn introduce(&mut self, root: &Root) -> Option<[Option<String>; 2]> {
        let leader = root.process(self.leader().filter(|_| self.introductions < MOST_INTRODUCTIONS)?.pid()?);
        leader.stat().filter(|stat| !stat.is_fork)?;
        let [rank, gpus @ ..] = leader.variables(["SLURM_PROCID", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS"]);
        self.introductions = if rank.is_some() { MOST_INTRODUCTIONS } else { self.introductions + 1 };
        self.rank = self.rank.or(rank.and_then(|rank| rank.parse().ok()));
        Some(gpus)
    }

    pub fn tracked(&mut self) -> impl Iterator<Item = &mut Tracked> {
        self.members.values_mut().filter_map(|member| member.tracked.as_deref_mut())
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.members.values().filter(|member| !member.is_gone).filter_map(Member::pid)
    }

    pub fn programs(&self) -> impl Iterator<Item = Program> {
        self.members.values().filter_map(Member::program)
    }

    pub fn has_had_members(&self) -> bool {
        !self.members.is_empty() || self.highest_virtual_size.is_some()
    }

    /// What it has used so far, it did not use in this job.
    pub fn note_adoption(&mut self, root: &Root, id: MemberId) {
        let Some(member) = self.members.get_mut(&id) else { return };
        member.sample(root, |_| Bytes(0));
        let with_children = member.with_children().unwrap_or_default();
        self.unseen = self.unseen.plus(with_children.beyond(member.effort()));
        self.brought_along = self.brought_along.plus(with_children);
    }

    pub fn note_exit(&mut self, id: MemberId, exit: &ThreadExit, programs: &mut Programs) {
        let Some(member) = self.members.get_mut(&id) else { return };
        self.surge = self.surge.max(member.note_exit(exit).unwrap_or_default());
        self.highest_virtual_size = self.highest_virtual_size.max(Some(exit.highest_virtual_size));
        if !member.has_threads {
            self.retire(id, programs);
        }
    }

    fn retire(&mut self, id: MemberId, programs: &mut Programs) {
        let Some(member) = self.members.remove(&id) else { return };
        self.ended = self.ended.plus(member.effort());
        self.high_water = self.high_water.max(member.peak_memory());
        member.program().into_iter().for_each(|program| programs.add(program));
    }

    /// Returns whether any process has run. Those that were gone at the last sample are retired, and added to `retired`.
    pub fn sample(&mut self, root: &Root, programs: &mut Programs, retired: &mut Vec<Pid>) -> bool {
        let gone: Vec<_> =
            self.members.iter().filter(|(_, member)| member.is_gone).map(|(id, member)| (*id, member.pid())).collect();
        for (id, pid) in gone {
            self.retire(id, programs);
            retired.extend(pid);
        }
        let has_new = self.members.values().any(|member| member.tracked.is_none());
        let (mut bequests, mut has_run) = (HashMap::default(), false);
        for member in self.members.values_mut() {
            has_run |= member.sample(root, |parent| bequests.get(&parent).copied().unwrap_or_default());
            bequests.extend(member.tracked.iter().filter(|_| has_new).map(|tracked| (tracked.pid, tracked.bequest())));
        }
        has_run
    }

    /// No member has ended whose record may yet come, so other counts can be compared with the members'.
    pub fn is_settled(&self) -> bool {
        self.members.values().all(|member| !member.is_gone)
    }

    /// Once for each sample.
    pub fn reading(&mut self, hears_exits: bool) -> Reading {
        let (mut own, mut by_parents) = (self.ended, Effort::default());
        let mut reading =
            Reading { surge: std::mem::take(&mut self.surge), high_water: self.high_water, ..Reading::default() };
        for member in self.members.values() {
            own = own.plus(member.effort());
            reading.high_water = reading.high_water.max(member.peak_memory());
            by_parents = by_parents.plus(member.with_children().unwrap_or_default());
            if let Some(tracked) = &member.tracked {
                self.highest_virtual_size =
                    self.highest_virtual_size.max(tracked.memory.map(|memory| memory.highest_virtual_size));
                reading = reading + tracked.reading();
            }
        }
        if self.is_settled() || !hears_exits {
            self.unseen = self.unseen.or_more(by_parents.beyond(own));
        }
        let Effort { work, io } = own.plus(self.unseen).beyond(self.brought_along);
        Reading { work, io: Some(io), virtual_size: reading.virtual_size.max(self.highest_virtual_size), ..reading }
    }
}
