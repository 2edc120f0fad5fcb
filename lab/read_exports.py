"""Reads what `sledger export` left in this folder with pandas and DuckDB, and checks that all readings agree."""

import duckdb
import pandas as pd

TYPES = {"id": "VARCHAR", "raw_id": "BIGINT", "submit_time": "TIMESTAMP WITH TIME ZONE", "cpu_seconds": "DOUBLE"}


def check(rows: str, size: str) -> pd.DataFrame:
    parquet = pd.read_parquet(f"{rows}.parquet")
    readings = [
        pd.read_csv(f"{rows}.csv", dtype={"id": str}, parse_dates=["submit_time"]),
        pd.read_json(f"{rows}.jsonl", lines=True, dtype={"id": str}, date_unit="s", precise_float=True),
    ]
    assert len(parquet) > 200 and parquet[size].notna().any(), rows
    for other in readings:
        assert list(other.columns) == list(parquet.columns), rows
        assert list(other["id"]) == list(parquet["id"]), rows
        assert list(pd.to_datetime(other["submit_time"], utc=True)) == list(parquet["submit_time"]), rows
        for column in "cpu_seconds", size:
            pd.testing.assert_series_equal(other[column], parquet[column], check_dtype=False)
    types = {name: kind for name, kind, *_ in duckdb.execute(f"DESCRIBE '{rows}.parquet'").fetchall()}
    assert types.items() >= (TYPES | {size: "BIGINT"}).items(), types
    sums = f"SELECT count(*), count({size}), sum({size}), round(sum(cpu_seconds)) FROM"
    expected = (len(parquet), parquet[size].count(), parquet[size].sum(), round(parquet["cpu_seconds"].sum()))
    for ending in "parquet", "csv", "jsonl":
        assert duckdb.execute(f"{sums} '{rows}.{ending}'").fetchall() == [expected], (rows, ending)
    return parquet


jobs = check("jobs", "peak_memory_bytes")
check("steps", "peak_memory_bytes")
check("series", "memory_high_bytes")
assert jobs["peak_memory_bytes"].isna().any() and "análisis" in set(jobs["name"])
assert list(pd.read_parquet("none.parquet").columns) == list(jobs.columns)
print(f"{len(jobs)} jobs, {jobs['elapsed_seconds'].sum():.0f} seconds")
