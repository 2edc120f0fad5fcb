//! `sledger link`

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sledger_ledger::Address;

use crate::location::Location;

pub const DROP_INS: [&str; 4] = ["sacct", "sstat", "sreport", "seff"];

/// Beside the links, a link to the ledger that they read. Its target may be a URL.
const LEDGER: &str = ".sledger.db";

#[derive(clap::Args)]
#[command(
    after_help = "With --db or SLEDGER_DB, the links read that ledger unless their user sets SLEDGER_DB. A URL's password is left out: each user needs their own, in ~/.pgpass."
)]
pub struct Arguments {
    /// Made if it does not exist. Put it on PATH ahead of Slurm's commands
    folder: PathBuf,
}

impl Arguments {
    pub fn link(self, location: &Location) -> Result<()> {
        let program = std::env::current_exe()?;
        let mut links = DROP_INS.map(|name| (self.folder.join(name), program.clone())).to_vec();
        for (link, _) in links.iter().filter(|(link, _)| link.symlink_metadata().is_ok()) {
            let is_ours = link.read_link().is_ok_and(|target| target.file_name() == program.file_name());
            ensure!(is_ours, "{} exists and is not a link to sledger, so nothing was changed", link.display());
        }
        if location.file.is_some() {
            let ledger = match location.address()? {
                Address::File(path) => std::path::absolute(path)?,
                url => url.to_string().into(),
            };
            links.push((self.folder.join(LEDGER), ledger));
        }
        std::fs::create_dir_all(&self.folder).with_context(|| format!("cannot make {}", self.folder.display()))?;
        for (link, target) in links {
            // By renaming, so that a script that runs just then finds one or the other.
            let new = self.folder.join(format!(".sledger-{}", std::process::id()));
            let made = std::os::unix::fs::symlink(&target, &new).and_then(|()| std::fs::rename(&new, &link));
            made.with_context(|| format!("cannot make {}", link.display()))?;
            writeln!(std::io::stdout(), "{} -> {}", link.display(), target.display())?;
        }
        Ok(())
    }
}

/// The ledger of the link that this program was started through.
pub fn ledger() -> Option<PathBuf> {
    let link = Path::new(std::ffi::OsStr::from_bytes(rustix::param::linux_execfn().to_bytes()));
    link.with_file_name(LEDGER).read_link().ok()
}
