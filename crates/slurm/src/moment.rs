//! Points in time, as sacct reads and prints them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use sledger_model::{Timestamp, Window};

use crate::{Invalid, digits, write_number, write_two_digits};

/// The present, and the zone in which local times are read and written.
#[derive(Clone, Debug)]
pub struct Clock {
    pub now: Timestamp,
    pub zone: TimeZone,
}

fn instant(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_second(time.0.clamp(0, Timestamp::MAX.0)).expect("clamped to the calendar")
}

const NAMED_HOURS: [(&str, i8); 5] = [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
const UNITS: [(&str, i64); 5] =
    [("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", 86_400), ("weeks", 604_800)];

impl Clock {
    pub fn local(&self, time: Timestamp) -> DateTime {
        self.zone.to_datetime(instant(time))
    }

    pub fn at(&self, local: DateTime) -> Option<Timestamp> {
        self.zone.to_timestamp(local).ok().map(|time| Timestamp(time.as_second()))
    }

    /// A value of `--starttime` or `--endtime`.
    pub fn parse(&self, text: &str) -> Result<Timestamp, Invalid> {
        let lower = text.trim().to_ascii_lowercase();
        let time = match (lower.strip_prefix("now"), lower.strip_prefix("uts")) {
            (Some(offset), _) => parse_offset(offset).and_then(|offset| self.now.0.checked_add(offset)).map(Timestamp),
            (_, Some(seconds)) => digits(seconds).map(Timestamp),
            _ => self.parse_local(&lower).and_then(|local| self.at(local)),
        };
        time.ok_or_else(|| Invalid::new(text, "a time such as 2026-06-01, 2026-06-01T08:30 or now-2days"))
    }

    fn parse_local(&self, text: &str) -> Option<DateTime> {
        let today = self.local(self.now).date();
        if let Some(time) = parse_time(text) {
            return Some(today.to_datetime(time));
        }
        let whole_day = parse_date(text, today).map(DateTime::from);
        whole_day.or_else(|| {
            text.match_indices(['t', '-', ' ']).find_map(|(at, _)| {
                let (before, after) = (text[..at].trim(), text[at + 1..].trim());
                let joined = |date, time| Some(parse_date(date, today)?.to_datetime(parse_time(time)?));
                joined(before, after).or_else(|| joined(after, before))
            })
        })
    }

    /// sacct's default window depends on whether jobs and states were named.
    pub fn window(&self, start: Option<Timestamp>, end: Option<Timestamp>, by_id: bool, by_state: bool) -> Window {
        let start = start.or(match (by_id, by_state) {
            (true, _) => None,
            (false, true) => Some(self.now),
            (false, false) => self.at(self.local(self.now).date().into()),
        });
        let end = end.or(start.filter(|_| by_state)).unwrap_or(self.now);
        let start = start.unwrap_or_default();
        // The window excludes its end, but must hold its start and the present second.
        Window { start, end: Timestamp(end.0.saturating_add((end == start || end == self.now).into())) }
    }

    pub fn write(&self, out: &mut String, time: Timestamp, format: &TimeFormat) {
        let local = self.local(time);
        let pattern = match format {
            TimeFormat::Standard => return write_standard(out, local),
            TimeFormat::Custom(pattern) => pattern,
            TimeFormat::Relative => {
                let today = self.local(self.now).date();
                match (local.year() - today.year(), local.day_of_year() - today.day_of_year()) {
                    (0, -1) => "Ystday %H:%M",
                    (0, 0) => "%H:%M:%S",
                    (0, 1) => "Tomorr %H:%M",
                    (0, 2..=6) => "%a %H:%M",
                    (0, _) => "%-d %b %H:%M",
                    _ => "%-d %b %Y",
                }
            }
        };
        let like_strftime = Config::new().custom(PosixCustom::new()).lenient(true);
        let zoned = instant(time).to_zoned_datetime(self.zone.clone());
        BrokenDownTime::from(&zoned)
            .format_with_config(&like_strftime, pattern, out)
            .expect("lenient formats cannot fail");
    }
}

/// The value of `SLURM_TIME_FORMAT`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TimeFormat {
    #[default]
    Standard,
    Relative,
    Custom(String),
}

impl TimeFormat {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        match text {
            "" | "standard" => Ok(Self::Standard),
            "relative" => Ok(Self::Relative),
            _ if text.contains('%') => Ok(Self::Custom(text.to_owned())),
            _ => Err(Invalid::new(text, "standard, relative or a strftime format")),
        }
    }
}

fn write_standard(out: &mut String, local: DateTime) {
    write_number(out, local.year());
    for (mark, part) in ['-', '-', 'T', ':', ':'].into_iter().zip([
        local.month(),
        local.day(),
        local.hour(),
        local.minute(),
        local.second(),
    ]) {
        out.push(mark);
        write_two_digits(out, part as u64);
    }
}

/// What follows `now`: nothing, or such as `-2days`.
fn parse_offset(text: &str) -> Option<i64> {
    let text = text.replace(' ', "");
    if text.is_empty() {
        return Some(0);
    }
    let (count, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (_, seconds) = UNITS.iter().find(|(name, _)| name.starts_with(unit))?;
    count.starts_with(['+', '-']).then(|| count.parse::<i64>().ok()?.checked_mul(*seconds))?
}

fn parse_time(text: &str) -> Option<Time> {
    if let Some((_, hour)) = NAMED_HOURS.iter().find(|(name, _)| *name == text) {
        return Time::new(*hour, 0, 0, 0).ok();
    }
    let half = [("am", 0), ("pm", 12)].iter().find_map(|(suffix, hours)| Some((text.strip_suffix(suffix)?, hours)));
    let parts: Vec<i8> = half.map_or(text, |(clock, _)| clock).trim().split(':').map(digits).collect::<Option<_>>()?;
    let (hour, minute, second) = match parts[..] {
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match half {
        Some((_, hours)) => (hour <= 12).then_some(hour % 12 + hours)?,
        None => hour,
    };
    Time::new(hour, minute, second, 0).ok()
}

fn parse_date(text: &str, today: Date) -> Option<Date> {
    match text {
        "today" => return Some(today),
        "tomorrow" => return today.tomorrow().ok(),
        _ => {}
    }
    let parts: Vec<&str> = match text.find(['-', '/', '.']) {
        Some(at) => text.split(&text[at..=at]).collect(),
        None => (0..text.len()).step_by(2).map(|at| text.get(at..at + 2)).collect::<Option<_>>()?,
    };
    let (year, month, day) = match (&parts[..], text.contains('-')) {
        (&[year, month, day], true) if year.len() == 4 => (digits(year)?, digits(month)?, day),
        (&[month, day, year], false) if year.len() == 2 => (2000 + digits::<i16>(year)?, digits(month)?, day),
        // Without a year, a month that is still to come is last year's.
        (&[month, day], false) => {
            digits(month).map(|month| (today.year() - i16::from(month > today.month()), month, day))?
        }
        _ => return None,
    };
    // As with mktime, 31 June is 1 July: scripts end every month on the 31st.
    let day = digits::<i64>(day).filter(|day| (1..=31).contains(day))?;
    Date::new(year, month, 1).ok()?.checked_add(jiff::Span::new().days(day - 1)).ok()
}
