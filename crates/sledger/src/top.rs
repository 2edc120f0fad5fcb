//! `sledger top`

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use sledger_model::Query;
use sledger_model::hostlist::Hosts;
use sledger_report::top::{Order, Running, screen};
use sledger_report::{History, View, people, prepare};
use sledger_slurm::{job_id, lists};

use crate::location::Location;
use crate::site::{self, Site};

const ORDERS: [(&str, Order); 6] = [
    ("cpu", Order::Cpu),
    ("memory", Order::Memory),
    ("gpu", Order::Gpu),
    ("io", Order::Io),
    ("idle", Order::Idle),
    ("elapsed", Order::Elapsed),
];

const TO_THE_TOP: &str = "\x1b[H";
const CLEAR_REST_OF_LINE: &str = "\x1b[K";
const CLEAR_REST_OF_SCREEN: &str = "\x1b[J";

#[derive(clap::Args)]
#[command(after_help = "On a terminal it goes on until Ctrl-C. Anywhere else it prints once.")]
pub struct Arguments {
    /// These jobs
    #[arg(short, long, value_name = "LIST")]
    jobs: Vec<String>,
    /// These users' jobs [default: all that you may see]
    #[arg(short, long, value_name = "LIST")]
    user: Vec<String>,
    /// Jobs of these accounts
    #[arg(short = 'A', long, value_name = "LIST")]
    account: Vec<String>,
    /// Jobs in these partitions
    #[arg(short = 'r', long, value_name = "LIST")]
    partition: Vec<String>,
    /// Jobs on any of these nodes
    #[arg(short = 'N', long, value_name = "NODES")]
    node: Option<String>,
    /// Jobs on these clusters [default: this machine's, and local]
    #[arg(short = 'M', long, value_name = "LIST")]
    cluster: Vec<String>,
    /// What puts a job first; idle is the CPUs that it holds and does not use
    #[arg(short, long, default_value = "cpu", ignore_case = true, value_parser = PossibleValuesParser::new(ORDERS.map(|(name, _)| name)).map(order))]
    sort: Order,
    /// Seconds between updates
    #[arg(short, long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    delay: u32,
    /// Print once, and every job
    #[arg(short = '1', long)]
    once: bool,
}

fn order(typed: String) -> Order {
    ORDERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(&typed)).map_or(Order::Cpu, |(_, order)| *order)
}

impl Arguments {
    fn running(&self, location: &Location) -> Result<Vec<Running>> {
        let mut ledger = location.open_with_news(true)?;
        let query = Query {
            jobs: lists::split_all(&self.jobs)
                .iter()
                .map(|job| job_id::parse_selector(job))
                .collect::<Result<_, _>>()?,
            users: lists::split_all(&self.user).iter().map(|user| people::user(user)).collect(),
            accounts: lists::split_all(&self.account),
            partitions: lists::split_all(&self.partition),
            hosts: self
                .node
                .as_ref()
                .map(|list| Hosts::parse(list).context("--node is not a list of nodes"))
                .transpose()?,
            clusters: if self.cluster.is_empty() {
                Site::read(&mut ledger)?.default_clusters(View::Repaired)
            } else {
                lists::split_all(&self.cluster)
            },
            ..Query::default()
        };
        let (now, mut jobs) = (site::true_clock().now, Vec::new());
        ledger.each_job(&Running::query(query, now), &mut |mut record| {
            prepare(&mut record, View::Repaired, now);
            jobs.push(Running::of(&record, now));
        })?;
        jobs.sort_by_key(|job| std::cmp::Reverse(job.rank(self.sort)));
        Ok(jobs)
    }

    pub fn show(self, location: &Location) -> Result<()> {
        let mut jobs = self.running(location)?;
        if self.once || !io::stdout().is_terminal() {
            return Ok(io::stdout().write_all(screen(&jobs, None).as_bytes())?);
        }
        let mut trouble = String::new();
        loop {
            let room =
                terminal_size::terminal_size().map(|(width, height)| (usize::from(width.0), usize::from(height.0)));
            let text = (screen(&jobs, room) + &trouble).replace('\n', &format!("{CLEAR_REST_OF_LINE}\n"));
            write!(io::stdout(), "{TO_THE_TOP}{text}{CLEAR_REST_OF_SCREEN}").and_then(|()| io::stdout().flush())?;
            std::thread::sleep(Duration::from_secs(self.delay.into()));
            // A server that restarts is no reason to end.
            (jobs, trouble) = match self.running(location) {
                Ok(jobs) => (jobs, String::new()),
                Err(error) => (Vec::new(), sledger_report::printable(&format!("{error:#}")).into_owned()),
            };
        }
    }
}
