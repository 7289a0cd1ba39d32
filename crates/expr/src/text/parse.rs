//! Reads numbers, booleans, UUIDs and bytes from text.

use std::num::IntErrorKind;

use sluicedb_rows::ColumnType;

use crate::error::type_name;
use crate::numeric::{Written, range_of};
use crate::{Error, Result};

pub(super) const SPACES: [char; 6] = [' ', '\t', '\n', '\r', '\x0b', '\x0c'];

pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(SPACES)
}

/// The start of a text, for a message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("\"{}...\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}

pub(super) fn invalid(text: &str, column_type: ColumnType) -> Error {
    let (name, text) = (type_name(column_type), quoted(text));
    Error::new(format!("invalid input syntax for type {name}: {text}"))
}

pub(crate) fn integer(text: &str, column_type: ColumnType) -> Result<i128> {
    use IntErrorKind::{NegOverflow, PosOverflow};
    match trim(text).parse() {
        Ok(value) if range_of(column_type).contains(&value) => Ok(value),
        Err(error) if !matches!(error.kind(), PosOverflow | NegOverflow) => {
            Err(invalid(text, column_type))
        }
        _ => Err(Error::new(format!(
            "value {} is out of range for type {}",
            quoted(text),
            type_name(column_type)
        ))),
    }
}

pub(crate) fn numeric(text: &str) -> Result<Written> {
    Written::parse(trim(text)).ok_or_else(|| invalid(text, ColumnType::NUMERIC))
}

pub(crate) fn float(text: &str, column_type: ColumnType) -> Result<f64> {
    let number = trim(text);
    let parsed = match column_type {
        ColumnType::Real => number.parse::<f32>().map(f64::from),
        _ => number.parse(),
    };
    let value = parsed.map_err(|_| invalid(text, column_type))?;
    let mut mantissa = number
        .bytes()
        .take_while(|b| !b.eq_ignore_ascii_case(&b'e'));
    if (value == 0.0 || value.is_infinite()) && mantissa.any(|b| matches!(b, b'1'..=b'9')) {
        let (text, name) = (quoted(text), type_name(column_type));
        return Err(Error::new(format!(
            "{text} is out of range for type {name}"
        )));
    }
    Ok(value)
}

pub(crate) fn boolean(text: &str) -> Result<bool> {
    let word = trim(text);
    let abbreviates = |full: &&str| {
        let start = full.get(..word.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    let is_true = ["true", "yes", "on", "1"].iter().any(abbreviates);
    let is_false = ["false", "no", "off", "0"].iter().any(abbreviates);
    if is_true == is_false {
        return Err(invalid(text, ColumnType::Boolean));
    }
    Ok(is_true)
}

fn hex_byte(digits: &mut &[u8]) -> Option<u8> {
    let mut digit = || char::from(*digits.split_off_first()?).to_digit(16);
    Some((digit()? * 16 + digit()?) as u8)
}

/// 32 hex digits, perhaps in braces, and perhaps with a hyphen after any group of four.
pub(crate) fn uuid(text: &str) -> Result<[u8; 16]> {
    let inner = text.strip_prefix('{').and_then(|t| t.strip_suffix('}'));
    let mut rest = inner.unwrap_or(text).as_bytes();
    let mut bytes = [0; 16];
    for (place, byte) in bytes.iter_mut().enumerate() {
        if place > 0 && place % 2 == 0 {
            rest = rest.strip_prefix(b"-").unwrap_or(rest);
        }
        *byte = hex_byte(&mut rest).ok_or_else(|| invalid(text, ColumnType::Uuid))?;
    }
    if !rest.is_empty() {
        return Err(invalid(text, ColumnType::Uuid));
    }
    Ok(bytes)
}

/// `\x` and hex digits, or the text's own bytes with `\\` and octal escapes.
pub(crate) fn bytea(text: &str, out: &mut Vec<u8>) -> Result<()> {
    let fail = || invalid(text, ColumnType::Bytea);
    if let Some(mut digits) = text.as_bytes().strip_prefix(b"\\x") {
        while !digits.trim_ascii_start().is_empty() {
            digits = digits.trim_ascii_start();
            out.push(hex_byte(&mut digits).ok_or_else(fail)?);
        }
        return Ok(());
    }
    let mut rest = text.as_bytes();
    loop {
        let byte;
        (byte, rest) = match rest {
            [] => return Ok(()),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest),
            [b'\\', ..] => return Err(fail()),
            [byte, rest @ ..] => (*byte, rest),
        };
        out.push(byte);
    }
}
