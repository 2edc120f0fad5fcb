//! The server under test, with its own ledger, and what it costs.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::jobs::{HEADER, memory_of};
use crate::link::Route;

pub struct Server {
    process: Child,
    pub commands: Commands,
    pub route: Arc<Route>,
    folder: TempDir,
}

/// Makes commands that find that server and no other.
#[derive(Clone)]
pub struct Commands {
    sledger: PathBuf,
    folder: PathBuf,
    url: String,
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "a command failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

impl Commands {
    /// On the socket, as the server's own user.
    pub fn as_owner(&self, words: &str) -> Command {
        let mut command = Command::new(&self.sledger);
        command.args(words.split_whitespace()).env_clear().env("TZ", "UTC").env("HOME", &self.folder);
        command.env("SLEDGER_CONFIG", self.folder.join("settings"));
        command
    }

    pub fn token(&self, user: &str, role: &str) -> Result<String> {
        Ok(output(&mut self.as_owner(&format!("token --user {user} --role {role}")))?.trim().to_owned())
    }

    pub fn over_https(&self, token: &str, words: &str) -> Command {
        let mut command = self.as_owner(words);
        command.env("SLEDGER_SERVER", &self.url).env("SLEDGER_TOKEN", token);
        command
    }

    /// Slurm's word on some jobs, as the lines of a listing.
    pub fn import(&self, lines: &str) -> Result<()> {
        let mut listing = tempfile::NamedTempFile::new_in(&self.folder)?;
        write!(listing, "{HEADER}{lines}")?;
        output(self.as_owner("import").arg(listing.path())).map(drop)
    }

    /// Slurm's records have no memory, so a job that shows the right peak has had its final report stored.
    pub fn count_measured(&self) -> Result<usize> {
        let listing =
            output(&mut self.as_owner("sacct -anP --noconvert -S 2000-01-01 -E now -s CD -o JobIDRaw,MaxRSS"))?;
        let is_right = |line: &str| {
            let (id, peak) = line.split_once(".batch|")?;
            Some(peak.parse() == Ok(memory_of(id.parse().ok()?).0))
        };
        Ok(listing.lines().filter(|line| is_right(line) == Some(true)).count())
    }
}

fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

fn private_kib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok())
}

impl Server {
    pub fn start(sledger: &Path, history: Option<&Path>) -> Result<Self> {
        let (folder, keys) = (TempDir::new()?, rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?);
        let at = folder.path().display();
        let settings = format!(
            "[client]\nserver = '{at}/socket'\ncertificate = '{at}/certificate'\n[server]\nledger = '{at}/ledger.db'\n\
             socket = '{at}/socket'\nlisten = '127.0.0.1:0'\ncertificate = '{at}/certificate'\nkey = '{at}/key'\n"
        );
        let files =
            [("settings", settings), ("certificate", keys.cert.pem()), ("key", keys.signing_key.serialize_pem())];
        files.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
        let sledger = sledger.canonicalize().with_context(|| format!("cannot find {}", sledger.display()))?;
        let mut commands = Commands { sledger, folder: folder.path().to_owned(), url: String::new() };
        if let Some(history) = history {
            output(commands.as_owner("copy").arg(history).arg(folder.path().join("ledger.db")))?;
        }
        let mut process = commands.as_owner("serve").stderr(Stdio::piped()).spawn()?;
        let mut said = BufReader::new(process.stderr.take().expect("piped")).lines().map_while(Result::ok);
        let first = said.next().unwrap_or_default();
        thread::spawn(move || said.for_each(|line| eprintln!("{line}")));
        let route = (|| {
            let port = first.rsplit_once("https://127.0.0.1:").with_context(|| format!("no server: {first}"))?.1;
            commands.url = format!("https://127.0.0.1:{port}");
            Route::new(port.parse()?, keys.cert.der().clone(), commands.token("agent", "agent")?)
        })();
        let route = route.inspect_err(|_| drop(process.kill()))?.into();
        Ok(Self { process, commands, route, folder })
    }

    /// Prints what the server and the generator cost while `work` went on.
    pub async fn metered<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let pids = [self.process.id(), std::process::id()];
        let (began, before, mut peak) = (Instant::now(), [cpu_seconds(pids[0])?, cpu_seconds(pids[1])?], None);
        let mut work = std::pin::pin!(work);
        let outcome = loop {
            peak = peak.max(private_kib(pids[0]));
            if let Ok(outcome) = tokio::time::timeout(Duration::from_millis(100), &mut work).await {
                break outcome;
            }
        };
        let seconds = began.elapsed().as_secs_f64();
        let cores = |which: usize| anyhow::Ok((cpu_seconds(pids[which])? - before[which]) / seconds);
        let files = ["ledger.db", "ledger.db-wal"].map(|name| fs::metadata(self.folder.path().join(name)));
        let [ledger, log] = files.map(|file| file.map_or(0, |file| file.len() / 1_000_000));
        println!("| The server's CPU | {:.2} cores, beside the generator's {:.2} |", cores(0)?, cores(1)?);
        println!("| Its private memory | at most {} MB |", peak.context("the server has gone")? * 1024 / 1_000_000);
        println!("| Its ledger | {ledger} MB, and a log of {log} MB |");
        Ok(outcome)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
