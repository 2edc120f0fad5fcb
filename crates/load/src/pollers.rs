//! Workflow managers, each of which asks after its jobs again as soon as it has the answer.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::jobs::scrambled;
use crate::server::{Server, output};
use crate::timings::Timings;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pollers: u32,
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// sacct's arguments
    #[arg(last = true, required = true)]
    words: Vec<String>,
}

impl Arguments {
    /// Every answer must be the same as the first. Returns how many commands failed.
    fn poll(&self, mut commands: Vec<Command>) -> Result<usize> {
        commands.iter_mut().for_each(|command| _ = command.args(&self.words));
        let expected = output(&mut commands[0])?;
        ensure!(!expected.is_empty(), "no job fits");
        let (began, failures) = (Instant::now(), AtomicUsize::new(0));
        let poll = |mut command: Command| {
            let mut timings = Timings::default();
            while began.elapsed() < Duration::from_secs(self.seconds) {
                match timings.time(&mut command) {
                    Ok(answer) => ensure!(answer == expected, "an answer was not as the first"),
                    Err(_) => drop(failures.fetch_add(1, Ordering::Relaxed)),
                }
            }
            Ok(timings.0)
        };
        let each: Result<Vec<_>> = thread::scope(|scope| {
            let threads: Vec<_> = commands.into_iter().map(|command| scope.spawn(|| poll(command))).collect();
            threads.into_iter().map(|thread| thread.join().expect("a panic ends the program")).collect()
        });
        let timings = Timings(each?.concat());
        let rate = timings.0.len() as f64 / began.elapsed().as_secs_f64();
        let (lines, digest) = (expected.lines().count(), scrambled(&expected, 1 << 32));
        println!("| Answers of {lines} lines, with the digest {digest:08x} | {rate:.1} a second: {timings} |");
        Ok(failures.into_inner())
    }

    pub fn run(self, server: &Server) -> Result<()> {
        let own = |poller| {
            let token = server.commands.token(&format!("poller{poller}"), "operator")?;
            Ok(server.commands.over_https(&token, "sacct"))
        };
        let failures = self.poll((0..self.pollers).map(own).collect::<Result<_>>()?)?;
        ensure!(failures == 0, "{failures} commands failed");
        Ok(())
    }

    /// slurmdbd lets callers time out when it is behind.
    pub fn run_slurms(self, sacct: &Path) -> Result<()> {
        let failures = self.poll((0..self.pollers).map(|_| Command::new(sacct)).collect())?;
        println!("| Commands that failed | {failures} |");
        Ok(())
    }
}
