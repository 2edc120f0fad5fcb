//! `sledger job`

use std::io::Write;

use anyhow::{Context, Result, ensure};
use sledger_agent::say;
use sledger_model::{Query, Search, Seconds, Selector, Window};
use sledger_report::filter::Filter;
use sledger_report::job::{self, Dossier};
use sledger_report::sheet::Format;
use sledger_report::{View, jobs, people, printable};
use sledger_slurm::job_id;
use sledger_slurm::moment::Clock;

use super::{Form, standard_output};
use crate::location::Location;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as 12, 12_3 or 30+1. An array's id adds the spread of its tasks [default: your latest that the filters match]
    #[arg(value_parser = job_id::parse_selector)]
    id: Option<Selector>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    form: Form,
}

/// The job that an id means, or without one the latest. It says so if the id can mean others too.
pub fn find(store: &mut Store, id: Option<Selector>, filter: &Filter, view: View, clock: &Clock) -> Result<Dossier> {
    let mut query = filter.query(Seconds(u64::MAX), clock)?;
    let everything = job::everything_of(query.clusters.clone());
    let is_plain = *filter == Filter { cluster: filter.cluster.clone(), ..Filter::default() };
    let Some(selector) = id else {
        if is_plain {
            let latest = store.latest(&Query { users: vec![people::this_user()], ..everything })?;
            let found = latest.map(|latest| Dossier::of(store, &latest.job, view, clock.now)).transpose()?.flatten();
            return found.context("you have no job in the ledger yet");
        }
        query.users.extend(filter.user.is_empty().then(people::this_user));
        let latest = jobs::latest(store, &Search { query, newest_first: true, now: clock.now })?;
        let found = latest.map(|run| Dossier::of_run(store, &run, view, clock.now)).transpose()?.flatten();
        return found.context(if filter.user.is_empty() {
            "no job of yours matches: --user names others"
        } else {
            "no job matches"
        });
    };
    // A controller's clock may be ahead of ours.
    let window =
        if filter.until.is_some() { query.window } else { Window { start: query.window.start, ..Window::default() } };
    let Query { users, accounts, partitions, qos, hosts, .. } = query.clone();
    let found = Dossier::find(
        store,
        selector,
        None,
        Query { window, users, accounts, partitions, qos, hosts, ..everything },
        view,
        clock.now,
    )?;
    let dossier = found.with_context(|| format!("there is no such job in {}", store.name()))?;
    let job = &dossier.record.job;
    ensure!(
        Query { window, ..query }.wants_digest(&dossier.digest) || is_plain,
        "job {} does not match the filters",
        job::id(job)
    );
    if dossier.others > 0 {
        let (id, cluster, all) = (
            job::id(job),
            printable(&job.cluster),
            dossier.others + dossier.array.as_ref().map_or(1, |array| array.tasks.len() as u64),
        );
        say(format_args!(
            "showing {id} on {cluster}, one of {all} that sledger sacct -X -j {} -o JobID,Cluster lists",
            selector.job
        ));
    }
    Ok(dossier)
}

impl Arguments {
    pub fn show(self, location: &Location, view: View) -> Result<()> {
        let (mut store, clock) = (location.open()?, crate::site::true_clock());
        let dossier = find(&mut store, self.id, &self.filter, view, &clock)?;
        let text = match self.form.format(&clock) {
            Format::Table(screen) => job::screen(&dossier, &screen),
            Format::Json => format!("{:#}\n", job::json(&dossier, clock.now)),
            format => return format.write(&jobs::columns(), dossier.rows(), standard_output()),
        };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}
