//! Turns a statement that writes into queries: for the rows that it writes, and those it returns.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{
    self, Assignment, Delete, Expr, FromTable, Ident, Query, SelectItem, SetExpr, Spanned,
    TableAlias, TableFactor, TableWithJoins, Update, UpdateTableFromKind, visit_expressions,
};
use sluicedb_catalog::{ObjectKind, SYSTEM_NAMESPACE, Table};
use sluicedb_rows::ColumnType;

use super::aggregates::refuse_aggregates;
use super::assignments::Cell;
use super::expression::Clause;
use super::from::with_alias;
use super::insert::{BoundConflict, BoundRows};
use super::relations::find_relation;
use super::scope::Scope;
use super::select::check_width;
use super::table_functions::refuse_rows;
use super::{Binder, Bound, Purpose, names, refuse_any, rewrite};
use crate::parameters::Parameters;
use crate::{Error, Relation, Result, Write, table};

pub(crate) struct BoundWrite<'a> {
    pub(crate) table: Arc<Table>,
    pub(crate) action: BoundAction<'a>,
    pub(crate) returning: Option<BoundReturning>,
}

pub(crate) enum BoundAction<'a> {
    Insert(BoundRows<'a>, BoundConflict<'a>),
    Update(BoundRewrite<'a>),
    /// It has no cells.
    Delete(BoundRewrite<'a>),
}

/// Rows that exist, and what they become.
pub(crate) struct BoundRewrite<'a> {
    /// Its first column is the row key, and its last are those of other tables for `RETURNING`.
    pub(crate) query: Query,
    /// One for each column of the table.
    pub(crate) cells: Vec<Cell<'a>>,
    /// Whether the query may give a row several times.
    pub(crate) is_joined: bool,
}

pub(crate) struct BoundReturning {
    pub(crate) query: Query,
    pub(crate) column_names: Vec<String>,
    pub(crate) column_types: Vec<Option<ColumnType>>,
    /// The table that the query reads. Its types are known only once the statement is planned.
    pub(crate) input: Ident,
    /// The columns of that table: those of the table written to, then some of other tables.
    pub(crate) input_columns: Vec<Ident>,
}

pub(crate) fn bind_write<'a>(
    write: &'a Write,
    relations: &[Relation],
) -> Result<Bound<BoundWrite<'a>>> {
    let mut binder = Binder::new(relations, Purpose::OneOff);
    binder.parameters = Parameters::declared(&write.declared);
    let bound = binder.write(&write.ast)?;
    Ok(binder.finish(bound))
}

/// The relation that a statement writes to, and its definition. `verb` is for messages.
pub(super) fn find_target<'a>(
    relations: &'a [Relation],
    path: &[Ident],
    verb: &str,
) -> Result<(&'a Relation, Arc<Table>)> {
    let relation = find_relation(relations, path)?;
    let read_only = match &relation.table {
        Some(table) if table.object_kind() == ObjectKind::Rollup => "rollups",
        Some(table) => return Ok((relation, table.clone())),
        None if relation.namespace == SYSTEM_NAMESPACE => "system tables",
        None if relation.view.is_some() => "views",
        None => "materialized views and the tables of sources",
    };
    let message = format!(
        "cannot {verb} \"{}\": {read_only} are read-only",
        names::dotted(path)
    );
    Err(Error::invalid(message).at(path[0].span))
}

/// What `UPDATE` and `DELETE` have in common.
struct Clauses<'a> {
    verb: &'static str,
    target: &'a TableWithJoins,
    others: &'a [TableWithJoins],
    /// None for a `DELETE`.
    assignments: Option<&'a [Assignment]>,
    condition: Option<&'a Expr>,
    returning: Option<&'a [SelectItem]>,
}

impl Binder<'_> {
    fn write<'e>(&mut self, statement: &'e ast::Statement) -> Result<BoundWrite<'e>> {
        let not_a_write = || Error::unsupported("this statement");
        match statement {
            ast::Statement::Insert(insert) => self.insert(insert),
            ast::Statement::Update(update) => self.rewrite(update_clauses(update)?),
            ast::Statement::Delete(delete) => self.rewrite(delete_clauses(delete)?),
            ast::Statement::Query(query) => {
                let is_cut = query.limit_clause.is_some() || query.fetch.is_some();
                let features = [
                    (
                        query.order_by.is_some() || is_cut,
                        "ORDER BY or LIMIT on a write",
                    ),
                    (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
                ];
                refuse_any(
                    features,
                    query
                        .with
                        .as_ref()
                        .map_or_else(|| query.span(), |with| with.with_token.0.span),
                )?;
                if let Some(mut with) = query.with.clone() {
                    self.with(&mut with)?;
                    self.leading_with = Some(with);
                }
                match &*query.body {
                    SetExpr::Insert(inner) | SetExpr::Update(inner) | SetExpr::Delete(inner) => {
                        self.write(inner)
                    }
                    _ => Err(not_a_write()),
                }
            }
            _ => Err(not_a_write()),
        }
    }

    fn rewrite<'e>(&mut self, clauses: Clauses<'e>) -> Result<BoundWrite<'e>> {
        let (path, alias) = plain_table(clauses.target)?;
        let (relation, table) = find_target(self.relations, &path, clauses.verb)?;
        if relation.is_archive() {
            let message = format!(
                "cannot {} the archive \"{}\": insert a point again to correct it, or set a retention",
                clauses.verb,
                names::dotted(&path)
            );
            return Err(Error::invalid(message).at(path[0].span));
        }
        let (scope, old_row) = self.columns_of(relation);
        let mut scope = with_alias(scope, alias.cloned())?;
        let key = self.unique("row key");
        let names = old_row.iter().chain([&key]).cloned().collect();
        let scanned = self.register(&relation.name, table::Table::stored(relation, names));

        let mut from = clauses.others.to_vec();
        let others = self.from(&mut from)?;
        let other_columns = unique_names(&others);
        scope.append(others)?;
        from.insert(0, rewrite::table(scanned));

        self.within(&scope, |binder| {
            let condition = binder.condition(clauses.condition)?;
            let mut outputs = vec![Expr::Identifier(key)];
            let cells = match clauses.assignments {
                Some(set) => binder.assignments(&table, set, &old_row, &mut outputs)?,
                None => Vec::new(),
            };
            let returning = binder.returning(clauses.returning, &scope, old_row, other_columns)?;
            if let Some(returning) = &returning {
                let carried = &returning.input_columns[table.columns.len()..];
                outputs.extend(carried.iter().cloned().map(Expr::Identifier));
            }
            let rewrite = BoundRewrite {
                is_joined: from.len() > 1,
                query: binder.query_for(outputs, from, condition),
                cells,
            };
            let action = match clauses.assignments {
                Some(_) => BoundAction::Update(rewrite),
                None => BoundAction::Delete(rewrite),
            };
            Ok(BoundWrite {
                table,
                action,
                returning,
            })
        })
    }

    pub(super) fn condition(&mut self, condition: Option<&Expr>) -> Result<Option<Expr>> {
        let mut condition = condition.cloned();
        refuse_aggregates(&condition, "WHERE")?;
        self.expression(&mut condition, Clause::Filter)?;
        Ok(condition)
    }

    /// `scope` must be in sight. Its columns are `row` and `other_columns`.
    pub(super) fn returning(
        &mut self,
        items: Option<&[SelectItem]>,
        scope: &Scope,
        row: Vec<Ident>,
        mut other_columns: HashSet<Ident>,
    ) -> Result<Option<BoundReturning>> {
        let Some(items) = items else {
            return Ok(None);
        };
        let (mut column_names, mut column_types, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for item in items {
            refuse_aggregates(item, "RETURNING")?;
            refuse_rows(item, "RETURNING")?;
            for column in self.select_item(item.clone(), scope)? {
                column_names.push(column.name.clone());
                column_types.push(column.column_type);
                values.push(column.value.clone());
            }
            check_width(values.len())?;
        }
        let mut input_columns = row;
        each_name(&values, |name| {
            input_columns.extend(other_columns.take(name))
        });
        let input = self.unique("returning");
        Ok(Some(BoundReturning {
            query: self.query_for(values, vec![rewrite::table(input.clone())], None),
            column_names,
            column_types,
            input,
            input_columns,
        }))
    }

    /// A query made of parts that are bound already.
    pub(super) fn query_for(
        &mut self,
        values: Vec<Expr>,
        from: Vec<TableWithJoins>,
        condition: Option<Expr>,
    ) -> Query {
        let item = |expr| SelectItem::ExprWithAlias {
            expr,
            alias: self.unique("value"),
        };
        let mut query = rewrite::select(values.into_iter().map(item).collect(), from, condition);
        query.with.clone_from(&self.leading_with);
        query
    }
}

fn update_clauses(update: &Update) -> Result<Clauses<'_>> {
    let is_from_first = matches!(update.from, Some(UpdateTableFromKind::BeforeSet(_)));
    let features = [
        (update.or.is_some(), "UPDATE OR"),
        (update.output.is_some(), "OUTPUT"),
        (!update.order_by.is_empty(), "ORDER BY in UPDATE"),
        (update.limit.is_some(), "LIMIT in UPDATE"),
        (is_from_first, "FROM before SET"),
    ];
    refuse_any(features, update.update_token.0.span)?;
    Ok(Clauses {
        verb: "update",
        target: &update.table,
        others: match &update.from {
            Some(UpdateTableFromKind::AfterSet(others)) => others,
            _ => &[],
        },
        assignments: Some(&update.assignments),
        condition: update.selection.as_ref(),
        returning: update.returning.as_deref(),
    })
}

fn delete_clauses(delete: &Delete) -> Result<Clauses<'_>> {
    let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
    let features = [
        (
            from.len() != 1 || !delete.tables.is_empty(),
            "DELETE from several tables",
        ),
        (delete.output.is_some(), "OUTPUT"),
        (!delete.order_by.is_empty(), "ORDER BY in DELETE"),
        (delete.limit.is_some(), "LIMIT in DELETE"),
    ];
    refuse_any(features, delete.delete_token.0.span)?;
    Ok(Clauses {
        verb: "delete from",
        target: &from[0],
        others: delete.using.as_deref().unwrap_or_default(),
        assignments: None,
        condition: delete.selection.as_ref(),
        returning: delete.returning.as_deref(),
    })
}

/// The name and alias of a table that is written to.
fn plain_table(target: &TableWithJoins) -> Result<(Vec<Ident>, Option<&TableAlias>)> {
    match &target.relation {
        TableFactor::Table {
            name,
            alias,
            args: None,
            with_hints,
            with_ordinality: false,
            sample: None,
            ..
        } if target.joins.is_empty()
            && with_hints.is_empty()
            && alias.iter().all(|alias| alias.columns.is_empty()) =>
        {
            Ok((names::parts(name)?, alias.as_ref()))
        }
        _ => Err(Error::unsupported("writing to anything but one table").at(target.span())),
    }
}

/// The unique names that the columns in sight are made of.
fn unique_names(scope: &Scope) -> HashSet<Ident> {
    let of_tables = scope.tables.iter().flat_map(|table| &table.columns);
    let mut names = HashSet::new();
    for column in scope.columns.iter().chain(of_tables) {
        each_name(&column.value, |name| names.extend([name.clone()]));
    }
    names
}

fn each_name(node: &impl ast::Visit, mut visit: impl FnMut(&Ident)) {
    let _ = visit_expressions(node, |expr| {
        if let Expr::Identifier(name) = expr {
            visit(name);
        }
        ControlFlow::<()>::Continue(())
    });
}
