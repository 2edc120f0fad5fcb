//! One module a page.

mod job;
mod job_charts;
mod node;
mod search;
mod summary;
mod usage;
mod waste;

use anyhow::Result;
use maud::{Markup, html};
use sledger_model::{Query, Search, Seconds, Window};
use sledger_report::{History, Unanswerable, filter, human, jobs, printable};

use crate::frame::frame;
use crate::{Answer, Visit, parts};

pub fn page(visit: &Visit, history: &mut dyn History) -> Result<Answer> {
    match visit.address.page {
        "jobs" => search::page(visit, history),
        "job" => job::page(visit, history),
        "usage" => usage::page(visit, history),
        "waste" => waste::page(visit, history),
        "node" => node::page(visit, history),
        _ => summary::page(visit, history),
    }
}

pub fn refused(visit: &Visit, cause: &str) -> String {
    let main = html! {
        .title { h1 { "That cannot be shown" } }
        p.notice role="alert" { (printable(&human::sentence(cause))) }
        @if ["jobs", "usage", "waste"].contains(&visit.address.page) { (parts::filter_form(&visit.address, html! {})) }
    };
    frame(visit, "That cannot be shown", main)
}

/// For what the visitor typed.
fn typed<T, E: Into<anyhow::Error>>(parsed: Result<T, E>) -> Result<T> {
    parsed.map_err(|error| Unanswerable(format!("{:#}", error.into())).into())
}

fn required<'a>(visit: &'a Visit, key: &str) -> Result<&'a str> {
    typed(visit.address.get(key).ok_or_else(|| anyhow::anyhow!("the address lacks ?{key}=")))
}

/// What a page is about, by its address.
struct Subject<'a> {
    visit: &'a Visit,
    query: Query,
    usual_days: u64,
}

impl<'a> Subject<'a> {
    fn of(visit: &'a Visit, usual_days: u64) -> Result<Self> {
        let query = typed(visit.address.filter().query(Seconds(usual_days * 86_400), &visit.clock))?;
        Ok(Self { visit, query, usual_days })
    }

    fn search(&self, newest_first: bool) -> Search {
        Search { query: self.query.clone(), newest_first, now: self.visit.clock.now }
    }

    /// For a chart: from the first job on, if all time was asked for, and no further than now.
    fn window_to_draw(&self, history: &mut dyn History) -> Result<Window> {
        let whole = self.query.window;
        let first = if whole.start.0 == 0 { jobs::first(history, &self.search(false))? } else { None };
        let end = whole.end.min(self.visit.clock.now + Seconds(1));
        let start = first.map_or(whole.start, |first| *first.life().start()).min(sledger_model::Timestamp(end.0 - 1));
        Ok(Window { start, end })
    }

    fn frame(&self, kind: &str, name: &str, content: Markup) -> Answer {
        let window = human::sentence(&filter::window_in_words(self.query.window, &self.visit.clock));
        let title =
            parts::title(self.visit, kind, name, window.trim_end_matches('.'), &format!("{}d", self.usual_days));
        Answer::Page(frame(self.visit, format!("{kind} {name}").trim(), html! { (title) (content) }))
    }

    /// Says so, and leads to the jobs that there are.
    fn nothing(&self, history: &mut dyn History) -> Result<Markup> {
        let ever = Search { query: Query { window: Window::default(), ..self.query.clone() }, ..self.search(true) };
        let (latest, clock) = (jobs::first(history, &ever)?, &self.visit.clock);
        let is_filtered = self.visit.address.filter() != self.visit.address.beside("").filter();
        Ok(parts::empty(html! {
            h2 { "No jobs" }
            @match latest {
                Some(latest) => p {
                    @let until = clock.local(latest.until + Seconds(86_400)).date();
                    "None ran in this time. "
                    a href=(self.visit.address.clone().with("since", "").with("until", until).with("page", "")) {
                        "The latest is from " (clock.local(latest.filed).date()) "."
                    }
                },
                None if is_filtered || !self.visit.sees_all => p { "None that you may see has ever matched this." },
                None => p { "The ledger is empty. Measure a job with " code { "sledger run" } ", or bring in a history with " code { "sledger import" } "." },
            }
        }))
    }
}
