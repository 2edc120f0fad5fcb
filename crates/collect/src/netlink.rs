//! As much of netlink(7) as listening to the kernel takes.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{
    AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, bind, recvfrom, send, socket_with, sockopt,
};

pub const HEADER: usize = 16;
pub const DONE: u16 = 3;
const ERROR: u16 = 2;
const REQUEST_AND_ACKNOWLEDGE: u16 = 1 | 4;

/// Seconds of a job that forks as fast as it can. The kernel takes memory only for what waits.
const QUEUE: usize = 16 << 20;

pub fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// Each one's type and content.
pub fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (length, kind) =
            (usize::from(u16::from_ne_bytes(bytes_at(bytes, 0)?)), u16::from_ne_bytes(bytes_at(bytes, 2)?));
        let content = bytes.get(4..length)?;
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((kind, content))
    })
}

pub struct Socket(OwnedFd);

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Socket {
    pub fn open(protocol: Protocol, groups: u32) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(protocol))?;
        sockopt::set_socket_recv_buffer_size_force(&socket, QUEUE)?;
        bind(&socket, &SocketAddrNetlink::new(0, groups))?;
        Ok(Self(socket))
    }

    pub fn send(&self, kind: u16, flags: u16, content: &[u8]) -> io::Result<()> {
        let length = (HEADER + content.len()) as u32;
        let message = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], content].concat();
        Ok(send(&self.0, &message, SendFlags::empty()).map(drop)?)
    }

    /// A command of generic netlink with one attribute. Gives the attributes of the answer, if there is one.
    pub fn command(&self, family: u16, command: u8, attribute: u16, text: &str) -> io::Result<Vec<u8>> {
        let length = (4 + text.len() + 1) as u16;
        let mut content =
            [&[command, 1, 0, 0][..], &length.to_ne_bytes(), &attribute.to_ne_bytes(), text.as_bytes(), &[0]].concat();
        content.resize(content.len().next_multiple_of(4), 0);
        self.send(family, REQUEST_AND_ACKNOWLEDGE, &content)?;
        // The kernel has answered by the time that the call returns.
        let (mut answer, mut status) = (Vec::new(), 0);
        self.drain(|kind, content| match kind {
            ERROR => status = bytes_at(content, 0).map_or(0, i32::from_ne_bytes),
            _ => answer = content.get(4..).unwrap_or_default().to_vec(),
        });
        if status < 0 { Err(io::Error::from_raw_os_error(-status)) } else { Ok(answer) }
    }

    /// Calls `each` with the type and content of every message that waits. Returns whether the kernel dropped any.
    pub fn drain(&self, mut each: impl FnMut(u16, &[u8])) -> bool {
        let (mut message, mut has_lost) = ([0; 4096], false);
        loop {
            match recvfrom(&self.0, &mut message, RecvFlags::empty()) {
                Ok((length, _, sender)) => {
                    let sender = sender.and_then(|sender| SocketAddrNetlink::try_from(sender).ok());
                    if sender.is_some_and(|sender| sender.pid() == 0) && length >= HEADER {
                        each(u16::from_ne_bytes([message[4], message[5]]), &message[HEADER..length]);
                    }
                }
                Err(Errno::NOBUFS) => has_lost = true,
                Err(_) => return has_lost,
            }
        }
    }

    /// Has the kernel drop every message that does not hold this number at this offset.
    #[allow(unsafe_code)]
    pub fn keep_only(&self, offset: usize, number: u32) -> io::Result<()> {
        let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut program = [
            instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, offset as u32),
            // A filter reads words with the highest byte first.
            instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, number.to_be()),
            instruction(libc::BPF_RET | libc::BPF_K, 0, u32::MAX),
            instruction(libc::BPF_RET | libc::BPF_K, 0, 0),
        ];
        let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
        let (option, size) = ((&raw const filter).cast(), size_of_val(&filter) as u32);
        // SAFETY: the kernel copies the program, which outlives the call.
        match unsafe { libc::setsockopt(self.0.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, option, size) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
