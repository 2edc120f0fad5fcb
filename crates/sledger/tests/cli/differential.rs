//! The drop-in commands against the lab's own, byte for byte.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::lab::{lab_shell, populated, whole_lab};
use crate::site::{Outcome, Site, project};

fn lab_file(name: &str) -> String {
    project(&format!("lab/{name}")).display().to_string()
}

/// Real jobs of every kind, some of them still pending, running or suspended, for as long as this lives.
struct VariedJobs<'a>(&'a Site);

impl<'a> VariedJobs<'a> {
    fn submit(site: &'a Site) -> Self {
        let jobs = Self(site);
        let (submit, history) = (lab_file("varied-jobs"), lab_file("varied-history.sql"));
        lab_shell(site, &format!("timeout 300 {submit}; mariadb slurm_acct_db <{history}; ./sledger link links"))
            .success();
        jobs
    }
}

impl Drop for VariedJobs<'_> {
    fn drop(&mut self) {
        lab_shell(self.0, &format!("{} end", lab_file("varied-jobs")));
    }
}

/// Imports the lab's history and runs `lab/compare`, whose last line has how many commands it ran, and how many of them
/// Slurm had much to say to. Slurm may still change a job, and if it did so meanwhile, all is done again.
#[track_caller]
fn assert_same(site: &Site, count: usize, least_answered: usize, compare: impl Fn() -> Outcome) {
    let checksum = "mariadb slurm_acct_db -e 'checksum table lab_job_table, lab_step_table, lab_event_table'";
    let import = "sacctmgr -i rollup 2026-02-28 2026-04-02
        sacctmgr -i rollup $(date -d '-2 hours' +%FT%H:00) $(date -d '+1 hour' +%FT%H:00)
        mariadb-dump --single-transaction slurm_acct_db | ./sledger import -
        chmod a+r ledger.db";
    let attempt = |_| {
        let before = lab_shell(site, checksum).success();
        lab_shell(site, import).success();
        Some(compare()).filter(|outcome| outcome.status == Some(0) || lab_shell(site, checksum).success() == before)
    };
    let outcome = (0..3).find_map(attempt).expect("the lab's jobs kept changing");
    let summary = outcome.out.lines().last().unwrap_or_default();
    let counts: Vec<usize> = summary.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(
        outcome.status == Some(0) && counts[0] == count && counts[1] >= least_answered,
        "{}\n{summary}\n{}",
        outcome.out.lines().take(200).collect::<Vec<_>>().join("\n"),
        outcome.err
    );
    println!("{summary}");
}

fn compare_in_lab(site: &Site) -> Outcome {
    lab_shell(site, &format!("{} $PWD/links <lines", lab_file("compare")))
}

fn compare_random(site: &Site, command: &str, count: usize) {
    let list = "SLURM_TIME_FORMAT=%s sacct -aDnP -o JobID,JobIDRaw,Submit,End";
    lab_shell(site, &format!("sacct -e >fields; ({list} -S 2026-01-01; {list} -j $(seq -s, 200)) >jobs")).success();
    let seed = std::env::var("PROPTEST_RNG_SEED").unwrap();
    let generate =
        format!("python3 {} {command} {count} {seed} \"$(cat fields)\" <jobs >lines", lab_file("queries.py"));
    site.shell(&generate).success();
    assert_same(site, count, count * 2 / 5, || compare_in_lab(site));
}

/// The clients need Python, so they run outside the lab, and reach its commands or ours through wrappers.
fn compare_clients(site: &Site) {
    let links = site.path("links/").display().to_string();
    for (folder, command, within) in [("theirs", "sacct", ""), ("theirs", "scontrol", ""), ("ours", "sacct", &links)] {
        let wrapper = site.path(folder).join(command);
        fs::create_dir_all(site.path(folder)).unwrap();
        fs::write(&wrapper, format!("#!/bin/sh\nexec {} exec {within}{command} \"$@\"\n", lab_file("slurm-lab")))
            .unwrap();
        fs::set_permissions(wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let (clients, installed) = (lab_file("clients"), project("target/python/bin"));
    let names = ["reportseff", "slurm2sql", "submitit", "job-defense-shield"];
    site.write("lines", names.map(|name| format!("{clients} {name}\n")).concat());
    let path = format!("export PATH=$PWD/theirs:{}:$PATH", installed.display());
    assert_same(site, 4, 4, || site.shell(&format!("{path}; {} $PWD/ours <lines", lab_file("compare"))));
    for name in names {
        // With repairs some figures differ, but each client must still understand every line.
        let lines = |prefix: &str| site.shell(&format!("{path}; {prefix} {clients} {name}")).success().lines().count();
        let (slurms, repaired) = (lines(""), lines("PATH=$PWD/ours:$PATH"));
        assert!(slurms > 20 && repaired == slurms, "{name}: {repaired} lines for {slurms}");
    }
}

#[test]
#[ignore = "needs the lab, and the clients of lab/clients.txt in target/python"]
fn the_drop_ins_print_what_slurms_commands_do() {
    let (_lab, site) = (whole_lab(), populated());
    let _jobs = VariedJobs::submit(&site);
    let fixed = [
        "sacct",
        "sacct -V",
        "sreport -V",
        "sacct --helpformat",
        "sacct --helpstate",
        "sacct --helpreason",
        "sacct --usage",
        "sacct -o jobid,nothing",
        "sacct -S 2026-02-01 -E 2026-01-01",
        "sacct -l -o jobid",
        "sacct -B",
        "sacct -u nobody-at-all",
        "sacct -q nothing",
        "sacct stray",
        "TZ=America/New_York sreport user top start=2026-03-08 end=2026-03-09",
        "TZ=America/New_York sreport user top start=2026-03-08T01:45 end=2026-03-08T09:00",
        "TZ=Europe/Berlin sreport user top start=2026-03-28 end=2026-03-29T01:45",
        "sacct -DP -j $(seq -s, 200) -o all",
        "sacct -D -j $(seq -s, 200) --json",
        "sacct -u -1 -M all -t -S now-1hours",
        "runuser -u ada -- env PATH=$PATH sacct -S now-1hours",
        "runuser -u ada -- env PATH=$PATH sacct -S now-1hours -N n2",
        "SLURM_TIME_FORMAT=nonsense sacct -j 1 -o start",
        "sacct -a -S 2026-01-01 -l | head -n 1; echo ${PIPESTATUS[0]}",
    ];
    site.write("lines", fixed.map(|line| format!("{line}\n")).concat());
    assert_same(&site, fixed.len(), 6, || compare_in_lab(&site));
    compare_random(&site, "sreport", 500);
    compare_random(&site, "sacct", 2000);
    compare_clients(&site);
}
