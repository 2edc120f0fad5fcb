//! Messages between two of our processes on one machine.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use minicbor::{Decode, Encode};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

/// Far above what the kernel allows for a command's arguments and environment.
const LONGEST_MESSAGE: u32 = 64 << 20;

/// A message that has begun must go on within this, or the other end would hold up the job's time limit.
const PATIENCE: Duration = Duration::from_secs(30);

/// Call `receive` only once the socket has something to read.
pub struct Channel(UnixStream);

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).expect("a Unix socket takes any time-out but zero");
        Self(stream)
    }

    pub fn send(&mut self, message: &impl Encode<()>) -> io::Result<()> {
        let body = sledger_model::encode(message);
        self.0.write_all(&[&(body.len() as u32).to_ne_bytes(), &body[..]].concat())
    }

    pub fn receive<T: for<'a> Decode<'a, ()>>(&mut self) -> io::Result<T> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let mut body = vec![0; u32::from_ne_bytes(length).min(LONGEST_MESSAGE) as usize];
        self.0.read_exact(&mut body)?;
        minicbor::decode(&body).map_err(io::Error::other)
    }

    pub fn send_streams(&self, streams: &[File; 3]) -> io::Result<()> {
        let descriptors = streams.each_ref().map(File::as_fd);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(&self.0, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub fn receive_streams(&self) -> io::Result<[Option<File>; 3]> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let files: Vec<_> = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.map(|each| Some(each.into())).collect(),
            _ => Vec::new(),
        };
        files.try_into().map_err(|_| io::ErrorKind::InvalidData.into())
    }
}
