//! Steps and series, a row for each step or point. Jobs have the columns of `jobs`.

use anyhow::Result;
use sledger_model::{
    Bytes, Digest, Micros, Parts, Payer, Point, Query, Record, Series, Step, StepId, Text, Timestamp, Usage,
};
use sledger_slurm::state;

use crate::sheet::{Column, Sheet, Unit};
use crate::{History, View, jobs, prepare};

/// What ties a row to its run.
fn of_job<T: 'static>(job: fn(&T) -> Option<&Digest>) -> impl Iterator<Item = Column<T>> {
    let keys = ["id", "raw_id", "cluster", "user", "account", "partition", "submit_time"];
    jobs::columns().into_iter().filter(move |column| keys.contains(&column.key)).map(move |column| column.within(job))
}

/// The prepared records of the runs that a search of digests would find.
fn each_run(
    history: &mut dyn History,
    filter: &Query,
    parts: Parts,
    now: Timestamp,
    each: &mut dyn FnMut(Record, Digest) -> Result<()>,
) -> Result<()> {
    let has_patterns = filter.names.iter().any(|name| name.contains('*'));
    let names = if has_patterns { Vec::new() } else { filter.names.clone() };
    history.try_each_job(&Query { states: Vec::new(), names, parts, ..filter.clone() }, &mut |mut record| {
        prepare(&mut record, View::Repaired, now);
        let job = sledger_slurm::digest_of_prepared(&record, Payer::of(&record.job, &record.notes).into(), now);
        if filter.wants_digest(&job) { each(record, job) } else { Ok(()) }
    })
}

#[derive(Default)]
pub struct StepRow {
    job: Digest,
    step: Step,
    elapsed: Option<Micros>,
    usage: Usage,
}

impl StepRow {
    pub fn export(
        history: &mut dyn History,
        filter: &Query,
        now: Timestamp,
        sheet: &mut dyn Sheet<Self>,
    ) -> Result<()> {
        each_run(history, filter, Parts { series: false, ..Parts::ALL }, now, &mut |mut record, job| {
            let mut row = Self { job, ..Self::default() };
            for step in std::mem::take(&mut record.steps) {
                ((row.elapsed, row.usage), row.step) = (record.step_figures(&step, now), step);
                sheet.push(&row)?;
            }
            Ok(())
        })
    }

    #[rustfmt::skip]
    pub fn columns() -> Vec<Column<Self>> {
        use Unit::*;
        type C = Column<StepRow>;
        let exit = |it: &StepRow| it.step.progress.exit.filter(|_| it.step.progress.is_finished());
        let own = [
            C::text("step", |it| sledger_slurm::written(|out| sledger_slurm::job_id::write_step(out, &it.step)).split_off(1).into()),
            C::text("name", |it| (*it.step.name).into()),
            C::text("state", |it| it.step.progress.state.map_or("", state::name).into()),
            C::whole("exit_code", Id, move |it| jobs::exit_code(exit(it))),
            C::whole("signal", Id, move |it| jobs::signal(exit(it))),
            C::moment("start_time", |it| it.step.progress.start),
            C::moment("end_time", |it| it.step.progress.end),
            C::real("elapsed_seconds", Seconds, |it| Some(it.elapsed?.as_seconds())),
            C::text("node_list", |it| (*it.step.nodes).into()),
            C::whole("tasks", Count, |it| it.step.task_count()),
            C::whole("cpus", Count, |it| it.step.allocated.cpus),
            C::real("cpu_seconds", Seconds, |it| Some(it.usage.cpu?.value.total().as_seconds())),
            C::real("user_cpu_seconds", Seconds, |it| Some(it.usage.cpu?.value.if_split()?.user.as_seconds())),
            C::real("system_cpu_seconds", Seconds, |it| Some(it.usage.cpu?.value.if_split()?.system.as_seconds())),
            C::text("cpu_basis", |it| jobs::basis(it.usage.cpu)),
            C::whole("peak_memory_bytes", Bytes, |it| Some(it.usage.needed_memory?.value.0)),
            C::text("memory_basis", |it| jobs::basis(it.usage.needed_memory)),
            C::whole("charged_memory_bytes", Bytes, |it| Some(it.usage.charged_memory?.value.0)),
            C::whole("virtual_memory_bytes", Bytes, |it| Some(it.usage.virtual_size?.value.0)),
            C::whole("major_page_faults", Count, |it| Some(it.usage.major_faults?.value)),
            C::whole("read_bytes", Bytes, |it| Some(it.usage.read?.value.0)),
            C::whole("written_bytes", Bytes, |it| Some(it.usage.written?.value.0)),
        ];
        of_job(|it: &Self| Some(&it.job)).chain(own).collect()
    }
}

#[derive(Default)]
pub struct PointRow {
    job: Digest,
    step: Option<StepId>,
    node: Text,
    point: Point,
}

impl PointRow {
    /// The whole job on each node, and then each step over all its nodes.
    pub fn export(
        history: &mut dyn History,
        filter: &Query,
        now: Timestamp,
        sheet: &mut dyn Sheet<Self>,
    ) -> Result<()> {
        each_run(history, filter, Parts::ALL, now, &mut |record, job| {
            let mut row = Self { job, ..Self::default() };
            let mut push = |step, node: &Text, series: &Series| {
                (row.step, row.node) = (step, node.clone());
                series.points().iter().try_for_each(|point| {
                    row.point = *point;
                    sheet.push(&row)
                })
            };
            record.nodes().iter().try_for_each(|node| push(None, &node.name, &node.series))?;
            let mut of_steps = record.series.iter().filter(|each| each.step.is_some());
            of_steps.try_for_each(|each| push(each.step, &Text::default(), &each.series))
        })
    }

    pub fn columns() -> Vec<Column<Self>> {
        type C = Column<PointRow>;
        let size =
            |key, get: fn(&Point) -> Option<Bytes>| C::whole(key, Unit::Bytes, move |it| Some(get(&it.point)?.0));
        let own = [
            C::moment("start_time", |it| it.job.start),
            C::text("step", |it| it.step.map(|step| step.to_string()).unwrap_or_default().into()),
            C::text("node", |it| (*it.node).into()),
            C::real("seconds", Unit::Seconds, |it| Some(it.point.time.as_seconds())),
            C::real("cpu_seconds", Unit::Seconds, |it| Some(it.point.cpu.as_seconds())),
            size("memory_low_bytes", |point| point.memory_low),
            size("memory_high_bytes", |point| point.memory_high),
            size("read_bytes", |point| point.read),
            size("written_bytes", |point| point.written),
            C::real("gpu_busy_seconds", Unit::Seconds, |it| Some(it.point.gpu_busy?.as_seconds())),
            size("gpu_memory_bytes", |point| point.gpu_memory),
            size("lustre_read_bytes", |point| point.lustre_read),
            size("lustre_written_bytes", |point| point.lustre_written),
            size("fabric_received_bytes", |point| point.fabric_received),
            size("fabric_sent_bytes", |point| point.fabric_sent),
        ];
        of_job(|it: &Self| Some(&it.job)).chain(own).collect()
    }
}
