//! The web pages, as text made from a [`History`]. Knows nothing of HTTP or of who may see what.

mod address;
mod chart;
mod frame;
mod pages;
mod parts;

pub use address::Address;
use anyhow::Result;
pub use frame::sign_in;
use sledger_model::Text;
use sledger_report::{History, Unanswerable};
use sledger_slurm::moment::Clock;

/// All are at one level and link to each other by name, so they work below any path of a proxy.
pub const PAGES: [&str; 8] = ["", "jobs", "job", "usage", "waste", "user", "account", "node"];

/// Each with its type and content.
pub const ASSETS: [(&str, &str, &str); 4] = [
    ("style.css", "text/css; charset=utf-8", include_str!("../assets/style.css")),
    ("theme.js", "text/javascript; charset=utf-8", include_str!("../assets/theme.js")),
    ("chart.js", "text/javascript; charset=utf-8", include_str!("../assets/chart.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

pub struct Visit {
    pub address: Address,
    pub clock: Clock,
    pub viewer: Text,
    /// Otherwise only their own jobs, and those of the accounts that they coordinate.
    pub sees_all: bool,
    pub may_sign_out: bool,
    pub warning: Option<String>,
}

pub enum Answer {
    Page(String),
    NotFound(String),
    BadRequest(String),
    Csv(Vec<u8>),
}

pub fn answer(visit: &Visit, history: &mut dyn History) -> Result<Answer> {
    pages::page(visit, history).or_else(|error| {
        let Unanswerable(cause) = error.downcast()?;
        Ok(Answer::BadRequest(pages::refused(visit, &cause)))
    })
}
