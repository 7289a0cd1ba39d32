//! A MessagePack cursor that borrows, and never recurses.
//!
//! ```
//! use sluicedb_xlog::msgpack::{Cursor, Token};
//!
//! let mut tuple = Cursor::new(b"\x93\x07\x91\xc0\xa2hi"); // [7, [nil], "hi"]
//! assert_eq!(tuple.read_array_len()?, 3);
//! assert_eq!(tuple.read_u64()?, 7);
//! assert_eq!(tuple.read_raw()?, b"\x91\xc0");
//! assert_eq!(tuple.read_token()?, Token::Str(b"hi"));
//! # Ok::<(), sluicedb_xlog::DecodeError>(())
//! ```

use std::fmt;

use crate::DecodeError;

type Result<T> = std::result::Result<T, DecodeError>;

/// How deep arrays and maps may be nested, unless another limit is set.
pub const NESTING_MAX: u32 = 1024;

/// A scalar, or the head of an array or map, whose contents follow it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token<'a> {
    /// Nil.
    Nil,
    /// A boolean.
    Bool(bool),
    /// An integer that is not negative, however it was encoded.
    Uint(u64),
    /// A negative integer.
    Int(i64),
    /// A 32-bit float.
    F32(f32),
    /// A 64-bit float.
    F64(f64),
    /// A string. Tarantool does not require it to be UTF-8.
    Str(&'a [u8]),
    /// Binary data.
    Bin(&'a [u8]),
    /// An array of this many values.
    Array(u32),
    /// A map of this many pairs.
    Map(u32),
    /// An extension's type and payload: see [`Extension`](crate::ext::Extension).
    Ext(i8, &'a [u8]),
}

/// The kind of a value, as its first byte tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Nil.
    Nil,
    /// A boolean.
    Bool,
    /// An integer of either sign.
    Int,
    /// A float of either width.
    Float,
    /// A string.
    Str,
    /// Binary data.
    Bin,
    /// An array.
    Array,
    /// A map.
    Map,
    /// An extension.
    Ext,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nil => "nil",
            Self::Bool => "a boolean",
            Self::Int => "an integer",
            Self::Float => "a float",
            Self::Str => "a string",
            Self::Bin => "binary data",
            Self::Array => "an array",
            Self::Map => "a map",
            Self::Ext => "an extension",
        })
    }
}

/// Reads values from the front of a slice.
///
/// After an error the cursor's place is unspecified; copy it first to try a read.
#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    nesting_limit: u32,
}

impl<'a> Cursor<'a> {
    /// Starts at the first byte.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            nesting_limit: NESTING_MAX,
        }
    }

    /// Sets the depth that [`Self::skip`] and [`Self::read_raw`] accept. A scalar has depth 0.
    #[inline]
    #[must_use]
    pub fn with_nesting_limit(mut self, limit: u32) -> Self {
        self.nesting_limit = limit;
        self
    }

    /// The bytes not read yet.
    #[inline]
    pub fn remaining(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether all bytes are read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The kind of the next value, which stays unread.
    #[inline]
    pub fn peek(&self) -> Result<Kind> {
        Ok(match self.rest.first().ok_or(DecodeError::UnexpectedEnd)? {
            0x00..=0x7f | 0xcc..=0xd3 | 0xe0..=0xff => Kind::Int,
            0x80..=0x8f | 0xde | 0xdf => Kind::Map,
            0x90..=0x9f | 0xdc | 0xdd => Kind::Array,
            0xa0..=0xbf | 0xd9..=0xdb => Kind::Str,
            0xc0 => Kind::Nil,
            0xc1 => return Err(DecodeError::Reserved),
            0xc2 | 0xc3 => Kind::Bool,
            0xc4..=0xc6 => Kind::Bin,
            0xc7..=0xc9 | 0xd4..=0xd8 => Kind::Ext,
            0xca | 0xcb => Kind::Float,
        })
    }

    /// Reads a scalar, or the head of an array or map.
    ///
    /// A length is never above the number of bytes left, so it is safe to reserve room for.
    #[inline]
    pub fn read_token(&mut self) -> Result<Token<'a>> {
        let marker = self.byte()?;
        Ok(match marker {
            0x00..=0x7f => Token::Uint(marker.into()),
            0x80..=0x8f => Token::Map(self.count((marker & 0x0f).into())?),
            0x90..=0x9f => Token::Array(self.count((marker & 0x0f).into())?),
            0xa0..=0xbf => Token::Str(self.take((marker & 0x1f).into())?),
            0xc0 => Token::Nil,
            0xc1 => return Err(DecodeError::Reserved),
            0xc2 | 0xc3 => Token::Bool(marker == 0xc3),
            0xc4..=0xc6 => {
                let len = self.length(marker - 0xc4)?;
                Token::Bin(self.take(len)?)
            }
            0xc7..=0xc9 => {
                let len = self.length(marker - 0xc7)?;
                Token::Ext(self.byte()?.cast_signed(), self.take(len)?)
            }
            0xca => Token::F32(f32::from_be_bytes(self.fixed()?)),
            0xcb => Token::F64(f64::from_be_bytes(self.fixed()?)),
            0xcc => Token::Uint(self.byte()?.into()),
            0xcd => Token::Uint(u16::from_be_bytes(self.fixed()?).into()),
            0xce => Token::Uint(u32::from_be_bytes(self.fixed()?).into()),
            0xcf => Token::Uint(u64::from_be_bytes(self.fixed()?)),
            0xd0 => signed(self.byte()?.cast_signed().into()),
            0xd1 => signed(i16::from_be_bytes(self.fixed()?).into()),
            0xd2 => signed(i32::from_be_bytes(self.fixed()?).into()),
            0xd3 => signed(i64::from_be_bytes(self.fixed()?)),
            0xd4..=0xd8 => Token::Ext(self.byte()?.cast_signed(), self.take(1 << (marker - 0xd4))?),
            0xd9..=0xdb => {
                let len = self.length(marker - 0xd9)?;
                Token::Str(self.take(len)?)
            }
            0xdc | 0xdd => {
                let len = self.length(marker - 0xdb)?;
                Token::Array(self.count(len)?)
            }
            0xde | 0xdf => {
                let len = self.length(marker - 0xdd)?;
                Token::Map(self.count(len)?)
            }
            0xe0..=0xff => Token::Int(marker.cast_signed().into()),
        })
    }

    /// Reads an integer that is not negative.
    #[inline(always)]
    pub fn read_u64(&mut self) -> Result<u64> {
        let (value, rest) = match *self.rest {
            [value @ 0x00..=0x7f, ref rest @ ..] => (value.into(), rest),
            [0xce, a, b, c, d, ref rest @ ..] => (u32::from_be_bytes([a, b, c, d]).into(), rest),
            [0xcd, a, b, ref rest @ ..] => (u16::from_be_bytes([a, b]).into(), rest),
            [0xcc, value, ref rest @ ..] => (value.into(), rest),
            _ => wide_u64(self.rest)?,
        };
        self.rest = rest;
        Ok(value)
    }

    /// Reads an integer from 0 to 2^32 - 1.
    #[inline(always)]
    pub fn read_u32(&mut self) -> Result<u32> {
        u32::try_from(self.read_u64()?).map_err(|_| DecodeError::OutOfRange)
    }

    /// Reads an integer from -2^63 to 2^63 - 1.
    #[inline]
    pub fn read_i64(&mut self) -> Result<i64> {
        i64::try_from(self.read_int()?).map_err(|_| DecodeError::OutOfRange)
    }

    /// Reads any integer.
    #[inline]
    pub fn read_int(&mut self) -> Result<i128> {
        match self.read_token()? {
            Token::Uint(value) => Ok(value.into()),
            Token::Int(value) => Ok(value.into()),
            _ => Err(DecodeError::Expected(Kind::Int)),
        }
    }

    /// Reads a float of either width.
    #[inline(always)]
    pub fn read_f64(&mut self) -> Result<f64> {
        match self.byte()? {
            0xcb => Ok(f64::from_be_bytes(self.fixed()?)),
            0xca => Ok(f32::from_be_bytes(self.fixed()?).into()),
            _ => Err(DecodeError::Expected(Kind::Float)),
        }
    }

    /// Reads a boolean.
    #[inline]
    pub fn read_bool(&mut self) -> Result<bool> {
        match self.byte()? {
            marker @ (0xc2 | 0xc3) => Ok(marker == 0xc3),
            _ => Err(DecodeError::Expected(Kind::Bool)),
        }
    }

    /// Reads a string, which need not be UTF-8.
    #[inline]
    pub fn read_str(&mut self) -> Result<&'a [u8]> {
        match self.read_token()? {
            Token::Str(bytes) => Ok(bytes),
            _ => Err(DecodeError::Expected(Kind::Str)),
        }
    }

    /// Reads binary data.
    #[inline]
    pub fn read_bin(&mut self) -> Result<&'a [u8]> {
        match self.read_token()? {
            Token::Bin(bytes) => Ok(bytes),
            _ => Err(DecodeError::Expected(Kind::Bin)),
        }
    }

    /// Reads an extension's type and payload.
    #[inline]
    pub fn read_ext(&mut self) -> Result<(i8, &'a [u8])> {
        match self.read_token()? {
            Token::Ext(code, payload) => Ok((code, payload)),
            _ => Err(DecodeError::Expected(Kind::Ext)),
        }
    }

    /// Reads the head of an array and returns the number of its values.
    #[inline(always)]
    pub fn read_array_len(&mut self) -> Result<u32> {
        let len = match self.byte()? {
            marker @ 0x90..=0x9f => (marker & 0x0f).into(),
            marker @ (0xdc | 0xdd) => self.length(marker - 0xdb)?,
            _ => return Err(DecodeError::Expected(Kind::Array)),
        };
        self.count(len)
    }

    /// Reads the head of a map and returns the number of its pairs.
    #[inline(always)]
    pub fn read_map_len(&mut self) -> Result<u32> {
        let len = match self.byte()? {
            marker @ 0x80..=0x8f => (marker & 0x0f).into(),
            marker @ (0xde | 0xdf) => self.length(marker - 0xdd)?,
            _ => return Err(DecodeError::Expected(Kind::Map)),
        };
        self.count(len)
    }

    /// Reads one whole value and returns its encoding.
    #[inline(always)]
    pub fn read_raw(&mut self) -> Result<&'a [u8]> {
        let len = value_len(self.rest, self.nesting_limit)?;
        self.rest.split_off(..len).ok_or(DecodeError::UnexpectedEnd)
    }

    /// Passes over one whole value, checking its structure and its depth.
    #[inline]
    pub fn skip(&mut self) -> Result<()> {
        self.read_raw().map(drop)
    }

    #[inline(always)]
    pub(crate) fn byte(&mut self) -> Result<u8> {
        self.fixed().map(|[byte]| byte)
    }

    #[inline(always)]
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (head, rest) = self
            .rest
            .split_first_chunk()
            .ok_or(DecodeError::UnexpectedEnd)?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline(always)]
    fn take(&mut self, len: u32) -> Result<&'a [u8]> {
        self.rest
            .split_off(..len as usize)
            .ok_or(DecodeError::UnexpectedEnd)
    }

    /// Reads a length that is 2^`width_log` bytes wide.
    #[inline(always)]
    fn length(&mut self, width_log: u8) -> Result<u32> {
        Ok(match width_log {
            0 => self.byte()?.into(),
            1 => u16::from_be_bytes(self.fixed()?).into(),
            _ => u32::from_be_bytes(self.fixed()?),
        })
    }

    #[inline(always)]
    fn count(&self, len: u32) -> Result<u32> {
        if len as usize > self.rest.len() {
            Err(DecodeError::UnexpectedEnd)
        } else {
            Ok(len)
        }
    }
}

/// The length of the value that `bytes` start with. It may end past them, in its last scalar.
#[inline(always)]
fn value_len(bytes: &[u8], nesting_limit: u32) -> Result<usize> {
    // Most bodies start with the id of a user's space and then the key of a tuple or a key.
    let (mut at, mut pending, mut containers): (usize, u64, u64) = match bytes.first_chunk() {
        Some(&[map @ 0x82..=0x8f, 0x10, 0xcd, _, _, ..0x80]) => {
            (6, 2 * u64::from(map & 0x0f) - 3, 1)
        }
        _ => (0, 1, 0),
    };
    while pending > 0 {
        pending -= 1;
        let marker = *bytes.get(at).ok_or(DecodeError::UnexpectedEnd)?;
        let width = FIXED_WIDTH[usize::from(marker)];
        if width != 0 {
            at += usize::from(width);
        } else if marker < 0xa0 {
            at += 1;
            containers += 1;
            pending += u64::from(marker & 0x0f) << u8::from(marker < 0x90);
        } else if let [0xc4 | 0xc7 | 0xd9, len, ..] = bytes[at..] {
            at += 2 + usize::from(marker == 0xc7) + usize::from(len);
        } else {
            let (rest, children) = counted_head(&bytes[at..])?;
            at = bytes.len() - rest.len();
            containers += u64::from(children.is_some());
            pending = pending.saturating_add(children.unwrap_or(0));
        }
    }
    // Measuring depth takes a stack, but a value is no deeper than it has containers.
    if containers > nesting_limit.into() {
        check_depth(bytes, nesting_limit)?;
    }
    Ok(at)
}

/// The size of each scalar that its marker alone gives, and 0 for other markers.
const FIXED_WIDTH: [u8; 256] = {
    let mut widths = [0; 256];
    let mut index = 0;
    while index < 256 {
        let marker = index as u8;
        widths[index] = match marker {
            0x00..=0x7f | 0xc0 | 0xc2 | 0xc3 | 0xe0..=0xff => 1,
            0xa0..=0xbf => 1 + (marker & 0x1f),
            0xcc | 0xd0 => 2,
            0xcd | 0xd1 => 3,
            0xca | 0xce | 0xd2 => 5,
            0xcb | 0xcf | 0xd3 => 9,
            0xd4..=0xd8 => 2 + (1 << (marker - 0xd4)),
            _ => 0,
        };
        index += 1;
    }
    widths
};

#[inline(always)]
fn signed(value: i64) -> Token<'static> {
    u64::try_from(value).map_or(Token::Int(value), Token::Uint)
}

// The slow paths take a slice, not the cursor, so that the callers' cursors can stay in registers.
#[inline(never)]
fn wide_u64(bytes: &[u8]) -> Result<(u64, &[u8])> {
    let mut cursor = Cursor::new(bytes);
    let value = u64::try_from(cursor.read_int()?).map_err(|_| DecodeError::OutOfRange)?;
    Ok((value, cursor.rest))
}

/// Passes over a token. Returns what follows it and, for a container, how many values it holds.
#[inline(never)]
fn counted_head(bytes: &[u8]) -> Result<(&[u8], Option<u64>)> {
    let mut cursor = Cursor::new(bytes);
    let children = match cursor.read_token()? {
        Token::Array(len) => Some(len.into()),
        Token::Map(len) => Some(2 * u64::from(len)),
        _ => None,
    };
    Ok((cursor.rest, children))
}

#[cold]
fn check_depth(mut bytes: &[u8], limit: u32) -> Result<()> {
    let mut pending_by_level = vec![1u64];
    while let Some(pending) = pending_by_level.last_mut() {
        if *pending == 0 {
            pending_by_level.pop();
            continue;
        }
        *pending -= 1;
        let (rest, children) = counted_head(bytes)?;
        bytes = rest;
        if let Some(children) = children {
            if pending_by_level.len() > limit as usize {
                return Err(DecodeError::TooDeep(limit));
            }
            pending_by_level.push(children);
        }
    }
    Ok(())
}

/// Appends the shortest encoding of an integer.
#[inline]
pub(crate) fn put_uint(out: &mut Vec<u8>, value: u64) {
    rmp::encode::write_uint(out, value).expect("a vector takes every write");
}

/// Appends the shortest encoding of an integer of either sign.
pub(crate) fn put_int(out: &mut Vec<u8>, value: i64) {
    rmp::encode::write_sint(out, value).expect("a vector takes every write");
}

/// Appends an extension whose payload is below 4 GiB.
pub(crate) fn put_ext(out: &mut Vec<u8>, code: i8, payload: &[u8]) {
    let len = u32::try_from(payload.len()).expect("an extension's payload is below 4 GiB");
    rmp::encode::write_ext_meta(out, len, code).expect("a vector takes every write");
    out.extend_from_slice(payload);
}
