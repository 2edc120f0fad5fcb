//! Units, records, queries and the rules that derive what is shown. No I/O.
//!
//! The `#[n(..)]` numbers are the stored format of ledgers and spool files: never change or reuse one. A new field
//! must be an `Option` or carry `#[cbor(default)]`, so that older records keep decoding.

mod advice;
mod agent;
mod assessment;
mod breakdown;
mod combine;
mod device;
mod digest;
mod finding;
mod hardware_use;
pub mod hostlist;
mod inventory;
mod job;
mod measurement;
mod merge;
mod notes;
mod prices;
mod query;
mod scope;
mod selection;
mod series;
mod site;
mod statistics;
mod step;
mod text;
mod units;
mod usage;

pub use advice::*;
pub use agent::*;
pub use assessment::*;
pub use breakdown::*;
pub use device::*;
pub use digest::*;
pub use finding::*;
pub use hardware_use::*;
pub use inventory::*;
pub use job::*;
pub use measurement::*;
pub use notes::*;
pub use prices::*;
pub use query::*;
pub use scope::*;
pub use selection::*;
pub use series::*;
pub use site::*;
pub use statistics::*;
pub use step::*;
pub use text::*;
pub use units::*;
pub use usage::*;

/// The stored form of any record.
pub fn encode<T: minicbor::Encode<()>>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    minicbor::encode(value, &mut bytes).expect("writing to memory cannot fail");
    bytes
}

/// For leaving a flag out of a stored record. Absent fields at a record's end take no room.
fn is_false(flag: &bool) -> bool {
    !flag
}
