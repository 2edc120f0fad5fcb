//! What agents, commands and the server say to each other, and the client that says it. docs/api.md has the routes.
//!
//! The `#[n(..)]` numbers are as fixed as those of the model: an older agent or command must go on working.

mod client;
pub mod munge;
mod question;
pub mod sealed;
mod shipment;
mod unix;

pub use client::{Client, Endpoint, Error, Pages};
pub use question::*;
pub use shipment::*;

pub const DEFAULT_PORT: u16 = 6821;

/// A refusal is lost if the server hangs up while the client still writes. So the server reads a body of up to this size
/// before all else, and the client asks before it sends a larger one.
pub const SMALL_BODY: usize = 32 << 10;

pub mod route {
    pub const SHIPMENTS: &str = "/v1/shipments";
    pub const PAGES: &str = "/v1/ledger/pages";
    pub const DIGESTS: &str = "/v1/ledger/digests";
    pub const QUESTIONS: &str = "/v1/ledger/questions";
    pub const BATCHES: &str = "/v1/ledger/batches";
    pub const BACKUP: &str = "/v1/backup";
}

/// On every answer while the feed from slurmdbd is stale: what to tell the user.
pub const WARNING_HEADER: &str = "sledger-warning";
