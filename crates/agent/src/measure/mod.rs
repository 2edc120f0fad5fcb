//! Measuring trees of processes that we started. docs/measurement.md explains the method.

mod meter;
mod pace;
mod sharing;
mod task;
mod tracked;

pub use meter::{Meter, Reading};
pub use pace::{Budget, Pace};
pub use sharing::Sharing;
pub use task::{Clock, Task};
