//! What a site charges.

use minicbor::{Decode, Encode};

use crate::{Payer, State, Text, Window, is_named};

/// For an hour of each thing that a job holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Rates {
    #[n(0)] pub cpu: f64,
    #[n(1)] pub memory_gib: f64,
    #[n(2)] pub gpu: f64,
    #[n(3)] pub node: f64,
    #[n(4)] pub billing: f64,
}

/// An empty list sets no condition.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[rustfmt::skip]
pub struct Price {
    #[n(0)] pub clusters: Vec<Text>,
    #[n(1)] pub accounts: Vec<Text>,
    #[n(2)] pub partitions: Vec<Text>,
    #[n(3)] pub qos: Vec<Text>,
    #[n(4)] pub gpu_types: Vec<Text>,
    #[n(5)] pub states: Vec<State>,
    #[n(6)] pub valid: Window,
    #[n(7)] pub rates: Rates,
}

impl Price {
    pub fn fits_payer(&self, payer: &Payer) -> bool {
        is_named(&self.clusters, &payer.cluster)
            && is_named(&self.accounts, &payer.account)
            && is_named(&self.partitions, &payer.partition)
            && is_named(&self.qos, &payer.qos)
    }

    pub fn fits_run(&self, state: Option<State>, gpu_type: &str) -> bool {
        (self.states.is_empty() || state.is_some_and(|state| self.states.contains(&state)))
            && is_named(&self.gpu_types, gpu_type)
    }
}
