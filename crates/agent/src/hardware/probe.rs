//! A process that reads one kind of hardware when asked.
//!
//! A thread would not do. One that is stuck in a driver keeps its whole process from ending, and NVML starts threads of
//! its own, prints and can crash.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use minicbor::{Decode, Encode};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socketpair};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, set_parent_process_death_signal, waitpid};
use sledger_collect::hardware::Reader;
use sledger_model::{Device, Hardware, encode};

use crate::system;

/// One that is stuck is left for init to wait for.
const TIME_TO_DIE: Duration = Duration::from_millis(50);
/// Each packet must fit a socket's buffer.
const PACKET: usize = 32 << 10;

/// Nothing healthy takes this long. NVML may have to start each GPU, and a server's list can have a million lines.
pub fn hung_after(hardware: Hardware) -> Duration {
    Duration::from_secs(if matches!(hardware, Hardware::Gpu | Hardware::LustreJobs) { 20 } else { 3 })
}

pub struct Probe {
    /// None once something else has waited for it.
    pid: Option<Pid>,
    link: Link,
    /// When each question that it has yet to answer was put.
    questions: VecDeque<Instant>,
}

/// Carries messages in packets. A short one is the last of its message.
struct Link {
    socket: OwnedFd,
    arrived: Vec<u8>,
}

impl Link {
    fn send(&self, message: &impl Encode<()>, flags: SendFlags) -> io::Result<()> {
        let mut bytes = encode(message);
        // An empty packet would look like the end of the connection. A decoder stops before the padding.
        bytes.extend(bytes.len().is_multiple_of(PACKET).then_some(0));
        bytes
            .chunks(PACKET)
            .try_for_each(|packet| Ok(send(&self.socket, packet, flags | SendFlags::NOSIGNAL).map(drop)?))
    }

    /// Reads one packet, and gives the message if that completes one.
    fn receive<T: for<'a> Decode<'a, ()>>(&mut self, flags: RecvFlags) -> io::Result<Option<T>> {
        let mut packet = Vec::with_capacity(PACKET);
        recv(&self.socket, rustix::buffer::spare_capacity(&mut packet), flags)?;
        self.arrived.extend(&packet);
        match packet.len() {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            PACKET => Ok(None),
            _ => minicbor::decode(&std::mem::take(&mut self.arrived)).map(Some).map_err(io::Error::other),
        }
    }
}

impl Probe {
    pub fn start(reader: &mut Reader) -> io::Result<Self> {
        let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let link = |socket| Link { socket, arrived: Vec::new() };
        let Some(pid) = system::fork()? else {
            let _ = serve(link(theirs), reader);
            system::exit_now(0)
        };
        Ok(Self { pid: Some(pid), link: link(ours), questions: VecDeque::new() })
    }

    pub fn pid(&self) -> Option<Pid> {
        self.pid
    }

    pub fn forget(mut self) {
        self.pid = None;
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.questions.front().copied()
    }

    /// For one that gave no answer: it has died, and is not merely stuck.
    pub fn has_hung_up(&self) -> bool {
        system::wait_for([self.link.socket.as_fd()], Instant::now())[0]
    }

    /// If the question cannot be sent, it is never answered, which is all that anyone needs to know.
    pub fn ask(&mut self, pids: &[u32]) {
        self.questions.push_back(Instant::now());
        let _ = self.link.send(&pids, SendFlags::DONTWAIT);
    }

    /// The next answer and when it was asked for, unless it has not come within `patience` of that.
    pub fn answer(&mut self, patience: Duration) -> Option<(Instant, Vec<Device>)> {
        let deadline = self.waiting_since()? + patience;
        while system::wait_for([self.link.socket.as_fd()], deadline)[0] {
            if let Some(devices) = self.link.receive(RecvFlags::DONTWAIT).ok()? {
                return Some((self.questions.pop_front()?, devices));
            }
        }
        None
    }
}

fn serve(mut link: Link, reader: &mut Reader) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    system::close_all_but(link.socket.as_fd())?;
    loop {
        if let Some(pids) = link.receive::<Vec<u32>>(RecvFlags::empty())? {
            link.send(&reader.read(&pids), SendFlags::empty())?;
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let Some(pid) = self.pid else { return };
        let _ = kill_process(pid, Signal::KILL);
        let killed = Instant::now();
        while matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None)) && killed.elapsed() < TIME_TO_DIE {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}
