//! The server has been away, and every node comes back at the same moment.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sledger_model::{Seconds, Stage, Timestamp};
use tokio::task::JoinSet;

use crate::jobs::{Job, now, sealed};
use crate::link::Link;
use crate::server::Server;

/// An agent ships 1 MiB at once, and each file takes a block of it.
const PARCELS_A_SHIPMENT: usize = 256;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    nodes: u32,
    /// That ended on each node in the hour. The default comes to 100 a second
    #[arg(long, default_value_t = 36, value_parser = clap::value_parser!(u32).range(1..=3600))]
    jobs: u32,
    /// Give up after so many
    #[arg(long, default_value_t = 600)]
    seconds: u64,
}

impl Arguments {
    pub async fn run(self, server: &Server) -> Result<()> {
        let (life, origin) = (Seconds(3600 / u64::from(self.jobs)), Timestamp(now().time.0 - 3600));
        let job =
            |node, round| Job { id: 1 + round * self.nodes + node, node, start: origin + life.times(round), tasks: 1 };
        for round in 0..self.jobs {
            let jobs = (0..self.nodes).map(|node| job(node, round));
            server
                .commands
                .import(&jobs.map(|job| job.listed_as(job.id, Some(job.start + life))).collect::<String>())?;
        }
        let spool =
            |node| (0..self.jobs).map(move |round| sealed(job(node, round).usual_reports(life, Stage::Final, true)));
        let spools: Vec<Vec<_>> = (0..self.nodes).map(|node| spool(node).collect()).collect();
        let (jobs, size) = (spools.iter().flatten().count(), spools.iter().flatten().map(|parcel| parcel.len()));
        println!("| Backlog | {jobs} jobs, in {} MB |", size.sum::<usize>() / 1_000_000);

        let mut nodes = JoinSet::new();
        for (node, mut spool) in (0..).zip(spools) {
            let mut link = Link::new(&server.route, node);
            nodes.spawn(async move {
                while !spool.is_empty() {
                    link.ship(spool.drain(..spool.len().min(PARCELS_A_SHIPMENT)).collect(), None).await;
                }
                link.failures
            });
        }
        let began = Instant::now();
        let drained = server.metered(tokio::time::timeout(Duration::from_secs(self.seconds), nodes.join_all())).await?;
        let (seconds, failures) = (began.elapsed().as_secs_f64(), drained.context("it has not drained")?);
        println!("| Drained | in {seconds:.1} s, {:.0} jobs a second |", jobs as f64 / seconds);
        println!("| Attempts that were put off | {} |", failures.iter().sum::<usize>());
        let measured = server.commands.count_measured()?;
        println!("| Jobs in the ledger | {measured} |");
        ensure!(measured == jobs, "the server lost jobs");
        Ok(())
    }
}
