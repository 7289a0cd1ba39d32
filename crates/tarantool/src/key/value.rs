//! One part of a key, by value instead of by encoding.
//!
//! These bytes are stored. Changing them takes a change of [`super::Keys::fingerprint`].

use std::cmp::Ordering;

use sluicedb_xlog::ext::{self, Datetime};
use sluicedb_xlog::msgpack::Token;

use super::{Collation, KeyError, Result};
use crate::decimal::Decimal;

const INTEGERS: std::ops::Range<i128> = -(1 << 63)..1 << 64;

/// Each tag is followed by as many bytes as its low half says.
const UNSIGNED_TAGS: u8 = 0x20;
const NEGATIVE_TAGS: u8 = 0x10;

pub(super) enum KeyValue<'a> {
    Nil,
    Boolean(bool),
    NotANumber,
    Infinity {
        is_negative: bool,
    },
    /// Any number that equals an integer of MessagePack's range.
    Integer(i128),
    /// Any other finite number, normalized.
    Decimal(Decimal),
    String(&'a [u8]),
    Binary(&'a [u8]),
    Uuid(&'a [u8]),
    Datetime(i64, u32),
}

impl<'a> KeyValue<'a> {
    pub(super) fn new(value: Token<'a>, is_float: bool) -> Result<Self> {
        Ok(match value {
            Token::Nil => Self::Nil,
            Token::Bool(value) => Self::Boolean(value),
            Token::Uint(value) if is_float => Self::from_float(value as f64),
            Token::Int(value) if is_float => Self::from_float(value as f64),
            Token::Uint(value) => Self::Integer(value.into()),
            Token::Int(value) => Self::Integer(value.into()),
            Token::F32(value) => Self::from_float(value.into()),
            Token::F64(value) => Self::from_float(value),
            Token::Str(text) => Self::String(text),
            Token::Bin(bytes) => Self::Binary(bytes),
            Token::Ext(ext::DECIMAL, payload) => Self::from_decimal(Decimal::decode(payload)?),
            Token::Ext(ext::UUID, bytes) => Self::Uuid(bytes),
            Token::Ext(ext::DATETIME, payload) => {
                let instant = Datetime::decode(payload)?;
                Self::Datetime(instant.seconds, instant.nanoseconds)
            }
            _ => return Err(KeyError::NotScalar),
        })
    }

    pub(super) fn from_decimal(decimal: Decimal) -> Self {
        let decimal = decimal.normalized();
        match (decimal.to_scaled(0)).filter(|value| INTEGERS.contains(value)) {
            Some(value) => Self::Integer(value),
            None => Self::Decimal(decimal),
        }
    }

    pub(super) fn from_float(value: f64) -> Self {
        if value.fract() == 0.0 && INTEGERS.contains(&(value as i128)) {
            return Self::Integer(value as i128);
        }
        // So the float 0.1 equals the decimal 0.1, as it does in Tarantool.
        match Decimal::shortest(value) {
            Some(decimal) => Self::Decimal(decimal.normalized()),
            None if value.is_nan() => Self::NotANumber,
            None => Self::Infinity {
                is_negative: value < 0.0,
            },
        }
    }

    pub(super) fn write(&self, collation: Option<&Collation>, out: &mut Vec<u8>) {
        let mut counted = |write: &dyn Fn(&mut Vec<u8>)| {
            out.extend([self.class(), 0, 0, 0, 0]);
            let start = out.len();
            write(out);
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        };
        match (self, collation) {
            (Self::Nil | Self::NotANumber | Self::Infinity { .. }, _) => out.push(self.class()),
            (Self::Boolean(value), _) => out.extend([self.class(), u8::from(*value)]),
            (Self::Integer(value @ 0..), _) => write_unsigned(*value as u64, out),
            (Self::Integer(value), _) => write_short(NEGATIVE_TAGS, !*value as u64, out),
            (Self::Decimal(decimal), _) => counted(&|out| {
                out.push(decimal.is_negative.into());
                out.extend(decimal.scale.to_be_bytes());
                out.extend_from_slice(&decimal.digits);
            }),
            (Self::String(text), Some(collation)) => {
                counted(&|out| collation.write_sort_key(text, out));
            }
            (Self::String(bytes) | Self::Binary(bytes) | Self::Uuid(bytes), _) => {
                out.push(self.class());
                write_unsigned(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            }
            (Self::Datetime(seconds, nanoseconds), _) => {
                out.push(self.class());
                out.extend(seconds.to_be_bytes());
                out.extend(nanoseconds.to_be_bytes());
            }
        }
    }

    pub(super) fn compare(&self, other: &Self, collation: Option<&Collation>) -> Ordering {
        match (self, other) {
            (Self::Boolean(left), Self::Boolean(right)) => left.cmp(right),
            (Self::Integer(left), Self::Integer(right)) => left.cmp(right),
            (Self::Integer(left), Self::Decimal(right)) => {
                Decimal::from_integer(*left).compare(right)
            }
            (Self::Decimal(_), Self::Integer(_)) => other.compare(self, None).reverse(),
            (Self::Decimal(left), Self::Decimal(right)) => left.compare(right),
            (Self::String(left), Self::String(right)) => {
                collation.map_or_else(|| left.cmp(right), |rules| rules.compare(left, right))
            }
            (Self::Binary(left), Self::Binary(right)) | (Self::Uuid(left), Self::Uuid(right)) => {
                left.cmp(right)
            }
            (Self::Datetime(a, b), Self::Datetime(c, d)) => (a, b).cmp(&(c, d)),
            _ => self.class().cmp(&other.class()),
        }
    }

    /// Rises in the order of a `scalar` index.
    fn class(&self) -> u8 {
        match self {
            Self::Nil => 0,
            Self::Boolean(_) => 1,
            Self::NotANumber => 2,
            Self::Infinity { is_negative: true } => 3,
            Self::Integer(_) | Self::Decimal(_) => 4,
            Self::Infinity { is_negative: false } => 5,
            Self::String(_) => 6,
            Self::Binary(_) => 7,
            Self::Uuid(_) => 8,
            Self::Datetime(..) => 9,
        }
    }
}

#[inline]
pub(super) fn write_unsigned(value: u64, out: &mut Vec<u8>) {
    write_short(UNSIGNED_TAGS, value, out);
}

#[inline]
fn write_short(tags: u8, value: u64, out: &mut Vec<u8>) {
    let unused = (value | 1).leading_zeros() / 8;
    out.push(tags + 8 - unused as u8);
    // A copy of a fixed size is faster than one of just the bytes in use.
    out.extend_from_slice(&(value << (8 * unused)).to_be_bytes());
    out.truncate(out.len() - unused as usize);
}
