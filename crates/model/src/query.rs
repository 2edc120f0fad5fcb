//! Which jobs and steps a question is about. A store may narrow its search by any part of a [`Query`], but
//! [`Query::matches`] decides.

use std::collections::HashMap;

use crate::{Job, JobId, State, Step, StepId, Text, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: Timestamp,
    pub end: Timestamp,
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
}

/// A job as users name it: `12`, `12_3`, `30+1`, and any of them with a step, `12.batch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    pub job: JobId,
    pub member: Option<Member>,
    pub step: Option<StepId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    ArrayTask(u32),
    Component(u32),
}

/// Selectors, indexed so that asking for thousands of jobs takes linear time.
#[derive(Clone, Debug, Default)]
pub struct Selection(HashMap<(JobId, Option<u32>), Vec<Selector>>);

impl Member {
    pub fn number(self) -> u32 {
        let (Self::ArrayTask(number) | Self::Component(number)) = self;
        number
    }
}

impl FromIterator<Selector> for Selection {
    fn from_iter<I: IntoIterator<Item = Selector>>(selectors: I) -> Self {
        let mut selection = Self::default();
        for selector in selectors {
            selection.0.entry((selector.job, selector.member.map(Member::number))).or_default().push(selector);
        }
        selection
    }
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each is a job's own id or its parent's. May repeat.
    pub fn ids(&self) -> impl Iterator<Item = JobId> {
        self.0.keys().map(|(id, _)| *id)
    }

    fn naming(&self, job: &Job) -> impl Iterator<Item = &Selector> {
        let member = job.member();
        let parent = job.parent();
        let keys =
            [Some((job.id, None)), parent.map(|id| (id, None)), parent.map(|id| (id, member.map(Member::number)))];
        let candidates = keys.into_iter().flatten().filter_map(|key| self.0.get(&key)).flatten();
        candidates.filter(move |selector| selector.member.is_none() || selector.member == member)
    }
}

/// A name matches wherever a record has one. The uid serves for the other records, or alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: Option<Text>,
    pub uid: Option<u32>,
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    pub notes: bool,
    /// With the measurement.
    pub steps: bool,
    pub series: bool,
}

impl Parts {
    pub const ALL: Self = Self { notes: true, steps: true, series: true };
}

/// An empty list sets no condition.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub window: Window,
    pub jobs: Selection,
    pub users: Vec<User>,
    pub states: Vec<State>,
    pub clusters: Vec<Text>,
    pub accounts: Vec<Text>,
    pub partitions: Vec<Text>,
    pub qos: Vec<Text>,
    pub names: Vec<Text>,
    /// Otherwise a job id stands for its latest matching run, and the runs that a resize ended.
    pub every_run: bool,
    /// Also jobs that were held until they ended, or still are. Otherwise only asking by id finds them.
    pub never_eligible: bool,
    pub parts: Parts,
}

fn any_or_empty<T>(wanted: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

fn is_named(wanted: &[Text], name: &str) -> bool {
    any_or_empty(wanted, |wanted| {
        wanted.chars().flat_map(char::to_lowercase).eq(name.chars().flat_map(char::to_lowercase))
    })
}

impl Query {
    pub fn matches(&self, job: &Job) -> bool {
        self.matches_in_time(job)
            && (self.every_run || job.progress.state != Some(State::Revoked))
            && (self.jobs.is_empty() || self.jobs.naming(job).next().is_some())
            && any_or_empty(&self.users, |user| user.is(&job.user, job.uid))
            && is_named(&self.clusters, &job.cluster)
            && is_named(&self.accounts, &job.account)
            && is_named(&self.partitions, &job.partition)
            && is_named(&self.qos, &job.qos)
            && is_named(&self.names, &job.name)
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
        self.jobs.is_empty() || self.jobs.naming(job).any(|selector| selector.step.is_none())
    }

    pub fn wants_step(&self, job: &Job, step: &Step) -> bool {
        step.progress.start.is_none_or(|start| start <= self.window.end)
            && self.window.starts_by(step.progress.end)
            && (self.jobs.is_empty()
                || self.jobs.naming(job).any(|selector| selector.step.is_none_or(|id| id == step.id)))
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
