//! How an array's tasks fared: their spread, and those that stand out.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sledger_model::{Digest, JobId, PartOf, State, Use};
use sledger_slurm::moment::Clock;
use sledger_slurm::state;

use crate::jobs;
use crate::sheet::Unit;

/// Among fewer, none can be said to stand out.
const FEWEST_TO_COMPARE: usize = 5;

pub struct Array {
    pub id: JobId,
    /// The latest run of each, by number.
    pub tasks: Vec<Digest>,
}

pub struct Spread<'a> {
    pub key: &'static str,
    pub name: &'static str,
    pub unit: Unit,
    pub measured: usize,
    /// The least, the median, the 90th percentile and the most.
    pub figures: [f64; 4],
    /// The farthest from the median first.
    pub outliers: Vec<(&'a Digest, f64)>,
}

/// Each with the least distance from the median that is worth a mention.
type Measure = (&'static str, &'static str, Unit, f64, fn(&Digest) -> Option<f64>);

const MEASURES: [Measure; 4] = [
    ("elapsed_seconds", "Time", Unit::Seconds, 5.0, |task| Some(task.elapsed?.as_seconds())),
    ("cpu_efficiency", "CPU efficiency", Unit::Efficiency, 0.2, |task| task.cpu_use().map(Use::efficiency)),
    ("peak_memory_bytes", "Peak memory", Unit::Bytes, 32e6, |task| Some(task.peak_memory?.value.0 as f64)),
    ("gpu_efficiency", "GPU efficiency", Unit::Efficiency, 0.2, |task| task.gpu_use().map(Use::efficiency)),
];

fn percentile(sorted: &[f64], percent: usize) -> f64 {
    sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1]
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

impl Array {
    /// The commonest first.
    pub fn states(&self) -> Vec<(&'static str, u64)> {
        let mut counts = BTreeMap::<_, u64>::new();
        for task in &self.tasks {
            let unstarted = if let Some(PartOf::UnstartedTasks { tasks, .. }) = &task.particulars.part_of {
                tasks.count()
            } else {
                1
            };
            *counts.entry(task.state.map_or("state unknown", state::name)).or_default() += u64::from(unstarted);
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts
    }

    pub fn failures(&self) -> impl Iterator<Item = &Digest> {
        self.tasks.iter().filter(|task| task.state.is_some_and(jobs::is_failure))
    }

    /// Of the tasks that have ended. An outlier is over five median deviations, and over half, off the median.
    pub fn spreads(&self) -> Vec<Spread<'_>> {
        let spread = |(key, name, unit, notable, get): Measure| {
            let ended = self.tasks.iter().filter(|task| task.state.is_none_or(State::is_final));
            let mut values: Vec<_> = ended.filter_map(|task| Some((task, get(task)?))).collect();
            let all = Some(sorted(values.iter().map(|(_, value)| *value))).filter(|all| !all.is_empty())?;
            let distance = |value: f64| (value - percentile(&all, 50)).abs();
            let usual = percentile(&sorted(all.iter().copied().map(distance)), 50);
            let far = (5.0 * usual).max(percentile(&all, 50) / 2.0).max(notable);
            values.retain(|(_, value)| all.len() >= FEWEST_TO_COMPARE && distance(*value) > far);
            values.sort_by(|one, other| distance(other.1).total_cmp(&distance(one.1)));
            Some(Spread {
                key,
                name,
                unit,
                measured: all.len(),
                figures: [0, 50, 90, 100].map(|percent| percentile(&all, percent)),
                outliers: values,
            })
        };
        MEASURES.into_iter().filter_map(spread).collect()
    }

    pub fn in_words(&self) -> String {
        let states = self.states();
        let each: Vec<_> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
        format!("{}: {}", crate::count(states.iter().map(|(_, count)| count).sum::<u64>(), "task"), each.join(", "))
    }

    pub fn json(&self) -> Value {
        let spread = |spread: Spread| {
            let [least, median, p90, most] = spread.figures;
            let outliers = spread.outliers.iter().map(|(task, value)| json!({ "id": jobs::id(task), "value": value }));
            json!({ "figure": spread.key, "measured": spread.measured, "min": least, "median": median, "p90": p90, "max": most, "outliers": outliers.collect::<Value>() })
        };
        json!({
            "id": self.id.0,
            "states": self.states().into_iter().map(|(state, tasks)| json!({ "state": state, "tasks": tasks })).collect::<Value>(),
            "failures": self.failures().map(jobs::id).collect::<Value>(),
            "spreads": self.spreads().into_iter().map(spread).collect::<Value>(),
        })
    }
}

impl Spread<'_> {
    pub fn words(&self, clock: &Clock) -> [String; 4] {
        self.figures.map(|figure| self.unit.words(figure, clock))
    }
}
