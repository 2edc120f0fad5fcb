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
        ("/*!40101 SET x = 1 */;\nCREATE TABLE shop (id int);\n-- Dump completed\n", "no table of Slurm jobs"),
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

pub const EVERYTHING: &str = "-aD -o all -E 2031-01-01 -j $(seq -s, 50)";

/// Every field of every row, but for those that depend on the present.
pub fn everything(site: &Site) -> Vec<Vec<(String, String)>> {
    let mut rows = crate::sacct::cells(&site.shell(&format!("$SLEDGER sacct -P {EVERYTHING}")).success());
    rows.iter_mut().for_each(|row| row.retain(|(field, _)| !field.starts_with("Planned")));
    rows
}

#[test]
fn compressed_or_piped_it_is_the_same_dump() {
    let expected = everything(&Site::with("26.05/dump.sql"));
    for (packed, command) in [
        (dump().into_bytes(), "gzip <input | $SLEDGER import -"),
        (zstd::encode_all(dump().as_bytes(), 1).unwrap(), "$SLEDGER import input"),
        (
            format!("mysqldump: [Warning] Using a password\r\n{}", dump().replace(";\n", ";\r\n")).into_bytes(),
            "$SLEDGER import input",
        ),
    ] {
        let site = Site::new();
        site.write("input", packed);
        site.shell(command).success();
        assert!(everything(&site) == expected, "{command}");
    }
    let site = Site::new();
    site.write("input", dump());
    site.shell("gzip <input | head -c 9000 | $SLEDGER import -").fails_with("nothing was imported");
    site.shell("printf 'BZh91AY' | $SLEDGER import -").fails_with("bzip2");
    site.shell("$SLEDGER import $SLEDGER").fails_with("it is binary");
    site.call("import -").fails_with("it is empty");
}

#[test]
fn several_clusters_and_a_later_releases_columns() {
    let (site, dump) = (Site::new(), dump());
    let (start, end) = (
        dump.find("DROP TABLE IF EXISTS `lab_assoc_table`").unwrap(),
        dump.find("DROP TABLE IF EXISTS `qos_table`").unwrap(),
    );
    let other = dump[start..end].replace("`lab_", "`z_job_").replace("`gres_used` text", "`from_the_future` text");
    site.write("dump.sql", dump.replace("-- Dump completed", &format!("{other}-- Dump completed")));
    assert!(site.ok("import dump.sql").starts_with("lab, z_job: 92 jobs with 120 steps"));
    assert_eq!(site.list("-X -j 24 -E 2031-01-01 -o Cluster,User,QOS"), ["lab|cy|normal", "z_job|cy|normal"]);
    let kinds = "SELECT group_concat(kind, ' ') FROM (SELECT DISTINCT kind FROM site ORDER BY kind)";
    let expected = "account association cluster event import qos reservation resource script user wckey";
    assert_eq!(sql::<String>(&site, "ledger.db", kinds), expected);
}

/// 14.11 has no TRES, and a memory request of 32 bits. Its columns are those of that release's schema.
#[test]
fn the_oldest_release() {
    let site = Site::new();
    let dump = "/*!40101 SET NAMES latin1 */;
        INSERT INTO acct_coord_table (acct, user) VALUES ('physics','ada');
        INSERT INTO old_job_table (job_db_inx, id_job, id_user, job_name, state, cpus_req, cpus_alloc, nodes_alloc, mem_req,
            gres_alloc, kill_requid, time_submit, time_eligible, time_start, time_end)
            VALUES (1,7,1001,'caf?',3,4,4,2,2147484648,'gpu:2',-1,1420070400,1420070400,1420070400,1420070500);
        INSERT INTO old_step_table (job_db_inx, id_step, state, cpus_alloc, nodes_alloc, task_cnt, user_sec, user_usec, sys_sec,
            sys_usec, min_cpu, ave_cpu, max_rss, max_disk_read, time_start, time_end)
            VALUES (1,0,3,4,2,4,360,0,0,0,90,90,2048,1.5,1420070400,1420070500);\n-- Dump completed";
    site.write("dump.sql", dump.bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect::<Vec<_>>());
    site.ok("import dump.sql");
    let fields = "-j 7 -o JobID,JobName,AllocCPUS,ReqMem,AveCPU,MaxRSS,MaxDiskRead,CPUEff";
    assert_eq!(site.list(fields), ["7|café|4|4000M||||90.0%", "7.0||4||00:01:30|2M|1.50M|"]);
    assert_eq!(site.job("7")["gpus"], 2);
    assert_eq!(sql::<String>(&site, "ledger.db", "SELECT name FROM site WHERE kind = 'coordinator'"), "physics/ada");
}

#[test]
fn a_killed_import_leaves_a_sound_ledger_that_the_next_completes() {
    const JOBS: usize = 90_000;
    let site = Site::new();
    let rows: Vec<_> = (1..=JOBS)
        .map(|id| format!("({id},{id},3,2,'1=2',{0},{0},{0},{1})", 1_600_000_000 + id, 1_600_000_010 + id))
        .collect();
    let columns = "job_db_inx,id_job,state,cpus_req,tres_alloc,time_submit,time_eligible,time_start,time_end";
    site.write(
        "dump.sql",
        format!("INSERT INTO big_job_table ({columns}) VALUES {};\n-- Dump completed", rows.join(",\n")),
    );
    site.ok("sacct");
    let mut import = site.start("import dump.sql");
    // A reader gets its answers while the import goes on.
    crate::site::eventually(|| site.list("-j 1 -o State") == ["COMPLETED"]);
    import.kill().unwrap();
    import.wait().unwrap();
    assert_eq!(sql::<String>(&site, "ledger.db", "PRAGMA integrity_check"), "ok");
    assert!(sql::<u32>(&site, "ledger.db", "SELECT count(*) FROM job") < JOBS as u32);
    site.call("audit dump.sql").fails_with("holds less than a source");
    site.ok("import dump.sql");
    let audit = site.ok("audit");
    assert!(
        audit.contains("cluster big: equal") && audit.matches("90000 jobs  1800000 CPU-seconds").count() == 2,
        "{audit}"
    );
}
