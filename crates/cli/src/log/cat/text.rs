//! The spellings of scalars that the formats share.

use std::fmt;
use std::io::Write;

use chrono::{DateTime, FixedOffset};
use sluicedb_xlog::ext::{Adjust, Datetime, Extension, Interval};

/// Tarantool prints every float with this many digits. We round only the times of rows so.
const ROUNDED_DIGITS: usize = 14;

pub(super) fn put(out: &mut Vec<u8>, text: impl fmt::Display) {
    write!(out, "{text}").expect("a vector takes every write");
}

#[inline]
pub(super) fn put_int(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

#[inline]
pub(super) fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 0x0f].map(|half| b"0123456789abcdef"[usize::from(half)])
}

/// Appends the fewest digits that read back as the same float, laid out as C's `%g` does.
pub(super) fn put_float(out: &mut Vec<u8>, value: f64) {
    if value.is_nan() {
        out.extend_from_slice(b"nan");
    } else if value == 0.0 || value.is_infinite() || (1e-4..1e14).contains(&value.abs()) {
        put(out, value);
    } else {
        let scientific = format!("{value:e}");
        let (mantissa, exponent) = scientific.split_once('e').expect("it has an exponent");
        let exponent: i32 = exponent.parse().expect("the exponent is a number");
        put(out, format_args!("{mantissa}e{exponent:+03}"));
    }
}

/// Appends a float rounded to at most `ROUNDED_DIGITS` significant digits, as `%.14g` does.
pub(super) fn put_float_rounded(out: &mut Vec<u8>, value: f64) {
    // Every row has a time, and those from 2001 to 2255 need no general formatter. Their fractions
    // have at most 23 bits, so scaling one is exact.
    if (1e9..9e9).contains(&value) {
        let fraction = (value.fract() * 1e4).round_ties_even() as u64;
        put_int(out, value as u64 * 10_000 + fraction);
        out.insert(out.len() - 4, b'.');
        while out.pop_if(|last| *last == b'0').is_some() {}
        out.pop_if(|last| *last == b'.');
    } else {
        let rounded = format!("{value:.*e}", ROUNDED_DIGITS - 1);
        put_float(out, rounded.parse().unwrap_or(value));
    }
}

pub(super) fn put_base64(out: &mut Vec<u8>, bytes: &[u8]) {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for chunk in bytes.chunks(3) {
        let mut word = [0; 4];
        word[1..=chunk.len()].copy_from_slice(chunk);
        let word = u32::from_be_bytes(word) as usize;
        let mut digits = [18, 12, 6, 0].map(|shift| DIGITS[word >> shift & 63]);
        digits[chunk.len() + 1..].fill(b'=');
        out.extend_from_slice(&digits);
    }
}

/// The text of an extension, which never needs escaping. An unknown or malformed one has none.
pub(super) fn extension_text(code: i8, payload: &[u8]) -> Option<String> {
    match Extension::decode(code, payload).ok()? {
        Extension::Decimal(decimal) => Some(decimal.to_string()),
        Extension::Uuid(uuid) => Some(uuid.to_string()),
        Extension::Datetime(datetime) => datetime_text(datetime),
        Extension::Interval(interval) => Some(interval_text(interval)),
        _ => None,
    }
}

fn datetime_text(datetime: Datetime) -> Option<String> {
    let zone = FixedOffset::east_opt(i32::from(datetime.offset_minutes) * 60)?;
    let time = DateTime::from_timestamp(datetime.seconds, datetime.nanoseconds)?;
    let local = time.naive_utc().checked_add_offset(zone)?;
    let local = local.format("%Y-%m-%dT%H:%M:%S%.f");
    Some(match datetime.offset_minutes {
        0 => format!("{local}Z"),
        _ => format!("{local}{zone}"),
    })
}

fn interval_text(interval: Interval) -> String {
    let parts = [
        (interval.years, "years"),
        (interval.months, "months"),
        (interval.weeks, "weeks"),
        (interval.days, "days"),
        (interval.hours, "hours"),
        (interval.minutes, "minutes"),
        (interval.seconds, "seconds"),
        (interval.nanoseconds, "nanoseconds"),
    ];
    let mut shown: Vec<String> = (parts.iter().filter(|(count, _)| *count != 0))
        .map(|(count, unit)| format!("{count:+} {unit}"))
        .collect();
    if shown.is_empty() {
        shown.push("+0 seconds".to_owned());
    }
    match interval.adjust {
        Adjust::None => {}
        Adjust::Excess => shown.push("adjust excess".to_owned()),
        Adjust::Last => shown.push("adjust last".to_owned()),
    }
    shown.join(", ")
}
