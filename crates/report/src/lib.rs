//! The field table and every renderer. No SQL.

pub mod advice;
pub mod audit;
pub mod export;
pub mod filter;
pub mod fleet;
mod history;
pub mod human;
pub mod idle;
pub mod inventory;
pub mod job;
pub mod jobs;
mod metric;
pub mod node;
pub mod people;
pub mod period;
pub mod sacct;
pub mod seff;
pub mod sheet;
pub mod sreport;
pub mod table;
pub mod top;
mod truncate;
pub mod usage;
pub mod waste;

pub use history::{History, Unanswerable};
pub use human::{count, printable};
pub use sledger_slurm::{View, prepare};
