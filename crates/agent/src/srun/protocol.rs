//! What srun and `run` say to each other over a Unix socket. Both ends are one binary, so this has no version.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use sledger_model::{Exit, Job, MemoryRequest, Text, TimeLimit};

use crate::run::Inheritance;

pub const SOCKET_VARIABLE: &str = "SLEDGER_STEP_SOCKET";

/// Far above what the kernel allows for a command's arguments and environment.
const LONGEST_MESSAGE: u32 = 64 << 20;

/// A message that has begun must go on within this, or the other end would hold up the job's time limit.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn bytes(text: impl AsRef<OsStr>) -> ByteVec {
    text.as_ref().as_bytes().to_vec().into()
}

pub fn os_string(bytes: &ByteVec) -> OsString {
    OsStr::from_bytes(bytes).to_owned()
}

#[derive(Clone, Encode, Decode)]
#[rustfmt::skip]
pub struct StepRequest {
    #[n(0)] pub command: Vec<ByteVec>,
    #[n(1)] pub environment: Vec<(ByteVec, ByteVec)>,
    #[n(2)] pub directory: ByteVec,
    #[n(3)] pub inheritance: Inheritance,
    #[n(4)] pub name: Option<Text>,
    #[n(5)] pub submit_line: String,
    #[n(6)] pub tasks: u32,
    #[n(7)] pub cpus_per_task: Option<u32>,
    #[n(8)] pub memory: Option<MemoryRequest>,
    #[n(9)] pub generic: Option<Vec<(Text, u64)>>,
    #[n(10)] pub time_limit: Option<TimeLimit>,
    #[n(11)] pub overlap: bool,
    #[n(12)] pub all_or_nothing: bool,
    #[n(13)] pub ignored: Vec<String>,
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub enum FromSrun {
    #[n(0)] Request(#[n(0)] Box<StepRequest>),
    /// Each task's three streams follow.
    #[n(1)] Streams,
    #[n(2)] Signal(#[n(0)] i32),
}

#[derive(Encode, Decode)]
#[rustfmt::skip]
pub enum FromRun {
    /// With those of its ignored options that nobody in this job has named yet.
    #[n(0)] Admitted { #[n(0)] job: Box<Job>, #[n(1)] number: u32, #[n(2)] unnamed: Vec<String> },
    #[n(1)] Failed(#[n(0)] String),
    #[n(2)] Ended { #[n(0)] tasks: Vec<Option<Exit>>, #[n(1)] exit: Exit },
}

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
