//! Plays a cluster's agents and users against a server that it starts itself, on loopback. docs/sizing.md has figures.

mod backlog;
mod jobs;
mod large;
mod link;
mod pollers;
mod server;
mod steady;
mod timings;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Measure a sledger server under a made-up cluster's load. It exits with 1 if anything that was sent is lost
#[derive(Parser)]
struct Cli {
    /// The binary to measure
    program: PathBuf,
    #[command(subcommand)]
    scenario: Scenario,
}

#[derive(Subcommand)]
enum Scenario {
    /// Nodes with four steps each report and finish jobs, while sacct asks for single jobs
    Steady(steady::Arguments),
    /// All nodes come back at once, each with a backlog
    Backlog(backlog::Arguments),
    /// Time the commands on a job of many nodes, one of many steps, and a large array
    Large(large::Arguments),
    /// Many users repeat one sacct command
    Pollers {
        /// It is copied
        ledger: PathBuf,
        #[command(flatten)]
        arguments: pollers::Arguments,
    },
    /// The same with no server, where the program is Slurm's sacct. Only for a cluster that is kept for tests
    SlurmPollers(pollers::Arguments),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Cli { program, scenario } = Cli::parse();
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    let server = || server::Server::start(&program, None);
    match scenario {
        Scenario::Steady(arguments) => arguments.run(&server()?).await,
        Scenario::Backlog(arguments) => arguments.run(&server()?).await,
        Scenario::Large(arguments) => arguments.run(&server()?).await,
        Scenario::Pollers { ledger, arguments } => arguments.run(&server::Server::start(&program, Some(&ledger))?),
        Scenario::SlurmPollers(arguments) => arguments.run_slurms(&program),
    }
}
