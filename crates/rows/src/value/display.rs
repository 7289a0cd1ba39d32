//! Values as messages quote them.

use std::fmt::{self, Display, Formatter};

use arrow_array::temporal_conversions::{
    date32_to_datetime, time64us_to_time, timestamp_us_to_datetime,
};

use super::Value;

const MICROS_PER_DAY: i64 = 86_400_000_000;

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Float(f64::INFINITY) => f.write_str("Infinity"),
            Self::Float(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Self::Float(value) if value != 0.0 && !(1e-5..1e16).contains(&value.abs()) => {
                write!(f, "{value:e}")
            }
            Self::Float(value) => value.fmt(f),
            Self::Numeric { units, scale } => decimal(f, units, scale.into()),
            Self::Text(ref text) => text.fmt(f),
            Self::Bytes(ref bytes) => f.write_str("\\x").and_then(|()| hex(f, bytes)),
            Self::Uuid(bytes) => {
                for group in [0..4, 4..6, 6..8, 8..10] {
                    hex(f, &bytes[group])?;
                    f.write_str("-")?;
                }
                hex(f, &bytes[10..])
            }
            Self::Date(days) => match date32_to_datetime(days) {
                Some(midnight) => midnight.date().fmt(f),
                None => write!(f, "{days} days from 1970-01-01"),
            },
            Self::Time(micros) => match (0..MICROS_PER_DAY)
                .contains(&micros)
                .then(|| time64us_to_time(micros))
                .flatten()
            {
                Some(time) => time.fmt(f),
                None => write!(f, "{micros} microseconds from midnight"),
            },
            Self::Timestamp(micros) => timestamp(f, micros, ""),
            Self::TimestampTz(micros) => timestamp(f, micros, "+00"),
            Self::Interval {
                months,
                days,
                nanoseconds,
            } => {
                write!(f, "{months} months {days} days ")?;
                decimal(f, nanoseconds.into(), 9)?;
                f.write_str(" seconds")
            }
            Self::Array(ref elements) => {
                f.write_str("{")?;
                for (place, element) in elements.iter().enumerate() {
                    f.write_str(if place == 0 { "" } else { "," })?;
                    match element {
                        Self::Text(text) => write!(f, "{text:?}")?,
                        other => other.fmt(f)?,
                    }
                }
                f.write_str("}")
            }
        }
    }
}

fn decimal(f: &mut Formatter<'_>, units: i128, scale: usize) -> fmt::Result {
    let digits = format!("{:0width$}", units.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if units < 0 { "-" } else { "" };
    let point = if scale > 0 { "." } else { "" };
    write!(f, "{sign}{whole}{point}{fraction}")
}

fn hex(f: &mut Formatter<'_>, bytes: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
}

fn timestamp(f: &mut Formatter<'_>, micros: i64, zone: &str) -> fmt::Result {
    match timestamp_us_to_datetime(micros) {
        Some(time) => write!(f, "{time}{zone}"),
        None => write!(f, "{micros} microseconds from 1970-01-01 00:00:00{zone}"),
    }
}
