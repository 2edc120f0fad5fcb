//! What ran on a node, and when.

use anyhow::Result;
use maud::{Markup, html};
use sledger_model::{Digest, Fact, Timestamp, Window};
use sledger_report::sheet::Order;
use sledger_report::{History, human, jobs, printable};

use super::{Subject, required};
use crate::address::FILTERS;
use crate::{Address, Answer, Visit, parts};

const MOST_BARS: usize = 1500;
const ROWS: usize = 50;

/// Each job in the first row where it overlaps no other. They come by their starts.
fn lanes<'a>(jobs: impl Iterator<Item = &'a Digest>) -> Vec<Vec<(&'a Digest, Window)>> {
    let mut lanes: Vec<Vec<(_, Window)>> = Vec::new();
    for (job, running) in jobs.filter_map(|job| Some((job, job.running()?))) {
        match lanes.iter_mut().find(|lane| lane.last().is_some_and(|(_, last)| last.end <= running.start)) {
            Some(lane) => lane.push((job, running)),
            None => lanes.push(vec![(job, running)]),
        }
    }
    lanes
}

fn timeline(visit: &Visit, window: Window, jobs: &[Digest], outages: &[(Window, &str)]) -> Markup {
    let place = |time: Timestamp| time.since(window.start).share_of(window.length()).unwrap_or_default();
    let local = |time| visit.clock.local(time).strftime("%F %R").to_string();
    let span = |part: Window, class| parts::span(place(part.start), place(part.end), class);
    html! {
        .card.lanes {
            @if !outages.is_empty() {
                svg.lane { @for (outage, reason) in outages { g { title { "Out of service: " (printable(reason)) } (span(*outage, "outage")) } } }
            }
            @for lane in lanes(jobs.iter().rev()) {
                // The table below has the same links for the keyboard.
                svg.lane {
                    @for (job, running) in lane {
                        a href=(Address::of_job(job)) tabindex="-1" {
                            title { (jobs::id(job)) " " (printable(&job.particulars.name)) ", " (local(running.start)) " to " (local(running.end)) }
                            (span(running, parts::mood(job.state)))
                        }
                    }
                }
            }
            .axis { @for quarter in 0..=4 { span { (local(window.start + sledger_model::Seconds(window.length().0 * quarter / 4))) } } }
            ul.legend {
                @for (class, words) in [("good", "Completed"), ("bad", "Failed"), ("busy", "Running"), ("idle", "Ended otherwise")] { li class={ "area " (class) } { (words) } }
                @if !outages.is_empty() { li.area.outage { "Out of service" } }
            }
        }
    }
}

pub fn page(visit: &Visit, history: &mut dyn History) -> Result<Answer> {
    let (subject, name, columns) = (Subject::of(visit, 7)?, required(visit, "node")?, jobs::columns());
    let (jobs, all) = jobs::ranked(history, &subject.search(true), &Order::parse(&columns, "-start_time")?, MOST_BARS)?;
    if all == 0 {
        return Ok(subject.frame("Node", name, subject.nothing(history)?));
    }
    let mut window = subject.window_to_draw(history)?;
    if all > MOST_BARS as u64 {
        window.start = jobs.iter().filter_map(|job| job.start).min().unwrap_or(window.start);
    }
    let events = history.site("event", Some(window))?;
    let outages = events.iter().filter_map(|event| match &event.fact {
        Fact::Event { node, reason, .. } if subject.query.is_on_hosts(node) => Some((event.fact.window()?, &**reason)),
        _ => None,
    });
    let all_jobs = visit.address.to("jobs", &FILTERS);
    let chart = html! {
        (timeline(visit, window, &jobs, &outages.collect::<Vec<_>>()))
        @if all > MOST_BARS as u64 { p.quiet { "The latest " (human::grouped(MOST_BARS as f64, 0)) " of " (human::grouped(all as f64, 0)) " jobs." } }
    };
    let content = html! {
        (parts::section("What ran on it", None, chart))
        (parts::section("Latest jobs", Some((&format!("All {}", human::grouped(all as f64, 0)), all_jobs)), parts::jobs_table(visit, jobs.iter().take(ROWS), None)))
    };
    Ok(subject.frame("Node", name, content))
}
