//! `sledger waste`

use std::io::Write;

use anyhow::Result;
use sledger_report::filter::{self, Filter};
use sledger_report::idle::{self, Watch};
use sledger_report::sheet::Format;
use sledger_report::usage;
use sledger_report::waste::{self, Row, WHAT, WHO, Waste};

use super::{Form, standard_output};
use crate::location::Location;

#[derive(clap::Args)]
#[command(after_help = "By default it covers the last 30 days.")]
pub struct Arguments {
    /// Only the running jobs that hold idle GPUs or nodes. If there is none it prints nothing, so cron sends no mail
    #[arg(long)]
    now: bool,
    /// For how long a GPU or a node must have been idle, such as 10min or 2h
    #[arg(long, value_name = "TIME", default_value = "30min", value_parser = filter::length_of_time)]
    idle_for: sledger_model::Seconds,
    /// How many users, and how many job names
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 10)]
    limit: usize,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    form: Form,
}

impl Arguments {
    pub fn report(self, location: &Location) -> Result<()> {
        let clock = crate::site::clock()?;
        let (query, mut store) = (self.filter.query(usage::A_MONTH, &clock)?, location.open_with_news(true)?);
        let watch = Watch::of(&mut store, &query, self.idle_for, clock.now)?;
        let waste =
            if self.now { Waste::default() } else { Waste::of(&mut store, query.clone(), clock.now, self.limit)? };
        let format = self.form.format(&clock);
        let Format::Table(screen) = &format else {
            return format.write(&Row::columns(&clock), &Row::all(waste, watch.idle), standard_output());
        };
        let idle = screen.table(&idle::columns(), &watch.idle);
        if self.now {
            return Ok(std::io::stdout().write_all(idle.as_bytes())?);
        }
        let titled = |title: &str, table: String| if table.is_empty() { table } else { format!("\n{title}\n{table}") };
        let sections = [
            screen.paragraph("", &waste.in_words(&filter::window_in_words(query.window, &clock), &clock)),
            titled("Who", screen.table(&waste::columns(&WHO, &clock), &waste.users)),
            titled("What", screen.table(&waste::columns(&WHAT, &clock), &waste.names)),
            titled("Now", screen.paragraph("", &watch.in_words()) + &idle),
        ];
        Ok(std::io::stdout().write_all(sections.concat().as_bytes())?)
    }
}
