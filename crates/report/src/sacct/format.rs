//! Which fields to print: `--format`, and the lists that other options stand for.

use sledger_slurm::version::Dialect;

use super::{FIELDS, Field, OWN_FIELDS};
use crate::table::{BadWidth, Width, abbreviates};

pub const DEFAULT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
pub const BRIEF: &str = "JobID,State,ExitCode";
pub const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,\
    MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,\
    AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,\
    MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,\
    ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,\
    TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,\
    TRESUsageOutAve,TRESUsageOutTot";

const FORMER_NAMES: [(&str, &str); 3] =
    [("Reserved", "Planned"), ("ResvCPU", "PlannedCPU"), ("ResvCPURAW", "PlannedCPURAW")];

const NOT_IN_24_11: [&str; 5] = ["Exclusive", "OriginalSLUID", "OverSubscribe", "ReqReservation", "SegmentSize"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("Invalid field requested: {0:?}; --helpformat lists the fields")]
    Field(String),
    #[error("no field was requested")]
    Empty,
    #[error(transparent)]
    Width(#[from] BadWidth),
}

pub struct Column {
    pub field: &'static Field,
    pub width: Width,
}

fn fields_of(dialect: Dialect) -> impl Iterator<Item = &'static Field> {
    FIELDS.iter().filter(move |field| dialect == Dialect::V2605 || !NOT_IN_24_11.contains(&field.name))
}

/// A name may be cut short, in any letter case, and the first field that fits is meant. Slurm's own come first.
pub fn parse(format: &str, dialect: Dialect) -> Result<Vec<Column>, Error> {
    let mut columns: Vec<Column> = Vec::new();
    let mut widths = Vec::new();
    for item in format.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (name, width) = Width::split(item)?;
        let name =
            FORMER_NAMES.iter().find(|(former, _)| former.eq_ignore_ascii_case(name)).map_or(name, |(_, now)| now);
        let fields: Vec<_> = if abbreviates(name, "all", 0) {
            fields_of(dialect).collect()
        } else {
            let found =
                fields_of(dialect).chain(FIELDS).chain(OWN_FIELDS).find(|field| abbreviates(name, field.name, 1));
            vec![found.ok_or_else(|| Error::Field(name.to_owned()))?]
        };
        widths.extend(fields.iter().filter_map(|field| Some((field.name, width?))));
        columns.extend(fields.into_iter().map(|field| Column { field, width: Width(field.width) }));
    }
    // A field that is named twice has the last width that it was given, both times.
    let widths: std::collections::HashMap<_, _> = widths.into_iter().collect();
    columns.iter_mut().for_each(|column| column.width = *widths.get(column.field.name).unwrap_or(&column.width));
    if columns.is_empty() { Err(Error::Empty) } else { Ok(columns) }
}

/// As `--helpformat`, `--helpstate` and `--helpreason` list names.
pub fn in_columns<'a>(names: impl Iterator<Item = &'a str>, columns: usize) -> String {
    let padded: Vec<_> = names.map(|name| format!("{name:0$}", 80 / columns - 1)).collect();
    padded.chunks(columns).map(|line| line.join(" ") + "\n").collect()
}

/// The text of `--helpformat`.
pub fn field_names(dialect: Dialect) -> String {
    in_columns(fields_of(dialect).map(|field| field.name), 4)
}
