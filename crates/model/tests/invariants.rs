use std::ops::ControlFlow;

use proptest::collection::vec;
use proptest::prelude::*;
use sledger_model::Statistic::{Average, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
use sledger_model::{Direction, Note, NoteValue, Notes, Resource, Statistics, encode, hostlist};

proptest! {
    #[test]
    fn statistics_and_notes_decode_as_they_were(values in vec(vec(prop::option::of(prop_oneof![0..3u64, any::<u64>()]), 8), 4)) {
        let (mut statistics, mut notes) = (Statistics::default(), Notes::default());
        let kinds = [Resource::Cpu, Resource::Pages, Resource::Other("gres/gpu".into()), Resource::Cpu];
        for ((resource, direction), values) in kinds.into_iter().zip([Direction::In, Direction::Out, Direction::Out, Direction::Out]).zip(&values) {
            let spread = statistics.entry(resource, direction);
            [Average, Max, Min, Total, MaxTask, MinTask, MaxNode, MinNode].into_iter().zip(values).for_each(|(which, value)| spread.set(which, *value));
        }
        for (note, value) in [Note::QosId, Note::Layout, Note::OriginalSluid, Note::Governor].into_iter().zip(&values[0]) {
            notes.set(note, value.map_or(NoteValue::Text("text".into()), NoteValue::Number));
        }
        let both = (statistics, notes);
        prop_assert_eq!(minicbor::decode::<(Statistics, Notes)>(&encode(&both)).unwrap(), both);
    }
}

proptest! {
    #[test]
    fn a_compressed_host_list_has_the_same_hosts(hosts in vec("(n|gpu-|r1n)(0?[0-3]|9|10|x)", 0..12)) {
        let (list, mut expanded) = (hostlist::compress(hosts.iter().map(String::as_str)), Vec::new());
        let _ = hostlist::try_each(&list, |host| {
            expanded.push(host.to_owned());
            ControlFlow::Continue(())
        });
        prop_assert_eq!(expanded, hosts);
    }
}
