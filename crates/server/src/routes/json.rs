//! The JSON API.

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query as Parameters, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use sledger_model::hostlist::Hosts;
use sledger_model::{Horizon, Parts, Query, Record, Sums, Text, Timestamp, Window};
use sledger_report::{View, fleet, job, people, prepare};
use sledger_slurm::{job_id, lists, state};

use super::Shared;
use super::answer::{Out, answer};
use crate::identity::Identity;
use crate::now;
use crate::refusal::{Refusal, Result};

pub const JSON: &str = "application/json";

type Given<T> = std::result::Result<Parameters<T>, QueryRejection>;

fn parameters<T>(given: Given<T>) -> Result<T> {
    given.map(|given| given.0).map_err(|error| Refusal::bad(error.body_text()))
}

fn write(out: &mut Out, value: &Value) -> Result<()> {
    serde_json::to_writer(&mut out.bytes, value).map_err(Refusal::unavailable)
}

/// The last day, by default.
fn window(since: Option<i64>, until: Option<i64>) -> Result<Window> {
    let end = until.unwrap_or(now().0 + 1);
    let window = Window { start: Timestamp(since.unwrap_or(end.saturating_sub(86_400))), end: Timestamp(end) };
    if window.start <= window.end {
        Ok(window.within(Window::default()))
    } else {
        Err(Refusal::bad("since is after until"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    since: Option<i64>,
    until: Option<i64>,
    user: String,
    account: String,
    partition: String,
    cluster: String,
    name: String,
    state: String,
    node: Option<String>,
    limit: Option<u64>,
}

impl Filter {
    fn query(&self) -> Result<Query> {
        let states = lists::split(&self.state).into_iter().map(|name| state::parse(&name).map_err(Refusal::bad));
        let hosts = |list: &String| Hosts::parse(list).ok_or_else(|| Refusal::bad("node is not a list of nodes"));
        Ok(Query {
            window: window(self.since, self.until)?,
            users: lists::split(&self.user).iter().map(|user| people::user(user)).collect(),
            accounts: lists::split(&self.account),
            partitions: lists::split(&self.partition),
            clusters: lists::split(&self.cluster),
            names: lists::split(&self.name),
            states: states.collect::<Result<_>>()?,
            hosts: self.node.as_ref().map(hosts).transpose()?,
            never_eligible: true,
            parts: Parts { series: false, ..Parts::ALL },
            ..Query::default()
        })
    }
}

pub async fn jobs(
    State(server): Shared,
    Extension(caller): Extension<Identity>,
    filter: Given<Filter>,
) -> Result<Response> {
    let filter = parameters(filter)?;
    answer(server, caller, JSON, move |gate, out| {
        let (mut count, limit) = (0, filter.limit.unwrap_or(1000));
        out.bytes.extend(br#"{"jobs":["#);
        gate.jobs(filter.query()?, |mut record: Record| {
            count += 1;
            if count <= limit {
                out.bytes.extend((count > 1).then_some(b','));
                prepare(&mut record, View::Repaired, now());
                write(out, &job::listed_json(&record, now()))?;
            }
            out.pass_on().map(|()| count <= limit)
        })?;
        out.bytes.extend(format!(r#"],"more":{}}}"#, count > limit).bytes());
        Ok(())
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    cluster: Option<String>,
}

pub async fn job(
    State(server): Shared,
    Extension(caller): Extension<Identity>,
    Path(id): Path<String>,
    given: Given<Cluster>,
) -> Result<Response> {
    let (selector, cluster) = (job_id::parse_selector(&id).map_err(Refusal::bad)?, parameters(given)?.cluster);
    answer(server, caller, JSON, move |gate, out| {
        let query = job::everything_of(cluster.into_iter().map(Text::from).collect());
        // Another's job and one that does not exist get the same answer.
        let found = job::Dossier::find(gate, selector, None, query, View::Repaired, now())?;
        let dossier =
            found.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "there is no such job that you may see"))?;
        write(out, &job::json(&dossier, now()))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Period {
    since: Option<i64>,
    until: Option<i64>,
}

pub async fn usage(
    State(server): Shared,
    Extension(caller): Extension<Identity>,
    period: Given<Period>,
) -> Result<Response> {
    let window = parameters(period).and_then(|period| window(period.since, period.until))?;
    answer(server, caller, JSON, move |gate, out| {
        let horizon = Horizon { end: window.end.min(now()), runaways_at: Some(now()) };
        let mut payers = gate.totals(window, Sums::ByPayer, horizon)?.payers;
        payers.sort_by_cached_key(|(payer, _)| {
            [&payer.cluster, &payer.account, &payer.user, &payer.partition, &payer.qos].map(Text::clone)
        });
        let rows = payers.iter().map(|(payer, held)| {
            json!({
                "cluster": payer.cluster.known(),
                "account": payer.account.known(),
                "user": payer.user.known(),
                "partition": payer.partition.known(),
                "qos": payer.qos.known(),
                "wckey": payer.wckey.known(),
                "held": held.iter().collect::<Value>(),
            })
        });
        write(out, &json!({ "since": window.start.0, "until": window.end.0, "usage": rows.collect::<Value>() }))
    })
    .await
}

pub async fn nodes(State(server): Shared, Extension(caller): Extension<Identity>) -> Result<Response> {
    answer(server, caller, JSON, |gate, out| write(out, &fleet::json(&gate.nodes()?, now()))).await
}

pub async fn status(State(server): Shared, Extension(caller): Extension<Identity>) -> Result<Response> {
    answer(server, caller, JSON, |gate, out| {
        let standing = gate.standing()?;
        let status = json!({
            "version": &*standing.version,
            "time": standing.time.0,
            "caller": &*standing.caller,
            "role": standing.role.name(),
            "known_by": &*standing.known_by,
            "follows_slurmdbd": standing.follows_slurmdbd,
            "problems": fleet::problems(&standing.problems),
        });
        write(out, &status)
    })
    .await
}
