//! What a cluster had, hour by hour, and how much of it was allocated, down or waited for.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use sledger_model::{
    Fact, Held, Load, Note, Parts, Query, Record, Resources, Seconds, Sign, SiteRecord, Tenure, Text, Timestamp,
    Window, hostlist,
};
use sledger_slurm::codes::{NodeState, RESERVED_FOR_MAINTENANCE, RESERVED_IGNORING_JOBS};
use sledger_slurm::tres;

use super::{History, Run};

/// One resource's time. All but `over` add up to what the cluster had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shares {
    pub allocated: u64,
    pub down: u64,
    pub planned_down: u64,
    pub idle: u64,
    /// Idle while jobs waited.
    pub planned: u64,
    /// What jobs waited for beyond that.
    pub over: u64,
}

impl Shares {
    pub fn reported(self) -> u64 {
        [self.allocated, self.down, self.planned_down, self.idle, self.planned].into_iter().fold(0, u64::saturating_add)
    }

    fn add(self, other: Self) -> Self {
        Self {
            allocated: self.allocated.saturating_add(other.allocated),
            down: self.down.saturating_add(other.down),
            planned_down: self.planned_down.saturating_add(other.planned_down),
            idle: self.idle.saturating_add(other.idle),
            planned: self.planned.saturating_add(other.planned),
            over: self.over.saturating_add(other.over),
        }
    }
}

/// What is left of an amount as claims on it are met.
#[derive(Clone, Default)]
struct Remainder {
    whole: Held,
    claimed: Held,
}

impl Remainder {
    fn left(&self) -> Held {
        let mut left = Held::default();
        self.whole.iter().for_each(|(name, whole)| left.add_one(name, whole.saturating_sub(self.claimed.get(name))));
        left
    }
}

/// The part of a reservation that is in one hour.
struct Reserved<'a> {
    fact: &'a Fact,
    window: Window,
    /// Less its nodes that were down.
    time: Remainder,
    used: Held,
}

#[derive(Default)]
struct Hour<'a> {
    /// From the start of the cluster's first registration in it to the end of the last.
    registered: Option<Window>,
    /// What each of them listed, and for how long.
    registrations: Vec<(&'a Resources, Seconds)>,
    load: Load,
    down: Held,
    planned_down: Held,
    reserved: Vec<Reserved<'a>>,
    /// While the controller was away, what no job held was down.
    outages: Vec<(Window, Remainder)>,
}

/// Jobs may share a node, so nodes are no capacity.
fn capacity(resources: &Resources, window: Window) -> Held {
    let mut held = Held::of(resources, window.length());
    held.add_one(Held::NODE, held.get(Held::NODE).wrapping_neg());
    held
}

impl Hour<'_> {
    fn count(&self, resource: &str) -> Option<u64> {
        let listed = self.registrations.iter().rev().find_map(|(resources, _)| tres::count(resources, resource));
        listed.filter(|_| resource != Held::NODE)
    }

    /// None if the cluster has no such resource. Each claim gets what those before it have left.
    fn shares(&self, resource: &str) -> Option<Shares> {
        self.count(resource)?;
        let had_in =
            |(resources, length): &(&Resources, Seconds)| Some(length.times(tres::count(resources, resource)?));
        let Seconds(had) = self.registrations.iter().filter_map(had_in).sum();
        let [allocated, down, planned_down] =
            [&self.load.held, &self.down, &self.planned_down].map(|held| held.get(resource));
        let waited = if resource == Held::CPU { self.load.waited } else { 0 };
        if had == 0 {
            let over = [allocated, down, planned_down].into_iter().fold(waited, u64::saturating_add);
            return Some(Shares { allocated, down, planned_down, idle: 0, planned: 0, over });
        }
        let mut idle = had;
        let [allocated, down, planned_down, planned] = [allocated, down, planned_down, waited].map(|claim| {
            let met = claim.min(idle);
            idle -= met;
            met
        });
        Some(Shares { allocated, down, planned_down, idle, planned, over: waited - planned })
    }

    /// Such an hour's jobs must be looked at one by one.
    fn is_irregular(&self, window: Window) -> bool {
        self.registered.is_some_and(|span| span != window || !self.outages.is_empty())
    }
}

pub struct Capacity<'a> {
    run: &'a Run<'a>,
    /// By their starts. Only those that have anything.
    hours: BTreeMap<Timestamp, Hour<'a>>,
}

impl<'a> Capacity<'a> {
    /// `site` has the events and reservations in the window. Without `loads`, only sums of the shares can be relied on.
    pub fn new(
        run: &'a Run<'a>,
        cluster: &Text,
        site: &'a [SiteRecord],
        loads: Option<BTreeMap<Timestamp, Load>>,
        history: &mut dyn History,
    ) -> Result<Self> {
        let mut capacity = Self { run, hours: BTreeMap::new() };
        let mut facts: Vec<_> =
            site.iter().filter(|record| record.cluster == *cluster).map(|record| &record.fact).collect();
        // A node's events need to know the reservations and the controller's outages.
        facts.sort_by_key(|fact| {
            (matches!(fact, Fact::Event { node, .. } if !node.is_empty()), fact.window().map(|window| window.start))
        });
        facts.into_iter().for_each(|fact| capacity.add_fact(fact));
        if let Some(loads) = loads {
            capacity.add_loads(cluster, loads, history)?;
        }
        capacity.add_reserved_jobs(cluster, history)?;
        for hour in capacity.hours.values_mut() {
            for Reserved { fact, time, .. } in &hour.reserved {
                match flags(fact) {
                    flags if flags & RESERVED_IGNORING_JOBS != 0 => {}
                    flags if flags & RESERVED_FOR_MAINTENANCE != 0 => hour.planned_down.add(&time.left()),
                    _ => hour.load.held.add(&time.left()),
                }
            }
            hour.outages.iter().for_each(|(_, outage)| hour.down.add(&outage.left()));
        }
        Ok(capacity)
    }

    /// Calls `each` with every hour that a window touches, and the window's part of it.
    fn each_hour(&mut self, window: Window, mut each: impl FnMut(&mut Hour<'a>, Window)) {
        let window = window.within(self.run.counted());
        for hour in window.periods(self.run.window.start, Seconds::HOUR) {
            each(self.hours.entry(hour.start).or_default(), window.within(hour));
        }
    }

    fn add_fact(&mut self, fact: &'a Fact) {
        let as_recorded = self.run.is_as_recorded();
        self.each_hour(fact.window().unwrap_or_default(), |hour, part| match fact {
            Fact::Reservation { resources, .. } => {
                let time = Remainder { whole: capacity(resources, part), ..Remainder::default() };
                hour.reserved.push(Reserved { fact, window: part, time, used: Held::default() });
            }
            Fact::Event { state, .. } if NodeState(*state).is_in_maintenance() => {}
            Fact::Event { node, resources, state: 0, .. } if node.is_empty() => {
                hour.registered = Some(Window { end: part.end, ..hour.registered.unwrap_or(part) });
                hour.registrations.push((resources, part.length()));
            }
            Fact::Event { node, resources, .. } if node.is_empty() => {
                hour.outages.push((part, Remainder { whole: capacity(resources, part), ..Remainder::default() }));
            }
            Fact::Event { node, resources, state, .. } => {
                let Some((span, (whole_cluster, _))) = hour.registered.zip(hour.registrations.last().copied()) else {
                    return;
                };
                let mut unreserved = part.within(span).length();
                for reserved in &mut hour.reserved {
                    let Fact::Reservation { nodes, flags, .. } = reserved.fact else { continue };
                    if hostlist::position(nodes, node).is_some() {
                        let overlap = reserved.window.within(part).length();
                        let lost = Held::of(resources, overlap);
                        if flags & RESERVED_FOR_MAINTENANCE != 0 { &mut hour.planned_down } else { &mut hour.down }
                            .add(&lost);
                        reserved.time.claimed.add(&lost);
                        unreserved = unreserved - overlap;
                    }
                }
                let lost = Held::of(resources, unreserved);
                if NodeState(*state).is_off_by_plan() { &mut hour.planned_down } else { &mut hour.down }.add(&lost);
                // Slurm lets one node that is down stand for the whole cluster here.
                let counted = if as_recorded { whole_cluster } else { resources };
                for (outage, time) in &mut hour.outages {
                    time.claimed.add(&Held::of(counted, outage.within(part).length()));
                }
            }
            _ => {}
        });
    }

    fn add_loads(
        &mut self,
        cluster: &Text,
        mut loads: BTreeMap<Timestamp, Load>,
        history: &mut dyn History,
    ) -> Result<()> {
        let run = self.run;
        for (start, hour) in &mut self.hours {
            let window = Window { start: *start, end: *start + Seconds::HOUR };
            hour.load = loads.remove(start).unwrap_or_default();
            let Some(span) = hour.registered.filter(|_| hour.is_irregular(window)) else { continue };
            hour.load.waited = 0;
            let query = Query { parts: Parts { notes: true, ..Parts::default() }, ..run.jobs_in(cluster, window) };
            history.each_job(&query, &mut |Record { job, notes, .. }| {
                let tenure = Tenure::new(&job, run.until(&job));
                if notes.get(Note::ReservationId).is_none() {
                    hour.load.waited = hour.load.waited.saturating_add(tenure.waited(span));
                }
                for (outage, time) in &mut hour.outages {
                    time.claimed.add(&Held::of(&job.allocated, outage.within(tenure.running()).length()));
                }
            })?;
        }
        Ok(())
    }

    fn add_reserved_jobs(&mut self, cluster: &Text, history: &mut dyn History) -> Result<()> {
        let run = self.run;
        let mut reservations: Vec<_> =
            self.hours.values().flat_map(|hour| &hour.reserved).map(|each| id(each.fact)).collect();
        reservations.sort_unstable();
        reservations.dedup();
        if reservations.is_empty() {
            return Ok(());
        }
        history.each_job(
            &Query { reservations, ..run.jobs_in(cluster, run.counted()) },
            &mut |Record { job, notes, .. }| {
                let tenure = Tenure::new(&job, run.until(&job));
                let is_its = |each: &&mut Reserved| notes.number(Note::ReservationId) == Some(id(each.fact).into());
                self.each_hour(tenure.whole(), |hour, _| {
                    for reserved in hour.reserved.iter_mut().filter(is_its) {
                        let Fact::Reservation { resources, flags, .. } = reserved.fact else { continue };
                        let seconds = reserved.window.within(tenure.running()).length();
                        let held = Held::of(&job.allocated, seconds);
                        if flags & RESERVED_IGNORING_JOBS != 0 {
                            let waited = hour.registered.map_or(0, |span| tenure.waited(span.within(reserved.window)));
                            hour.load.change(&Load { held: held.clone(), waited }, Sign::Plus);
                        }
                        // Slurm takes any job to fill the whole reservation.
                        let whole = Held::of(resources, seconds);
                        for (name, own) in held.iter() {
                            reserved.used.add_one(name, if run.is_as_recorded() { whole.get(name) } else { own });
                        }
                    }
                });
            },
        )
    }

    /// Whether the cluster was registered at any time in the window.
    pub fn is_known(&self) -> bool {
        self.hours.values().any(|hour| hour.registered.is_some())
    }

    pub fn shares(&self, resource: &str) -> Option<Shares> {
        self.hours.values().filter_map(|hour| hour.shares(resource)).reduce(Shares::add)
    }

    /// How many the cluster had in each hour.
    pub fn counts(&self, resource: &str) -> impl Iterator<Item = (Timestamp, u64)> {
        self.hours.iter().filter_map(|(start, hour)| Some((*start, hour.count(resource)?)))
    }

    /// What reservations held and their jobs did not use, divided evenly among the associations that could have.
    pub fn unused_by_association(&self) -> HashMap<u32, Held> {
        let mut charged: HashMap<u32, Held> = HashMap::default();
        for Reserved { fact, time, used, .. } in self.hours.values().flat_map(|hour| &hour.reserved) {
            let Fact::Reservation { associations, .. } = fact else { continue };
            let ids: Vec<_> = associations.split(',').filter(|id| !id.is_empty()).collect();
            let (left, mut each) = (time.left(), Held::default());
            for (name, _) in time.whole.iter() {
                match left.get(name).saturating_sub(used.get(name)) {
                    // Slurm stops at the first resource that was used up.
                    0 if self.run.is_as_recorded() => break,
                    unused => each.add_one(name, unused / ids.len().max(1) as u64),
                }
            }
            ids.iter().filter_map(|id| id.parse().ok()).for_each(|id| charged.entry(id).or_default().add(&each));
        }
        charged
    }
}

fn id(reservation: &Fact) -> u32 {
    if let Fact::Reservation { id, .. } = reservation { *id } else { 0 }
}

fn flags(reservation: &Fact) -> u64 {
    if let Fact::Reservation { flags, .. } = reservation { *flags } else { 0 }
}

impl Run<'_> {
    pub(super) fn events_and_reservations(&self, history: &mut dyn History) -> Result<Vec<SiteRecord>> {
        let window = Some(self.window);
        Ok([history.site("event", window)?, history.site("reservation", window)?].concat())
    }
}
