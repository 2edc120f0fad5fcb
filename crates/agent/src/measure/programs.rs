//! What was used under each name.

use foldhash::HashMap;
use minicbor::{Decode, Encode};
use sledger_model::{Program, Text};

/// Programs can rename themselves without end. The CPU time of the rest still counts, under no name.
const MOST_PROGRAMS: usize = 256;

#[derive(Clone, Debug, Default, Encode, Decode)]
#[cbor(transparent)]
pub struct Programs(#[n(0)] HashMap<Text, Program>);

impl Programs {
    pub fn add(&mut self, program: Program) {
        let has_room = self.0.len() < MOST_PROGRAMS;
        match self.0.get_mut(&program.name) {
            Some(known) => known.absorb(&program),
            None if has_room => drop(self.0.insert(program.name.clone(), program)),
            None => {}
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Program> {
        self.0.values().cloned()
    }
}
