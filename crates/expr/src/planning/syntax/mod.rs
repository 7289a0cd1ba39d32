//! Rewrites the syntax that DataFusion would give its own meaning to, without asking a planner.

mod casts;
mod matching;
mod nodes;
mod operations;

use std::mem;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, Distinct, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, GroupByExpr, Ident, NamedWindowExpr, OrderByKind, Query, Select, SelectItem,
    SetExpr, Statement, UnaryOperator, Value, Values, VisitMut, VisitorMut, WindowFrameBound,
    WindowFrameUnits, WindowSpec, WindowType,
};
use sluicedb_rows::ColumnType;

pub use self::casts::cast_type;
use self::casts::{cast, interval_text};
use self::matching::{Like, array_after_all, operation, similar_to};
use self::nodes::{as_cast, as_number, as_text, binary, call, cast_to, number, untype_number};
pub(super) use self::nodes::{custom, text};
use self::operations::{quantified, subscripted, with_normal_json};
use super::frames::INTERVAL_MARK;
use super::operators::{ALL, ANY, DISTINCT, NOT_DISTINCT, PARAMETER, UNTYPED};
use super::udwf::is_window_function;
use crate::coercion::in_queries;
use crate::function_names::is_scalar_function;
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
        if let SetExpr::Values(values) = &mut *query.body {
            untype_strings(values);
        }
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

/// DataFusion would take them for text, whatever type other rows give their column.
fn untype_strings(values: &mut Values) {
    let is_null = |value: &Expr| matches!(value, Expr::Value(own) if own.value == Value::Null);
    for place in 0..values.rows.first().map_or(0, |row| row.content.len()) {
        let column = values
            .rows
            .iter_mut()
            .filter_map(|row| row.content.get_mut(place));
        let (strings, others): (Vec<_>, Vec<_>) = column.partition(|own| as_text(own).is_some());
        if !others.iter().all(|own| is_null(own)) {
            for string in strings {
                *string = custom(take(string), UNTYPED, Expr::value(Value::Null));
            }
        }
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
    if function.over.is_none() && is_window_function(&name) {
        let message = format!("window function {name} requires an OVER clause");
        return Err(Error::invalid(message));
    }
    if (has_inner_clause || has_outer_clause) && is_scalar_function(&name) {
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

/// A unit or a pattern must be a literal, to which PostgreSQL adds `::text` when it prints a view.
fn uncast_literal(function: &mut Function) {
    let place = match &*function.name.to_string().to_lowercase() {
        "date_trunc" | "date_part" => 0,
        "to_char" | "to_date" | "to_timestamp" => 1,
        _ => return,
    };
    if let FunctionArguments::List(list) = &mut function.args
        && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))) =
            list.args.get_mut(place)
        && let Some((operand, ColumnType::Text)) = as_cast(argument)
        && let Some(written) = as_text(operand)
    {
        *argument = text(written);
    }
}

/// The operands have been rewritten already.
fn rewrite(expr: Expr) -> Result<Expr> {
    let ignores_case = matches!(expr, Expr::ILike { .. });
    Ok(match with_normal_json(expr)? {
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
            uncast_literal(&mut function);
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
        Expr::BinaryOp { left, op, right } => operation(*left, op, *right),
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
        Expr::Like {
            any,
            ref expr,
            ref pattern,
            negated,
            ref escape_char,
        }
        | Expr::ILike {
            any,
            ref expr,
            ref pattern,
            negated,
            ref escape_char,
        } if any || array_after_all(pattern).is_some() => {
            if escape_char.is_some() {
                return Err(Error::unsupported("ESCAPE with ANY or ALL"));
            }
            let patterns = array_after_all(pattern).unwrap_or_else(|| (**pattern).clone());
            Like {
                ignores_case,
                negated,
            }
            .quantified((**expr).clone(), any, patterns)?
        }
        Expr::SimilarTo {
            escape_char: Some(_),
            ..
        } => return Err(Error::unsupported("SIMILAR TO with ESCAPE")),
        Expr::SimilarTo {
            expr,
            pattern,
            negated,
            ..
        } => similar_to(*expr, &pattern, negated)?,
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
        } if let Some(like) = Like::of_operator(&compare_op) => {
            like.quantified(*left, true, *right)?
        }
        Expr::AllOp {
            left,
            compare_op,
            right,
        } if let Some(like) = Like::of_operator(&compare_op) => {
            like.quantified(*left, false, *right)?
        }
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
