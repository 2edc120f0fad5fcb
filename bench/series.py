#!/usr/bin/env python3
"""What series cost: bytes a value in the ledger, and the agent's memory with 32 steps that are never idle.

It records real programs with `sledger run` and with an agent whose cgroups are plain folders. A value is a figure that a
point has; the point's time is paid for and not counted.
"""

import argparse
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
STEPS = 32

ONCE = {
    "true": "true",
    "cc, one file": f"cc -O2 -o /dev/null {PROJECT}/lab/known-load.c",
    "sha256sum of 500 MB": "head -c 500M /dev/zero | sha256sum",
    "seq, shuf and sort": "seq 8000000 | shuf | sort -n",
    "tar and xz": "tar -c /usr/include 2>&- | head -c 40M | xz -3",
    "Python, a growing table": "python3 -c 'table = {n: str(n) * (n % 9) for n in range(12_000_000)}'",
}

# Each goes on until it is stopped, and rests enough to leave the machine usable.
REPEATED = {
    "compiling": f"cc -O2 -o /dev/null {PROJECT}/lab/known-load.c; sleep 4",
    "searching files": "grep -rc $RANDOM /usr/include/linux; sleep 1",
    "sorting": "seq $((RANDOM * 20)) | shuf | sort | gzip -1; sleep 5",
    "Python, writing checkpoints": """python3 -c '
import pickle, random, tempfile, time
state = []
for _ in range(1000):
    state = state[random.randrange(2500):] + [random.random() for _ in range(random.randrange(5000))]
    if random.random() < 0.05: pickle.dump(state, tempfile.TemporaryFile())
    time.sleep(0.3)'""",
}
WAKING = "read -t 0.5 -u 3"


def for_ever(script: str) -> str:
    return f"exec >/dev/null 3<> <(:); while :; do {script}; done"


@contextmanager
def running(*command: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL)
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def count_values(series: dict[str, list[Any]]) -> int:
    return sum(value is not None for key, column in series.items() if key != "seconds" for value in column)


def row(name: str, series: list[dict[str, list[Any]]], size: int) -> tuple[int, int]:
    values = sum(map(count_values, series))
    seconds, points = series[0]["seconds"][-1], len(series[0]["seconds"])
    print(f"| {name} | {seconds:.1f} s | {points} | {values} | {size} | {size / values:.2f} |")
    return size, values


def total(name: str, rows: list[tuple[int, int]]) -> None:
    size, values = map(sum, zip(*rows, strict=True))
    print(f"| {name} | | | {values} | {size} | {size / values:.2f} |")


def report_runs(sledger: Path, ledger: Path) -> None:
    output(sledger, "--db", ledger, "sacct")
    rows = []
    with closing(sqlite3.connect(ledger)) as database:
        for number, size in database.execute("SELECT id, length(series.body) FROM series JOIN job USING (key)").fetchall():
            job = json.loads(output(sledger, "--db", ledger, "job", "--json", str(number)))
            # The series of a job's only step is the job's, and is stored once.
            parts = [job, *job["steps"]] if len(job["steps"]) > 1 else [job]
            rows.append(row(f"run: {job['name']}", [part["series"] for part in parts], size))
    total("run: all", rows)


def report_agent(sledger: Path, ledger: Path, names: list[str]) -> None:
    rows = []
    with closing(sqlite3.connect(ledger)) as database:
        for number, name in enumerate(names, 1):
            sql = "SELECT sum(length(report_series.body)) FROM report_series JOIN report USING (id) WHERE job = ?"
            job = json.loads(output(sledger, "job", "--json", str(number)))
            size = database.execute(sql, [number]).fetchone()[0]
            rows.append(row(f"agent: {name}", [part["series"] for part in [job, *job["steps"]]], size))
    total("agent: all", rows)


def private_kib(pid: int) -> int:
    """Of a process and its children."""
    own = next(line for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() if line.startswith("Pss_Anon"))
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(own.split()[1]) + sum(private_kib(int(child)) for child in children)


def record(sledger: Path, work: Path, seconds: int) -> None:
    own, served, scope = work / "own.db", work / "served.db", work / "root/sys/fs/cgroup/system.slice/slurmstepd.scope"
    scope.mkdir(parents=True)
    (work / "root/proc").symlink_to("/proc")
    settings = f"[client]\nserver = '{work}/socket'\n[server]\nsocket = '{work}/socket'\nledger = '{served}'\n"
    (work / "settings").write_text(f"{settings}[agent]\ncluster = 'bench'\nspool = '{work}/spool'\n")
    os.environ["SLEDGER_CONFIG"] = str(work / "settings")
    run = (sledger, "--db", own, "run", "-Q", "-J")
    for name, script in ONCE.items():
        output(*run, name, "--", "bash", "-c", f"({script}) >/dev/null")

    now = int(time.time())
    jobs = (f"{job}{step}|bench|RUNNING|{now}|{now}|Unknown|n1\n" for job in range(1, STEPS + 1) for step in ["", ".batch"])
    (work / "listing").write_text("JobID|Cluster|State|Submit|Start|End|NodeList\n" + "".join(jobs))
    output(sledger, "--db", served, "import", work / "listing")
    with running(sledger, "serve"), running(sledger, "agent", "--root", work / "root", "--node", "n1") as agent:
        with ExitStack() as loads:
            for name, script in REPEATED.items():
                loads.enter_context(
                    running(*run, name, "--", "timeout", "--foreground", f"{seconds + 60}", "bash", "-c", for_ever(script))
                )
            for number, script in enumerate([*REPEATED.values(), *[WAKING] * (STEPS - len(REPEATED))], 1):
                task = scope / f"job_{number}/step_batch/user/task_0"
                task.mkdir(parents=True)
                joined = f"echo $$ >{task}/cgroup.procs; {for_ever(script)}"
                loads.enter_context(running("timeout", "--foreground", f"{seconds + 60}", "bash", "-c", joined))
            peak, end = 0, time.monotonic() + seconds
            while time.monotonic() < end:
                peak = max(peak, private_kib(agent.pid))
                time.sleep(1)
        shutil.rmtree(scope)
        for _ in range(5):
            peak = max(peak, private_kib(agent.pid))
            time.sleep(1)
        print("| Recording | Lasted | Points | Values | Bytes | Bytes a value |\n| --- | --- | --- | --- | --- | --- |")
        report_runs(sledger, own)
        report_agent(sledger, served, [*REPEATED, "a shell that only wakes"])
    print(f"\nThe agent's private memory peaked at {peak / 1000:.1f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sledger", type=Path, help="the binary")
    parser.add_argument("--seconds", type=int, default=1100, help="for the long recordings; series are full after 1,000")
    parser.add_argument("--ledger", type=Path, help="record nothing, and count the jobs of `run` in this ledger")
    arguments = parser.parse_args()
    if arguments.ledger:
        return report_runs(arguments.sledger, arguments.ledger)
    with tempfile.TemporaryDirectory() as work:
        record(arguments.sledger.resolve(), Path(work), arguments.seconds)


if __name__ == "__main__":
    main()
