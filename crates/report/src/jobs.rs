//! One row for each run of a job.

use std::borrow::Cow;

use anyhow::Result;
use sledger_model::{Digest, Exit, Figure, JobId, Member, PartOf, Search, State, Use};
use sledger_slurm::{job_id, state, written};

use crate::History;
use crate::people;
use crate::sheet::{Column, Order, Unit};

pub fn id(job: &Digest) -> String {
    let named = &job.particulars;
    written(|out| job_id::write_parts(out, named.id, named.part_of.as_ref(), Some(job_id::TASK_LIST_ROOM)))
}

pub const NEWEST_FIRST: &str = "-submit_time";

pub fn is_failure(state: State) -> bool {
    use State::*;
    matches!(state, Failed | Timeout | OutOfMemory | NodeFail | BootFail | Deadline)
}

pub fn exit_code(exit: Option<Exit>) -> Option<u8> {
    if let Exit::Code(code) = exit? { Some(code) } else { None }
}

/// Higher numbers are Slurm's own markers.
pub fn signal(exit: Option<Exit>) -> Option<u8> {
    if let Exit::Signal(signal @ ..=64) = exit? { Some(signal) } else { None }
}

pub fn basis<T>(figure: Option<Figure<T>>) -> Cow<'static, str> {
    figure.map_or("", |figure| figure.basis.name()).into()
}

/// These come first in [`columns`], and are the only ones that need a digest's particulars.
const PARTICULAR: usize = 11;

/// docs/reports.md explains each.
#[rustfmt::skip]
pub fn columns() -> Vec<Column<Digest>> {
    use Unit::*;
    type C = Column<Digest>;
    let array = |job: &Digest| job.particulars.part_of.clone().filter(|part| !matches!(part, PartOf::Heterogeneous { .. }));
    vec![
        C::text("id", |job| id(job).into()).shown("Job", 0),
        C::whole("raw_id", Id, |job| (!job.particulars.lacks_raw_id).then_some(job.particulars.id.0)),
        C::whole("array_id", Id, move |job| Some(array(job)?.parent().0)),
        C::whole("array_task", Id, move |job| if let Member::ArrayTask(task) = array(job)?.member()? { Some(task) } else { None }),
        C::text("name", |job| (*job.particulars.name).into()).shown("Name", 0),
        C::text("node_list", |job| (*job.particulars.nodes).into()),
        C::text("gpu_type", |job| (*job.particulars.gpu_type).into()),
        C::whole("tasks", Count, |job| job.particulars.tasks),
        C::whole("exit_code", Id, |job| exit_code(job.particulars.exit)),
        C::whole("signal", Id, |job| signal(job.particulars.exit)),
        C::whole("fullest_node_memory_bytes", Bytes, |job| Some(job.particulars.fullest_node?.bytes().0)),
        C::text("cluster", |job| (*job.payer.cluster).into()),
        C::text("user", |job| people::name_if_known(&job.payer)).shown("User", 3),
        C::text("account", |job| (*job.payer.account).into()).shown("Account", 8),
        C::text("partition", |job| (*job.payer.partition).into()).shown("Partition", 9),
        C::text("qos", |job| (*job.payer.qos).into()),
        C::text("wckey", |job| (*job.payer.wckey).into()),
        C::text("state", |job| job.state.map_or("", state::name).into()).shown("State", 0),
        C::moment("submit_time", |job| job.has_submit.then_some(job.filed)),
        C::moment("start_time", |job| job.start).shown("Started", 6),
        C::moment("end_time", |job| job.has_end.then_some(job.until)),
        C::whole("wait_seconds", Seconds, |job| Some(job.wait()?.0)).shown("Waited", 10),
        C::real("elapsed_seconds", Seconds, |job| Some(job.elapsed?.as_seconds())).shown("Elapsed", 2),
        C::whole("time_limit_seconds", Seconds, |job| Some(job.time_limit?.0)),
        C::real("time_efficiency", Fraction, Digest::time_efficiency).shown("Time%", 1),
        C::whole("nodes", Count, |job| job.node_count),
        C::whole("cpus", Count, |job| job.cpus).shown("CPUs", 3),
        C::real("cpu_seconds", Seconds, |job| Some(job.cpu?.value.as_seconds())),
        C::text("cpu_basis", |job| basis(job.cpu)),
        C::real("cpu_efficiency", Efficiency, |job| job.cpu_use().map(Use::efficiency)).shown("CPU%", 0),
        C::real("cpu_idle_seconds", HeldSeconds, |job| job.cpu_use().map(Use::idle)),
        C::whole("requested_memory_bytes", Bytes, |job| Some(job.memory?.bytes().0)).shown("Memory", 4),
        C::whole("peak_memory_bytes", Bytes, |job| Some(job.peak_memory?.value.0)).shown("Peak", 7),
        C::text("memory_basis", |job| basis(job.peak_memory)),
        C::real("memory_efficiency", Efficiency, |job| job.memory_use().map(Use::efficiency)).shown("Mem%", 0),
        C::whole("gpus", Count, |job| job.gpus).shown("GPUs", 5),
        C::real("gpu_seconds", Seconds, |job| Some(job.gpu_busy?.as_seconds())),
        C::real("gpu_efficiency", Efficiency, |job| job.gpu_use().map(Use::efficiency)).shown("GPU%", 1),
        C::whole("billing", Count, |job| job.billing),
        C::whole("energy_joules", Joules, |job| Some(job.energy?.value.0)),
        C::text("energy_basis", |job| basis(job.energy)),
    ]
}

/// As numbers, and with an array's tasks together.
pub(crate) fn by_id(job: &Digest) -> (JobId, Option<Member>) {
    let named = &job.particulars;
    named.part_of.as_ref().map_or((named.id, None), |part| (part.parent(), part.member()))
}

/// The first `most` in that order, and how many there are in all. Of equals the newest wins, or the oldest where the
/// order runs with time.
pub fn ranked(
    history: &mut dyn History,
    search: &Search,
    order: &Order<Digest>,
    most: usize,
) -> Result<(Vec<Digest>, u64)> {
    let is_by_particulars =
        columns()[..PARTICULAR].iter().any(|column| column.key == order.column.key && column.key != "name");
    // Going against the order, each would be the best so far, and be copied.
    let rises_with_time = order.column.unit == Unit::Moment || order.column.key.ends_with("id");
    let search = &Search { newest_first: order.is_descending || !rises_with_time, ..search.clone() };
    let is_by_id = order.column.key == "id";
    let compare = |one: &Digest, other: &Digest| match (is_by_id, order.is_descending) {
        (true, false) => by_id(one).cmp(&by_id(other)),
        (true, true) => by_id(other).cmp(&by_id(one)),
        (false, _) => order.compare(one, other),
    };
    let (mut best, mut all, mut is_cut) = (Vec::<Digest>::new(), 0, false);
    let cut = |best: &mut Vec<Digest>| {
        best.sort_by(compare);
        best.truncate(most);
    };
    history.search(search, &mut |found| {
        all += 1;
        if is_by_particulars {
            (found.unpack)(&mut found.digest.particulars);
        }
        let last = most.checked_sub(1).map(|last| best.get(last).filter(|_| is_cut));
        if last.is_some_and(|last| last.is_none_or(|last| compare(found.digest, last).is_lt())) {
            best.push(found.whole().clone());
            if best.len() / 2 > most {
                cut(&mut best);
                is_cut = true;
            }
        }
        Ok(())
    })?;
    cut(&mut best);
    Ok((best, all))
}

#[derive(Debug, thiserror::Error)]
#[error("the search has found enough")]
struct Enough;

/// The search goes no further. Through a server, a user's own ledger comes after the server's.
pub fn first_few(history: &mut dyn History, search: &Search, count: usize) -> Result<Vec<Digest>> {
    let mut first = Vec::new();
    let searched = history.search(search, &mut |found| {
        first.push(found.whole().clone());
        if first.len() < count { Ok(()) } else { Err(Enough.into()) }
    });
    searched.or_else(|error| if error.is::<Enough>() { Ok(()) } else { Err(error) }).map(|()| first)
}

pub fn first(history: &mut dyn History, search: &Search) -> Result<Option<Digest>> {
    Ok(first_few(history, search, 1)?.pop())
}

/// The one that was submitted last, in any ledger.
pub fn latest(history: &mut dyn History, search: &Search) -> Result<Option<Digest>> {
    let mut latest = None::<Digest>;
    history.search(&Search { newest_first: true, ..search.clone() }, &mut |found| {
        if latest.as_ref().is_none_or(|latest| found.digest.filed > latest.filed) {
            latest = Some(found.whole().clone());
        }
        Ok(())
    })?;
    Ok(latest)
}
