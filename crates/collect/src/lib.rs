//! Reads what the kernel knows about processes, cgroups and hardware. Knows nothing of the ledger.

pub mod cgroup;
pub mod clock;
pub mod events;
pub mod hardware;
mod machine;
mod netlink;
pub mod process;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The folder that holds `proc` and `sys`. Tests pass one of their own.
#[derive(Clone, Debug)]
pub struct Root(pub PathBuf);

impl Default for Root {
    fn default() -> Self {
        Self("/".into())
    }
}

/// None if the file is gone or not ours to read, which for a process's files is routine.
fn read(path: impl AsRef<Path>) -> Option<String> {
    try_read(path.as_ref()).ok()
}

fn try_read(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::with_capacity(4096);
    // Through `take`, the file is not asked for its size, which the kernel's files do not know.
    File::open(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The number after each of `keys`, in lines of `key value` or `key: value unit`.
fn numbers<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut found = [None; N];
    for (key, rest) in text.lines().filter_map(|line| line.split_once([':', ' '])) {
        if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
            found[index] = rest.split_ascii_whitespace().next().and_then(|value| value.parse().ok());
        }
    }
    found
}
