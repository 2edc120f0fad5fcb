//! `sledger sstat`

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use sledger_agent::say;
use sledger_model::{Query, Record, Seconds, Selector, StepId, Timestamp};
use sledger_report::sacct::sstat::{self, Sstat};
use sledger_report::sacct::{Listing, Style, format};
use sledger_report::table::{Layout, Table};
use sledger_report::top::Running;
use sledger_report::{View, prepare};
use sledger_slurm::size::Scaling;
use sledger_slurm::{job_id, lists};

use crate::location::Location;
use crate::site::{self, Site};

/// Older figures are shown with their age.
const FRESH: Seconds = Seconds(10);

#[derive(clap::Args)]
#[command(infer_long_args = true, args_override_self = true)]
pub struct Arguments {
    /// These jobs or steps: 12, 12_3, 12.batch. A job stands for its first numbered step
    #[arg(short, long, value_name = "LIST")]
    jobs: Vec<String>,
    #[arg(hide = true)]
    more_jobs: Vec<String>,
    /// Every running step of a job
    #[arg(short, long)]
    allsteps: bool,
    /// The fields to print, each with an optional width. Those of sacct work too
    #[arg(short = 'o', long, alias = "fields", value_name = "LIST")]
    format: Vec<String>,
    /// List each node's processes
    #[arg(short = 'i', long)]
    pidformat: bool,
    /// List the fields
    #[arg(short = 'e', long)]
    helpformat: bool,
    /// No header
    #[arg(short, long)]
    noheader: bool,
    /// Show sizes in the unit in which they were recorded
    #[arg(long)]
    noconvert: bool,
    /// End each field with |
    #[arg(short, long, overrides_with = "parsable2")]
    parsable: bool,
    /// Separate fields with |
    #[arg(short = 'P', long)]
    parsable2: bool,
    /// Print the version of Slurm that it answers as
    #[arg(short = 'V', long)]
    version: bool,
    #[arg(short, long, hide = true, action = clap::ArgAction::Count)]
    verbose: u8,
    #[arg(long, hide = true)]
    usage: bool,
}

impl Arguments {
    pub fn list(self, location: &Location) -> Result<()> {
        let mut out = io::stdout().lock();
        if self.helpformat || self.usage {
            let usage = "Usage: sstat [options] -j <job(.stepid)>\n\tUse --help for help\n";
            return Ok(out.write_all(
                if self.usage { usage.to_owned() } else { format::in_columns(sstat::names(), 4) }.as_bytes(),
            )?);
        }
        let named: Vec<_> = self.jobs.iter().chain(&self.more_jobs).flat_map(|list| lists::split(list)).collect();
        let selectors = named.iter().map(|name| job_id::parse_selector(name)).collect::<Result<Vec<_>, _>>()?;
        let mut ledger = location.open_with_news(true)?;
        let (site, clock) = (Site::read(&mut ledger)?, site::true_clock());
        let (clusters, now) = (site.default_clusters(View::Repaired), clock.now);
        let version = site.version(&clusters)?;
        if self.version {
            return Ok(out.write_all(site::version_line(version).as_bytes())?);
        }
        ensure!(!selectors.is_empty(), "name the jobs to show, with -j");
        let query =
            Running::query(Query { jobs: selectors.iter().copied().collect(), clusters, ..Query::default() }, now);
        let scaling = if self.noconvert { Scaling::Never } else { Scaling::Automatic };
        let style = Style { clock, time_format: site::time_format(), scaling, task_list_room: None };
        let sstat = self.sstat(Listing::plain(&query, style, version.dialect()))?;
        let mut records = ledger.jobs(&query).collect::<Result<Vec<_>>>()?;
        records.iter_mut().for_each(|record| prepare(record, View::Repaired, now));
        out.write_all(&sstat.header())?;
        for (name, selector) in named.iter().zip(selectors) {
            let only = Query { jobs: [selector].into_iter().collect(), ..Query::default() };
            let mut is_found = false;
            for record in records.iter().filter(|record| only.matches(&record.job, &record.notes)) {
                is_found |= self.write(&sstat, record, selector, now, &mut out)?;
            }
            if !is_found {
                say(format_args!("{name} is not running in {}", ledger.name()));
            }
        }
        Ok(())
    }

    fn sstat<'a>(&self, listing: Listing<'a>) -> Result<Sstat<'a>> {
        let given = self.format.iter().map(String::as_str).chain(self.pidformat.then_some(sstat::OF_PROCESSES));
        let fields = Some(given.collect::<Vec<_>>().join(",")).filter(|fields| !fields.is_empty());
        let layout = Layout::chosen(self.parsable, self.parsable2, "|");
        Ok(Sstat {
            listing,
            columns: sstat::parse(fields.as_deref().unwrap_or(sstat::DEFAULT))?,
            table: Table { layout, has_header: !self.noheader, to_terminal: io::stdout().is_terminal() },
            by_node: self.pidformat,
        })
    }

    /// Returns whether it has what the selector names.
    fn write(
        &self,
        sstat: &Sstat,
        record: &Record,
        selector: Selector,
        now: Timestamp,
        out: &mut impl Write,
    ) -> Result<bool> {
        let (mut steps, id) = (Sstat::running_steps(record), record.job.id);
        match selector.step {
            Some(wanted) => steps.retain(|step| step.id == wanted),
            None if self.allsteps => {}
            None => steps = steps.into_iter().find(|step| matches!(step.id, StepId::Numbered(_))).into_iter().collect(),
        }
        steps.iter().try_for_each(|step| sstat.write(record, step, out))?;
        match record.measurement.as_ref().and_then(|measured| measured.taken).map(|taken| now.since(taken)) {
            _ if steps.is_empty() && selector.step.is_some() => return Ok(false),
            _ if steps.is_empty() => say(format_args!("job {id} runs no numbered step: -a shows the others")),
            Some(age) if age > FRESH => say(format_args!("the figures of job {id} are {} s old", age.0)),
            None if record.job.progress.elapsed(now) > FRESH => say(format_args!("no agent has reported on job {id}")),
            _ => {}
        }
        Ok(true)
    }
}
