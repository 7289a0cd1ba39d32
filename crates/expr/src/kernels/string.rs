//! Functions of text. Positions count characters, from 1.

use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryBuilder};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use md5::Digest;
use sluicedb_rows::ColumnType;

use super::{Call, format, like};
use crate::function::TextFunction::{self, *};
use crate::{Error, Result, TextColumn};

/// The longest text that padding, repeating or replacing may make.
const GROWN_BYTES_MAX: usize = 256 << 20;

pub(super) fn compute(function: TextFunction, call: &Call) -> Result<ArrayRef> {
    let text = |place: usize| call.values[place].texts();
    let number = |place: usize| call.values[place].exact();
    let optional_text = |place: usize, default| {
        let given = call.values.get(place).map(|value| value.texts());
        move |row| given.as_ref().map_or(default, |given| given(row))
    };
    match function {
        Append if call.result == ColumnType::Bytea => {
            let part = |place: usize, row: usize| {
                let value = &call.values[place];
                value.array.as_binary::<i32>().value(value.index(row))
            };
            let mut joined = BinaryBuilder::new();
            for row in 0..call.rows {
                let bytes = call
                    .is_valid(row)
                    .then(|| [part(0, row), part(1, row)].concat());
                let length = joined.values_slice().len() + bytes.as_ref().map_or(0, Vec::len);
                i32::try_from(length).map_err(|_| super::too_much_text())?;
                joined.append_option(bytes);
            }
            Ok(Arc::new(joined.finish()))
        }
        Append | Concat | ConcatWs => concatenate(function, call),
        Format => format::compute(call),
        Like | Ilike => like::like(call, function == Ilike),
        Length | OctetLength if call.types[0] == ColumnType::Bytea => {
            let bytes = call.values[0].array.as_binary::<i32>();
            call.exact(|row| Ok(bytes.value_length(row).into()))
        }
        Length | OctetLength | Ascii => {
            let text = text(0);
            call.exact(|row| {
                Ok(match function {
                    Length => length(text(row)),
                    OctetLength => text(row).len() as i128,
                    _ => text(row).chars().next().map_or(0, u32::from).into(),
                })
            })
        }
        Lower | Upper | Reverse => {
            let text = text(0);
            call.texts(|row, out| {
                let (characters, start) = (text(row).chars(), out.len());
                match function {
                    Lower | Upper if text(row).is_ascii() => {
                        out.push_str(text(row));
                        match function {
                            Lower => out[start..].make_ascii_lowercase(),
                            _ => out[start..].make_ascii_uppercase(),
                        }
                    }
                    Lower => out.extend(characters.map(lower)),
                    Upper => out.extend(characters.map(upper)),
                    _ => out.extend(characters.rev()),
                }
                Ok(())
            })
        }
        Initcap => {
            let text = text(0);
            call.texts(|row, out| {
                let mut is_in_word = false;
                for character in text(row).chars() {
                    out.push(if is_in_word { lower } else { upper }(character));
                    is_in_word = character.is_alphabetic() || character.is_ascii_digit();
                }
                Ok(())
            })
        }
        Md5 => {
            let bytes = cast(&call.values[0].array, &DataType::Binary)?;
            call.texts(|row, out| {
                let digest = md5::Md5::digest(bytes.as_binary::<i32>().value(row));
                let _ = digest.iter().try_for_each(|byte| write!(out, "{byte:02x}"));
                Ok(())
            })
        }
        Substr | Substring => {
            let (text, start) = (text(0), number(1));
            let count = call.values.get(2).map(|count| count.exact());
            slices(call, |row| {
                let (text, skipped) = (text(row), start(row) - 1);
                let head = match count.as_ref().map(|count| count(row)) {
                    Some(..0) => return Err(Error::new("negative substring length not allowed")),
                    Some(count) => split(text, skipped + count).0,
                    None => text,
                };
                Ok(split(head, skipped).1)
            })
        }
        Left | Right => {
            let (text, count) = (text(0), number(1));
            slices(call, |row| {
                let (text, count) = (text(row), count(row));
                Ok(match (function, count) {
                    (Left, 0..) => split(text, count).0,
                    (Left, _) => split(text, length(text) + count).0,
                    (_, 0..) => split(text, length(text) - count).1,
                    _ => split(text, -count).1,
                })
            })
        }
        Btrim | Ltrim | Rtrim => {
            let (text, set) = (text(0), optional_text(1, " "));
            slices(call, |row| {
                let in_set = |character| set(row).contains(character);
                Ok(match function {
                    Ltrim => text(row).trim_start_matches(in_set),
                    Rtrim => text(row).trim_end_matches(in_set),
                    _ => text(row).trim_matches(in_set),
                })
            })
        }
        Lpad | Rpad => {
            let (text, width, fill) = (text(0), number(1), optional_text(2, " "));
            call.texts(|row, out| {
                let text = split(text(row), width(row)).0;
                let missing = grown((width(row) - length(text)).max(0), char::MAX.len_utf8())?;
                let (before, after) = if function == Lpad {
                    ("", text)
                } else {
                    (text, "")
                };
                out.push_str(before);
                out.extend(fill(row).chars().cycle().take(missing));
                out.push_str(after);
                Ok(())
            })
        }
        Repeat => {
            let (text, times) = (text(0), number(1));
            call.texts(|row, out| {
                let times = if text(row).is_empty() {
                    0
                } else {
                    times(row).max(0)
                };
                out.extend(std::iter::repeat_n(
                    text(row),
                    grown(times, text(row).len())?,
                ));
                Ok(())
            })
        }
        Replace => {
            let (text, from, to) = (text(0), text(1), text(2));
            call.texts(|row, out| replace(text(row), from(row), to(row), out))
        }
        Translate => {
            let (text, from, to) = (text(0), text(1), text(2));
            call.texts(|row, out| {
                let translate = |character| match from(row).chars().position(|c| c == character) {
                    Some(place) => to(row).chars().nth(place),
                    None => Some(character),
                };
                out.extend(text(row).chars().filter_map(translate));
                Ok(())
            })
        }
        Strpos => {
            let (text, part) = (text(0), text(1));
            call.exact(|row| {
                let found = text(row).find(part(row));
                Ok(found.map_or(0, |start| length(&text(row)[..start]) + 1))
            })
        }
        SplitPart => {
            let (text, separator, place) = (text(0), text(1), number(2));
            slices(call, |row| {
                split_part(text(row), separator(row), place(row))
            })
        }
        StartsWith => {
            let (text, start) = (text(0), text(1));
            call.booleans(|row| Ok(text(row).starts_with(start(row))))
        }
        Chr => {
            let code = number(0);
            call.texts(|row, out| character(code(row)).map(|character| out.push(character)))
        }
    }
}

/// Case is mapped a character at a time, as in a UTF-8 locale of PostgreSQL.
pub(super) fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn upper(character: char) -> char {
    let mut upper = character.to_uppercase();
    let single = upper.next().filter(|_| upper.next().is_none());
    single.unwrap_or(character)
}

fn length(text: &str) -> i128 {
    text.chars().count() as i128
}

/// Splits after some characters; at the start or the end if there are not so many.
fn split(text: &str, characters: i128) -> (&str, &str) {
    let characters = characters.clamp(0, text.len() as i128) as usize;
    let at = text.char_indices().nth(characters);
    text.split_at(at.map_or(text.len(), |(at, _)| at))
}

fn slices<'a>(call: &Call, slice: impl Fn(usize) -> Result<&'a str>) -> Result<ArrayRef> {
    call.texts(|row, out| slice(row).map(|slice| out.push_str(slice)))
}

/// Passes on a number of pieces, unless they make too long a text.
pub(super) fn grown(pieces: i128, bytes_each: usize) -> Result<usize> {
    if pieces * bytes_each as i128 > GROWN_BYTES_MAX as i128 {
        return Err(Error::new(
            "requested length too large; the limit is 256 MiB",
        ));
    }
    Ok(pieces as usize)
}

/// Where a part, which is not empty, starts in a text. They do not overlap.
fn occurrences<'a>(text: &'a str, part: &'a str) -> impl Iterator<Item = usize> + 'a {
    let mut from = 0;
    std::iter::from_fn(move || {
        // Setting up a search for a string takes longer than all of one for a byte.
        let start = from
            + match part.as_bytes() {
                [byte] => text.as_bytes()[from..].iter().position(|own| own == byte)?,
                _ => text[from..].find(part)?,
            };
        from = start + part.len();
        Some(start)
    })
}

fn replace(text: &str, from: &str, to: &str, out: &mut String) -> Result<()> {
    let mut copied = 0;
    if !from.is_empty() {
        for (count, start) in (1..).zip(occurrences(text, from)) {
            grown(count, to.len())?;
            out.extend([&text[copied..start], to]);
            copied = start + from.len();
        }
    }
    out.push_str(&text[copied..]);
    Ok(())
}

fn split_part<'a>(text: &'a str, separator: &str, place: i128) -> Result<&'a str> {
    let index = match place {
        0 => return Err(Error::new("field position must not be zero")),
        _ if separator.is_empty() => return Ok(if place.abs() == 1 { text } else { "" }),
        1.. => place - 1,
        _ => occurrences(text, separator).count() as i128 + 1 + place,
    };
    let part = |index: usize| {
        let mut ends = occurrences(text, separator);
        let start = match index.checked_sub(1) {
            Some(before) => ends.nth(before)? + separator.len(),
            None => 0,
        };
        Some(&text[start..ends.next().unwrap_or(text.len())])
    };
    Ok(usize::try_from(index).ok().and_then(part).unwrap_or(""))
}

fn character(code: i128) -> Result<char> {
    let message = match u32::try_from(code).ok().and_then(char::from_u32) {
        Some('\0') => "null character not permitted".to_owned(),
        Some(character) => return Ok(character),
        None if code < 0 => "character number must be positive".to_owned(),
        None if code > u32::from(char::MAX).into() => {
            format!("requested character too large for encoding: {code}")
        }
        None => format!("requested character not valid for encoding: {code}"),
    };
    Err(Error::new(message))
}

fn concatenate(function: TextFunction, call: &Call) -> Result<ArrayRef> {
    let columns = call
        .values
        .iter()
        .map(|value| TextColumn::in_zone(&value.array, call.zone));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let first = &call.values[0];
    let separator = (function == ConcatWs).then(|| first.texts());
    let nulls = match separator {
        Some(_) => Some(NullBuffer::from_iter(
            (0..call.rows).map(|row| !first.is_null(row)),
        )),
        None => call.nulls.clone(),
    };
    Call { nulls, ..*call }.texts(|row, out| {
        let mut gap = "";
        let parts = call.values.iter().zip(&columns);
        for (value, column) in parts.skip(separator.is_some().into()) {
            if value.is_null(row) {
                continue;
            }
            out.push_str(gap);
            // Only a cast spells a boolean out, and `||` casts.
            match function {
                Append => column.write(value.index(row), out),
                _ => column.write_briefly(value.index(row), out),
            };
            gap = separator.as_ref().map_or("", |separator| separator(row));
        }
        Ok(())
    })
}
