//! Finds the header and the rows of a text listing, and gives each job its steps.

use std::collections::VecDeque;
use std::io::{BufRead, Read};

use sledger_model::{Listed, Record, Rejected, Step};

use super::columns::Kind;
use super::layout::{Division, Layout, is_rule};
use super::line::{Identity, Line, Parsed};
use super::realign::realign;
use super::{Listing, Options};
use crate::{Error, History, Result};

/// With the lines that line breaks in its values add.
const LONGEST_ROW: usize = 8 << 20;
const MOST_LINES_A_ROW: usize = 1000;

/// Titles, prompts and the like.
const MOST_LINES_ABOVE_HEADER: u64 = 100;

struct Lines<R> {
    input: R,
    /// Spreadsheets on old Macs end lines with a carriage return alone.
    terminator: u8,
    ahead: VecDeque<Vec<u8>>,
    /// Of the last line taken.
    number: u64,
    ends_in_mid_line: bool,
}

impl<R: BufRead> Lines<R> {
    fn error(&self, offset: usize, cause: impl ToString) -> Error {
        Error::Malformed { line: self.number + offset as u64, cause: cause.to_string() }
    }

    fn peek(&mut self, index: usize) -> Result<Option<&[u8]>> {
        while self.ahead.len() <= index {
            let mut line = Vec::new();
            let read = self.input.by_ref().take(LONGEST_ROW as u64 + 1).read_until(self.terminator, &mut line);
            match read.map_err(|error| self.error(self.ahead.len() + 1, error))? {
                0 => return Ok(None),
                1..=LONGEST_ROW => self.ends_in_mid_line = line.pop_if(|last| *last == self.terminator).is_none(),
                _ => {
                    return Err(self.error(
                        self.ahead.len() + 1,
                        format!("it is longer than the limit of {} MiB", LONGEST_ROW >> 20),
                    ));
                }
            }
            line.pop_if(|last| *last == b'\r');
            self.ahead.push_back(line);
        }
        Ok(Some(&self.ahead[index]))
    }

    fn next(&mut self) -> Result<Option<Vec<u8>>> {
        self.peek(0)?;
        self.number += 1;
        Ok(self.ahead.pop_front())
    }

    /// The layout that `line` announces, if it is a header.
    fn header(&mut self, line: &[u8], options: &Options) -> Result<Option<Layout>> {
        if let Some(layout) =
            self.peek(0)?.filter(|next| is_rule(next)).and_then(|rule| Layout::of_aligned_header(line, rule))
        {
            self.next()?;
            return Ok(Some(layout));
        }
        // Rows have digits in their ids, and looking no further spares them the search.
        Ok((!line.iter().any(u8::is_ascii_digit) || options.delimiter.is_some())
            .then(|| Layout::of_header(line, options))
            .flatten())
    }

    /// Adds to `row` the lines that continue a value with a line break in it.
    fn complete(&mut self, row: &mut Vec<u8>, layout: &Layout) -> Result<Vec<String>> {
        let count = layout.columns.all.len();
        let cells = layout.division.cells(row);
        let may_go_on = |cells: &[String]| layout.columns.kind((cells.len() - 1).min(count - 1)) == Kind::Free;
        let is_open_ended = layout.columns.place("SubmitLine") == Some(count - 1)
            && matches!(layout.division, Division::Delimited { trailing: false, .. });
        if cells.len() >= count && !is_open_ended
            || !(may_go_on(&cells)
                || cells.len() < count && layout.columns.place("SubmitLine").is_some_and(|place| place < cells.len()))
        {
            return Ok(cells);
        }
        let (mut joined, mut found, mut taken) = (row.clone(), cells.len(), 0);
        while taken < MOST_LINES_A_ROW && joined.len() < LONGEST_ROW && (found < count || is_open_ended) {
            let Some(next) = self.peek(taken)? else { break };
            let more = layout.division.cells(next);
            let is_row_itself = more.len() >= count
                && layout.columns.place("JobID").or(layout.columns.place("JobIDRaw")).is_some_and(|id| {
                    more[id].starts_with(|first: char| first.is_ascii_digit()) || more[id].starts_with("JobID")
                });
            if is_row_itself {
                break;
            }
            joined.extend([b"\n", next].concat());
            (found, taken) = (found + more.len() - 1, taken + 1);
        }
        if found < count {
            return Ok(cells);
        }
        for _ in 0..taken {
            self.next()?;
        }
        *row = joined.trim_ascii_end().to_vec();
        Ok(layout.division.cells(row))
    }
}

/// The job whose lines are being read.
struct Open {
    record: Record,
    has_own_line: bool,
    folded: Option<Step>,
}

impl Open {
    fn close(mut self) -> Record {
        let record = &mut self.record;
        if record.steps.is_empty() {
            record.steps.extend(self.folded);
        }
        if !self.has_own_line {
            let seen = record.steps.iter().filter_map(|step| step.progress.start).min();
            let listed = record.job.listed.get_or_insert_default();
            **listed = Listed { seen, lacks_raw_id: listed.lacks_raw_id, ..Listed::default() };
            record.job.revision = 0;
        }
        self.record
    }
}

/// Returns the job that this line ends, if any.
fn take_in(line: &Line, open: &mut Option<Open>) -> Parsed<Option<Open>> {
    let Identity { job, step } = line.identity()?;
    let continues = |open: &&mut Open| open.record.job.shares_id_with(&job);
    match (step, open.as_mut().filter(continues)) {
        (Some(step), Some(open)) => open.record.steps.push(line.step(step, &open.record.job)?),
        (Some(step), None) => {
            let record = Record { steps: vec![line.step(step, &job)?], job, ..Record::default() };
            return Ok(open.replace(Open { record, has_own_line: false, folded: None }));
        }
        (None, before) => {
            let (mut record, folded) = line.job(job)?;
            if let Some(before) = before.filter(|before| !before.has_own_line) {
                record.steps = std::mem::take(&mut before.record.steps);
                *open = None;
            }
            return Ok(open.replace(Open { record, has_own_line: true, folded }));
        }
    }
    Ok(None)
}

fn no_header(line: u64) -> Error {
    let cause = "no dump, JSON or sacct header starts by here. If this is sacct's output with no header, name its fields with --columns";
    Error::Malformed { line, cause: cause.to_owned() }
}

pub fn read_text(mut input: impl BufRead, name: &str, options: &Options) -> Result<History> {
    let head = input.fill_buf()?;
    let terminator = if !head.contains(&b'\n') && head.trim_ascii_end().contains(&b'\r') { b'\r' } else { b'\n' };
    let mut lines = Lines { input, terminator, ahead: VecDeque::new(), number: 0, ends_in_mid_line: false };
    let mut listing = Listing::new()?;
    let (mut layout, mut open) = (None, None);
    while let Some(mut row) = lines.next()? {
        if !row.iter().any(u8::is_ascii_alphanumeric) {
            continue;
        }
        // Listings that were joined repeat their headers.
        if let Some(announced) = lines.header(&row, options)? {
            layout = Some(announced);
            continue;
        }
        if layout.is_none() && !options.columns.is_empty() && row.iter().any(u8::is_ascii_digit) {
            layout = Some(Layout::without_header(&row, options));
        }
        let layout = match &layout {
            Some(layout) if layout.columns.has_id() => layout,
            Some(_) => {
                return Err(
                    lines.error(0, "the listing has no JobID or JobIDRaw column, so its jobs cannot be told apart")
                );
            }
            None if lines.number < MOST_LINES_ABOVE_HEADER => continue,
            None => return Err(no_header(lines.number)),
        };
        let number = lines.number;
        let (mut cells, count) = (lines.complete(&mut row, layout)?, layout.columns.all.len());
        let is_last = lines.peek(0)?.is_none() && lines.ends_in_mid_line;
        let is_short = match &layout.division {
            Division::Aligned(widths) => row.len() < widths.iter().rev().skip(1).map(|width| width + 1).sum(),
            Division::Delimited { .. } => cells.len() < count,
        };
        if is_last && is_short {
            return Err(lines.error(0, "the listing is cut off in the middle of a row"));
        }
        // A spreadsheet pads its rows.
        if cells.len() > count
            && cells[count..].iter().all(String::is_empty)
            && layout.columns.all.last().is_some_and(Option::is_none)
        {
            cells.truncate(count);
        }
        let cells = match &layout.division {
            _ if cells.len() < count => Err(format!("it has {} values for {count} columns", cells.len())),
            Division::Delimited { delimiter, .. } if cells.len() > count => realign(&layout.columns, cells, delimiter),
            _ => Ok(cells),
        };
        match cells.and_then(|cells| take_in(&Line { layout, cells: &cells, options }, &mut open)) {
            Ok(ended) => ended.into_iter().try_for_each(|ended| listing.add(ended.close()))?,
            Err(cause) => {
                let rejected = Rejected {
                    place: format!("{name}, line {number}"),
                    cause: cause.clone(),
                    row: sledger_slurm::decode(&row).into_owned(),
                };
                listing.reject(rejected, Error::Malformed { line: number, cause })?;
            }
        }
    }
    layout.ok_or_else(|| no_header(lines.number - 1))?;
    open.into_iter().try_for_each(|last| listing.add(last.close()))?;
    listing.finish()
}
