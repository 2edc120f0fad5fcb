//! A series as one line of block characters.

use sledger_model::Point;

const WIDTH: usize = 40;
const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub struct Sparkline {
    pub text: String,
    pub highest: f64,
}

/// Each column with the stretches of time that overlap it: their two ends, and the seconds of overlap.
fn draw(
    points: &[Point],
    column: impl Fn(&mut dyn Iterator<Item = (&[Point], f64)>, f64) -> Option<f64>,
) -> Option<Sparkline> {
    let (start, end) = (points.first()?.time.as_seconds(), points.last()?.time.as_seconds());
    let width = (end - start) / WIDTH as f64;
    let values: Vec<Option<f64>> = (0..WIDTH)
        .map(|index| {
            let (from, to) = (start + width * index as f64, start + width * (index + 1) as f64);
            let overlap = |pair: &[Point]| pair[1].time.as_seconds().min(to) - pair[0].time.as_seconds().max(from);
            column(
                &mut points.windows(2).map(|pair| (pair, overlap(pair))).filter(|(_, overlap)| *overlap > 0.0),
                width,
            )
        })
        .collect();
    let highest = values.iter().flatten().copied().reduce(f64::max).filter(|highest| *highest > 0.0)?;
    let block = |value: &Option<f64>| value.map_or(' ', |value| BLOCKS[(value / highest * 7.0).round() as usize]);
    Some(Sparkline { text: values.iter().map(block).collect(), highest })
}

/// How fast a counter rose, a second.
pub fn rate(points: &[Point], counter: impl Fn(&Point) -> Option<f64>) -> Option<Sparkline> {
    draw(points, |stretches, width| {
        let rise = |(pair, overlap): (&[Point], f64)| {
            Some(
                (counter(&pair[1])? - counter(&pair[0])?).max(0.0) * overlap
                    / (pair[1].time - pair[0].time).as_seconds(),
            )
        };
        stretches.filter_map(rise).reduce(|sum, rise| sum + rise).map(|rise| rise / width)
    })
}

/// The highest that memory stood.
pub fn memory(points: &[Point]) -> Option<Sparkline> {
    draw(points, |stretches, _| stretches.filter_map(|(pair, _)| pair[1].memory_high).max().map(|bytes| bytes.0 as f64))
}
