//! Sums whose right values follow from arithmetic.

use crate::site::Site;
use crate::storage::sql;

const HEADER: &str = "JobID|User|Account|State|Submit|Eligible|Start|End|AllocTRES|Timelimit";

/// A listing of one job, which was submitted as it started. Times are UTC.
fn import(site: &Site, who: &str, state: &str, start: &str, end: &str, resources: &str) {
    site.write("jobs.txt", format!("{HEADER}\n{who}|{state}|{start}|{start}|{start}|{end}|{resources}|10-00:00:00\n"));
    site.ok("import -M c jobs.txt");
}

fn report(site: &Site, settings: &str, arguments: &str) -> Vec<String> {
    let out =
        site.shell(&format!("SLEDGER_NOW=2027-01-02T12:00 {settings} $SLEDGER sreport -nP {arguments}")).success();
    out.lines().map(str::to_owned).collect()
}

#[test]
fn days_follow_the_zone() {
    let site = Site::new();
    import(&site, "1|ada|phy", "COMPLETED", "2026-03-01T00:00:00", "2026-03-15T00:00:00", "cpu=2,node=1");
    import(&site, "2|ada|phy", "COMPLETED", "2026-10-01T00:00:00", "2026-11-15T00:00:00", "cpu=2,node=1");
    for (zone, start, end, hours) in [
        ("America/New_York", "03-08", "03-09", 23.0),
        ("America/New_York", "11-01", "11-02", 25.0),
        ("America/New_York", "03-05", "03-12", 167.0),
        ("Asia/Kathmandu", "03-08", "03-09", 24.0),
        ("Asia/Kolkata", "03-01", "03-03", 42.5),
        ("Australia/Lord_Howe", "10-04", "10-05", 23.5),
    ] {
        let arguments = format!("-t seconds user top start=2026-{start} end=2026-{end} format=login,used");
        assert_eq!(
            report(&site, &format!("TZ={zone}"), &arguments),
            [format!("ada|{}", 2.0 * hours * 3600.0)],
            "{zone}"
        );
    }
}

#[test]
fn sums_follow_a_job_as_it_runs_ends_and_is_corrected() {
    let site = Site::new();
    let hours = || {
        report(&site, "", "-t hours cluster AccountUtilizationByUser start=2026-12-01 end=now format=acc,login,used")
    };
    import(&site, "1|ada|phy", "RUNNING", "2026-12-30T00:00:00", "Unknown", "cpu=2,node=1");
    assert_eq!(hours(), ["root||168", "phy||168", "phy|ada|168"]);
    import(&site, "1|ada|phy", "COMPLETED", "2026-12-30T00:00:00", "2027-01-02T00:00:00", "cpu=2,node=1");
    assert_eq!(hours(), ["root||144", "phy||144", "phy|ada|144"]);
    import(&site, "1|ada|bio", "NODE_FAIL", "2026-12-30T00:00:00", "2026-12-31T06:00:00", "cpu=3,node=1");
    assert_eq!(hours(), ["root||90", "bio||90", "bio|ada|90"]);
    assert_eq!(site.ok("rollup"), "2 days summed; 0 had been wrong\n");
    assert_eq!(
        sql::<i64>(&site, "ledger.db", "DELETE FROM rollup WHERE day = 1798588800 RETURNING day"),
        1_798_588_800
    );
    assert_eq!(hours()[0], "root||18");
    assert_eq!(site.ok("rollup"), "2 days summed; 1 had been wrong\n");
    assert_eq!(hours()[0], "root||90");
}

#[test]
fn a_runaway_counts_up_to_its_limit_and_energy_is_spread_over_the_run() {
    let site = Site::new();
    import(&site, "1|ada|phy", "RUNNING", "2026-06-01T00:00:00", "Unknown", "cpu=1,node=1");
    import(&site, "2|ben|phy", "COMPLETED", "2026-06-29T00:00:00", "2026-07-03T00:00:00", "cpu=1,energy=4000,node=1");
    let june = "-t seconds user top start=2026-06-01 end=2026-07-01 format=login,used,energy";
    assert_eq!(report(&site, "", june), ["ada|864000|", "ben|172800|2000"]);
    assert_eq!(report(&site, "SLEDGER_AS_RECORDED=1", june)[0], "ada|2592000|0");
}

#[test]
fn a_reservations_unused_time_is_what_its_jobs_left() {
    // 16 CPUs for 102 s, of which one job used 4 for 6 s. Slurm takes that job to have filled it for those 6 s.
    let site = Site::with("26.05/dump.sql");
    let bio = |settings| {
        let arguments =
            "-t seconds user top start=2027-01-02T06:00 end=2027-01-02T07:00 users=cy accounts=bio format=used";
        report(&site, settings, arguments)
    };
    assert_eq!(bio(""), [((16 * 102 - 4 * 6) / 3).to_string()]);
    assert_eq!(bio("SLEDGER_AS_RECORDED=1"), [((16 * 102 - 16 * 6) / 3).to_string()]);
}

#[test]
fn own_runs_count_only_alone_or_by_name() {
    let site = Site::new();
    site.ok("run -A mine sleep 2.1");
    let accounts = |more: &str| {
        let sums = site.ok(&format!("sreport -nP cluster UA start=now-2hours end=now format=cluster,accounts {more}"));
        sums.lines().filter(|line| line.starts_with("local")).collect::<String>()
    };
    assert_eq!(accounts(""), "local|mine");
    import(&site, "1|ada|phy", "COMPLETED", "2026-03-01T00:00:00", "2026-03-15T00:00:00", "cpu=2,node=1");
    assert_eq!((&*accounts(""), &*accounts("-a"), &*accounts("clusters=local")), ("", "", "local|mine"));
}

#[test]
fn commands_are_read_from_standard_input() {
    let site = Site::with("26.05/dump.sql");
    let commands = "time seconds\nparsable2\n# a remark\nnonsense\nreservation utilization start=2027-01-02T06:00 end=2027-01-02T07:00 format=name,idle\nexit\nversion";
    site.write("commands", commands);
    let outcome = site.shell("SLEDGER_NOW=2027-01-03 $SLEDGER sreport -n <commands");
    assert_eq!((outcome.status, &*outcome.out, outcome.err.lines().count()), (Some(1), "course|1608\n", 1));
}

#[test]
fn bad_arguments_name_their_cause() {
    let site = Site::with("26.05/dump.sql");
    for (arguments, cause) in [
        ("cluster", "name a report"),
        ("planet utilization", "invalid keyword: planet"),
        ("cluster happiness", "is not a cluster report"),
        ("cluster utilization colour=red", "unknown condition: colour=red"),
        ("cluster utilization format=cluster,mood", "unknown field \"mood\""),
        ("cluster utilization start=whenever", "\"whenever\" is not a time"),
        ("-t fortnights user top", "not one of Seconds"),
        ("-T gres/unicorn user top", "names no resource"),
        ("-T node cluster utilization", "jobs may share a node"),
        ("-T cpu,mem job sizes", "one resource"),
        ("job sizes grouping=8,4", "rising numbers"),
    ] {
        site.call(&format!("sreport {arguments}")).fails_with(cause);
    }
}
