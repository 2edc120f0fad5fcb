//! Measuring processes. docs/measurement.md explains the method.

mod meter;
mod pace;
mod programs;
mod sharing;
mod task;
mod tracked;

pub use meter::{Meter, Reading};
pub use pace::{Budget, Pace};
pub use programs::Programs;
pub use sharing::Sharing;
pub use task::{Clock, Task};
pub use tracked::{Refreshed, Tracked};
