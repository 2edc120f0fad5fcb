//! The lists and ranges that options take.

use std::ops::RangeInclusive;

use sledger_model::Text;

use crate::Invalid;
use crate::size::{self, Unit};

/// `a,b`, or the same in quotes. Slurm stores a quote inside a name as a backtick.
pub fn split(list: &str) -> Vec<Text> {
    let list = match list.chars().next() {
        Some(quote @ ('"' | '\'')) => list[1..].split(quote).next().unwrap_or_default(),
        _ => list,
    };
    list.split(',').filter(|item| !item.is_empty()).map(|item| item.replace(['"', '\''], "`").into()).collect()
}

/// Of an option that may be repeated.
pub fn split_all(lists: &[String]) -> Vec<Text> {
    lists.iter().flat_map(|list| split(list)).collect()
}

/// `4`, `2-8` or `1k-2k`. None for 0 or `*`, which set no condition.
pub fn parse_range(text: &str) -> Result<Option<RangeInclusive<u32>>, Invalid> {
    if text == "*" {
        return Ok(None);
    }
    let count = |text| u32::try_from(size::parse(text, Unit::One, 1024).ok()?).ok();
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    let range =
        count(least).zip(if most == "*" { Some(u32::MAX) } else { count(most) }).map(|(least, most)| least..=most);
    let range = range.ok_or_else(|| Invalid::new(text, "a count or a range, such as 4 or 2-8"))?;
    Ok(Some(range).filter(|range| *range.start() > 0))
}
