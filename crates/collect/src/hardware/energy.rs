//! Energy meters: a Cray's for the whole node, and RAPL's for processors and memory.

use sledger_model::{Counting, Device, Metric, WHOLE_NODE};

use super::{Place, counter, entries, line, number, unreadable};
use crate::Root;

const CRAY: &str = "Cray";

/// Where a Cray's meters are, RAPL would count a part of the same energy again.
pub(super) fn meters(root: &Root) -> Vec<Place> {
    let cray = |(file, path): (String, _)| {
        let name = if file == "energy" { WHOLE_NODE } else { file.strip_suffix("_energy")? };
        Some(Place { name: name.to_owned(), description: CRAY.to_owned(), path })
    };
    // `intel-rapl-mmio` repeats the first package. AMD's zones also go by Intel's name.
    let rapl = |(name, folder): (String, std::path::PathBuf)| {
        let description = name.starts_with("intel-rapl:").then(|| line(folder.join("name")))??;
        Some(Place { name, description, path: folder.join("energy_uj") })
    };
    let meters: Vec<_> = entries(root.0.join("sys/cray/pm_counters")).into_iter().filter_map(cray).collect();
    if meters.is_empty() {
        entries(root.0.join("sys/class/powercap")).into_iter().filter_map(rapl).collect()
    } else {
        meters
    }
}

pub(super) fn read(meter: &Place) -> Device {
    let mut device = meter.device();
    let is_cray = meter.description == CRAY;
    if is_cray {
        device.overlaps = meter.name != WHOLE_NODE;
    } else {
        device.overlaps = !meter.description.starts_with("package") && meter.description != "dram";
        let range = number(meter.path.with_file_name("max_energy_range_uj"));
        device.counting = range.map_or(Counting::Running, Counting::WrapsAt);
    }
    let microjoules = |value: u64| (Metric::Microjoules, value.saturating_mul(if is_cray { 1_000_000 } else { 1 }));
    match counter(&meter.path) {
        Ok(value) => device.counters.extend(value.map(microjoules)),
        Err(error) => {
            let cure = "run sledger as root, or let a trusted group read it: fine readings can leak secrets";
            device.problem = Some(unreadable(&meter.path, &error, cure));
        }
    }
    device
}
