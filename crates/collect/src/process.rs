//! One process, from its folder in /proc.

use std::ops::{Add, Sub};
use std::path::{Path, PathBuf};

use minicbor::{Decode, Encode};
use rustix::process::{Pid, Signal};
use sledger_model::{Bytes, CpuTime, Micros, Text};

use crate::{Root, numbers, read};

/// In `stat`'s flags: it has forked, and not yet replaced the memory that it shares with its parent.
const FORKED_WITHOUT_EXEC: u64 = 0x40;
const EXITING: u64 = 0x4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Work {
    #[n(0)] pub cpu: CpuTime,
    #[n(1)] pub minor_faults: u64,
    #[n(2)] pub major_faults: u64,
}

impl Add for Work {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            cpu: self.cpu + other.cpu,
            minor_faults: self.minor_faults + other.minor_faults,
            major_faults: self.major_faults + other.major_faults,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub name: Text,
    pub is_zombie: bool,
    /// Its last thread has begun to exit, which can take a while.
    pub is_exiting: bool,
    pub parent: Option<Pid>,
    pub session: Option<Pid>,
    pub is_fork: bool,
    /// Its children then vanish as they end, and what they used is added to nobody's count.
    pub ignores_children: bool,
    pub threads: u64,
    /// In clock ticks since boot. With the pid, it tells a process from any other.
    pub started: u64,
    pub own: Work,
    /// Of the descendants that were waited for.
    pub children: Work,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// In RAM or swapped out.
    pub anonymous: Bytes,
    pub shared: Bytes,
    /// Mapped files, which the kernel can drop and read again.
    pub file: Bytes,
    /// The most that was ever in RAM, of all three.
    pub highest_resident: Bytes,
    pub virtual_size: Bytes,
    pub highest_virtual_size: Bytes,
}

impl Memory {
    pub fn needed(&self) -> Bytes {
        self.anonymous + self.shared
    }
}

/// Includes the descendants that were waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Io {
    #[n(0)] pub read: Bytes,
    #[n(1)] pub written: Bytes,
    /// Fetched from storage or dirtied for it: the most that the page cache can have grown by.
    #[n(2)] pub storage: Bytes,
}

impl Add for Io {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            read: self.read + other.read,
            written: self.written + other.written,
            storage: self.storage + other.storage,
        }
    }
}

impl Sub for Io {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self {
            read: self.read - other.read,
            written: self.written - other.written,
            storage: self.storage - other.storage,
        }
    }
}

pub fn from_ticks(ticks: u64) -> Micros {
    Micros(ticks.saturating_mul(1_000_000) / rustix::param::clock_ticks_per_second())
}

/// Each reading is None once the process is gone.
pub struct Process {
    folder: PathBuf,
    pid: Pid,
}

impl Root {
    pub fn process(&self, pid: Pid) -> Process {
        Process { folder: self.0.join(format!("proc/{pid}")), pid }
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> + use<> {
        numbered_entries(&self.0.join("proc"))
    }

    /// Changes at each start of the machine.
    pub fn boot_id(&self) -> Option<Text> {
        read(self.0.join("proc/sys/kernel/random/boot_id")).map(|id| id.trim().into())
    }

    /// Pids mean the same to processes for which this is the same.
    pub fn pid_namespace(&self) -> Option<u64> {
        rustix::fs::stat(self.0.join("proc/self/ns/pid")).ok().map(|namespace| namespace.st_ino)
    }
}

impl Process {
    pub fn stat(&self) -> Option<Stat> {
        let text = read(self.folder.join("stat"))?;
        // The name may itself hold brackets and spaces.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let pid = |number| Pid::from_raw(field(number)?.try_into().ok()?);
        let work = |minor, major, user, system| {
            let cpu = CpuTime::new(from_ticks(field(user)?), from_ticks(field(system)?));
            Some(Work { cpu, minor_faults: field(minor)?, major_faults: field(major)? })
        };
        Some(Stat {
            name: name.into(),
            is_zombie: matches!(fields[0], "Z" | "X") && field(20)? <= 1,
            is_exiting: field(9)? & EXITING != 0 && field(20)? <= 1,
            parent: pid(4),
            session: pid(6),
            is_fork: field(9)? & FORKED_WITHOUT_EXEC != 0,
            ignores_children: field(33)? >> (Signal::CHILD.as_raw() - 1) & 1 != 0,
            threads: field(20)?,
            started: field(22)?,
            own: work(10, 12, 14, 15)?,
            children: work(11, 13, 16, 17)?,
        })
    }

    /// Also None once it has begun to exit.
    pub fn memory(&self) -> Option<Memory> {
        let text = read(self.folder.join("status"))?;
        let sizes = numbers(&text, ["RssAnon", "VmSwap", "RssShmem", "RssFile", "VmHWM", "VmSize", "VmPeak"]);
        let [anonymous, swapped, shared, file, highest_resident, size, highest_size] =
            sizes.map(|kib| kib.map(Bytes::from_kib));
        Some(Memory {
            anonymous: anonymous? + swapped?,
            shared: shared?,
            file: file?,
            highest_resident: highest_resident?,
            virtual_size: size?,
            highest_virtual_size: highest_size?,
        })
    }

    /// Anonymous and shared memory, each page divided among those who map it. The kernel walks every page for this.
    pub fn proportional_memory(&self) -> Option<Bytes> {
        let text = read(self.folder.join("smaps_rollup"))?;
        // Before Linux 5.3 there is only the sum, with mapped files.
        let [all, files, swapped] = numbers(&text, ["Pss", "Pss_File", "SwapPss"]).map(|kib| kib.map(Bytes::from_kib));
        Some(all? + swapped? - files.or_else(|| Some(self.memory()?.file))?)
    }

    pub fn io(&self) -> Option<Io> {
        self.io_and_length().map(|(io, _)| io)
    }

    fn io_and_length(&self) -> Option<(Io, Bytes)> {
        let text = read(self.folder.join("io"))?;
        let [read, written, fetched, dirtied] =
            numbers(&text, ["rchar", "wchar", "read_bytes", "write_bytes"]).map(|count| count.map(Bytes));
        Some((Io { read: read?, written: written?, storage: fetched? + dirtied? }, Bytes(text.len() as u64)))
    }

    /// What waiting for a child adds to the caller's own I/O. A dead child's file is root's alone to read.
    pub fn io_gained<T>(&self, wait: impl FnOnce() -> T) -> (T, Option<Io>) {
        let before = self.io_and_length();
        let result = wait();
        let gained = self
            .io()
            .zip(before)
            .map(|(after, (before, length))| after - before - Io { read: length, ..Io::default() });
        (result, gained)
    }

    pub fn threads(&self) -> Vec<Pid> {
        numbered_entries(&self.folder.join("task")).collect()
    }

    /// The same where their number is known, so that one alone needs no listing.
    pub fn counted_threads(&self, count: u64) -> Vec<Pid> {
        if count == 1 { vec![self.pid] } else { self.threads() }
    }

    /// Its I/O is its own alone.
    pub fn thread(&self, thread: Pid) -> Self {
        Self { folder: self.folder.join(format!("task/{thread}")), pid: thread }
    }

    pub fn name(&self) -> Option<Text> {
        read(self.folder.join("comm")).map(|name| name.trim_end().into())
    }

    /// Its first argument, which a daemon may rewrite to say what it is doing.
    pub fn title(&self) -> Option<String> {
        read(self.folder.join("cmdline"))?.split('\0').next().map(str::to_owned)
    }

    /// Each thread has its own.
    pub fn children(&self, thread_count: u64) -> Vec<Pid> {
        let threads = self.counted_threads(thread_count);
        let lists: String =
            threads.iter().filter_map(|thread| read(self.folder.join(format!("task/{thread}/children")))).collect();
        lists.split_ascii_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }

    /// From the environment that it was started with.
    pub fn variables<const N: usize>(&self, names: [&str; N]) -> [Option<String>; N] {
        let environment = read(self.folder.join("environ")).unwrap_or_default();
        names.map(|name| {
            environment.split('\0').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        })
    }
}

fn numbered_entries(folder: &Path) -> impl Iterator<Item = Pid> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// The CPU time of the whole machine since it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MachineTime {
    pub busy: Micros,
    /// While a CPU had work, and a hypervisor had given it to another guest.
    pub stolen: Micros,
}

impl MachineTime {
    /// The share of the time that the machine's tasks have spent on a CPU since `earlier` in which they really ran.
    pub fn share_run_since(self, earlier: Self) -> f64 {
        let busy = self.busy - earlier.busy;
        busy.share_of(busy + (self.stolen - earlier.stolen)).unwrap_or(1.0)
    }
}

impl Root {
    pub fn machine_time(&self) -> Option<MachineTime> {
        let text = read(self.0.join("proc/stat"))?;
        let mut columns = text.split_ascii_whitespace().skip(1).map(|count| count.parse().ok().map(from_ticks));
        let [user, nice, system, _idle, _waiting, hard, soft, stolen] = std::array::from_fn(|_| columns.next()?);
        Some(MachineTime { busy: user? + nice? + system? + hard? + soft?, stolen: stolen? })
    }
}
