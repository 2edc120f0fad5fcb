//! AMD's and Intel's GPUs, through sysfs.

use std::path::{Path, PathBuf};

use sledger_model::{Bytes, Device, Gpu, GpuClient, Metric, Vendor};

use super::{Place, entries, fdinfo, line, number};
use crate::{Root, numbers, read as read_text};

const AMD: &str = "amdgpu";

/// Named by their PCI addresses, and in that order. The description is the driver.
pub(super) fn cards(root: &Root) -> Vec<Place> {
    let card = |(name, folder): (String, PathBuf)| {
        name.strip_prefix("card")?.parse::<u32>().ok()?;
        let path = folder.join("device");
        let facts = read_text(path.join("uevent"))?;
        let fact = |key| facts.lines().find_map(|line| line.strip_prefix(key)).map(str::to_owned);
        let description = fact("DRIVER=").filter(|driver| [AMD, "i915", "xe"].contains(&driver.as_str()))?;
        Some(Place { name: fact("PCI_SLOT_NAME=")?, description, path })
    };
    let mut cards: Vec<_> = entries(root.0.join("sys/class/drm")).into_iter().filter_map(card).collect();
    cards.sort_by(|one, other| one.name.cmp(&other.name));
    cards
}

pub(super) fn read(root: &Root, cards: &[Place], known: &mut fdinfo::Clients, pids: &[u32]) -> Vec<Device> {
    if cards.is_empty() {
        return Vec::new();
    }
    let (drawing, computing) = (known.read(root, pids), rocm_clients(root));
    let vendor = |card: &Place| if card.description == AMD { Vendor::Amd } else { Vendor::Intel };
    let read_card = |(place, card): (usize, &Place)| {
        let on_it = |(address, client): &(String, GpuClient)| (*address == card.name).then_some(*client);
        let mut clients: Vec<_> = computing.iter().filter_map(on_it).collect();
        // ROCm's work does not pass through the engines that fdinfo times.
        let others: Vec<_> =
            drawing.iter().filter_map(on_it).filter(|each| clients.iter().all(|known| known.pid != each.pid)).collect();
        clients.extend(others);
        let render_node = entries(card.path.join("drm")).into_iter().find(|(name, _)| name.starts_with("renderD"));
        let gpu = Gpu {
            vendor: vendor(card),
            index: cards[..place].iter().filter(|earlier| vendor(earlier) == vendor(card)).count() as u32,
            file: render_node.map(|(name, _)| format!("/dev/dri/{name}")),
            memory: number(card.path.join("mem_info_vram_total")).map(Bytes),
            memory_used: number(card.path.join("mem_info_vram_used")).map(Bytes),
            busy: number(card.path.join("gpu_busy_percent")).map(|percent| percent as f64 / 100.0),
            clients,
            ..Gpu::default()
        };
        let energy =
            entries(card.path.join("hwmon")).iter().find_map(|(_, monitor)| number(monitor.join("energy1_input")));
        Device {
            description: model(&card.path, gpu.vendor).into(),
            counters: energy.map(|energy| (Metric::Microjoules, energy)).into_iter().collect(),
            gpu: Some(gpu),
            ..card.device()
        }
    };
    cards.iter().enumerate().map(read_card).collect()
}

fn model(device: &Path, vendor: Vendor) -> String {
    let by_id = || {
        format!(
            "{} {}",
            if vendor == Vendor::Amd { "AMD" } else { "Intel" },
            line(device.join("device")).unwrap_or_default()
        )
    };
    line(device.join("product_name")).unwrap_or_else(by_id)
}

/// Every user's ROCm processes, each with the address of a GPU on which it has memory.
fn rocm_clients(root: &Root) -> Vec<(String, GpuClient)> {
    let home = root.0.join("sys/class/kfd/kfd");
    let gpu = |(_, node): (String, PathBuf)| {
        let [domain, location] = numbers(&read_text(node.join("properties"))?, ["domain", "location_id"]);
        let (bus, slot, function) = (location? >> 8, location? >> 3 & 31, location? & 7);
        Some((number(node.join("gpu_id"))?, format!("{:04x}:{bus:02x}:{slot:02x}.{function}", domain.unwrap_or(0))))
    };
    let processes = entries(home.join("proc"));
    let nodes = if processes.is_empty() { Vec::new() } else { entries(home.join("topology/nodes")) };
    let mut clients = Vec::new();
    for (id, address) in nodes.into_iter().filter_map(gpu) {
        let client = |(pid, folder): &(String, PathBuf)| {
            let memory = number(folder.join(format!("vram_{id}"))).filter(|bytes| *bytes > 0)?;
            Some((address.clone(), GpuClient { pid: pid.parse().ok()?, memory: Some(Bytes(memory)), busy: None }))
        };
        clients.extend(processes.iter().filter_map(client));
    }
    clients
}
