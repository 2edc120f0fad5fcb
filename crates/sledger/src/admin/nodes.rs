//! `sledger nodes`

use std::io::Write;

use anyhow::Result;
use sledger_report::fleet;

use crate::location::Location;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn list(self, location: &Location) -> Result<()> {
        let (mut ledger, now) = (location.open()?, crate::site::true_clock().now);
        let nodes = ledger.nodes()?;
        if nodes.is_empty() {
            sledger_agent::say(format_args!("no agent has reported, in {}", ledger.name()));
        }
        let text = if self.json { format!("{:#}\n", fleet::json(&nodes, now)) } else { fleet::screen(&nodes, now) };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}
