//! Tarantool's MessagePack extension types.
//!
//! ```
//! use sluicedb_xlog::ext::Extension;
//! use sluicedb_xlog::msgpack::Cursor;
//!
//! let (code, payload) = Cursor::new(b"\xd6\x01\x02\x01\x23\x4d").read_ext()?;
//! let Extension::Decimal(price) = Extension::decode(code, payload)? else { unreachable!() };
//! assert_eq!((price.coefficient(), price.scale()), (Some(-1234), 2));
//! assert_eq!(price.to_string(), "-12.34");
//! # Ok::<(), sluicedb_xlog::DecodeError>(())
//! ```

use std::fmt;

use uuid::Uuid;

use crate::DecodeError;
use crate::msgpack::{Cursor, put_ext, put_int};

/// The extension type of a [`Decimal`].
pub const DECIMAL: i8 = 1;
/// The extension type of a UUID.
pub const UUID: i8 = 2;
/// The extension type of a [`Datetime`].
pub const DATETIME: i8 = 4;
/// The extension type of an [`Interval`].
pub const INTERVAL: i8 = 6;

/// A decoded extension value.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Extension<'a> {
    /// An exact number.
    Decimal(Decimal<'a>),
    /// A UUID.
    Uuid(Uuid),
    /// An instant.
    Datetime(Datetime),
    /// A span of calendar time.
    Interval(Interval),
    /// The type and payload of any other extension, such as an error or a compressed field.
    Opaque(i8, &'a [u8]),
}

impl<'a> Extension<'a> {
    /// Decodes what [`Cursor::read_ext`] returns.
    #[inline]
    pub fn decode(code: i8, payload: &'a [u8]) -> Result<Self, DecodeError> {
        match code {
            DECIMAL => Decimal::decode(payload).map(Self::Decimal),
            UUID => Uuid::from_slice(payload)
                .map(Self::Uuid)
                .or(Err(DecodeError::BadExtension(UUID))),
            DATETIME => Datetime::decode(payload).map(Self::Datetime),
            INTERVAL => Interval::decode(payload).map(Self::Interval),
            _ => Ok(Self::Opaque(code, payload)),
        }
    }

    /// Appends the value as MessagePack.
    ///
    /// # Panics
    /// If an opaque payload is 4 GiB or more, which MessagePack cannot hold.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Decimal(decimal) => put_decimal(out, decimal.scale, decimal.packed),
            Self::Uuid(uuid) => put_ext(out, UUID, uuid.as_bytes()),
            Self::Datetime(datetime) => datetime.encode(out),
            Self::Interval(interval) => interval.encode(out),
            Self::Opaque(code, payload) => put_ext(out, *code, payload),
        }
    }
}

/// The number `digits × 10^-scale`, with any number of digits.
///
/// It prints without an exponent, unless its scale is beyond ±100.
#[derive(Debug, Clone, Copy)]
pub struct Decimal<'a> {
    scale: i32,
    /// Two digits a byte, with the sign in the last half byte. Never empty.
    packed: &'a [u8],
}

impl<'a> Decimal<'a> {
    /// Decodes the payload of an extension of type [`DECIMAL`].
    #[inline]
    pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let malformed = DecodeError::BadExtension(DECIMAL);
        let mut cursor = Cursor::new(payload);
        let scale = cursor
            .read_i64()
            .ok()
            .and_then(|scale| i32::try_from(scale).ok());
        let packed = cursor.remaining();
        let (last, pairs) = packed.split_last().ok_or(malformed)?;
        let all_digits = pairs.iter().all(|pair| pair >> 4 <= 9 && pair & 0x0f <= 9);
        if !all_digits || last >> 4 > 9 || last & 0x0f <= 9 {
            return Err(malformed);
        }
        Ok(Self {
            scale: scale.ok_or(malformed)?,
            packed,
        })
    }

    /// Appends `coefficient × 10^-scale` as MessagePack.
    pub fn encode_parts(coefficient: i128, scale: i32, out: &mut Vec<u8>) {
        let mut magnitude = coefficient.unsigned_abs();
        let sign = if coefficient < 0 { 0x0d } else { 0x0c };
        let mut packed = vec![((magnitude % 10) as u8) << 4 | sign];
        magnitude /= 10;
        while magnitude > 0 {
            let pair = (magnitude % 100) as u8;
            packed.push(((pair / 10) << 4) | (pair % 10));
            magnitude /= 100;
        }
        packed.reverse();
        put_decimal(out, scale, &packed);
    }

    /// The number of digits after the point. It is negative for a number such as `1e5`.
    #[inline]
    pub fn scale(&self) -> i32 {
        self.scale
    }

    /// Whether the sign is minus, which it can be for zero.
    #[inline]
    pub fn is_negative(&self) -> bool {
        matches!(self.packed[self.packed.len() - 1] & 0x0f, 0x0b | 0x0d)
    }

    /// The digits, each from 0 to 9, highest first and without leading zeros. Zero has none.
    #[inline]
    pub fn digits(&self) -> impl Iterator<Item = u8> + use<'a> {
        let halves = self.packed.iter().flat_map(|pair| [pair >> 4, pair & 0x0f]);
        halves
            .take(2 * self.packed.len() - 1)
            .skip_while(|digit| *digit == 0)
    }

    /// The digits as a signed integer, if they fit. Up to 38 always do.
    #[inline]
    pub fn coefficient(&self) -> Option<i128> {
        let magnitude = if self.packed.len() <= 10 {
            self.digits()
                .fold(0u64, |sum, digit| sum * 10 + u64::from(digit))
                .into()
        } else {
            self.digits().try_fold(0u128, |sum, digit| {
                sum.checked_mul(10)?.checked_add(digit.into())
            })?
        };
        if self.is_negative() {
            0i128.checked_sub_unsigned(magnitude)
        } else {
            i128::try_from(magnitude).ok()
        }
    }
}

impl fmt::Display for Decimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_negative() { "-" } else { "" };
        let digits: String = self
            .digits()
            .map(|digit| char::from(b'0' + digit))
            .collect();
        let places = self.scale.unsigned_abs() as usize;
        match self.scale {
            -100..=0 if digits.is_empty() => write!(f, "{sign}0"),
            -100..=0 => write!(f, "{sign}{digits}{:0<places$}", ""),
            1..=100 => {
                let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
                write!(f, "{sign}{whole:0>1}.{fraction:0>places$}")
            }
            _ => write!(f, "{sign}{digits:0>1}E{:+}", -i64::from(self.scale)),
        }
    }
}

fn put_decimal(out: &mut Vec<u8>, scale: i32, packed: &[u8]) {
    let mut payload = Vec::with_capacity(5 + packed.len());
    put_int(&mut payload, scale.into());
    payload.extend_from_slice(packed);
    put_ext(out, DECIMAL, &payload);
}

/// An instant, with the zone that it was given in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Datetime {
    /// Seconds since 1970 in UTC.
    pub seconds: i64,
    /// Nanoseconds past that second, below 10^9.
    pub nanoseconds: u32,
    /// The zone's offset from UTC. It is for display, and is not to be added to `seconds`.
    pub offset_minutes: i16,
    /// The zone's index in Tarantool's table, or 0.
    pub zone_index: i16,
}

impl Datetime {
    /// Decodes the payload of an extension of type [`DATETIME`].
    #[inline]
    pub fn decode(payload: &[u8]) -> Result<Self, DecodeError> {
        let malformed = DecodeError::BadExtension(DATETIME);
        let (seconds, tail) = payload.split_first_chunk().ok_or(malformed)?;
        let [n0, n1, n2, n3, o0, o1, z0, z1] = if tail.is_empty() {
            [0; 8]
        } else {
            tail.try_into().or(Err(malformed))?
        };
        let datetime = Self {
            seconds: i64::from_le_bytes(*seconds),
            nanoseconds: u32::from_le_bytes([n0, n1, n2, n3]),
            offset_minutes: i16::from_le_bytes([o0, o1]),
            zone_index: i16::from_le_bytes([z0, z1]),
        };
        if datetime.nanoseconds < 1_000_000_000 {
            Ok(datetime)
        } else {
            Err(malformed)
        }
    }

    /// Appends the value as MessagePack.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut payload = [0; 16];
        payload[..8].copy_from_slice(&self.seconds.to_le_bytes());
        payload[8..12].copy_from_slice(&self.nanoseconds.to_le_bytes());
        payload[12..14].copy_from_slice(&self.offset_minutes.to_le_bytes());
        payload[14..].copy_from_slice(&self.zone_index.to_le_bytes());
        let len = if payload[8..] == [0; 8] { 8 } else { 16 };
        put_ext(out, DATETIME, &payload[..len]);
    }
}

/// What adding months does to a day that the resulting month lacks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Adjust {
    /// The surplus days run into the next month.
    #[default]
    Excess = 0,
    /// The day is cut to the month's last.
    None = 1,
    /// As `None`, and the last day of a month always leads to a last day.
    Last = 2,
}

/// A span of calendar time, in parts that are never carried into each other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Interval {
    /// Years.
    pub years: i64,
    /// Months.
    pub months: i64,
    /// Weeks.
    pub weeks: i64,
    /// Days.
    pub days: i64,
    /// Hours.
    pub hours: i64,
    /// Minutes.
    pub minutes: i64,
    /// Seconds.
    pub seconds: i64,
    /// Nanoseconds.
    pub nanoseconds: i64,
    /// The rule for the end of a month.
    pub adjust: Adjust,
}

impl Interval {
    /// Decodes the payload of an extension of type [`INTERVAL`].
    pub fn decode(payload: &[u8]) -> Result<Self, DecodeError> {
        Self::parse(payload).ok_or(DecodeError::BadExtension(INTERVAL))
    }

    fn parse(payload: &[u8]) -> Option<Self> {
        let mut cursor = Cursor::new(payload);
        let mut parts = [0; 9];
        for _ in 0..cursor.byte().ok()? {
            let part = parts.get_mut(usize::from(cursor.byte().ok()?))?;
            *part = cursor.read_i64().ok()?;
        }
        let [
            years,
            months,
            weeks,
            days,
            hours,
            minutes,
            seconds,
            nanoseconds,
            adjust,
        ] = parts;
        let adjust =
            *[Adjust::Excess, Adjust::None, Adjust::Last].get(usize::try_from(adjust).ok()?)?;
        let interval = Self {
            years,
            months,
            weeks,
            days,
            hours,
            minutes,
            seconds,
            nanoseconds,
            adjust,
        };
        cursor.is_empty().then_some(interval)
    }

    /// Appends the value as MessagePack.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Self {
            years,
            months,
            weeks,
            days,
            hours,
            minutes,
            seconds,
            nanoseconds,
            adjust,
        } = *self;
        let parts = [
            years,
            months,
            weeks,
            days,
            hours,
            minutes,
            seconds,
            nanoseconds,
            adjust as i64,
        ];
        let mut payload = vec![0];
        for (id, part) in (0..).zip(parts).filter(|(_, part)| *part != 0) {
            payload[0] += 1;
            payload.push(id);
            put_int(&mut payload, part);
        }
        put_ext(out, INTERVAL, &payload);
    }
}
