//! Metrics for Prometheus. Each job would be a new series, so jobs are labelled only when that is asked for.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query as Parameters, State};
use axum::http::StatusCode;
use axum::response::Response;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::Deserialize;
use sledger_model::{NodeStatus, Query};
use sledger_report::top::Running;
use sledger_report::{View, fleet, prepare};

use super::Shared;
use super::answer::answer;
use crate::gate::Gate;
use crate::identity::Identity;
use crate::refusal::{Refusal, Result};
use crate::{Server, now};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;
type Figure<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

#[derive(Default)]
pub struct Counters {
    requests: Family<Labels, Counter>,
    seconds: Family<Labels, Counter<f64, AtomicU64>>,
    pub reports: Counter,
}

impl Counters {
    pub fn note_request(&self, route: &str, status: StatusCode, took: Duration) {
        let route = ("route", route.to_owned());
        self.requests.get_or_create(&vec![route.clone(), ("status", status.as_str().to_owned())]).inc();
        self.seconds.get_or_create(&vec![route]).inc_by(took.as_secs_f64());
    }
}

fn label(name: &'static str, value: &str) -> (&'static str, String) {
    (name, value.to_owned())
}

/// Items with the same labels add up. A figure that is not known is left out.
fn register<T>(registry: &mut Registry, items: &[T], labels: impl Fn(&T) -> Labels, figures: &[Figure<T>]) {
    for (name, help, figure) in figures {
        let gauges = Gauges::default();
        for (item, value) in items.iter().filter_map(|item| Some((item, figure(item)?))) {
            gauges.get_or_create(&labels(item)).inc_by(value);
        }
        registry.register(*name, *help, gauges);
    }
}

const OF_NODES: [Figure<NodeStatus>; 6] = [
    ("node_lag_seconds", "How far behind the node's reports are", |node| Some(fleet::lag(node, now()).0 as f64)),
    ("node_steps", "Steps running on the node", |node| Some(node.steps.into())),
    ("node_problems", "Problems that its agent reports", |node| Some(node.problems.len() as f64)),
    ("node_spooled_bytes", "Reports waiting in its spool", |node| Some(node.spooled.0 as f64)),
    ("node_agent_cpus", "CPUs that its agent keeps busy", |node| Some(node.cpu?.as_seconds())),
    ("node_agent_memory_bytes", "Its agent's private memory", |node| Some(node.private_memory?.0 as f64)),
];

const OF_JOBS: [Figure<Running>; 8] = [
    ("running_jobs", "Jobs that are running", |_| Some(1.0)),
    ("measured_jobs", "Running jobs with a current measurement", |job| job.present.map(|_| 1.0)),
    ("allocated_cpus", "CPUs that running jobs hold", |job| job.cpus.map(f64::from)),
    ("busy_cpus", "CPUs that the measured jobs keep busy", |job| Some(job.present?.cpu.as_seconds())),
    ("allocated_memory_bytes", "Memory that running jobs hold", |job| Some(job.memory?.0 as f64)),
    ("needed_memory_bytes", "Memory that the measured jobs need now", |job| Some(job.present?.memory.0 as f64)),
    ("allocated_gpus", "GPUs that running jobs hold", |job| Some(job.gpus? as f64)),
    ("busy_gpus", "GPUs that the measured jobs keep busy", |job| Some(job.gpu_load?.busy?.as_seconds())),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    jobs: bool,
}

fn gather(server: &Server, gate: &mut Gate, by_job: bool) -> Result<Registry> {
    gate.only_staff("read the metrics")?;
    let (mut registry, Counters { requests, seconds, reports }) = (Registry::with_prefix("sledger"), &server.counters);
    registry.register("requests", "Requests answered", requests.clone());
    registry.register("request_seconds", "Time until the answers began", seconds.clone());
    registry.register("reports", "Agents' reports stored", reports.clone());
    let feed: Figure<Duration> =
        ("feed_age_seconds", "Time since slurmdbd's database was last read", |age| Some(age.as_secs_f64()));
    register(&mut registry, server.feed.age().as_slice(), |_| Vec::new(), &[feed]);
    register(&mut registry, &gate.nodes()?, |node| vec![label("node", &node.node)], &OF_NODES);
    let mut jobs = Vec::new();
    gate.jobs(Running::query(Query::default(), now()), |mut record| {
        prepare(&mut record, View::Repaired, now());
        jobs.push(Running::of(&record, now()));
        Ok(true)
    })?;
    let labels = |job: &Running| {
        let own = [label("job_id", &job.id), label("user", &job.user), label("account", &job.account)];
        [label("cluster", &job.cluster), label("partition", &job.partition)]
            .into_iter()
            .chain(own.into_iter().filter(|_| by_job))
            .collect()
    };
    register(&mut registry, &jobs, labels, &OF_JOBS);
    Ok(registry)
}

pub async fn metrics(
    State(server): Shared,
    Extension(caller): Extension<Identity>,
    choice: std::result::Result<Parameters<Choice>, QueryRejection>,
) -> Result<Response> {
    let by_job = choice.map_err(|error| Refusal::bad(error.body_text()))?.jobs;
    answer(Arc::clone(&server), caller, OPENMETRICS, move |gate, out| {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &gather(&server, gate, by_job)?)
            .map_err(Refusal::unavailable)?;
        out.bytes = text.into_bytes();
        Ok(())
    })
    .await
}
