//! `sledger advise`

use std::io::Write;

use anyhow::{Context, Result};
use sledger_agent::say;
use sledger_model::{Seconds, Selector};
use sledger_report::advice::{self, Backtest};
use sledger_report::filter::Filter;
use sledger_report::sheet::Format;
use sledger_report::{View, count, people};
use sledger_slurm::job_id;

use super::{Form, say_there_are_none, standard_output};
use crate::location::Location;

#[derive(clap::Args)]
#[command(after_help = "By default it goes through your own jobs of the last 90 days.")]
pub struct Arguments {
    /// For the next run of this job [default: for each of your scripts]
    #[arg(value_parser = job_id::parse_selector)]
    id: Option<Selector>,
    /// Not only your own scripts
    #[arg(long, conflicts_with = "id")]
    everyone: bool,
    /// Also the scripts for which there is nothing to change
    #[arg(short, long)]
    all: bool,
    /// Tell how often the advice would have killed a run, and what it would have saved, in all the history that you may see
    #[arg(long, conflicts_with_all = ["id", "all"])]
    backtest: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    form: Form,
}

impl Arguments {
    pub fn advise(self, location: &Location) -> Result<()> {
        let (clock, mut store) = (crate::site::clock()?, location.open()?);
        let format = self.form.format(&clock);
        let mut query =
            self.filter.query(if self.backtest { Seconds(u64::MAX) } else { advice::USUAL_SPAN }, &clock)?;
        if self.backtest {
            return format.write(
                &Backtest::columns(),
                &Backtest::run(&mut store, query, clock.now)?,
                standard_output(),
            );
        }
        let is_own = !self.everyone && query.users.is_empty() && query.accounts.is_empty();
        query.users.extend(is_own.then(people::this_user));
        let all = match self.id {
            Some(_) => {
                let job = super::job::find(&mut store, self.id, &self.filter, View::Repaired, &clock)?.digest;
                vec![advice::for_job(&mut store, &job, clock.now)?.context("no run like it has ended yet")?]
            }
            None => advice::for_all(&mut store, &query, clock.now)?,
        };
        let Format::Table(screen) = &format else { return format.write(&advice::columns(), &all, standard_output()) };
        let shown: Vec<_> = all.iter().filter(|advice| self.all || all.len() == 1 || advice.has_news()).collect();
        let text: Vec<_> = shown.iter().map(|advice| advice::screen(advice, screen)).collect();
        std::io::stdout().write_all(text.join("\n").as_bytes())?;
        match all.len() - shown.len() {
            0 if all.is_empty() && is_own => {
                say("no job of yours has ended in that time: see --since, --user and --everyone")
            }
            0 if all.is_empty() => say_there_are_none(&mut store, &query, &clock)?,
            0 => {}
            others => say(format_args!("there is no advice for {}: --all tells why", count(others as u64, "script"))),
        }
        Ok(())
    }
}
