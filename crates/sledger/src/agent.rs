//! `sledger agent`

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sledger_agent::node::{Options, watch};
use sledger_model::Mebibytes;

use crate::location::Location;
use crate::node::Place;
use crate::settings::{AgentSettings, Settings};

/// For the server to store a shipment and answer.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// This node's name in Slurm [default: the host's]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    place: Place,
}

impl Arguments {
    pub fn watch(self, location: &Location) -> Result<()> {
        let (settings, setup) = (self.place.settings::<Settings<AgentSettings>>()?, self.place.setup()?);
        let (own, server) = (settings.agent, location.server.as_deref());
        ensure!((1..=10).contains(&own.interval), "the agent's interval must be from 1 to 10 seconds");
        ensure!(own.spool_mib > 0, "the agent's spool_mib must be at least 1");
        let client = settings.client.connect(server, own.token_file.as_deref(), PATIENCE)?;
        let options = Options {
            cluster: own.cluster.or_else(crate::site::cluster_of_this_machine).unwrap_or_default().into(),
            node: self.node.filter(|name| !name.is_empty()).unwrap_or_else(|| setup.host_name()).into(),
            spool: own.spool,
            spool_cap: Mebibytes(own.spool_mib.into()).bytes(),
            interval: Duration::from_secs(own.interval.into()),
            setup,
        };
        Ok(watch(&options, client.context("no server is named: copy /etc/sledger from its host, or give --server")?)?)
    }
}
