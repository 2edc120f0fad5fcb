//! sstat and top on the jobs of `run`.

use crate::daemons::Daemon;
use crate::site::{Site, eventually};

#[test]
fn a_running_job_shows_what_it_uses_now() {
    let site = Site::new();
    let load = site.compile("known-load");
    site.write("job.sh", format!("#!/bin/bash\nsrun -n 2 bash -c '{load} mem 200 2500; {load} mem 50 99000 & while [ ! -e go ]; do sleep 0.1; done; {load} cpu 1; touch done$SLURM_PROCID; wait'"));
    let job = Daemon(site.start("run -n 2 -t 5 --mem 1G -J watched job.sh"));
    let megabytes = |field| {
        site.call(&format!("sstat -nP --noconvert -j 1 -o {field}"))
            .out
            .trim()
            .parse::<u64>()
            .ok()
            .map(|bytes| bytes >> 20)
    };
    eventually(|| megabytes("AveRSS").is_some_and(|now| (49..58).contains(&now)) && megabytes("MaxRSS") >= Some(195));
    site.write("go", "");
    ["done0", "done1"].into_iter().for_each(|file| site.await_file(file));
    // At once, however long ago `run` last wrote its record.
    let outcome = site.call("sstat -nP -j 1 -o JobID,NTasks,MinCPU");
    assert!(
        outcome.err.is_empty() && outcome.out.starts_with("1.0|2|00:00:0") && !outcome.out.ends_with(":00\n"),
        "{outcome:?}"
    );
    assert_eq!(site.ok("sstat -anP -j 1 -o jobid"), "1.batch\n1.0\n");
    assert_eq!(site.ok("sstat -nP -j 1.batch -o pids").split(',').count(), 2, "the script and its srun");
    let top = site.ok("top");
    assert!(
        top.starts_with("1 job running; 1 measured") && top.contains(" MiB of 1.0 GiB") && top.ends_with("watched\n"),
        "{top}"
    );
    for absent in ["2", "1.7"] {
        let outcome = site.call(&format!("sstat -n -j {absent}"));
        assert!(outcome.err.contains("is not running") && outcome.success().is_empty());
    }
    site.call("sstat").fails_with("-j");
    site.call("sstat -j 1 -o foo").fails_with("Invalid field");
    crate::site::signal(&job.0, rustix::process::Signal::TERM);
    eventually(|| site.ok("top").starts_with("0 jobs running"));
    assert!(site.job("1")["now"].is_null());
}
