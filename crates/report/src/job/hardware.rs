//! What a job used of Lustre, fabrics, GPUs and energy.

use serde_json::{Value, json};
use sledger_model::{Basis, GpuLoad, Hardware, HardwareUse, HeldGpu, Measurement, Metric, Micros};

use crate::{human, metric};

const MOST_GPUS: usize = 8;
const COUNTED: [(Hardware, &str); 4] = [
    (Hardware::Lustre, "Lustre"),
    (Hardware::LustreJobs, "Lustre server"),
    (Hardware::Fabric, "Fabric"),
    (Hardware::Network, "Network"),
];

/// `37.0% busy with 1.2 GiB`, or `idle`
fn gpu_load(load: GpuLoad, available: Micros) -> String {
    if load == GpuLoad::IDLE {
        return "idle".to_owned();
    }
    let busy = load
        .busy
        .and_then(|busy| busy.share_of(available))
        .map(|share| format!("{} busy", human::percent(share.min(1.0))));
    let parts: Vec<_> = busy.into_iter().chain(load.peak_memory.map(human::bytes)).collect();
    if parts.is_empty() { human::NOT_MEASURED.to_owned() } else { parts.join(" with ") }
}

pub fn all_gpus(Measurement { hardware: used, elapsed, .. }: &Measurement) -> Option<String> {
    let load = gpu_load(used.gpu_load?, elapsed.times(used.gpus.len() as u64));
    Some(load + caveats(used.gpu_load_basis() == Basis::NodeWide, used.has_gaps(Hardware::Gpu)))
}

fn caveats(is_node_wide: bool, has_gaps: bool) -> &'static str {
    match (is_node_wide, has_gaps) {
        (true, true) => " (node-wide, with gaps)",
        (true, false) => " (node-wide)",
        (false, true) => " (with gaps)",
        (false, false) => "",
    }
}

pub fn energy(used: &HardwareUse) -> Option<String> {
    let energy = used.energy()?;
    let whose = if used.basis(Hardware::Energy).is_none() { " in its GPUs" } else { "" };
    let has_gaps =
        [Hardware::Energy, Hardware::Gpu].into_iter().any(|part| used.has_gaps(part) && used.basis(part).is_some());
    Some(format!("{} J{whose}{}", energy.value.0, caveats(energy.basis == Basis::NodeWide, has_gaps)))
}

/// A label and a text for each.
pub fn rows(used: &HardwareUse, elapsed: Micros) -> Vec<[String; 2]> {
    let counted = COUNTED.iter().filter_map(|&(hardware, label)| {
        let figures = metric::phrases(hardware, |metric| used.amount(hardware, metric)).join(", ");
        let text =
            used.basis(hardware).map(|basis| figures + caveats(basis == Basis::NodeWide, used.has_gaps(hardware)));
        Some([label.to_owned(), text.or_else(|| used.has_gaps(hardware).then(|| human::NOT_MEASURED.to_owned()))?])
    });
    let gpus = used.gpus.iter().take(MOST_GPUS).enumerate().map(|(number, gpu)| {
        let caveats = caveats(gpu.load_is_shared, used.has_gaps(Hardware::Gpu));
        [
            format!("GPU {number}"),
            format!("{}: {}{caveats}", human::clipped(&gpu.model, 32), gpu_load(gpu.load, elapsed)),
        ]
    });
    counted.chain(gpus).collect()
}

fn counters(used: &HardwareUse, hardware: Hardware) -> Value {
    let has_gaps = used.has_gaps(hardware);
    let mut names: Vec<_> = used.of(hardware).map(|increase| &*increase.device).collect();
    names.dedup();
    if names.is_empty() && !has_gaps {
        return Value::Null;
    }
    let device = |name: &&str| {
        metric::object([
            json!({ "name": name }),
            metric::json(hardware, |metric| used.amount_on(hardware, name, metric)),
        ])
    };
    let detail = json!({
        "basis": used.basis(hardware).map(Basis::name),
        "has_gaps": has_gaps,
        "devices": names.iter().map(device).collect::<Value>(),
    });
    metric::object([metric::json(hardware, |metric| used.amount(hardware, metric)), detail])
}

fn gpus(used: &HardwareUse, elapsed: Micros) -> Option<Value> {
    let figures = |load: GpuLoad, available: Micros| {
        json!({
            "utilization": load.busy.and_then(|busy| busy.share_of(available)).map(|share| share.min(1.0)),
            "busy_seconds": load.busy.map(Micros::as_seconds),
            "peak_memory_bytes": load.peak_memory.map(|memory| memory.0),
        })
    };
    let device = |gpu: &HeldGpu| {
        let identity = json!({ "name": &*gpu.name, "model": gpu.model.known(), "shared": gpu.had_others });
        let energy = metric::json(Hardware::Gpu, |_| used.amount_on(Hardware::Gpu, &gpu.name, Metric::Microjoules));
        metric::object([identity, figures(gpu.load, elapsed), energy])
    };
    let detail = json!({
        "basis": used.gpu_load_basis().name(),
        "has_gaps": used.has_gaps(Hardware::Gpu),
        "devices": used.gpus.iter().map(device).collect::<Value>(),
    });
    let energy = metric::json(Hardware::Gpu, |metric| used.amount(Hardware::Gpu, metric));
    Some(metric::object([figures(used.gpu_load?, elapsed.times(used.gpus.len() as u64)), energy, detail]))
}

/// A key for each kind of hardware, which is null if the node had none or sledger did not measure the job.
pub fn json(measured: Option<(&HardwareUse, Micros)>) -> Value {
    let of = |hardware| {
        let (used, elapsed) = measured?;
        if hardware == Hardware::Gpu { gpus(used, elapsed) } else { Some(counters(used, hardware)) }
    };
    Hardware::ALL.into_iter().map(|hardware| (hardware.name(), of(hardware))).collect()
}
