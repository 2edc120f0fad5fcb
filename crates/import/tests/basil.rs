//! An inventory with bytes changed at random is refused or read, and never crashes the reader.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const REPLY: &[u8] = include_bytes!("../../../testdata/basil/1.3.xml");

proptest! {
    #[test]
    fn no_damage_crashes_the_reader(damage in vec((any::<Index>(), select(b"0199-<>/&;=\" \n\xff".to_vec())), 1..4)) {
        let mut text = REPLY.to_vec();
        for (place, byte) in damage {
            *place.get_mut(&mut text) = byte;
        }
        if let Ok(inventory) = sledger_import::read_inventory(&text[..]) {
            prop_assert!(inventory.nodes.len() <= 5 && inventory.nodes.iter().all(|node| node.cpus <= Some(4)));
        }
    }

    #[test]
    fn a_reply_that_is_cut_short_is_refused(length in 0..REPLY.trim_ascii_end().len()) {
        prop_assert!(sledger_import::read_inventory(&REPLY[..length]).is_err());
    }
}
