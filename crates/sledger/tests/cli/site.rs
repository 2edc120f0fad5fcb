//! A folder with a ledger of its own, and ways to call sledger in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_sledger");
pub const MIB: f64 = 1_048_576.0;

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path).canonicalize().unwrap()
}

pub fn testdata(path: &str) -> String {
    project(&format!("testdata/{path}")).to_str().unwrap().to_owned()
}

pub fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn fails_with(self, cause: &str) {
        assert!(self.status == Some(1) && self.err.contains(cause), "expected {cause:?}: {self:?}");
    }
}

pub struct Site {
    folder: TempDir,
    /// The command that stands for `sledger`.
    pub launcher: Vec<String>,
}

impl Site {
    pub fn new() -> Self {
        // On a disk: in /tmp, which may be tmpfs, a file would be memory that a job needs.
        Self::under("/var/tmp")
    }

    pub fn under(parent: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("sledger-test-").tempdir_in(parent).unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        Self { folder, launcher: vec![BINARY.to_owned()] }
    }

    pub fn with(file: &str) -> Self {
        let site = Self::new();
        site.ok(&format!("import {}", testdata(file)));
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Builds one of the C programs in lab/.
    pub fn compile(&self, name: &str) -> String {
        let (source, program) = (project(&format!("lab/{name}.c")), self.path(name));
        assert!(Command::new("cc").args(["-O1", "-o"]).args([&program, &source]).status().unwrap().success());
        program.to_str().unwrap().to_owned()
    }

    /// Any program, in this folder and with this ledger.
    pub fn program(&self, words: &[String]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.folder.path()).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("TZ", "UTC")
            .env("SLEDGER_DB", self.path("ledger.db"));
        command.env("TMPDIR", self.folder.path()).env("SLEDGER", BINARY);
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.program(&[self.launcher.clone(), words(arguments)].concat())
    }

    pub fn call(&self, arguments: &str) -> Outcome {
        self.command(arguments).output().unwrap().into()
    }

    pub fn shell(&self, script: &str) -> Outcome {
        self.program(&words("bash -c")).arg(script).output().unwrap().into()
    }

    pub fn start(&self, arguments: &str) -> Child {
        self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.call(arguments).success()
    }

    /// The lines of `sacct -nP`.
    #[track_caller]
    pub fn list(&self, arguments: &str) -> Vec<String> {
        self.ok(&format!("sacct -nP {arguments}")).lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("job --json {id}"))).unwrap()
    }

    #[track_caller]
    pub fn await_file(&self, name: &str) {
        eventually(|| self.path(name).exists());
    }
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(240), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
pub fn assert_near(value: &Value, truth: f64, tolerance: f64) {
    assert!(
        value.as_f64().is_some_and(|value| (value - truth).abs() <= tolerance),
        "{value} is not {truth} ± {tolerance}"
    );
}

/// Within 1%, and 20 ms for the shell and the programs to start.
#[track_caller]
pub fn assert_cpu(measured: &Value, seconds: f64) {
    assert_near(&measured["cpu_seconds"], seconds, (seconds * 0.01).max(0.02));
}

/// Within 3% + 8 MiB.
#[track_caller]
pub fn assert_memory(measured: &Value, mebibytes: f64) {
    assert_near(&measured["peak_memory_bytes"], mebibytes * MIB, (mebibytes * 0.03 + 8.0) * MIB);
}
