//! `#SBATCH` lines for next time, with the evidence in words.

mod backtest;

use anyhow::Result;
pub use backtest::Backtest;
use sledger_model::{
    Advice, Bytes, Digest, Evidence, Experience, FEWEST_RUNS, Mebibytes, Micros, Query, Search, Seconds, Timestamp,
    User, Verdict, Window, name_pattern,
};
use sledger_slurm::{duration, written};

use crate::human::{self, count};
use crate::sheet::{Column, Screen, Unit};
use crate::{History, jobs, people};

pub const USUAL_SPAN: Seconds = Seconds(90 * 86_400);

/// A filter on states or nodes must not hide the runs that were killed.
fn experience(history: &mut dyn History, query: &Query, now: Timestamp) -> Result<Experience> {
    let names = query.names.iter().map(|name| name_pattern(name)).collect();
    let (query, mut experience) =
        (Query { states: Vec::new(), hosts: None, names, ..query.clone() }, Experience::default());
    history.search(&Search { query, newest_first: false, now }, &mut |found| {
        experience.learn(found.whole());
        Ok(())
    })?;
    Ok(experience)
}

/// For each script that has a run which the query matches. Those with something to change come first, the latest first.
pub fn for_all(history: &mut dyn History, query: &Query, now: Timestamp) -> Result<Vec<Advice>> {
    let (experience, mut latest) = (experience(history, query, now)?, sledger_model::Latest::default());
    history.search(&Search { query: query.clone(), newest_first: true, now }, &mut |found| {
        latest.offer(found.whole());
        Ok(())
    })?;
    let mut all: Vec<_> = latest.runs().filter_map(|run| experience.advice(run)).collect();
    all.sort_by_key(|advice| {
        std::cmp::Reverse((advice.changes_anything(), advice.like.filed, advice.like.particulars.id))
    });
    Ok(all)
}

/// From the runs since some months before it.
pub fn for_job(history: &mut dyn History, job: &Digest, now: Timestamp) -> Result<Option<Advice>> {
    let query = Query {
        window: Window { start: Timestamp(job.filed.0 - USUAL_SPAN.0 as i64), end: Timestamp::MAX },
        users: (job.payer.user.known().is_some() || job.payer.uid.is_some())
            .then(|| User { name: job.payer.user.known().map(Into::into), uid: job.payer.uid })
            .into_iter()
            .collect(),
        clusters: vec![job.payer.cluster.clone()],
        names: vec![job.particulars.name.clone()],
        ..Query::default()
    };
    Ok(experience(history, &query, now)?.advice(job))
}

fn memory_option(Mebibytes(size): Mebibytes) -> String {
    if size.is_multiple_of(1024) { format!("--mem={}G", size / 1024) } else { format!("--mem={size}M") }
}

/// One option, or with no `option` something that is left as it is.
pub struct Point {
    pub option: Option<String>,
    pub reason: String,
}

fn showed(evidence: Evidence, verb: &str, show: impl Fn(f64) -> String) -> String {
    let (least, most) = (show(evidence.least), show(evidence.most));
    let range = if least == most { most } else { format!("{least} to {most}") };
    format!("{} {verb} {range}", count(evidence.measured as u64, "completed run"))
}

fn point<T: Copy>(
    verdict: Verdict<T>,
    [topic, verb, kill]: [&str; 3],
    asked: Option<String>,
    show: impl Fn(f64) -> String,
    option: impl Fn(T) -> String,
) -> Point {
    let evidence = verdict.evidence.map(|evidence| showed(evidence, verb, show));
    let killed = (verdict.kills > 0).then(|| format!("{} {kill}", count(verdict.kills as u64, "run")));
    let is_scant = verdict.kills == 0 && verdict.evidence.is_none_or(|evidence| evidence.measured < FEWEST_RUNS);
    let scant = is_scant.then(|| {
        if evidence.is_some() {
            format!("it takes {FEWEST_RUNS} to judge")
        } else {
            "no completed run was measured".to_owned()
        }
    });
    let parts = [asked.map(|asked| format!("asked for {asked}")), killed, evidence, scant];
    Point {
        option: verdict.advised.map(option),
        reason: format!("{topic}: {}", parts.into_iter().flatten().collect::<Vec<_>>().join("; ")),
    }
}

pub fn points(advice: &Advice) -> Vec<Point> {
    let Advice { like, memory, time, cpus, .. } = advice;
    let each = if like.node_count > Some(1) { " a node" } else { "" };
    let size = |mebibytes: f64| human::bytes(Bytes((mebibytes * 1048576.0) as u64));
    let length = |seconds: f64| human::time(Micros((seconds.ceil() * 1e6) as u64));
    let asked = like.memory_a_node().map(|asked| format!("{}{each}", human::bytes(asked.bytes())));
    let time_option = |limit| {
        written(|out| {
            out.push_str("--time=");
            duration::write(out, limit)
        })
    };
    let mut points = vec![
        point(*memory, ["Memory", "needed", "ran out of it"], asked, size, memory_option),
        point(
            *time,
            ["Time", "took", "timed out"],
            like.time_limit.map(|limit| human::time(limit.micros())),
            length,
            time_option,
        ),
        point(
            *cpus,
            ["CPUs", "kept busy", ""],
            like.cpus.map(|cpus| cpus.to_string()),
            |busy| format!("{busy:.1}"),
            |cpus| format!("--cpus-per-task={cpus}"),
        ),
    ];
    let idle = |runs: usize| Point {
        option: None,
        reason: format!("GPUs: {} left them idle, so try without", count(runs as u64, "completed run")),
    };
    points.extend(advice.idle_gpu_runs.map(idle));
    points
}

pub fn nothing_to_change(advice: &Advice) -> &'static str {
    let evidence = [advice.memory.evidence, advice.time.evidence];
    match evidence.into_iter().flatten().any(|evidence| evidence.measured >= FEWEST_RUNS) {
        true => "Nothing can safely be lowered.",
        false => "There is too little to go by yet.",
    }
}

pub fn sbatch_lines(advice: &Advice) -> Vec<String> {
    points(advice).into_iter().filter_map(|point| Some(format!("#SBATCH {}", point.option?))).collect()
}

pub fn screen(advice: &Advice, screen: &Screen) -> String {
    let like = &advice.like;
    let whose =
        Some(people::name_if_known(&like.payer)).filter(|user| !user.is_empty()).map(|user| format!(" by {user}"));
    let heading = format!(
        "{}{}: {} like job {}",
        like.particulars.name.known().unwrap_or("Unnamed"),
        whose.unwrap_or_default(),
        count(advice.runs as u64, "run"),
        jobs::id(like)
    );
    let point = |point: Point| {
        let reason =
            screen.paragraph("# ", &format!("{}{}", point.reason, if point.option.is_some() { "" } else { "." }));
        reason + &point.option.map(|option| format!("#SBATCH {option}\n")).unwrap_or_default()
    };
    let none = (!advice.changes_anything()).then(|| format!("# {}\n", nothing_to_change(advice)));
    screen.paragraph("## ", &heading) + &points(advice).into_iter().map(point).chain(none).collect::<String>()
}

#[rustfmt::skip]
pub fn columns() -> Vec<Column<Advice>> {
    use Unit::*;
    type C = Column<Advice>;
    let bytes = |mebibytes: f64| (mebibytes * 1048576.0) as u64;
    let of_like = jobs::columns().into_iter().filter(|column| ["id", "name", "cluster", "user", "partition", "time_limit_seconds", "nodes", "cpus", "gpus"].contains(&column.key));
    let own = [
        C::whole("runs", Count, |it| Some(it.runs)),
        C::text("sbatch", |it| sbatch_lines(it).join("\n").into()),
        C::whole("memory_per_node_bytes", Bytes, |it| Some(it.like.memory_a_node()?.bytes().0)),
        C::whole("advised_memory_per_node_bytes", Bytes, |it| Some(it.memory.advised?.bytes().0)),
        C::whole("memory_measured_runs", Count, |it| Some(it.memory.evidence.map_or(0, |it| it.measured))),
        C::whole("highest_memory_bytes", Bytes, move |it| Some(bytes(it.memory.evidence?.most))),
        C::whole("out_of_memory_runs", Count, |it| Some(it.memory.kills)),
        C::whole("advised_time_limit_seconds", Seconds, |it| Some(it.time.advised?.0)),
        C::real("longest_seconds", Seconds, |it| Some(it.time.evidence?.most)),
        C::whole("timed_out_runs", Count, |it| Some(it.time.kills)),
        C::whole("advised_cpus", Count, |it| it.cpus.advised),
        C::real("most_busy_cpus", Count, |it| Some(it.cpus.evidence?.most)),
        C::whole("idle_gpu_runs", Count, |it| it.idle_gpu_runs),
    ];
    of_like.map(|column| column.within(|it: &Advice| Some(&it.like))).chain(own).collect()
}
