//! Keys whose equality no one string of bytes can express.
//!
//! Releases of ICU disagree on some strings, a float equals a decimal at 15 digits, and a HASH
//! index may tell a number's encodings apart. So the key of such an index is the key of its
//! *family*, which all share that might be equal, then details, then the length of the details.
//! Most keys have no details.

use sluicedb_xlog::ext;
use sluicedb_xlog::msgpack::Token;

use super::value::KeyValue;
use super::{Keys, Part, Result};
use crate::decimal::Decimal;
use crate::tuple::cursor;

/// How an index compares numbers of different kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Numbers {
    /// The part holds integers only, floats only, or no numbers.
    Uniform,
    Ordered,
    Hashed,
}

/// Whether Tarantool holds two keys of one family equal. A key is as its least equal part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    Distinct,
    Unknown,
    Equal,
}

/// Where a request has its key.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    Tuple(&'a [u8]),
    Key(&'a [u8]),
}

/// The key without its details, if it has any.
pub(crate) fn family_of(key: &[u8]) -> Option<Vec<u8>> {
    let (rest, length) = key.split_last_chunk()?;
    let length = u32::from_be_bytes(*length) as usize;
    (length > 0).then(|| [&rest[..rest.len() - length], &[0; 4]].concat())
}

fn float(value: Token<'_>) -> Option<f64> {
    match value {
        Token::F32(value) => Some(value.into()),
        Token::F64(value) => Some(value),
        _ => None,
    }
}

impl Part {
    pub(super) fn is_loose(&self) -> bool {
        self.collation.is_some() || self.numbers != Numbers::Uniform
    }

    /// A float at the 15 digits that meet a decimal, if it has more and is no integer.
    pub(super) fn rounded(&self, value: Token<'_>) -> Option<KeyValue<'static>> {
        let float = float(value).filter(|_| self.numbers != Numbers::Uniform)?;
        let KeyValue::Decimal(exact) = KeyValue::from_float(float) else {
            return None;
        };
        (exact.digits.len() > 15).then_some(())?;
        Decimal::rounded(float).map(KeyValue::from_decimal)
    }

    /// Whether a HASH index may not find this number by another encoding of it.
    fn hashes_apart(&self, value: Token<'_>) -> bool {
        self.numbers == Numbers::Hashed
            && match value {
                Token::F32(value) => value.fract() != 0.0,
                other => matches!(other, Token::Ext(ext::DECIMAL, _)),
            }
    }

    fn write_detail(&self, value: Token<'_>, out: &mut Vec<u8>) {
        match (value, &self.collation) {
            (Token::Str(text), Some(collation)) => collation.write_detail(text, out),
            (Token::Ext(_, payload), _) if self.hashes_apart(value) => {
                out.push(b'd');
                out.extend_from_slice(payload);
            }
            (Token::F32(single), _) if self.hashes_apart(value) => {
                out.push(b's');
                out.extend(single.to_be_bytes());
            }
            _ => {
                if let Some(float) = self.rounded(value).and(float(value)) {
                    out.push(b'f');
                    out.extend(float.to_be_bytes());
                }
            }
        }
    }

    fn likeness(&self, values: [Token<'_>; 2], is_vinyl: bool) -> Likeness {
        let [left, right] = values.map(|value| {
            let mut detail = Vec::new();
            self.write_detail(value, &mut detail);
            detail
        });
        let any = |test: &dyn Fn(Token<'_>) -> bool| values.into_iter().any(test);
        if left == right {
            Likeness::Equal
        } else if any(&|value| matches!(value, Token::Str(_)) || self.hashes_apart(value)) {
            Likeness::Unknown
        } else if !any(&|value| matches!(value, Token::Ext(..))) {
            Likeness::Distinct
        } else if is_vinyl || any(&|it| matches!(self.rounded(it), Some(KeyValue::Integer(_)))) {
            // A bloom filter, or the hint of the integer part, may answer before the comparison.
            Likeness::Unknown
        } else {
            Likeness::Equal
        }
    }
}

impl Keys {
    /// Ends a key of a loose index.
    #[inline(never)]
    pub(super) fn write_details(
        &self,
        wanted: Wanted<'_>,
        element: u32,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let start = out.len();
        for (index, part) in self.parts.iter().enumerate() {
            let before = out.len();
            part.write_detail(self.value(wanted, index, element)?, out);
            let length = (out.len() - before) as u32;
            if length > 0 {
                out.extend(length.to_be_bytes());
                out.push(index as u8);
            }
        }
        out.extend(((out.len() - start) as u32).to_be_bytes());
        Ok(())
    }

    /// Compares a request's key with that of a tuple of the same family.
    pub(crate) fn likeness(
        &self,
        wanted: Wanted<'_>,
        tuple: &[u8],
        is_vinyl: bool,
    ) -> Result<Likeness> {
        let mut least = Likeness::Equal;
        for (index, part) in self.parts.iter().enumerate() {
            let values = [self.value(wanted, index, 0)?, part.find(tuple, 0)?];
            least = least.min(part.likeness(values, is_vinyl));
        }
        Ok(least)
    }

    fn value<'a>(&self, wanted: Wanted<'a>, index: usize, element: u32) -> Result<Token<'a>> {
        match wanted {
            Wanted::Tuple(tuple) => self.parts[index].find(tuple, element),
            Wanted::Key(key) => {
                let mut values = cursor(key);
                values.read_array_len()?;
                (0..index).try_for_each(|_| values.skip())?;
                Ok(values.read_token()?)
            }
        }
    }
}
