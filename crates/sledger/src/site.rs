//! What the drop-in commands take from their surroundings: the clusters, Slurm's version, the time and its format.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use sledger_agent::run::CLUSTER as OWN_CLUSTER;
use sledger_model::{Fact, Release, Text, is_named};
use sledger_report::View;
use sledger_slurm::moment::{Clock, TimeFormat};
use sledger_slurm::version::Version;

use crate::store::Store;

/// The second is where a configless slurmd keeps it.
const SLURM_CONF: [&str; 2] = ["/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"];

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// By its slurm.conf.
pub fn cluster_of_this_machine() -> Option<String> {
    let mut files = variable("SLURM_CONF").into_iter().chain(SLURM_CONF.map(str::to_owned));
    let conf = files.find_map(|file| std::fs::read_to_string(file).ok())?;
    let settings = conf.lines().filter_map(|line| line.split('#').next()?.split_once('='));
    let (_, name) = settings.into_iter().find(|(key, _)| key.trim().eq_ignore_ascii_case("ClusterName"))?;
    Some(name.trim().trim_matches('"').to_owned())
}

/// The clusters whose history was imported.
pub struct Site {
    /// In order of name.
    clusters: Vec<(Text, Option<Release>)>,
}

impl Site {
    pub fn read(ledger: &mut Store) -> Result<Self> {
        let records = ledger.site_records("cluster")?.into_iter();
        let clusters = records.filter_map(|record| match record.fact {
            Fact::Cluster { release } => Some((record.cluster, release)),
            _ => None,
        });
        Ok(Self { clusters: clusters.collect() })
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Text> {
        self.clusters.iter().map(|(name, _)| name)
    }

    /// The only one, or else the one that this machine's Slurm belongs to.
    pub fn home(&self) -> Option<&Text> {
        if self.clusters.len() < 2 {
            return self.clusters().next();
        }
        let name = cluster_of_this_machine()?;
        self.clusters().find(|known| known.eq_ignore_ascii_case(&name))
    }

    /// Whose jobs to list if no cluster is named. Empty for all.
    pub fn default_clusters(&self, view: View) -> Vec<Text> {
        let home = self.home().filter(|_| self.clusters.len() > 1).cloned();
        // Listings need not name their cluster.
        let others = [OWN_CLUSTER, ""].into_iter().filter(|_| home.is_some() && view == View::Repaired).map(Text::from);
        home.iter().cloned().chain(others).collect()
    }

    /// That of the newest of these clusters, or of all if there are none.
    pub fn version(&self, clusters: &[Text]) -> Result<Version> {
        if let Some(given) = variable("SLEDGER_SLURM_VERSION") {
            return given.parse().context("SLEDGER_SLURM_VERSION");
        }
        let releases = self.clusters.iter().filter(|(name, _)| is_named(clusters, name)).map(|(_, release)| *release);
        Ok(Version::for_history(releases.max().unwrap_or(Some(Version::NEWEST)).unwrap_or(Release(0))))
    }
}

/// What `-V` prints. Distributions put a name of their own for `slurm`.
pub fn version_line(version: Version) -> String {
    let given = variable("SLEDGER_SLURM_VERSION").filter(|given| given.contains(' '));
    given.unwrap_or(format!("slurm {version}")) + "\n"
}

pub fn zone() -> TimeZone {
    // Asked for the system's zone, jiff first lists every zone there is, which doubles the time of a small query.
    let from_its_file = || {
        let name = std::env::var("TZ").unwrap_or("/etc/localtime".to_owned());
        let folder = std::env::var_os("TZDIR").map_or("/usr/share/zoneinfo".into(), PathBuf::from);
        TimeZone::tzif(&name, &std::fs::read(folder.join(name.trim_start_matches(':'))).ok()?).ok()
    };
    from_its_file().unwrap_or_else(TimeZone::system)
}

pub fn true_clock() -> Clock {
    Clock { now: SystemTime::now().into(), zone: zone() }
}

/// The one that sacct, sreport and seff answer by.
pub fn clock() -> Result<Clock> {
    let mut clock = true_clock();
    if let Some(given) = variable("SLEDGER_NOW") {
        clock.now = clock.parse(&given).context("SLEDGER_NOW")?;
    }
    Ok(clock)
}

/// As Slurm does, it goes on after a bad one.
pub fn time_format() -> TimeFormat {
    let format = TimeFormat::parse(&variable("SLURM_TIME_FORMAT").unwrap_or_default());
    format.inspect_err(|invalid| sledger_agent::say(format_args!("SLURM_TIME_FORMAT: {invalid}"))).unwrap_or_default()
}
