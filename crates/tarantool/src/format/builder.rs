//! One Arrow column under construction.

use arrow_array::builder::{
    ArrayBuilder, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder,
    FixedSizeBinaryBuilder, Float32Builder, Float64Builder, Int16Builder, Int32Builder,
    Int64Builder, IntervalMonthDayNanoBuilder, PrimitiveBuilder, StringBuilder,
    Time64MicrosecondBuilder, TimestampMicrosecondBuilder, UInt64Builder,
};
use arrow_array::{ArrayRef, ArrowPrimitiveType};
use sluicedb_rows::ColumnType;
use sluicedb_xlog::DecodeError;
use sluicedb_xlog::msgpack::Token;

use super::{convert, json};
use crate::tuple::cursor;

pub(super) enum Builder {
    Boolean(BooleanBuilder),
    SmallInt(Int16Builder),
    Integer(Int32Builder),
    BigInt(Int64Builder),
    Unsigned(UInt64Builder),
    Real(Float32Builder),
    Double(Float64Builder),
    /// With the scale, and the first magnitude that is too large.
    Numeric(Decimal128Builder, u8, u128),
    Text(StringBuilder),
    Json(StringBuilder),
    Bytea(BinaryBuilder),
    Uuid(FixedSizeBinaryBuilder),
    Date(Date32Builder),
    Time(Time64MicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Interval(IntervalMonthDayNanoBuilder),
}

macro_rules! with_builder {
    ($self:ident, $builder:ident => $action:expr) => {
        match $self {
            Self::Boolean($builder) => $action,
            Self::SmallInt($builder) => $action,
            Self::Integer($builder) => $action,
            Self::BigInt($builder) => $action,
            Self::Unsigned($builder) => $action,
            Self::Real($builder) => $action,
            Self::Double($builder) => $action,
            Self::Numeric($builder, ..) => $action,
            Self::Text($builder) | Self::Json($builder) => $action,
            Self::Bytea($builder) => $action,
            Self::Uuid($builder) => $action,
            Self::Date($builder) => $action,
            Self::Time($builder) => $action,
            Self::Timestamp($builder) => $action,
            Self::Interval($builder) => $action,
        }
    };
}

impl Builder {
    pub(super) fn new(column_type: ColumnType, rows: usize) -> Self {
        fn of<T: ArrowPrimitiveType>(column_type: ColumnType, rows: usize) -> PrimitiveBuilder<T> {
            PrimitiveBuilder::with_capacity(rows).with_data_type(column_type.to_arrow())
        }
        match column_type {
            ColumnType::Boolean => Self::Boolean(BooleanBuilder::with_capacity(rows)),
            ColumnType::SmallInt => Self::SmallInt(of(column_type, rows)),
            ColumnType::Integer => Self::Integer(of(column_type, rows)),
            ColumnType::BigInt => Self::BigInt(of(column_type, rows)),
            ColumnType::UnsignedBigInt => Self::Unsigned(of(column_type, rows)),
            ColumnType::Real => Self::Real(of(column_type, rows)),
            ColumnType::Double => Self::Double(of(column_type, rows)),
            ColumnType::Numeric { precision, scale } => {
                Self::Numeric(of(column_type, rows), scale, 10u128.pow(precision.into()))
            }
            ColumnType::Text => Self::Text(StringBuilder::with_capacity(rows, 8 * rows)),
            ColumnType::Json => Self::Json(StringBuilder::with_capacity(rows, 8 * rows)),
            ColumnType::Bytea => Self::Bytea(BinaryBuilder::with_capacity(rows, 8 * rows)),
            ColumnType::Uuid => Self::Uuid(FixedSizeBinaryBuilder::with_capacity(rows, 16)),
            ColumnType::Date => Self::Date(of(column_type, rows)),
            ColumnType::Time => Self::Time(of(column_type, rows)),
            ColumnType::Timestamp | ColumnType::TimestampTz => {
                Self::Timestamp(of(column_type, rows))
            }
            ColumnType::Interval => Self::Interval(of(column_type, rows)),
            _ => unreachable!("no field is read as {column_type}"),
        }
    }

    pub(super) fn push_null(&mut self) {
        with_builder!(self, builder => builder.append_null());
    }

    /// Adds the value that `bytes` start with, or returns false. `text` is only room to work in.
    #[inline]
    pub(super) fn push(&mut self, bytes: &[u8], text: &mut Vec<u8>) -> Result<bool, DecodeError> {
        let value = cursor(bytes).read_token()?;
        Ok(match (&mut *self, value) {
            (_, Token::Nil) => {
                self.push_null();
                true
            }
            (Self::Boolean(builder), Token::Bool(value)) => {
                builder.append_value(value);
                true
            }
            (Self::Boolean(_), _) => false,
            (Self::SmallInt(builder), _) => append(builder, convert::integer(value)),
            (Self::Integer(builder), _) => append(builder, convert::integer(value)),
            (Self::BigInt(builder), _) => append(builder, convert::integer(value)),
            (Self::Unsigned(builder), _) => append(builder, convert::integer(value)),
            (Self::Real(builder), _) => append(builder, convert::real(value)),
            (Self::Double(builder), _) => append(builder, convert::double(value)),
            (Self::Numeric(builder, scale, limit), _) => {
                let scaled = convert::scaled(value, *scale);
                append(
                    builder,
                    scaled.filter(|scaled| scaled.unsigned_abs() < *limit),
                )
            }
            (Self::Text(builder), Token::Str(bytes)) => append_text(builder, bytes),
            (Self::Text(builder), _) => {
                text.clear();
                json::write_unquoted(bytes, text)?;
                append_text(builder, text)
            }
            (Self::Json(builder), _) => {
                text.clear();
                json::write(bytes, text)?;
                append_text(builder, text)
            }
            (Self::Bytea(builder), _) => {
                builder.append_value(match value {
                    Token::Str(bytes) | Token::Bin(bytes) => bytes,
                    _ => cursor(bytes).read_raw()?,
                });
                true
            }
            (Self::Uuid(builder), _) => {
                convert::uuid(value).is_some_and(|uuid| builder.append_value(uuid).is_ok())
            }
            (Self::Date(builder), _) => append(builder, convert::date(value)),
            (Self::Time(builder), _) => append(builder, convert::time(value)),
            (Self::Timestamp(builder), _) => append(builder, convert::timestamp(value)),
            (Self::Interval(builder), _) => append(builder, convert::interval(value)),
        })
    }

    pub(super) fn finish(&mut self) -> ArrayRef {
        with_builder!(self, builder => ArrayBuilder::finish(builder))
    }
}

#[inline]
fn append<T: ArrowPrimitiveType>(
    builder: &mut PrimitiveBuilder<T>,
    value: Option<T::Native>,
) -> bool {
    value.map(|value| builder.append_value(value)).is_some()
}

#[inline]
fn append_text(builder: &mut StringBuilder, bytes: &[u8]) -> bool {
    str::from_utf8(bytes)
        .map(|text| builder.append_value(text))
        .is_ok()
}
