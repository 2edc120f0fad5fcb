//! Importing from the lab's MariaDB, slurmdbd and sacct while they run.

use std::process::Child;

use crate::lab::{lab_shell, populated, whole_lab};
use crate::site::{Site, eventually};

const URL: &str = "mysql://slurm:slurm@127.0.0.1:13306/slurm_acct_db";
const PAST: &str = "-aD -S 2026-01-01 -E 2027-01-01 -o JobID,JobName,User,Account,State,Start,End,AllocTRES,ReqMem,TotalCPU,MaxRSS,WorkDir";

fn sql(site: &Site, statement: &str) -> String {
    lab_shell(site, &format!("mariadb -N slurm_acct_db -e {}", shlex::try_quote(statement).unwrap())).success()
}

fn assert_same_as_slurm(site: &Site, ledger: &str) {
    // sacct rounds each step's time, and adds up a job's only over the window that it was asked for.
    let arguments = if ledger == "sacct.db" { PAST.replace("TotalCPU", "AveCPU") } else { PAST.to_owned() };
    let ours = site.ok(&format!("--as-recorded --db {ledger} sacct -P {arguments}"));
    let slurms = lab_shell(site, &format!("sacct -P {arguments}")).success();
    assert_eq!(ours.lines().zip(slurms.lines()).find(|(one, other)| one != other), None, "{ledger}");
    assert!(ours.lines().count() > 10_000 && ours.len() == slurms.len(), "{ledger}");
}

#[test]
fn a_password_is_never_shown() {
    let site = Site::new();
    // Nothing listens on this port any more.
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for arguments in [
        "import mysql://u:s3cret@",
        "import mysql://u:s3cret/x@",
        "import mysq://u:s3cret@",
        "import mysql:/u:s3cret@",
        "job mysql://u:s3cret@",
        "import -f mysql://u:s3cret@",
    ] {
        let outcome = site.call(&format!("{arguments}127.0.0.1:{port}/db"));
        assert!(outcome.status == Some(1) && !outcome.err.contains("s3cret"), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn every_way_of_reading_the_database_gives_slurms_listing() {
    let (_lab, site) = (whole_lab(), populated());
    sql(
        &site,
        "CREATE OR REPLACE USER reader@'127.0.0.1' IDENTIFIED BY 'un/guess#able'; GRANT SELECT ON slurm_acct_db.* TO reader@'127.0.0.1'",
    );
    let outcome = site.call("--db url.db import mysql://reader:un%2Fguess%23able@127.0.0.1:13306");
    assert!(!format!("{outcome:?}").contains("guess") && outcome.status == Some(0), "{outcome:?}");
    assert_eq!(site.shell("grep -c guess url.db").out, "0\n");
    assert_same_as_slurm(&site, "url.db");
    assert!(site.ok(&format!("--db url.db audit {URL}")).contains("cluster lab: equal"));
    site.call("import mysql://reader:wrong@127.0.0.1:13306").fails_with("Access denied");
    site.ok("--db conf.db import --slurmdbd-conf /etc/slurm/slurmdbd.conf");
    assert_same_as_slurm(&site, "conf.db");
    for (number, options) in [
        "--complete-insert --hex-blob --routines",
        "--skip-extended-insert --compact",
        "--default-character-set=latin1 --no-create-info --complete-insert --replace",
        "--databases --compatible=ansi --skip-comments --no-autocommit",
    ]
    .iter()
    .enumerate()
    {
        lab_shell(&site, &format!("mariadb-dump {options} slurm_acct_db | ./sledger --db {number}.db import -"))
            .success();
        assert_same_as_slurm(&site, &format!("{number}.db"));
    }
    lab_shell(&site, "./sledger --db sacct.db import --sacct -S 2026-01-01").success();
    assert_same_as_slurm(&site, "sacct.db");
}

/// Ends a follower that runs in the lab.
struct Following(Child);

impl Drop for Following {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Outside the lab, so that killing it kills sledger itself.
fn follow(site: &Site) -> Following {
    Following(site.program(&[crate::site::BINARY.to_owned()]).args(["import", "--follow", URL]).spawn().unwrap())
}

/// Submits a job and sees it, and its step, through each state.
fn see_a_job_through(site: &Site) -> String {
    let script = "srun sh -c \"until [ -e go-\\$SLURM_JOB_ID ]; do sleep 0.1; done\"";
    let id = lab_shell(site, &format!("sbatch --parsable -o /dev/null --begin=now+3 --wrap '{script}'"))
        .success()
        .trim()
        .to_owned();
    let states = || site.list(&format!("-j {id} -o State"));
    eventually(|| states() == ["RUNNING"; 4]);
    site.write(&format!("go-{id}"), "");
    eventually(|| states() == ["COMPLETED"; 4]);
    id
}

#[test]
#[ignore = "needs the lab"]
fn following_keeps_up_through_edits_purges_and_restarts() {
    let (_lab, site) = (whole_lab(), populated());
    let comment = |id: u32| site.list(&format!("-X -j {id} -o Comment"));
    let following = follow(&site);
    eventually(|| comment(1_000_000).len() == 1);
    assert_same_as_slurm(&site, "ledger.db");
    let id = see_a_job_through(&site);

    lab_shell(&site, "sacctmgr -i modify job where jobid=1000010 set comment=edited").success();
    sql(&site, "UPDATE lab_job_table SET derived_es = 'by hand' WHERE id_job = 1000020");
    eventually(|| comment(1_000_010) == ["edited"] && comment(1_000_020) == ["by hand"]);

    sql(&site, &format!("DELETE s FROM lab_step_table s JOIN lab_job_table j USING (job_db_inx) WHERE id_job = {id}"));
    // slurmdbd may die if its database goes away under it, so it is stopped first, as a site would.
    let restart = "pid=$(cat /run/slurmdbd.pid); kill $pid; while grep -qs . /proc/$pid/cmdline; do sleep 0.1; done
        mariadb-admin shutdown; sleep 2; setsid -f mariadbd --user=mysql >/dev/null 2>&1
        timeout 60 sh -c 'until mariadb-admin ping >/dev/null 2>&1; do sleep 0.1; done'; slurmdbd >/dev/null 2>&1";
    lab_shell(&site, restart).success();
    eventually(|| lab_shell(&site, "sacct -j 1").status == Some(0));
    sql(
        &site,
        &format!(
            "DELETE FROM lab_job_table WHERE id_job = {id}; UPDATE lab_job_table SET derived_es = 'restarted' WHERE id_job = 1000030"
        ),
    );
    eventually(|| comment(1_000_030) == ["restarted"]);

    drop(following);
    sql(&site, "UPDATE lab_job_table SET derived_es = 'meanwhile' WHERE id_job = 1000040");
    let _following = follow(&site);
    eventually(|| comment(1_000_040) == ["meanwhile"]);
    see_a_job_through(&site);
    assert_eq!(site.list(&format!("-j {id} -o State")), ["COMPLETED"; 4]);
}

#[test]
#[ignore = "needs the lab"]
fn following_sacct_needs_no_access_to_the_database() {
    let (_lab, site) = (whole_lab(), populated());
    // Our own sacct comes first on PATH, and must be passed over.
    let start = "ln -s sledger sacct; chmod 666 ledger.db; PATH=$PWD:$PATH setpriv --reuid=ada timeout 300 ./sledger import --sacct -S now-1hour -f";
    site.ok("sacct");
    let pid = lab_shell(&site, &format!("{start} >/dev/null 2>&1 & echo $!")).success();
    see_a_job_through(&site);
    lab_shell(&site, &format!("kill {pid}")).success();
}
