//! The reports of Slurm's sreport.

mod accounts;
mod capacity;
mod fields;
mod output;
mod request;
mod reservations;
mod sizes;
mod usage;
mod utilization;

use anyhow::{Context, Result};
pub use output::Unit;
use request::Report;
pub use request::Request;
use sledger_model::{Horizon, Job, Query, Text, Timestamp, Window};
use sledger_slurm::moment::{Clock, TimeFormat};
use sledger_slurm::version::Dialect;

use crate::table::Table;
use crate::{History, View};

/// What the options before a report's name decide.
pub struct Settings {
    pub table: Table,
    pub unit: Unit,
    /// The value of `--tres`.
    pub resources: Option<String>,
    /// Otherwise those who used most come first.
    pub by_name: bool,
    pub view: View,
    pub dialect: Dialect,
    pub clock: Clock,
    pub time_format: TimeFormat,
}

/// One report in the making.
struct Run<'a> {
    settings: &'a Settings,
    request: &'a Request,
    window: Window,
    /// In order of name.
    clusters: &'a [Text],
    resources: Vec<Text>,
}

impl Settings {
    pub fn report(&self, request: &Request, clusters: &[Text], history: &mut dyn History) -> Result<Vec<u8>> {
        let resources = self.resources(request.report, history)?;
        let window = request.window(&self.clock, self.dialect).context("the dates are outside the calendar")?;
        let run = Run { settings: self, request, window, clusters, resources };
        match request.report {
            Report::Utilization => run.utilization(history),
            Report::Reservations => run.reservations(history),
            Report::Sizes(_) => run.sizes(history),
            Report::Usage(kind) => run.usage(kind, history),
        }
    }
}

impl Run<'_> {
    fn is_as_recorded(&self) -> bool {
        self.settings.view == View::AsRecorded
    }

    /// The part of the window that is counted. Slurm takes the present hour to be over.
    fn counted(&self) -> Window {
        let until = if self.is_as_recorded() { Timestamp::MAX } else { self.settings.clock.now };
        self.window.within(Window { end: until, ..Window::default() })
    }

    fn horizon(&self) -> Horizon {
        Horizon { end: self.counted().end, runaways_at: (!self.is_as_recorded()).then_some(self.settings.clock.now) }
    }

    fn until(&self, job: &Job) -> Timestamp {
        sledger_slurm::counted_until(job, self.horizon())
    }

    /// Every run, whether or not it was ever eligible.
    fn jobs_in(&self, cluster: &Text, window: Window) -> Query {
        Query { window, clusters: vec![cluster.clone()], every_run: true, never_eligible: true, ..Query::default() }
    }
}
