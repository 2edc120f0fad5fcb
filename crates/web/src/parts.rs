//! What several pages are built from.

use maud::{Markup, html};
use sledger_model::{Advice, Digest, State};
use sledger_report::sheet::{Column, Order, Tone, Unit};
use sledger_report::{advice, human, jobs, printable};
use sledger_slurm::state;

use crate::address::FILTERS;
use crate::{Address, Visit};

/// Columns of a higher rank go on a narrow screen.
const NARROW: u8 = 1;

pub fn tone(tone: Tone) -> &'static str {
    ["", "poor", "bad"][tone as usize]
}

/// One of the classes that colour a state.
pub fn mood(state: Option<State>) -> &'static str {
    match state {
        Some(State::Completed) => "good",
        Some(State::Running) => "busy",
        Some(state) if jobs::is_failure(state) => "bad",
        _ => "idle",
    }
}

pub fn badge(state: Option<State>) -> Markup {
    html! { span class={ "badge " (mood(state)) } { (state.map_or("unknown", state::name).to_lowercase().replace('_', " ")) } }
}

/// The part of a track from one fraction to another. Attributes place it, since the pages allow no inline style.
pub fn span(from: f64, to: f64, class: &str) -> Markup {
    let (from, to) = (from.clamp(0.0, 0.997), to.clamp(0.0, 1.0));
    let percent = |fraction: f64| format!("{:.2}%", fraction * 100.0);
    html! { rect class=(class) x=(percent(from)) width=(percent((to - from).max(0.003))) height="100%" rx="2" {} }
}

pub fn meter(fraction: f64, class: &str) -> Markup {
    html! { svg.meter aria-hidden="true" { (span(0.0, fraction, class)) } }
}

/// A figure to read at a glance.
pub struct Tile {
    pub label: &'static str,
    /// None if it was not measured.
    pub value: Option<String>,
    pub share: Option<(f64, Tone)>,
    pub note: String,
}

pub fn tiles(tiles: impl IntoIterator<Item = Tile>) -> Markup {
    html! {
        dl.tiles {
            @for tile in tiles {
                .card.tile {
                    dt { (tile.label) }
                    dd {
                        @match &tile.value { Some(value) => strong { (value) }, None => strong.absent { "Not measured" } }
                        @if let Some((share, shade)) = tile.share { (meter(share, tone(shade))) }
                        span.quiet { (tile.note) }
                    }
                }
            }
        }
    }
}

pub struct Table<'a, T> {
    pub visit: &'a Visit,
    pub label: &'a str,
    pub columns: &'a [Column<T>],
    /// Where the cell of a column leads, other than those of users and accounts.
    pub link: &'a dyn Fn(&str, &T) -> Option<Address>,
    /// With it, the headings sort.
    pub order: Option<&'a Order<'a, T>>,
}

impl<T> Table<'_, T> {
    fn heading(&self, column: &Column<T>) -> Markup {
        let current = self.order.filter(|order| order.column.key == column.key).map(|order| order.is_descending);
        let descends_next = current.map_or(!matches!(column.unit, Unit::Text | Unit::Efficiency), |descends| !descends);
        let sort = format!("{}{}", if descends_next { "-" } else { "" }, column.key);
        html! {
            th scope="col" class=(class(column)) title=(column.key.replace('_', " "))
                aria-sort=[current.map(|descends| if descends { "descending" } else { "ascending" })] {
                @if self.order.is_some() {
                    a href=(self.visit.address.clone().with("sort", sort).with("page", "")) { (column.heading) }
                } @else { (column.heading) }
            }
        }
    }

    fn cell(&self, column: &Column<T>, row: &T) -> Markup {
        let Some((words, shade)) = column.words(row, &self.visit.clock) else {
            return html! { td class={ (class(column)) " absent" } { "–" } };
        };
        let page = crate::PAGES.into_iter().find(|page| *page == column.key && ["user", "account"].contains(page));
        let link = page
            .map(|page| self.visit.address.beside(page).with(page, &words))
            .or_else(|| (self.link)(column.key, row));
        let shown = html! {
            @if column.key == "state" { (badge(state::parse(&words).ok())) } @else { (human::clipped(&words, 32)) }
        };
        html! {
            td class={ (class(column)) " " (tone(shade)) } title=[(words.len() > 32).then(|| printable(&words))] {
                @match link { Some(link) => a href=(link) { (shown) }, None => (shown) }
            }
        }
    }

    pub fn markup<'r>(&self, rows: impl IntoIterator<Item = &'r T> + Clone) -> Markup
    where
        T: 'r,
    {
        let has_any = |column: &Column<T>| {
            rows.clone()
                .into_iter()
                .any(|row| column.words(row, &self.visit.clock).is_some_and(|(words, _)| words != "0"))
        };
        let shown =
            self.columns.iter().filter(|column| !column.heading.is_empty() && (column.rank == 0 || has_any(column)));
        let shown: Vec<_> = shown.collect();
        scrolling(
            self.label,
            html! {
                thead { tr { @for column in &shown { (self.heading(column)) } } }
                tbody { @for row in rows { tr { @for column in &shown { (self.cell(column, row)) } } } }
            },
        )
    }
}

fn class<T>(column: &Column<T>) -> &'static str {
    match (column.unit == Unit::Text, column.rank > NARROW) {
        (true, false) => "",
        (true, true) => "spare",
        (false, false) => "number",
        (false, true) => "number spare",
    }
}

/// A table that is too wide scrolls by itself, also by the keyboard.
pub fn scrolling(label: &str, rows: Markup) -> Markup {
    html! { .card.scrolls role="region" aria-label=(label) tabindex="0" { table { (rows) } } }
}

pub fn jobs_table<'r>(
    visit: &Visit,
    rows: impl IntoIterator<Item = &'r Digest> + Clone,
    order: Option<&Order<Digest>>,
) -> Markup {
    let link = |key: &str, job: &Digest| (key == "id").then(|| Address::of_job(job));
    Table { visit, label: "Jobs", columns: &jobs::columns(), link: &link, order }.markup(rows)
}

pub fn section(title: &str, more: Option<(&str, Address)>, content: Markup) -> Markup {
    html! {
        section {
            .heading { h2 { (title) } @if let Some((words, address)) = more { a href=(address) { (words) " →" } } }
            (content)
        }
    }
}

pub fn empty(words: Markup) -> Markup {
    html! { .card.empty { (words) } }
}

const SPANS: [(&str, &str); 6] =
    [("1d", "Day"), ("7d", "Week"), ("30d", "Month"), ("90d", "Quarter"), ("1y", "Year"), ("all", "All")];

/// The page's name, the stretch of time that it covers, and the choice of another. `usual` is one of [`SPANS`].
pub fn title(visit: &Visit, kind: &str, name: &str, window: &str, usual: &str) -> Markup {
    let address = &visit.address;
    let chosen = address.get("until").is_none().then(|| address.get("since").unwrap_or(usual));
    html! {
        .title {
            div { h1 { @if !kind.is_empty() { span.kind { (kind) " " } } (printable(name)) } p.quiet { (window) } }
            nav.choices aria-label="Stretch of time" {
                @for (since, words) in SPANS {
                    a href=(address.clone().with("since", since).with("until", "").with("page", ""))
                        aria-current=[(chosen == Some(since)).then_some("true")] { (words) }
                }
            }
        }
    }
}

/// With `first` before the fields of the filter.
pub fn filter_form(address: &Address, first: Markup) -> Markup {
    let hints = ["", "", "", "", "failed, oom", "train*", "n[1-4]", "", "7d, 2026-06", "now"];
    html! {
        form.card.filters action=(Address::of(address.page)) {
            (first)
            @for (key, hint) in FILTERS.into_iter().zip(hints) {
                label { (if key == "qos" { "QOS" } else { key }) input name=(key) value=[address.get(key)] placeholder=(hint) spellcheck="false" autocapitalize="off"; }
            }
            button.primary { "Show" }
        }
    }
}

pub fn advice_card(advice: &Advice, heading: Markup) -> Markup {
    let lines = advice::sbatch_lines(advice);
    html! {
        .card.advice {
            (heading)
            @if lines.is_empty() { p { (advice::nothing_to_change(advice)) } } @else { pre tabindex="0" { code { (lines.join("\n")) } } }
            ul.quiet { @for point in advice::points(advice) { li { (point.reason) "." } } }
        }
    }
}
