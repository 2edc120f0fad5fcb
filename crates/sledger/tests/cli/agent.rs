//! The agent on a node whose cgroups are plain folders, with real processes in them.

use serde_json::{Value, json};

use crate::daemons::{Daemon, Served, is_final};
use crate::hardware::figures;
use crate::site::{MIB, Site, assert_near, eventually};

fn await_figure(served: &Served, job: u32, key: &str, is_enough: impl Fn(f64) -> bool) -> Value {
    eventually(|| served.job(job)[key].as_f64().is_some_and(&is_enough));
    served.job(job)
}

fn start_daemon(served: &Served, folder: &str, title: &str) -> Daemon {
    served.start_step(
        &[folder],
        &format!("[ -e slurmstepd ] || cp $(which sleep) slurmstepd; exec -a 'slurmstepd: [{title}]' ./slurmstepd 600"),
    )
}

fn write_counters(served: &Served, folder: &str, files: &[(&str, &str)]) {
    files.iter().for_each(|(name, content)| served.site.write(&format!("root/sys/fs/cgroup/{folder}/{name}"), content));
}

#[test]
fn every_layout_of_cgroup_v2_is_found() {
    let served = Served::new(Site::new(), "");
    served.record(1..=5, "RUNNING");
    let _agent = served.start_agent(&[]);
    let layouts = [
        ("system.slice/slurmstepd.scope/job_1", "step_batch", "task_0"),
        ("system.slice/n1_slurmstepd.scope/job_2", "step_batch", "task_special"),
        ("hpc.slice/slurmstepd.scope/sEKNKTV3WPV500", "step_batch", "task_0"),
        ("kubepods.slice/pod/container/system.slice/slurmstepd.scope/job_4", "step_batch", "task_0/payload"),
        ("system.slice/slurmstepd.scope/job_5", "step_0+1", "task_3"),
    ];
    for (id, (job, step, task)) in (1..).zip(layouts) {
        let user = format!("{job}/{step}/user");
        let daemon = start_daemon(&served, &format!("{job}/{step}/slurm"), &format!("{id}.{} stepmgr", &step[5..]));
        eventually(|| std::fs::read(format!("/proc/{}/cmdline", daemon.0.id())).unwrap().starts_with(b"slurmstepd"));
        std::fs::create_dir_all(served.site.path(&format!("root/sys/fs/cgroup/{user}"))).unwrap();
        let cpu = format!("usage_usec {id}000000\nuser_usec 3\nsystem_usec 1\n");
        let memory = [
            ("memory.current", "904857600"),
            ("memory.peak", "904857600"),
            ("memory.stat", "anon 104857600\nshmem 0\nfile 800000000\n"),
        ];
        write_counters(&served, &user, &[&[("cpu.stat", &*cpu)], &memory[..]].concat());
        let _work = served.start_step(&[&format!("{user}/{task}")], "exec sleep 600");
        let measured = await_figure(&served, id, "cpu_seconds", |seconds| seconds > 0.5);
        assert_near(&measured["cpu_seconds"], id.into(), 0.05);
        assert_near(&measured["peak_memory_bytes"], 100.0 * MIB, MIB);
        assert_eq!(measured["programs"][0]["name"], "sleep", "{measured}");
    }
    assert_eq!(served.ok("sstat -nP -j 5.0 -o MaxRSSTask"), "3\n");
}

#[test]
fn every_layout_of_cgroup_v1_is_found() {
    let served = Served::new(Site::new(), "");
    served.record(1..=3, "RUNNING");
    let load = served.site.compile("known-load");
    served.site.shell("cd root/sys/fs/cgroup; mkdir freezer cpuset cpu,cpuacct; ln -s cpu,cpuacct cpuacct").success();
    let _agent = served.start_agent(&[]);
    let work = format!("sleep 2; {load} cpu 0.5; exec sleep 600");
    let counted = "cpuacct/slurm_n1/uid_7/job_3/step_batch";
    let _steps = [
        served.start_step(&["freezer/slurm/uid_7/job_1/step_batch"], &work),
        served.start_step(&["cpuset/slurm/uid_7/job_2/step_interactive"], &work),
        served.start_step(&[&format!("{counted}/task_0"), "freezer/slurm_n1/uid_7/job_3/step_batch"], &work),
    ];
    write_counters(&served, counted, &[("cpuacct.usage", "9000000000"), ("cpuacct.stat", "user 600\nsystem 300\n")]);
    for (id, truth) in [(1, 0.5), (2, 0.5), (3, 9.0)] {
        // Times of children are cut to two ticks.
        assert_near(
            &await_figure(&served, id, "cpu_seconds", |seconds| seconds > truth - 0.03)["cpu_seconds"],
            truth,
            0.05,
        );
    }
    assert_eq!(served.ok("sstat -anP -j 2 -o JobID"), "2.interactive\n2.batch\n");
    assert_near(&served.job(3)["system_cpu_seconds"], 3.0, 0.05);
    served.remove_cgroup("freezer/slurm/uid_7/job_1");
    eventually(|| is_final(&served.job(1)) && served.job(1)["series"].is_object());
    assert!(served.job(1)["series"]["seconds"].as_array().unwrap().len() > 2 && !is_final(&served.job(3)));
}

#[test]
fn a_step_in_no_known_cgroup_is_reported() {
    let served = Served::new(Site::new(), "");
    let (_stray, _agent) = (start_daemon(&served, "novel/job-0", "0.batch"), served.start_agent(&[]));
    eventually(|| served.ok("nodes").contains("n1: step 0.batch runs in no cgroup that the agent knows"));
    assert!(served.call("doctor").out.contains("Cure: set ProctrackType=proctrack/cgroup"));
    served.call("agent --root root").fails_with("another agent");
}

#[test]
fn the_nodes_counters_are_a_jobs_own_only_while_it_is_alone() {
    let served = Served::new(Site::new(), "");
    served.record(1..=3, "RUNNING");
    served.site.shell(&format!("cp -r {}/sys root", crate::site::testdata("node/network"))).success();
    let _agent = served.start_agent(&[]);
    let folder = |id| format!("system.slice/slurmstepd.scope/job_{id}");
    let start = |id| {
        let step = served.start_step(&[&format!("{}/step_batch/user/task_0", folder(id))], "exec sleep 600");
        eventually(|| served.job(id)["programs"].is_array());
        step
    };
    let end = |id| {
        served
            .site
            .shell("count=root/sys/class/net/eth0/statistics/rx_bytes; echo $(($(<$count) + 500)) >new; mv new $count")
            .success();
        served.remove_cgroup(&folder(id));
        eventually(|| is_final(&served.job(id)) && served.job(id)["series"].is_object());
        let network = served.job(id)["network"].clone();
        json!([network["received_bytes"], network["basis"]])
    };
    let _alone = start(1);
    assert_eq!(end(1), json!([500, "exact"]));
    let _together = [start(2), start(3)];
    assert_eq!([end(2), end(3)], [json!([500, "node-wide"]), json!([1000, "node-wide"])]);
}

#[test]
fn a_sleeping_jobs_series_follows_the_fabric_across_a_restart_of_the_agent() {
    let served = Served::new(Site::new(), "[sources]\nfabric.interval = 1");
    served.record([1], "RUNNING");
    served.site.shell(&format!("cp -r {}/sys root", crate::site::testdata("node/infiniband"))).success();
    let (agent, folder) = (served.start_agent(&[]), "system.slice/slurmstepd.scope/job_1");
    let _step = served.start_step(&[&format!("{folder}/step_batch/user/task_0")], "exec sleep 600");
    let sent = || served.job(1)["fabric"]["sent_bytes"].as_f64();
    let send_beyond = |so_far: Option<f64>| {
        let count = "count=root/sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data";
        eventually(|| {
            served.site.shell(&format!("{count}; echo $(($(<$count) + 250)) >new; mv new $count")).success();
            sent() > so_far
        });
    };
    send_beyond(Some(0.0));
    agent.stop();
    let _agent = served.start_agent(&[]);
    eventually(|| served.job(1)["fabric"]["has_gaps"] == true);
    send_beyond(sent());
    served.remove_cgroup(folder);
    let series = || figures(&served.job(1), "fabric_sent_bytes");
    eventually(|| is_final(&served.job(1)) && series().last().copied() == sent());
    let series = series();
    assert!(series[0] == 0.0 && series.is_sorted() && series.len() > 3, "{series:?}");
}

#[test]
fn each_job_gets_the_gpu_that_slurm_gave_it_whether_it_uses_it_or_not() {
    let site = crate::nvidia::with_gpus(crate::nvidia::TWO_GPUS);
    site.shell("rm -rf root/proc; cp $(which bash) slurmstepd").success();
    let served = Served::new(site, "");
    served.record(1..=2, "RUNNING");
    let _agent = served.start_agent(&[("LD_LIBRARY_PATH", "."), ("STAND_IN_NVML", "gpus")]);
    let start = |id: u32, work: &str| {
        let step = format!("system.slice/slurmstepd.scope/job_{id}/step_batch");
        // The task ends with its slurmstepd.
        let task = format!(
            "echo $$ >root/sys/fs/cgroup/{step}/user/task_0/cgroup.procs; {work}; exec tail --pid $PPID -f /dev/null"
        );
        served.site.write(&format!("task{id}"), task);
        let daemon = format!(
            "exec -a 'slurmstepd: [{id}.batch]' ./slurmstepd -c 'sleep 0.5; SLURM_JOB_GPUS={} bash task{id}; :'",
            id - 1
        );
        served.start_step(&[&format!("{step}/slurm"), &format!("{step}/user/task_0")], &daemon)
    };
    let _jobs = [start(1, "echo process GPU-bbbb $$ 1024 60 >>gpus"), start(2, ":")];
    let on_gpus = |id| {
        let gpu = served.job(id)["gpu"].clone();
        json!([gpu["devices"][0]["name"], gpu["devices"][1], gpu["peak_memory_bytes"]])
    };
    eventually(|| on_gpus(1) == json!(["GPU-bbbb", null, 1 << 30]) && on_gpus(2) == json!(["GPU-aaaa", null, 0]));
    eventually(|| served.ok("top --sort gpu").lines().skip(2).map(|line| line.contains(" 0.60 ")).eq([true, false]));
    assert!(served.ok("sstat -nP -j 1.batch -o TRESUsageInMax").contains("gres/gpumem=1G"));
    eventually(|| figures(&served.job(1), "gpu_memory_bytes").last() == Some(&(1024.0 * MIB)));
}
