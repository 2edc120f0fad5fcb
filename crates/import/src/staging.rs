//! Holds a source on disk while it is read, since a job's steps may come gigabytes after it. Memory stays flat.
//!
//! This is an SQLite temporary database: it stays in memory while it is small, and vanishes with the process.

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use minicbor::{Decode, Decoder, Encode};
use rusqlite::{Connection, params};

use crate::{Error, Result};

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Staging(error.to_string())
    }
}

/// Values under a key, in the order added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shelf(usize);

/// Written by another thread, while the next is filled.
const A_LOT: usize = 1 << 20;

#[derive(Default)]
struct Lot {
    /// With where its values begin. Neighbouring rows mostly share a key, and are written together.
    keys: Vec<(Shelf, u64, usize)>,
    values: Vec<u8>,
}

impl Lot {
    fn write(&self, connection: &Connection) -> Result<()> {
        let mut ends = self.keys.iter().skip(1).map(|(.., start)| *start);
        for keys in self.keys.chunk_by(|one, next| one.0 == next.0) {
            let Shelf(shelf) = keys[0].0;
            let mut append = connection.prepare_cached(&format!(
                "INSERT INTO shelf{shelf} VALUES (?1, ?2) ON CONFLICT DO UPDATE SET body = CAST(body || ?2 AS BLOB)"
            ))?;
            for &(_, key, start) in keys {
                let values = &self.values[start..ends.next().unwrap_or(self.values.len())];
                append.execute(params![key as i64, values])?;
            }
        }
        Ok(())
    }
}

pub struct Staging {
    connection: Arc<Mutex<Connection>>,
    shelves: usize,
    lot: Lot,
    /// Of the lot before.
    writer: Option<JoinHandle<Result<()>>>,
}

fn lock(connection: &Mutex<Connection>) -> MutexGuard<'_, Connection> {
    connection.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Staging {
    pub fn new() -> Result<Self> {
        let connection = Connection::open("")?;
        connection
            .execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN")?;
        Ok(Self { connection: Arc::new(connection.into()), shelves: 0, lot: Lot::default(), writer: None })
    }

    pub fn new_shelf(&mut self) -> Result<Shelf> {
        self.shelves += 1;
        lock(&self.connection)
            .execute_batch(&format!("CREATE TABLE shelf{} (key INTEGER PRIMARY KEY, body BLOB)", self.shelves))?;
        Ok(Shelf(self.shelves))
    }

    pub fn add(&mut self, shelf: Shelf, key: u64, value: &impl Encode<()>) -> Result<()> {
        if self.lot.keys.last().is_none_or(|last| (last.0, last.1) != (shelf, key)) {
            if self.lot.values.len() >= A_LOT {
                self.await_writer()?;
                let (lot, connection) = (std::mem::take(&mut self.lot), Arc::clone(&self.connection));
                self.writer = Some(std::thread::Builder::new().spawn(move || lot.write(&lock(&connection)))?);
            }
            self.lot.keys.push((shelf, key, self.lot.values.len()));
        }
        minicbor::encode(value, &mut self.lot.values).expect("writing to memory cannot fail");
        Ok(())
    }

    fn await_writer(&mut self) -> Result<()> {
        self.writer.take().map_or(Ok(()), |writer| writer.join().unwrap_or_else(|panic| resume_unwind(panic)))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.await_writer()?;
        std::mem::take(&mut self.lot).write(&lock(&self.connection))
    }

    /// Visits each key that any of the shelves has, in order, with what each holds under it.
    pub fn each_key<const N: usize, E: From<crate::Error>>(
        &self,
        shelves: [Shelf; N],
        mut visit: impl FnMut(u64, [Values; N]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let connection = lock(&self.connection);
        let select =
            |Shelf(shelf): &Shelf| connection.prepare(&format!("SELECT key, body FROM shelf{shelf} ORDER BY key"));
        let mut statements =
            shelves.iter().map(select).collect::<rusqlite::Result<Vec<_>>>().map_err(crate::Error::from)?;
        let mut cursors: Vec<_> = statements.iter_mut().map(|statement| statement.raw_query()).collect();
        let mut advance = |index: usize| -> Result<Option<(i64, Vec<u8>)>> {
            Ok(cursors[index].next()?.map(|row| row.try_into()).transpose()?)
        };
        let mut heads = (0..N).map(&mut advance).collect::<Result<Vec<_>>>()?;
        while let Some(key) = heads.iter().flatten().map(|(key, _)| *key).min() {
            let mut values = [const { Values(Vec::new()) }; N];
            for (index, head) in heads.iter_mut().enumerate() {
                if let Some((_, body)) = head.take_if(|(its_key, _)| *its_key == key) {
                    values[index] = Values(body);
                    *head = advance(index)?;
                }
            }
            visit(key as u64, values)?;
        }
        Ok(())
    }
}

pub struct Values(Vec<u8>);

impl Values {
    pub fn decode<T: for<'a> Decode<'a, ()>>(&self) -> Result<Vec<T>> {
        let mut decoder = Decoder::new(&self.0);
        let mut values = Vec::new();
        while decoder.position() < self.0.len() {
            values.push(decoder.decode().map_err(|error| Error::Staging(error.to_string()))?);
        }
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_many_lots_come_back_by_key_in_the_order_added() {
        let mut staging = Staging::new().unwrap();
        let shelves = [(); 2].map(|()| staging.new_shelf().unwrap());
        let (count, filler) = (4 * A_LOT as u64 / 1000, "x".repeat(1000));
        let place = |number: u64| ((number / 50 % 2) as usize, number / 3 % 7);
        for number in 0..count {
            let (shelf, key) = place(number);
            staging.add(shelves[shelf], key, &(number, &filler)).unwrap();
        }
        staging.flush().unwrap();
        let mut keys = Vec::new();
        let check = |key, found: [Values; 2]| {
            for (shelf, values) in found.iter().enumerate() {
                let numbers = values.decode::<(u64, String)>()?.into_iter().map(|(number, _)| number);
                assert!(numbers.eq((0..count).filter(|number| place(*number) == (shelf, key))), "{shelf} {key}");
            }
            keys.push(key);
            Result::Ok(())
        };
        staging.each_key(shelves, check).unwrap();
        assert_eq!(keys, [0, 1, 2, 3, 4, 5, 6]);
    }
}
