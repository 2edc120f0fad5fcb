//! Who is an operator, an administrator or a coordinator, by Slurm's records.

use std::collections::{BTreeSet, HashMap};

use sledger_ledger::Ledger;
use sledger_model::{Fact, Privilege, Text};
use sledger_protocol::Role;

/// A cluster, and an account on it.
pub type Account = (Text, Text);

#[derive(Default)]
pub struct Directory {
    roles: HashMap<Text, Role>,
    /// By user.
    coordinated: HashMap<Text, Vec<Text>>,
    parents: HashMap<Account, Text>,
}

impl Directory {
    pub fn read(ledger: &mut Ledger) -> sledger_ledger::Result<Self> {
        let mut directory = Self::default();
        for kind in ["user", "coordinator", "association"] {
            for record in ledger.site_records(kind)?.into_iter().filter(|record| !record.deleted) {
                match record.fact {
                    Fact::User { name, privilege: Privilege::Operator } => {
                        _ = directory.roles.insert(name, Role::Operator);
                    }
                    Fact::User { name, privilege: Privilege::Administrator } => {
                        _ = directory.roles.insert(name, Role::Administrator);
                    }
                    Fact::Coordinator { account, user } => directory.coordinated.entry(user).or_default().push(account),
                    Fact::Association { account, user, parent_account, .. } if user.is_empty() => {
                        directory.parents.insert((record.cluster, account), parent_account);
                    }
                    _ => {}
                }
            }
        }
        Ok(directory)
    }

    pub fn role(&self, user: &str) -> Option<Role> {
        self.roles.get(user).copied()
    }

    /// It and those above it. A damaged tree may have a loop.
    pub fn lineage(&self, account: Account) -> impl Iterator<Item = Account> {
        let parent = |account: &Account| Some((account.0.clone(), self.parents.get(account)?.known()?.into()));
        std::iter::successors(Some(account), parent).take(self.parents.len() + 1)
    }

    /// With all the accounts below them.
    pub fn coordinated_by(&self, user: &str) -> BTreeSet<Account> {
        let Some(named) = self.coordinated.get(user) else { return BTreeSet::new() };
        let is_below = |account: &&Account| self.lineage((*account).clone()).any(|(_, above)| named.contains(&above));
        self.parents.keys().filter(is_below).cloned().collect()
    }
}
