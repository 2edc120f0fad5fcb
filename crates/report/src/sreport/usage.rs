//! The reports of who used how much: by account, user, QOS or wckey.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use sledger_model::{Fact, Held, Payer, SiteRecord, Sums, Text, is_named};
use sledger_slurm::version::Dialect;

use super::accounts::Accounts;
use super::capacity::{Capacity, Shares};
use super::fields::{Column, Field};
use super::output::Cell;
use super::request::Usage;
use super::{History, Run};
use crate::people;

/// A QOS's id, if it is known, and its name.
type Qos = (Option<u32>, Text);

#[derive(Clone, Default)]
struct Line {
    /// The account, or the wckey.
    name: String,
    user: Text,
    partition: Text,
    qos: Option<Qos>,
    held: Held,
}

/// One cluster's lines, and what its percentages are of.
struct Part<'a> {
    cluster: &'a Text,
    lines: Vec<Line>,
    whole: HashMap<&'a str, u64>,
}

/// What the lines of one cluster are made from.
struct Sources<'a> {
    cluster: &'a Text,
    payers: Vec<&'a (Payer, Held)>,
    unused: HashMap<u32, Held>,
    site: &'a [SiteRecord],
}

impl Usage {
    /// Its title, and its columns before the figures.
    fn heading(self) -> (&'static str, &'static str) {
        match self {
            Self::AccountByUser => ("Cluster/Account/User Utilization", "cluster,accounts,login,proper"),
            Self::AccountByQos => ("Cluster/Account/QOS Utilization", "cluster,accounts,qos"),
            Self::UserByAccount => ("Cluster/User/Account Utilization", "cluster,login,proper,accounts"),
            Self::UserByWckey => ("Cluster/User/WCKey Utilization", "cluster,login,proper,wckey"),
            Self::WckeyByUser => ("Cluster/WCKey/User Utilization", "cluster,wckey,login,proper"),
            Self::Top => ("Users", "cluster,login,proper,accounts"),
        }
    }

    fn is_by_wckey(self) -> bool {
        matches!(self, Self::UserByWckey | Self::WckeyByUser)
    }
}

impl Run<'_> {
    pub(super) fn usage(&self, kind: Usage, history: &mut dyn History) -> Result<Vec<u8>> {
        let (title, names) = kind.heading();
        let mut parts = self.parts(kind, history)?;
        let has_partitions = parts.iter().flat_map(|part| &part.lines).any(|line| !line.partition.is_empty());
        let figures = match self.settings.resources {
            Some(_) => "tresname,used",
            None if kind == Usage::Top && has_partitions && self.settings.dialect == Dialect::V2605 => {
                "partition,used,energy"
            }
            None if kind.is_by_wckey() => "used",
            None => "used,energy",
        };
        let mut columns = self.columns(&format!("{names},{figures}"))?;
        self.set_widths(&mut columns, &parts);
        let count = self.request.top_count.map_or("ALL".to_owned(), |count| count.to_string());
        let title = if kind == Usage::Top { format!("Top {count} {title}") } else { title.to_owned() };
        let mut out = self.begin(&title, &self.usage_line(), &columns);
        for part in &mut parts {
            if kind == Usage::Top {
                self.sort_users(&mut part.lines, &self.resources[0]);
                part.lines.truncate(self.request.top_count.map_or(usize::MAX, |count| count.max(1) as usize));
            }
            for line in &part.lines {
                for resource in &self.resources {
                    self.write_row(&mut out, &columns, |field| self.cell(kind, part, line, resource, field));
                }
            }
        }
        Ok(out)
    }

    fn cell(&self, kind: Usage, part: &Part, line: &Line, resource: &Text, field: Field) -> Cell {
        let has_qos = matches!(kind, Usage::AccountByUser | Usage::AccountByQos | Usage::WckeyByUser);
        match field {
            Field::Cluster => Cell::text(part.cluster),
            Field::Account | Field::Wckey if (field == Field::Wckey) == kind.is_by_wckey() => Cell::text(&line.name),
            Field::Login => Cell::text(&line.user),
            Field::Proper => Cell::text(line.user.known().and_then(people::full_name).unwrap_or_default()),
            Field::Partition => Cell::text(&line.partition),
            Field::Qos => line.qos.as_ref().map_or(Cell::BLANK, |(_, name)| Cell::text(name)),
            Field::QosId if has_qos => {
                line.qos.as_ref().map_or(Some(0), |(id, _)| *id).map_or(Cell::BLANK, |id| Cell::number(id.into()))
            }
            Field::Resource => Cell::text(resource),
            Field::Used => self.settings.unit.amount(line.held.get(resource), part.whole.get(&**resource).copied()),
            Field::Energy if kind != Usage::WckeyByUser => {
                self.energy(line.held.get(Held::ENERGY), part.whole[Held::ENERGY])
            }
            _ => Cell::BLANK,
        }
    }

    fn parts<'a>(&'a self, kind: Usage, history: &mut dyn History) -> Result<Vec<Part<'a>>> {
        let events = self.events_and_reservations(history)?;
        let totals = history.totals(self.window, Sums::ByPayer, self.horizon())?;
        let kinds: &[_] = if kind.is_by_wckey() { &["wckey"] } else { &["association", "qos"] };
        let mut site = Vec::new();
        for kind in kinds {
            site.append(&mut history.site(kind, None)?);
        }
        let mut parts = Vec::new();
        for cluster in self.clusters {
            let capacity = Capacity::new(self, cluster, &events, None, history)?;
            let payers: Vec<_> = totals.payers.iter().filter(|(payer, _)| payer.cluster == *cluster).collect();
            let joules = payers.iter().map(|(_, held)| held.get(Held::ENERGY)).fold(0, u64::saturating_add);
            let whole = |resource: &'a str| match resource {
                Held::ENERGY => Some((resource, joules)),
                name => {
                    let none = (self.is_as_recorded() && capacity.is_known()).then(Shares::default);
                    Some((name, capacity.shares(name).or(none)?.reported()))
                }
            };
            let sources = Sources { cluster, payers, unused: capacity.unused_by_association(), site: &site };
            let mut lines =
                if kind.is_by_wckey() { self.wckey_lines(kind, &sources) } else { self.account_lines(kind, &sources) };
            if matches!(kind, Usage::UserByAccount | Usage::UserByWckey | Usage::Top) {
                self.sort_users(&mut lines, Held::CPU);
            }
            let resources = self.resources.iter().map(|name| &**name).chain([Held::CPU, Held::ENERGY]);
            parts.push(Part { cluster, lines, whole: resources.filter_map(whole).collect() });
        }
        Ok(parts)
    }

    fn sort_users(&self, lines: &mut [Line], resource: &str) {
        let used = |line: &Line| if self.settings.by_name { 0 } else { line.held.get(resource) };
        lines.sort_by_cached_key(|line| (Reverse(used(line)), line.user.clone()));
    }

    /// Slurm looks only at each cluster's first line or else its whole, and at its CPUs if there is a column for energy.
    fn set_widths(&self, columns: &mut [Column], parts: &[Part]) {
        let first = |part: &Part, resource: &str| {
            part.lines.first().map(|line| line.held.get(resource)).or(part.whole.get(resource).copied())
        };
        let most = |resource: &str| parts.iter().filter_map(|part| first(part, resource)).max();
        let mut last = |field, figure: Option<u64>| {
            let column = columns.iter_mut().rfind(|column| column.field == field);
            column.map(|column| column.width = self.width_for(figure.unwrap_or(0))).is_some()
        };
        let used = match last(Field::Energy, most(Held::ENERGY)) {
            true => most(Held::CPU),
            false => self.resources.iter().filter_map(|resource| most(resource)).max(),
        };
        last(Field::Used, used);
    }

    fn wckey_lines(&self, kind: Usage, sources: &Sources) -> Vec<Line> {
        let known: HashMap<_, _> = (sources.site.iter().filter(|record| record.cluster == *sources.cluster))
            .filter_map(|record| {
                if let Fact::Wckey { id, name, user } = &record.fact { Some((*id, (name, user))) } else { None }
            })
            .collect();
        let mut used: BTreeMap<(Text, Text), Held> = BTreeMap::new();
        for (payer, held) in &sources.payers {
            let tracked =
                payer.wckey_id.and_then(|id| known.get(&id)).map(|(name, user)| ((*name).clone(), (*user).clone()));
            let untracked = || {
                payer.wckey.known().filter(|_| !self.is_as_recorded()).map(|name| (name.into(), people::name_of(payer)))
            };
            let Some((name, user)) = tracked.or_else(untracked) else { continue };
            if is_named(&self.request.filter.wckeys, &name) && self.request.wants_user(&user) {
                if kind == Usage::WckeyByUser {
                    used.entry((name.clone(), Text::default())).or_default().add(held);
                }
                used.entry((name, user)).or_default().add(held);
            }
        }
        used.into_iter()
            .map(|((name, user), held)| Line { name: name.to_string(), user, held, ..Line::default() })
            .collect()
    }

    /// Each association's usage, by QOS if that was asked for.
    fn charge(
        &self,
        kind: Usage,
        sources: &Sources,
        accounts: &mut Accounts,
    ) -> HashMap<usize, BTreeMap<Option<Qos>, Held>> {
        let wanted_qos = &self.request.filter.qos;
        let by_qos = kind == Usage::AccountByQos || !wanted_qos.is_empty();
        let all_qos: Vec<Qos> = (sources.site.iter())
            .filter_map(|record| {
                if let Fact::Qos { id, name, .. } = &record.fact { Some((Some(*id), name.clone())) } else { None }
            })
            .collect();
        let qos_named =
            |name: &Text| all_qos.iter().find(|(_, known)| known == name).cloned().unwrap_or((None, name.clone()));
        let mut charges = Vec::new();
        for (payer, held) in &sources.payers {
            // Slurm charges nobody for a job whose association it does not know.
            if !(self.is_as_recorded() && payer.association.is_some() && accounts.by_id(payer.association).is_none()) {
                charges.push((accounts.of_payer(payer), qos_named(&payer.qos), held));
            }
        }
        for (id, held) in sources.unused.iter().filter(|(_, held)| !held.is_empty()) {
            let Some(place) = accounts.by_id(Some(*id)) else { continue };
            let default = accounts.upwards(place).find_map(|place| accounts.all[place].default_qos);
            let default = all_qos.iter().find(|(id, _)| *id == default).cloned();
            charges.push((place, default.unwrap_or_else(|| qos_named(&"normal".into())), held));
        }
        // Here 24.11 counts a user's time in a partition twice: once for the partition, and once for the user.
        let reaches_up = matches!(kind, Usage::AccountByUser | Usage::AccountByQos)
            || (self.is_as_recorded() && self.settings.dialect == Dialect::V2411);
        let mut charged: HashMap<usize, BTreeMap<_, Held>> = HashMap::default();
        for (place, qos, held) in charges.into_iter().filter(|(_, (_, name), _)| is_named(wanted_qos, name)) {
            for place in accounts.upwards(place).take(if reaches_up { usize::MAX } else { 1 }) {
                charged.entry(place).or_default().entry(Some(qos.clone()).filter(|_| by_qos)).or_default().add(held);
            }
        }
        charged
    }

    fn account_lines(&self, kind: Usage, sources: &Sources) -> Vec<Line> {
        let mut accounts = Accounts::new(sources.cluster, sources.site);
        let mut charged = self.charge(kind, sources, &mut accounts);
        let (request, by_account) = (self.request, matches!(kind, Usage::AccountByUser | Usage::AccountByQos));
        let is_wanted = |place: usize| {
            let user = &accounts.all[place].user;
            let mut above = accounts.upwards(place).take(if by_account { usize::MAX } else { 1 });
            above.any(|place| is_named(&request.filter.accounts, &accounts.all[place].account))
                && match kind {
                    Usage::AccountByQos => {
                        user.is_empty() || (!request.filter.users.is_empty() && request.wants_user(user))
                    }
                    _ => request.wants_user(user),
                }
        };
        let mut places = accounts.in_tree_order(sources.cluster, is_wanted);
        places.retain(|place| charged.contains_key(place) && (by_account || !accounts.all[*place].user.is_empty()));
        if by_account && self.settings.dialect == Dialect::V2605 {
            // A user's line stands for those of their partitions.
            let is_covered = |place: &usize| {
                let above = accounts.upwards(*place).nth(1).map(|above| &accounts.all[above]);
                above.is_some_and(|above| !above.user.is_empty())
            };
            places.retain(|place| !is_covered(place));
        }
        if kind == Usage::Top && request.has("group") {
            places.sort_by_cached_key(|place| accounts.lineage(*place));
        }
        let (mut lines, mut depths) = (Vec::<Line>::new(), HashMap::default());
        let mut merged: HashMap<(Text, Text), usize> = HashMap::default();
        for place in places {
            let association = &accounts.all[place];
            let depth = accounts.parent(place).and_then(|parent| depths.get(&parent)).map_or(0, |depth| depth + 1);
            depths.insert(place, if request.has("tree") && by_account { depth } else { 0 });
            let name = format!("{}{}", " ".repeat(depths[&place]), association.account);
            let together = match kind {
                Usage::UserByAccount => Some(association.account.clone()),
                Usage::Top if request.has("group") => Some(Text::default()),
                _ => None,
            };
            for (qos, held) in charged.remove(&place).unwrap_or_default() {
                let (user, partition) = (association.user.clone(), association.partition.clone());
                let at = together
                    .clone()
                    .map_or(lines.len(), |key| *merged.entry((user.clone(), key)).or_insert(lines.len()));
                match lines.get_mut(at) {
                    None => {
                        lines.push(Line { name: name.clone(), user, partition, qos: qos.filter(|_| by_account), held })
                    }
                    Some(line) => {
                        line.held.add(&held);
                        if !line.name.split(", ").any(|known| known == name) {
                            line.name = format!("{}, {name}", line.name);
                        }
                    }
                }
            }
        }
        lines
    }
}
