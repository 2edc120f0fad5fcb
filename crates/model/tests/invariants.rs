use std::ops::ControlFlow;

use proptest::collection::vec;
use proptest::prelude::*;
use sledger_model::Statistic::{Average, Max, MaxNode, MaxTask, Min, MinNode, MinTask, Total};
use sledger_model::{
    Bytes, Direction, Micros, Note, NoteValue, Notes, Point, Resource, Series, Statistics, encode, hostlist,
};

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
    #![proptest_config(ProptestConfig::with_cases(16))]

    #[test]
    fn thinning_keeps_totals_and_extremes(readings in vec((1..90_000_000u64, any::<u32>()), 1000..6000)) {
        let (mut series, mut time) = (Series::default(), Micros(0));
        for (gap, memory) in &readings {
            time += Micros(*gap);
            let memory = Some(Bytes((*memory).into()));
            series.push(Point { time, cpu: time, memory_low: memory, memory_high: memory, ..Point::default() });
        }
        let points = series.points();
        let memory = || readings.iter().map(|(_, memory)| Some(Bytes((*memory).into())));
        prop_assert!((400..=Series::MAX_POINTS).contains(&points.len()) && points.is_sorted_by_key(|point| point.time));
        prop_assert_eq!(points.last().unwrap().cpu, time);
        prop_assert_eq!(points.iter().map(|point| point.memory_high).max(), memory().max());
        prop_assert_eq!(points.iter().map(|point| point.memory_low).min(), memory().min());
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

proptest! {
    /// Each part is its delay, and for each point the time since the last and the CPU time used in it.
    #[test]
    fn series_of_several_nodes_add_up(
        parts in proptest::collection::vec((0..3000u64, proptest::collection::vec((1..900u64, 0..900u64), 1..40)), 1..6),
    ) {
        let series = |steps: &Vec<(u64, u64)>| {
            let (mut series, mut point) = (Series::default(), Point { memory_high: Some(Bytes(10)), ..Point::default() });
            series.push(point);
            for (time, cpu) in steps {
                point = Point { time: point.time + Micros(*time), cpu: point.cpu + Micros(*cpu), ..point };
                series.push(point);
            }
            series
        };
        let each: Vec<_> = parts.iter().map(|(delay, steps)| (Micros(*delay), series(steps))).collect();
        let sum = Series::sum(&each.iter().map(|(delay, series)| (*delay, series)).collect::<Vec<_>>());
        let total: u64 = parts.iter().flat_map(|(_, steps)| steps).map(|(_, cpu)| cpu).sum();
        prop_assert_eq!(sum.points().last().map(|point| point.cpu), Some(Micros(total)));
        prop_assert!(sum.points().is_sorted_by_key(|point| point.cpu) && sum.points().is_sorted_by_key(|point| point.time));
        prop_assert!(sum.points().iter().all(|point| point.memory_high <= Some(Bytes(10 * parts.len() as u64))));
    }
}
