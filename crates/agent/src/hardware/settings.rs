//! One file for a whole cluster says what each node reads, and how often.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use sledger_collect::Root;
use sledger_collect::hardware::{Choice, Reader};
use sledger_model::{Hardware, Seconds, Text, hostlist};

const DEFAULT_FILE: &str = "etc/sledger/sledger.toml";

#[derive(Debug, thiserror::Error)]
#[error("cannot use the settings in {}: {cause}", .file.display())]
pub struct BadSettings {
    file: PathBuf,
    cause: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Auto,
    /// As `Auto`, but its absence is a fault.
    On,
    Off,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    mode: Option<Mode>,
    interval: Option<u32>,
    devices: Option<Vec<String>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct SourceName(Hardware);

impl TryFrom<String> for SourceName {
    type Error = String;
    fn try_from(name: String) -> Result<Self, String> {
        let known = Hardware::ALL.into_iter().find(|hardware| hardware.name() == name);
        known.map(Self).ok_or_else(|| format!("{name:?} is none of {}", Hardware::ALL.map(Hardware::name).join(", ")))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct HostList(String);

impl TryFrom<String> for HostList {
    type Error = String;
    fn try_from(list: String) -> Result<Self, String> {
        let list: String = list.split_whitespace().collect::<Vec<_>>().join(",");
        let is_closed = list.matches('[').count() == list.matches(']').count();
        if is_closed && hostlist::count(&list) > Some(0) {
            Ok(Self(list))
        } else {
            Err(format!("{list:?} is not a host list"))
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exception {
    names: HostList,
    sources: BTreeMap<SourceName, Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    sources: BTreeMap<SourceName, Rule>,
    nodes: Vec<Exception>,
    // Each of these is read by the commands that it concerns.
    client: IgnoredAny,
    agent: IgnoredAny,
    server: IgnoredAny,
}

/// A file that is not named need not exist.
pub fn read_settings<T: Default + DeserializeOwned>(root: &Root, named: Option<&Path>) -> Result<T, BadSettings> {
    let path = named.map_or_else(|| root.0.join(DEFAULT_FILE), Path::to_owned);
    let bad = |cause: String| BadSettings { file: path.clone(), cause };
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => return Ok(T::default()),
        read => read.map_err(|error| bad(error.to_string()))?,
    };
    toml::from_str(&text).map_err(|error| {
        let line = error.span().map(|span| format!("line {}: ", text[..span.start].matches('\n').count() + 1));
        bad(line.unwrap_or_default() + error.message())
    })
}

/// Where this node's hardware is, and the settings as they apply to this node.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub root: Root,
    rules: [Rule; Hardware::ALL.len()],
}

impl Setup {
    pub fn with_defaults(root: Root) -> Self {
        Self { root, ..Self::default() }
    }

    pub fn load(root: Root, named: Option<&Path>) -> Result<Self, BadSettings> {
        let file: File = read_settings(&root, named)?;
        let mut setup = Self::with_defaults(root);
        if file.sources.is_empty() && file.nodes.is_empty() {
            return Ok(setup);
        }
        let host = setup.host_name();
        let exceptions = file.nodes.into_iter().filter(|each| hostlist::position(&each.names.0, &host).is_some());
        for (SourceName(hardware), later) in file.sources.into_iter().chain(exceptions.flat_map(|each| each.sources)) {
            let rule = &mut setup.rules[hardware as usize];
            *rule = Rule {
                mode: later.mode.or(rule.mode),
                interval: later.interval.or(rule.interval),
                devices: later.devices.or(rule.devices.take()),
            };
        }
        Ok(setup)
    }

    pub fn host_name(&self) -> String {
        self.root.host_name().unwrap_or_else(crate::host_name)
    }

    pub(super) fn mode(&self, hardware: Hardware) -> Mode {
        self.rules[hardware as usize].mode.unwrap_or_default()
    }

    /// Counters need reading only often enough to catch wraps and resets.
    pub(super) fn interval(&self, hardware: Hardware) -> Seconds {
        let default = if hardware == Hardware::Gpu { 5 } else { 30 };
        Seconds(self.rules[hardware as usize].interval.unwrap_or(default).into())
    }

    pub(super) fn reader(&self, hardware: Hardware, job: Option<Text>) -> Reader {
        let devices = self.rules[hardware as usize].devices.clone().unwrap_or_default();
        Reader::new(hardware, self.root.clone(), Choice { devices, insist: self.mode(hardware) == Mode::On, job })
    }
}
