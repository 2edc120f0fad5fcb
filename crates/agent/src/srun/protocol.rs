//! What srun and `run` say to each other over a Unix socket. Both ends are one binary, so this has no version.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use sledger_model::{Exit, Job, MemoryRequest, Text, TimeLimit};

use crate::run::Inheritance;

pub const SOCKET_VARIABLE: &str = "SLEDGER_STEP_SOCKET";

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
