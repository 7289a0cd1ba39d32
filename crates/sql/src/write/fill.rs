//! How one column of the rows to write gets its values.

use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, StringArray, UInt32Array, new_null_array};
use datafusion::arrow::compute::take;
use datafusion::execution::SessionState;
use sluicedb_catalog::{Table, TableKind};
use sluicedb_expr::{TimeZone, assign_in_zone, is_assignable, type_name};
use sluicedb_rows::{ChangeBatch, Column, ColumnType};

use super::Defaults;
use crate::bind::Cell;
use crate::query::Direct;
use crate::{Error, Result, Tables};

#[derive(Clone, Debug)]
pub(super) enum Fill {
    /// One value for all rows, or one for each.
    Constant(ArrayRef),
    /// The argument at a position.
    Argument(usize),
    /// A column of the statement's query.
    Output(usize),
    /// A default that is not a literal.
    Computed(Arc<Direct>),
    /// The next values of an identity column.
    Generated,
}

/// Makes the fills for one query of a statement.
pub(super) struct FillPlanner<'a> {
    pub(super) session: &'a SessionState,
    pub(super) defaults: &'a Defaults,
    pub(super) table: &'a Table,
    pub(super) parameters: &'a [ColumnType],
    /// The types of the query's columns; none for a plain NULL.
    pub(super) outputs: &'a [Option<ColumnType>],
}

impl FillPlanner<'_> {
    /// There is a cell for each column of the table, or there are none.
    pub(super) fn row(&self, cells: &[Cell]) -> Result<Vec<Fill>> {
        let cells = cells.iter().enumerate();
        cells.map(|(place, cell)| self.fill(place, cell)).collect()
    }

    pub(super) fn fill(&self, place: usize, cell: &Cell) -> Result<Fill> {
        let (column, rules) = (&self.table.columns[place], &self.table.rules[place]);
        Ok(match *cell {
            Cell::Default => match &rules.default {
                _ if rules.generated.is_some() && self.table.kind != TableKind::Dictionary => {
                    Fill::Generated
                }
                Some(default) => self.defaults.fill(self.session, default, column)?,
                None => Fill::Constant(new_null_array(&column.column_type.to_arrow(), 1)),
            },
            Cell::Literal(ref literal) => {
                let text = iter::once(literal.text.as_deref());
                Fill::Constant(literals(
                    text,
                    literal.own_type,
                    column,
                    TimeZone::of(self.session),
                )?)
            }
            Cell::Parameter(number) => {
                check_type(Some(self.parameters[number - 1]), column)?;
                Fill::Argument(number)
            }
            Cell::Output(position) => {
                check_type(self.outputs[position], column)?;
                Fill::Output(position)
            }
            Cell::UnknownOutput(position) => Fill::Output(position),
        })
    }
}

pub(super) fn check_type(own: Option<ColumnType>, column: &Column) -> Result<()> {
    match own {
        Some(own) if !is_assignable(own, column.column_type) => Err(Error::invalid(format!(
            "column \"{}\" is of type {} but expression is of type {}",
            column.name,
            type_name(column.column_type),
            type_name(own)
        ))),
        _ => Ok(()),
    }
}

/// Literals of one type, or of none, as values of a column.
pub(super) fn literals<'a>(
    texts: impl Iterator<Item = Option<&'a str>>,
    own: Option<ColumnType>,
    column: &Column,
    zone: TimeZone,
) -> Result<ArrayRef> {
    check_type(own, column)?;
    let mut values: ArrayRef = Arc::new(texts.collect::<StringArray>());
    if let Some(own) = own.filter(|&own| own != column.column_type) {
        values = assign_in_zone(&values, own, zone)?;
    }
    Ok(assign_in_zone(&values, column.column_type, zone)?)
}

/// What fills draw on while a statement runs.
pub(super) struct Filler<'a> {
    pub(super) table: &'a Table,
    pub(super) arguments: &'a [ArrayRef],
    pub(super) zone: TimeZone,
    pub(super) tables: &'a mut dyn Tables,
}

impl Filler<'_> {
    /// A row of the table for each row of the statement's query.
    pub(super) fn rows(&mut self, fills: &[Fill], outputs: &ChangeBatch) -> Result<ChangeBatch> {
        let mut columns = Vec::with_capacity(fills.len());
        for (place, fill) in fills.iter().enumerate() {
            let values = self.values(place, fill, outputs.columns(), outputs.len())?;
            columns.push(repeated(values, outputs.len())?);
        }
        Ok(ChangeBatch::new(columns, outputs.weights().clone()))
    }

    /// `count` values for the column at `place`, or one that stands for them all.
    pub(super) fn values(
        &mut self,
        place: usize,
        fill: &Fill,
        outputs: &[ArrayRef],
        count: usize,
    ) -> Result<ArrayRef> {
        let own = self.table.columns[place].column_type;
        Ok(match fill {
            Fill::Constant(values) => values.clone(),
            Fill::Argument(position) => assign_in_zone(&self.arguments[*position], own, self.zone)?,
            Fill::Output(position) => assign_in_zone(&outputs[*position], own, self.zone)?,
            Fill::Computed(default) => default_value(default, &self.arguments[0], own, self.zone)?,
            Fill::Generated => {
                (self.tables.generate(self.table.id, place, count)).map_err(Error::Scan)?
            }
        })
    }
}

pub(super) fn default_value(
    default: &Direct,
    now: &ArrayRef,
    own: ColumnType,
    zone: TimeZone,
) -> Result<ArrayRef> {
    let row = default.only_row(std::slice::from_ref(now))?;
    Ok(assign_in_zone(&row.columns()[0], own, zone)?)
}

/// The values, or `count` copies if there is just one.
pub(super) fn repeated(values: ArrayRef, count: usize) -> Result<ArrayRef> {
    if values.len() == count {
        return Ok(values);
    }
    let copies = take(&values, &UInt32Array::from_value(0, count), None);
    Ok(copies.map_err(sluicedb_expr::Error::from)?)
}
