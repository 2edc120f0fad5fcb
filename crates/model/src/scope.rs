//! Whose jobs a caller may see.

use std::collections::BTreeSet;

use crate::{Payer, Text, User};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// Whoever can open a ledger's file can read all of it.
    #[default]
    Everything,
    Only {
        user: User,
        /// Those that the user coordinates, each with its cluster.
        accounts: BTreeSet<(Text, Text)>,
    },
}

impl Scope {
    pub fn is_everything(&self) -> bool {
        *self == Self::Everything
    }

    pub fn covers(&self, payer: &Payer) -> bool {
        match self {
            Self::Everything => true,
            Self::Only { user, accounts } => {
                user.is(&payer.user, payer.uid) || accounts.contains(&(payer.cluster.clone(), payer.account.clone()))
            }
        }
    }
}
