//! A ledger in PostgreSQL. Each test has a server of its own, from `lab/postgres`.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use sledger_model::{Bytes, Micros, Present, Stage};
use sledger_protocol::{Acknowledgement, Question, Shipment, Standing, route};

use crate::daemons::Served;
use crate::shipments::{final_report, ship, shipment};
use crate::site::{Outcome, Site, eventually, project, testdata};

pub struct Postgres {
    folder: String,
    /// With the password, which starts with `secret`.
    pub url: String,
}

fn lab(arguments: &[&str]) -> Outcome {
    Command::new(project("lab/postgres")).args(arguments).output().unwrap().into()
}

impl Postgres {
    pub fn new() -> Self {
        let folder = lab(&["new"]).success().trim().to_owned();
        Self { url: std::fs::read_to_string(format!("{folder}/url")).unwrap().trim().to_owned(), folder }
    }

    /// It needs no password, which is slow to prove in a build for tests.
    pub fn socket_url(&self) -> String {
        std::fs::read_to_string(format!("{}/socket-url", self.folder)).unwrap().trim().to_owned()
    }

    /// Its commands use this database, and have a home of their own.
    pub fn site(&self) -> Site {
        let mut site = Site::new();
        let variables = [format!("SLEDGER_DB={}", self.socket_url()), format!("HOME={}", site.path("home").display())];
        site.launcher.splice(..0, ["env".to_owned()].into_iter().chain(variables));
        site
    }

    fn served(&self) -> (Served, String) {
        let served = Served::new(self.site(), "");
        let socket = format!("--server {}", served.site.path("socket").display());
        (served, socket)
    }

    pub fn sql(&self, sql: &str) -> Outcome {
        Command::new("psql").args(["-XAtq", &self.socket_url(), "-c", sql]).env("PGTZ", "UTC").output().unwrap().into()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        lab(&["remove", &self.folder]);
    }
}

const EVERYTHING: &str = "sacct -aDP -M all -S 1970-01-02 -E 2031-01-01 -o ALL";

fn answers(site: &Site, ledger: &str) -> [String; 3] {
    let period = "start=2020-01-01 end=2027-01-02T05:00";
    let questions = [
        format!("{EVERYTHING} -s CD,F,CA,TO,OOM,NF,PR,RQ"),
        format!("sreport -nP -t seconds cluster AccountUtilizationByUser {period}"),
        format!("sreport -nP -t seconds cluster utilization {period}"),
    ];
    questions.map(|question| site.ok(&format!("{ledger} {question}")))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn imports_copies_and_backups_answer_as_a_file_does() {
    let postgres = Postgres::new();
    let (site, url, dump) = (postgres.site(), postgres.socket_url(), testdata("24.11/dump.sql.zst"));
    site.call(&format!("copy {url} none.db")).fails_with("there is no ledger at postgres://");
    assert_eq!(site.ok(&format!("import {dump}")), site.ok(&format!("--db file.db import {dump}")));
    let expected = answers(&site, "--db file.db");
    assert!(expected.iter().all(|answer| !answer.is_empty()) && answers(&site, "") == expected);
    assert!(site.ok("rollup").contains("; 0 had been wrong"));
    let views = || postgres.sql("SELECT * FROM sledger.jobs AS job ORDER BY job").success();
    let imported = views();

    site.call(&format!("copy file.db {url}")).fails_with("it already holds records");
    site.call(&format!("copy {url} {url}")).fails_with("it is the ledger that was to be copied");
    site.call(&format!("backup {url}")).fails_with("a backup is a file");
    assert!(site.ok(&format!("copy {url} copy.db")).ends_with("copied and verified\n"));
    site.ok("backup backup.db");
    postgres.sql("DROP SCHEMA sledger, sledger_store CASCADE").success();
    site.ok(&format!("copy backup.db {url}"));
    assert!(answers(&site, "--db copy.db") == expected && answers(&site, "") == expected && views() == imported);

    postgres.sql("UPDATE sledger_store.format SET version = 99").success();
    site.call("sacct").fails_with("it has ledger format 99");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_copy_that_is_stored_wrongly_is_refused_whole() {
    let (postgres, site) = (Postgres::new(), Site::with("26.05/dump.sql"));
    postgres.site().ok("sacct");
    let spoil = "CREATE FUNCTION spoil() RETURNS trigger AS 'BEGIN new.latest = new.latest + 1; RETURN new; END' LANGUAGE plpgsql;
        CREATE TRIGGER spoil BEFORE INSERT ON sledger_store.digest FOR EACH ROW EXECUTE FUNCTION spoil()";
    postgres.sql(spoil).success();
    site.call(&format!("copy ledger.db {}", postgres.socket_url())).fails_with("the table digest was not read back");
    assert_eq!(postgres.sql("SELECT count(*) FROM sledger_store.job").success(), "0\n");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_views_follow_the_jobs_and_give_a_reader_nothing_else() {
    let postgres = Postgres::new();
    let site = postgres.site();
    let import = |lines: &str| {
        site.write("listing", format!("JobID|JobName|User|State|Submit|Start|End|AllocCPUS|TotalCPU\n{lines}"));
        site.ok("import listing");
    };
    // 1728000000 is the start of 4 October 2024.
    import(
        "1|it's|ada|COMPLETED|1727996000|1727996400|1728007200|4|06:00:00\n2|b|bob|RUNNING|1727996000|1727996000|Unknown|2|\n",
    );
    let jobs =
        "SELECT job_id, name, account IS NULL, state, wait_seconds, elapsed_seconds, cpu_seconds, cpu_efficiency, gpus
                FROM sledger.jobs ORDER BY 1";
    let first = "1|it's|t|COMPLETED|400|10800|21600|0.5|\n";
    assert_eq!(postgres.sql(jobs).success(), first);
    import("2|b|bob|FAILED|1727996000|1727996000|1727996100|2|\n");
    assert_eq!(postgres.sql(jobs).success(), format!("{first}2|b|t|FAILED|0|100|||\n"));
    let days = "SELECT day, cpu_hours FROM sledger.job_days WHERE job_id = 1 ORDER BY 1";
    assert_eq!(postgres.sql(days).success(), "2024-10-03 00:00:00+00|4\n2024-10-04 00:00:00+00|8\n");

    postgres.sql("DELETE FROM sledger.jobs").fails_with("cannot delete from view");
    let grant = "CREATE ROLE grafana; GRANT USAGE ON SCHEMA sledger TO grafana; GRANT SELECT ON ALL TABLES IN SCHEMA sledger TO grafana";
    postgres.sql(grant).success();
    assert_eq!(postgres.sql("SET ROLE grafana; SELECT count(*) FROM sledger.job_days").success(), "3\n");
    postgres.sql("SET ROLE grafana; SELECT * FROM sledger_store.token").fails_with("permission denied");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_verified_as_asked_and_the_password_shows_nowhere() {
    let postgres = Postgres::new();
    let (site, url) = (postgres.site(), &postgres.url);
    let call = |arguments: &str| {
        let outcome = site.call(arguments);
        assert!(!format!("{outcome:?}").contains("secret"), "{outcome:?}");
        outcome
    };
    let (own, by_address) =
        (format!("sslrootcert={}/server.crt", postgres.folder), url.replace("localhost", "127.0.0.1"));
    site.write("other.crt", sledger_server::self_signed(vec!["localhost".to_owned()]).unwrap().0);
    assert!(call(&format!("--db {url}?{own} doctor")).success().contains("postgres://sledger@localhost:"));
    call(&format!("--db {by_address}?{own} sacct")).fails_with("invalid peer certificate");
    call(&format!("--db {by_address}?{own}&sslmode=verify-ca sacct")).success();
    call(&format!("--db {url}?sslmode=require sacct")).success();
    for distrust in ["sslmode=verify-full", "sslmode=require&sslrootcert=other.crt"] {
        call(&format!("--db {url}?{distrust} sacct")).fails_with("invalid peer certificate");
    }
    call(&format!("--db {url}?sslmode=verify sacct")).fails_with("sslmode must be");
    call(&format!("--db {} sacct", url.replace("secret", "secretly"))).fails_with("password authentication failed");
    call(&format!("--db {} sacct", url.replace("postgres://", "postgre://"))).fails_with("must start with postgres://");
    call(&format!("sacct {url}?password=secret")).fails_with("***");
    site.write("broken.toml", format!("[server]\nledger = {url}\n"));
    call("serve --config broken.toml").fails_with("broken.toml");

    call(&format!("run --db {url} -J first true")).success();
    assert!(
        call(&format!("--db {url} sacct -nXP -o SubmitLine")).success().contains("--db postgres://sledger@localhost")
    );
    call(&format!("--db {url} link bin")).success();
    let through_link = "unset SLEDGER_DB; HOME=$PWD/home bin/sacct -nXP -o JobName";
    site.shell(through_link).fails_with("put it in ~/.pgpass");
    site.shell(&format!("umask 077; echo \"localhost:*:*:sledger:$(<{}/password)\" >home/.pgpass", postgres.folder))
        .success();
    assert_eq!(site.shell(through_link).success(), "first\n");
    assert_eq!(site.shell("find . -printf '%p %l\\n' | grep -c secret").out, "0\n");

    postgres.sql("ALTER SYSTEM SET ssl = off").success();
    ["crash", "start"].into_iter().for_each(|step| drop(lab(&[step, &postgres.folder]).success()));
    call(&format!("--db {url}?sslmode=require sacct")).fails_with("does not support TLS");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn runs_on_two_hosts_get_their_own_ids_and_see_each_other() {
    let postgres = Postgres::new();
    let (here, there) = (postgres.site(), postgres.site());
    let runs = [&here, &there].repeat(4).into_iter().map(|site| site.start("run true")).collect::<Vec<_>>();
    assert!(runs.into_iter().all(|mut run| run.wait().unwrap().success()));
    let mut lines = postgres.site().list("-X -S now-1hour -o JobID,State");
    lines.sort();
    assert_eq!(lines, (1..=8).map(|id| format!("{id}|COMPLETED")).collect::<Vec<_>>());

    let outcome = here.call(&format!("run {} crash {}", project("lab/postgres").display(), postgres.folder));
    assert!(outcome.err.contains("the record waits in") && outcome.status == Some(0), "{outcome:?}");
    lab(&["start", &postgres.folder]).success();
    assert_eq!(here.list("-X -j 9 -o State"), ["COMPLETED"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_servers_count_nothing_twice_and_know_what_the_other_has_heard() {
    let postgres = Postgres::new();
    let servers = [postgres.served(), postgres.served()];
    let [(one, at_one), (other, at_other)] = &servers;
    std::thread::scope(|scope| {
        for (served, at) in &servers {
            scope.spawn(move || {
                for id in 1..=20 {
                    let (start, end) = (1_728_000_000 + id * 10, 1_728_000_000 + id * 10 + 100);
                    let header = "JobID|Cluster|User|Account|State|Submit|Start|End|AllocCPUS";
                    served
                        .site
                        .write("listing", format!("{header}\n{id}|lab|ada|a|COMPLETED|{start}|{start}|{end}|3\n"));
                    served.ok(&format!("{at} import listing"));
                }
            });
        }
    });
    let used = "sreport -nP -t seconds user top start=2024-10-04 end=2024-10-05 format=Login,Used";
    assert_eq!(other.ok(&format!("{at_other} {used}")), "ada|6000\n");
    assert_eq!(postgres.sql("SELECT sum(elapsed_seconds * cpus) FROM sledger.jobs").success(), "6000\n");

    one.record([77], "RUNNING");
    let mut report = final_report(77, "n1", 5);
    (report.stage, report.measured.usage.present) =
        (Stage::Running, Some(Present { memory: Bytes(1 << 20), cpu: Micros(0), ..Present::default() }));
    let Shipment { sent, status, mut lasting, .. } = shipment(vec![report]);
    let live = Shipment { sent, status, live: lasting.pop(), lasting };
    eventually(|| {
        let _: Acknowledgement = one.client(None).post(route::SHIPMENTS, &live).unwrap();
        other.call(&format!("{at_other} sstat -anP -j 77 -o MinCPU")).out == "00:00:05\n"
    });
    assert!(other.ok(&format!("{at_other} nodes")).contains("n1"));

    let token = one.ok(&format!("{at_one} token --user ada"));
    let mut client = other.client(Some(token.trim()));
    let mut is_admitted = || client.post::<Standing>(route::QUESTIONS, &Question::Standing).is_ok();
    assert!(is_admitted());
    one.ok(&format!("{at_one} token --revoke --user ada"));
    eventually(|| !is_admitted());

    other.ok(&format!("{at_other} backup backup.db"));
    assert_eq!(other.site.list("--db backup.db -aX -M lab -S 1970-01-02 -o JobID").len(), 21);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_crash_in_mid_ingest_loses_nothing_that_was_acknowledged() {
    const JOBS: u32 = 300;
    let postgres = Postgres::new();
    let (served, at) = postgres.served();
    served.record(1..=JOBS, "COMPLETED");
    let (acknowledged, refused) = (AtomicU32::new(0), AtomicU32::new(0));
    let count = |counter: &AtomicU32| counter.load(Ordering::SeqCst);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in 1..=JOBS {
                // The last ones wait for the crash, however slow it is in coming.
                let is_held_back = |refusals| id == JOBS / 2 && refusals == 0;
                eventually(|| {
                    let is_stored = ship(&served, vec![final_report(id, "n1", 7)]).is_ok();
                    !is_held_back(refused.fetch_add((!is_stored).into(), Ordering::SeqCst)) && is_stored
                });
                acknowledged.store(id, Ordering::SeqCst);
            }
        });
        eventually(|| count(&acknowledged) >= 20);
        lab(&["crash", &postgres.folder]).success();
        eventually(|| count(&refused) > 0);
        lab(&["start", &postgres.folder]).success();
    });
    let lines = served.site.list(&format!("{at} -a -M lab -S now-1hour -o JobID,TotalCPU"));
    let measured = lines.iter().filter(|line| line.ends_with(".batch|00:00:07")).count();
    assert_eq!(measured, JOBS as usize, "{lines:?}");
}
