//! Listings in the formats of Slurm's sacct.

mod fields;
mod row;
mod value;

use std::io::{self, Write};

pub use fields::{FIELDS, Field, OWN_FIELDS};
use row::{Groups, Row};
use sledger_model::{Finding, Parts, Query, Record, Source, Timestamp};
pub use value::Style;

use crate::View;

pub const DEFAULT_FORMAT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
pub const BRIEF_FORMAT: &str = "JobID,State,ExitCode";
pub const LONG_FORMAT: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,\
    MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,\
    AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,\
    MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,\
    ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,\
    TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,\
    TRESUsageOutAve,TRESUsageOutTot";

const FORMER_NAMES: [(&str, &str); 3] =
    [("Reserved", "Planned"), ("ResvCPU", "PlannedCPU"), ("ResvCPURAW", "PlannedCPURAW")];

const WIDEST_COLUMN: i32 = 65_535;
const FLUSH_AT: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("Invalid field requested: {0:?}; --helpformat lists the fields")]
    Field(String),
    #[error("{0:?} needs a width from -{WIDEST_COLUMN} to {WIDEST_COLUMN} after the %")]
    Width(String),
}

pub struct Column {
    field: &'static Field,
    /// Negative to align left, 0 to neither pad nor cut.
    width: i32,
}

impl Column {
    pub fn name(&self) -> &'static str {
        self.field.name
    }

    pub fn width(&self) -> usize {
        self.width.unsigned_abs() as usize
    }
}

/// The value of `--format`. A name may be cut short, in any letter case, and the first field that fits is meant.
pub fn parse_format(format: &str) -> Result<Vec<Column>, FormatError> {
    let mut columns = Vec::new();
    for item in format.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (name, width) = item.split_once('%').map_or((item, None), |(name, width)| (name, Some(width)));
        let name =
            FORMER_NAMES.iter().find(|(former, _)| former.eq_ignore_ascii_case(name)).map_or(name, |(_, now)| now);
        let width =
            width.map(|width| width.parse().ok().filter(|width| (-WIDEST_COLUMN..=WIDEST_COLUMN).contains(width)));
        let width = width.map(|width| width.ok_or_else(|| FormatError::Width(item.to_owned()))).transpose()?;
        let starts_so =
            |field: &&Field| field.name.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let fields = if name.eq_ignore_ascii_case("all") {
            FIELDS
        } else {
            std::slice::from_ref(
                FIELDS.iter().chain(OWN_FIELDS).find(starts_so).ok_or_else(|| FormatError::Field(name.to_owned()))?,
            )
        };
        columns.extend(fields.iter().map(|field| Column { field, width: width.unwrap_or(field.width) }));
    }
    Ok(columns)
}

/// The text of `--helpformat`.
pub fn field_names() -> String {
    let line =
        |four: &[Field]| four.iter().map(|field| format!("{:19}", field.name)).collect::<Vec<_>>().join(" ") + "\n";
    FIELDS.chunks(4).map(line).collect()
}

pub enum Layout {
    Fixed,
    Delimited { delimiter: String, trailing: bool },
}

pub struct Listing {
    pub columns: Vec<Column>,
    pub layout: Layout,
    pub style: Style,
    pub view: View,
    pub header: bool,
    pub steps: bool,
    /// Spells out control characters.
    pub to_terminal: bool,
}

/// Or it would be charged again in every period since.
fn is_runaway_before(record: &Record, query: &Query, now: Timestamp) -> bool {
    let progress = &record.job.progress;
    record.findings.has(Finding::Runaway)
        && query.jobs.is_empty()
        && query.states.is_empty()
        && progress
            .start
            .is_some_and(|start| start + progress.elapsed(now) + progress.time_suspended(now) < query.window.start)
}

impl Listing {
    /// What must be loaded for these columns.
    pub fn parts(&self) -> Parts {
        let needs = |part: fn(&Parts) -> bool| self.columns.iter().any(|column| part(&column.field.needs));
        Parts { notes: needs(|needs| needs.notes), steps: self.steps || needs(|needs| needs.steps), series: false }
    }

    /// Streams: memory does not grow with the answer.
    pub fn write<E: From<io::Error>>(
        &self,
        query: &Query,
        records: impl Iterator<Item = Result<Record, E>>,
        out: &mut impl Write,
    ) -> Result<(), E> {
        let mut buffer = Vec::with_capacity(2 * FLUSH_AT);
        let mut cell = String::new();
        let (groups, now) = (Groups::default(), self.style.clock.now);
        if self.header {
            self.write_header(&mut buffer);
        }
        for record in records {
            let mut record = record?;
            crate::prepare(&mut record, self.view, now);
            if self.view == View::AsRecorded {
                // Slurm adds up only the steps that it lists.
                let Record { job, steps, .. } = &mut record;
                steps.retain(|step| job.source == Source::Run || (self.steps && query.wants_step(job, step)));
            } else if is_runaway_before(&record, query, now) {
                continue;
            }
            let steps = record.steps.iter().filter(|step| self.steps && query.wants_step(&record.job, step));
            let job = (!self.steps || query.wants_job_itself(&record.job)).then_some(None);
            for step in job.into_iter().chain(steps.map(Some)) {
                self.write_row(
                    &Row { record: &record, step, now, view: self.view, groups: &groups },
                    &mut cell,
                    &mut buffer,
                );
                if buffer.len() >= FLUSH_AT {
                    out.write_all(&buffer)?;
                    buffer.clear();
                }
            }
        }
        out.write_all(&buffer)?;
        Ok(out.flush()?)
    }

    fn write_header(&self, out: &mut Vec<u8>) {
        let width = |column: &Column| {
            if column.width == 0 { column.field.name.len() } else { column.width() }
        };
        self.write_line(out, |column, out| {
            let name = column.field.name.as_bytes();
            self.write_cell(
                out,
                column,
                if matches!(self.layout, Layout::Fixed) { &name[..name.len().min(width(column))] } else { name },
            );
        });
        if matches!(self.layout, Layout::Fixed) {
            self.write_line(out, |column, out| out.resize(out.len() + width(column), b'-'));
        }
    }

    fn write_row(&self, row: &Row, cell: &mut String, out: &mut Vec<u8>) {
        self.write_line(out, |column, out| {
            cell.clear();
            let value = (column.field.get)(row);
            if let Some(value) = &value {
                value.write(cell, &self.style);
            }
            let text = if self.to_terminal { crate::printable(cell) } else { cell.as_str().into() };
            // Widths count bytes, as Slurm's do.
            let width = column.width();
            match value.filter(|_| matches!(self.layout, Layout::Fixed) && (1..text.len()).contains(&width)) {
                Some(value) => self.write_cell(out, column, &value.overflowing(text.as_bytes(), width)),
                None => self.write_cell(out, column, text.as_bytes()),
            }
        });
    }

    fn write_line(&self, out: &mut Vec<u8>, mut write_column: impl FnMut(&Column, &mut Vec<u8>)) {
        let (delimiter, trailing) = match &self.layout {
            Layout::Fixed => (" ", true),
            Layout::Delimited { delimiter, trailing } => (delimiter.as_str(), *trailing),
        };
        for (number, column) in (1..).zip(&self.columns) {
            write_column(column, out);
            if trailing || number < self.columns.len() {
                out.extend_from_slice(delimiter.as_bytes());
            }
        }
        out.push(b'\n');
    }

    fn write_cell(&self, out: &mut Vec<u8>, column: &Column, text: &[u8]) {
        let width = if matches!(self.layout, Layout::Fixed) { column.width() } else { 0 };
        let end = out.len() + width.max(text.len());
        if column.width > 0 {
            out.resize(end - text.len(), b' ');
        }
        out.extend_from_slice(text);
        out.resize(end, b' ');
    }
}
