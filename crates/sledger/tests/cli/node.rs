//! `sledger node` on each layout in testdata/node. Expected values are worked out from those files.

use serde_json::{Value, json};

use crate::site::{Site, testdata};

pub fn node(site: &Site, root: &str) -> Value {
    serde_json::from_str(&site.ok(&format!("node --json --root {root}"))).unwrap()
}

fn layout(name: &str) -> Value {
    node(&Site::new(), &testdata(&format!("node/{name}")))
}

/// A site whose hardware is a copy of these layouts, in its folder `root`.
pub fn with_hardware(layouts: &[&str]) -> Site {
    let site = Site::new();
    let copies: String =
        layouts.iter().map(|name| format!("cp -r {}/. root;", testdata(&format!("node/{name}")))).collect();
    site.shell(&format!("set -e; mkdir -p root/etc/sledger root/dev/shm; {copies}")).success();
    site
}

#[test]
fn lustre_is_read_wherever_each_version_keeps_it() {
    for (version, read, written) in
        [("2.5", 1000, 2000), ("2.12", 3500, 70), ("2.14", 4_000_000_000u64, 7), ("2.17", 900, 0)]
    {
        let node = layout(&format!("lustre-{version}"));
        assert_eq!(
            json!([node["lustre"]["read_bytes"], node["lustre"]["written_bytes"], node["fabric"]]),
            json!([read, written, null]),
            "{version}"
        );
    }
    assert_eq!(layout("lustre-2.17")["lustre"]["devices"][0]["description"], "big-data");
}

#[test]
fn what_cannot_be_read_is_unknown_and_has_a_cure() {
    let hidden = layout("lustre-without-debugfs");
    assert_eq!(
        (&hidden["lustre"]["read_bytes"], &hidden["sources"]["lustre"]["status"]),
        (&Value::Null, &json!("unreadable"))
    );
    let site = with_hardware(&["lustre-2.12", "infiniband-saturated"]);
    site.write("root/sys/fs/lustre/llite/home-ffff990100000000/stats_track_pid", "4321\n");
    let (screen, node) = (site.ok("node --root root"), node(&site, "root"));
    assert!(
        screen.contains("Cure: lctl set_param llite.*.stats_track_pid=0") && screen.contains("Cure: perfquery"),
        "{screen}"
    );
    assert_eq!(
        json!([node["lustre"]["read_bytes"], node["fabric"]["received_bytes"], node["fabric"]["sent_bytes"]]),
        json!([null, null, 40])
    );
}

#[test]
fn a_server_sums_each_job_over_its_targets() {
    let node = layout("lustre-server");
    let expected = json!([
        { "id": "41", "read_bytes": 1000, "written_bytes": 16_777_216, "metadata_operations": 15, "opens": 6 },
        { "id": "my copy:1000:n1", "read_bytes": 5, "written_bytes": null, "metadata_operations": null, "opens": null },
    ]);
    assert_eq!((&node["lustre_jobs"]["jobs"], &node["lustre"]), (&expected, &Value::Null));
}

#[test]
fn each_fabric_has_its_own_unit() {
    for (name, kind, received, sent) in [
        ("infiniband", "InfiniBand", 20_000_000_000u64, 1000u64),
        ("infiniband-extended", "InfiniBand", 24_000_000_000, 28_000_000_000),
        ("roce", "RoCE", 40, 80),
        ("omni-path", "Omni-Path", 120, 160),
        ("efa", "EFA", 50, 60),
        ("slingshot", "Slingshot", 70, 80),
    ] {
        let fabric = &layout(name)["fabric"];
        assert_eq!(json!([fabric["received_bytes"], fabric["sent_bytes"]]), json!([received, sent]), "{name}");
        assert!(fabric["devices"][0]["description"].as_str().unwrap().starts_with(kind), "{fabric}");
    }
    let node = layout("network");
    assert_eq!(
        json!([node["network"]["received_bytes"], node["network"]["sent_bytes"], node["fabric"]]),
        json!([700, 800, null])
    );
}

#[test]
fn no_energy_counts_twice() {
    assert_eq!(layout("rapl")["energy"]["joules"], 1000.0);
    assert_eq!(node(&with_hardware(&["rapl", "cray"]), "root")["energy"]["joules"], 5000.0);
}

#[test]
fn processors_memory_and_gpus_are_listed() {
    let shape = |node: &Value| json!([node["sockets"], node["cores"], node["cpus"], node["memory_bytes"]]);
    assert_eq!(shape(&layout("arm")), json!([1, 2, 2, null]));
    let site = with_hardware(&["x86", "amd"]);
    let node = node(&site, "root");
    assert_eq!(shape(&node), json!([2, 4, 8, 1u64 << 31]));
    let gpus = node["gpu"]["devices"].as_array().unwrap();
    assert_eq!(
        json!([gpus.len(), gpus[0]["utilization"], gpus[0]["memory_used_bytes"], gpus[0]["joules"]]),
        json!([1, 0.75, 1 << 30, 8.0])
    );
    assert_eq!(
        site.ok("inventory --root root --slurm-conf") + &site.ok("inventory --root root --gres-conf"),
        "GresTypes=gpu\nNodeName=gpu07 CPUs=8 Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=2048 Gres=gpu:instinct_mi210:1\n\
         NodeName=gpu07 Name=gpu Type=instinct_mi210 File=/dev/dri/renderD128\n"
    );
}

#[test]
fn one_file_of_settings_serves_each_node_differently() {
    let site = with_hardware(&["x86", "lustre-2.12", "infiniband", "network"]);
    let settings = r#"
        [sources]
        fabric = { mode = "off", interval = 7 }
        lustre = { interval = 0, devices = ["home"] }
        network.devices = ["br0", "ib0"]
        energy.mode = "on"

        [[nodes]]
        names = "login1,gpu[01-16]"
        sources.fabric.mode = "on"

        [[nodes]]
        names = "gpu[08-16]"
        sources.lustre.mode = "off""#;
    site.write("root/etc/sledger/sledger.toml", settings);
    let summary = || {
        let node = node(&site, "root");
        ["lustre", "fabric", "energy", "gpu"].map(|name| {
            format!(
                "{} {}",
                node["sources"][name]["status"].as_str().unwrap(),
                node["sources"][name]["interval_seconds"]
            )
        })
    };
    assert_eq!(summary(), ["ok 0", "ok 7", "missing 30", "absent 5"]);
    let chosen = node(&site, "root");
    assert_eq!(json!([chosen["lustre"]["read_bytes"], chosen["network"]["sent_bytes"]]), json!([3000, 1600]));
    site.write("root/proc/sys/kernel/hostname", "cpu07\n");
    assert_eq!(summary()[1], "off 7");
    for (bad, cause) in [
        ("\n[sources.luster]", "line 2: \"luster\" is none of lustre, "),
        ("sources.gpu.mode = 'yes'", "expected one of `auto`, `on`, `off`"),
        ("sources.gpu.intervall = 1", "unknown field `intervall`"),
        ("[[nodes]]\nnames = 'n[1-'\nsources = {}", "is not a host list"),
    ] {
        site.write("bad.toml", bad);
        site.call("node --config bad.toml").fails_with(cause);
    }
    site.call("node --root nowhere").fails_with("nowhere is not a folder");
}
