//! Listings, against what real Slurm printed for the same databases.

use serde_json::Value;

use crate::site::{Outcome, Site};

/// These depend on when, or on which machine, sacct ran.
const UNREPEATABLE: [&str; 7] =
    ["Group", "Planned", "PlannedCPU", "PlannedCPURAW", "Reserved", "ResvCPU", "ResvCPURAW"];

pub fn ids_up_to(last: u32) -> String {
    (1..=last).map(|id| id.to_string()).collect::<Vec<_>>().join(",")
}

/// Each row of `sacct -P` as pairs of field and value.
pub fn cells(listing: &str) -> Vec<Vec<(String, String)>> {
    let listing = listing.replace("a|b", "a¦b");
    let (header, rows) = listing.split_once('\n').unwrap();
    let row = |line: &str| header.split('|').map(str::to_owned).zip(line.split('|').map(str::to_owned)).collect();
    rows.lines().map(row).collect()
}

/// Compares all the fields of Slurm's listing but those excepted.
#[track_caller]
pub fn assert_lists_like(site: &Site, arguments: &str, slurm: &str, excepted: &[&str]) {
    let fields = slurm.lines().next().unwrap().replace('|', ",");
    let (ours, theirs) = (cells(&site.ok(&format!("--as-recorded sacct -P {arguments} -o {fields}"))), cells(slurm));
    assert!(ours.len() == theirs.len() && !ours.is_empty(), "{} rows for Slurm's {}", ours.len(), theirs.len());
    let mut differences = Vec::new();
    for (line, (ours, theirs)) in (2..).zip(ours.iter().zip(&theirs)) {
        let compared = ours
            .iter()
            .zip(theirs)
            .filter(|(_, (field, _))| !UNREPEATABLE.iter().chain(excepted).any(|name| name == field));
        differences.extend(
            compared
                .filter(|(ours, theirs)| ours.1 != theirs.1)
                .map(|(ours, theirs)| format!("line {line}: {ours:?}, not {:?}", theirs.1)),
        );
    }
    assert!(
        differences.is_empty(),
        "{} differences with {arguments}:\n{}",
        differences.len(),
        differences[..differences.len().min(25)].join("\n")
    );
}

#[test]
fn both_kinds_of_job_are_listed_together() {
    let site = Site::with("26.05/dump.sql");
    site.ok("run -J mine true");
    let mut both = site.list("-X -j 1 -E 2031-01-01 -o Cluster,JobName");
    both.sort();
    assert_eq!(both, ["lab|timeout", "local|mine"]);
    assert_eq!((&site.job("1 -M lab")["name"], &site.job("")["name"]), (&"timeout".into(), &"mine".into()));
    assert_eq!(site.list("-X -u 1003,ben -S 2020-01-01 -E 2031-01-01 --name gpu,failed,stress -o User"), ["ben", "cy"]);
}

#[test]
fn times_follow_the_zone_and_the_format() {
    let site = Site::with("26.05/dump.sql");
    let start = |zone, format, window: &str| {
        let mut command = site.command(&format!("sacct -nPX -j 2 -o Start {window}"));
        Outcome::from(command.env("TZ", zone).env("SLURM_TIME_FORMAT", format).output().unwrap()).success()
    };
    assert_eq!(start("EST5EDT,M3.2.0,M11.1.0", "", "-S 2027-01-02T01:13 -E 2027-01-02T01:14"), "2027-01-02T01:13:12\n");
    assert_eq!(start("UTC", "", "-S 2027-01-02T01:13 -E 2027-01-02T01:14"), "");
    assert_eq!(start("Asia/Kolkata", "%s %H:%M%z", "-E 2031-01-01"), "1798870392 11:43+0530\n");
}

#[test]
fn bad_arguments_name_their_cause() {
    let site = Site::new();
    for (arguments, cause) in [
        ("-o JobID,Colour", "Invalid field requested: \"Colour\""),
        ("-o JobID%wide", "needs a width"),
        ("-j 12x", "\"12x\" is not a job id"),
        ("-j ''", "names no job"),
        ("-S yesteryear", "\"yesteryear\" is not a time"),
        ("-S 2026-02-01 -E 2026-01-01", "is after the end time"),
        ("-u no-such-person", "knows a user \"no-such-person\""),
        ("-s SLEEPY", "not a job state"),
        ("--no-such-option", "--no-such-option"),
        ("-c", "--completion needs job completion logs"),
        ("-j 1 --env-vars", "--env-vars needs"),
        ("-B", "needs --jobs"),
        ("--json=v0.0.39", "it writes v0.0.45"),
        ("-N 'n[1-9999999999]'", "list of up to 1048576 nodes"),
        ("-i many", "not a count or a range"),
        ("-R Boredom", "--helpreason"),
        ("-F Jolly", "not one of SchedSubmit"),
        ("-g no-such-group", "knows no group"),
    ] {
        site.call(&format!("sacct {arguments}")).fails_with(cause);
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let outcome = Site::with("26.05/dump.sql")
        .shell("set -o pipefail; $SLEDGER sacct -a -S 2020-01-01 -E 2031-01-01 -o all%200 | head -c 1");
    assert_eq!((outcome.status, outcome.err.as_str()), (Some(141), ""));
}

#[test]
fn a_name_cannot_steer_a_terminal() {
    let site = Site::new();
    site.shell("$SLEDGER run -J $'a\\e[2Jb' true").success();
    assert_eq!(site.list("-X -o JobName"), ["a\x1b[2Jb"]);
    for shown in [site.ok("job"), site.shell("script -qc '$SLEDGER sacct -XP -o JobName' /dev/null").success()] {
        assert!(shown.contains(r"a\u{1b}[2Jb") && !shown.contains('\x1b'), "{shown:?}");
    }
}

#[test]
fn a_long_answer_comes_whole_and_in_order() {
    let site = Site::new();
    // The second half share one second, and come in the opposite order to their ids.
    let line = |id: u32| match id {
        ..6000 => format!("{id}|{id}|COMPLETED|{}|job {id}\n", 1_700_000_000 + id / 3),
        _ => format!("6000_{}|{id}|COMPLETED|1700009000|job {id}\n", 12_000 - id),
    };
    site.write(
        "jobs.txt",
        format!("JobID|JobIDRaw|State|Submit|JobName\n{}", (1..12_000).map(line).collect::<String>()),
    );
    site.ok("import jobs.txt");
    let expected = || (1..6000).chain((6000..12_000).rev());
    assert!(site.list("-a -S 2020-01-01 -o JobIDRaw").into_iter().eq(expected().map(|id| id.to_string())));
    let document: Value = serde_json::from_str(&site.ok("sacct -a -S 2020-01-01 --json")).unwrap();
    assert!(document["jobs"].as_array().unwrap().iter().map(|job| job["job_id"].as_u64().unwrap()).eq(expected()));
    for (name, count) in [("job 11000", 1), ("none", 0)] {
        let document = site.ok(&format!("sacct -a -S 2020-01-01 --json --name '{name}'"));
        assert_eq!(serde_json::from_str::<Value>(&document).unwrap()["jobs"].as_array().unwrap().len(), count);
    }
}

#[test]
fn a_sluid_names_a_run_and_with_duplicates_those_that_a_resize_began() {
    let site = Site::with("26.05/dump.sql");
    let [first, second] = &site.list("-X -j 32 -E 2031-01-01 -o SLUID")[..] else { panic!("it was resized once") };
    let states = |arguments: String| site.list(&format!("-X -E 2031-01-01 -o State {arguments}"));
    assert_eq!(states(format!("-j {first}")), ["RESIZING"]);
    assert_eq!(states(format!("-j {second}")), ["COMPLETED"]);
    assert_eq!(states(format!("-D -j {first}")), ["RESIZING", "COMPLETED"]);
    assert_eq!(states("-j s0000000000001".to_owned()), [""; 0]);
    assert_eq!(site.list("-E 2031-01-01 -j s4YNMBAGFQ0J00.batch -o JobID"), ["2.batch"]);
}

#[test]
fn of_several_clusters_the_default_is_this_machines() {
    let site = Site::new();
    site.write("jobs.txt", "JobID|Cluster|State|Submit\n7|east|FAILED|1700000000\n7|west|COMPLETED|1700000001\n");
    site.ok("import jobs.txt");
    site.write("slurm.conf", "# ClusterName=east\nclustername = West # ours\n");
    let clusters =
        |more: &str| site.shell(&format!("SLURM_CONF=slurm.conf $SLEDGER sacct -nPj 7 -o Cluster {more}")).success();
    assert_eq!([clusters(""), clusters("-M east"), clusters("-L")], ["west\n", "east\n", "east\nwest\n"]);
}

#[test]
fn cutting_to_a_window_leaves_efficiencies_whole() {
    let site = Site::new();
    let lines = [
        "JobID|State|Submit|Start|End|Suspended|TotalCPU|AllocTRES|NTasks|TRESUsageInTot",
        "7|COMPLETED|2026-06-01T00:00:00|2026-06-01T00:00:00|2026-06-01T05:00:00|01:00:00|04:00:00|cpu=2,gres/gpu=2,node=1||",
        "7.0|COMPLETED|2026-06-01T00:00:00|2026-06-01T00:00:00|2026-06-01T05:00:00|01:00:00|04:00:00|cpu=2,node=1|2|gres/gpuutil=150",
    ];
    site.write("jobs.txt", lines.join("\n") + "\n");
    site.ok("import jobs.txt");
    let cut = site.list("-aXT -S 2026-06-01T02:30 -E 2026-06-02 -o Elapsed,CPUEff,GPUEff");
    assert_eq!(cut, ["02:00:00|50.0%|75.0%"]);
    assert!(!site.ok("sacct -e").contains("Eff") && !site.ok("sacct -Po all").contains("Eff"));
}

#[test]
fn an_id_that_was_used_again_means_the_newer_job() {
    let site = Site::new();
    let jobs = [
        "JobID|JobIDRaw|State|Submit",
        "7_1|8|FAILED|1600000000",
        "7_2|7|FAILED|1600000000",
        "7|7|COMPLETED|1700000000",
    ];
    site.write("jobs.txt", jobs.join("\n") + "\n");
    site.ok("import jobs.txt");
    assert_eq!(site.list("-j 7 -o JobID"), ["7"]);
    assert_eq!(site.list("-j 7 -E 2021-01-01 -o JobID"), ["7_1", "7_2"]);
    assert_eq!(site.list("-D -j 7 -o JobID"), ["7_1", "7_2", "7"]);
}
