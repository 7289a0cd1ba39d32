//! `INSERT`, and appends of Arrow batches.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast::{
    self, ConflictTarget, DoUpdate, Expr, Ident, Insert, OnConflictAction, OnInsert, Query,
    SelectItem, SetExpr, Spanned, TableAlias, TableObject, Values,
};
use sluicedb_catalog::{Table, TableKind};
use sluicedb_expr::Literal;
use sluicedb_rows::ColumnType;

use super::assignments::{Cell, column_place, is_dictionary_id, placeholder, target_column};
use super::from::with_alias;
use super::table_functions::makes_rows;
use super::write::{BoundAction, BoundRewrite, BoundWrite, find_target};
use super::{Binder, names, refuse_any, rewrite};
use crate::{Error, Name, Relation, Result, table};

/// The rows to insert.
pub(crate) enum BoundRows<'a> {
    Values {
        /// For each column of the table, a cell for each row.
        columns: Vec<Vec<Cell<'a>>>,
        /// One row with all that must be computed.
        query: Option<Query>,
    },
    Query {
        /// One for each column of the table.
        cells: Vec<Cell<'a>>,
        query: Query,
    },
}

pub(crate) enum BoundConflict<'a> {
    Fail,
    Skip,
    /// Its query reads each row key, the existing row and the proposed one.
    Update(Box<BoundRewrite<'a>>),
}

/// Whether a statement is an `INSERT` with no expression that takes a deep stack to plan.
pub(crate) fn is_shallow_insert(statement: &ast::Statement) -> bool {
    let ast::Statement::Insert(insert) = statement else {
        return false;
    };
    let is_shallow = |value: &Expr| match value {
        Expr::UnaryOp { expr, .. } | Expr::Cast { expr, .. } => matches!(**expr, Expr::Value(_)),
        other => matches!(
            other,
            Expr::Value(_) | Expr::TypedString(_) | Expr::Identifier(_)
        ),
    };
    let are_shallow =
        |values: &Values| (values.rows.iter()).all(|row| row.content.iter().all(is_shallow));
    let updates = matches!(&insert.on, Some(OnInsert::OnConflict(clause))
        if clause.action != OnConflictAction::DoNothing);
    let source = insert.source.as_deref();
    !updates
        && insert.returning.is_none()
        && source.is_none_or(|query| plain_values(query).is_some_and(are_shallow))
}

/// The table, and a cell for each of its columns whose outputs are the fields of `schema`.
pub(crate) fn bind_append(
    name: &Name,
    schema: &Schema,
    overrides: bool,
    relations: &[Relation],
) -> Result<(Arc<Table>, Vec<Cell<'static>>)> {
    let exactly = |name: &String| Ident::with_quote('"', name);
    let path: Vec<_> = name
        .namespace
        .iter()
        .chain([&name.name])
        .map(exactly)
        .collect();
    let (_, table) = find_target(relations, &path, "insert into")?;
    let mut cells = vec![Cell::Default; table.columns.len()];
    for (position, field) in schema.fields().iter().enumerate() {
        let place = column_place(&table, &exactly(field.name()))
            .or_else(|error| column_place(&table, &Ident::new(field.name())).or(Err(error)))?;
        if !matches!(cells[place], Cell::Default) {
            return Err(given_twice(&table, place));
        }
        check_given(&table, place, overrides)?;
        cells[place] = Cell::Output(position);
    }
    Ok((table, cells))
}

impl Binder<'_> {
    pub(super) fn insert<'e>(&mut self, insert: &'e Insert) -> Result<BoundWrite<'e>> {
        let span = insert.insert_token.0.span;
        let features = [
            (insert.or.is_some() || insert.replace_into, "INSERT OR"),
            (insert.partitioned.is_some(), "PARTITION"),
            (insert.output.is_some(), "OUTPUT"),
            (
                insert.format_clause.is_some() || insert.settings.is_some(),
                "FORMAT or SETTINGS",
            ),
        ];
        refuse_any(features, span)?;
        let TableObject::TableName(name) = &insert.table else {
            return Err(Error::unsupported("writing to anything but one table").at(span));
        };
        let (relation, table) = find_target(self.relations, &names::parts(name)?, "insert into")?;
        if relation.is_archive() {
            let features = [
                (
                    insert.on.is_some(),
                    "ON CONFLICT on an archive, whose inserts always overwrite,",
                ),
                (insert.returning.is_some(), "RETURNING from an archive"),
            ];
            refuse_any(features, span)?;
        }
        let alias =
            (insert.table_alias.as_ref()).map(|one| rewrite::table_alias(one.alias.clone(), &[]));

        let rows = match insert.source.as_deref() {
            None => BoundRows::Values {
                columns: vec![vec![Cell::Default]; table.columns.len()],
                query: None,
            },
            Some(query) => match plain_values(query) {
                Some(values)
                    if let [row] = &values.rows[..]
                        && makes_rows(&row.content) =>
                {
                    let items = row.content.iter().cloned().map(SelectItem::UnnamedExpr);
                    let query = rewrite::select(items.collect(), Vec::new(), None);
                    self.query_rows(insert, &table, &query)?
                }
                Some(values) => self.value_rows(insert, &table, values)?,
                None => self.query_rows(insert, &table, query)?,
            },
        };
        let on_conflict = match &insert.on {
            None => BoundConflict::Fail,
            Some(OnInsert::OnConflict(clause)) => {
                check_conflict_target(&table, clause).map_err(|error| error.at(span))?;
                match &clause.action {
                    OnConflictAction::DoNothing => BoundConflict::Skip,
                    OnConflictAction::DoUpdate(update) => {
                        self.do_update(relation, &table, alias.clone(), update)?
                    }
                }
            }
            Some(_) => return Err(Error::unsupported("ON DUPLICATE KEY UPDATE").at(span)),
        };
        let mut returning = None;
        if let Some(items) = &insert.returning {
            let (scope, row) = self.columns_of(relation);
            let scope = with_alias(scope, alias)?;
            returning = self.within(&scope, |binder| {
                binder.returning(Some(items), &scope, row, HashSet::new())
            })?;
        }
        Ok(BoundWrite {
            table,
            action: BoundAction::Insert(rows, on_conflict),
            returning,
        })
    }

    fn value_rows<'e>(
        &mut self,
        insert: &Insert,
        table: &Table,
        values: &'e Values,
    ) -> Result<BoundRows<'e>> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let places = target_columns(insert, table, width)?;
        let mut columns = vec![Vec::new(); table.columns.len()];
        // Rows often repeat an expression, such as `now()`.
        let (mut outputs, mut computed) = (Vec::new(), HashMap::new());
        for row in &values.rows {
            if row.content.len() != width {
                let message = "VALUES lists must all be the same length";
                return Err(Error::invalid(message).at(row.opening_token.0.span));
            }
            for (value, &place) in row.content.iter().zip(&places) {
                let own = table.columns[place].column_type;
                let cell = match computed.get(&(value, place)) {
                    Some(&position) => Cell::Output(position),
                    None => self.cell(value, own, "VALUES", &mut outputs)?,
                };
                if let Cell::Output(position) = cell {
                    computed.insert((value, place), position);
                }
                if !matches!(cell, Cell::Default) {
                    check_given(table, place, overrides(insert))
                        .map_err(|error| error.at(value.span()))?;
                }
                columns[place].push(cell);
            }
        }
        for cells in &mut columns {
            cells.resize(values.rows.len(), Cell::Default);
        }
        let query = (!outputs.is_empty()).then(|| self.query_for(outputs, Vec::new(), None));
        Ok(BoundRows::Values { columns, query })
    }

    fn query_rows(
        &mut self,
        insert: &Insert,
        table: &Table,
        query: &Query,
    ) -> Result<BoundRows<'static>> {
        let mut query = query.clone();
        let width = self.query(&mut query)?.len();
        let mut cells = vec![Cell::Default; table.columns.len()];
        for (position, place) in target_columns(insert, table, width)?
            .into_iter()
            .enumerate()
        {
            check_given(table, place, overrides(insert))?;
            let item = selected(&query, position);
            let number = item
                .and_then(placeholder)
                .and_then(|name| name[1..].parse().ok());
            if let Some(number) = number {
                let own = table.columns[place].column_type;
                self.parameters.note_column(number, own, false);
            }
            cells[place] = match item.and_then(|item| Literal::of(item, ColumnType::Text)) {
                Some(Literal { own_type: None, .. }) => Cell::UnknownOutput(position),
                _ => Cell::Output(position),
            };
        }
        if let Some(with) = &self.leading_with {
            if query.with.is_some() {
                query = rewrite::query_of(SetExpr::Query(Box::new(query)));
            }
            query.with = Some(with.clone());
        }
        Ok(BoundRows::Query { cells, query })
    }

    fn do_update<'e>(
        &mut self,
        relation: &Relation,
        table: &Table,
        alias: Option<TableAlias>,
        update: &'e DoUpdate,
    ) -> Result<BoundConflict<'e>> {
        let (scope, existing) = self.columns_of(relation);
        let (excluded, proposed) = self.columns_of(relation);
        let mut scope = with_alias(scope, alias)?;
        scope.append(excluded.named(None, "excluded".to_owned()))?;

        let key = self.unique("row key");
        let names = [&key].into_iter().chain(&existing).chain(&proposed);
        let row = || table.columns.iter().map(|column| column.column_type);
        let types = [ColumnType::Bytea].into_iter().chain(row()).chain(row());
        let input = self.register(
            &table.name,
            table::Table::given(names.cloned().collect(), types),
        );
        self.within(&scope, |binder| {
            let mut outputs = vec![Expr::Identifier(key)];
            let cells = binder.assignments(table, &update.assignments, &existing, &mut outputs)?;
            let condition = binder.condition(update.selection.as_ref())?;
            Ok(BoundConflict::Update(Box::new(BoundRewrite {
                query: binder.query_for(outputs, vec![rewrite::table(input)], condition),
                cells,
                is_joined: false,
            })))
        })
    }
}

/// Whether it has `OVERRIDING SYSTEM VALUE`.
fn overrides(insert: &Insert) -> bool {
    insert.overwrite
}

/// The rows of a query that is nothing but `VALUES`.
fn plain_values(query: &Query) -> Option<&Values> {
    let is_bare = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none()
        && query.locks.is_empty()
        && query.for_clause.is_none();
    match &*query.body {
        SetExpr::Values(values) if is_bare => Some(values),
        SetExpr::Query(inner) if is_bare => plain_values(inner),
        _ => None,
    }
}

/// An item of the select list of a bound query, unless it is a set operation.
fn selected(query: &Query, position: usize) -> Option<&Expr> {
    match &*query.body {
        SetExpr::Query(inner) => selected(inner, position),
        SetExpr::Select(select) => match select.projection.get(position)? {
            SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        },
        _ => None,
    }
}

/// The positions of the columns that rows of `width` values go to.
fn target_columns(insert: &Insert, table: &Table, width: usize) -> Result<Vec<usize>> {
    let (mut places, mut is_given) = (Vec::new(), vec![false; table.columns.len()]);
    for name in &insert.columns {
        let place = target_column(table, name)?;
        if std::mem::replace(&mut is_given[place], true) {
            return Err(given_twice(table, place).at(name.span()));
        }
        places.push(place);
    }
    if insert.columns.is_empty() {
        let skips_id = width < table.columns.len() && is_dictionary_id(table, 0);
        places.extend((usize::from(skips_id)..table.columns.len()).take(width));
    }
    let fault = match width {
        _ if width > places.len() => "INSERT has more expressions than target columns",
        _ if width < places.len() => "INSERT has more target columns than expressions",
        _ => return Ok(places),
    };
    Err(Error::invalid(fault).at(insert.insert_token.0.span))
}

fn given_twice(table: &Table, place: usize) -> Error {
    let column = &table.columns[place].name;
    Error::invalid(format!("column \"{column}\" specified more than once"))
}

/// Fails if the column may have no value but its default.
fn check_given(table: &Table, place: usize, overrides: bool) -> Result<()> {
    let reason = if is_dictionary_id(table, place) {
        "a dictionary chooses its ids"
    } else if table.rules[place].formula.is_some() {
        "it is computed"
    } else if table.rules[place].generated.is_some_and(|how| how.always) && !overrides {
        "it is GENERATED ALWAYS; use OVERRIDING SYSTEM VALUE to override"
    } else {
        return Ok(());
    };
    let column = &table.columns[place].name;
    Err(Error::invalid(format!(
        "cannot insert a non-DEFAULT value into column \"{column}\": {reason}"
    )))
}

fn check_conflict_target(table: &Table, clause: &ast::OnConflict) -> Result<()> {
    let updates = clause.action != OnConflictAction::DoNothing;
    let is_dictionary = table.kind == TableKind::Dictionary;
    let columns = match &clause.conflict_target {
        _ if updates && is_dictionary => {
            return Err(Error::unsupported("ON CONFLICT DO UPDATE on a dictionary"));
        }
        None if updates => {
            return Err(Error::invalid(
                "ON CONFLICT DO UPDATE requires inference specification: the primary key's columns",
            ));
        }
        None => return Ok(()),
        Some(ConflictTarget::OnConstraint(_)) => {
            return Err(Error::unsupported("ON CONFLICT ON CONSTRAINT"));
        }
        Some(ConflictTarget::Columns(columns)) => columns,
    };
    let named = columns.iter().map(|name| column_place(table, name));
    let key =
        (0..table.columns.len()).filter(|place| table.primary_key.contains(place) != is_dictionary);
    if named.collect::<Result<BTreeSet<_>>>()?.into_iter().eq(key) {
        return Ok(());
    }
    Err(Error::invalid(
        "there is no unique or exclusion constraint matching the ON CONFLICT specification",
    ))
}
