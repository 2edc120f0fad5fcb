//! Nothing is lost: with many writers, across hosts, and when the ledger cannot be used.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Child, Command};

use crate::site::{Site, eventually, testdata};

pub fn sql<T: rusqlite::types::FromSql>(site: &Site, ledger: &str, statement: &str) -> T {
    rusqlite::Connection::open(site.path(ledger)).unwrap().query_one(statement, [], |row| row.get(0)).unwrap()
}

/// 200 runs start on a ledger that does not exist yet and end together, while readers fold their records in.
fn stampede(site: &Site, ledgers: &[&str]) {
    let ledger = |number: usize| ledgers[number % ledgers.len()];
    let gate = fs::File::create(site.path("gate")).unwrap();
    gate.lock().unwrap();
    let start = |number| site.start(&format!("--db {} run -J n{number} -- flock -s gate true", ledger(number)));
    let mut runs: Vec<Child> = (0..200).map(start).collect();
    let list = |number| site.list(&format!("--db {} -X -S now-1hour -o JobIDRaw,JobName,State", ledger(number)));
    eventually(|| list(0).len() == 200);
    gate.unlock().unwrap();
    std::thread::scope(|scope| {
        for reader in 0..4 {
            scope.spawn(move || (0..5).for_each(|_| assert_eq!(list(reader).len(), 200)));
        }
    });
    assert!(runs.iter_mut().all(|run| run.wait().unwrap().success()));
    let lines = list(1);
    let column = |index| lines.iter().map(|line| line.split('|').nth(index).unwrap()).collect::<BTreeSet<_>>();
    assert_eq!((lines.len(), column(0).len(), column(1).len(), column(2)), (200, 200, 200, ["COMPLETED"].into()));
    assert_eq!(sql::<String>(site, ledgers[0], "PRAGMA integrity_check"), "ok");
}

#[test]
fn two_hundred_runs_finish_at_once() {
    let site = Site::new();
    stampede(&site, &["new/ledger.db"]);
    assert_eq!(site.shell("ls new/ledger.db.inbox").success(), "next-id\n");
}

struct Mount(std::path::PathBuf);

impl Drop for Mount {
    fn drop(&mut self) {
        Command::new("umount").arg("-l").arg(&self.0).status().unwrap();
    }
}

/// Two FUSE mounts of one folder have their own caches and their own locks, as two NFS clients with `nolock` have.
#[test]
#[ignore = "needs root and bindfs"]
fn two_hosts_whose_locks_do_not_meet_share_a_ledger() {
    let site = Site::new();
    site.shell("mkdir export a b; for host in a b; do bindfs -o attr_timeout=0,entry_timeout=0,negative_timeout=0 export $host; done").success();
    let _mounts = ["a", "b"].map(|host| Mount(site.path(host)));
    assert_eq!(site.shell("touch a/probe; flock a/probe flock -n b/probe echo both").success(), "both\n");
    stampede(&site, &["a/ledger.db", "b/ledger.db"]);
    let imports = ["a", "b", "export"]
        .map(|host| site.start(&format!("--db {host}/ledger.db import {}", testdata("26.05/dump.sql"))));
    assert!(imports.into_iter().all(|mut import| import.wait().unwrap().success()));
    assert_eq!(site.list("--db b/ledger.db -XD -M lab -S 2020-01-01 -E 2031-01-01 -s CD").len(), 30);
    assert_eq!(sql::<String>(&site, "export/ledger.db", "PRAGMA integrity_check"), "ok");
}

#[test]
fn the_turn_of_a_dead_process_is_taken_over() {
    let site = Site::new();
    site.ok("run true");
    site.write("ledger.db.shared", "");
    let holder = site.shell("echo -n $(uname -n)/$(readlink /proc/self/ns/pid)/$$/1").success();
    symlink(holder, site.path("ledger.db.lock")).unwrap();
    assert_eq!(site.list("-X -o State"), ["COMPLETED"]);
    assert!(site.path("ledger.db.lock").symlink_metadata().is_err());
}

#[test]
fn the_ledger_is_made_on_first_use_for_its_owner_alone() {
    let site = Site::new();
    site.shell("unset SLEDGER_DB; HOME=$PWD $SLEDGER run true; XDG_DATA_HOME=$PWD/data $SLEDGER run true").success();
    for ledger in [".local/share/sledger/ledger.db", "data/sledger/ledger.db"] {
        assert_eq!(site.path(ledger).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(site.list(&format!("--db {ledger} -X -o JobID")), ["1"]);
    }
    site.shell("cp data/sledger/ledger.db moved.db; $SLEDGER --db moved.db run true").success();
    assert_eq!(site.list("--db moved.db -X -o JobID"), ["1", "2"]);
}

#[test]
fn the_command_runs_even_if_it_cannot_be_recorded() {
    let site = Site::new();
    site.write("notes.txt", "not a database, and not to be touched\n".repeat(9));
    for (ledger, cause) in
        [("notes.txt/ledger.db", "notes.txt/ledger.db"), ("notes.txt", "not a sledger ledger"), (".", "is a directory")]
    {
        let outcome = site.call(&format!("--db {ledger} run sh -c 'echo ran; exit 3'"));
        assert!(outcome.status == Some(3) && outcome.out == "ran\n" && outcome.err.contains(cause), "{outcome:?}");
        assert!(outcome.err.contains("will not be recorded") && outcome.err.contains("CPU"), "{outcome:?}");
    }
    assert_eq!(site.read("notes.txt").lines().count(), 9);
    site.ok("run true");
    let full = site.shell("ulimit -f 0; $SLEDGER run echo ran");
    assert!(full.err.contains("could not be stored") && full.err.contains("File too large"), "{full:?}");
    assert_eq!(full.success(), "ran\n");
}

#[test]
fn newer_formats_are_refused_by_name_and_left_alone() {
    let site = Site::new();
    site.ok("run true");
    site.write("ledger.db.inbox/1-9.done", "sledger spool 7\nwho knows");
    site.write("ledger.db.inbox/1-8.done", "sledger spool 1\ntorn");
    let outcome = site.call("sacct -nPX -o JobID");
    assert!(
        outcome.out == "1\n" && outcome.err.contains("spool format 7") && outcome.err.contains("damaged"),
        "{outcome:?}"
    );
    assert!(site.path("ledger.db.inbox/1-9.done").exists() && site.path("ledger.db.inbox/1-8.done.damaged").exists());
    rusqlite::Connection::open(site.path("ledger.db")).unwrap().pragma_update(None, "user_version", 99).unwrap();
    site.call("sacct").fails_with("ledger format 99");
    assert!(site.call("run true").err.contains("ledger format 99"));
    rusqlite::Connection::open(site.path("other.db")).unwrap().execute_batch("CREATE TABLE theirs (x)").unwrap();
    site.call("--db other.db sacct").fails_with("not a sledger ledger");
}
