//! What jobs held over time, in sums that can be added up and taken apart again exactly.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use crate::{Job, Note, Notes, PartOf, Resources, Seconds, Suspended, Suspension, Text, Timestamp, Window};

/// Everything by which a job's time is charged or summed. Many jobs share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[rustfmt::skip]
pub struct Payer {
    #[n(0)] pub cluster: Text,
    #[n(1)] pub user: Text,
    #[n(2)] pub uid: Option<u32>,
    #[n(3)] pub account: Text,
    #[n(4)] pub partition: Text,
    #[n(5)] pub qos: Text,
    #[n(6)] pub association: Option<u32>,
    #[n(7)] pub wckey: Text,
    #[n(8)] pub wckey_id: Option<u32>,
    #[n(9)] pub reservation: Option<u32>,
}

impl Payer {
    pub fn of(job: &Job, notes: &Notes) -> Self {
        let id = |note| notes.number(note).and_then(|id| id.try_into().ok());
        Self {
            cluster: job.cluster.clone(),
            user: job.user.clone(),
            uid: job.uid,
            account: job.account.clone(),
            partition: job.partition.clone(),
            qos: job.qos.clone(),
            association: id(Note::AssociationId),
            wckey: notes.text(Note::Wckey).unwrap_or_default().into(),
            wckey_id: id(Note::WckeyId),
            reservation: id(Note::ReservationId),
        }
    }
}

/// For each resource, its count times the seconds for which it was held; for energy, joules. Sums wrap, so that even
/// an absurd figure can be taken out again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Held {
    /// In the order of [`Held::COMMON`].
    #[n(0)]
    common: [u64; 5],
    /// By name. None is 0.
    #[n(1)]
    other: Vec<(Text, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
}

impl Sign {
    fn apply(self, sum: &mut u64, amount: u64) {
        *sum = if self == Self::Plus { sum.wrapping_add(amount) } else { sum.wrapping_sub(amount) };
    }
}

impl Held {
    pub const CPU: &str = "cpu";
    pub const ENERGY: &str = "energy";
    pub const NODE: &str = "node";
    const COMMON: [&str; 5] = [Self::CPU, "mem", Self::ENERGY, Self::NODE, "billing"];

    /// Without energy, which is no count.
    pub fn of(resources: &Resources, seconds: Seconds) -> Self {
        let Resources { cpus, memory, nodes, billing, other, .. } = resources;
        let counts = [cpus.map(u64::from), memory.map(|memory| memory.0), None, nodes.map(u64::from), *billing];
        let mut held =
            Self { common: counts.map(|count| count.unwrap_or(0).wrapping_mul(seconds.0)), other: Vec::new() };
        other.iter().for_each(|(name, count)| held.change_other(name, count.wrapping_mul(seconds.0), Sign::Plus));
        held
    }

    pub fn get(&self, resource: &str) -> u64 {
        self.iter().find(|(name, _)| *name == resource).map_or(0, |(_, amount)| amount)
    }

    /// Those that are not 0.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        let other = self.other.iter().map(|(name, amount)| (&**name, *amount));
        Self::COMMON.into_iter().zip(self.common).filter(|(_, amount)| *amount != 0).chain(other)
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn add(&mut self, other: &Self) {
        self.change(other, Sign::Plus);
    }

    pub fn change(&mut self, other: &Self, sign: Sign) {
        self.common.iter_mut().zip(other.common).for_each(|(sum, amount)| sign.apply(sum, amount));
        other.other.iter().for_each(|(name, amount)| self.change_other(name, *amount, sign));
    }

    pub fn add_one(&mut self, resource: &str, amount: u64) {
        match Self::COMMON.iter().position(|name| *name == resource) {
            Some(index) => Sign::Plus.apply(&mut self.common[index], amount),
            None => self.change_other(&resource.into(), amount, Sign::Plus),
        }
    }

    fn change_other(&mut self, name: &Text, amount: u64, sign: Sign) {
        let index = self.other.binary_search_by(|(known, _)| known.cmp(name)).unwrap_or_else(|index| {
            self.other.insert(index, (name.clone(), 0));
            index
        });
        sign.apply(&mut self.other[index].1, amount);
        if self.other[index].1 == 0 {
            self.other.remove(index);
        }
    }
}

/// When a job was suspended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub enum Pauses {
    #[default]
    #[n(0)] None,
    /// A listing says for how long, but not when.
    #[n(1)] Spread(#[n(0)] Seconds),
    #[n(2)] During(#[n(0)] Vec<Window>),
}

impl Pauses {
    pub fn of(job: &Job) -> Self {
        match (job.progress.suspended, &job.suspensions[..]) {
            (None | Some(Suspended::For(Seconds(0))), []) | (None, _) => Self::None,
            (Some(Suspended::For(total)), []) if job.source.is_listing() => Self::Spread(total),
            (Some(_), suspensions) => Self::During(suspensions.iter().map(Suspension::window).collect()),
        }
    }

    pub fn within(&self, running: Window, window: Window) -> Seconds {
        let part = window.within(running);
        match self {
            Self::None => Seconds(0),
            Self::Spread(total) => Seconds(running.share(running.length().min(*total).0, part)),
            Self::During(pauses) => pauses.iter().map(|pause| pause.within(part).length()).sum(),
        }
    }
}

/// What a job asked of its cluster from when it became eligible until it ended.
#[derive(Clone, Copy)]
pub struct Tenure<'a> {
    job: &'a Job,
    waiting: Window,
    running: Window,
}

impl<'a> Tenure<'a> {
    /// A job that has not ended counts up to `until`.
    pub fn new(job: &'a Job, until: Timestamp) -> Self {
        let end = job.ended_by().unwrap_or(until);
        let start = job.progress.start.unwrap_or(end);
        let waiting = Window { start: job.eligible.unwrap_or(start).min(start), end: start };
        Self { job, waiting, running: Window { start, end: end.max(start) } }
    }

    pub fn whole(self) -> Window {
        Window { start: self.waiting.start, end: self.running.end }
    }

    pub fn running(self) -> Window {
        self.running
    }

    pub fn suspended(self, window: Window) -> Seconds {
        Pauses::of(self.job).within(self.running, window)
    }

    /// A suspended job gives up its CPUs, and keeps the rest.
    pub fn held(self, window: Window) -> Held {
        let (part, allocated) = (window.within(self.running), &self.job.allocated);
        if part.length().0 == 0 {
            return Held::default();
        }
        let mut held = Held::of(allocated, part.length());
        let given_up = self.suspended(part).0.wrapping_mul(allocated.cpus.unwrap_or(0).into());
        held.add_one(Held::CPU, given_up.wrapping_neg());
        held.add_one(Held::ENERGY, self.running.share(allocated.energy.unwrap_or_default().0, part));
        held
    }

    /// The CPUs that it was waiting for, times seconds.
    pub fn waited(self, window: Window) -> u64 {
        let tasks = match &self.job.part_of {
            Some(PartOf::UnstartedTasks { tasks, .. }) => tasks.count(),
            _ => 1,
        };
        let cpus = u64::from(self.job.required_cpus.unwrap_or(0)) * u64::from(tasks);
        window.within(self.waiting).length().0.wrapping_mul(cpus)
    }
}

/// What the jobs outside reservations asked of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Load {
    #[n(0)]
    pub held: Held,
    /// CPUs waited for, times seconds.
    #[n(1)]
    pub waited: u64,
}

impl Load {
    pub fn of(tenure: Tenure, window: Window) -> Self {
        Self { held: tenure.held(window), waited: tenure.waited(window) }
    }

    pub fn change(&mut self, other: &Self, sign: Sign) {
        self.held.change(&other.held, sign);
        sign.apply(&mut self.waited, other.waited);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub enum Sums {
    #[n(0)] ByPayer,
    #[n(1)] Loads,
}

/// How far to count the jobs that have not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Horizon {
    #[n(0)] pub end: Timestamp,
    /// Those that by this time have run far past their limits count only up to them.
    #[n(1)] pub runaways_at: Option<Timestamp>,
}

/// The sums for a window of time. Only those that were asked for are there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Totals {
    #[n(0)] pub payers: Vec<(Payer, Held)>,
    /// By cluster, and by the start of each hour from the window's start on.
    #[n(1)] pub loads: BTreeMap<Text, BTreeMap<Timestamp, Load>>,
}
