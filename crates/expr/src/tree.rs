//! An expression ready to compute. `CASE`, `COALESCE`, `AND` and `OR` guard row by row here.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_empty_array,
};
use datafusion::arrow::compute::{and_kleene, interleave, or_kleene, take};
use sluicedb_rows::ColumnType;

use crate::function::{Comparison, Function};
use crate::typing::{Signature, signature};
use crate::value::Value;
use crate::{Error, Result, kernels};

#[derive(Clone, Debug)]
pub(crate) enum Tree {
    Column(usize),
    /// An array of one value.
    Constant(ArrayRef),
    Call(Function, Signature, Vec<Tree>),
}

/// Some rows of the input.
struct Scope<'a> {
    columns: &'a [Value],
    /// None for all rows.
    positions: Option<UInt32Array>,
    rows: usize,
}

impl Scope<'_> {
    /// Some of these rows, which must be in order.
    fn narrow(&self, rows: &[u32]) -> Self {
        let positions = match &self.positions {
            same if rows.len() == self.rows => same.clone(),
            Some(outer) => Some(rows.iter().map(|&row| outer.value(row as usize)).collect()),
            None => Some(rows.to_vec().into()),
        };
        Self {
            columns: self.columns,
            positions,
            rows: rows.len(),
        }
    }

    fn all_rows(&self) -> Vec<u32> {
        (0..self.rows as u32).collect()
    }
}

impl Tree {
    /// Fails if and only if some row would fail on its own.
    pub(crate) fn evaluate(
        &self,
        columns: &[Value],
        rows: usize,
        result: ColumnType,
    ) -> Result<Value> {
        if rows == 0 {
            return Ok(Value::column(new_empty_array(&result.to_arrow())));
        }
        let positions = None;
        self.value(&Scope {
            columns,
            positions,
            rows,
        })
    }

    /// The same condition where NULL counts as false, so that a NULL operand of `AND` guards too.
    pub(crate) fn into_filter(self) -> Self {
        match self {
            Self::Call(function @ (Function::And | Function::Or), signature, operands) => {
                let operands = operands.into_iter().map(Self::into_filter).collect();
                Self::Call(function, signature, operands)
            }
            other => Self::Call(
                Function::Compare(Comparison::NotDistinct),
                signature([ColumnType::Boolean; 2], ColumnType::Boolean),
                vec![
                    other,
                    Self::Constant(Arc::new(BooleanArray::from(vec![true]))),
                ],
            ),
        }
    }

    /// The scope is never empty.
    fn value(&self, scope: &Scope) -> Result<Value> {
        match self {
            Self::Constant(array) => Ok(Value::constant(array.clone())),
            Self::Column(place) => match (&scope.columns[*place], &scope.positions) {
                (column, Some(positions)) if !column.is_constant => {
                    Ok(Value::column(take(&column.array, positions, None)?))
                }
                (column, _) => Ok(column.clone()),
            },
            Self::Call(function @ (Function::And | Function::Or), _, operands) => {
                let operands: Vec<_> = operands.iter().collect();
                let answers = connect(&operands, *function == Function::Or, scope)?;
                Ok(Value::column(Arc::new(answers)))
            }
            Self::Call(Function::Case, _, operands) => case(operands, scope),
            Self::Call(Function::Coalesce, _, operands) => coalesce(operands, scope),
            Self::Call(function, signature, operands) => {
                let mut values = Vec::with_capacity(operands.len());
                for operand in operands {
                    values.push(operand.value(scope)?);
                }
                kernels::call(*function, signature, &values, scope.rows)
            }
        }
    }
}

/// `OR`, which true decides, or `AND`, which false decides.
///
/// An operand's failure counts only in rows that no other operand decides. So the order of the
/// operands, which the optimizer is free to change, does not matter.
fn connect(operands: &[&Tree], decisive: bool, scope: &Scope) -> Result<BooleanArray> {
    let combine = if decisive { or_kleene } else { and_kleene };
    let mut answers: Option<BooleanArray> = None;
    let (mut failed, mut first_error): (Vec<&Tree>, Option<Error>) = (Vec::new(), None);
    for &operand in operands {
        match operand.value(scope) {
            Ok(value) => {
                let next = value.into_array(scope.rows)?.as_boolean().clone();
                answers = Some(match answers {
                    Some(answers) => combine(&answers, &next)?,
                    None => next,
                });
            }
            Err(error) => {
                failed.push(operand);
                first_error.get_or_insert(error);
            }
        }
    }
    let answers = answers.unwrap_or_else(|| vec![!decisive; scope.rows].into());
    let Some(error) = first_error else {
        return Ok(answers);
    };
    let is_open =
        |&row: &u32| answers.is_null(row as usize) || answers.value(row as usize) != decisive;
    let open: Vec<u32> = (0..scope.rows as u32).filter(is_open).collect();
    let part_rows = match open.len() {
        rows if rows < scope.rows => rows.max(1),
        // The operands that failed may each decide the rows that fail the others.
        rows if rows > 1 && failed.len() > 1 => rows.div_ceil(2),
        _ => return Err(error),
    };
    let mut late = vec![Some(decisive); scope.rows];
    for part in open.chunks(part_rows) {
        for (&row, answer) in part
            .iter()
            .zip(&connect(&failed, decisive, &scope.narrow(part))?)
        {
            late[row as usize] = answer;
        }
    }
    Ok(combine(&answers, &late.into())?)
}

/// Puts a column together from values computed for some rows each.
struct Assembly {
    values: Vec<Value>,
    /// For each row, its value and its place in that.
    sources: Vec<(usize, usize)>,
}

impl Assembly {
    fn new(scope: &Scope) -> Self {
        let (values, sources) = (Vec::new(), vec![(0, 0); scope.rows]);
        Self { values, sources }
    }

    /// Replaces what the rows had before.
    fn set(&mut self, rows: &[u32], value: Value) {
        for (place, &row) in rows.iter().enumerate() {
            self.sources[row as usize] = (self.values.len(), value.index(place));
        }
        self.values.push(value);
    }

    fn finish(mut self) -> Result<Value> {
        if self.values.len() == 1 {
            return Ok(self.values.remove(0));
        }
        let arrays: Vec<_> = self.values.iter().map(|value| &*value.array).collect();
        Ok(Value::column(interleave(&arrays, &self.sources)?))
    }
}

fn case(operands: &[Tree], scope: &Scope) -> Result<Value> {
    let (mut assembly, mut open) = (Assembly::new(scope), scope.all_rows());
    for branch in operands.chunks(2) {
        let (mut taken, result) = (std::mem::take(&mut open), &branch[branch.len() - 1]);
        if let [condition, _] = branch {
            let condition = condition.value(&scope.narrow(&taken))?;
            let (holds, mut places) = (condition.booleans(), 0..);
            open = taken
                .extract_if(.., |_| !places.next().is_some_and(&holds))
                .collect();
        }
        if !taken.is_empty() {
            assembly.set(&taken, result.value(&scope.narrow(&taken))?);
        }
        if open.is_empty() {
            break;
        }
    }
    assembly.finish()
}

fn coalesce(operands: &[Tree], scope: &Scope) -> Result<Value> {
    let (mut assembly, mut open) = (Assembly::new(scope), scope.all_rows());
    for operand in operands {
        let value = operand.value(&scope.narrow(&open))?;
        assembly.set(&open, value.clone());
        let mut places = 0..;
        open.retain(|_| places.next().is_some_and(|place| value.is_null(place)));
        if open.is_empty() {
            break;
        }
    }
    assembly.finish()
}
