//! The folder beside a ledger in which `run` leaves its records, and from which readers take them.
//!
//! Every change is one rename, which is atomic on network file systems too, so writers need no lock.
//! docs/ledger.md describes the files.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use minicbor::{Decode, Encode};
use rustix::process::{Pid, getpid, kill_process, test_kill_process};
use sledger_collect::Root;
use sledger_model::{Exit, JobId, Progress, Record, State, Text, Timestamp};
use sledger_protocol::sealed::{self, seal, unseal};

use crate::system::NEWS_WANTED;

const KIND: &str = "spool";

/// A running job's record is rewritten at least this often, and one that falls silent for ten times as long is lost.
pub const HEARTBEAT: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Newer(sealed::Error),
    #[error("{0}, and has been renamed to end in .damaged")]
    Damaged(sealed::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The process that keeps a record up to date.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
struct Writer {
    #[n(0)]
    host: Text,
    #[n(1)]
    boot: Option<Text>,
    #[n(2)]
    pid_namespace: Option<u64>,
    #[n(3)]
    pid: i32,
    #[n(4)]
    started: Option<u64>,
}

impl Writer {
    fn this_process() -> Self {
        let root = Root::default();
        let started = root.process(getpid()).stat().map(|stat| stat.started);
        Self {
            host: crate::host_name().into(),
            boot: root.boot_id(),
            pid_namespace: root.pid_namespace(),
            pid: getpid().as_raw_pid(),
            started,
        }
    }

    /// Whether its pid means anything to us.
    fn is_here(&self) -> bool {
        let root = Root::default();
        self.boot.is_some() && self.boot == root.boot_id() && self.pid_namespace == root.pid_namespace()
    }

    /// How its job ended, if it is no longer there to say.
    fn fate(&self, silent_for: Duration) -> Option<(State, Option<Exit>)> {
        if !self.is_here() {
            let reader = Self::this_process();
            let rebooted = self.host == reader.host && self.boot != reader.boot;
            return (rebooted || silent_for > SILENCE).then_some((State::NodeFail, None));
        }
        let pid = Pid::from_raw(self.pid)?;
        let is_gone = match Root::default().process(pid).stat() {
            Some(stat) => stat.is_zombie || Some(stat.started) != self.started,
            None => test_kill_process(pid) == Err(rustix::io::Errno::SRCH),
        };
        is_gone.then_some((State::Cancelled, Some(Exit::Signal(libc::SIGKILL as u8))))
    }
}

/// Sets a damaged file aside, so that it is complained of once.
pub(crate) fn set_aside(file: &Path, error: sealed::Error) -> Error {
    match error {
        sealed::Error::Newer(_) => Error::Newer(error),
        sealed::Error::Damaged(_) => {
            fs::rename(file, file.with_added_extension("damaged")).map_or_else(Error::Io, |()| Error::Damaged(error))
        }
    }
}

/// Others see the whole file or none of it.
pub(crate) fn write_whole(file: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    let draft = file.with_extension("draft");
    let written = File::create(&draft).and_then(|mut file| {
        file.write_all(bytes)?;
        // Network file systems report a full quota only when the data is sent.
        if sync { file.sync_data() } else { Ok(()) }
    });
    written.and_then(|()| fs::rename(&draft, file)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Ends a job where its last reading left it.
fn cut_short(record: &mut Record, state: State, exit: Option<Exit>, last_heard: Timestamp) {
    let measured = record
        .measurement
        .as_ref()
        .zip(record.job.progress.start)
        .map(|(measured, start)| start + measured.elapsed.whole_seconds());
    let last_step = record.steps.iter().filter_map(|step| step.progress.end.or(step.progress.start)).max();
    let end = measured.max(last_step).unwrap_or(last_heard);
    let everything = record.steps.iter_mut().map(|step| &mut step.progress).chain([&mut record.job.progress]);
    for progress in everything.filter(|progress| !progress.is_finished()) {
        *progress = Progress { state: Some(state), exit, end: Some(end), ..*progress };
    }
    if let Some(measurement) = &mut record.measurement {
        measurement.cut_short = true;
    }
}

pub struct Spool {
    folder: PathBuf,
}

/// A record that was read from the spool.
pub struct Delivery {
    pub record: Record,
    /// To delete once the record is safely stored. None while the job runs.
    pub spent: Option<PathBuf>,
}

impl Spool {
    pub fn of_ledger(ledger: &Path) -> Self {
        Self { folder: ledger.with_added_extension("inbox") }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The first of `count` job ids that nobody else gets. The next free id is the name of a file, which of several
    /// processes only one can rename.
    pub fn reserve_ids(&self, count: u32, first_ever: impl Fn() -> JobId) -> io::Result<JobId> {
        let counter = self.folder.join("next-id");
        let asked = Instant::now();
        while asked.elapsed() < Duration::from_secs(30) {
            let names = match counter.read_dir() {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                names => Some(names?),
            };
            let Some(next) = names
                .into_iter()
                .flatten()
                .filter_map(|name| name.ok()?.file_name().to_str()?.parse::<u32>().ok())
                .max()
            else {
                self.start_counter(&counter, first_ever())?;
                continue;
            };
            let after = next.checked_add(count).ok_or_else(|| io::Error::other("its job ids are used up"))?;
            match fs::rename(counter.join(next.to_string()), counter.join(after.to_string())) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => {}
                renamed => return renamed.map(|()| JobId(next)),
            }
        }
        Err(io::Error::other(format!("no job id could be had from {}", counter.display())))
    }

    /// A folder cannot be renamed over one that has something in it, so this cannot set a counter back.
    fn start_counter(&self, counter: &Path, first: JobId) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let fresh = tempfile::Builder::new().tempdir_in(&self.folder)?;
        File::create(fresh.path().join(first.to_string()))?;
        match fs::rename(fresh.path(), counter) {
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => Ok(()),
            renamed => renamed,
        }
    }

    /// Where this process writes one job's record.
    pub fn slot(&self, id: JobId, submit: Timestamp) -> Slot {
        Slot { stem: self.folder.join(format!("{}-{id}", submit.0)), writer: Writer::this_process() }
    }

    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match self.folder.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        files.retain(|file| file.extension().is_some_and(|kind| kind == "done" || kind == "live"));
        files.sort();
        Ok(files)
    }

    /// Has each running job on this machine write its record anew, and waits a moment for them.
    pub fn ask_for_news(&self) {
        let ask = |file: PathBuf| {
            let bytes = fs::read(&file).ok()?;
            let (_, writer): (Record, Option<Writer>) = unseal(KIND, &bytes).ok()?;
            let writer = writer.filter(|writer| writer.is_here() && writer.fate(Duration::ZERO).is_none())?;
            kill_process(Pid::from_raw(writer.pid)?, NEWS_WANTED).ok()?;
            Some((file, bytes))
        };
        let is_live = |file: &PathBuf| file.extension().is_some_and(|kind| kind == "live");
        let mut awaited: Vec<_> =
            self.files().unwrap_or_default().into_iter().filter(is_live).filter_map(ask).collect();
        let asked = Instant::now();
        while !awaited.is_empty() && asked.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
            awaited.retain(|(file, before)| fs::read(file).is_ok_and(|now| now == *before));
        }
    }

    /// None if another reader has taken it.
    pub fn read(file: &Path) -> Result<Option<Delivery>, Error> {
        let done = file.with_extension("done");
        let finished_meanwhile = || if file == done { Ok(None) } else { Self::read(&done) };
        let (bytes, written) = match fs::read(file).and_then(|bytes| Ok((bytes, file.metadata()?.modified()?))) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => {
                return finished_meanwhile();
            }
            read => read?,
        };
        let (mut record, writer): (Record, Option<Writer>) =
            unseal(KIND, &bytes).map_err(|error| set_aside(file, error))?;
        if let Some(writer) = writer {
            let silent_for = SystemTime::now().duration_since(written).unwrap_or_default();
            let Some((state, exit)) = writer.fate(silent_for) else {
                return Ok(Some(Delivery { record, spent: None }));
            };
            // It may have written more, or finished, between our reading and its end.
            if !fs::read(file).is_ok_and(|now| now == bytes) {
                return Self::read(file);
            }
            cut_short(&mut record, state, exit, written.into());
        }
        Ok(Some(Delivery { record, spent: Some(file.to_owned()) }))
    }
}

pub struct Slot {
    stem: PathBuf,
    writer: Writer,
}

impl Slot {
    /// What is known so far, for others to see and in case this process is killed.
    pub fn update(&self, record: &Record) -> io::Result<()> {
        write_whole(&self.stem.with_extension("live"), &seal(KIND, &(record, Some(&self.writer))), false)
    }

    pub fn finish(&self, record: &Record) -> io::Result<()> {
        write_whole(&self.stem.with_extension("done"), &seal(KIND, &(record, None::<Writer>)), true)?;
        // A `live` file that stays is harmless: the finished record has the higher revision.
        let _ = fs::remove_file(self.stem.with_extension("live"));
        Ok(())
    }
}
