//! The examples are what the lab's sacct, sbatch and scontrol make of the same text.

use jiff::tz::TimeZone;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use sledger_model::{ArrayTasks, Job, JobId, Mebibytes, Micros, PartOf, Seconds, StepId, Timestamp, hostlist};
use sledger_slurm::moment::{Clock, TimeFormat};
use sledger_slurm::size::{Scaling, Unit};
use sledger_slurm::version::Version;
use sledger_slurm::{codes, directives, duration, job_id, lists, pattern, size, tres, written};

/// 2027-01-02T08:30:00 in Berlin.
fn clock() -> Clock {
    Clock { now: Timestamp(1_798_875_000), zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap() }
}

#[test]
fn times() {
    for (text, local) in [
        ("2026-06-01", "2026-06-01T00:00:00"),
        ("2026-06-01T08:05", "2026-06-01T08:05:00"),
        ("2026-06-01 08:05:09", "2026-06-01T08:05:09"),
        ("2026-06-31", "2026-07-01T00:00:00"),
        ("060126", "2026-06-01T00:00:00"),
        ("06/01/26-1:05 PM", "2026-06-01T13:05:00"),
        ("06.01", "2026-06-01T00:00:00"),
        ("0101", "2027-01-01T00:00:00"),
        ("12:30am", "2027-01-02T00:30:00"),
        ("teatime", "2027-01-02T16:00:00"),
        ("noon tomorrow", "2027-01-03T12:00:00"),
        ("now - 2 days", "2026-12-31T08:30:00"),
        ("now-600", "2027-01-02T08:20:00"),
    ] {
        assert_eq!(clock().local(clock().parse(text).unwrap()).to_string(), local, "{text}");
    }
    for text in ["", "13/01/26", "2026-06-01T25:00", "now5", "now-1fortnight"] {
        assert!(clock().parse(text).is_err(), "{text}");
    }
}

#[test]
fn durations_and_sizes() {
    let seconds = ["5", "5:30", "1:02:03", "2-3", "2-3:04", "2-3:04:05"].map(|text| duration::parse(text).unwrap().0);
    assert_eq!(seconds, [300, 330, 3723, 183_600, 183_840, 183_845]);
    let cpu =
        [4684, 10_481_114, 61_000_000, 3_600_500_000].map(|time| written(|out| duration::write_cpu(out, Micros(time))));
    assert_eq!(cpu, ["00:00.004", "00:10.481", "00:01:01", "01:00:00"]);
    assert_eq!(
        ["100", "2g", "1.5G", "4GB", "1K"].map(|text| size::parse_memory(text).unwrap()),
        [100, 2048, 1536, 4096, 1].map(Mebibytes)
    );
    let shown = [1000.0, 2560.0, 9000.0, 3_145_728.0]
        .map(|mib| written(|out| size::write_binary(out, mib, Unit::Mega, Scaling::Automatic)));
    assert_eq!(shown, ["1000M", "2.50G", "9000M", "3T"]);
}

fn unstarted(tasks: ArrayTasks) -> String {
    let job =
        Job { part_of: Some(PartOf::UnstartedTasks { array: JobId(7), tasks: Box::new(tasks) }), ..Job::default() };
    written(|out| job_id::write(out, &job, Some(job_id::TASK_LIST_ROOM)))
}

#[test]
fn task_lists() {
    assert_eq!(unstarted(job_id::parse_task_bitmap("0x249", Some(2)).unwrap()), "7_[0,3,6,9%2]");
    assert_eq!(unstarted(job_id::parse_tasks("0-30:3").unwrap()), "7_[0-30:3]");
    assert_eq!(unstarted(job_id::parse_tasks("5,1-3,4,9").unwrap()), "7_[1-5,9]");
}

proptest! {
    #[test]
    fn a_written_duration_reads_back(seconds in 0..u64::MAX / 2) {
        prop_assert_eq!(duration::parse(&written(|out| duration::write(out, Seconds(seconds)))), Ok(Seconds(seconds)));
    }

    #[test]
    fn a_written_time_reads_back_as_the_same_local_time(time in 86_400..4_000_000_000i64) {
        let text = written(|out| clock().write(out, Timestamp(time), &TimeFormat::Standard));
        prop_assert_eq!(clock().local(clock().parse(&text).unwrap()), clock().local(Timestamp(time)));
    }

    #[test]
    fn a_bitmap_and_a_list_name_the_same_tasks(ids in btree_set(0..128u32, 1..12)) {
        let bitmap = format!("{:#x}", ids.iter().fold(0u128, |bits, id| bits | 1 << id));
        let tasks = job_id::parse_task_bitmap(&bitmap, None).unwrap();
        prop_assert!(tasks.ids().eq(ids));
        prop_assert_eq!(job_id::parse_tasks(&unstarted(tasks.clone())[2..]), Ok(tasks));
    }

    #[test]
    fn the_nth_host_is_that_of_the_expanded_list(items in vec((0..20u64, 1..4u64, 1..3u64), 1..4)) {
        let list: Vec<_> = items.iter().map(|(first, nodes, racks)| format!("r[1-{racks}]n[{first:02}-{:02},99]", first + nodes - 1)).collect();
        let list = format!("{},last", list.join(","));
        let expand = |&(first, nodes, racks): &(u64, u64, u64)| {
            (1..=racks).flat_map(move |rack| (first..first + nodes).chain([99]).map(move |node| format!("r{rack}n{node:02}")))
        };
        let hosts: Vec<_> = items.iter().flat_map(expand).chain(["last".to_owned()]).collect();
        prop_assert_eq!(hostlist::count(&list), Some(hosts.len() as u64));
        let all = hostlist::Hosts::parse(&list).unwrap();
        prop_assert!(all.meets("none,last") && !all.meets("r1n9,r[5-6]n[00-99]") && !all.meets("r1n[100-999]"));
        prop_assert!(hosts.iter().all(|host| all.meets(host) && hostlist::Hosts::parse(host).unwrap().meets(&list)));
        for (index, host) in (0..).zip(&hosts) {
            prop_assert_eq!(&written(|out| hostlist::write_nth(out, &list, index).unwrap()), host);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn a_sluid_reads_back(sluid: u64) {
        prop_assert_eq!(codes::parse_sluid(&written(|out| codes::write_sluid(out, sluid))), Some(sluid));
    }

    #[test]
    fn hundredths_are_rounded_as_printf_does(count in 1..1u64 << 40, zeros in 0..20u32) {
        let bytes = (count >> zeros << zeros).max(1) as f64;
        let (ours, mebibytes) = (written(|out| size::write_binary(out, bytes, Unit::One, Scaling::To(Unit::Mega))), bytes / 1_048_576.0);
        prop_assert_eq!(ours, format!("{mebibytes:.0$}M", if mebibytes.fract() == 0.0 { 0 } else { 2 }));
    }

    #[test]
    fn no_text_crashes_a_parser(text in "(now|#SBATCH |0x)?([-0-9:.,/_+%\\[\\] 'TGKjaé]|99999999999999999999|9223372036854775807){0,9}") {
        let _ = (clock().parse(&text), duration::parse_limit(&text), size::parse_memory(&text), job_id::parse_selector(&text));
        let _ = (job_id::parse_task_bitmap(&text, None), tres::parse_generic(&text), directives::parse(&text));
        let _ = (lists::split(&text), lists::parse_range(&text), text.parse::<Version>(), codes::parse_sluid(&text));
        let _ = hostlist::Hosts::parse(&text).map(|hosts| hosts.meets(&text));
        pattern::expand(&text, &Job::default(), StepId::Batch, 0);
        written(|out| clock().write(out, Timestamp(0), &TimeFormat::Custom(text.clone())));
        if let Some(count @ 1..) = hostlist::count(&text) {
            prop_assert!(hostlist::write_nth(&mut String::new(), &text, count - 1).is_some());
        }
    }
}

#[test]
fn cgroups_and_titles_of_every_release() {
    use sledger_model::{JobId, StepId};
    use sledger_slurm::cgroup::*;
    let bases = [("slurm", false), ("slurm_n_1", false), ("slurmstepd.scope", true), ("n1_slurmstepd.scope", true)];
    assert_eq!(bases.map(|(name, is_v2)| node_of_base(name, is_v2)), ["", "n_1", "", "n1"].map(Some));
    assert_eq!([node_of_base("slurmd.service", false), node_of_base("slurm", true)], [None, None]);
    assert_eq!(["job_4", "sEKNKTV3WPV500", "system", "job_"].map(job), [Some(Some(JobId(4))), Some(None), None, None]);
    assert_eq!(["step_0+1", "step_extern", "slurm"].map(step), [Some(StepId::Numbered(0)), Some(StepId::Extern), None]);
    assert_eq!(["task_12", "task_special"].map(task), [Some(12), None]);
    let titles = ["slurmstepd: [4.0]   ", "slurmstepd: [4.extern stepmgr]", "slurmstepd: [4.0+1]"];
    assert_eq!(
        titles.map(step_of_title),
        [StepId::Numbered(0), StepId::Extern, StepId::Numbered(0)].map(|id| Some((JobId(4), id)))
    );
}
