//! `sledger sacct`

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use sledger_ledger::Ledger;
use sledger_model::{Query, Text, User};
use sledger_report::View;
use sledger_report::sacct::{self, Layout, Listing, Style};
use sledger_slurm::moment::{Clock, TimeFormat};
use sledger_slurm::size::{Scaling, Unit};
use sledger_slurm::{job_id, state};

use crate::store::{Location, this_user};

#[derive(clap::Args)]
#[command(infer_long_args = true, args_override_self = true, after_long_help = field_help())]
pub struct Arguments {
    /// These jobs, of any user and time: 12, 12_3, 30+1, 12.batch
    #[arg(short, long, value_name = "LIST")]
    jobs: Vec<String>,
    /// Everyone's jobs; the default for root
    #[arg(short, long, overrides_with = "user")]
    allusers: bool,
    /// These users' jobs, by name or uid [default: yours]
    #[arg(short, long, alias = "uid", value_name = "LIST")]
    user: Vec<String>,
    /// Jobs that were waiting or running after this time [default: midnight]
    #[arg(short = 'S', long, value_name = "TIME")]
    starttime: Option<String>,
    /// Jobs that were waiting or running before this time [default: now]
    #[arg(short = 'E', long, value_name = "TIME")]
    endtime: Option<String>,
    /// Jobs that were in one of these states between the two times [default time: now]
    #[arg(short, long, value_name = "LIST")]
    state: Vec<String>,
    /// Jobs of these accounts
    #[arg(short = 'A', long, value_name = "LIST")]
    accounts: Vec<String>,
    /// Jobs in these partitions
    #[arg(short = 'r', long, value_name = "LIST")]
    partition: Vec<String>,
    /// Jobs with one of these qualities of service
    #[arg(short, long, value_name = "LIST")]
    qos: Vec<String>,
    /// Jobs with one of these names
    #[arg(long, value_name = "LIST")]
    name: Vec<String>,
    /// Jobs on these clusters; those of sledger run are on "local" [default: all]
    #[arg(short = 'M', long, value_name = "LIST")]
    clusters: Vec<String>,
    /// Jobs on all clusters
    #[arg(short = 'L', long, overrides_with = "clusters")]
    allclusters: bool,
    /// No steps
    #[arg(short = 'X', long)]
    allocations: bool,
    /// Every run of a job that was requeued or whose id was used again, not just the latest
    #[arg(short = 'D', long)]
    duplicates: bool,
    /// The fields to print, each with an optional width: JobID,JobName%30
    #[arg(short = 'o', long, alias = "fields", value_name = "LIST")]
    format: Vec<String>,
    /// Print JobID, State and ExitCode
    #[arg(short, long)]
    brief: bool,
    /// Print many fields
    #[arg(short, long)]
    long: bool,
    /// List Slurm's fields
    #[arg(short = 'e', long)]
    helpformat: bool,
    /// End each field with |
    #[arg(short, long, overrides_with = "parsable2")]
    parsable: bool,
    /// Separate fields with |
    #[arg(short = 'P', long)]
    parsable2: bool,
    /// Use this in place of |
    #[arg(long, value_name = "TEXT", default_value = "|", hide_default_value = true, allow_hyphen_values = true)]
    delimiter: String,
    /// No header
    #[arg(short, long)]
    noheader: bool,
    /// Show sizes in K, M, G, T or P
    #[arg(long, value_name = "UNIT", value_parser = Unit::parse)]
    units: Option<Unit>,
    /// Show sizes in the unit in which they were recorded
    #[arg(long)]
    noconvert: bool,
}

fn field_help() -> String {
    let list = |fields: &[sacct::Field]| {
        fields.iter().map(|field| format!("  {:20} {}\n", field.name, field.help)).collect::<String>()
    };
    format!("Slurm's fields:\n{}\nsledger's own fields:\n{}", list(sacct::FIELDS), list(sacct::OWN_FIELDS))
}

/// An option may be repeated, and each value may be a list.
fn items(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

fn names(lists: &[String]) -> Vec<Text> {
    items(lists).map(Text::from).collect()
}

impl Arguments {
    pub fn list(self, location: &Location, view: View) -> Result<()> {
        if self.helpformat {
            return Ok(io::stdout().write_all(sacct::field_names().as_bytes())?);
        }
        let listing = self.listing(view)?;
        let mut query = Query { parts: listing.parts(), ..self.query(&listing.style.clock)? };
        let mut ledger = location.open()?;
        query.users = self.users(&mut ledger)?;
        let records = ledger.jobs(&query).map(|record| record.context("cannot read the ledger"));
        listing.write(&query, records, &mut io::stdout().lock())
    }

    fn listing(&self, view: View) -> Result<Listing> {
        let presets = [(self.brief, sacct::BRIEF_FORMAT), (self.long, sacct::LONG_FORMAT)];
        let mut format: Vec<_> =
            presets.iter().filter(|(given, _)| *given).map(|(_, fields)| *fields).chain(items(&self.format)).collect();
        let from_environment = std::env::var("SACCT_FORMAT").ok().filter(|fields| !fields.is_empty());
        if format.is_empty() {
            format.push(from_environment.as_deref().unwrap_or(sacct::DEFAULT_FORMAT));
        }
        let time_format =
            TimeFormat::parse(&std::env::var("SLURM_TIME_FORMAT").unwrap_or_default()).context("SLURM_TIME_FORMAT")?;
        let scaling = self.units.map_or(if self.noconvert { Scaling::Never } else { Scaling::Automatic }, Scaling::To);
        let delimited = Layout::Delimited { delimiter: self.delimiter.clone(), trailing: self.parsable };
        Ok(Listing {
            columns: sacct::parse_format(&format.join(","))?,
            layout: if self.parsable || self.parsable2 { delimited } else { Layout::Fixed },
            style: Style { clock: crate::clock(), time_format, scaling },
            view,
            header: !self.noheader,
            steps: !self.allocations,
            to_terminal: io::stdout().is_terminal(),
        })
    }

    fn query(&self, clock: &Clock) -> Result<Query> {
        let jobs: sledger_model::Selection = items(&self.jobs).map(job_id::parse_selector).collect::<Result<_, _>>()?;
        ensure!(self.jobs.is_empty() || !jobs.is_empty(), "--jobs names no job");
        let states: Vec<_> = items(&self.state).map(state::parse).collect::<Result<_, _>>()?;
        let time = |text: &Option<String>| text.as_deref().map(|text| clock.parse(text)).transpose();
        let window = clock.window(time(&self.starttime)?, time(&self.endtime)?, !jobs.is_empty(), !states.is_empty());
        ensure!(
            window.start <= window.end,
            "the start time, {}, is after the end time, {}",
            clock.local(window.start),
            clock.local(window.end)
        );
        let every_cluster = items(&self.clusters).any(|name| name == "all" || name == "-1");
        Ok(Query {
            window,
            jobs,
            states,
            clusters: if every_cluster { Vec::new() } else { names(&self.clusters) },
            accounts: names(&self.accounts),
            partitions: names(&self.partition),
            qos: names(&self.qos),
            names: names(&self.name),
            every_run: self.duplicates,
            ..Query::default()
        })
    }

    fn users(&self, ledger: &mut Ledger) -> Result<Vec<User>> {
        if self.user.is_empty() {
            let everyone = self.allusers || !self.jobs.is_empty() || rustix::process::getuid().is_root();
            return Ok(if everyone { Vec::new() } else { vec![this_user()] });
        }
        let user = |text: &str| {
            if let Ok(uid) = text.parse() {
                return Ok(User { name: None, uid: Some(uid) });
            }
            // A history may come from a cluster whose users this machine has never heard of.
            let user = User { name: Some(text.into()), uid: uzers::get_user_by_name(text).map(|user| user.uid()) };
            ensure!(
                user.uid.is_some() || ledger.knows_user(text)?,
                "neither this machine nor the ledger knows a user {text:?}"
            );
            Ok(user)
        };
        items(&self.user).map(user).collect()
    }
}
