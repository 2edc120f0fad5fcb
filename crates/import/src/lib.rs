//! Turns Slurm's records into sledger's. Knows nothing of the ledger's tables.
//!
//! A source is read to its end into a [`History`] before anything is handed on, so a bad one changes no ledger.

pub mod dump;
mod slurmdbd;
mod staging;

pub use slurmdbd::History;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("line {line}: {cause}")]
    Malformed { line: u64, cause: String },
    #[error("{0}")]
    Unsuitable(String),
    #[error("cannot write working files (set TMPDIR to a folder with more room): {0}")]
    Staging(#[from] rusqlite::Error),
    #[error("a working file is damaged: {0}")]
    Damaged(#[from] minicbor::decode::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;
