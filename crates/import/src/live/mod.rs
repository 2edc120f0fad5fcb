//! A running slurmdbd's database, which is only ever read.

mod address;
mod follow;
mod sweep;

pub use address::Address;
pub use follow::Follower;
use mysql::prelude::Queryable;
use mysql::{Conn, Value};

use crate::slurmdbd::{Names, Rows, Tables, is_wanted, no_jobs};
use crate::{Error, History, Result};

impl From<mysql::Error> for Error {
    fn from(error: mysql::Error) -> Self {
        Self::Database(match error {
            mysql::Error::MySqlError(error) => error.message,
            mysql::Error::IoError(error) => error.to_string(),
            mysql::Error::DriverError(error) => error.to_string(),
            other => other.to_string(),
        })
    }
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

struct Session {
    connection: Conn,
    /// Those that hold something of ours.
    tables: Vec<String>,
}

impl Session {
    fn open(address: &Address) -> Result<Self> {
        let mut session = Self { connection: address.connect()?, tables: Vec::new() };
        session.list_tables()?;
        Ok(session)
    }

    fn list_tables(&mut self) -> Result<()> {
        self.tables = self.connection.query("SHOW TABLES")?;
        self.tables.retain(|table| is_wanted(table));
        if self.clusters().is_empty() { Err(no_jobs()) } else { Ok(()) }
    }

    fn clusters(&self) -> Vec<String> {
        self.tables.iter().filter_map(|table| table.strip_suffix("_job_table")).map(str::to_owned).collect()
    }

    /// Reads the rows of each table that meet its condition, all as of one moment.
    fn read(&mut self, names: Names, parts: impl IntoIterator<Item = (String, String)>) -> Result<Tables> {
        let mut tables = Tables::new(names)?;
        self.connection.query_drop("START TRANSACTION WITH CONSISTENT SNAPSHOT")?;
        for (name, condition) in parts {
            let result = self.connection.query_iter(format!("SELECT * FROM {} WHERE {condition}", quoted(&name)))?;
            let columns = result.columns().as_ref().iter().map(|column| column.name_str().into_owned()).collect();
            let Some(table) = tables.open(&name, columns)? else { continue };
            let mut rows = Rows::default();
            for row in result {
                rows.clear();
                for value in row?.unwrap() {
                    let bytes = if let Value::Bytes(bytes) = &value { Some(bytes) } else { None };
                    rows.push_value(|out| Ok(bytes.inspect(|bytes| out.extend_from_slice(bytes)).is_some()))?;
                }
                rows.end_row();
                rows.iter().try_for_each(|cells| tables.add(&table, &cells, || format!("table {name}")))?;
            }
        }
        self.connection.query_drop("COMMIT")?;
        Ok(tables)
    }
}

/// All of it, as of one moment.
pub fn read(address: &Address) -> Result<History> {
    let mut session = Session::open(address)?;
    let everything = session.tables.clone().into_iter().map(|table| (table, "true".to_owned()));
    session.read(Names::default(), everything)?.finish()
}
