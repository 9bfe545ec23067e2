//! Kubernetes quantities, such as `250m`, `1.5Gi` and `12e6`.

use std::str::FromStr;

const MAX_LENGTH: usize = 64;
/// More digits than this are rounded up, which keeps the arithmetic within 128 bits.
const EXACT_BELOW: u128 = 10u128.pow(19);

/// An amount that is not negative. As in Kubernetes, it is rounded up, and a huge one is capped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity {
    thousandths: u128,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{shown:?} is not a quantity; write it as 2, 250m, 512Mi or 1.5Gi")]
pub struct QuantityError {
    shown: String,
}

impl Quantity {
    /// In thousandths, as CPU is counted.
    pub fn millis(self) -> u64 {
        capped(self.thousandths)
    }

    /// In whole units, such as bytes.
    pub fn units(self) -> u64 {
        capped(self.thousandths.div_ceil(1000))
    }
}

fn capped(value: u128) -> u64 {
    value.min(i64::MAX as u128) as u64
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let parsed = (text.len() <= MAX_LENGTH).then(|| thousandths(text.trim())).flatten();
        parsed
            .map(|thousandths| Self { thousandths })
            .ok_or_else(|| QuantityError { shown: text.chars().take(MAX_LENGTH).collect() })
    }
}

fn thousandths(text: &str) -> Option<u128> {
    let (negative, text) = match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    };
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let (digits, point) = decimal(text.strip_suffix(suffix)?)?;
    let (twos, tens) = powers(suffix)?;
    if digits == 0 {
        return Some(0);
    }
    let value = digits << twos;
    let tens = tens.saturating_add(point + 3);
    let scale = 10u128.saturating_pow(tens.unsigned_abs());
    (!negative).then(|| if tens < 0 { value.div_ceil(scale) } else { value.saturating_mul(scale) })
}

/// The digits as a whole number, and the power of ten that it is to be multiplied by.
fn decimal(number: &str) -> Option<(u128, i32)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let (mut digits, mut tens, mut inexact) = (0, -i32::try_from(fraction.len()).ok()?, false);
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u128::from(digit.to_digit(10)?);
        if digits < EXACT_BELOW {
            digits = digits * 10 + digit;
        } else {
            tens += 1;
            inexact |= digit != 0;
        }
    }
    Some((digits + u128::from(inexact), tens))
}

/// The powers of two and of ten that a suffix stands for.
fn powers(suffix: &str) -> Option<(u32, i32)> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip((10..).step_by(10));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter();
    let binary = binary.map(|(name, twos)| (name, (twos, 0)));
    let decimal = decimal.zip((-9..).step_by(3)).map(|(name, tens)| (name, (0, tens)));
    match decimal.chain(binary).find(|(name, _)| *name == suffix) {
        Some((_, powers)) => Some(powers),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}
