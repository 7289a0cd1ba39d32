//! Casts, and the literals that are written with a type.

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, CharacterLength, DataType, DateTimeField, ExactNumberInfo, Expr, Interval,
    TimezoneInfo,
};
use sluicedb_rows::ColumnType;

use super::nodes::{as_text, call, cast_to, number, text};
use crate::{Error, Result};

pub(super) fn cast(operand: Expr, data_type: &DataType) -> Result<Expr> {
    use DataType as D;
    if let D::Varchar(length) | D::CharacterVarying(length) | D::CharVarying(length) = data_type
        && let Some(CharacterLength::IntegerLength {
            length: length @ 1..,
            unit: None,
        }) = length
    {
        let whole = cast_to(operand, ColumnType::Text);
        return Ok(call("left", vec![whole, number(length.to_string())]));
    }
    let in_full = match *data_type {
        D::Timestamp(Some(decimals @ ..6), zone) => Some((D::Timestamp(None, zone), decimals)),
        D::Time(Some(decimals @ ..6), zone) => Some((D::Time(None, zone), decimals)),
        _ => None,
    };
    if let Some((in_full, decimals)) = in_full {
        let arguments = vec![cast(operand, &in_full)?, number(decimals.to_string())];
        return Ok(call("round seconds", arguments));
    }
    let refused = || Error::unsupported(format_args!("a cast to {data_type}"));
    let to = cast_type(data_type).ok_or_else(refused)?;
    let is_epoch = matches!(
        to,
        ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz
    ) && as_text(&operand).is_some_and(|own| own.eq_ignore_ascii_case("epoch"));
    Ok(cast_to(
        if is_epoch {
            text("1970-01-01 00:00Z")
        } else {
            operand
        },
        to,
    ))
}

/// The type, if a cast to it does nothing but convert.
pub fn cast_type(data_type: &DataType) -> Option<ColumnType> {
    use DataType as D;
    use TimezoneInfo::{Tz, WithTimeZone};
    Some(match data_type {
        D::Varchar(None) | D::CharacterVarying(None) | D::CharVarying(None) => ColumnType::Text,
        D::Float(ExactNumberInfo::Precision(1..=24)) => ColumnType::Real,
        D::Float(ExactNumberInfo::Precision(25..=53)) => ColumnType::Double,
        D::Timestamp(None | Some(6), Tz | WithTimeZone) => ColumnType::TimestampTz,
        D::Timestamp(None | Some(6), _) => ColumnType::Timestamp,
        D::Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            ColumnType::Time
        }
        D::Dec(digits) => return cast_type(&D::Numeric(*digits)),
        D::Array(ArrayElemTypeDef::SquareBracket(element, _)) => {
            ColumnType::array_of(cast_type(element)?)?
        }
        other => other.to_string().parse().ok()?,
    })
}

/// With a field, as in `INTERVAL '10' SECOND`, the text must be a number that the field holds whole.
pub(super) fn interval_text(interval: Interval) -> Result<String> {
    use DateTimeField::{Day, Hour, Minute, Month, Second, Year};
    let refused = || Error::unsupported("this form of INTERVAL");
    let written = as_text(&interval.value).ok_or_else(refused)?;
    let precision = interval
        .leading_precision
        .or(interval.fractional_seconds_precision);
    if precision.is_some() || interval.last_field.is_some() {
        return Err(refused());
    }
    let is_whole = written.trim().parse::<i64>().is_ok();
    match interval.leading_field {
        None | Some(Second) => Ok(written),
        Some(field @ (Year | Month | Day | Hour | Minute)) if is_whole => {
            Ok(format!("{written} {field}"))
        }
        Some(_) => Err(refused()),
    }
}
