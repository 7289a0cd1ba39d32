//! `WITH`, set operations, `VALUES` and `LIMIT`.

use std::mem;

use datafusion::sql::sqlparser::ast::{
    Cte, Expr, LimitClause, OrderByExpr, OrderByKind, Query, SetExpr, SetOperator, SetQuantifier,
    Spanned, Values, With,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::aggregates::refuse_aggregates;
use super::expression::Clause;
use super::from::column_aliases;
use super::parentheses::merge_clauses;
use super::scope::Scope;
use super::{Binder, Output, WithQuery, json, names, refuse_any, rewrite};
use crate::{Error, Result};

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &mut Query) -> Result<Vec<Output>> {
        merge_clauses(query);
        refuse_any(
            [
                (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
                (query.for_clause.is_some(), "FOR XML or FOR JSON"),
            ],
            start_of_body(&query.body),
        )?;
        let outer_with_queries = self.with_queries.len();
        if let Some(with) = &mut query.with {
            self.with(with)?;
        }
        let ties = self.take_ties(query)?;
        let computed_counts = self.limit(query)?;

        let order: &mut [OrderByExpr] = match query.order_by.as_mut().map(|order| &mut order.kind) {
            None => &mut [],
            Some(OrderByKind::Expressions(keys)) => keys,
            Some(OrderByKind::All(_)) => return Err(Error::unsupported("ORDER BY ALL")),
        };
        let outputs = match &mut *query.body {
            SetExpr::Select(select) => self.select(select, order)?,
            body => {
                let outputs = self.set_expression(body)?;
                let scope = Scope::of(&outputs);
                let values: Vec<_> = scope.columns.iter().map(|c| c.value.clone()).collect();
                self.within(&scope, |binder| binder.order_by(order, &outputs, &values))?;
                outputs
            }
        };
        self.with_queries.truncate(outer_with_queries);
        let width = query.body.as_select().map(|select| select.projection.len());
        if let Some(count) = ties {
            *query = self.with_ties(query, &outputs, &count)?;
        } else if width > Some(outputs.len()) {
            let (columns, alias) = (rewrite::column_list(&outputs), self.unique("sorted"));
            *query = rewrite::query(
                &format!("SELECT {columns} FROM first AS {alias}"),
                &[],
                &[query],
            );
        }
        if let Some(counts) = computed_counts {
            self.add_parts(2)?;
            *query = rewrite::limited(
                query,
                &outputs,
                counts,
                [(); 3].map(|()| self.unique("place")),
            );
        }
        Ok(outputs)
    }

    /// Brings the queries into sight.
    pub(super) fn with(&mut self, with: &mut With) -> Result<()> {
        if with.recursive {
            self.only_one_off("WITH RECURSIVE", with.with_token.0.span)?;
            for definition in &with.cte_tables {
                let pending = self.unbound_query(names::alias(&definition.alias.name)?);
                self.with_queries.push(WithQuery {
                    is_pending: true,
                    ..pending
                });
            }
        }
        let outer_with_queries = self.with_queries.len();
        for definition in &mut with.cte_tables {
            let name = names::alias(&definition.alias.name)?;
            let siblings = &self.with_queries[outer_with_queries..];
            if siblings.iter().any(|sibling| sibling.name == name) {
                let message = format!("WITH query \"{name}\" is defined more than once");
                return Err(Error::invalid(message).at(definition.alias.name.span));
            }
            self.with_query(name, definition, with.recursive)?;
        }
        Ok(())
    }

    fn unbound_query(&mut self, name: String) -> WithQuery {
        WithQuery {
            unique: self.unique(&name),
            name,
            outputs: Vec::new(),
            parts: 0,
            uses: 0,
            is_recursive: false,
            is_pending: false,
        }
    }

    fn with_query(&mut self, name: String, definition: &mut Cte, recursive: bool) -> Result<()> {
        let (parts, mut bound) = (self.parts, self.unbound_query(name));
        let Cte { alias, query, .. } = definition;
        while is_bare(query)
            && let SetExpr::Query(inner) = &*query.body
        {
            *query = inner.clone();
        }
        let rename = |mut outputs: Vec<Output>| -> Result<_> {
            let new_names = column_aliases(alias, outputs.len())?;
            for (output, name) in outputs.iter_mut().zip(new_names) {
                output.name = name;
            }
            Ok(outputs)
        };
        let is_bare = is_bare(query);
        match &mut *query.body {
            SetExpr::SetOperation {
                op: SetOperator::Union,
                left,
                right,
                ..
            } if recursive => {
                let feature = "WITH, ORDER BY or LIMIT in a recursive query";
                refuse_any([(!is_bare, feature)], alias.name.span)?;
                bound.outputs = rename(self.set_expression(left)?)?;
                bound.is_recursive = true;
                self.with_queries.push(bound);
                let mut step = self.set_expression(right)?;
                bound = self.with_queries.pop().expect("pushed above");
                json::mark_side(right, &mut step, &bound.outputs);
                combine(SetOperator::Union, &mut bound.outputs, &step)?;
                bound.is_recursive = mem::take(&mut bound.uses) > 0;
            }
            _ => bound.outputs = rename(self.query(query)?)?,
        }
        bound.parts = self.parts - parts;
        self.parts = parts + 1;
        *alias = rewrite::table_alias(bound.unique.clone(), &[]);
        self.with_queries.push(bound);
        Ok(())
    }

    /// Binds `LIMIT` and `OFFSET`, and turns `FETCH` into `LIMIT`. If either reads rows, it takes both
    /// out of the query and returns them.
    fn limit(&mut self, query: &mut Query) -> Result<Option<[Option<Expr>; 2]>> {
        let (mut limit, mut offset) = match query.limit_clause.take() {
            None => (None, None),
            Some(LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            }) if limit_by.is_empty() => (limit, offset),
            Some(other) => {
                return Err(Error::unsupported(other.to_string().trim()).at(other.span()));
            }
        };
        if let Some(fetch) = query.fetch.take() {
            refuse_any(
                [
                    (fetch.percent, "FETCH PERCENT"),
                    (limit.is_some(), "FETCH together with LIMIT"),
                ],
                fetch.span(),
            )?;
            limit = Some(fetch.quantity.unwrap_or_else(|| rewrite::number(1)));
        }
        let skipped = offset.as_mut().map(|offset| &mut offset.value);
        let mut are_constant = true;
        for count in limit.iter_mut().chain(skipped) {
            refuse_aggregates(&*count, "LIMIT or OFFSET")?;
            self.expression(count, Clause::Other)?;
            are_constant &= rewrite::is_constant(count);
        }
        if !are_constant {
            return Ok(Some([limit, offset.map(|own| own.value)]));
        }
        if limit.is_some() || offset.is_some() {
            query.limit_clause = Some(LimitClause::LimitOffset {
                limit,
                offset,
                limit_by: Vec::new(),
            });
        }
        Ok(None)
    }

    fn set_expression(&mut self, body: &mut SetExpr) -> Result<Vec<Output>> {
        match body {
            SetExpr::Select(select) => self.select(select, &mut []),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => {
                let outputs = self.values(values)?;
                *body = rewrite::named_values(body.clone(), self.unique("values"), &outputs);
                Ok(outputs)
            }
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                let (op, all) = (*op, *set_quantifier == SetQuantifier::All);
                let second = start_of_body(right);
                let plain = matches!(
                    set_quantifier,
                    SetQuantifier::None | SetQuantifier::Distinct
                );
                refuse_any(
                    [
                        (op == SetOperator::Minus, "MINUS"),
                        (!all && !plain, "BY NAME"),
                    ],
                    second,
                )?;
                let mut outputs = self.set_expression(left)?;
                let parts = self.parts;
                let mut others = self.set_expression(right)?;
                json::mark_side(left, &mut outputs, &others);
                json::mark_side(right, &mut others, &outputs);
                combine(op, &mut outputs, &others).map_err(|error| error.at(second))?;
                // DataFusion would keep the types of the left side.
                if op != SetOperator::Union
                    && outputs.iter().any(|output| output.column_type.is_none())
                {
                    self.add_parts(self.parts - parts + 2)?;
                    let names = [(); 2].map(|()| self.unique("side"));
                    **left = rewrite::in_common_types(left, right, names);
                }
                if all && op != SetOperator::Union {
                    self.add_parts(4)?;
                    let names = [(); 5].map(|()| self.unique("copy"));
                    *body = rewrite::counting_copies(op, [left, right], [&outputs, &others], names);
                }
                Ok(outputs)
            }
            _ => Err(Error::unsupported("TABLE")),
        }
    }

    fn values(&mut self, values: &mut Values) -> Result<Vec<Output>> {
        self.add_parts(1)?;
        let width = values.rows.first().map_or(0, |row| row.content.len());
        for row in &mut values.rows {
            if row.content.len() != width {
                let message = "the rows of VALUES must all be the same length";
                return Err(Error::invalid(message).at(row.opening_token.0.span));
            }
            for value in &mut row.content {
                self.expression(value, Clause::Other)?;
            }
        }
        let output = |place: usize| {
            let column = values.rows.iter_mut().map(|row| &mut row.content[place]);
            Output {
                column_type: json::mark_column(column.collect(), &self.scopes),
                ..self.output(format!("column{}", place + 1))
            }
        };
        Ok((0..width).map(output).collect())
    }
}

fn is_bare(query: &Query) -> bool {
    query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none()
        && query.locks.is_empty()
}

/// Where a query starts, after any `WITH`.
pub(super) fn start_of_body(body: &SetExpr) -> Span {
    match body {
        SetExpr::Select(select) => select.select_token.0.span,
        SetExpr::Query(query) => start_of_body(&query.body),
        SetExpr::SetOperation { left, .. } => start_of_body(left),
        SetExpr::Values(values) => {
            (values.rows.first()).map_or(Span::empty(), |row| row.opening_token.0.span)
        }
        _ => Span::empty(),
    }
}

/// Makes `outputs` those of a set operation with `others`.
fn combine(op: SetOperator, outputs: &mut [Output], others: &[Output]) -> Result<()> {
    if outputs.len() != others.len() {
        return Err(Error::invalid(format!(
            "the two sides of {op} have {} and {} columns",
            outputs.len(),
            others.len()
        )));
    }
    for (output, other) in outputs.iter_mut().zip(others) {
        output.column_type = output
            .column_type
            .filter(|known| other.column_type == Some(*known));
    }
    Ok(())
}
