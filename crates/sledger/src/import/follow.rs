//! Importing without end, and asking sacct.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use sledger_agent::{Outage, say};
use sledger_import::live::Follower;
use sledger_import::sacct::{LONGEST_WINDOW, Sacct};
use sledger_ledger::{Batch, Tally};
use sledger_model::{Seconds, Timestamp, Window};
use sledger_server::Feed;

use super::Intake;
use crate::store::Store;

const FOLLOWING_AGAIN: &str = "following again";
const INTERVAL: Duration = Duration::from_millis(700);

/// Each of sacct's windows reaches this far back into the last, for what slurmdbd heard of late.
const OVERLAP_SECONDS: i64 = 120;

/// Now and then it reaches a day back, for what a controller kept while slurmdbd was down.
const LOOK_BACK_EVERY: Duration = Duration::from_secs(3600);

/// It never returns. `feed` is told how each poll went.
pub fn database(mut follower: Follower, name: &str, feed: &Feed, store: &mut dyn FnMut(Batch) -> Result<Tally>) -> ! {
    let (mut intake, mut outage, mut has_caught_up) =
        (Intake::new(name.to_owned()), Outage::new(FOLLOWING_AGAIN), false);
    loop {
        let began = Instant::now();
        let result = follower.poll(&mut |history| intake.store(&history, store));
        outage.note(result.as_ref().err());
        match &result {
            Ok(()) => feed.note_poll(follower.is_catching_up()),
            Err(error) => feed.note_failure(format!("{error:#}")),
        }
        if result.is_ok() && !follower.is_catching_up() && !std::mem::replace(&mut has_caught_up, true) {
            say(format_args!("up to date with {name}, and following it"));
        }
        if result.is_err() || !follower.is_catching_up() {
            std::thread::sleep(INTERVAL.saturating_sub(began.elapsed()));
        }
    }
}

/// Asks for everything between two times.
pub fn walk(
    sacct: &Sacct,
    mut start: Timestamp,
    end: Timestamp,
    intake: &mut Intake,
    ledger: &mut Store,
) -> Result<()> {
    let days = end.since(start).0.div_ceil(LONGEST_WINDOW.0);
    let bar = (days > 1).then(|| crate::source::progress(Some(days), "asking sacct {wide_bar} day {pos}/{len}"));
    intake.has_repeats |= days > 1;
    while start < end {
        let window = Window { start, end: end.min(start + LONGEST_WINDOW) };
        let history = sacct
            .read(window)
            .with_context(|| format!("what came before {} is imported", crate::site::true_clock().local(start)))?;
        intake.store(&history, &mut |mut batch| ledger.store(&mut batch))?;
        bar.iter().for_each(|bar| bar.inc(1));
        start = window.end;
    }
    Ok(())
}

pub fn sacct(sacct: &Sacct, mut known_until: Timestamp, mut ledger: Store) -> Result<()> {
    let (mut intake, mut outage, mut looked_back) =
        (Intake::new("sacct".to_owned()), Outage::new(FOLLOWING_AGAIN), Instant::now());
    loop {
        let (began, end) = (Instant::now(), Timestamp::from(SystemTime::now()) + Seconds(1));
        let looks_back = looked_back.elapsed() > LOOK_BACK_EVERY;
        let start = Timestamp(known_until.0 - if looks_back { LONGEST_WINDOW.0 as i64 } else { OVERLAP_SECONDS });
        let result = walk(sacct, start, end, &mut intake, &mut ledger);
        outage.note(result.as_ref().err());
        if result.is_ok() {
            (known_until, looked_back) = (end, if looks_back { began } else { looked_back });
        }
        // slurmdbd serves everyone, so we keep it busy for a tenth of the time at most.
        std::thread::sleep(INTERVAL.max(began.elapsed() * 9).min(Duration::from_secs(60)));
    }
}
