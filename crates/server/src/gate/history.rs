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

    fn search_in(&mut self, scope: Scope, search: &Search, each: &mut dyn FnMut(Found) -> Result<()>) -> Result<()> {
        let (query, fleet) = (self.admit(search.query.clone(), scope)?, &self.server.fleet);
        self.ledger.search(&Search { query, ..*search }, &|job| lock(fleet).reports_on(job), each)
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
        self.search_in(self.scope(Topic::Jobs), search, each)
    }

    /// A site may show everyone's usage and keep their jobs private, so a breakdown that tells of jobs needs both.
    fn usage(&mut self, breakdown: &Breakdown) -> Result<Vec<Vec<Line>>> {
        let is_open = self.sees_all(Topic::Usage) && (self.sees_all(Topic::Jobs) || !breakdown.tells_of_jobs());
        let mut tabulation = Tabulation::new(breakdown)?;
        let scope = if is_open { Scope::Everything } else { self.own_scope() };
        self.search_in(scope, &tabulation.search(), &mut |found| tabulation.add(found))?;
        Ok(tabulation.finish())
    }
}
