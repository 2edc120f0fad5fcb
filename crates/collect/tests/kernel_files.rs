//! Readers of /proc and of cgroups, over files in the formats that the kernel documents.

use std::fs;

use rustix::process::Pid;
use sledger_collect::Root;
use sledger_collect::cgroup::{Cgroup, Charge, Folder, Version};
use sledger_model::{Bytes, CpuTime, Micros};
use tempfile::TempDir;

fn root(files: &[(&str, &str)]) -> (TempDir, Root) {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let root = Root(folder.path().to_owned());
    (folder, root)
}

#[test]
fn a_name_with_brackets_and_spaces_does_not_shift_the_fields() {
    let stat =
        "7 (a) S (b) R 1 7 5 0 -1 4194368 10 20 1 2 300 100 50 0 20 0 4 0 999 0 0 0 0 0 0 0 0 0 0 65536 0 0 0 0 17\n";
    let (_folder, root) = root(&[("proc/7/stat", stat)]);
    let stat = root.process(Pid::from_raw(7).unwrap()).stat().unwrap();
    assert_eq!((&*stat.name, stat.session, stat.threads, stat.started), ("a) S (b", Pid::from_raw(5), 4, 999));
    assert!(stat.is_fork && stat.ignores_children && !stat.is_zombie);
    assert_eq!(stat.own.cpu, CpuTime::new(Micros(3_000_000), Micros(1_000_000)));
    assert_eq!((stat.children.minor_faults, stat.children.major_faults), (20, 2));
    assert_eq!(root.process(Pid::from_raw(8).unwrap()).stat(), None);
}

#[test]
fn own_cgroups_are_found_under_shared_and_partial_mounts() {
    let mounts = "30 24 0:26 /docker/x /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n\
                  31 24 0:27 /elsewhere /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
                  32 24 0:28 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw,nsdelegate\n";
    let memberships = "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x/inner\n0::/user.slice/a:b.scope\n";
    let (_folder, root) = root(&[("proc/self/mountinfo", mounts), ("proc/self/cgroup", memberships)]);
    let below = |path: &str| Some(root.0.join("sys/fs/cgroup").join(path));
    let found = root.own_cgroups().map(|folder| folder.map(|folder| folder.path));
    assert_eq!(found, [below("unified/user.slice/a:b.scope"), below("cpu,cpuacct/inner"), None]);
}

#[test]
fn both_versions_give_the_same_figures() {
    let (_folder, root) = root(&[
        ("v1/cpuacct.usage", "4000000000\n"),
        ("v1/cpuacct.stat", "user 297\nsystem 99\n"),
        ("v1/memory.stat", "cache 1\nrss 1\ntotal_cache 700\ntotal_rss 100\ntotal_shmem 200\ntotal_swap 5\n"),
        ("v1/memory.usage_in_bytes", "810\n"),
        ("v1/memory.max_usage_in_bytes", "900\n"),
        ("v2/cpu.stat", "usage_usec 4000000\nuser_usec 3000000\nsystem_usec 1000000\n"),
        ("v2/memory.stat", "anon 100\nfile 700\nshmem 200\nanon_thp 0\n"),
        ("v2/memory.swap.current", "5\n"),
        ("v2/memory.current", "810\n"),
        ("v2/memory.peak", "900\n"),
    ]);
    let charge = Charge {
        needed: Bytes(300),
        swapped: Bytes(5),
        incidental: Bytes(510),
        current: Bytes(810),
        peak: Some(Bytes(900)),
    };
    for (name, version) in [("v1", Version::V1), ("v2", Version::V2)] {
        let folder = Some(Folder { path: root.0.join(name), version });
        let cgroup = Cgroup { cpu: folder.clone(), memory: folder };
        assert_eq!(cgroup.cpu(), Some(CpuTime::new(Micros(3_000_000), Micros(1_000_000))));
        assert_eq!(cgroup.charge(), Some(charge));
    }
}

#[test]
fn stolen_time_is_a_share_of_the_time_on_a_cpu() {
    let machine = |counts| root(&[("proc/stat", counts)]).1.machine_time().unwrap();
    let before = machine("cpu  100 0 50 9000 7 0 0 10 0 0\ncpu0 1 2 3");
    // 60 + 10 + 15 + 2 + 3 ticks of work, and 10 stolen.
    assert_eq!(machine("cpu  160 10 65 9900 99 2 3 20 0 0\n").share_run_since(before), 0.9);
    assert_eq!(before.share_run_since(before), 1.0);
}
