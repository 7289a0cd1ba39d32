//! Our types and values in PostgreSQL's forms.

mod decode;
mod encode;
mod numeric;

use std::sync::Arc;

use datafusion::arrow::datatypes::{FieldRef, Schema};
use postgres_types::{Kind, Type};
use sluicedb::ColumnType::{self, *};

pub(super) use self::decode::decode;
pub(super) use self::encode::{RowWriter, TextWriter};
pub(super) use self::numeric::fitting_type;
use crate::fault::{Fault, Result};
use crate::sqlstate;

/// The names and types of a result's columns.
pub(super) type Columns = Arc<[(String, ColumnType)]>;

/// From 1970, where our times start, to 2000, where PostgreSQL's do.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
/// The first byte of a binary `JSONB`.
const JSONB_VERSION: u8 = 1;

/// The type of a scalar, that of its arrays, and its size if that is fixed.
fn facts(scalar: ColumnType) -> (Type, Type, i16) {
    match scalar {
        Boolean => (Type::BOOL, Type::BOOL_ARRAY, 1),
        SmallInt => (Type::INT2, Type::INT2_ARRAY, 2),
        Integer => (Type::INT4, Type::INT4_ARRAY, 4),
        BigInt => (Type::INT8, Type::INT8_ARRAY, 8),
        Real => (Type::FLOAT4, Type::FLOAT4_ARRAY, 4),
        Double => (Type::FLOAT8, Type::FLOAT8_ARRAY, 8),
        UnsignedBigInt | Numeric { .. } => (Type::NUMERIC, Type::NUMERIC_ARRAY, -1),
        Text => (Type::TEXT, Type::TEXT_ARRAY, -1),
        Json => (Type::JSON, Type::JSON_ARRAY, -1),
        Jsonb => (Type::JSONB, Type::JSONB_ARRAY, -1),
        Bytea => (Type::BYTEA, Type::BYTEA_ARRAY, -1),
        Uuid => (Type::UUID, Type::UUID_ARRAY, 16),
        Date => (Type::DATE, Type::DATE_ARRAY, 4),
        Time => (Type::TIME, Type::TIME_ARRAY, 8),
        Timestamp => (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY, 8),
        TimestampTz => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY, 8),
        Interval => (Type::INTERVAL, Type::INTERVAL_ARRAY, 16),
        Array(element) => {
            let (_, array, _) = facts(element.into());
            (array.clone(), array, -1)
        }
        _ => unreachable!("{scalar} has no type in the protocol"),
    }
}

pub(crate) fn type_of(own: ColumnType) -> Type {
    facts(own).0
}

/// PostgreSQL's `typlen`.
pub(crate) fn size_of(own: ColumnType) -> i16 {
    facts(own).2
}

/// PostgreSQL's `typmod`. The widest `NUMERIC`s stand for its unconstrained one.
pub(crate) fn modifier_of(own: ColumnType) -> i32 {
    let packed = |precision: u8, scale: u8| (i32::from(precision) << 16 | i32::from(scale)) + 4;
    match own.element().unwrap_or(own) {
        Numeric {
            precision: ColumnType::PRECISION_MAX,
            scale: 10..,
        } => -1,
        Numeric { precision, scale } => packed(precision, scale),
        UnsignedBigInt => packed(20, 0),
        _ => -1,
    }
}

fn column_type_of(given: &Type) -> Option<ColumnType> {
    const SCALARS: [ColumnType; 17] = [
        Boolean,
        SmallInt,
        Integer,
        BigInt,
        Real,
        Double,
        ColumnType::NUMERIC,
        Text,
        Json,
        Jsonb,
        Bytea,
        Uuid,
        Date,
        Time,
        Timestamp,
        TimestampTz,
        Interval,
    ];
    match given.kind() {
        Kind::Array(element) => ColumnType::array_of(column_type_of(element)?),
        _ if *given == Type::OID => Some(BigInt),
        _ if [Type::VARCHAR, Type::BPCHAR, Type::NAME, Type::CHAR].contains(given) => Some(Text),
        _ => SCALARS.into_iter().find(|&own| type_of(own) == *given),
    }
}

/// The type that a client has given a parameter, and ours for it. None if it is left open.
pub(super) fn declared(oid: u32) -> Result<Option<(Type, ColumnType)>> {
    if oid == 0 || oid == Type::UNKNOWN.oid() {
        return Ok(None);
    }
    let given = Type::from_oid(oid);
    let name = given
        .as_ref()
        .map_or_else(|| oid.to_string(), Type::to_string);
    match given.and_then(|given| Some((given.clone(), column_type_of(&given)?))) {
        None => Err(Fault::new(
            sqlstate::UNSUPPORTED,
            format_args!("the type {name} is not supported"),
        )),
        known => Ok(known),
    }
}

/// The columns of a result. `described` counts if it fits, which it does unless a definition has
/// just changed.
pub(super) fn columns_of(schema: &Schema, described: Option<Columns>) -> Columns {
    let plain = |field: &FieldRef| ColumnType::from_arrow(field.data_type()).unwrap_or(Text);
    let fits = |(field, (name, own)): (&FieldRef, &(String, ColumnType))| {
        field.name() == name && (plain(field) == *own || plain(field).to_arrow() == own.to_arrow())
    };
    let fields = schema.fields();
    described
        .filter(|own| own.len() == fields.len() && fields.iter().zip(&**own).all(fits))
        .unwrap_or_else(|| {
            fields
                .iter()
                .map(|own| (own.name().clone(), plain(own)))
                .collect()
        })
}
