//! Turns Slurm's records into sledger's. Knows nothing of the ledger's tables.
//!
//! A source is read to its end into a [`History`] before anything is handed on, so a bad one changes no ledger.

mod dump;
mod input;
mod listing;
pub mod live;
pub mod sacct;
mod slurmdbd;
mod staging;

pub use input::read;
pub use listing::Options;
use sledger_model::{Fact, Item, Release, SiteRecord, Text};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("line {line}: {cause}")]
    Malformed { line: u64, cause: String },
    #[error("{0}")]
    Unsuitable(String),
    #[error("cannot write working files (set TMPDIR to a folder with more room): {0}")]
    Staging(String),
    #[error("the database: {0}")]
    Database(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// All that a source holds.
pub struct History(Contents);

enum Contents {
    Database(Box<slurmdbd::Database>),
    Listing(Box<listing::Listing>),
}

impl History {
    pub fn each_item<E: From<Error>>(
        &self,
        each: impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        match &self.0 {
            Contents::Database(database) => database.each_item(each),
            Contents::Listing(listing) => listing.each_item(each),
        }
    }
}

/// Says that there is such a cluster. Of two that do, the one with the later release stands.
fn cluster(name: &Text, release: Option<Release>) -> Item {
    let (revision, fact) = (release.map_or(0, |release| release.0.into()), Fact::Cluster { release });
    Item::Site(Box::new(SiteRecord { cluster: name.clone(), revision, deleted: false, fact }))
}
