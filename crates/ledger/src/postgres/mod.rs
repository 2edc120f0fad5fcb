//! A ledger in PostgreSQL, and transactions on it.
//!
//! A connection is borrowed for one transaction, which leaves no setting and no prepared statement behind. So few
//! connections serve many readers.

mod connection;
mod statements;
mod tls;
mod url;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};

use tokio_postgres::error::SqlState;

use self::connection::Connection;
use self::statements::Statements;
pub use self::statements::{bytes, number};
use self::url::Url;
use crate::database::IsOverdue;
use crate::sql::{Access, Transaction};
use crate::{Error, FORMAT_VERSION, Result};

/// PostgreSQL takes a hundred connections unless it is told otherwise, and several servers share them.
const MOST_READERS: usize = 16;

/// Every statement is written for an index, and must use it before there are statistics too.
const SETTINGS: &str = "SET LOCAL search_path = sledger_store; SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0";

/// What is acknowledged must survive a crash. A writer that hangs, or whose host has gone, must not keep its lock.
const SETTINGS_TO_WRITE: &str =
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
    SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL lock_timeout = '120s'";

/// Sums and digests are read, changed and written back, so writers take turns. Readers and pg_dump pass this lock.
const WRITERS_LOCK: &str = "LOCK TABLE sledger_store.format IN EXCLUSIVE MODE";

#[derive(Default)]
struct Pool {
    idle: Vec<Connection>,
    readers: usize,
}

struct Shared {
    url: Url,
    pool: Mutex<Pool>,
    has_room: Condvar,
}

/// A database. Its clones share their connections.
#[derive(Clone)]
pub struct Postgres(Arc<Shared>);

type Work<'a> = &'a mut dyn FnMut(&Transaction) -> Result<()>;

fn has_code<T>(result: &Result<T>, codes: &[SqlState]) -> bool {
    matches!(result, Err(Error::Postgres { code: Some(code), .. }) if codes.iter().any(|known| known.code() == code))
}

impl Postgres {
    /// From what follows `postgres://`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let url = Url::parse(text).map_err(Error::Address)?;
        Ok(Self(Arc::new(Shared { url, pool: Mutex::default(), has_room: Condvar::new() })))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.url.path
    }

    pub(crate) fn has_ledger(&self) -> Result<bool> {
        let begun = self.transact(Access::Read, None, &mut |_| Ok(()));
        if Self::finds_no_ledger(&begun) { Ok(false) } else { begun.map(|()| true) }
    }

    pub(crate) fn finds_no_ledger<T>(result: &Result<T>) -> bool {
        has_code(result, &[SqlState::UNDEFINED_TABLE, SqlState::INVALID_SCHEMA_NAME])
    }

    /// Makes a ledger of format 0, unless another process is quicker.
    pub(crate) fn create(&self) -> Result<()> {
        let connection = Connection::open(&self.0.url)?;
        let encoding = connection.last_value("SHOW server_encoding")?.unwrap_or_default();
        if encoding != "UTF8" {
            return Err(Error::postgres(format!(
                "its encoding is {encoding}: make it with createdb -E UTF8 -T template0"
            )));
        }
        let made = connection.last_value("CREATE SCHEMA sledger_store CREATE TABLE format (version bigint NOT NULL)");
        self.pool().idle.push(connection);
        if has_code(&made, &[SqlState::DUPLICATE_SCHEMA, SqlState::UNIQUE_VIOLATION]) { Ok(()) } else { made.map(drop) }
    }

    pub(crate) fn transact(&self, access: Access, is_overdue: Option<IsOverdue>, work: Work) -> Result<()> {
        if access != Access::Read {
            let begin =
                format!("BEGIN ISOLATION LEVEL READ COMMITTED; {SETTINGS}; {SETTINGS_TO_WRITE}; {WRITERS_LOCK}");
            return self.run(&begin, is_overdue, work);
        }
        let waited = self.0.has_room.wait_while(self.pool(), |pool| pool.readers == MOST_READERS);
        waited.expect("a panic ends the program").readers += 1;
        let result =
            self.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {SETTINGS}"), is_overdue, work);
        self.pool().readers -= 1;
        self.0.has_room.notify_one();
        result
    }

    /// Writes without waiting for the writers' lock, to tables where one statement makes a whole change.
    pub(crate) fn write_aside(&self, work: Work) -> Result<()> {
        self.run(&format!("BEGIN ISOLATION LEVEL READ COMMITTED; {SETTINGS}; {SETTINGS_TO_WRITE}"), None, work)
    }

    fn pool(&self) -> std::sync::MutexGuard<'_, Pool> {
        self.0.pool.lock().expect("a panic ends the program")
    }

    /// A failure closes the connection. That undoes the transaction, and the next one finds the primary anew.
    fn run(&self, begin: &str, is_overdue: Option<IsOverdue>, work: Work) -> Result<()> {
        let begin = format!("{begin}; SELECT coalesce(max(version), 0) FROM sledger_store.format");
        let idle = self.pool().idle.pop();
        let begun = idle.map(|connection| (connection.last_value(&begin), connection));
        // The database may have restarted while the connection was idle.
        let has_left =
            |begun: &Result<_>| has_code(begun, &[SqlState::ADMIN_SHUTDOWN, SqlState::READ_ONLY_SQL_TRANSACTION]);
        let (format, connection) = match begun {
            Some((begun, connection)) if begun.is_ok() || !(has_left(&begun) || connection.client().is_closed()) => {
                (begun?, connection)
            }
            _ => {
                let connection = Connection::open(&self.0.url)?;
                (connection.last_value(&begin)?, connection)
            }
        };
        let format = format.and_then(|format| format.parse().ok()).ok_or(Error::Foreign)?;
        // Another server may have been upgraded since this one started.
        if format > FORMAT_VERSION {
            return Err(Error::Newer(format));
        }
        let statements = Statements::new(&connection, format, is_overdue);
        work(&statements)?;
        statements.commit()?;
        self.pool().idle.push(connection);
        Ok(())
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.url.shown.fmt(formatter)
    }
}

impl Error {
    fn postgres(message: String) -> Self {
        Self::Postgres { message, code: None }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let message = match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(refusal), _) => format!("PostgreSQL says: {}", refusal.message()),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) if error.is_closed() => "the connection to PostgreSQL was lost".to_owned(),
            (None, None) => error.to_string(),
        };
        Self::Postgres { message, code: error.code().map(|code| code.code().to_owned()) }
    }
}
