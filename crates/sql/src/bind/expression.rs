//! Names and subqueries inside expressions.

use std::ops::ControlFlow;
use std::slice;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr,
    Ident, Query, Spanned, Value, VisitMut, VisitorMut, visit_expressions,
};

use super::aggregates::{has_aggregate, is_rank, refuse_outer_aggregate};
use super::scope::find_column;
use super::{Binder, Output, Purpose, names, refuse_any, rewrite};
use crate::limits::MAX_VIEW_SUBQUERY_DEPTH;
use crate::{Error, Result};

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

    /// To be taken before a subquery is bound.
    pub(super) fn mark(&self) -> Mark {
        Mark {
            names_made: self.names_made,
            parts: self.parts,
        }
    }

    /// What stands in for a scalar subquery, if it is correlated and may have several rows.
    /// DataFusion takes only those that are aggregated.
    pub(super) fn only_row(
        &mut self,
        query: &Query,
        column: &Ident,
        start: Mark,
    ) -> Result<Option<Expr>> {
        let outer_column = visit_expressions(query, |expr| match expr {
            Expr::Identifier(name) if names::mark_of(name) <= Some(start.names_made) => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        });
        let is_aggregated = (query.body.as_select())
            .is_some_and(|select| select.having.is_some() || has_aggregate(&select.projection));
        if self.purpose == Purpose::View {
            let is_grouped = (query.body.as_select()).is_some_and(|select| {
                !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
            });
            let total = (!is_aggregated || is_grouped).then(|| self.unique("subquery"));
            return Ok(total.map(|alias| rewrite::only_row_at_once(query, column, &alias)));
        }
        if outer_column.is_continue() || is_aggregated {
            return Ok(None);
        }
        self.add_parts(self.parts - start.parts)?;
        Ok(Some(rewrite::only_row(
            query,
            column,
            &self.unique("subquery"),
        )))
    }
}

/// How far the binder had come.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    names_made: usize,
    parts: usize,
}

impl Mark {
    /// The same, for a copy of the subquery whose parts count from `parts` on.
    pub(super) fn at_parts(self, parts: usize) -> Self {
        Self { parts, ..self }
    }
}

/// The parser takes the keyword `DEFAULT` for a name.
pub(super) fn is_default(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(name)
        if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("default"))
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
        let (left, op, right, any) = match &*expr {
            Expr::Function(function) => return self.check_call(function),
            Expr::CompoundFieldAccess { .. } | Expr::JsonAccess { .. } => {
                return Err(Error::unsupported("a subscript or field access").at(expr.span()));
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
        let feature = format!("{op} {} with a subquery", if any { "ANY" } else { "ALL" });
        match (op, any) {
            (BinaryOperator::Eq, true) | (BinaryOperator::NotEq, false) => {
                *expr = Expr::InSubquery {
                    expr: left.clone(),
                    subquery: subquery.clone(),
                    negated: !any,
                };
            }
            _ if self.clause == Clause::Filter || self.binder.purpose == Purpose::View => {
                self.quantified.push(&raw const **right)
            }
            _ => {
                let feature = format!("{feature} outside WHERE and HAVING");
                return Err(Error::unsupported(feature).at(expr.span()));
            }
        }
        Ok(())
    }

    fn check_call(&mut self, function: &Function) -> Result<()> {
        let path = names::parts(&function.name)?;
        let (name, span) = (names::dotted(&path), path[0].span);
        if name.eq_ignore_ascii_case("grouping") {
            self.binder.only_one_off("grouping()", span)?;
        }
        if function.over.is_some() && !is_rank(function) {
            let feature = format_args!("the window function {name}() OVER");
            self.binder.only_one_off(feature, span)?;
        }
        let arguments = match &function.args {
            FunctionArguments::None => return Ok(()),
            FunctionArguments::List(list) => &list.args,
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
        match expr {
            Expr::Identifier(name) => {
                *expr = find_column(scopes, slice::from_ref(name))?.value.clone();
            }
            Expr::CompoundIdentifier(path) => *expr = find_column(scopes, path)?.value.clone(),
            Expr::Function(call) if is_rank(call) => *expr = rewrite::as_bigint(expr),
            Expr::Function(_) => refuse_outer_aggregate(expr, scopes)?,
            Expr::Subquery(query) => {
                let start = self.binder.mark();
                let column = self.single_column(query)?;
                if !is_quantified
                    && let Some(checked) = self.binder.only_row(query, &column.unique, start)?
                {
                    *expr = checked;
                }
            }
            Expr::Exists { subquery, negated } => {
                self.subquery(subquery)?;
                if self.clause != Clause::Filter && self.binder.purpose == Purpose::OneOff {
                    *expr = rewrite::exists(subquery, *negated, self.binder.unique("subquery"));
                }
            }
            Expr::InSubquery {
                expr: operand,
                subquery,
                negated,
            } => {
                let row = matches!(**operand, Expr::Tuple(_));
                refuse_any([(row, "IN with a row and a subquery")], operand.span())?;
                let parts = self.binder.parts;
                let column = self.single_column(subquery)?;
                let alias = self.binder.unique("subquery");
                let test = rewrite::Membership {
                    operand,
                    subquery,
                    column: &column.unique,
                    negated: *negated,
                    in_filter: self.clause == Clause::Filter
                        || self.binder.purpose == Purpose::View,
                };
                *expr = if *negated || !self.only_truth_matters() {
                    self.binder.add_parts(2 * (self.binder.parts - parts))?;
                    test.with_nulls(&alias)
                } else {
                    test.without_nulls(&alias)
                };
            }
            _ => {}
        }
        Ok(())
    }

    fn subquery(&mut self, query: &mut Query) -> Result<Vec<Output>> {
        if self.binder.purpose == Purpose::View
            && self.binder.scopes.len() > MAX_VIEW_SUBQUERY_DEPTH
        {
            return Err(Error::TooLarge(format!(
                "a view's subqueries can be nested at most {MAX_VIEW_SUBQUERY_DEPTH} levels deep"
            )));
        }
        self.binder.query(query)
    }

    fn single_column(&mut self, query: &mut Query) -> Result<Output> {
        match <[Output; 1]>::try_from(self.subquery(query)?) {
            Ok([column]) => Ok(column),
            Err(_) => Err(Error::invalid("the subquery must give one column").at(query.span())),
        }
    }
}
