//! The SQLite file, and transactions on it.
//!
//! It keeps a rollback journal: a write-ahead log needs memory shared between all users, which two hosts do not have,
//! and shuts out those who may only read. Readers and writers thus exclude each other, so transactions stay short. Only
//! a server turns the log on, for as long as it runs.

use std::fs::{DirBuilder, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, Transaction, TransactionBehavior};

use crate::turn::{self, Turn};
use crate::{Error, Result};

const INSTRUCTIONS_BETWEEN_CHECKS: i32 = 50_000;
const POLL: Duration = Duration::from_millis(1);
const POLLS_BEFORE_GIVING_UP: i32 = 120_000;

pub struct Database {
    path: PathBuf,
    /// None on a network file system, where each transaction connects anew so as to see the other hosts' writes.
    connection: Option<Connection>,
    pub is_overdue: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            create_private(path)?;
        }
        if path.is_dir() {
            return Err(Error::Io(ErrorKind::IsADirectory.into()));
        }
        let path = path.canonicalize()?;
        let connection = if turn::is_needed(&path)? { None } else { Some(connect(&path, Locking::Posix)?) };
        Ok(Self { path, connection, is_overdue: None })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read<T>(&mut self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    pub fn write<T>(&mut self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    pub fn use_write_ahead_log(&mut self, on: bool) -> Result<()> {
        let Some(connection) = &self.connection else { return Ok(()) };
        connection.pragma_update(None, "journal_size_limit", 64 << 20)?;
        if !on {
            // It takes a ledger that nobody else has open, which is not worth a long wait.
            connection.busy_timeout(Duration::from_millis(200))?;
        }
        Ok(connection.pragma_update(None, "journal_mode", if on { "WAL" } else { "DELETE" })?)
    }

    pub fn outside_transaction<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.connected(|connection, _| work(connection))
    }

    fn transact<T>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        let is_overdue = self.is_overdue.clone();
        self.connected(|connection, turn| {
            if let Some(is_overdue) = is_overdue {
                if is_overdue() {
                    return Err(Error::Interrupted);
                }
                connection.progress_handler(INSTRUCTIONS_BETWEEN_CHECKS, Some(move || is_overdue()))?;
            }
            if matches!(behavior, TransactionBehavior::Immediate) {
                // Spool files are deleted after a commit, so it must survive a power cut. Nothing is written before it.
                connection.execute_batch(
                    "PRAGMA synchronous = EXTRA; PRAGMA cache_spill = OFF; PRAGMA cache_size = -48000",
                )?;
            }
            let transaction = connection.transaction_with_behavior(behavior)?;
            let result = work(&transaction)?;
            if turn.is_some_and(|turn| !turn.is_held()) {
                return Err(Error::LockLost);
            }
            transaction.commit()?;
            Ok(result)
        })
    }

    fn connected<T>(&mut self, work: impl FnOnce(&mut Connection, Option<&Turn>) -> Result<T>) -> Result<T> {
        let result = match &mut self.connection {
            Some(connection) => work(connection, None),
            None => {
                let turn = Turn::take(&self.path)?;
                let locking = if turn.is_some() { Locking::ByTurn } else { Locking::ReadOnly };
                work(&mut connect(&self.path, locking)?, turn.as_ref())
            }
        };
        result.map_err(|error| match &error {
            Error::Sql(sql) if sql.sqlite_error_code() == Some(ErrorCode::NotADatabase) => Error::Foreign,
            Error::Sql(sql) if sql.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => Error::Interrupted,
            _ => error,
        })
    }
}

/// A ledger can hold everyone's jobs, so only its owner may read it until they choose otherwise.
fn create_private(path: &Path) -> Result<()> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    Ok(())
}

enum Locking {
    Posix,
    /// Lustre may refuse POSIX locks outright.
    ByTurn,
    /// For those who cannot take a turn. They never roll back what only looks like a dead writer's journal.
    ReadOnly,
}

fn connect(path: &Path, locking: Locking) -> Result<Connection> {
    let (access, vfs) = match locking {
        Locking::Posix => (OpenFlags::SQLITE_OPEN_READ_WRITE, "unix"),
        Locking::ByTurn => (OpenFlags::SQLITE_OPEN_READ_WRITE, "unix-none"),
        Locking::ReadOnly => (OpenFlags::SQLITE_OPEN_READ_ONLY, "unix-none"),
    };
    let mut connection = Connection::open_with_flags_and_vfs(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX, vfs)?;
    // SQLite's own handler backs off to 100 ms, and would miss the gaps between an import's transactions.
    connection.busy_handler(Some(|polls| {
        std::thread::sleep(POLL);
        polls < POLLS_BEFORE_GIVING_UP
    }))?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

/// Empty for NULL.
pub fn blob<'a>(row: &'a Row, column: usize) -> Result<&'a [u8]> {
    Ok(row.get_ref(column)?.as_blob_or_null().map_err(rusqlite::Error::from)?.unwrap_or_default())
}

/// The first column of every row.
pub fn numbers(transaction: &Transaction, sql: &str, parameters: impl Params) -> Result<Vec<i64>> {
    Ok(transaction.prepare_cached(sql)?.query_map(parameters, |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

pub fn list(numbers: impl IntoIterator<Item = i64>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}
