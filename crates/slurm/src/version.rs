//! Which Slurm to answer as.

use std::fmt;
use std::str::FromStr;

use sledger_model::Release;

use crate::{Invalid, digits};

/// `24.11.5`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub release: Release,
    pub patch: u16,
}

/// The two ways of printing that are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    V2411,
    V2605,
}

impl Version {
    const OLDEST: Release = Release(2411);
    pub const NEWEST: Release = Release(2605);

    /// A database does not tell its patch level.
    pub fn for_history(release: Release) -> Self {
        Self { release: release.max(Self::OLDEST), patch: 0 }
    }

    pub fn dialect(self) -> Dialect {
        if self.release < Self::NEWEST { Dialect::V2411 } else { Dialect::V2605 }
    }
}

impl FromStr for Version {
    type Err = Invalid;

    /// Also the whole line that `sacct -V` prints.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = text.split_whitespace().last().and_then(|word| word.split('-').next()).unwrap_or_default();
        match number.split('.').map(digits).collect::<Option<Vec<u16>>>().as_deref() {
            Some(&[year @ ..100, month @ 1..=12, ref patch @ ..]) if patch.len() < 2 => {
                Ok(Self { release: Release(year * 100 + month), patch: patch.first().copied().unwrap_or(0) })
            }
            _ => Err(Invalid::new(text, "a version of Slurm such as 24.11.5")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.release, self.patch)
    }
}
