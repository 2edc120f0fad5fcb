//! The stored history: schema, ingest, queries and rollups. Knows nothing of Slurm's dialect or of rendering.

mod database;
mod ingest;
mod key;
mod packed;
mod payer;
mod plan;
mod query;
mod rollup;
mod rows;
mod schema;
mod site;
mod turn;

use std::io;
use std::path::{Path, PathBuf};

pub use ingest::{Batch, Tally};
pub use query::Page;
pub use schema::FORMAT_VERSION;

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
    #[error("a stored record is damaged: {0}")]
    Damaged(#[from] minicbor::decode::Error),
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
        let mut database = database::Database::open(path)?;
        schema::ensure(&mut database)?;
        Ok(Self { database })
    }

    /// Checks that records meant for `path` can one day be stored there. Once the ledger exists this takes no lock, so
    /// it never waits. Returns the path without links.
    pub fn prepare(path: &Path) -> Result<PathBuf> {
        if schema::is_current(path) { Ok(path.canonicalize()?) } else { Ok(Self::open(path)?.path().to_owned()) }
    }

    /// Without links, so that everyone agrees on the files beside it.
    pub fn path(&self) -> &Path {
        self.database.path()
    }
}
