//! Which jobs sacct's options ask for.

use anyhow::{Context, Result, ensure};
use sledger_model::hostlist::{Hosts, MOST_HOSTS};
use sledger_model::{Note, Parts, Query, Seconds, Selection, Selector, Text, Timestamp, User, Window};
use sledger_report::{View, people};
use sledger_slurm::moment::Clock;
use sledger_slurm::{codes, duration, job_id, lists, state};

use super::Arguments;
use crate::site::Site;
use crate::store::Store;

/// A SLUID is given out while its job waits or runs, give or take this much.
const SLUID_SLACK: i64 = 3600;

/// An option may be repeated, and each value may be a list.
fn parsed<T, E>(lists: &[String], parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>, E> {
    lists::split_all(lists).iter().map(|item| parse(item.trim())).collect()
}

impl Arguments {
    /// Empty for all.
    pub(super) fn clusters(&self, site: &Site, view: View) -> Vec<Text> {
        let named = lists::split_all(&self.clusters);
        if self.allclusters || named.iter().any(|name| name.eq_ignore_ascii_case("all") || &**name == "-1") {
            Vec::new()
        } else if named.is_empty() {
            site.default_clusters(view)
        } else {
            named
        }
    }

    pub(super) fn query(&self, clusters: Vec<Text>, clock: &Clock, ledger: &mut Store) -> Result<Query> {
        let mut states = parsed(&self.state, state::parse)?;
        states.dedup();
        let time = |text: &Option<String>| {
            text.as_deref().filter(|text| !text.is_empty()).map(|text| clock.parse(text)).transpose()
        };
        let window =
            clock.window(time(&self.starttime)?, time(&self.endtime)?, !self.jobs.is_empty(), !states.is_empty());
        ensure!(
            window.start <= window.end,
            "the start time, {}, is after the end time, {}",
            clock.local(window.start),
            clock.local(window.end)
        );
        let group = |text: &str| {
            text.parse()
                .ok()
                .or_else(|| people::gid(text))
                .with_context(|| format!("this machine knows no group {text:?}"))
        };
        let hosts = |list: &String| {
            Hosts::parse(list).with_context(|| format!("{list:?} is not a list of up to {MOST_HOSTS} nodes"))
        };
        let range = |text: &Option<String>| text.as_deref().map(lists::parse_range).transpose().map(Option::flatten);
        let limit = |text: &Option<String>| {
            let in_minutes = |limit: Seconds| Seconds(60).times(limit.0.div_ceil(60));
            let limit = text.as_deref().map(duration::parse_limit).transpose()?;
            anyhow::Ok(limit.map(|limit| limit.seconds().map_or(Seconds(u64::MAX), in_minutes)))
        };
        let longest = limit(&self.timelimit_max)?;
        let mut query = Query {
            window,
            users: self.users(ledger)?,
            gids: parsed(&self.gid, group)?,
            states,
            clusters,
            accounts: lists::split_all(&self.accounts),
            partitions: lists::split_all(&self.partition),
            qos: self.known_qos(ledger)?,
            names: lists::split_all(&self.name),
            associations: parsed(&self.associations, str::parse).context("--associations")?,
            wckeys: lists::split_all(&self.wckeys),
            constraints: lists::split_all(&self.constraints),
            reasons: parsed(&self.reason, codes::parse_reason)?,
            flags: self.flags.as_ref().map(|flags| codes::parse_flags(&lists::split(flags))).transpose()?,
            cpus: range(&self.ncpus)?,
            node_count: range(&self.nnodes)?,
            // Slurm ignores a longest limit that comes without a shortest.
            time_limit: limit(&self.timelimit_min)?.map(|shortest| shortest..=longest.unwrap_or(shortest)),
            hosts: self.nodelist.first().map(hosts).transpose()?,
            every_run: self.duplicates,
            ..Query::default()
        };
        query.jobs = self.selection(&query, ledger)?;
        Ok(query)
    }

    fn selection(&self, query: &Query, ledger: &mut Store) -> Result<Selection> {
        let (named, mut selectors) = (lists::split_all(&self.jobs), Vec::new());
        ensure!(self.jobs.is_empty() || !named.is_empty(), "--jobs names no job");
        for item in &named {
            let (id, step) = item.split_at(item.find('.').unwrap_or(item.len()));
            match codes::parse_sluid(id) {
                Some(sluid) => {
                    // It stays as it is if no job has the SLUID, and then matches none.
                    let none = Selector { run: Some(Timestamp::MAX), ..job_id::parse_selector(&format!("0{step}"))? };
                    let runs = runs_with_sluid(sluid, query, ledger)?;
                    selectors.extend(runs.into_iter().map(|run| Selector { step: none.step, ..run }).chain([none]));
                }
                None => selectors.push(job_id::parse_selector(item)?),
            }
        }
        let mut selection: Selection = selectors.into_iter().collect();
        selection.leader_alone = self.whole_hetjob == Some(false);
        if self.whole_hetjob == Some(true) && !selection.is_empty() {
            let named = Query {
                jobs: selection.clone(),
                clusters: query.clusters.clone(),
                every_run: true,
                ..Query::default()
            };
            for record in ledger.jobs(&named) {
                selection.whole.extend(record?.job.leader());
            }
        }
        Ok(selection)
    }

    fn users(&self, ledger: &mut Store) -> Result<Vec<User>> {
        if self.user.last().is_some_and(|user| user == "-1") {
            return Ok(Vec::new());
        }
        if self.user.is_empty() {
            let by_other_means = !self.jobs.is_empty() || !self.nodelist.is_empty();
            let everyone = self.allusers || by_other_means || rustix::process::getuid().is_root();
            return Ok(if everyone { Vec::new() } else { vec![people::this_user()] });
        }
        let users: Vec<_> = lists::split_all(&self.user).iter().map(|user| people::user(user.trim())).collect();
        ensure!(!users.is_empty(), "--user names no user");
        for name in users.iter().filter(|user| user.uid.is_none()).filter_map(|user| user.name.as_ref()) {
            ensure!(ledger.knows_user(name)?, "neither this machine nor the ledger knows a user {:?}", &**name);
        }
        Ok(users)
    }

    fn known_qos(&self, ledger: &mut Store) -> Result<Vec<Text>> {
        let Some(list) = &self.qos else { return Ok(Vec::new()) };
        let site = ledger.site_records("qos")?;
        let name = |typed: Text| {
            let known = site.iter().find_map(|record| match &record.fact {
                sledger_model::Fact::Qos { id, name, .. }
                    if name.eq_ignore_ascii_case(&typed) || typed.parse() == Ok(*id) =>
                {
                    Some(name.clone())
                }
                _ => None,
            });
            // Only a database says which there are.
            known
                .or(site.is_empty().then(|| typed.clone()))
                .with_context(|| format!("the history has no QOS {:?}", &*typed))
        };
        lists::split(list).into_iter().map(name).collect()
    }
}

/// With `every_run`, also the runs that a resize began, which keep it as their original one.
fn runs_with_sluid(sluid: u64, query: &Query, ledger: &mut Store) -> Result<Vec<Selector>> {
    let time = codes::sluid_time(sluid).0;
    let window = Window { start: Timestamp(time - SLUID_SLACK), end: Timestamp(time + SLUID_SLACK) };
    let parts = Parts { notes: true, ..Parts::default() };
    let mut runs = Vec::new();
    let mut search = Query { window, parts, every_run: true, never_eligible: true, ..Query::default() };
    for note in [Note::DatabaseIndex, Note::OriginalSluid].into_iter().take(1 + usize::from(query.every_run)) {
        for record in ledger.jobs(&search) {
            let record = record?;
            if record.notes.number(note) == Some(sluid) {
                runs.push(Selector { job: record.job.id, run: Some(record.job.filed_at()), ..Selector::default() });
            }
        }
        if !runs.is_empty() {
            search.jobs = runs.iter().map(|run| Selector { run: None, ..*run }).collect();
            search.window = Window::default();
        }
    }
    Ok(runs)
}
