//! Telling a batch script from a plain command.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};
use sledger_slurm::directives::{self, Directive};

/// Slurm's default limit on a whole script. Only the comments at the top are of interest here.
const LONGEST_PREAMBLE: u64 = 4 << 20;

pub struct Script {
    pub path: PathBuf,
    pub directives: Vec<Directive>,
    /// What to put before its path, if it is not executable.
    pub interpreter: Vec<OsString>,
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// A text file that starts with `#`, or that has `#SBATCH` near the top.
fn head(path: &Path) -> Option<Vec<u8>> {
    let mut file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut head = Vec::new();
    file.by_ref().take(1024).read_to_end(&mut head).ok()?;
    (!head.contains(&0) && (head.starts_with(b"#!") || head.windows(7).any(|word| word == b"#SBATCH"))).then_some(())?;
    file.take(LONGEST_PREAMBLE).read_to_end(&mut head).ok()?;
    Some(head)
}

impl Script {
    /// A batch script is one that has `#SBATCH` lines, or that is named by its path or found only in this folder.
    pub fn find(name: &OsStr) -> Result<Option<Self>> {
        let has_folder = name.as_bytes().contains(&b'/');
        let here = if has_folder { PathBuf::from(name) } else { Path::new(".").join(name) };
        let on_path = || {
            std::env::split_paths(&std::env::var_os("PATH")?)
                .map(|folder| folder.join(name))
                .find(|path| is_executable(path))
        };
        let on_path = (!has_folder).then(on_path).flatten();
        let is_batch = |script: &Self| on_path.is_none() || !script.directives.is_empty();
        match Self::read(&here)?.filter(is_batch) {
            Some(script) => Ok(Some(script)),
            None => Ok(on_path.as_deref().map(Self::read).transpose()?.flatten().filter(is_batch)),
        }
    }

    fn read(path: &Path) -> Result<Option<Self>> {
        let Some(head) = head(path) else { return Ok(None) };
        let text = String::from_utf8_lossy(&head);
        let first_line = text.split('\n').next().unwrap_or_default();
        let name = path.display();
        let interpreter = first_line.strip_prefix("#!").map(str::trim).filter(|interpreter| !interpreter.is_empty());
        let interpreter = interpreter.with_context(|| {
            format!("{name} must start with #! and an interpreter, such as #!/bin/bash, with nothing before it")
        })?;
        ensure!(
            !first_line.ends_with('\r'),
            "{name} has Windows line breaks, which a shell cannot run: convert it with dos2unix"
        );
        // As the kernel does: all that follows the interpreter is one argument.
        let interpreter = interpreter
            .splitn(2, [' ', '\t'])
            .map(|word| word.trim().into())
            .filter(|_| !is_executable(path))
            .collect();
        let directives = directives::parse(&text).with_context(|| name.to_string())?;
        Ok(Some(Self { path: path.to_owned(), directives, interpreter }))
    }
}
