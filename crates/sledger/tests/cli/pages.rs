//! The web pages: who gets them, and what a browser makes of them.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::answers::{HOUR, listing, measured_cluster};
use crate::daemons::{Daemon, Served, unix_time};
use crate::site::{Site, eventually, project};

const HOSTILE: &str = "<img src=x onerror=alert(1)>\"><script>alert(2)</script>";

const PAGES: [&str; 10] = [
    "",
    "jobs",
    "jobs?format=csv",
    "job?id=1",
    "usage?by=user",
    "usage?by=name,user&format=csv",
    "waste",
    "user?user=ada",
    "account?account=physics",
    "node?node=g1",
];

/// Beside ada's measured job, ben has six like runs with a hostile name, and sixty more.
fn served() -> Served {
    let (served, now) = (measured_cluster(""), unix_time());
    let run = |id: i64| {
        let (start, name) = (now - id * 2 * HOUR, if id < 8 { HOSTILE } else { "plain" });
        [
            format!(
                "{id} User=ben Account=biology JobName='{name}' Submit={} Start={start} End={}",
                start - id,
                start + HOUR
            ),
            format!("{id}.batch TotalCPU=00:{:02}:00 MaxRSS=1G", 59 - id % 50),
        ]
    };
    served.site.write("listing", listing(&(2..68).flat_map(run).collect::<Vec<_>>()));
    served.ok("import listing");
    served
}

#[test]
fn a_page_shows_nothing_to_nobody_and_nothing_of_anothers() {
    let served = served();
    let [ada, ben, agent] = ["--user ada", "--user ben", "--user g1 --role agent"].map(|whose| served.token(whose));
    // Her job's CPU efficiency, in a page and in CSV, or a link to it.
    let shows_her_job = |body: &str| ["63%", "0.625"].iter().any(|figure| body.contains(figure));
    for page in PAGES {
        let nobody = served.http(&format!("GET /{page}"), &["Cookie: sledger=sledger_00"]);
        assert!(nobody.status == 401 && nobody.body.contains("Sign in") && !shows_her_job(&nobody.body), "{nobody:?}");
        let hers = served.http(&format!("GET /{page}"), &[&format!("Cookie: other=1; sledger={ada}")]);
        assert!(hers.status == 200 && shows_her_job(&hers.body) && !hers.body.contains("ben"), "{page}: {hers:?}");
        assert!(hers.head.contains("content-security-policy: default-src 'none'") && hers.head.contains("no-store"));
        let his = served.get(&ben, &format!("/{page}"));
        assert!(
            !shows_her_job(&his.body) && his.status == if page == "job?id=1" { 404 } else { 200 },
            "{page}: {his:?}"
        );
        assert_eq!(served.get(&agent, &format!("/{page}")).status, 403);
    }
    let cookie = format!("Cookie: sledger={ada}");
    assert_eq!(
        ["GET /v1/jobs", "POST /v1/ledger/questions"].map(|request| served.http(request, &[&cookie]).status),
        [401; 2]
    );
    assert_eq!(served.http("POST /", &["Sec-Fetch-Site: cross-site"]).status, 403);
}

#[test]
fn users_text_stays_text_and_a_bad_address_names_its_fault() {
    let served = served();
    let operator = served.token("--user any --role operator");
    let typed: String = HOSTILE.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let typed_in =
        ["jobs?name", "jobs?since", "jobs?sort", "job?id", "usage?by", "user?user", "account?account", "node?node"];
    let showing = ["jobs", "job?id=2", "usage?by=name", "waste", "user?user=ben", "node?node=n1"].map(str::to_owned);
    for page in typed_in.map(|field| format!("{field}={typed}")).into_iter().chain(showing) {
        let body = served.get(&operator, &format!("/{page}")).body;
        assert!(
            body.contains("&lt;img") && !body.contains("<img src=x") && !body.contains("<script>"),
            "{page}: {body}"
        );
    }
    for (page, cause) in [
        ("jobs?state=tired", "tired"),
        ("jobs?page=0", "must be from 1"),
        ("job", "lacks ?id="),
        ("usage?by=hour&since=all", "over 50000"),
    ] {
        let reply = served.get(&operator, &format!("/{page}"));
        assert!(reply.status == 400 && reply.body.contains(cause), "{reply:?}");
    }
    for (page, words) in [
        ("?until=2020", "The latest is from"),
        ("jobs?user=zed", "has ever matched"),
        ("job?id=2", "Slurm keeps only totals"),
    ] {
        assert!(served.get(&operator, &format!("/{page}")).body.contains(words), "{page}");
    }
}

/// With the address that it gave its browser.
fn opened(site: &Site) -> (Daemon, String) {
    site.shell("printf '#!/bin/sh\\necho $1 >address.new; mv address.new address' >browser; chmod +x browser")
        .success();
    let mut command = site.command("serve --open");
    let server = Daemon(
        command.env("BROWSER", site.path("browser")).stderr(File::create(site.path("log")).unwrap()).spawn().unwrap(),
    );
    eventually(|| site.path("address").exists());
    (server, site.read("address").trim().trim_start_matches("http://").trim_end_matches('/').to_owned())
}

#[test]
fn on_a_laptop_the_pages_need_no_setup_and_nothing_else_is_served() {
    let site = Site::new();
    let (_server, address) = opened(&site);
    let ask = |request: &str, host: &str| {
        let (mut stream, mut reply) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(stream, "{request} HTTP/1.0\r\nHost: {host}\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut reply))
            .unwrap();
        reply
    };
    assert!(ask("GET /", &address).contains("The ledger is empty"));
    site.ok("run -Q -J first-try -- sleep 0.3");
    for page in ["/", "/jobs", "/job?id=1"] {
        assert!(ask(&format!("GET {page}"), "localhost:1").contains("first-try"), "{page}");
    }
    assert!(ask("GET /jobs", "rebound.example.org").starts_with("HTTP/1.0 403"));
    assert!(
        ask("POST /v1/ledger/batches", &address).starts_with("HTTP/1.0 404") && !site.path("ledger.db.sock").exists()
    );
    site.call("serve --open --listen 0.0.0.0:0").fails_with("127.0.0.1 only");
}

#[test]
#[ignore = "needs root, to become another user"]
fn on_a_laptop_they_are_closed_to_its_other_users() {
    let site = Site::new();
    site.ok("run -Q -J secret -- true");
    let (_server, address) = opened(&site);
    let fetch = format!(
        "bash -c 'exec 3<>/dev/tcp/{}; printf \"GET /jobs HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n\" >&3; cat <&3'",
        address.replace(':', "/")
    );
    assert!(site.shell(&fetch).success().contains("secret"));
    let others = site.shell(&format!("setpriv --reuid=65534 --regid=65534 --clear-groups {fetch}")).out;
    assert!(others.starts_with("HTTP/1.0 403") && !others.contains("secret"), "{others}");
}

#[test]
#[ignore = "needs Chromium, and Playwright in target/python"]
fn the_pages_work_in_chromium() {
    let served = served();
    let (python, script) = (project("target/python").join("bin/python"), project("lab/browse.py"));
    let token = served.token("--user any --role operator");
    let outcome = served.site.shell(&format!(
        "HOME=$PWD TOKEN={token} {} {} {}",
        python.display(),
        script.display(),
        served.url()
    ));
    assert_eq!(outcome.success(), "all well\n");
}
