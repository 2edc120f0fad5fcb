//! A server and an agent for a test to start, kill and talk to, and a node whose cgroups are plain folders.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::Value;
use sledger_protocol::{Client, Endpoint};

use crate::site::{Outcome, Site, eventually, signal};

/// It is killed when dropped.
pub struct Daemon(pub Child);

impl Daemon {
    pub fn stop(mut self) {
        signal(&self.0, Signal::TERM);
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub fn unix_time() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Served {
    pub site: Site,
    pub server: Option<Daemon>,
}

impl Served {
    /// `settings` go on from the `[server]` table.
    pub fn new(site: Site, settings: &str) -> Self {
        let folder = site.path("");
        let folder = folder.display();
        fs::create_dir_all(site.path("root/sys/fs/cgroup")).unwrap();
        std::os::unix::fs::symlink("/proc", site.path("root/proc")).unwrap();
        site.write(
            "sledger.toml",
            format!(
                "[client]\nserver = '{folder}socket'\n[agent]\ncluster = 'lab'\nspool = '{folder}spool'\n\
                 [server]\nsocket = '{folder}socket'\nlisten = '127.0.0.1:0'\n{settings}"
            ),
        );
        let mut served = Self { site, server: None };
        served.start_server();
        served
    }

    fn daemon(&self, mut command: Command, log: &str) -> Daemon {
        let log = File::options().append(true).create(true).open(self.site.path(log)).unwrap();
        Daemon(command.env("SLEDGER_CONFIG", self.site.path("sledger.toml")).stderr(log).spawn().unwrap())
    }

    pub fn start_server(&mut self) {
        self.server = None;
        self.site.write("server.log", "");
        self.server = Some(self.daemon(self.site.command("serve"), "server.log"));
        eventually(|| self.site.read("server.log").contains("sledger: "));
        assert!(self.site.read("server.log").contains("serving"), "{}", self.site.read("server.log"));
    }

    /// On the node `n1`.
    pub fn start_agent(&self, variables: &[(&str, &str)]) -> Daemon {
        let mut command = self.site.command("agent --root root --node n1");
        command.envs(variables.iter().copied());
        self.daemon(command, "agent.log")
    }

    /// Such as `http://127.0.0.1:4711`.
    pub fn url(&self) -> String {
        self.site.read("server.log").lines().find_map(|line| Some(line.split_once(" and ")?.1.to_owned())).unwrap()
    }

    pub fn connect(&self) -> TcpStream {
        TcpStream::connect(self.url().rsplit('/').next().unwrap()).unwrap()
    }

    /// A command that finds the server through the settings, as the server's own user.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.site.command(arguments);
        command
            .env_remove("SLEDGER_DB")
            .env("HOME", self.site.path("home"))
            .env("SLEDGER_CONFIG", self.site.path("sledger.toml"));
        command
    }

    pub fn call(&self, arguments: &str) -> Outcome {
        self.command(arguments).output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.call(arguments).success()
    }

    #[track_caller]
    pub fn token(&self, arguments: &str) -> String {
        self.ok(&format!("token {arguments}")).trim().to_owned()
    }

    pub fn call_with(&self, token: &str, arguments: &str) -> Outcome {
        self.command(arguments).env("SLEDGER_SERVER", self.url()).env("SLEDGER_TOKEN", token).output().unwrap().into()
    }

    pub fn client(&self, token: Option<&str>) -> Client {
        let endpoint = Endpoint {
            address: self.site.path("socket").display().to_string(),
            token: token.map(str::to_owned),
            certificate: None,
        };
        Client::new(endpoint, Duration::from_secs(100)).unwrap()
    }

    /// `request` is such as `GET /health`, and each of `headers` a whole line.
    pub fn http(&self, request: &str, headers: &[&str]) -> Reply {
        let (mut stream, mut reply) = (self.connect(), Vec::new());
        let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
        stream.read_to_end(&mut reply).unwrap();
        let reply = String::from_utf8_lossy(&reply);
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    pub fn get(&self, token: &str, path: &str) -> Reply {
        self.http(&format!("GET {path}"), &[&format!("Authorization: Bearer {token}")])
    }

    /// Null while the server does not have it.
    pub fn job(&self, id: u32) -> Value {
        serde_json::from_str(&self.call(&format!("job --json {id}")).out).unwrap_or_default()
    }

    /// Slurm's word on ada's jobs of one batch step, which began with the server and, unless they are RUNNING, ended now.
    pub fn record(&self, ids: impl IntoIterator<Item = u32>, state: &str) {
        let end = if state == "RUNNING" { "Unknown".to_owned() } else { unix_time().to_string() };
        let start = self
            .site
            .path("sledger.toml")
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap()
            .as_secs();
        let lines = |id| {
            ["", ".batch"]
                .map(|step| format!("{id}{step}|lab|ada|{state}|{start}|{start}|{end}|n1|1|1|01:00:00\n"))
                .concat()
        };
        let header = "JobID|Cluster|User|State|Submit|Start|End|NodeList|NNodes|AllocCPUS|Timelimit\n";
        self.site.write("listing", header.to_owned() + &ids.into_iter().map(lines).collect::<String>());
        self.ok("import listing");
    }

    /// Makes a step's folders, and runs a script in the first. All are below `sys/fs/cgroup`.
    pub fn start_step(&self, folders: &[&str], script: &str) -> Daemon {
        let paths: Vec<_> = folders.iter().map(|folder| self.site.path("root/sys/fs/cgroup").join(folder)).collect();
        paths.iter().for_each(|path| fs::create_dir_all(path).unwrap());
        let script = format!("echo $$ >{}/cgroup.procs; {script}", paths[0].display());
        Daemon(self.site.program(&["bash".into(), "-c".into(), script]).spawn().unwrap())
    }

    pub fn remove_cgroup(&self, folder: &str) {
        fs::remove_dir_all(self.site.path("root/sys/fs/cgroup").join(folder)).unwrap();
    }
}

/// Of a job's first step: whether its agent has sent the final report.
pub fn is_final(job: &Value) -> bool {
    job["steps"][0]["programs"].is_array() && job["steps"][0]["now"].is_null()
}
