//! Transactions, on either engine.

use std::sync::Arc;

use crate::postgres::Postgres;
use crate::sql::{Access, Transaction};
use crate::sqlite::Sqlite;
use crate::{Address, Error, Result};

pub type IsOverdue = Arc<dyn Fn() -> bool + Send + Sync>;

pub enum Store {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

pub struct Database {
    pub store: Store,
    pub address: Address,
    pub is_overdue: Option<IsOverdue>,
}

impl Database {
    pub fn open(address: &Address) -> Result<Self> {
        let (address, store) = match address {
            Address::File(path) => {
                let file = Sqlite::open(path)?;
                (Address::File(file.path().to_owned()), Store::Sqlite(file))
            }
            Address::Postgres(postgres) => (address.clone(), Store::Postgres(postgres.clone())),
        };
        Ok(Self { store, address, is_overdue: None })
    }

    pub fn read<T>(&mut self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(Access::Read, work)
    }

    pub fn write<T>(&mut self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(Access::Write, work)
    }

    pub fn transact<T>(&mut self, access: Access, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        if self.is_overdue.as_ref().is_some_and(|is_overdue| is_overdue()) {
            return Err(Error::Interrupted);
        }
        let (mut work, mut result) = (Some(work), None);
        // The drivers are compiled once, and not for each caller.
        let once = &mut |transaction: &Transaction| {
            result = work.take().map(|work| work(transaction)).transpose()?;
            Ok(())
        };
        match &mut self.store {
            Store::Sqlite(file) => file.transact(access, self.is_overdue.clone(), once)?,
            Store::Postgres(postgres) => postgres.transact(access, self.is_overdue.clone(), once)?,
        }
        Ok(result.expect("a driver does the work or fails"))
    }
}
