//! `sledger import`

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{channel, sync_channel};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use sledger_agent::say;
use sledger_import::{History, dump};
use sledger_ledger::{Batch, Ledger, Tally};
use sledger_model::Item;
use sledger_report::printable;

use crate::store::Location;

/// Between transactions, for any other writer to get its turn.
const PAUSE: Duration = Duration::from_millis(3);

const REJECTED_ROWS_NAMED: u64 = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// What mysqldump or mariadb-dump wrote, or - for standard input
    file: PathBuf,
}

#[derive(Default)]
struct Counts {
    jobs: Tally,
    steps: usize,
    rejected: u64,
}

impl Arguments {
    pub fn import(self, location: &Location) -> Result<()> {
        let mut ledger = location.open()?;
        let name = self.file.display().to_string();
        let read = || match self.file == Path::new("-") {
            true => dump::read(io::stdin(), "standard input"),
            false => dump::read(File::open(&self.file)?, &name),
        };
        let history = read().with_context(|| format!("nothing was imported from {name}"))?;
        let clusters: Vec<_> = history.clusters().map(|(name, _)| printable(name).into_owned()).collect();
        let Counts { jobs: Tally { new, updated, unchanged }, steps, rejected } = store(history, &mut ledger)?;
        let all = new + updated + unchanged;
        writeln!(
            io::stdout(),
            "{}: {all} jobs with {steps} steps; {new} new, {updated} updated, {unchanged} unchanged",
            clusters.join(", ")
        )?;
        if rejected > 0 {
            say(format_args!("rows that could not be used: {rejected}, kept in the ledger's table \"rejected\""));
        }
        Ok(())
    }
}

/// One thread puts jobs together while this one stores them.
fn store(history: History, ledger: &mut Ledger) -> Result<Counts> {
    let (sender, batches) = sync_channel(1);
    // Memory is freed fastest by the thread that took it.
    let (giver, returned) = channel();
    let producer = std::thread::spawn(move || -> Result<Counts> {
        let (mut batch, mut counts) = (Batch::default(), Counts::default());
        history.each_item(|item| {
            counts.note(&item);
            batch.push(item);
            if batch.is_full() {
                sender.send(std::mem::take(&mut batch))?;
                returned.try_iter().for_each(drop::<Batch>);
            }
            anyhow::Ok(())
        })?;
        sender.send(batch)?;
        Ok(counts)
    });
    let mut jobs = Tally::default();
    for (number, mut batch) in batches.into_iter().enumerate() {
        if number > 0 {
            std::thread::sleep(PAUSE);
        }
        jobs += ledger.store(&mut batch).context("the import stopped part way; running it again will finish it")?;
        let _ = giver.send(batch);
    }
    Ok(Counts { jobs, ..producer.join().map_err(|_| anyhow!("the import crashed"))?? })
}

impl Counts {
    fn note(&mut self, item: &Item) {
        match item {
            Item::Job(record) => self.steps += record.steps.len(),
            Item::Site(_) => {}
            Item::Rejected(row) => {
                self.rejected += 1;
                if self.rejected <= REJECTED_ROWS_NAMED {
                    say(printable(&format!("{}: {}", row.place, row.cause)));
                }
            }
        }
    }
}
