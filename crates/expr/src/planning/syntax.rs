//! Rewrites the syntax that DataFusion would give its own meaning to, without asking a planner.

use std::mem;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, ArrayElemTypeDef, BinaryOperator, CastKind, CharacterLength, DataType,
    DateTimeField, Distinct, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgumentList,
    FunctionArguments, GroupByExpr, Ident, Interval, NamedWindowExpr, OrderByKind, Query, Select,
    SelectItem, Statement, Subscript, TimezoneInfo, UnaryOperator, Value, VisitMut, VisitorMut,
    WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};
use sluicedb_rows::ColumnType;

use super::frames::INTERVAL_MARK;
use super::operators::{ALL, ANY, CAST, DISTINCT, NOT_DISTINCT, NUMBER, PARAMETER};
use crate::coercion::in_queries;
use crate::function::NAMED;
use crate::{AggregateFunction, Error, Result};

/// Planning takes time that grows with the cube of the depth. `AND` and `OR` don't count.
const DEPTH_MAX: usize = 200;

/// Makes a statement ready for a session of [`crate::session_builder`]. Call it once.
///
/// Afterwards the tree is only for planning: it no longer prints as SQL, nor gives column names.
pub fn prepare(statement: &mut Statement) -> Result<()> {
    prepare_with_parameters(statement, &[])
}

/// Like [`prepare`], for a statement with `$1` and so on, of the given types.
///
/// While a type is unknown, the plan is good only for [`infer_parameters`](crate::infer_parameters).
pub fn prepare_with_parameters(
    statement: &mut Statement,
    parameters: &[Option<ColumnType>],
) -> Result<()> {
    prepare_node(statement, parameters)
}

pub(crate) fn prepare_node(
    node: &mut impl VisitMut,
    parameters: &[Option<ColumnType>],
) -> Result<()> {
    let mut visitor = Preparer {
        depth: 0,
        parameters,
    };
    node.visit(&mut visitor).break_value().map_or(Ok(()), Err)
}

struct Preparer<'a> {
    depth: usize,
    parameters: &'a [Option<ColumnType>],
}

impl Preparer<'_> {
    fn parameter(&self, name: &str) -> Result<Expr> {
        let number = name.strip_prefix('$').and_then(|n| n.parse::<u16>().ok());
        let found = number.and_then(|n| self.parameters.get(usize::from(n).checked_sub(1)?));
        let type_name = match found {
            None => return Err(Error::invalid(format!("there is no parameter {name}"))),
            Some(None) => String::new(),
            Some(Some(known)) => in_queries(*known).to_string(),
        };
        Ok(custom(text(&name[1..]), PARAMETER, text(type_name)))
    }
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

/// Every number becomes typed, and is then put back where DataFusion wants a plain count or position.
impl VisitorMut for Preparer<'_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth += depth_of(expr);
        if self.depth > DEPTH_MAX {
            let what = format!("an expression more than {DEPTH_MAX} operators deep");
            return ControlFlow::Break(Error::unsupported(what));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth -= depth_of(expr);
        let rewritten = match &*expr {
            Expr::Value(literal) if let Value::Placeholder(name) = &literal.value => {
                self.parameter(name)
            }
            _ => rewrite(take(expr)),
        };
        flow(rewritten.map(|rewritten| *expr = rewritten))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            keys.iter_mut().for_each(untype_number);
        }
        if let Some(Distinct::On(keys)) = &mut select.distinct {
            // DataFusion would take a position here for a constant.
            for key in keys {
                let Some(position) = as_number(key) else {
                    continue;
                };
                match selected(&select.projection, &position) {
                    Some(expr) => *key = expr.clone(),
                    None => {
                        let what = format_args!("DISTINCT ON position {position}");
                        return ControlFlow::Break(Error::unsupported(what));
                    }
                }
            }
        }
        for window in &mut select.named_window {
            if let NamedWindowExpr::WindowSpec(window) = &mut window.1 {
                flow(untype_frame(window))?;
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|by| &mut by.kind)
        {
            keys.iter_mut().for_each(|key| untype_number(&mut key.expr));
        }
        if let Some(count) = query
            .fetch
            .as_mut()
            .and_then(|fetch| fetch.quantity.as_mut())
        {
            untype_number(count);
        }
        ControlFlow::Continue(())
    }
}

/// The item at a position of a select list, unless a `*` makes that unknown.
fn selected<'a>(items: &'a [SelectItem], position: &str) -> Option<&'a Expr> {
    let mut found = None;
    for item in items.get(..position.parse().ok()?)? {
        let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else {
            return None;
        };
        found = Some(expr);
    }
    found
}

/// DataFusion would ignore these clauses on a scalar function.
fn check_clauses(function: &Function) -> Result<()> {
    let has_inner_clause = matches!(&function.args, FunctionArguments::List(list)
        if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    let has_outer_clause =
        function.filter.is_some() || function.over.is_some() || !function.within_group.is_empty();
    let name = function.name.to_string().to_lowercase();
    if (has_inner_clause || has_outer_clause) && NAMED.iter().any(|(scalar, _)| *scalar == name) {
        return Err(Error::invalid(format!(
            "{name} is not an aggregate function"
        )));
    }
    Ok(())
}

fn depth_of(expr: &Expr) -> usize {
    use BinaryOperator::{And, Or};
    usize::from(!matches!(
        expr,
        Expr::Nested(_) | Expr::BinaryOp { op: And | Or, .. }
    ))
}

fn take(expr: &mut Expr) -> Expr {
    mem::replace(expr, Expr::value(Value::Null))
}

pub(super) fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    let (left, right) = (Box::new(left), Box::new(right));
    Expr::BinaryOp { left, op, right }
}

pub(super) fn custom(left: Expr, operator: &str, right: Expr) -> Expr {
    binary(left, BinaryOperator::Custom(operator.to_owned()), right)
}

fn number(digits: String) -> Expr {
    custom(text(digits), NUMBER, Expr::value(Value::Null))
}

/// The digits of what [`number`] made.
fn as_number(expr: &Expr) -> Option<String> {
    match expr {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Custom(op),
            ..
        } if op == NUMBER => as_text(left),
        _ => None,
    }
}

fn as_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(value) => value.value.clone().into_string(),
        _ => None,
    }
}

fn untype_number(expr: &mut Expr) {
    if let Some(digits) = as_number(expr) {
        *expr = Expr::value(Value::Number(digits, false));
    }
}

fn untype_frame(window: &mut WindowSpec) -> Result<()> {
    let Some(frame) = &mut window.window_frame else {
        return Ok(());
    };
    let is_range = frame.units == WindowFrameUnits::Range;
    for bound in [&mut frame.start_bound]
        .into_iter()
        .chain(&mut frame.end_bound)
    {
        if let WindowFrameBound::Preceding(Some(size)) | WindowFrameBound::Following(Some(size)) =
            bound
        {
            let offset = match (as_number(size), as_cast(size)) {
                (Some(digits), _) if is_range || digits.parse::<u64>().is_ok() => Some(digits),
                (_, Some((operand, ColumnType::Interval))) if is_range => {
                    as_text(operand).map(|written| format!("{INTERVAL_MARK}{written}"))
                }
                (Some(_), _) => {
                    return Err(Error::invalid(
                        "a frame's offset must be a whole number that is not negative",
                    ));
                }
                _ => None,
            };
            let offset = offset
                .ok_or_else(|| Error::unsupported("a frame's offset that is not a literal"))?;
            **size = Expr::value(Value::Number(offset, false));
        }
    }
    Ok(())
}

fn cast_to(operand: Expr, column_type: ColumnType) -> Expr {
    custom(operand, CAST, text(column_type.to_string()))
}

/// The operand and the type of what [`cast_to`] made.
fn as_cast(expr: &Expr) -> Option<(&Expr, ColumnType)> {
    match expr {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Custom(op),
            right,
        } if op == CAST => Some((left, as_text(right)?.parse().ok()?)),
        _ => None,
    }
}

/// Whether it is JSON by its form. The type that the planner knows for it is text.
fn is_json(expr: &Expr) -> bool {
    use BinaryOperator::{Arrow, HashArrow};
    match expr {
        Expr::Nested(inner) => is_json(inner),
        Expr::BinaryOp {
            op: Arrow | HashArrow,
            ..
        } => true,
        _ => matches!(
            as_cast(expr),
            Some((_, ColumnType::Json | ColumnType::Jsonb))
        ),
    }
}

fn operation(left: Expr, op: BinaryOperator, right: Expr) -> Result<Expr> {
    use BinaryOperator as Op;
    let has_json = is_json(&left) || is_json(&right);
    let not = |test| Expr::UnaryOp {
        op: UnaryOperator::Not,
        expr: Box::new(test),
    };
    Ok(match op {
        Op::PGRegexNotMatch => not(binary(left, Op::PGRegexMatch, right)),
        Op::PGRegexNotIMatch => not(binary(left, Op::PGRegexIMatch, right)),
        Op::Eq | Op::NotEq if has_json => {
            let [left, right] = [left, right].map(|side| cast_to(side, ColumnType::Jsonb));
            binary(left, op, right)
        }
        Op::Lt | Op::LtEq | Op::Gt | Op::GtEq | Op::StringConcat | Op::AtArrow | Op::ArrowAt
            if has_json =>
        {
            return Err(Error::unsupported(format_args!(
                "the operator {op} on JSON"
            )));
        }
        _ => binary(left, op, right),
    })
}

fn quantified(value: Expr, op: BinaryOperator, quantifier: &str, array: Expr) -> Expr {
    custom(
        binary(value, op, Expr::value(Value::Null)),
        quantifier,
        array,
    )
}

fn subscripted(root: Expr, mut chain: Vec<AccessExpr>) -> Result<Expr> {
    // The parser reads `t.a[1]` as a field of `t`.
    let array = match (root, &chain[..]) {
        (Expr::Identifier(table), [AccessExpr::Dot(Expr::Identifier(column)), _]) => {
            let path = vec![table, column.clone()];
            chain.remove(0);
            Expr::CompoundIdentifier(path)
        }
        (root, _) => root,
    };
    match <[AccessExpr; 1]>::try_from(chain) {
        Ok([AccessExpr::Subscript(Subscript::Index { index })]) => {
            Ok(call("array element", vec![array, index]))
        }
        Ok(
            [
                AccessExpr::Subscript(Subscript::Slice {
                    lower_bound,
                    upper_bound,
                    stride: None,
                }),
            ],
        ) => {
            let first = lower_bound.unwrap_or_else(|| number(1.to_string()));
            let last = upper_bound.unwrap_or_else(|| number(i32::MAX.to_string()));
            Ok(call("array slice", vec![array, first, last]))
        }
        _ => Err(Error::unsupported("a field access or a second subscript")),
    }
}

/// Gives an aggregate the one name under which it is planned.
fn rename_aggregate(function: &mut Function) {
    let written = function.name.to_string();
    let name = match AggregateFunction::from_name(&written) {
        Some(known) => known.name(),
        None if written.eq_ignore_ascii_case("every") => "bool_and",
        None => return,
    };
    function.name = vec![Ident::new(name)].into();
}

fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let unnamed = |argument: Expr| FunctionArg::Unnamed(argument.into());
    Expr::Function(Function {
        name: vec![Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.into_iter().map(unnamed).collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// The operands have been rewritten already.
fn rewrite(expr: Expr) -> Result<Expr> {
    Ok(match expr {
        Expr::Nested(inner) if as_number(&inner).is_some() => *inner,
        Expr::Value(literal) => match literal.value {
            Value::Number(digits, false) => number(digits.replace('_', "")),
            Value::UnicodeStringLiteral(string) => text(string),
            Value::Number(..) | Value::HexStringLiteral(_) => {
                return Err(Error::unsupported(format_args!("the literal {literal}")));
            }
            _ => Expr::Value(literal),
        },
        // The sign belongs to a number, so that -2147483648 is an INTEGER.
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => match as_number(&expr) {
            Some(digits) => number(match digits.strip_prefix('-') {
                Some(positive) => positive.to_owned(),
                None => format!("-{digits}"),
            }),
            None => call("negate", vec![*expr]),
        },
        Expr::IsDistinctFrom(left, right) => custom(*left, DISTINCT, *right),
        Expr::IsNotDistinctFrom(left, right) => custom(*left, NOT_DISTINCT, *right),
        Expr::Case {
            operand,
            conditions,
            else_result,
            ..
        } => {
            let mut arguments = Vec::new();
            for branch in conditions {
                arguments.push(match &operand {
                    Some(operand) => {
                        binary((**operand).clone(), BinaryOperator::Eq, branch.condition)
                    }
                    None => branch.condition,
                });
                arguments.push(branch.result);
            }
            arguments.push(else_result.map_or(Expr::value(Value::Null), |result| *result));
            call("case", arguments)
        }
        Expr::Cast {
            kind: CastKind::Cast | CastKind::DoubleColon,
            expr,
            data_type,
            format: None,
            array: false,
        } => cast(*expr, &data_type)?,
        Expr::TypedString(literal) => cast(Expr::Value(literal.value), &literal.data_type)?,
        Expr::Interval(interval) => cast_to(text(interval_text(interval)?), ColumnType::Interval),
        Expr::Function(mut function) => {
            check_clauses(&function)?;
            rename_aggregate(&mut function);
            if let Some(WindowType::WindowSpec(window)) = &mut function.over {
                untype_frame(window)?;
            }
            Expr::Function(function)
        }
        Expr::Rollup(ref sets) | Expr::Cube(ref sets) | Expr::GroupingSets(ref sets)
            if sets.iter().flatten().any(|key| as_number(key).is_some()) =>
        {
            return Err(Error::unsupported("a position in a grouping set"));
        }
        Expr::Cast { .. } => return Err(Error::unsupported("this form of CAST")),
        Expr::BinaryOp { left, op, right } => operation(*left, op, *right)?,
        Expr::AtTimeZone {
            timestamp,
            time_zone,
        } => call("timezone", vec![*time_zone, *timestamp]),
        Expr::Substring {
            expr,
            substring_from: Some(from),
            substring_for: None,
            shorthand: false,
            ..
        } => call("substring", vec![*expr, *from]),
        Expr::CompoundFieldAccess { root, access_chain } => subscripted(*root, access_chain)?,
        Expr::SimilarTo { .. } => return Err(Error::unsupported("SIMILAR TO")),
        Expr::Collate { .. } => return Err(Error::unsupported("COLLATE")),
        Expr::Overlay { .. } => return Err(Error::unsupported("overlay")),
        Expr::Array(array) if !array.named => {
            return Err(Error::unsupported(
                "an array of arrays, or one without ARRAY,",
            ));
        }
        // It takes its type from its surroundings, as a literal does.
        Expr::Array(array) if array.elem.is_empty() => text("{}"),
        Expr::Array(array) => call("array of", array.elem),
        Expr::AnyOp {
            left,
            compare_op,
            right,
            ..
        } if !matches!(*right, Expr::Subquery(_)) => quantified(*left, compare_op, ANY, *right),
        Expr::AllOp {
            left,
            compare_op,
            right,
        } if !matches!(*right, Expr::Subquery(_)) => quantified(*left, compare_op, ALL, *right),
        other => other,
    })
}

fn cast(operand: Expr, data_type: &DataType) -> Result<Expr> {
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
    let refused = || Error::unsupported(format_args!("a cast to {data_type}"));
    Ok(cast_to(operand, cast_type(data_type).ok_or_else(refused)?))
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
fn interval_text(interval: Interval) -> Result<String> {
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
