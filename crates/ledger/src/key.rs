//! Where a job is filed, and the columns that narrow a search.
//!
//! The key starts with the submit time, so the tables are in the order in which jobs are listed.

use std::ops::RangeInclusive;

use sledger_model::{Job, Member, Timestamp, folded, hostlist};

/// Room for half a billion jobs a second.
const SLOT_BITS: u32 = 29;
pub const LAST_SLOT: i64 = (1 << SLOT_BITS) - 1;

/// The keys of the jobs filed in one second.
pub fn of_second(time: Timestamp) -> RangeInclusive<i64> {
    let first = time.0.clamp(0, Timestamp::MAX.0) << SLOT_BITS;
    first..=first | LAST_SLOT
}

pub fn second(key: i64) -> i64 {
    key >> SLOT_BITS
}

pub fn is_in_one_second(keys: &RangeInclusive<i64>) -> bool {
    second(*keys.start()) == second(*keys.end())
}

/// The span of a job that has not ended, or whose times are out of order. It may belong to any window.
pub const OPEN_SPAN: i64 = -1;
pub const SPANS: RangeInclusive<i64> = 0..=16;

/// A job of this span ended less than this many seconds after it was filed. So the jobs that reach into a window from
/// before it are found without reading the history in between, however long the longest job ran.
pub fn reach(span: i64) -> i64 {
    16 << (2 * span)
}

pub fn span(job: &Job) -> i64 {
    let filed = job.filed_at();
    let is_in_order = |end: Timestamp| {
        let suspensions = job.suspensions.iter().flat_map(|each| [each.start, each.end.unwrap_or(Timestamp::MAX)]);
        // A job that was cancelled early may have been due to become eligible long after its end.
        job.eligible.is_none_or(|eligible| eligible >= filed)
            && job.progress.start.into_iter().chain(suspensions).chain([end]).all(|time| (filed..=end).contains(&time))
    };
    match job.ended_by() {
        Some(end) if is_in_order(end) => {
            let lived = end.since(filed).0;
            SPANS.into_iter().find(|span| lived < reach(*span) as u64).unwrap_or(OPEN_SPAN)
        }
        _ => OPEN_SPAN,
    }
}

/// The `member` column. Components are below 0, so that SQL can put jobs in listing order.
pub fn member(member: Member) -> i64 {
    match member {
        Member::ArrayTask(task) => task.into(),
        Member::Component(offset) => -1 - i64::from(offset),
    }
}

pub fn member_from(column: i64) -> Member {
    if column < 0 { Member::Component(!column as u32) } else { Member::ArrayTask(column as u32) }
}

/// Two bytes that tell most names apart, so that a search need not unpack the jobs with others. It is stored, and so
/// must never change.
pub fn mark(name: &str) -> i64 {
    let hash = folded(name).fold(0u32, |hash, letter| (hash ^ u32::from(letter)).wrapping_mul(0x9e37_79b1));
    ((hash >> 16) as i16).into()
}

/// None unless the job is on one host.
pub fn host_mark(job: &Job) -> Option<i64> {
    hostlist::is_one_host(&job.nodes).then(|| mark(&job.nodes))
}
