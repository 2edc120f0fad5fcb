//! Taking turns at a ledger on a network file system.
//!
//! POSIX locks may be missing there or, worse, hold only within each host (NFS `nolock`, Lustre `localflock`). Making a
//! symbolic link is atomic on all of them, and its target can name the holder.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, test_kill_process};

use crate::{Error, Result};

/// Transactions take well under a second. One turn that lasts this long belongs to a dead or stopped process.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(2);

/// ext2 to ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs, ramfs and overlayfs, as statfs(2) names them.
const LOCAL_FILE_SYSTEMS: [u32; 9] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0xca45_1a4e, 0x0102_1994, 0x8584_58f6, 0x794c_7630];

/// Whoever sees the ledger over a network leaves a marker, so that the file server itself takes turns too.
pub fn is_needed(ledger: &Path) -> Result<bool> {
    let marker = ledger.with_added_extension("shared");
    if marker.exists() {
        return Ok(true);
    }
    let kind = rustix::fs::statfs(ledger).map_err(std::io::Error::from)?.f_type as u32;
    if LOCAL_FILE_SYSTEMS.contains(&kind) {
        return Ok(false);
    }
    match fs::write(marker, "") {
        Err(error) if !is_read_only(&error) => Err(error.into()),
        _ => Ok(true),
    }
}

fn is_read_only(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

pub struct Turn {
    link: PathBuf,
    /// `host/pid namespace/pid/time`
    token: PathBuf,
}

/// Where a pid means something.
fn here() -> PathBuf {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Path::new(&host).join(fs::read_link("/proc/self/ns/pid").unwrap_or_default())
}

fn has_died(token: &Path) -> bool {
    let pid = || Pid::from_raw(token.strip_prefix(here()).ok()?.iter().next()?.to_str()?.parse().ok()?);
    pid().is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
}

impl Turn {
    /// None if the folder is not ours to write in.
    pub fn take(ledger: &Path) -> Result<Option<Self>> {
        Self::take_link(ledger.with_added_extension("lock"))
    }

    fn take_link(link: PathBuf) -> Result<Option<Self>> {
        let nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let token = here().join(std::process::id().to_string()).join(nanos.to_string());
        let asked = Instant::now();
        let mut watched = (PathBuf::new(), asked);
        loop {
            match symlink(&token, &link) {
                Ok(()) => return Ok(Some(Self { link, token })),
                Err(error) if is_read_only(&error) => return Ok(None),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
                Err(_) => {}
            }
            let holder = fs::read_link(&link).unwrap_or_default();
            // NFS can report a failure for a request that it sent twice.
            if holder == token {
                return Ok(Some(Self { link, token }));
            }
            if asked.elapsed() > GIVE_UP_AFTER {
                return Err(Error::Busy(holder.display().to_string()));
            }
            if holder != watched.0 {
                watched = (holder, Instant::now());
            } else if has_died(&holder) || watched.1.elapsed() > ABANDONED_AFTER {
                // Breakers take turns too, or a slow one could remove the link that a quick one has just made.
                let _breaking = Self::take_link(link.with_added_extension("break"))?;
                drop(Self { link: link.clone(), token: holder });
            }
            std::thread::sleep(POLL);
        }
    }

    pub fn is_held(&self) -> bool {
        fs::read_link(&self.link).is_ok_and(|holder| holder == self.token)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.is_held() {
            // If this fails, the next process breaks the lock.
            let _ = fs::remove_file(&self.link);
        }
    }
}
