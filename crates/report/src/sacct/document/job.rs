//! A job's entry.

use sledger_model::{Fact, Member, MemoryRequest, Note, PartOf, Timestamp};
use sledger_slurm::codes::{self, NO_VALUE};
use sledger_slurm::version::Dialect;
use sledger_slurm::{job_id, state, written};

use super::Document;
use super::syntax::Writer;

use crate::sacct::Row;

/// By bit.
const FLAGS: [&str; 6] =
    ["NOT_SET", "STARTED_ON_SUBMIT", "STARTED_ON_SCHEDULE", "STARTED_ON_BACKFILL", "START_RECEIVED", "JOB_ALTERED"];

fn write_sluid(out: &mut Writer, key: &str, row: &Row, note: Note) {
    let sluid = row.notes().number(note).filter(|sluid| *sluid != 0);
    let spelled = written(|text| sluid.into_iter().for_each(|sluid| codes::write_sluid(text, sluid)));
    out.text(key, row.notes().text(note).unwrap_or(&spelled));
}

fn write_array(out: &mut Writer, row: &Row) {
    let job = row.job();
    let unstarted = if let Some(PartOf::UnstartedTasks { tasks, .. }) = &job.part_of { Some(tasks) } else { None };
    out.number("job_id", job.parent().filter(|_| job.leader().is_none()).unwrap_or_default().0);
    let throttle = unstarted.and_then(|tasks| tasks.throttle).map(u64::from).or(row.notes().number(Note::Throttle));
    out.map("limits", |out| out.map("max", |out| out.map("running", |out| out.number("tasks", throttle.unwrap_or(0)))));
    out.optional("task_id", if let Some(Member::ArrayTask(task)) = job.member() { Some(task) } else { None });
    match (row.notes().text(Note::TaskBitmap), unstarted) {
        (None, Some(tasks)) => out.text("task", &written(|text| job_id::write_tasks(text, tasks, None))),
        (bitmap, _) => out.text("task", bitmap.unwrap_or_default()),
    }
}

fn write_times(out: &mut Writer, row: &Row) {
    let (job, progress) = (row.job(), &row.progress);
    let seconds = |time: Option<Timestamp>| time.unwrap_or_default().0;
    let never_eligible = row.notes().number(Note::NeverEligible).map(|marker| Timestamp(marker as i64));
    out.number("elapsed", row.elapsed().unwrap_or_default().0);
    out.number("eligible", seconds(job.eligible.or(never_eligible)));
    out.number("end", seconds(progress.end));
    out.optional("planned", row.waited().map(|seconds| seconds as u64));
    out.number("start", if row.never_started() { NO_VALUE.into() } else { seconds(progress.start) });
    out.number("submission", seconds(job.submit));
    out.number("suspended", progress.time_suspended(row.now()).0);
    out.system_cpu(row);
    out.limit(job.time_limit);
    out.total_and_user_cpu(row);
}

fn write_request(out: &mut Writer, row: &Row) {
    out.number("CPUs", row.job().required_cpus.or(row.job().cpus()).unwrap_or(0));
    let (per_cpu, per_node) = match row.job().memory_request {
        Some(MemoryRequest::PerCpu(each)) => (Some(each.0), None),
        Some(MemoryRequest::PerNode(each)) => (None, Some(each.0)),
        Some(MemoryRequest::WholeNode) => (None, Some(0)),
        None => (None, None),
    };
    out.optional("memory_per_cpu", per_cpu);
    out.optional("memory_per_node", per_node);
}

impl Document {
    fn write_association(&self, out: &mut Writer, row: &Row) {
        let (job, id) = (row.job(), row.notes().number(Note::AssociationId).unwrap_or(0));
        let [account, partition, user] = match (out.dialect, self.associations.get(&(job.cluster.clone(), id))) {
            (Dialect::V2605, _) => [""; 3],
            (_, Some(Fact::Association { account, partition, user, .. })) => {
                [account, partition, user].map(|name| &**name)
            }
            _ => return,
        };
        out.text("account", account);
        out.text("cluster", &job.cluster);
        out.text("partition", partition);
        out.text("user", user);
        out.number("id", id);
    }

    pub(super) fn write_job_before_steps(&self, out: &mut Writer, row: &Row) {
        let (job, notes, is_new) = (row.job(), row.notes(), out.dialect == Dialect::V2605);
        out.text("account", &job.account);
        out.map("comment", |out| {
            out.note("administrator", row, Note::AdminComment);
            out.note("job", row, Note::Comment);
            out.note("system", row, Note::SystemComment);
        });
        out.number("allocation_nodes", row.allocated_nodes().unwrap_or(0));
        out.map("array", |out| write_array(out, row));
        out.map("association", |out| self.write_association(out, row));
        out.note("block", row, Note::BlockId);
        out.text("cluster", &job.cluster);
        out.note("constraints", row, Note::Constraints);
        out.note("container", row, Note::Container);
        if is_new {
            write_sluid(out, "sluid", row, Note::DatabaseIndex);
        }
        let derived = u32::try_from(notes.number(Note::DerivedExitCode).unwrap_or(0)).ok();
        out.exit("derived_exit_code", derived.filter(|status| *status < NO_VALUE).map(state::exit_from_status));
        out.map("time", |out| write_times(out, row));
        if is_new {
            out.note("exclusive", row, Note::Exclusive);
        }
        out.exit("exit_code", row.progress.exit);
        out.note("extra", row, Note::Extra);
        out.note("failed_node", row, Note::FailedNode);
        let flags = notes.number(Note::Flags).unwrap_or(0);
        let set = (0..).zip(FLAGS).filter(|(bit, _)| flags >> bit & 1 == 1).map(|(_, name)| name);
        out.words("flags", (flags == 0).then_some("NONE").into_iter().chain(set));
        out.text("group", &row.group_name().unwrap_or_default());
        out.map("het", |out| {
            out.number("job_id", job.leader().unwrap_or_default().0);
            out.optional("job_offset", if let Some(Member::Component(at)) = job.member() { Some(at) } else { None });
        });
        out.number("job_id", job.id.0);
        out.text("name", &job.name);
        out.note("licenses", row, Note::Licenses);
        out.map("mcs", |out| out.note("label", row, Note::McsLabel));
        out.text("nodes", &job.nodes);
        if is_new {
            out.note("oversubscribe", row, Note::Oversubscribe);
        }
        out.text("partition", &job.partition);
        out.flag("hold", notes.number(Note::Priority) == Some(0));
        out.optional("priority", notes.number(Note::Priority).filter(|priority| *priority < NO_VALUE.into()));
        out.text("qos", &job.qos);
        out.note("qosreq", row, Note::RequestedQos);
        out.map("required", |out| write_request(out, row));
        out.canceller(row);
        out.counted("restart_cnt", row, Note::Restarts);
        out.map("reservation", |out| {
            out.counted("id", row, Note::ReservationId);
            out.text("name", row.reservation().unwrap_or_default());
            if is_new {
                out.note("requested", row, Note::RequestedReservation);
            }
        });
        out.text("script", row.listing.scripts.and_then(|scripts| scripts.of(row.record)).unwrap_or_default());
        if is_new {
            out.counted("segment_size", row, Note::SegmentSize);
            write_sluid(out, "original_sluid", row, Note::OriginalSluid);
        }
        out.text("stdin_expanded", &row.expanded_file(Note::StandardInput).unwrap_or_default());
        out.text("stdout_expanded", &row.expanded_file(Note::StandardOutput).unwrap_or_default());
        out.text("stderr_expanded", &row.expanded_file(Note::StandardError).unwrap_or_default());
        out.note("stdout", row, Note::StandardOutput);
        out.note("stderr", row, Note::StandardError);
        out.note("stdin", row, Note::StandardInput);
        out.map("state", |out| {
            out.state("current", row);
            let reason = || codes::reason(notes.number(Note::Reason).unwrap_or(0), row.listing.dialect);
            out.text("reason", notes.text(Note::Reason).unwrap_or_else(reason));
        });
    }

    pub(super) fn write_job_after_steps(&self, out: &mut Writer, row: &Row) {
        let job = row.job();
        out.note("submit_line", row, Note::SubmitLine);
        out.map("tres", |out| {
            self.write_resources(out, "allocated", &job.allocated, row.has_marker(Note::AllocatedUnsetEnergy));
            self.write_resources(out, "requested", &job.requested, row.has_marker(Note::RequestedUnsetEnergy));
        });
        out.text("used_gres", "");
        match row.user_name() {
            Some(name) => out.text("user", &name),
            None => out.null("user"),
        }
        let wckey = row.notes().text(Note::Wckey).unwrap_or_default();
        out.map("wckey", |out| {
            out.text("wckey", wckey.strip_prefix('*').unwrap_or(wckey));
            out.words("flags", wckey.starts_with('*').then_some("ASSIGNED_DEFAULT"));
        });
        out.note("working_directory", row, Note::WorkDir);
    }
}
