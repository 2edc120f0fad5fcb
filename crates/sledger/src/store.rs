//! Finding the ledger, and bringing into it what `run` has left beside it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use sledger_agent::say;
use sledger_agent::spool::Spool;
use sledger_ledger::Ledger;
use sledger_model::{Item, JobId, Query, User};

const RECORDS_A_TRANSACTION: usize = 1000;

/// None for the default.
pub struct Location(pub Option<PathBuf>);

impl Location {
    fn path(&self) -> Result<PathBuf> {
        let default = || Some(dirs::data_dir()?.join("sledger/ledger.db"));
        self.0.clone().or_else(default).context("there is no home folder to keep the ledger in: name a file with --db")
    }

    fn with_path<T>(&self, work: impl FnOnce(&std::path::Path) -> Result<T>) -> Result<T> {
        let path = self.path()?;
        work(&path).with_context(|| format!("cannot use the ledger {}", path.display()))
    }

    /// With the jobs that `run` has recorded since it was last opened.
    pub fn open(&self) -> Result<Ledger> {
        let mut ledger = self.with_path(|path| Ok(Ledger::open(path)?))?;
        let spool = Spool::of_ledger(ledger.path());
        if let Err(error) = fold_in(&spool, &mut ledger) {
            say(format_args!(
                "the latest jobs of sledger run, in {}, are left out: {error:#}",
                spool.folder().display()
            ));
        }
        Ok(ledger)
    }

    /// Where to record `count` jobs, and the first of their ids.
    pub fn reserve(&self, count: u32) -> Result<(Spool, JobId)> {
        self.with_path(|path| {
            let path = Ledger::prepare(path)?;
            let spool = Spool::of_ledger(&path);
            // A ledger may have been moved without its spool.
            let first_ever = || {
                let query = Query { clusters: vec![sledger_agent::run::CLUSTER.into()], ..Query::default() };
                let latest = Ledger::open(&path).and_then(|mut ledger| ledger.latest(&query)).ok().flatten();
                JobId(latest.map_or(1, |record| record.job.id.0.saturating_add(1)))
            };
            let id = spool.reserve_ids(count, first_ever)?;
            Ok((spool, id))
        })
    }
}

fn fold_in(spool: &Spool, ledger: &mut Ledger) -> Result<()> {
    for files in spool.files()?.chunks(RECORDS_A_TRANSACTION) {
        let read = |file: &PathBuf| {
            Spool::read(file).inspect_err(|error| say(format_args!("cannot read {}: {error}", file.display()))).ok()?
        };
        let (records, spent): (Vec<_>, Vec<_>) =
            files.iter().filter_map(read).map(|each| (Item::Job(Box::new(each.record)), each.spent)).unzip();
        ledger.store(&mut records.into_iter().collect())?;
        for file in spent.into_iter().flatten() {
            // Another reader may have been quicker. One that stays is stored again, which changes nothing.
            let _ = std::fs::remove_file(file);
        }
    }
    Ok(())
}

pub fn this_user() -> User {
    let uid = rustix::process::getuid().as_raw();
    User { name: sledger_report::people::user_name(uid), uid: Some(uid) }
}
