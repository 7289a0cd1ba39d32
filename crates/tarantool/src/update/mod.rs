//! The operations of UPDATE and UPSERT, applied in place to a copy of the tuple.

mod overlap;
mod scalar;

use std::ops::Range;

use sluicedb_xlog::DecodeError;
use sluicedb_xlog::msgpack::{Cursor, Kind, Token};

use self::overlap::{Effect, Overlaps, Path};
use crate::path::{Step, Steps};
use crate::rules::Rules;
use crate::schema::Shape;
use crate::tuple::{self, Place, cursor, written};

/// Far more fields than fit in a tuple of any usual size.
const PADDING_MAX: u32 = 1 << 26;

#[derive(Debug, thiserror::Error)]
pub(crate) enum UpdateError {
    /// Tarantool fails this one operation, which an UPSERT then skips.
    #[error("{0}")]
    Refused(&'static str),
    /// Tarantool fails the whole request, so it can't have logged it.
    #[error("{0}")]
    Invalid(&'static str),
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

use UpdateError::{Invalid, Refused};

type Result<T> = std::result::Result<T, UpdateError>;

const NO_FIELD: UpdateError = Refused("an operation names a field that the tuple lacks");

/// One request's operations, and what is needed to understand them.
pub(crate) struct Update<'a> {
    pub(crate) operations: &'a [u8],
    pub(crate) index_base: u32,
    pub(crate) is_upsert: bool,
    pub(crate) shape: &'a Shape,
    pub(crate) rules: Rules,
}

impl<'a> Update<'a> {
    /// Changes `tuple`. `value` is only room to work in.
    pub(crate) fn apply(&self, tuple: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<()> {
        let mut operations = cursor(self.operations);
        let count = operations.read_array_len()?;
        // A logged UPDATE succeeded, so there is no refusal to find out.
        let mut overlaps =
            (self.is_upsert && count > 1).then(|| Overlaps::new(self.rules.changes_twice()));
        for _ in 0..count {
            match self.apply_one(operations.read_raw()?, tuple, value, overlaps.as_mut()) {
                Err(Refused(_)) if self.is_upsert => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Whether Tarantool expects the operations to touch a field of a tuple with `length` fields.
    ///
    /// It looks for a changed primary key only then. It also assumes that every operation succeeds,
    /// so after a skipped one it can be wrong about a field that is counted from the end.
    pub(crate) fn is_expected_to_touch(&self, field: u32, length: u32) -> Result<bool> {
        // Tarantool keeps a mask, whose last bit stands for all later fields.
        let bit = |position: i64| position.min(63);
        let mut length = i64::from(length);
        let mut operations = cursor(self.operations);
        for _ in 0..operations.read_array_len()? {
            let mut arguments = cursor(operations.read_raw()?);
            arguments.read_array_len()?;
            let mut code = arguments.read_str()?;
            let position = match arguments.read_token()? {
                Token::Uint(number) => number as i64 - i64::from(self.index_base),
                Token::Int(from_end) => length + from_end + i64::from(code == b"!"),
                Token::Str(name) => match self.shape.position_of(name) {
                    Some(position) => position.into(),
                    None => {
                        let mut path = Path::new();
                        if self.parse_path(name, &mut path).is_err() || path.len() > 1 {
                            code = b"";
                        }
                        match path.first() {
                            Some(&Step::Index(position)) => position.into(),
                            _ => -1,
                        }
                    }
                },
                _ => -1,
            };
            match code {
                b"!" => length += 1,
                b"#" => length -= i64::from(arguments.read_u64()? as i32),
                _ => {}
            }
            let (first, wanted) = (bit(position), bit(field.into()));
            if first < 0 || first == wanted || first < wanted && matches!(code, b"!" | b"#") {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn apply_one(
        &self,
        operation: &'a [u8],
        tuple: &mut Vec<u8>,
        value: &mut Vec<u8>,
        mut overlaps: Option<&mut Overlaps<'a>>,
    ) -> Result<()> {
        let mut arguments = cursor(operation);
        arguments.read_array_len()?;
        let &[code] = arguments.read_str()? else {
            return Err(Invalid("an operation is unknown"));
        };
        let mut path = Path::new();
        self.read_path(&mut arguments, code, tuple, &mut path)?;
        if let Some(overlaps) = &mut overlaps {
            let is_map = |path: &[Step<'_>]| {
                matches!(tuple::follow(tuple, path.iter().copied()),
                    Ok(Some(at)) if cursor(&tuple[at..]).peek() == Ok(Kind::Map))
            };
            if !overlaps.admits(&path, !matches!(code, b'=' | b'!' | b'#'), is_map) {
                return Err(Refused("a field is changed twice"));
            }
        }

        let (&step, parents) = path.split_last().ok_or(NO_FIELD)?;
        let container = tuple::follow(tuple, parents.iter().copied())?.ok_or(NO_FIELD)?;
        let place = tuple::step_into(tuple, container, step)?.ok_or(NO_FIELD)?;
        let mut edit = Edit {
            tuple,
            container,
            place,
            step,
        };
        value.clear();
        let effect = match (code, place.value) {
            (b'=', Some(at)) => edit.replace(at, arguments.read_raw()?)?,
            (b'=' | b'!', _) => {
                let may_pad = parents.is_empty() && (!self.is_upsert || self.rules.pads_with_nil());
                edit.insert(arguments.read_raw()?, may_pad, value)?
            }
            (b'#', Some(_)) => edit.delete(arguments.read_u64()? as u32, value)?,
            (b'#', None) => return Ok(()),
            (b'+' | b'-' | b'&' | b'|' | b'^' | b':', Some(at)) => {
                let old = cursor(&edit.tuple[at..]).read_token()?;
                self.compute(code, old, arguments, &path, value)?;
                edit.replace(at, value)?
            }
            (b'+' | b'-' | b'&' | b'|' | b'^' | b':', None) => return Err(NO_FIELD),
            _ => return Err(Invalid("an operation is unknown")),
        };
        if let Some(overlaps) = overlaps {
            overlaps.record(path, effect);
        }
        Ok(())
    }

    #[inline]
    fn read_path(
        &self,
        arguments: &mut Cursor<'a>,
        code: u8,
        tuple: &[u8],
        path: &mut Path<'a>,
    ) -> Result<()> {
        let position = match arguments.read_token()? {
            Token::Uint(number) => number.checked_sub(self.index_base.into()),
            Token::Int(from_end) => {
                let length = u64::from(cursor(tuple).read_array_len()?) + u64::from(code == b'!');
                length.checked_add_signed(from_end)
            }
            Token::Str(name) => match self.shape.position_of(name) {
                Some(position) => Some(position.into()),
                None => return self.parse_path(name, path),
            },
            _ => return Err(Invalid("an operation has no field")),
        };
        let position = position.and_then(|position| u32::try_from(position).ok());
        path.push(Step::Index(position.ok_or(NO_FIELD)?));
        Ok(())
    }

    fn parse_path(&self, text: &'a [u8], path: &mut Path<'a>) -> Result<()> {
        const BAD_PATH: UpdateError = Refused("an operation has a malformed path");
        let mut steps = Steps::new(str::from_utf8(text).or(Err(BAD_PATH))?);
        let position = match steps.next() {
            Some(Ok(Step::Index(position))) => Some(position),
            Some(Ok(Step::Key(name))) => self.shape.position_of(name),
            _ => None,
        };
        let position = position.ok_or(Invalid("an operation names a field that the format lacks"));
        path.push(Step::Index(position?));
        for step in steps {
            path.push(
                step.ok()
                    .filter(|step| *step != Step::Each)
                    .ok_or(BAD_PATH)?,
            );
        }
        Ok(())
    }

    #[inline]
    fn compute(
        &self,
        code: u8,
        old: Token<'_>,
        mut arguments: Cursor<'_>,
        path: &[Step<'_>],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match code {
            b'+' | b'-' => {
                let width = || match path {
                    &[Step::Index(position)] => self.shape.float_width(position),
                    _ => None,
                };
                scalar::add(
                    old,
                    arguments.read_token()?,
                    code == b'-',
                    width,
                    self.rules,
                    out,
                )
            }
            b':' => {
                let takes_binary = !self.is_upsert || self.rules.splices_binary();
                scalar::splice(old, arguments, self.index_base, takes_binary, out)
            }
            _ => scalar::combine_bits(old, arguments.read_u64()?, code, out),
        }
    }
}

/// A change at one place of a tuple.
struct Edit<'a> {
    tuple: &'a mut Vec<u8>,
    container: usize,
    place: Place,
    step: Step<'a>,
}

impl Edit<'_> {
    #[inline]
    fn replace(&mut self, at: usize, value: &[u8]) -> Result<Effect> {
        let length = cursor(&self.tuple[at..]).read_raw()?.len();
        overwrite(self.tuple, at..at + length, value);
        Ok(Effect::Replaced)
    }

    fn insert(&mut self, value: &[u8], may_pad: bool, entry: &mut Vec<u8>) -> Result<Effect> {
        let place = self.place;
        let (at, padding) = match self.step {
            Step::Index(index) if !place.is_map => (place.entry, index.saturating_sub(place.count)),
            _ if place.value.is_some() => return Err(Refused("a key is inserted twice")),
            Step::Key(key) => {
                written(rmp::encode::write_str_len(entry, key.len() as u32));
                entry.extend_from_slice(key);
                (place.contents, 0)
            }
            _ => return Err(NO_FIELD),
        };
        if padding > 0 && !may_pad {
            return Err(NO_FIELD);
        }
        if padding > PADDING_MAX {
            return Err(Invalid("an operation adds more than 67,108,864 fields"));
        }
        entry.resize(entry.len() + padding as usize, rmp::Marker::Null.to_u8());
        entry.extend_from_slice(value);
        overwrite(self.tuple, at..at, entry);
        self.set_count(place.count + padding + 1, entry);
        Ok(Effect::Inserted)
    }

    fn delete(&mut self, wanted: u32, header: &mut Vec<u8>) -> Result<Effect> {
        let place = self.place;
        let (entries, values) = match self.step {
            Step::Index(index) if !place.is_map => {
                let entries = wanted.min(place.count - index);
                (entries, entries)
            }
            _ if wanted == 1 => (1, 2),
            _ => return Err(Refused("more than one key is deleted from a map")),
        };
        let mut rest = cursor(&self.tuple[place.entry..]);
        (0..values).try_for_each(|_| rest.skip())?;
        let end = self.tuple.len() - rest.remaining().len();
        overwrite(self.tuple, place.entry..end, &[]);
        self.set_count(place.count - entries, header);
        Ok(Effect::Deleted(entries))
    }

    fn set_count(&mut self, count: u32, header: &mut Vec<u8>) {
        header.clear();
        written(match self.place.is_map {
            true => rmp::encode::write_map_len(header, count),
            false => rmp::encode::write_array_len(header, count),
        });
        overwrite(self.tuple, self.container..self.place.contents, header);
    }
}

#[inline]
fn overwrite(bytes: &mut Vec<u8>, old: Range<usize>, new: &[u8]) {
    let (length, end) = (bytes.len(), old.start + new.len());
    if end != old.end {
        let new_length = length - old.end + end;
        bytes.resize(length.max(new_length), 0);
        bytes.copy_within(old.end..length, end);
        bytes.truncate(new_length);
    }
    bytes[old.start..end].copy_from_slice(new);
}
