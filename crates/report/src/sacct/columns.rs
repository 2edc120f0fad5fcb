//! A listing as lines of text.

use std::io::{self, Write};

use sledger_model::{PartOf, Parts, Record};

use super::format::Column;
use super::{Listing, Row};
use crate::table::{Overflow, Table};

pub struct Columns {
    pub columns: Vec<Column>,
    pub table: Table,
}

impl Columns {
    /// What must be loaded for a job's own line.
    pub fn parts(&self) -> Parts {
        let needs = |part: fn(&Parts) -> bool| self.columns.iter().any(|column| part(&column.field.needs));
        Parts { notes: needs(|needs| needs.notes), steps: needs(|needs| needs.steps), series: false }
    }

    pub fn header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        self.table.write_header(&mut header, self.columns.iter().map(|column| (column.field.name, column.width)));
        header
    }

    /// Gives a function that writes one job's lines.
    pub fn writer(&self, listing: &Listing, out: &mut impl Write) -> impl FnMut(Record) -> io::Result<()> {
        let (mut cell, mut line) = (String::new(), Vec::new());
        let separator = self.table.plain_separator();
        let mut write_row = move |row: &Row| {
            cell.clear();
            line.clear();
            for column in &self.columns {
                let value = (column.field.get)(row);
                if let Some(value) = &value {
                    value.write(&mut cell, &listing.style);
                }
                if let Some(separator) = separator {
                    cell.push(separator);
                } else {
                    let overflow = value.map_or(Overflow::Plus, |value| value.overflow());
                    self.table.write_cell(&mut line, &cell, column.width, overflow);
                    cell.clear();
                }
            }
            line.extend_from_slice(cell.as_bytes());
            self.table.end_line(&mut line);
            out.write_all(&line)
        };
        move |record| {
            let Some(mut record) = listing.prepare(record) else { return Ok(()) };
            if !listing.steps || listing.query.wants_job_itself(&record.job) {
                let is_expanded = |part: &mut _| listing.expand_arrays && matches!(part, PartOf::UnstartedTasks { .. });
                match record.job.part_of.take_if(is_expanded) {
                    Some(PartOf::UnstartedTasks { array, tasks }) => tasks.ids().try_for_each(|task| {
                        record.job.part_of = Some(PartOf::Array { array, task });
                        write_row(&listing.row(&record, None))
                    })?,
                    _ => write_row(&listing.row(&record, None))?,
                }
            }
            listing.step_rows(&record).try_for_each(|row| write_row(&row))
        }
    }
}
