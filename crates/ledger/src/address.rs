//! Where a ledger is.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::postgres::Postgres;
use crate::{Error, Result};

/// It is shown without its password.
#[derive(Clone)]
pub enum Address {
    File(PathBuf),
    Postgres(Postgres),
}

impl Address {
    /// A path, or a URL as libpq has them.
    pub fn parse(name: &Path) -> Result<Self> {
        match name.to_string_lossy().split_once("://") {
            Some(("postgres" | "postgresql", rest)) => Ok(Self::Postgres(Postgres::parse(rest)?)),
            // As a path, a mistyped URL would make folders that are named after its password.
            Some(_) => Err(Error::Address("a URL must start with postgres://".to_owned())),
            None => Ok(Self::File(name.to_owned())),
        }
    }

    /// Whether there is something to open. It makes nothing.
    pub fn exists(&self) -> Result<bool> {
        match self {
            Self::File(path) => Ok(path.try_exists()?),
            Self::Postgres(postgres) => postgres.has_ledger(),
        }
    }

    /// What the spool and the socket are named after. For PostgreSQL it is in the user's data folder, and is no file.
    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) => path,
            Self::Postgres(postgres) => postgres.path(),
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
            Self::Postgres(postgres) => postgres.fmt(formatter),
        }
    }
}
