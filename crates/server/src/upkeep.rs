//! What the server does unasked, and what it finds wrong with itself.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sledger_ledger::Ledger;
use sledger_model::{Fact, Item, Problem, SiteRecord, Timestamp};

use crate::directory::Directory;
use crate::refusal::{Refusal, Result};
use crate::{Server, lock, now};

pub const COPY_PREFIX: &str = ".sledger-backup-";

/// The larger the site, the longer.
const BETWEEN_ROUNDS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
const BETWEEN_PURGES: Duration = Duration::from_secs(3600);
const LITTLE_ROOM: u64 = 256 << 20;

/// None unless it is a file.
pub fn folder_of(ledger: &Ledger) -> Option<&Path> {
    ledger.path().parent().filter(|_| ledger.address().is_file())
}

pub fn days_ago(days: u32) -> Timestamp {
    Timestamp(now().0 - i64::from(days) * 86_400)
}

/// Those that a server left when it was killed.
pub fn remove_copies(ledger: &Ledger) {
    let files = folder_of(ledger).into_iter().flat_map(Path::read_dir).flatten().flatten();
    let copies = files.filter(|file| file.file_name().to_string_lossy().starts_with(COPY_PREFIX));
    copies.for_each(|copy| drop(std::fs::remove_file(copy.path())));
}

pub fn read_directory(server: &Server) -> Result<()> {
    *lock(&server.directory) = Arc::new(server.readers.with(Directory::read)?);
    Ok(())
}

pub fn save_nodes(server: &Server, all: bool) -> Result<()> {
    let record = |status: sledger_model::NodeStatus| {
        // The last word stands, even if the clock has been set back.
        Item::Site(Box::new(SiteRecord {
            cluster: "".into(),
            revision: 0,
            deleted: false,
            fact: Fact::Agent(Box::new(status)),
        }))
    };
    let unsaved = lock(&server.fleet).take_unsaved(all);
    if unsaved.is_empty() { Ok(()) } else { server.store(unsaved.into_iter().map(record).collect()).map(drop) }
}

fn purge(server: &Server) -> Result<()> {
    if let Some(before) = server.settings.keep_jobs_days.map(days_ago) {
        while server.writer.run(move |ledger| ledger.forget_jobs(before))? {}
    }
    let before = days_ago(server.settings.keep_series_days);
    while server.writer.run(move |ledger| ledger.forget_series(before))? {}
    Ok(())
}

/// It never returns. What fails is tried again, and `problems` tells of a ledger that cannot be written.
pub fn keep(server: &Server) {
    std::thread::scope(|scope| {
        if let Some(own) = &server.own_nodes {
            scope.spawn(|| crate::peers::exchange(server, own));
        }
        scope.spawn(|| {
            loop {
                let _ = purge(server);
                std::thread::sleep(BETWEEN_PURGES);
            }
        });
        scope.spawn(|| {
            loop {
                // Reports may still be arriving for that job, so this must leave the writer most of its time.
                let began = Instant::now();
                let has_worked = server.writer.run(Ledger::update_digest).unwrap_or(false);
                std::thread::sleep(if has_worked { began.elapsed() * 9 } else { BETWEEN_ROUNDS.0 });
            }
        });
        loop {
            let began = Instant::now();
            let _ = (read_directory(server), save_nodes(server, false));
            server.rates.forget_the_quiet();
            std::thread::sleep((began.elapsed() * 200).clamp(BETWEEN_ROUNDS.0, BETWEEN_ROUNDS.1));
        }
    });
}

fn lack_of_room(folder: &Path) -> std::io::Result<Option<Problem>> {
    let disk = rustix::fs::statvfs(folder)?;
    let cause = format!("{} has under {} MiB free", folder.display(), LITTLE_ROOM >> 20);
    Ok((disk.f_bavail.saturating_mul(disk.f_frsize) < LITTLE_ROOM).then(|| Problem::new(cause, "make room there")))
}

pub fn problems(server: &Server, ledger: &mut Ledger) -> std::result::Result<Vec<Problem>, Refusal> {
    let feed = match (server.feed.error(), server.feed.warning()) {
        (Some(error), _) => Some(Problem::new(
            format_args!("slurmdbd's database cannot be followed: {error}"),
            "check that it runs, and slurmdbd_conf",
        )),
        (None, warning) => warning.map(|warning| Problem::new(warning, "wait for it")),
    };
    let cure = if ledger.address().is_file() { "make room for the ledger" } else { "see PostgreSQL's log" };
    let writing = server
        .writer
        .failure()
        .map(|error| Problem::new(format_args!("measurements are being refused: {error}"), cure));
    let room = folder_of(ledger).map(lack_of_room).transpose()?.flatten();
    let unlinked =
        Some(ledger.unlinked_jobs(days_ago(1)..=Timestamp(now().0 - 60))?).filter(|jobs| *jobs > 0).map(|jobs| {
            let cause = format!(
                "Slurm's record is missing for {} that agents measured in the last day",
                sledger_report::count(jobs, "job")
            );
            Problem::new(cause, "check that slurmdbd runs, that the server follows it, and the agents' cluster setting")
        });
    Ok([feed, writing, room, unlinked].into_iter().flatten().collect())
}
