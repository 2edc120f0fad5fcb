//! Finding the ledger or the server, and bringing into it what `run` has left beside it.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sledger_agent::say;
use sledger_agent::spool::Spool;
use sledger_ledger::{Address, Ledger};
use sledger_model::{Item, JobId, Query};
use sledger_protocol::Client;

use crate::settings::Settings;
use crate::store::Store;

const RECORDS_A_TRANSACTION: usize = 1000;

/// A backup begins to arrive only when the server has made its copy.
const PATIENCE: Duration = Duration::from_secs(3600);

/// As the command line and the environment have it. With neither part, the settings may name a server.
pub struct Location {
    /// Or a URL, which may hold a password: show its `Address`.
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

    pub fn address(&self) -> Result<Address> {
        if let Some(name) = &self.file {
            return Ok(Address::parse(name)?);
        }
        let folder =
            dirs::data_dir().context("there is no home folder to keep the ledger in: name a file with --db")?;
        Ok(Address::File(folder.join("sledger/ledger.db")))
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
        let has_own = matches!(self.address(), Ok(Address::File(path)) if path.exists());
        let own = has_own.then(|| self.open_file(news)).transpose()?;
        Ok(Store::served(client, own))
    }

    fn with_address<T>(&self, work: impl FnOnce(&Address) -> Result<T>) -> Result<T> {
        let address = self.address()?;
        work(&address).with_context(|| format!("cannot use the ledger {address}"))
    }

    /// With the jobs that `run` has recorded since it was last opened.
    pub fn open_file(&self, news: bool) -> Result<Ledger> {
        let mut ledger = self.with_address(|address| Ok(Ledger::at(address)?))?;
        fold_in(&mut ledger, news);
        Ok(ledger)
    }

    /// The same, without making one.
    pub fn open_existing(&self) -> Result<Ledger> {
        ensure!(self.with_address(|address| Ok(address.exists()?))?, "there is no ledger at {}", self.address()?);
        self.open_file(false)
    }

    /// Where to record `count` jobs, and the first of their ids.
    pub fn reserve(&self, count: u32) -> Result<(Spool, JobId)> {
        self.with_address(|address| match address {
            Address::File(path) => {
                let path = Ledger::prepare(path)?;
                let spool = Spool::of_ledger(&path);
                // A ledger may have been moved without its spool.
                let first_ever = || Ledger::open(&path).and_then(|mut ledger| next_id(&mut ledger)).unwrap_or(JobId(1));
                let id = spool.reserve_ids(count, first_ever)?;
                Ok((spool, id))
            }
            // Each user of each host has a spool, so the database counts for them all.
            Address::Postgres(_) => {
                let (mut ledger, spool) = (Ledger::at(address)?, Spool::of_ledger(address.path()));
                make_private_folder(spool.folder())?;
                let lowest = next_id(&mut ledger)?;
                Ok((spool, ledger.reserve_ids(count, lowest)?.context("it gave no job id")?))
            }
        })
    }

    /// For `run` to call last. Other hosts and users cannot see the spool of a ledger in PostgreSQL.
    pub fn deliver(&self) {
        let Ok(address @ Address::Postgres(_)) = self.address() else { return };
        let spool = Spool::of_ledger(address.path());
        if spool.files().is_ok_and(|files| !files.is_empty())
            && let Err(error) = self.open_file(false)
        {
            say(format_args!("the record waits in {} for your next command here: {error:#}", spool.folder().display()));
        }
    }

    /// With the ledger's password left out, since `run` records its command line.
    pub fn fit_to_record(&self, words: &[OsString]) -> Vec<OsString> {
        let (Some(given), Ok(shown @ Address::Postgres(_))) = (&self.file, self.address()) else {
            return words.to_vec();
        };
        let fit = |word: &OsString| match word.to_str().zip(given.to_str()) {
            Some((word, given)) if word.strip_prefix("--db=").unwrap_or(word) == given => {
                word.replace(given, &shown.to_string()).into()
            }
            _ => word.clone(),
        };
        words.iter().map(fit).collect()
    }
}

pub fn make_private_folder(folder: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("cannot make {}", folder.display()))
}

/// After that of the latest job of `run`.
fn next_id(ledger: &mut Ledger) -> sledger_ledger::Result<JobId> {
    let query = Query { clusters: vec![sledger_agent::run::CLUSTER.into()], ..Query::default() };
    Ok(JobId(ledger.latest(&query)?.map_or(1, |record| record.job.id.0.saturating_add(1))))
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
