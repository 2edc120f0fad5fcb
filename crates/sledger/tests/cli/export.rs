//! `sledger export`

use serde_json::{Value, json};

use crate::answers::{measured_cluster, pick};
use crate::site::{Site, project};

fn lines(text: &str, keys: &str) -> Value {
    pick(&format!("[{}]", text.lines().collect::<Vec<_>>().join(",")), keys)
}

#[test]
fn steps_and_series_have_a_row_each() {
    let served = measured_cluster("");
    assert_eq!(
        lines(&served.ok("export steps --json"), "id step cpu_seconds cpu_basis read_bytes"),
        json!([["1", "0", 36_000.0, "exact", null]])
    );
    let points = lines(&served.ok("export series --json"), "step node seconds cpu_seconds gpu_busy_seconds");
    let last: Vec<_> = points.as_array().unwrap().iter().filter(|point| point[2] == 7200.0).collect();
    assert_eq!(
        json!(last),
        json!([
            [null, "g1", 7200.0, 28_800.0, 7200.0],
            [null, "g2", 7200.0, 7200.0, 1800.0],
            ["0", null, 7200.0, 36_000.0, 9000.0]
        ])
    );
    assert_eq!(served.ok("export steps --json --state failed") + &served.ok("export series --json --name 'x*'"), "");
}

#[test]
fn every_column_is_in_the_manual() {
    let (site, manual) = (Site::new(), std::fs::read_to_string(project("docs/columns.md")).unwrap());
    site.write("prices.toml", "[[price]]\ncpu_hour = 1");
    for command in [
        "export jobs",
        "export steps",
        "export series",
        "usage --by month --prices prices.toml",
        "waste",
        "advise",
        "advise --backtest",
    ] {
        for key in site.ok(&format!("{command} --csv")).lines().next().unwrap().split(',') {
            let of_any_resource = key.split_once('_').map(|(_, rest)| format!("`*_{}`", rest.replace("byte_", "")));
            assert!(
                manual.contains(&format!("`{key}`")) || of_any_resource.is_some_and(|key| manual.contains(&key)),
                "{command}: {key}"
            );
        }
    }
}

#[test]
fn a_file_is_replaced_only_by_a_whole_one() {
    let site = Site::with("24.11/dump.sql.zst");
    site.write("jobs.parquet", "as it was");
    site.shell("trap '' XFSZ; ulimit -f 2; $SLEDGER export -o jobs.parquet").fails_with("File too large");
    assert_eq!(site.read("jobs.parquet"), "as it was");
    site.call("export --csv -o ledger.db").fails_with("it is a ledger");
    site.call("export -o jobs.xlsx").fails_with("does not tell the format");
    site.ok("export -E 2028 -o jobs.CSV");
    assert_eq!(site.read("jobs.CSV"), site.ok("jobs -S all -E 2028 --csv"));
    for format in ["--csv", "--json"] {
        let cut = site.shell(&format!("$SLEDGER export steps {format} | true; exit ${{PIPESTATUS[0]}}"));
        assert!(matches!(cut.status, Some(0 | 141)) && cut.err.is_empty(), "{cut:?}");
    }
}

#[test]
#[ignore = "needs pandas and DuckDB in target/python"]
fn pandas_and_duckdb_read_every_format_alike() {
    let served = measured_cluster("");
    served.ok(&format!("import {}", crate::site::testdata("24.11/dump.sql.zst")));
    for (rows, ending) in ["jobs", "steps", "series"]
        .into_iter()
        .flat_map(|rows| ["parquet", "csv", "jsonl"].map(|ending| (rows, ending)))
    {
        served.ok(&format!("export {rows} -M lab -S 2026 -E 2028 --state cd,f,ca,to,oom -o {rows}.{ending}"));
    }
    served.ok("export --user nobody-at-all -o none.parquet");
    let (python, script) = (project("target/python").join("bin/python"), project("lab/read_exports.py"));
    let printed = served.site.shell(&format!("{} {}", python.display(), script.display())).success();
    let by_sacct = served.ok("sacct -anPXD -M lab -S 2026-01-01 -E 2028-01-01 -s cd,f,ca,to,oom -o ElapsedRaw");
    let elapsed: u64 = by_sacct.lines().map(|line| line.parse::<u64>().unwrap()).sum();
    assert_eq!(printed, format!("{} jobs, {elapsed} seconds\n", by_sacct.lines().count()));
}
