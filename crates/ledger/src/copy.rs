//! Copying a ledger, row by row, from either engine to either.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use crate::database::Store;
use crate::schema::{self, Table};
use crate::sql::{Access, Engine, Transaction, Value};
use crate::{Address, Error, Ledger, Result, views};

/// What a table holds, in whatever order.
#[derive(Default, PartialEq)]
struct Contents {
    rows: u64,
    checksum: u64,
}

/// What was copied, and read back as the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copied {
    pub jobs: u64,
    pub rows: u64,
}

fn read(transaction: &Transaction, table: &Table, mut each: impl FnMut(&[Value]) -> Result<()>) -> Result<Contents> {
    let ((name, types), mut contents) = (table, Contents::default());
    // Rows that come in the order of their keys fill the pages.
    let order = if types[0] == "INTEGER" { "ORDER BY 1" } else { "" };
    transaction.each(&format!("SELECT * FROM {name} {order}"), &[], |row| {
        let value = |(column, kind): (usize, &String)| match kind.as_str() {
            "INTEGER" => row.optional(column).map(Value::Number),
            "TEXT" => row.text(column).map(Value::Text),
            _ => row.bytes(column).map(Value::Bytes),
        };
        let (values, mut hasher) =
            (types.iter().enumerate().map(value).collect::<Result<Vec<_>>>()?, DefaultHasher::new());
        values.hash(&mut hasher);
        contents = Contents { rows: contents.rows + 1, checksum: contents.checksum.wrapping_add(hasher.finish()) };
        each(&values)
    })?;
    Ok(contents)
}

fn require_empty(transaction: &Transaction, tables: &[Table]) -> Result<()> {
    for (name, _) in tables {
        if transaction.number(&format!("SELECT 1 FROM {name} LIMIT 1"), &[])?.is_some() {
            return Err(Error::NotEmpty);
        }
    }
    Ok(())
}

impl Ledger {
    /// As of one moment. The file must be empty, or not exist.
    pub fn copy_to(&mut self, path: &Path) -> Result<()> {
        match &mut self.database.store {
            Store::Sqlite(file) => file.copy_to(path),
            Store::Postgres(_) => self.copy_into(&mut Self::at(&Address::File(path.to_owned()))?, &|_| {}).map(drop),
        }
    }

    /// As of one moment, into an empty ledger, and all or nothing. `progress` is told how many rows have been written.
    pub fn copy_into(&mut self, target: &mut Self, progress: &dyn Fn(u64)) -> Result<Copied> {
        let tables = schema::tables()?;
        // A file that is copied onto itself would wait for its own lock.
        target.database.read(|target| require_empty(target, &tables))?;
        if self.address().path() == target.address().path() {
            return Ok(Copied::default());
        }
        self.database.read(|source| {
            target.database.transact(Access::Fill, |target| {
                require_empty(target, &tables)?;
                let mut copied = Copied::default();
                for table @ (name, _) in &tables {
                    let written = read(source, table, |row| {
                        copied.rows += 1;
                        progress(copied.rows);
                        target.insert(name, row)
                    })?;
                    if read(target, table, |_| Ok(()))? != written {
                        return Err(Error::Differs(name.clone()));
                    }
                    copied.jobs += if name == "job" { written.rows } else { 0 };
                }
                views::fill(target)?;
                if target.engine() == Engine::Postgres {
                    target.script("ANALYZE job, payer, plain_job")?;
                }
                Ok(copied)
            })
        })
    }
}
