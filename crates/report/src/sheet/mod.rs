//! Rows under typed columns. One list of columns gives a table, JSON, CSV, Parquet, a page's table and the sort keys.

mod order;
mod parquet;
mod screen;
mod text;

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
pub use order::Order;
pub use screen::Screen;
use sledger_model::{Bytes, Micros, Timestamp};
use sledger_slurm::moment::Clock;

use crate::human;

/// What a number means, and so how people see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Text,
    /// A number that names something.
    Id,
    Count,
    /// Seconds since 1970.
    Moment,
    Seconds,
    /// A count times seconds, shown in hours.
    HeldSeconds,
    /// Shown in GiB hours.
    ByteSeconds,
    Bytes,
    /// A fraction that should be near 1.
    Efficiency,
    Fraction,
    /// Shown in kWh.
    Joules,
    Money,
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Value<'a> {
    Text(Cow<'a, str>),
    Whole(i64),
    Real(f64),
}

type Getter<T> = Box<dyn for<'a> Fn(&'a T) -> Option<Value<'a>>>;

pub struct Column<T> {
    pub key: &'static str,
    pub unit: Unit,
    is_real: bool,
    /// Empty for those that only programs get.
    pub heading: &'static str,
    /// Where room is short, the highest go first. Those with 0 stay, even if they are empty.
    pub rank: u8,
    get: Getter<T>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Poor,
    Bad,
}

impl<T> Column<T> {
    fn new(key: &'static str, unit: Unit, is_real: bool, get: Getter<T>) -> Self {
        Self { key, unit, is_real, heading: "", rank: 0, get }
    }

    /// Empty text is absent.
    pub fn text(key: &'static str, get: impl for<'a> Fn(&'a T) -> Cow<'a, str> + 'static) -> Self {
        Self::new(
            key,
            Unit::Text,
            false,
            Box::new(move |row| Some(get(row)).filter(|text| !text.is_empty()).map(Value::Text)),
        )
    }

    pub fn whole<N: TryInto<i64>>(key: &'static str, unit: Unit, get: impl Fn(&T) -> Option<N> + 'static) -> Self {
        Self::new(key, unit, false, Box::new(move |row| get(row)?.try_into().ok().map(Value::Whole)))
    }

    pub fn real(key: &'static str, unit: Unit, get: impl Fn(&T) -> Option<f64> + 'static) -> Self {
        Self::new(key, unit, true, Box::new(move |row| get(row).filter(|real| real.is_finite()).map(Value::Real)))
    }

    pub fn moment(key: &'static str, get: impl Fn(&T) -> Option<Timestamp> + 'static) -> Self {
        Self::whole(key, Unit::Moment, move |row| get(row).map(|time| time.0.clamp(0, Timestamp::MAX.0)))
    }

    #[must_use]
    pub fn shown(self, heading: &'static str, rank: u8) -> Self {
        Self { heading, rank, ..self }
    }

    /// The same, of a row that may hold this one.
    pub fn within<Outer>(self, inner: fn(&Outer) -> Option<&T>) -> Column<Outer>
    where
        T: 'static,
        Outer: 'static,
    {
        let Self { key, unit, is_real, heading, rank, get } = self;
        Column { key, unit, is_real, heading, rank, get: Box::new(move |row| get(inner(row)?)) }
    }

    pub fn value<'a>(&self, row: &'a T) -> Option<Value<'a>> {
        (self.get)(row)
    }

    /// For people. Text may still hold control characters.
    pub fn words<'a>(&self, row: &'a T, clock: &Clock) -> Option<(Cow<'a, str>, Tone)> {
        let number = match self.value(row)? {
            Value::Text(text) => {
                let is_bad =
                    self.key == "state" && sledger_slurm::state::parse(&text).is_ok_and(crate::jobs::is_failure);
                return Some((text, if is_bad { Tone::Bad } else { Tone::Plain }));
            }
            Value::Whole(whole) => whole as f64,
            Value::Real(real) => real,
        };
        let tone = if self.unit == Unit::Efficiency { Tone::of_efficiency(number) } else { Tone::Plain };
        Some((self.unit.words(number, clock).into(), tone))
    }
}

impl Tone {
    pub fn of_efficiency(fraction: f64) -> Self {
        match fraction {
            ..0.2 => Self::Bad,
            ..0.5 => Self::Poor,
            _ => Self::Plain,
        }
    }
}

pub fn in_cents(money: f64) -> f64 {
    (money * 100.0).round() / 100.0
}

impl Unit {
    pub fn words(self, number: f64, clock: &Clock) -> String {
        match self {
            Self::Text | Self::Id => number.to_string(),
            Self::Count => human::grouped(number, 0),
            Self::Moment => clock.local(Timestamp(number as i64)).strftime("%F %R").to_string(),
            Self::Seconds => human::time(Micros((number * 1e6).round() as u64)),
            Self::HeldSeconds => human::amount(number / 3600.0),
            Self::ByteSeconds => human::amount(number / 3600.0 / f64::from(1 << 30)),
            Self::Bytes => human::bytes(Bytes(number as u64)),
            Self::Efficiency | Self::Fraction => human::whole_percent(number),
            Self::Joules => human::amount(number / 3.6e6),
            Self::Money => human::grouped(in_cents(number), 2),
        }
    }
}

#[derive(Clone)]
pub enum Format {
    Table(Screen),
    /// An array of objects.
    Json,
    JsonLines,
    Csv,
    Parquet,
}

/// Where rows go. Nothing is whole until `finish`.
pub trait Sheet<T> {
    fn push(&mut self, row: &T) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

pub struct Output {
    pub out: Box<dyn Write + Send>,
    /// Then no text may hold a control character.
    pub is_terminal: bool,
}

impl Format {
    pub fn sheet<'a, T>(&'a self, columns: &'a [Column<T>], output: Output) -> Result<Box<dyn Sheet<T> + 'a>> {
        Ok(match self {
            Self::Table(screen) => Box::new(screen::Table::new(screen, columns, output.out)),
            Self::Json | Self::JsonLines => Box::new(text::Json::new(columns, output, matches!(self, Self::Json))),
            Self::Csv => Box::new(text::Csv::new(columns, output.out, output.is_terminal)?),
            Self::Parquet => Box::new(parquet::Parquet::new(columns, output.out)?),
        })
    }

    pub fn write<'r, T: 'r>(
        &self,
        columns: &[Column<T>],
        rows: impl IntoIterator<Item = &'r T>,
        output: Output,
    ) -> Result<()> {
        let mut sheet = self.sheet(columns, output)?;
        rows.into_iter().try_for_each(|row| sheet.push(row))?;
        sheet.finish()
    }
}

pub fn csv<T>(columns: &[Column<T>], rows: &[T]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut sheet = Box::new(text::Csv::new(columns, &mut bytes, false)?);
    rows.iter().try_for_each(|row| sheet.push(row))?;
    sheet.finish().map(|()| bytes)
}

pub fn json<T>(columns: &[Column<T>], row: &T) -> serde_json::Value {
    let value = |value| match value {
        Value::Text(text) => serde_json::Value::from(text),
        Value::Whole(whole) => whole.into(),
        Value::Real(real) => real.into(),
    };
    columns.iter().map(|column| (column.key, column.value(row).map(value))).collect()
}
