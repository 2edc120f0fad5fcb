//! Slurm's dialect: how it writes states, times, sizes, job ids and batch scripts. No SQL.
//!
//! Writers append to a `String`, since a listing calls them millions of times.

pub mod cgroup;
pub mod codes;
pub mod directives;
pub mod duration;
pub mod job_id;
pub mod lists;
pub mod moment;
pub mod pattern;
mod repair;
pub mod size;
pub mod state;
pub mod tres;
pub mod version;
mod view;

use std::borrow::Cow;

pub use repair::{counted_until, repair, runaway_end};
use sledger_model::digits;
pub use view::{View, digest, digest_of_prepared, prepare};

/// Text that does not say what it should.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct Invalid {
    text: String,
    expected: &'static str,
}

impl Invalid {
    pub fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(80).collect(), expected }
    }
}

/// Slurm stores whatever bytes it was given. Those that are not UTF-8 are read as MySQL's latin1, which keeps them all.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::Borrowed)
}

pub fn write_number(out: &mut String, number: impl itoa::Integer) {
    out.push_str(itoa::Buffer::new().format(number));
}

/// What a writer writes.
pub fn written(write: impl FnOnce(&mut String)) -> String {
    let mut out = String::new();
    write(&mut out);
    out
}

fn write_two_digits(out: &mut String, number: u64) {
    out.push(char::from(b'0' + (number / 10 % 10) as u8));
    out.push(char::from(b'0' + (number % 10) as u8));
}
