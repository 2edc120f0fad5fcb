//! A step's entry.

use std::ops::ControlFlow;

use sledger_model::Statistic::{Average, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
use sledger_model::{Direction, Note, Step, Timestamp, hostlist};
use sledger_slurm::codes::{self, NO_VALUE};
use sledger_slurm::version::Dialect;
use sledger_slurm::{job_id, tres, write_number, written};

use super::Document;
use super::syntax::{Container, ITEM, Writer};
use crate::View;
use crate::sacct::Row;

fn write_coded(out: &mut Writer, key: &str, row: &Row, note: Note, write: fn(&mut String, u64)) {
    match row.notes().text(note) {
        Some(text) => out.text(key, text),
        None => out.text(key, &written(|text| write(text, row.notes().number(note).unwrap_or(0)))),
    }
}

fn write_times(out: &mut Writer, row: &Row, step: &Step) {
    let seconds = |time: Option<Timestamp>| Some(time.unwrap_or_default().0 as u64);
    out.number("elapsed", row.elapsed().unwrap_or_default().0);
    out.optional("end", seconds(row.progress.end));
    out.optional("start", seconds(row.progress.start));
    out.number("suspended", row.progress.time_suspended(row.now()).0);
    out.system_cpu(row);
    if out.dialect == Dialect::V2605 {
        out.limit(step.time_limit);
    }
    out.total_and_user_cpu(row);
}

fn write_nodes(out: &mut Writer, row: &Row, step: &Step) {
    out.number("count", row.allocated_nodes().unwrap_or(0));
    out.text("range", &step.nodes);
    out.open("list", Container::List);
    let _ = hostlist::try_each(&step.nodes, |host| {
        out.text(ITEM, host);
        ControlFlow::Continue(())
    });
    out.close(Container::List);
}

fn write_names(out: &mut Writer, row: &Row, step: &Step) {
    let id = written(|id| {
        write_number(id, row.job().id.0);
        job_id::write_step(id, step);
    });
    out.text("id", &id);
    out.text("name", &step.name);
    if out.dialect == Dialect::V2605 {
        out.note("stderr", row, Note::StandardError);
        out.note("stdin", row, Note::StandardInput);
        out.note("stdout", row, Note::StandardOutput);
        out.text("stderr_expanded", &row.expanded_file(Note::StandardError).unwrap_or_default());
        out.text("stdin_expanded", &row.expanded_file(Note::StandardInput).unwrap_or_default());
        out.text("stdout_expanded", &row.expanded_file(Note::StandardOutput).unwrap_or_default());
    }
}

fn frequency(row: &Row) -> u64 {
    match row.listing.view {
        // Slurm prints the bits of the floating-point number.
        View::AsRecorded => row.frequency().unwrap_or(0.0).to_bits(),
        View::Repaired => row.frequency().unwrap_or(0.0) as u64,
    }
}

impl Document {
    pub(super) fn write_step(&self, out: &mut Writer, row: &Row) {
        let Some(step) = row.step else { return };
        let asked_for = |note| Some(step.notes.number(note).unwrap_or(0)).filter(|code| *code < NO_VALUE.into());
        out.map("time", |out| write_times(out, row, step));
        out.exit("exit_code", row.progress.exit);
        out.map("nodes", |out| write_nodes(out, row, step));
        out.map("tasks", |out| out.number("count", step.task_count().unwrap_or(0)));
        if out.dialect == Dialect::V2411 {
            out.text("pid", "");
        }
        out.map("CPU", |out| {
            out.map("requested_frequency", |out| {
                out.optional("min", asked_for(Note::MinimumFrequency));
                out.optional("max", asked_for(Note::MaximumFrequency));
            });
            write_coded(out, "governor", row, Note::Governor, codes::write_frequency);
        });
        out.canceller(row);
        out.state("state", row);
        out.map("statistics", |out| {
            out.map("CPU", |out| out.number("actual_frequency", frequency(row)));
            out.map("energy", |out| out.optional("consumed", step.notes.number(Note::ConsumedEnergy)));
        });
        out.map("step", |out| write_names(out, row, step));
        if out.dialect == Dialect::V2605 {
            out.note("submit_line", row, Note::SubmitLine);
        }
        out.map("task", |out| write_coded(out, "distribution", row, Note::Layout, codes::write_layout));
        out.map("tres", |out| {
            out.map("requested", |out| self.write_usage(out, step, Direction::In));
            out.map("consumed", |out| self.write_usage(out, step, Direction::Out));
            self.write_resources(out, "allocated", &step.allocated, row.has_marker(Note::AllocatedUnsetEnergy));
        });
    }

    fn write_usage(&self, out: &mut Writer, step: &Step, direction: Direction) {
        let spreads = || step.statistics.0.iter().filter(|spread| spread.direction == direction);
        for (key, statistics) in [("max", [Max, MaxTask, MaxNode]), ("min", [Min, MinTask, MinNode])] {
            let extremes = spreads().filter_map(|spread| {
                let [count, task, node] = statistics.map(|statistic| spread.get(statistic));
                let node = written(|name| _ = node.and_then(|index| hostlist::write_nth(name, &step.nodes, index)));
                let (count, task) = (count.unwrap_or(0), task.unwrap_or(0));
                (count != 0 || task != 0 || !node.is_empty())
                    .then(|| (tres::name(&spread.resource), count, (task, node)))
            });
            self.write_counts(out, key, extremes, |out, (task, node)| {
                out.number("task", task as i64);
                out.text("node", &node);
            });
        }
        for (key, statistic) in [("average", Average), ("total", Total)] {
            let counts =
                spreads().filter_map(|spread| Some((tres::name(&spread.resource), spread.get(statistic)?, ())));
            self.write_counts(out, key, counts, |_, ()| {});
        }
    }
}
