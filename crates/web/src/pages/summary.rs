//! The overview, and the same for one user or one account.

use anyhow::Result;
use maud::{Markup, html};
use sledger_model::{Account, Amounts, Breakdown, Fact, Grouping, Key, Line, Query, Seconds, Timestamp, Waits, Window};
use sledger_report::idle::{USUAL_PATIENCE, Watch};
use sledger_report::period::Period;
use sledger_report::sheet::{Tone, Unit};
use sledger_report::usage::{self, By, RESOURCES, Resource};
use sledger_report::{History, advice, human, jobs, printable, waste};

use super::{Subject, required, typed};
use crate::address::FILTERS;
use crate::chart::{self, Chart, Scale, Style, Trace};
use crate::parts::{self, Tile};
use crate::{Address, Answer, Visit};

const ROWS: usize = 8;
const MOST_ADVICE: usize = 4;

fn period_for(window: Window) -> Period {
    match window.length().0 / 86_400 {
        ..4 => Period::Hour,
        4..125 => Period::Day,
        125..1100 => Period::Week,
        _ => Period::Month,
    }
}

fn tiles(visit: &Visit, Line { amounts, waits, .. }: &Line) -> Markup {
    let efficiency = |label, account: &Account, unit: Unit, hours| {
        let allocated = account.allocated.map(|all| format!("of {} {hours}", unit.words(all, &visit.clock)));
        let measured = account
            .measured()
            .filter(|share| *share > 0.0)
            .map(|share| format!("{} measured", human::whole_percent(share)));
        Tile {
            label,
            value: account.efficiency().map(human::whole_percent),
            share: account.efficiency().map(|share| (share, Tone::of_efficiency(share))),
            note: [allocated, measured].into_iter().flatten().collect::<Vec<_>>().join("\n"),
        }
    };
    let time = |wait: Seconds| human::time(wait.micros());
    let count = |count: u64| human::grouped(count as f64, 0);
    parts::tiles(
        [
            Some(Tile {
                label: "Jobs",
                value: Some(count(amounts.jobs)),
                share: None,
                note: format!("{} started in this time", count(amounts.started)),
            }),
            Some(efficiency("CPUs used", &amounts.cpu, Unit::HeldSeconds, "CPU-hours")),
            Some(efficiency("Memory needed", &amounts.memory, Unit::ByteSeconds, "GiB-hours")),
            (amounts.gpu.allocated > Some(0.0))
                .then(|| efficiency("GPUs used", &amounts.gpu, Unit::HeldSeconds, "GPU-hours")),
            waits.map(|waits| Tile {
                label: "Median wait",
                value: Some(time(waits.median)),
                share: None,
                note: format!("9 in 10 within {}", time(waits.p90)),
            }),
        ]
        .into_iter()
        .flatten(),
    )
}

/// Periods, each with its line if anything ran in it.
struct Timeline<'a> {
    periods: Vec<(Window, Option<&'a Line>)>,
    labels: Vec<String>,
}

impl Timeline<'_> {
    fn trace(
        &self,
        name: &str,
        style: Style,
        colour: usize,
        value: impl Fn(Window, Option<&Line>) -> Option<f64>,
    ) -> Trace {
        let starts = self.periods.iter().map(|(period, _)| period.start);
        let edges = starts.chain(self.periods.last().map(|(period, _)| period.end)).map(|edge| edge.0 as f64).collect();
        Trace {
            name: name.to_owned(),
            style,
            colour,
            edges,
            values: self.periods.iter().map(|(period, line)| value(*period, *line)).collect(),
        }
    }

    /// `capacity` has each stretch in which a cluster had so many.
    fn load(
        &self,
        title: &str,
        of: Resource,
        scale: Scale,
        total: &Amounts,
        capacity: &[(Window, u64)],
    ) -> Option<Markup> {
        let allocated = of(total).allocated.filter(|allocated| *allocated > 0.0)?;
        let mean = |get: fn(&Account) -> Option<f64>| {
            move |period: Window, line: Option<&Line>| match line.map(|line| of(&line.amounts)) {
                Some(account) if account.allocated != Some(0.0) => Some(get(account)? / period.length().0 as f64),
                _ => get(of(total)).map(|_| 0.0),
            }
        };
        let installed = |period: Window, _: Option<&Line>| {
            let parts = capacity.iter().filter_map(|(window, count)| {
                Some(window.within(period).length().share_of(period.length())? * *count as f64)
            });
            Some(parts.sum()).filter(|count| *count > 0.0)
        };
        let is_partly_measured = of(total).measured().is_some_and(|share| share < 0.995);
        let there_was: f64 = self
            .periods
            .iter()
            .filter_map(|(period, _)| Some(installed(*period, None)? * period.length().0 as f64))
            .sum();
        let utilization = Some(allocated / there_was).filter(|share| share.is_finite());
        let mut traces = vec![
            self.trace("Allocated", Style::Area, 0, mean(|account| account.allocated)),
            self.trace(
                if is_partly_measured { "Used by measured jobs" } else { "Used" },
                Style::Area,
                1,
                mean(Account::used),
            ),
        ];
        // Far above the rest, it would flatten them.
        traces.extend((utilization > Some(0.15)).then(|| self.trace("In the cluster", Style::Limit, 0, installed)));
        let note = utilization.map(|share| format!("; {} allocated of what there was", human::whole_percent(share)));
        Chart {
            title,
            note: format!("on average{}", note.unwrap_or_default()),
            scale,
            traces,
            labels: Some(&self.labels),
        }
        .markup()
    }

    fn waits(&self) -> Option<Markup> {
        let wait = |pick: fn(Waits) -> Seconds| move |_, line: Option<&Line>| Some(pick(line?.waits?).0 as f64);
        let traces = vec![
            self.trace("9 in 10 within", Style::Area, 0, wait(|waits| waits.p90)),
            self.trace("Median", Style::Area, 1, wait(|waits| waits.median)),
        ];
        Chart {
            title: "Queue waits",
            note: "by when jobs started".to_owned(),
            scale: Scale::Seconds,
            traces,
            labels: Some(&self.labels),
        }
        .markup()
    }
}

fn charts(
    subject: &Subject,
    history: &mut dyn History,
    breakdown: &Breakdown,
    lines: &[Line],
    total: &Amounts,
) -> Result<Markup> {
    let (Subject { visit, query, .. }, window) = (subject, breakdown.query.window);
    let bounds: Vec<_> =
        [window.start].into_iter().chain(breakdown.edges.iter().copied()).chain([window.end]).collect();
    let mut lines = lines.iter().peekable();
    let periods = bounds
        .windows(2)
        .map(|pair| (Window { start: pair[0], end: pair[1] }, lines.next_if(|line| line.period.start == pair[0])));
    let period = period_for(window);
    let label = |start| if period == Period::Week { Period::Day } else { period }.label(start, &visit.clock);
    let timeline = Timeline { periods: periods.collect(), labels: bounds.iter().copied().map(label).collect() };
    let is_whole_site =
        visit.sees_all && visit.address.filter() == visit.address.to("", &["since", "until", "cluster"]).filter();
    let mut events = if is_whole_site { history.site("event", Some(window))? } else { Vec::new() };
    events.retain(|event| sledger_model::is_named(&query.clusters, &event.cluster));
    let capacity = |count: fn(&sledger_model::Resources) -> Option<u64>| {
        let sizes = events.iter().filter_map(|event| match &event.fact {
            Fact::Event { node, resources, .. } if node.is_empty() => event.fact.window().zip(count(resources)),
            _ => None,
        });
        sizes.collect::<Vec<_>>()
    };
    let charts = [
        timeline.load("CPUs", RESOURCES[0], Scale::Count, total, &capacity(|all| all.cpus.map(u64::from))),
        timeline.waits(),
        timeline.load("Memory", RESOURCES[1], Scale::Bytes, total, &capacity(|all| Some(all.memory?.bytes().0))),
        timeline.load("GPUs", RESOURCES[2], Scale::Count, total, &capacity(sledger_model::Resources::gpus)),
    ];
    Ok(chart::group(&format!("By {}", period.name()), charts))
}

fn largest(visit: &Visit, title: &str, key: Key, mut lines: Vec<Line>) -> Markup {
    lines.sort_by(|one, other| {
        other.amounts.cpu.allocated.partial_cmp(&one.amounts.cpu.allocated).unwrap_or(std::cmp::Ordering::Equal)
    });
    lines.truncate(ROWS);
    let figures = [
        ("cpu_allocated_seconds", "CPU-h"),
        ("cpu_efficiency", "CPU%"),
        ("gpu_allocated_seconds", "GPU-h"),
        ("memory_efficiency", "Mem%"),
        ("jobs", "Jobs"),
    ];
    let columns = usage::showing(By::keys(&[key]).columns(&visit.clock), &figures);
    let all = visit.address.to("usage", &FILTERS).with("by", columns[0].key);
    parts::section(title, Some(("All", all)), super::usage::table(visit, title, &columns, &lines, None))
}

fn advice_for(subject: &Subject, history: &mut dyn History) -> Result<Markup> {
    let whole = subject.query.window;
    let window = Window { start: whole.start.max(Timestamp(whole.end.0 - advice::USUAL_SPAN.0 as i64)), ..whole };
    let mut all = advice::for_all(history, &Query { window, ..subject.query.clone() }, subject.visit.clock.now)?;
    all.retain(sledger_model::Advice::has_news);
    let card = |advice: &sledger_model::Advice| {
        let name = advice.like.particulars.name.known().unwrap_or("Unnamed");
        parts::advice_card(advice, html! { h3 { a href=(Address::of_job(&advice.like)) { (printable(name)) } } })
    };
    let cards = html! { .halves { @for advice in all.iter().take(MOST_ADVICE) { (card(advice)) } } };
    Ok(html! { @if !all.is_empty() { (parts::section("Advice", None, cards)) } })
}

fn latest_jobs(subject: &Subject, history: &mut dyn History) -> Result<Markup> {
    let (visit, latest) = (subject.visit, jobs::first_few(history, &subject.search(true), ROWS)?);
    let all = visit.address.to("jobs", &FILTERS).with("since", visit.address.get("since").unwrap_or("30d"));
    Ok(parts::section("Latest jobs", Some(("All", all)), parts::jobs_table(visit, &latest, None)))
}

pub fn page(visit: &Visit, history: &mut dyn History) -> Result<Answer> {
    let (subject, now) = (Subject::of(visit, 30)?, visit.clock.now);
    let (kind, name, keys) = match visit.address.page {
        "user" => ("User", required(visit, "user")?, [Key::Account, Key::Name]),
        "account" => ("Account", required(visit, "account")?, [Key::User, Key::User]),
        _ => ("", "Overview", [Key::Account, Key::User]),
    };
    let window = subject.window_to_draw(history)?;
    let grouping = |keys: &[Key], by_period| Grouping { keys: keys.to_vec(), by_period, with_waits: keys.is_empty() };
    let breakdown = Breakdown {
        query: usage::for_sums(history, Query { window, ..subject.query.clone() })?,
        groupings: vec![
            grouping(&[], false),
            grouping(&[], true),
            grouping(&keys[..1], false),
            grouping(&keys[1..], false),
        ],
        edges: typed(period_for(window).edges(window, &visit.clock))?,
        prices: None,
        now,
    };
    let mut lines = history.usage(&breakdown)?.into_iter();
    let [total, periods, large, wasteful] = [(); 4].map(|()| lines.next().unwrap_or_default());
    let Some(total) = total.first() else { return Ok(subject.frame(kind, name, subject.nothing(history)?)) };
    let wasteful =
        super::waste::table(visit, "Most idle", &keys[1..], &waste::worst(wasteful, &total.amounts, ROWS), 4);
    let watch = Watch::of(history, &subject.query, USUAL_PATIENCE, now)?;
    let is_personal = kind == "User" || !visit.sees_all || total.waits.is_none();
    let content = html! {
        (tiles(visit, total))
        @if !watch.idle.is_empty() { (super::waste::idle_now(visit, &watch)) }
        (charts(&subject, history, &breakdown, &periods, &total.amounts)?)
        .halves {
            (largest(visit, if keys[0] == Key::User { "Top users" } else { "Top accounts" }, keys[0], large))
            (parts::section("Most left idle", Some(("All", visit.address.to("waste", &FILTERS))), wasteful))
        }
        @if kind == "User" { (advice_for(&subject, history)?) }
        @if is_personal || !kind.is_empty() { (latest_jobs(&subject, history)?) }
    };
    Ok(subject.frame(kind, name, content))
}
