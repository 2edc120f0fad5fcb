//! One row of a table, read by column name. Slurm's markers for "no value" end here.

use std::borrow::Cow;
use std::ops::Range;

use sledger_model::{Note, NoteValue, Notes, Resources, Text, Timestamp};
use sledger_slurm::codes::{INFINITE, NO_VALUE, NO_VALUE_64};
use sledger_slurm::tres;

/// The values of a row, as text.
#[derive(Default)]
pub struct Cells {
    bytes: Vec<u8>,
    values: Vec<Option<Range<usize>>>,
}

impl Cells {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.values.clear();
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// `append` returns false for NULL.
    #[inline]
    pub fn push_with(&mut self, append: impl FnOnce(&mut Vec<u8>) -> crate::Result<bool>) -> crate::Result<()> {
        let start = self.bytes.len();
        let is_value = append(&mut self.bytes)?;
        self.values.push(is_value.then_some(start..self.bytes.len()));
        Ok(())
    }

    fn at(&self, index: usize) -> Option<&[u8]> {
        Some(&self.bytes[self.values.get(index)?.clone()?])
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

#[inline]
fn unsigned(bytes: &[u8]) -> Option<u64> {
    let digit = |byte: &u8| byte.is_ascii_digit().then(|| u64::from(byte - b'0'));
    bytes.first()?;
    bytes.iter().try_fold(0u64, |number, byte| number.checked_mul(10)?.checked_add(digit(byte)?))
}

/// A site's own resources are named by their ids until its `tres_table` has been read.
fn resource_name(id: u64) -> Cow<'static, str> {
    let built_in = tres::BUILT_IN.get((id as usize).wrapping_sub(1));
    built_in.map_or_else(|| id.to_string().into(), |name| Cow::Borrowed(*name))
}

impl Cells {
    fn raw(&self, column: Column) -> Option<&[u8]> {
        self.at(column.index?)
    }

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
            Some(time) if time == 0 || time == NO_VALUE.into() || time == INFINITE.into() || time >= NO_VALUE_64 => {
                Ok(None)
            }
            Some(time) if time > Timestamp::MAX.0 as u64 => Err(self.bad(column, "a time before the year 2514")),
            time => Ok(time.map(|time| Timestamp(time as i64))),
        }
    }

    /// Each `id=count` of a TRES string, by name.
    #[inline]
    pub fn each_resource(&self, column: Column, mut each: impl FnMut(&str, Option<u64>)) -> Parsed<()> {
        for pair in self.raw(column).unwrap_or_default().split(|byte| *byte == b',').filter(|pair| !pair.is_empty()) {
            let parse = || {
                let (id, count) = pair.split_at(pair.iter().position(|byte| *byte == b'=')?);
                Some((unsigned(id)?, if count == b"=-1" { u64::MAX } else { unsigned(&count[1..])? }))
            };
            let (id, count) = parse().ok_or_else(|| self.bad(column, "a list of id=count"))?;
            each(&resource_name(id), (count < NO_VALUE_64).then_some(count));
        }
        Ok(())
    }

    pub fn resources(&self, column: Column) -> Parsed<Resources> {
        let mut resources = Resources::default();
        self.each_resource(column, |name, count| {
            count.into_iter().for_each(|count| tres::set(&mut resources, name, count))
        })?;
        Ok(resources)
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
