//! Binary values from a client.

use postgres_types::{Kind, Type};
use sluicedb::Value;

use super::{EPOCH_DAYS, EPOCH_MICROS, JSONB_VERSION, numeric};
use crate::fault::{Fault, Result};
use crate::sqlstate;
use crate::wire::frontend::{Reader, text_of};

fn malformed(own: &Type) -> Fault {
    Fault::new(
        sqlstate::BAD_BINARY,
        format_args!("incorrect binary data format for type {own}"),
    )
}

/// `NUMERIC` and JSON come as text.
pub(in crate::wire) fn decode(own: &Type, bytes: &[u8]) -> Result<Value> {
    let mut reader = Reader(bytes);
    let value = read(own, &mut reader).and_then(|value| reader.finish().map(|()| value));
    value.map_err(|fault| match fault.code {
        sqlstate::PROTOCOL_VIOLATION => malformed(own),
        _ => fault,
    })
}

fn read(own: &Type, reader: &mut Reader) -> Result<Value> {
    // The lowest and highest values stand for the infinities.
    let beyond = || Fault::new("22008", format_args!("{own} out of range"));
    let instant = |since: i64| {
        since
            .checked_add(EPOCH_MICROS)
            .filter(|_| since != i64::MIN)
    };
    if let Kind::Array(element) = own.kind() {
        return read_array(element, reader);
    }
    Ok(match *own {
        Type::BOOL => Value::Boolean(reader.array()? != [0]),
        Type::INT2 => reader.i16()?.into(),
        Type::INT4 => reader.i32()?.into(),
        Type::INT8 => reader.i64()?.into(),
        Type::OID => reader.i32()?.cast_unsigned().into(),
        Type::FLOAT4 => f32::from_be_bytes(reader.array()?).into(),
        Type::FLOAT8 => f64::from_be_bytes(reader.array()?).into(),
        Type::NUMERIC => numeric::read(reader)?.into(),
        Type::BYTEA => std::mem::take(&mut reader.0).into(),
        Type::UUID => Value::Uuid(reader.array()?),
        Type::DATE => Value::Date(reader.i32()?.checked_add(EPOCH_DAYS).ok_or_else(beyond)?),
        Type::TIME => Value::Time(reader.i64()?),
        Type::TIMESTAMP => Value::Timestamp(instant(reader.i64()?).ok_or_else(beyond)?),
        Type::TIMESTAMPTZ => Value::TimestampTz(instant(reader.i64()?).ok_or_else(beyond)?),
        Type::INTERVAL => Value::Interval {
            nanoseconds: reader.i64()?.checked_mul(1000).ok_or_else(beyond)?,
            days: reader.i32()?,
            months: reader.i32()?,
        },
        Type::JSONB if reader.array()? != [JSONB_VERSION] => return Err(malformed(own)),
        _ => text_of(std::mem::take(&mut reader.0))?.into(),
    })
}

fn read_array(element: &Type, reader: &mut Reader) -> Result<Value> {
    let (dimensions, _has_null, oid) = (reader.i32()?, reader.i32()?, reader.i32()?);
    if oid.cast_unsigned() != element.oid() {
        let message = format_args!("the elements of a binary array must be of type {element}");
        return Err(Fault::new(sqlstate::BAD_BINARY, message));
    }
    let length = match dimensions {
        0 => 0,
        1 => match (reader.i32()?, reader.i32()?) {
            (length, 1) | (length @ 0, _) => length,
            _ => {
                return Err(Fault::new(
                    sqlstate::UNSUPPORTED,
                    "an array must be counted from 1",
                ));
            }
        },
        _ => {
            return Err(Fault::new(
                sqlstate::UNSUPPORTED,
                "an array can have only one dimension",
            ));
        }
    };
    let next = |_| {
        reader
            .value()?
            .map_or(Ok(Value::Null), |bytes| decode(element, bytes))
    };
    Ok(Value::Array((0..length).map(next).collect::<Result<_>>()?))
}
