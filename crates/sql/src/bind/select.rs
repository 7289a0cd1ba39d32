//! One `SELECT`: its list, and the clauses that may refer to that list.

use std::mem;
use std::ops::ControlFlow;
use std::rc::Rc;

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, GroupByExpr, OrderByExpr, Select, SelectItem, SelectItemQualifiedWildcardKind,
    Spanned, Value, Visit, visit_expressions,
};

use super::aggregates::{has_aggregate, refuse_aggregates, refuse_windows};
use super::expression::Clause;
use super::json::json_type;
use super::names::{self, Match};
use super::scope::{Scope, ScopeColumn, find_column, find_table};
use super::table_functions::makes_rows;
use super::{Binder, Output, named_windows, refuse_any, rewrite};
use crate::limits::COLUMNS_MAX;
use crate::syntax::fold;
use crate::{Error, Result};

impl Binder<'_> {
    pub(super) fn select(
        &mut self,
        select: &mut Select,
        order: &mut [OrderByExpr],
    ) -> Result<Vec<Output>> {
        let span = select.select_token.0.span;
        refuse_any(
            [
                (select.projection.is_empty(), "a SELECT with no columns"),
                (select.top.is_some(), "TOP"),
                (select.qualify.is_some(), "QUALIFY"),
                (select.prewhere.is_some(), "PREWHERE"),
                (!select.connect_by.is_empty(), "CONNECT BY"),
                (!select.cluster_by.is_empty(), "CLUSTER BY"),
                (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
                (!select.sort_by.is_empty(), "SORT BY"),
                (!select.lateral_views.is_empty(), "LATERAL VIEW"),
            ],
            span,
        )?;
        self.add_parts(1)?;
        let scope = self.from(&mut select.from)?;
        self.within(&scope, |binder| binder.clauses(select, order, &scope))
            .map_err(|error| error.or_at(span))
    }

    fn clauses(
        &mut self,
        select: &mut Select,
        order: &mut [OrderByExpr],
        scope: &Scope,
    ) -> Result<Vec<Output>> {
        let mut unused_windows = named_windows::spell_out(select, order)?;
        self.expression(&mut unused_windows, Clause::Other)?;
        // They compute nothing, but an aggregate in one still groups the query, as `GROUP BY ()` does.
        if drop_empty_keys(&mut select.group_by) || has_aggregate(&unused_windows) {
            (select.having).get_or_insert_with(|| Expr::value(Value::Boolean(true)));
        }
        let (mut outputs, mut values) = (Vec::new(), Vec::new());
        for item in mem::take(&mut select.projection) {
            for column in self.select_item(item, scope)? {
                let column = Rc::unwrap_or_clone(column);
                outputs.push(Output {
                    unique: self.unique(&column.name),
                    name: column.name,
                    column_type: column.column_type,
                });
                values.push(column.value);
            }
            check_width(outputs.len())?;
        }
        refuse_windows(&mut select.having, "HAVING")?;
        let lifted = self.lifted().len();
        self.expression(&mut select.selection, Clause::Filter)?;
        refuse_aggregates(&select.selection, "WHERE")?;
        self.refuse_lifted(lifted, "WHERE")?;
        self.expression(&mut select.having, Clause::Filter)?;
        // DataFusion does not take `HAVING` alone to make one group.
        if let Some(condition) = &mut select.having
            && !has_aggregate(condition)
            && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        {
            *condition = rewrite::expression("($1) AND count(*) >= 0", &[condition]);
        }
        let lifted = self.lifted().len();
        self.group_by(&mut select.group_by, scope, &outputs, &values)?;
        self.refuse_lifted(lifted, "GROUP BY")?;
        if let Some(Distinct::On(keys)) = &mut select.distinct {
            for key in keys {
                if let Some(position) = self.sort_key(key, "DISTINCT ON", &outputs, &values)? {
                    *key = rewrite::number(position + 1);
                }
            }
        }
        self.order_by(order, &outputs, &values)?;
        self.complete_groups(select, order, &values, scope)?;
        let is_unselected = |key: &&OrderByExpr| matches!(&key.expr, Expr::Identifier(_));
        if let (Some(Distinct::Distinct), Some(key)) =
            (&select.distinct, order.iter().find(is_unselected))
        {
            let message = "for SELECT DISTINCT, ORDER BY expressions must appear in select list";
            return Err(Error::invalid(message).at(key.span()));
        }

        let item = |(expr, output): (Expr, &Output)| SelectItem::ExprWithAlias {
            expr,
            alias: output.unique.clone(),
        };
        select.projection = values.into_iter().zip(&outputs).map(item).collect();
        // DataFusion would not keep the columns that such a key reads.
        let (is_distinct, unnests) = (
            select.distinct == Some(Distinct::Distinct),
            makes_rows(&select.projection),
        );
        let must_select = |key: &Expr| {
            has_subquery(key)
                || !is_distinct && selected_position(key).is_none() && (unnests || makes_rows(key))
        };
        for OrderByExpr { expr: key, .. } in order.iter_mut().filter(|key| must_select(&key.expr)) {
            if is_distinct {
                let message =
                    "for SELECT DISTINCT, ORDER BY must name a subquery by its alias or position";
                return Err(Error::invalid(message).at(key.span()));
            }
            let expr = mem::replace(key, rewrite::number(select.projection.len() + 1));
            let alias = self.unique("key");
            select
                .projection
                .push(SelectItem::ExprWithAlias { expr, alias });
        }
        self.split_levels(select, order, scope)?;
        Ok(outputs)
    }

    pub(super) fn select_item(
        &mut self,
        item: SelectItem,
        scope: &Scope,
    ) -> Result<Vec<Rc<ScopeColumn>>> {
        let (name, mut value) = match item {
            SelectItem::UnnamedExpr(expr) => (names::column_name(&expr), expr),
            SelectItem::ExprWithAlias { expr, alias } => (names::alias(&alias)?, expr),
            SelectItem::Wildcard(options) if scope.columns.is_empty() => {
                let message = "SELECT * needs a table with columns";
                return Err(Error::invalid(message).at(options.wildcard_token.0.span));
            }
            SelectItem::Wildcard(_) => return Ok(scope.columns.clone()),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                return Ok(find_table(&self.scopes, &names::parts(&name)?)?
                    .columns
                    .clone());
            }
            other => return Err(Error::unsupported(other)),
        };
        let column = names::path_of(&value).and_then(|path| find_column(&self.scopes, path).ok());
        let column_type = column.and_then(|own| own.column_type);
        self.expression(&mut value, Clause::Other)?;
        let column_type = column_type.or_else(|| json_type(&value, &self.scopes));
        Ok(vec![Rc::new(ScopeColumn {
            name,
            value,
            column_type,
        })])
    }

    fn group_by(
        &mut self,
        group_by: &mut GroupByExpr,
        scope: &Scope,
        outputs: &[Output],
        values: &[Expr],
    ) -> Result<()> {
        let GroupByExpr::Expressions(keys, _) = group_by else {
            return Err(Error::unsupported("GROUP BY ALL"));
        };
        *keys = (mem::take(keys).into_iter())
            .flat_map(|key| match key {
                Expr::Tuple(keys) => keys,
                key => vec![key],
            })
            .collect();
        refuse_aggregates(&*keys, "GROUP BY")?;
        for key in keys {
            let expanded_at = matches!(key, Expr::Rollup(_) | Expr::Cube(_)).then(|| key.span());
            let sets = match key {
                Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => sets,
                Expr::Tuple(_) => return Err(Error::unsupported("a row inside a row in GROUP BY")),
                _ => {
                    if let Some(position) = self.group_key(key, scope, outputs, values)? {
                        *key = rewrite::number(position + 1);
                    }
                    continue;
                }
            };
            for key in sets.iter_mut().flatten() {
                if let Some(position) = self.group_key(key, scope, outputs, values)? {
                    *key = values[position].clone();
                }
            }
            // DataFusion drops the repeat, and with it some of the sets.
            if let Some(span) = expanded_at
                && (1..sets.len()).any(|at| sets[..at].contains(&sets[at]))
            {
                return Err(
                    Error::unsupported("a key that is repeated in ROLLUP or CUBE").at(span),
                );
            }
        }
        Ok(())
    }

    /// Adds the columns that follow from a primary key to the keys. All is bound already.
    fn complete_groups(
        &self,
        select: &mut Select,
        order: &[OrderByExpr],
        values: &[Expr],
        scope: &Scope,
    ) -> Result<()> {
        let GroupByExpr::Expressions(keys, _) = &mut select.group_by else {
            return Ok(());
        };
        let sorted = order.iter().map(|key| &key.expr);
        let lifted = self.lifted().iter().map(|own| &own.value);
        let readers: Vec<_> = values
            .iter()
            .chain(&select.having)
            .chain(sorted)
            .chain(lifted)
            .collect();
        if keys.is_empty() && !readers.iter().any(|own| has_aggregate(*own)) {
            return Ok(());
        }
        let selected = |key: &Expr| values.get(selected_position(key)?);
        let spelled: Vec<_> = keys
            .iter()
            .map(|key| selected(key).unwrap_or(key))
            .collect();
        let dependent = self.dependent_columns(&spelled, &readers, scope)?;
        keys.extend(dependent);
        Ok(())
    }

    /// Like [`Self::sort_key`], but a name means an input column before it means an output.
    fn group_key(
        &mut self,
        key: &mut Expr,
        scope: &Scope,
        outputs: &[Output],
        values: &[Expr],
    ) -> Result<Option<usize>> {
        let is_input =
            |name| (Match::IN_ORDER.into_iter()).any(|rule| scope.has_column(name, rule));
        match unparenthesized(key) {
            Expr::Identifier(name) if is_input(name) => self.computed_key(key, values),
            _ => self.sort_key(key, "GROUP BY", outputs, values),
        }
    }

    pub(super) fn order_by(
        &mut self,
        order: &mut [OrderByExpr],
        outputs: &[Output],
        values: &[Expr],
    ) -> Result<()> {
        for OrderByExpr { expr: key, .. } in order {
            if let Some(position) = self.sort_key(key, "ORDER BY", outputs, values)? {
                *key = rewrite::number(position + 1);
            }
        }
        Ok(())
    }

    /// Binds a key, and gives the position in the select list that it stands for, if any.
    fn sort_key(
        &mut self,
        key: &mut Expr,
        clause: &str,
        outputs: &[Output],
        values: &[Expr],
    ) -> Result<Option<usize>> {
        match unparenthesized(key) {
            Expr::Value(literal) if !matches!(literal.value, Value::Placeholder(_)) => {
                let position = match &literal.value {
                    Value::Number(digits, _) => digits.parse().ok(),
                    _ => None,
                };
                return match position.filter(|position| (1..=outputs.len()).contains(position)) {
                    Some(position) => Ok(Some(position - 1)),
                    None => {
                        let message =
                            format!("{clause} {literal} is not a position in the select list");
                        Err(Error::invalid(message).at(literal.span))
                    }
                };
            }
            Expr::Identifier(name) => {
                for rule in Match::IN_ORDER {
                    let mut named =
                        (0..outputs.len()).filter(|&i| rule.holds(name, &outputs[i].name));
                    if let Some(first) = named.next() {
                        if named.any(|other| values[other] != values[first]) {
                            let message = format!("{clause} \"{}\" is ambiguous", fold(name));
                            return Err(Error::invalid(message).at(name.span));
                        }
                        return Ok(Some(first));
                    }
                    if self
                        .scopes
                        .last()
                        .is_some_and(|scope| scope.has_column(name, rule))
                    {
                        break;
                    }
                }
            }
            _ => {}
        }
        self.computed_key(key, values)
    }

    fn computed_key(&mut self, key: &mut Expr, values: &[Expr]) -> Result<Option<usize>> {
        self.expression(key, Clause::Other)?;
        let key = unparenthesized(key);
        Ok(values
            .iter()
            .position(|value| unparenthesized(value) == key))
    }
}

/// Whether there was any.
fn drop_empty_keys(group_by: &mut GroupByExpr) -> bool {
    let GroupByExpr::Expressions(keys, _) = group_by else {
        return false;
    };
    let is_empty = |key: &mut Expr| matches!(key, Expr::Tuple(parts) if parts.is_empty());
    keys.extract_if(.., is_empty).count() > 0
}

/// The place in the select list, from 0, that a bound key stands for.
pub(super) fn selected_position(key: &Expr) -> Option<usize> {
    match key {
        Expr::Value(literal) if let Value::Number(position, _) = &literal.value => {
            position.parse::<usize>().ok()?.checked_sub(1)
        }
        _ => None,
    }
}

pub(super) fn has_subquery(node: &impl Visit) -> bool {
    let found = visit_expressions(node, |part| match part {
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

pub(super) fn check_width(columns: usize) -> Result<()> {
    if columns > COLUMNS_MAX {
        return Err(Error::TooLarge(format!(
            "a select list has more than {COLUMNS_MAX} columns"
        )));
    }
    Ok(())
}

pub(super) fn unparenthesized(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
