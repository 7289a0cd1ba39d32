//! The types of a recursive query's columns. DataFusion casts each step to those of the first part,
//! which would round a `NUMERIC` to the decimals that its first value happens to have.

use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, RecursiveQuery, cast};
use datafusion::sql::sqlparser::ast::{Ident, Query, SetExpr, VisitMut, VisitorMut};
use sluicedb_expr::type_name;
use sluicedb_rows::ColumnType::{self, *};

use crate::bind::with_casts;
use crate::logical::with_types;
use crate::{Error, Result};

const SCALE_MIN: u8 = 10;
const PLAIN: ColumnType = Numeric {
    precision: ColumnType::PRECISION_MAX,
    scale: SCALE_MIN,
};

/// Casts the first part of a recursive query, if one needs that. The query must then be planned again.
pub(crate) fn widen(
    query: &mut Cow<Query>,
    plan: &LogicalPlan,
    session: &SessionState,
) -> Result<bool> {
    let mut all = Vec::new();
    plan.apply_with_subqueries(|plan| {
        if let LogicalPlan::RecursiveQuery(own) = plan {
            all.push(own.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    // One that another reads comes after it in the walk, and must be settled before.
    for recursive in all.iter().rev() {
        let casts = casts(recursive, session)?;
        if casts.iter().any(|(_, to)| to.is_some()) {
            let mut widener = Widener {
                name: &recursive.name,
                casts,
                is_done: false,
            };
            let ControlFlow::Continue(()) = query.to_mut().visit(&mut widener);
            return Ok(widener.is_done);
        }
    }
    Ok(false)
}

/// Each column of the first part, with the type that it lacks.
fn casts(
    recursive: &RecursiveQuery,
    session: &SessionState,
) -> Result<Vec<(Ident, Option<ColumnType>)>> {
    // A set operation has the types of its left side until it is analysed.
    let types = |plan: LogicalPlan| -> Vec<_> {
        let plan = with_types(session, plan.clone()).unwrap_or(plan);
        let fields = plan.schema().fields().iter();
        fields
            .map(|own| ColumnType::from_arrow(own.data_type()))
            .collect()
    };
    let firsts = types(LogicalPlan::clone(&recursive.static_term));
    let steps = types(as_written(&recursive.recursive_term)?);
    let mut casts = Vec::new();
    for (place, planned) in recursive.static_term.schema().fields().iter().enumerate() {
        let wanted = match (firsts[place], steps[place]) {
            (Some(first), Some(step)) => Some(common_type(first, step).ok_or_else(|| {
                let (number, first, step) = (place + 1, type_name(first), type_name(step));
                Error::invalid(format!(
                    "column {number} of a recursive query has type {first} in its first part but type {step} in its second"
                ))
            })?),
            (first, step) => first.or(step),
        };
        let lacking =
            wanted.filter(|&own| ColumnType::from_arrow(planned.data_type()) != Some(own));
        casts.push((Ident::with_quote('"', planned.name()), lacking));
    }
    Ok(casts)
}

/// The step without DataFusion's casts. Those that are written are calls.
fn as_written(step: &LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Projection(Projection { expr, input, .. }) = step else {
        return Ok(step.clone());
    };
    let mut values = Vec::new();
    for (place, value) in expr.iter().enumerate() {
        let value = match value.clone().unalias() {
            Expr::Cast(own) if !is_untyped(&own.expr) => *own.expr,
            // It may have any number of decimals.
            Expr::Cast(own) if own.field.data_type().is_decimal() => {
                cast(*own.expr, PLAIN.to_arrow())
            }
            Expr::ScalarSubquery(own) => {
                let subquery = Arc::new(as_written(&own.subquery)?);
                Expr::ScalarSubquery(own.with_plan(subquery))
            }
            other => other,
        };
        values.push(value.alias(place.to_string()));
    }
    Ok(LogicalPlan::Projection(Projection::try_new(
        values,
        input.clone(),
    )?))
}

/// Whether it takes its type from the first part.
fn is_untyped(value: &Expr) -> bool {
    match value {
        Expr::Literal(own, _) => own.is_null() || own.try_as_str().is_some(),
        Expr::ScalarFunction(call) => call.name().starts_with('$'),
        _ => false,
    }
}

/// As in PostgreSQL, that of the first part must hold the step, but for the digits of a `NUMERIC`.
fn common_type(first: ColumnType, step: ColumnType) -> Option<ColumnType> {
    let rank = |own| match own {
        SmallInt => Some((0, 1)),
        Integer => Some((0, 2)),
        BigInt | UnsignedBigInt => Some((0, 3)),
        Numeric { .. } => Some((0, 4)),
        Real => Some((0, 5)),
        Double => Some((0, 6)),
        Date => Some((1, 1)),
        Timestamp => Some((1, 2)),
        TimestampTz => Some((1, 3)),
        _ => None,
    };
    match (first, step) {
        _ if first == step => Some(first),
        (Array(first), Array(step)) => {
            ColumnType::array_of(common_type(first.into(), step.into())?)
        }
        _ if rank(first)?.0 != rank(step)?.0 || rank(first) < rank(step) => None,
        (
            Numeric {
                precision: ColumnType::PRECISION_MAX,
                scale: SCALE_MIN..,
            },
            _,
        ) => Some(first),
        (Numeric { scale, .. }, _) => Some(Numeric {
            precision: ColumnType::PRECISION_MAX,
            scale: match step {
                Numeric { scale: more, .. } if more > scale => more.max(SCALE_MIN),
                _ => scale,
            },
        }),
        _ => Some(first),
    }
}

struct Widener<'a> {
    name: &'a str,
    casts: Vec<(Ident, Option<ColumnType>)>,
    is_done: bool,
}

impl VisitorMut for Widener<'_> {
    type Break = Infallible;

    /// The binder may have copied the query.
    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        for definition in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if definition.alias.name.value == self.name
                && let SetExpr::SetOperation { left, .. } = &mut *definition.query.body
            {
                **left = with_casts(left, &self.casts);
                self.is_done = true;
            }
        }
        ControlFlow::Continue(())
    }
}
