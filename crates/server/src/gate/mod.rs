//! The only way from a route to the ledger. Whatever is asked through it is held to what the caller may see.

mod history;
mod site;
mod tokens;

use std::sync::Arc;

use sledger_ledger::{Batch, Ledger, Page, Tally};
use sledger_model::{
    Horizon, NodeStatus, Query, Record, Rejected, Scope, Seconds, SiteRecord, State, Sums, Totals, Window,
};
use sledger_protocol::{Role, Standing};

use crate::directory::Directory;
use crate::identity::Identity;
use crate::refusal::{Refusal, Result};
use crate::settings::Topic;
use crate::{Server, lock, now};

/// In any list of a query but those of jobs and of nodes, which are indexed.
const MOST_NAMES: usize = 10_000;
const LONGEST_REPORT: Seconds = Seconds(100 * 366 * 86_400);

pub struct Gate<'a> {
    server: &'a Server,
    ledger: &'a mut Ledger,
    caller: &'a Identity,
    directory: Arc<Directory>,
    role: Role,
}

pub fn role_of(server: &Server, caller: &Identity) -> Role {
    let name = caller.user.name.as_deref().unwrap_or_default();
    match caller.role {
        Role::User if server.settings.administrators.iter().any(|named| named == name) => Role::Administrator,
        Role::User => lock(&server.directory).role(name).unwrap_or(Role::User),
        given => given,
    }
}

impl<'a> Gate<'a> {
    pub fn open(server: &'a Server, ledger: &'a mut Ledger, caller: &'a Identity) -> Self {
        let directory = Arc::clone(&lock(&server.directory));
        Self { server, ledger, caller, directory, role: role_of(server, caller) }
    }

    fn is_staff(&self) -> bool {
        matches!(self.role, Role::Operator | Role::Administrator)
    }

    fn sees_all(&self, topic: Topic) -> bool {
        self.is_staff() || !self.server.settings.private.contains(&topic)
    }

    fn own_scope(&self) -> Scope {
        let user = self.caller.user.clone();
        let accounts = user.name.as_ref().map(|name| self.directory.coordinated_by(name)).unwrap_or_default();
        if self.is_staff() { Scope::Everything } else { Scope::Only { user, accounts } }
    }

    fn scope(&self, topic: Topic) -> Scope {
        if self.sees_all(topic) { Scope::Everything } else { self.own_scope() }
    }

    fn allow(&self, is_allowed: bool, what: &str, whom: &str) -> Result<()> {
        is_allowed.then_some(()).ok_or_else(|| {
            Refusal::forbidden(format_args!("only {whom} may {what}, and {} is none", self.caller.name()))
        })
    }

    pub fn only_staff(&self, what: &str) -> Result<()> {
        self.allow(self.is_staff(), what, "an operator or administrator")
    }

    pub fn only_administrators(&self, what: &str) -> Result<()> {
        self.allow(self.role == Role::Administrator, what, "an administrator")
    }

    fn admit(&mut self, query: Query, scope: Scope) -> Result<Query> {
        let Query { users, gids, states, clusters, accounts, partitions, qos, names, wckeys, constraints, .. } = &query;
        let numbers = [
            users.len(),
            gids.len(),
            states.len(),
            query.associations.len(),
            query.reservations.len(),
            query.reasons.len(),
        ];
        if [clusters, accounts, partitions, qos, names, wckeys, constraints]
            .map(Vec::len)
            .into_iter()
            .chain(numbers)
            .any(|length| length > MOST_NAMES)
        {
            return Err(Refusal::bad(format_args!("a list in the query has more than {MOST_NAMES} items")));
        }
        (self.server.fold_in)(self.ledger, query.parts.steps && query.states.contains(&State::Running));
        Ok(Query { scope, ..query })
    }

    /// Calls `each` with every page in the form in which it is sent.
    pub fn pages(
        &mut self,
        query: Query,
        mut each: impl FnMut(&dyn Fn(&mut Vec<u8>) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let query = self.admit(query, self.scope(Topic::Jobs))?;
        self.ledger.pages(&query).try_for_each(|page| {
            let page = page?;
            each(&|out| Ok(page.write(out, |job| lock(&self.server.fleet).reports_on(job))?))
        })
    }

    /// Until `each` returns false.
    pub fn jobs(&mut self, query: Query, mut each: impl FnMut(Record) -> Result<bool>) -> Result<()> {
        let query = self.admit(query, self.scope(Topic::Jobs))?;
        for record in Page::records(self.ledger.pages(&query)) {
            if !each(with_live_reports(self.server, record?, &query))? {
                break;
            }
        }
        Ok(())
    }

    pub fn latest(&mut self, query: Query) -> Result<Option<Record>> {
        let query = self.admit(query, self.scope(Topic::Jobs))?;
        Ok(self.ledger.latest(&query)?.map(|record| with_live_reports(self.server, record, &query)))
    }

    /// As in Slurm, they stay private where jobs are not.
    pub fn scripts(&mut self, query: Query) -> Result<Vec<SiteRecord>> {
        let query = self.admit(query, self.own_scope())?;
        Ok(self.ledger.scripts(&query)?)
    }

    pub fn totals(&mut self, window: Window, sums: Sums, horizon: Horizon) -> Result<Totals> {
        let window = window.within(Window::default());
        if window.length() > LONGEST_REPORT {
            return Err(Refusal::bad("a report covers at most a hundred years"));
        }
        if sums == Sums::Loads
            && ![Topic::Usage, Topic::Events, Topic::Reservations].iter().all(|topic| self.sees_all(*topic))
        {
            self.only_staff("see a whole cluster's utilization")?;
        }
        (self.server.fold_in)(self.ledger, false);
        let horizon = Horizon { end: horizon.end.min(now() + Seconds(86_400)), ..horizon };
        let mut totals = self.ledger.totals(window, sums, |job| sledger_slurm::counted_until(job, horizon))?;
        let scope = self.scope(Topic::Usage);
        totals.payers.retain(|(payer, _)| scope.covers(payer));
        Ok(totals)
    }

    /// Those who may not know are told yes, and then find no jobs.
    pub fn knows_user(&mut self, name: &str) -> Result<bool> {
        Ok(!self.sees_all(Topic::Jobs) || self.ledger.knows_user(name)?)
    }

    pub fn rejected(&mut self, most: u32) -> Result<(u32, Vec<Rejected>)> {
        self.only_staff("audit the ledger")?;
        Ok(self.ledger.rejected(most)?)
    }

    pub fn nodes(&self) -> Result<Vec<NodeStatus>> {
        if !self.sees_all(Topic::Nodes) {
            self.only_staff("list the nodes")?;
        }
        Ok(lock(&self.server.fleet).statuses())
    }

    pub fn standing(&mut self) -> Result<Standing> {
        Ok(Standing {
            version: env!("CARGO_PKG_VERSION").into(),
            time: now(),
            caller: self.caller.name(),
            role: self.role,
            known_by: self.caller.proof.name().into(),
            follows_slurmdbd: self.server.feed.is_followed(),
            problems: if self.is_staff() { crate::upkeep::problems(self.server, self.ledger)? } else { Vec::new() },
        })
    }

    pub fn store(&self, batch: Batch) -> Result<Tally> {
        self.only_administrators("import")?;
        let (has_people, tally) = (batch.has_site_records(), self.server.store(batch)?);
        if has_people {
            crate::upkeep::read_directory(self.server)?;
        }
        Ok(tally)
    }

    pub fn rebuild_rollups(&self) -> Result<(u32, u32)> {
        self.only_administrators("rebuild the sums")?;
        self.server.writer.run(|ledger| ledger.rebuild_rollups())
    }

    /// A file that has no name.
    pub fn copy(&mut self) -> Result<std::fs::File> {
        self.only_administrators("take a backup")?;
        let folder = crate::upkeep::folder_of(self.ledger).map_or_else(std::env::temp_dir, Into::into);
        let copy = tempfile::NamedTempFile::with_prefix_in(crate::upkeep::COPY_PREFIX, folder)?;
        self.ledger.interrupt_when(|| false);
        self.ledger.copy_to(copy.path())?;
        Ok(copy.into_file())
    }
}

fn with_live_reports(server: &Server, mut record: Record, query: &Query) -> Record {
    if query.parts.steps && record.job.ended_by().is_none() {
        record.reports.extend(lock(&server.fleet).reports_on(&record.job));
    }
    record
}
