use proptest::collection::vec;
use proptest::prelude::*;
use sledger_model::{
    Bytes, GpuLoad, Hardware, HardwareSeries, HardwareUse, Increase, Metric, Micros, Point, Seconds, Series,
    StepSeries, encode,
};

fn series(points: impl IntoIterator<Item = Point>) -> Series {
    let mut series = Series::default();
    points.into_iter().for_each(|point| series.push(point));
    series
}

fn at(seconds: u64) -> Point {
    Point { time: Seconds(seconds).micros(), ..Point::default() }
}

fn column(series: &Series, get: fn(&Point) -> Option<Bytes>) -> Vec<Option<u64>> {
    series.points().iter().map(|point| get(point).map(|bytes| bytes.0)).collect()
}

fn is_rounded_down(kept: u64, value: u64, scale: u64) -> bool {
    kept <= value && value - kept <= scale / 128
}

fn from_hex(text: &str) -> Vec<u8> {
    let digits: String = text.split_whitespace().collect();
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

/// From a ledger that was written before series were packed. The figures are as another CBOR decoder reads them.
#[test]
fn a_series_of_plain_points_still_decodes() {
    let saved = from_hex(
        "8182f68284861909ff0000000000861952d5194523001a000870001a005b0ccc1a002dc6c18619f313194e461a000370001a000410001a00
         5beecc1a002dc6ed861a0001f94d195885001a000370001a005beecc1a002dc6ed00",
    );
    let expected = [
        [2559, 0, 0, 0, 0, 0],
        [21205, 17699, 0, 552960, 5967052, 3000001],
        [62227, 20038, 225280, 266240, 6024908, 3000045],
        [129357, 22661, 0, 225280, 6024908, 3000045],
    ];
    let point = |[time, cpu, sizes @ ..]: [u64; 6]| {
        let [memory_low, memory_high, read, written] = sizes.map(|size| Some(Bytes(size)));
        Point { time: Micros(time), cpu: Micros(cpu), memory_low, memory_high, read, written, ..Point::default() }
    };
    assert_eq!(minicbor::decode::<Vec<StepSeries>>(&saved).unwrap()[0].series.points(), expected.map(point));
}

/// Worked out from docs/measurement.md.
#[test]
fn the_packed_form_stays_as_it_is() {
    // Three points; time, CPU, highest memory and, with a gap, Lustre's reads. Then a line for each.
    let saved = from_hex(
        "83 80 00 58 19  03 8b02 8002
         3c  14 14 14
         00  00 00 00
         e807  00 f607 ad06
         02 05  07  04 06",
    );
    let point = |time, high, lustre: Option<u64>| Point {
        time: Micros(time),
        memory_high: Some(Bytes(high)),
        lustre_read: lustre.map(Bytes),
        ..Point::default()
    };
    let points = [point(10, 0, None), point(30, 1000, Some(2)), point(60, 100, Some(7))];
    assert_eq!(minicbor::decode::<Series>(&saved).unwrap().points(), points);
    assert_eq!(encode(&series(points)), saved);
}

#[test]
fn a_release_that_knows_only_plain_points_reads_an_empty_series() {
    #[derive(minicbor::Decode)]
    struct Plain(#[n(0)] Vec<Point>, #[n(1)] Micros);
    let Plain(points, resolution) = minicbor::decode(&encode(&series((0..50).map(at)))).unwrap();
    assert_eq!((points, resolution), (Vec::new(), Micros(0)));
}

fn lustre_readings(readings: &[(u64, u64)]) -> (HardwareSeries, HardwareUse) {
    let mut hardware = HardwareSeries::default();
    for (second, bytes) in readings {
        hardware.push(Hardware::Lustre, Point { lustre_read: Some(Bytes(*bytes)), ..at(*second) });
    }
    let amount = readings.last().unwrap().1;
    let total = Increase { hardware: Hardware::Lustre, device: "a".into(), metric: Metric::ReadBytes, amount };
    (hardware, HardwareUse { increases: vec![total], ..HardwareUse::default() })
}

#[test]
fn a_slow_counter_is_spread_over_the_samples_and_ends_with_its_last_reading() {
    let (hardware, totals) = lustre_readings(&[(4, 40), (6, 240)]);
    let laid_over = |last| column(&hardware.laid_over(&series((0..=last).map(at)), &totals), |point| point.lustre_read);
    assert_eq!(laid_over(8), [&[0, 10, 20, 30, 40, 140, 240].map(Some)[..], &[None; 2]].concat());
    assert_eq!(laid_over(5), [0, 10, 20, 30, 40, 240].map(Some), "the last reading came after the last sample");
}

#[test]
fn gpu_figures_are_there_only_if_the_totals_have_them() {
    let (mut hardware, samples) = (HardwareSeries::default(), series([0, 3, 6, 9].map(at)));
    for (second, memory) in [(1, 5), (2, 90), (3, 7), (9, 8)] {
        hardware.push(Hardware::Gpu, Point { gpu_memory: Some(Bytes(memory)), ..at(second) });
    }
    let memory = |gpu_load| {
        let totals = HardwareUse { gpu_load, ..HardwareUse::default() };
        column(&hardware.laid_over(&samples, &totals), |point| point.gpu_memory)
    };
    assert_eq!(memory(Some(GpuLoad { busy: None, peak_memory: Some(Bytes(90)) })), [0, 90, 7, 8].map(Some));
    assert_eq!([memory(None), memory(Some(GpuLoad::UNKNOWN))], [[None; 4]; 2]);
}

#[test]
fn a_sum_does_not_fall_where_one_node_has_yet_to_be_read() {
    let node = |read_until: u64| {
        series(
            (0..5).map(|second| Point { fabric_sent: (second <= read_until).then_some(Bytes(second)), ..at(second) }),
        )
    };
    let sum = Series::sum(&[(Micros(0), &node(1)), (Micros(0), &node(3))]);
    assert_eq!(column(&sum, |point| point.fabric_sent), [Some(0), Some(2), Some(3), Some(4), None]);
    assert_eq!(column(&sum, |point| point.lustre_read), [None; 5]);
}

#[test]
fn a_lone_part_is_only_delayed() {
    let part = series((0..40).map(|time| Point { time: Micros(time), cpu: Micros(time), ..Point::default() }));
    let mut sum = Series::sum(&[(Micros(7), &Series::sum(&[(Micros(100), &part)]))]);
    let times = |series: &Series| series.points().iter().map(|point| point.time.0).collect::<Vec<_>>();
    assert_eq!(times(&minicbor::decode(&encode(&sum)).unwrap()), Vec::from_iter(107..147));
    (147..200).for_each(|time| sum.push(Point { time: Micros(time), ..Point::default() }));
    assert_eq!(times(&sum), Vec::from_iter(107..200));
}

#[test]
fn a_node_that_has_ended_holds_no_memory() {
    let node = |last| series((0..=last).map(|second| Point { gpu_memory: Some(Bytes(10)), ..at(second) }));
    let sum = Series::sum(&[(Micros(0), &node(1)), (Micros(0), &node(4))]);
    assert_eq!(column(&sum, |point| point.gpu_memory), [20, 20, 20, 10, 10].map(Some));
}

fn any_size() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..=64u32).prop_map(|(bits, shift)| bits.checked_shr(shift).unwrap_or(0))
}

/// For each point, the rise of a counter and the level of a gauge, each of which may be absent.
fn any_points() -> impl Strategy<Value = Vec<Point>> {
    let size = || prop::option::weighted(0.9, any_size());
    vec((size(), size()), 0..60).prop_map(|figures| {
        let mut total = Bytes(0);
        let point = |(second, (rise, level)): (u64, (Option<u64>, Option<u64>))| {
            total += Bytes(rise.unwrap_or(0) >> 6);
            let (memory_low, memory_high) = (level.map(Bytes), level.map(Bytes));
            Point { memory_low, memory_high, lustre_written: rise.map(|_| total), ..at(second) }
        };
        (0..).zip(figures).map(point).collect()
    })
}

proptest! {
    #[test]
    fn storing_keeps_totals_and_peaks_and_rounds_the_rest_once(points in any_points()) {
        let bytes = encode(&series(points.clone()));
        let stored: Series = minicbor::decode(&bytes).unwrap();
        let kept = stored.points();
        prop_assert_eq!(encode(&series(kept.to_vec())), bytes);
        let ends = |points: &[Point]| {
            let total = points.iter().rev().find_map(|point| point.lustre_written);
            (points.len(), points.last().map(|point| point.time), total, points.iter().map(|point| point.memory_high).max())
        };
        prop_assert_eq!(ends(kept), ends(&points));
        let (mut last, mut last_kept, mut step) = (0, 0, 0);
        for (kept, point) in kept.iter().zip(&points) {
            let present = |point: &Point| [point.memory_low, point.memory_high, point.lustre_written, point.read].map(|size| size.is_some());
            prop_assert_eq!(present(kept), present(point));
            prop_assert!(kept.memory_low <= kept.memory_high);
            if let Some((kept, level)) = kept.memory_high.zip(point.memory_high) {
                prop_assert!(is_rounded_down(kept.0, level.0, level.0));
            }
            if let Some((kept, total)) = kept.lustre_written.zip(point.lustre_written) {
                prop_assert!(kept.0 >= last_kept && (total.0 > last || kept.0 == last_kept));
                step = if total.0 == last { step } else { total.0 - last_kept };
                prop_assert!(is_rounded_down(kept.0, total.0, step));
                (last, last_kept) = (total.0, kept.0);
            }
        }
    }

    #[test]
    fn damage_is_refused_or_leaves_a_series_that_can_be_used(
        points in any_points(),
        changes in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = encode(&series(points));
        changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        if let Ok(mut damaged) = minicbor::decode::<Series>(&bytes) {
            let sum = Series::sum(&[(Micros(0), &damaged), (Micros(5), &damaged)]);
            damaged.push(at(100));
            for series in [sum, damaged] {
                prop_assert_eq!(minicbor::decode::<Series>(&encode(&series)).unwrap().points().len(), series.points().len());
            }
        }
    }

    #[test]
    fn packed_points_that_are_cut_short_are_refused(points in any_points(), cut in any::<prop::sample::Index>()) {
        prop_assume!(!points.is_empty());
        type Stored<'a> = (Vec<Point>, Micros, &'a minicbor::bytes::ByteSlice);
        let bytes = encode(&series(points));
        let (plain, resolution, packed): Stored = minicbor::decode(&bytes).unwrap();
        let shorter: Stored = (plain, resolution, packed[..1 + cut.index(packed.len() - 1)].into());
        prop_assert!(minicbor::decode::<Series>(&encode(&shorter)).is_err());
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
            series.push(Point { time, cpu: time, memory_low: memory, memory_high: memory, gpu_memory: memory, fabric_sent: Some(Bytes(time.0)), ..Point::default() });
        }
        let points = series.points();
        let memory = || readings.iter().map(|(_, memory)| Some(Bytes((*memory).into())));
        prop_assert!((400..=Series::MAX_POINTS).contains(&points.len()) && points.is_sorted_by_key(|point| point.time));
        prop_assert_eq!(points.last().unwrap().cpu, time);
        prop_assert_eq!(points.iter().map(|point| point.memory_high).max(), memory().max());
        prop_assert_eq!(points.iter().map(|point| point.gpu_memory).max(), memory().max());
        prop_assert_eq!(points.last().unwrap().fabric_sent, Some(Bytes(time.0)));
        let [kept, least] = [points.iter().map(|point| point.memory_low).min(), memory().min()].map(|size| size.flatten().unwrap().0);
        prop_assert!(is_rounded_down(kept, least, least));
    }
}

proptest! {
    /// Each part is its delay, and for each point the time since the last and the CPU time used in it.
    #[test]
    fn series_of_several_nodes_add_up(
        parts in vec((0..3000u64, vec((1..900u64, 0..900u64), 1..40)), 1..6),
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
