//! Where slurmdbd's database is. The password stays in here.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use mysql::{Conn, Opts, OptsBuilder};

use crate::{Error, Result};

const DEFAULT_DATABASE: &str = "slurm_acct_db";

/// Where Debian and RHEL keep the socket that `localhost` means to Slurm.
const SOCKETS: [&str; 2] = ["/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock"];

pub struct Address(Opts);

/// Without the user's password.
impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(options) = self;
        write!(
            formatter,
            "mysql://{}:{}/{}",
            options.get_ip_or_hostname(),
            options.get_tcp_port(),
            options.get_db_name().unwrap_or_default()
        )
    }
}

impl Address {
    fn new(options: OptsBuilder) -> Self {
        let patience = Some(Duration::from_secs(60));
        let options = options
            .prefer_socket(false)
            .tcp_connect_timeout(Some(Duration::from_secs(10)))
            .read_timeout(patience)
            .write_timeout(patience);
        Self(
            options
                .init(vec!["SET NAMES utf8mb4", "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"])
                .into(),
        )
    }

    /// `mysql://user:password@host:port/database`. `MYSQL_PWD` keeps the password off the command line.
    pub fn from_url(url: &str) -> Result<Self> {
        // The library's own messages may quote the address. A `#` or `/` in a password would shift part of it elsewhere.
        let has_stray_at =
            url.split_once("://").and_then(|(_, rest)| Some(rest[rest.find(['/', '?', '#'])?..].contains('@')))
                == Some(true);
        let options = Opts::from_url(&url.replacen("mariadb://", "mysql://", 1)).ok().filter(|_| !has_stray_at).ok_or_else(|| {
            Error::Unsuitable("the address is not mysql://USER:PASSWORD@HOST:PORT/DATABASE; write /, ? and # in a password as %2F, %3F and %23".to_owned())
        })?;
        let database = options.get_db_name().unwrap_or(DEFAULT_DATABASE).to_owned();
        let password = options.get_pass().map(str::to_owned).or(std::env::var("MYSQL_PWD").ok());
        Ok(Self::new(OptsBuilder::from_opts(options).db_name(Some(database)).pass(password)))
    }

    pub fn from_slurmdbd_conf(path: &Path) -> Result<Self> {
        let mut settings = HashMap::new();
        read_settings(path, &mut settings, 0)?;
        let get = |key: &str| settings.get(key).map(String::as_str);
        let port = get("storageport")
            .map(str::parse)
            .transpose()
            .map_err(|_| Error::Unsuitable("StoragePort is not a port".to_owned()))?;
        let host = get("storagehost").unwrap_or("localhost");
        let socket = SOCKETS.into_iter().find(|socket| host == "localhost" && Path::new(socket).exists());
        let user =
            get("storageuser").ok_or_else(|| Error::Unsuitable(format!("{} has no StorageUser", path.display())))?;
        let options = OptsBuilder::new().ip_or_hostname(Some(host)).tcp_port(port.unwrap_or(3306)).socket(socket);
        Ok(Self::new(
            options.user(Some(user)).pass(get("storagepass")).db_name(get("storageloc").or(Some(DEFAULT_DATABASE))),
        ))
    }

    pub(super) fn connect(&self) -> Result<Conn> {
        Ok(Conn::new(self.0.clone())?)
    }
}

/// Lines of `Key=value`, with `#` comments, quotes and `Include`.
fn read_settings(path: &Path, settings: &mut HashMap<String, String>, depth: u32) -> Result<()> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::Unsuitable(format!("cannot read {}: {error}", path.display())))?;
    for line in text.lines() {
        let comment = line.match_indices('#').find(|(at, _)| !line[..*at].ends_with('\\'));
        let line = line[..comment.map_or(line.len(), |(at, _)| at)].trim().replace("\\#", "#");
        match (line.split_once('='), line.split_once(char::is_whitespace)) {
            (_, Some((word, file))) if word.eq_ignore_ascii_case("include") && depth < 8 => {
                read_settings(&path.parent().unwrap_or(path).join(file.trim()), settings, depth + 1)?;
            }
            (Some((key, value)), _) => {
                drop(settings.insert(key.trim().to_ascii_lowercase(), value.trim().trim_matches('"').to_owned()))
            }
            _ => {}
        }
    }
    Ok(())
}
