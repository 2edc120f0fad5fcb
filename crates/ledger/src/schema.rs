//! The tables, and the version that a file carries. docs/ledger.md gives the reasons for this layout.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rusqlite::Transaction;

use crate::database::Database;
use crate::{Error, Result};

/// "sldg", in SQLite's header.
const APPLICATION_ID: i64 = 0x736c_6467;

/// Step N takes a ledger from format N to N + 1. Released steps never change.
const MIGRATIONS: [&str; 3] = [
    "
    CREATE TABLE payer (id INTEGER PRIMARY KEY, name TEXT NOT NULL, uid INTEGER, body BLOB NOT NULL);
    CREATE INDEX payer_by_name ON payer (name, body);
    CREATE INDEX payer_by_uid ON payer (uid);
    CREATE TABLE job (
        key INTEGER PRIMARY KEY, state INTEGER, payer INTEGER NOT NULL, superseded INTEGER NOT NULL,
        name_mark INTEGER NOT NULL, host_mark INTEGER, nodes INTEGER, id INTEGER, parent INTEGER, member INTEGER,
        span INTEGER NOT NULL, ended INTEGER, body BLOB NOT NULL);
    CREATE INDEX job_by_id ON job (id);
    CREATE INDEX job_by_parent ON job (parent, member) WHERE parent IS NOT NULL;
    CREATE INDEX job_by_payer ON job (payer);
    CREATE INDEX job_by_state ON job (state) WHERE state > 5;
    CREATE INDEX job_by_nodes ON job (nodes) WHERE nodes > 1;
    CREATE INDEX job_by_span ON job (span, ended, payer);
    CREATE TABLE rollup (day INTEGER PRIMARY KEY, payers BLOB NOT NULL, loads BLOB NOT NULL);
    CREATE TABLE steps (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE notes (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE measurement (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE series (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE site (
        kind TEXT NOT NULL, cluster TEXT NOT NULL, name TEXT NOT NULL, revision INTEGER NOT NULL,
        began INTEGER, ended INTEGER, body BLOB NOT NULL, PRIMARY KEY (kind, cluster, name));
    CREATE TABLE rejected (place TEXT NOT NULL, cause TEXT NOT NULL, content TEXT NOT NULL, UNIQUE (cause, content));
",
    "
    CREATE TABLE report (
        id INTEGER PRIMARY KEY, job INTEGER NOT NULL, visit INTEGER NOT NULL, step INTEGER NOT NULL, key INTEGER,
        stage INTEGER NOT NULL, taken INTEGER NOT NULL, body BLOB NOT NULL, UNIQUE (job, visit, step));
    CREATE INDEX report_by_key ON report (key);
    CREATE TABLE report_series (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE token (digest BLOB PRIMARY KEY, body BLOB NOT NULL);
",
    "
    CREATE TABLE digest (first INTEGER PRIMARY KEY, earliest INTEGER NOT NULL, latest INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE INDEX digest_by_time ON digest (first, earliest, latest);
",
];

/// Digests are worked out anew in a ledger of any format before this.
const DIGESTS_SINCE: i64 = 3;

pub const FORMAT_VERSION: i64 = MIGRATIONS.len() as i64;

/// 0 for a database with nothing in it.
fn version(transaction: &Transaction) -> Result<i64> {
    let pragma = |name| transaction.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, version @ 1..=FORMAT_VERSION) => Ok(version),
        (APPLICATION_ID, version) => Err(Error::Newer(version)),
        (0, 0) if pragma("schema_version")? == 0 => Ok(0),
        _ => Err(Error::Foreign),
    }
}

pub fn ensure(database: &mut Database) -> Result<()> {
    let found = database.read(|transaction| {
        let version = version(transaction)?;
        // A search reads most pages once, and memory that is used again costs no page faults.
        transaction.execute_batch("PRAGMA cache_size = 48")?;
        Ok(version)
    })?;
    if found == FORMAT_VERSION {
        return Ok(());
    }
    database.write(|transaction| {
        let found = version(transaction)?;
        for migration in &MIGRATIONS[found as usize..] {
            transaction.execute_batch(migration)?;
        }
        if found < DIGESTS_SINCE {
            crate::digests::rebuild(transaction)?;
        }
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        Ok(transaction.pragma_update(None, "user_version", FORMAT_VERSION)?)
    })
}

/// From the file's header, at the offsets that SQLite's file format fixes.
pub fn version_in_header(path: &Path) -> Option<i64> {
    let mut header = [0; 72];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).ok()?;
    let number = |offset: usize| header[offset..].first_chunk().map(|bytes| i64::from(u32::from_be_bytes(*bytes)));
    number(60).filter(|_| number(68) == Some(APPLICATION_ID))
}
