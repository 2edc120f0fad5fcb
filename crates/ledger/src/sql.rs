//! What the rest of this crate sees of a database, whichever engine it is.
//!
//! Statements are in the SQL that both engines share, with `?1` for a parameter. `INDEXED BY` is for SQLite alone, and a
//! `+` before a column keeps either from using an index on it.

use std::ops::ControlFlow;

use crate::{Error, Result, postgres};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    /// Each answer costs a round trip, so ask for much at once.
    Postgres,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// As of one moment.
    Read,
    /// Excludes every other writer.
    Write,
    /// Writes more than memory may hold.
    Fill,
}

#[derive(Clone, Copy, Hash)]
pub enum Value<'a> {
    Number(Option<i64>),
    /// Comes back as it was, and sorts by its bytes. PostgreSQL keeps it as bytes, since its text cannot hold a NUL.
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Text that is only for people to read. PostgreSQL gets U+FFFD for a NUL.
    Label(&'a str),
}

macro_rules! numbers_are_values {
    ($($type:ty)*) => {$(
        impl From<$type> for Value<'_> {
            fn from(number: $type) -> Self {
                Self::Number(Some(number.into()))
            }
        }

        impl From<Option<$type>> for Value<'_> {
            fn from(number: Option<$type>) -> Self {
                Self::Number(number.map(i64::from))
            }
        }
    )*};
}

numbers_are_values!(i64 u32 u8 bool);

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Value::from($value)),*] };
}

pub(crate) use values;

pub enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

impl<'a> Row<'a> {
    pub fn optional(&self, column: usize) -> Result<Option<i64>> {
        match self {
            Self::Sqlite(row) => Ok(row.get(column)?),
            Self::Postgres(row) => postgres::number(row, column),
        }
    }

    pub fn number(&self, column: usize) -> Result<i64> {
        self.optional(column)?.ok_or(Error::Missing)
    }

    /// Empty for NULL.
    pub fn bytes(&self, column: usize) -> Result<&'a [u8]> {
        let bytes = match self {
            Self::Sqlite(row) => row.get_ref(column)?.as_bytes_or_null().map_err(rusqlite::Error::from)?,
            Self::Postgres(row) => postgres::bytes(row, column)?,
        };
        Ok(bytes.unwrap_or_default())
    }

    pub fn text(&self, column: usize) -> Result<&'a str> {
        Ok(str::from_utf8(self.bytes(column)?).map_err(minicbor::decode::Error::message)?)
    }
}

pub type Visitor<'a> = &'a mut dyn FnMut(&Row) -> Result<ControlFlow<()>>;

/// One transaction. A write may be put off, and fail in a later call or in the commit.
pub trait Driver {
    fn engine(&self) -> Engine;

    /// 0 for a database with nothing in it.
    fn format(&self) -> Result<i64>;

    fn set_format(&self, format: i64) -> Result<()>;

    /// Several statements, with no parameters.
    fn script(&self, sql: &str) -> Result<()>;

    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<()>;

    fn insert(&self, table: &str, row: &[Value]) -> Result<()>;

    /// `column` is the table's first.
    fn delete(&self, table: &str, column: &str, key: i64) -> Result<()>;

    fn visit(&self, sql: &str, parameters: &[Value], each: Visitor) -> Result<()>;

    /// As a query for each `width` of the parameters in turn would, but in one round trip. It stops after `most` rows.
    fn visit_for(&self, sql: &str, parameters: &[i64], width: usize, most: Option<usize>, each: Visitor) -> Result<()>;
}

pub type Transaction<'a> = dyn Driver + 'a;

impl Transaction<'_> {
    pub fn each(&self, sql: &str, parameters: &[Value], mut each: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        self.visit(sql, parameters, &mut |row| each(row).map(ControlFlow::Continue))
    }

    /// The rows for each set of parameters in turn.
    pub fn each_for<const WIDTH: usize>(
        &self,
        sql: &str,
        sets: impl IntoIterator<Item = [i64; WIDTH]>,
        mut each: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let parameters: Vec<_> = sets.into_iter().flatten().collect();
        if parameters.is_empty() {
            return Ok(());
        }
        self.visit_for(sql, &parameters, WIDTH, None, &mut |row| each(row).map(ControlFlow::Continue))
    }

    pub fn all<T>(&self, sql: &str, parameters: &[Value], read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each(sql, parameters, |row| read(row).map(|value| all.push(value)))?;
        Ok(all)
    }

    pub fn all_for<const WIDTH: usize, T>(
        &self,
        sql: &str,
        sets: impl IntoIterator<Item = [i64; WIDTH]>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each_for(sql, sets, |row| read(row).map(|value| all.push(value)))?;
        Ok(all)
    }

    /// The first column of every row.
    pub fn numbers(&self, sql: &str, parameters: &[Value]) -> Result<Vec<i64>> {
        self.all(sql, parameters, |row| row.number(0))
    }

    /// Of a query that gives at most one.
    pub fn number(&self, sql: &str, parameters: &[Value]) -> Result<Option<i64>> {
        Ok(self.all(sql, parameters, |row| row.optional(0))?.pop().flatten())
    }
}

/// The condition that a column has one of these.
pub fn is_in(column: &str, numbers: impl IntoIterator<Item = i64>) -> String {
    let list: Vec<_> = numbers.into_iter().map(|number| number.to_string()).collect();
    // PostgreSQL takes no empty list.
    format!("{column} IN ({})", if list.is_empty() { "NULL".to_owned() } else { list.join(",") })
}
