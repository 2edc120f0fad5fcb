//! The tables, and the format that a ledger carries. docs/ledger.md gives the reasons for this layout.

use crate::database::{Database, Store};
use crate::postgres::Postgres;
use crate::sql::{Engine, Transaction};
use crate::{Error, Result, digests, views};

/// Step N takes a ledger from format N to N + 1. Released steps never change.
///
/// Of `[this|that]`, SQLite gets the first and PostgreSQL the second. Only SQLite's indexes end in the key by themselves,
/// and only they take values of any length.
const MIGRATIONS: [&str; 4] = [
    "
    CREATE TABLE payer (id INTEGER PRIMARY KEY, name TEXT NOT NULL, uid INTEGER, body BLOB NOT NULL);
    CREATE INDEX payer_by_name ON payer [(name, body)|USING hash (name)];
    CREATE INDEX payer_by_uid ON payer (uid);
    CREATE TABLE job (
        key INTEGER PRIMARY KEY, state INTEGER, payer INTEGER NOT NULL, superseded INTEGER NOT NULL,
        name_mark INTEGER NOT NULL, host_mark INTEGER, nodes INTEGER, id INTEGER, parent INTEGER, member INTEGER,
        span INTEGER NOT NULL, ended INTEGER, body BLOB NOT NULL);
    CREATE INDEX job_by_id ON job (id);
    CREATE INDEX job_by_parent ON job (parent, member) WHERE parent IS NOT NULL;
    CREATE INDEX job_by_payer ON job (payer[|, key]);
    CREATE INDEX job_by_state ON job (state[|, key]) WHERE state > 5;
    CREATE INDEX job_by_nodes ON job (nodes[|, key]) WHERE nodes > 1;
    CREATE INDEX job_by_span ON job (span, ended, payer[|, key]);
    CREATE TABLE rollup (day INTEGER PRIMARY KEY, payers BLOB NOT NULL, loads BLOB NOT NULL);
    CREATE TABLE steps (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE notes (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE measurement (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE series (key INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE site (
        kind TEXT NOT NULL, cluster TEXT NOT NULL, name TEXT NOT NULL, revision INTEGER NOT NULL,
        began INTEGER, ended INTEGER, body BLOB NOT NULL, PRIMARY KEY (kind, cluster, name));
    CREATE TABLE rejected (place TEXT NOT NULL, cause TEXT NOT NULL, content TEXT NOT NULL[, UNIQUE (cause, content)|]);
    [|CREATE UNIQUE INDEX rejected_once ON rejected (sha256(cause), sha256(content));]
",
    "
    CREATE TABLE report (
        id INTEGER PRIMARY KEY, job INTEGER NOT NULL, visit INTEGER NOT NULL, step INTEGER NOT NULL, key INTEGER,
        stage INTEGER NOT NULL, taken INTEGER NOT NULL, body BLOB NOT NULL, UNIQUE (job, visit, step));
    CREATE INDEX report_by_key ON report (key[|, id]);
    CREATE TABLE report_series (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE token (digest BLOB PRIMARY KEY, body BLOB NOT NULL);
",
    "
    CREATE TABLE digest (first INTEGER PRIMARY KEY, earliest INTEGER NOT NULL, latest INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE INDEX digest_by_time ON digest (first, earliest, latest);
    [|
    CREATE TABLE counter (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
    CREATE UNLOGGED TABLE bulletin (server INTEGER PRIMARY KEY, written timestamptz NOT NULL, body BLOB NOT NULL);
    -- These are compressed or packed already, and trying again would slow every write.
    ALTER TABLE bulletin ALTER body SET STORAGE EXTERNAL;
    ALTER TABLE digest ALTER body SET STORAGE EXTERNAL;
    ALTER TABLE series ALTER body SET STORAGE EXTERNAL;
    ALTER TABLE report_series ALTER body SET STORAGE EXTERNAL;
    ALTER TABLE rollup ALTER payers SET STORAGE EXTERNAL, ALTER loads SET STORAGE EXTERNAL;
    ]
",
    "CREATE TABLE outdated (key INTEGER PRIMARY KEY);",
];

/// Digests are worked out anew in a ledger of any format before this.
const DIGESTS_SINCE: i64 = 4;

pub const FORMAT_VERSION: i64 = MIGRATIONS.len() as i64;

fn in_dialect(migration: &str, engine: Engine) -> String {
    let chosen = migration.split(['[', ']']).map(|part| match (part.split_once('|'), engine) {
        (None, _) => part,
        (Some((first, _)), Engine::Sqlite) => first,
        (Some((_, second)), Engine::Postgres) => second,
    });
    let sql: String = chosen.collect();
    match engine {
        Engine::Sqlite => sql,
        Engine::Postgres => sql.replace("INTEGER", "bigint").replace("BLOB", "bytea").replace("TEXT", "bytea"),
    }
}

fn format(transaction: &Transaction) -> Result<i64> {
    let format = transaction.format()?;
    if format > FORMAT_VERSION { Err(Error::Newer(format)) } else { Ok(format) }
}

pub fn ensure(database: &mut Database) -> Result<()> {
    let found = database.read(format);
    match &database.store {
        Store::Postgres(postgres) if Postgres::finds_no_ledger(&found) => postgres.create()?,
        _ if found? == FORMAT_VERSION => return Ok(()),
        _ => {}
    }
    database.write(|transaction| {
        let found = format(transaction)?;
        for migration in &MIGRATIONS[found as usize..] {
            transaction.script(&in_dialect(migration, transaction.engine()))?;
        }
        if found == 0 {
            views::create(transaction)?;
        }
        if found < DIGESTS_SINCE {
            digests::rebuild(transaction)?;
        }
        transaction.set_format(FORMAT_VERSION)
    })
}

/// A table that both engines have, and the type of each column.
pub type Table = (String, Vec<String>);

/// Read from an empty ledger, so that no list can fall behind the migrations.
pub fn tables() -> Result<Vec<Table>> {
    let empty = rusqlite::Connection::open_in_memory()?;
    MIGRATIONS.iter().try_for_each(|migration| empty.execute_batch(&in_dialect(migration, Engine::Sqlite)))?;
    let names =
        |sql: &str| -> rusqlite::Result<Vec<String>> { empty.prepare(sql)?.query_map([], |row| row.get(0))?.collect() };
    let with_types = |table| Ok((names(&format!("SELECT type FROM pragma_table_info('{table}')"))?, table));
    let tables = names("SELECT name FROM sqlite_schema WHERE type = 'table'")?.into_iter().map(with_types);
    tables.map(|table: Result<_>| table.map(|(types, name)| (name, types))).collect()
}
