//! Finding the jobs and steps that have come and gone.

use std::collections::{BTreeMap, BTreeSet};

use rustix::process::Pid;
use sledger_collect::Root;
use sledger_collect::process::from_ticks;
use sledger_model::{Micros, StepId};
use sledger_protocol::Moment;

use super::Tracker;
use crate::hardware::TenantId;
use crate::node::changes::Subject;
use crate::node::job::Job;
use crate::node::layout::{Bases, Folders, JobName, Listing};
use crate::node::roster::StepKey;
use crate::node::step::Step;

#[derive(Default)]
pub struct Found {
    /// Of the steps that are new or have changed.
    pub listings: BTreeMap<StepKey, Listing>,
    /// The steps and, with none, the jobs whose folders have gone.
    pub over: BTreeSet<(TenantId, Option<StepId>)>,
    steps: BTreeMap<TenantId, BTreeMap<StepId, Folders>>,
    /// Then what has not been seen to change is listed too.
    is_thorough: bool,
}

/// As uptime.
fn earliest_start(root: &Root, pids: impl Iterator<Item = Pid>) -> Option<Micros> {
    pids.filter_map(|pid| root.process(pid).stat()).map(|stat| from_ticks(stat.started)).min()
}

impl Tracker {
    /// Each subject may lead to more of those that it holds.
    pub(super) fn look(&mut self, mut changed: BTreeSet<Subject>, now: &Moment) -> Found {
        let mut found = Found { is_thorough: changed.contains(&Subject::Everything), ..Found::default() };
        while let Some(subject) = changed.pop_first() {
            match &subject {
                Subject::Everything => changed.extend([Subject::Bases]),
                Subject::Bases => {
                    self.changes.forget(|folder, subject| {
                        matches!(subject, Subject::Bases | Subject::Jobs) && !folder.exists()
                    });
                    self.bases = Bases::find(&self.root, &mut self.changes);
                    changed.insert(Subject::Jobs);
                }
                Subject::Jobs => changed.extend(self.look_for_jobs(&mut found, now).into_iter().map(Subject::Job)),
                Subject::Job(name) => {
                    let due = self.look_for_steps(name, &mut found).unwrap_or_default();
                    changed.extend(due.into_iter().map(|step| Subject::Step(name.clone(), step)));
                }
                Subject::Step(name, step) => drop(self.list_step(name, *step, &mut found, now)),
            }
        }
        found
    }

    /// The newest of that name.
    fn tenant(&self, name: &JobName) -> Option<TenantId> {
        self.jobs.iter().rev().find(|(_, job)| job.name == *name).map(|(tenant, _)| *tenant)
    }

    /// Returns those to look into.
    fn look_for_jobs(&mut self, found: &mut Found, now: &Moment) -> Vec<JobName> {
        let (mut there, mut due) = (self.bases.jobs(&mut self.changes), Vec::new());
        for (tenant, job) in &mut self.jobs {
            // A requeued job comes back under its old name.
            let is_same = |folders: &Folders| folders.inodes().iter().any(|inode| job.inodes.contains(inode));
            match there.get(&job.name).is_some_and(is_same).then(|| there.remove(&job.name)).flatten() {
                Some(folders) if folders == job.folders && !found.is_thorough => {}
                Some(folders) => {
                    job.move_into(folders);
                    due.push(job.name.clone());
                }
                None => {
                    job.folders = Folders::default();
                    found.over.insert((*tenant, None));
                }
            }
        }
        for (name, folders) in there {
            let mut job = Job::new(name.clone(), now.uptime);
            job.move_into(folders);
            self.add_job(job);
            due.push(name);
        }
        due
    }

    /// Returns those to list.
    fn look_for_steps(&mut self, name: &JobName, found: &mut Found) -> Option<Vec<StepId>> {
        let tenant = self.tenant(name)?;
        let job = self.jobs.get_mut(&tenant)?;
        job.folders.watch(&mut self.changes, &Subject::Job(name.clone()));
        let there = found.steps.entry(tenant).insert_entry(job.folders.steps()).into_mut();
        found.over.extend(job.steps.keys().filter(|id| !there.contains_key(id)).map(|id| (tenant, Some(*id))));
        job.lingering.retain(|id| there.contains_key(id));
        let is_due = |id: &StepId| found.is_thorough || job.steps.get(id).is_none_or(|step| step.daemon.is_none());
        Some(there.keys().copied().filter(is_due).collect())
    }

    fn list_step(&mut self, name: &JobName, id: StepId, found: &mut Found, now: &Moment) -> Option<()> {
        let tenant = self.tenant(name)?;
        let (key, job) = ((tenant, id), self.jobs.get_mut(&tenant).filter(|job| !job.lingering.contains(&id))?);
        let folders = found.steps.entry(tenant).or_insert_with(|| job.folders.steps()).get(&id)?;
        let listing = folders.list(&job.folders, &mut self.changes, &Subject::Step(name.clone(), id));
        if !job.steps.contains_key(&id) {
            let mut began = now.uptime;
            if self.is_first_look {
                began = earliest_start(&self.root, listing.processes.iter().map(|(pid, _)| *pid)).unwrap_or(began);
                if job.steps.is_empty() && !job.has_run() {
                    job.began = earliest_start(&self.root, listing.daemons()).unwrap_or(began).min(began);
                }
            }
            job.steps.insert(id, Step::new(id, began - job.began, self.is_first_look));
        } else if self.is_first_look {
            self.roster.resume(&self.root, key, job.steps.get_mut(&id)?);
        }
        let step = job.steps.get_mut(&id)?;
        if step.daemon.is_none() {
            job.id = job.id.or(self.roster.find_daemon(&self.root, key, step, &listing));
        }
        found.listings.insert(key, listing);
        if !found.is_thorough {
            self.last_start = std::time::Instant::now();
        }
        Some(())
    }
}
