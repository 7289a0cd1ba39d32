//! Which columns a grouped query may read outside its aggregates.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, Query, Visit, Visitor, visit_expressions,
};
use sluicedb_expr::is_scalar_function;

use super::Binder;
use super::scope::Scope;
use super::select::unparenthesized;
use crate::syntax::fold;
use crate::{Error, Result};

/// One use of a table that has a primary key, by the unique names of its columns.
pub(super) struct Keyed {
    pub(super) key: Vec<Ident>,
    pub(super) columns: Vec<Ident>,
}

impl Binder<'_> {
    /// The columns that `readers` use and that must be added to the `keys` of a `GROUP BY`, because
    /// those hold their table's primary key. Any other that is not in a key is an error.
    pub(super) fn dependent_columns(
        &self,
        keys: &[&Expr],
        readers: &[&Expr],
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        let is_key = |name: &Ident| {
            (keys.iter())
                .any(|key| matches!(unparenthesized(key), Expr::Identifier(own) if own == name))
        };
        // It is NULL in the sets that lack it, whatever it depends on.
        let is_in_a_set = |column: &Expr| {
            keys.iter().any(|key| match key {
                Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
                    (sets.iter().flatten()).any(|own| unparenthesized(own) == column)
                }
                _ => false,
            })
        };
        let (mut dependent, mut loose) = (Vec::new(), Loose::default());
        for reader in readers {
            let ControlFlow::Continue(()) = reader.visit(&mut loose);
        }
        for name in loose.names {
            let column = Expr::Identifier(name.clone());
            if is_key(&name) || is_in_a_set(&column) || dependent.contains(&column) {
                continue;
            }
            let table = self.keyed.iter().find(|own| own.columns.contains(&name));
            if table.is_some_and(|own| own.key.iter().all(is_key)) && scope.is_read_by(&column) {
                dependent.push(column);
            } else if let Some(written) = scope.name_of(&column)
                && !keys.iter().any(|key| contains(key, &column))
            {
                return Err(Error::invalid(format!(
                    "column \"{written}\" must appear in the GROUP BY clause or be used in an aggregate function"
                ))
                .at(name.span));
            }
        }
        Ok(dependent)
    }
}

fn contains(whole: &Expr, part: &Expr) -> bool {
    let found = visit_expressions(whole, |own| match own == part {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// An unknown function may be meant as an aggregate, so the fault is its own and not its argument's.
fn may_aggregate(expr: &Expr) -> bool {
    let Expr::Function(call @ Function { over: None, .. }) = expr else {
        return false;
    };
    let name = call.name.0.last().and_then(|part| part.as_ident());
    name.map(fold)
        .is_some_and(|name| name != "unnest" && !is_scalar_function(&name))
}

/// Collects the names that are read outside the query's own aggregates.
#[derive(Default)]
struct Loose {
    names: Vec<Ident>,
    open_queries: usize,
    open_aggregates: usize,
}

impl Visitor for Loose {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.open_queries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Self::Break> {
        self.open_queries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        self.open_aggregates += usize::from(self.open_queries == 0 && may_aggregate(expr));
        if let (Expr::Identifier(name), 0) = (expr, self.open_aggregates) {
            self.names.push(name.clone());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        self.open_aggregates -= usize::from(self.open_queries == 0 && may_aggregate(expr));
        ControlFlow::Continue(())
    }
}
