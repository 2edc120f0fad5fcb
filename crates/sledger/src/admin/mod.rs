//! The commands with which a cluster is set up and looked after.

pub mod backup;
pub mod copy;
pub mod doctor;
pub mod nodes;
pub mod setup;
pub mod token;
