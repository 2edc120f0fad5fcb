//! The filters that every report of sledger's own takes, on the command line and in a page's address.

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use sledger_model::hostlist::Hosts;
use sledger_model::{Query, Seconds, Text, Timestamp, Window, digits};
use sledger_slurm::moment::Clock;
use sledger_slurm::{lists, state};

use crate::people;
use crate::period::Period;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// These users' jobs
    #[arg(short, long, value_name = "LIST")]
    pub user: Vec<String>,
    /// Your own jobs
    #[arg(long)]
    pub me: bool,
    /// Jobs of these accounts
    #[arg(short = 'A', long, value_name = "LIST")]
    pub account: Vec<String>,
    /// Jobs in these partitions
    #[arg(short = 'r', long, short_alias = 'p', value_name = "LIST")]
    pub partition: Vec<String>,
    /// Jobs with these QOS
    #[arg(short, long, value_name = "LIST")]
    pub qos: Vec<String>,
    /// Jobs that are in these states, or ended in them, such as failed,timeout,oom
    #[arg(short, long, value_name = "LIST")]
    pub state: Vec<String>,
    /// Jobs with these names; * stands for any text
    #[arg(long, value_name = "LIST")]
    pub name: Vec<String>,
    /// Jobs on any of these nodes, such as n[1-4]
    #[arg(short = 'N', long, value_name = "NODES")]
    pub node: Option<String>,
    /// Jobs on these clusters; those of sledger run are on "local"
    #[arg(short = 'M', long, visible_alias = "clusters", value_name = "LIST")]
    pub cluster: Vec<String>,
    /// From then on: 12h, 7d, 2w, 3mo, 1y, 2026, 2026-06, 2026-06-01, yesterday, last-month, this-year or all
    #[arg(short = 'S', long, value_name = "TIME")]
    pub since: Option<String>,
    /// Up to then, which is left out [default: now]
    #[arg(short = 'E', long, value_name = "TIME")]
    pub until: Option<String>,
}

const AGES: [(&[&str], u64); 7] = [
    (&["", "sec", "second"], 1),
    (&["min", "minute"], 60),
    (&["h", "hour"], 3600),
    (&["d", "day"], 86_400),
    (&["w", "week"], 7 * 86_400),
    (&["mo", "month"], 30 * 86_400),
    (&["y", "year"], 365 * 86_400),
];

fn age(text: &str) -> Option<Seconds> {
    let (count, unit) = text.split_at(text.find(|each: char| !each.is_ascii_digit())?);
    let unit = Some(unit.trim()).filter(|unit| !unit.is_empty())?.trim_end_matches(" ago").trim_end_matches('s');
    Some(Seconds(AGES.iter().find(|(names, _)| names.contains(&unit))?.1).times(digits::<u64>(count)?))
}

pub fn length_of_time(typed: &str) -> Result<Seconds> {
    age(&typed.trim().to_lowercase()).context("it is not a length of time such as 90s, 30min, 2h or 1d")
}

/// `this-month` or `last-week`.
fn named_period(text: &str, clock: &Clock) -> Option<Timestamp> {
    let (which, period) = if text == "yesterday" { ("last", "day") } else { text.split_once(['-', ' '])? };
    let period = Period::named(period)?;
    let this = period.start(clock.now, clock)?;
    match which {
        "this" => Some(this),
        "last" => period.start(Timestamp(this.0 - 1), clock),
        _ => None,
    }
}

/// With the year first, so that nothing is ambiguous. The month and the day may be left out.
fn date(text: &str) -> Option<Date> {
    let mut parts = text.split(['-', '/', '.']);
    let year = digits(parts.next().filter(|year| year.len() == 4)?).filter(|year| *year >= 1970)?;
    let [month, day] = [(); 2].map(|()| parts.next().map_or(Some(1), digits));
    Date::new(year, month?, day?).ok().filter(|_| parts.next().is_none())
}

/// Also whatever sacct takes.
pub fn moment(typed: &str, clock: &Clock) -> Result<Timestamp> {
    let text = typed.trim().to_lowercase();
    let time = (text == "all").then_some(Timestamp(0));
    let time = time
        .or_else(|| Some(Timestamp(clock.now.0.saturating_sub_unsigned(age(&text)?.0))))
        .or_else(|| named_period(&text, clock))
        .or_else(|| clock.at(date(&text)?.into()))
        .or_else(|| Some(Timestamp(text.parse::<jiff::Timestamp>().ok()?.as_second())))
        .or_else(|| clock.parse(&text).ok());
    let time = time.with_context(|| {
        format!("{typed:?} is not a time such as 30min, 7d, 3mo, 2026-06, 2026-06-01 or last-month")
    })?;
    Ok(time.clamp(Timestamp(0), Timestamp::MAX))
}

/// `a, b` is two names, as people type it.
fn names(lists: &[String]) -> Vec<Text> {
    lists::split_all(lists).iter().map(|name| name.trim()).filter(|name| !name.is_empty()).map(Text::from).collect()
}

impl Filter {
    /// With no `since`, it goes back by `usually` from its end.
    pub fn query(&self, usually: Seconds, clock: &Clock) -> Result<Query> {
        let time = |typed: &Option<String>, name: &'static str| {
            typed.as_deref().map(|typed| moment(typed, clock).context(name)).transpose()
        };
        let end = time(&self.until, "until")?.unwrap_or(clock.now + Seconds(1));
        let start = time(&self.since, "since")?.unwrap_or(Timestamp(end.0.saturating_sub_unsigned(usually.0).max(0)));
        ensure!(start < end, "since ({}) is not before until ({})", clock.local(start), clock.local(end));
        let hosts =
            |list: &String| Hosts::parse(list.trim()).with_context(|| format!("{list:?} is not a list of nodes"));
        let users = names(&self.user).into_iter().map(|user| people::user(&user));
        Ok(Query {
            window: Window { start, end },
            users: users.chain(self.me.then(people::this_user)).collect(),
            accounts: names(&self.account),
            partitions: names(&self.partition),
            qos: names(&self.qos),
            states: names(&self.state)
                .iter()
                .map(|name| state::parse(&name.replace(['-', ' '], "_")))
                .collect::<Result<_, _>>()?,
            names: names(&self.name),
            hosts: self.node.as_ref().map(hosts).transpose()?,
            clusters: names(&self.cluster),
            every_run: true,
            never_eligible: true,
            ..Query::default()
        })
    }
}

/// `2026-06-01 to 2026-07-01`, with the time of day where it is not midnight.
pub fn window_in_words(window: Window, clock: &Clock) -> String {
    let words = |time| clock.local(time).strftime("%F %R").to_string().trim_end_matches(" 00:00").to_owned();
    if window.start.0 == 0 {
        format!("up to {}", words(window.end))
    } else {
        format!("from {} to {}", words(window.start), words(window.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_write_them() {
        // Friday 2026-07-03, 12:00 in Oslo.
        let clock = Clock {
            now: Timestamp(1_783_072_800),
            zone: jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(),
        };
        for (typed, meant) in [
            ("7d", "2026-06-26T12:00:00"),
            ("36 Hours ago", "2026-07-02T00:00:00"),
            ("2026", "2026-01-01T00:00:00"),
            ("2026-06", "2026-06-01T00:00:00"),
            ("2026/6/2", "2026-06-02T00:00:00"),
            ("2026-06-02 08:30", "2026-06-02T08:30:00"),
            ("2026-06-02T08:30:00Z", "2026-06-02T10:30:00"),
            ("yesterday", "2026-07-02T00:00:00"),
            ("this-week", "2026-06-29T00:00:00"),
            ("Last Quarter", "2026-04-01T00:00:00"),
            ("now-2days", "2026-07-01T12:00:00"),
        ] {
            assert_eq!(clock.local(moment(typed, &clock).unwrap()).to_string(), meant, "{typed}");
        }
        for ambiguous in ["3m", "7", "01.06.2026", "2026-13", "", "next-week"] {
            assert!(moment(ambiguous, &clock).is_err(), "{ambiguous}");
        }
    }
}
