//! JSON and CSV.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};

use anyhow::Result;

use super::{Column, Output, Sheet, Unit, Value};
use crate::human::printable;

const BUFFER: usize = 1 << 16;

fn harmless(text: &str, is_terminal: bool) -> Cow<'_, str> {
    if is_terminal { printable(text) } else { text.into() }
}

pub struct Json<'a, T> {
    columns: &'a [Column<T>],
    out: BufWriter<Box<dyn Write + Send>>,
    is_terminal: bool,
    is_array: bool,
    has_rows: bool,
}

impl<'a, T> Json<'a, T> {
    pub fn new(columns: &'a [Column<T>], Output { out, is_terminal }: Output, is_array: bool) -> Self {
        Self { columns, out: BufWriter::with_capacity(BUFFER, out), is_terminal, is_array, has_rows: false }
    }

    fn write(&mut self, row: &T) -> io::Result<()> {
        if self.is_array {
            self.out.write_all(if std::mem::replace(&mut self.has_rows, true) { b",\n" } else { b"[\n" })?;
        }
        for (index, column) in self.columns.iter().enumerate() {
            for part in [if index == 0 { "{\"" } else { ",\"" }, column.key, "\":"] {
                self.out.write_all(part.as_bytes())?;
            }
            match column.value(row) {
                None => self.out.write_all(b"null")?,
                Some(Value::Text(text)) => serde_json::to_writer(&mut self.out, &harmless(&text, self.is_terminal))?,
                Some(Value::Whole(whole)) => serde_json::to_writer(&mut self.out, &whole)?,
                Some(Value::Real(real)) => serde_json::to_writer(&mut self.out, &real)?,
            }
        }
        self.out.write_all(if self.is_array { b"}" } else { b"}\n" })
    }
}

impl<T> Sheet<T> for Json<'_, T> {
    fn push(&mut self, row: &T) -> Result<()> {
        Ok(self.write(row)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.is_array {
            self.out.write_all(if self.has_rows { b"\n]\n" } else { b"[]\n" })?;
        }
        Ok(self.out.flush()?)
    }
}

/// A spreadsheet would run it. Some split a cell at a semicolon, so what follows one counts too.
fn as_plain_text(text: &str) -> Cow<'_, str> {
    let is_formula = |part: &str| {
        part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) || part.starts_with(['\t', '\r'])
    };
    let parts = || text.split_inclusive([';', '\t', '\n', '\r']);
    if !parts().any(is_formula) {
        return text.into();
    }
    parts().flat_map(|part| [if is_formula(part) { "'" } else { "" }, part]).collect()
}

/// A closed pipe must stay recognisable.
fn plain_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

pub struct Csv<'a, T, W: Write> {
    columns: &'a [Column<T>],
    out: csv::Writer<W>,
    is_terminal: bool,
    cell: String,
}

impl<'a, T, W: Write> Csv<'a, T, W> {
    pub fn new(columns: &'a [Column<T>], out: W, is_terminal: bool) -> Result<Self> {
        let mut out = csv::WriterBuilder::new().buffer_capacity(BUFFER).from_writer(out);
        out.write_record(columns.iter().map(|column| column.key)).map_err(plain_error)?;
        Ok(Self { columns, out, is_terminal, cell: String::new() })
    }
}

impl<T, W: Write> Sheet<T> for Csv<'_, T, W> {
    fn push(&mut self, row: &T) -> Result<()> {
        for column in self.columns {
            self.cell.clear();
            match column.value(row) {
                None => {}
                Some(Value::Text(text)) => self.cell.push_str(&as_plain_text(&harmless(&text, self.is_terminal))),
                Some(Value::Whole(time)) if column.unit == Unit::Moment => {
                    write!(self.cell, "{}", jiff::Timestamp::from_second(time)?)?
                }
                Some(Value::Whole(whole)) => sledger_slurm::write_number(&mut self.cell, whole),
                // With a point even if it is whole, so that a reader takes the column for what it is.
                Some(Value::Real(real)) => write!(self.cell, "{}", serde_json::Value::from(real))?,
            }
            self.out.write_field(&self.cell).map_err(plain_error)?;
        }
        Ok(self.out.write_record(None::<&[u8]>).map_err(plain_error)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.out.flush()?)
    }
}
