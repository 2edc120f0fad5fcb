//! Jobs whose true use is known by construction.

use std::fs;

use serde_json::Value;

use crate::site::{BINARY, MIB, Site, assert_cpu, assert_memory, assert_near, project, words};

/// Beyond the nine: a mapped file is not needed memory, and pages shared since a fork count once.
const MORE_JOBS: &str = "mapped-file\t-\t50\t$LOAD mem 50 4000 & $LOAD mapped 600 $SCRATCH/holes; wait\n\
                         forked\t-\t500\t$LOAD forked 200 3 100\n";

/// The children's user and system time, from the second line that the shell's `times` prints: `0m3.981s 0m0.120s`.
pub fn kernel_count(times: &str) -> f64 {
    let seconds = |time: &str| {
        time.trim_end_matches('s').split('m').fold(0.0, |sum, part| sum * 60.0 + part.parse::<f64>().unwrap())
    };
    times.split_whitespace().map(seconds).sum()
}

/// Seconds that a hypervisor has taken from this machine's CPUs.
fn stolen() -> f64 {
    let counts = fs::read_to_string("/proc/stat").unwrap();
    counts.split_whitespace().nth(8).unwrap().parse::<f64>().unwrap() / rustix::param::clock_ticks_per_second() as f64
}

/// Runs and checks them all, and returns each one's name and JSON.
pub fn known_jobs(site: &Site) -> Vec<(String, Value)> {
    let load = site.compile("known-load");
    let table = fs::read_to_string(project("lab/known-jobs.tsv")).unwrap() + MORE_JOBS;
    let check = |line: &str| {
        let [name, cpu, memory, script] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        site.write(name, format!("#!/bin/bash\nLOAD={load} SCRATCH=.\n{script}\ntimes\n"));
        let stolen_before = stolen();
        let times = site.call(&format!("run ./{name}")).out;
        let stolen = stolen() - stolen_before;
        let job = site.job("");
        println!("{name}: {} s of CPU, {} bytes", job["cpu_seconds"], job["peak_memory_bytes"]);
        match (name, cpu.parse()) {
            // Starting 200 programs costs more than 1%.
            ("many-short", _) => assert_cpu(&job, kernel_count(&times)),
            ("unreaped", Ok(truth)) if job["basis"]["cpu_seconds"] == "sampled" => {
                assert!((0.01..=truth * 1.01).contains(&job["cpu_seconds"].as_f64().unwrap()), "{job}")
            }
            // Without a cgroup, nothing tells how much of the stolen time was this job's.
            ("unreaped", Ok(truth)) if job["charged_memory_bytes"].is_null() => {
                assert_near(&job["cpu_seconds"], truth, truth * 0.01 + stolen)
            }
            (_, Ok(truth)) => assert_cpu(&job, truth),
            (_, Err(_)) => assert_memory(&job, memory.parse().unwrap()),
        }
        (name.to_owned(), job)
    };
    table.lines().skip(1).map(check).collect()
}

pub fn assert_cgroup_was_used(jobs: &[(String, Value)]) {
    for (name, job) in jobs {
        assert_eq!(job["basis"]["cpu_seconds"], "exact", "{name}");
        match name.as_str() {
            "spike" | "side-by-side" | "shared-memory" => {
                assert_eq!(job["basis"]["peak_memory_bytes"], "exact", "{name}")
            }
            "page-cache" => assert_near(&job["charged_memory_bytes"], 1100.0 * MIB, 60.0 * MIB),
            _ => {}
        }
    }
}

fn as_nobody(prefix: &[String]) -> Site {
    let mut site = Site::new();
    fs::copy(BINARY, site.path("sledger")).unwrap();
    let rest = words(&format!("setpriv --reuid=65534 --regid=65534 --clear-groups {}", site.path("sledger").display()));
    site.launcher = [prefix, &rest].concat();
    site
}

#[test]
fn known_jobs_come_out_right() {
    assert_eq!(known_jobs(&Site::new()).len(), 11);
}

#[test]
#[ignore = "needs root"]
fn with_cgroups_short_peaks_of_several_processes_add_up() {
    let site = Site::new();
    let load = site.compile("known-load");
    site.ok(&format!("run -- sh -c '{load} mem 300 5000 & sleep 2.5; {load} mem 400 10; wait'"));
    assert_memory(&site.job(""), 700.0);
    site.ok(&format!("run -- sh -c 'sleep 1.4; dd if=/dev/zero of=brief bs=1M count=300; rm brief; {load} mem 20 10'"));
    assert_memory(&site.job(""), 20.0);
    let left =
        site.shell("$SLEDGER run -Q true & wait $!; find /sys/fs/cgroup -name \"sledger-*-$!\" 2>/dev/null; true");
    assert_eq!(left.success(), "");
}

#[test]
#[ignore = "needs root, to become another user"]
fn without_a_cgroup_cpu_is_exact_and_memory_is_labelled() {
    for (name, job) in known_jobs(&as_nobody(&[])) {
        assert_eq!(
            (&job["basis"]["cpu_seconds"], &job["basis"]["peak_memory_bytes"]),
            (&"exact".into(), &"sampled".into()),
            "{name}"
        );
        assert_eq!(job["charged_memory_bytes"], Value::Null);
    }
}

#[test]
#[ignore = "needs root, to become another user"]
fn without_any_counter_cpu_is_labelled_too() {
    let helpers = Site::new();
    for (name, job) in known_jobs(&as_nobody(&[helpers.compile("without-perf")])) {
        assert_eq!(job["basis"]["cpu_seconds"], "sampled", "{name}");
    }
}

#[test]
fn on_one_task_minimum_average_and_total_are_one_number() {
    let site = Site::new();
    let load = site.compile("known-load");
    site.ok(&format!("run --mem=100 -- sh -c '{load} cpu 0.9; {load} cpu 0.5; {load} mem 50 300'"));
    let line = site.list("-j 1.batch -o MinCPU,AveCPU,TotalCPU,MaxRSS,AveRSS").remove(0);
    let [min, average, total, max_memory, average_memory] = line.split('|').collect::<Vec<_>>()[..] else {
        panic!("{line}")
    };
    assert!(min == total && average == total && total.starts_with("00:01.") && max_memory == average_memory, "{line}");
    let job = site.job("");
    assert_near(&job["memory_efficiency"], 0.5, 0.1);
    assert_near(
        &job["cpu_efficiency"],
        job["cpu_seconds"].as_f64().unwrap() / job["elapsed_seconds"].as_f64().unwrap(),
        1e-6,
    );
    assert_eq!(job["programs"][0]["name"], "known-load");
    assert_eq!(job["series"]["cpu_seconds"].as_array().unwrap().last(), Some(&job["cpu_seconds"]));
    let screen = site.ok("job");
    assert!(
        screen.contains('█') && screen.contains("known-load") && screen.lines().all(|line| line.chars().count() <= 80),
        "{screen}"
    );
}

#[test]
fn bytes_and_faults_of_ended_children_count_once() {
    let site = Site::new();
    let load = site.compile("known-load");
    site.ok("run -- sh -c 'dd if=/dev/zero of=/dev/null bs=1M count=300; sleep 0.2; dd if=/dev/zero of=/dev/null bs=1M count=200'");
    let job = site.job("");
    assert_near(&job["read_bytes"], 500.0 * MIB, MIB / 4.0);
    assert_near(&job["written_bytes"], 500.0 * MIB, 4096.0);
    site.ok(&format!("run {load} mem 64 1500"));
    let job = site.job("");
    assert_near(&job["virtual_memory_bytes"], 68.0 * MIB, 4.0 * MIB);
    // One fault for each page of 4 KiB, or each huge page.
    assert!((32..17_000).contains(&job["minor_page_faults"].as_u64().unwrap()), "{job}");
}

#[test]
fn steps_are_measured_apart_and_add_up_to_the_job() {
    let site = Site::new();
    let load = site.compile("known-load");
    let script = format!(
        "#!/bin/bash\n#SBATCH -n 3\n{load} cpu 0.3\nsrun -n 2 sh -c '{load} cpu 0.$((2 + 4 * SLURM_PROCID))'\n\
         srun -n 1 {load} orphan 0.5\nsrun -n 2 {load} mem 100 3000 & srun -n 1 {load} mem 60 3000; wait\n"
    );
    site.write("job.sh", script);
    site.ok("run job.sh");
    let job = site.job("");
    let steps = job["steps"].as_array().unwrap();
    assert_near(&steps[0]["cpu_seconds"], 0.35, 0.05);
    assert_cpu(&steps[1], 0.8);
    assert_cpu(&steps[2], 0.5);
    assert_near(&job["cpu_seconds"], steps.iter().map(|step| step["cpu_seconds"].as_f64().unwrap()).sum(), 1e-5);
    assert_memory(&steps[0], 0.0);
    assert_memory(steps[3..].iter().find(|step| step["tasks"] == 2).unwrap(), 200.0);
    assert_memory(&job, 260.0);
    let tasks = site.list("-j 1.0 -o NTasks,MinCPUTask,MinCPU,AveCPU").remove(0);
    assert!(tasks.starts_with("2|0|00:00.2") && tasks.contains("|00:00.4"), "{tasks}");
}
