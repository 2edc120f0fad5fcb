//! Sorting by a column.

use std::cmp::Ordering;

use anyhow::{Result, bail};

use super::{Column, Value};

pub struct Order<'a, T> {
    pub column: &'a Column<T>,
    pub is_descending: bool,
}

impl<'a, T> Order<'a, T> {
    /// A key, a heading, or the start of one key. `cpu` means `cpu_efficiency`, and a `-` before it the highest first.
    pub fn parse(columns: &'a [Column<T>], typed: &str) -> Result<Self> {
        let name = typed.trim().trim_start_matches(['-', '+']).to_lowercase().replace(['-', ' '], "_");
        let matching =
            |is_it: &dyn Fn(&Column<T>) -> bool| columns.iter().filter(|column| is_it(column)).collect::<Vec<_>>();
        let candidates = [
            matching(&|column| column.key == name),
            matching(&|column| {
                column.key.strip_suffix("_efficiency") == Some(if name == "mem" { "memory" } else { &name })
            }),
            matching(&|column| column.heading.replace(' ', "_").eq_ignore_ascii_case(&name) && !name.is_empty()),
            matching(&|column| column.key.starts_with(&name)),
        ];
        let keys = |columns: &mut dyn Iterator<Item = &Column<T>>| {
            columns.map(|column| column.key).collect::<Vec<_>>().join(", ")
        };
        match candidates.iter().find(|found| !found.is_empty()).map(Vec::as_slice) {
            Some([column]) => Ok(Self { column, is_descending: typed.trim().starts_with('-') }),
            Some(several) => bail!("to sort by {typed:?} could mean {}", keys(&mut several.iter().copied())),
            None => bail!("there is no column {typed:?} to sort by; there are {}", keys(&mut columns.iter())),
        }
    }

    /// What is absent comes last, either way.
    pub fn compare(&self, one: &T, other: &T) -> Ordering {
        let rising = |one: Value, other: Value| one.partial_cmp(&other).unwrap_or(Ordering::Equal);
        match (self.column.value(one), self.column.value(other)) {
            (Some(one), Some(other)) if self.is_descending => rising(other, one),
            (Some(one), Some(other)) => rising(one, other),
            (one, other) => one.is_none().cmp(&other.is_none()),
        }
    }
}
