//! NVIDIA's GPUs, through the NVML library of their driver.

use std::collections::{BTreeMap, HashMap};

use nvml_wrapper::Nvml;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use sledger_model::{Bytes, Device, Gpu, GpuClient, Metric, Partition, Problem, Vendor};

use crate::Root;

const LIBRARY: &str = "libnvidia-ml.so.1";

/// A container may have either without the other.
pub(super) fn has_driver(root: &Root) -> bool {
    ["dev/nvidiactl", "proc/driver/nvidia/gpus"].iter().any(|sign| root.0.join(sign).exists())
}

#[derive(Default)]
pub(super) struct Driver {
    library: Option<Nvml>,
    /// By the GPU's index: the driver's time for the newest of its samples that was read.
    newest_samples: HashMap<u32, u64>,
}

fn failed(name: &str, error: &NvmlError) -> Device {
    let cure = match error {
        NvmlError::LibloadingError(_) => "install the driver's NVML library where the loader finds it",
        NvmlError::FailedToLoadSymbol(_) => "sledger needs driver 510 or later",
        _ => "see what nvidia-smi says",
    };
    let problem = Some(Problem::new(format_args!("NVML, for {name}: {error}"), cure));
    Device { name: name.into(), path: LIBRARY.to_owned(), problem, ..Device::default() }
}

impl Driver {
    pub fn read(&mut self) -> Vec<Device> {
        let counted =
            self.library.take().map_or_else(Nvml::init, Ok).and_then(|library| Ok((library.device_count()?, library)));
        let (count, library) = match counted {
            Ok(counted) => counted,
            Err(error) => return vec![failed("NVIDIA's GPUs", &error)],
        };
        let mut devices = Vec::new();
        for index in 0..count {
            let newest_sample = self.newest_samples.entry(index).or_default();
            match library.device_by_index(index).and_then(|gpu| with_instances(&gpu, index, newest_sample)) {
                Ok(found) => devices.extend(found),
                // A cgroup keeps it for other jobs.
                Err(NvmlError::NoPermission) => {}
                Err(error) => devices.push(failed(&format!("GPU {index}"), &error)),
            }
        }
        self.library = Some(library);
        devices
    }
}

fn with_instances(gpu: &nvml_wrapper::Device, index: u32, newest_sample: &mut u64) -> Result<Vec<Device>, NvmlError> {
    let is_divided = gpu.mig_mode().is_ok_and(|mode| mode.current == 1);
    let mut whole = describe(gpu, index, if is_divided { Partition::Divided } else { Partition::Whole })?;
    whole.counters.extend(
        gpu.total_energy_consumption().map(|millijoules| (Metric::Microjoules, millijoules.saturating_mul(1000))),
    );
    let figures = whole.gpu.get_or_insert_default();
    figures.file = gpu.minor_number().ok().map(|minor| format!("/dev/nvidia{minor}"));
    if is_divided {
        // Their indexes can have gaps.
        let instances = (0..gpu.mig_device_count()?).filter_map(|place| gpu.mig_device_by_index(place).ok());
        return [Ok(whole)]
            .into_iter()
            .chain(instances.map(|each| describe(&each, index, Partition::Instance)))
            .collect();
    }
    figures.busy = gpu.utilization_rates().ok().map(|rates| f64::from(rates.gpu) / 100.0);
    match &mut figures.clients[..] {
        [] => {}
        [only] => only.busy = figures.busy,
        several => share_out(gpu, several, newest_sample),
    }
    Ok(vec![whole])
}

fn describe(gpu: &nvml_wrapper::Device, index: u32, partition: Partition) -> Result<Device, NvmlError> {
    let mut clients = BTreeMap::new();
    if partition != Partition::Divided {
        // One that both computes and draws is in both lists, with the same memory.
        for process in
            gpu.running_compute_processes()?.into_iter().chain(gpu.running_graphics_processes().unwrap_or_default())
        {
            let memory =
                if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory { Some(Bytes(bytes)) } else { None };
            clients.insert(process.pid, GpuClient { pid: process.pid, memory, busy: None });
        }
    }
    let (memory, memory_used) = gpu.memory_info().ok().map(|memory| (Bytes(memory.total), Bytes(memory.used))).unzip();
    let clients = clients.into_values().collect();
    Ok(Device {
        name: gpu.uuid()?.into(),
        description: gpu.name().unwrap_or_default().into(),
        path: LIBRARY.to_owned(),
        gpu: Some(Gpu { vendor: Vendor::Nvidia, index, partition, memory, memory_used, clients, ..Gpu::default() }),
        ..Device::default()
    })
}

/// The driver leaves out the processes that were idle, and finds nothing if all were.
fn share_out(gpu: &nvml_wrapper::Device, clients: &mut [GpuClient], newest_sample: &mut u64) {
    let samples = match gpu.process_utilization_stats(*newest_sample) {
        Ok(samples) => samples,
        Err(NvmlError::NotFound) => Vec::new(),
        Err(_) => return,
    };
    *newest_sample = samples.iter().map(|sample| sample.timestamp).fold(*newest_sample, u64::max);
    for client in clients {
        let own = samples.iter().filter(|sample| sample.pid == client.pid);
        let (sum, count) = own.fold((0.0, 0u32), |(sum, count), sample| (sum + f64::from(sample.sm_util), count + 1));
        client.busy = Some(sum / f64::from(count.max(1)) / 100.0);
    }
}
