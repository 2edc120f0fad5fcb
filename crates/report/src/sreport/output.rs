//! A report's title, figures and lines.

use anyhow::{Result, bail, ensure};
use sledger_model::{Held, Seconds, Text, Timestamp};
use sledger_slurm::tres::Ids;
use sledger_slurm::{duration, written};

use super::fields::{Column, Field};
use super::request::Report;
use super::{History, Run, Settings};
use crate::table::{Overflow, abbreviates};

/// The value of `-t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    /// None for only a percentage.
    time: Option<(Seconds, &'static str)>,
    pub(super) has_percentage: bool,
}

const SECONDS: (Seconds, &str) = (Seconds(1), "Seconds");
const MINUTES: (Seconds, &str) = (Seconds(60), "Minutes");
const HOURS: (Seconds, &str) = (Seconds(3600), "Hours");

impl Unit {
    pub const MINUTES: Self = Self { time: Some(MINUTES), has_percentage: false };
    pub(super) const PERCENT: Self = Self { time: None, has_percentage: true };

    pub fn parse(text: &str) -> Result<Self> {
        let both = [("secper", SECONDS), ("minper", MINUTES), ("hourper", HOURS)];
        if let Some((_, time)) = both.into_iter().find(|(name, _)| abbreviates(text, name, 6)) {
            return Ok(Self { time: Some(time), has_percentage: true });
        }
        match [SECONDS, MINUTES, HOURS].into_iter().find(|(_, name)| abbreviates(text, name, 1)) {
            Some(time) => Ok(Self { time: Some(time), has_percentage: false }),
            None if abbreviates(text, "percent", 1) => Ok(Self::PERCENT),
            None => bail!("{text:?} is not one of Seconds, Minutes, Hours, Percent, SecPer, MinPer and HourPer"),
        }
    }

    pub(super) fn has_both(self) -> bool {
        self.time.is_some() && self.has_percentage
    }

    pub(super) fn name(self) -> String {
        let percentage = self.has_percentage.then_some("Percentage of Total");
        self.time.map(|(_, name)| name).into_iter().chain(percentage).collect::<Vec<_>>().join("/")
    }

    /// With no `whole`, there is no percentage.
    pub(super) fn amount(self, seconds: u64, whole: Option<u64>) -> Cell {
        let time = self.time.map(|(unit, _)| match unit.0 {
            1 => seconds.to_string(),
            unit => format!("{:.0}", seconds as f64 / unit as f64),
        });
        let share = |whole: u64| format!("{:.2}%", seconds as f64 / whole.max(1) as f64 * 100.0);
        Cell::text(match (time, whole.filter(|_| self.has_percentage).map(share)) {
            (Some(time), Some(share)) => format!("{time}({share})"),
            (time, share) => time.or(share).unwrap_or_default(),
        })
    }
}

pub struct Cell(String, Overflow);

impl Cell {
    pub const BLANK: Self = Self(String::new(), Overflow::Plus);

    pub fn text(text: impl ToString) -> Self {
        Self(text.to_string(), Overflow::Plus)
    }

    pub fn number(number: u64) -> Self {
        Self(number.to_string(), Overflow::Spill)
    }

    pub fn duration(seconds: u64) -> Self {
        Self(written(|out| duration::write(out, Seconds(seconds))), Overflow::Spill)
    }
}

impl Settings {
    /// Those that `--tres` names.
    pub(super) fn resources(&self, report: Report, history: &mut dyn History) -> Result<Vec<Text>> {
        let named = match (&self.resources, report) {
            (Some(named), _) => named,
            (None, Report::Reservations) => "all",
            (None, _) => return Ok(vec![Held::CPU.into()]),
        };
        let site = history.site("resource", None)?;
        let known = Ids::new(&site);
        let mut resources = Vec::new();
        for name in named.split(',').filter(|name| !name.is_empty()) {
            if name.eq_ignore_ascii_case("all") {
                return Ok(known.names().cloned().collect());
            }
            // A history from sacct's output has no table of resources.
            let unchecked = (site.is_empty() && name.contains('/')).then(|| name.into());
            resources.extend(known.names().find(|known| known.eq_ignore_ascii_case(name)).cloned().or(unchecked));
        }
        ensure!(!resources.is_empty(), "--tres={named} names no resource that the history has");
        let is_share = self.unit.has_percentage || report == Report::Utilization;
        ensure!(
            !(is_share && resources.iter().any(|name| &**name == Held::NODE)),
            "jobs may share a node, so nodes have no utilization or percentage: use --tres=cpu"
        );
        Ok(resources)
    }
}

impl Run<'_> {
    pub(super) fn time(&self, time: Timestamp) -> Cell {
        Cell(written(|out| self.settings.clock.write(out, time, &self.settings.time_format)), Overflow::Hashes)
    }

    pub(super) fn usage_line(&self) -> String {
        let is_cpu = self.settings.resources.is_none() && self.request.report != Report::Reservations;
        let what = match (self.settings.unit.time, is_cpu) {
            (None, _) => "",
            (_, true) => "CPU ",
            (_, false) => "TRES ",
        };
        format!("Usage reported in {what}{}", self.settings.unit.name())
    }

    /// The title and the column headings.
    pub(super) fn begin(&self, title: &str, lines: &str, columns: &[Column]) -> Vec<u8> {
        let mut out = Vec::new();
        if self.settings.table.has_header {
            let (window, rule) = (self.window, "-".repeat(80));
            let (start, last) = (self.time(window.start).0, self.time(Timestamp(window.end.0 - 1)).0);
            let length = match self.request.report {
                Report::Utilization | Report::Reservations => String::new(),
                _ => format!(" ({} secs)", window.length().0),
            };
            out.extend(format!("{rule}\n{title} {start} - {last}{length}\n{lines}\n{rule}\n").bytes());
        }
        self.settings.table.write_header(&mut out, columns.iter().map(|column| (&*column.heading, column.width)));
        out
    }

    pub(super) fn write_row(&self, out: &mut Vec<u8>, columns: &[Column], cell: impl Fn(Field) -> Cell) {
        for column in columns {
            let Cell(text, overflow) = cell(column.field);
            self.settings.table.write_cell(out, &text, column.width, overflow);
        }
        self.settings.table.end_line(out);
    }

    /// Where nothing measured it, Slurm prints 0.
    pub(super) fn energy(&self, joules: u64, whole: u64) -> Cell {
        if joules == 0 && !self.is_as_recorded() { Cell::BLANK } else { self.settings.unit.amount(joules, Some(whole)) }
    }
}
