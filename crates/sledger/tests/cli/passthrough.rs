//! A command under `run` behaves as it does under `time`.

use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::site::{Site, eventually, signal};

#[test]
fn streams_pass_through_and_the_summary_goes_to_standard_error() {
    let site = Site::new();
    let outcome =
        site.shell("printf 'a\\xffb' | $SLEDGER run -- sh -c 'od -An -tx1; echo oops >&2; echo third >&3' 3>extra");
    assert_eq!((outcome.out.as_str(), site.read("extra").as_str()), (" 61 ff 62\n", "third\n"));
    assert!(
        outcome.err.starts_with("oops\nsledger: job 1 COMPLETED after ") && outcome.err.lines().count() == 3,
        "{outcome:?}"
    );
    assert_eq!(site.call("run -Q true").err, "");
    assert_eq!(
        site.shell("$SLEDGER run -Q printf '%s\\n' $'\\xff' --db -J | od -An -c | tr -d ' \\n'").out,
        r"377\n--db\n-J\n"
    );
}

#[test]
fn the_exit_status_is_the_commands() {
    let site = Site::new();
    site.write("data", "");
    let cases = [
        ("true", 0),
        ("sh -c 'exit 200'", 200),
        ("sh -c 'kill -SEGV $$'", 139),
        ("no-such-program", 127),
        ("./data", 126),
    ];
    for (command, status) in cases {
        assert_eq!(site.call(&format!("run {command}")).status, Some(status), "{command}");
    }
    assert_eq!(
        site.list("-X -o State,ExitCode"),
        ["COMPLETED|0:0", "FAILED|200:0", "FAILED|0:11", "FAILED|127:0", "FAILED|126:0"]
    );
}

#[test]
fn the_command_inherits_what_it_would_without_us() {
    let site = Site::new();
    let report = "bash -c 'grep -E \"^Sig(Blk|Ign)\" /proc/self/status; ulimit -Sn; umask; ls /proc/self/fd'";
    let both = |prefix| site.shell(&format!("trap '' HUP; ulimit -Sn 500; umask 027; {prefix} {report}")).success();
    assert_eq!(both("$SLEDGER run"), both(""));
    assert_eq!(site.shell("$SLEDGER run -Q yes | head -1; echo ${PIPESTATUS[0]}").out, "y\n141\n");
}

#[test]
fn signals_reach_the_command() {
    let site = Site::new();
    let mut run = site.start("run -- bash -c 'trap \"touch heard\" USR1; touch ready; while :; do sleep 0.05; done'");
    site.await_file("ready");
    signal(&run, Signal::USR1);
    site.await_file("heard");
    signal(&run, Signal::TERM);
    assert_eq!(run.wait().unwrap().code(), Some(143));
    assert_eq!(
        site.list("-X -o State,ExitCode"),
        [format!("CANCELLED by {}|0:15", rustix::process::getuid().as_raw())]
    );
}

#[test]
fn an_interrupted_run_dies_of_the_interrupt() {
    let site = Site::new();
    let mut run = site
        .program(&crate::site::words("env --default-signal=INT"))
        .args([crate::site::BINARY, "run", "-Q", "sh", "-c", "touch ready; exec sleep 60"])
        .spawn()
        .unwrap();
    site.await_file("ready");
    signal(&run, Signal::INT);
    assert_eq!(run.wait().unwrap().signal(), Some(2));
    assert_eq!(site.job("")["state"], "CANCELLED");
}

#[test]
fn a_terminal_is_the_commands_and_its_interrupt_comes_once() {
    let site = Site::new();
    site.write(
        "ask",
        "trap 'echo interrupt >>log' INT; test -t 0 -a -t 1 && read -r line && echo \"$line\" >log; sleep 3; sleep 0.5",
    );
    let keys = "{ echo typed; until [ -s log ]; do sleep 0.1; done; sleep 0.5; printf '\\003'; until [ -e over ]; do sleep 0.1; done; }";
    site.shell(&format!(
        "{keys} | script -qc 'exec env --default-signal=INT $SLEDGER run -- bash -c \". ./ask; touch over\"' /dev/null"
    ))
    .success();
    assert_eq!(site.read("log"), "typed\ninterrupt\n");
}

#[test]
fn a_plain_command_keeps_its_daemons_and_a_batch_job_does_not() {
    let site = Site::new();
    let daemon = "sh -c '(until [ -e go ]; do sleep 0.05; done; touch $0) >/dev/null 2>&1 &'";
    site.ok(&format!("run -n 1 -- {daemon} batch"));
    site.ok(&format!("run -- {daemon} plain"));
    site.write("go", "");
    site.await_file("plain");
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(!site.path("batch").exists());
}

#[test]
fn a_running_job_shows_and_a_killed_run_keeps_what_it_measured() {
    let site = Site::new();
    let load = site.compile("known-load");
    let mut run = site.start(&format!(
        "run -- sh -c '{load} cpu 1; {load} mem 80 200; until [ -e go -o ! -e known-load ]; do sleep 0.2; done'"
    ));
    let measured = || site.call("job --json").out.parse::<serde_json::Value>().unwrap_or_default();
    eventually(|| measured()["cpu_seconds"].as_f64() > Some(0.98));
    assert_eq!(site.job("")["state"], "RUNNING");
    signal(&run, Signal::KILL);
    run.wait().unwrap();
    site.write("go", "");
    let job = site.job("");
    assert!(
        job["cut_short"] == true
            && job["cpu_seconds"].as_f64() > Some(0.98)
            && job["elapsed_seconds"].as_f64() > Some(0.98),
        "{job}"
    );
    assert_eq!(site.list("-o JobID,State,ExitCode"), ["1|CANCELLED|0:9", "1.batch|CANCELLED|0:9"]);
    assert!(site.ok("job").contains("sledger run was killed"));
}
