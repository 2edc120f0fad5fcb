//! `sledger node`, and the options of each command that reads a node's hardware.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use sledger_agent::Root;
use sledger_agent::hardware::{Setup, read_settings, survey, tell_administrator};
use sledger_model::{Accelerator, Device, Hardware, Node, Partition, Problem, Survey};
use sledger_report::node;

#[derive(clap::Args)]
pub struct Place {
    /// Look for hardware under this folder's proc, sys and dev [default: /]
    #[arg(long, env = "SLEDGER_ROOT", value_name = "DIR", hide_env_values = true)]
    root: Option<PathBuf>,
    /// The settings file [default: etc/sledger/sledger.toml under the root]
    #[arg(long, env = "SLEDGER_CONFIG", value_name = "FILE", hide_env_values = true)]
    config: Option<PathBuf>,
}

impl Place {
    fn root(&self) -> Result<Root> {
        let Some(folder) = &self.root else { return Ok(Root::default()) };
        ensure!(folder.is_dir(), "--root: {} is not a folder", folder.display());
        Ok(Root(std::path::absolute(folder)?))
    }

    pub fn settings<T: Default + DeserializeOwned>(&self) -> Result<T> {
        Ok(read_settings(&self.root()?, self.config.as_deref())?)
    }

    pub fn setup(&self) -> Result<Setup> {
        Ok(Setup::load(self.root()?, self.config.as_deref())?)
    }

    /// A mistake in the site's own file is no reason to stop a job, and nothing for its owner to read.
    pub fn setup_for_a_job(&self) -> Result<Setup> {
        let root = self.root()?;
        match Setup::load(root.clone(), self.config.as_deref()) {
            Err(error) if self.config.is_none() => {
                tell_administrator(
                    &root,
                    "settings",
                    &Problem::new(error, "correct it; until then the defaults apply"),
                );
                Ok(Setup::with_defaults(root))
            }
            loaded => Ok(loaded?),
        }
    }
}

/// The machine, with the GPUs that these found.
pub fn machine(setup: &Setup, surveys: &[Survey]) -> Node {
    let accelerator = |device: &Device| {
        let gpu = device.gpu.as_ref().filter(|gpu| gpu.partition != Partition::Divided)?;
        // Slurm's type for a MIG instance is its profile, which ends its name.
        let model = device.description.rsplit(" MIG ").next().unwrap_or_default().into();
        Some(Accelerator { model, memory: gpu.memory, file: gpu.file.clone(), ..Accelerator::default() })
    };
    let gpus = surveys.iter().flat_map(|survey| &survey.devices).filter_map(accelerator).collect();
    Node { name: setup.host_name().into(), gpus, ..setup.root.machine() }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn show(self) -> Result<()> {
        let setup = self.place.setup()?;
        let surveys = survey(&setup, &Hardware::ALL)?;
        let machine = machine(&setup, &surveys);
        let text = if self.json {
            format!("{:#}\n", node::json(&machine, &surveys))
        } else {
            node::screen(&machine, &surveys)
        };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}
