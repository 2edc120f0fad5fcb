//! Importing what sacct printed.

use std::fs;

use crate::dumps::everything;
use crate::sacct::{assert_lists_like, ids_up_to};
use crate::site::{Site, testdata};

pub fn site_of(listing: impl AsRef<[u8]>, options: &str) -> Site {
    let site = Site::new();
    site.write("listing", listing);
    let outcome = site.call(&format!("import listing {options}"));
    assert!(!outcome.err.contains("could not be used"), "{outcome:?}");
    outcome.success();
    site
}

fn saved(name: &str) -> String {
    fs::read_to_string(testdata(name)).unwrap()
}

#[test]
fn a_listing_prints_as_it_was_read() {
    let slurm = saved("26.05/sacct-by-id.txt");
    // These follow from other fields in ways that a listing cannot give back.
    let derived = ["SLUID", "ReqCPUFreq", "ReqNodes"];
    assert_lists_like(&site_of(&slurm, ""), &format!("-D -E 2031-01-01 -j {}", ids_up_to(50)), &slurm, &derived);
}

const SHARED_FIELDS: &str = "-D -a -S 2020-01-01 -E 2027-01-02T06:15 -o JobID,JobIDRaw,JobName,User,Account,State%9,ExitCode,Submit,Start,End,\
                             Elapsed,Timelimit,AllocTRES,ReqMem,TotalCPU,AveCPU,MaxRSS,MaxRSSNode,MaxDiskWrite,TRESUsageInTot,WorkDir";

#[test]
fn json_gives_what_the_database_does() {
    let (from_json, from_dump) = (Site::with("26.05/sacct.json"), Site::with("26.05/dump.sql"));
    // JSON names whoever cancelled a job, and gives no uid.
    let list =
        |site: &Site| site.shell(&format!("$SLEDGER sacct -P {SHARED_FIELDS} | sed -E 's/ by [0-9]+//'")).success();
    for (ours, expected) in list(&from_json).lines().zip(list(&from_dump).lines()) {
        assert_eq!(ours, expected);
    }
    assert_eq!(list(&from_json).lines().count(), list(&from_dump).lines().count());
}

#[test]
fn the_json_of_old_releases() {
    let document = r#"{"meta": {}, "jobs": [{"job_id": 9, "cluster": "old", "user": "ada", "nodes": "n[1-2]", "allocation_nodes": 2,
        "array": {"job_id": 0, "task": null, "task_id": null}, "state": {"current": "FAILED"},
        "exit_code": {"status": "SIGNALED", "signal": {"signal_id": 9}}, "required": {"CPUs": 4, "memory": -9223372036854774808},
        "time": {"submission": 1673275023, "start": 1673275023, "end": 1673275083, "limit": 1440},
        "steps": [{"step": {"job_id": 9, "id": "batch"}, "state": "FAILED"}, {"step": {"id": {"job_id": 9, "step_id": "0"}}, "state": "FAILED"}]}]}"#;
    let site = site_of(document.repeat(2), "");
    assert_eq!(
        site.list("-j 9 -o JobID,ExitCode,ReqMem,Timelimit"),
        ["9|0:9|4000M|1-00:00:00", "9.batch|||", "9.0|||"]
    );
    site.write("bad", &document[..200]);
    site.call("import bad").fails_with("cut off");
    site.write("bad", format!("{{\"jobs\": [{}", "[".repeat(100_000)));
    site.call("import bad").fails_with("recursion limit");
    site.write("bad", r#"{"nodes": []}"#);
    site.call("import bad").fails_with("no list of \"jobs\"");
}

#[test]
fn in_any_order_the_richest_source_stands_and_each_job_is_one() {
    for (release, poorer) in [
        ("26.05", &["sacct.txt", "sacct-by-id.txt", "sacct-24.11-client.txt", "sacct.json", "sacct-default.txt"][..]),
        ("16.05", &["sacct.txt"]),
        ("17.02-upgraded", &["sacct.txt"]),
        ("upgrade-chain/18.08", &["sacct.txt", "sacct-by-id.txt"]),
        ("upgrade-chain/21.08", &["sacct.txt"]),
    ] {
        let expected = everything(&Site::with(&format!("{release}/dump.sql")));
        let mut files: Vec<_> =
            poorer.iter().chain(&["dump.sql"]).map(|file| testdata(&format!("{release}/{file}"))).collect();
        for _ in 0..2 {
            let site = Site::new();
            let outcome = site.call(&format!("import {}", files.join(" ")));
            assert!(outcome.status == Some(0) && !outcome.err.contains("could not be used"), "{outcome:?}");
            let found = everything(&site);
            let difference = found.iter().flatten().zip(expected.iter().flatten()).find(|(one, other)| one != other);
            assert!(
                found.len() == expected.len() && difference.is_none(),
                "{files:?}: {} rows for {}, {difference:?}",
                found.len(),
                expected.len()
            );
            site.ok("audit");
            files.reverse();
        }
    }
}

const CLEAN: &str = "JobID|JobName|State|Start|End|MaxRSS\n\
                     7|align|COMPLETED|2026-03-04T05:06:07|2026-03-04T06:00:00|\n\
                     7.batch|batch|COMPLETED|2026-03-04T05:06:07|2026-03-04T06:00:00|2.50G\n";

#[test]
fn a_listing_as_people_save_it_reads_the_same() {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let fields = header.replace('|', ",");
    let quoted: String = CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace('|', "\",\""))).collect();
    let aligned = site_of(CLEAN, "").ok(&format!("sacct -j 7 -o {fields}"));
    let columns = format!("--columns {fields}");
    let utf16 = [0xfeff].into_iter().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(site_of(utf16, "").list(&format!("-j 7 -o {fields}")), rows.lines().collect::<Vec<_>>());
    for (variant, options) in [
        (CLEAN.replace('\n', "|\n"), ""),
        (CLEAN.replace('|', "^|^"), ""),
        (CLEAN.replace('|', ", ").replace('\n', "\r"), ""),
        (CLEAN.replace('|', "\t").replace('\n', "\r\n"), ""),
        (CLEAN.replace('|', ";").replace("2.50", "2,50").replace("2026-03-04T", "04.03.2026 "), ""),
        (CLEAN.replace('|', "X1X"), "--delimiter X1X"),
        (CLEAN.replace("2026-03-04T", "3/4/2026 "), "--time-format '%m/%d/%Y %H:%M:%S'"),
        (CLEAN.replace("T05", "T06").replace("T06:00", "T07:00"), "--timezone Europe/Oslo"),
        (
            CLEAN.replace("2026-03-04T05:06:07", "1772600767").replace("T06:00:00", "T08:00:00+0200"),
            "--timezone Asia/Tokyo",
        ),
        (format!("\u{feff}Jobs in March 2026\n$ sacct -P\n\n{}\n|||||\n{rows}\n{CLEAN}", header.to_lowercase()), ""),
        (quoted, ""),
        (rows.to_owned(), &columns),
        (rows.replace('|', "\x1f"), &columns),
        (aligned.lines().skip(2).map(|line| format!("{}\n", line.trim_end())).collect(), &columns),
        (aligned, ""),
    ] {
        assert_eq!(
            site_of(&variant, options).list(&format!("-D -j 7 -o {fields}")),
            rows.lines().collect::<Vec<_>>(),
            "{variant}"
        );
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_place() {
    let site = Site::new();
    for (listing, cause) in [
        (
            CLEAN.replace("2026-03-04T", "3/4/2026 "),
            "line 2: Start: \"3/4/2026 05:06:07\" is not a time that can be read in only one way",
        ),
        (CLEAN[..CLEAN.len() - 20].to_owned(), "line 3: the listing is cut off"),
        (CLEAN.split_once('\n').unwrap().1.to_owned(), "--columns"),
        ("User|State\nada|FAILED\n".to_owned(), "no JobID"),
        (format!("{CLEAN}{}", "x".repeat(9 << 20)), "line 4: it is longer than the limit of 8 MiB"),
    ] {
        site.write("listing", listing);
        site.call("import listing").fails_with(cause);
    }
    assert!(site.ok("audit").starts_with("The ledger has 0 jobs."));
    site.write("listing", format!("{CLEAN}8|other|ASLEEP|||\n9|short\n"));
    let outcome = site.call("import listing");
    assert!(
        outcome.err.contains("line 4: State: \"ASLEEP\"") && outcome.err.contains("line 5: it has 2 values for 6"),
        "{outcome:?}"
    );
    assert!(site.ok("audit").contains("8|other|ASLEEP|||"));
}

#[test]
fn odd_text_stays_with_its_job() {
    let listing = b"JobID|JobName|State|SubmitLine|NCPUS|NodeList\n1|a|b|COMPLETED|sbatch -J a|b|1|n1\n\
                    2|two|FAILED|sbatch --wrap 'x\n\ny | z'|2|n[1-99999999999]\n3|\xff|TIMEOUT||3|n1\n";
    let site = site_of(listing, "");
    let kept =
        ["1", "2", "3"].map(|id| site.job(id)).map(|job| format!("{} {} {}", job["name"], job["command"], job["cpus"]));
    assert_eq!(kept, [r#""a|b" "sbatch -J a|b" 1"#, r#""two" "sbatch --wrap 'x\n\ny | z'" 2"#, r#""ÿ" null 3"#]);
    let commas = site_of("JobID,AllocTRES,NodeList,State\n4,cpu=2,mem=1G,node=2,n[1,3],FAILED\n", "");
    assert_eq!(commas.list("-j 4 -o AllocTRES,NodeList"), ["cpu=2,mem=1G,node=2|n[1,3]"]);
}

#[test]
fn listings_fill_each_others_gaps() {
    let site =
        site_of("JobID|State|Start\n900_91|RUNNING|2026-01-01T10:00:00\n900_92|RUNNING|2026-01-01T10:00:00\n", "");
    site.write("steps", "JobID|MaxRSS\n900_91.batch|1G\n");
    site.write("later", "JobID|JobIDRaw|State|Submit|Start|End\n900_91|992|FAILED|2026-01-01T09:00:00|2026-01-01T10:00:00|2026-01-01T11:00:00\n");
    site.ok("import steps later listing");
    for id in ["992", "900_91"] {
        assert_eq!(
            site.list(&format!("-D -j {id} -o JobID,JobIDRaw,State,MaxRSS")),
            ["900_91|992|FAILED|", "900_91.batch|992.batch||1G"]
        );
    }
    assert_eq!(site.list("-X -j 900 -o JobID"), ["900_91", "900_92"]);
}

#[test]
fn the_hour_that_comes_twice_is_told_by_the_elapsed_time() {
    let listing = "JobID|State|Submit|Start|End|Elapsed\n5|COMPLETED|2026-10-25T02:10:00|2026-10-25T02:30:00|2026-10-25T02:40:00|01:10:00\n";
    let site = site_of(listing, "--timezone Europe/Berlin");
    assert_eq!(site.list("-j 5 -o Start,End,Elapsed"), ["2026-10-25T00:30:00|2026-10-25T01:40:00|01:10:00"]);
}
