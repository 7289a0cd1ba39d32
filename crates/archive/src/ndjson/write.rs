//! Rows as JSON.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;

use crate::{Value, time};

pub(super) fn rows(batch: &RecordBatch, out: &mut Vec<u8>) -> io::Result<()> {
    let mut keys = Vec::new();
    for (place, field) in batch.schema_ref().fields().iter().enumerate() {
        let opening = if place == 0 { '{' } else { ',' };
        keys.push(format!(
            "{opening}{}:",
            serde_json::to_string(field.name())?
        ));
    }
    // Neighbours mostly share their times, which are slow to spell.
    let mut spelled: Vec<(i64, String)> = vec![(i64::MIN, String::new()); keys.len()];
    for row in 0..batch.num_rows() {
        for ((key, column), spelled) in keys.iter().zip(batch.columns()).zip(&mut spelled) {
            out.extend(key.as_bytes());
            if let Some(texts) = column
                .as_string_opt::<i32>()
                .filter(|_| column.is_valid(row))
            {
                serde_json::to_writer(&mut *out, texts.value(row))?;
                continue;
            }
            match Value::of_array(column, row).unwrap_or(Value::Null) {
                Value::Boolean(value) => write!(out, "{value}")?,
                Value::Integer(value) => write!(out, "{value}")?,
                Value::Float(value) if value.is_nan() => out.extend(b"\"NaN\""),
                Value::Float(f64::INFINITY) => out.extend(b"\"Infinity\""),
                Value::Float(f64::NEG_INFINITY) => out.extend(b"\"-Infinity\""),
                Value::Float(value) => serde_json::to_writer(&mut *out, &value)?,
                Value::TimestampTz(value) => {
                    let micros = value.timestamp_micros();
                    if spelled.0 != micros {
                        *spelled = (micros, format!("\"{}\"", time::iso(micros)));
                    }
                    out.extend(spelled.1.as_bytes());
                }
                Value::Interval(value) => {
                    serde_json::to_writer(&mut *out, &value.num_microseconds())?
                }
                Value::Null | Value::Text(_) => out.extend(b"null"),
            }
        }
        out.extend(b"}\n");
    }
    Ok(())
}
