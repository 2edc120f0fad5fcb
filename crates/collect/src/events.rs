//! Every fork on the machine, from the proc connector, and what each thread had used when it ended, from taskstats.
//! Both need root, in the machine's own pid and network namespaces.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::net::netlink::{CONNECTOR, GENERIC};
use rustix::process::Pid;
use sledger_model::{Bytes, CpuTime, Micros, Text};

use crate::netlink::{self, Socket, attributes, bytes_at};
use crate::process::{Io, Work};

// From linux/connector.h and linux/cn_proc.h.
const PROCESS_EVENTS: u32 = 1;
const LISTEN: u32 = 1;
const CONNECTOR_HEADER: usize = 20;
const FORK: u32 = 1;

// From linux/genetlink.h and linux/taskstats.h.
const CONTROLLER: u16 = 16;
const GET_FAMILY: u8 = 3;
const FAMILY_ID: u16 = 1;
const FAMILY_NAME: u16 = 2;
const GET: u8 = 1;
const REGISTER_CPUS: u16 = 3;
const THREAD_ID: u16 = 1;
const STATISTICS: u16 = 3;
const OF_ONE_THREAD: u16 = 4;
const FORKED_WITHOUT_EXEC: u8 = 1;

/// `PROC_PID_INIT_INO`: the namespace whose pids the kernel and its drivers give.
pub const HOST_PIDS: u64 = 0xEFFF_FFFC;

/// A new process or, if `thread` is another number, a new thread of `process`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fork {
    pub parent: Pid,
    pub process: Pid,
    pub thread: Pid,
}

/// The work and I/O are the thread's own, without any children's. The rest is its process's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadExit {
    pub thread: Pid,
    pub name: Text,
    pub is_fork: bool,
    pub work: Work,
    /// Rounded down to KiB.
    pub io: Io,
    /// Mapped files included.
    pub highest_resident: Bytes,
    pub highest_virtual_size: Bytes,
}

#[derive(Debug, Default)]
pub struct News {
    /// In order, and with the fork of each of `exits` unless that came earlier.
    pub forks: Vec<Fork>,
    pub exits: Vec<ThreadExit>,
    pub has_gaps: bool,
}

fn pid_at(bytes: &[u8], offset: usize) -> Option<Pid> {
    Pid::from_raw(Some(i32::from_ne_bytes(bytes_at(bytes, offset)?)).filter(|pid| *pid > 0)?)
}

fn fork(message: &[u8]) -> Option<Fork> {
    let event = message.get(CONNECTOR_HEADER..).filter(|event| bytes_at(event, 0) == Some(FORK.to_ne_bytes()))?;
    Some(Fork { parent: pid_at(event, 20)?, thread: pid_at(event, 24)?, process: pid_at(event, 28)? })
}

/// The offsets are those of `struct taskstats`. None if the thread's id is not where it belongs.
fn thread_exit(message: &[u8]) -> Option<ThreadExit> {
    let find = |within, wanted| attributes(within).find(|(kind, _)| *kind == wanted).map(|(_, content)| content);
    let of_thread = find(message.get(4..)?, OF_ONE_THREAD)?;
    let (thread, record) = (pid_at(find(of_thread, THREAD_ID)?, 0)?, find(of_thread, STATISTICS)?);
    // Version 15 alone, of Linux 6.14, has six more numbers near the start.
    let rest = record.get(if bytes_at(record, 0) == Some(15u16.to_ne_bytes()) { 48 } else { 0 }..)?;
    let number = |offset| bytes_at(rest, offset).map(u64::from_ne_bytes);
    // User and system time are counted in ticks. The scheduler's own count is finer, where the kernel gives it.
    let (by_ticks, scheduled) = (CpuTime::new(Micros(number(152)?), Micros(number(160)?)), Micros(number(72)? / 1000));
    let name = bytes_at::<32>(rest, 80).filter(|_| pid_at(rest, 128) == Some(thread))?;
    Some(ThreadExit {
        thread,
        name: String::from_utf8_lossy(name.split(|byte| *byte == 0).next()?).into(),
        is_fork: record.get(8)? & FORKED_WITHOUT_EXEC != 0,
        work: Work {
            cpu: if scheduled.0 > 0 { by_ticks.scaled_to(scheduled) } else { by_ticks },
            minor_faults: number(168)?,
            major_faults: number(176)?,
        },
        io: Io {
            read: Bytes(number(216)?),
            written: Bytes(number(224)?),
            storage: Bytes(number(248)?) + Bytes(number(256)?),
        },
        highest_resident: Bytes::from_kib(number(200)?),
        highest_virtual_size: Bytes::from_kib(number(208)?),
    })
}

pub struct Events {
    forks: Socket,
    exits: Socket,
}

impl Events {
    pub fn listen() -> io::Result<Self> {
        if crate::Root::default().pid_namespace() != Some(HOST_PIDS) {
            return Err(io::Error::other("this is not the machine's own pid namespace"));
        }
        let exits = Socket::open(GENERIC, 0)?;
        let family = exits.command(CONTROLLER, GET_FAMILY, FAMILY_NAME, "TASKSTATS")?;
        let id = attributes(&family).find(|(kind, _)| *kind == FAMILY_ID).and_then(|(_, id)| bytes_at(id, 0));
        let cpus = std::fs::read_to_string("/sys/devices/system/cpu/possible")?;
        exits.command(u16::from_ne_bytes(id.ok_or(io::ErrorKind::Unsupported)?), GET, REGISTER_CPUS, cpus.trim())?;
        let forks = Socket::open(CONNECTOR, PROCESS_EVENTS)?;
        forks.keep_only(netlink::HEADER + CONNECTOR_HEADER, FORK)?;
        let address = [PROCESS_EVENTS, PROCESS_EVENTS, 0, 0].map(u32::to_ne_bytes).concat();
        forks.send(netlink::DONE, 0, &[&address[..], &4u16.to_ne_bytes(), &[0; 2], &LISTEN.to_ne_bytes()].concat())?;
        Ok(Self { forks, exits })
    }

    /// Each becomes readable when there is news.
    pub fn sources(&self) -> [BorrowedFd<'_>; 2] {
        [self.forks.as_fd(), self.exits.as_fd()]
    }

    /// Does not wait.
    pub fn take(&self) -> News {
        let (mut news, mut is_garbled) = (News::default(), false);
        let lost_exits = self.exits.drain(|_, message| match thread_exit(message) {
            Some(exit) => news.exits.push(exit),
            None => is_garbled = true,
        });
        let lost_forks = self.forks.drain(|_, message| news.forks.extend(fork(message)));
        News { has_gaps: lost_exits || lost_forks || is_garbled, ..news }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn attribute(kind: u16, content: &[u8]) -> Vec<u8> {
        [&(content.len() as u16 + 4).to_ne_bytes(), &kind.to_ne_bytes(), content].concat()
    }

    /// Of thread 77, with the fields where gcc puts those of linux/taskstats.h.
    fn message(version: u16, shift: usize) -> Vec<u8> {
        let mut record = [0; 400];
        record[..2].copy_from_slice(&version.to_ne_bytes());
        record[shift + 80..][..4].copy_from_slice(b"prog");
        record[shift + 128..][..4].copy_from_slice(&77u32.to_ne_bytes());
        for (offset, value) in [(72, 8_000_000u64), (152, 3000), (160, 1000), (200, 2048)] {
            record[shift + offset..][..8].copy_from_slice(&value.to_ne_bytes());
        }
        let parts = [attribute(THREAD_ID, &77u32.to_ne_bytes()), attribute(STATISTICS, &record)].concat();
        [vec![0; 4], attribute(OF_ONE_THREAD, &parts)].concat()
    }

    #[test]
    fn each_layout_is_read_and_an_unknown_one_is_not() {
        for (version, shift) in [(9, 0), (15, 48), (16, 0)] {
            let exit = thread_exit(&message(version, shift)).unwrap();
            assert_eq!(
                (&*exit.name, exit.work.cpu, exit.highest_resident),
                ("prog", CpuTime::new(Micros(6000), Micros(2000)), Bytes(2 << 20))
            );
        }
        assert_eq!(thread_exit(&message(99, 16)), None);
    }

    proptest! {
        #[test]
        fn a_message_that_is_cut_short_or_damaged_gives_no_other_thread(length in 0..420usize, place in 0..420usize, byte: u8) {
            let mut damaged = message(16, 0);
            prop_assert_eq!(thread_exit(&damaged[..length]), None);
            damaged[place] = byte;
            prop_assert!(thread_exit(&damaged).is_none_or(|exit| exit.thread.as_raw_pid() == 77));
        }
    }
}
