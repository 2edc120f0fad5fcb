//! Where Slurm's cgroups are. Each folder is watched before it is listed, so that nothing falls between the two.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use minicbor::{Decode, Encode};
use rustix::process::Pid;
use sledger_collect::Root;
use sledger_collect::cgroup::{Cgroup, Folder, Version};
use sledger_model::{StepId, Text};
use sledger_slurm::cgroup as names;

use super::changes::{Changes, Subject};

/// Slurm's own are at depth 1 or 2. A container adds some.
const DEEPEST_BASE: usize = 6;
const DEEPEST_WATCHED: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Counts {
    Cpu,
    Memory,
    Both,
    Nothing,
}

/// Those of v1 that one or another of Slurm's plugins uses.
const HIERARCHIES: [(&str, Counts); 5] = [
    ("freezer", Counts::Nothing),
    ("cpuacct", Counts::Cpu),
    ("memory", Counts::Memory),
    ("cpuset", Counts::Nothing),
    ("devices", Counts::Nothing),
];

/// A job, a step or a task, in each hierarchy that has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Folders(Vec<(Counts, Folder)>);

impl Folders {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn cgroup(&self) -> Cgroup {
        let find = |wanted| {
            // Where v2 has not been told to count memory, there is only CPU time.
            let does = |(counts, folder): &&(Counts, Folder)| match counts {
                Counts::Both => wanted == Counts::Cpu || folder.path.join("memory.stat").exists(),
                _ => *counts == wanted,
            };
            self.0.iter().find(does).map(|(_, folder)| folder.clone())
        };
        Cgroup { cpu: find(Counts::Cpu), memory: find(Counts::Memory) }
    }

    /// A folder that is made again under its old name has a new one.
    pub fn inodes(&self) -> Vec<u64> {
        self.0.iter().filter_map(|(_, folder)| Some(folder.path.metadata().ok()?.ino())).collect()
    }

    pub fn watch(&self, changes: &mut Changes, subject: &Subject) {
        self.0.iter().for_each(|(_, folder)| changes.watch(&folder.path, subject));
    }

    fn pids(&self) -> impl Iterator<Item = Pid> {
        self.0.iter().flat_map(|(_, folder)| folder.pids())
    }

    fn children<K: Ord>(&self, name_of: impl Fn(&str) -> Option<K>) -> BTreeMap<K, Self> {
        let mut children = BTreeMap::<K, Self>::new();
        for (counts, folder) in &self.0 {
            for (key, child) in folder.children().filter_map(|(name, child)| Some((name_of(&name)?, child))) {
                children.entry(key).or_default().0.push((*counts, child));
            }
        }
        children
    }

    /// Of a job.
    pub fn steps(&self) -> BTreeMap<StepId, Self> {
        self.children(names::step)
    }

    /// Of a step, in a job with these folders.
    pub fn list(&self, job: &Self, changes: &mut Changes, subject: &Subject) -> Listing {
        self.watch(changes, subject);
        // v2 keeps slurmstepd apart from the work.
        let below = |name| {
            let of_v2 = self.0.iter().filter(|(_, folder)| folder.version == Version::V2);
            Self(of_v2.map(|(counts, folder)| (*counts, folder.below(name))).collect())
        };
        let (mut work, daemon) = (below("user"), below("slurm"));
        [&work, &daemon].into_iter().for_each(|folders| folders.watch(changes, subject));
        work.0.extend(self.0.iter().filter(|(_, folder)| folder.version == Version::V1).cloned());
        let mut listing =
            Listing { daemons: if daemon.is_empty() { job.clone() } else { daemon }, ..Listing::default() };
        for (rank, task) in work.children(|name| Some(names::task(name))) {
            task.watch(changes, subject);
            listing.processes.extend(task.pids_below().map(|pid| (pid, rank)));
            listing.tasks.extend(rank.map(|rank| (rank, task)));
        }
        listing.processes.extend(work.pids().map(|pid| (pid, None)));
        // Those with a rank stay, and parents mostly come before their children.
        listing.processes.sort_by_key(|(pid, rank)| (pid.as_raw_pid(), rank.is_none()));
        listing.processes.dedup_by_key(|(pid, _)| *pid);
        Listing { work, ..listing }
    }

    /// A container runtime may make cgroups of its own in a task's.
    fn pids_below(&self) -> impl Iterator<Item = Pid> {
        let mut waiting: Vec<_> = self.0.iter().map(|(_, folder)| folder.clone()).collect();
        let each_folder = std::iter::from_fn(move || {
            let folder = waiting.pop()?;
            waiting.extend(folder.children().map(|(_, child)| child));
            Some(folder.pids())
        });
        each_folder.flatten()
    }
}

/// What a step's folders hold at one moment.
#[derive(Debug, Default)]
pub struct Listing {
    pub work: Folders,
    pub tasks: BTreeMap<u32, Folders>,
    /// Each with its task's rank, if it is in a task's folder.
    pub processes: Vec<(Pid, Option<u32>)>,
    daemons: Folders,
}

impl Listing {
    /// The step's slurmstepd may be among them.
    pub fn daemons(&self) -> impl Iterator<Item = Pid> {
        self.daemons.pids()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[rustfmt::skip]
pub struct JobName {
    /// Empty unless the host may run several slurmd.
    #[n(0)] pub node: Text,
    #[n(1)] pub folder: Text,
}

/// The folders in which each slurmd keeps its jobs.
#[derive(Default)]
pub struct Bases {
    pub version: Option<Version>,
    found: Vec<(Text, Counts, Folder)>,
}

impl Bases {
    pub fn find(root: &Root, changes: &mut Changes) -> Self {
        let top = Folder { path: root.0.join("sys/fs/cgroup"), version: Version::V1 };
        let mut tops: Vec<_> = HIERARCHIES.iter().map(|(name, counts)| (*counts, top.below(name))).collect();
        tops.retain(|(_, folder)| folder.path.is_dir());
        if tops.is_empty() && top.path.is_dir() {
            tops.push((Counts::Both, Folder { version: Version::V2, ..top }));
        }
        let mut bases = Self { version: tops.first().map(|(_, folder)| folder.version), found: Vec::new() };
        tops.into_iter().for_each(|(counts, folder)| bases.search(counts, &folder, 0, changes));
        bases
    }

    fn search(&mut self, counts: Counts, folder: &Folder, depth: usize, changes: &mut Changes) {
        let is_v2 = folder.version == Version::V2;
        if depth <= DEEPEST_WATCHED {
            changes.watch(&folder.path, &Subject::Bases);
        }
        // A user's own part of the tree is theirs to name, and so to forge a job in.
        let is_roots = |child: &Folder| {
            child.path.metadata().is_ok_and(|made| [0, rustix::process::geteuid().as_raw()].contains(&made.uid()))
        };
        for (name, child) in folder.children().filter(|(_, child)| is_roots(child)) {
            match names::node_of_base(&name, is_v2) {
                Some(node) => self.found.push((node.into(), counts, child)),
                None if depth + 1 < DEEPEST_BASE => self.search(counts, &child, depth + 1, changes),
                None => {}
            }
        }
    }

    pub fn jobs(&self, changes: &mut Changes) -> BTreeMap<JobName, Folders> {
        let mut jobs = BTreeMap::<_, Folders>::new();
        for (node, counts, base) in &self.found {
            let mut parents = vec![base.clone()];
            while let Some(parent) = parents.pop() {
                changes.watch(&parent.path, &Subject::Jobs);
                for (name, child) in parent.children() {
                    if name.starts_with("uid_") {
                        parents.push(child);
                    } else if names::job(&name).is_some() {
                        jobs.entry(JobName { node: node.clone(), folder: name.into() })
                            .or_default()
                            .0
                            .push((*counts, child));
                    }
                }
            }
        }
        jobs
    }
}
