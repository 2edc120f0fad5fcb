//! `sledger export`

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sledger_ledger::Ledger;
use sledger_model::{Search, Seconds};
use sledger_report::export::{PointRow, StepRow};
use sledger_report::filter::Filter;
use sledger_report::sheet::{Column, Format, Output, Sheet};
use sledger_report::{History, jobs};

use super::standard_output;
use crate::location::Location;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rows {
    Jobs,
    Steps,
    Series,
}

#[derive(clap::Args)]
#[command(after_help = "By default it exports all the history that you may see.")]
pub struct Arguments {
    /// A row for each run of a job, for each step, or for each point of a series
    #[arg(value_enum, ignore_case = true, default_value = "jobs")]
    rows: Rows,
    /// The file, which only you may read. It is replaced once it is whole [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write Parquet [default: by the file's name, which may end in .parquet, .csv or .jsonl]
    #[arg(long, group = "format")]
    parquet: bool,
    /// Write CSV, as on standard output by default
    #[arg(long, group = "format")]
    csv: bool,
    /// Write JSON Lines
    #[arg(long, visible_alias = "jsonl", group = "format")]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

fn write<T>(
    format: &Format,
    columns: &[Column<T>],
    output: Output,
    fill: impl FnOnce(&mut dyn Sheet<T>) -> Result<()>,
) -> Result<()> {
    let mut sheet = format.sheet(columns, output)?;
    fill(&mut *sheet)?;
    sheet.finish()
}

/// A pipe or a device is written to as it is.
fn into_file(path: &Path, write: impl FnOnce(Output) -> Result<()>) -> Result<()> {
    let output = |file: File| Output { out: Box::new(file), is_terminal: false };
    if path.metadata().is_ok_and(|there| !there.is_file()) {
        return write(output(File::create(path)?));
    }
    ensure!(!Ledger::is_ledger(path), "it is a ledger");
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let partial = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    write(output(partial.reopen()?))?;
    Ok(partial.persist(path).map(drop)?)
}

impl Arguments {
    fn format(&self, file: Option<&Path>) -> Result<Format> {
        let ending =
            file.map_or("csv".into(), |file| file.extension().unwrap_or_default().to_string_lossy().to_lowercase());
        let given = [(self.parquet, "parquet"), (self.csv, "csv"), (self.json, "jsonl")]
            .into_iter()
            .find(|(is_given, _)| *is_given);
        Ok(match given.map_or(&*ending, |(_, name)| name) {
            "parquet" | "pq" => Format::Parquet,
            "csv" => Format::Csv,
            "jsonl" | "ndjson" => Format::JsonLines,
            "json" => Format::Json,
            _ => bail!("the file's name does not tell the format: give --parquet, --csv or --json"),
        })
    }

    pub fn export(self, location: &Location) -> Result<()> {
        let (clock, file) = (crate::site::clock()?, self.output.as_deref().filter(|file| *file != Path::new("-")));
        let (format, query, now) = (self.format(file)?, self.filter.query(Seconds(u64::MAX), &clock)?, clock.now);
        let mut store = location.open()?;
        let export = |output: Output| {
            ensure!(
                !(output.is_terminal && matches!(format, Format::Parquet)),
                "Parquet is not for a terminal: name a file with -o"
            );
            match self.rows {
                Rows::Jobs => write(&format, &jobs::columns(), output, |sheet| {
                    store.search(&Search { query, newest_first: false, now }, &mut |found| sheet.push(found.whole()))
                }),
                Rows::Steps => {
                    write(&format, &StepRow::columns(), output, |sheet| StepRow::export(&mut store, &query, now, sheet))
                }
                Rows::Series => write(&format, &PointRow::columns(), output, |sheet| {
                    PointRow::export(&mut store, &query, now, sheet)
                }),
            }
        };
        match file {
            Some(file) => into_file(file, export).with_context(|| format!("cannot export to {}", file.display())),
            None => export(standard_output()),
        }
    }
}
