//! `sledger inventory`

use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use sledger_agent::hardware::survey;
use sledger_model::{Fact, Hardware, Inventory};
use sledger_report::inventory;

use crate::location::Location;
use crate::node::{Place, machine};
use crate::source::{Source, open};

#[derive(clap::Args)]
pub struct Arguments {
    /// A Cray ALPS BASIL reply, or - for standard input [default: this machine]
    #[arg(group = "from")]
    file: Option<PathBuf>,
    /// Ask ALPS through this command, such as 'ssh sdb apbasil'
    #[arg(long, value_name = "COMMAND", group = "from")]
    apbasil: Option<String>,
    /// Show the newest that sledger import stored, for this cluster if there are several
    #[arg(long, value_name = "CLUSTER", num_args = ..=1, group = "from")]
    stored: Option<Option<String>>,
    /// Print JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print node lines for slurm.conf
    #[arg(long, group = "form")]
    slurm_conf: bool,
    /// Print gres.conf
    #[arg(long, group = "form")]
    gres_conf: bool,
    #[command(flatten)]
    place: Place,
}

impl Arguments {
    pub fn show(self, location: &Location) -> Result<()> {
        let found = match (&self.file, &self.apbasil, &self.stored) {
            (Some(path), ..) => {
                let read = || sledger_import::read_inventory(open(path)?);
                read().with_context(|| format!("no inventory in {}", Source::File(path.clone()).name()))?
            }
            (_, Some(command), _) => {
                let words =
                    shlex::split(command).filter(|words| !words.is_empty()).context("--apbasil needs a command")?;
                sledger_import::ask_alps(&words).with_context(|| format!("no inventory from {command}"))?
            }
            (.., Some(cluster)) => stored(location, cluster.as_deref())?,
            _ => self.of_this_machine()?,
        };
        let render = match (self.json, self.slurm_conf, self.gres_conf) {
            (true, ..) => inventory::json,
            (_, true, _) => inventory::slurm_conf,
            (.., true) => inventory::gres_conf,
            _ => inventory::screen,
        };
        Ok(std::io::stdout().write_all(render(&found).as_bytes())?)
    }

    fn of_this_machine(&self) -> Result<Inventory> {
        let setup = self.place.setup()?;
        let gpus = survey(&setup, &[Hardware::Gpu])?;
        if let Some(problem) = gpus[0].problems().next() {
            bail!("the GPUs cannot be listed: {}. Cure: {}", problem.cause, problem.cure);
        }
        Ok(Inventory {
            taken: Some(SystemTime::now().into()),
            nodes: vec![machine(&setup, &gpus)],
            ..Inventory::default()
        })
    }
}

fn stored(location: &Location, cluster: Option<&str>) -> Result<Inventory> {
    let mut records = location.open()?.site_records("inventory")?;
    records.retain(|record| cluster.is_none_or(|cluster| cluster == &*record.cluster));
    if records.len() > 1 {
        let names: Vec<_> = records.iter().map(|record| format!("{:?}", &*record.cluster)).collect();
        bail!("the ledger has inventories of {}: name one after --stored", names.join(", "));
    }
    match records.pop().map(|record| record.fact) {
        Some(Fact::Inventory(inventory)) => Ok(*inventory),
        _ => bail!("the ledger has no such inventory: sledger import stores one"),
    }
}
