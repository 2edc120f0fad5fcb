//! The stored history: schema, ingest, queries, rollups and digests. Knows nothing of rendering.

mod address;
mod bits;
mod block;
mod copy;
mod database;
mod digests;
mod ingest;
mod key;
mod packed;
mod page;
mod parcel;
mod payer;
mod plan;
mod postgres;
mod query;
mod reports;
mod rollup;
mod rows;
mod schema;
mod search;
mod shared;
mod site;
mod sql;
mod sqlite;
mod token;
mod turn;
mod upkeep;
mod views;

use std::io;
use std::path::{Path, PathBuf};

pub use address::Address;
pub use copy::Copied;
pub use ingest::{Batch, Tally};
pub use page::Page;
pub use parcel::{Receiver, Sender};
pub use reports::PackedReport;
pub use schema::FORMAT_VERSION;
pub use search::threads_for_an_answer;
pub use shared::News;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a sledger ledger")]
    Foreign,
    #[error("it has ledger format {0}, and this sledger knows formats up to {FORMAT_VERSION}: upgrade sledger")]
    Newer(i64),
    #[error("another process ({0}) has kept it locked for too long")]
    Busy(String),
    #[error("this process stalled, and another took over its lock")]
    LockLost,
    #[error("the query took too long")]
    Interrupted,
    #[error("a stored record is damaged: {0}")]
    Damaged(#[from] minicbor::decode::Error),
    #[error("a stored record is missing")]
    Missing,
    #[error("it already holds records")]
    NotEmpty,
    #[error("the table {0} was not read back as it was written")]
    Differs(String),
    #[error("the ledger's URL cannot be used: {0}")]
    Address(String),
    #[error("{message}")]
    Postgres { message: String, code: Option<String> },
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Ledger {
    database: database::Database,
}

impl Ledger {
    /// Makes the ledger and its folder if they do not exist.
    pub fn open(path: &Path) -> Result<Self> {
        Self::at(&Address::File(path.to_owned()))
    }

    /// Makes the ledger if it does not exist. In PostgreSQL, the database must.
    pub fn at(address: &Address) -> Result<Self> {
        let mut database = database::Database::open(address)?;
        schema::ensure(&mut database)?;
        Ok(Self { database })
    }

    /// Checks that records meant for `path` can one day be stored there. Once the ledger exists this takes no lock, so
    /// it never waits. Returns the path without links.
    pub fn prepare(path: &Path) -> Result<PathBuf> {
        if sqlite::format_in_header(path) == Some(FORMAT_VERSION) {
            Ok(path.canonicalize()?)
        } else {
            Ok(Self::open(path)?.path().to_owned())
        }
    }

    /// By its header, and of any format.
    pub fn is_ledger(path: &Path) -> bool {
        sqlite::format_in_header(path).is_some()
    }

    /// Lets readers and the writer work at once, until it is turned off again. That takes memory shared between all who
    /// open the file, so on a network file system nothing changes.
    pub fn use_write_ahead_log(&mut self, on: bool) -> Result<()> {
        match &mut self.database.store {
            database::Store::Sqlite(file) => file.use_write_ahead_log(on),
            database::Store::Postgres(_) => Ok(()),
        }
    }

    /// From now on, a query fails with [`Error::Interrupted`] once `is_overdue` says so.
    pub fn interrupt_when(&mut self, is_overdue: impl Fn() -> bool + Send + Sync + 'static) {
        self.database.is_overdue = Some(std::sync::Arc::new(is_overdue));
    }

    /// A file's is without links, so that everyone agrees on the files beside it.
    pub fn address(&self) -> &Address {
        &self.database.address
    }

    /// See [`Address::path`].
    pub fn path(&self) -> &Path {
        self.address().path()
    }
}
