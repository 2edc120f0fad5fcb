//! Usage by any keys.

use anyhow::Result;
use maud::{Markup, html};
use sledger_model::Line;
use sledger_report::sheet::{self, Column, Order, Value};
use sledger_report::usage::{self, By};
use sledger_report::{History, human};

use super::{Subject, typed};
use crate::address::FILTERS;
use crate::parts::{self, Table};
use crate::{Answer, Visit};

const MOST_ROWS: usize = 500;
const CHOICES: [&str; 8] = ["account", "user", "partition", "qos", "state", "name", "day", "month"];

/// A line's count of jobs leads to them.
pub fn table(
    visit: &Visit,
    label: &str,
    columns: &[Column<Line>],
    lines: &[Line],
    order: Option<&Order<Line>>,
) -> Markup {
    let link = |key: &str, line: &Line| {
        let local = |time| visit.clock.local(time);
        let jobs = ["jobs", "name"].contains(&key).then(|| visit.address.to("jobs", &FILTERS))?;
        let mut jobs = jobs.with("since", local(line.period.start)).with("until", local(line.period.end));
        for column in columns.iter().filter(|column| column.unit == sheet::Unit::Text && column.key != "period") {
            let Some(Value::Text(label)) = column.value(line).filter(|_| FILTERS.contains(&column.key)) else {
                return None;
            };
            jobs = jobs.with(column.key, label);
        }
        Some(jobs)
    };
    Table { visit, label, columns, link: &link, order }.markup(lines)
}

pub fn page(visit: &Visit, history: &mut dyn History) -> Result<Answer> {
    let (subject, address) = (Subject::of(visit, 30)?, &visit.address);
    let keys = address.get("by").unwrap_or("account");
    let by = typed(By::parse(keys))?;
    let columns = by.columns(&visit.clock);
    let order = typed(Order::parse(&columns, address.get("sort").unwrap_or(by.usual_order())))?;
    let breakdown = typed(by.breakdown(usage::for_sums(history, subject.query.clone())?, None, &visit.clock))?;
    let (mut lines, _) = usage::lines(history, &breakdown, &order)?;
    if address.get("format") == Some("csv") {
        return Ok(Answer::Csv(sheet::csv(&columns, &lines)?));
    }
    let all = lines.len();
    lines.truncate(MOST_ROWS);
    let content = html! {
        (parts::filter_form(address, html! { label { "by" input name="by" value=(keys) spellcheck="false"; } }))
        nav.choices aria-label="Sum by" {
            @for choice in CHOICES {
                a href=(address.clone().with("by", choice).with("sort", "")) aria-current=[(choice == keys).then_some("true")] { "By " (choice) }
            }
        }
        @if all == 0 { (subject.nothing(history)?) } @else {
            (table(visit, "Usage", &columns, &lines, Some(&order)))
            .paging {
                span.quiet {
                    @if all > MOST_ROWS { "The first " (MOST_ROWS) " of " (human::grouped(all as f64, 0)) " lines. " }
                    "What was used and idle is that of the measured jobs. Memory counts at each job's peak."
                }
                a href=(address.clone().with("format", "csv")) download="usage.csv" { "CSV" }
            }
        }
    };
    Ok(subject.frame("", "Usage", content))
}
