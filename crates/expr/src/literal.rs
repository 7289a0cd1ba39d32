//! Literals that go straight into a column, without a planner.

use std::borrow::Cow;

use datafusion::sql::sqlparser::ast::{CastKind, DataType, Expr, UnaryOperator, Value};
use sluicedb_rows::ColumnType::{self, *};

use crate::coercion::{is_float, natural_numeric_type};
use crate::planning::cast_type;

/// A literal as text. To [`assign`](crate::assign) that to its own type, if it has one, and then
/// to its column's, gives what the planner would.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal<'a> {
    /// None for NULL.
    pub text: Option<Cow<'a, str>>,
    /// None if it takes the type of its column.
    pub own_type: Option<ColumnType>,
}

impl<'a> Literal<'a> {
    /// `expr`, if it is a literal, as a value for a column of type `column`.
    pub fn of(expr: &'a Expr, column: ColumnType) -> Option<Self> {
        match expr {
            Expr::Nested(inner) => Self::of(inner, column),
            Expr::Value(literal) => match &literal.value {
                Value::Number(digits, false) => Self::number(digits.into(), column),
                Value::Boolean(value) => Some(Self {
                    text: Some(if *value { "true" } else { "false" }.into()),
                    own_type: Some(Boolean),
                }),
                other => Self::unknown(other),
            },
            Expr::UnaryOp {
                op: UnaryOperator::Minus,
                expr,
            } => match &**expr {
                Expr::Value(literal) if let Value::Number(digits, false) = &literal.value => {
                    Self::number(format!("-{digits}").into(), column)
                }
                _ => None,
            },
            Expr::TypedString(literal) => Self::typed(&literal.value.value, &literal.data_type),
            Expr::Cast {
                kind: CastKind::Cast | CastKind::DoubleColon,
                expr,
                data_type,
                format: None,
                array: false,
            } if let Expr::Value(literal) = &**expr => Self::typed(&literal.value, data_type),
            _ => None,
        }
    }

    fn unknown(value: &'a Value) -> Option<Self> {
        let text = match value {
            Value::Null => None,
            Value::SingleQuotedString(text)
            | Value::EscapedStringLiteral(text)
            | Value::UnicodeStringLiteral(text) => Some(text.into()),
            Value::DollarQuotedString(quoted) => Some((&quoted.value).into()),
            _ => return None,
        };
        let own_type = None;
        Some(Self { text, own_type })
    }

    fn typed(value: &'a Value, data_type: &DataType) -> Option<Self> {
        let text = Self::unknown(value)?.text;
        let own_type = Some(cast_type(data_type)?);
        Some(Self { text, own_type })
    }

    fn number(mut digits: Cow<'a, str>, column: ColumnType) -> Option<Self> {
        if digits.contains('_') {
            digits = digits.replace('_', "").into();
        }
        let own_type = match digits.parse::<i64>() {
            Ok(value) if i32::try_from(value).is_ok() => Some(Integer),
            Ok(_) => Some(BigInt),
            Err(_) => match natural_numeric_type(&digits) {
                Ok(natural) => Some(natural),
                // No NUMERIC holds 1e300, but its column may.
                Err(_) if is_float(column) || matches!(column, Numeric { .. }) => None,
                Err(_) => return None,
            },
        };
        let text = Some(digits);
        Some(Self { text, own_type })
    }
}
