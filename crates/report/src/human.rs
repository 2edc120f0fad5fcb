//! Figures and text for people to read.

use std::borrow::Cow;

use sledger_model::{Basis, Bytes, Figure, Micros};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const NOT_MEASURED: &str = "not measured";

/// With control characters spelled out, so that a job's name cannot steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |character: char| {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) || !text.contains(steers) {
        return text.into();
    }
    text.chars()
        .map(|character| if steers(character) { character.escape_default().to_string() } else { character.into() })
        .collect()
}

/// Printable, and at most `width` columns wide.
pub fn clipped(text: &str, width: usize) -> String {
    let text = printable(text);
    if text.width() <= width {
        return text.into_owned();
    }
    let mut taken = 0;
    let fits = |character: &char| {
        taken += character.width().unwrap_or(0);
        taken < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// With a capital and a full stop.
pub fn sentence(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// `12,345.60`
pub fn grouped(number: f64, decimals: usize) -> String {
    let mut text = format!("{number:.decimals$}");
    let (first, point) = (usize::from(text.starts_with('-')), text.find('.').unwrap_or(text.len()));
    (first + 1..point).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
    text
}

/// With decimals only while it is small. What is not nothing never looks it.
pub fn amount(number: f64) -> String {
    match number {
        0.0 => "0".to_owned(),
        ..0.005 => "<0.01".to_owned(),
        ..1.0 => grouped(number, 2),
        ..100.0 => grouped(number, 1),
        _ => grouped(number, 0),
    }
}

/// With a decimal where it would otherwise pass for none or for all.
pub fn whole_percent(fraction: f64) -> String {
    let is_near_an_end = (0.0005..0.015).contains(&fraction) || (0.995..0.9995).contains(&fraction);
    if is_near_an_end { percent(fraction) } else { format!("{}%", (fraction * 100.0).round() as i64) }
}

pub fn bytes(Bytes(bytes): Bytes) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    let amount = bytes as f64 / 1024f64.powi(power as i32);
    let decimals = usize::from(power > 0 && amount < 100.0);
    format!("{amount:.decimals$} {}", ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize])
}

pub fn time(time: Micros) -> String {
    match time.whole_seconds().0 {
        0 if time.0 > 0 => format!("{:.1} ms", time.0 as f64 / 1e3),
        seconds @ ..60 if time.0.is_multiple_of(1_000_000) => format!("{seconds} s"),
        ..60 => format!("{:.2} s", time.as_seconds()),
        _ => sledger_slurm::written(|out| sledger_slurm::duration::write(out, time.whole_seconds())),
    }
}

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The figure, marked unless it can be taken as it stands.
pub fn figure<T>(figure: Figure<T>, show: impl FnOnce(T) -> String) -> String {
    match figure.basis {
        Basis::Exact | Basis::Reported => show(figure.value),
        Basis::AtLeast => format!("over {}", show(figure.value)),
        basis => format!("{} ({})", show(figure.value), basis.name()),
    }
}

/// Left-aligned columns, each as wide as it needs to be.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// The line under a list that was cut short.
pub fn more(all: usize, shown: usize) -> String {
    if all > shown { format!("  and {} more, listed by --json\n", all - shown) } else { String::new() }
}
