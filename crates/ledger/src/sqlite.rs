//! The SQLite file, and transactions on it.
//!
//! It keeps a rollback journal: a write-ahead log needs memory shared between all users, which two hosts do not have,
//! and shuts out those who may only read. Readers and writers thus exclude each other, so transactions stay short. Only
//! a server turns the log on, for as long as it runs.

use std::cell::RefCell;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::Assign;
use rusqlite::{Connection, ErrorCode, OpenFlags, Statement, ToSql, TransactionBehavior, params_from_iter};

use crate::database::IsOverdue;
use crate::sql::{Access, Driver, Engine, Row, Transaction, Value, Visitor};
use crate::turn::{self, Turn};
use crate::{Error, Result};

/// "sldg", in SQLite's header.
const APPLICATION_ID: i64 = 0x736c_6467;

const INSTRUCTIONS_BETWEEN_CHECKS: i32 = 50_000;
const POLL: Duration = Duration::from_millis(1);
const POLLS_BEFORE_GIVING_UP: i32 = 120_000;

pub struct Sqlite {
    path: PathBuf,
    /// None on a network file system, where each transaction connects anew so as to see the other hosts' writes.
    connection: Option<Connection>,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            create_private(path)?;
        }
        if path.is_dir() {
            return Err(Error::Io(ErrorKind::IsADirectory.into()));
        }
        let path = path.canonicalize()?;
        let connection = if turn::is_needed(&path)? { None } else { Some(connect(&path, Locking::Posix)?) };
        Ok(Self { path, connection })
    }

    pub fn path(&self) -> &Path {
        &self.path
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

    /// The file must be empty, or not exist.
    pub fn copy_to(&mut self, path: &Path) -> Result<()> {
        self.connected(|connection, _| {
            Ok(connection.execute("VACUUM INTO CAST(?1 AS TEXT)", [path.as_os_str().as_encoded_bytes()]).map(drop)?)
        })
    }

    pub fn transact(
        &mut self,
        access: Access,
        is_overdue: Option<IsOverdue>,
        work: &mut dyn FnMut(&Transaction) -> Result<()>,
    ) -> Result<()> {
        self.connected(|connection, turn| {
            if let Some(is_overdue) = is_overdue {
                connection.progress_handler(INSTRUCTIONS_BETWEEN_CHECKS, Some(move || is_overdue()))?;
            }
            if access != Access::Read {
                // Spool files are deleted after a commit, so it must survive a power cut. Nothing is written before it.
                let spill = if access == Access::Fill { "ON" } else { "OFF" };
                connection.execute_batch(&format!(
                    "PRAGMA synchronous = EXTRA; PRAGMA cache_spill = {spill}; PRAGMA cache_size = -48000"
                ))?;
            }
            let behavior =
                if access == Access::Read { TransactionBehavior::Deferred } else { TransactionBehavior::Immediate };
            let transaction = connection.transaction_with_behavior(behavior)?;
            work(&Statements { connection: &transaction, access, inserts: RefCell::default() })?;
            if turn.is_some_and(|turn| !turn.is_held()) {
                return Err(Error::LockLost);
            }
            Ok(transaction.commit()?)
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

/// From the file's header, at the offsets that SQLite's file format fixes.
pub fn format_in_header(path: &Path) -> Option<i64> {
    let mut header = [0; 72];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).ok()?;
    let number = |offset: usize| header[offset..].first_chunk().map(|bytes| i64::from(u32::from_be_bytes(*bytes)));
    number(60).filter(|_| number(68) == Some(APPLICATION_ID))
}

impl ToSql for Value<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Number(number) => number.to_sql(to),
            Self::Text(text) | Self::Label(text) => text.to_sql(to),
            Self::Bytes(bytes) => bytes.to_sql(to),
        }
    }
}

struct Statements<'a> {
    connection: &'a Connection,
    access: Access,
    /// By table.
    inserts: RefCell<Vec<(String, Statement<'a>)>>,
}

impl Driver for Statements<'_> {
    fn engine(&self) -> Engine {
        Engine::Sqlite
    }

    fn format(&self) -> Result<i64> {
        let pragma = |name| self.connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let format = match (pragma("application_id")?, pragma("user_version")?) {
            (APPLICATION_ID, format @ 1..) => format,
            (0, 0) if pragma("schema_version")? == 0 => 0,
            _ => return Err(Error::Foreign),
        };
        if self.access == Access::Read {
            // A search reads most pages once, and memory that is used again costs no page faults.
            self.script("PRAGMA cache_size = 48")?;
        }
        Ok(format)
    }

    fn set_format(&self, format: i64) -> Result<()> {
        self.script(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {format}"))
    }

    fn script(&self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    fn execute(&self, sql: &str, parameters: &[Value]) -> Result<()> {
        Ok(self.connection.prepare_cached(sql)?.execute(params_from_iter(parameters)).map(drop)?)
    }

    fn insert(&self, table: &str, row: &[Value]) -> Result<()> {
        let mut inserts = self.inserts.borrow_mut();
        let (_, statement) = match inserts.iter().position(|(known, _)| known == table) {
            Some(index) => &mut inserts[index],
            None => {
                // Only with OR FAIL does SQLite not copy pages aside for each statement. An error undoes the transaction.
                let sql = format!("INSERT OR FAIL INTO {table} VALUES ({})", vec!["?"; row.len()].join(", "));
                inserts.push_mut((table.to_owned(), self.connection.prepare(&sql)?))
            }
        };
        Ok(statement.execute(params_from_iter(row)).map(drop)?)
    }

    fn delete(&self, table: &str, column: &str, key: i64) -> Result<()> {
        self.execute(&format!("DELETE FROM {table} WHERE {column} = ?1"), &[key.into()])
    }

    fn visit(&self, sql: &str, parameters: &[Value], each: Visitor) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(parameters))?;
        while let Some(row) = rows.next()?
            && each(&Row::Sqlite(row))?.is_continue()
        {}
        Ok(())
    }

    fn visit_for(&self, sql: &str, parameters: &[i64], width: usize, most: Option<usize>, each: Visitor) -> Result<()> {
        let (mut statement, mut seen) = (self.connection.prepare_cached(sql)?, 0);
        for parameters in parameters.chunks(width) {
            let mut rows = statement.query(params_from_iter(parameters))?;
            while let Some(row) = rows.next()? {
                seen += 1;
                if each(&Row::Sqlite(row))?.is_break() || Some(seen) == most {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
