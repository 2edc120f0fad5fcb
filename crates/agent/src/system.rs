//! The system calls that supervising needs, with all the unsafe code: signals as a file, forking, and waiting.
//!
//! Forking is sound here because neither `run` nor the agent's sampler ever starts a thread.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, setrlimit};
use sledger_collect::process::Work;
use sledger_model::{Bytes, CpuTime, Exit, Micros, Seconds};

/// sstat sends it to `run`. Any other process ignores it.
pub const NEWS_WANTED: Signal = Signal::URG;

/// Those that would end us, and news of children. `XFSZ` is held so that a full quota is an error, not our death.
const HELD: [Signal; 10] = [
    NEWS_WANTED,
    Signal::CHILD,
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::XFSZ,
];

fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    /// None if the kernel sent it, as it does for a terminal.
    pub sender_uid: Option<u32>,
}

impl Received {
    /// A terminal signals the whole foreground group itself, except that it tells only a session's leader of a hang-up.
    pub fn needs_forwarding(&self) -> bool {
        let leads_session = || rustix::process::getsid(None) == Ok(rustix::process::getpid());
        self.sender_uid.is_some() || self.signal == Signal::ALARM || (self.signal == Signal::HUP && leads_session())
    }

    pub fn asks_to_end(&self) -> bool {
        [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM].contains(&self.signal)
    }
}

/// Signals that wait to be read instead of interrupting.
pub struct Signals {
    file: File,
    earlier_mask: libc::sigset_t,
}

impl Signals {
    pub fn hold() -> io::Result<Self> {
        let (mut wanted, mut earlier_mask) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
        // SAFETY: `sigemptyset` initialises `wanted` before any other use, and zeros are a valid signal set. The
        // descriptor is new, and nothing else owns it.
        unsafe {
            libc::sigemptyset(wanted.as_mut_ptr());
            // What our caller ignores, as nohup does, stays ignored. But children would then vanish unmeasured.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            for signal in HELD {
                let mut action = MaybeUninit::<libc::sigaction>::zeroed();
                libc::sigaction(signal.as_raw(), std::ptr::null(), action.as_mut_ptr());
                if action.assume_init().sa_sigaction != libc::SIG_IGN {
                    libc::sigaddset(wanted.as_mut_ptr(), signal.as_raw());
                }
            }
            let descriptor = check(libc::signalfd(-1, wanted.as_ptr(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK).into())?;
            libc::sigprocmask(libc::SIG_BLOCK, wanted.as_ptr(), earlier_mask.as_mut_ptr());
            Ok(Self { file: File::from_raw_fd(descriptor as i32), earlier_mask: earlier_mask.assume_init() })
        }
    }

    /// Lets signals through as they were before.
    pub fn release(&self) {
        // SAFETY: the mask is one that the kernel gave us.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &raw const self.earlier_mask, std::ptr::null_mut()) };
    }

    /// Those that have arrived, other than news of children and of our own files. Does not wait.
    pub fn take(&self) -> Vec<Received> {
        let read = || {
            let mut bytes = [0; size_of::<libc::signalfd_siginfo>()];
            (&self.file).read_exact(&mut bytes).ok()?;
            // SAFETY: the kernel wrote a whole `signalfd_siginfo`, which is all integers.
            let info = unsafe { bytes.as_ptr().cast::<libc::signalfd_siginfo>().read_unaligned() };
            Some(Received {
                signal: Signal::from_named_raw(info.ssi_signo as i32)?,
                sender_uid: (info.ssi_code <= 0).then_some(info.ssi_uid),
            })
        };
        std::iter::from_fn(read).filter(|received| ![Signal::CHILD, Signal::XFSZ].contains(&received.signal)).collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Waits until one of `sources` can be read or `deadline` comes, and tells which can.
pub fn wait_for<'a>(sources: impl IntoIterator<Item = BorrowedFd<'a>>, deadline: Instant) -> Vec<bool> {
    let mut sources: Vec<_> =
        sources.into_iter().map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
    // If it is interrupted, nothing is ready and the caller comes back.
    let _ = poll(&mut sources, deadline.saturating_duration_since(Instant::now()).try_into().ok().as_ref());
    sources.iter().map(|source| !source.revents().is_empty()).collect()
}

/// Each task's streams and CPU counter, and each waiting srun, hold descriptors.
pub fn allow_many_files() {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}

/// The child's pid, or None in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: this process has one thread, so the child finds no lock held.
    check(unsafe { libc::fork() }.into()).map(|pid| Pid::from_raw(pid as i32))
}

/// Like [`fork`], but the child is born in a v2 cgroup. Moving it there afterwards stalls for some 10 ms.
pub fn fork_into(cgroup: &File) -> io::Result<Option<Pid>> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    // `struct clone_args` of clone3(2): flags first, the exit signal fifth, the cgroup last.
    let arguments: [u64; 11] =
        [CLONE_INTO_CGROUP, 0, 0, 0, libc::SIGCHLD as u64, 0, 0, 0, 0, 0, cgroup.as_raw_fd() as u64];
    // SAFETY: with no stack and no sharing flags this is a fork, and this process has one thread.
    check(unsafe { libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)) })
        .map(|pid| Pid::from_raw(pid as i32))
}

/// For a forked child that neither calls `exec` nor returns. It must not keep a job's pipes open, or write to them.
pub fn close_all_but(kept: BorrowedFd) -> io::Result<()> {
    let number = |entry: std::fs::DirEntry| entry.file_name().to_str()?.parse::<i32>().ok();
    let open: Vec<_> = std::fs::read_dir("/proc/self/fd")?.flatten().filter_map(number).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor != kept.as_raw_fd()) {
        // SAFETY: what owns it is never used or dropped again.
        unsafe { libc::close(descriptor) };
    }
    // These take the numbers of the standard streams, for a library that prints.
    (0..3).try_for_each(|_| File::options().read(true).write(true).open("/dev/null").map(std::mem::forget))
}

/// Ends a forked child without running what belongs to its parent.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` touches no memory.
    unsafe { libc::_exit(status.into()) }
}

/// A child that has ended, left unreaped so that /proc still shows it.
pub fn ended_child() -> Option<Pid> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: `waitid` only writes to `info`, and leaves the pid zero if no child has ended.
    unsafe {
        libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL);
        Pid::from_raw(info.assume_init().si_pid())
    }
}

/// What a child and the descendants that it waited for used.
pub struct Reaped {
    pub exit: Exit,
    pub work: Work,
    /// Of the largest of them, mapped files included.
    pub highest_resident: Bytes,
}

pub fn reap(pid: Pid) -> Reaped {
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: `wait4` only writes to these two, and zeros are a valid `rusage`.
    let usage = unsafe {
        libc::wait4(pid.as_raw_pid(), &raw mut status, libc::__WALL, usage.as_mut_ptr());
        usage.assume_init()
    };
    let time = |time: libc::timeval| Seconds(time.tv_sec as u64).micros() + Micros(time.tv_usec as u64);
    Reaped {
        exit: sledger_slurm::state::exit_from_status(status as u32),
        work: Work {
            cpu: CpuTime::new(time(usage.ru_utime), time(usage.ru_stime)),
            minor_faults: usage.ru_minflt as u64,
            major_faults: usage.ru_majflt as u64,
        },
        highest_resident: Bytes::from_kib(usage.ru_maxrss as u64),
    }
}
