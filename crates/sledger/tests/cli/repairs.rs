//! What Slurm records wrongly is shown right. Expected values come from what was submitted, and from arithmetic.

use std::fs;

use serde_json::Value;

use crate::listings::site_of;
use crate::site::{MIB, Outcome, Site, assert_near, testdata, words};

const GIB: f64 = 1024.0 * MIB;

fn mebibytes(size: &str) -> f64 {
    let scale = ["M", "G", "T"].iter().position(|unit| size.ends_with(unit)).unwrap_or(0);
    size.trim_end_matches(char::is_alphabetic).parse::<f64>().unwrap() * 1024f64.powi(scale as i32)
}

#[test]
fn every_job_of_every_release_shows_the_memory_that_was_asked_for() {
    let upgrades = ["18.08", "20.02", "21.08", "22.05", "23.02", "24.11", "26.05"]
        .map(|release| format!("upgrade-chain/{release}/dump.sql"));
    let listings = ["17.02-upgraded/sacct.txt", "upgrade-chain/18.08/sacct-by-id.txt", "17.02-upgraded/dump.sql"]
        .map(str::to_owned);
    let upgraded = upgrades.into_iter().chain(listings).map(|source| (source, "17.02-upgraded"));
    let mut checked = 0;
    for (source, submitted) in
        upgraded.chain(["16.05", "26.05"].map(|release| (format!("{release}/dump.sql"), release)))
    {
        let site = Site::with(&source);
        for line in fs::read_to_string(testdata(&format!("{submitted}/submitted.tsv"))).unwrap().lines().skip(1) {
            let [id, _, _, options, ..] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            // One job's request was changed while it was held.
            let changed =
                line.split_once("MinMemoryNode=").map(|(_, rest)| format!("--mem={}", rest.split(' ').next().unwrap()));
            let options = words(changed.as_deref().unwrap_or(options));
            let option = |name: &str| options.iter().find_map(|word| word.strip_prefix(name)).map(mebibytes);
            let expected = match (option("--mem-per-cpu="), option("--mem="), option("--mem-per-gpu=")) {
                (None, Some(0.0), _) | (None, None, Some(_)) => (None, None),
                // DefMemPerCPU
                (None, None, None) => (Some(500.0), None),
                (per_cpu, per_node, _) => (per_cpu, per_node),
            };
            let job = site.job(id);
            let shown = |key: &str| job[key].as_f64().map(|bytes| bytes / MIB);
            assert_eq!(
                (shown("requested_memory_per_cpu_bytes"), shown("requested_memory_per_node_bytes")),
                expected,
                "{source}: {line}"
            );
            let whole = expected
                .0
                .map(|each| each * job["cpus"].as_f64().unwrap())
                .or(expected.1.map(|each| each * job["nodes"].as_f64().unwrap()));
            assert!(
                shown("requested_memory_bytes").is_some_and(|shown| whole.is_none_or(|whole| shown == whole)),
                "{source}: {line}: {job}"
            );
            checked += 1;
        }
    }
    assert!(checked > 450, "{checked}");
}

#[test]
fn what_was_recorded_is_kept_and_what_is_repaired_is_marked() {
    let site = Site::with("17.02-upgraded/sacct.txt");
    let fields = "sacct -nPX -E 2031-01-01 -j 3 -o ReqMem,Findings";
    assert_eq!(site.ok(fields), "1000M|memory-flag,task-cpu\n");
    assert_eq!(site.ok(&format!("{fields} --as-recorded")), "2147484648Mn|\n");
    assert_eq!(
        Outcome::from(site.command(fields).env("SLEDGER_AS_RECORDED", "1").output().unwrap()).out,
        "2147484648Mn|\n"
    );
    assert!(site.ok("job 3").contains("Repaired  a request per CPU"));
    let audit: Value = site.ok("audit --json").parse().unwrap();
    // The rows that ticket 4153 affects, as testdata/README.md counts them.
    assert_eq!((&audit["findings"][0]["name"], &audit["findings"][0]["jobs"]), (&"memory-flag".into(), &19.into()));
    let bare = site_of("JobID|ReqMem|NCPUS\n1|2147484648Mn|2\n2|3000000000Mn|1\n3|832535.50Gc|1\n", "");
    assert_eq!(bare.list("-j 1,2,3 -o ReqMem"), ["2000M", "2929687.50G", "2929687.50G"]);
}

#[test]
fn the_upgrade_to_18_08_is_undone() {
    // As 17.02 printed it before the upgrade. The stress script used 9.332 s.
    let fields = "-E 2031-01-01 -j 3.batch,6.batch -o MaxDiskRead,MinCPU,AveCPU";
    let site = Site::with("upgrade-chain/26.05/dump.sql");
    assert_eq!(site.list(fields), ["0.02M|00:09.332|00:09.332", "0.03M||00:00:00"]);
    assert_eq!(site.list(&format!("{fields} --as-recorded")), ["0.00M||00:00:03", "0.00M||00:00:00"]);
    assert_eq!(site.list("-X -E 2031-01-01 -j 18 -o State,ExitCode"), ["FAILED|0:11"]);
    assert!(!Site::with("26.05/dump.sql").ok("audit").contains("shrunken-disk"));
}

/// A finished job of one hour with these job fields, and a step with those.
fn job_with(fields: &str, job: &str, step: &str) -> (Site, Value) {
    let (step_id, step) = step.split_once(':').unwrap();
    let times = "2026-01-01T00:00:00|2026-01-01T01:00:00";
    let site = site_of(
        format!("JobID|Start|End|State|{fields}\n1|{times}|COMPLETED|{job}\n1.{step_id}|{times}|COMPLETED|{step}\n"),
        "",
    );
    let job = site.job("1");
    (site, job)
}

#[test]
fn cpu_figures() {
    let (site, _) =
        job_with("NCPUS|NTasks|AveCPU|MinCPU|TotalCPU", "8||||07:54:05", "0:8|1|00:08:31|06:47:39|07:54:05");
    assert_eq!(site.list("-j 1.0 -o AveCPU,MinCPU,TotalCPU"), ["07:54:05|07:54:05|07:54:05"]);
    let (_, job) = job_with("NCPUS|TotalCPU|TRESUsageInTot", "4|00:00:00|", "0:4|00:00:00|cpu=03:36:00");
    assert!(job["cpu_efficiency"] == 0.9 && job["basis"]["cpu_seconds"] == "repaired", "{job}");
    let (site, job) = job_with("NCPUS|UserCPU|TotalCPU", "2|1-16:00:00|1-16:00:00", "batch:2|1-16:00:00|1-16:00:00");
    assert!(
        job["cpu_seconds"].is_null() && job["cpu_efficiency"].is_null() && job["flags"][0] == "impossible-cpu",
        "{job}"
    );
    assert_eq!(site.list("-X -j 1 -o TotalCPU"), [""]);
    let (_, job) = job_with("NCPUS|NNodes|TotalCPU", "20|20|01:00:00", "batch:1|1|01:00:00");
    assert!(job["cpu_efficiency"].is_null() && job["first_node_cpu_efficiency"] == 1.0, "{job}");
    assert_eq!(job_with("ReqCPUS|NCPUS|TotalCPU", "1|2|01:00:00", "batch:2|2|01:00:00").1["cpu_efficiency"], 1.0);
    let (site, job) = job_with("NCPUS|CPUTimeRAW|TotalCPU", "8|28800|30:00.500", "batch:8|28800|30:00.500");
    assert_eq!((&job["cpu_seconds"], site.list("-X -j 1 -o CPUTimeRAW")), (&1800.5.into(), vec!["28800".to_owned()]));
    let (site, job) = job_with("NCPUS|MinCPU|TotalCPU", "1||", "batch:1|213503982334-14:25:51|213503982334-14:25:51");
    assert_eq!((&job["cpu_seconds"], site.list("-j 1.batch -o MinCPU,TotalCPU")), (&Value::Null, vec!["|".to_owned()]));
    assert!(job_with("NCPUS|TotalCPU", "1|00:00:00", "batch:1|00:00:00").1["cpu_efficiency"].is_null());
}

#[test]
fn memory_figures() {
    assert_eq!(job_with("ReqMem|NTasks|MaxRSS", "16000M||", "0:|8|1800M").1["memory_efficiency"], 0.9);
    assert_eq!(job_with("ReqMem|NCPUS|MaxRSS", "8Gn|20|", "batch:8Gn|20|5G").1["memory_efficiency"], 0.625);
    assert!(job_with("ReqMem|MaxRSS", "4G|", "batch:|").1["memory_efficiency"].is_null());
    let (_, job) = job_with("ReqMem|MaxRSS|MaxDiskRead|AveDiskRead", "10G|||", "batch:|10220M|50G|50G");
    assert!(job["memory_efficiency"].is_null() && job["flags"][0] == "page-cache", "{job}");
    for (request, whole) in [("2Gc", Some(16.0)), ("2Gn", Some(4.0)), ("2G", Some(2.0)), ("0n", None)] {
        let (_, job) = job_with("NNodes|NCPUS|ReqMem", &format!("2|8|{request}"), "0:2|8|");
        assert_eq!(job["requested_memory_bytes"].as_f64().map(|bytes| bytes / GIB), whole, "{request}");
    }
    let site = site_of("JobID|State|ReqMem|MaxRSS\n1|OUT_OF_MEMORY|4G|\n1.batch|OUT_OF_MEMORY||1G\n", "");
    assert_near(&site.job("1")["peak_memory_bytes"], 4.0 * GIB, 0.0);
    assert!(site.ok("job 1").contains("over 4.0 GiB"));
}

#[test]
fn energy_is_in_joules_and_marked_as_the_nodes() {
    let (_, job) = job_with("ConsumedEnergyRaw|TRESUsageOutAve", "96000|", "batch:96000|energy=800");
    assert!(job["energy_joules"] == 96_000 && job["flags"][0] == "node-energy", "{job}");
    assert!(job_with("ConsumedEnergyRaw", "0", "batch:0").1["energy_joules"].is_null());
}

#[test]
fn a_job_that_never_started_held_nothing() {
    // What Slurm 24.11 lists after a restart, for `-N 3 --exclusive` that was cancelled while it waited.
    let site = site_of(
        "JobID|State|Submit|Start|End|NodeList|NNodes|ReqTRES|AllocTRES\n37|CANCELLED|2026-01-01T00:00:00|None|\
         2026-01-01T00:03:00|None assigned|0|billing=3,cpu=3,mem=1500M,node=3|billing=48,cpu=48,mem=24000M\n",
        "",
    );
    assert_eq!(site.list("-j 37 -o AllocCPUS,AllocNodes,NNodes,AllocTRES,Findings"), ["0|0|3||never-held"]);
    assert_eq!(site.list("-j 37 -o AllocCPUS --as-recorded"), ["48"]);
    assert_eq!(site.job("37")["cpus"], 3);
}

#[test]
fn runs_add_up_and_an_id_means_its_newest_job() {
    let site = site_of(
        "JobID|State|Submit|Start|Elapsed\n700|REQUEUED|2017-01-01T00:00:00|2017-01-01T00:00:00|09:00:00\n\
         700|REQUEUED|2026-01-01T00:00:00|2026-01-01T00:00:00|01:00:00\n700|REQUEUED|2026-01-01T01:00:00|2026-01-01T02:00:00|02:00:00\n\
         700|COMPLETED|2026-01-01T04:00:00|2026-01-01T05:00:00|00:30:00\n",
        "",
    );
    let job = site.job("700");
    assert!(
        job["state"] == "COMPLETED" && job["runs"] == 3 && job["elapsed_seconds_of_all_runs"] == 3.5 * 3600.0,
        "{job}"
    );
    assert_eq!((site.list("-j 700").len(), site.list("-D -j 700").len()), (1, 4));
}

#[test]
fn a_runaway_is_counted_to_its_limit_until_it_is_mended() {
    let header = "JobID|State|Submit|Start|End|Timelimit|NCPUS";
    let site = site_of(format!("{header}\n1|RUNNING|2026-01-01T00:00:00|2026-01-01T00:00:00|Unknown|01:00:00|2\n"), "");
    assert_eq!(site.list("-a -S 2026-01-01 -o State,CPUTimeRAW,Findings"), ["RUNNING|7200|runaway"]);
    assert_eq!((site.list("-a -S 2026-02-01").len(), site.list("-a -S 2026-02-01 --as-recorded").len()), (0, 1));
    site.write(
        "mended",
        format!("{header}\n1|COMPLETED|2026-01-01T00:00:00|2026-01-01T00:00:00|2026-01-01T00:20:00|01:00:00|2\n"),
    );
    site.ok("import mended listing");
    assert_eq!(site.list("-a -S 2026-01-01 -o State,CPUTimeRAW,Findings"), ["COMPLETED|2400|"]);
}
