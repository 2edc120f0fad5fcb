//! A value as it lies in a spool: a line that names its kind and format, and then CBOR under zstd with a checksum.

use std::cell::RefCell;
use std::io::Read;

use minicbor::{Decode, Encode};
use zstd::zstd_safe::{DCtx, ResetDirective};

pub const FORMAT_VERSION: u32 = 1;

/// Far above any real one, and low enough that a small file cannot fill the memory.
const MOST_BYTES: u64 = 256 << 20;

thread_local! {
    /// Making one asks the processor what it can do, which in a virtual machine takes longer than a small parcel.
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it has spool format {0}, and this sledger knows formats up to {FORMAT_VERSION}: upgrade sledger")]
    Newer(u32),
    #[error("it is damaged ({0})")]
    Damaged(String),
}

pub fn seal(kind: &str, value: &impl Encode<()>) -> Vec<u8> {
    let compress = || {
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        compressor.include_checksum(true)?;
        compressor.compress(&sledger_model::encode(value))
    };
    [format!("sledger {kind} {FORMAT_VERSION}\n").into_bytes(), compress().expect("writing to memory cannot fail")]
        .concat()
}

pub fn unseal<T: for<'a> Decode<'a, ()>>(kind: &str, bytes: &[u8]) -> Result<T, Error> {
    let header = || {
        let (line, body) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')?);
        let version = str::from_utf8(line).ok()?.strip_prefix("sledger ")?.strip_prefix(kind)?;
        Some((version.trim().parse::<u32>().ok()?, &body[1..]))
    };
    let (version, body) = header().ok_or_else(|| Error::Damaged("no header".to_owned()))?;
    if version > FORMAT_VERSION {
        return Err(Error::Newer(version));
    }
    let mut plain = Vec::new();
    let read = DECOMPRESSOR.with_borrow_mut(|context| {
        let _ = context.reset(ResetDirective::SessionOnly);
        zstd::Decoder::with_context(body, context).take(MOST_BYTES).read_to_end(&mut plain)
    });
    read.map_err(|error| Error::Damaged(error.to_string()))?;
    minicbor::decode(&plain).map_err(|error| Error::Damaged(error.to_string()))
}
