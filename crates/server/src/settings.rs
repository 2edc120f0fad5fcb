//! The `[server]` table of the settings file. docs/server.md explains each.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::Deserialize;

/// What a site can keep from ordinary users, in the words of Slurm's PrivateData.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Jobs,
    Usage,
    #[serde(alias = "users")]
    Accounts,
    Events,
    Reservations,
    Nodes,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A path, or a URL that may hold a password.
    pub ledger: Option<PathBuf>,
    pub slurmdbd_conf: Option<PathBuf>,
    pub socket: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub private: Vec<Topic>,
    pub administrators: Vec<String>,
    pub proxy_user: Option<String>,
    pub proxy_header: String,
    pub requests_a_second: u32,
    pub queries_at_once: u32,
    pub query_seconds: f64,
    pub keep_series_days: u32,
    pub keep_jobs_days: Option<u32>,
}

impl Default for Settings {
    fn default() -> Self {
        use Topic::*;
        Self {
            ledger: None,
            slurmdbd_conf: None,
            socket: None,
            listen: None,
            certificate: None,
            key: None,
            private: vec![Jobs, Usage, Accounts, Events, Reservations, Nodes],
            administrators: Vec::new(),
            proxy_user: None,
            proxy_header: "X-Remote-User".to_owned(),
            requests_a_second: 1000,
            queries_at_once: 64,
            query_seconds: 120.0,
            keep_series_days: 730,
            keep_jobs_days: None,
        }
    }
}
