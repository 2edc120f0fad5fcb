//! Importing dumps of real Slurm releases.

use std::fs;

use crate::site::{MIB, Site, assert_near, testdata};
use crate::storage::sql;

fn dump() -> String {
    fs::read_to_string(testdata("26.05/dump.sql")).unwrap()
}

#[test]
fn importing_again_changes_nothing() {
    let site = Site::new();
    let import = format!("import {}", testdata("26.05/dump.sql"));
    assert_eq!(site.ok(&import), "lab: 46 jobs with 60 steps; 46 new, 0 updated, 0 unchanged\n");
    let before = fs::read(site.path("ledger.db")).unwrap();
    assert_eq!(site.ok(&import), "lab: 46 jobs with 60 steps; 0 new, 0 updated, 46 unchanged\n");
    assert!(before == fs::read(site.path("ledger.db")).unwrap());
}

#[test]
fn an_older_dump_undoes_nothing_and_a_purge_loses_nothing() {
    let finished = "3,2880,1798870391,1798870391,1798870392,1798870406,";
    let older = dump().replace("(5716909970414389248,1798870406,", "(5716909970414389248,1798870392,");
    let older = older.replace(finished, "1,2880,1798870391,1798870391,1798870392,0,");
    let purged: String = dump()
        .lines()
        .filter(|line| !line.starts_with("(5716909970414389248,0,0,-5,"))
        .map(|line| format!("{line}\n"))
        .collect();
    for order in [[&older, &purged], [&purged, &older]] {
        let site = Site::new();
        for text in order {
            site.write("dump.sql", text);
            site.ok("import dump.sql");
        }
        assert_eq!(site.list("-j 2 -E 2030-01-01 -o JobID,State"), ["2|COMPLETED", "2.batch|COMPLETED"]);
    }
}

#[test]
fn a_cut_or_foreign_file_leaves_the_ledger_as_it_was() {
    let (site, dump) = (Site::new(), dump());
    site.ok("sacct");
    let before = fs::read(site.path("ledger.db")).unwrap();
    let after_jobs = dump.find("-- Table structure for table `lab_last_ran_table`").unwrap();
    let in_steps = dump.find("INSERT INTO `lab_step_table`").unwrap() + 2000;
    for (text, cause) in [
        (&dump[..after_jobs], "the dump is cut off"),
        (&dump[..in_steps], &format!("line {}: the dump is cut off", dump[..in_steps].lines().count())),
        ("SET x = 1;\nCREATE TABLE shop (id int);\n-- Dump completed\n", "no table of Slurm jobs"),
    ] {
        site.write("input", text);
        site.call("import input").fails_with(cause);
    }
    site.call("import missing.sql").fails_with("missing.sql: No such file");
    assert!(before == fs::read(site.path("ledger.db")).unwrap());
}

#[test]
fn a_bad_row_is_reported_and_kept() {
    let site = Site::new();
    site.write("dump.sql", dump().replace("'1=1,2=8192,4=1,5=19,1001=2,1002=2,1005=1'", "'1=one'"));
    let outcome = site.call("import dump.sql");
    assert!(outcome.out.contains("45 jobs") && outcome.err.contains("tres_req: \"1=one\" is not"), "{outcome:?}");
    assert_eq!(
        sql::<i64>(&site, "ledger.db", "SELECT count(*) FROM rejected WHERE content LIKE '%job_name=\"gpu\"%'"),
        1
    );
}

#[test]
fn an_imported_job_is_assessed_from_slurms_figures() {
    let site = Site::with("26.05/dump.sql");
    // From the dump: 14 s on one CPU with 1000 MiB; 10.457747 s user, 0.023367 s system, and 5574656 bytes.
    let job = site.job("2");
    assert_eq!((&job["state"], &job["elapsed_seconds"], &job["gpus"]), (&"COMPLETED".into(), &14.0.into(), &0.into()));
    assert_near(&job["cpu_efficiency"], 10.481_114 / 14.0, 1e-9);
    assert_near(&job["memory_efficiency"], 5_574_656.0 / (1000.0 * MIB), 1e-9);
    assert_eq!(site.job("5")["requested_memory_bytes"].as_f64(), Some(6.0 * 1500.0 * MIB));
    assert_eq!((&site.job("24")["gpus"], &site.job("12_2")["raw_id"]), (&2.into(), &15.into()));
    let held = site.job("43");
    assert!(
        ["elapsed_seconds", "cpu_seconds", "peak_memory_bytes", "cpu_efficiency"].iter().all(|key| held[key].is_null()),
        "{held}"
    );
    site.call("job 4711").fails_with("no such job");
}
