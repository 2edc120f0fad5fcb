//! `sreport job`: time by the size of jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};
use sledger_model::{Fact, Held, Parts, Payer, Query, Record, SiteRecord, Tenure, Text, is_named};

use super::accounts::Accounts;
use super::fields::{Column, Field};
use super::output::{Cell, Unit};
use super::request::{Report, Sizes};
use super::{History, Run};
use crate::table::Width;
use crate::truncate::Cut;

#[derive(Clone, Copy, Default)]
struct Tally {
    jobs: u64,
    held: u64,
}

impl Tally {
    fn add(self, other: Self) -> Self {
        Self { jobs: self.jobs + other.jobs, held: self.held.saturating_add(other.held) }
    }
}

/// By their CPUs.
type BySize = BTreeMap<u32, Tally>;

fn within(tallies: &BySize, sizes: &RangeInclusive<u32>) -> Tally {
    tallies.iter().filter(|(size, _)| sizes.contains(size)).map(|(_, tally)| *tally).fold(Tally::default(), Tally::add)
}

impl Run<'_> {
    pub(super) fn sizes(&self, history: &mut dyn History) -> Result<Vec<u8>> {
        ensure!(self.resources.len() == 1, "a job report takes one resource in --tres");
        let (title, default) = match self.request.report {
            Report::Sizes(Sizes::Wckey) => ("Job Sizes by Wckey", "cluster,wckey"),
            Report::Sizes(Sizes::AccountAndWckey) => ("Job Sizes", "cluster,account%-20"),
            _ => ("Job Sizes", "cluster,account"),
        };
        let mut columns = self.columns(default)?;
        let site = [history.site("association", None)?, history.site("wckey", None)?].concat();
        let (mut clusters, mut seen) = (Vec::new(), BTreeSet::new());
        for cluster in self.clusters {
            let payers = self.tallies(cluster, history)?;
            seen.extend(payers.values().flat_map(BySize::keys));
            clusters.push((cluster, self.by_line(cluster, &site, payers)));
        }
        let groups = self.add_groups(&mut columns, seen)?;
        columns.push(Column { field: Field::Used, heading: "Total Count".to_owned(), width: Width(11) });
        columns.push(Column { field: Field::Share, heading: "% of cluster".to_owned(), width: Width(12) });
        let (unit, by_count) = (self.settings.unit, self.request.has("printjobcount"));
        let resource = self.settings.resources.as_ref().map_or(String::new(), |name| format!("TRES type is {name}\n"));
        let what = if by_count {
            "Units are in number of jobs ran".to_owned()
        } else {
            format!("Time reported in {}", unit.name())
        };
        let mut out = self.begin(title, &format!("{resource}{what}"), &columns);
        let sum =
            |tallies: &BySize| groups.iter().map(|sizes| within(tallies, sizes)).fold(Tally::default(), Tally::add);
        let figure = |tally: Tally| if by_count { tally.jobs } else { tally.held };
        for (cluster, lines) in clusters {
            let whole = lines.values().map(sum).fold(Tally::default(), Tally::add);
            for ((name, wckey), tallies) in lines.iter().filter(|(_, tallies)| sum(tallies).jobs > 0) {
                let own = sum(tallies);
                self.write_row(&mut out, &columns, |field| match field {
                    Field::Cluster => Cell::text(cluster),
                    Field::Account => {
                        Cell::text(wckey.as_ref().map_or(name.to_string(), |wckey| format!("{name}:{wckey}")))
                    }
                    Field::Size(group) if by_count => Cell::number(within(tallies, &groups[group]).jobs),
                    Field::Size(group) => unit.amount(within(tallies, &groups[group]).held, Some(own.held)),
                    Field::Used if by_count => Cell::text(own.jobs),
                    // Slurm gives this as a percentage of one second.
                    Field::Used => unit.amount(own.held, Some(if self.is_as_recorded() { 0 } else { own.held })),
                    Field::Share => Unit::PERCENT.amount(figure(own), Some(figure(whole))),
                    _ => Cell::BLANK,
                });
            }
        }
        Ok(out)
    }

    /// Adds a column for each group of sizes, and returns the groups.
    fn add_groups(&self, columns: &mut Vec<Column>, seen: BTreeSet<u32>) -> Result<Vec<RangeInclusive<u32>>> {
        let is_cpu = self.settings.resources.as_ref().is_none_or(|name| name.eq_ignore_ascii_case("cpu"));
        let (noun, usual) =
            (if is_cpu { "CPUs" } else { "TRES" }, Width(if self.settings.unit.has_both() { 20 } else { 13 }));
        let mut groups = Vec::new();
        let mut add = |sizes, heading, width| {
            columns.push(Column { field: Field::Size(groups.len()), heading, width });
            groups.push(sizes);
        };
        if self.request.has("individual") {
            seen.into_iter().for_each(|size| add(size..=size, format!("{size} {noun}"), usual));
            return Ok(groups);
        }
        let default = ["50", "250", "500", "1000"].map(Text::from);
        let (mut least, mut width) = (0, usual);
        for item in if self.request.grouping.is_empty() { &default[..] } else { &self.request.grouping } {
            let (size, given) = Width::split(item)?;
            let next = size.parse::<u32>().ok().filter(|next| *next > least);
            let next = next.with_context(|| format!("grouping needs rising numbers of CPUs, and has {item:?}"))?;
            width = given.filter(|width| width.0 != 0).unwrap_or(usual);
            add(least..=next - 1, format!("{least}-{} {noun}", next - 1), width);
            least = next;
        }
        add(least..=u32::MAX, format!(">= {least} {noun}"), width);
        Ok(groups)
    }

    fn tallies(&self, cluster: &Text, history: &mut dyn History) -> Result<HashMap<Payer, BySize>> {
        let (window, now, view) = (self.window, self.settings.clock.now, self.settings.view);
        let filter = self.request.filter.clone();
        let query = Query {
            window,
            clusters: vec![cluster.clone()],
            // Otherwise they choose the lines, which take in the accounts below them.
            accounts: if self.request.has("flatview") { filter.accounts.clone() } else { Vec::new() },
            every_run: true,
            never_eligible: !self.is_as_recorded(),
            parts: Parts { notes: true, ..Parts::default() },
            ..filter
        };
        let mut payers: HashMap<Payer, BySize> = HashMap::default();
        history.each_job(&query, &mut |mut record| {
            crate::prepare(&mut record, view, now);
            let Record { job, notes, .. } = &record;
            let elapsed = Cut { window, now, view }.job(job).elapsed(now);
            let Some(cpus) = job.allocated.cpus.filter(|_| elapsed.0 > 0) else { return };
            let held = match &*self.resources[0] {
                Held::ENERGY => Tenure::new(job, now).held(window),
                _ => Held::of(&job.allocated, elapsed),
            };
            let tally = payers.entry(Payer::of(job, notes)).or_default().entry(cpus).or_default();
            *tally = tally.add(Tally { jobs: 1, held: held.get(&self.resources[0]) });
        })?;
        Ok(payers)
    }

    /// By account or wckey, and then by wckey if the report has both.
    fn by_line(
        &self,
        cluster: &Text,
        site: &[SiteRecord],
        payers: HashMap<Payer, BySize>,
    ) -> BTreeMap<(Text, Option<Text>), BySize> {
        let request = self.request;
        let tracked: HashSet<_> = (site.iter().filter(|record| record.cluster == *cluster && !record.deleted))
            .filter_map(|record| if let Fact::Wckey { name, .. } = &record.fact { Some(name) } else { None })
            .collect();
        let mut accounts = Accounts::new(cluster, site);
        let mut lines: BTreeMap<_, BySize> = BTreeMap::new();
        for (payer, tallies) in payers {
            let is_tracked = tracked.contains(&payer.wckey) || (!self.is_as_recorded() && !payer.wckey.is_empty());
            let account = if request.has("flatview") {
                Some(payer.account.clone())
            } else {
                self.heading_account(&mut accounts, &payer)
            };
            let line = match request.report {
                Report::Sizes(Sizes::Wckey) => is_tracked.then_some((payer.wckey, None)),
                Report::Sizes(Sizes::AccountAndWckey) => {
                    account.filter(|_| is_tracked || request.has("flatview")).map(|name| (name, Some(payer.wckey)))
                }
                _ => account.map(|name| (name, None)),
            };
            let Some(line) = line.map(|line| lines.entry(line).or_default()) else { continue };
            for (size, tally) in tallies {
                line.entry(size).and_modify(|sum| *sum = sum.add(tally)).or_insert(tally);
            }
        }
        lines
    }

    /// The highest of those at or above the payer's that the request lists.
    fn heading_account(&self, accounts: &mut Accounts, payer: &Payer) -> Option<Text> {
        let (filter, root) = (&self.request.filter, ["root".into()]);
        if self.is_as_recorded() && payer.association.is_some() && accounts.by_id(payer.association).is_none() {
            return None;
        }
        let place = accounts.of_payer(payer);
        let is_listed = |each: &&super::accounts::Association| {
            let is_named = match self.request.has("acctasparent") {
                true => {
                    is_named(if filter.accounts.is_empty() { &root } else { &filter.accounts }, &each.parent_account)
                }
                false => is_named(&filter.accounts, &each.account),
            };
            is_named
                && !(each.deleted && self.is_as_recorded())
                && (filter.associations.is_empty() || each.id.is_some_and(|id| filter.associations.contains(&id)))
        };
        accounts
            .upwards(place)
            .map(|place| &accounts.all[place])
            .filter(is_listed)
            .last()
            .map(|each| each.account.clone())
    }
}
