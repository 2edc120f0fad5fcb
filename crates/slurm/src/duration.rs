//! Lengths of time.

use sledger_model::{Micros, Seconds, TimeLimit};

use crate::{Invalid, digits, write_number, write_two_digits};

/// `[days-]HH:MM:SS`
pub fn write(out: &mut String, Seconds(seconds): Seconds) {
    if seconds >= 86_400 {
        write_number(out, seconds / 86_400);
        out.push('-');
    }
    write_two_digits(out, seconds / 3600 % 24);
    out.push(':');
    write_minutes(out, seconds);
}

fn write_minutes(out: &mut String, seconds: u64) {
    write_two_digits(out, seconds / 60 % 60);
    out.push(':');
    write_two_digits(out, seconds % 60);
}

/// As TotalCPU is written: `MM:SS.mmm` below an hour, unless it is whole seconds.
pub fn write_cpu(out: &mut String, time: Micros) {
    let (seconds, millis) = (time.whole_seconds(), time.millis() % 1000);
    if seconds.0 >= 3600 || millis == 0 {
        return write(out, seconds);
    }
    write_minutes(out, seconds.0);
    out.push('.');
    write_number(out, millis / 100);
    write_two_digits(out, millis);
}

/// `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
pub fn parse(text: &str) -> Result<Seconds, Invalid> {
    let sum = || {
        let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
        let units: &[u64] = match (days, clock.matches(':').count()) {
            (None, 0 | 1) => &[60, 1],
            (_, 0..=2) => &[3600, 60, 1],
            _ => return None,
        };
        let mut parts = days.zip(Some(&86_400)).into_iter().chain(clock.split(':').zip(units));
        parts.try_fold(0u64, |sum, (part, unit)| sum.checked_add(digits::<u64>(part)?.checked_mul(*unit)?))
    };
    sum().map(Seconds).ok_or_else(|| Invalid::new(text, "a duration such as 30, 1:30:00 or 2-12"))
}

/// As `write` and `write_cpu` give it. A spreadsheet may have put a comma for the point.
pub fn parse_cpu(text: &str) -> Result<Micros, Invalid> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let fraction = digits::<u64>(fraction).and_then(|_| digits(format!("{fraction:0<6}").get(..6)?));
    let time = parse(whole)
        .ok()
        .filter(|_| whole.contains(':'))
        .zip(fraction)
        .map(|(whole, fraction)| whole.micros() + Micros(fraction));
    time.ok_or_else(|| Invalid::new(text, "a duration such as 01:30:00 or 30:00.500"))
}

pub fn parse_limit(text: &str) -> Result<TimeLimit, Invalid> {
    match text.to_ascii_lowercase().as_str() {
        "unlimited" | "infinite" | "-1" => Ok(TimeLimit::Unlimited),
        "partition_limit" => Ok(TimeLimit::OfPartition),
        _ => parse(text).map(|limit| if limit.0 == 0 { TimeLimit::Unlimited } else { TimeLimit::Of(limit) }),
    }
}
