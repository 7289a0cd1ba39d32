//! Plans operators as calls of our functions.
//!
//! Nothing here looks at types. In `GROUP BY` an alias may hide a column while the expression is
//! planned, and the result must still equal the one in the select list.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator as Op;
use sluicedb_rows::ColumnType;

use super::{locate, udf};
use crate::Error;
use crate::coercion::natural_numeric_type;
use crate::function::{
    Arithmetic, ArrayFunction, Bitwise, Comparison, Function, JsonFunction, Math, Quantifier,
    RegexFunction, TextFunction, TimeFunction,
};
use crate::numeric::Digits;
use crate::text::parse;

// Operators that `prepare` makes. No SQL can spell them.
/// The digits are on the left, as text.
pub(super) const NUMBER: &str = "number";
/// The name of the type is on the right.
pub(super) const CAST: &str = "cast";
/// The parameter's number is on the left, and the name of its type, or nothing, on the right.
pub(super) const PARAMETER: &str = "parameter";
/// A string of `VALUES` is on the left. It passes for NULL until its column is bound.
pub(super) const UNTYPED: &str = "untyped";
pub(super) const DISTINCT: &str = "distinct";
pub(super) const NOT_DISTINCT: &str = "not distinct";
/// On the left is a comparison of a value with NULL, and on the right is the array that NULL stands for.
pub(super) const ANY: &str = "any";
pub(super) const ALL: &str = "all";

#[derive(Debug)]
pub(super) struct Operators;

fn planned<T>(function: Function, arguments: Vec<Expr>) -> Result<PlannerResult<T>> {
    let call = udf::untyped(&function.name(), function).call(arguments);
    Ok(PlannerResult::Planned(call))
}

impl ExprPlanner for Operators {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let function = match &expr.op {
            Op::And | Op::Or => return Ok(PlannerResult::Original(expr)),
            Op::Eq => Function::Compare(Comparison::Equal),
            Op::NotEq => Function::Compare(Comparison::NotEqual),
            Op::Lt => Function::Compare(Comparison::Less),
            Op::LtEq => Function::Compare(Comparison::LessOrEqual),
            Op::Gt => Function::Compare(Comparison::Greater),
            Op::GtEq => Function::Compare(Comparison::GreaterOrEqual),
            Op::Plus => Function::Arithmetic(Arithmetic::Add),
            Op::Minus => Function::Arithmetic(Arithmetic::Subtract),
            Op::Multiply => Function::Arithmetic(Arithmetic::Multiply),
            Op::Divide => Function::Arithmetic(Arithmetic::Divide),
            Op::Modulo => Function::Arithmetic(Arithmetic::Remainder),
            Op::PGExp => Function::Math(Math::Power),
            Op::BitwiseAnd => Function::Bitwise(Bitwise::And),
            Op::BitwiseOr => Function::Bitwise(Bitwise::Or),
            Op::PGBitwiseXor => Function::Bitwise(Bitwise::Xor),
            Op::StringConcat => Function::Text(TextFunction::Append),
            Op::PGBitwiseShiftLeft => Function::Bitwise(Bitwise::ShiftLeft),
            Op::PGBitwiseShiftRight => Function::Bitwise(Bitwise::ShiftRight),
            Op::AtArrow => Function::Array(ArrayFunction::Contains),
            Op::ArrowAt => Function::Array(ArrayFunction::ContainedBy),
            Op::PGOverlap => Function::Array(ArrayFunction::Overlaps),
            Op::Arrow => Function::Json(JsonFunction::Member),
            Op::LongArrow => Function::Json(JsonFunction::MemberText),
            Op::HashArrow => Function::Json(JsonFunction::Path),
            Op::HashLongArrow => Function::Json(JsonFunction::PathText),
            Op::Question => Function::Json(JsonFunction::HasKey),
            Op::QuestionPipe => Function::Json(JsonFunction::HasAnyKey),
            Op::QuestionAnd => Function::Json(JsonFunction::HasAllKeys),
            Op::PGRegexMatch => Function::Regex(RegexFunction::Matches),
            Op::PGRegexIMatch => Function::Regex(RegexFunction::MatchesAnyCase),
            Op::Custom(name) if name == ANY || name == ALL => {
                let quantifier = if name == ANY {
                    Quantifier::Any
                } else {
                    Quantifier::All
                };
                let Expr::ScalarFunction(mut test) = expr.left else {
                    return Err(Error::unsupported("this operator with ANY or ALL").into());
                };
                let known = test.func.inner().downcast_ref::<udf::Untyped>();
                let Some(Function::Compare(by)) = known.map(|known| known.function) else {
                    return Err(Error::unsupported(format_args!(
                        "{} with ANY or ALL",
                        test.name()
                    ))
                    .into());
                };
                test.args[1] = expr.right;
                return planned(Function::Quantified(by, quantifier), test.args);
            }
            Op::Custom(name) if name == DISTINCT => Function::Compare(Comparison::Distinct),
            Op::Custom(name) if name == NOT_DISTINCT => Function::Compare(Comparison::NotDistinct),
            Op::Custom(name) if name == locate::MARKER => {
                return locate::check(expr.left, text(&expr.right), schema)
                    .map(PlannerResult::Planned);
            }
            Op::Custom(name) if name == NUMBER => {
                return Ok(PlannerResult::Planned(lit(number(text(&expr.left))?)));
            }
            Op::Custom(name) if name == UNTYPED => {
                return Ok(PlannerResult::Planned(cast(expr.left, DataType::Null)));
            }
            Op::Custom(name) if name == CAST => {
                let to = text(&expr.right).parse::<ColumnType>();
                let to = to.map_err(|error| Error::invalid(error.to_string()))?;
                return planned(Function::Cast(to), vec![expr.left]);
            }
            Op::Custom(name) if name == PARAMETER => {
                let number = text(&expr.left).parse().expect("`prepare` wrote a number");
                let column_type = text(&expr.right).parse().ok();
                return planned(Function::Parameter(number, column_type), Vec::new());
            }
            other => return Err(Error::unsupported(format_args!("the operator {other}")).into()),
        };
        planned(function, vec![expr.left, expr.right])
    }

    fn plan_position(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        planned(Function::Text(TextFunction::Strpos), arguments)
    }

    fn plan_substring(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        planned(Function::Text(TextFunction::Substr), arguments)
    }

    fn plan_extract(&self, mut arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        arguments[0] = lit(text(&arguments[0]).trim_matches('\'').to_lowercase());
        planned(Function::Time(TimeFunction::Extract), arguments)
    }

    fn plan_struct_literal(&self, _: Vec<Expr>, _: bool) -> Result<PlannerResult<Vec<Expr>>> {
        Err(Error::unsupported("a row of values").into())
    }
}

fn text(literal: &Expr) -> &str {
    let text = literal.as_literal().and_then(ScalarValue::try_as_str);
    text.flatten().unwrap_or_default()
}

/// An `INTEGER` if it fits, or else a `BIGINT`, or else a `NUMERIC`.
fn number(digits: &str) -> crate::Result<ScalarValue> {
    if let Ok(value) = digits.parse::<i64>() {
        return Ok(i32::try_from(value).map_or(value.into(), ScalarValue::from));
    }
    let Digits { whole, scale } = Digits::of(natural_numeric_type(digits)?).expect("a numeric");
    let units = parse::numeric(digits)?.units(scale);
    Ok(ScalarValue::Decimal128(
        Some(units),
        whole + scale,
        scale as i8,
    ))
}
