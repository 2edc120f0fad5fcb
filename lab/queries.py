"""Prints seeded random command lines: queries.py sacct|sreport COUNT SEED FIELDS <JOBS.

FIELDS is the text of `sacct --helpformat`. JOBS is `sacct -aDnP -o JobID,JobIDRaw,Submit,End` with times in seconds;
the real jobs are those below id 1,000,000. What docs/compatibility.md lists as different is not asked.
"""

import random
import shlex
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

MARCH, DAY = 1772323200, 86400
WHOLE_HOUR_ZONES = ["UTC", "America/New_York", "Europe/Berlin", "Australia/Sydney"]
ZONES = [*WHOLE_HOUR_ZONES, "Asia/Kolkata", "Australia/Lord_Howe"]
STATES = [
    "PD", "R", "S", "CD", "CA", "F", "TO", "NF", "OOM", "RQ", "RS", "pending", "Running", "completed", "FAILED", "PREEMPTED",
]
USERS = ["ada", "ben", "cy", "u000", "u001", "u002", "u007"]
ACCOUNTS = ["physics", "astro", "biology", "proj00", "proj01", "PROJ02", "root"]

rng = random.Random()


class Job(NamedTuple):
    name: str
    raw: str
    submit: int
    end: int


def chance(share: float) -> bool:
    return rng.random() < share


def some(choices: Sequence[str], most: int = 3) -> str:
    return ",".join(rng.sample(choices, rng.randint(1, min(most, len(choices)))))


def among(text: str) -> list[str]:
    return text.split()


def pick(text: str) -> str:
    return rng.choice(among(text))


def option(short: str, long: str, value: str | None = None) -> list[str]:
    """In any of the ways that getopt takes it. A dot in `long` marks how short it may be."""
    name = "--" + long.replace(".", "")[: rng.randint(long.index("."), len(long))] if "." in long else "--" + long
    if short and chance(0.6):
        return ["-" + short] if value is None else rng.choice([["-" + short, value], ["-" + short + value]])
    return [name] if value is None else rng.choice([[name, value], [f"{name}={value}"]])


def spell_time(time: int, zone: str, is_recent: bool) -> str:
    local, today = datetime.fromtimestamp(time, ZoneInfo(zone)), datetime.now(ZoneInfo(zone))
    if chance(0.1) or local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset():
        return f"uts{time}"
    if is_recent and chance(0.2):
        return rng.choice(["now", "now-30", "now-2minutes", "now - 1 hour", "now+1days", "today", "midnight", "noon", "tomorrow"])
    exact = ["%Y-%m-%dT%H:%M:%S"] * 4 + ["%m/%d/%y-%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%m.%d.%y-%I:%M:%S %p"]
    rough = ["%H:%M:%S", "%I:%M%p"] if is_recent else ["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%m%d%y", "%m/%d/%y"]
    if local.year == today.year - (local.month > today.month):
        rough += ["%m/%d", "%m%d", "%m.%d-%H:%M"]
    return local.strftime(rng.choice(exact + rough))


def fields(names: Sequence[str], most: int) -> str:
    def spell(name: str) -> str:
        name = rng.choice([name, name, name.lower(), name.upper(), name[: rng.randint(min(3, len(name)), len(name))]])
        return name + (f"%{pick('1 2 5 9 12 25 40 -1 -6 -18 -30')}" if chance(0.25) else "")

    return ",".join(spell(name) for name in rng.choices(names, k=rng.randint(1, most)))


def job_list(jobs: Sequence[Job]) -> str:
    """No two share an array or a leader, and only one is a component."""
    chosen: dict[str, str] = {}
    for job in rng.choices(jobs, k=rng.randint(1, 4)):
        parent = job.name.replace("_", ".").replace("+", ".").split(".")[0]
        whole = job.name.split("_[")[0]
        chosen["+" if "+" in whole else parent] = rng.choice([whole, whole, whole.split(".")[0], job.raw, parent])
    return ",".join(chosen.values())


def filters(is_recent: bool) -> list[list[str]]:
    nodes = "n1 n2 n[2-3] n1,n3" if is_recent else "c[001-200] c[100-300,400-512] c123"
    makers: list[Callable[[], list[str]]] = [
        lambda: option("u", pick("user uid"), some(USERS + ["0", "20001"])),
        lambda: option("A", "acc.ounts", some(ACCOUNTS)),
        lambda: option("r", "part.ition", some(["main", "gpu", "endless"], 2)),
        lambda: option("q", "q.os", some(["normal", "high"])),
        lambda: option("", "na.me", some(["wrap", "train", "BASH", "a|b", "running", "vasp_std", "größe 大"])),
        lambda: option("N", "node.list", pick(nodes)),
        lambda: option("g", pick("gid group"), some(USERS)),
        lambda: option("i", "nn.odes", pick("1 2 2-4 1-1k")),
        lambda: option("I", "nc.pus", pick("1 2 2-16 32")) + ["-r", "main", "--name=wrap,train,bash"],
        lambda: option("k", "timelimit-min", pick("30 2:00:00 90 7-0")) + rng.choice([[], ["-K", pick("480 1-0 UNLIMITED")]]),
        lambda: option("W", "wck.eys", some(["*", "genome"])),
        lambda: option("x", "asso.ciations", some([str(id) for id in range(1, 90)], 30)),
        lambda: option("C", "con.straints", pick("fast FAS new")),
        lambda: option("F", "fl.ags", some(["SchedMain", "schedsubmit", "SchedBackfill", "StartReceived", "None"], 2)),
        lambda: option("", "rea.son", some(["None", "Resources", "BeginTime", "JobHeldUser", "JobArrayTaskLimit", "Priority"])),
        lambda: option("M", pick("cluster clusters"), pick("lab LAB")),
    ]
    return [make() for make in rng.sample(makers, rng.choices([0, 1, 2], [5, 4, 1])[0])]


def output(names: Sequence[str]) -> list[list[str]]:
    if chance(0.12):
        return [[pick("--json --json --yaml")]]
    shape = rng.choice([[], option("l", "long"), option("b", "br.ief"), ["-o", "all"], ["-o", "ALL%7"]])
    chosen = [option("o", pick("form.at fie.lds"), fields(names, 14)) if chance(0.75) else shape]
    extras = [
        (0.3, option("P", "parsable2")), (0.15, option("p", "parsable")), (0.2, option("n", "noh.eader")),
        (0.15, option("", "del.imiter", rng.choice(["^|^", ";", "\x1f", ", "]))), (0.15, ["--units=" + pick("K M G T P g")]),
        (0.15, ["--noconvert"]), (0.15, ["--array"]), (0.15, ["--expand-patterns"]), (0.05, ["--use-local-uid"]),
        (0.03, ["-b"]),
    ]
    return chosen + [words for share, words in extras if chance(share)]


def sacct(jobs: Sequence[Job], names: Sequence[str]) -> str:
    is_recent, zone = chance(0.6), rng.choice(ZONES)
    jobs = [job for job in jobs if (int(job.raw.split(".")[0]) < 1_000_000) == is_recent]
    around, reach = rng.choice(jobs), rng.choice([0, 1, 5, 30] if is_recent else [0, 3600, DAY, 9 * DAY])
    middle = rng.choice([around.submit, around.end])
    by_id = chance(0.3)
    parts = filters(is_recent) + output(names)
    for short, long, time in [("S", "start.time", middle - rng.randint(0, reach)), ("E", "end.time", middle + reach)]:
        if chance(0.3 if by_id else 0.7 if is_recent else 1):
            parts.append(option(short, long, spell_time(time, zone, is_recent)))
    extras = [
        (by_id, option("j", "job.s", job_list(jobs))), (by_id * 0.2, ["--whole-hetjob" + pick("=yes =no =Y")]),
        (by_id * 0.08, ["-B"]), (0.3, option("s", "stat.e", some(STATES, 4))), (0.3, option("X", "alloc.ations")),
        (0.3, option("D", "dup.licates")), (0.25, option("T", "tr.uncate")), (0.2, option("a", "allu.sers")),
    ]
    parts += [words for share, words in extras if chance(share)]
    rng.shuffle(parts)
    settings = [
        (1.0, "TZ", zone),
        (0.2, "SLURM_TIME_FORMAT", rng.choice(["%s", "relative", "standard", "%FT%T%z", "%a %e %b %H:%M %Z", "%c"])),
        (0.1, "SACCT_FORMAT", fields(names, 5)), (0.1, "SLURM_BITSTR_LEN", pick("0 20 100")),
    ]
    environment = [f"{name}={shlex.quote(value)}" for share, name, value in settings if chance(share)]
    return " ".join([*environment, shlex.join(["sacct", *(word for part in parts for word in part)])])


def sreport(jobs: Sequence[Job]) -> str:
    of_clusters = among("Accounts Cluster Login Proper TresName Used Energy WCKey")
    people = [f"users={some(USERS)}", f"accounts={some(ACCOUNTS[:-1])}"]
    sizes = ["grouping=" + pick("2,8,33 4%6,16"), "PrintJobCount", "FlatView", "AcctAsParent", "partitions=gpu", *people]
    name, conditions, columns = rng.choice([
        ("cluster Utilization", [], among("Cluster TresName Allocated Down PlannedDown Idle Planned Reported Over TresCount")),
        ("cluster ut", ["clusters=lab"], ["al", "d", "res", "cpucount"]),
        ("cluster AccountUtilizationByUser", ["tree", "tree", *people], of_clusters),
        ("cluster AccountUtilizationByQOS", ["tree", "qoslevel=high", people[1]], among("Accounts Used QOS QOSID Login")),
        ("cluster UserUtilizationByAccount", people, of_clusters),
        ("cluster " + pick("UW WCKeyUtilizationByUser"), ["wckeys=genome", "user=cy,ada"], of_clusters),
        ("user " + pick("top TopUsage"), ["group", "topcount=" + pick("1 25 -1"), *people], of_clusters[:-1]),
        ("job " + pick("SizesByAccount sizes SizesByWckey SizesByAccountAndWckey"), sizes, ["Cluster", "Account", "Wckey"]),
        ("reservation utilization", ["names=class,course", "ids=902", "nodes=c[001-101],n3"],
         among("Name Cluster Start End Nodes Flags Associations TotalTime TresCount TresName TresTime Allocated Idle "
               "ReservationId")),
    ])
    # A cluster's mean size goes by the days of slurmdbd's zone.
    is_whole = name.lower().startswith("cluster ut")
    zone = "UTC" if is_whole else rng.choice(WHOLE_HOUR_ZONES)
    if chance(0.25):
        start = end = max(job.submit for job in jobs) // 3600 * 3600
    else:
        start = MARCH + DAY + rng.randrange(27 * DAY)
        end = min(start + rng.choice([3600, DAY, 3 * DAY, 30 * DAY]), MARCH + 30 * DAY)
    spelled = pick("%Y-%m-%d %Y-%m-%dT%H:%M %m/%d/%y-%H:%M:%S") if start < end else "%Y-%m-%dT%H:%M"
    words = [f"{key}={datetime.fromtimestamp(time, ZoneInfo(zone)):{spelled}}" for key, time in [("start", start), ("End", end)]]
    words += rng.sample(conditions, min(len(conditions), rng.randint(0, 2)))
    if name.startswith("job") and "Wckey" not in name and len(words) == 2 and end - start > 2 * DAY:
        words.append("grouping=individual")
    if chance(0.4):
        chosen = rng.sample(columns, rng.randint(1, len(columns)))
        words.append("format=" + ",".join(column + pick("%4 %-22 %30") * chance(0.2) for column in chosen))
    resources = "cpu," * name.startswith("user") + some(["mem", "billing", "gres/gpu", "cpu" if is_whole else "ALL"])
    resources = pick("cpu mem billing gres/gpu") if name.startswith("job") else resources
    extras = [
        (0.6, ["-t", pick("seconds hours Minutes" + " percent secper minper HourPer" * ("ALL" not in resources))]),
        (0.4, option("T", "tres", resources)),
        (0.2, ["-n"]), (0.3, [pick("-p -P")]), (0.1, ["-s", "name"]), (0.1, ["-a"]),
    ]
    options = [word for share, extra in extras if chance(share) for word in extra]
    evened = " | sort" if "QOS" in name else ""
    return f"TZ={zone} " + shlex.join(["sreport", *options, *name.split(), *words]) + evened


def main() -> None:
    command, count, seed, names = sys.argv[1:]
    rng.seed(int(seed))
    rows = [line.split("|") for line in sys.stdin.read().splitlines()]
    jobs = [Job(name, raw, int(submit), int(end) if end.isdigit() else int(submit)) for name, raw, submit, end in rows]
    for _ in range(int(count)):
        print(sacct(jobs, names.split()) if command == "sacct" else sreport(jobs))


if __name__ == "__main__":
    main()
