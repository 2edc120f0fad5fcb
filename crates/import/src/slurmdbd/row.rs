//! One row of a table, read by column name. Slurm's markers for "no value" end here.

use std::borrow::Cow;
use std::ops::Range;

use sledger_model::{Note, NoteValue, Notes, Resources, Text, Timestamp};
use sledger_slurm::codes::{INFINITE, NO_VALUE, NO_VALUE_64};
use sledger_slurm::tres;

/// Some rows' values, as text.
#[derive(Default)]
pub struct Rows {
    bytes: Vec<u8>,
    /// NULL is a range that runs backwards.
    values: Vec<Range<u32>>,
    /// Where each row's values end.
    ends: Vec<usize>,
}

impl Rows {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), values: Vec::with_capacity(bytes / 16), ends: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.values.clear();
        self.ends.clear();
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.values[..])
    }

    /// `append` returns false for NULL.
    #[inline(always)]
    pub fn push_value(&mut self, append: impl FnOnce(&mut Vec<u8>) -> crate::Result<bool>) -> crate::Result<()> {
        let start = self.bytes.len() as u32;
        let is_value = append(&mut self.bytes)?;
        self.values.push(if is_value { start..self.bytes.len() as u32 } else { start + 1..start });
        Ok(())
    }

    /// `find` returns a text, and says where in it each value is.
    #[inline(always)]
    pub fn push_values<'a>(&mut self, find: impl FnOnce(&mut dyn FnMut(Range<usize>)) -> &'a [u8]) {
        let start = self.bytes.len();
        let text = find(&mut |value| self.values.push((start + value.start) as u32..(start + value.end) as u32));
        self.bytes.extend_from_slice(text);
    }

    /// Of the row that has not been ended.
    pub fn width(&self) -> usize {
        self.values.len() - self.ends.last().unwrap_or(&0)
    }

    pub fn end_row(&mut self) {
        self.ends.push(self.values.len());
    }

    pub fn iter(&self) -> impl Iterator<Item = Cells<'_>> {
        [&0].into_iter()
            .chain(&self.ends)
            .zip(&self.ends)
            .map(|(start, end)| Cells { bytes: &self.bytes, values: &self.values[*start..*end] })
    }
}

/// The values of one row.
pub struct Cells<'a> {
    bytes: &'a [u8],
    values: &'a [Range<u32>],
}

impl Cells<'_> {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    #[inline]
    fn at(&self, index: usize) -> Option<&[u8]> {
        let Range { start, end } = *self.values.get(index)?;
        self.bytes.get(start as usize..end as usize)
    }

    /// As `name=value` pairs, for a person to read.
    pub fn describe(&self, names: &[String]) -> String {
        let pair = |index| {
            let name = names.get(index).map_or("?", String::as_str);
            self.at(index).map_or(format!("{name}=NULL"), |value| format!("{name}={:?}", sledger_slurm::decode(value)))
        };
        (0..self.len()).map(pair).collect::<Vec<_>>().join(", ")
    }
}

/// Where a column is in this release's table, if it has one.
#[derive(Clone, Copy)]
pub struct Column {
    name: &'static str,
    index: Option<usize>,
}

impl Column {
    pub fn find(name: &'static str, names: &[String]) -> Self {
        Self { name, index: names.iter().position(|known| known == name) }
    }

    pub fn exists(self) -> bool {
        self.index.is_some()
    }

    /// For a column that was renamed.
    pub fn or(self, older: Self) -> Self {
        if self.exists() { self } else { older }
    }
}

/// Declares a struct with one [`Column`] for each name.
macro_rules! columns {
    ($name:ident: $($column:ident)*) => {
        pub struct $name { $(pub $column: $crate::slurmdbd::row::Column),* }

        impl $name {
            pub fn new(names: &[String]) -> Self {
                Self { $($column: $crate::slurmdbd::row::Column::find(stringify!($column), names)),* }
            }
        }
    };
}
pub(crate) use columns;

/// Why a row cannot be used.
#[derive(Debug)]
pub struct BadRow(pub String);

pub type Parsed<T> = Result<T, BadRow>;

/// With what follows it.
#[inline]
fn leading_number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut rest) = (0u64, bytes);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        (number, rest) = (number.checked_mul(10)?.checked_add(u64::from(digit - b'0'))?, after);
    }
    (rest.len() < bytes.len()).then_some((number, rest))
}

#[inline]
fn unsigned(bytes: &[u8]) -> Option<u64> {
    leading_number(bytes).filter(|(_, rest)| rest.is_empty()).map(|(number, _)| number)
}

/// A site's own resources are named by their ids until its `tres_table` has been read.
pub fn resource_name(id: u64) -> Cow<'static, str> {
    let built_in = tres::BUILT_IN.get((id as usize).wrapping_sub(1));
    built_in.map_or_else(|| id.to_string().into(), |name| Cow::Borrowed(*name))
}

impl Cells<'_> {
    #[inline]
    fn raw(&self, column: Column) -> Option<&[u8]> {
        self.at(column.index?)
    }

    #[inline]
    pub fn are_equal(&self, one: Column, other: Column) -> bool {
        self.raw(one) == self.raw(other)
    }

    #[cold]
    pub fn bad(&self, column: Column, expected: &'static str) -> BadRow {
        BadRow(format!("{}: {}", column.name, sledger_slurm::Invalid::new(&self.text(column), expected)))
    }

    pub fn text(&self, column: Column) -> Text {
        self.raw(column).map(|bytes| sledger_slurm::decode(bytes).into()).unwrap_or_default()
    }

    /// Older releases declare some columns signed. A negative number stands for the same 32 bits.
    #[inline]
    pub fn number(&self, column: Column) -> Parsed<Option<u64>> {
        let parse = |bytes: &[u8]| match bytes.strip_prefix(b"-") {
            Some(magnitude) => Some(u32::try_from(unsigned(magnitude)?).ok()?.wrapping_neg().into()),
            None => unsigned(bytes),
        };
        self.raw(column).map(|bytes| parse(bytes).ok_or_else(|| self.bad(column, "a whole number"))).transpose()
    }

    pub fn required<T: TryFrom<u64>>(&self, column: Column) -> Parsed<T> {
        self.number(column)?.and_then(|number| number.try_into().ok()).ok_or_else(|| self.bad(column, "a valid value"))
    }

    /// A 32-bit value that is set.
    pub fn small(&self, column: Column) -> Parsed<Option<u32>> {
        let number =
            self.number(column)?.map(u32::try_from).transpose().map_err(|_| self.bad(column, "a 32-bit number"))?;
        Ok(number.filter(|number| *number < NO_VALUE))
    }

    pub fn nonzero(&self, column: Column) -> Parsed<Option<u32>> {
        Ok(self.small(column)?.filter(|number| *number != 0))
    }

    /// A figure that may have a fraction, and is set.
    pub fn real(&self, column: Column) -> Parsed<Option<f64>> {
        let parse = |bytes| str::from_utf8(bytes).ok()?.parse::<f64>().ok().filter(|real| real.is_finite());
        let real =
            self.raw(column).map(|bytes| parse(bytes).ok_or_else(|| self.bad(column, "a number"))).transpose()?;
        Ok(real.filter(|real| (real - f64::from(NO_VALUE)).abs() > 2.0 && (0.0..NO_VALUE_64 as f64).contains(real)))
    }

    pub fn time(&self, column: Column) -> Parsed<Option<Timestamp>> {
        match self.number(column)? {
            Some(time)
                if time == 0 || time == u64::from(NO_VALUE) || time == u64::from(INFINITE) || time >= NO_VALUE_64 =>
            {
                Ok(None)
            }
            Some(time) if time > Timestamp::MAX.0 as u64 => Err(self.bad(column, "a time before the year 2514")),
            time => Ok(time.map(|time| Timestamp(time as i64))),
        }
    }

    /// Each `id=count` of a TRES string. Most of a dump is these.
    #[inline]
    pub fn each_resource(&self, column: Column, mut each: impl FnMut(u64, Option<u64>)) -> Parsed<()> {
        let mut rest = self.raw(column).unwrap_or_default();
        loop {
            let (id, count);
            (id, count, rest) = match (rest, leading_number(rest)) {
                ([], _) => return Ok(()),
                ([b',', after @ ..], _) => {
                    rest = after;
                    continue;
                }
                (_, Some((id, [b'=', b'-', b'1', after @ ..]))) => (id, u64::MAX, after),
                (_, Some((id, [b'=', after @ ..]))) if let Some((count, after)) = leading_number(after) => {
                    (id, count, after)
                }
                _ => return Err(self.bad(column, "a list of id=count")),
            };
            each(id, (count < NO_VALUE_64).then_some(count));
        }
    }

    pub fn resources(&self, column: Column) -> Parsed<Resources> {
        let mut resources = Resources::default();
        self.each_resource(column, |id, count| {
            count.into_iter().for_each(|count| tres::set(&mut resources, &resource_name(id), count))
        })?;
        Ok(resources)
    }

    /// Sets `note` if the TRES string lists energy and says "no value".
    pub fn note_unset_energy(&self, column: Column, notes: &mut Notes, note: Note) {
        const UNSET: &[u8] = b"3=18446744073709551614";
        if self.raw(column).is_some_and(|list| list.split(|byte| *byte == b',').any(|part| part == UNSET)) {
            notes.set(note, NoteValue::Number(1));
        }
    }

    pub fn notes(&self, texts: &[(Note, Column)], numbers: &[(Note, Column)]) -> Parsed<Notes> {
        let mut notes = Notes::default();
        for (note, column) in numbers {
            if let Some(number) = self.number(*column)? {
                notes.set(*note, NoteValue::Number(number));
            }
        }
        for (note, column) in texts {
            notes.set_text(*note, self.text(*column));
        }
        Ok(notes)
    }
}
