//! The agent beside a slurmd. docs/agent.md explains the method.

mod changes;
mod courier;
mod gauge;
mod health;
mod job;
mod layout;
mod member;
mod outbox;
mod roster;
mod sampler;
mod step;
mod task;
mod trace;
mod tracker;

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use rustix::time::{ClockId, clock_gettime};
use sledger_collect::Root;
use sledger_model::{Bytes, Text};
use sledger_protocol::{Client, Moment};

use crate::channel::Channel;
use crate::hardware::Setup;
use crate::system::{self, Signals};

const CHECKPOINT: &str = "checkpoint";

/// For the courier of an agent that was killed to finish its writing.
const TIME_TO_LEAVE: Duration = Duration::from_secs(5);

pub struct Options {
    pub setup: Setup,
    pub cluster: Text,
    pub node: Text,
    pub spool: PathBuf,
    pub spool_cap: Bytes,
    pub interval: Duration,
}

fn now() -> Moment {
    static BOOT: LazyLock<Text> = LazyLock::new(|| Root::default().boot_id().unwrap_or_default());
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default().into();
    Moment { boot: BOOT.clone(), uptime, time: SystemTime::now().into() }
}

/// Both of the agent's processes hold it for as long as they live.
fn lock(spool: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(spool)?;
    let (folder, asked) = (File::open(spool)?, Instant::now());
    loop {
        match folder.try_lock() {
            Ok(()) => return Ok(folder),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if asked.elapsed() > TIME_TO_LEAVE => {
                return Err(io::Error::other("another agent is using it"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}

/// Returns when a signal asks it to.
pub fn watch(options: &Options, client: Client) -> io::Result<()> {
    let about_spool =
        |error: io::Error| io::Error::other(format!("cannot use the spool {}: {error}", options.spool.display()));
    let _lock = lock(&options.spool).map_err(about_spool)?;
    let outbox = outbox::Outbox::open(&options.spool, options.spool_cap).map_err(about_spool)?;
    let (signals, (ours, theirs)) = (Signals::hold()?, UnixStream::pair()?);
    system::allow_many_files();
    let checkpoint = options.spool.join(CHECKPOINT);
    let Some(courier) = system::fork()? else {
        drop(ours);
        courier::serve(Channel::new(theirs), outbox, &checkpoint, client);
        system::exit_now(0)
    };
    drop((theirs, outbox, client));
    let result =
        sampler::Sampler::new(options, &checkpoint, Channel::new(ours)).and_then(|sampler| sampler.run(&signals));
    system::reap(courier);
    result
}
