//! Running jobs that hold GPUs or nodes which are doing nothing.

use anyhow::Result;
use sledger_model::{
    Digest, HeldGpu, Measurement, Micros, NodeUse, Parts, Payer, Point, Query, Record, Seconds, Selector, Text,
    Timestamp, hostlist,
};

use crate::sheet::{Column, Unit};
use crate::top::Running;
use crate::{History, View, jobs, prepare};

/// Of one CPU, or one GPU. Less than this is a shell or a driver ticking over.
const STIRRING: f64 = 0.02;

pub const USUAL_PATIENCE: Seconds = Seconds(1800);

pub struct Idle {
    pub job: Digest,
    /// As `node:name`.
    pub gpus: Vec<Text>,
    pub nodes: Vec<Text>,
}

#[derive(Default)]
pub struct Watch {
    /// Those with the most idle GPUs first, and then nodes.
    pub idle: Vec<Idle>,
    pub running: u64,
    pub measured: u64,
}

/// Whether the latest reading leaves room for it. Only then are a job's series read.
fn may_be_idle(node: &NodeUse) -> bool {
    !node.hardware.gpus.is_empty() || node.usage.present.is_none_or(|now| now.cpu.as_seconds() < 0.5)
}

/// The node's idle GPUs, and whether all of it is idle.
fn judge(node: &NodeUse, elapsed: Micros, patience: Micros) -> (Vec<&HeldGpu>, bool) {
    let points = node.series.points();
    // With no point that early, the job's start serves.
    let is_still = |total: Option<Micros>, get: fn(&Point) -> Option<Micros>| {
        let earlier = points.iter().filter(|point| point.time <= elapsed - patience);
        let (then, before) = earlier.rev().find_map(|point| Some((point.time, get(point)?))).unwrap_or_default();
        total.and_then(|total| (total - before).share_of(elapsed - then)).is_some_and(|busy| busy < STIRRING)
    };
    let are_gpus_still = is_still(node.hardware.gpu_load.and_then(|load| load.busy), |point| point.gpu_busy);
    let was_never_used = |gpu: &HeldGpu| {
        gpu.load.busy.and_then(|busy| busy.share_of(elapsed)).is_some_and(|busy| busy < STIRRING / 10.0)
    };
    let gpus: Vec<_> = node.hardware.gpus.iter().filter(|gpu| are_gpus_still || was_never_used(gpu)).collect();
    let are_cpus_still = is_still(node.usage.cpu.map(|cpu| cpu.value.total()), |point| Some(point.cpu));
    let is_idle = are_cpus_still && gpus.len() == node.hardware.gpus.len();
    (gpus, is_idle)
}

impl Idle {
    fn of(record: &Record, measured: &Measurement, patience: Seconds, now: Timestamp) -> Option<Self> {
        let (mut gpus, mut nodes) = (Vec::new(), Vec::new());
        for node in record.nodes().iter() {
            let (idle_gpus, is_idle) = judge(node, measured.elapsed, patience.micros());
            gpus.extend(idle_gpus.iter().map(|gpu| Text::from(format!("{}:{}", node.name, gpu.name))));
            nodes.extend(is_idle.then(|| node.name.clone()));
        }
        let job = || sledger_slurm::digest_of_prepared(record, Payer::of(&record.job, &record.notes).into(), now);
        (!gpus.is_empty() || !nodes.is_empty()).then(|| Self { job: job(), gpus, nodes })
    }
}

impl Watch {
    /// Something counts as idle once it has been for `patience`.
    pub fn of(history: &mut dyn History, filter: &Query, patience: Seconds, now: Timestamp) -> Result<Self> {
        let (mut watch, mut suspects) = (Self::default(), Vec::new());
        let query = Running::query(Query { names: Vec::new(), every_run: false, ..filter.clone() }, now);
        history.each_job(&query, &mut |mut record| {
            if !filter.wants_name(&record.job.name)
                || !filter.wants_outcome(record.job.progress.state, record.job.source == sledger_model::Source::Run)
            {
                return;
            }
            prepare(&mut record, View::Repaired, now);
            watch.running += 1;
            if let Some(measured) = Running::current(&record, now) {
                watch.measured += 1;
                if measured.elapsed >= patience.micros() && record.nodes().iter().any(may_be_idle) {
                    suspects.push(Selector {
                        job: record.job.id,
                        run: Some(record.job.filed_at()),
                        ..Selector::default()
                    });
                }
            }
        })?;
        if !suspects.is_empty() {
            history.each_job(
                &Query { jobs: suspects.into_iter().collect(), parts: Parts::ALL, ..query },
                &mut |mut record| {
                    prepare(&mut record, View::Repaired, now);
                    watch.idle.extend(
                        Running::current(&record, now).and_then(|measured| Idle::of(&record, measured, patience, now)),
                    );
                },
            )?;
        }
        watch.idle.sort_by_key(|idle| std::cmp::Reverse((idle.gpus.len(), idle.nodes.len())));
        Ok(watch)
    }

    /// For when nothing is idle, or not all could be checked.
    pub fn in_words(&self) -> String {
        let jobs = |number: u64| crate::count(number, "running job");
        match (self.running, self.measured) {
            (0, _) => "No job is running.".to_owned(),
            (running, 0) => format!("Nothing is known of {}: that takes the agent.", jobs(running)),
            (running, measured) if measured < running => format!(
                "{} of {} are idle; nothing is known of {}.",
                self.idle.len(),
                jobs(measured),
                running - measured
            ),
            (running, _) => format!("{} of {} idle.", self.idle.len(), jobs(running)),
        }
    }
}

pub fn columns() -> Vec<Column<Idle>> {
    type C = Column<Idle>;
    let of_job = |keys: &'static [&str]| {
        let columns = jobs::columns().into_iter().filter(|column| keys.contains(&column.key));
        columns.map(|column| column.within(|idle: &Idle| Some(&idle.job)))
    };
    let names = |names: &[Text]| names.iter().map(|name| &**name).collect::<Vec<_>>().join(",");
    let own = [
        C::whole("idle_gpus", Unit::Count, |idle| Some(idle.gpus.len())).shown("Idle GPUs", 1),
        C::whole("idle_nodes", Unit::Count, |idle| Some(idle.nodes.len())).shown("Idle nodes", 1),
        C::text("idle_gpu_list", move |idle| names(&idle.gpus).into()).shown("Which GPUs", 4),
        C::text("idle_node_list", |idle| hostlist::compress(idle.nodes.iter().map(|node| &**node)).into())
            .shown("Which nodes", 4),
    ];
    of_job(&["id", "name", "cluster", "user", "account", "elapsed_seconds", "nodes", "gpus"]).chain(own).collect()
}
