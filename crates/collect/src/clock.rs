//! Counters of CPU time that need no file.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::time::Duration;

use perf_event_open_sys::bindings;
use rustix::process::Pid;
use sledger_model::Micros;

/// The CPU time of a process's own threads, to the nanosecond. Any user may ask. None if it is gone.
pub fn process_cpu(pid: Pid) -> Option<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: each call only writes to the variable that it is given.
    let found = unsafe {
        libc::clock_getcpuclockid(pid.as_raw_pid(), &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    found.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// Counts the time that a thread and all it later starts spend on a CPU, whether or not anyone waits for them.
pub struct TaskClock(File);

impl TaskClock {
    /// None where `perf_event_paranoid` or a container forbids it.
    pub fn attach(pid: Pid) -> Option<Self> {
        let mut attributes = bindings::perf_event_attr {
            type_: bindings::PERF_TYPE_SOFTWARE,
            size: size_of::<bindings::perf_event_attr>() as u32,
            config: bindings::PERF_COUNT_SW_TASK_CLOCK.into(),
            ..Default::default()
        };
        attributes.set_inherit(1);
        // Ordinary users must ask for this. The task clock counts time in the kernel all the same.
        attributes.set_exclude_kernel(1);
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attributes` is initialised and states its own size.
        let descriptor =
            unsafe { perf_event_open_sys::perf_event_open(&raw mut attributes, pid.as_raw_pid(), -1, -1, flags) };
        // SAFETY: the descriptor is new, and nothing else owns it.
        (descriptor >= 0).then(|| Self(unsafe { File::from_raw_fd(descriptor) }))
    }

    pub fn read(&self) -> Option<Micros> {
        let mut nanoseconds = [0; 8];
        (&self.0).read_exact(&mut nanoseconds).ok()?;
        Some(Micros(u64::from_ne_bytes(nanoseconds) / 1000))
    }
}
