//! Real listings with bytes changed at random: each is refused or read, and none crashes the reader.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use sledger_import::{Error, Options};
use sledger_model::Item;

const DELIMITED: &[u8] = include_bytes!("../../../testdata/26.05/sacct.txt");
const ALIGNED: &[u8] = include_bytes!("../../../testdata/26.05/sacct-default.txt");
const JSON: &[u8] = br#"{"jobs": [{"job_id": 9, "nodes": "n[1-2]", "state": {"current": ["FAILED"]},
    "array": {"job_id": 9, "task": "0x249"}, "time": {"submission": 1673275023, "limit": {"set": true, "number": 14}},
    "steps": [{"step": {"id": "9.0+1"}, "state": "FAILED", "nodes": {"range": "n[1-2]"},
    "tres": {"requested": {"max": [{"type": "cpu", "count": 6660, "node": "n2"}]}}}]}]}"#;

fn first_lines(text: &[u8], count: usize) -> Vec<u8> {
    text.split_inclusive(|byte| *byte == b'\n').take(count).flatten().copied().collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1500))]

    #[test]
    fn no_damage_crashes_the_reader(
        mut text in select(vec![first_lines(DELIMITED, 4), first_lines(ALIGNED, 6), JSON.to_vec()]),
        damage in vec((any::<Index>(), select(b"0199|||-+_.,:[]\" \n\xc3\xff".to_vec())), 1..5),
    ) {
        for (place, byte) in damage {
            *place.get_mut(&mut text) = byte;
        }
        if let Ok(history) = sledger_import::read(&text[..], "test", &Options::default()) {
            let mut steps_are_in_order = true;
            history.each_item(|item| {
                if let Item::Job(record) = item {
                    steps_are_in_order &= record.steps.is_sorted_by_key(|step| step.key());
                }
                Ok::<_, Error>(())
            }).unwrap();
            prop_assert!(steps_are_in_order);
        }
    }
}
