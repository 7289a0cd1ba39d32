//! Which type operands of different types meet in.

use datafusion::common::ScalarValue;
use sluicedb_rows::ColumnType::{self, *};
use sluicedb_rows::ElementType;

use crate::error::type_name;
use crate::numeric::{Digits, numeric_type};
use crate::text::{array, parse};
use crate::{Error, Result};

/// What is known of an argument while planning.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand<'a> {
    /// None for NULL and for a string literal, which take their type from their surroundings.
    pub(crate) column_type: Option<ColumnType>,
    pub(crate) literal: Option<&'a ScalarValue>,
}

impl<'a> Operand<'a> {
    pub(crate) fn text(self) -> Option<&'a str> {
        self.literal?.try_as_str()?
    }

    pub(crate) fn integer(self) -> Option<i64> {
        match self.literal? {
            ScalarValue::Int32(value) => value.map(i64::from),
            ScalarValue::Int64(value) => *value,
            _ => None,
        }
    }

    /// The greatest power of ten that an exact literal reaches.
    pub(crate) fn magnitude(self) -> Option<u8> {
        let (units, scale) = match *self.literal? {
            ScalarValue::Decimal128(units, _, scale) => (units?, u8::try_from(scale).ok()?),
            _ => (self.integer()?.into(), 0),
        };
        (units.unsigned_abs().checked_ilog10()? as u8).checked_sub(scale)
    }

    /// Its own type, or the one that it takes beside `other`. A literal keeps all its digits.
    pub(crate) fn type_beside(self, other: ColumnType) -> Result<ColumnType> {
        Ok(match (self.column_type, other, self.text()) {
            (Some(own), ..) => own,
            (None, Numeric { .. }, Some(text)) => natural_numeric_type(text)?,
            (None, Array(element), Some(text)) if matches!(element.into(), Numeric { .. }) => {
                let mut widest = numeric_type(1, 0);
                for number in array::elements(text)?.iter().flatten() {
                    widest = union(widest, natural_numeric_type(number)?).unwrap_or(widest);
                }
                array_of(widest)?
            }
            (None, UnsignedBigInt, Some(text)) if text.contains('-') => BigInt,
            _ => other,
        })
    }

    pub(crate) fn type_name(self) -> String {
        self.column_type.map_or("unknown".to_owned(), type_name)
    }
}

pub(crate) fn natural_numeric_type(text: &str) -> Result<ColumnType> {
    parse::numeric(text)?.natural_type().ok_or_else(|| {
        let text = parse::quoted(text);
        Error::Unsupported(format!("the number {text} has more than 38 digits"))
    })
}

pub(crate) fn is_integer(column_type: ColumnType) -> bool {
    matches!(column_type, SmallInt | Integer | BigInt | UnsignedBigInt)
}

pub(crate) fn is_float(column_type: ColumnType) -> bool {
    matches!(column_type, Real | Double)
}

pub(crate) fn is_exact(column_type: ColumnType) -> bool {
    Digits::of(column_type).is_some()
}

pub(crate) fn is_number(column_type: ColumnType) -> bool {
    is_exact(column_type) || is_float(column_type)
}

/// Whether Arrow's order or equality of the type's values is not SQL's.
pub(crate) fn needs_comparable_form(column_type: ColumnType) -> bool {
    column_type.has_equal_forms() || column_type.element().is_some()
}

pub(crate) fn array_of(element: ColumnType) -> Result<ColumnType> {
    ColumnType::array_of(element).ok_or_else(|| Error::unsupported("an array of arrays"))
}

/// The type that a query sees, where JSON is text.
pub(crate) fn in_queries(column_type: ColumnType) -> ColumnType {
    match column_type {
        Json | Jsonb => Text,
        Array(ElementType::Json | ElementType::Jsonb) => Array(ElementType::Text),
        other => other,
    }
}

/// The type of arithmetic on two integers.
pub(crate) fn wider_integer(a: ColumnType, b: ColumnType) -> ColumnType {
    match (a, b) {
        (SmallInt, SmallInt) => SmallInt,
        (SmallInt | Integer, SmallInt | Integer) => Integer,
        _ => BigInt,
    }
}

/// The type that holds values of both types, as for the branches of `CASE`.
fn union(a: ColumnType, b: ColumnType) -> Option<ColumnType> {
    Some(match (a, b) {
        _ if a == b => a,
        (Array(a), Array(b)) => ColumnType::array_of(union(a.into(), b.into())?)?,
        _ if is_integer(a) && is_integer(b) => wider_integer(a, b),
        (Double, other) | (other, Double) if is_number(other) => Double,
        (Real, other) | (other, Real) if is_number(other) => Real,
        (Date | Timestamp, Date | Timestamp) => Timestamp,
        (Date | Timestamp | TimestampTz, Date | Timestamp | TimestampTz) => TimestampTz,
        _ => {
            let digits = Digits::of(a)?.union(Digits::of(b)?);
            numeric_type(digits.whole, digits.scale)
        }
    })
}

/// The one type of several results. `construct` names the place in a message.
pub(crate) fn common_type(construct: &str, operands: &[Operand]) -> Result<ColumnType> {
    let unite = |a, b| {
        union(a, b).ok_or_else(|| {
            let (a, b) = (type_name(a), type_name(b));
            let construct = construct.to_uppercase();
            Error::invalid(format!("{construct} types {a} and {b} cannot be matched"))
        })
    };
    // `coalesce(id, 0)` holds every unsigned id.
    let types = || operands.iter().filter_map(|operand| operand.column_type);
    let fits_unsigned = |operand: &Operand| {
        operand.column_type.is_none_or(|own| own == UnsignedBigInt)
            || operand.integer().is_some_and(|value| value >= 0)
    };
    let known = if types().any(|own| own == UnsignedBigInt) && operands.iter().all(fits_unsigned) {
        UnsignedBigInt
    } else if let Some(first) = types().next() {
        let united = types().try_fold(first, unite)?;
        match (united, types().filter_map(Digits::of).reduce(Digits::union)) {
            (Numeric { .. }, Some(digits)) => numeric_type(digits.whole, digits.scale),
            _ => united,
        }
    } else {
        Text
    };
    let mut unknown = operands
        .iter()
        .filter(|operand| operand.column_type.is_none());
    unknown.try_fold(known, |common, operand| {
        unite(common, operand.type_beside(known)?)
    })
}

/// The types of two operands that stand beside each other.
pub(crate) fn pair(a: Operand, b: Operand) -> Result<(ColumnType, ColumnType)> {
    let known = a.column_type.or(b.column_type).unwrap_or(Text);
    Ok((a.type_beside(known)?, b.type_beside(known)?))
}

/// The type in which two types are compared.
pub(crate) fn comparison_type(a: ColumnType, b: ColumnType) -> Option<ColumnType> {
    match (a, b) {
        _ if a == b => Some(a),
        (Array(a), Array(b)) => ColumnType::array_of(comparison_type(a.into(), b.into())?),
        (Real, other) | (other, Real) if is_number(other) => Some(Double),
        (UnsignedBigInt, other) | (other, UnsignedBigInt) if is_integer(other) => {
            Some(numeric_type(20, 0))
        }
        _ => union(a, b),
    }
}

pub(crate) fn is_castable(from: ColumnType, to: ColumnType) -> bool {
    match (from, to) {
        (Text | Json | Jsonb, _) | (_, Text) => true,
        (Array(from), Array(to)) => is_castable(from.into(), to.into()),
        (Boolean, Integer) | (Integer, Boolean) => true,
        (Date | Timestamp | TimestampTz, Date | Timestamp | TimestampTz) => true,
        (Timestamp | TimestampTz | Interval, Time) | (Time, Interval) => true,
        _ => from == to || is_number(from) && is_number(to),
    }
}

/// Whether a function's parameter takes an operand without a written cast.
pub(crate) fn is_accepted(operand: Operand, parameter: ColumnType) -> bool {
    match (operand.column_type, parameter) {
        (None, _) | (Some(Date), Timestamp) | (Some(Date | Timestamp), TimestampTz) => true,
        (Some(own), BigInt) => is_integer(own),
        (Some(own), Double) => is_number(own),
        (Some(own), _) => own == parameter,
    }
}
