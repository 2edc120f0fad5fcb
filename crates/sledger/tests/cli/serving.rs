//! The server: the same answers as a file's, its transports, its limits and its upkeep.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::daemons::{Served, unix_time};
use crate::recorded::{NOW_OF_26_05, read};
use crate::shipments::{final_report, ship};
use crate::site::{Outcome, Site, eventually, testdata};

const HISTORY: &str = "24.11/dump.sql.zst";
const ALL: &str = "sacct -aD -S 2020-01-01 -E 2027-01-02T23:00 -P -o JobID,User,State,End,AllocTRES,MaxRSS";

#[test]
fn every_command_answers_as_it_does_on_the_file() {
    let served = Served::new(Site::new(), "");
    let imported = served.ok(&format!("import {} {}", testdata(HISTORY), testdata("basil/1.3.xml")));
    let file = Site::new();
    assert_eq!(imported, file.ok(&format!("import {} {}", testdata(HISTORY), testdata("basil/1.3.xml"))));
    let recorded = read("24.11/queries.txt.zst");
    let queries = recorded.lines().filter_map(|line| line.strip_prefix("$ "));
    let others = [
        "sledger job 1",
        "sledger job --json 2",
        "sledger jobs -S 2026 --csv",
        "sledger jobs -S 2026 --sort -cpu_idle -n 7",
        "sledger usage -S 2026 --by user,month --json",
        "sledger waste -S 2026",
        "sledger advise -u u043 -S 2026 --all",
        "sledger export steps --json",
        "sledger audit",
        "sledger rollup",
        "sledger inventory --stored",
        "seff 1",
        "sacct -B -j 1,2",
    ];
    for site in [&file, &served.site] {
        site.program(&[crate::site::BINARY.into(), "link".into(), "links".into()])
            .env_remove("SLEDGER_DB")
            .output()
            .unwrap();
    }
    let mut printed = 0;
    for command in queries.step_by(3).chain(others) {
        let call = |site: &Site, setting| {
            site.shell(&format!("{setting}; sledger() {{ $SLEDGER \"$@\"; }}; export PATH=$PWD/links:$PATH SLEDGER_NOW={NOW_OF_26_05}; {command}"))
        };
        let (ours, files) =
            (call(&served.site, "unset SLEDGER_DB; export HOME=$PWD SLEDGER_SERVER=$PWD/socket"), call(&file, ":"));
        assert!(
            (ours.status, &ours.out, &ours.err) == (files.status, &files.out, &files.err),
            "{command}\n{ours:?}\n{files:?}"
        );
        printed += ours.out.len();
    }
    assert!(printed > 100_000, "{printed}");
}

#[test]
fn a_users_own_runs_show_beside_the_servers_jobs() {
    let served = Served::new(Site::with("26.05/dump.sql"), "");
    let before = served.ok(ALL);
    served.ok("run -Q -J mine -- true");
    assert!(served.ok(ALL).starts_with(&before));
    assert_eq!(served.ok("sacct -nPX -M local -o JobName"), "mine\n");
    assert!(served.ok("job").starts_with("Job 1 mine"));
    assert_eq!(served.site.list("-X -M local"), [""; 0]);
    // A server on the user's own ledger shows each of them once.
    served.site.ok("run -Q -J served -- true");
    assert_eq!(served.site.ok("--server ./socket sacct -nPX -M local -o JobName"), "served\n");
}

#[test]
fn https_is_set_up_in_one_command_and_nothing_else_leaves_loopback() {
    let site = Site::with("26.05/dump.sql");
    site.call("serve --listen 0.0.0.0:0").fails_with("without TLS it listens on loopback only");
    site.call("--server http://example.invalid sacct").fails_with("is none of");
    site.write("slurmdbd.conf", "StorageUser=slurm\n");
    for folder in ["made", "other"] {
        assert_eq!(
            site.ok(&format!("setup 127.0.0.1 --slurmdbd-conf slurmdbd.conf --root {folder}")).matches("wrote").count(),
            5
        );
    }
    assert_eq!(site.ok("setup 127.0.0.1 --slurmdbd-conf slurmdbd.conf --root made").matches("kept").count(), 5);
    assert_eq!(
        site.shell("grep -rl PRIVATE made; stat -c %a made/var/lib/sledger/server.key").out,
        "made/var/lib/sledger/server.key\n600\n"
    );
    let served =
        Served::new(site, "certificate = 'made/etc/sledger/server.pem'\nkey = 'made/var/lib/sledger/server.key'");
    let (token, url) = (served.token("--user any --role operator"), served.url());
    let call = |folder: &str, arguments| {
        let mut command = served.command(arguments);
        command
            .env("SLEDGER_SERVER", &url)
            .env("SLEDGER_TOKEN", &token)
            .env("SLEDGER_CERTIFICATE", format!("{folder}/etc/sledger/server.pem"));
        Outcome::from(command.output().unwrap())
    };
    assert!(url.starts_with("https://") && call("made", ALL).success() == served.site.ok(ALL));
    call("other", ALL).fails_with("certificate");
    assert!(call("other", "doctor").out.contains("Cure: copy /etc/sledger/server.pem"));
}

/// As much of JSON Schema as the document uses.
#[track_caller]
fn assert_fits(document: &Value, schema: &Value, value: &Value) -> Vec<String> {
    if let Some(path) = schema["$ref"].as_str() {
        return assert_fits(document, document.pointer(&path[1..]).unwrap(), value);
    }
    let mut described: Vec<_> =
        schema["allOf"].as_array().into_iter().flatten().flat_map(|part| assert_fits(document, part, value)).collect();
    let kinds: &[&str] = match value {
        Value::Null => &["null"],
        Value::Bool(_) => &["boolean"],
        Value::Number(number) if number.is_f64() => &["number"],
        Value::Number(_) => &["number", "integer"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    };
    assert!(
        schema["type"].is_null() || kinds.iter().any(|kind| schema["type"].to_string().contains(kind)),
        "{value} is no {schema}"
    );
    assert!(schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value)), "{value} is no {schema}");
    for (key, part) in schema["properties"].as_object().into_iter().flatten().filter(|_| value.is_object()) {
        assert_described(document, part, value.get(key).unwrap_or_else(|| panic!("{key} is missing")));
        described.push(key.clone());
    }
    value.as_array().into_iter().flatten().for_each(|item| assert_described(document, &schema["items"], item));
    described
}

#[track_caller]
fn assert_described(document: &Value, schema: &Value, value: &Value) {
    let described = assert_fits(document, schema, value);
    let mut keys = value.as_object().into_iter().flat_map(|object| object.keys()).filter(|_| !described.is_empty());
    assert_eq!(keys.find(|key| !described.contains(key)), None);
}

#[test]
fn the_json_api_is_as_its_document_says() {
    let served = Served::new(Site::with(HISTORY), "");
    served.record([900], "RUNNING");
    ship(&served, vec![final_report(900, "n1", 7)]).unwrap();
    let (token, document) = (served.token("--user any --role operator"), served.http("GET /openapi.json", &[]).json());
    for (path, query) in [
        ("jobs", "jobs?since=0"),
        ("jobs/{id}", "jobs/900"),
        ("usage", "usage?since=0"),
        ("nodes", "nodes"),
        ("status", "status"),
    ] {
        let schema = &document["paths"][format!("/v1/{path}")]["get"]["responses"]["200"]["content"]["application/json"]
            ["schema"];
        assert!(schema.is_object(), "{path}");
        assert_described(&document, schema, &served.get(&token, &format!("/v1/{query}")).json());
    }
    let ids = |query: &str| {
        let listed = served.get(&token, &format!("/v1/jobs?since=0&{query}")).json();
        (
            listed["jobs"].as_array().unwrap().iter().map(|job| format!("{}\n", job["raw_id"])).collect::<String>(),
            listed["more"].clone(),
        )
    };
    assert_eq!(
        ids("user=cy,ben&account=astro,physics&state=completed"),
        (served.ok("sacct -nPX -S 1970-01-02 -u cy,ben -A astro,physics -E now -s CD -o JobIDRaw"), json!(false))
    );
    assert_eq!((ids("limit=2").0.lines().count(), ids("limit=2").1), (2, json!(true)));
    assert_eq!(served.get(&token, "/v1/jobs/900").json()["cpu_seconds"], 7.0);
    for (bad, cause) in
        [("jobs?usr=ada", "usr"), ("jobs?state=tired", "tired"), ("jobs?since=9&until=1", "after"), ("jobs/x", "x")]
    {
        let reply = served.get(&token, &format!("/v1/{bad}"));
        assert!(reply.status == 400 && reply.body.contains(cause), "{reply:?}");
    }
}

#[test]
fn metrics_name_jobs_only_on_request() {
    let served = Served::new(Site::new(), "");
    served.record([5, 6], "RUNNING");
    ship(&served, vec![final_report(5, "n\"1", 7)]).unwrap();
    let token = served.token("--user prometheus --role operator");
    let metrics = served.get(&token, "/metrics").body;
    for line in [
        r#"sledger_running_jobs{cluster="lab",partition=""} 2.0"#,
        "sledger_reports_total 1",
        r#"sledger_node_steps{node="n\"1"} 0.0"#,
    ] {
        assert!(metrics.lines().any(|each| each == line), "{line} is not in {metrics}");
    }
    assert!(
        !metrics.contains("job_id") && !metrics.contains("ada") && !metrics.contains("sledger_busy_cpus{"),
        "{metrics}"
    );
    assert!(served.get(&token, "/metrics?jobs=true").body.contains(r#"job_id="6",user="ada""#));
}

#[test]
fn what_is_past_a_limit_is_refused_by_name() {
    let served = Served::new(Site::with(HISTORY), "requests_a_second = 5\nquery_seconds = 0.0002");
    let token = served.token("--user any --role operator");
    let large =
        served.http("POST /v1/ledger/pages", &[&format!("Authorization: Bearer {token}"), "Content-Length: 9000000"]);
    assert!(large.status == 413 && large.body.contains("8 MiB"), "{large:?}");
    served.call_with(&token, ALL).fails_with("query_seconds");
    let hasty = (0..5000).map(|_| served.get(&token, "/v1/nodes")).find(|reply| reply.status != 200).unwrap();
    assert!(
        hasty.status == 429 && hasty.body.contains("requests_a_second") && hasty.head.contains("retry-after"),
        "{hasty:?}"
    );
    assert!((0..5000).any(|_| served.get("guessed", "/v1/nodes").status == 429));
    // Agents have no such limit.
    (0..30).for_each(|job| ship(&served, vec![final_report(job, "n1", 1)]).unwrap());
}

#[test]
fn slow_readers_hold_up_neither_ingest_nor_others() {
    let served = Served::new(Site::new(), "queries_at_once = 2");
    served.record(1..=20_000, "COMPLETED");
    let token = served.token("--user slow --role operator");
    let stall = || {
        let mut stream = served.connect();
        write!(stream, "GET /v1/jobs?limit=99999 HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
        stream.read_exact(&mut [0; 100]).unwrap();
        stream
    };
    let stalled = [stall(), stall()];
    ship(&served, vec![final_report(20_000, "n1", 7)]).unwrap();
    assert_eq!(served.job(20_000)["cpu_seconds"], 7.0);
    let third = served.get(&token, "/v1/status");
    assert!(third.status == 429 && third.body.contains("queries_at_once"), "{third:?}");
    drop(stalled);
    eventually(|| served.get(&token, "/v1/status").status == 200);
}

#[test]
fn an_answer_that_is_cut_off_is_an_error() {
    let mut served = Served::new(Site::new(), "");
    served.record(1..=60_000, "COMPLETED");
    let piped = std::process::Stdio::piped;
    let mut reader = served.command("sacct -a -o all").stdout(piped()).stderr(piped()).spawn().unwrap();
    reader.stdout.as_mut().unwrap().read_exact(&mut [0; 100_000]).unwrap();
    served.server = None;
    let output = reader.wait_with_output().unwrap();
    Outcome::from(std::process::Output { stdout: Vec::new(), ..output }).fails_with("cut off");
}

#[test]
fn a_backup_is_of_one_moment() {
    let served = Served::new(Site::new(), "");
    served.record(1..=2000, "COMPLETED");
    std::thread::scope(|scope| {
        // Each shipment is two jobs' reports, stored together or not at all.
        scope.spawn(|| {
            (1..=100).for_each(|job| {
                ship(&served, vec![final_report(job, "n1", 1), final_report(job + 1000, "n1", 1)]).unwrap()
            })
        });
        eventually(|| is_measured(&served.job(1)));
        served.ok("backup copy.db");
    });
    let measured = served.site.ok("--db copy.db sacct -anPX -o JobID,Basis");
    let ids: Vec<u32> = measured.lines().filter_map(|line| line.strip_suffix("|exact")?.parse().ok()).collect();
    let half = ids.len() as u32 / 2;
    assert!(
        half > 0 && measured.lines().count() == 2000 && ids == (1..=half).chain(1001..=1000 + half).collect::<Vec<_>>(),
        "{ids:?}"
    );
    served.call("backup copy.db").fails_with("--force");
    served.call("backup --force ledger.db").fails_with("in use");
    served.site.ok("backup from-the-file.db");
    assert_eq!(served.site.ok(&format!("--db from-the-file.db {ALL}")), served.ok(ALL));
    assert_eq!(served.site.shell("stat -c %a copy.db; ls -A | grep -c backup").out, "600\n0\n");
}

fn is_measured(job: &Value) -> bool {
    job["programs"].is_array()
}

#[test]
fn old_series_go_and_old_jobs_only_if_that_is_asked_for() {
    let mut served = Served::new(Site::new(), "");
    let listing = |days: i64| {
        let time = unix_time() - days * 86_400;
        format!("{days}|lab|ada|COMPLETED|{time}|{time}|{}|n1|1\n", time + 100)
    };
    served.site.write(
        "old",
        format!(
            "JobID|Cluster|User|State|Submit|Start|End|NodeList|AllocCPUS\n{}",
            [1000, 100, 1].map(listing).concat()
        ),
    );
    served.ok("import old");
    for days in [1000, 100, 1] {
        let mut report = final_report(days, "n1", 7);
        report.visit.began.0 -= i64::from(days) * 86_400;
        ship(&served, vec![sledger_model::NodeReport { is_whole_job: true, ..report.clone() }, report]).unwrap();
    }
    served.start_server();
    eventually(|| served.job(1000)["series"].is_null());
    assert!(served.job(1000)["cpu_seconds"] == 7.0 && served.job(100)["series"].is_object());
    served.site.write("sledger.toml", served.site.read("sledger.toml") + "keep_jobs_days = 50");
    served.start_server();
    eventually(|| served.job(100).is_null());
    served.ok("import old");
    assert_eq!(served.ok("sacct -anPX -S 1970-01-02 -o JobID"), "1\n");
    assert!(served.ok("rollup").ends_with("; 0 had been wrong\n"));
}

#[test]
fn a_stale_feed_is_said_with_every_answer() {
    let site = Site::with("26.05/dump.sql");
    let (listed, closed) =
        (site.ok(ALL), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    site.write(
        "slurmdbd.conf",
        format!("StorageHost=127.0.0.1\nStoragePort={closed}\nStorageUser=u\nStoragePass=s3cret\n"),
    );
    let (served, began) = (Served::new(site, "slurmdbd_conf = 'slurmdbd.conf'"), Instant::now());
    eventually(|| served.call(ALL).err.contains("no news from slurmdbd"));
    let (outcome, doctor) = (served.call(ALL), served.call("doctor"));
    assert!(
        began.elapsed() > Duration::from_secs(9) && outcome.err.lines().count() == 1 && outcome.success() == listed
    );
    assert!(
        doctor.status == Some(1) && doctor.out.contains("cannot be followed") && !doctor.out.contains("s3cret"),
        "{doctor:?}"
    );
    assert!(served.get(&served.token(""), "/v1/jobs").head.contains("sledger-warning: "));
}

#[test]
fn a_ledger_that_was_served_is_left_as_any_other() {
    let mut served = Served::new(Site::with("26.05/dump.sql"), "");
    ship(&served, Vec::new()).unwrap();
    served.site.call("serve --socket socket").fails_with("another server");
    served.server.take().unwrap().stop();
    assert_eq!(served.site.shell("ls -d ledger.db* socket").out, "ledger.db\n");
    assert_eq!(std::fs::read(served.site.path("ledger.db")).unwrap()[18], 1, "the rollback journal's mark");
    assert!(served.site.ok("nodes").contains("n1"));
    let doctor = served.call("doctor");
    assert!(doctor.status == Some(1) && doctor.out.contains("Cure: start sledger-server"), "{doctor:?}");
}

/// In a release, a panic would end the server.
#[test]
fn no_damaged_or_absurd_request_makes_it_panic() {
    use sledger_model::{Horizon, Parts, Query, Sums, Timestamp, Window, encode};
    use sledger_protocol::{Question, route};
    let served = Served::new(Site::with("26.05/dump.sql"), "requests_a_second = 100000");
    let query = Query {
        jobs: ["3", "4_1", "5.0"].iter().map(|id| sledger_slurm::job_id::parse_selector(id).unwrap()).collect(),
        node_count: Some(2..=u32::MAX),
        hosts: sledger_model::hostlist::Hosts::parse("n[1-2]"),
        parts: Parts::ALL,
        ..Query::default()
    };
    let mut requests = vec![(route::SHIPMENTS, encode(&crate::shipments::shipment(vec![final_report(1, "n1", 1)])))];
    for [start, end] in [[i64::MIN, i64::MAX], [i64::MAX, i64::MIN], [1 << 30, 1 << 31], [i64::MAX, i64::MAX]]
        .map(|ends| ends.map(Timestamp))
    {
        let (window, horizon) = (Window { start, end }, Horizon { end, runaways_at: Some(start) });
        let by_time = Query { window, jobs: Default::default(), ..query.clone() };
        requests.extend([&query, &by_time].map(|query| (route::PAGES, encode(query))));
        let questions = [
            Question::Latest(Box::new(by_time)),
            Question::Site { kind: "event".into(), window: Some(window) },
            Question::Totals { window, sums: Sums::ByPayer, horizon },
            Question::Totals { window, sums: Sums::Loads, horizon },
        ];
        requests.extend(questions.map(|question| (route::QUESTIONS, encode(&question))));
    }
    let mut client = served.client(None);
    for (draw, (route, body)) in (0..1500).zip(requests.iter().cycle()) {
        let mut body = body.clone();
        for change in 0..(draw / requests.len() as u32).min(2) {
            let place = crate::faults::random(draw * 4 + change, body.len() as u64) as usize;
            body[place] = crate::faults::random(draw * 4 + change + 2, 256) as u8;
        }
        let _ = client.post_bytes::<()>(route, &body);
    }
    assert_eq!(served.site.read("server.log").lines().skip(1).collect::<String>(), "");
    served.ok("nodes");
}
