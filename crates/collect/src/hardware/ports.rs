//! The ports of RDMA fabrics, and plain network interfaces.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use sledger_model::{Device, Metric, Problem};

use super::{Choice, Place, counter, entries, line, number, unreadable};
use crate::Root;

/// A pair of counters for what was received and sent.
struct Layout {
    folder: &'static str,
    files: [&'static str; 2],
    bytes_each: u64,
    /// Without extended counters, an adapter stops counting here.
    sticks_at: Option<u64>,
}

const fn in_bytes(folder: &'static str, files: [&'static str; 2]) -> Layout {
    Layout { folder, files, bytes_each: 1, sticks_at: None }
}

/// The first that a port has is used. Where it has two, they count the same traffic.
const OF_PORTS: [Layout; 5] = [
    Layout { bytes_each: 4, ..in_bytes("counters_ext", ["port_rcv_data_64", "port_xmit_data_64"]) },
    Layout {
        bytes_each: 4,
        sticks_at: Some(u32::MAX as u64),
        ..in_bytes("counters", ["port_rcv_data", "port_xmit_data"])
    },
    in_bytes("hw_counters", ["rx_bytes", "tx_bytes"]),
    in_bytes("../../hw_counters", ["rx_bytes", "tx_bytes"]),
    in_bytes("device/telemetry", ["hni_sts_rx_ok_octets", "hni_sts_tx_ok_octets"]),
];

/// In an interface's `type`. Its traffic is in its port's counters.
const IP_OVER_INFINIBAND: u64 = 32;

pub(super) fn of_fabrics(root: &Root) -> Vec<Place> {
    let mut places = Vec::new();
    for (adapter, folder) in entries(root.0.join("sys/class/infiniband")) {
        let description = match adapter.split('_').next() {
            Some("hfi1") => "Omni-Path",
            Some("efa") => "EFA",
            _ => "",
        };
        let port = |(port, path)| Place { name: format!("{adapter}/{port}"), description: description.into(), path };
        places.extend(entries(folder.join("ports")).into_iter().map(port));
    }
    let slingshot = entries(root.0.join("sys/class/cxi")).into_iter();
    places.extend(slingshot.map(|(name, path)| Place { name, description: "Slingshot".into(), path }));
    places
}

/// Bridges, bonds and tunnels repeat the traffic of real interfaces, so they count only if they are named.
pub(super) fn interfaces(root: &Root, choice: &Choice) -> Vec<Place> {
    let is_real = |path: &Path| path.join("device").exists() && number(path.join("type")) != Some(IP_OVER_INFINIBAND);
    let found = entries(root.0.join("sys/class/net")).into_iter();
    let wanted = found.filter(|(name, path)| choice.names(name) || is_real(path));
    wanted.map(|(name, path)| Place { name, description: String::new(), path }).collect()
}

pub(super) fn read_interface(interface: &Place) -> Device {
    read(interface, &[in_bytes("statistics", ["rx_bytes", "tx_bytes"])])
}

pub(super) fn read_port(port: &Place) -> Device {
    let mut device = read(port, &OF_PORTS);
    let is_ethernet = || line(port.path.join("link_layer")).is_some_and(|layer| layer == "Ethernet");
    let kind = device.description.known().unwrap_or_else(|| if is_ethernet() { "RoCE" } else { "InfiniBand" });
    let state = line(port.path.join("state")).and_then(|state| Some(format!(", {}", state.split_once(": ")?.1)));
    device.description = format!("{kind}{}", state.unwrap_or_default()).into();
    device
}

fn read(place: &Place, layouts: &[Layout]) -> Device {
    let mut device = place.device();
    for layout in layouts {
        let folder: PathBuf = place.path.join(layout.folder);
        for (metric, file) in [Metric::ReceivedBytes, Metric::SentBytes].into_iter().zip(layout.files) {
            let path = folder.join(file);
            match counter(&path) {
                Ok(Some(value)) if Some(value) == layout.sticks_at => {
                    let cause = format_args!("the 32-bit counters of {} are full", place.name);
                    device.problem = Some(Problem::new(cause, "perfquery -R empties them; newer firmware has 64 bits"));
                }
                Ok(value) => {
                    device.counters.extend(value.map(|value| (metric, value.saturating_mul(layout.bytes_each))))
                }
                // Each is some driver's way to say that it does not count this.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::NotFound | ErrorKind::InvalidInput | ErrorKind::Unsupported
                    ) => {}
                Err(error) => {
                    device.problem = Some(unreadable(&path, &error, "make it readable, or run sledger as root"))
                }
            }
        }
        if !device.counters.is_empty() || device.problem.is_some() {
            device.path = folder.display().to_string();
            break;
        }
    }
    device
}
