//! Amounts with a suffix: `4668K`, `2.50G`.

use std::fmt::Write;

use sledger_model::{Bytes, Mebibytes};

use crate::{Invalid, write_number, write_two_digits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    One,
    Kilo,
    Mega,
    Giga,
    Tera,
    Peta,
}

const SUFFIXES: [&str; 6] = ["", "K", "M", "G", "T", "P"];
const UNITS: [Unit; 6] = [Unit::One, Unit::Kilo, Unit::Mega, Unit::Giga, Unit::Tera, Unit::Peta];

impl Unit {
    pub fn parse(suffix: &str) -> Result<Self, Invalid> {
        let position = SUFFIXES.iter().position(|known| known.eq_ignore_ascii_case(suffix));
        position.map(|position| UNITS[position]).ok_or_else(|| Invalid::new(suffix, "one of K, M, G, T and P"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scaling {
    /// To the largest unit that suits.
    #[default]
    Automatic,
    Never,
    To(Unit),
}

/// In steps of 1024, and only while no more than a half is left over.
pub fn write_binary(out: &mut String, amount: f64, unit: Unit, scaling: Scaling) {
    write(out, amount, unit, scaling, 1024.0, |amount| (amount as u64).is_multiple_of(512));
}

/// In steps of 1000, rounding.
pub fn write_decimal(out: &mut String, amount: f64, unit: Unit, scaling: Scaling) {
    write(out, amount, unit, scaling, 1000.0, |_| true);
}

/// Bytes read or written, in MiB however few they are.
pub fn write_traffic(out: &mut String, Bytes(bytes): Bytes, scaling: Scaling) {
    let mebibytes = bytes as f64 / f64::from(1 << 20);
    if bytes == 0 || mebibytes > 1.0 {
        write_binary(out, mebibytes, Unit::Mega, scaling);
    } else {
        write_hundredths(out, mebibytes);
        out.push('M');
    }
}

/// As `{:.2}` does, which is slow and is needed only close to a tie.
fn write_hundredths(out: &mut String, amount: f64) {
    let raised = amount * 100.0 + 0.5;
    let hundredths = raised as i64;
    if amount < 1e9 && (0.001..0.999).contains(&(raised - hundredths as f64)) {
        write_number(out, hundredths / 100);
        out.push('.');
        write_two_digits(out, hundredths as u64);
    } else {
        write!(out, "{amount:.2}").expect("writing to memory cannot fail");
    }
}

#[inline]
fn write(out: &mut String, mut amount: f64, unit: Unit, scaling: Scaling, base: f64, may_scale: impl Fn(f64) -> bool) {
    if amount < 1.0 {
        return out.push('0');
    }
    let mut power = unit as usize;
    match scaling {
        Scaling::Never => {}
        Scaling::To(wanted) => (amount, power) = (amount / base.powi(wanted as i32 - unit as i32), wanted as usize),
        Scaling::Automatic => {
            while amount >= base && may_scale(amount) {
                (amount, power) = (amount / base, power + 1);
            }
        }
    }
    if amount == (amount as u64) as f64 {
        write_number(out, amount as u64);
    } else {
        write_hundredths(out, amount);
    }
    out.push_str(SUFFIXES.get(power).unwrap_or(&"?"));
}

/// The amount in ones, where each suffix is `base` times the one before and no suffix means `default`.
pub fn parse(text: &str, default: Unit, base: u64) -> Result<u64, Invalid> {
    let amount = || {
        let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let suffix = ["iB", "B", "b"]
            .iter()
            .find_map(|end| suffix.strip_suffix(end).filter(|rest| !rest.is_empty()))
            .unwrap_or(suffix);
        let unit = if suffix.is_empty() { default } else { Unit::parse(suffix).ok()? };
        let scale = base.pow(unit as u32);
        match number.parse::<u64>() {
            Ok(whole) => whole.checked_mul(scale),
            Err(_) => {
                let amount = number.trim().replace(',', ".").parse::<f64>().ok()? * scale as f64;
                (0.0..u64::MAX as f64).contains(&amount).then_some(amount.round() as u64)
            }
        }
    };
    amount().ok_or_else(|| Invalid::new(text, "a size such as 500M or 4G"))
}

pub fn parse_memory(text: &str) -> Result<Mebibytes, Invalid> {
    parse(text, Unit::Mega, 1024).map(|bytes| Mebibytes(bytes.div_ceil(1 << 20)))
}
