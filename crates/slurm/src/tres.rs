//! Trackable resources: `cpu=4,mem=8G,node=1`.

use sledger_model::{
    Direction, Fact, Joules, Mebibytes, Micros, Resource, Resources, SiteRecord, Statistic, Step, Text, hostlist,
};

use smallvec::SmallVec;

use crate::size::{self, Scaling, Unit};
use crate::{Invalid, digits, duration, write_number};

/// The resources that every site has, from id 1 up.
pub const BUILT_IN: [&str; 8] = ["cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"];

/// A site's resources, in the order of their ids.
pub struct Ids(Vec<(u32, Text)>);

impl Ids {
    pub fn new(site: &[SiteRecord]) -> Self {
        let own = site.iter().filter(|record| !record.deleted).filter_map(|record| match &record.fact {
            Fact::Resource { id, name } if *id as usize > BUILT_IN.len() => Some((*id, name.clone())),
            _ => None,
        });
        let mut all: Vec<_> = (1..).zip(BUILT_IN.map(Text::from)).chain(own).collect();
        all.sort();
        Self(all)
    }

    pub fn id(&self, name: &str) -> Option<u32> {
        self.0.iter().find(|(_, known)| &**known == name).map(|(id, _)| *id)
    }

    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().map(|(_, name)| name)
    }
}

pub fn resource(name: &str) -> Resource {
    match name {
        "cpu" => Resource::Cpu,
        "mem" => Resource::Memory,
        "energy" => Resource::Energy,
        "fs/disk" => Resource::Disk,
        "vmem" => Resource::VirtualMemory,
        "pages" => Resource::Pages,
        other => Resource::Other(other.into()),
    }
}

pub fn name(resource: &Resource) -> &str {
    match resource {
        Resource::Cpu => "cpu",
        Resource::Memory => "mem",
        Resource::Energy => "energy",
        Resource::Disk => "fs/disk",
        Resource::VirtualMemory => "vmem",
        Resource::Pages => "pages",
        Resource::Other(name) => name,
    }
}

/// Sizes are in MiB.
pub fn set(resources: &mut Resources, name: &str, count: u64) {
    match name {
        "cpu" => resources.cpus = count.try_into().ok(),
        "mem" => resources.memory = Some(Mebibytes(count)),
        "node" => resources.nodes = count.try_into().ok(),
        "billing" => resources.billing = Some(count),
        "energy" => resources.energy = Some(Joules(count)),
        other => resources.other.push((other.into(), count)),
    }
}

fn is_size(name: &str) -> bool {
    name == "mem" || name == "gres/gpumem" || name.starts_with("bb/")
}

/// Each `name=count` of a list as sacct prints it, but for a last one that was cut to fit its column.
pub fn pairs(text: &str) -> impl Iterator<Item = Result<(&str, &str), Invalid>> {
    let whole = text.strip_suffix('+').map_or(text, |cut| cut.rsplit_once(',').map_or("", |(whole, _)| whole));
    let pair = move |pair: &'_ str| Invalid::new(pair, "a resource and its count, such as cpu=4");
    whole
        .split(',')
        .filter(|item| !item.is_empty())
        .map(move |item| item.trim().split_once('=').ok_or_else(|| pair(item)))
}

/// What `write` gives.
pub fn parse(text: &str) -> Result<Resources, Invalid> {
    let mut resources = Resources::default();
    for pair in pairs(text) {
        let (name, count) = pair?;
        if count != "NONE" {
            let count = if is_size(name) { size::parse_memory(count)?.0 } else { size::parse(count, Unit::One, 1024)? };
            if count < crate::codes::NO_VALUE_64 {
                set(&mut resources, name, count);
            }
        }
    }
    Ok(resources)
}

/// A figure of `write_usage`, in the resource's unit.
pub fn parse_figure(resource: &Resource, text: &str) -> Result<u64, Invalid> {
    match resource {
        Resource::Cpu => duration::parse_cpu(text).map(Micros::millis),
        _ => size::parse(text, Unit::One, 1024),
    }
}

/// The GRES columns of releases before 20.11. Some wrote the hash of the name `gpu` in its place.
pub fn parse_untracked(text: &str) -> Option<Box<Resources>> {
    let other = parse_generic(&text.replace("7696487", "gpu"))
        .ok()
        .filter(|counts| counts.iter().any(|(_, count)| *count > 0))?;
    Some(Box::new(Resources { other, ..Resources::default() }))
}

fn write_list<'a>(
    out: &mut String,
    entries: impl Iterator<Item = (&'a str, u64)>,
    mut write_count: impl FnMut(&mut String, &str, u64),
) {
    let mut entries: SmallVec<[_; 12]> = entries.collect();
    // As Slurm sorts the finished `name=count`: `gres/gpu:a100` comes before `gres/gpu`. The first letters mostly decide.
    entries.sort_unstable_by(|(one, _), (other, _)| {
        let whole = || one.bytes().chain([b'=']).cmp(other.bytes().chain([b'=']));
        one.as_bytes().first().cmp(&other.as_bytes().first()).then_with(whole)
    });
    for (index, (name, count)) in entries.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        out.push_str(name);
        out.push('=');
        write_count(out, name, *count);
    }
}

pub fn counts(resources: &Resources) -> impl Iterator<Item = (&str, u64)> {
    let built_in = [
        ("billing", resources.billing),
        ("cpu", resources.cpus.map(u64::from)),
        ("energy", resources.energy.map(|energy| energy.0)),
        ("mem", resources.memory.map(|memory| memory.0)),
        ("node", resources.nodes.map(u64::from)),
    ];
    let other = resources.other.iter().map(|(name, count)| (&**name, *count));
    built_in.into_iter().filter_map(|(name, count)| Some((name, count?))).chain(other)
}

pub fn count(resources: &Resources, name: &str) -> Option<u64> {
    counts(resources).find(|(known, _)| *known == name).map(|(_, count)| count)
}

pub fn write(out: &mut String, resources: &Resources, scaling: Scaling) {
    write_list(out, counts(resources), |out, name, count| {
        if is_size(name) {
            size::write_binary(out, count as f64, Unit::Mega, scaling)
        } else {
            write_number(out, count)
        }
    });
}

/// One of the `TRESUsage` fields.
pub fn write_usage(out: &mut String, step: &Step, direction: Direction, statistic: Statistic, scaling: Scaling) {
    let spreads = step.statistics.0.iter().filter(|spread| spread.direction == direction);
    let entries = spreads.filter_map(|spread| Some((name(&spread.resource), spread.get(statistic)?)));
    write_list(out, entries, |out, name, count| match (statistic, name) {
        (Statistic::MaxNode | Statistic::MinNode, _) => {
            hostlist::write_nth(out, &step.nodes, count).unwrap_or_else(|| out.push_str("(null)"));
        }
        (Statistic::MaxTask | Statistic::MinTask, _) | (_, "gres/gpuutil") => write_number(out, count),
        (_, "cpu") => duration::write(out, Micros::from_millis(count).whole_seconds()),
        _ => size::write_binary(out, count as f64, Unit::One, scaling),
    });
}

/// The value of `--gres`: `gpu`, `gpu:2`, `gpu:a100:2`, or several of them. A typed resource also counts untyped.
pub fn parse_generic(text: &str) -> Result<Vec<(Text, u64)>, Invalid> {
    let mut counts: Vec<(Text, u64)> = Vec::new();
    for item in text.split(',').filter(|item| !item.eq_ignore_ascii_case("none")) {
        let item = item.trim_start_matches("gres/").trim_start_matches("gres:");
        let counted = item.rsplit_once(':').and_then(|(name, count)| {
            digits::<u64>(count.trim_end_matches(char::is_alphabetic))?;
            Some((name, size::parse(count, Unit::One, 1024).ok()?))
        });
        let (name, count) = counted.unwrap_or((item, 1));
        let is_word = |part: &str| part.starts_with(char::is_alphanumeric) && !part.contains(['=', ' ']);
        if !name.split(':').all(is_word) || name.matches(':').count() > 1 {
            return Err(Invalid::new(text, "a generic resource such as gpu:2 or gpu:a100:2"));
        }
        for name in name.split_once(':').map(|(untyped, _)| untyped).into_iter().chain([name]) {
            let name = Text::from(format!("gres/{name}"));
            match counts.iter_mut().find(|(known, _)| *known == name) {
                Some((_, sum)) => *sum = sum.saturating_add(count),
                None => counts.push((name, count)),
            }
        }
    }
    Ok(counts)
}
