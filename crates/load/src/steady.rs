//! A cluster at work. Each node has one job that has run for a day, and one that is soon followed by the next.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sledger_model::{Seconds, Stage, Timestamp};
use tokio::task::JoinSet;

use crate::jobs::{Job, now, scrambled, sealed};
use crate::link::Link;
use crate::server::{Commands, Server};
use crate::timings::Timings;

/// Nodes connect in the first half of it, and nothing is counted.
const WARM_UP: Duration = Duration::from_secs(20);
const TIME_TO_FINISH: Duration = Duration::from_secs(30);
const BETWEEN_QUERIES: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    nodes: u32,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    jobs_a_second: u32,
    #[arg(long, default_value_t = 90, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
}

/// What runs when, which the nodes and Slurm each work out for themselves.
#[derive(Clone, Copy)]
struct Plan {
    nodes: u32,
    /// Of a short job.
    life: Seconds,
    origin: Timestamp,
    began: Instant,
    counted_from: Instant,
    end: Instant,
}

#[derive(Default)]
struct Tally {
    shipments: Timings,
    stored_reports: usize,
    failures: usize,
    finished_jobs: usize,
}

/// After how long a job's series is next sent, as the agent has it.
fn next_series(sent: Seconds) -> Seconds {
    sent + Seconds((sent.0 / 2).clamp(10, 600))
}

/// A thread that does not get the nodes' sockets. Each command would otherwise begin by closing thousands of them.
#[expect(unsafe_code)]
fn apart<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> thread::JoinHandle<Result<T>> {
    thread::spawn(|| {
        // SAFETY: The work uses only descriptors that it opens itself, and hands none to another thread.
        unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::FILES) }?;
        work()
    })
}

impl Plan {
    fn long_job(&self, node: u32) -> Job {
        let age = 86_400 + scrambled(node, 600) as i64;
        Job { id: 1 + node, node, start: Timestamp(self.origin.0 - age), tasks: 1 }
    }

    /// One ends, and the next begins, at this far into each round.
    fn turn_of(&self, node: u32) -> Duration {
        Duration::from_secs(self.life.0).mul_f64(f64::from(node) / f64::from(self.nodes))
    }

    fn short_job(&self, node: u32, round: u32) -> Job {
        let start = self.origin.0 + (i64::from(round) - 1) * self.life.0 as i64 + self.turn_of(node).as_secs() as i64;
        Job { id: 1 + (round + 1) * self.nodes + node, node, start: Timestamp(start), tasks: 1 }
    }

    fn end_of(&self, node: u32, round: u32) -> Instant {
        self.began + Duration::from_secs(self.life.0) * round + self.turn_of(node)
    }

    /// The node and the round of each job that ends before the run does, in their order.
    fn endings(self) -> impl Iterator<Item = (u32, u32)> {
        let all = (0..).flat_map(move |round| (0..self.nodes).map(move |node| (node, round)));
        all.take_while(move |(node, round)| self.end_of(*node, *round) < self.end)
    }

    async fn play_node(self, node: u32, mut link: Link, tally: Arc<Mutex<Tally>>) {
        let (mut round, mut due) = (0, self.began + (WARM_UP / 2).mul_f64(scrambled(node, 1000) as f64 / 1000.0));
        let first_after =
            |age| std::iter::successors(Some(Seconds(0)), |sent| Some(next_series(*sent))).find(|due| *due > age);
        let mut series_due =
            [self.long_job(node), self.short_job(node, 0)].map(|job| first_after(self.origin.since(job.start)));
        while due.min(self.end_of(node, round)) < self.end {
            tokio::time::sleep_until(due.min(self.end_of(node, round)).into()).await;
            let (mut lasting, began, time) = (Vec::new(), Instant::now(), now().time);
            let has_ended = self.end_of(node, round) <= began.min(self.end - Duration::from_nanos(1));
            if has_ended {
                lasting.push(sealed(self.short_job(node, round).usual_reports(self.life, Stage::Final, true)));
                (round, series_due[1]) = (round + 1, first_after(Seconds(0)));
            }
            let jobs = [self.long_job(node), self.short_job(node, round)].map(|job| (job, time.since(job.start)));
            for ((job, age), due) in jobs.iter().zip(&mut series_due).filter(|((_, age), due)| Some(*age) >= **due) {
                lasting.push(sealed(job.usual_reports(*age, Stage::Running, true)));
                *due = first_after(*age);
            }
            let live = sealed(jobs.iter().flat_map(|(job, age)| job.usual_reports(*age, Stage::Running, false)));
            let reports = lasting.len() * crate::jobs::USUAL_PARTS.len();
            due = began + Duration::from_secs(link.ship(lasting, Some(live)).await.live_interval.0);
            let mut tally = tally.lock().expect("a panic ends the program");
            tally.finished_jobs += usize::from(has_ended);
            tally.failures += std::mem::take(&mut link.failures);
            if began >= self.counted_from {
                tally.shipments.0.push(began.elapsed());
                tally.stored_reports += reports;
            }
        }
    }

    /// Each second, tells the server of the jobs that have ended and begun.
    fn play_slurm(self, commands: &Commands) -> Result<()> {
        let mut endings = self.endings().peekable();
        while endings.peek().is_some() {
            thread::sleep(Duration::from_secs(1));
            let ended =
                std::iter::from_fn(|| endings.next_if(|(node, round)| self.end_of(*node, *round) <= Instant::now()));
            let lines = |(node, round)| {
                let [ended, next] = [round, round + 1].map(|round| self.short_job(node, round));
                ended.listed_as(ended.id, Some(next.start)) + &next.listed_as(next.id, None)
            };
            Some(ended.map(lines).collect::<String>())
                .filter(|lines| !lines.is_empty())
                .map_or(Ok(()), |lines| commands.import(&lines))?;
        }
        Ok(())
    }

    /// Asks for jobs that run and jobs that have ended.
    fn play_user(self, commands: &Commands) -> Result<Timings> {
        let (token, mut timings) = (commands.token("asker", "operator")?, Timings::default());
        thread::sleep(self.counted_from.saturating_duration_since(Instant::now()));
        while Instant::now() < self.end {
            let id = 1 + scrambled(timings.0.len(), 2 * u64::from(self.nodes));
            let listing = timings.time(&mut commands.over_https(&token, &format!("sacct -j {id}")))?;
            ensure!(listing.lines().count() == 5, "job {id} is listed wrongly:\n{listing}");
            thread::sleep(BETWEEN_QUERIES);
        }
        Ok(timings)
    }
}

impl Arguments {
    pub async fn run(self, server: &Server) -> Result<()> {
        let plan = |origin, began: Instant| Plan {
            nodes: self.nodes,
            life: Seconds((self.nodes / self.jobs_a_second).max(1).into()),
            origin,
            began,
            counted_from: began + WARM_UP,
            end: began + WARM_UP + Duration::from_secs(self.seconds),
        };
        crate::jobs::prepare_series();
        let draft = plan(now().time, Instant::now());
        let first = (0..self.nodes).flat_map(|node| [draft.long_job(node), draft.short_job(node, 0)]);
        server.commands.import(&first.map(|job| job.listed_as(job.id, None)).collect::<String>())?;
        let (plan, tally, mut nodes) =
            (plan(draft.origin, Instant::now()), Arc::<Mutex<Tally>>::default(), JoinSet::new());
        for node in 0..self.nodes {
            nodes.spawn(plan.play_node(node, Link::new(&server.route, node), Arc::clone(&tally)));
        }
        let [for_slurm, for_user] = [(); 2].map(|()| server.commands.clone());
        let slurm = apart(move || plan.play_slurm(&for_slurm));
        let user = apart(move || plan.play_user(&for_user));
        // Real nodes take no core from the server. On Linux this holds for the one thread, which plays them all.
        rustix::process::setpriority_process(None, 19)?;
        tokio::time::sleep_until(plan.counted_from.into()).await;
        server.metered(tokio::time::sleep_until(plan.end.into())).await?;
        let kept_up = tokio::time::timeout(TIME_TO_FINISH, nodes.join_all()).await.is_ok();
        let tally = std::mem::take(&mut *tally.lock().expect("a panic ends the program"));
        let rate = |count: usize| count as u64 / self.seconds;
        println!("| Shipments | {} a second: {} |", rate(tally.shipments.0.len()), tally.shipments);
        println!("| Reports stored, with series | {} a second |", rate(tally.stored_reports));
        println!("| Attempts that failed | {} |", tally.failures);
        println!("| `sacct -j` | {} |", user.join().expect("a panic ends the program")?);
        slurm.join().expect("a panic ends the program")?;
        let (measured, planned) = (server.commands.count_measured()?, plan.endings().count());
        println!(
            "| Finished jobs | {planned}, of which {} acknowledged and {measured} in the ledger |",
            tally.finished_jobs
        );
        ensure!(kept_up && measured == planned, "the server lost jobs, or fell behind");
        Ok(())
    }
}
