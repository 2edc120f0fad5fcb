//! The stored form of a series' points: a column for each figure, of small numbers. docs/measurement.md describes it.

use std::ops::Range;

use super::Series;
use super::point::{FIELDS, Kind, Point};

/// What is rounded keeps so many, and so loses less than 1/128 of itself.
const SIGNIFICANT_BITS: u32 = 8;
const CODES_AN_OCTAVE: u64 = 1 << (SIGNIFICANT_BITS - 1);

/// A value as a small floating-point number, rounded down. Close values have close codes.
fn code_of(value: u64) -> i64 {
    let shift = (u64::BITS - value.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
    (u64::from(shift) * CODES_AN_OCTAVE + (value >> shift)) as i64
}

/// Of the code without its sign.
fn value_of(code: i64) -> u64 {
    let code = code.unsigned_abs();
    let shift = (code / CODES_AN_OCTAVE).saturating_sub(1);
    if shift > u64::from(u64::BITS - SIGNIFICANT_BITS) { u64::MAX } else { (code - shift * CODES_AN_OCTAVE) << shift }
}

fn stepped(from: u64, code: i64) -> u64 {
    if code < 0 { from.saturating_sub(value_of(code)) } else { from.saturating_add(value_of(code)) }
}

/// As LEB128.
fn put(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// A counter's total or a gauge's peak, which is kept exactly, and then each code's difference from the one before.
fn put_values(bytes: &mut Vec<u8>, kind: Kind, values: &[u64]) {
    let exact = values.iter().copied().reduce(|earlier, later| kind.join(earlier, later)).unwrap_or_default();
    if kind != Kind::Lowest {
        put(bytes, exact);
    }
    let (mut last_value, mut last_code, mut reached) = (0, 0, 0);
    for &value in values {
        let code = match kind {
            // A counter that stands still must not seem to move for what rounding has left over.
            Kind::Counter if value == last_value => 0,
            Kind::Counter if value < reached => -code_of(reached - value),
            Kind::Counter => code_of(value - reached),
            Kind::Highest if value == exact => code_of(value) + 1,
            Kind::Highest | Kind::Lowest => code_of(value),
        };
        let difference = code - last_code;
        put(bytes, ((difference << 1) ^ (difference >> 63)) as u64);
        (last_value, last_code, reached) = (value, code, stepped(reached, code));
    }
}

pub fn pack(points: &[Point]) -> Vec<u8> {
    let mut bytes = Vec::new();
    if points.is_empty() {
        return bytes;
    }
    let columns: Vec<Vec<u64>> = FIELDS.iter().map(|field| points.iter().filter_map(field.get).collect()).collect();
    let has_gaps = |column: &Vec<u64>| (1..points.len()).contains(&column.len());
    let mask = |is_set: &dyn Fn(&Vec<u64>) -> bool| {
        columns.iter().rev().fold(0, |mask, column| mask << 1 | u64::from(is_set(column)))
    };
    for number in [points.len() as u64, mask(&|column| !column.is_empty()), mask(&has_gaps)] {
        put(&mut bytes, number);
    }
    for (field, column) in FIELDS.iter().zip(&columns).filter(|(_, column)| !column.is_empty()) {
        if has_gaps(column) {
            let has_it = |point: &Point| (field.get)(point).is_some();
            let runs = points.chunk_by(|one, next| has_it(one) == has_it(next));
            runs.for_each(|run| put(&mut bytes, (run.len() as u64) << 1 | u64::from(has_it(&run[0]))));
        }
        put_values(&mut bytes, field.kind, column);
    }
    bytes.shrink_to_fit();
    bytes
}

/// The number of points.
pub fn count(mut bytes: &[u8]) -> usize {
    take(&mut bytes).unwrap_or_default() as usize
}

/// One figure of all the points, still packed.
pub struct Column<'a> {
    /// Its place in `FIELDS`.
    pub field: usize,
    /// Of the points that have it.
    runs: Vec<Range<usize>>,
    exact: u64,
    codes: &'a [u8],
}

impl Column<'_> {
    /// Each with the index of its point.
    pub fn values(&self) -> Vec<(usize, u64)> {
        let (is_counter, mut codes) = (FIELDS[self.field].kind == Kind::Counter, self.codes);
        let (mut values, mut code, mut reached, mut last_step) = (Vec::with_capacity(codes.len()), 0i64, 0, None);
        for point in self.runs.iter().cloned().flatten() {
            let zigzag = take(&mut codes).unwrap_or_default();
            code = code.wrapping_add((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            if is_counter && code != 0 {
                (reached, last_step) = (stepped(reached, code), Some(values.len()));
            }
            values.push((point, if is_counter { reached } else { value_of(code).min(self.exact) }));
        }
        values.iter_mut().skip(last_step.unwrap_or(usize::MAX)).for_each(|(_, value)| *value = self.exact);
        values
    }
}

/// Takes so many numbers without reading them.
fn skip<'a>(bytes: &mut &'a [u8], mut numbers: usize) -> Option<&'a [u8]> {
    let mut length = 0;
    while numbers > 0 {
        // None has less than a byte.
        let next = bytes.get(length..length + numbers)?;
        (length, numbers) = (length + numbers, next.iter().filter(|byte| **byte >= 0x80).count());
    }
    bytes.split_off(..length)
}

/// None if the bytes are damaged. Columns that a later release has added are at the end, and are left unread.
pub fn columns(mut bytes: &[u8]) -> Option<Vec<Column<'_>>> {
    if bytes.is_empty() {
        return Some(Vec::new());
    }
    let [count, present, with_gaps] = [take(&mut bytes)?, take(&mut bytes)?, take(&mut bytes)?];
    let count = usize::try_from(count).ok().filter(|count| (1..=Series::MAX_POINTS).contains(count))?;
    let column = |field: usize| {
        let (mut runs, mut start) = (Vec::new(), 0);
        while start < count {
            let run = if with_gaps >> field & 1 == 1 { take(&mut bytes)? } else { (count as u64) << 1 | 1 };
            let end = start + usize::try_from(run >> 1).ok().filter(|length| (1..=count - start).contains(length))?;
            runs.extend((run & 1 == 1).then_some(start..end));
            start = end;
        }
        let exact = if FIELDS[field].kind == Kind::Lowest { u64::MAX } else { take(&mut bytes)? };
        let codes = skip(&mut bytes, runs.iter().map(ExactSizeIterator::len).sum())?;
        Some(Column { field, runs, exact, codes })
    };
    let has_all_times = present & !with_gaps & 1 == 1;
    (0..FIELDS.len())
        .filter(|field| present >> field & 1 == 1)
        .map(column)
        .collect::<Option<_>>()
        .filter(|_| has_all_times)
}

/// Of bytes that are whole.
pub fn unpack(bytes: &[u8]) -> Vec<Point> {
    let mut points = vec![Point::default(); count(bytes)];
    for column in columns(bytes).unwrap_or_default() {
        column
            .values()
            .into_iter()
            .for_each(|(point, value)| (FIELDS[column.field].set)(&mut points[point], Some(value)));
    }
    points
}
