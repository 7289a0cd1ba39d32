//! Any MessagePack value as JSON text.

use std::io::Write;

use chrono::{DateTime, FixedOffset, SecondsFormat};
use sluicedb_xlog::DecodeError;
use sluicedb_xlog::ext::{Adjust, Datetime, Extension, Interval};
use sluicedb_xlog::msgpack::{Cursor, Token};
use smallvec::SmallVec;

use crate::tuple::{cursor, written};

/// An array or a map that is being written. There is no recursion, so any depth will do.
struct Open {
    is_map: bool,
    count: u32,
    done: u32,
}

/// Appends the value that `bytes` start with.
pub(crate) fn write(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), DecodeError> {
    let mut values = cursor(bytes);
    let mut open = SmallVec::<[Open; 8]>::new();
    loop {
        match values.read_token()? {
            head @ (Token::Array(count) | Token::Map(count)) => {
                let is_map = matches!(head, Token::Map(_));
                out.push(if is_map { b'{' } else { b'[' });
                open.push(Open {
                    is_map,
                    count,
                    done: 0,
                });
            }
            scalar => write_scalar(scalar, out),
        }
        let container = loop {
            match open.last_mut() {
                None => return Ok(()),
                Some(container) if container.done < container.count => break container,
                Some(container) => out.push(if container.is_map { b'}' } else { b']' }),
            }
            open.pop();
        };
        out.extend((container.done > 0).then_some(b','));
        container.done += 1;
        if container.is_map {
            write_key(&mut values, out)?;
        }
    }
}

/// As [`write`], but what would be a JSON string is written bare. Not for strings themselves.
pub(super) fn write_unquoted(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), DecodeError> {
    let start = out.len();
    write(bytes, out)?;
    if out[start] == b'"' {
        // The only escape in such a string is the one that starts binary data.
        let opening = 1 + usize::from(out[start + 1] == b'\\');
        out.drain(start..start + opening);
        out.pop();
    }
    Ok(())
}

fn write_key(values: &mut Cursor<'_>, out: &mut Vec<u8>) -> Result<(), DecodeError> {
    let raw = values.read_raw()?;
    match cursor(raw).read_token()? {
        Token::Array(_) | Token::Map(_) => write_hex(raw, out),
        scalar => {
            let start = out.len();
            write_scalar(scalar, out);
            match out[start] {
                b'"' => {}
                b'{' => {
                    out.truncate(start);
                    write_hex(raw, out);
                }
                _ => {
                    out.insert(start, b'"');
                    out.push(b'"');
                }
            }
        }
    }
    out.push(b':');
    Ok(())
}

fn write_scalar(value: Token<'_>, out: &mut Vec<u8>) {
    match value {
        Token::Nil => out.extend_from_slice(b"null"),
        Token::Bool(value) => written(write!(out, "{value}")),
        Token::Uint(value) => out.extend(itoa::Buffer::new().format(value).bytes()),
        Token::Int(value) => out.extend(itoa::Buffer::new().format(value).bytes()),
        Token::F32(value) => write_float(value.into(), out),
        Token::F64(value) => write_float(value, out),
        Token::Str(bytes) => match str::from_utf8(bytes) {
            Ok(text) => written(serde_json::to_writer(out, text)),
            Err(_) => write_hex(bytes, out),
        },
        Token::Bin(bytes) => write_hex(bytes, out),
        Token::Ext(code, payload) => {
            if write_extension(code, payload, out).is_none() {
                written(write!(out, "{{\"ext\":{code},\"data\":"));
                write_hex(payload, out);
                out.push(b'}');
            }
        }
        Token::Array(_) | Token::Map(_) => unreachable!("the callers open containers"),
    }
}

/// JSON has no number for these, so they become strings, as in PostgreSQL.
fn write_float(value: f64, out: &mut Vec<u8>) {
    match value {
        f64::INFINITY => out.extend_from_slice(b"\"Infinity\""),
        f64::NEG_INFINITY => out.extend_from_slice(b"\"-Infinity\""),
        _ if value.is_nan() => out.extend_from_slice(b"\"NaN\""),
        _ => written(serde_json::to_writer(out, &value)),
    }
}

fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
    out.extend_from_slice(br#""\\x"#);
    out.extend(
        bytes
            .iter()
            .flat_map(|byte| [digit(byte >> 4), digit(byte & 0x0f)]),
    );
    out.push(b'"');
}

/// Writes nothing if the value has no better form than its bytes.
fn write_extension(code: i8, payload: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match Extension::decode(code, payload).ok()? {
        Extension::Decimal(decimal) => written(write!(out, "{decimal}")),
        Extension::Uuid(uuid) => written(write!(out, "\"{uuid}\"")),
        Extension::Datetime(instant) => written(write!(out, "\"{}\"", rfc3339(instant)?)),
        Extension::Interval(span) => write_interval(span, out),
        _ => return None,
    }
    Some(())
}

fn rfc3339(instant: Datetime) -> Option<String> {
    let zone = FixedOffset::east_opt(i32::from(instant.offset_minutes) * 60)?;
    let time = DateTime::from_timestamp(instant.seconds, instant.nanoseconds)?;
    Some(
        time.with_timezone(&zone)
            .to_rfc3339_opts(SecondsFormat::AutoSi, true),
    )
}

/// Under the names that Tarantool's `datetime.interval` uses.
fn write_interval(span: Interval, out: &mut Vec<u8>) {
    let parts = [
        ("year", span.years),
        ("month", span.months),
        ("week", span.weeks),
        ("day", span.days),
        ("hour", span.hours),
        ("min", span.minutes),
        ("sec", span.seconds),
        ("nsec", span.nanoseconds),
    ];
    out.push(b'{');
    for (name, amount) in parts.into_iter().filter(|(_, amount)| *amount != 0) {
        written(write!(out, "\"{name}\":{amount},"));
    }
    let adjust = match span.adjust {
        Adjust::Excess => "excess",
        Adjust::None => "none",
        Adjust::Last => "last",
    };
    written(write!(out, "\"adjust\":\"{adjust}\"}}"));
}
