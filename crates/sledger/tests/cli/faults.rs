//! Whatever fails, nothing that was acknowledged is lost and nothing is counted twice.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::daemons::{Daemon, Served, is_final};
use crate::shipments::{final_report, ship};
use crate::site::{Site, assert_near, eventually, project};

pub fn random(draw: u32, below: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    (std::env::var("PROPTEST_RNG_SEED").ok(), draw).hash(&mut hasher);
    hasher.finish() % below
}

fn folder(job: u32) -> String {
    format!("system.slice/slurmstepd.scope/job_{job}")
}

/// Its cgroup says that it has used as many seconds as its id.
fn start_job(served: &Served, id: u32) -> Daemon {
    let user = format!("root/sys/fs/cgroup/{}/step_batch/user", folder(id));
    std::fs::create_dir_all(served.site.path(&user)).unwrap();
    served.site.write(&format!("{user}/cpu.stat"), format!("usage_usec {id}000000\nuser_usec 1\nsystem_usec 0\n"));
    served.start_step(&[&format!("{}/step_batch/user/task_0", folder(id))], "exec sleep 600")
}

/// Starts them, and waits until the agent has sampled each.
fn start_jobs(served: &Served, ids: std::ops::RangeInclusive<u32>) -> Vec<Daemon> {
    served.record(ids.clone(), "RUNNING");
    let jobs = ids.clone().map(|id| start_job(served, id)).collect();
    ids.for_each(|id| eventually(|| served.job(id)["cpu_seconds"].as_f64() >= Some(id.into())));
    jobs
}

fn assert_all_arrive(served: &Served, ids: impl IntoIterator<Item = u32>) {
    for id in ids {
        eventually(|| is_final(&served.job(id)));
        assert_near(&served.job(id)["cpu_seconds"], id.into(), 0.05);
    }
}

fn spool_files(served: &Served, kind: &str) -> Vec<String> {
    served.site.shell(&format!("ls spool/*.{kind}")).out.lines().map(str::to_owned).collect()
}

/// Each leaves a spool file of its own, if the server is away.
fn end_jobs(served: &Served, ids: impl IntoIterator<Item = u32>) {
    for id in ids {
        let before = spool_files(served, "whole");
        served.remove_cgroup(&folder(id));
        eventually(|| spool_files(served, "whole").len() > before.len());
    }
}

#[test]
fn what_a_killed_server_had_acknowledged_stays() {
    let mut served = Served::new(Site::new(), "");
    served.record(1..=3000, "COMPLETED");
    let mut acknowledged = 0;
    for round in 0..8 {
        let server = Pid::from_child(&served.server.as_ref().unwrap().0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                sleep(Duration::from_millis(random(round, 150)));
                kill_process(server, Signal::KILL).unwrap();
            });
            // The one that was under way is sent again, whether or not it had been stored.
            while acknowledged < 3000 && ship(&served, vec![final_report(acknowledged + 1, "n1", 2)]).is_ok() {
                acknowledged += 1;
            }
        });
        served.start_server();
    }
    let listed = served.ok("sacct -anPX -o TotalCPU");
    let measured = listed.lines().take_while(|cpu| *cpu == "00:00:02").count() as u32;
    assert!(acknowledged > 0 && (acknowledged..=acknowledged + 1).contains(&measured), "{measured} of {acknowledged}");
}

#[test]
fn killing_the_agent_the_server_or_both_counts_nothing_twice() {
    let served = Mutex::new(Served::new(Site::new(), ""));
    let now = || served.lock().unwrap();
    let load = now().site.compile("known-load");
    let mut agent = now().start_agent(&[]);
    let _short = start_jobs(&now(), 2..=13);
    now().record([1], "RUNNING");
    // No cgroup counts this one's time.
    let work = format!("for _ in {{1..30}}; do {load} cpu 0.05; sleep 0.3; done; times >times; exec sleep 600");
    let _long = now().start_step(&[&format!("{}/step_batch/user/task_0", folder(1))], &work);
    // The first that is new may have been on its way before the jobs were sampled.
    for _ in 0..2 {
        let checkpoint = || std::fs::read(now().site.path("spool/checkpoint")).ok();
        let before = checkpoint();
        eventually(|| checkpoint() != before);
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in 2..=13 {
                sleep(Duration::from_millis(random(id + 100, 1500)));
                now().remove_cgroup(&folder(id));
            }
            is_over.store(true, Ordering::Relaxed);
        });
        for round in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            sleep(Duration::from_millis(random(round, 2500)));
            if round % 3 != 0 {
                now().start_server();
            }
            if round % 3 != 1 {
                let courier = now().site.shell(&format!("cat /proc/{0}/task/{0}/children", agent.0.id())).out;
                let courier = courier
                    .split(' ')
                    .next()
                    .and_then(|pid| Pid::from_raw(pid.parse().ok()?))
                    .filter(|_| round % 2 == 0);
                courier.inspect(|pid| _ = kill_process(*pid, Signal::KILL));
                agent.0.kill().unwrap();
                agent = now().start_agent(&[]);
            }
        }
    });
    let served = now();
    assert_all_arrive(&served, 2..=13);
    served.site.await_file("times");
    sleep(Duration::from_secs(3));
    served.remove_cgroup(&folder(1));
    eventually(|| is_final(&served.job(1)));
    let truth = crate::exactness::kernel_count(&served.site.read("times"));
    assert_near(&served.job(1)["cpu_seconds"], truth, 0.03 + truth * 0.01);
    assert_eq!(served.job(1)["basis"]["cpu_seconds"], "sampled");
}

fn server_is_away_for(seconds: u64) {
    let mut served = Served::new(Site::new(), "");
    let agent = served.start_agent(&[]);
    let _jobs = start_jobs(&served, 1..=4);
    served.server = None;
    end_jobs(&served, 1..=3);
    agent.stop();
    served.remove_cgroup(&folder(4));
    let torn = spool_files(&served, "whole").remove(1);
    served.site.shell(&format!("truncate -s -9 {torn}; echo half >spool/1.draft")).success();
    let _agent = served.start_agent(&[]);
    sleep(Duration::from_secs(seconds));
    served.start_server();
    assert_all_arrive(&served, [1, 3, 4]);
    eventually(|| spool_files(&served, "whole").is_empty());
    assert!(
        !is_final(&served.job(2))
            && spool_files(&served, "damaged") == [format!("{torn}.damaged")]
            && spool_files(&served, "draft").is_empty()
    );
    assert!(served.ok("nodes").contains("a spool file could not be read"));
    assert!(
        (1..8).contains(&served.site.read("agent.log").matches("trying again").count()),
        "{}",
        served.site.read("agent.log")
    );
    // It ended while no agent ran.
    served.record([4], "NODE_FAIL");
    assert_eq!(served.job(4)["basis"]["cpu_seconds"], "at least");
}

#[test]
fn the_spool_outlasts_the_agent_and_a_torn_file_holds_up_no_other() {
    server_is_away_for(0);
}

#[test]
#[ignore = "takes minutes"]
fn the_server_may_be_away_for_minutes() {
    server_is_away_for(130);
}

#[test]
fn a_node_whose_clock_is_stepped_keeps_its_jobs_and_their_times() {
    let mut served = Served::new(Site::new(), "");
    served
        .site
        .shell(&format!(
            "echo -90000 >offset; cc -shared -fPIC -Wall -Werror -o clock.so {} -ldl",
            project("lab/stepped-clock.c").display()
        ))
        .success();
    let _agent = served.start_agent(&[("LD_PRELOAD", "./clock.so"), ("STEPPED_CLOCK", "offset")]);
    let _jobs = start_jobs(&served, 1..=2);
    assert!(served.ok("nodes").contains("its clock is over a minute from the server's"));
    served.server = None;
    end_jobs(&served, [1]);
    served.site.write("offset", "7000");
    end_jobs(&served, [2]);
    served.site.write("offset", "0");
    served.start_server();
    assert_all_arrive(&served, 1..=2);
    assert!((1..=2).all(|id| served.job(id)["steps"][0]["elapsed_seconds"].as_f64().unwrap() < 1000.0));
}

/// A file system of 2 MiB.
struct SmallDisk(std::path::PathBuf);

impl SmallDisk {
    fn mount(site: &Site, name: &str) -> Self {
        site.shell(&format!("mkdir {name}; mount -t tmpfs -o size=2m tmpfs {name}")).success();
        Self(site.path(name))
    }

    fn fill(&self) {
        assert_eq!(
            std::fs::write(self.0.join("filler"), vec![1; 2 << 20]).unwrap_err().kind(),
            std::io::ErrorKind::StorageFull
        );
    }

    fn free(&self) {
        std::fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = std::process::Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_on_either_side_loses_nothing() {
    let site = Site::new();
    let (spool, ledgers) = (SmallDisk::mount(&site, "spool"), SmallDisk::mount(&site, "small"));
    site.shell("touch small/ledger.db; ln -s small/ledger.db ledger.db").success();
    let served = Served::new(site, "");
    let _agent = served.start_agent(&[]);
    let _jobs = start_jobs(&served, 1..=3);
    spool.fill();
    served.remove_cgroup(&folder(1));
    assert_all_arrive(&served, [1]);
    ledgers.fill();
    served.remove_cgroup(&folder(2));
    eventually(|| {
        let doctor = served.call("doctor").out;
        doctor.contains("measurements are being refused") && doctor.contains("so reports wait in memory")
    });
    assert!(!is_final(&served.job(2)) && is_final(&served.job(1)));
    spool.free();
    served.remove_cgroup(&folder(3));
    eventually(|| spool_files(&served, "whole").len() >= 2);
    ledgers.free();
    assert_all_arrive(&served, 1..=3);
    drop((_agent, served.server, spool, ledgers));
}
