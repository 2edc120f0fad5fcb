//! Running steps, as Slurm's sstat lists them. Its fields are sacct's, but for the list of processes.

use std::io::{self, Write};

use sledger_model::{Record, Step, StepId};

use super::format::Error;
use super::value::Value;
use super::{FIELDS, Field, Listing, OWN_FIELDS};
use crate::table::{Overflow, Table, Width, abbreviates};

pub const DEFAULT: &str = "JobID,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,\
    MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AveCPUFreq,ReqCPUFreqMin,\
    ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,\
    MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,\
    TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutAve,TRESUsageOutMax,\
    TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutMin,TRESUsageOutMinNode,TRESUsageOutMinTask,TRESUsageOutTot";
pub const OF_PROCESSES: &str = "JobID,Nodelist,Pids";

const NODES: &str = "Nodelist";
const PIDS: &str = "Pids";

/// In Slurm's order, which settles what an abbreviation means.
pub fn names() -> impl Iterator<Item = &'static str> {
    const LISTED_LAST: [&str; 3] = ["ReqCPUFreqMin", "ReqCPUFreqMax", "ReqCPUFreqGov"];
    let mut names: Vec<_> = DEFAULT.split(',').chain(["ConsumedEnergyRaw", NODES, PIDS, "ReqCPUFreq"]).collect();
    names.sort_by_key(|name| match LISTED_LAST.iter().position(|last| last == name) {
        Some(place) => format!("reqcpufreq{place}"),
        None => name.to_lowercase(),
    });
    names.into_iter()
}

pub struct Column {
    name: &'static str,
    /// None for the processes.
    field: Option<&'static Field>,
    width: Width,
}

/// Any of sacct's fields is taken too.
pub fn parse(format: &str) -> Result<Vec<Column>, Error> {
    let column = |item| {
        let (typed, width) = Width::split(item)?;
        let fields = || FIELDS.iter().chain(OWN_FIELDS);
        let name = names().chain(fields().map(|field| field.name)).find(|name| abbreviates(typed, name, 1));
        let name = name.ok_or_else(|| Error::Field(typed.to_owned()))?;
        let field = fields().find(|field| field.name.eq_ignore_ascii_case(name));
        let usual = match name {
            NODES | PIDS => 20,
            "AveDiskRead" | "AveDiskWrite" => 12,
            _ => field.map_or(0, |field| field.width),
        };
        Ok(Column { name, field, width: width.unwrap_or(Width(usual)) })
    };
    let columns: Vec<_> =
        format.split(',').map(str::trim).filter(|item| !item.is_empty()).map(column).collect::<Result<_, Error>>()?;
    if columns.is_empty() { Err(Error::Empty) } else { Ok(columns) }
}

/// Where sacct prints `0.01M` and `00:03.061`, it prints `6613` and `00:00:03`.
fn as_in_sstat<'a>(value: Value<'a>, field: &str) -> Value<'a> {
    match value {
        Value::Traffic(bytes) => Value::Number(bytes.0),
        Value::Cpu(time) if ["AveCPU", "MinCPU"].contains(&field) => Value::Cpu(time.whole_seconds().micros()),
        value => value,
    }
}

pub struct Sstat<'a> {
    pub listing: Listing<'a>,
    pub columns: Vec<Column>,
    pub table: Table,
    /// A line for each node.
    pub by_node: bool,
}

impl Sstat<'_> {
    pub fn header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        self.table.write_header(&mut header, self.columns.iter().map(|column| (column.name, column.width)));
        header
    }

    /// In the order in which Slurm starts them.
    pub fn running_steps(record: &Record) -> Vec<&Step> {
        let mut steps: Vec<_> = record.steps.iter().filter(|step| !step.progress.is_finished()).collect();
        steps.sort_by_key(|step| step.id != StepId::Extern);
        steps
    }

    /// Of a prepared record.
    pub fn write(&self, record: &Record, step: &Step, out: &mut impl Write) -> io::Result<()> {
        let measured = record.measurement.as_ref().and_then(|measured| measured.step(step.id));
        let of_nodes = measured.map(|measured| &measured.pids[..]).unwrap_or_default();
        let lines: Vec<_> =
            if self.by_node && !of_nodes.is_empty() { of_nodes.chunks(1).collect() } else { vec![of_nodes] };
        let (row, mut line) = (self.listing.row(record, Some(step)), Vec::new());
        for nodes in lines {
            for Column { name, field, width } in &self.columns {
                let (mut cell, mut overflow) = (String::new(), Overflow::Plus);
                let raw_id = || FIELDS.iter().find(|field| field.name == "JobIDRaw");
                match (*name, field, nodes) {
                    (NODES, _, [(node, _)]) if self.by_node && !node.is_empty() => cell.push_str(node),
                    (_, None, _) => {
                        cell = nodes.iter().flat_map(|(_, pids)| pids).map(u32::to_string).collect::<Vec<_>>().join(",")
                    }
                    (_, Some(field), _) => {
                        if let Some(value) = (raw_id().filter(|_| *name == "JobID").unwrap_or(field).get)(&row)
                            .map(|value| as_in_sstat(value, name))
                        {
                            value.write(&mut cell, &self.listing.style);
                            overflow = value.overflow();
                        }
                    }
                }
                self.table.write_cell(&mut line, &cell, *width, overflow);
            }
            self.table.end_line(&mut line);
            out.write_all(&std::mem::take(&mut line))?;
        }
        Ok(())
    }
}
