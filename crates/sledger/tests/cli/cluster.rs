//! The agent and the server beside the lab's real Slurm.

use serde_json::Value;

use crate::exactness::kernel_count;
use crate::lab::{in_lab, lab_shell, whole_lab};
use crate::site::{Outcome, Site, assert_cpu, assert_memory, assert_near, project};

/// `counted` is what lab/known-under-slurm writes: each job's name and id and, where it has one, the kernel's count.
pub fn assert_known_jobs(counted: &str, job_of: impl Fn(&str, u32) -> Value) {
    let table = std::fs::read_to_string(project("lab/known-jobs.tsv")).unwrap();
    assert_eq!(counted.lines().count(), 9);
    for (line, counted) in table.lines().skip(1).zip(counted.lines()) {
        let ([name, cpu, memory, _], [_, id, counted]) = (fields(line, '\t'), fields(counted, ' '));
        let job = job_of(name, id.parse().unwrap());
        let batch = &job["steps"][0];
        assert!(job["name"] == name && batch["basis"]["cpu_seconds"] == "exact", "{job}");
        match memory.parse() {
            Ok(memory) => [&job, batch].into_iter().for_each(|measured| assert_memory(measured, memory)),
            Err(_) => assert_cpu(batch, counted.parse().or(cpu.parse()).unwrap()),
        }
    }
}

fn fields<const N: usize>(line: &str, separator: char) -> [&str; N] {
    line.split(separator).collect::<Vec<_>>().try_into().unwrap()
}

fn prepared() -> Site {
    let site = in_lab();
    for file in ["start-sledger", "known-under-slurm", "steps-under-slurm", "known-jobs.tsv"] {
        std::fs::copy(project(&format!("lab/{file}")), site.path(file)).unwrap();
    }
    site.compile("known-load");
    site
}

fn json(site: &Site, name: &str) -> Value {
    serde_json::from_str(&site.read(&format!("{name}.json"))).unwrap()
}

fn check_steps(site: &Site) {
    lab_shell(site, "./steps-under-slurm").success();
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
    let typed = &json(site, "typed")["steps"][0];
    assert!(typed["id"] == "interactive" && typed["basis"]["cpu_seconds"] == "exact", "{typed}");
    assert_cpu(typed, 0.7);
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
        // Not in the site's folder or with its variables: the lab outlives it.
        Outcome::from(std::process::Command::new(&site.launcher[0]).args(["up", gather]).output().unwrap()).success();
        println!("{}", lab_shell(&site, "./known-under-slurm").success());
        assert_known_jobs(&site.read("counted"), |name, _| json(&site, name));
        check_steps(&prepared());
    }
}
