//! What a caller may see of accounts, associations, reservations and the like.

use std::collections::BTreeSet;

use sledger_model::{Fact, Scope, SiteRecord, Text, Window};

use super::Gate;
use crate::refusal::Result;
use crate::settings::Topic;

impl Gate<'_> {
    pub fn site(&mut self, kind: &str, window: Option<Window>) -> Result<Vec<SiteRecord>> {
        let sees_people = self.sees_all(Topic::Accounts) || self.sees_all(Topic::Usage);
        let is_open = match kind {
            "cluster" | "qos" | "resource" => true,
            "association" | "wckey" if !sees_people => return self.own_part_of(kind),
            "association" | "wckey" => true,
            "account" | "user" | "coordinator" => self.sees_all(Topic::Accounts),
            "event" => self.sees_all(Topic::Events),
            "reservation" => self.sees_all(Topic::Reservations),
            "agent" | "inventory" => self.sees_all(Topic::Nodes),
            _ => self.is_staff(),
        };
        Ok(match window {
            _ if !is_open => Vec::new(),
            Some(window) => self.ledger.site_records_in(kind, window)?,
            None => self.ledger.site_records(kind)?,
        })
    }

    /// The caller's own and those of the accounts that they coordinate, with the accounts above them.
    fn own_part_of(&mut self, kind: &str) -> Result<Vec<SiteRecord>> {
        let mut records = self.ledger.site_records(kind)?;
        let Scope::Only { user: caller, accounts } = self.own_scope() else { return Ok(records) };
        let account_of = |record: &SiteRecord| match &record.fact {
            Fact::Association { account, .. } => Some((record.cluster.clone(), account.clone())),
            _ => None,
        };
        let user_of = |record: &SiteRecord| match &record.fact {
            Fact::Association { user, .. } | Fact::Wckey { user, .. } => user.clone(),
            _ => Text::default(),
        };
        let is_own = |record: &SiteRecord| {
            caller.is(&user_of(record), None) || account_of(record).is_some_and(|account| accounts.contains(&account))
        };
        let own_accounts = records.iter().filter(|record| is_own(record)).filter_map(account_of);
        let above: BTreeSet<_> = own_accounts.flat_map(|account| self.directory.lineage(account)).collect();
        records.retain(|record| {
            is_own(record)
                || (user_of(record).is_empty() && account_of(record).is_some_and(|account| above.contains(&account)))
        });
        Ok(records)
    }
}
