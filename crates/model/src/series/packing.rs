//! The stored form of a series' points: a column for each figure, of small numbers. docs/measurement.md describes it.

use super::Series;
use super::point::{FIELDS, Kind, Point};
use crate::Micros;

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

fn take_values(bytes: &mut &[u8], kind: Kind, count: usize, values: &mut Vec<u64>) -> Option<()> {
    let exact = if kind == Kind::Lowest { u64::MAX } else { take(bytes)? };
    let (mut code, mut reached, mut last_step) = (0i64, 0, count);
    values.clear();
    for index in 0..count {
        let zigzag = take(bytes)?;
        code = code.wrapping_add((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        if kind == Kind::Counter && code != 0 {
            (reached, last_step) = (stepped(reached, code), index);
        }
        values.push(if kind == Kind::Counter { reached } else { value_of(code).min(exact) });
    }
    values[last_step..].fill(exact);
    Some(())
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

/// Hands each value to `sink`, with the indices of its point and of its field. None if the bytes are damaged.
/// Columns that a later release has added are at the end, and are left unread.
fn read(mut bytes: &[u8], fields: usize, mut sink: impl FnMut(usize, usize, u64)) -> Option<()> {
    if bytes.is_empty() {
        return Some(());
    }
    let [count, present, with_gaps] = [take(&mut bytes)?, take(&mut bytes)?, take(&mut bytes)?];
    let count = usize::try_from(count).ok().filter(|count| (1..=Series::MAX_POINTS).contains(count))?;
    let (mut runs, mut values) = (Vec::new(), Vec::with_capacity(count));
    for index in (0..fields).filter(|index| present >> index & 1 == 1) {
        runs.clear();
        let mut start = 0;
        while start < count {
            let run = if with_gaps >> index & 1 == 1 { take(&mut bytes)? } else { (count as u64) << 1 | 1 };
            let end = start + usize::try_from(run >> 1).ok().filter(|length| (1..=count - start).contains(length))?;
            runs.extend((run & 1 == 1).then_some(start..end));
            start = end;
        }
        take_values(&mut bytes, FIELDS[index].kind, runs.iter().map(ExactSizeIterator::len).sum(), &mut values)?;
        runs.iter().cloned().flatten().zip(&values).for_each(|(point, value)| sink(point, index, *value));
    }
    Some(())
}

pub fn is_whole(bytes: &[u8]) -> bool {
    read(bytes, FIELDS.len(), |_, _, _| ()).is_some()
}

/// Of bytes that are whole.
pub fn unpack(bytes: &[u8]) -> Vec<Point> {
    let mut points = vec![Point::default(); count(bytes)];
    read(bytes, FIELDS.len(), |point, field, value| (FIELDS[field].set)(&mut points[point], Some(value)));
    points
}

/// Likewise, but only their times.
pub fn times(bytes: &[u8]) -> Vec<Micros> {
    let mut times = Vec::with_capacity(count(bytes));
    read(bytes, 1, |_, _, time| times.push(Micros(time)));
    times
}
