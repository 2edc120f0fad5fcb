//! The field table and every renderer. No SQL.

pub mod audit;
pub mod fleet;
mod human;
pub mod inventory;
pub mod job;
mod metric;
pub mod node;
pub mod people;
pub mod sacct;
pub mod seff;
pub mod sreport;
pub mod table;
pub mod top;
mod truncate;

pub use human::{count, printable};
pub use sledger_slurm::{View, prepare};
