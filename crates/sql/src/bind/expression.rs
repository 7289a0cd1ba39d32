//! Names and subqueries inside expressions.

use std::ops::ControlFlow;
use std::{mem, slice};

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    GroupByExpr, Ident, Query, SelectItem, SetExpr, Spanned, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use sluicedb_rows::ColumnType;

use super::aggregates::{has_aggregate, hide_distinct_order, is_rank, restore_distinct_order};
use super::json::{mark_jsonb, quantified_json, with_type};
use super::row_functions::RowFunction;
use super::scope::{Scope, find_column};
use super::table_functions::plain_arguments;
use super::{Binder, Output, Purpose, names, ordered_set, refuse_any, rewrite, rows, synonyms};
use crate::limits::SUBQUERY_DEPTH_MAX;
use crate::{Error, Result, session_bounds};

/// Where an expression stands, which decides what becomes of its subqueries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clause {
    /// `WHERE` or `HAVING`.
    Filter,
    Other,
}

impl Binder<'_> {
    /// Binds every expression in `node`.
    pub(super) fn expression(&mut self, node: &mut impl VisitMut, clause: Clause) -> Result<()> {
        let mut visitor = Visitor {
            binder: self,
            clause,
            open_queries: 0,
            open: Vec::new(),
            quantified: Vec::new(),
        };
        node.visit(&mut visitor).break_value().map_or(Ok(()), Err)
    }

    /// What stands in for a scalar subquery, unless it always has one row. DataFusion takes one
    /// that has none to be as nullable as its column.
    pub(super) fn only_row(&mut self, query: &Query, column: &Ident) -> Option<Expr> {
        let is_total = query.body.as_select().is_some_and(|select| {
            matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
                && select.having.is_none()
                && has_aggregate(&select.projection)
        });
        let has_one_row = is_total && query.limit_clause.is_none() && query.fetch.is_none();
        (!has_one_row).then(|| rewrite::only_row(query, column, &self.unique("subquery")))
    }

    pub(super) fn single_column(&mut self, query: &mut Query) -> Result<Output> {
        match <[Output; 1]>::try_from(self.subquery(query)?) {
            Ok([column]) => Ok(column),
            Err(_) => Err(Error::invalid("the subquery must give one column").at(query.span())),
        }
    }

    /// Binds a query that can read the columns around it.
    pub(super) fn subquery(&mut self, query: &mut Query) -> Result<Vec<Output>> {
        if self.scopes.len() > SUBQUERY_DEPTH_MAX {
            return Err(Error::TooLarge(format!(
                "subqueries can be nested at most {SUBQUERY_DEPTH_MAX} levels deep, other than in FROM"
            )));
        }
        self.query(query)
    }
}

/// The parser takes the keyword `DEFAULT` for a name.
pub(super) fn is_default(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(name)
        if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("default"))
}

/// It keeps the place of the name, for errors to point at.
fn column_value(scopes: &[Scope], path: &[Ident]) -> Result<Expr> {
    let mut value = find_column(scopes, path)?.value.clone();
    if let Expr::Identifier(unique) = &mut value {
        unique.span = Span::union_iter(path.iter().map(|part| part.span));
    }
    Ok(value)
}

/// The parser reads `t.a[1]` as a field of `t`.
fn with_whole_root(expr: &mut Expr) -> Result<()> {
    let span = expr.span();
    let Expr::CompoundFieldAccess { root, access_chain } = expr else {
        return Ok(());
    };
    while let Some(AccessExpr::Dot(Expr::Identifier(name))) = access_chain.first() {
        **root = Expr::CompoundIdentifier(match &**root {
            Expr::Identifier(first) => vec![first.clone(), name.clone()],
            Expr::CompoundIdentifier(path) => [path, slice::from_ref(name)].concat(),
            _ => break,
        });
        access_chain.remove(0);
    }
    let has_field = (access_chain.iter()).any(|own| matches!(own, AccessExpr::Dot(_)));
    refuse_any([(has_field, "a field access")], span)
}

struct Visitor<'a, 'b> {
    binder: &'a mut Binder<'b>,
    clause: Clause,
    /// A subquery is bound as a whole, so the walk must ignore what is in it.
    open_queries: usize,
    /// For each expression around the current one, whether NULL and false are alike to it.
    open: Vec<bool>,
    /// The subqueries after an `ANY` or `ALL` that is still open. They look like scalar ones.
    quantified: Vec<*const Expr>,
}

impl VisitorMut for Visitor<'_, '_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.open_queries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.open_queries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.open_queries > 0 {
            return ControlFlow::Continue(());
        }
        let is_connective = matches!(
            expr,
            Expr::Nested(_)
                | Expr::BinaryOp {
                    op: BinaryOperator::And | BinaryOperator::Or,
                    ..
                }
        );
        self.open.push(is_connective && self.only_truth_matters());
        self.check(expr)
            .map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.open_queries > 0 {
            return ControlFlow::Continue(());
        }
        self.open.pop();
        self.resolve(expr)
            .map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Visitor<'_, '_> {
    fn only_truth_matters(&self) -> bool {
        (self.open.last().copied()).unwrap_or(self.clause == Clause::Filter)
    }

    /// Refuses what can't be done, and gives `= ANY` and `<> ALL` their other spelling.
    fn check(&mut self, expr: &mut Expr) -> Result<()> {
        if let Expr::Collate {
            expr: text,
            collation,
        } = expr
        {
            *expr = synonyms::collated(text, collation)?;
        }
        if let Expr::Function(call) = expr {
            synonyms::drop_schema(call);
            synonyms::count_row_as_key(call);
            hide_distinct_order(call);
            if let Some(spelled) = ordered_set::over_array(call)?.or(synonyms::spelled_out(call)?) {
                *expr = spelled;
            }
        }
        let (left, op, right, any) = match &*expr {
            Expr::Function(function) => return self.check_call(function),
            Expr::CompoundFieldAccess { .. } => return with_whole_root(expr),
            Expr::JsonAccess { .. } => {
                return Err(Error::unsupported("a field access").at(expr.span()));
            }
            Expr::Value(literal) if let Value::Placeholder(name) = &literal.value => {
                let feature = format_args!("the parameter {name}");
                self.binder.only_one_off(feature, literal.span)?;
                return self
                    .binder
                    .parameters
                    .note_use(name, literal.span)
                    .map(drop);
            }
            _ if is_default(expr) => {
                let message = "DEFAULT is not allowed in this context";
                return Err(Error::invalid(message).at(expr.span()));
            }
            Expr::AnyOp {
                left,
                compare_op,
                right,
                ..
            } => (left, compare_op, right, true),
            Expr::AllOp {
                left,
                compare_op,
                right,
            } => (left, compare_op, right, false),
            _ => return Ok(()),
        };
        let Expr::Subquery(subquery) = &**right else {
            return Ok(());
        };
        match (op, any) {
            (BinaryOperator::Eq, true) | (BinaryOperator::NotEq, false) => {
                *expr = Expr::InSubquery {
                    expr: left.clone(),
                    subquery: subquery.clone(),
                    negated: !any,
                };
            }
            _ => self.quantified.push(&raw const **right),
        }
        Ok(())
    }

    fn check_call(&mut self, function: &Function) -> Result<()> {
        let path = names::parts(&function.name)?;
        let (name, span) = (names::dotted(&path), path[0].span);
        if session_bounds::function(&name).is_some() {
            return Err(Error::invalid(format!("function {name} does not exist")).at(span));
        }
        let arguments = match &function.args {
            FunctionArguments::None => return Ok(()),
            FunctionArguments::List(list) => &list.args,
            FunctionArguments::Subquery(_) if name == "array" => return Ok(()),
            FunctionArguments::Subquery(_) => {
                return Err(Error::unsupported(format_args!("{name}(subquery)")).at(span));
            }
        };
        for argument in arguments {
            let whole_row = matches!(
                argument,
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_))
            );
            refuse_any(
                [
                    (whole_row, "a whole row as an argument"),
                    (
                        !matches!(argument, FunctionArg::Unnamed(_)),
                        "a named argument",
                    ),
                ],
                span,
            )?;
        }
        Ok(())
    }

    fn resolve(&mut self, expr: &mut Expr) -> Result<()> {
        let is_quantified = self
            .quantified
            .pop_if(|own| std::ptr::eq(*own, expr))
            .is_some();
        let scopes = &self.binder.scopes;
        mark_jsonb(expr, scopes)?;
        match expr {
            Expr::Identifier(name) => *expr = column_value(scopes, slice::from_ref(name))?,
            Expr::CompoundIdentifier(path) => *expr = column_value(scopes, path)?,
            Expr::Function(call) if is_rank(call) => *expr = rewrite::as_bigint(expr),
            Expr::Function(Function {
                name,
                args: FunctionArguments::Subquery(query),
                ..
            }) => *expr = self.binder.array_subquery(query, name.span())?,
            Expr::Function(call) => match self.stand_in(call)? {
                Some(other) => *expr = other,
                None => {
                    restore_distinct_order(call);
                    self.binder.lift_if_outer(expr);
                }
            },
            Expr::Subquery(query) => {
                let column = self.binder.single_column(query)?;
                if is_quantified && column.column_type == Some(ColumnType::Jsonb) {
                    return Err(quantified_json().at(query.span()));
                }
                if !is_quantified {
                    let checked = self.binder.only_row(query, &column.unique);
                    let value =
                        checked.unwrap_or_else(|| mem::replace(expr, Expr::value(Value::Null)));
                    *expr = with_type(value, column.column_type);
                }
            }
            Expr::Exists { subquery, .. } => {
                if let SetExpr::Select(select) = &mut *subquery.body
                    && select.projection.is_empty()
                {
                    let one = SelectItem::UnnamedExpr(rewrite::number(1));
                    select.projection.push(one);
                }
                self.binder.subquery(subquery)?;
            }
            Expr::InSubquery {
                expr: operand,
                subquery,
                negated,
            } => {
                if let Some(spelled) = self.membership(operand, subquery, *negated)? {
                    *expr = spelled;
                }
            }
            _ => {
                if let Some(spelled) = rows::spelled_out(expr)? {
                    *expr = spelled;
                }
            }
        }
        Ok(())
    }

    /// What takes the place of a call, if anything does.
    fn stand_in(&mut self, call: &Function) -> Result<Option<Expr>> {
        let path = names::parts(&call.name)?;
        let (name, span) = (names::dotted(&path), path[0].span);
        let arguments = match &call.args {
            FunctionArguments::List(list) => &list.args[..],
            _ => &[],
        };
        if let Some(function) = RowFunction::named(&name)
            && synonyms::is_plain(call)
        {
            return match &function.arrays(&plain_arguments(arguments, span)?, span)?[..] {
                [values] => {
                    let value = rewrite::expression("unnest($1)", &[values]);
                    Ok(Some(with_type(value, function.columns[0].column_type)))
                }
                _ => Err(Error::unsupported(format_args!("{name}() outside FROM")).at(span)),
            };
        }
        if name == "age"
            && let [start] = &plain_arguments(arguments, span)?[..]
        {
            self.note_clock(span);
            let template = "age(CAST(now() AS DATE), $1)";
            return Ok(Some(rewrite::expression_at(span, template, &[start])));
        }
        // A view has only `now()`, which is a column of the clock to it.
        let template = match name.as_str() {
            _ if self.binder.purpose == Purpose::OneOff || !arguments.is_empty() => {
                return Ok(None);
            }
            "now" | "current_timestamp" => "now()",
            "localtimestamp" => "CAST(now() AS TIMESTAMP)",
            "current_date" => "CAST(now() AS DATE)",
            _ => return Ok(None),
        };
        self.note_clock(span);
        Ok(Some(rewrite::expression(template, &[])))
    }

    fn note_clock(&mut self, span: Span) {
        if self.binder.open_views == 0 {
            self.binder.clock.get_or_insert(span);
        }
    }

    /// Binds the subquery, and gives what stands for the test, unless that is as it was written.
    fn membership(
        &mut self,
        operand: &mut Expr,
        subquery: &mut Query,
        negated: bool,
    ) -> Result<Option<Expr>> {
        let (parts, null_is_false) = (self.binder.parts, !negated && self.only_truth_matters());
        let Expr::Tuple(row) = operand else {
            let column = self.binder.single_column(subquery)?;
            *operand = with_type(
                mem::replace(operand, Expr::value(Value::Null)),
                column.column_type,
            );
            if null_is_false {
                return Ok(None);
            }
            self.binder.add_parts(2 * (self.binder.parts - parts))?;
            let (values, alias) = ((&*subquery, &column.unique), self.binder.unique("subquery"));
            return Ok(Some(rewrite::membership(operand, values, negated, &alias)));
        };
        (row.iter_mut()).try_for_each(|value| self.binder.lift_calls(value))?;
        let outputs = self.binder.subquery(subquery)?;
        self.binder.add_parts(self.binder.parts - parts)?;
        let columns: Vec<_> = (outputs.into_iter())
            .map(|output| with_type(Expr::Identifier(output.unique), output.column_type))
            .collect();
        let (test, alias) = (rows::equal(row, &columns)?, self.binder.unique("subquery"));
        let any = rewrite::for_any_row(&test, subquery, null_is_false, &alias);
        Ok(Some(match negated {
            true => rewrite::expression("NOT ($1)", &[&any]),
            false => any,
        }))
    }
}
