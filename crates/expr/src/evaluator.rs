use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, new_empty_array};
use sluicedb_rows::{ChangeBatch, ColumnType, Failures};

use crate::tree::Tree;
use crate::value::Value;
use crate::{Expr, Result};

/// Computes expressions over batches of changes.
///
/// Whether a row fails, and with what message, depends on that row alone. So retracting a row
/// cancels its failure.
#[derive(Clone, Debug)]
pub struct Evaluator {
    trees: Vec<(Tree, ColumnType)>,
    /// The form for masks, if there is just one expression and it is boolean.
    filter: Option<Tree>,
}

impl Evaluator {
    /// Fails if an expression does not fit the types of the input's columns.
    pub fn new(exprs: &[Expr], input: &[ColumnType]) -> Result<Self> {
        let trees = exprs.iter().map(|expr| expr.compile(input));
        let trees = trees.collect::<Result<Vec<_>>>()?;
        let filter = match &trees[..] {
            [(tree, ColumnType::Boolean)] => Some(tree.clone().into_filter()),
            _ => None,
        };
        Ok(Self { trees, filter })
    }

    /// One column for each expression. Rows that fail are left out and added to `failures`.
    pub fn evaluate(&self, batch: &ChangeBatch, failures: &mut Failures) -> ChangeBatch {
        let compute = |batch: &ChangeBatch| {
            let columns = self
                .trees
                .iter()
                .map(|(tree, result)| column(tree, *result, batch));
            Ok(ChangeBatch::new(
                columns.collect::<Result<_>>()?,
                batch.weights().clone(),
            ))
        };
        let Ok(output) = compute(batch) else {
            let mut is_sound = Vec::with_capacity(batch.len());
            narrow(batch, failures, &compute, &mut |rows, output| {
                is_sound.resize(is_sound.len() + rows, output.is_some());
            });
            let rest = batch.filter(&is_sound.into());
            // Sound rows fail together only if their text overflows an Arrow column.
            return compute(&rest).unwrap_or_else(|error| {
                failures.add(error.to_string(), rest.weights().iter().sum());
                let empty = |(_, result): &(_, ColumnType)| new_empty_array(&result.to_arrow());
                ChangeBatch::new(self.trees.iter().map(empty).collect(), Vec::new())
            });
        };
        output
    }

    /// Where the expression is true. It is false for NULL, and for rows added to `failures`.
    ///
    /// # Panics
    /// Unless there is just one expression, and it is boolean.
    pub fn evaluate_mask(&self, batch: &ChangeBatch, failures: &mut Failures) -> BooleanArray {
        let filter = self.filter.as_ref().expect("one boolean expression");
        let compute = |batch: &ChangeBatch| column(filter, ColumnType::Boolean, batch);
        if let Ok(mask) = compute(batch) {
            return BooleanArray::new(mask.as_boolean().values().clone(), None);
        }
        let mut mask = Vec::with_capacity(batch.len());
        narrow(batch, failures, &compute, &mut |_, part| match part {
            Some(part) => mask.extend(part.as_boolean().values()),
            None => mask.push(false),
        });
        mask.into()
    }

    /// One column for each expression of a statement, or the error of a row that fails.
    /// The inputs are the arguments, then the columns of the batch.
    pub fn compute(&self, arguments: &[ArrayRef], batch: &ChangeBatch) -> Result<ChangeBatch> {
        let (inputs, rows) = (inputs(arguments, batch), batch.len());
        let mut columns = Vec::with_capacity(self.trees.len());
        for (tree, result) in &self.trees {
            columns.push(tree.evaluate(&inputs, rows, *result)?.into_array(rows)?);
        }
        Ok(ChangeBatch::new(columns, batch.weights().clone()))
    }

    /// The first expression as in [`Self::compute`], in parts. Each is None for one row that fails.
    pub(crate) fn compute_parts(
        &self,
        arguments: &[ArrayRef],
        batch: &ChangeBatch,
    ) -> Vec<Option<ArrayRef>> {
        let compute =
            |batch: &ChangeBatch| Ok(self.compute(arguments, batch)?.columns()[0].clone());
        let mut parts = Vec::new();
        narrow(batch, &mut Failures::default(), &compute, &mut |_, part| {
            parts.push(part)
        });
        parts
    }

    /// The rows for which the expression is true, with inputs and errors as in [`Self::compute`].
    ///
    /// # Panics
    /// Unless there is just one expression, and it is boolean.
    pub fn keep(&self, arguments: &[ArrayRef], batch: ChangeBatch) -> Result<ChangeBatch> {
        let filter = self.filter.as_ref().expect("one boolean expression");
        let mask = filter.evaluate(&inputs(arguments, &batch), batch.len(), ColumnType::Boolean)?;
        let mask = mask.into_array(batch.len())?;
        Ok(match mask.as_boolean() {
            mask if mask.true_count() == batch.len() => batch,
            mask => batch.filter(mask),
        })
    }
}

fn inputs(arguments: &[ArrayRef], batch: &ChangeBatch) -> Vec<Value> {
    let columns = batch.columns().iter().cloned().map(Value::column);
    let arguments = arguments.iter().cloned().map(Value::constant);
    arguments.chain(columns).collect()
}

fn column(tree: &Tree, result: ColumnType, batch: &ChangeBatch) -> Result<ArrayRef> {
    if let Tree::Column(place) = tree {
        return Ok(batch.columns()[*place].clone());
    }
    let columns: Vec<_> = batch.columns().iter().cloned().map(Value::column).collect();
    tree.evaluate(&columns, batch.len(), result)?
        .into_array(batch.len())
}

/// Halves a batch until each part is computed or is one failing row. Parts are reported in order,
/// with their length.
fn narrow<T>(
    batch: &ChangeBatch,
    failures: &mut Failures,
    compute: &impl Fn(&ChangeBatch) -> Result<T>,
    report: &mut impl FnMut(usize, Option<T>),
) {
    match (compute(batch), batch.len()) {
        (Ok(output), rows) => report(rows, Some(output)),
        (Err(error), 1) => {
            failures.add(error.to_string(), batch.weights()[0]);
            report(1, None);
        }
        (Err(_), rows) => {
            narrow(&batch.slice(0, rows / 2), failures, compute, report);
            narrow(
                &batch.slice(rows / 2, rows - rows / 2),
                failures,
                compute,
                report,
            );
        }
    }
}
