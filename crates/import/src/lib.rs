//! Turns Slurm's records into sledger's. Knows nothing of the ledger's tables.
//!
//! A source is read to its end into a [`History`] before anything is handed on, so a bad one changes no ledger.

mod basil;
mod dump;
mod input;
mod inventory;
mod listing;
pub mod live;
pub mod sacct;
mod slurmdbd;
mod staging;

pub use input::{read, read_inventory};
pub use inventory::ask_alps;
pub use listing::Options;
use sledger_model::{Fact, Inventory, Item, Release, SiteRecord, Text};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("line {line}: {cause}")]
    Malformed { line: u64, cause: String },
    #[error("{0}")]
    Unsuitable(String),
    /// ALPS says that it cannot answer.
    #[error("{0}")]
    Refused(String),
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
    Inventory(Box<Inventory>),
}

impl History {
    pub fn each_item<E: From<Error>>(
        &self,
        each: impl FnMut(Item) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        match &self.0 {
            Contents::Database(database) => database.each_item(each),
            Contents::Listing(listing) => listing.each_item(each),
            Contents::Inventory(inventory) => inventory::items(inventory).try_for_each(each),
        }
    }
}

/// Says that there is such a cluster. Of two that do, the one with the later release stands.
fn cluster(name: &Text, release: Option<Release>) -> Item {
    let (revision, fact) = (release.map_or(0, |release| release.0.into()), Fact::Cluster { release });
    Item::Site(Box::new(SiteRecord { cluster: name.clone(), revision, deleted: false, fact }))
}
