//! `sledger import`

pub mod follow;
mod intake;

use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};
pub use intake::Intake;
use sledger_agent::say;
use sledger_import::live::Follower;
use sledger_import::sacct::Sacct;
use sledger_model::{Seconds, Timestamp};

use crate::location::Location;
use crate::source::{Source, Sources};

const DEFAULT_REACH: Seconds = Seconds(30 * 86_400);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// Ask Slurm's sacct, a day at a time
    #[arg(long, conflicts_with_all = ["sources", "slurmdbd_conf"])]
    sacct: bool,
    /// With --sacct: start here [default: 30 days ago]
    #[arg(short = 'S', long, value_name = "TIME", requires = "sacct")]
    starttime: Option<String>,
    /// With --sacct: end here [default: now]
    #[arg(short = 'E', long, value_name = "TIME", requires = "sacct", conflicts_with = "follow")]
    endtime: Option<String>,
    /// Keep the ledger current, until stopped
    #[arg(short, long)]
    follow: bool,
}

impl Arguments {
    pub fn import(self, location: &Location) -> Result<()> {
        if self.sacct {
            return self.ask_sacct(location);
        }
        let (mut sources, options) = (self.sources.list()?, self.sources.options()?);
        ensure!(!sources.is_empty(), "name a file or a database to import, or give --sacct or --slurmdbd-conf");
        if self.follow {
            let (Some(Source::Database(address)), true) = (sources.pop(), sources.is_empty()) else {
                bail!("--follow needs one database, or --sacct")
            };
            let name = address.to_string();
            let (follower, mut ledger) =
                (Follower::connected(*address).with_context(|| format!("cannot follow {name}"))?, location.open()?);
            follow::database(follower, &name, &Default::default(), &mut |mut batch| ledger.store(&mut batch));
        }
        let mut ledger = location.open()?;
        for source in &sources {
            let name = source.name();
            let history = source.read(&options).with_context(|| format!("nothing was imported from {name}"))?;
            let mut intake = Intake::new(name);
            intake.store_much(history, &mut ledger)?;
            report(&intake, &mut ledger)?;
        }
        Ok(())
    }

    fn ask_sacct(&self, location: &Location) -> Result<()> {
        let clock = crate::site::true_clock();
        let time = |text: &Option<String>| text.as_deref().map(|text| clock.parse(text)).transpose();
        let start = time(&self.starttime)?.unwrap_or(Timestamp(clock.now.0 - DEFAULT_REACH.0 as i64));
        let end = time(&self.endtime)?.unwrap_or(clock.now + Seconds(1)).min(clock.now + Seconds(1));
        ensure!(start < end, "the start time is not before the end time");
        let (sacct, mut ledger) = (Sacct::find(self.sources.cluster.clone())?, location.open()?);
        let mut intake = Intake::new("sacct".to_owned());
        follow::walk(&sacct, start, end, &mut intake, &mut ledger)?;
        report(&intake, &mut ledger)?;
        if self.follow { follow::sacct(&sacct, end, ledger) } else { Ok(()) }
    }
}

fn report(intake: &Intake, ledger: &mut crate::store::Store) -> Result<()> {
    ledger.store(&mut intake.receipts().collect())?;
    writeln!(io::stdout(), "{}", intake.summary())?;
    intake.remarks().for_each(say);
    Ok(())
}
