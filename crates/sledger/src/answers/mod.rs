//! sledger's own reports, and the options that they share.

pub mod advise;
pub mod export;
pub mod job;
pub mod jobs;
pub mod usage;
pub mod waste;

use std::io::{self, IsTerminal};

use anyhow::Result;
use sledger_agent::say;
use sledger_model::{Query, Search, Window};
use sledger_report::sheet::{Format, Output, Screen};
use sledger_report::{History, filter};
use sledger_slurm::moment::Clock;

use crate::site::variable;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Form {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl Form {
    fn format(&self, clock: &Clock) -> Format {
        if self.json || self.csv {
            return if self.json { Format::Json } else { Format::Csv };
        }
        let of_terminal = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        Format::Table(Screen {
            width: variable("COLUMNS")
                .and_then(|width| width.parse().ok())
                .filter(|width| *width > 0)
                .or_else(of_terminal),
            has_colour: io::stdout().is_terminal()
                && variable("NO_COLOR").is_none()
                && variable("TERM").is_none_or(|kind| kind != "dumb"),
            clock: clock.clone(),
        })
    }
}

fn standard_output() -> Output {
    Output { out: Box::new(io::stdout()), is_terminal: io::stdout().is_terminal() }
}

/// In place of an empty table.
fn say_there_are_none(history: &mut dyn History, query: &Query, clock: &Clock) -> Result<()> {
    let ever =
        Search { query: Query { window: Window::default(), ..query.clone() }, newest_first: true, now: clock.now };
    let window = filter::window_in_words(query.window, clock);
    match sledger_report::jobs::first(history, &ever)? {
        Some(latest) if !query.meets(latest.life()) => say(format_args!(
            "no job matches {window}; the latest is from {}: see --since",
            clock.local(latest.filed).date()
        )),
        Some(_) => say(format_args!("no job that matches ran {window}")),
        None => say("no job matches"),
    }
    Ok(())
}
