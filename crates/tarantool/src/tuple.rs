//! Finding and writing values in MessagePack tuples.

use sluicedb_xlog::DecodeError;
use sluicedb_xlog::msgpack::{Cursor, Token};

use crate::path::Step;

/// A cursor without a limit on depth, since updates can nest values deeper than any row did.
#[inline]
pub(crate) fn cursor(bytes: &[u8]) -> Cursor<'_> {
    Cursor::new(bytes).with_nesting_limit(u32::MAX)
}

/// The bytes from the start of a field on, or `None` if the tuple is shorter.
#[inline]
pub(crate) fn field(tuple: &[u8], position: u32) -> Result<Option<&[u8]>, DecodeError> {
    let mut fields = cursor(tuple);
    if position >= fields.read_array_len()? {
        return Ok(None);
    }
    (0..position).try_for_each(|_| fields.skip())?;
    Ok(Some(fields.remaining()))
}

/// Where a step into an array or a map leads, as byte offsets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) is_map: bool,
    /// The number of the container's elements or pairs.
    pub(crate) count: u32,
    /// The end of the container's header.
    pub(crate) contents: usize,
    /// The start of the element or pair; the container's end if there is none.
    pub(crate) entry: usize,
    pub(crate) value: Option<usize>,
}

/// Takes a step into the value at `container`. `None` if that is not a container for such a step.
#[inline]
pub(crate) fn step_into(
    bytes: &[u8],
    container: usize,
    step: Step<'_>,
) -> Result<Option<Place>, DecodeError> {
    let mut values = cursor(&bytes[container..]);
    let offset = |values: &Cursor<'_>| bytes.len() - values.remaining().len();
    let head = values.read_token()?;
    let contents = offset(&values);
    let place = |is_map, count, entry, value| {
        Ok(Some(Place {
            is_map,
            count,
            contents,
            entry,
            value,
        }))
    };
    let (count, wanted) = match (head, step) {
        (Token::Array(count), Step::Index(index)) => {
            (0..index.min(count)).try_for_each(|_| values.skip())?;
            let entry = offset(&values);
            return place(false, count, entry, (index < count).then_some(entry));
        }
        (Token::Map(count), Step::Index(index)) => (count, Token::Uint(u64::from(index) + 1)),
        (Token::Map(count), Step::Key(key)) => (count, Token::Str(key)),
        _ => return Ok(None),
    };
    for _ in 0..count {
        let entry = offset(&values);
        if cursor(values.read_raw()?).read_token()? == wanted {
            return place(true, count, entry, Some(offset(&values)));
        }
        values.skip()?;
    }
    place(true, count, offset(&values), None)
}

/// The offset of the value at the end of a path, if there is one.
#[inline]
pub(crate) fn follow<'a>(
    bytes: &[u8],
    path: impl IntoIterator<Item = Step<'a>>,
) -> Result<Option<usize>, DecodeError> {
    let mut at = 0;
    for step in path {
        match step_into(bytes, at, step)?.and_then(|place| place.value) {
            Some(value) => at = value,
            None => return Ok(None),
        }
    }
    Ok(Some(at))
}

/// Unwraps a write to a vector.
#[inline]
pub(crate) fn written<T, E: std::fmt::Debug>(result: Result<T, E>) {
    result.expect("a vector takes every write");
}
