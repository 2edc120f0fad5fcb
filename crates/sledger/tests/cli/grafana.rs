//! The dashboards ask only for what there is.

use serde_json::Value;
use sledger_model::{GpuLoad, Micros, NodeReport, NodeStatus, Present, Stage};
use sledger_protocol::{Acknowledgement, Shipment, route};

use crate::daemons::{Served, unix_time};
use crate::postgres::Postgres;
use crate::shipments::{final_report, shipment};
use crate::site::{Site, project, testdata};

/// That of the variable for clusters, and each panel's.
fn queries(dashboard: &str, field: &str) -> Vec<String> {
    let dashboard: Value = serde_json::from_slice(&std::fs::read(project(dashboard)).unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let all = [&dashboard["templating"]["list"][1]["query"]].into_iter().chain(targets.map(|target| &target[field]));
    all.map(|query| query.as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_panel_finds_figures_in_postgres() {
    let postgres = Postgres::new();
    postgres.site().ok(&format!("import {}", testdata("24.11/dump.sql.zst")));
    // As Grafana's manual says that it expands them.
    let (from, to) = ("'2020-01-01T00:00:00Z'", "'2031-01-01T00:00:00Z'");
    for query in queries("grafana/history.json", "rawSql") {
        let sql = ["ended", "day"].into_iter().fold(query, |sql, column| {
            sql.replace(&format!("$__timeFilter({column})"), &format!("{column} BETWEEN {from} AND {to}"))
        });
        let rows = postgres.sql(&sql.replace("$__timeFrom()", from).replace("${cluster:sqlstring}", "'lab'")).success();
        assert!(rows.lines().any(|row| row.split('|').all(|value| !value.is_empty())), "{sql}: {rows}");
    }
}

/// A metric that has no value is left out, so this server has a feed, a node, and a running job with a GPU.
#[test]
fn each_metric_of_a_panel_is_served() {
    let (site, silent) = (Site::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = silent.local_addr().unwrap().port();
    site.write("slurmdbd.conf", format!("StorageHost=127.0.0.1\nStoragePort={port}\nStorageUser=u\n"));
    let (header, now) = ("JobID|Cluster|State|Submit|Start|NodeList|ReqMem|AllocTRES", unix_time());
    site.write("listing", format!("{header}\n1|lab|RUNNING|{now}|{now}|n1|1G|cpu=2,mem=1G,node=1,gres/gpu=1\n"));
    site.ok("import listing");
    let served = Served::new(site, "slurmdbd_conf = 'slurmdbd.conf'");
    let mut report = NodeReport { stage: Stage::Running, ..final_report(1, "n1", 1) };
    report.measured.usage.present = Some(Present::default());
    report.measured.hardware.gpu_load_now = Some(GpuLoad::IDLE);
    let Shipment { sent, status, mut lasting, .. } =
        shipment(vec![NodeReport { is_whole_job: true, ..report.clone() }, report]);
    let live = Shipment { sent, status: NodeStatus { cpu: Some(Micros(1)), ..status }, live: lasting.pop(), lasting };
    let _: Acknowledgement = served.client(None).post(route::SHIPMENTS, &live).unwrap();
    let metrics = served.get(&served.token("--user prometheus --role operator"), "/metrics").body;
    let queries = queries("grafana/live.json", "expr").join(" ");
    let names = queries.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let names: Vec<_> = names.filter(|name| name.starts_with("sledger_")).collect();
    assert!(!names.is_empty());
    for name in names {
        let declared = name.strip_suffix("_total").map_or(format!("{name} gauge"), |name| format!("{name} counter"));
        assert!(metrics.contains(&format!("# TYPE {declared}\n")), "{name} is not in {metrics}");
    }
}
