//! The columns that `format=` can name.

use anyhow::{Context, Result};
use sledger_model::Text;

use super::Run;
use super::request::{Report, Usage};
use crate::table::{Width, abbreviates};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Field {
    Account, Allocated, Associations, Cluster, Count, Down, End, Energy, Flags, Id, Idle, Login, Name, Nodes, Over,
    Partition, Planned, PlannedDown, Proper, Qos, QosId, Reported, Resource, ResourceTime, Start, TotalTime, Used, Wckey,
    /// Slurm knows the name, and prints nothing under it.
    Blank,
    /// The job sizes of one of the groups.
    Size(usize),
    Share,
}

/// Its names, each with the letters that it needs; its heading; and its width without and with a percentage.
type Known = (Field, &'static [(&'static str, usize)], &'static str, i32, i32);

#[rustfmt::skip]
const OF_CLUSTERS: &[Known] = &[
    (Field::Account, &[("accounts", 2)], "Account", 15, 15),
    (Field::Allocated, &[("allocated", 2)], "Allocated", 12, 20),
    (Field::Cluster, &[("cluster", 2)], "Cluster", 9, 9),
    (Field::Down, &[("down", 1)], "Down", 10, 18),
    (Field::Idle, &[("idle", 1)], "Idle", 12, 20),
    (Field::Login, &[("login", 1)], "Login", 9, 9),
    (Field::Over, &[("overcommitted", 1)], "Over Comm", 9, 18),
    (Field::Planned, &[("planned", 2), ("reserved", 3)], "Planned", 9, 18),
    (Field::PlannedDown, &[("planneddown", 2), ("plnddown", 2)], "PLND Down", 10, 18),
    (Field::Proper, &[("proper", 2)], "Proper Name", 15, 15),
    (Field::Qos, &[("qos", 1)], "QOS", 12, 12),
    (Field::QosId, &[("qosid", 4)], "QOS ID", 8, 8),
    (Field::Reported, &[("reported", 3)], "Reported", 12, 20),
    (Field::Count, &[("trescount", 5), ("cpucount", 2), ("count", 2)], "TRES Count", 10, 10),
    (Field::Resource, &[("tresname", 5)], "TRES Name", 14, 14),
    (Field::Used, &[("used", 1)], "Used", 10, 18),
    (Field::Wckey, &[("wckey", 2)], "WCKey", 15, 15),
    (Field::Energy, &[("energy", 1)], "Energy", 10, 18),
];

#[rustfmt::skip]
const OF_USERS: &[Known] = &[
    (Field::Account, &[("accounts", 1)], "Account", 15, 15),
    (Field::Cluster, &[("cluster", 1)], "Cluster", 9, 9),
    (Field::Energy, &[("energy", 1)], "Energy", 10, 18),
    (Field::Login, &[("login", 1)], "Login", 9, 9),
    (Field::Proper, &[("proper", 1)], "Proper Name", 15, 15),
    (Field::Partition, &[("partition", 2)], "Partition", 15, 15),
    (Field::Resource, &[("tresname", 5)], "TRES Name", 14, 14),
    (Field::Used, &[("used", 1)], "Used", 10, 18),
];

#[rustfmt::skip]
const OF_JOBS: &[Known] = &[
    (Field::Account, &[("account", 1), ("acct", 4)], "Account", 9, 9),
    (Field::Cluster, &[("cluster", 2)], "Cluster", 9, 9),
    (Field::Blank, &[("duration", 1)], "Duration", 12, 12),
    (Field::Blank, &[("jobcount", 2)], "Job Count", 9, 9),
    (Field::Blank, &[("nodecount", 2)], "Node Count", 9, 9),
    (Field::Blank, &[("trescount", 5), ("cpucount", 2), ("count", 2)], "TRES Count", 10, 10),
    (Field::Blank, &[("user", 1)], "User", 9, 9),
    (Field::Account, &[("wckey", 1)], "Wckey", 9, 9),
];

#[rustfmt::skip]
const OF_RESERVATIONS: &[Known] = &[
    (Field::Allocated, &[("allocated", 2)], "Allocated", 20, 29),
    (Field::Associations, &[("associations", 2)], "Associations", 15, 15),
    (Field::Cluster, &[("cluster", 2)], "Cluster", 9, 9),
    (Field::End, &[("end", 2)], "End", 19, 19),
    (Field::Flags, &[("flags", 2)], "Flags", 20, 20),
    (Field::Idle, &[("idle", 1)], "Idle", 20, 29),
    (Field::Name, &[("name", 2)], "Name", 9, 9),
    (Field::Nodes, &[("nodes", 2)], "Nodes", 15, 15),
    (Field::Id, &[("reservationid", 2)], "Id", 8, 8),
    (Field::Start, &[("start", 2)], "Start", 19, 19),
    (Field::TotalTime, &[("totaltime", 2)], "TotalTime", 9, 9),
    (Field::Count, &[("trescount", 5), ("cpucount", 2), ("count", 2)], "TRES count", 10, 10),
    (Field::Resource, &[("tresname", 5)], "TRES Name", 14, 14),
    (Field::ResourceTime, &[("trestime", 2), ("cputime", 5)], "TRES Time", 9, 9),
];

pub struct Column {
    pub field: Field,
    pub heading: String,
    pub width: Width,
}

impl Run<'_> {
    /// `default` applies if the request names none.
    pub(super) fn columns(&self, default: &str) -> Result<Vec<Column>> {
        let known = match self.request.report {
            Report::Usage(Usage::Top) => OF_USERS,
            Report::Usage(_) | Report::Utilization => OF_CLUSTERS,
            Report::Sizes(_) => OF_JOBS,
            Report::Reservations => OF_RESERVATIONS,
        };
        let column = |item: &Text| {
            let (typed, given) = Width::split(item)?;
            let is_it = |(_, names, ..): &&Known| names.iter().any(|(name, least)| abbreviates(typed, name, *least));
            let &(field, _, heading, plain, wide) = known.iter().find(is_it).with_context(|| {
                let names: Vec<_> = known.iter().map(|(_, names, ..)| names[0].0).collect();
                format!("unknown field {typed:?}; this report has {}", names.join(", "))
            })?;
            let own = match field {
                Field::Account if self.request.has("tree") => -20,
                Field::Wckey if self.request.has("tree") => 20,
                _ if self.settings.unit.has_both() => wide,
                _ => plain,
            };
            Ok(Column {
                field,
                heading: heading.to_owned(),
                width: given.filter(|width| width.0 != 0).unwrap_or(Width(own)),
            })
        };
        let default: Vec<_> = default.split(',').map(Text::from).collect();
        let named = if self.request.format.is_empty() { &default } else { &self.request.format };
        // One that is named twice counts at its last place.
        let is_last =
            |(place, item): &(usize, &Text)| !named[place + 1..].iter().any(|later| later.eq_ignore_ascii_case(item));
        named.iter().enumerate().filter(is_last).map(|(_, item)| column(item)).collect()
    }

    /// Slurm goes by the figure in seconds, whatever the unit.
    pub(super) fn width_for(&self, seconds: u64) -> Width {
        let digits = seconds.checked_ilog10().unwrap_or(0) + 1;
        Width(digits.max(8) as i32 + if self.settings.unit.has_both() { 9 } else { 0 })
    }
}
