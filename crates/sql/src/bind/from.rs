//! Tables and joins.

use std::rc::Rc;
use std::slice;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, Join, JoinConstraint, JoinOperator, Spanned, TableAlias,
    TableFactor, TableWithJoins, Value,
};

use datafusion::sql::sqlparser::tokenizer::Span;

use super::aggregates::refuse_aggregates;
use super::expression::Clause;
use super::names::{self, Match};
use super::query::start_of_body;
use super::scope::{Scope, ScopeColumn, find_column};
use super::table_functions::Call;
use super::{Binder, refuse_any, rewrite};
use crate::limits::JOINED_TABLES_MAX;
use crate::syntax::{balanced, fold};
use crate::{Error, Result};

/// Which side a column that `USING` merges takes its value from.
#[derive(Clone, Copy)]
enum Merged {
    Left,
    Right,
    Either,
}

impl Binder<'_> {
    pub(super) fn from(&mut self, from: &mut [TableWithJoins]) -> Result<Scope> {
        self.items_after(&Scope::default(), from)
    }

    /// `before` is what `LATERAL` sees besides these.
    fn items_after(&mut self, before: &Scope, from: &mut [TableWithJoins]) -> Result<Scope> {
        let tables: usize = from.iter().map(|item| 1 + item.joins.len()).sum();
        if tables > JOINED_TABLES_MAX {
            return Err(Error::TooLarge(format!(
                "a FROM clause joins more than {JOINED_TABLES_MAX} tables"
            )));
        }
        let mut scope = Scope::default();
        for item in from {
            let (before, start) = (before.followed_by(&scope), start_of(&item.relation));
            let mut joined = (self.table_factor(&mut item.relation, &before))
                .map_err(|error| error.or_at(start))?;
            for join in &mut item.joins {
                let start = start_of(&join.relation);
                joined = (self.join(joined, join, &before)).map_err(|error| error.or_at(start))?;
            }
            scope.append(joined).map_err(|error| error.or_at(start))?;
        }
        Ok(scope)
    }

    fn join(&mut self, left: Scope, join: &mut Join, before: &Scope) -> Result<Scope> {
        let right = self.table_factor(&mut join.relation, &before.followed_by(&left))?;
        let mut scope = left.clone();
        scope.append(right.clone())?;
        let (constraint, merged) = match &mut join.join_operator {
            JoinOperator::CrossJoin(JoinConstraint::None) => return Ok(scope),
            JoinOperator::Join(constraint)
            | JoinOperator::Inner(constraint)
            | JoinOperator::Left(constraint)
            | JoinOperator::LeftOuter(constraint) => (constraint, Merged::Left),
            JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => {
                (constraint, Merged::Right)
            }
            JoinOperator::FullOuter(constraint) => (constraint, Merged::Either),
            _ => {
                return Err(Error::unsupported(
                    "a join other than INNER, LEFT, RIGHT, FULL or CROSS",
                ));
            }
        };
        let shared = match constraint {
            JoinConstraint::On(condition) => {
                self.within(&scope, |binder| binder.expression(condition, Clause::Other))?;
                refuse_aggregates(&*condition, "JOIN conditions")?;
                return Ok(scope);
            }
            JoinConstraint::None => return Err(Error::invalid("JOIN needs ON or USING")),
            JoinConstraint::Using(columns) => {
                let single = |name| match &names::parts(name)?[..] {
                    [column] => Ok(column.clone()),
                    _ => Err(Error::invalid("USING takes column names without a table")),
                };
                columns.iter().map(single).collect::<Result<Vec<_>>>()?
            }
            JoinConstraint::Natural => left
                .columns
                .iter()
                .map(|column| Ident::with_quote('"', &column.name))
                .filter(|name| right.has_column(name, Match::Exact))
                .collect(),
        };
        *constraint =
            JoinConstraint::On(merge_columns(&mut scope, [left, right], &shared, merged)?);
        Ok(scope)
    }

    fn table_factor(&mut self, factor: &mut TableFactor, before: &Scope) -> Result<Scope> {
        self.add_parts(1)?;
        if let Some(call) = Call::of(factor)? {
            return self.table_function(factor, call, before);
        }
        match factor {
            TableFactor::Table {
                name,
                alias,
                with_hints,
                with_ordinality,
                sample,
                ..
            } => {
                let path = names::parts(name)?;
                refuse_any(
                    [
                        (sample.is_some(), "TABLESAMPLE"),
                        (*with_ordinality, "WITH ORDINALITY"),
                        (!with_hints.is_empty(), "a table hint"),
                    ],
                    path[0].span,
                )?;
                let written = alias.take();
                let (scope, view) = self.named_table(&path, name, alias)?;
                if let Some(view) = view {
                    *factor = TableFactor::Derived {
                        lateral: false,
                        subquery: Box::new(view),
                        alias: Some(rewrite::table_alias(self.unique("view"), &[])),
                        sample: None,
                    };
                }
                with_alias(scope, written)
            }
            TableFactor::Derived {
                lateral,
                subquery,
                alias,
                sample,
            } => {
                if sample.is_some() {
                    return Err(Error::unsupported("TABLESAMPLE").at(subquery.span()));
                }
                let outputs = match lateral {
                    true => self.within(before, |binder| binder.subquery(subquery))?,
                    false => self.query(subquery)?,
                };
                *lateral &= before.is_read_by(subquery);
                let name = alias
                    .as_ref()
                    .map_or("subquery".into(), |alias| fold(&alias.name));
                let written = alias.replace(rewrite::table_alias(self.unique(&name), &[]));
                with_alias(Scope::of(&outputs), written)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let scope = self.items_after(before, slice::from_mut(table_with_joins))?;
                with_alias(scope, alias.take())
            }
            TableFactor::Pivot { .. } => Err(Error::unsupported("PIVOT")),
            TableFactor::Unpivot { .. } => Err(Error::unsupported("UNPIVOT")),
            other => Err(Error::unsupported(format_args!("FROM {other}"))),
        }
    }
}

/// Unlike its span, this takes no walk through all of it.
fn start_of(factor: &TableFactor) -> Span {
    match factor {
        TableFactor::Table { name, .. } => name.span(),
        TableFactor::Derived { subquery, .. } => start_of_body(&subquery.body),
        TableFactor::NestedJoin {
            table_with_joins, ..
        } => start_of(&table_with_joins.relation),
        other => other.span(),
    }
}

pub(super) fn with_alias(mut scope: Scope, alias: Option<TableAlias>) -> Result<Scope> {
    let Some(alias) = alias else {
        return Ok(scope);
    };
    let new_names = column_aliases(&alias, scope.columns.len())?;
    for (column, name) in scope.columns.iter_mut().zip(new_names) {
        Rc::make_mut(column).name = name;
    }
    Ok(scope.named(None, names::alias(&alias.name)?))
}

/// The names that an alias gives to the first of `available` columns.
pub(super) fn column_aliases(alias: &TableAlias, available: usize) -> Result<Vec<String>> {
    let typed = alias
        .columns
        .iter()
        .any(|column| column.data_type.is_some());
    refuse_any([(typed, "a type in a column alias")], alias.name.span)?;
    if alias.columns.len() > available {
        let message = format!(
            "{} column names are given, but \"{}\" has only {available}",
            alias.columns.len(),
            fold(&alias.name)
        );
        return Err(Error::invalid(message).at(alias.name.span));
    }
    let columns = alias.columns.iter();
    columns.map(|column| names::alias(&column.name)).collect()
}

/// Puts each shared column first in `scope`, once, and returns the condition of the join.
fn merge_columns(
    scope: &mut Scope,
    sides: [Scope; 2],
    shared: &[Ident],
    merged: Merged,
) -> Result<Expr> {
    let mut equalities = Vec::new();
    for (position, name) in shared.iter().enumerate() {
        let find = |side| find_column(slice::from_ref(side), slice::from_ref(name));
        let (left, right) = (find(&sides[0])?, find(&sides[1])?);
        let before = scope.columns.len();
        (scope.columns).retain(|column| !Rc::ptr_eq(column, left) && !Rc::ptr_eq(column, right));
        if scope.columns.len() + 2 != before {
            let message = format!("column \"{}\" is given more than once in USING", fold(name));
            return Err(Error::invalid(message).at(name.span));
        }
        // The merged column has the common type of the two, which COALESCE gives it.
        let column_type = left
            .column_type
            .filter(|_| left.column_type == right.column_type);
        let value = match (merged, column_type) {
            (Merged::Left, Some(_)) => left.value.clone(),
            (Merged::Right, Some(_)) => right.value.clone(),
            _ => rewrite::coalesce(name.span, &left.value, &right.value),
        };
        let column = ScopeColumn {
            name: left.name.clone(),
            value,
            column_type,
        };
        scope.columns.insert(position, Rc::new(column));
        equalities.push(Expr::BinaryOp {
            left: Box::new(left.value.clone()),
            op: BinaryOperator::Eq,
            right: Box::new(right.value.clone()),
        });
    }
    Ok(if equalities.is_empty() {
        Expr::value(Value::Boolean(true))
    } else {
        balanced(equalities, &BinaryOperator::And)
    })
}
