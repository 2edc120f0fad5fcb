//! Jobs on made-up hardware, whose counters the jobs move themselves.

use std::os::unix::net::UnixDatagram;

use serde_json::{Value, json};

use crate::node::with_hardware;
use crate::site::{MIB, Site, assert_near};

/// Each writes its file in one step, as the kernel's would appear.
const TOOLS: &str = r#"#!/bin/bash
set -e
put() { mkdir -p "${1%/*}"; printf "$2" >"$1.$BASHPID"; mv "$1.$BASHPID" "$1"; }
lustre() { put "root/sys/kernel/debug/lustre/llite/$1/stats" "snapshot_time 2.0\nstart_time ${4:-1}.0\nread_bytes 9 samples [bytes] 1 1 $(($2 << 20))\nwrite_bytes 9 samples [bytes] 1 1 $(($3 << 20))\n"; }
port() { put root/sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data "$1\n"; }
package() { put root/sys/class/powercap/intel-rapl:0/energy_uj "$1\n"; }
export -f put lustre port package
"#;

pub fn script(site: &Site, commands: &str) {
    site.write("job.sh", format!("{TOOLS}{commands}"));
}

fn prepare(site: &Site, commands: &str) {
    site.shell(&format!("{TOOLS}{commands}")).success();
}

/// Runs the commands as a job, which must add nothing to their output.
#[track_caller]
fn run(site: &Site, commands: &str) -> Value {
    script(site, commands);
    let outcome = site.call("run -Q --root root job.sh");
    assert!(outcome.status == Some(0) && outcome.out.is_empty() && outcome.err.is_empty(), "{outcome:?}");
    site.job("")
}

/// Of a job that kept up this load, but for the time that a busy machine took to start it.
#[track_caller]
pub fn assert_load(utilization: &Value, load: f64) {
    assert_near(utilization, load * 0.8, load * 0.23);
}

fn lustre(of: &Value) -> Value {
    let mebibytes = |key: &str| of["lustre"][key].as_u64().map(|bytes| bytes >> 20);
    json!([mebibytes("read_bytes"), mebibytes("written_bytes"), of["lustre"]["has_gaps"]])
}

/// The values of a job's series that are not null.
pub fn figures(job: &Value, key: &str) -> Vec<f64> {
    job["series"][key].as_array().into_iter().flatten().filter_map(Value::as_f64).collect()
}

#[test]
fn the_series_spreads_each_increase_over_the_samples_and_ends_at_the_total() {
    let site = with_hardware(&["infiniband"]);
    prepare(&site, "lustre a-1 5000 7000");
    let job = run(&site, "lustre a-1 5100 7040; port 1250; sleep 2");
    let (seconds, read) = (figures(&job, "seconds"), figures(&job, "lustre_read_bytes"));
    let last = seconds.len() - 1;
    for (second, read) in seconds.iter().zip(&read) {
        assert_near(&json!(read / 100.0 / MIB), (second - seconds[0]) / (seconds[last] - seconds[0]), 0.35);
    }
    let ends = ["lustre_read", "lustre_written", "fabric_received", "fabric_sent"]
        .map(|key| [0, last].map(|index| figures(&job, &format!("{key}_bytes"))[index]));
    assert_eq!(ends, [[0.0, 100.0 * MIB], [0.0, 40.0 * MIB], [0.0, 0.0], [0.0, 4000.0]]);
    assert!(figures(&job, "gpu_busy_seconds").is_empty() && figures(&job, "gpu_memory_bytes").is_empty());
}

#[test]
fn each_step_gets_its_own_increase_once() {
    let site = with_hardware(&["infiniband", "rapl"]);
    prepare(&site, "lustre a-1 5000 7000; package 262100000000");
    let job = run(
        &site,
        "lustre a-1 5010 7000; port 1250
         srun -n 4 bash -c 'lustre a-1 5110 7040; port 1506; package 56671150'
         srun -n 1 true",
    );
    let steps = job["steps"].as_array().unwrap();
    assert_eq!(
        [&job, &steps[1], &steps[2]].map(lustre),
        [json!([110, 40, false]), json!([100, 40, false]), json!([0, 0, false])]
    );
    // The energy counter wrapped at 262,143,328,850.
    assert_eq!(
        json!([job["fabric"]["sent_bytes"], job["energy_joules"], job["fabric"]["basis"]]),
        json!([5024, 100, "node-wide"])
    );
    assert_eq!(job["gpu"], Value::Null);
    let line = site
        .list("-j 1.0 --noconvert -o ConsumedEnergyRaw,NodeWide,TRESUsageInTot,TRESUsageOutTot,TRESUsageInAve")
        .remove(0);
    let [energy, node_wide, all_in, all_out, average] = line.split('|').collect::<Vec<_>>()[..] else {
        panic!("{line}")
    };
    assert_eq!((energy, node_wide), ("100", "energy,fs/lustre,ic/ofed"));
    assert!(all_in.contains(",energy=100,") && all_in.contains(",fs/lustre=100,ic/ofed=0,"), "{line}");
    assert!(all_out.ends_with(",fs/lustre=40,ic/ofed=1024") && average.contains(",fs/lustre=25,"), "{line}");
    let screen = site.ok("job");
    assert!(
        screen.contains("110 MiB read, 40.0 MiB written (node-wide)") && screen.contains("100 J (node-wide)"),
        "{screen}"
    );
}

#[test]
fn mounts_may_be_reset_and_may_come_and_go() {
    let site = with_hardware(&[]);
    assert_eq!(lustre(&run(&site, "lustre a-1 30 1; srun true; lustre b-2 5 0")), json!([35, 1, false]));
    assert_eq!(lustre(&run(&site, "lustre a-1 40 1; srun true; lustre a-1 50 2 2")), json!([60, 2, true]));
    assert_eq!(lustre(&run(&site, "lustre a-1 57 2 2; srun true; rm -r root/sys")), json!([7, 0, true]));
}

#[test]
fn a_source_is_read_at_its_own_interval() {
    let site = with_hardware(&["infiniband"]);
    let rise_and_reset = "lustre a-1 20 0; port 1250; sleep 4; lustre a-1 1 0 2; port 1";
    prepare(&site, "lustre a-1 10 0");
    site.write("root/etc/sledger/sledger.toml", "[sources]\nlustre.interval = 1\nfabric.interval = 0");
    let job = run(&site, rise_and_reset);
    assert_eq!((lustre(&job), &job["fabric"]["sent_bytes"]), (json!([11, 0, true]), &json!(4)));
}

#[test]
fn a_server_gives_a_job_its_own_bytes_and_no_others() {
    let site = with_hardware(&[]);
    let entry = |id: &str, bytes: u64| {
        format!("- job_id: {id}\\n  write_bytes: {{ samples: 1, unit: bytes, sum: {bytes} }}\\n")
    };
    let target = |entries: &[String]| {
        format!("put root/proc/fs/lustre/obdfilter/a-OST0/job_stats 'job_stats:\\n{}'", entries.concat())
    };
    prepare(&site, &target(&[entry("1.1000", 1000), entry("11", 5)]));
    let job = run(&site, &target(&[entry("1.1000", 1300), entry("1.0", 20), entry("11", 5000)]));
    assert_eq!(json!([job["lustre_jobs"]["written_bytes"], job["lustre_jobs"]["basis"]]), json!([320, "exact"]));
}

#[test]
fn a_source_that_hangs_stalls_neither_the_job_nor_the_others() {
    let site = with_hardware(&["infiniband"]);
    let stats = "root/proc/fs/lustre/llite/a-1";
    script(&site, "for i in 1 2 3; do srun true; done; port 251; echo done");
    // `cat` ends only once nothing holds the pipe.
    let outcome = site.shell(&format!(
        "mkdir -p {stats}; mkfifo {stats}/stats; timeout 100 $SLEDGER run -Q --root root job.sh 2>&1 | cat"
    ));
    assert_eq!(outcome.success(), "done\n");
    let job = site.job("");
    assert_eq!((lustre(&job), &job["fabric"]["sent_bytes"]), (json!([null, null, true]), &json!(4)));
    assert!(site.ok("job").lines().any(|line| line.split_whitespace().eq(["Lustre", "not", "measured"])));
    let screen = site.ok("node --root root");
    assert!(screen.contains("Problem: it does not answer") && screen.contains("fabric: ok"), "{screen}");
}

#[test]
fn trouble_is_told_once_to_the_administrator_and_never_to_a_job() {
    let site = with_hardware(&["lustre-without-debugfs"]);
    site.write("root/etc/sledger/sledger.toml", "sources = 1");
    let log = UnixDatagram::bind(site.path("root/dev/log")).unwrap();
    log.set_nonblocking(true).unwrap();
    for _ in 0..2 {
        assert_eq!(lustre(&run(&site, "srun true")), json!([null, null, true]));
    }
    let mut buffer = [0; 2000];
    let next = || log.recv(&mut buffer).ok().map(|length| String::from_utf8_lossy(&buffer[..length]).into_owned());
    let said: Vec<_> = std::iter::from_fn(next).collect();
    assert!(
        said.len() == 2 && said[0].contains("sledger.toml: line 1") && said[1].contains("Cure: mount -t debugfs"),
        "{said:?}"
    );
}

#[test]
fn a_bare_node_is_silent_and_records_nothing_of_hardware() {
    let site = with_hardware(&[]);
    let log = UnixDatagram::bind(site.path("root/dev/log")).unwrap();
    log.set_nonblocking(true).unwrap();
    let job = run(&site, "read -r children </proc/$PPID/task/$PPID/children || true; [ \"$children\" = $$ ]");
    assert!(
        ["lustre", "lustre_jobs", "fabric", "network", "gpu", "energy", "energy_joules"]
            .iter()
            .all(|key| job[key].is_null()),
        "{job}"
    );
    assert!(log.recv(&mut [0]).is_err());
}

#[test]
#[ignore = "needs strace"]
fn a_bare_node_makes_no_system_call_for_hardware_between_start_and_end() {
    let site = with_hardware(&[]);
    site.shell(
        "strace -f -y -o trace $SLEDGER run -Q --root $PWD/root sh -c 'test -e BEGUN; sleep 3; test -e ENDING; true'",
    )
    .success();
    let (trace, root) = (site.read("trace"), site.path("root/").display().to_string());
    let (before, rest) = trace.split_once("\"BEGUN\"").unwrap();
    let (during, _) = rest.split_once("\"ENDING\"").unwrap();
    assert!(during.contains("/status\""), "it took no samples");
    assert!(!during.contains(&root) && !trace.contains("libnvidia"), "{during}");
    let looks: Vec<_> = before
        .lines()
        .filter(|line| line.contains(&format!("{root}sys")) || line.contains(&format!("{root}proc")))
        .collect();
    assert!(looks.len() > 5 && looks.iter().all(|line| line.contains("ENOENT")), "{looks:#?}");
}

/// The figures of a job that writes its own fdinfo. `describe` gives the lines that change, from `$t`, the time so far in ns.
fn with_fdinfo(layout: &str, address: &str, describe: &str) -> Value {
    let commands = format!(
        "start=${{EPOCHREALTIME/./}}; t=0
         while ((t < 3000000000)); do
           t=$(((${{EPOCHREALTIME/./}} - start) * 1000))
           for fd in 7 8; do put root/proc/$$/fdinfo/$fd \"drm-pdev:\\t{address}\\ndrm-client-id:\\t5\\n{describe}\\n\"; done
           sleep 0.01
         done"
    );
    run(&with_hardware(&[layout]), &commands)["gpu"].clone()
}

#[test]
fn drm_clients_are_timed_by_their_busiest_engine_and_count_once() {
    let by_time = "drm-engine-render: $((t / 10)) ns\\ndrm-engine-video-enhance: $((t * 4 / 5)) ns\\ndrm-engine-capacity-video-enhance: 2";
    let by_cycles = "drm-cycles-ccs: $((t / 100))\\ndrm-total-cycles-ccs: $((5000 + t / 40))";
    for (engines, memory) in [
        (by_time, "drm-total-local0: 9 MiB\\ndrm-resident-local0: 3 MiB\\ndrm-total-system0: 1 MiB"),
        (by_cycles, "drm-memory-vram: 3072 KiB"),
    ] {
        let gpu = with_fdinfo("intel", "0000:29:00.0", &format!("{engines}\\n{memory}"));
        assert_load(&gpu["utilization"], 0.4);
        assert_eq!(gpu["peak_memory_bytes"], 3 << 20);
    }
}

#[test]
fn a_rocm_process_gets_its_gpus_load() {
    let site = with_hardware(&["amd"]);
    let commands = "put root/sys/class/kfd/kfd/proc/$$/vram_4242 4096; sleep 3; put root/sys/class/drm/card1/device/hwmon/hwmon2/energy1_input 58000000";
    let gpu = &run(&site, &format!("srun --gres=gpu:1 true; {commands}"))["gpu"];
    assert_load(&gpu["utilization"], 0.75);
    assert_eq!(json!([gpu["peak_memory_bytes"], gpu["joules"], gpu["basis"]]), json!([4096, 50.0, "sampled"]));
}

#[test]
fn an_answer_that_lay_unread_does_not_pass_for_the_last_reading() {
    let site = with_hardware(&["infiniband"]);
    site.write("root/etc/sledger/sledger.toml", "sources.fabric.interval = 1");
    let job = run(&site, "sleep 1.1; kill -STOP $PPID; (sleep 1; kill -CONT $PPID) & port 260");
    assert_eq!(job["fabric"]["sent_bytes"], 40);
}
