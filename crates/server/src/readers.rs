//! Connections to the ledger, kept open between queries.

use std::sync::Mutex;

use sledger_ledger::{Address, Ledger};

use crate::lock;

const MOST_IDLE: usize = 16;

pub struct Readers {
    address: Address,
    idle: Mutex<Vec<Ledger>>,
}

impl Readers {
    pub fn new(address: Address) -> Self {
        Self { address, idle: Mutex::default() }
    }

    pub fn with<T, E: From<sledger_ledger::Error>>(
        &self,
        work: impl FnOnce(&mut Ledger) -> Result<T, E>,
    ) -> Result<T, E> {
        let idle = lock(&self.idle).pop();
        let mut ledger = idle.map_or_else(|| Ledger::at(&self.address), Ok)?;
        ledger.interrupt_when(|| false);
        let result = work(&mut ledger);
        let mut idle = lock(&self.idle);
        if idle.len() < MOST_IDLE {
            idle.push(ledger);
        }
        result
    }

    pub fn close(&self) {
        lock(&self.idle).clear();
    }
}
