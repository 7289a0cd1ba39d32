//! Decimals of any size, with Tarantool's arithmetic.
//!
//! Digits are kept inline, because replaying an update must not allocate.

use std::cmp::Ordering;
use std::fmt::{Arguments, LowerExp};
use std::io::Write;

use sluicedb_xlog::{DecodeError, ext};
use smallvec::SmallVec;

use crate::rules::Rules;
use crate::tuple::written;

/// The number `digits × 10^-scale`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Decimal {
    pub(crate) is_negative: bool,
    /// Highest first, without leading zeros. Zero has none.
    pub(crate) digits: SmallVec<[u8; 48]>,
    pub(crate) scale: i64,
}

impl Decimal {
    pub(crate) fn decode(payload: &[u8]) -> Result<Self, DecodeError> {
        let stored = ext::Decimal::decode(payload)?;
        Ok(Self {
            is_negative: stored.is_negative(),
            digits: stored.digits().collect(),
            scale: stored.scale().into(),
        })
    }

    pub(crate) fn from_integer(value: i128) -> Self {
        Self::parse(itoa::Buffer::new().format(value).as_bytes()).expect("an integer is a decimal")
    }

    /// The shortest decimal that reads back as this float. `None` for NaN and the infinities.
    pub(crate) fn shortest(value: impl LowerExp) -> Option<Self> {
        Self::from_printed(format_args!("{value:e}"))
    }

    /// A float at the 15 digits with which Tarantool makes a decimal of it.
    pub(crate) fn rounded(value: f64) -> Option<Self> {
        Self::from_printed(format_args!("{value:.14e}"))
    }

    /// A float as Tarantool's arithmetic takes it: printed with `%.15g`.
    pub(crate) fn from_operand(value: f64, rules: Rules) -> Option<Self> {
        let mut decimal = Self::rounded(value)?.normalized();
        decimal.is_negative = value.is_sign_negative();
        if decimal.scale < 0 && decimal.magnitude() <= 15 {
            decimal.extend_to(0);
        }
        decimal.fitted(rules)
    }

    fn from_printed(float: Arguments<'_>) -> Option<Self> {
        let mut text = [0; 32];
        let mut unused = &mut text[..];
        unused.write_fmt(float).ok()?;
        let length = 32 - unused.len();
        Self::parse(&text[..length])
    }

    /// Reads text such as `-12.5` or `1e-3`.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        digits().next()?;
        digits().all(|digit| digit.is_ascii_digit()).then_some(())?;
        Some(Self {
            is_negative: number.starts_with('-'),
            digits: (digits().map(|digit| digit - b'0'))
                .skip_while(|digit| *digit == 0)
                .collect(),
            scale: fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?),
        })
    }

    /// The one form that all equal decimals share.
    pub(crate) fn normalized(mut self) -> Self {
        while self.digits.last() == Some(&0) {
            self.digits.pop();
            self.scale -= 1;
        }
        if self.digits.is_empty() {
            (self.is_negative, self.scale) = (false, 0);
        }
        self
    }

    /// The number times `10^scale`, if that is an integer that fits.
    pub(crate) fn to_scaled(&self, scale: i64) -> Option<i128> {
        let exact = self.clone().normalized();
        let factor = 10i128.checked_pow(u32::try_from(scale - exact.scale).ok()?)?;
        let coefficient = (exact.digits.iter()).try_fold(0i128, |sum, &digit| {
            sum.checked_mul(10)?.checked_add(digit.into())
        })?;
        coefficient.checked_mul(if exact.is_negative { -factor } else { factor })
    }

    pub(crate) fn to_text(&self) -> String {
        let digits: String = self
            .digits
            .iter()
            .map(|digit| char::from(b'0' + digit))
            .collect();
        let sign = if self.is_negative { "-" } else { "" };
        format!("{sign}0{digits}e{}", -self.scale)
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let sign = |decimal: &Self| match decimal.digits.is_empty() {
            true => 0,
            false => 1 - 2 * i8::from(decimal.is_negative),
        };
        let (left, right) = (self.clone().normalized(), other.clone().normalized());
        let size = (left.magnitude(), &left.digits).cmp(&(right.magnitude(), &right.digits));
        (sign(&left).cmp(&sign(&right))).then(if left.is_negative {
            size.reverse()
        } else {
            size
        })
    }

    /// The sum, rounded as the given Tarantool does. `None` if it overflows.
    pub(crate) fn add(self, other: Self, rules: Rules) -> Option<Self> {
        let rank = |decimal: &Self| (!decimal.digits.is_empty(), decimal.magnitude());
        let (mut large, mut small) = match rank(&self) >= rank(&other) {
            true => (self, other),
            false => (other, self),
        };
        // Far below the digits that are kept, only the sign of an operand has an effect.
        let far_below = large.scale + 200;
        if !large.digits.is_empty() && -small.magnitude() > far_below {
            small.digits.truncate(1);
            small.scale = far_below;
        }
        let scale = large.scale.max(small.scale);
        large.extend_to(scale);
        small.extend_to(scale);
        if (large.digits.len(), &large.digits) < (small.digits.len(), &small.digits) {
            std::mem::swap(&mut large, &mut small);
        }
        let sign = if large.is_negative == small.is_negative {
            1
        } else {
            -1
        };
        large.add_digits(&small.digits, sign);
        if large.digits.is_empty() {
            large.is_negative &= small.is_negative;
        }
        large.fitted(rules)
    }

    /// Appends the number as MessagePack.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let mut scale = [0; 9];
        let mut unused = &mut scale[..];
        written(rmp::encode::write_sint(&mut unused, self.scale));
        let scale_length = 9 - unused.len();
        let pairs = self.digits.len() / 2 + 1;
        written(rmp::encode::write_ext_meta(
            out,
            (scale_length + pairs) as u32,
            ext::DECIMAL,
        ));
        out.extend_from_slice(&scale[..scale_length]);
        let mut halves = std::iter::repeat_n(0, 2 * pairs - 1 - self.digits.len())
            .chain(self.digits.iter().copied())
            .chain([0x0c + u8::from(self.is_negative)]);
        while let (Some(high), Some(low)) = (halves.next(), halves.next()) {
            out.push(high << 4 | low);
        }
    }

    /// The number of digits before the point.
    fn magnitude(&self) -> i64 {
        self.digits.len() as i64 - self.scale
    }

    fn extend_to(&mut self, scale: i64) {
        if !self.digits.is_empty() {
            let zeros = (scale - self.scale) as usize;
            self.digits.resize(self.digits.len() + zeros, 0);
        }
        self.scale = scale;
    }

    /// Adds or subtracts digits at the low end. What is subtracted must not be larger.
    fn add_digits(&mut self, other: &[u8], sign: i8) {
        self.digits.insert(0, 0);
        let mut other = other.iter().rev();
        let mut carry = 0;
        for digit in self.digits.iter_mut().rev() {
            let sum = *digit as i8 + sign * other.next().map_or(0, |digit| *digit as i8) + carry;
            (*digit, carry) = (sum.rem_euclid(10) as u8, sum.div_euclid(10));
        }
        let zeros = self.digits.iter().take_while(|digit| **digit == 0).count();
        self.digits.drain(..zeros);
    }

    /// Rounds half away from zero to what Tarantool holds. `None` if the number is too large.
    fn fitted(mut self, rules: Rules) -> Option<Self> {
        let (precision, scale_max, magnitude_max) = match rules.has_wide_decimals() {
            true => (76, 999_999 + 75, 1_000_000),
            false => (38, 38, 38),
        };
        let length = self.digits.len() as i64;
        let excess = (length - precision).max(self.scale - scale_max);
        if excess > 0 {
            let kept = usize::try_from(length - excess).ok();
            let rounds_up = kept.is_some_and(|kept| self.digits[kept] >= 5);
            self.digits.truncate(kept.unwrap_or(0));
            self.scale -= excess;
            if rounds_up {
                self.add_digits(&[1], 1);
                return self.fitted(rules);
            }
        }
        (self.digits.is_empty() || self.magnitude() <= magnitude_max).then_some(self)
    }
}
