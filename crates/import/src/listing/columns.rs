//! The columns that sacct has printed since 14.11, and what their values look like.

use std::collections::HashMap;

use sledger_model::{Direction, Note, Resource, Statistic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Anything that a user typed, delimiters and line breaks included.
    Free,
    /// Several things with commas between.
    List,
    Word,
    Number,
    Size,
    Time,
    Duration,
    Id,
    State,
    Exit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Use {
    /// The code that makes records asks for it by name, or it follows from other columns.
    Named,
    Note(Note),
    Statistic(Resource, Direction, Statistic),
    Usage(Direction, Statistic),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub purpose: Use,
}

const NAMED: [(Kind, &str); 10] = [
    (Kind::Id, "JobID JobIDRaw"),
    (Kind::Free, "JobName"),
    (
        Kind::Word,
        "Account Cluster Partition QOS User ReqMem Timelimit TimelimitRaw SLUID ReqCPUFreq Planned PlannedCPU PlannedCPURAW Reserved ResvCPU ResvCPURAW CPUTime",
    ),
    (Kind::List, "NodeList AllocTRES ReqTRES AllocGRES ReqGRES"),
    (Kind::Number, "UID GID NTasks ElapsedRaw CPUTimeRAW"),
    (Kind::Size, "AllocCPUS NCPUS ReqCPUS AllocNodes NNodes ReqNodes ConsumedEnergy ConsumedEnergyRaw"),
    (Kind::Time, "Submit Eligible Start End"),
    (Kind::Duration, "Elapsed Suspended TotalCPU UserCPU SystemCPU"),
    (Kind::State, "State"),
    (Kind::Exit, "ExitCode"),
];

#[rustfmt::skip]
const NOTES: [(&str, Kind, Note); 38] = [
    ("SubmitLine", Kind::Free, Note::SubmitLine), ("WorkDir", Kind::Free, Note::WorkDir),
    ("Comment", Kind::Free, Note::Comment), ("AdminComment", Kind::Free, Note::AdminComment),
    ("SystemComment", Kind::Free, Note::SystemComment), ("Constraints", Kind::Free, Note::Constraints),
    ("Extra", Kind::Free, Note::Extra), ("StdIn", Kind::Free, Note::StandardInput),
    ("StdOut", Kind::Free, Note::StandardOutput), ("StdErr", Kind::Free, Note::StandardError),
    ("Licenses", Kind::Free, Note::Licenses), ("Flags", Kind::List, Note::Flags),
    ("Layout", Kind::List, Note::Layout), ("QOSREQ", Kind::List, Note::RequestedQos),
    ("ReqReservation", Kind::List, Note::RequestedReservation), ("Reason", Kind::Word, Note::Reason),
    ("Container", Kind::Word, Note::Container), ("FailedNode", Kind::Word, Note::FailedNode),
    ("McsLabel", Kind::Word, Note::McsLabel), ("BlockID", Kind::Word, Note::BlockId),
    ("Reservation", Kind::Word, Note::Reservation), ("WCKey", Kind::Word, Note::Wckey),
    ("Group", Kind::Word, Note::Group), ("Exclusive", Kind::Word, Note::Exclusive),
    ("OverSubscribe", Kind::Word, Note::Oversubscribe), ("OriginalSLUID", Kind::Word, Note::OriginalSluid),
    ("AveCPUFreq", Kind::Word, Note::AverageFrequency), ("ReqCPUFreqMin", Kind::Word, Note::MinimumFrequency),
    ("ReqCPUFreqMax", Kind::Word, Note::MaximumFrequency), ("ReqCPUFreqGov", Kind::Word, Note::Governor),
    ("DerivedExitCode", Kind::Exit, Note::DerivedExitCode), ("AssocID", Kind::Number, Note::AssociationId),
    ("DBIndex", Kind::Number, Note::DatabaseIndex), ("Priority", Kind::Number, Note::Priority),
    ("QOSRAW", Kind::Number, Note::QosId), ("Restarts", Kind::Number, Note::Restarts),
    ("WCKeyID", Kind::Number, Note::WckeyId), ("ReservationId", Kind::Number, Note::ReservationId),
];

fn statistics() -> Vec<Column> {
    use Statistic::{Average, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
    let mut columns = Vec::new();
    for (stem, resource, direction) in [
        ("CPU", Resource::Cpu, Direction::In),
        ("RSS", Resource::Memory, Direction::In),
        ("VMSize", Resource::VirtualMemory, Direction::In),
        ("Pages", Resource::Pages, Direction::In),
        ("DiskRead", Resource::Disk, Direction::In),
        ("DiskWrite", Resource::Disk, Direction::Out),
    ] {
        let (kind, extreme, [figure, node, task]) = match resource {
            Resource::Cpu => (Kind::Duration, "Min", [Min, MinNode, MinTask]),
            _ => (Kind::Size, "Max", [Max, MaxNode, MaxTask]),
        };
        for (start, end, kind, statistic) in [
            ("Ave", "", kind, Average),
            (extreme, "", kind, figure),
            (extreme, "Node", Kind::Word, node),
            (extreme, "Task", Kind::Number, task),
        ] {
            columns.push(Column {
                name: format!("{start}{stem}{end}"),
                kind,
                purpose: Use::Statistic(resource.clone(), direction, statistic),
            });
        }
    }
    for (way, direction) in [("In", Direction::In), ("Out", Direction::Out)] {
        let ends = [
            ("Ave", Average),
            ("Max", Max),
            ("MaxNode", MaxNode),
            ("MaxTask", MaxTask),
            ("Min", Min),
            ("MinNode", MinNode),
            ("MinTask", MinTask),
            ("Tot", Total),
        ];
        columns.extend(ends.map(|(end, statistic)| Column {
            name: format!("TRESUsage{way}{end}"),
            kind: Kind::List,
            purpose: Use::Usage(direction, statistic),
        }));
    }
    columns
}

static KNOWN: std::sync::LazyLock<Vec<Column>> = std::sync::LazyLock::new(|| {
    let named = NAMED.iter().flat_map(|(kind, names)| {
        names.split(' ').map(|name| Column { name: name.into(), kind: *kind, purpose: Use::Named })
    });
    let notes = NOTES
        .iter()
        .chain(&[("SegmentSize", Kind::Number, Note::SegmentSize)])
        .map(|(name, kind, note)| Column { name: (*name).into(), kind: *kind, purpose: Use::Note(*note) });
    named.chain(notes).chain(statistics()).collect()
});

/// In any letter case, with spaces or underscores. `is_cut` if it may be only the start of a name.
pub fn find(heading: &str, is_cut: bool) -> Option<&'static Column> {
    let heading = heading.replace([' ', '_', '"'], "");
    let starts_so =
        |column: &&Column| column.name.get(..heading.len()).is_some_and(|start| start.eq_ignore_ascii_case(&heading));
    let shortest = KNOWN.iter().filter(starts_so).min_by_key(|column| column.name.len());
    shortest.filter(|column| column.name.len() == heading.len() || (is_cut && heading.len() > 1))
}

/// The columns of one listing. Those that a later release adds are passed over.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Columns {
    pub all: Vec<Option<&'static Column>>,
    places: HashMap<&'static str, usize>,
}

impl Columns {
    pub fn new(all: Vec<Option<&'static Column>>) -> Self {
        let places = all
            .iter()
            .enumerate()
            .rev()
            .filter_map(|(place, column)| Some((column.as_ref()?.name.as_str(), place)))
            .collect();
        Self { all, places }
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    pub fn has_id(&self) -> bool {
        self.place("JobID").or(self.place("JobIDRaw")).is_some()
    }

    pub fn kind(&self, place: usize) -> Kind {
        self.all.get(place).copied().flatten().map_or(Kind::Word, |column| column.kind)
    }
}
