//! Finding the ledger or the server, and bringing into it what `run` has left beside it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use sledger_agent::say;
use sledger_agent::spool::Spool;
use sledger_ledger::Ledger;
use sledger_model::{Item, JobId, Query};
use sledger_protocol::Client;

use crate::settings::Settings;
use crate::store::Store;

const RECORDS_A_TRANSACTION: usize = 1000;

/// A backup begins to arrive only when the server has made its copy.
const PATIENCE: Duration = Duration::from_secs(3600);

/// As the command line and the environment have it. With neither part, the settings may name a server.
pub struct Location {
    pub file: Option<PathBuf>,
    pub server: Option<String>,
}

impl Location {
    /// Options come before variables, those before a link's ledger, and of two alike a file before a server.
    pub fn new(db: Option<OsString>, server: Option<String>, of_link: Option<PathBuf>) -> Self {
        let named = |path: Option<OsString>| path.filter(|path| !path.is_empty()).map(PathBuf::from);
        let (option, variable) = (named(db), named(std::env::var_os("SLEDGER_DB")));
        let server = server.filter(|server| !server.is_empty());
        let server = server
            .or_else(|| crate::site::variable("SLEDGER_SERVER").filter(|_| option.is_none() && variable.is_none()));
        Self { file: option.or(variable).or(of_link.filter(|_| server.is_none())), server }
    }

    pub fn path(&self) -> Result<PathBuf> {
        let default = || Some(dirs::data_dir()?.join("sledger/ledger.db"));
        self.file
            .clone()
            .or_else(default)
            .context("there is no home folder to keep the ledger in: name a file with --db")
    }

    pub fn client(&self) -> Result<Option<Client>> {
        if self.file.is_some() && self.server.is_none() {
            return Ok(None);
        }
        <Settings>::load(None)?.client.connect(self.server.as_deref(), None, PATIENCE)
    }

    pub fn open(&self) -> Result<Store> {
        self.open_with_news(false)
    }

    /// With `news`, the jobs of `run` that are going on are first asked for their latest figures.
    pub fn open_with_news(&self, news: bool) -> Result<Store> {
        let Some(client) = self.client()? else { return Ok(Store::File(self.open_file(news)?)) };
        let own = self.path().is_ok_and(|path| path.exists()).then(|| self.open_file(news)).transpose()?;
        Ok(Store::served(client, own))
    }

    fn with_path<T>(&self, work: impl FnOnce(&std::path::Path) -> Result<T>) -> Result<T> {
        let path = self.path()?;
        work(&path).with_context(|| format!("cannot use the ledger {}", path.display()))
    }

    /// With the jobs that `run` has recorded since it was last opened.
    pub fn open_file(&self, news: bool) -> Result<Ledger> {
        let mut ledger = self.with_path(|path| Ok(Ledger::open(path)?))?;
        fold_in(&mut ledger, news);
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

pub fn fold_in(ledger: &mut Ledger, news: bool) {
    let spool = Spool::of_ledger(ledger.path());
    if news {
        spool.ask_for_news();
    }
    if let Err(error) = store_all(&spool, ledger) {
        say(format_args!("the latest jobs of sledger run, in {}, are left out: {error:#}", spool.folder().display()));
    }
}

fn store_all(spool: &Spool, ledger: &mut Ledger) -> Result<()> {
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
