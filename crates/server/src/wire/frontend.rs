//! What a client sends once it has logged in. `pgwire`'s decoders panic on a message that is cut short.

use crate::fault::{Fault, Result};
use crate::sqlstate;

/// Of the statements in one message together.
pub(crate) const MOST_TEXT_BYTES: usize = 16 << 20;
/// Of one execution's values, or one row of a `COPY`.
pub(super) const MOST_DATA_BYTES: usize = 64 << 20;
pub(super) const MOST_OTHER_BYTES: usize = 10_000;

pub(super) const SYNC: u8 = b'S';

/// How long a message of a type may be.
pub(super) fn longest(kind: u8) -> Result<usize> {
    match kind {
        b'Q' | b'P' => Ok(MOST_TEXT_BYTES),
        b'B' | b'd' | b'F' => Ok(MOST_DATA_BYTES),
        b'D' | b'E' | b'C' | b'H' | SYNC | b'X' | b'c' | b'f' => Ok(MOST_OTHER_BYTES),
        _ => Err(Fault::protocol(format_args!(
            "invalid frontend message type {kind}"
        ))),
    }
}

pub(super) fn text_of(bytes: &[u8]) -> Result<&str> {
    let fault = |what: &str| Fault::new(sqlstate::BAD_ENCODING, what);
    match str::from_utf8(bytes) {
        Ok(text) if text.contains('\0') => Err(fault("text cannot hold the character 0")),
        Ok(text) => Ok(text),
        Err(cause) => Err(fault(&format!(
            "invalid byte sequence for encoding \"UTF8\": {:#04x}",
            bytes[cause.valid_up_to()]
        ))),
    }
}

/// The unread part of a message, or of a binary value.
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

fn too_short() -> Fault {
    Fault::new(
        sqlstate::PROTOCOL_VIOLATION,
        "insufficient data left in message",
    )
}

impl<'a> Reader<'a> {
    pub(super) fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(too_short)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| too_short())
    }

    pub(super) fn i16(&mut self) -> Result<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub(super) fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub(super) fn i64(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// A text that ends with a zero.
    pub(super) fn text(&mut self) -> Result<&'a str> {
        let length = self
            .0
            .iter()
            .position(|&byte| byte == 0)
            .ok_or_else(too_short)?;
        text_of(&self.bytes(length + 1)?[..length])
    }

    /// Bytes after their length; none for NULL.
    pub(super) fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.i32()? {
            -1 => Ok(None),
            length => self.bytes(length.cast_unsigned() as usize).map(Some),
        }
    }

    /// Items after their count.
    pub(super) fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.i16()?.cast_unsigned())
            .map(|_| item(self))
            .collect()
    }

    pub(super) fn finish(self) -> Result<()> {
        match self.0 {
            [] => Ok(()),
            _ => Err(Fault::new(
                sqlstate::PROTOCOL_VIOLATION,
                "invalid message format",
            )),
        }
    }
}

/// Which values are binary.
#[derive(Clone, Default)]
pub(super) enum Formats {
    #[default]
    Text,
    Binary,
    Each(Vec<bool>),
}

impl Formats {
    pub(super) fn read(reader: &mut Reader) -> Result<Self> {
        let each = reader.list(|reader| match reader.i16()? {
            code @ (0 | 1) => Ok(code == 1),
            code => Err(Fault::new(
                sqlstate::BAD_OPTION,
                format_args!("unsupported format code {code}"),
            )),
        })?;
        Ok(match each[..] {
            [] | [false] => Self::Text,
            [true] => Self::Binary,
            _ => Self::Each(each),
        })
    }

    pub(super) fn check_count(&self, count: usize, of: &str) -> Result<()> {
        match self {
            Self::Each(each) if each.len() != count => Err(Fault::new(
                sqlstate::PROTOCOL_VIOLATION,
                format_args!("bind message has {} formats for {count} {of}", each.len()),
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn is_binary(&self, place: usize) -> bool {
        match self {
            Self::Text => false,
            Self::Binary => true,
            Self::Each(each) => each.get(place) == Some(&true),
        }
    }
}
