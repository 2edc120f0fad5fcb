//! The field table. `--format`, the help and the choice of what to load all come from it.

use sledger_model::Direction::{In, Out};
use sledger_model::Resource::{Cpu, Disk, Memory, Pages, VirtualMemory};
use sledger_model::Statistic::{Average, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
use sledger_model::{Exit, Note, Parts, Seconds};
use sledger_slurm::size::Unit;
use sledger_slurm::{codes, duration, state, write_number};

use super::row::{Cell, Row, number, wait, with_number};
use super::value::Value;

type Getter = for<'a> fn(&Row<'a>) -> Cell<'a>;

pub struct Field {
    pub name: &'static str,
    pub help: &'static str,
    /// Negative to align left.
    pub(super) width: i32,
    /// What a job's line needs beside the job. A step's line always has its step.
    pub(super) needs: Parts,
    pub(super) get: Getter,
}

const JOB: Parts = Parts { notes: false, steps: false, series: false };
const NOTES: Parts = Parts { notes: true, ..JOB };
const STEPS: Parts = Parts { steps: true, ..JOB };

const fn field(name: &'static str, width: i32, needs: Parts, help: &'static str, get: Getter) -> Field {
    Field { name, help, width, needs, get }
}

fn derived_exit<'a>(status: u64) -> Value<'a> {
    Value::Exit(if status >= codes::NO_VALUE.into() { Exit::SUCCESS } else { state::exit_from_status(status as u32) })
}

/// Those of Slurm 26.05, in its order, which settles what an abbreviation means.
#[rustfmt::skip]
pub static FIELDS: &[Field] = &[
    field("Account", 10, JOB, "Account charged", |row| Some(Value::Text(&row.job().account))),
    field("AdminComment", 15, NOTES, "Administrator's comment", |row| row.note(Note::AdminComment)),
    field("AllocCPUS", 10, JOB, "CPUs allocated", |row| number(row.allocated_cpus())),
    field("AllocNodes", 10, JOB, "Nodes allocated", |row| row.allocated_nodes().map(Value::Nodes)),
    field("AllocTRES", 10, JOB, "Resources allocated", |row| Some(Value::Resources(row.allocated()))),
    field("AssocID", 7, NOTES, "Id of the association", |row| row.job_note(Note::AssociationId)),
    field("AveCPU", 10, JOB, "CPU time of the average task", |row| row.statistic(Cpu, In, Average)),
    field("AveCPUFreq", 10, JOB, "Average CPU frequency",
        |row| row.frequency().map(|khz| Value::Metric(khz, Unit::Kilo)).or(row.note(Note::AverageFrequency))),
    field("AveDiskRead", 14, JOB, "Bytes read by the average task", |row| row.statistic(Disk, In, Average)),
    field("AveDiskWrite", 14, JOB, "Bytes written by the average task", |row| row.statistic(Disk, Out, Average)),
    field("AvePages", 10, JOB, "Major page faults of the average task", |row| row.statistic(Pages, In, Average)),
    field("AveRSS", 10, JOB, "Memory of the average task", |row| row.statistic(Memory, In, Average)),
    field("AveVMSize", 10, JOB, "Virtual size of the average task", |row| row.statistic(VirtualMemory, In, Average)),
    field("BlockID", 16, NOTES, "Block, on Blue Gene systems", |row| row.note(Note::BlockId)),
    field("Cluster", 10, JOB, "Cluster; local for sledger run", |row| Some(Value::Text(&row.job().cluster))),
    field("Comment", 14, NOTES, "User's comment", |row| row.note(Note::Comment)),
    field("Constraints", 19, NOTES, "Node features asked for", |row| row.note(Note::Constraints)),
    field("ConsumedEnergy", 14, NOTES, "Joules, with a suffix",
        |row| with_number(row.energy(), |joules| Value::Metric(joules as f64, Unit::One))),
    field("ConsumedEnergyRaw", 17, NOTES, "Joules", |row| row.energy()),
    field("Container", 19, NOTES, "Container asked for", |row| row.note(Note::Container)),
    field("CPUTime", 10, JOB, "Elapsed times CPUs: held, not used", |row| row.time_held().map(Value::Duration)),
    field("CPUTimeRAW", 10, JOB, "CPUTime in seconds", |row| number(row.time_held().map(|time| time.0))),
    field("DBIndex", -21, NOTES, "Key in Slurm's database", |row| row.job_note(Note::DatabaseIndex)),
    field("DerivedExitCode", 15, NOTES, "Highest exit code of the steps",
        |row| with_number(row.note(Note::DerivedExitCode), derived_exit)),
    field("Elapsed", 10, JOB, "Time run, without suspensions", |row| row.elapsed().map(Value::Duration)),
    field("ElapsedRaw", 10, JOB, "Elapsed in seconds", |row| number(row.elapsed().map(|time| time.0))),
    field("Eligible", 19, JOB, "When it could first have started", |row| row.time(row.job().eligible)),
    field("End", 19, JOB, "When it ended", |row| row.end()),
    field("Exclusive", 14, NOTES, "Whether it had its nodes to itself", |row| row.note(Note::Exclusive)),
    field("ExitCode", 8, JOB, "Exit code and signal", |row| row.exit()),
    field("Extra", 14, NOTES, "Text given with --extra", |row| row.note(Note::Extra)),
    field("FailedNode", 8, NOTES, "Node whose failure ended it", |row| row.note(Note::FailedNode)),
    field("Flags", 19, NOTES, "How it was scheduled", |row| row.coded(Note::Flags, codes::write_flags)),
    field("GID", 6, JOB, "Group id", |row| number(row.job_only()?.gid)),
    field("Group", 9, NOTES, "Group name", |row| row.name_or_id(Row::group_name, row.job().gid)),
    field("JobID", -12, JOB, "Job, array task or component, and step", |row| Some(Value::Id(row.job(), row.step))),
    field("JobIDRaw", -12, JOB, "The job's own number, and step", |row| Some(Value::RawId(row.job(), row.step))),
    field("JobName", 10, JOB, "Name of the job or step",
        |row| Some(Value::Text(row.step.map_or(&row.job().name, |step| &step.name)))),
    field("Layout", 9, JOB, "How tasks were placed", |row| row.coded(Note::Layout, codes::write_layout)),
    field("Licenses", 10, NOTES, "Licences asked for", |row| row.note(Note::Licenses)),
    field("MaxDiskRead", 12, JOB, "Most bytes read by one task", |row| row.statistic(Disk, In, Max)),
    field("MaxDiskReadNode", 15, JOB, "Node of MaxDiskRead", |row| row.statistic(Disk, In, MaxNode)),
    field("MaxDiskReadTask", 15, JOB, "Task of MaxDiskRead", |row| row.statistic(Disk, In, MaxTask)),
    field("MaxDiskWrite", 12, JOB, "Most bytes written by one task", |row| row.statistic(Disk, Out, Max)),
    field("MaxDiskWriteNode", 16, JOB, "Node of MaxDiskWrite", |row| row.statistic(Disk, Out, MaxNode)),
    field("MaxDiskWriteTask", 16, JOB, "Task of MaxDiskWrite", |row| row.statistic(Disk, Out, MaxTask)),
    field("MaxPages", 8, JOB, "Most major page faults of one task", |row| row.statistic(Pages, In, Max)),
    field("MaxPagesNode", 12, JOB, "Node of MaxPages", |row| row.statistic(Pages, In, MaxNode)),
    field("MaxPagesTask", 14, JOB, "Task of MaxPages", |row| row.statistic(Pages, In, MaxTask)),
    field("MaxRSS", 10, JOB, "Peak memory of the largest task", |row| row.statistic(Memory, In, Max)),
    field("MaxRSSNode", 10, JOB, "Node of MaxRSS", |row| row.statistic(Memory, In, MaxNode)),
    field("MaxRSSTask", 10, JOB, "Task of MaxRSS", |row| row.statistic(Memory, In, MaxTask)),
    field("MaxVMSize", 10, JOB, "Virtual size of the largest task", |row| row.statistic(VirtualMemory, In, Max)),
    field("MaxVMSizeNode", 14, JOB, "Node of MaxVMSize", |row| row.statistic(VirtualMemory, In, MaxNode)),
    field("MaxVMSizeTask", 14, JOB, "Task of MaxVMSize", |row| row.statistic(VirtualMemory, In, MaxTask)),
    field("McsLabel", 12, NOTES, "Security label", |row| row.note(Note::McsLabel)),
    field("MinCPU", 10, JOB, "CPU time of the least busy task", |row| row.statistic(Cpu, In, Min)),
    field("MinCPUNode", 10, JOB, "Node of MinCPU", |row| row.statistic(Cpu, In, MinNode)),
    field("MinCPUTask", 10, JOB, "Task of MinCPU", |row| row.statistic(Cpu, In, MinTask)),
    field("NCPUS", 10, JOB, "The same as AllocCPUS", |row| number(row.allocated_cpus())),
    field("NNodes", 8, JOB, "Nodes allocated, or until then asked for", |row| number(row.nodes())),
    field("NodeList", 15, JOB, "Nodes it ran on", |row| Some(Value::Text(row.node_list()))),
    field("NTasks", 8, JOB, "Tasks in the step", |row| number(row.step?.tasks)),
    field("OriginalSLUID", 14, NOTES, "SLUID before any resize",
        |row| with_number(row.job_note(Note::OriginalSluid), Value::Sluid)),
    field("OverSubscribe", 14, NOTES, "Whether it could share CPUs", |row| row.note(Note::Oversubscribe)),
    field("Partition", 10, JOB, "Partition", |row| Some(Value::Text(&row.job_only()?.partition))),
    field("Planned", 10, JOB, "Time it waited once eligible", |row| row.waited().map(wait)),
    field("PlannedCPU", 10, JOB, "Planned times the CPUs asked for", |row| row.cpu_time_waited().map(wait)),
    field("PlannedCPURAW", 13, JOB, "PlannedCPU in seconds", |row| number(row.raw_cpu_time_waited())),
    field("Priority", 10, NOTES, "Scheduling priority", |row| row.note(Note::Priority)),
    field("QOS", 10, JOB, "Quality of service",
        |row| row.or_default(row.job_only()?.qos.known().map(Value::Text), Value::Text("Unknown"))),
    field("QOSRAW", 6, NOTES, "Id of the QOS", |row| row.note(Note::QosId)),
    field("QOSREQ", 10, NOTES, "QOS asked for", |row| row.note(Note::RequestedQos)),
    field("Reason", 22, NOTES, "Why it last waited", |row| with_number(row.note(Note::Reason), |code| Value::Text(codes::reason(code, row.listing.dialect)))),
    field("ReqCPUFreq", 10, JOB, "The same as ReqCPUFreqMax",
        |row| row.or_default(row.coded(Note::MaximumFrequency, codes::write_frequency), Value::Text("Unknown"))),
    field("ReqCPUFreqGov", 13, JOB, "Frequency governor asked for",
        |row| row.or_default(row.coded(Note::Governor, codes::write_frequency), Value::Text("Unknown"))),
    field("ReqCPUFreqMax", 13, JOB, "Highest frequency asked for",
        |row| row.or_default(row.coded(Note::MaximumFrequency, codes::write_frequency), Value::Text("Unknown"))),
    field("ReqCPUFreqMin", 13, JOB, "Lowest frequency asked for",
        |row| row.or_default(row.coded(Note::MinimumFrequency, codes::write_frequency), Value::Text("Unknown"))),
    field("ReqCPUS", 8, JOB, "CPUs asked for",
        |row| number(row.job_only().map_or(row.allocated_cpus(), |job| job.required_cpus))),
    field("ReqMem", 10, JOB, "Memory asked for, over all nodes", |row| row.requested_memory()),
    field("ReqNodes", 8, JOB, "Nodes asked for",
        |row| row.or_default(row.job_only().map_or(row.nodes(), |job| job.requested.nodes).map(|nodes| Value::Count(nodes.into())), Value::Count(0))),
    field("ReqTRES", 10, JOB, "Resources asked for", |row| Some(Value::Resources(&row.job_only()?.requested))),
    field("Reservation", 20, NOTES, "Reservation it ran in", |row| row.reservation().map(Value::Text)),
    field("ReservationId", 8, NOTES, "Id of the reservation", |row| row.note(Note::ReservationId)),
    field("ReqReservation", 20, NOTES, "Reservation asked for", |row| row.note(Note::RequestedReservation)),
    field("Restarts", 8, NOTES, "Times it was requeued", |row| row.note(Note::Restarts).or(row.upgrade_default())),
    field("SegmentSize", 11, NOTES, "Nodes in each segment", |row| row.note(Note::SegmentSize)),
    field("SLUID", 14, NOTES, "Id that never wraps", |row| with_number(row.job_note(Note::DatabaseIndex), Value::Sluid)),
    field("Start", 19, JOB, "When it started", |row| row.start()),
    field("State", 10, JOB, "State, and who cancelled it", |row| Some(Value::State(row.progress.state, row.progress.cancelled_by))),
    field("StdErr", 20, NOTES, "File for standard error", |row| row.file(Note::StandardError)),
    field("StdIn", 20, NOTES, "File for standard input", |row| row.file(Note::StandardInput)),
    field("StdOut", 20, NOTES, "File for standard output", |row| row.file(Note::StandardOutput)),
    field("Submit", 19, JOB, "When it was submitted", |row| row.time(row.job().submit)),
    field("SubmitLine", 20, NOTES, "Command that submitted it", |row| row.note(Note::SubmitLine)),
    field("Suspended", 10, JOB, "Time suspended", |row| Some(Value::Duration(row.progress.time_suspended(row.now())))),
    field("SystemComment", 15, NOTES, "The system's comment", |row| row.note(Note::SystemComment)),
    field("SystemCPU", 10, STEPS, "CPU time used in the kernel", |row| row.cpu(|cpu| Some(cpu.if_split()?.system))),
    field("Timelimit", 10, JOB, "Time limit",
        |row| row.time_limit(|limit| Value::Coded(limit.0, |out, limit| duration::write(out, Seconds(limit))))),
    field("TimelimitRaw", 10, JOB, "Time limit in minutes",
        |row| row.time_limit(|limit| Value::Coded(limit.0.div_ceil(60), write_number))),
    field("TotalCPU", 10, STEPS, "CPU time used", |row| row.cpu(|cpu| Some(cpu.total()))),
    field("TRESUsageInAve", 14, JOB, "Each resource's use or input, by the average task", |row| row.usage(In, Average)),
    field("TRESUsageInMax", 14, JOB, "Each resource's highest use or input by one task", |row| row.usage(In, Max)),
    field("TRESUsageInMaxNode", 18, JOB, "Nodes of TRESUsageInMax", |row| row.usage(In, MaxNode)),
    field("TRESUsageInMaxTask", 18, JOB, "Tasks of TRESUsageInMax", |row| row.usage(In, MaxTask)),
    field("TRESUsageInMin", 14, JOB, "Each resource's lowest use or input by one task", |row| row.usage(In, Min)),
    field("TRESUsageInMinNode", 18, JOB, "Nodes of TRESUsageInMin", |row| row.usage(In, MinNode)),
    field("TRESUsageInMinTask", 18, JOB, "Tasks of TRESUsageInMin", |row| row.usage(In, MinTask)),
    field("TRESUsageInTot", 14, JOB, "Each resource's use or input, by all tasks", |row| row.usage(In, Total)),
    field("TRESUsageOutAve", 15, JOB, "Each resource's output, by the average task", |row| row.usage(Out, Average)),
    field("TRESUsageOutMax", 15, JOB, "Each resource's highest output by one task", |row| row.usage(Out, Max)),
    field("TRESUsageOutMaxNode", 19, JOB, "Nodes of TRESUsageOutMax", |row| row.usage(Out, MaxNode)),
    field("TRESUsageOutMaxTask", 19, JOB, "Tasks of TRESUsageOutMax", |row| row.usage(Out, MaxTask)),
    field("TRESUsageOutMin", 15, JOB, "Each resource's lowest output by one task", |row| row.usage(Out, Min)),
    field("TRESUsageOutMinNode", 19, JOB, "Nodes of TRESUsageOutMin", |row| row.usage(Out, MinNode)),
    field("TRESUsageOutMinTask", 19, JOB, "Tasks of TRESUsageOutMin", |row| row.usage(Out, MinTask)),
    field("TRESUsageOutTot", 15, JOB, "Each resource's output, by all tasks", |row| row.usage(Out, Total)),
    field("UID", 6, JOB, "User id", |row| number(row.uid())),
    field("User", 9, JOB, "User name", |row| row.name_or_id(Row::user_name, row.job().uid)),
    field("UserCPU", 10, STEPS, "CPU time used outside the kernel", |row| row.cpu(|cpu| Some(cpu.if_split()?.user))),
    field("WCKey", 10, NOTES, "Workload key; * marks a default", |row| row.note(Note::Wckey)),
    field("WCKeyID", 10, NOTES, "Id of the workload key", |row| row.note(Note::WckeyId)),
    field("WorkDir", 20, NOTES, "Working folder", |row| row.job_only().and(row.note(Note::WorkDir))),
];

/// Ours. They stay out of `all` and `--helpformat`, which programs expect to be Slurm's.
#[rustfmt::skip]
pub static OWN_FIELDS: &[Field] = &[
    field("CPUEff", 7, STEPS, "TotalCPU as a share of CPUTime",
        |row| row.assessment()?.cpu_efficiency.map(Value::Fraction)),
    field("MemEff", 7, STEPS, "PeakMem as a share of the memory held",
        |row| row.assessment()?.memory_efficiency.map(Value::Fraction)),
    field("GPUEff", 7, STEPS, "How busy its GPUs were, where that was sampled",
        |row| row.assessment()?.gpu_efficiency.map(Value::Fraction)),
    field("PeakMem", 10, STEPS, "Memory needed by all tasks together",
        |row| Some(Value::Count(row.used().needed_memory?.value.0))),
    field("ChargedMem", 10, STEPS, "Peak memory with page cache",
        |row| Some(Value::Count(row.used().charged_memory?.value.0))),
    field("NodeWide", 20, STEPS, "Figures that include whatever else ran on the node", |row| row.node_wide()),
    field("Findings", 20, STEPS, "What was repaired or is doubted; see sledger audit", |row| row.findings()),
    field("Basis", 8, STEPS, "The weaker basis of TotalCPU and PeakMem",
        |row| Some(Value::Text(row.used().basis()?.name()))),
];
