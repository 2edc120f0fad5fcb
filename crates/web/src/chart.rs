//! The figures of a chart. assets/chart.js draws them.

use maud::{Markup, html};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum Scale {
    Count,
    Bytes,
    BytesASecond,
    Seconds,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Area,
    Line,
    Dashed,
    /// What there was to use.
    Limit,
}

/// Each of `values` holds from one of `edges` to the next.
pub struct Trace {
    pub name: String,
    pub style: Style,
    pub colour: usize,
    pub edges: Vec<f64>,
    pub values: Vec<Option<f64>>,
}

pub struct Chart<'a> {
    pub title: &'a str,
    pub note: String,
    pub scale: Scale,
    pub traces: Vec<Trace>,
    /// One for each stretch of the first trace. Without them, edges are seconds since a job's start.
    pub labels: Option<&'a [String]>,
}

/// A screen shows no more digits.
fn brief(number: f64) -> Value {
    if number.abs() >= 1e4 { (number.round() as i64).into() } else { ((number * 1e3).round() / 1e3).into() }
}

impl Chart<'_> {
    /// None if nothing in it was measured.
    pub fn markup(mut self) -> Option<Markup> {
        self.traces.retain(|trace| trace.values.iter().any(Option::is_some));
        self.traces.iter().find(|trace| trace.style != Style::Limit)?;
        let style = |trace: &Trace| ["area", "line", "dashed", "limit"][trace.style as usize];
        let trace = |trace: &Trace| {
            json!({
                "name": sledger_report::printable(&trace.name),
                "style": style(trace),
                "colour": trace.colour,
                "edges": trace.edges.iter().copied().map(brief).collect::<Value>(),
                "values": trace.values.iter().map(|value| value.map(brief)).collect::<Value>(),
            })
        };
        let scale = ["count", "bytes", "rate", "seconds"][self.scale as usize];
        let figures = json!({ "scale": scale, "labels": self.labels, "traces": self.traces.iter().map(trace).collect::<Value>() });
        Some(html! {
            figure.card.chart {
                figcaption { h3 { (self.title) } span.quiet { (self.note) } }
                .plot data-chart=(figures) tabindex="0" role="img"
                    aria-label={ (self.title) " over time. Plus and minus zoom, the arrow keys move, and 0 shows all." } {}
                noscript { p.quiet { "Charts need JavaScript." } }
                ul.legend aria-live="polite" {
                    @for trace in &self.traces {
                        li class={ (style(trace)) " c" (trace.colour) } { (sledger_report::printable(&trace.name)) " " output {} }
                    }
                }
            }
        })
    }
}

/// They zoom together.
pub fn group(title: &str, charts: impl IntoIterator<Item = Option<Markup>>) -> Markup {
    let charts: Vec<_> = charts.into_iter().flatten().collect();
    html! {
        @if !charts.is_empty() {
            section {
                .heading {
                    h2 { (title) }
                    .zoom role="group" aria-label="Zoom" hidden {
                        span.quiet { "Drag across a chart to zoom" }
                        button type="button" data-key="+" aria-label="Zoom in" { "+" }
                        button type="button" data-key="-" aria-label="Zoom out" { "−" }
                        button type="button" data-key="0" { "All" }
                    }
                }
                .charts { @for chart in charts { (chart) } }
            }
        }
    }
}
