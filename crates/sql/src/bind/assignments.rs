//! The values that a statement gives to columns.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    GroupByExpr, Ident, ObjectName, Query, SetExpr, Spanned, Value, visit_expressions,
};
use sluicedb_catalog::{Table, TableKind};
use sluicedb_expr::Literal;
use sluicedb_rows::ColumnType;

use super::aggregates::{has_aggregate, refuse_aggregates};
use super::expression::{Clause, is_default};
use super::names::{self, best_matches};
use super::select::unparenthesized;
use super::table_functions::refuse_rows;
use super::{Binder, Purpose, rewrite};
use crate::syntax::fold;
use crate::{Error, Result};

/// Where the value of a column comes from.
#[derive(Clone, Debug)]
pub(crate) enum Cell<'a> {
    Default,
    Literal(Literal<'a>),
    /// The parameter of this number.
    Parameter(usize),
    /// A column of the statement's query.
    Output(usize),
    /// Such a column that is a string literal, and so has no type yet.
    UnknownOutput(usize),
}

/// What `SET` gives to a column.
enum Assigned<'a> {
    Written(&'a Expr),
    /// Part of a subquery's row.
    Bound(Box<Expr>),
}

/// The default of a column, and the query for it unless it is a literal.
pub(crate) fn bind_default(
    default: &Expr,
    column: ColumnType,
) -> Result<(Cell<'_>, Option<Query>)> {
    let fault = visit_expressions(default, |expr| {
        ControlFlow::Break(match expr {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => "column reference",
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => "subquery",
            _ if placeholder(expr).is_some() => "parameter",
            _ => return ControlFlow::Continue(()),
        })
    });
    if let Some(what) = fault.break_value() {
        let message = format!("cannot use {what} in DEFAULT expression");
        return Err(Error::invalid(message));
    }
    let (mut binder, mut outputs) = (Binder::new(&[], Purpose::OneOff), Vec::new());
    let cell = binder.cell(default, column, "DEFAULT expressions", &mut outputs)?;
    let query = (!outputs.is_empty()).then(|| binder.query_for(outputs, Vec::new(), None));
    Ok((cell, query))
}

impl Binder<'_> {
    /// Binds the value for a column. One that must be computed is added to `outputs`.
    pub(super) fn cell<'e>(
        &mut self,
        value: &'e Expr,
        column: ColumnType,
        clause: &str,
        outputs: &mut Vec<Expr>,
    ) -> Result<Cell<'e>> {
        if let Some(literal) = Literal::of(value, column) {
            return Ok(Cell::Literal(literal));
        }
        if is_default(unparenthesized(value)) {
            return Ok(Cell::Default);
        }
        if let Some(name) = placeholder(value) {
            let number = self.parameters.note_use(name, value.span())?;
            self.parameters
                .note_column(number, column, clause == "VALUES");
            return Ok(Cell::Parameter(number));
        }
        refuse_aggregates(value, clause)?;
        refuse_rows(value, clause)?;
        let mut value = value.clone();
        self.expression(&mut value, Clause::Other)?;
        outputs.push(value);
        Ok(Cell::Output(outputs.len() - 1))
    }

    /// A cell for each column of the table. Those that `SET` leaves alone come from `old_row`.
    pub(super) fn assignments<'e>(
        &mut self,
        table: &Table,
        assignments: &'e [Assignment],
        old_row: &[Ident],
        outputs: &mut Vec<Expr>,
    ) -> Result<Vec<Cell<'e>>> {
        let mut cells = vec![None; table.columns.len()];
        for Assignment { target, value } in assignments {
            let (names, values) = match target {
                AssignmentTarget::ColumnName(name) => {
                    (std::slice::from_ref(name), vec![Assigned::Written(value)])
                }
                AssignmentTarget::Tuple(names) => (&names[..], self.row_values(value)?),
            };
            if names.len() != values.len() {
                let message = "number of columns does not match number of values";
                return Err(Error::invalid(message).at(value.span()));
            }
            for (name, value) in names.iter().zip(values) {
                let place = target_column(table, name)?;
                let cell = match value {
                    Assigned::Written(value) => {
                        self.cell(value, table.columns[place].column_type, "UPDATE", outputs)?
                    }
                    Assigned::Bound(value) => {
                        outputs.push(*value);
                        Cell::Output(outputs.len() - 1)
                    }
                };
                check_update(table, place, &cell).map_err(|error| error.at(name.span()))?;
                if cells[place].replace(cell).is_some() {
                    let column = &table.columns[place].name;
                    let message = format!("multiple assignments to same column \"{column}\"");
                    return Err(Error::invalid(message).at(name.span()));
                }
            }
        }
        let or_old = |(cell, old): (Option<_>, &Ident)| {
            cell.unwrap_or_else(|| {
                outputs.push(Expr::Identifier(old.clone()));
                Cell::Output(outputs.len() - 1)
            })
        };
        Ok(cells.into_iter().zip(old_row).map(or_old).collect())
    }

    /// The right side of `SET (a, b) = …`.
    fn row_values<'e>(&mut self, row: &'e Expr) -> Result<Vec<Assigned<'e>>> {
        let argument = |argument: &'e FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(Assigned::Written(value)),
            other => Err(Error::unsupported(format_args!("ROW({other})")).at(row.span())),
        };
        match unparenthesized(row) {
            Expr::Tuple(values) => Ok(values.iter().map(Assigned::Written).collect()),
            Expr::Function(call)
                if let FunctionArguments::List(list) = &call.args
                    && call.name.to_string().eq_ignore_ascii_case("row") =>
            {
                list.args.iter().map(argument).collect()
            }
            Expr::Subquery(query) => self.row_subquery(query),
            _ => {
                let message = "source for a multiple-column UPDATE item must be a sub-SELECT \
                               or ROW() expression";
                Err(Error::invalid(message).at(row.span()))
            }
        }
    }

    /// A scalar subquery for each column of a query.
    fn row_subquery(&mut self, query: &Query) -> Result<Vec<Assigned<'static>>> {
        let (parts, mut query) = (self.parts, query.clone());
        let columns = self.query(&mut query)?;
        let parts = self.parts - parts;
        let mut values = Vec::new();
        for (place, column) in columns.iter().enumerate() {
            self.add_parts(parts)?;
            let single = with_one_item(&query, place).unwrap_or_else(|| {
                rewrite::column_of(&query, &column.unique, &self.unique("subquery"))
            });
            let checked = self.only_row(&single, &column.unique);
            let value = checked.unwrap_or_else(|| Expr::Subquery(Box::new(single)));
            values.push(Assigned::Bound(Box::new(value)));
        }
        Ok(values)
    }
}

/// The query with one item of its select list, if the others have no effect on its rows.
fn with_one_item(query: &Query, place: usize) -> Option<Query> {
    let mut query = query.clone();
    let SetExpr::Select(select) = &mut *query.body else {
        return None;
    };
    let is_plain = query.order_by.is_none()
        && select.distinct.is_none()
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && has_aggregate(&select.projection) == has_aggregate(&select.projection[place]);
    select.projection = vec![select.projection.swap_remove(place)];
    is_plain.then_some(query)
}

/// The name of the parameter that an expression is.
pub(super) fn placeholder(expr: &Expr) -> Option<&str> {
    match unparenthesized(expr) {
        Expr::Value(literal) if let Value::Placeholder(name) = &literal.value => Some(name),
        _ => None,
    }
}

/// The position of a column that a statement writes.
pub(super) fn target_column(table: &Table, name: &ObjectName) -> Result<usize> {
    match &names::parts(name)?[..] {
        [name] => column_place(table, name),
        path => {
            let message = format!(
                "target column \"{}\" cannot be qualified with a table's name",
                names::dotted(path)
            );
            Err(Error::invalid(message).at(name.span()))
        }
    }
}

pub(super) fn column_place(table: &Table, name: &Ident) -> Result<usize> {
    let found = best_matches(&table.columns, |column, rule| {
        rule.holds(name, &column.name)
    });
    let fault = match found[..] {
        [column] => return Ok(column.id as usize),
        [] => "does not exist",
        _ => "is ambiguous",
    };
    let (column, table) = (fold(name), &table.name);
    let message = format!("column \"{column}\" of relation \"{table}\" {fault}");
    Err(Error::invalid(message).at(name.span))
}

/// Whether the column is a dictionary's `id`, which only the dictionary chooses.
pub(super) fn is_dictionary_id(table: &Table, place: usize) -> bool {
    table.kind == TableKind::Dictionary && table.primary_key == [place]
}

fn check_update(table: &Table, place: usize, cell: &Cell) -> Result<()> {
    let column = &table.columns[place].name;
    let is_always = table.rules[place].generated.is_some_and(|how| how.always);
    Err(Error::invalid(if is_dictionary_id(table, place) {
        format!(
            "column \"{column}\" of dictionary \"{}\" cannot be updated",
            table.name
        )
    } else if is_always && !matches!(cell, Cell::Default) {
        format!("column \"{column}\" can only be updated to DEFAULT")
    } else {
        return Ok(());
    }))
}
