//! Single jobs that are as large as jobs get.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sledger_model::{NodeReport, Seconds, Stage, StepId, Timestamp};

use crate::jobs::{Job, name_of, now, sealed};
use crate::link::Link;
use crate::server::Server;
use crate::timings::Timings;

const TASKS_A_NODE: u32 = 32;
/// As an agent has them.
const REPORTS_A_PARCEL: usize = 64;
const PARCELS_A_SHIPMENT: usize = 8;
const PATIENCE: Duration = Duration::from_secs(600);

const WIDE: u32 = 1;
const LONG: u32 = 2;
const ARRAY: u32 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// Of a job with 32 tasks on each, whose series are full
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(2..=1_000_000))]
    nodes: u32,
    /// Of a job on one node
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Of an array
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..=4_000_000))]
    tasks: u32,
}

async fn store(server: &Server, what: &str, lines: String, reports: impl Iterator<Item = NodeReport>) -> Result<()> {
    let (began, mut link, mut reports) = (Instant::now(), Link::new(&server.route, 0), reports.peekable());
    server.commands.import(&lines)?;
    while reports.peek().is_some() {
        let parcels = (0..PARCELS_A_SHIPMENT).map(|_| sealed(reports.by_ref().take(REPORTS_A_PARCEL))).collect();
        let deadline = (began + PATIENCE).into();
        tokio::time::timeout_at(deadline, link.ship(parcels, None)).await.context("the server has not stored it")?;
    }
    println!("| {what} | stored in {:.1} s |", began.elapsed().as_secs_f64());
    Ok(())
}

impl Arguments {
    async fn store(&self, server: &Server) -> Result<()> {
        let (end, life) = (now().time, Seconds(1000));
        let job = |id, node, tasks| Job { id, node, start: Timestamp(end.0 - life.0 as i64), tasks };
        let last = |job: Job, step, life| job.report(step, life, Stage::Final, true);

        let steps =
            [(StepId::Batch, 1), (StepId::Extern, self.nodes), (StepId::Numbered(0), self.nodes * TASKS_A_NODE)];
        let lines = job(WIDE, 0, 0).listed(&WIDE.to_string(), &format!("n[0-{}]", self.nodes - 1), &steps, Some(end));
        let parts = [None, Some(StepId::Extern), Some(StepId::Numbered(0))];
        let reports =
            (0..self.nodes).flat_map(|node| parts.map(|part| last(job(WIDE, node, TASKS_A_NODE), part, life)));
        let script = last(job(WIDE, 0, 1), Some(StepId::Batch), life);
        store(server, &format!("{} nodes", self.nodes), lines, reports.chain([script])).await?;

        let (long, numbered) = (job(LONG, 0, 1), (0..self.steps).map(StepId::Numbered));
        let steps: Vec<_> =
            [StepId::Batch, StepId::Extern].into_iter().chain(numbered.clone()).map(|step| (step, 1)).collect();
        let reports = numbered.map(|step| last(long, Some(step), Seconds(10))).chain(long.usual_reports(
            life,
            Stage::Final,
            true,
        ));
        store(
            server,
            &format!("{} steps", self.steps),
            long.listed(&LONG.to_string(), &name_of(0), &steps, Some(end)),
            reports,
        )
        .await?;

        let tasks = (0..self.tasks).map(|task| (task, job(ARRAY + task, task % self.nodes, 1)));
        let lines = tasks.clone().map(|(task, job)| job.listed_as(format_args!("{ARRAY}_{task}"), Some(end))).collect();
        let reports = tasks.flat_map(|(_, job)| job.usual_reports(Seconds(30), Stage::Final, true));
        store(server, &format!("{} tasks", self.tasks), lines, reports).await
    }

    pub async fn run(self, server: &Server) -> Result<()> {
        self.store(server).await?;
        let token = server.commands.token("asker", "operator")?;
        let jobs = [("nodes", WIDE, 4), ("steps", LONG, self.steps + 3), ("tasks", ARRAY, 3 * self.tasks)];
        for (what, id, rows) in jobs {
            for words in ["sacct -n -j", "sacct -n -o JobID,TotalCPU,MaxRSS,AveCPU -j", "seff", "job"] {
                let mut timings = Timings::default();
                for _ in 0..3 {
                    let shown = timings.time(&mut server.commands.over_https(&token, &format!("{words} {id}")))?;
                    ensure!(!words.starts_with("sacct") || shown.lines().count() == rows as usize, "rows are missing");
                }
                println!("| Many {what}: `{words}` | {:.2} s |", timings.percentile(50).unwrap_or(f64::NAN) / 1e3);
            }
        }
        let (measured, jobs) = (server.commands.count_measured()?, self.tasks as usize + 2);
        ensure!(measured == jobs, "only {measured} of {jobs} jobs have their measurements");
        Ok(())
    }
}
