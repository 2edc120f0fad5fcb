//! Keeps the node's jobs and steps in line with Slurm's cgroups and with the kernel's news of processes.

mod discovery;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use rustix::process::test_kill_process;
use sledger_collect::Root;
use sledger_collect::cgroup::Version;
use sledger_collect::events::{Events, News};
use sledger_model::{NodeReport, Stage, StepId, Text};
use sledger_protocol::Moment;

use super::changes::{Changes, Subject};
use super::job::{Job, Sender};
use super::layout::{Bases, Listing};
use super::roster::{Jobs, Roster, StepKey, step_of};
use super::step::Step;
use crate::hardware::{Named, Owners, Setup, TenantId, Watch};
use crate::system::wait_for;

pub struct Tracker {
    pub root: Root,
    pub cluster: Text,
    pub node: Text,
    pub jobs: Jobs,
    pub roster: Roster,
    pub hardware: Watch,
    pub changes: Changes,
    pub events: io::Result<Events>,
    /// On what has ended, until they are taken.
    pub ended: Vec<NodeReport>,
    /// When a step's cgroups were last made or joined.
    pub last_start: Instant,
    bases: Bases,
    jobs_ever: u64,
    /// What is found in the first look began, or ended, while no agent ran.
    is_first_look: bool,
}

fn owners(jobs: &Jobs, job: TenantId) -> Owners {
    let steps = jobs.get(&job).into_iter().flat_map(|job| job.steps.values());
    steps.flat_map(|step| step.processes().map(|(pid, task)| (pid.as_raw_pid() as u32, (step.id, task)))).collect()
}

impl Tracker {
    pub fn new(setup: &Setup, cluster: Text, node: Text) -> io::Result<Self> {
        Ok(Self {
            root: setup.root.clone(),
            cluster,
            node,
            jobs: Jobs::new(),
            roster: Roster::default(),
            hardware: Watch::new(setup, None),
            changes: Changes::new()?,
            events: Events::listen(),
            ended: Vec::new(),
            last_start: Instant::now(),
            bases: Bases::default(),
            jobs_ever: 0,
            is_first_look: true,
        })
    }

    pub fn cgroup_version(&self) -> Option<Version> {
        self.bases.version
    }

    pub fn sender<'a>(&'a self, now: &'a Moment) -> Sender<'a> {
        Sender { cluster: &self.cluster, node: &self.node, now, hardware: &self.hardware }
    }

    fn add_job(&mut self, job: Job) -> TenantId {
        self.jobs_ever += 1;
        self.jobs.insert(TenantId(self.jobs_ever), job);
        TenantId(self.jobs_ever)
    }

    /// Takes over the jobs of a checkpoint. If the node has rebooted since, they ended by `saved`.
    pub fn resume(&mut self, jobs: Vec<Job>, saved: &Moment, now: &Moment) {
        for mut job in jobs {
            job.resume();
            let tenant = self.add_job(job);
            if saved.boot != now.boot {
                self.end_job(tenant, saved);
            }
        }
    }

    /// What calls for a turn at once.
    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let steps = self.jobs.values().flat_map(|job| job.steps.values());
        steps.filter_map(Step::leader_end).chain([self.changes.as_fd()])
    }

    /// Takes in all that has happened, looking also at `wanted`. Returns whether there was news of processes.
    pub fn turn(&mut self, wanted: Option<Subject>, now: &Moment) -> bool {
        // The news is taken before the cgroups are looked at, so that no fork in it is of a step that is yet unknown.
        let news = self.events.as_ref().map(Events::take).unwrap_or_default();
        let mut changed = self.changes.take();
        changed.extend(wanted.into_iter().chain(news.has_gaps.then_some(Subject::Everything)));
        let discovery::Found { listings, over, .. } = self.look(changed, now);
        let mut touched = self.hear(&news, &listings);
        touched.extend(listings.keys());
        let steps = self.jobs.iter().flat_map(|(tenant, job)| job.steps.values().map(|step| (*tenant, step)));
        let waited_for: Vec<_> =
            steps.filter_map(|(tenant, step)| Some(((tenant, step.id), step.leader_end()?))).collect();
        let ready = wait_for(waited_for.iter().map(|(_, end)| *end), Instant::now());
        touched.extend(waited_for.into_iter().zip(ready).filter(|(_, is_ready)| *is_ready).map(|((key, _), _)| key));
        touched.into_iter().for_each(|key| self.close_if_done(key, now));
        // The hardware comes last, since it may have to be waited for.
        self.begin_hardware(listings.into_keys());
        self.introduce_tasks();
        for (tenant, step) in over.into_iter().rev() {
            match step {
                Some(step) => self.end_step((tenant, step), now),
                None => self.end_job(tenant, now),
            }
        }
        self.is_first_look = false;
        !news.forks.is_empty() || !news.exits.is_empty()
    }

    /// Returns the steps in which something began or ended.
    fn hear(&mut self, news: &News, listings: &BTreeMap<StepKey, Listing>) -> BTreeSet<StepKey> {
        let Self { roster, jobs, root, .. } = self;
        if news.has_gaps {
            jobs.values_mut().flat_map(|job| job.steps.values_mut()).for_each(|step| step.has_gaps = true);
        }
        let mut touched: BTreeSet<_> = news.forks.iter().filter_map(|fork| roster.note_fork(jobs, fork)).collect();
        if !listings.is_empty() {
            for (key, listing) in listings {
                step_of(jobs, *key).into_iter().for_each(|step| roster.admit(root, *key, step, listing));
            }
            // Again, for the children of those that were just found.
            touched.extend(news.forks.iter().filter_map(|fork| roster.note_fork(jobs, fork)));
        }
        touched.extend(news.exits.iter().filter_map(|exit| roster.note_exit(jobs, exit)));
        touched
    }

    /// Takes the last reading of a step's cgroups, in the moment between its tasks' end and their removal.
    fn close_if_done(&mut self, key: StepKey, now: &Moment) {
        let has_ended = |end: BorrowedFd| wait_for([end], Instant::now())[0];
        if step_of(&mut self.jobs, key).is_some_and(|step| step.await_a_leader(has_ended)) {
            self.sample_job(key.0, Some(key.1), now);
            step_of(&mut self.jobs, key).into_iter().for_each(Step::close);
        }
    }

    fn begin_hardware(&mut self, steps: impl Iterator<Item = StepKey>) {
        for (tenant, step) in steps {
            if !self.hardware.follows(tenant, None) {
                self.hardware.admit(tenant, 0, Named::default());
            }
            if !self.hardware.follows(tenant, Some(step)) {
                self.hardware.begin(tenant, step, 0, 0, &|job| owners(&self.jobs, job));
            }
        }
    }

    fn introduce_tasks(&mut self) {
        for (tenant, job) in &mut self.jobs {
            for step in job.steps.values_mut() {
                if step.introduce(&self.root) {
                    self.hardware.describe(*tenant, step.id, step.task_count(), &step.gpus);
                }
            }
        }
    }

    /// One of its steps, or all of them.
    fn sample_job(&mut self, tenant: TenantId, only: Option<StepId>, now: &Moment) {
        let Some(job) = self.jobs.get_mut(&tenant) else { return };
        let (time, mut has_changed, mut retired) = (now.uptime - job.began, false, Vec::new());
        for step in job.steps.values_mut().filter(|step| only.is_none_or(|id| id == step.id)) {
            if step.sample(&self.root, time, self.events.is_ok(), &mut retired) {
                has_changed = true;
                self.hardware.describe(tenant, step.id, step.task_count(), &step.gpus);
            }
            self.roster.forget((tenant, step.id), &std::mem::take(&mut retired));
        }
        job.observe(time, has_changed);
    }

    /// Call it just after a turn.
    pub fn sample(&mut self, now: &Moment) {
        self.jobs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|tenant| self.sample_job(tenant, None, now));
        let is_abandoned = |step: &&Step| {
            step.processes().next().is_none()
                && step.daemon.is_some_and(|daemon| test_kill_process(daemon) == Err(rustix::io::Errno::SRCH))
        };
        let steps = self
            .jobs
            .iter()
            .flat_map(|(tenant, job)| job.steps.values().filter(is_abandoned).map(|step| (*tenant, step.id)));
        for key in steps.collect::<Vec<_>>() {
            self.end_step(key, now);
            self.jobs.entry(key.0).and_modify(|job| _ = job.lingering.insert(key.1));
        }
    }

    pub fn tend_hardware(&mut self) {
        self.hardware.tick(&|job| owners(&self.jobs, job));
        self.jobs.iter_mut().for_each(|(tenant, job)| job.take_in_hardware(*tenant, &mut self.hardware));
    }

    fn stage_of_the_ended(&self) -> Stage {
        if self.is_first_look { Stage::CutShort } else { Stage::Final }
    }

    fn end_step(&mut self, key @ (tenant, id): StepKey, now: &Moment) {
        if !self.is_first_look {
            self.sample_job(tenant, Some(id), now);
            self.hardware.catch_up(&|job| owners(&self.jobs, job));
        }
        let Some(step) = self.jobs.get_mut(&tenant).and_then(|job| job.remove_step(id)) else { return };
        let job = &self.jobs[&tenant];
        // With no process heard of, the step may have been idle or may have been missed. Only its daemon tells which.
        let was_followed = step.has_had_processes() || (step.daemon.is_some() && id == StepId::Extern);
        let report = job.report(tenant, Some(&step), self.stage_of_the_ended(), true, &self.sender(now));
        self.ended.extend(report.filter(|_| was_followed));
        self.changes
            .forget(|_, subject| matches!(subject, Subject::Step(name, step) if *name == job.name && *step == id));
        self.roster.forget_step(key);
        self.hardware.end(tenant, Some(id));
        if job.steps.is_empty() && !job.folders.is_empty() {
            self.hardware.note_idle(tenant);
        }
    }

    fn end_job(&mut self, tenant: TenantId, now: &Moment) {
        while let Some(step) = self.jobs.get(&tenant).and_then(|job| job.steps.keys().next_back()) {
            self.end_step((tenant, *step), now);
        }
        let Some(mut job) = self.jobs.remove(&tenant) else { return };
        job.take_in_hardware(tenant, &mut self.hardware);
        let report = job.report(tenant, None, self.stage_of_the_ended(), true, &self.sender(now));
        self.ended.extend(report.filter(|_| job.has_run()));
        let is_back = self.jobs.values().any(|other| other.name == job.name);
        self.changes.forget(|_, subject| {
            !is_back && matches!(subject, Subject::Job(name) | Subject::Step(name, _) if *name == job.name)
        });
        self.changes.forget(|folder, subject| *subject == Subject::Jobs && !folder.exists());
        self.hardware.end(tenant, None);
    }

    pub fn live_reports(&self, now: &Moment) -> Vec<NodeReport> {
        self.jobs.iter().flat_map(|(tenant, job)| job.running_reports(*tenant, false, &self.sender(now))).collect()
    }

    /// The reports of the next job whose series are due, with those. One job at a time, since they are large.
    pub fn next_with_series(&mut self, now: &Moment) -> Option<Vec<NodeReport>> {
        let tenant =
            self.jobs.iter_mut().find_map(|(tenant, job)| job.series_are_due(now.uptime).then_some(*tenant))?;
        Some(self.jobs[&tenant].running_reports(tenant, true, &self.sender(now)))
    }
}
