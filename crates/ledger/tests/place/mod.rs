//! Somewhere for a test's ledger: a file, or a database on the server that `lab/postgres test` names.

use std::process::Command;

use sledger_ledger::{Address, Ledger};
use tempfile::TempDir;

pub struct Place {
    pub address: Address,
    _folder: TempDir,
}

impl Place {
    /// It is empty. No other test may use the same name.
    pub fn new(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let Ok(url) = std::env::var("SLEDGER_TEST_POSTGRES") else {
            return Self { address: Address::File(folder.path().join("ledger.db")), _folder: folder };
        };
        let script = folder.path().join("empty.sql");
        let make = format!("SELECT 'CREATE DATABASE {name}' WHERE '{name}' NOT IN (SELECT datname FROM pg_database)");
        let clear = "DROP SCHEMA IF EXISTS sledger, sledger_store CASCADE";
        std::fs::write(&script, format!("{make} \\gexec\n\\connect {name}\n{clear};")).unwrap();
        let psql = Command::new("psql").args(["-X", "-v", "ON_ERROR_STOP=1", &url, "-f"]).arg(script).output().unwrap();
        assert!(psql.status.success(), "{psql:?}");
        Self { address: Address::parse(format!("{url}&dbname={name}").as_ref()).unwrap(), _folder: folder }
    }

    pub fn open(&self) -> Ledger {
        Ledger::at(&self.address).unwrap()
    }
}
