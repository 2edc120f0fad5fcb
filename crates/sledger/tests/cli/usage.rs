//! `sledger usage`, and bills.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::answers::{HOUR, JUNE, pick};
use crate::site::{Site, assert_near};

const GIB: f64 = 1_073_741_824.0;

#[test]
fn averages_are_ratios_of_sums_over_the_measured_jobs() {
    let site = Site::of_jobs(&[
        "1 AllocTRES=cpu=1,mem=4G,node=1",
        "1.batch TotalCPU=01:00:00 MaxRSS=2G",
        "2 AllocTRES=cpu=9,mem=4G,node=1",
        "2.batch TotalCPU=01:00:00",
        "3 AllocTRES=cpu=10,mem=8G,node=1",
        "4 AllocTRES=cpu=20,mem=16G,node=1",
        "4.batch TotalCPU=9-00:00:00",
    ]);
    assert_eq!(
        site.rows("usage", "jobs cpu_allocated_seconds cpu_used_seconds cpu_idle_seconds cpu_efficiency cpu_measured"),
        json!([[4, 40.0 * 3600.0, 7200.0, 8.0 * 3600.0, 0.2, 0.25]])
    );
    assert_eq!(
        site.rows(
            "usage",
            "memory_allocated_byte_seconds memory_efficiency memory_measured gpu_used_seconds energy_joules cost"
        ),
        json!([[32.0 * GIB * 3600.0, 0.5, 0.125, null, null, null]])
    );
}

#[test]
fn waits_have_percentiles_and_the_energy_of_whole_nodes_stands_apart() {
    let job = |id: i64| format!("{id} Submit={} ConsumedEnergyRaw=1000", JUNE - id * 10);
    let site = Site::of_jobs(&(1..=200).map(job).collect::<Vec<_>>());
    let keys = "wait_p50_seconds wait_p90_seconds wait_p99_seconds wait_max_seconds energy_joules node_energy_joules";
    assert_eq!(site.rows("usage", keys), json!([[1000, 1800, 1980, 2000, null, 200_000.0]]));
}

#[test]
fn a_job_is_split_at_the_edges_of_the_readers_days() {
    // From noon UTC on 24 October for 48 hours, over the night in which Oslo's clocks go back.
    let start = JUNE + 145 * 24 * HOUR + 12 * HOUR;
    let job = format!("1 Submit={} Start={start} End={} Timelimit=3-00:00:00", start - 5, start + 48 * HOUR);
    let site = Site::of_jobs(&[&job, "1.batch TotalCPU=4-00:00:00"]);
    let in_oslo = |more: &str| site.shell(&format!("TZ=Europe/Oslo $SLEDGER usage --json {more}")).success();
    let day = |date, hours: f64, started, wait: Option<u64>| {
        json!([date, 4.0 * hours * 3600.0, 2.0 * hours * 3600.0, 1, started, wait])
    };
    assert_eq!(
        pick(
            &in_oslo("-S 2026-10 -E 2026-11 --by day"),
            "period cpu_allocated_seconds cpu_used_seconds jobs jobs_started wait_p50_seconds"
        ),
        json!([
            day("2026-10-24", 10.0, 1, Some(5)),
            day("2026-10-25", 25.0, 0, None),
            day("2026-10-26", 13.0, 0, None)
        ])
    );
    assert_eq!(
        pick(&in_oslo("-S 2026-10-25 -E 2026-10-26 --by hour"), "cpu_allocated_seconds"),
        json!(vec![14_400.0; 25])
    );
    assert_eq!(pick(&in_oslo("-S 2026 -E 2027 --by week"), "period"), json!(["2026-W43", "2026-W44"]));
    assert_eq!(
        pick(&in_oslo("-S 2026-10-26 -E 2027 --by quarter"), "period cpu_allocated_seconds"),
        json!([["2026-Q4", 13.0 * 14_400.0]])
    );
}

/// sreport's own figures are held against Slurm's in `recorded` and `differential`.
#[test]
fn periods_add_up_and_agree_with_sreport() {
    let site = Site::new();
    // sreport also charges for what no job used of a reservation.
    let dump = crate::recorded::read("24.11/dump.sql.zst");
    site.write("dump.sql", dump.replace("`lab_resv_table`", "`lab_unread_table`"));
    site.ok("import dump.sql");
    let shell = |command: &str| {
        site.shell(&format!("export TZ=America/New_York SLEDGER_NOW=2027-01-03; $SLEDGER {command}")).success()
    };
    let mut compared = 0;
    for (resource, key, unit) in [
        ("cpu", "cpu_allocated_seconds", 1.0),
        ("mem", "memory_allocated_byte_seconds", 1_048_576.0),
        ("gres/gpu", "gpu_allocated_seconds", 1.0),
        ("billing", "billing_seconds", 1.0),
    ] {
        for (since, until) in [("2026-01-01", "2027-01-01"), ("2026-05-11", "2026-11-02")] {
            let sums = |by: &str| {
                let mut sums = BTreeMap::<String, f64>::new();
                for row in pick(
                    &shell(&format!("usage -S {since} -E {until} --by account,user,{by} --json")),
                    &format!("account user {key}"),
                )
                .as_array()
                .unwrap()
                {
                    *sums.entry(format!("{}|{}", row[0].as_str().unwrap(), row[1].as_str().unwrap())).or_default() +=
                        row[2].as_f64().unwrap() / unit;
                }
                sums.retain(|_, sum| *sum > 0.0);
                sums
            };
            let report = shell(&format!(
                "sreport -nP -t sec -T {resource} cluster UserUtilizationByAccount start={since} end={until} format=account,login,used"
            ));
            let sreports = report
                .lines()
                .map(|line| line.rsplit_once('|').unwrap())
                .map(|(who, used)| (who.to_owned(), used.parse().unwrap()));
            let sreports: BTreeMap<_, f64> = sreports.filter(|(_, used)| *used > 0.0).collect();
            for by in ["cluster", "hour", "day", "month", "job,state,name"] {
                assert_eq!(sums(by), sreports, "{resource} by {by}");
            }
            compared += sreports.len();
        }
    }
    assert!(compared > 200, "{compared}");
}

const PRICES: &str = "\u{feff}Currency = 'EUR'\r\n
[[price]]
state = 'node_fail'
cpu_hour = 0

[[price]]
Partition = 'GPU, big'
gpu-type = ['a100']
gpu_hour = 2
cpu_hour = '0.01'

[[price]]
since = 2026-06-01T00:30:00
cpu_hour = 0.05
memory_gib_hour = 0.005

[[price]]
until = '2026/7/1'
cpu_hour = 0.02
";

#[test]
fn every_line_of_a_bill_is_the_sum_of_its_jobs() {
    let site = Site::of_jobs(&[
        "1",
        "2 Partition=gpu AllocTRES=cpu=4,mem=8G,node=1,gres/gpu=2,gres/gpu:a100=2",
        "3 State=NODE_FAIL",
        "4 Account=biology Suspended=00:30:00",
    ]);
    site.ok("run -Q true");
    site.write("prices.toml", PRICES);
    // Half an hour at each of two prices. Job 4 had its CPUs for half of that, and its memory for all.
    let costs = [
        4.0 * 0.5 * (0.02 + 0.05) + 8.0 * 0.5 * 0.005,
        2.0 * 2.0 + 4.0 * 0.01,
        0.0,
        4.0 * 0.25 * (0.02 + 0.05) + 8.0 * 0.5 * 0.005,
    ];
    let by_job = site.rows("usage --prices prices.toml --by account,job --sort job -S all", "cost");
    assert_eq!(by_job.as_array().unwrap().len(), 4);
    (0..4).for_each(|index| assert_near(&by_job[index], costs[index], 1e-9));
    assert_eq!(
        site.rows("usage --prices prices.toml", "account cost currency"),
        json!([["physics", 4.2, "EUR"], ["biology", 0.09, "EUR"]])
    );
    let table = site.ok("usage --prices prices.toml -S 2026");
    assert!(
        table.lines().last().is_some_and(|total| total.starts_with("Total") && total.contains(" 4.29 ")),
        "{table}"
    );
    assert_eq!(site.rows("usage --prices prices.toml -M local -S all", "jobs cost"), json!([[1, Value::Null]]));
}

#[test]
fn a_bill_leaves_no_job_out_and_a_bad_list_names_its_fault() {
    let site = Site::of_jobs(&["1", "2 Partition=gpu"]);
    for (prices, cause) in [
        ("[[price]]\npartition = 'cpu'\ncpu_hour = 1", "no price fits job 2 (account \"physics\", partition \"gpu\""),
        ("[[price]]\nuntil = 2026-06-01T00:10:00\ncpu_hour = 1", "at 2026-06-01T00:10:00Z"),
        ("[[price]]\nbilling_hour = 1", "has a price for billing, but its record does not say"),
        ("[[price]]\ncpu_hour = 0,02", "line 2 is not TOML"),
        ("[[price]]\ncpu_hour = '0,02'", "price 1: cpu_hour: it must be a number"),
        ("[[price]]\ncpu_hour = 1\n[[price]]\ncpu_hours = 1", "price 2: cpu_hours: it is none of"),
        ("[[price]]\npartition = 'cpu'", "it has no rate"),
        ("cpu_hour = 1", "under a [[price]] line"),
        ("", "from 1 to"),
    ] {
        site.write("prices.toml", prices);
        site.call("usage -S 2026 --prices prices.toml").fails_with(cause);
    }
    for (by, cause) in [
        ("colour", "\"colour\" is none of cluster, user"),
        ("day,month", "only one length"),
        ("hour -S all", "over 50000 hours"),
    ] {
        site.call(&format!("usage --by {by}")).fails_with(cause);
    }
}
