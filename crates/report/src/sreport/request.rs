//! A report's name and its conditions: `cluster utilization start=2026-06-01`.

use anyhow::{Context, Result, bail, ensure};
use jiff::SignedDuration;
use jiff::civil::Date;
use sledger_model::hostlist::Hosts;
use sledger_model::{Query, Seconds, Text, Timestamp, User, Window};
use sledger_slurm::moment::Clock;
use sledger_slurm::version::Dialect;
use sledger_slurm::{codes, job_id, lists};

use crate::people;
use crate::table::abbreviates;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    Utilization,
    Usage(Usage),
    Sizes(Sizes),
    Reservations,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    AccountByUser,
    AccountByQos,
    UserByAccount,
    UserByWckey,
    WckeyByUser,
    Top,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizes {
    Account,
    Wckey,
    AccountAndWckey,
}

/// Each with its family, and the letters of its name that tell it.
#[rustfmt::skip]
const REPORTS: [(&str, &str, usize, Report); 14] = [
    ("cluster", "AccountUtilizationByUser", 21, Report::Usage(Usage::AccountByUser)),
    ("cluster", "AccountUtilizationByQOS", 21, Report::Usage(Usage::AccountByQos)),
    ("cluster", "AQ", 2, Report::Usage(Usage::AccountByQos)),
    ("cluster", "UserUtilizationByAccount", 18, Report::Usage(Usage::UserByAccount)),
    ("cluster", "UA", 2, Report::Usage(Usage::UserByAccount)),
    ("cluster", "UserUtilizationByWckey", 18, Report::Usage(Usage::UserByWckey)),
    ("cluster", "UW", 2, Report::Usage(Usage::UserByWckey)),
    ("cluster", "Utilization", 2, Report::Utilization),
    ("cluster", "WCKeyUtilizationByUser", 1, Report::Usage(Usage::WckeyByUser)),
    ("job", "SizesByAccount", 1, Report::Sizes(Sizes::Account)),
    ("job", "SizesByWckey", 8, Report::Sizes(Sizes::Wckey)),
    ("job", "SizesByAccountAndWckey", 15, Report::Sizes(Sizes::AccountAndWckey)),
    ("reservation", "Utilization", 1, Report::Reservations),
    ("user", "TopUsage", 1, Report::Usage(Usage::Top)),
];

impl Report {
    fn parse(family: &str, name: &str) -> Result<Self> {
        let families = [("cluster", 2), ("job", 1), ("reservation", 2), ("user", 1)];
        let spelled = if abbreviates(family, "resv", 2) { "reservation" } else { family };
        let (family, _) =
            (families.iter().find(|(known, least)| abbreviates(spelled, known, *least))).with_context(|| {
                format!("invalid keyword: {family}; the reports are cluster, job, reservation and user")
            })?;
        let known = || REPORTS.iter().filter(|(of, ..)| of == family);
        // Outside the job reports, Slurm reads no further than it needs to.
        let read = |least| if *family == "job" { Some(name) } else { name.get(..least) };
        let found =
            known().find(|(_, known, least, _)| read(*least).is_some_and(|name| abbreviates(name, known, *least)));
        found.map(|(.., report)| *report).with_context(|| {
            let names: Vec<_> = known().map(|(_, name, ..)| *name).filter(|name| name.len() > 2).collect();
            format!("{name:?} is not a {family} report; they are {}", names.join(", "))
        })
    }

    /// Its words that stand alone, and then its keys, each with the letters that it needs. A word that is none of them
    /// is a value of the first key.
    #[rustfmt::skip]
    fn vocabulary(self) -> [&'static [(&'static str, usize)]; 2] {
        match self {
            Self::Utilization => [&[], &[("clusters", 1), ("end", 1), ("format", 1), ("start", 1)]],
            Self::Usage(Usage::UserByWckey | Usage::WckeyByUser) => [
                &[("withdeleted", 5)],
                &[("wckeys", 3), ("clusters", 3), ("end", 1), ("format", 1), ("start", 1), ("users", 1)],
            ],
            Self::Usage(Usage::Top) => [
                &[("group", 1)],
                &[("users", 1), ("accounts", 2), ("acct", 4), ("clusters", 1), ("end", 1), ("format", 1), ("start", 1),
                  ("topcount", 1)],
            ],
            Self::Usage(_) => [
                &[("tree", 4)],
                &[("users", 1), ("accounts", 2), ("acct", 4), ("clusters", 1), ("end", 1), ("format", 1),
                  ("qoslevel", 1), ("start", 1)],
            ],
            Self::Sizes(_) => [
                &[("acctasparent", 2), ("printjobcount", 2), ("flatview", 2)],
                &[("clusters", 1), ("accounts", 2), ("acct", 4), ("associations", 2), ("end", 1), ("format", 2),
                  ("gid", 2), ("grouping", 2), ("jobs", 1), ("nodes", 1), ("partitions", 2), ("start", 1), ("users", 1),
                  ("wckeys", 2)],
            ],
            Self::Reservations => [
                &[],
                &[("names", 1), ("clusters", 1), ("end", 1), ("flags", 2), ("format", 2), ("ids", 1), ("nodes", 1),
                  ("start", 1)],
            ],
        }
    }
}

pub struct Request {
    pub(super) report: Report,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    /// The conditions that a query can hold. Its window is not set.
    pub filter: Query,
    pub(super) format: Vec<Text>,
    pub(super) grouping: Vec<Text>,
    /// The words that stand alone.
    switches: Vec<&'static str>,
    /// None for all.
    pub(super) top_count: Option<u32>,
    pub(super) reservation_flags: u64,
}

impl Request {
    pub fn parse(words: &[String], clock: &Clock) -> Result<Self> {
        let [family, name, conditions @ ..] = words else {
            bail!("name a report, such as: cluster utilization");
        };
        let report = Report::parse(family, name)?;
        let (start, end, filter) = Default::default();
        let (format, grouping, switches) = Default::default();
        let mut request =
            Self { report, start, end, filter, format, grouping, switches, top_count: Some(10), reservation_flags: 0 };
        let [switches, keys] = report.vocabulary();
        let find = |typed, known: &[(&'static str, usize)]| {
            known.iter().find(|(name, least)| abbreviates(typed, name, *least)).map(|(name, _)| *name)
        };
        let mut jobs = Vec::new();
        for word in conditions {
            let (key, value) = match word.split_once('=') {
                Some((key, value)) => (find(key, keys), value.strip_prefix('=').unwrap_or(value)),
                None => (find(word, &[("all_clusters", 1)]).or(find(word, switches)).or(Some(keys[0].0)), &**word),
            };
            match key.with_context(|| format!("unknown condition: {word}"))? {
                "start" => request.start = Some(clock.parse(value)?),
                "end" => request.end = Some(clock.parse(value)?.min(clock.now)),
                "jobs" => jobs.extend(lists::split(value)),
                key => request.set(key, value).with_context(|| word.clone())?,
            }
        }
        request.filter.jobs = jobs.iter().map(|job| job_id::parse_selector(job)).collect::<Result<_, _>>()?;

        Ok(request)
    }

    fn set(&mut self, key: &'static str, value: &str) -> Result<()> {
        let (filter, items) = (&mut self.filter, lists::split(value));
        let ids = || items.iter().map(|id| id.parse::<u32>()).collect::<Result<Vec<_>, _>>();
        match key {
            "clusters" => filter.clusters.extend(items),
            "accounts" | "acct" => filter.accounts.extend(items),
            "partitions" => filter.partitions.extend(items),
            "qoslevel" => filter.qos.extend(items),
            "wckeys" => filter.wckeys.extend(items),
            "names" => filter.names.extend(items),
            "users" => filter.users.extend(items.iter().map(|name| people::user(name))),
            "associations" => filter.associations.extend(ids()?),
            "gid" => filter.gids.extend(ids()?),
            "ids" => filter.reservations.extend(ids()?),
            "nodes" => filter.hosts = Some(Hosts::parse(value).context("it is not a list of nodes")?),
            "flags" => self.reservation_flags |= codes::parse_reservation_flags(&items)?,
            "format" => self.format.extend(items),
            "grouping" if value.starts_with(['i', 'I']) => self.switches.push("individual"),
            "grouping" => self.grouping.extend(items),
            "topcount" => self.top_count = value.parse::<i64>()?.try_into().ok(),
            switch => self.switches.push(switch),
        }
        ensure!(self.format.len() + self.grouping.len() <= 1000, "a report may have up to 1000 columns");
        Ok(())
    }

    pub fn has(&self, switch: &str) -> bool {
        self.switches.contains(&switch)
    }

    pub(super) fn wants_user(&self, name: &str) -> bool {
        let is_it = |user: &User| user.name.as_ref().is_some_and(|wanted| wanted.eq_ignore_ascii_case(name));
        self.filter.users.is_empty() || self.filter.users.iter().any(is_it)
    }

    /// In whole local hours, and at least one. The default is yesterday.
    pub(super) fn window(&self, clock: &Clock, dialect: Dialect) -> Option<Window> {
        // Seconds to add before cutting to the hour. 24.11 rounds to the minute and then to the hour, 26.05 outwards.
        let (for_start, for_end) = if dialect == Dialect::V2411 { (1830, 1830) } else { (0, 3599) };
        let hour = |time: Option<Timestamp>, added, default: Date| {
            let Some(time) = time else { return clock.at(default.into()) };
            let later = clock.local(time).checked_add(SignedDuration::from_secs(added)).ok()?;
            clock.at(later.with().minute(0).second(0).build().ok()?)
        };
        let today = clock.local(clock.now).date();
        let start = hour(self.start, for_start, today.yesterday().ok()?)?;
        Some(Window { start, end: hour(self.end, for_end, today)?.max(start + Seconds::HOUR) })
    }
}
