//! Numbers in Slurm's database that sacct prints as words.

use sledger_model::{Flags, Mebibytes, MemoryRequest, Text, Timestamp};

use crate::Invalid;
use crate::size::{self, Scaling, Unit};
use crate::version::Dialect;

/// Slurm's "no value" and "infinite", in 32 and in 64 bits.
pub const NO_VALUE: u32 = u32::MAX - 1;
pub const INFINITE: u32 = u32::MAX;
pub const NO_VALUE_64: u64 = u64::MAX - 1;

/// The node list of a job that has had none.
pub const NO_NODES: &str = "None assigned";

/// In a job's flags: the controller reported its start, or that it ended without one.
pub const START_RECEIVED: u64 = 16;

/// MiB, with the bit `per_cpu` set if that is for each CPU.
pub fn memory_request(request: u64, per_cpu: u64) -> MemoryRequest {
    match (request & per_cpu != 0, Mebibytes(request & !per_cpu)) {
        (_, Mebibytes(0)) => MemoryRequest::WholeNode,
        (true, amount) => MemoryRequest::PerCpu(amount),
        (false, amount) => MemoryRequest::PerNode(amount),
    }
}

pub fn write_flags(out: &mut String, flags: u64) {
    let scheduler = ["SchedNotSet", "SchedSubmit", "SchedMain", "SchedBackfill"].get(flags.trailing_zeros() as usize);
    let start = (flags & START_RECEIVED != 0).then_some(&"StartReceived");
    out.push_str(&scheduler.into_iter().chain(start).copied().collect::<Vec<_>>().join(","));
}

/// The value of `sacct --flags`.
pub fn parse_flags(names: &[Text]) -> Result<Flags, Invalid> {
    let bit = |name: &Text| {
        let known = [("None", 0), ("SchedSubmit", 2), ("SchedMain", 4), ("SchedBackfill", 8), ("StartReceived", 16)];
        let found = known.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, bit)| *bit);
        found.ok_or_else(|| Invalid::new(name, "one of SchedSubmit, SchedMain, SchedBackfill, StartReceived and None"))
    };
    let bits = names.iter().try_fold(0, |bits, name| Ok(bits | bit(name)?))?;
    Ok(if bits == 0 { Flags::None } else { Flags::AnyOf(bits) })
}

/// Why a job may wait. The file has one name a line, from code 0 up, as sacct 26.05 prints them.
pub fn reasons(dialect: Dialect) -> impl Iterator<Item = &'static str> {
    let renamed = move |name| match (name, dialect) {
        ("NvidiaImexChannels", Dialect::V2411) => "FrontEndDown",
        ("InvalidReason", Dialect::V2411) => "InvaildReason",
        _ => name,
    };
    include_str!("reasons.txt").lines().map(renamed)
}

pub fn reason(code: u64, dialect: Dialect) -> &'static str {
    reasons(dialect).nth(code as usize).unwrap_or("InvalidReason")
}

pub fn parse_reason(name: &str) -> Result<u64, Invalid> {
    let find = |dialect| reasons(dialect).position(|known| known.eq_ignore_ascii_case(name));
    let code = find(Dialect::V2411).or_else(|| find(Dialect::V2605));
    code.map(|code| code as u64).ok_or_else(|| Invalid::new(name, "a reason that --helpreason lists"))
}

/// One hexadecimal digit each for the layout over nodes, sockets and cores.
pub fn write_layout(out: &mut String, code: u64) {
    const LETTERS: [&str; 4] = ["", "C", "B", "F"];
    const WORDS: [&str; 4] = ["", "Cyclic", "Block", "FCyclic"];
    let digit = |place: u64| (code >> (4 * place) & 0xf) as usize;
    match (digit(0), digit(1), digit(2), digit(3)) {
        (nodes @ 1..=4, 0, 0, 0) => out.push_str(["Cyclic", "Block", "Arbitrary", "Plane"][nodes - 1]),
        (nodes @ 1..=2, sockets @ 1..=3, 0, 0) => out.extend([LETTERS[nodes], WORDS[sockets]]),
        (nodes @ 1..=2, sockets @ 1..=3, cores @ 1..=3, 0) => {
            out.extend([LETTERS[nodes], WORDS[sockets], WORDS[cores]])
        }
        _ => out.push_str("Unknown"),
    }
    out.extend(
        [(0x80_0000, ",Pack"), (0x40_0000, ",NoPack")].iter().filter(|(bit, _)| code & bit != 0).map(|(_, word)| *word),
    );
}

/// A requested frequency in kHz, or a word for one, or a governor.
pub fn write_frequency(out: &mut String, code: u64) {
    out.push_str(match code {
        ..=0x7fff_ffff => return size::write_decimal(out, code as f64, Unit::Kilo, Scaling::Automatic),
        0x8000_0001 => "Low",
        0x8000_0002 => "Medium",
        0x8000_0003 => "High",
        0x8000_0004 => "Highm1",
        0x8040_0000 => "SchedUtil",
        0x8080_0000 => "UserSpace",
        0x8100_0000 => "PowerSave",
        0x8200_0000 => "Performance",
        0x8400_0000 => "OnDemand",
        0x8800_0000 => "Conservative",
        _ => "Unknown",
    });
}

const SLUID_DIGITS: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/// `s` and thirteen digits of Crockford's base 32.
pub fn write_sluid(out: &mut String, sluid: u64) {
    out.push('s');
    out.extend((0..13).rev().map(|place| char::from(SLUID_DIGITS[(sluid >> (5 * place) & 31) as usize])));
}

pub fn parse_sluid(text: &str) -> Option<u64> {
    text.strip_prefix('s').filter(|digits| digits.len() == 13)?.bytes().try_fold(0u64, |sluid, digit| {
        let digit = SLUID_DIGITS.iter().position(|known| known.eq_ignore_ascii_case(&digit))?;
        Some(sluid.checked_mul(32)? | digit as u64)
    })
}

/// When it was given out: between the cluster's id and a sequence number, it holds 42 bits of milliseconds.
pub fn sluid_time(sluid: u64) -> Timestamp {
    Timestamp(((sluid >> 10 & ((1 << 42) - 1)) / 1000) as i64)
}

/// As an event records it.
#[derive(Clone, Copy)]
pub struct NodeState(pub u64);

impl NodeState {
    pub fn is_in_maintenance(self) -> bool {
        self.0 & 1 << 15 != 0
    }

    /// Powered down, or configured for the future.
    pub fn is_off_by_plan(self) -> bool {
        self.0 & 1 << 12 != 0 || self.0 & 0xf == 6
    }
}

pub const RESERVED_FOR_MAINTENANCE: u64 = 1;
pub const RESERVED_IGNORING_JOBS: u64 = 1 << 6;

/// Each with its bit, in the order in which Slurm prints them.
#[rustfmt::skip]
const RESERVATION_FLAGS: [(&str, u8); 21] = [
    ("MAINT", 0), ("FLEX", 25), ("OVERLAP", 14), ("IGNORE_JOBS", 6), ("HOURLY", 35), ("DAILY", 2), ("WEEKDAY", 21),
    ("WEEKEND", 23), ("WEEKLY", 4), ("SPEC_NODES", 15), ("ALL_NODES", 19), ("ANY_NODES", 8), ("STATIC", 10),
    ("PART_NODES", 12), ("TIME_FLOAT", 17), ("REPLACE", 18), ("REPLACE_DOWN", 30), ("PURGE_COMP", 20),
    ("NO_HOLD_JOBS_AFTER_END", 29), ("MAGNETIC", 32), ("USER_DELETE", 39),
];

pub fn reservation_flags(flags: u64) -> String {
    RESERVATION_FLAGS
        .iter()
        .filter(|(_, bit)| flags >> bit & 1 == 1)
        .map(|(name, _)| *name)
        .collect::<Vec<_>>()
        .join(",")
}

pub fn parse_reservation_flags(names: &[Text]) -> Result<u64, Invalid> {
    names.iter().try_fold(0, |flags, name| {
        let found = RESERVATION_FLAGS.iter().find(|(known, _)| known.starts_with(&name.to_ascii_uppercase()));
        found.map(|(_, bit)| flags | 1 << bit).ok_or_else(|| Invalid::new(name, "a reservation's flag, such as MAINT"))
    })
}
