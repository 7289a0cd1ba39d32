//! Values as text that tests can compare.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use rmp::encode;
use serde_json::Value;
use sluicedb_rows::ChangeBatch;
use sluicedb_xlog::ext::Extension;
use sluicedb_xlog::msgpack::{Cursor, Token};

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn unhex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// Shows all of a MessagePack value but the widths of its integers and the order of its maps.
pub(crate) fn show(bytes: &[u8]) -> String {
    let mut cursor = Cursor::new(bytes);
    let text = show_next(&mut cursor);
    assert!(cursor.is_empty(), "bytes after {text}");
    text
}

fn show_next(cursor: &mut Cursor<'_>) -> String {
    match cursor.read_token().unwrap() {
        Token::Nil => "nil".to_owned(),
        Token::Bool(value) => value.to_string(),
        Token::Uint(value) => value.to_string(),
        Token::Int(value) => value.to_string(),
        Token::F32(value) => format!("{value:?}f"),
        Token::F64(value) => format!("{value:?}"),
        Token::Str(text) => format!("'{}'", text.escape_ascii()),
        Token::Bin(bytes) => format!("x'{}'", hex(bytes)),
        Token::Array(count) => {
            let values: Vec<_> = (0..count).map(|_| show_next(cursor)).collect();
            format!("[{}]", values.join(", "))
        }
        Token::Map(count) => {
            let pair = |_| format!("{}: {}", show_next(cursor), show_next(cursor));
            let mut pairs: Vec<_> = (0..count).map(pair).collect();
            pairs.sort_unstable();
            format!("{{{}}}", pairs.join(", "))
        }
        Token::Ext(code, payload) => match Extension::decode(code, payload).unwrap() {
            Extension::Decimal(decimal) if decimal.scale() >= 0 => format!("{decimal}d"),
            _ => format!("ext{code}'{}'", hex(payload)),
        },
    }
}

pub(crate) fn cells(batch: &ChangeBatch, row: usize) -> Vec<String> {
    batch
        .columns()
        .iter()
        .map(|column| cell(column, row))
        .collect()
}

fn cell(column: &ArrayRef, row: usize) -> String {
    macro_rules! value {
        ($type:ty) => {
            column.as_primitive::<$type>().value(row)
        };
    }
    match column.data_type() {
        _ if column.is_null(row) => "NULL".to_owned(),
        DataType::Boolean => column.as_boolean().value(row).to_string(),
        DataType::Int16 => value!(Int16Type).to_string(),
        DataType::Int32 => value!(Int32Type).to_string(),
        DataType::Int64 => value!(Int64Type).to_string(),
        DataType::UInt64 => value!(UInt64Type).to_string(),
        DataType::Float32 => value!(Float32Type).to_string(),
        DataType::Float64 => value!(Float64Type).to_string(),
        DataType::Decimal128(..) => column.as_primitive::<Decimal128Type>().value_as_string(row),
        DataType::Utf8 => column.as_string::<i32>().value(row).to_owned(),
        DataType::Binary => hex(column.as_binary::<i32>().value(row)),
        DataType::FixedSizeBinary(_) => hex(column.as_fixed_size_binary().value(row)),
        DataType::Date32 => column
            .as_primitive::<Date32Type>()
            .value_as_date(row)
            .unwrap()
            .to_string(),
        DataType::Time64(_) => {
            let times = column.as_primitive::<Time64MicrosecondType>();
            times.value_as_time(row).unwrap().to_string()
        }
        DataType::Timestamp(..) => {
            let times = column.as_primitive::<TimestampMicrosecondType>();
            times.value_as_datetime(row).unwrap().to_string()
        }
        DataType::Interval(_) => {
            let span = value!(IntervalMonthDayNanoType);
            format!(
                "{} months {} days {} ns",
                span.months, span.days, span.nanoseconds
            )
        }
        other => panic!("no column type is {other}"),
    }
}

/// JSON as MessagePack. `"d:1.50"` is a decimal, and `"raw:c0"` stands for those bytes.
pub(crate) fn pack(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    match value {
        Value::Null => encode::write_nil(&mut out).unwrap(),
        Value::Bool(value) => encode::write_bool(&mut out, *value).unwrap(),
        Value::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(value), _) => drop(encode::write_uint(&mut out, value)),
            (_, Some(value)) => drop(encode::write_sint(&mut out, value)),
            _ => encode::write_f64(&mut out, number.as_f64().unwrap()).unwrap(),
        },
        Value::String(text) => match text.split_once(':') {
            Some(("raw", digits)) => out = unhex(digits),
            Some(("d", number)) => {
                let (number, exponent) = number.split_once('e').unwrap_or((number, "0"));
                let places = number
                    .split_once('.')
                    .map_or(0, |(_, fraction)| fraction.len());
                let sign = if number.starts_with('-') { 'd' } else { 'c' };
                let digits = number.replace(['-', '.'], "");
                let padding = "0".repeat(1 - digits.len() % 2);
                let mut payload = pack(&(places as i64 - exponent.parse::<i64>().unwrap()).into());
                payload.extend(unhex(&format!("{padding}{digits}{sign}")));
                Extension::Opaque(1, &payload).encode(&mut out);
            }
            _ => encode::write_str(&mut out, text).unwrap(),
        },
        Value::Array(values) => {
            encode::write_array_len(&mut out, values.len() as u32).unwrap();
            out.extend(values.iter().flat_map(pack));
        }
        Value::Object(pairs) => {
            encode::write_map_len(&mut out, pairs.len() as u32).unwrap();
            for (key, value) in pairs {
                out.extend(pack(&key.as_str().into()).into_iter().chain(pack(value)));
            }
        }
    }
    out
}

/// An extension as [`pack`] takes it.
pub(crate) fn extension(value: Extension<'_>) -> Value {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    format!("raw:{}", hex(&bytes)).into()
}
