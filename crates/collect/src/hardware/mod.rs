//! Lustre, fabrics, GPUs and energy meters. docs/hardware.md gives the files and their units.
//!
//! Finding them reads only names, which the kernel has at hand. Reading them asks drivers and firmware, and can hang.

mod drm;
mod energy;
mod fdinfo;
mod job_stats;
mod lustre;
mod nvidia;
mod ports;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use sledger_model::{Device, Hardware, Problem, Text};

use crate::Root;

/// One kind of hardware under one root, with what it must remember between readings.
pub struct Reader {
    hardware: Hardware,
    root: Root,
    choice: Choice,
    nvidia: nvidia::Driver,
    clients: fdinfo::Clients,
}

#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// If there are any, only the devices that these name.
    pub devices: Vec<String>,
    /// Load NVML although there is no sign of its driver.
    pub insist: bool,
    /// Of a Lustre server's entries, only this job's.
    pub job: Option<Text>,
}

impl Choice {
    /// `mlx5_0` also names the port `mlx5_0/1`.
    fn names(&self, name: &str) -> bool {
        self.devices
            .iter()
            .any(|given| name.strip_prefix(given.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
    }

    fn allows(&self, place: &Place) -> bool {
        self.devices.is_empty() || self.names(&place.name) || self.names(&place.description)
    }
}

/// Where a device was found.
struct Place {
    name: String,
    description: String,
    path: PathBuf,
}

impl Place {
    fn device(&self) -> Device {
        let (name, description) = (self.name.as_str().into(), self.description.as_str().into());
        Device { name, description, path: self.path.display().to_string(), ..Device::default() }
    }
}

impl Reader {
    pub fn new(hardware: Hardware, root: Root, choice: Choice) -> Self {
        Self { hardware, root, choice, nvidia: nvidia::Driver::default(), clients: fdinfo::Clients::default() }
    }

    fn places(&self) -> Vec<Place> {
        let mut places = match self.hardware {
            Hardware::Lustre => lustre::mounts(&self.root),
            Hardware::LustreJobs => job_stats::targets(&self.root),
            Hardware::Fabric => ports::of_fabrics(&self.root),
            Hardware::Network => ports::interfaces(&self.root, &self.choice),
            Hardware::Gpu => return drm::cards(&self.root),
            Hardware::Energy => energy::meters(&self.root),
        };
        places.retain(|place| self.choice.allows(place));
        places
    }

    fn has_nvidia(&self) -> bool {
        self.hardware == Hardware::Gpu && nvidia::has_driver(&self.root)
    }

    pub fn is_present(&self) -> bool {
        self.has_nvidia() || !self.places().is_empty()
    }

    /// `pids` are the processes to look for on GPUs whose driver has no list of its own.
    pub fn read(&mut self, pids: &[u32]) -> Vec<Device> {
        let places = self.places();
        match self.hardware {
            Hardware::Lustre => places.iter().map(|mount| lustre::read(&self.root, mount)).collect(),
            Hardware::LustreJobs => {
                places.iter().flat_map(|target| job_stats::read(target, self.choice.job.as_deref())).collect()
            }
            Hardware::Fabric => places.iter().map(ports::read_port).collect(),
            Hardware::Network => places.iter().map(ports::read_interface).collect(),
            Hardware::Energy => places.iter().map(energy::read).collect(),
            Hardware::Gpu => {
                let wants_nvidia = self.has_nvidia() || (self.choice.insist && places.is_empty());
                let mut gpus = if wants_nvidia { self.nvidia.read() } else { Vec::new() };
                gpus.extend(drm::read(&self.root, &places, &mut self.clients, pids));
                gpus.retain(|gpu| self.choice.devices.is_empty() || self.choice.names(&gpu.name) || gpu.gpu.is_none());
                gpus
            }
        }
    }
}

/// The names in a folder, in order, with their paths. There are none if it cannot be listed.
fn entries(folder: impl AsRef<Path>) -> Vec<(String, PathBuf)> {
    let listed = folder.as_ref().read_dir().into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        listed.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    entries.sort();
    entries
}

/// A file's one line.
fn line(path: impl AsRef<Path>) -> Option<String> {
    Some(crate::read(path)?.trim().to_owned()).filter(|line| !line.is_empty())
}

/// The number that a file starts with, or None if it says something else.
fn counter(path: &Path) -> io::Result<Option<u64>> {
    Ok(crate::try_read(path)?.split([' ', '@', '\n']).next().and_then(|number| number.parse().ok()))
}

fn number(path: impl AsRef<Path>) -> Option<u64> {
    counter(path.as_ref()).ok()?
}

/// `when_denied` is the cure for the commonest cause.
fn unreadable(path: &Path, error: &io::Error, when_denied: &str) -> Problem {
    let cure =
        if error.kind() == ErrorKind::PermissionDenied { when_denied } else { "see what the driver says in dmesg" };
    Problem::new(format_args!("cannot read {}: {error}", path.display()), cure)
}
