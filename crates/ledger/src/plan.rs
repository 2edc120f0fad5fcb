//! Which rows may answer a query. It finds every row that does, and as few others as the columns can tell.

use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;

use foldhash::HashMap;
use sledger_model::{JobId, Query, Record, State, Text};

use crate::packed::unpack;
use crate::sql::{Transaction, is_in, values};
use crate::{Result, key, payer, rows};

/// The most keys to take from an index at once.
const MOST_KEYS: usize = 1 << 15;

const MOST_RANGES: usize = 1024;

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

/// `+` keeps the engine from choosing an index by itself, and then sorting.
fn condition(query: &Query, payers: Option<&[i64]>) -> String {
    let marks = |column, names: &mut dyn Iterator<Item = &Text>| is_in(column, names.map(|name| key::mark(name)));
    let hosts = query.hosts.as_ref().filter(|hosts| hosts.iter().len() <= MOST_MARKS);
    let conditions = [
        final_states(query).map(|states| {
            format!("({} >> CAST(state AS INTEGER)) & 1 = 1", states.fold(0, |bits, state| bits | 1 << state))
        }),
        query.node_count.as_ref().map(|nodes| format!("+nodes BETWEEN {} AND {}", nodes.start(), nodes.end())),
        Some(payer::condition("+payer", payers)),
        (!query.names.is_empty()).then(|| marks("name_mark", &mut query.names.iter())),
        hosts.map(|hosts| format!("(host_mark IS NULL OR {})", marks("host_mark", &mut hosts.iter()))),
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
        if ids.len() as i64 <= payer::highest_id(transaction)? / 8 + 1 {
            return Ok(Some(format!("job_by_payer WHERE {}", payer::condition("payer", payers))));
        }
    }
    let by_nodes =
        query.node_count.as_ref().filter(|nodes| *nodes.start() > 1).map(|nodes| match nodes.size_hint().0 {
            ..=64 => format!("job_by_nodes WHERE nodes > 1 AND {}", is_in("nodes", nodes.clone().map(i64::from))),
            _ => format!("job_by_nodes WHERE nodes > 1 AND nodes BETWEEN {} AND {}", nodes.start(), nodes.end()),
        });
    // The states up to this one are too common to be in the index.
    let by_state = final_states(query).filter(|_| query.states.iter().all(|state| *state as u8 > State::Failed as u8));
    Ok(by_nodes.or(by_state.map(|states| format!("job_by_state WHERE state > 5 AND {}", is_in("state", states)))))
}

/// The keys of the jobs that have each of the ids in a column.
fn keys_by(transaction: &Transaction, column: &str, ids: &[JobId]) -> Result<HashMap<i64, Vec<i64>>> {
    let (sql, mut keys) =
        (format!("SELECT {column}, key FROM job WHERE {column} = ?1"), HashMap::<_, Vec<_>>::default());
    transaction.each_for(&sql, ids.iter().map(|id| [id.0.into()]), |row| {
        keys.entry(row.number(0)?).or_default().push(row.number(1)?);
        Ok(())
    })?;
    Ok(keys)
}

fn named_jobs(transaction: &Transaction, query: &Query) -> Result<Vec<i64>> {
    let named: BTreeSet<_> = query.jobs.ids().collect();
    let one = "SELECT key FROM job WHERE parent = ?1 AND member = ?2";
    let members = named.iter().filter_map(|(id, member)| Some([id.0.into(), key::member((*member)?)]));
    let mut keys = transaction.all_for(one, members, |row| row.number(0))?;
    let whole: Vec<_> = named.iter().filter(|(_, member)| member.is_none()).map(|(id, _)| *id).collect();
    let (mut own, mut members) = (keys_by(transaction, "id", &whole)?, keys_by(transaction, "parent", &whole)?);
    for id in whole.into_iter().map(|id| i64::from(id.0)) {
        let [own, members] = [&mut own, &mut members].map(|keys| keys.remove(&id).unwrap_or_default());
        keys.extend(meant(transaction, query, own, members)?);
    }
    Ok(keys)
}

/// Of the jobs that have an id, and those that belong to it. Once another job has taken the id, an earlier array is no
/// longer meant.
fn meant(transaction: &Transaction, query: &Query, mut own: Vec<i64>, mut members: Vec<i64>) -> Result<Vec<i64>> {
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
        if !query.jobs.is_empty() {
            return Ok(Self {
                condition: condition(query, None),
                ranges: joined(named_jobs(transaction, query)?, None),
                index: None,
                stride: 0,
            });
        }
        let payers = payer::wanted(transaction, query)?;
        let paid_by = payer::condition("+payer", payers.as_deref());
        let (start, end) = (query.window.start, query.window.end);
        let window = *key::of_second(start).start()..=*key::of_second(end).end();
        let outside = format!(
            "SELECT key FROM job INDEXED BY job_by_span WHERE span = ?1 AND +key NOT BETWEEN ?2 AND ?3 AND {paid_by}"
        );
        let mut single = transaction.numbers(&outside, values![key::OPEN_SPAN, *window.start(), *window.end()])?;
        let reaching_in = format!("{outside} AND ended BETWEEN ?4 AND ?5");
        let bounds = |span| [span, *window.start(), *window.end(), start.0, start.0.saturating_add(key::reach(span))];
        single.extend(transaction.all_for(&reaching_in, key::SPANS.map(bounds), |row| row.number(0))?);
        let (condition, index) = (condition(query, payers.as_deref()), index(transaction, query, payers.as_deref())?);
        Ok(Self { condition, ranges: joined(single, Some(window)), index, stride: i64::MAX })
    }

    pub fn is_finished(&self) -> bool {
        self.ranges.is_empty()
    }

    /// One range of several seconds, or some of one second each. None when all are read.
    pub fn next_ranges(&mut self, transaction: &Transaction) -> Result<Option<Vec<RangeInclusive<i64>>>> {
        let Some(first) = self.next_range(transaction)? else { return Ok(None) };
        let more = if key::is_in_one_second(&first) { MOST_RANGES } else { 0 };
        let others = std::iter::from_fn(|| self.ranges.pop_front_if(|range| key::is_in_one_second(range)));
        Ok(Some([first].into_iter().chain(others.take(more)).collect()))
    }

    fn next_range(&mut self, transaction: &Transaction) -> Result<Option<RangeInclusive<i64>>> {
        while let Some(range) = self.ranges.pop_front() {
            let (first, last) = range.clone().into_inner();
            let Some(index) = self.index.as_ref().filter(|_| !key::is_in_one_second(&range)) else {
                return Ok(Some(range));
            };
            let until = last.min(first.saturating_add(self.stride) | key::LAST_SLOT);
            let sql = format!("SELECT key FROM job INDEXED BY {index} AND key BETWEEN ?1 AND ?2 LIMIT {MOST_KEYS}");
            let keys = transaction.numbers(&sql, values![first, until])?;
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

    /// Returns the last ranges, which were read only through a key.
    pub fn put_back(&mut self, ranges: Vec<RangeInclusive<i64>>, read: i64) {
        ranges.into_iter().rev().for_each(|range| self.ranges.push_front(range));
        self.skip_through(read);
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
