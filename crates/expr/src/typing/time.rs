//! The types that functions of dates and times take and give.

use sluicedb_rows::ColumnType::{self, *};

use super::{Signature, declared, signature};
use crate::calendar::Unit;
use crate::coercion::{Operand, is_number};
use crate::function::{Function, TimeFunction};
use crate::kernels::patterns::{IntervalPattern, NumberPattern, Pattern, Reader};
use crate::numeric::numeric_type;
use crate::{Error, Result, TimeZone, type_name, zone};

pub(super) fn temporal(function: TimeFunction, operands: &[Operand]) -> Result<Option<Signature>> {
    use TimeFunction as T;
    let moment = |operand: Operand| match operand.column_type {
        Some(Timestamp) => Timestamp,
        _ => TimestampTz,
    };
    let name = Function::Time(function).name();
    Ok(match (function, operands) {
        (T::Extract | T::DatePart | T::DateTrunc, &[unit, source]) => {
            let own = match (function, source.column_type) {
                (T::DatePart, Some(Date)) => Timestamp,
                (T::DateTrunc, Some(Date)) => TimestampTz,
                (T::DateTrunc, Some(Time)) => Interval,
                (_, Some(own @ (Date | Time | Timestamp | TimestampTz | Interval))) => own,
                _ => return Ok(None),
            };
            let written = unit.text().ok_or_else(|| {
                Error::unsupported(format_args!("{name} with a unit that is not a literal"))
            })?;
            let unit = Unit::from_name(written).filter(|&unit| has_unit(function, own, unit));
            let unit = unit.ok_or_else(|| {
                let (unit, own) = (written.to_lowercase(), type_name(own));
                Error::unsupported(format_args!("{name} of unit \"{unit}\" for type {own}"))
            })?;
            let result = match (function, unit) {
                (T::DateTrunc, _) => own,
                (T::DatePart, _) => Double,
                (_, Unit::Epoch) => numeric_type(17, if own == Date { 0 } else { 6 }),
                (_, Unit::Second) => numeric_type(2, 6),
                (_, Unit::Millisecond) => numeric_type(5, 3),
                _ => numeric_type(10, 0),
            };
            Some(signature([Text, own], result))
        }
        (T::DateTrunc, &[unit, source, _]) => {
            let column_type = source.column_type.or(Some(TimestampTz));
            temporal(
                function,
                &[
                    unit,
                    Operand {
                        column_type,
                        ..source
                    },
                ],
            )?
            .and_then(|_| declared(operands, &[Text, TimestampTz, Text], 0, TimestampTz))
        }
        (T::AtTimeZone, &[zone, source]) => {
            zone.text().map(TimeZone::in_expression).transpose()?;
            let zone = zone
                .column_type
                .filter(|&own| own == Interval)
                .unwrap_or(Text);
            match moment(source) {
                Timestamp => declared(operands, &[zone, Timestamp], 0, TimestampTz),
                _ => declared(operands, &[zone, TimestampTz], 0, Timestamp),
            }
        }
        (T::Age, [_, _]) => declared(operands, &[common_moment(operands); 2], 0, Interval),
        (T::DateBin, &[_, source, origin]) => {
            let own = common_moment(&[source, origin]);
            declared(operands, &[Interval, own, own], 0, own)
        }
        (T::TimeBucket, &[_, source]) => {
            declared(operands, &[Interval, moment(source)], 0, moment(source))
        }
        (T::TimeBucket, &[_, source, third]) => match third.text() {
            Some(zone) if zone.starts_with(char::is_alphabetic) => {
                zone::named(zone)?;
                declared(operands, &[Interval, TimestampTz, Text], 0, TimestampTz)
            }
            _ if third.column_type == Some(Text) => {
                declared(operands, &[Interval, TimestampTz, Text], 0, TimestampTz)
            }
            _ => {
                let own = moment(source);
                declared(operands, &[Interval, own, own], 0, own)
            }
        },
        (T::MakeDate, _) => declared(operands, &[BigInt; 3], 0, Date),
        (T::MakeTime, _) => declared(operands, &[BigInt, BigInt, Double], 0, Time),
        (T::MakeTimestamp, _) => {
            let parts = [BigInt, BigInt, BigInt, BigInt, BigInt, Double];
            declared(operands, &parts, 0, Timestamp)
        }
        (T::MakeInterval, [_, ..]) => {
            let parts = [BigInt, BigInt, BigInt, BigInt, BigInt, BigInt, Double];
            declared(operands, &parts, parts.len(), Interval)
        }
        (T::JustifyDays | T::JustifyHours | T::JustifyInterval, _) => {
            declared(operands, &[Interval], 0, Interval)
        }
        (T::RoundSeconds, &[time, _]) => {
            (time.column_type).map(|own| signature([own, BigInt], own))
        }
        (T::ToDate | T::ToTimestamp, &[_, pattern]) => {
            Reader::new(&name, literal_pattern(&name, pattern)?)?;
            let result = if function == T::ToDate {
                Date
            } else {
                TimestampTz
            };
            declared(operands, &[Text; 2], 0, result)
        }
        (T::ToTimestamp, _) => declared(operands, &[Double], 0, TimestampTz),
        (T::ToChar, &[source, pattern]) => {
            let pattern = literal_pattern(&name, pattern)?;
            let own = match source.column_type {
                Some(Date | Timestamp | TimestampTz) => {
                    Pattern::parse(&name, pattern).map(|_| moment(source))?
                }
                Some(Time | Interval) => IntervalPattern::parse(pattern).map(|_| Interval)?,
                Some(own) if is_number(own) => NumberPattern::parse(pattern).map(|_| own)?,
                _ => return Ok(None),
            };
            Some(signature([own, Text], Text))
        }
        _ => None,
    })
}

fn literal_pattern<'a>(function: &str, pattern: Operand<'a>) -> Result<&'a str> {
    pattern.text().ok_or_else(|| {
        Error::unsupported(format_args!(
            "{function} with a pattern that is not a literal"
        ))
    })
}

pub(super) fn common_moment(operands: &[Operand]) -> ColumnType {
    let has = |wanted| operands.iter().any(|own| own.column_type == Some(wanted));
    let is_local = has(Timestamp) && !has(TimestampTz);
    if is_local { Timestamp } else { TimestampTz }
}

fn has_unit(function: TimeFunction, source: ColumnType, unit: Unit) -> bool {
    match source {
        Interval if unit == Unit::Week => false,
        _ if function == TimeFunction::DateTrunc => unit <= Unit::Millennium,
        Date => unit >= Unit::Day,
        Time => unit < Unit::Day || unit == Unit::Epoch,
        Interval => unit <= Unit::Day || matches!(unit, Unit::Month | Unit::Year | Unit::Epoch),
        _ => true,
    }
}
