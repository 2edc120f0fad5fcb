//! The calendar's periods, in the reader's zone.

use anyhow::{Result, ensure};
use jiff::Span;
use jiff::civil::Date;
use sledger_model::{Timestamp, Window};
use sledger_slurm::moment::Clock;

/// Five years by the hour.
pub const MOST_PERIODS: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Hour,
    Day,
    /// From Monday on.
    Week,
    Month,
    Quarter,
    Year,
}

impl Period {
    pub const ALL: [Self; 6] = [Self::Hour, Self::Day, Self::Week, Self::Month, Self::Quarter, Self::Year];

    pub fn name(self) -> &'static str {
        ["hour", "day", "week", "month", "quarter", "year"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|period| period.name() == name)
    }

    /// Of the one that holds `time`.
    pub fn start(self, time: Timestamp, clock: &Clock) -> Option<Timestamp> {
        let local = clock.local(time);
        let first = match self {
            // The calendar has some hours twice.
            Self::Hour => return Some(Timestamp(time.0 - i64::from(local.minute()) * 60 - i64::from(local.second()))),
            Self::Day => local.date(),
            Self::Week => local.date().checked_sub(Span::new().days(local.weekday().to_monday_zero_offset())).ok()?,
            Self::Month => local.date().first_of_month(),
            Self::Quarter => Date::new(local.year(), (local.month() - 1) / 3 * 3 + 1, 1).ok()?,
            Self::Year => local.date().first_of_year(),
        };
        clock.at(first.into())
    }

    /// The starts that are inside the window.
    pub fn edges(self, window: Window, clock: &Clock) -> Result<Vec<Timestamp>> {
        // From a period's start, this many hours lead into the next, however long either is.
        let hours = [1, 30, 7 * 24 + 6, 32 * 24, 93 * 24, 367 * 24][self as usize];
        let next = |start: &Timestamp| {
            self.start(Timestamp(start.0 + hours * 3600), clock).map(|next| next.max(Timestamp(start.0 + 1800)))
        };
        let starts =
            std::iter::successors(self.start(window.start, clock), next).skip_while(|start| *start <= window.start);
        let edges: Vec<_> = starts.take_while(|start| *start < window.end).take(MOST_PERIODS).collect();
        ensure!(edges.len() < MOST_PERIODS, "that is over {MOST_PERIODS} {}s: give a later since", self.name());
        Ok(edges)
    }

    pub fn label(self, time: Timestamp, clock: &Clock) -> String {
        let local = clock.local(time);
        let pattern = ["%F %H:00", "%F", "%G-W%V", "%Y-%m", "%Y-Q%q", "%Y"][self as usize];
        local.strftime(pattern).to_string()
    }
}
