//! One point of a series, and the table through which its figures are all treated alike.

use minicbor::{Decode, Encode};

use crate::{Bytes, Micros};

/// One reading, or several that were thinned into one. Counters are cumulative, so thinning loses no total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Point {
    /// Since the job started.
    #[n(0)] pub time: Micros,
    #[n(1)] pub cpu: Micros,
    /// The least and the most memory that was needed since the point before.
    #[n(2)] pub memory_low: Option<Bytes>,
    #[n(3)] pub memory_high: Option<Bytes>,
    #[n(4)] pub read: Option<Bytes>,
    #[n(5)] pub written: Option<Bytes>,
    /// Added up over the job's GPUs.
    #[n(6)] pub gpu_busy: Option<Micros>,
    /// The most since the point before.
    #[n(7)] pub gpu_memory: Option<Bytes>,
    /// By how much the node's counters have risen since the job began there.
    #[n(8)] pub lustre_read: Option<Bytes>,
    #[n(9)] pub lustre_written: Option<Bytes>,
    #[n(10)] pub fabric_received: Option<Bytes>,
    #[n(11)] pub fabric_sent: Option<Bytes>,
}

/// What a figure says of the stretch of time that its point ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Counter,
    Lowest,
    Highest,
}

impl Kind {
    /// Over two stretches, one after the other.
    pub fn join(self, earlier: u64, later: u64) -> u64 {
        match self {
            Self::Counter => later,
            Self::Lowest => earlier.min(later),
            Self::Highest => earlier.max(later),
        }
    }
}

pub(super) struct Field {
    pub kind: Kind,
    pub get: fn(&Point) -> Option<u64>,
    pub set: fn(&mut Point, Option<u64>),
}

macro_rules! field {
    ($kind:ident, $name:ident: Micros) => {
        Field {
            kind: Kind::$kind,
            get: |point| Some(point.$name.0),
            set: |point, value| point.$name = Micros(value.unwrap_or_default()),
        }
    };
    ($kind:ident, $name:ident: Option<$unit:ident>) => {
        Field {
            kind: Kind::$kind,
            get: |point| point.$name.map(|value| value.0),
            set: |point, value| point.$name = value.map($unit),
        }
    };
}

/// Their order is stored: add only at the end.
pub(super) const FIELDS: &[Field] = &[
    field!(Counter, time: Micros),
    field!(Counter, cpu: Micros),
    field!(Lowest, memory_low: Option<Bytes>),
    field!(Highest, memory_high: Option<Bytes>),
    field!(Counter, read: Option<Bytes>),
    field!(Counter, written: Option<Bytes>),
    field!(Counter, gpu_busy: Option<Micros>),
    field!(Highest, gpu_memory: Option<Bytes>),
    field!(Counter, lustre_read: Option<Bytes>),
    field!(Counter, lustre_written: Option<Bytes>),
    field!(Counter, fabric_received: Option<Bytes>),
    field!(Counter, fabric_sent: Option<Bytes>),
];

/// All but the time.
pub(super) const FIGURES: &[Field] = FIELDS.split_at(1).1;
pub(super) const OF_HARDWARE: &[Field] = FIELDS.split_at(6).1;

impl Point {
    /// The first of a step or a job, whose processes have yet to use anything.
    pub fn origin(time: Micros) -> Self {
        let nothing = Some(Bytes(0));
        Self { time, memory_low: nothing, memory_high: nothing, read: nothing, written: nothing, ..Self::default() }
    }

    /// For a point whose counters started again from nothing where `earlier` ended.
    #[must_use]
    pub fn counted_on_from(mut self, earlier: &Self) -> Self {
        for Field { get, set, .. } in FIGURES.iter().filter(|field| field.kind == Kind::Counter) {
            let total = get(&self).map(|own| get(earlier).map_or(own, |earlier| own.saturating_add(earlier)));
            set(&mut self, total);
        }
        self
    }

    /// Thins the point that follows into this one.
    pub(super) fn absorb(&mut self, later: &Self) {
        for Field { kind, get, set } in FIELDS {
            set(self, get(self).into_iter().chain(get(later)).reduce(|earlier, later| kind.join(earlier, later)));
        }
    }
}
