//! Finds the place of an error in its statement.
//!
//! Plans keep no places, and a statement that is right should pay for none. So one that has failed
//! is planned again, with each operation inside a marker that types it at once.

use std::mem;
use std::ops::ControlFlow;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{self, ExprSchemable};
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Spanned, Statement, UnaryOperator, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::Location;
use sluicedb_rows::ColumnType;

use super::analyzer::bind_over_rows;
use super::bind::Binder;
use super::syntax::{custom, prepare_node, text};
use crate::Error;

/// The operator that marks. On its right are the line, the column and the message that is sought.
pub(super) const MARKER: &str = "marker";

/// Nested expressions are looked at again and again, so the search ends after so many.
const VISITS_MAX: usize = 2000;

#[derive(Debug, thiserror::Error)]
#[error("the error is at{0}")]
struct Found(Location);

/// Where the innermost expression starts that fails with `message`, if one does.
///
/// The statement must not have been through [`prepare`](crate::prepare).
pub fn locate(
    message: &str,
    mut statement: Statement,
    parameters: &[Option<ColumnType>],
    names: &impl ContextProvider,
) -> Option<Location> {
    let mut marker = Marker {
        message,
        parameters,
        visits: 0,
        open: Vec::new(),
    };
    if let ControlFlow::Break(found) = VisitMut::visit(&mut statement, &mut marker) {
        return found;
    }
    prepare_node(&mut statement, parameters).ok()?;
    let error = SqlToRel::new(names)
        .sql_statement_to_plan(statement)
        .err()?;
    match error.find_root() {
        DataFusionError::External(cause) => cause.downcast_ref().map(|Found(place)| *place),
        _ => None,
    }
}

/// Plans a marker: it gives its operand, unless that fails with the message.
pub(super) fn check(
    operand: logical_expr::Expr,
    sought: &str,
    schema: &DFSchema,
) -> Result<logical_expr::Expr> {
    let binder = Binder::in_utc(schema);
    let typed = || {
        let bound = binder.bind(operand.clone())?;
        let bound = bound.transform_up(|expr| bind_over_rows(expr, binder))?;
        bound.data.get_type(schema)
    };
    let found = || {
        let (line, rest) = sought.split_once(' ')?;
        let (column, message) = rest.split_once(' ')?;
        let place = Location::new(line.parse().ok()?, column.parse().ok()?);
        (Error::from(typed().err()?).to_string() == message).then_some(place)
    };
    match found() {
        Some(place) => Err(DataFusionError::External(Box::new(Found(place)))),
        None => Ok(operand),
    }
}

struct Marker<'a> {
    message: &'a str,
    parameters: &'a [Option<ColumnType>],
    visits: usize,
    /// For each expression around the current one that can fail: its start, and whether it or a
    /// part of it fails by its form alone.
    open: Vec<Option<(Location, bool)>>,
}

impl Marker<'_> {
    fn fails_by_form(&self, expr: &Expr) -> bool {
        let is_unknown = match expr {
            Expr::Function(call) => {
                let name = call.name.to_string().to_lowercase();
                (self.message).ends_with(&format!("function {name} does not exist"))
            }
            Expr::BinaryOp { op, .. } => {
                self.message == format!("the operator {op} is not supported")
            }
            _ => false,
        };
        let prepared = prepare_node(&mut expr.clone(), self.parameters);
        is_unknown || prepared.is_err_and(|error| error.to_string() == self.message)
    }
}

impl VisitorMut for Marker<'_> {
    type Break = Option<Location>;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let is_plain = matches!(
            expr,
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_) | Expr::Nested(_)
        );
        self.visits += usize::from(!is_plain);
        if self.visits > VISITS_MAX {
            return ControlFlow::Break(None);
        }
        let own = (!is_plain).then(|| (expr.span().start, self.fails_by_form(expr)));
        self.open.push(own);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        match self.open.pop().flatten() {
            Some((start, true)) => return ControlFlow::Break((start.line > 0).then_some(start)),
            Some((start, false)) if start.line > 0 && is_typed(expr) => {
                let sought = format!("{} {} {}", start.line, start.column, self.message);
                let operand = mem::replace(expr, Expr::value(Value::Null));
                *expr = custom(operand, MARKER, text(sought));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Whether it is an operation, as against a literal or a part of some clause's syntax.
fn is_typed(expr: &Expr) -> bool {
    match expr {
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => !matches!(**expr, Expr::Value(_)),
        Expr::BinaryOp { op, .. } => !matches!(op, BinaryOperator::Custom(_)),
        Expr::Interval(_)
        | Expr::Subquery(_)
        | Expr::Tuple(_)
        | Expr::Rollup(_)
        | Expr::Cube(_)
        | Expr::GroupingSets(_) => false,
        _ => true,
    }
}
