//! Subqueries that read what their query computes: an aggregate, a window function or a key of `GROUP BY`.
//!
//! A subquery can read only columns. So such a `SELECT` is split in two levels, of which the inner
//! gives those values as its columns.

use std::mem;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderByExpr, Query, Select, SelectItem, SetExpr, Value, VisitMut,
    VisitorMut, visit_expressions,
};

use super::aggregates::{calls_in, is_aggregate, is_window, refuse_aggregates};
use super::scope::Scope;
use super::select::{has_subquery, selected_position, unparenthesized};
use super::{Binder, rewrite};
use crate::Result;

/// A value that the inner level computes, and its name there.
#[derive(Clone)]
pub(super) struct Lifted {
    name: Ident,
    pub(super) value: Expr,
}

/// How far the inner level goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    /// Up to `GROUP BY`.
    Groups,
    /// Up to the window functions.
    Windows,
}

impl Binder<'_> {
    /// Leaves a bound call to the query of one of the scopes, and puts a name in its place.
    fn lift(&mut self, call: &mut Expr, scope: usize) {
        let name = self.unique("value");
        let value = mem::replace(call, Expr::Identifier(name.clone()));
        self.scopes[scope].lifted.push(Lifted { name, value });
    }

    /// A bound aggregate belongs to the innermost query whose columns it reads.
    pub(super) fn lift_if_outer(&mut self, call: &mut Expr) {
        if is_aggregate(call)
            && let Some(scope) = self.scopes.iter().rposition(|own| own.is_read_by(call))
            && scope + 1 < self.scopes.len()
        {
            self.lift(call, scope);
        }
    }

    /// For a bound expression that is about to go into a subquery.
    pub(super) fn lift_calls(&mut self, value: &mut Expr) -> Result<()> {
        let Some(scope) = self.scopes.len().checked_sub(1) else {
            return refuse_aggregates(value, "this place");
        };
        calls_in(value, |call| self.lift(call, scope));
        Ok(())
    }

    /// What has been left to the innermost query so far.
    pub(super) fn lifted(&self) -> &[Lifted] {
        self.scopes.last().map_or(&[], |scope| &scope.lifted)
    }

    /// Fails if more than `known` calls have been left to the innermost query.
    pub(super) fn refuse_lifted(&self, known: usize, place: &str) -> Result<()> {
        (self.lifted()[known..].iter()).try_for_each(|own| refuse_aggregates(&own.value, place))
    }

    /// Splits a `SELECT` that is all bound, if it needs that.
    pub(super) fn split_levels(
        &mut self,
        select: &mut Select,
        order: &mut [OrderByExpr],
        scope: &Scope,
    ) -> Result<()> {
        let lifted = self.scopes.last_mut().map(|own| mem::take(&mut own.lifted));
        let (mut windows, aggregates): (Vec<Lifted>, Vec<Lifted>) = lifted
            .into_iter()
            .flatten()
            .partition(|own| is_window(&own.value));
        let has_keys = !keys_of(select).is_empty();
        let may_read_keys = has_keys
            && (has_subquery(&select.projection)
                || has_subquery(&select.having)
                || has_subquery(&select.distinct));
        let mut scope = scope.clone();
        if may_read_keys || !aggregates.is_empty() {
            let mut parts = (select.clone(), order.to_vec(), windows.clone());
            let (outer, sorted, later) = &mut parts;
            if let Some(inner) =
                self.split(Level::Groups, (outer, sorted), &scope, aggregates, later)?
            {
                order.clone_from_slice(sorted);
                (*select, windows, scope) = (parts.0, parts.2, inner);
            }
        }
        if !windows.is_empty() {
            self.split(Level::Windows, (select, order), &scope, windows, &mut [])?;
        }
        Ok(())
    }

    /// Returns the columns of the inner level, or none if no subquery needs them.
    fn split(
        &mut self,
        level: Level,
        (select, order): (&mut Select, &mut [OrderByExpr]),
        scope: &Scope,
        lifted: Vec<Lifted>,
        later: &mut [Lifted],
    ) -> Result<Option<Scope>> {
        let (mut inner, keys) = (select.clone(), keys_of(select));
        let mut mover = Mover {
            binder: self,
            level,
            scope,
            keys: &keys,
            is_needed: !lifted.is_empty(),
            moved: lifted,
            open_queries: 0,
        };
        if let GroupByExpr::Expressions(keys, _) = &mut inner.group_by {
            for key in keys {
                if let Some(value) = selected(select, key) {
                    *key = rewrite::number(mover.place_of(value.clone()) + 1);
                }
            }
        }
        mover.move_from(&mut select.projection);
        mover.move_from(&mut select.distinct);
        order.iter_mut().for_each(|key| mover.move_from(key));
        later
            .iter_mut()
            .for_each(|own| mover.move_from(&mut own.value));
        select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
        (select.selection, select.having, inner.distinct) = (None, None, None);
        if level == Level::Groups {
            select.selection = inner.having.take();
            mover.move_from(&mut select.selection);
        }
        let Mover {
            moved, is_needed, ..
        } = mover;
        if !is_needed {
            return Ok(None);
        }
        let columns = Scope::of_names(moved.iter().map(|own| &own.name));
        let item = |own: Lifted| SelectItem::ExprWithAlias {
            expr: own.value,
            alias: own.name,
        };
        inner.projection = moved.into_iter().map(item).collect();
        self.add_parts(1)?;
        let inner = rewrite::query_of(SetExpr::Select(Box::new(inner)));
        select.from = vec![rewrite::derived(inner, self.unique("level"))];
        Ok(Some(columns))
    }
}

/// The item of the select list that a key names by its position.
fn selected<'a>(select: &'a Select, key: &Expr) -> Option<&'a Expr> {
    match select.projection.get(selected_position(key)?)? {
        SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

/// The keys of all grouping sets.
fn keys_of(select: &Select) -> Vec<Expr> {
    let GroupByExpr::Expressions(keys, _) = &select.group_by else {
        return Vec::new();
    };
    let spelled = |key: &Expr| match key {
        Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => sets.concat(),
        key => vec![selected(select, key).unwrap_or(key).clone()],
    };
    keys.iter()
        .flat_map(spelled)
        .map(|key| unparenthesized(&key).clone())
        .collect()
}

/// Moves to the inner level all that only it can compute.
struct Mover<'a, 'b> {
    binder: &'a mut Binder<'b>,
    level: Level,
    scope: &'a Scope,
    keys: &'a [Expr],
    moved: Vec<Lifted>,
    /// Whether a subquery reads more than columns that are keys.
    is_needed: bool,
    open_queries: usize,
}

impl Mover<'_, '_> {
    fn move_from(&mut self, node: &mut impl VisitMut) {
        let ControlFlow::Continue(()) = node.visit(self);
    }

    fn place_of(&mut self, value: Expr) -> usize {
        let known = self.moved.iter().position(|own| own.value == value);
        known.unwrap_or_else(|| {
            let name = self.binder.unique("value");
            self.moved.push(Lifted { name, value });
            self.moved.len() - 1
        })
    }

    /// The columns that an expression reads, if it is computed from one row of the scope alone.
    fn own_columns(&self, expr: &Expr) -> Option<Vec<Expr>> {
        let mut columns = Vec::new();
        let walk = visit_expressions(expr, |part| {
            let is_own = match part {
                Expr::Identifier(_) => {
                    columns.push(part.clone());
                    self.scope.is_read_by(part)
                }
                Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("unnest") => {
                    false
                }
                Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => false,
                Expr::Tuple(_) | Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => false,
                _ => !is_aggregate(part) && !is_window(part),
            };
            if is_own {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        (walk.is_continue() && !columns.is_empty()).then_some(columns)
    }
}

impl VisitorMut for Mover<'_, '_> {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.open_queries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.open_queries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let (is_outside, columns) = (self.open_queries == 0, self.own_columns(expr));
        let is_call = is_aggregate(expr) || self.level == Level::Windows && is_window(expr);
        let is_key = !rewrite::is_constant(expr) && self.keys.contains(expr);
        if is_outside && is_call || is_key || columns.is_some() {
            self.is_needed |=
                !is_outside && columns.iter().flatten().any(|own| !self.keys.contains(own));
            let place = self.place_of(mem::replace(expr, Expr::value(Value::Null)));
            *expr = Expr::Identifier(self.moved[place].name.clone());
        }
        ControlFlow::Continue(())
    }
}
