//! Numbers in Slurm's database that sacct prints as words.

use sledger_model::{Mebibytes, MemoryRequest};

use crate::size::{self, Scaling, Unit};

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

/// Why a job last waited. The file has one name a line, from code 0 up, as sacct 24.11 prints them.
pub fn write_reason(out: &mut String, code: u64) {
    out.push_str(include_str!("reasons.txt").lines().nth(code as usize).unwrap_or("InvalidReason"));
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

/// `s` and thirteen digits of Crockford's base 32.
pub fn write_sluid(out: &mut String, sluid: u64) {
    const DIGITS: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
    out.push('s');
    out.extend((0..13).rev().map(|place| char::from(DIGITS[(sluid >> (5 * place) & 31) as usize])));
}
