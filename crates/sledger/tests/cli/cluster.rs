//! The agent and the server beside the lab's real Slurm.

use serde_json::Value;

use crate::exactness::kernel_count;
use crate::lab::{in_lab, lab_shell, whole_lab};
use crate::site::{Outcome, Site, assert_cpu, assert_memory, assert_near, project};

/// `times` is what the shell of many-short printed.
pub fn assert_known_jobs(jobs: Vec<Value>, times: &str) {
    let table = std::fs::read_to_string(project("lab/known-jobs.tsv")).unwrap();
    assert_eq!(jobs.len(), 9);
    for (line, job) in table.lines().skip(1).zip(jobs) {
        let [name, cpu, memory, _] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let batch = &job["steps"][0];
        assert!(job["name"] == name && batch["basis"]["cpu_seconds"] == "exact", "{job}");
        match (name, cpu.parse()) {
            // Starting 200 programs costs more than 1%.
            ("many-short", _) => assert_cpu(batch, kernel_count(times)),
            (_, Ok(truth)) => assert_cpu(batch, truth),
            (_, Err(_)) => {
                [&job, batch].into_iter().for_each(|measured| assert_memory(measured, memory.parse().unwrap()))
            }
        }
    }
}

fn prepared() -> Site {
    let site = in_lab();
    for file in ["start-sledger", "known-under-slurm", "known-jobs.tsv"] {
        std::fs::copy(project(&format!("lab/{file}")), site.path(file)).unwrap();
    }
    site.compile("known-load");
    site
}

fn json(site: &Site, name: &str) -> Value {
    serde_json::from_str(&site.read(&format!("{name}.json"))).unwrap()
}

const STEPS: &str = r#"
    source ./start-sledger
    as() { runuser -u "$1" -- "${@:2}"; }
    is_final() { sledger job --json "$1" | tr -d ' \n' | grep -v -e '"state":"RUNNING"' -e '"now":{' | grep -q '"programs":\[{'; }
    cat >job.sh <<'END'
#!/bin/bash
for _ in {1..10}; do srun ./known-load cpu 0.02; done
srun bash -c './known-load cpu 0.$((SLURM_PROCID * 2 + 2)); ./known-load mem $((100 - SLURM_PROCID * 20)) 1'
srun -N1 -n1 bash -c './known-load cpu 0.5; kill -KILL $$'
srun bash -c './known-load cpu 1.1; touch ready$SLURM_PROCID; until [ -e go ]; do sleep 1; done'
END
    id=$(as ada sbatch --parsable -N2 -n4 -w n[1-2] -o /dev/null job.sh)
    await ls ready{0,1,2,3}

    # As pam_slurm_adopt and then pam_systemd leave a login: in the extern step's freezer cgroup, and in no other.
    (./known-load cpu 0.3; echo $BASHPID >/sys/fs/cgroup/freezer/slurm_n2/uid_*/job_"$id"/step_extern/cgroup.procs
      sleep 0.5; ./known-load cpu 1; ./known-load mem 150 1; times >adopted.out)

    await sh -c "sledger sstat -nP -j $id -o MinCPU | grep -x 00:00:01"
    for sstat in sstat 'sledger sstat'; do
      { $sstat -e; $sstat --usage; $sstat -j "$id" | head -2; $sstat -ij "$id" -P | head -1; $sstat -j "$id" -P -o max,ave,c,req,n,j,p,t,min | head -1
        $sstat -aj "$id" -o jobid,ntasks,nodelist,ReqCPUFreqGov%3 | grep -v -e batch -e extern; $sstat -apj "$id" -o jobid,ntasks; $sstat -nj "$id.batch" -o jobid%20; } >"$sstat.out"
    done
    as ada sledger top >ada.out
    as cy sledger top >cy.out
    as cy sledger doctor >>cy.out
    timeout 3 runuser -u cy -- sledger agent --config <(sed "s|/spool\"|/cys-spool\"|" "$SLEDGER_CONFIG") 2>>cy.out || true

    sleep 3
    kill -KILL $agent $server
    start_server
    start_agent
    await sledger doctor
    touch go
    await is_final "$id"
    sleep 1
    as ada sledger job --json "$id" >job.json
    sledger sacct -nP -j "$id.10" -o MinCPUTask,MinCPUNode,MaxRSSTask,MaxRSSNode >places.out
"#;

fn check_steps(site: &Site) {
    lab_shell(site, STEPS).success();
    let job = json(site, "job");
    let step = |id: &str| job["steps"].as_array().unwrap().iter().find(|step| step["id"] == id).unwrap();
    let program = |id, key| {
        step(id)["programs"].as_array().unwrap().iter().find(|each| each["name"] == "known-load").unwrap()[key].clone()
    };
    for id in ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"] {
        assert!(step(id)["basis"]["cpu_seconds"] == "exact" && program(id, "processes") == 4, "{}", step(id));
        assert_near(&program(id, "cpu_seconds"), 0.09, 0.011);
    }
    assert_near(&program("10", "peak_memory_bytes"), 100.0 * crate::site::MIB, 3.0 * crate::site::MIB);
    assert_eq!(site.read("places.out"), "0|n1|0|n1\n");
    assert_cpu(step("11"), 0.5);
    assert_near(&program("12", "cpu_seconds"), 4.4, 0.044);
    assert_near(&step("extern")["cpu_seconds"], kernel_count(&site.read("adopted.out")) - 0.3, 0.06);
    assert_memory(step("extern"), 150.0);
    assert_eq!(site.read("sledger sstat.out"), site.read("sstat.out"));
    assert!(site.read("ada.out").starts_with("1 job running; 1 measured"), "{}", site.read("ada.out"));
    let cy = site.read("cy.out");
    assert!(
        cy.starts_with("0 jobs running")
            && cy.contains("by munge as cy")
            && cy.contains("only agents may send measurements"),
        "{cy}"
    );
}

#[test]
#[ignore = "needs the lab"]
fn under_either_of_slurms_plugins_every_step_comes_out_right() {
    let _lab = whole_lab();
    // The other tests expect the second.
    for gather in ["cgroup", "linux"] {
        let site = prepared();
        Outcome::from(site.program(&site.launcher[..1]).args(["up", gather]).output().unwrap()).success();
        println!("{}", lab_shell(&site, "./known-under-slurm").success());
        let jobs = site.read("submitted").lines().map(|line| json(&site, line.split(' ').next().unwrap())).collect();
        assert_known_jobs(jobs, &site.read("many-short.out"));
        check_steps(&prepared());
    }
}
