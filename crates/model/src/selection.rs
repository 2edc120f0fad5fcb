//! Jobs that were asked for by id.

use foldhash::{HashMap, HashSet};
use minicbor::{Decode, Encode};

use crate::{Job, JobId, PartOf, StepId, Timestamp};

/// A job as users name it: `12`, `12_3`, `30+1`, and any of them with a step, `12.batch`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Selector {
    #[n(0)] pub job: JobId,
    #[n(1)] pub member: Option<Member>,
    #[n(2)] pub step: Option<StepId>,
    /// Only the run that was submitted then.
    #[n(3)] pub run: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[rustfmt::skip]
pub enum Member {
    #[n(0)] ArrayTask(#[n(0)] u32),
    #[n(1)] Component(#[n(0)] u32),
}

/// Selectors, indexed so that asking for thousands of jobs takes linear time.
#[derive(Clone, Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Selection {
    #[n(0)] selectors: HashMap<(JobId, Option<Member>), Vec<Selector>>,
    /// Otherwise the id of a heterogeneous job's first component stands for them all.
    #[n(1)] pub leader_alone: bool,
    /// Heterogeneous jobs of which every component is wanted, by their leaders.
    #[n(2)] pub whole: HashSet<JobId>,
}

impl FromIterator<Selector> for Selection {
    fn from_iter<I: IntoIterator<Item = Selector>>(selectors: I) -> Self {
        let mut selection = Self::default();
        for selector in selectors {
            selection.selectors.entry((selector.job, selector.member)).or_default().push(selector);
        }
        selection
    }
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.selectors.is_empty()
    }

    /// Each is a job's own id or its parent's, or else a parent's and one of its members. May repeat.
    pub fn ids(&self) -> impl Iterator<Item = (JobId, Option<Member>)> {
        self.selectors.keys().copied().chain(self.whole.iter().map(|leader| (*leader, None)))
    }

    fn naming(&self, job: &Job) -> impl Iterator<Item = &Selector> {
        let by_parent = job.parent().filter(|_| !(self.leader_alone && job.leader().is_some()));
        let as_member = job.parent().filter(|_| job.member().is_some());
        let keys = [Some((job.id, None)), by_parent.map(|id| (id, None)), as_member.map(|id| (id, job.member()))];
        let candidates = keys.into_iter().flatten().filter_map(|key| self.selectors.get(&key)).flatten();
        candidates.filter(|selector| selector.run.is_none_or(|run| selector.job == job.id && run == job.filed_at()))
    }

    pub(crate) fn has(&self, job: &Job) -> bool {
        self.is_empty() || self.naming(job).next().is_some() || job.leader().is_some_and(|id| self.whole.contains(&id))
    }

    /// Of a job that it has: one of its steps or, for None, its own line.
    pub(crate) fn has_part(&self, job: &Job, step: Option<StepId>) -> bool {
        self.is_empty() || {
            let mut naming = self.naming(job).peekable();
            naming.peek().is_none() || naming.any(|selector| selector.step.is_none() || selector.step == step)
        }
    }
}

impl Job {
    /// The first component of the heterogeneous job that this belongs to.
    pub fn leader(&self) -> Option<JobId> {
        self.parent().filter(|_| matches!(self.part_of, Some(PartOf::Heterogeneous { .. })))
    }
}
