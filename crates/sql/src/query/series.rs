//! `generate_series` over integers.

use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{DFSchema, Result, exec_err, not_impl_err};
use sluicedb_expr::{Evaluator, Expr};
use sluicedb_rows::{BATCH_ROWS, ChangeBatch, Column, ColumnType, Failures};

use crate::logical::{Batches, Table};
use crate::{BoxError, Relation, Relations};

#[derive(Debug)]
pub(crate) struct GenerateSeries;

impl TableFunctionImpl for GenerateSeries {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let mut column_type = ColumnType::Integer;
        let mut values = [None, None, Some(1)];
        for (argument, value) in call.exprs().iter().zip(&mut values) {
            let (argument, own_type) = match Expr::from_datafusion(argument, &DFSchema::empty()) {
                Ok(
                    typed @ (_, ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt),
                ) => typed,
                _ => {
                    return not_impl_err!(
                        "generate_series() is supported only for constant integers"
                    );
                }
            };
            if own_type == ColumnType::BigInt {
                column_type = own_type;
            }
            *value = integer(argument)?;
        }
        let [start, end, step] = values;
        if step == Some(0) {
            return exec_err!("the step of generate_series() cannot be zero");
        }
        let series = Series {
            // With a NULL argument there are no rows.
            start: end.and(step).and(start),
            end: end.unwrap_or(0),
            step: step.unwrap_or(1),
            column_type,
        };
        let relation = series.list().remove(0);
        Ok(Arc::new(Table::new(
            Arc::new(series),
            relation,
            ["value".to_owned()],
        )))
    }
}

fn integer(constant: Expr) -> Result<Option<i64>> {
    let mut failures = Failures::default();
    let one_row = ChangeBatch::new(Vec::new(), vec![1]);
    let computed = Evaluator::new(&[constant], &[])?.evaluate(&one_row, &mut failures);
    if let Some((message, _)) = failures.iter().next() {
        return exec_err!("{message}");
    }
    let value = cast(&computed.columns()[0], &DataType::Int64)?;
    Ok(value
        .is_valid(0)
        .then(|| value.as_primitive::<Int64Type>().value(0)))
}

#[derive(Clone, Copy)]
struct Series {
    start: Option<i64>,
    end: i64,
    step: i64,
    column_type: ColumnType,
}

impl Relations for Series {
    fn list(&self) -> Vec<Relation> {
        vec![Relation {
            id: 0,
            namespace: String::new(),
            name: "generate_series".to_owned(),
            columns: vec![Column::new(0, "value", self.column_type)],
        }]
    }

    fn scan(&self, _: u32, columns: &[Column]) -> Result<Batches, BoxError> {
        let Self {
            start, end, step, ..
        } = *self;
        let types: Vec<_> = columns
            .iter()
            .map(|column| column.column_type.to_arrow())
            .collect();
        let mut values = iter::successors(start, move |value| value.checked_add(step))
            .take_while(move |&value| if step > 0 { value <= end } else { value >= end });
        Ok(Box::new(iter::from_fn(move || {
            let batch: Int64Array = values.by_ref().take(BATCH_ROWS).collect();
            (!batch.is_empty()).then(|| {
                let columns = types.iter().map(|wanted| cast(&batch, wanted));
                Ok(ChangeBatch::new(
                    columns.collect::<Result<_, _>>()?,
                    vec![1; batch.len()],
                ))
            })
        })))
    }
}
