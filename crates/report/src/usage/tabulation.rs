//! Summing digests into the lines of a breakdown, in one pass for all its groupings.

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use sledger_model::{
    Amounts, Basis, Breakdown, Digest, Found, Grouping, Key, Line, Payer, Price, Search, Text, Timestamp, Waits, Window,
};
use sledger_slurm::state;

use super::prices::{self, Held};
use crate::period::MOST_PERIODS;
use crate::{Unanswerable, jobs, people};

pub const MOST_LINES: usize = 500_000;
const MOST_GROUPINGS: usize = 8;

/// What one payer's jobs have in common.
#[derive(Clone)]
struct Known<'a> {
    /// So that no other gets its address.
    _payer: Arc<Payer>,
    group: u32,
    prices: Vec<&'a Price>,
}

/// One group in one period.
#[derive(Clone, Default)]
struct Cell {
    amounts: Amounts,
    /// The runs that are in no earlier period.
    new: u64,
    waits: Vec<u32>,
}

/// Numbers things in the order in which they come.
#[derive(Clone)]
struct Numbered<T> {
    numbers: HashMap<T, u32>,
    all: Vec<T>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { numbers: HashMap::default(), all: Vec::new() }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Numbered<T> {
    #[inline]
    fn number(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.all.push(item.clone());
            self.all.len() as u32 - 1
        })
    }
}

#[derive(Clone)]
pub struct Tabulation<'a> {
    breakdown: &'a Breakdown,
    payer_keys: Vec<Key>,
    job_keys: Vec<Key>,
    has_waits: bool,
    needs_particulars: bool,
    /// By address.
    payers: HashMap<usize, Known<'a>>,
    /// A group is the labels of `payer_keys`, and then for each of `job_keys` a smaller group and one more label.
    payer_groups: Numbered<Vec<Text>>,
    job_groups: Vec<Numbered<(u32, Text)>>,
    places: Numbered<(u32, u32)>,
    cells: Vec<Cell>,
}

fn label_of_payer(key: Key, payer: &Payer) -> Text {
    match key {
        Key::Cluster => payer.cluster.clone(),
        Key::User => people::name_if_known(payer).into(),
        Key::Account => payer.account.clone(),
        Key::Partition => payer.partition.clone(),
        Key::Qos => payer.qos.clone(),
        _ => payer.wckey.clone(),
    }
}

fn label_of_job(key: Key, job: &Digest) -> Text {
    match key {
        Key::State => job.state.map_or("", state::name).into(),
        Key::Name => job.particulars.name.clone(),
        Key::GpuType => job.particulars.gpu_type.clone(),
        _ => jobs::id(job).into(),
    }
}

impl<'a> Tabulation<'a> {
    pub fn new(breakdown: &'a Breakdown) -> Result<Self> {
        let Breakdown { groupings, edges, prices, query, .. } = breakdown;
        let is_sound = groupings.len() <= MOST_GROUPINGS
            && groupings.iter().all(|grouping| grouping.keys.len() <= super::KEYS.len())
            && edges.len() <= MOST_PERIODS
            && prices.as_ref().is_none_or(|prices| prices.len() <= prices::MOST_PRICES)
            && [&Timestamp(0), &query.window.start]
                .into_iter()
                .chain(edges)
                .chain([&query.window.end, &Timestamp::MAX])
                .is_sorted();
        anyhow::ensure!(
            is_sound,
            Unanswerable("the breakdown is too large, or its periods are out of order".to_owned())
        );
        let mut keys = super::KEYS.map(|(key, ..)| key).to_vec();
        keys.retain(|key| groupings.iter().any(|grouping| grouping.keys.contains(key)));
        let (payer_keys, job_keys): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| key.is_of_payer());
        Ok(Self {
            breakdown,
            has_waits: groupings.iter().any(|grouping| grouping.with_waits),
            needs_particulars: job_keys.contains(&Key::Job),
            job_groups: job_keys.iter().map(|_| Numbered::default()).collect(),
            payer_keys,
            job_keys,
            payers: HashMap::default(),
            payer_groups: Numbered::default(),
            places: Numbered::default(),
            cells: Vec::new(),
        })
    }

    /// Whose findings to `add`.
    pub fn search(&self) -> Search {
        Search { query: self.breakdown.query.clone(), newest_first: false, now: self.breakdown.now }
    }

    fn period(&self, index: usize) -> Window {
        let (edges, whole) = (&self.breakdown.edges, self.breakdown.query.window);
        let start = index.checked_sub(1).map_or(whole.start, |before| edges[before]);
        Window { start, end: edges.get(index).copied().unwrap_or(whole.end) }
    }

    pub fn add(&mut self, found: Found) -> Result<()> {
        let (breakdown, whole) = (self.breakdown, self.breakdown.query.window);
        let Some(running) = found.digest.running() else { return Ok(()) };
        let (inside, starts_inside) = (running.within(whole), (whole.start..whole.end).contains(&running.start));
        if inside.length().0 == 0 && !starts_inside {
            return Ok(());
        }
        if self.needs_particulars {
            (found.unpack)(&mut found.digest.particulars);
        }
        let job = &*found.digest;
        let mut group = self
            .payers
            .entry(Arc::as_ptr(&job.payer).addr())
            .or_insert_with(|| Known {
                _payer: Arc::clone(&job.payer),
                group: self
                    .payer_groups
                    .number(self.payer_keys.iter().map(|key| label_of_payer(*key, &job.payer)).collect()),
                prices: breakdown.prices.iter().flatten().filter(|price| price.fits_payer(&job.payer)).collect(),
            })
            .group;
        for (key, groups) in self.job_keys.iter().zip(&mut self.job_groups) {
            group = groups.number((group, label_of_job(*key, job)));
        }
        let first = breakdown.edges.partition_point(|edge| *edge <= inside.start);
        for index in first.. {
            let (period, place) = (self.period(index), self.places.number((group, index as u32)));
            let (cell, part) = (cell_at(&mut self.cells, place)?, inside.within(period));
            count(&mut cell.amounts, job, running, part);
            if breakdown.prices.is_some() && !job.is_self_reported {
                let cost = prices::cost(&self.payers[&Arc::as_ptr(&job.payer).addr()].prices, job, running, part);
                let Ok(cost) = cost else { return Err(prices::refusal(found.whole(), cost.unwrap_err()).into()) };
                *cell.amounts.cost.get_or_insert(0.0) += cost;
            }
            if index == first {
                cell.new += 1;
                cell.amounts.started += u64::from(starts_inside);
                if let Some(wait) = job.wait().filter(|_| starts_inside && self.has_waits) {
                    cell.waits.push(wait.0.try_into().unwrap_or(u32::MAX));
                }
            }
            if inside.end <= period.end {
                break;
            }
        }
        Ok(())
    }

    fn labels(&self, mut group: u32, keys: &[Key]) -> Vec<Text> {
        let mut labels = vec![Text::default(); keys.len()];
        let mut put = |key: &Key, label: &Text| {
            keys.iter()
                .zip(&mut labels)
                .filter(|(wanted, _)| *wanted == key)
                .for_each(|(_, place)| *place = label.clone());
        };
        for (key, groups) in self.job_keys.iter().zip(&self.job_groups).rev() {
            let (smaller, label) = &groups.all[group as usize];
            put(key, label);
            group = *smaller;
        }
        self.payer_keys.iter().zip(&self.payer_groups.all[group as usize]).for_each(|(key, label)| put(key, label));
        labels
    }

    /// For each grouping, in the order of their periods and then of their labels. `parts` share one breakdown.
    pub fn finish(parts: &[Self]) -> Result<Vec<Vec<Line>>> {
        let Some(first) = parts.first() else { return Ok(Vec::new()) };
        first.breakdown.groupings.iter().map(|grouping| first.lines(grouping, parts)).collect()
    }

    fn lines(&self, Grouping { keys, by_period, with_waits }: &Grouping, parts: &[Self]) -> Result<Vec<Line>> {
        let (mut labels, mut places, mut cells) = (Numbered::default(), Numbered::default(), Vec::<Cell>::new());
        for part in parts {
            let groups = part.job_groups.last().map_or(part.payer_groups.all.len(), |groups| groups.all.len());
            let coarser: Vec<_> = (0..groups as u32).map(|group| labels.number(part.labels(group, keys))).collect();
            for ((group, period), cell) in part.places.all.iter().zip(&part.cells) {
                let sum = cell_at(
                    &mut cells,
                    places.number((coarser[*group as usize], if *by_period { *period } else { 0 })),
                )?;
                sum.amounts.add(&cell.amounts);
                sum.new += cell.new;
                sum.waits.extend_from_slice(if *with_waits { &cell.waits } else { &[] });
            }
        }
        let line = |((group, period), mut cell): ((u32, u32), Cell)| Line {
            labels: labels.all[group as usize].clone(),
            period: if *by_period { self.period(period as usize) } else { self.breakdown.query.window },
            amounts: Amounts { jobs: if *by_period { cell.amounts.jobs } else { cell.new }, ..cell.amounts },
            waits: Waits::of(&mut cell.waits),
        };
        let mut lines: Vec<_> = places.all.into_iter().zip(cells).map(line).collect();
        lines.sort_by_cached_key(|line| (line.period.start, line.labels.clone()));
        Ok(lines)
    }
}

/// A new one comes next after the others.
#[inline]
fn cell_at(cells: &mut Vec<Cell>, place: u32) -> Result<&mut Cell> {
    if place as usize == cells.len() {
        anyhow::ensure!(
            cells.len() < MOST_LINES,
            Unanswerable(format!("that is over {MOST_LINES} lines: use fewer keys, or filters"))
        );
        cells.push(Cell::default());
    }
    Ok(&mut cells[place as usize])
}

/// What was used is taken to have come evenly over the run.
#[inline]
fn count(amounts: &mut Amounts, job: &Digest, running: Window, part: Window) {
    let share = if part == running { 1.0 } else { part.length().share_of(running.length()).unwrap_or(1.0) };
    let held = Held::by(job, running, part);
    let add = |sum: &mut Option<f64>, amount| *sum = sledger_model::sum(*sum, amount);
    amounts.jobs += 1;
    amounts.cpu.count(held.cpu_seconds, job.cpu_use(), share);
    amounts.memory.count(held.byte_seconds, job.memory_use(), share);
    amounts.gpu.count(held.gpu_seconds, job.gpu_use(), share);
    add(&mut amounts.node_seconds, held.node_seconds);
    add(&mut amounts.billing_seconds, held.billing_seconds);
    if let Some(energy) = job.energy {
        let sum = if energy.basis == Basis::NodeWide { &mut amounts.node_joules } else { &mut amounts.joules };
        add(sum, Some(if part == running { energy.value.0 } else { running.share(energy.value.0, part) } as f64));
    }
}
