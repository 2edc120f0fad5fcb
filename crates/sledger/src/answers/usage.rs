//! `sledger usage`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use sledger_report::filter::{self, Filter};
use sledger_report::sheet::{Column, Format, Order};
use sledger_report::usage::{self, By, PriceList};

use super::{Form, say_there_are_none, standard_output};
use crate::location::Location;

#[derive(clap::Args)]
#[command(
    after_help = "By default it covers the last 30 days. What was used, and left idle, is that of the jobs that were measured."
)]
pub struct Arguments {
    /// Any of cluster, user, account, partition, qos, wckey, state, name, gpu-type and job, and one of hour, day, week,
    /// month, quarter and year
    #[arg(short, long, value_name = "KEYS", default_value = "account")]
    by: Vec<String>,
    /// Make it a bill, by this price list. Adding job to --by traces each line
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// By any column of --csv. The lowest come first, or after a - the highest [default: by period, or the largest first]
    #[arg(long, value_name = "COLUMN", allow_hyphen_values = true)]
    sort: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    form: Form,
}

impl Arguments {
    pub fn report(self, location: &Location) -> Result<()> {
        let (clock, by) = (crate::site::clock()?, By::parse(&self.by.join(",")).context("--by")?);
        let read = |path: &PathBuf| {
            let parse = || PriceList::parse(&std::fs::read_to_string(path)?, &clock);
            parse().with_context(|| format!("cannot use the price list {}", path.display()))
        };
        let (currency, prices) =
            self.prices.as_ref().map(read).transpose()?.map(|list| (list.currency, list.prices)).unzip();
        let mut columns = by.columns(&clock);
        if let Some(currency) = currency {
            columns = usage::showing(columns, &usage::BILL);
            columns.push(Column::text("currency", move |_| currency.clone().into()).shown("Currency", 1));
        }
        let order = Order::parse(&columns, self.sort.as_deref().unwrap_or(by.usual_order()))?;
        let (query, mut store) = (self.filter.query(usage::A_MONTH, &clock)?, location.open()?);
        let breakdown = by.breakdown(usage::for_sums(&mut store, query)?, prices, &clock)?;
        let (lines, total) = usage::lines(&mut store, &breakdown, &order)?;
        let format = self.form.format(&clock);
        let Format::Table(screen) = &format else { return format.write(&columns, &lines, standard_output()) };
        if lines.is_empty() {
            return say_there_are_none(&mut store, &breakdown.query, &clock);
        }
        let title = format!("Usage {}", filter::window_in_words(breakdown.query.window, &clock));
        std::io::stdout().write_all(screen.paragraph("", &title).as_bytes())?;
        format.write(&columns, lines.iter().chain(total.iter().filter(|_| lines.len() > 1)), standard_output())
    }
}
