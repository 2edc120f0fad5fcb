//! `seff`, and the links that the drop-in commands are called through.

use std::fs;

use crate::site::{Site, eventually, signal};

/// The group's name is the machine's.
fn seff(site: &Site, arguments: &str) -> String {
    site.ok(arguments).split_inclusive('\n').filter(|line| !line.starts_with("User/Group")).collect()
}

#[test]
fn a_job_has_the_familiar_layout() {
    // From the dump: 14 s on one CPU with 1000 MiB; 10.481114 s of CPU, and 5574656 bytes.
    let site = Site::with("26.05/dump.sql");
    let layout = |efficiency| {
        format!(
            "Job ID: 2\nCluster: lab\nState: COMPLETED (exit code 0)\nCores: 1\nCPU Utilized: 00:00:10\n\
             CPU Efficiency: {efficiency}% of 00:00:14 core-walltime\nJob Wall-clock time: 00:00:14\n\
             Memory Utilized: 5.32 MB\nMemory Efficiency: 0.53% of 1000.00 MB (1000.00 MB/core)\n"
        )
    };
    assert!(seff(&site, "seff 2").starts_with(&layout("74.87")));
    // Slurm's rounds the CPU time to seconds first.
    assert_eq!(seff(&site, "--as-recorded seff 2"), layout("71.43"));
    let missing = site.call("seff 999");
    assert_eq!((missing.status, &*missing.err), (Some(2), "Job not found.\n"));
}

#[test]
fn an_array_is_summed_up_below_the_task_that_has_its_id() {
    let site = Site::with("26.05/dump.sql");
    let whole = seff(&site, "seff 12");
    let (task, summary) = whole.split_once("\n\n").unwrap();
    assert_eq!(format!("{task}\n"), seff(&site, "seff 12_3"));
    let summary = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        summary.starts_with("Array 12: 3 tasks; 2 COMPLETED, 1 FAILED Together they used 00:00:00 of 00:00:06"),
        "{summary}"
    );
    assert!(summary.ends_with("Wall-clock time 00:00:01 00:00:02 00:00:03 3"), "{summary}");
    assert!(seff(&site, "seff 44").ends_with("PENDING state.\n\nArray 44: 100 tasks; 100 PENDING\n"));
}

#[test]
fn a_running_job_shows_what_was_measured_and_no_more() {
    let site = Site::new();
    site.write("jobs.txt", "JobID|State|Start|AllocTRES\n70|RUNNING|2026-06-01T00:00:00|cpu=4,mem=1G,node=1\n");
    site.ok("import jobs.txt");
    let unmeasured = site.shell("SLEDGER_NOW=2026-06-01T01:00 $SLEDGER seff 70").success();
    let expected = "CPU Efficiency: not measured\nJob Wall-clock time: 01:00:00\nMemory Utilized: not measured\n";
    assert!(unmeasured.contains(expected), "{unmeasured}");
    let mut run = site.start(&format!("run --mem=400 {} mem 200 200000", site.compile("known-load")));
    let efficiency = || {
        let report = site.call("seff 1").out;
        let figure = report.split_once("Memory Efficiency: ")?.1.split_once('%')?.0.parse::<f64>().ok();
        figure.filter(|_| report.contains("State: RUNNING\n") && report.contains("so far"))
    };
    eventually(|| efficiency().is_some_and(|percent| (50.0..54.0).contains(&percent)));
    signal(&run, rustix::process::Signal::TERM);
    run.wait().unwrap();
}

#[test]
fn links_need_only_path_and_replace_nothing_else() {
    let site = Site::with("26.05/dump.sql");
    for _ in 0..2 {
        site.ok("link bin");
    }
    let through_path = "export PATH=$PWD/bin:$PATH HOME=$PWD; cd /; env -u SLEDGER_DB";
    assert_eq!(site.shell(&format!("{through_path} sacct -nPX -j 2 -E 2031-01-01 -o JobName")).success(), "stress\n");
    assert_eq!(site.shell(&format!("{through_path} seff 2 | head -n 1")).success(), "Job ID: 2\n");
    assert_eq!(site.shell(&format!("{through_path} SLEDGER_DB=$HOME/other.db sacct -nj 2")).success(), "");
    fs::create_dir(site.path("slurm")).unwrap();
    site.write("slurm/sreport", "the real one");
    site.call("link slurm").fails_with("slurm/sreport exists and is not a link to sledger");
    assert_eq!(
        (site.read("slurm/sreport"), fs::read_dir(site.path("slurm")).unwrap().count()),
        ("the real one".into(), 1)
    );
}
