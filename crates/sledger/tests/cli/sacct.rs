//! Listings, against what real Slurm printed for the same databases.

use std::fs;

use crate::site::{Outcome, Site, testdata};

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
fn every_field_of_every_row_is_slurms() {
    for release in ["26.05", "upgrade-chain/23.02", "upgrade-chain/24.11", "upgrade-chain/26.05"] {
        let slurm = fs::read_to_string(testdata(&format!("{release}/sacct-by-id.txt"))).unwrap();
        // Slurm misses the name of a reservation that began in the same second as the job.
        assert_lists_like(
            &Site::with(&format!("{release}/dump.sql")),
            &format!("-D -E 2031-01-01 -j {}", ids_up_to(50)),
            &slurm,
            &["Reservation"],
        );
    }
}

#[test]
fn recorded_queries_give_the_same_bytes() {
    let site = Site::with("26.05/dump.sql");
    let recorded = fs::read_to_string(testdata("26.05/queries.txt")).unwrap();
    let mut compared = 0;
    for query in recorded.strip_prefix("$ ").unwrap().split("\n$ ") {
        let (command, expected) = query.split_once('\n').unwrap();
        let is_supported = command.starts_with("sacct")
            && !command.split(' ').any(|word| ["-T", "-N", "-W", "-B", "--array"].contains(&word));
        if is_supported {
            // A query with no end ran at this time.
            let end = if command.contains(" -E ") || command.contains(" -s ") { "" } else { " -E 2027-01-02T06:15:28" };
            assert_eq!(site.ok(&format!("--as-recorded {command}{end}")), expected, "{command}");
            compared += 1;
        }
    }
    assert_eq!(compared, 41);
    assert_eq!(
        site.ok("--as-recorded sacct -a -S 2020-01-01 -E 2027-01-02T06:15:00"),
        String::from_utf8_lossy(&fs::read(testdata("26.05/sacct-default.txt")).unwrap())
    );
    assert_eq!(site.ok("sacct --helpformat"), fs::read_to_string(testdata("26.05/helpformat.txt")).unwrap());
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
    ] {
        site.call(&format!("sacct {arguments}")).fails_with(cause);
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let outcome = Site::with("26.05/dump.sql")
        .shell("set -o pipefail; $SLEDGER sacct -a -S 2020-01-01 -E 2031-01-01 -o all%200 | head -c 1");
    assert_eq!((outcome.status, outcome.err.as_str()), (Some(0), ""));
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
