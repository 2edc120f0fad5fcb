//! A column of numbers in as few bits each as their range needs. Any one can be read without the others.

use minicbor::{Decoder, Encoder, decode};

/// Room to read a whole word at the last value.
pub const PADDING: usize = size_of::<u128>();

fn common_divisor(mut one: u64, mut other: u64) -> u64 {
    while other != 0 {
        (one, other) = (other, one % other);
    }
    one
}

/// Each is stored as how many units it is above the least, plus 1 if any is absent, which is then 0.
pub fn write(out: &mut Vec<u8>, values: &[Option<i64>]) {
    let present = || values.iter().flatten();
    let (least, most) = (present().min().copied().unwrap_or(0), present().max().copied().unwrap_or(0));
    let divide = |unit, value: &i64| if unit == 1 { 1 } else { common_divisor(value.abs_diff(least), unit) };
    let (unit, absent) = (present().fold(0, divide).max(1), u64::from(values.contains(&None)));
    let code = |value: i64| {
        if unit == 1 { value.abs_diff(least) } else { value.abs_diff(least) / unit }.saturating_add(absent)
    };
    let width = present().next().map_or(0, |_| u64::BITS - code(most).leading_zeros());
    let (mut bytes, mut word, mut filled) = (Vec::with_capacity(values.len() * width as usize / 8 + PADDING), 0u128, 0);
    for value in values.iter().filter(|_| width > 0) {
        (word, filled) = (word | u128::from(value.map_or(0, code)) << filled, filled + width);
        if filled >= u64::BITS {
            bytes.extend((word as u64).to_le_bytes());
            (word, filled) = (word >> u64::BITS, filled - u64::BITS);
        }
    }
    bytes.extend(&word.to_le_bytes()[..filled.div_ceil(8) as usize]);
    let mut encoder = Encoder::new(out);
    encoder
        .encode((least, unit, absent, width))
        .and_then(|encoder| encoder.bytes(&bytes))
        .expect("writing to memory cannot fail");
}

#[derive(Clone, Copy, Default)]
pub struct Column<'a> {
    /// From its first value to the end of the input.
    bytes: &'a [u8],
    /// What a code of 0 would stand for.
    base: i64,
    unit: i64,
    absent: u64,
    width: usize,
    mask: u64,
}

impl<'a> Column<'a> {
    /// The input must go on for [`PADDING`] after it.
    pub fn read(decoder: &mut Decoder<'a>, rows: usize) -> Result<Self, decode::Error> {
        let (least, unit, absent, width): (i64, u64, u64, u32) = decoder.decode()?;
        let length = decoder.bytes()?.len();
        let bytes = &decoder.input()[decoder.position() - length..];
        if width > u64::BITS || length != (rows * width as usize).div_ceil(8) || bytes.len() < length + PADDING {
            return Err(decode::Error::message("a column has the wrong length"));
        }
        let (base, mask) = (least.wrapping_sub(unit.wrapping_mul(absent) as i64), ((1u128 << width) - 1) as u64);
        Ok(Self { bytes, base, unit: unit as i64, absent, width: width as usize, mask })
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<i64> {
        let bit = row * self.width;
        let bytes: &[u8; PADDING] = self.bytes.get(bit / 8..bit / 8 + PADDING)?.as_array()?;
        let code = match self.width {
            ..=56 => u64::from_le_bytes(*bytes.first_chunk()?) >> (bit % 8),
            _ => (u128::from_le_bytes(*bytes) >> (bit % 8)) as u64,
        } & self.mask;
        (code >= self.absent).then(|| self.base.wrapping_add((code as i64).wrapping_mul(self.unit)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_value_comes_back(values in prop::collection::vec(any::<Option<i64>>(), 0..70), shift in 1..64, unit in 1..3i64) {
            let values: Vec<_> = values.iter().map(|value| value.map(|value| (value >> shift) * unit)).collect();
            let mut bytes = Vec::new();
            write(&mut bytes, &values);
            bytes.extend([0; PADDING]);
            let column = Column::read(&mut Decoder::new(&bytes), values.len()).unwrap();
            prop_assert_eq!((0..values.len()).map(|row| column.get(row)).collect::<Vec<_>>(), values);
        }
    }
}
