//! `sledger copy`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use sledger_ledger::{Address, Ledger};
use sledger_report::count;

use crate::location::Location;

const ROWS_BETWEEN_UPDATES: u64 = 1000;

#[derive(clap::Args)]
#[command(
    after_help = "It copies all or nothing, as of one moment, and reads every table back to check it. What is stored in FROM later is not copied, so stop its servers first."
)]
pub struct Arguments {
    /// A ledger's file, or a postgres:// URL
    from: PathBuf,
    /// The same. It is made if it does not exist, and must hold no records
    to: PathBuf,
}

impl Arguments {
    pub fn copy(self) -> Result<()> {
        let to = Address::parse(&self.to)?;
        let mut source = Location { file: Some(self.from), server: None }.open_existing()?;
        let bar = crate::source::progress(None, "copying {human_pos} rows");
        let progress = |rows: u64| {
            if rows.is_multiple_of(ROWS_BETWEEN_UPDATES) {
                bar.set_position(rows);
            }
        };
        let mut copy = || {
            let mut target = Ledger::at(&to)?;
            ensure!(target.path() != source.path(), "it is the ledger that was to be copied");
            Ok(source.copy_into(&mut target, &progress)?)
        };
        let copied = copy().with_context(|| format!("nothing was copied to {to}"))?;
        drop(bar);
        let (jobs, rows) = (count(copied.jobs, "job"), count(copied.rows, "row"));
        Ok(writeln!(io::stdout(), "{to}: {jobs} in {rows}, copied and verified")?)
    }
}
