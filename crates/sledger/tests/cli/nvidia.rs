//! NVIDIA's GPUs, as lab/stand-in-nvml.c plays them.

use serde_json::{Value, json};

use crate::hardware::{assert_load, figures, script};
use crate::node::with_hardware;
use crate::site::{Outcome, Site, project};

/// NVML's first GPU is /dev/nvidia1.
pub const TWO_GPUS: &str = "gpu GPU-aaaa 1 81920 90 1000000\ngpu GPU-bbbb 0 81920 60 2000000\n";

pub fn with_gpus(state: &str) -> Site {
    let site = with_hardware(&[]);
    site.write("gpus", state);
    let source = project("lab/stand-in-nvml.c");
    site.shell(&format!(
        "touch root/dev/nvidiactl; cc -shared -fPIC -Wall -Werror -o libnvidia-ml.so.1 {}",
        source.display()
    ))
    .success();
    site
}

fn call(site: &Site, variables: &str, arguments: &str) -> Outcome {
    site.shell(&format!(
        "LD_LIBRARY_PATH=$PWD STAND_IN_NVML=$PWD/gpus SLEDGER_ROOT=root {variables} $SLEDGER {arguments}"
    ))
}

#[track_caller]
fn run(site: &Site, variables: &str, commands: &str) -> Value {
    script(site, commands);
    let outcome = call(site, variables, "run -Q job.sh");
    assert!(outcome.status == Some(0) && outcome.err.is_empty(), "{outcome:?}");
    site.job("")
}

fn names(job: &Value) -> Vec<&str> {
    job["gpu"]["devices"].as_array().into_iter().flatten().map(|gpu| gpu["name"].as_str().unwrap()).collect()
}

#[test]
fn a_gpu_that_is_held_and_not_used_shows_as_idle() {
    let site = with_gpus(&format!("{TWO_GPUS}process GPU-aaaa 1 500 90\n"));
    let job = run(&site, "", "sed -i 's/2000000/2040000/; s/1000000/9000000/' gpus");
    assert!(job["gpu"].is_null() && figures(&job, "gpu_busy_seconds").is_empty());
    call(&site, "", "run --gres=gpu:1 -- sh -c 'sleep 0.3; sed -i s/2040000/2100000/ gpus'").success();
    let job = site.job("");
    assert_eq!(names(&job), ["GPU-bbbb"]);
    assert_eq!(
        json!([job["gpu_efficiency"], job["gpu"]["peak_memory_bytes"], job["energy_joules"]]),
        json!([0.0, 0, 60])
    );
    assert!(site.list("-j 2 -o TRESUsageInTot")[1].contains(",gres/gpumem=0,gres/gpuutil=0,"));
    assert!(site.ok("job").contains("NVIDIA A100: idle"));
}

#[test]
fn variables_name_gpus_by_index_uuid_or_device_file() {
    let site = with_gpus(TWO_GPUS);
    for (variables, expected) in [
        ("CUDA_VISIBLE_DEVICES=0", &["GPU-aaaa"][..]),
        ("CUDA_VISIBLE_DEVICES=GPU-bb", &["GPU-bbbb"]),
        ("SLURM_JOB_GPUS=0", &["GPU-bbbb"]),
        ("CUDA_VISIBLE_DEVICES=1,0", &["GPU-aaaa", "GPU-bbbb"]),
        ("CUDA_VISIBLE_DEVICES=", &[]),
    ] {
        assert_eq!(names(&run(&site, variables, "sleep 0.3")), expected, "{variables}");
    }
}

#[test]
fn a_job_gets_its_own_processes_load_and_not_its_neighbours() {
    let site = with_gpus(&format!("{TWO_GPUS}process GPU-aaaa 1 500 50\n"));
    let task = "[ $SLURM_PROCID = 0 ] && line=\"aaaa $$ 1024 40\" || line=\"bbbb $$ 2048 1\"; echo process GPU-$line >>gpus; sleep 3";
    let job = run(&site, "", &format!("srun -n 2 bash -c '{task}'"));
    let [shared, own] = [0, 1].map(|index| &job["gpu"]["devices"][index]);
    assert_load(&shared["utilization"], 0.4);
    assert_load(&own["utilization"], 0.6);
    assert_eq!(
        json!([shared["shared"], own["shared"], job["gpu"]["peak_memory_bytes"]]),
        json!([true, false, 3u64 << 30])
    );
    assert_eq!((&job["steps"][0]["gpu"], &job["gpu"]["basis"]), (&Value::Null, &json!("sampled")));
    assert_eq!(figures(&job, "gpu_busy_seconds").last().copied(), job["gpu"]["busy_seconds"].as_f64());
    assert_eq!(figures(&job, "gpu_memory_bytes").into_iter().reduce(f64::max), Some((3u64 << 30) as f64));
    assert_eq!(job["steps"][0]["series"]["gpu_busy_seconds"][0], Value::Null);
    let line = site.list("-j 1.0 -o TRESUsageInTot,TRESUsageInMax,TRESUsageInMaxTask,NodeWide").remove(0);
    let expected = ["gres/gpumem=3G,", "gres/gpumem=2G,", "gres/gpumem=1,gres/gpuutil=1,", "energy"];
    assert!(line.split('|').zip(expected).all(|(field, part)| field.contains(part)), "{line}");
}

#[test]
fn a_load_that_cannot_be_told_from_others_is_labelled() {
    let site = with_gpus(&format!("{TWO_GPUS}no-samples\nprocess GPU-aaaa 1 500 50\n"));
    let job = run(&site, "", "echo process GPU-aaaa $$ 1 1 >>gpus; sleep 1");
    assert_eq!(json!([job["gpu"]["basis"], job["gpu"]["peak_memory_bytes"]]), json!(["node-wide", 1 << 20]));
    // In a container, the driver's pids are not the job's.
    site.write("gpus", format!("{TWO_GPUS}process GPU-bbbb 1 500 50\n"));
    site.shell("mkdir -p root/proc/self/ns; touch root/proc/self/ns/pid").success();
    assert_eq!(run(&site, "", "sleep 1")["gpu"], Value::Null);
    let job = run(&site, "CUDA_VISIBLE_DEVICES=1", "sleep 2");
    assert_eq!(job["gpu"]["basis"], "node-wide");
    assert_load(&job["gpu_efficiency"], 0.6);
}

#[test]
fn a_mig_instance_has_memory_but_no_load_unless_it_is_idle() {
    let site = with_gpus(&format!("{TWO_GPUS}instance MIG-1111 GPU-aaaa 9856\ninstance MIG-2222 GPU-aaaa 9856\n"));
    let job = run(&site, "CUDA_VISIBLE_DEVICES=MIG-1111,MIG-2222", "echo process MIG-2222 $$ 700 0 >>gpus; sleep 1");
    let figures = |gpu: &Value| json!([gpu["name"], gpu["utilization"], gpu["peak_memory_bytes"], gpu["joules"]]);
    let each: Vec<_> = job["gpu"]["devices"].as_array().unwrap().iter().map(figures).collect();
    assert_eq!(each, [json!(["MIG-2222", null, 700 << 20, null]), json!(["MIG-1111", 0.0, 0, null])]);
    assert_eq!(job["gpu_efficiency"], Value::Null);
    assert!(call(&site, "", "inventory --slurm-conf").success().ends_with(" Gres=gpu:1g.10gb:2,gpu:nvidia_a100:1\n"));
    assert!(call(&site, "", "inventory --gres-conf").success().ends_with(" AutoDetect=nvml\n"));
}

#[test]
fn a_driver_that_hangs_crashes_or_is_missing_does_a_job_no_harm() {
    for state in ["hang\n", "crash\n"] {
        let site = with_gpus(state);
        let job = run(&site, "CUDA_VISIBLE_DEVICES=0", "srun sleep 0.2");
        assert_eq!((&job["state"], &job["gpu"]), (&json!("COMPLETED"), &Value::Null));
    }
    let site = with_gpus("crash\n");
    assert!(call(&site, "", "node").success().contains("Problem: the process that reads it died"));
    site.write("libnvidia-ml.so.1", "");
    assert!(call(&site, "", "node").success().contains("Cure: install the driver's NVML library"));
    call(&site, "", "inventory").fails_with("the GPUs cannot be listed");
}

#[test]
fn a_gpu_that_nobody_looked_at_does_not_pass_for_idle() {
    let site = with_gpus(TWO_GPUS);
    let hung = run(&site, "CUDA_VISIBLE_DEVICES=0", "echo hang >>gpus; sleep 2");
    site.write("gpus", TWO_GPUS);
    site.write("root/etc/sledger/sledger.toml", "sources.gpu.interval = 0");
    let unsampled = run(&site, "CUDA_VISIBLE_DEVICES=0", "sed -i s/1000000/1007000/ gpus");
    for job in [&hung, &unsampled] {
        assert_eq!(
            json!([names(job), job["gpu_efficiency"], job["gpu"]["peak_memory_bytes"]]),
            json!([["GPU-aaaa"], null, null])
        );
    }
    assert_eq!(unsampled["energy_joules"], 7);
}
