//! `sledger jobs`

use anyhow::Result;
use sledger_agent::say;
use sledger_model::{Search, Seconds};
use sledger_report::filter::Filter;
use sledger_report::sheet::{Format, Order};
use sledger_report::{History, jobs};

use super::{Form, say_there_are_none, standard_output};
use crate::location::Location;

const A_WEEK: Seconds = Seconds(7 * 86_400);

#[derive(clap::Args)]
#[command(after_help = "By default it lists the last 7 days of all the jobs that you may see, the oldest first.")]
pub struct Arguments {
    /// By cpu, memory, gpu or time efficiency, or by any column of --csv. The lowest come first, or after a - the highest
    #[arg(long, value_name = "COLUMN", allow_hyphen_values = true)]
    sort: Option<String>,
    /// Only the first so many or, without --sort, the newest
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    form: Form,
}

impl Arguments {
    pub fn list(self, location: &Location) -> Result<()> {
        let (clock, columns) = (crate::site::clock()?, jobs::columns());
        let order = self.sort.as_deref().or(self.limit.map(|_| jobs::NEWEST_FIRST));
        let order = order.map(|order| Order::parse(&columns, order)).transpose()?;
        let search = Search { query: self.filter.query(A_WEEK, &clock)?, newest_first: false, now: clock.now };
        let (mut store, format) = (location.open()?, self.form.format(&clock));
        let (mut sheet, mut all) = (format.sheet(&columns, standard_output())?, 0);
        match order {
            Some(order) => {
                let first;
                (first, all) = jobs::ranked(&mut store, &search, &order, self.limit.unwrap_or(usize::MAX))?;
                first.iter().try_for_each(|job| sheet.push(job))?;
            }
            None => store.search(&search, &mut |found| {
                all += 1;
                sheet.push(found.whole())
            })?,
        }
        sheet.finish()?;
        match (&format, self.limit) {
            (Format::Table(_), _) if all == 0 => say_there_are_none(&mut store, &search.query, &clock)?,
            (Format::Table(_), Some(limit)) if all > limit as u64 => say(format_args!("these are {limit} of {all}")),
            _ => {}
        }
        Ok(())
    }
}
