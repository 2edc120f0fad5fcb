//! What reports and pages need of a ledger, whether it is a file or behind a server.

use anyhow::Result;
use sledger_model::{Breakdown, Found, Horizon, Line, Query, Record, Search, SiteRecord, Sums, Totals, Window};

pub trait History {
    /// Those whose `Fact::identity` names this kind; with a window, those that reach into it.
    fn site(&mut self, kind: &str, window: Option<Window>) -> Result<Vec<SiteRecord>>;
    fn totals(&mut self, window: Window, sums: Sums, horizon: Horizon) -> Result<Totals>;
    fn each_job(&mut self, query: &Query, each: &mut dyn FnMut(Record)) -> Result<()> {
        self.try_each_job(query, &mut |record| {
            each(record);
            Ok(())
        })
    }
    fn try_each_job(&mut self, query: &Query, each: &mut dyn FnMut(Record) -> Result<()>) -> Result<()>;
    fn search(&mut self, search: &Search, each: &mut dyn FnMut(Found) -> Result<()>) -> Result<()>;
    fn usage(&mut self, breakdown: &Breakdown) -> Result<Vec<Vec<Line>>>;
}

/// A question that cannot be answered as it was put. A server tells it from its own failures by this.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswerable(pub String);
