//! The tables of the settings file that are not about hardware.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use sledger_agent::Root;
use sledger_agent::hardware::read_settings;
use sledger_protocol::{Client, Endpoint};

use crate::site::variable;

/// A command reads only the tables that concern it, so that a mistake in one stops no other.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings<Agent: Default = IgnoredAny, Server: Default = IgnoredAny> {
    pub client: ClientSettings,
    pub agent: Agent,
    pub server: Server,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientSettings {
    pub server: Option<String>,
    pub certificate: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    pub cluster: Option<String>,
    pub interval: u32,
    pub spool: PathBuf,
    pub spool_mib: u32,
    pub token_file: Option<PathBuf>,
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self { cluster: None, interval: 1, spool: "/var/spool/sledger".into(), spool_mib: 256, token_file: None }
    }
}

impl<Agent: Default + DeserializeOwned, Server: Default + DeserializeOwned> Settings<Agent, Server> {
    /// With no file named, the one in SLEDGER_CONFIG or under SLEDGER_ROOT, as for `run`.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let root = variable("SLEDGER_ROOT").map_or_else(Root::default, |root| Root(root.into()));
        Ok(read_settings(&root, named.or(variable("SLEDGER_CONFIG").as_deref().map(Path::new)))?)
    }
}

impl ClientSettings {
    /// None if no server is named, here or in `given`.
    pub fn connect(
        &self,
        given: Option<&str>,
        token_file: Option<&Path>,
        patience: Duration,
    ) -> Result<Option<Client>> {
        let Some(address) = given.or(self.server.as_deref()) else { return Ok(None) };
        let read =
            |file: &Path| std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()));
        let endpoint = Endpoint {
            address: address.to_owned(),
            certificate: variable("SLEDGER_CERTIFICATE").map(PathBuf::from).or(self.certificate.clone()),
            token: token_file.map(read).transpose()?.or_else(|| variable("SLEDGER_TOKEN")),
        };
        Ok(Some(Client::new(endpoint, patience)?))
    }
}
