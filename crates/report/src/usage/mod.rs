//! What was allocated beside what was used, by any keys and periods.

mod prices;
mod tabulation;

use anyhow::{Context, Result, ensure};
pub use prices::PriceList;
use sledger_model::{Account, Amounts, Breakdown, Grouping, Key, Line, Price, Query, Seconds, Waits};
use sledger_slurm::moment::Clock;
pub use tabulation::Tabulation;

use crate::History;
use crate::period::Period;
use crate::sheet::{Column, Order, Unit, in_cents};

/// Each with its column's key and heading.
const KEYS: [(Key, &str, &str); 10] = [
    (Key::Cluster, "cluster", "Cluster"),
    (Key::User, "user", "User"),
    (Key::Account, "account", "Account"),
    (Key::Partition, "partition", "Partition"),
    (Key::Qos, "qos", "QOS"),
    (Key::Wckey, "wckey", "Wckey"),
    (Key::State, "state", "State"),
    (Key::Name, "name", "Name"),
    (Key::GpuType, "gpu_type", "GPU type"),
    (Key::Job, "job", "Job"),
];

/// What a report's lines are of.
#[derive(Clone, Debug, Default)]
pub struct By {
    pub keys: Vec<Key>,
    pub period: Option<Period>,
}

impl By {
    pub fn keys(keys: &[Key]) -> Self {
        Self { keys: keys.to_vec(), period: None }
    }

    /// `user,month`
    pub fn parse(list: &str) -> Result<Self> {
        let mut by = Self::default();
        for typed in list.split([',', ' ']).filter(|typed| !typed.is_empty()) {
            let name = typed.to_lowercase().replace('-', "_");
            let is_it = |known: &str| known == name || Some(known) == name.strip_suffix('s');
            if let Some(period) = Period::ALL.into_iter().find(|period| is_it(period.name())) {
                ensure!(
                    by.period.replace(period).is_none_or(|other| other == period),
                    "it can go by only one length of time"
                );
                continue;
            }
            let all = || {
                KEYS.map(|(_, name, _)| name)
                    .into_iter()
                    .chain(Period::ALL.map(Period::name))
                    .collect::<Vec<_>>()
                    .join(", ")
            };
            let (key, ..) = KEYS
                .iter()
                .find(|(_, known, _)| is_it(known))
                .with_context(|| format!("{typed:?} is none of {}", all()))?;
            by.keys.extend(Some(key).filter(|key| !by.keys.contains(key)));
        }
        Ok(by)
    }

    /// Its lines, and their total.
    pub fn breakdown(&self, query: Query, prices: Option<Vec<Price>>, clock: &Clock) -> Result<Breakdown> {
        let edges = self.period.map(|period| period.edges(query.window, clock)).transpose()?.unwrap_or_default();
        let total = Grouping { with_waits: true, ..Grouping::default() };
        let groupings = vec![Grouping { keys: self.keys.clone(), by_period: self.period.is_some(), ..total }, total];
        Ok(Breakdown { query, groupings, edges, prices, now: clock.now })
    }

    pub fn usual_order(&self) -> &'static str {
        if self.period.is_some() { "since" } else { "-cpu_allocated_seconds" }
    }

    /// A line without labels is the total. docs/reports.md explains each.
    pub fn columns(&self, clock: &Clock) -> Vec<Column<Line>> {
        let mut columns = Vec::new();
        if let Some(period) = self.period {
            let clock = clock.clone();
            let label = move |line: &Line| {
                if is_total(line) { "Total".to_owned() } else { period.label(line.period.start, &clock) }
            };
            columns.push(Column::text("period", move |line| label(line).into()).shown("Period", 0));
        }
        for (index, key) in self.keys.iter().enumerate() {
            let ((_, name, heading), total) = (KEYS[*key as usize], if columns.is_empty() { "Total" } else { "" });
            let column =
                Column::text(name, move |line: &Line| line.labels.get(index).map_or(total, |label| label).into());
            columns.push(column.shown(heading, 0));
        }
        columns.push(Column::moment("since", |line: &Line| Some(line.period.start)));
        columns.push(Column::moment("until", |line: &Line| Some(line.period.end)));
        columns.extend(figures());
        columns
    }
}

/// Those of [`By::breakdown`] in that order, and a table's last row.
pub fn lines(
    history: &mut dyn History,
    breakdown: &Breakdown,
    order: &Order<Line>,
) -> Result<(Vec<Line>, Option<Line>)> {
    let mut groupings = history.usage(breakdown)?.into_iter();
    let (mut lines, mut total) =
        (groupings.next().unwrap_or_default(), groupings.next().and_then(|mut total| total.pop()));
    lines.sort_by(|one, other| order.compare(one, other));
    if let Some(Line { period, amounts, .. }) = &mut total {
        period.end = period.start;
        // A bill's total is that of its lines as they are printed.
        amounts.cost =
            lines.iter().filter_map(|line| tidy(line.amounts.cost)).map(in_cents).reduce(|sum, cost| sum + cost);
    }
    Ok((lines, total))
}

fn is_total(line: &Line) -> bool {
    line.period.length().0 == 0
}

pub type Resource = fn(&Amounts) -> &Account;
pub const RESOURCES: [Resource; 3] = [|all| &all.cpu, |all| &all.memory, |all| &all.gpu];

/// Sums of fractions end in noise.
fn tidy(amount: Option<f64>) -> Option<f64> {
    amount.map(|amount| if amount < 1e9 { (amount * 1e6).round() / 1e6 } else { amount })
}

#[rustfmt::skip]
fn figures() -> Vec<Column<Line>> {
    use Unit::*;
    type C = Column<Line>;
    type Figure = fn(&Account) -> Option<f64>;
    let of = |resource: Resource, unit, names: [(&'static str, &'static str, u8); 5]| {
        let figures: [(Unit, Figure); 5] = [
            (unit, |it| it.allocated), (unit, |it| tidy(it.used())), (Efficiency, |it| tidy(it.efficiency())), (unit, |it| tidy(it.idle())), (Fraction, Account::measured),
        ];
        let column = move |((key, heading, rank), (unit, figure)): (_, (_, Figure))| {
            C::real(key, unit, move |line| figure(resource(&line.amounts))).shown(heading, rank)
        };
        names.into_iter().zip(figures).map(column)
    };
    let wait = |key, pick: fn(Waits) -> self::Seconds| C::whole(key, Unit::Seconds, move |line| Some(pick(line.waits?).0));
    let mut columns = vec![
        C::whole("jobs", Count, |line| Some(line.amounts.jobs)).shown("Jobs", 2),
        C::whole("jobs_started", Count, |line| Some(line.amounts.started)),
    ];
    columns.extend(of(RESOURCES[0], HeldSeconds, [
        ("cpu_allocated_seconds", "CPU-h", 0), ("cpu_used_seconds", "Used", 3), ("cpu_efficiency", "CPU%", 0),
        ("cpu_idle_seconds", "Idle", 7), ("cpu_measured", "Measured", 1),
    ]));
    columns.extend(of(RESOURCES[1], ByteSeconds, [
        ("memory_allocated_byte_seconds", "GiB-h", 6), ("memory_used_byte_seconds", "Used", 12), ("memory_efficiency", "Mem%", 1),
        ("memory_idle_byte_seconds", "Idle", 13), ("memory_measured", "Measured", 8),
    ]));
    columns.extend(of(RESOURCES[2], HeldSeconds, [
        ("gpu_allocated_seconds", "GPU-h", 1), ("gpu_used_seconds", "Used", 11), ("gpu_efficiency", "GPU%", 1),
        ("gpu_idle_seconds", "Idle", 11), ("gpu_measured", "Measured", 8),
    ]));
    columns.extend([
        C::real("node_seconds", HeldSeconds, |line| line.amounts.node_seconds),
        C::real("billing_seconds", HeldSeconds, |line| line.amounts.billing_seconds),
        C::real("energy_joules", Joules, |line| line.amounts.joules).shown("kWh", 5),
        C::real("node_energy_joules", Joules, |line| line.amounts.node_joules).shown("Node kWh", 9),
        wait("wait_p50_seconds", |waits| waits.median).shown("Wait p50", 4),
        wait("wait_p90_seconds", |waits| waits.p90).shown("p90", 5),
        wait("wait_p99_seconds", |waits| waits.p99).shown("p99", 10),
        wait("wait_max_seconds", |waits| waits.longest),
        C::real("cost", Money, |line| tidy(line.amounts.cost)),
    ]);
    columns
}

/// Shows only these, in the order that they had. The first that are named are the last to go where room is short.
pub fn showing(columns: Vec<Column<Line>>, figures: &[(&str, &'static str)]) -> Vec<Column<Line>> {
    let show = |column: Column<Line>| match figures.iter().position(|(key, _)| *key == column.key) {
        _ if column.unit == Unit::Text => column,
        Some(place) => column.shown(figures[place].1, place as u8),
        None => column.shown("", 0),
    };
    columns.into_iter().map(show).collect()
}

/// What a price can rest on.
pub const BILL: [(&str, &str); 7] = [
    ("cost", "Cost"),
    ("cpu_allocated_seconds", "CPU-h"),
    ("gpu_allocated_seconds", "GPU-h"),
    ("jobs", "Jobs"),
    ("memory_allocated_byte_seconds", "GiB-h"),
    ("node_seconds", "Node-h"),
    ("billing_seconds", "Billing-h"),
];

/// What `sledger run` recorded is its user's own word, so it counts only if its cluster is named or there is no other.
pub fn for_sums(history: &mut dyn History, query: Query) -> Result<Query> {
    let has_others = query.clusters.is_empty() && !history.site("cluster", None)?.is_empty();
    Ok(Query { self_reported: has_others.then_some(false), ..query })
}

/// How far sums go back by default.
pub const A_MONTH: Seconds = Seconds(30 * 86_400);
