//! The formulas of an archive: what they use, and their order.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{Field, Schema, SchemaRef};

use super::edit::Edit;
use super::shape::{Shape, versioned};
use crate::backend::{Formula, Formulas, ROW_CHANGED, ROW_CREATED, StoredColumn, WAS_UPDATED};
use crate::{ColumnType, ComputedColumn, Error, Result, physical_name};

pub(super) struct Compiled {
    /// The place of its column in the table.
    pub(super) output: usize,
    inputs: Vec<usize>,
    schema: SchemaRef,
    formula: Formula,
}

impl Compiled {
    /// Renews its own among the columns of a table's rows.
    pub(super) fn fill(&self, columns: &mut [ArrayRef], now: i64) -> Result<()> {
        let inputs = self.inputs.iter().map(|&place| columns[place].clone());
        let options = RecordBatchOptions::new().with_row_count(Some(columns[0].len()));
        let rows =
            RecordBatch::try_new_with_options(self.schema.clone(), inputs.collect(), &options);
        columns[self.output] = (self.formula)(&rows?, now);
        Ok(())
    }
}

impl Edit<'_> {
    /// Adds the computed columns to the others.
    pub(super) fn completed(
        &self,
        shape: &Shape,
        mut columns: Vec<ArrayRef>,
    ) -> Result<RecordBatch> {
        let rows = columns[0].len();
        let computed = shape.table.columns[shape.plain..].iter();
        columns.extend(computed.map(|own| new_null_array(&own.column_type.to_arrow(), rows)));
        for compiled in shape.compiled(self.formulas)? {
            compiled.fill(&mut columns, self.now)?;
        }
        Ok(RecordBatch::try_new(
            shape.table.schema_of(&shape.table.names())?,
            columns,
        )?)
    }
}

/// The stored columns that a formula may use. When and how often a row was written is settled only
/// by the backend, after the formulas.
fn plain_inputs(shape: &Shape) -> impl Iterator<Item = &StoredColumn> {
    let plain = shape.table.columns[..shape.plain].iter();
    plain.filter(|own| ![ROW_CREATED, ROW_CHANGED, WAS_UPDATED].contains(&own.name.as_str()))
}

/// The formula with stored names, and the columns that it uses.
pub(super) fn normalized(
    shape: &Shape,
    formulas: &dyn Formulas,
    column: &str,
    formula: &str,
) -> Result<(String, BTreeSet<String>)> {
    let mut used = BTreeSet::new();
    let text = formulas.rename(formula, &mut |written| {
        let name = physical_name(written);
        let mut computed = shape.description.computed.iter();
        let is_known = plain_inputs(shape).any(|own| own.name == name)
            || computed.any(|own| own.column.name == name);
        used.extend(is_known.then(|| name.clone()));
        is_known.then_some(name)
    });
    let text = text.map_err(|reason| Error::InvalidFormula(column.to_owned(), reason))?;
    Ok((text, used))
}

/// The formulas of all computed columns and versions, each after those that it uses.
pub(super) fn compile_stored(shape: &Shape, formulas: &dyn Formulas) -> Result<Vec<Compiled>> {
    let mut waiting = Vec::new();
    for own in &shape.description.computed {
        let texts = [Some(&own.column.formula), own.next_formula.as_ref()];
        for (version, text) in (own.version..).zip(texts.into_iter().flatten()) {
            let (text, used) = normalized(shape, formulas, &own.column.name, text)?;
            waiting.push((&own.column, version, text, used));
        }
    }
    let mut compiled = Vec::new();
    while let Some(first) = waiting.first() {
        let is_waiting = |name: &String| waiting.iter().any(|own| own.0.name == *name);
        let Some(next) = waiting.iter().position(|own| !own.3.iter().any(is_waiting)) else {
            let reason = "it uses itself, or a column that does".to_owned();
            return Err(Error::InvalidFormula(first.0.name.clone(), reason));
        };
        let (column, version, text, used) = waiting.remove(next);
        compiled.push(compile(shape, formulas, column, version, &text, &used)?);
    }
    Ok(compiled)
}

fn compile(
    shape: &Shape,
    formulas: &dyn Formulas,
    column: &ComputedColumn,
    version: u32,
    text: &str,
    used: &BTreeSet<String>,
) -> Result<Compiled> {
    let invalid = |reason: String| Error::InvalidFormula(column.name.clone(), reason);
    let result = column.result_type;
    if matches!(
        result,
        ColumnType::Text | ColumnType::WideInteger | ColumnType::Interval
    ) {
        return Err(invalid(format!(
            "its result must be a boolean, integer, bigint, double or timestamptz, not {result}"
        )));
    }
    let place = |name: &str| {
        let found = shape.table.columns.iter().position(|own| own.name == name);
        found.ok_or_else(|| Error::UnknownColumn(name.to_owned()))
    };
    let (mut inputs, mut fields): (Vec<usize>, Vec<Field>) = (Vec::new(), Vec::new());
    for name in used {
        let mut computed = shape.description.computed.iter();
        let version = computed
            .find(|own| own.column.name == *name)
            .map_or(0, |own| own.version);
        let input = place(&versioned(name, version))?;
        inputs.push(input);
        fields.push(shape.table.columns[input].to_arrow().with_name(name));
    }
    let schema = Arc::new(Schema::new(fields));
    Ok(Compiled {
        output: place(&versioned(&column.name, version))?,
        inputs,
        formula: formulas
            .compile(text, &schema, &result.to_arrow())
            .map_err(invalid)?,
        schema,
    })
}
