//! What earlier releases stored still opens. testdata/saved/README.md says what each file holds.

use std::fs;

use serde_json::Value;

use crate::postgres::Postgres;
use crate::site::{Site, assert_memory, assert_near, testdata};

fn unpack(site: &Site, saved: &str, name: &str) {
    site.write(name, zstd::decode_all(&*fs::read(testdata(&format!("saved/{saved}"))).unwrap()).unwrap());
}

/// `known-load` was asked for so much.
fn assert_has_load(site: &Site, id: usize, mebibytes: f64) {
    let job = site.job(&format!("-M local {id}"));
    assert_memory(&job, mebibytes);
    assert_near(&job["cpu_seconds"], 1.25, 0.25);
    let series = site.ok("export series -M local --since 2027-01-01 --until 2027-01-03 --json");
    let of_job = |line: &&str| serde_json::from_str::<Value>(line).unwrap()["id"].as_str() == Some(&id.to_string());
    assert!(series.lines().filter(of_job).count() >= 2, "{series}");
}

fn assert_has_all(site: &Site) {
    let imported = Site::with("26.05/dump.sql");
    for question in [
        "sacct -aDP -M lab -S 2020-01-01 -s CD,F,CA,TO -E 2031-01-01 -o ALL",
        "sreport -t seconds -M lab cluster AccountUtilizationByUser start=2027-01-02 end=2027-01-02T06:00",
    ] {
        assert_eq!(site.ok(question), imported.ok(question));
    }
    assert_has_load(site, 1, 100.0);
    assert!(site.ok("rollup").contains("; 0 had been wrong"));
}

#[test]
fn ledgers_and_spools_of_each_format_open() {
    for (ledger, spool) in [(2, 2), (3, 3), (4, 3)] {
        let site = Site::new();
        unpack(&site, &format!("format-{ledger}.db.zst"), "ledger.db");
        assert_has_all(&site);
        fs::create_dir(site.path("ledger.db.inbox")).unwrap();
        fs::copy(testdata(&format!("saved/format-{spool}.done")), site.path("ledger.db.inbox/2.done")).unwrap();
        assert_has_load(&site, 2, 200.0);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_ledger_that_pg_dump_saved_from_postgres_opens() {
    for format in [3, 4] {
        let postgres = Postgres::new();
        let site = postgres.site();
        unpack(&site, &format!("format-{format}.sql.zst"), "saved.sql");
        site.shell(&format!("psql -X -v ON_ERROR_STOP=1 '{}' -f saved.sql", postgres.socket_url())).success();
        assert_has_all(&site);
    }
}
