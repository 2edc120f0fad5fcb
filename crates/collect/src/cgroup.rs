//! Reading cgroups, and making our own: always below the one that we were started in, so that its limits keep applying.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, getpid, test_kill_process};
use sledger_model::{Bytes, CpuTime, Micros};

use crate::process::from_ticks;
use crate::{Root, numbers, read};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1,
    V2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folder {
    pub path: PathBuf,
    pub version: Version,
}

/// One group of processes. On v2 the two folders are the same.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cgroup {
    pub cpu: Option<Folder>,
    pub memory: Option<Folder>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charge {
    /// Anonymous and shared memory in RAM.
    pub needed: Bytes,
    pub swapped: Bytes,
    /// Page cache and the kernel's own memory.
    pub incidental: Bytes,
    pub current: Bytes,
    /// Absent on v2 before Linux 5.19.
    pub peak: Option<Bytes>,
}

impl Folder {
    fn number(&self, file: &str) -> Option<u64> {
        read(self.path.join(file))?.trim().parse().ok()
    }

    pub fn lists(&self, file: &str, word: &str) -> bool {
        read(self.path.join(file)).is_some_and(|list| list.split_ascii_whitespace().any(|each| each == word))
    }

    fn write(&self, file: &str, text: &str) -> Option<()> {
        fs::write(self.path.join(file), text).ok()
    }

    #[must_use]
    pub fn below(&self, name: &str) -> Self {
        Self { path: self.path.join(name), version: self.version }
    }

    /// Those directly in it.
    pub fn pids(&self) -> Vec<Pid> {
        let list = read(self.path.join("cgroup.procs")).unwrap_or_default();
        list.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)).collect()
    }

    /// Each with its name.
    pub fn children(&self) -> impl Iterator<Item = (String, Self)> + use<> {
        let version = self.version;
        subfolders(&self.path)
            .filter_map(move |path| Some((path.file_name()?.to_str()?.to_owned(), Self { path, version })))
    }

    pub fn add(&self, pid: Pid) -> Option<()> {
        self.write("cgroup.procs", &pid.to_string())
    }

    /// Whatever still runs in it or below it goes to `refuge`. Without one, a folder that is in use stays.
    fn remove(&self, refuge: Option<&Self>) {
        if fs::remove_dir(&self.path).is_ok() {
            return;
        }
        for path in subfolders(&self.path) {
            Self { path, version: self.version }.remove(refuge);
        }
        if let Some(refuge) = refuge {
            for pid in read(self.path.join("cgroup.procs")).unwrap_or_default().lines() {
                refuge.write("cgroup.procs", pid);
            }
        }
        // If it is still in use, a later run sweeps it up.
        let _ = fs::remove_dir(&self.path);
    }
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

impl Root {
    /// The cgroups that the caller is in: of v2, and of v1's `cpuacct` and `memory` controllers.
    pub fn own_cgroups(&self) -> [Option<Folder>; 3] {
        let memberships = read(self.0.join("proc/self/cgroup")).unwrap_or_default();
        let mounts = read(self.0.join("proc/self/mountinfo")).unwrap_or_default();
        let has = |list: &str, controller: &str| list.split(',').any(|each| each == controller);
        [(Version::V2, ""), (Version::V1, "cpuacct"), (Version::V1, "memory")].map(|(version, controller)| {
            let own = memberships
                .lines()
                .filter_map(|line| line.split_once(':')?.1.split_once(':'))
                .find(|(list, _)| has(list, controller))?
                .1;
            // Of mounts in one place, the last is the one that shows.
            mounts.lines().rev().find_map(|line| {
                let (mount, file_system) = line.split_once(" - ")?;
                let is_it = match version {
                    Version::V1 => {
                        file_system.starts_with("cgroup ") && has(file_system.rsplit(' ').next()?, controller)
                    }
                    Version::V2 => file_system.starts_with("cgroup2 "),
                };
                let mut fields = is_it.then(|| mount.split(' ').skip(3))?;
                let below =
                    Path::new(own).strip_prefix(fields.next()?).ok().filter(|below| !below.starts_with(".."))?;
                Some(Folder { path: self.0.join(fields.next()?.trim_start_matches('/')).join(below), version })
            })
        })
    }
}

impl Cgroup {
    pub fn folders(&self) -> impl Iterator<Item = &Folder> {
        self.cpu.iter().chain(self.memory.iter().filter(|memory| Some(*memory) != self.cpu.as_ref()))
    }

    /// Makes a group below this one. What cannot be made is absent from it.
    #[must_use]
    pub fn make_child(&self, name: &str) -> Self {
        let make = |folder: &Folder| Some(folder.below(name)).filter(|child| fs::create_dir_all(&child.path).is_ok());
        let memory = self.memory.as_ref().filter(|memory| match memory.version {
            Version::V2 => memory.write("cgroup.subtree_control", "+memory").is_some(),
            // Old kernels count a cgroup's children towards it only on request.
            Version::V1 => {
                memory.number("memory.use_hierarchy") == Some(1) || memory.write("memory.use_hierarchy", "1").is_some()
            }
        });
        Self { cpu: self.cpu.as_ref().and_then(make), memory: memory.and_then(make) }
    }

    /// Leaves what is still in use.
    pub fn remove(&self) {
        self.folders().for_each(|folder| folder.remove(None));
    }

    /// None until something has run in it.
    pub fn cpu(&self) -> Option<CpuTime> {
        let folder = self.cpu.as_ref()?;
        let (total, user, system) = match folder.version {
            Version::V1 => {
                let [user, system] = numbers(&read(folder.path.join("cpuacct.stat"))?, ["user", "system"]);
                (folder.number("cpuacct.usage")? / 1000, from_ticks(user?), from_ticks(system?))
            }
            Version::V2 => {
                let [total, user, system] =
                    numbers(&read(folder.path.join("cpu.stat"))?, ["usage_usec", "user_usec", "system_usec"]);
                (total?, Micros(user?), Micros(system?))
            }
        };
        // The total is exact. Only the split is counted in ticks.
        (total > 0).then(|| CpuTime::new(user, system).scaled_to(Micros(total)))
    }

    /// None until something has run in it.
    pub fn charge(&self) -> Option<Charge> {
        let folder = self.memory.as_ref()?;
        let (peak, current, keys) = match folder.version {
            Version::V1 => (
                "memory.max_usage_in_bytes",
                "memory.usage_in_bytes",
                ["total_rss", "total_shmem", "total_cache", "total_swap"],
            ),
            Version::V2 => ("memory.peak", "memory.current", ["anon", "shmem", "file", ""]),
        };
        // The peak first: the job runs on between these readings, and the others must cover all that went into it.
        let (peak, current) = (folder.number(peak).map(Bytes), Bytes(folder.number(current)?));
        let [anonymous, shared, cached, swapped] =
            numbers(&read(folder.path.join("memory.stat"))?, keys).map(|size| size.map(Bytes));
        let swapped = swapped.or_else(|| folder.number("memory.swap.current").map(Bytes));
        let needed = anonymous? + shared?;
        let charge = Charge {
            needed,
            // There is no figure where the kernel does not account for swap.
            swapped: swapped.unwrap_or_default(),
            incidental: (current - needed).max(cached? - shared?),
            current,
            peak,
        };
        (charge.peak.unwrap_or(charge.current).0 > 0).then_some(charge)
    }
}

/// The top of one run's cgroups. Dropping it removes them all.
pub struct Tree {
    pub top: Cgroup,
    /// Where we moved ourselves, to let v2 count memory below the cgroup that we were started in.
    lodging: Option<Folder>,
}

impl Tree {
    /// With whatever controllers we may use, which for most users is none.
    pub fn make(root: &Root) -> Self {
        let prefix = format!("sledger-{}-", root.pid_namespace().unwrap_or_default());
        let name = format!("{prefix}{}", getpid());
        let make = |own: &Folder| {
            let may_join = rustix::fs::access(own.path.join("cgroup.procs"), rustix::fs::Access::WRITE_OK).is_ok();
            may_join.then(|| sweep(own, &prefix))?;
            Some(own.below(&name)).filter(|child| fs::create_dir(&child.path).is_ok())
        };
        let [unified, cpuacct, memory] = root.own_cgroups();
        let cpu = unified.as_ref().and_then(make).or_else(|| make(cpuacct.as_ref()?));
        let mut tree = Self { top: Cgroup { cpu, memory: memory.as_ref().and_then(make) }, lodging: None };
        if let Some(own) =
            unified.filter(|own| tree.top.cpu == Some(own.below(&name)) && own.lists("cgroup.controllers", "memory"))
        {
            if !own.lists("cgroup.subtree_control", "memory") {
                tree.lodge(&own, &name);
            }
            tree.top.memory = tree.top.cpu.clone().filter(|top| top.lists("cgroup.controllers", "memory"));
        }
        tree
    }

    /// v2 counts memory below a cgroup only if no process is directly in it. If we are the only one, we can step aside.
    fn lodge(&mut self, own: &Folder, name: &str) -> Option<()> {
        (read(own.path.join("cgroup.procs"))?.trim() == getpid().to_string()).then_some(())?;
        let lodging = self.lodging.insert(own.below(&format!("{name}-self")));
        fs::create_dir(&lodging.path).ok()?;
        lodging.add(getpid())?;
        own.write("cgroup.subtree_control", "+memory")
    }
}

/// Removes what killed runs have left.
fn sweep(own: &Folder, prefix: &str) {
    for path in subfolders(&own.path) {
        let maker =
            || Pid::from_raw(path.file_name()?.to_str()?.strip_prefix(prefix)?.trim_end_matches("-self").parse().ok()?);
        if maker().is_some_and(|pid| pid == getpid() || test_kill_process(pid) == Err(rustix::io::Errno::SRCH)) {
            Folder { path, version: own.version }.remove(None);
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let parent = |folder: &Folder| Folder {
            path: folder.path.parent().unwrap_or(&folder.path).to_owned(),
            version: folder.version,
        };
        if let Some(lodging) = &self.lodging {
            self.top.folders().for_each(|top| top.remove(Some(lodging)));
            parent(lodging).write("cgroup.subtree_control", "-memory");
        }
        for folder in self.top.folders().chain(&self.lodging) {
            folder.remove(Some(&parent(folder)));
        }
    }
}
