//! Job states and exit statuses.

use sledger_model::{Exit, Progress, State};

use crate::{Invalid, write_number};

/// Each state with its code in the database, its name and its abbreviation, in the order of the enum.
const STATES: [(State, u32, &str, &str); 15] = [
    (State::Pending, 0, "PENDING", "PD"),
    (State::Running, 1, "RUNNING", "R"),
    (State::Suspended, 2, "SUSPENDED", "S"),
    (State::Completed, 3, "COMPLETED", "CD"),
    (State::Cancelled, 4, "CANCELLED", "CA"),
    (State::Failed, 5, "FAILED", "F"),
    (State::Timeout, 6, "TIMEOUT", "TO"),
    (State::NodeFail, 7, "NODE_FAIL", "NF"),
    (State::Preempted, 8, "PREEMPTED", "PR"),
    (State::BootFail, 9, "BOOT_FAIL", "BF"),
    (State::Deadline, 10, "DEADLINE", "DL"),
    (State::OutOfMemory, 11, "OUT_OF_MEMORY", "OOM"),
    (State::Requeued, 0x400, "REQUEUED", "RQ"),
    (State::Resizing, 0x2000, "RESIZING", "RS"),
    (State::Revoked, 0x80000, "REVOKED", "RV"),
];

pub fn name(state: State) -> &'static str {
    STATES[state as usize].2
}

/// Without those that are only flags.
pub fn base_names() -> impl Iterator<Item = &'static str> {
    STATES.iter().filter(|(_, code, ..)| *code <= 0xff).map(|(_, _, name, _)| *name)
}

/// The low byte is the state, unless one of the flags above it is set.
pub fn from_code(code: u32) -> Option<State> {
    let matches = |known: u32| if known > 0xff { code & known != 0 } else { code & 0xff == known };
    STATES.iter().rev().find(|(_, known, ..)| matches(*known)).map(|(state, ..)| *state)
}

pub fn parse(text: &str) -> Result<State, Invalid> {
    let found =
        STATES.iter().find(|(.., long, short)| [long, short].iter().any(|name| name.eq_ignore_ascii_case(text)));
    found.map(|(state, ..)| *state).ok_or_else(|| Invalid::new(text, "a job state"))
}

/// `CANCELLED by 1003`
pub fn write(out: &mut String, progress: &Progress) {
    let Some(state) = progress.state else { return };
    out.push_str(name(state));
    if let (State::Cancelled, Some(uid)) = (state, progress.cancelled_by) {
        out.push_str(" by ");
        write_number(out, uid);
    }
}

/// What `write` gives, even if it was cut to fit a column: `CANCELLED+`, `OUT_OF_ME+`.
pub fn parse_listed(text: &str) -> Result<(State, Option<u32>), Invalid> {
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    let by = rest.get(3..).and_then(crate::digits);
    let Some(start) = word.strip_suffix('+').map(str::to_ascii_uppercase) else { return Ok((parse(word)?, by)) };
    match STATES.iter().filter(|(.., name, _)| name.starts_with(&start)).collect::<Vec<_>>()[..] {
        [(state, ..)] => Ok((*state, None)),
        _ => Err(Invalid::new(text, "enough of a job state to tell which")),
    }
}

pub fn parse_exit(text: &str) -> Result<Exit, Invalid> {
    // A spreadsheet takes 0:0 for a time, and saves it as 00:00:00.
    match text.split(':').map(crate::digits).collect::<Option<Vec<u8>>>().as_deref() {
        Some([code, 0] | [code, 0, 0]) => Ok(Exit::Code(*code)),
        Some([_, signal] | [_, signal, 0]) => Ok(Exit::Signal(*signal)),
        _ => Err(Invalid::new(text, "an exit code and signal such as 0:0")),
    }
}

/// From what wait(2) returns.
pub fn exit_from_status(status: u32) -> Exit {
    match (status & 0x7f) as u8 {
        0 => Exit::Code((status >> 8) as u8),
        signal => Exit::Signal(signal),
    }
}

/// `code:signal`
pub fn write_exit(out: &mut String, exit: Exit) {
    let (code, signal) = match exit {
        Exit::Code(code) => (code, 0),
        Exit::Signal(signal) => (0, signal),
    };
    write_number(out, code);
    out.push(':');
    write_number(out, signal);
}
