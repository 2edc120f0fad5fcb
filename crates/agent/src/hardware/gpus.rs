//! Which GPUs a job holds, and which of the work on them is its own.

use std::ffi::OsStr;

use rustix::process::Pid;
use sledger_collect::Root;
use sledger_collect::events::HOST_PIDS;
use sledger_model::{Bytes, Device, Gpu, Partition, StepId, Text, Vendor};

use super::source::Reading;
use super::span::Span;
use super::{Owner, Owners};

const MOST_GENERATIONS: usize = 64;

/// The variables by which a job is told which GPUs are its own.
#[derive(Clone, Debug, Default)]
pub struct Named {
    /// By `Vendor`. Each is an index, or the start of a UUID.
    visible: [Option<Vec<String>>; 3],
    /// The numbers of their device files.
    by_slurm: Vec<String>,
}

impl Named {
    pub fn new<'a>(variable: impl Fn(&str) -> Option<&'a OsStr>) -> Self {
        let list = |names: &[&str]| {
            let value = names.iter().find_map(|name| variable(name))?;
            Some(
                value
                    .to_string_lossy()
                    .split(',')
                    .map(|item| item.trim().to_owned())
                    .filter(|item| !item.is_empty())
                    .collect(),
            )
        };
        let of_vendors =
            [&["CUDA_VISIBLE_DEVICES"][..], &["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"], &["ZE_AFFINITY_MASK"]];
        Self {
            visible: of_vendors.map(list),
            by_slurm: list(&["SLURM_STEP_GPUS", "SLURM_JOB_GPUS"]).unwrap_or_default(),
        }
    }

    /// Seen from outside the job's cgroup, only Slurm's own numbers mean anything.
    pub fn add_slurms(&mut self, numbers: &[String]) {
        self.by_slurm
            .extend(numbers.iter().filter(|number| !self.by_slurm.contains(number)).cloned().collect::<Vec<_>>());
        for vendor in [Vendor::Amd, Vendor::Intel].into_iter().filter(|_| !numbers.is_empty()) {
            self.visible[vendor as usize] = Some(self.by_slurm.clone());
        }
    }

    fn is_empty(&self) -> bool {
        self.by_slurm.is_empty() && self.visible.iter().flatten().all(Vec::is_empty)
    }

    /// None if nothing speaks of this vendor's GPUs.
    fn includes(&self, name: &str, gpu: &Gpu) -> Option<bool> {
        let by_uuid = |item: &String| item.len() > "GPU-".len() && name.starts_with(item.as_str());
        let by_index = |item: &String| item.split('.').next().and_then(|index| index.parse().ok()) == Some(gpu.index);
        let by_file = |item: &String| gpu.file.as_ref().and_then(|file| file.strip_prefix("/dev/nvidia")) == Some(item);
        match &self.visible[gpu.vendor as usize] {
            Some(items) => Some(items.iter().any(|item| by_uuid(item) || by_index(item))),
            None => {
                (gpu.vendor == Vendor::Nvidia && !self.by_slurm.is_empty()).then(|| self.by_slurm.iter().any(by_file))
            }
        }
    }
}

/// One process's part of one GPU's load.
pub struct Share {
    pub gpu: Text,
    /// None if it is not the job's.
    pub owner: Option<Owner>,
    pub busy: Option<f64>,
    pub memory: Option<Bytes>,
    /// The figures may include other processes' work.
    pub is_shared: bool,
}

pub struct Gpus {
    /// By any step.
    pub were_asked_for: bool,
    root: Root,
    pub named: Named,
    /// All that have been seen, but for those that MIG divides.
    known: Vec<Device>,
    /// As of the last question.
    owners: Owners,
    /// Those on a GPU at the last reading. A driver may list one for a while after its end.
    clients: Owners,
}

impl Gpus {
    pub fn new(root: Root, named: Named) -> Self {
        Self { were_asked_for: false, root, named, known: Vec::new(), owners: Owners::new(), clients: Owners::new() }
    }

    /// Whether the job holds any, or may.
    pub fn concern(&self, job: &Span) -> bool {
        self.were_asked_for || !self.named.is_empty() || self.known.iter().any(|gpu| job.has_used(&gpu.name))
    }

    pub fn look_for(&mut self, owners: Owners) -> Vec<u32> {
        self.owners = owners;
        self.owners.keys().copied().collect()
    }

    /// A process that is newer than the job's last sample is known by its ancestors.
    fn owner(&self, pid: u32) -> Option<Owner> {
        let parent =
            |pid: &u32| Some(Root::default().process(Pid::from_raw(*pid as i32)?).stat()?.parent?.as_raw_pid() as u32);
        std::iter::successors(Some(pid), parent).take(MOST_GENERATIONS).find_map(|pid| self.owners.get(&pid).copied())
    }

    fn is_named(&self, device: &Device) -> Option<bool> {
        self.named.includes(&device.name, device.gpu.as_ref()?)
    }

    /// In the order of the GPUs.
    pub fn share_out(&mut self, reading: &Reading) -> Vec<Share> {
        let (mut shares, earlier) = (Vec::new(), std::mem::take(&mut self.clients));
        for (device, gpu) in reading.devices.iter().filter_map(|device| Some((device, device.gpu.as_ref()?))) {
            if gpu.partition != Partition::Divided && self.known.iter().all(|known| known.name != device.name) {
                self.known.push(device.clone());
            }
            let mut owners: Vec<_> = gpu
                .clients
                .iter()
                .map(|client| earlier.get(&client.pid).copied().or_else(|| self.owner(client.pid)))
                .collect();
            self.clients
                .extend(gpu.clients.iter().zip(&owners).filter_map(|(client, owner)| Some((client.pid, (*owner)?))));
            let has_others = owners.contains(&None);
            // In a container the driver's pids mean nothing, so all the work on a GPU that the job holds may be its own.
            let is_guess = has_others
                && !self.owners.is_empty()
                && owners.iter().all(Option::is_none)
                && self.is_named(device).unwrap_or(self.were_asked_for)
                && self.root.pid_namespace().is_some_and(|namespace| namespace != HOST_PIDS);
            if is_guess {
                owners.fill(
                    self.owners.values().copied().min_by_key(|(step, rank)| (*step == StepId::Batch, *step, *rank)),
                );
            }
            let ours = || gpu.clients.iter().zip(&owners).filter(|(_, owner)| owner.is_some());
            let own_total: Option<f64> = ours().map(|(client, _)| client.busy).sum();
            // Where the driver does not tell processes apart, ours share the whole GPU's figure.
            let even_share = gpu.busy.map(|busy| busy.min(1.0) / ours().count().max(1) as f64);
            shares.extend(gpu.clients.iter().zip(&owners).map(|(client, owner)| Share {
                gpu: device.name.clone(),
                owner: *owner,
                busy: own_total.map_or(even_share, |total| Some(client.busy? / total.max(1.0))),
                memory: client.memory,
                is_shared: is_guess || (has_others && own_total.is_none() && even_share.is_some()),
            }));
        }
        shares
    }

    /// Those that it used, and then idle ones up to the number that it asked for or was given.
    pub fn held_by(&self, span: &Span, job: &Span) -> Vec<&Device> {
        let wanted = match span.gpus_asked_for {
            0 => self.known.iter().filter(|gpu| self.is_named(gpu) == Some(true)).count(),
            asked => asked as usize,
        };
        let (mut held, mut idle): (Vec<_>, Vec<_>) = self.known.iter().partition(|gpu| span.has_used(&gpu.name));
        idle.retain(|gpu| self.is_named(gpu) != Some(false));
        // An Intel GPU beside another maker's is mostly the processor's own.
        let is_intel = |gpu: &Device| gpu.gpu.as_ref().is_some_and(|gpu| gpu.vendor == Vendor::Intel);
        idle.sort_by_key(|gpu| {
            (!job.has_used(&gpu.name), is_intel(gpu), self.is_named(gpu).is_none(), job.saw_others_on(&gpu.name))
        });
        held.extend(idle.into_iter().take(wanted.saturating_sub(held.len())).collect::<Vec<_>>());
        held
    }
}
