//! How current the ledger is with slurmdbd.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// A poll takes under a second, and a restart of the database a few.
const STALE_AFTER: Duration = Duration::from_secs(10);

struct State {
    last_poll: Instant,
    is_catching_up: bool,
    error: Option<String>,
}

/// Empty if the server follows nothing.
#[derive(Default)]
pub struct Feed(Mutex<Option<State>>);

impl Feed {
    pub fn begin(&self) {
        *lock(&self.0) = Some(State { last_poll: Instant::now(), is_catching_up: true, error: None });
    }

    pub fn note_poll(&self, is_catching_up: bool) {
        *lock(&self.0) = Some(State { last_poll: Instant::now(), is_catching_up, error: None });
    }

    pub fn note_failure(&self, error: String) {
        lock(&self.0).iter_mut().for_each(|state| state.error = Some(error.clone()));
    }

    pub fn is_followed(&self) -> bool {
        lock(&self.0).is_some()
    }

    pub fn age(&self) -> Option<Duration> {
        lock(&self.0).as_ref().map(|state| state.last_poll.elapsed())
    }

    /// Only for administrators: it names the database.
    pub fn error(&self) -> Option<String> {
        lock(&self.0).as_ref()?.error.clone()
    }

    pub fn warning(&self) -> Option<String> {
        let (age, is_catching_up) =
            lock(&self.0).as_ref().map(|state| (state.last_poll.elapsed(), state.is_catching_up))?;
        if age > STALE_AFTER {
            return Some(format!(
                "the server has had no news from slurmdbd for {} s, so this may be out of date",
                age.as_secs()
            ));
        }
        is_catching_up
            .then(|| "the server has yet to read all of slurmdbd's history, so this may be incomplete".to_owned())
    }
}
