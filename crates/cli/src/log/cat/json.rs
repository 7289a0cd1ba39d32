//! Rows as JSON, one on each line. It is valid whatever the row holds.

use sluicedb_xlog::Row;
use sluicedb_xlog::msgpack::{Cursor, Token};

use super::record::{self, Atom, Decoded};
use super::text::{extension_text, hex_digits, put, put_base64, put_float, put_int};

pub(super) fn write_row(out: &mut Vec<u8>, row: &Row<'_>) -> Decoded {
    out.extend_from_slice(b"{\"HEADER\":{");
    record::header(row, |name, value| {
        key(out, Atom::Name(name));
        match value {
            Atom::Name(_) => quoted(out, |out| value.put(out)),
            Atom::Time(time) if !time.is_finite() => float(out, time),
            _ => value.put(out),
        }
        out.push(b',');
    });
    close(out, b'}');
    if !row.body.is_empty() {
        out.extend_from_slice(b",\"BODY\":{");
        record::body(row, |name, bytes| {
            key(out, name);
            value(out, &mut Cursor::new(bytes))?;
            out.push(b',');
            Ok(())
        })?;
        close(out, b'}');
    }
    out.extend_from_slice(b"}\n");
    Ok(())
}

/// Recurses no deeper than the reader's nesting limit.
fn value(out: &mut Vec<u8>, cursor: &mut Cursor<'_>) -> Decoded {
    match cursor.read_token()? {
        Token::Nil => out.extend_from_slice(b"null"),
        Token::Bool(value) => put(out, value),
        Token::Uint(value) => put_int(out, value),
        Token::Int(value) => put_int(out, value),
        Token::F32(value) => float(out, value.into()),
        Token::F64(value) => float(out, value),
        Token::Str(bytes) | Token::Bin(bytes) if str::from_utf8(bytes).is_ok() => {
            string(out, bytes);
        }
        Token::Str(bytes) | Token::Bin(bytes) => binary(out, None, bytes),
        Token::Ext(code, payload) => match extension_text(code, payload) {
            Some(text) => string(out, text.as_bytes()),
            None => binary(out, Some(code), payload),
        },
        Token::Array(len) => {
            out.push(b'[');
            for _ in 0..len {
                value(out, cursor)?;
                out.push(b',');
            }
            close(out, b']');
        }
        Token::Map(len) => {
            out.push(b'{');
            for _ in 0..len {
                map_key(out, cursor.read_raw()?)?;
                out.push(b':');
                value(out, cursor)?;
                out.push(b',');
            }
            close(out, b'}');
        }
    }
    Ok(())
}

/// Writes a key as a string. One without a text is not written as JSON inside that string, since
/// keys within keys would double the backslashes at each level.
fn map_key(out: &mut Vec<u8>, encoded: &[u8]) -> Decoded {
    let start = out.len();
    let mut cursor = Cursor::new(encoded);
    if !matches!(cursor.read_token()?, Token::Array(_) | Token::Map(_)) {
        value(out, &mut Cursor::new(encoded))?;
    }
    match out.get(start) {
        Some(b'"') => {}
        Some(b'{') | None => {
            out.truncate(start);
            out.extend_from_slice(b"\"$msgpack:");
            put_base64(out, encoded);
            out.push(b'"');
        }
        Some(_) => {
            out.insert(start, b'"');
            out.push(b'"');
        }
    }
    Ok(())
}

fn key(out: &mut Vec<u8>, name: Atom) {
    quoted(out, |out| name.put(out));
    out.push(b':');
}

/// Ends an array or object, each of whose items was followed by a comma.
fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

fn float(out: &mut Vec<u8>, value: f64) {
    if value.is_finite() {
        put_float(out, value);
    } else {
        quoted(out, |out| put_float(out, value));
    }
}

fn binary(out: &mut Vec<u8>, extension: Option<i8>, bytes: &[u8]) {
    out.push(b'{');
    if let Some(code) = extension {
        put(out, format_args!("\"$ext\":{code},"));
    }
    out.extend_from_slice(b"\"$binary\":");
    quoted(out, |out| put_base64(out, bytes));
    out.push(b'}');
}

fn string(out: &mut Vec<u8>, mut utf8: &[u8]) {
    let is_escaped = |byte: &u8| matches!(byte, ..0x20 | b'"' | b'\\' | b'/' | 0x7f);
    out.push(b'"');
    while let Some(index) = utf8.iter().position(is_escaped) {
        out.extend_from_slice(&utf8[..index]);
        out.push(b'\\');
        match utf8[index] {
            0x08 => out.push(b'b'),
            b'\t' => out.push(b't'),
            b'\n' => out.push(b'n'),
            0x0c => out.push(b'f'),
            b'\r' => out.push(b'r'),
            byte @ (b'"' | b'\\' | b'/') => out.push(byte),
            byte => {
                out.extend_from_slice(b"u00");
                out.extend_from_slice(&hex_digits(byte));
            }
        }
        utf8 = &utf8[index + 1..];
    }
    out.extend_from_slice(utf8);
    out.push(b'"');
}
