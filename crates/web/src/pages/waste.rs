//! Who and what wastes most, and what is idle now.

use anyhow::Result;
use maud::{Markup, html};
use sledger_model::{Key, Line};
use sledger_report::History;
use sledger_report::idle::{self, Idle, USUAL_PATIENCE, Watch};
use sledger_report::waste::{self, WHAT, WHO, Waste};

use super::Subject;
use crate::parts::{self, Table};
use crate::{Address, Answer, Visit};

const ROWS: usize = 20;

/// With the columns up to that rank.
pub fn table(visit: &Visit, label: &str, keys: &[Key], lines: &[Line], rank: u8) -> Markup {
    let mut columns = waste::columns(keys, &visit.clock);
    columns.retain(|column| column.rank <= rank);
    match lines {
        [] => parts::empty(html! { p { "No job was measured to leave anything idle." } }),
        _ => super::usage::table(visit, label, &columns, lines, None),
    }
}

pub fn idle_now(visit: &Visit, watch: &Watch) -> Markup {
    let link = |key: &str, idle: &Idle| (key == "id").then(|| Address::of_job(&idle.job));
    let table = Table { visit, label: "Idle now", columns: &idle::columns(), link: &link, order: None };
    let content = match watch.idle.is_empty() {
        true => parts::empty(html! { p { (watch.in_words()) } }),
        false => html! { (table.markup(watch.idle.iter().take(ROWS))) p.quiet { (watch.in_words()) } },
    };
    parts::section("Idle for half an hour, and still running", None, content)
}

pub fn page(visit: &Visit, history: &mut dyn History) -> Result<Answer> {
    let (subject, now) = (Subject::of(visit, 30)?, visit.clock.now);
    let waste = Waste::of(history, subject.query.clone(), now, ROWS)?;
    let content = html! {
        (parts::filter_form(&visit.address, html! {}))
        (idle_now(visit, &Watch::of(history, &subject.query, USUAL_PATIENCE, now)?))
        @if waste.total.is_none() { (subject.nothing(history)?) } @else {
            (parts::section("Who left most idle", None, table(visit, "Users", &WHO, &waste.users, u8::MAX)))
            (parts::section("What left most idle", None, table(visit, "Job names", &WHAT, &waste.names, u8::MAX)))
        }
    };
    Ok(subject.frame("", "Waste", content))
}
