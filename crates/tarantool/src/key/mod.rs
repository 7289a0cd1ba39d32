//! Index keys as bytes that are equal exactly when Tarantool holds the keys equal.
//!
//! [`loose`] has the exceptions.

mod collation;
mod disputed;
mod loose;
mod sought;
mod value;

use std::cmp::Ordering;
use std::sync::Arc;

use sluicedb_xlog::DecodeError;
use sluicedb_xlog::msgpack::Token;

pub(crate) use self::collation::Collation;
use self::loose::Numbers;
pub(crate) use self::loose::{Likeness, Wanted, family_of};
pub(crate) use self::sought::stored_keys;
use self::value::KeyValue;
use crate::path::{Step, Steps};
use crate::schema::{FieldType, PartDefinition};
use crate::tuple::{self, cursor};

#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyError {
    #[error("a key holds a value that no index can")]
    NotScalar,
    #[error("a key has {found} parts where the index has {expected}")]
    PartCount { found: u32, expected: usize },
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

type Result<T> = std::result::Result<T, KeyError>;

pub(crate) struct Part {
    field: u32,
    path: Option<String>,
    /// Whether integers are rounded to a double before they are compared.
    is_float: bool,
    is_descending: bool,
    numbers: Numbers,
    collation: Option<Arc<Collation>>,
}

impl Part {
    pub(crate) fn new(
        definition: &PartDefinition,
        collation: Option<Arc<Collation>>,
        is_hashed: bool,
    ) -> Self {
        let is_mixed = matches!(
            definition.field_type,
            FieldType::Number | FieldType::Scalar | FieldType::Decimal { .. }
        );
        Self {
            numbers: match (is_mixed, is_hashed) {
                (false, _) => Numbers::Uniform,
                (true, false) => Numbers::Ordered,
                (true, true) => Numbers::Hashed,
            },
            field: definition.field,
            path: definition.path.clone(),
            is_float: matches!(definition.field_type, FieldType::Float(_)),
            is_descending: (definition.sort_order.as_deref())
                .is_some_and(|order| order.eq_ignore_ascii_case("desc")),
            collation,
        }
    }

    pub(crate) fn plain(field: u32) -> Self {
        Self {
            field,
            path: None,
            is_float: false,
            is_descending: false,
            numbers: Numbers::Uniform,
            collation: None,
        }
    }

    fn steps(&self) -> impl Iterator<Item = Step<'_>> {
        Steps::new(self.path.as_deref().unwrap_or_default()).flatten()
    }

    /// The part's value in a tuple, for one `element` of a multikey index. Nil if there is none.
    #[inline]
    fn find<'a>(&self, tuple: &'a [u8], element: u32) -> Result<Token<'a>> {
        let mut found = tuple::field(tuple, self.field)?;
        if let (Some(field), Some(_)) = (found, &self.path) {
            let steps = self.steps().map(|step| match step {
                Step::Each => Step::Index(element),
                other => other,
            });
            found = tuple::follow(field, steps)?.map(|at| &field[at..]);
        }
        Ok(found.map_or(Ok(Token::Nil), |value| cursor(value).read_token())?)
    }

    #[inline]
    fn write(&self, value: Token<'_>, out: &mut Vec<u8>) -> Result<()> {
        match value {
            Token::Uint(value) if !self.is_float => value::write_unsigned(value, out),
            Token::F32(_) | Token::F64(_) => (self.rounded(value))
                .map_or_else(|| KeyValue::new(value, self.is_float), Ok)?
                .write(None, out),
            _ => KeyValue::new(value, self.is_float)?.write(self.collation.as_deref(), out),
        }
        Ok(())
    }
}

/// Makes the keys of one index.
pub(crate) struct Keys {
    parts: Vec<Part>,
    /// Whether the keys are those of [`loose`].
    pub(crate) is_loose: bool,
    /// Starts every key, so that keys made by an earlier definition can be told from these.
    pub(crate) generation: u8,
}

impl Keys {
    pub(crate) fn new(parts: Vec<Part>) -> Self {
        Self {
            is_loose: parts.iter().any(Part::is_loose),
            parts,
            generation: 0,
        }
    }

    /// Equal for two definitions only if they make the same keys, apart from the generation.
    pub(crate) fn fingerprint(&self) -> String {
        let describe = |part: &Part| {
            let collation = part.collation.as_ref();
            let collation = collation.map_or("", |collation| &collation.fingerprint);
            let path = part.path.as_deref().unwrap_or_default();
            let loose = match part.is_loose() {
                true => format!(" {:?}", part.numbers),
                false => String::new(),
            };
            format!(
                "[{} {path} {} {collation}{loose}]",
                part.field, part.is_float
            )
        };
        self.parts.iter().map(describe).collect()
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = u32> {
        self.parts.iter().map(|part| part.field)
    }

    /// The number of keys that a tuple has: one, unless the index is multikey.
    pub(crate) fn count(&self, tuple: &[u8]) -> Result<u32> {
        let is_multikey = |part: &&Part| part.steps().any(|step| step == Step::Each);
        let Some(part) = self.parts.iter().find(is_multikey) else {
            return Ok(1);
        };
        let to_array = part.steps().take_while(|step| *step != Step::Each);
        let array = tuple::follow(tuple, [Step::Index(part.field)].into_iter().chain(to_array))?;
        Ok(array.map_or(0, |at| cursor(&tuple[at..]).read_array_len().unwrap_or(0)))
    }

    /// Sets `out` to a key of a tuple. Returns false if a part is nil: such keys need not be unique.
    #[inline]
    pub(crate) fn of_tuple(&self, tuple: &[u8], element: u32, out: &mut Vec<u8>) -> Result<bool> {
        out.clear();
        out.push(self.generation);
        let mut is_whole = true;
        for part in &self.parts {
            let value = part.find(tuple, element)?;
            is_whole &= !matches!(value, Token::Nil);
            part.write(value, out)?;
        }
        if self.is_loose {
            self.write_details(Wanted::Tuple(tuple), element, out)?;
        }
        Ok(is_whole)
    }

    /// Sets `out` to the key that a request names.
    #[inline]
    pub(crate) fn of_request(&self, key: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        out.push(self.generation);
        let mut values = cursor(key);
        let (found, expected) = (values.read_array_len()?, self.parts.len());
        if found as usize != expected {
            return Err(KeyError::PartCount { found, expected });
        }
        (self.parts.iter()).try_for_each(|part| part.write(values.read_token()?, out))?;
        if self.is_loose {
            self.write_details(Wanted::Key(key), 0, out)?;
        }
        Ok(())
    }

    /// Where a tuple lies in the index relative to a key, which may lack the last parts.
    pub(crate) fn compare(&self, tuple: &[u8], key: &[u8]) -> Result<Ordering> {
        let mut values = cursor(key);
        for part in self.parts.iter().take(values.read_array_len()? as usize) {
            let ours = KeyValue::new(part.find(tuple, 0)?, part.is_float)?;
            let theirs = KeyValue::new(values.read_token()?, part.is_float)?;
            match ours.compare(&theirs, part.collation.as_deref()) {
                Ordering::Equal => {}
                order if part.is_descending => return Ok(order.reverse()),
                order => return Ok(order),
            }
        }
        Ok(Ordering::Equal)
    }
}
