//! `sledger backup`

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sledger_ledger::{Address, Ledger};
use sledger_protocol::route;

use crate::location::Location;

#[derive(clap::Args)]
#[command(after_help = "The copy is a ledger: --db reads it, and a server can be started on it.")]
pub struct Arguments {
    /// It is written whole or not at all, and only its owner may read it
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(short, long)]
    force: bool,
}

impl Arguments {
    pub fn copy(self, location: &Location) -> Result<()> {
        ensure!(Address::parse(&self.file)?.is_file(), "a backup is a file: sledger copy writes to PostgreSQL");
        let (target, name) = (std::path::absolute(&self.file)?, self.file.display());
        ensure!(self.force || !target.exists(), "{name} exists: --force replaces it");
        let is_in_use =
            target.with_file_name(format!("{}-wal", target.file_name().unwrap_or_default().display())).exists();
        let is_the_source =
            location.address().and_then(|source| Ok(source.path().canonicalize()? == target.canonicalize()?));
        ensure!(!is_in_use && !is_the_source.unwrap_or(false), "{name} is a ledger in use");
        let folder = target.parent().unwrap_or(Path::new("/"));
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            match location.client()? {
                Some(mut client) => drop(io::copy(&mut client.get(route::BACKUP)?, &mut draft)?),
                None => location.open_existing()?.copy_to(draft.path())?,
            }
            draft.as_file().sync_all()?;
            ensure!(Ledger::is_ledger(draft.path()), "what the server sent is not a ledger");
            draft.persist(&target)?;
            anyhow::Ok(File::open(folder)?.sync_all()?)
        };
        write().with_context(|| format!("no backup was written to {name}"))?;
        Ok(writeln!(io::stdout(), "{name}: {} bytes", target.metadata()?.len())?)
    }
}
