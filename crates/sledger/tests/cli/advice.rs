//! `sledger advise`

use serde_json::{Value, json};

use crate::answers::{HOUR, JUNE};
use crate::site::Site;

const GIB: u64 = 1 << 30;

/// Each run a day after the one before, and ten minutes long. Each has the fields of its job, and of its script.
fn history(runs: &[(&str, &str)]) -> Site {
    let lines = (1..).zip(runs).flat_map(|(id, (job, script))| {
        let start = JUNE + id * 24 * HOUR;
        [
            format!("{id} JobName=sim-{id} Submit={start} Start={start} End={} {job}", start + 600),
            format!("{id}.batch {script}"),
        ]
    });
    Site::of_jobs(&lines.collect::<Vec<_>>())
}

const MODEST: (&str, &str) = ("", "TotalCPU=00:38:00 MaxRSS=1G");

fn advised(site: &Site, more: &str) -> Value {
    site.rows(&format!("advise -u ada {more}"), "advised_memory_per_node_bytes advised_time_limit_seconds advised_cpus")
        [0]
    .clone()
}

#[test]
fn like_runs_give_lines_with_their_evidence() {
    let site = history(&[MODEST; 5]);
    // With five runs that agree, the margin is 45%.
    assert_eq!(advised(&site, ""), json!([1500 << 20, 900, null]));
    let screen = site.ok("advise 3");
    for line in [
        "#SBATCH --mem=1500M",
        "#SBATCH --time=00:15:00",
        "# Memory: asked for 8.0 GiB; 5 completed runs needed 1.0 GiB",
    ] {
        assert!(screen.lines().any(|shown| shown == line), "{screen}");
    }
    site.write("job.sh", format!("#!/bin/sh\n{screen}true\n"));
    site.ok("run -Q job.sh");
    assert_eq!(
        json!([site.job("")["requested_memory_bytes"], site.job("")["time_limit_seconds"]]),
        json!([1500 << 20, 900])
    );
}

#[test]
fn nothing_comes_from_few_runs_from_scatter_or_from_what_was_not_measured() {
    assert_eq!(advised(&history(&[MODEST; 4]), ""), json!([null, null, null]));
    assert_eq!(advised(&history(&[("", ""); 9]), ""), json!([null, 900, null]));
    let scattered = ["MaxRSS=100M", "MaxRSS=2G", "MaxRSS=300M", "MaxRSS=1G", "MaxRSS=50M"].map(|peak| ("", peak));
    assert!(advised(&history(&scattered), "")[0].is_null());
    // Five that agree, of a script that has scattered before.
    let before = scattered.map(|(_, peak)| ("AllocTRES=cpu=4,mem=64G,node=1", peak));
    assert!(advised(&history(&[before, [MODEST; 5]].concat()), "")[0].is_null());
    let brief = |id: i64| [format!("{id} End={}", JUNE + 20), format!("{id}.batch MaxRSS=1M")];
    assert!(advised(&Site::of_jobs(&(1..9).flat_map(brief).collect::<Vec<_>>()), "")[0].is_null());
    let other_request = ("AllocTRES=cpu=4,mem=64G,node=1", MODEST.1);
    assert!(advised(&history(&[[MODEST; 6].as_slice(), &[other_request]].concat()), "")[0].is_null());
}

#[test]
fn there_is_never_less_of_what_a_run_was_killed_for() {
    let (out_of_memory, timeout) = (("State=OUT_OF_MEMORY", "MaxRSS=100M"), ("State=TIMEOUT", MODEST.1));
    for place in [0, 4, 8] {
        let with = |killed| {
            let mut runs = vec![MODEST; 8];
            runs.insert(place, killed);
            history(&runs)
        };
        for more in ["", "--state completed"] {
            assert_eq!(advised(&with(out_of_memory), more)[0], 16 * GIB);
            assert_eq!(advised(&with(timeout), more)[1], 8 * HOUR);
        }
    }
    // Having asked for more, it may come down again, but not to where it was killed.
    let generous = ("AllocTRES=cpu=4,mem=64G,node=1 Timelimit=2-00:00:00", MODEST.1);
    assert_eq!(
        advised(&history(&[[out_of_memory, timeout].as_slice(), &[generous; 6]].concat()), ""),
        json!([12 * GIB, 6 * HOUR, null])
    );
}

#[test]
fn fewer_cpus_come_with_the_time_and_the_memory_that_they_take() {
    let serial = ("", "TotalCPU=00:10:00");
    // On one CPU it takes at most 10 + 10 minutes, and then 45% more.
    assert_eq!(advised(&history(&[serial; 5]), ""), json!([8 * GIB, 1800, 1]));
    assert!(advised(&history(&[("Timelimit=00:15:00", serial.1); 5]), "")[2].is_null());
}

#[test]
fn the_backtest_knows_only_what_had_ended() {
    let site = history(&[[MODEST; 7].as_slice(), &[("", "MaxRSS=7G"), MODEST]].concat());
    let outcome = site.rows("advise --backtest", "resource runs lowered killed");
    assert_eq!(
        json!([outcome[0], outcome[1], outcome[3]]),
        json!([["memory", 9, 3, 1], ["time", 9, 4, 0], ["any", 9, 4, 1]])
    );
    let at_once =
        Site::of_jobs(&(1..20).flat_map(|id| [format!("{id}"), format!("{id}.batch MaxRSS=1G")]).collect::<Vec<_>>());
    assert_eq!(at_once.rows("advise --backtest", "lowered"), json!([0, 0, 0, 0]));
}
