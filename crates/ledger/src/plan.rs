//! Which rows may answer a query. It finds every row that does, and as few others as the columns can tell.

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;

use rusqlite::Transaction;
use sledger_model::{JobId, Query, Record, State, Text};

use crate::database::{list, numbers};
use crate::packed::unpack;
use crate::{Result, key, payer, rows};

/// The most keys to take from an index at once.
const MOST_KEYS: usize = 1 << 15;

/// With more hosts than this, marks tell little.
const MOST_MARKS: usize = 2000;

pub struct Plan {
    /// What the rows must meet, beside being in the ranges.
    pub condition: String,
    /// The keys still to be read, ascending.
    ranges: VecDeque<RangeInclusive<i64>>,
    /// What selects from an index so few keys that it is quicker than reading through a range.
    index: Option<String>,
    /// How wide a range to look up there next.
    stride: i64,
}

/// `+` keeps SQLite from choosing an index by itself, and then sorting.
fn condition(query: &Query, payers: Option<&[i64]>) -> String {
    let marks = |names: &mut dyn Iterator<Item = &Text>| list(names.map(|name| key::mark(name)));
    let hosts = query.hosts.as_ref().filter(|hosts| hosts.iter().len() <= MOST_MARKS);
    let conditions = [
        final_states(query).map(|states| format!("(1 << state) & {}", states.fold(0, |bits, state| bits | 1 << state))),
        query.node_count.as_ref().map(|nodes| format!("+nodes BETWEEN {} AND {}", nodes.start(), nodes.end())),
        Some(format!("+{}", payer::condition(payers))),
        (!query.names.is_empty()).then(|| format!("name_mark IN ({})", marks(&mut query.names.iter()))),
        hosts.map(|hosts| format!("(host_mark IS NULL OR host_mark IN ({}))", marks(&mut hosts.iter()))),
    ];
    conditions.into_iter().flatten().collect::<Vec<_>>().join(" AND ")
}

/// None unless the `state` column decides. That a job was pending or running in a window goes by its times.
fn final_states(query: &Query) -> Option<impl Iterator<Item = i64>> {
    let are_final = !query.states.is_empty() && query.states.iter().all(|state| state.is_final());
    are_final.then(|| query.states.iter().map(|state| *state as i64))
}

fn index(transaction: &Transaction, query: &Query, payers: Option<&[i64]>) -> Result<Option<String>> {
    if let Some(ids) = payers {
        let all: i64 = transaction.query_one("SELECT coalesce(max(id), 0) FROM payer", [], |row| row.get(0))?;
        if ids.len() as i64 <= all / 8 + 1 {
            return Ok(Some(format!("job_by_payer WHERE {}", payer::condition(payers))));
        }
    }
    let by_nodes =
        query.node_count.as_ref().filter(|nodes| *nodes.start() > 1).map(|nodes| match nodes.size_hint().0 {
            ..=64 => format!("job_by_nodes WHERE nodes > 1 AND nodes IN ({})", list(nodes.clone().map(i64::from))),
            _ => format!("job_by_nodes WHERE nodes > 1 AND nodes BETWEEN {} AND {}", nodes.start(), nodes.end()),
        });
    // The states up to this one are too common to be in the index.
    let by_state = final_states(query).filter(|_| query.states.iter().all(|state| *state as u8 > State::Failed as u8));
    Ok(by_nodes.or(by_state.map(|states| format!("job_by_state WHERE state > 5 AND state IN ({})", list(states)))))
}

/// The jobs that have an id, and those that belong to it. Once another job has taken the id, an earlier array is no
/// longer meant.
fn with_id(transaction: &Transaction, query: &Query, id: JobId) -> Result<Vec<i64>> {
    let mut own = numbers(transaction, "SELECT key FROM job WHERE id = ?1", [id.0])?;
    let mut members = numbers(transaction, "SELECT key FROM job WHERE parent = ?1", [id.0])?;
    let load = |key| unpack(&rows::load(transaction, key, rows::NOTES)?);
    for &key in own.iter().filter(|_| !query.every_run && own.len() > 1) {
        if members.contains(&key) || members.iter().all(|member| *member > key) {
            continue;
        }
        let Record { job, notes, .. } = load(key)?;
        if query.matches(&job, &notes) {
            let is_meant = |member| Result::Ok(member > key || load(member)?.job.cluster != job.cluster);
            members = members
                .into_iter()
                .filter_map(|member| is_meant(member).map(|is| is.then_some(member)).transpose())
                .collect::<Result<_>>()?;
        }
    }
    own.append(&mut members);
    Ok(own)
}

impl Plan {
    pub fn new(transaction: &Transaction, query: &Query) -> Result<Self> {
        let mut single = Vec::new();
        if !query.jobs.is_empty() {
            for (id, member) in query.jobs.ids().collect::<BTreeSet<_>>() {
                let one = "SELECT key FROM job WHERE parent = ?1 AND member = ?2";
                single.extend(match member {
                    None => with_id(transaction, query, id)?,
                    Some(member) => numbers(transaction, one, (id.0, key::member(member)))?,
                });
            }
            return Ok(Self {
                condition: condition(query, None),
                ranges: joined(single, None),
                index: None,
                stride: 0,
            });
        }
        let payers = payer::wanted(transaction, query)?;
        let paid_by = condition(&Query::default(), payers.as_deref());
        let (start, end) = (query.window.start, query.window.end);
        let window = *key::of_second(start).start()..=*key::of_second(end).end();
        let outside = format!(
            "SELECT key FROM job INDEXED BY job_by_span WHERE span = ?1 AND +key NOT BETWEEN ?2 AND ?3 AND {paid_by}"
        );
        single.extend(numbers(transaction, &outside, [key::OPEN_SPAN, *window.start(), *window.end()])?);
        let reaching_in = format!("{outside} AND ended BETWEEN ?4 AND ?5");
        for span in key::SPANS {
            let bounds = [span, *window.start(), *window.end(), start.0, start.0.saturating_add(key::reach(span))];
            single.extend(numbers(transaction, &reaching_in, bounds)?);
        }
        let (condition, index) = (condition(query, payers.as_deref()), index(transaction, query, payers.as_deref())?);
        Ok(Self { condition, ranges: joined(single, Some(window)), index, stride: i64::MAX })
    }

    pub fn is_finished(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn next_range(&mut self, transaction: &Transaction) -> Result<Option<RangeInclusive<i64>>> {
        while let Some(range) = self.ranges.pop_front() {
            let (first, last) = range.clone().into_inner();
            let Some(index) = self.index.as_ref().filter(|_| !key::is_in_one_second(&range)) else {
                return Ok(Some(range));
            };
            let until = last.min(first.saturating_add(self.stride) | key::LAST_SLOT);
            let sql = format!("SELECT key FROM job INDEXED BY {index} AND key BETWEEN ?1 AND ?2 LIMIT {MOST_KEYS}");
            let keys = numbers(transaction, &sql, [first, until])?;
            let is_too_many = keys.len() == MOST_KEYS;
            if is_too_many && !key::is_in_one_second(&(first..=until)) {
                self.stride = (until - first) / 8;
                self.ranges.push_front(range);
                continue;
            }
            if keys.len() < MOST_KEYS / 4 {
                self.stride = self.stride.saturating_mul(2).max(key::LAST_SLOT);
            }
            if until < last {
                self.ranges.push_front(until + 1..=last);
            }
            if is_too_many {
                return Ok(Some(first..=until));
            }
            joined(keys, None).into_iter().rev().for_each(|range| self.ranges.push_front(range));
        }
        Ok(None)
    }

    /// Returns what was not read of the last range.
    pub fn put_back(&mut self, range: RangeInclusive<i64>) {
        self.ranges.push_front(range);
    }

    pub fn skip_through(&mut self, key: i64) {
        while self.ranges.pop_front_if(|range| *range.end() <= key).is_some() {}
        if let Some(range) = self.ranges.front_mut().filter(|range| *range.start() <= key) {
            *range = key + 1..=*range.end();
        }
    }
}

fn joined(single: Vec<i64>, wide: Option<RangeInclusive<i64>>) -> VecDeque<RangeInclusive<i64>> {
    let mut ranges: Vec<_> = single.into_iter().map(|key| key..=key).chain(wide).collect();
    ranges.sort_unstable_by_key(|range| *range.start());
    ranges.retain(|range| !range.is_empty());
    ranges.dedup_by(|range, last| {
        let touches = *range.start() - 1 <= *last.end();
        if touches {
            *last = *last.start()..=*range.end().max(last.end());
        }
        touches
    });
    ranges.into()
}
