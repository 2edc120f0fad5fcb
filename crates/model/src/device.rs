//! What a node's hardware shows at one moment.

use minicbor::{Decode, Encode};

use crate::{Bytes, Text};

/// A kind of hardware that is found, read and configured on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Hardware {
    #[n(0)] Lustre,
    /// What a Lustre server counts for each job.
    #[n(1)] LustreJobs,
    #[n(2)] Fabric,
    #[n(3)] Network,
    #[n(4)] Gpu,
    #[n(5)] Energy,
}

impl Hardware {
    pub const ALL: [Self; 6] = [Self::Lustre, Self::LustreJobs, Self::Fabric, Self::Network, Self::Gpu, Self::Energy];

    /// In settings and JSON.
    pub fn name(self) -> &'static str {
        ["lustre", "lustre_jobs", "fabric", "network", "gpu", "energy"][self as usize]
    }

    pub fn metrics(self) -> &'static [Metric] {
        use Metric::*;
        match self {
            Self::Lustre => &[ReadBytes, WrittenBytes, ReadCalls, WriteCalls],
            Self::LustreJobs => &[ReadBytes, WrittenBytes, MetadataOperations, Opens],
            Self::Fabric | Self::Network => &[ReceivedBytes, SentBytes],
            Self::Gpu | Self::Energy => &[Microjoules],
        }
    }
}

/// What a counter counts, and in which unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Metric {
    #[n(0)] ReadBytes,
    #[n(1)] WrittenBytes,
    #[n(2)] ReadCalls,
    #[n(3)] WriteCalls,
    #[n(4)] MetadataOperations,
    #[n(5)] Opens,
    #[n(6)] ReceivedBytes,
    #[n(7)] SentBytes,
    #[n(8)] Microjoules,
}

/// Where a device's counters start, and why they may fall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[rustfmt::skip]
pub enum Counting {
    /// They may have been running before the device was first seen. One that falls was reset.
    #[default]
    #[n(0)] Running,
    /// Likewise, but one that falls has passed this value.
    #[n(1)] WrapsAt(#[n(0)] u64),
    /// They start with the device, and are reset together, which changes `since` or lowers `events`.
    #[n(2)] Together { #[n(0)] since: Option<u64>, #[n(1)] events: u64 },
}

/// Why a device that is there cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Problem {
    #[n(0)]
    pub cause: String,
    #[n(1)]
    pub cure: String,
}

impl Problem {
    pub fn new(cause: impl ToString, cure: &str) -> Self {
        Self { cause: cause.to_string(), cure: cure.to_owned() }
    }
}

/// A mount, a port, a GPU, a zone of energy, or a job's entry on a Lustre target.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Device {
    /// No other of its hardware on the node has this name.
    #[n(0)] pub name: Text,
    /// Such as the file system's name or the GPU's model.
    #[n(1)] pub description: Text,
    #[n(2)] pub path: String,
    /// Only those that have a value.
    #[n(3)] pub counters: Vec<(Metric, u64)>,
    #[n(4)] pub counting: Counting,
    /// Another device's counters include or overlap these.
    #[n(5)] pub overlaps: bool,
    #[n(6)] pub problem: Option<Problem>,
    /// The id under which a Lustre server filed this.
    #[n(7)] pub job: Option<Text>,
    #[n(8)] pub gpu: Option<Gpu>,
}

impl Device {
    pub fn counter(&self, metric: Metric) -> Option<u64> {
        self.counters.iter().find(|(each, _)| *each == metric).map(|(_, value)| *value)
    }

    /// None if none has the counter, or if one that should cannot be read.
    pub fn sum<'a>(devices: impl IntoIterator<Item = &'a Self>, metric: Metric) -> Option<u64> {
        let mut sum = None::<u64>;
        for device in devices.into_iter().filter(|device| !device.overlaps) {
            match device.counter(metric) {
                Some(value) => sum = Some(sum.unwrap_or(0).saturating_add(value)),
                None if device.problem.is_some() => return None,
                None => {}
            }
        }
        sum
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Vendor {
    #[default]
    #[n(0)] Nvidia,
    #[n(1)] Amd,
    #[n(2)] Intel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[rustfmt::skip]
pub enum Partition {
    #[default]
    #[n(0)] Whole,
    /// By MIG. Jobs get its instances.
    #[n(1)] Divided,
    #[n(2)] Instance,
}

/// Busy shares are of the time since the reading before, or of the driver's last period, from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Gpu {
    #[n(0)] pub vendor: Vendor,
    /// Its place among the vendor's, as `CUDA_VISIBLE_DEVICES` and its like count.
    #[n(1)] pub index: u32,
    /// Such as `/dev/nvidia0`. The number need not be the index.
    #[n(2)] pub file: Option<String>,
    #[n(3)] pub partition: Partition,
    #[n(4)] pub memory: Option<Bytes>,
    #[n(5)] pub memory_used: Option<Bytes>,
    #[n(6)] pub busy: Option<f64>,
    #[n(7)] pub clients: Vec<GpuClient>,
}

/// A process on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct GpuClient {
    #[n(0)] pub pid: u32,
    #[n(1)] pub memory: Option<Bytes>,
    #[n(2)] pub busy: Option<f64>,
}

/// One kind of hardware on a node, as an administrator is told of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    pub hardware: Hardware,
    pub presence: Presence,
    /// Zero if it is read only as steps start and end.
    pub interval: crate::Seconds,
    pub devices: Vec<Device>,
    /// With the whole of it, where it is not with one device.
    pub problem: Option<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Off,
    Absent,
    /// The settings say that it should be there.
    Missing,
    Present,
}

impl Survey {
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problem.iter().chain(self.devices.iter().filter_map(|device| device.problem.as_ref()))
    }
}
