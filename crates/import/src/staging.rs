//! Holds a source on disk while it is read, since a job's steps may come gigabytes after it. Memory stays flat.
//!
//! This is an SQLite temporary database: it stays in memory while it is small, and vanishes with the process.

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

pub struct Staging {
    connection: Connection,
    shelves: usize,
    /// Neighbouring rows mostly share a key, and are written together.
    open: Option<(Shelf, u64)>,
    pending: Vec<u8>,
}

impl Staging {
    pub fn new() -> Result<Self> {
        let connection = Connection::open("")?;
        connection
            .execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN")?;
        Ok(Self { connection, shelves: 0, open: None, pending: Vec::new() })
    }

    pub fn new_shelf(&mut self) -> Result<Shelf> {
        self.shelves += 1;
        self.connection
            .execute_batch(&format!("CREATE TABLE shelf{} (key INTEGER PRIMARY KEY, body BLOB)", self.shelves))?;
        Ok(Shelf(self.shelves))
    }

    pub fn add(&mut self, shelf: Shelf, key: u64, value: &impl Encode<()>) -> Result<()> {
        if self.open != Some((shelf, key)) {
            self.flush()?;
            self.open = Some((shelf, key));
        }
        minicbor::encode(value, &mut self.pending).expect("writing to memory cannot fail");
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        let Some((Shelf(shelf), key)) = self.open.take() else { return Ok(()) };
        let append = format!(
            "INSERT INTO shelf{shelf} VALUES (?1, ?2) ON CONFLICT DO UPDATE SET body = CAST(body || ?2 AS BLOB)"
        );
        self.connection.prepare_cached(&append)?.execute(params![key as i64, self.pending])?;
        self.pending.clear();
        Ok(())
    }

    /// Visits each key that any of the shelves has, in order, with what each holds under it.
    pub fn each_key<const N: usize, E: From<crate::Error>>(
        &self,
        shelves: [Shelf; N],
        mut visit: impl FnMut(u64, [Values; N]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let select =
            |Shelf(shelf): &Shelf| self.connection.prepare(&format!("SELECT key, body FROM shelf{shelf} ORDER BY key"));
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
