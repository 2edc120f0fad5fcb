//! Finding jobs.

use anyhow::{Result, anyhow};
use maud::html;
use sledger_report::sheet::{self, Order};
use sledger_report::{History, human, jobs};

use super::{Subject, typed};
use crate::{Answer, Visit, parts};

const ROWS: usize = 50;

/// To page through, or to download. `sledger export` has no limit.
const MOST_ROWS: usize = 100_000;

pub fn page(visit: &Visit, history: &mut dyn History) -> Result<Answer> {
    let (subject, columns, address) = (Subject::of(visit, 7)?, jobs::columns(), &visit.address);
    let order = typed(Order::parse(&columns, address.get("sort").unwrap_or(jobs::NEWEST_FIRST)))?;
    let number = address
        .get("page")
        .map_or(Some(1), |number| number.parse().ok())
        .filter(|number| (1..=MOST_ROWS / ROWS).contains(number));
    let number = typed(number.ok_or_else(|| anyhow!("page must be from 1 to {}", MOST_ROWS / ROWS)))?;
    let is_download = address.get("format") == Some("csv");
    let (found, all) =
        jobs::ranked(history, &subject.search(true), &order, if is_download { MOST_ROWS } else { number * ROWS })?;
    if is_download {
        typed(
            (all <= MOST_ROWS as u64)
                .then_some(())
                .ok_or_else(|| anyhow!("that is over {MOST_ROWS} jobs: use sledger export")),
        )?;
        return Ok(Answer::Csv(sheet::csv(&columns, &found)?));
    }
    let (before, count) = ((number - 1) * ROWS, |count: u64| human::grouped(count as f64, 0));
    let shown = found.get(before..).unwrap_or_default();
    let content = html! {
        (parts::filter_form(address, html! { @if let Some(sort) = address.get("sort") { input type="hidden" name="sort" value=(sort); } }))
        @if all == 0 { (subject.nothing(history)?) } @else {
            (parts::jobs_table(visit, shown, Some(&order)))
            nav.paging aria-label="Pages" {
                span.quiet {
                    @if shown.is_empty() { "There are only " } @else { (count(before as u64 + 1)) " to " (count(found.len() as u64)) " of " }
                    (count(all))
                }
                @if all <= MOST_ROWS as u64 { a href=(address.clone().with("format", "csv").with("page", "")) download="jobs.csv" { "CSV" } }
                @if number > 1 { a rel="prev" href=(address.clone().with("page", number - 1)) { "← Before" } }
                @if (found.len() as u64) < all.min(MOST_ROWS as u64) { a rel="next" href=(address.clone().with("page", number + 1)) { "Next →" } }
            }
        }
    };
    Ok(subject.frame("", "Jobs", content))
}
