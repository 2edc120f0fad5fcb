//! The binary, as users call it. Ignored tests need root or a real Slurm, and `.ci/run` runs them.

mod batch;
mod differential;
mod dumps;
mod exactness;
mod hardware;
mod inventory;
mod lab;
mod listings;
mod live;
mod node;
mod nvidia;
mod passthrough;
mod recorded;
mod repairs;
mod sacct;
mod seff;
mod site;
mod sreport;
mod storage;
