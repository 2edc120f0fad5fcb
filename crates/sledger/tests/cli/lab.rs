//! Beside a real Slurm 24.11. Start it first, with `lab/slurm-lab up`.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::exactness::{assert_cgroup_was_used, known_jobs};
use crate::sacct::assert_lists_like;
use crate::site::{BINARY, Outcome, Site, assert_cpu, eventually, project};

/// A site whose sledger runs inside the lab, which shares /tmp with us.
pub fn in_lab() -> Site {
    let mut site = Site::under("/tmp");
    std::fs::copy(BINARY, site.path("sledger")).unwrap();
    let path = |path: std::path::PathBuf| path.to_str().unwrap().to_owned();
    site.launcher = vec![path(project("lab/slurm-lab")), "exec".into(), path(site.path("sledger"))];
    site
}

pub fn lab_shell(site: &Site, script: &str) -> Outcome {
    site.program(&site.launcher[..2]).args(["bash", "-ec", script]).output().unwrap().into()
}

/// Tests that compare the lab's whole history, or restart its database, hold this.
pub fn whole_lab() -> MutexGuard<'static, ()> {
    static LAB: Mutex<()> = Mutex::new(());
    LAB.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Real jobs of many kinds, and a made-up year.
pub fn populated() -> Site {
    static DONE: OnceLock<()> = OnceLock::new();
    let site = in_lab();
    DONE.get_or_init(|| {
        site.program(&site.launcher[..1]).args(["fill", "3000"]).output().map(Outcome::from).unwrap().success();
        let submit = "s() { runuser -u ada -- sbatch --parsable -o /dev/null \"$@\"; }
            s -n 2 --mem-per-cpu=100 --wrap 'srun stress -c 1 -t 1; srun -n 1 sh -c \"exit 200\"'
            s --array=1-3 --wrap 'exit $SLURM_ARRAY_TASK_ID'
            s -N 2 --gres=gpu:1 -J 'größe' --comment=hello --wrap 'srun hostname'
            s -n 1 : -n 2 --wrap 'srun --het-group=0,1 true'
            scancel $(s --array=0-30:3%2 --hold --wrap true)
            id=$(s --requeue --wrap 'sleep 5'); until [ $(squeue -hj $id -o %t) = R ]; do sleep 0.2; done
            scontrol requeue $id; sleep 2; scancel $id";
        lab_shell(&site, submit).success();
        eventually(|| lab_shell(&site, "squeue -h; sacct -an -s R,PD").success().is_empty());
    });
    site
}

#[test]
#[ignore = "needs the lab"]
fn a_dump_of_the_lab_lists_as_its_sacct_does() {
    let (_lab, site) = (whole_lab(), populated());
    lab_shell(&site, "mariadb-dump --single-transaction slurm_acct_db | ./sledger import -").success();
    let newest = lab_shell(&site, "date -d '1 second ago' +%FT%T").success();
    for arguments in [
        format!("-aD -S 2026-01-01 -E {}", newest.trim()),
        "-a -S 2026-03-10 -E 2026-03-22".into(),
        "-u u000,u007 -S 2026-06-01 -E 2026-09-01T12:00".into(),
        "-a -s F,OOM,TO,NF -S 2026-02-01 -E 2026-05-01".into(),
        "-a -s R -S 2026-07-07T07:07:07 -E 2026-07-09".into(),
        "-A proj01,proj02 -r gpu -S 01/01/26 -E 123126 --units=G".into(),
        "-j $(seq -s, 1000100 7 1002000) --noconvert".into(),
    ] {
        let arguments = lab_shell(&site, &format!("echo {arguments}")).success();
        assert_lists_like(&site, &arguments, &lab_shell(&site, &format!("sacct -P -o all {arguments}")).success(), &[]);
        for format in [
            "",
            "-l",
            "-X -o jobid%-20,user%3,elapsedraw%2,elapsed%4,sluid%4,start%8,submit%25,time,state%-30 -n",
            "-p -b",
        ] {
            let arguments = format!("sacct {} {format}", arguments.trim());
            assert!(
                site.ok(&format!("--as-recorded {arguments}")) == lab_shell(&site, &arguments).success(),
                "{arguments}"
            );
        }
    }
}

#[test]
#[ignore = "needs the lab"]
fn on_cgroup_v1_alone_known_jobs_come_out_right() {
    let _lab = whole_lab();
    assert_cgroup_was_used(&known_jobs(&in_lab()));
}

#[test]
#[ignore = "needs the lab"]
fn inside_a_real_job_srun_is_slurms() {
    let (_lab, site) = (whole_lab(), populated());
    let load = site.compile("known-load");
    site.write("job.sh", format!("#!/bin/bash\n{load} cpu 1; srun -J real true"));
    let id = lab_shell(&site, "sbatch -W --parsable -o /dev/null --wrap './sledger run job.sh'").success();
    let job = site.job("");
    assert!(
        job["enclosing_job"] == format!("Slurm job {} on lab", id.trim())
            && job["steps"].as_array().unwrap().len() == 1,
        "{job}"
    );
    assert!(job["cpu_seconds"].as_f64() >= Some(1.0), "{job}");
    eventually(|| lab_shell(&site, &format!("sacct -nP -o JobName -j {}.0", id.trim())).success() == "real\n");
    site.ok(&format!("run {load} cpu 1"));
    assert_cpu(&site.job(""), 1.0);
}
