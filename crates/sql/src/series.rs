//! `generate_series` over integers.

use std::iter;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{DFSchema, Result as DataFusionResult, not_impl_err};
use datafusion::logical_expr::{self, ExprSchemable};
use sluicedb_expr::{Evaluator, Expr, assign, assigned_type, infer_parameters_as};
use sluicedb_rows::{BATCH_ROWS, ChangeBatch, ColumnType};

use crate::table::{Batches, one_row};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Series {
    /// The start, the end and perhaps the step.
    operands: Vec<logical_expr::Expr>,
    pub(crate) column_type: ColumnType,
}

impl Series {
    pub(crate) fn new(operands: Vec<logical_expr::Expr>) -> DataFusionResult<Self> {
        let mut column_type = ColumnType::Integer;
        for operand in &operands {
            let is_constant = !operand.contains_outer() && !operand.contains_scalar_subquery();
            match operand.get_type(&DFSchema::empty()) {
                Ok(DataType::Null | DataType::Int16 | DataType::Int32) if is_constant => {}
                Ok(DataType::Int64) if is_constant => column_type = ColumnType::BigInt,
                _ => {
                    return not_impl_err!(
                        "generate_series() is supported only for constant integers"
                    );
                }
            }
        }
        Ok(Self {
            operands,
            column_type,
        })
    }

    pub(crate) fn infer_parameters(
        &self,
        types: &mut [Option<ColumnType>],
    ) -> sluicedb_expr::Result<()> {
        (self.operands.iter()).try_for_each(|one| infer_parameters_as(one, self.column_type, types))
    }

    /// The values, in `width` columns that are all the same.
    pub(crate) fn open(&self, width: usize, arguments: &[ArrayRef]) -> Result<Batches> {
        let mut given = [None, None, Some(1)];
        for (operand, value) in self.operands.iter().zip(&mut given) {
            *value = integer(operand, arguments)?;
        }
        let [Some(start), Some(end), Some(step)] = given else {
            return Ok(Box::new(iter::empty()));
        };
        if step == 0 {
            let message = "the step of generate_series() cannot be zero";
            return Err(Error::Execution(message.to_owned()));
        }
        let data_type = self.column_type.to_arrow();
        let mut values = iter::successors(Some(start), move |value| value.checked_add(step))
            .take_while(move |&value| if step > 0 { value <= end } else { value >= end });
        Ok(Box::new(iter::from_fn(move || {
            let batch: Int64Array = values.by_ref().take(BATCH_ROWS).collect();
            (!batch.is_empty()).then(|| {
                let columns = vec![cast(&batch, &data_type)?; width];
                Ok(ChangeBatch::new(columns, vec![1; batch.len()]))
            })
        })))
    }
}

fn integer(constant: &logical_expr::Expr, arguments: &[ArrayRef]) -> Result<Option<i64>> {
    let types = arguments.iter().map(|one| assigned_type(one.data_type()));
    let types = types.collect::<Result<Vec<_>, _>>()?;
    let expr = Expr::with_arguments(constant, &DFSchema::empty(), &mut |place| place)?;
    let computed = Evaluator::new(&[expr], &types)?.compute(arguments, &one_row())?;
    let value = assign(&computed.columns()[0], ColumnType::BigInt)?;
    Ok((value.is_valid(0)).then(|| value.as_primitive::<Int64Type>().value(0)))
}
