use std::fmt;

use minicbor::{Decode, Encode};

use crate::{CpuTime, Notes, Progress, Resources, Statistics, Text, TimeLimit};

/// Ordered as steps are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(flat)]
pub enum StepId {
    #[n(0)]
    Interactive,
    #[default]
    #[n(1)]
    Batch,
    #[n(2)]
    Extern,
    #[n(3)]
    Numbered(#[n(0)] u32),
}

impl fmt::Display for StepId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interactive => formatter.pad("interactive"),
            Self::Batch => formatter.pad("batch"),
            Self::Extern => formatter.pad("extern"),
            Self::Numbered(number) => number.fmt(formatter),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Step {
    #[n(0)]
    pub id: StepId,
    #[n(1)]
    pub name: Text,
    #[n(2)]
    pub progress: Progress,
    #[n(3)]
    pub tasks: Option<u32>,
    #[n(4)]
    pub allocated: Resources,
    #[n(5)]
    pub nodes: Text,
    #[n(6)]
    pub cpu: Option<CpuTime>,
    #[n(7)]
    pub statistics: Statistics,
    #[n(8)]
    pub notes: Notes,
    #[n(9)]
    pub time_limit: Option<TimeLimit>,
    /// Its place in a heterogeneous step.
    #[n(10)]
    pub component: Option<u32>,
    #[n(11)]
    pub node_count: Option<u32>,
    /// The upgrade to 18.08 rewrote its statistics.
    #[cbor(n(12), skip_if = "crate::is_false")]
    pub converted: bool,
}

impl Step {
    /// A batch step has one, whether or not its source says so.
    pub fn task_count(&self) -> Option<u32> {
        self.tasks.filter(|tasks| *tasks > 0).or((self.id == StepId::Batch).then_some(1))
    }

    /// Identifies the step within its job, and orders the steps.
    pub fn key(&self) -> (StepId, Option<u32>) {
        (self.id, self.component)
    }
}
