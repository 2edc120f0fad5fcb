//! Which jobs and steps a question is about. A store may narrow its search by any part of a [`Query`], but
//! [`Query::matches`] decides.

use std::ops::RangeInclusive;

use minicbor::{Decode, Encode};

use crate::hostlist::Hosts;
use crate::{
    Digest, Job, Note, Notes, Payer, Scope, Seconds, Selection, Source, State, Step, Text, TimeLimit, Timestamp,
};

/// It holds its start, and not its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Window {
    #[n(0)] pub start: Timestamp,
    #[n(1)] pub end: Timestamp,
}

impl Default for Window {
    fn default() -> Self {
        Self { start: Timestamp(0), end: Timestamp::MAX }
    }
}

impl Window {
    fn starts_by(self, end: Option<Timestamp>) -> bool {
        end.is_none_or(|end| end >= self.start)
    }

    pub fn length(self) -> Seconds {
        self.end.since(self.start)
    }

    /// The part that is in both. If there is none, its length is 0.
    #[must_use]
    pub fn within(self, other: Self) -> Self {
        let start = self.start.max(other.start);
        Self { start, end: self.end.min(other.end).max(start) }
    }

    /// The part of `total` that falls in `part`, if it came evenly over this window. The parts add up to the total.
    pub fn share(self, total: u64, part: Self) -> u64 {
        let by = |time: Timestamp| {
            let so_far = Self { start: self.start, end: time }.within(self).length();
            (u128::from(total) * u128::from(so_far.0) / u128::from(self.length().0.max(1))) as u64
        };
        if total == 0 { 0 } else { by(part.end) - by(part.start) }
    }

    /// The periods that it touches, of those that follow each other from `origin` on.
    pub fn periods(self, origin: Timestamp, length: Seconds) -> impl Iterator<Item = Self> {
        let first = self.start.0 - (self.start.0 - origin.0).rem_euclid(length.0 as i64);
        let end = if self.start < self.end { self.end.0 } else { first };
        (first..end).step_by(length.0 as usize).map(Timestamp).map(move |start| Self { start, end: start + length })
    }
}

/// A name matches wherever a record has one. The uid serves for the other records, or alone.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct User {
    #[n(0)] pub name: Option<Text>,
    #[n(1)] pub uid: Option<u32>,
}

impl User {
    pub fn is(&self, name: &str, uid: Option<u32>) -> bool {
        match &self.name {
            Some(wanted) if !name.is_empty() => &**wanted == name,
            _ => self.uid.is_some() && self.uid == uid,
        }
    }
}

/// The parts of a [`Record`] to load beside the job itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub struct Parts {
    #[n(0)] pub notes: bool,
    /// With the measurement.
    #[n(1)] pub steps: bool,
    #[n(2)] pub series: bool,
}

impl Parts {
    pub const ALL: Self = Self { notes: true, steps: true, series: true };
}

/// How a job's flags, in the source's own bits, are to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub enum Flags {
    #[n(0)] None,
    #[n(1)] AnyOf(#[n(0)] u64),
}

/// An empty list sets no condition.
#[derive(Clone, Debug, Default, Encode, Decode)]
#[rustfmt::skip]
pub struct Query {
    #[n(0)] pub window: Window,
    #[n(1)] pub jobs: Selection,
    #[n(2)] pub users: Vec<User>,
    #[n(3)] pub gids: Vec<u32>,
    #[n(4)] pub states: Vec<State>,
    #[n(5)] pub clusters: Vec<Text>,
    #[n(6)] pub accounts: Vec<Text>,
    #[n(7)] pub partitions: Vec<Text>,
    #[n(8)] pub qos: Vec<Text>,
    #[n(9)] pub names: Vec<Text>,
    #[n(10)] pub associations: Vec<u32>,
    #[n(11)] pub wckeys: Vec<Text>,
    #[n(12)] pub reservations: Vec<u32>,
    /// Each must be part of what the job asked for.
    #[n(13)] pub constraints: Vec<Text>,
    /// Why it last waited, in the source's own codes.
    #[n(14)] pub reasons: Vec<u64>,
    #[n(15)] pub flags: Option<Flags>,
    #[n(16)] pub cpus: Option<RangeInclusive<u32>>,
    #[n(17)] pub node_count: Option<RangeInclusive<u32>>,
    /// No limit counts as the longest.
    #[n(18)] pub time_limit: Option<RangeInclusive<Seconds>>,
    #[n(19)] pub hosts: Option<Hosts>,
    /// Otherwise a job id stands for its latest matching run, and the runs that a resize ended.
    #[n(20)] pub every_run: bool,
    /// Also jobs that were held until they ended, or still are. Otherwise only asking by id finds them.
    #[n(21)] pub never_eligible: bool,
    #[n(22)] pub parts: Parts,
    /// Only the jobs of `sledger run`, or only the others.
    #[n(23)] pub self_reported: Option<bool>,
    /// It is never sent: a server puts in the caller's.
    #[cbor(skip)] pub scope: Scope,
}

fn any_or_empty<T>(wanted: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

fn is_among<T: PartialEq>(wanted: &[T], value: Option<T>) -> bool {
    any_or_empty(wanted, |wanted| Some(wanted) == value.as_ref())
}

fn is_within<T: PartialOrd>(wanted: &Option<RangeInclusive<T>>, value: Option<T>) -> bool {
    wanted.as_ref().is_none_or(|range| value.is_some_and(|value| range.contains(&value)))
}

/// Names are compared in this form.
pub fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}

pub fn is_named(wanted: &[Text], name: &str) -> bool {
    any_or_empty(wanted, |wanted| &**wanted == name || folded(wanted).eq(folded(name)))
}

/// `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    let (pattern, name): (String, String) = (folded(pattern).collect(), folded(name).collect());
    let Some((most, last)) = pattern.rsplit_once('*') else { return pattern == name };
    let mut pieces = most.split('*');
    let rest = pieces.next().and_then(|first| name.strip_prefix(first));
    let rest = rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// A search of digests goes by these and [`Query::wants_payer`] alone. It finds every run.
impl Query {
    /// Whether any of the time from a job's submission to its end is in the window.
    pub fn meets(&self, life: RangeInclusive<Timestamp>) -> bool {
        *life.start() < self.window.end && *life.end() >= self.window.start
    }

    pub fn wants_outcome(&self, state: Option<State>, is_self_reported: bool) -> bool {
        is_among(&self.states, state) && self.self_reported.is_none_or(|wanted| wanted == is_self_reported)
    }

    /// All but its payer.
    pub fn wants_digest(&self, job: &Digest) -> bool {
        self.meets(job.life())
            && self.wants_outcome(job.state, job.is_self_reported)
            && self.wants_name(&job.particulars.name)
            && self.is_on_hosts(&job.particulars.nodes)
    }

    pub fn wants_name(&self, name: &str) -> bool {
        any_or_empty(&self.names, |pattern| fits(pattern, name))
    }
}

impl Query {
    /// All but [`Query::is_on_hosts`], which is asked only of the run that stands for a job.
    pub fn matches(&self, job: &Job, notes: &Notes) -> bool {
        let limit = job.time_limit.map(|limit| TimeLimit::seconds(limit).unwrap_or(Seconds(u64::MAX)));
        let flags = || notes.number(Note::Flags);
        self.matches_in_time(job)
            && (self.every_run || job.progress.state != Some(State::Revoked))
            && self.jobs.has(job)
            && self.self_reported.is_none_or(|wanted| wanted == (job.source == Source::Run))
            && is_named(&self.clusters, &job.cluster)
            && (!self.picks_payers() || self.wants_payer(&Payer::of(job, notes)))
            && is_named(&self.names, &job.name)
            && is_among(&self.gids, job.gid)
            && is_within(&self.cpus, job.allocated.cpus)
            && is_within(&self.node_count, job.nodes_allocated())
            && is_within(&self.time_limit, limit)
            && any_or_empty(&self.reasons, |reason| notes.number(Note::Reason) == Some(*reason))
            && self.constraints.iter().all(|wanted| {
                notes.text(Note::Constraints).is_some_and(|all| all.to_lowercase().contains(&wanted.to_lowercase()))
            })
            && self.flags.is_none_or(|wanted| match wanted {
                Flags::None => flags() == Some(0),
                Flags::AnyOf(wanted) => flags().is_some_and(|flags| flags & wanted != 0),
            })
    }

    /// Whether [`Query::matches`] looks at a job's notes.
    pub fn reads_notes(&self) -> bool {
        let lengths = [self.associations.len(), self.wckeys.len(), self.reservations.len()];
        lengths != [0; 3] || !self.constraints.is_empty() || !self.reasons.is_empty() || self.flags.is_some()
    }

    pub fn picks_payers(&self) -> bool {
        let names = [&self.accounts, &self.partitions, &self.qos, &self.wckeys];
        !self.scope.is_everything()
            || names.iter().any(|names| !names.is_empty())
            || !(self.users.is_empty() && self.associations.is_empty() && self.reservations.is_empty())
    }

    pub fn wants_payer(&self, payer: &Payer) -> bool {
        self.scope.covers(payer)
            && any_or_empty(&self.users, |user| user.is(&payer.user, payer.uid))
            && is_named(&self.clusters, &payer.cluster)
            && is_named(&self.accounts, &payer.account)
            && is_named(&self.partitions, &payer.partition)
            && is_named(&self.qos, &payer.qos)
            && is_named(&self.wckeys, &payer.wckey)
            && is_among(&self.associations, payer.association)
            && is_among(&self.reservations, payer.reservation)
    }

    pub fn is_on_hosts(&self, nodes: &str) -> bool {
        self.hosts.as_ref().is_none_or(|hosts| hosts.meets(nodes))
    }

    fn matches_in_time(&self, job: &Job) -> bool {
        if !self.states.is_empty() {
            return self.states.iter().any(|&state| was_in_state(job, state, self.window));
        }
        // A listing may lack the column, and had only what sacct chose to show.
        let by_submit =
            self.never_eligible || !self.jobs.is_empty() || (job.source.is_listing() && job.eligible.is_none());
        let begin = if by_submit { Some(job.filed_at()) } else { job.eligible };
        begin.is_some_and(|begin| begin < self.window.end) && self.window.starts_by(job.ended_by())
    }

    /// False if only some of the job's steps were asked for.
    pub fn wants_job_itself(&self, job: &Job) -> bool {
        self.jobs.has_part(job, None)
    }

    pub fn wants_step(&self, job: &Job, step: &Step) -> bool {
        step.progress.start.is_none_or(|start| start <= self.window.end)
            && self.window.starts_by(step.progress.end)
            && self.jobs.has_part(job, Some(step.id))
            && self.is_on_hosts(&step.nodes)
    }
}

fn was_in_state(job: &Job, state: State, window: Window) -> bool {
    let progress = &job.progress;
    let is_now = progress.state == Some(state);
    let lasted = |from: Option<Timestamp>, until: Option<Timestamp>| {
        from.is_some_and(|from| from < window.end) && until.map_or(is_now, |until| until > window.start)
    };
    match state {
        State::Pending => lasted(job.eligible, progress.start.or(progress.end)),
        State::Running => lasted(progress.start, progress.end),
        State::Suspended => job.suspensions.iter().any(|each| each.start <= window.end && window.starts_by(each.end)),
        _ => is_now && job.ended_by().is_some_and(|end| (window.start..=window.end).contains(&end)),
    }
}
