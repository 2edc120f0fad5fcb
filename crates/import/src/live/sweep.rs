//! Finds edits to old jobs, which no index leads to, by going over the job table a chunk at a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mysql::Conn;
use mysql::prelude::Queryable;

use super::quoted;
use crate::Result;

const CHUNK: u64 = 2000;

/// Each way of checking may keep the database busy for one part in this many.
const ONE_PART_IN: u32 = 250;

/// After reading a chunk again, so that one slow read does not hide the next edit for long.
const LONGEST_REST: Duration = Duration::from_secs(10);

/// What a chunk's rows came to when they were last read.
#[derive(Clone, Copy, Default)]
struct Sums {
    /// Of `mod_time`, which is quick to read.
    times: Option<(u64, u64)>,
    /// Of every column, since Slurm's upgrades and repairs, and SQL by hand, leave `mod_time` alone.
    all: Option<(u64, u64)>,
}

/// One of the two checks, and how far it has come. It goes from the newest jobs to the oldest.
struct Round {
    below: u64,
    due: Instant,
}

pub struct Sweep {
    table: String,
    every_column: String,
    /// By first key. The last is open-ended.
    chunks: BTreeMap<u64, Sums>,
    rounds: [Round; 2],
}

/// A chunk to read. Hand it back to [`Sweep::confirm`] once that is done.
pub struct Stale {
    pub condition: String,
    first: u64,
    sums: Sums,
}

impl Sweep {
    pub fn new(connection: &mut Conn, cluster: &str) -> Result<Self> {
        let table = quoted(&format!("{cluster}_job_table"));
        let round = || Round { below: u64::MAX, due: Instant::now() };
        let mut sweep = Self {
            table,
            every_column: String::new(),
            chunks: [(0, Sums::default())].into(),
            rounds: [round(), round()],
        };
        sweep.learn_columns(connection)?;
        sweep.split(connection, 0)?;
        Ok(sweep)
    }

    /// An upgrade changes them, and with them every sum, so everything is read again.
    pub fn learn_columns(&mut self, connection: &mut Conn) -> Result<()> {
        let result = connection.query_iter(format!("SELECT * FROM {} LIMIT 0", self.table))?;
        let columns: Vec<_> = result.columns().as_ref().iter().map(|column| quoted(&column.name_str())).collect();
        if std::mem::replace(&mut self.every_column, columns.join(",")) != self.every_column {
            self.chunks.values_mut().for_each(|sums| *sums = Sums::default());
        }
        Ok(())
    }

    fn condition(&self, first: u64) -> String {
        let end = self.chunks.range(first..).nth(1).map(|(next, _)| format!(" AND job_db_inx < {next}"));
        format!("job_db_inx >= {first}{}", end.unwrap_or_default())
    }

    fn split(&mut self, connection: &mut Conn, mut first: u64) -> Result<()> {
        let sql = |condition| {
            format!("SELECT job_db_inx FROM {} WHERE {condition} ORDER BY job_db_inx LIMIT {CHUNK}, 1", self.table)
        };
        while let Some(next) = connection.query_first(sql(self.condition(first)))? {
            self.chunks.insert(first, Sums::default());
            self.chunks.insert(next, Sums::default());
            first = next;
        }
        Ok(())
    }

    fn sum(&self, connection: &mut Conn, first: u64, is_thorough: bool) -> Result<Option<(u64, u64)>> {
        let sum = if is_thorough {
            format!("BIT_XOR(CRC32(CONCAT_WS('|', {})))", self.every_column)
        } else {
            "COALESCE(SUM(mod_time % 1000000007), 0)".to_owned()
        };
        Ok(connection.query_first(format!(
            "SELECT COUNT(*), {sum} FROM {} WHERE {}",
            self.table,
            self.condition(first)
        ))?)
    }

    /// The sums are taken before the rows are read, so an edit in between is found next time.
    fn stale(&mut self, connection: &mut Conn, first: u64) -> Result<Stale> {
        self.split(connection, first)?;
        let sums = Sums { times: self.sum(connection, first, false)?, all: self.sum(connection, first, true)? };
        Ok(Stale { condition: self.condition(first), first, sums })
    }

    pub fn is_catching_up(&self) -> bool {
        self.chunks.values().any(|sums| sums.all.is_none())
    }

    /// A chunk that has never been read, at once, or else one that has changed, as far as the budget lets us look.
    pub fn next(&mut self, connection: &mut Conn) -> Result<Option<Stale>> {
        if let Some((first, _)) = self.chunks.iter().rfind(|(_, sums)| sums.all.is_none()) {
            return self.stale(connection, *first).map(Some);
        }
        for (index, is_thorough) in [false, true].into_iter().enumerate() {
            // What was not spent in the last two seconds is gone.
            self.rounds[index].due = self.rounds[index].due.max(Instant::now() - Duration::from_secs(2));
            while self.rounds[index].due <= Instant::now() {
                let Some((&first, &known)) = self.chunks.range(..self.rounds[index].below).next_back() else {
                    self.rounds[index].below = u64::MAX;
                    break;
                };
                let began = Instant::now();
                let has_changed =
                    self.sum(connection, first, is_thorough)? != if is_thorough { known.all } else { known.times };
                self.rounds[index] =
                    Round { below: first, due: self.rounds[index].due + began.elapsed() * ONE_PART_IN };
                if has_changed {
                    return self.stale(connection, first).map(Some);
                }
            }
        }
        Ok(None)
    }

    /// `cost` is what reading it took, which the checks must wait out.
    pub fn confirm(&mut self, stale: Stale, cost: Duration) {
        if self.chunks.insert(stale.first, stale.sums).is_some_and(|before| before.all.is_some()) {
            self.rounds.iter_mut().for_each(|round| round.due += (cost * ONE_PART_IN / 2).min(LONGEST_REST));
        }
    }
}
