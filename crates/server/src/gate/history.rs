//! The gate as reports and pages see it, and the searches of digests.

use anyhow::Result;
use sledger_model::{Breakdown, Found, Horizon, Line, Query, Record, Scope, Search, SiteRecord, Sums, Totals, Window};
use sledger_report::History;
use sledger_report::usage::Tabulation;

use super::Gate;
use crate::lock;
use crate::settings::Topic;

impl Gate<'_> {
    pub fn sees_all_jobs(&self) -> bool {
        self.sees_all(Topic::Jobs)
    }
}

impl History for Gate<'_> {
    fn site(&mut self, kind: &str, window: Option<Window>) -> Result<Vec<SiteRecord>> {
        Ok(Gate::site(self, kind, window)?)
    }

    fn totals(&mut self, window: Window, sums: Sums, horizon: Horizon) -> Result<Totals> {
        Ok(Gate::totals(self, window, sums, horizon)?)
    }

    fn try_each_job(&mut self, query: &Query, each: &mut dyn FnMut(Record) -> Result<()>) -> Result<()> {
        Ok(self.jobs(query.clone(), |record| Ok(each(record).map(|()| true)?))?)
    }

    fn search(&mut self, search: &Search, each: &mut dyn FnMut(Found) -> Result<()>) -> Result<()> {
        let (query, fleet) = (self.admit(search.query.clone(), self.scope(Topic::Jobs))?, &self.server.fleet);
        self.ledger.search(&Search { query, ..*search }, &|job| lock(fleet).reports_on(job), each)
    }

    /// A site may show everyone's usage and keep their jobs private, so a breakdown that tells of jobs needs both.
    fn usage(&mut self, breakdown: &Breakdown) -> Result<Vec<Vec<Line>>> {
        let is_open = self.sees_all(Topic::Usage) && (self.sees_all(Topic::Jobs) || !breakdown.tells_of_jobs());
        let (empty, scope) = (Tabulation::new(breakdown)?, if is_open { Scope::Everything } else { self.own_scope() });
        let (search, fleet) =
            (Search { query: self.admit(breakdown.query.clone(), scope)?, ..empty.search() }, &self.server.fleet);
        Tabulation::finish(&self.ledger.sum(&search, &|job| lock(fleet).reports_on(job), &empty, Tabulation::add)?)
    }
}
