//! This machine's processors and memory.

use std::collections::HashSet;

use sledger_model::{Bytes, Node};

use crate::{Root, numbers, read};

impl Root {
    /// Without the domain.
    pub fn host_name(&self) -> Option<String> {
        Some(read(self.0.join("proc/sys/kernel/hostname"))?.trim().split('.').next()?.to_owned())
    }

    /// Without its name and its GPUs.
    pub fn machine(&self) -> Node {
        let text = read(self.0.join("proc/cpuinfo")).unwrap_or_default();
        let place = |block: &str| {
            let number = field(block, "processor")?.parse::<u32>().ok()?;
            // Only x86 says this in cpuinfo.
            let id = |key, file| {
                let in_sysfs = || read(self.0.join(format!("sys/devices/system/cpu/cpu{number}/topology/{file}")));
                field(block, key).map(str::to_owned).or_else(in_sysfs)
            };
            Some(id("physical id", "physical_package_id").zip(id("core id", "thread_siblings_list")))
        };
        let cpus: Vec<_> = text.split("\n\n").filter_map(place).collect();
        let cores = cpus.iter().map(Option::as_ref).collect::<Option<HashSet<_>>>();
        let sockets = cores.as_ref().map(|cores| cores.iter().map(|(socket, _)| socket).collect::<HashSet<_>>());
        let count = |count: usize| u32::try_from(count).ok().filter(|count| *count > 0);
        let memory = read(self.0.join("proc/meminfo")).and_then(|text| numbers(&text, ["MemTotal"])[0]);
        Node {
            processor: field(&text, "model name").unwrap_or_default().into(),
            sockets: sockets.and_then(|sockets| count(sockets.len())),
            cores: cores.as_ref().and_then(|cores| count(cores.len())),
            cpus: count(cpus.len()),
            memory: memory.map(Bytes::from_kib),
            ..Node::default()
        }
    }
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}
