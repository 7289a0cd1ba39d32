//! Folds rows by their bin and groups.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_ord::partition::partition;
use arrow_row::{RowConverter, SortField};
use arrow_select::concat::concat;
use arrow_select::nullif::nullif;
use arrow_select::take::{take, take_arrays};
use hashbrown::HashMap;
use sluicedb_archive::backend::{Aggregate, MeasureKind};
use sluicedb_archive::{Error, Result};

use super::fold::{Fold, Groups};

/// Partial results are left as they are while they have fewer rows than this.
const LOOSE_ROWS: usize = 1 << 18;

/// Results for parts of the rows: the bin, the groups, then what each measure has so far.
pub(super) struct Partials {
    plan: Arc<Aggregate>,
    parts: Vec<Vec<ArrayRef>>,
    rows: usize,
}

impl Partials {
    pub(super) fn new(plan: Arc<Aggregate>) -> Self {
        let (parts, rows) = (Vec::new(), 0);
        Self { plan, parts, rows }
    }

    pub(super) fn add(&mut self, keys: &[ArrayRef], inputs: &[ArrayRef]) -> Result<()> {
        self.push(self.folded(keys, inputs, Fold::Count)?)
    }

    pub(super) fn append(&mut self, other: Self) -> Result<()> {
        other.parts.into_iter().try_for_each(|part| self.push(part))
    }

    fn push(&mut self, part: Vec<ArrayRef>) -> Result<()> {
        self.rows += part[0].len();
        self.parts.push(part);
        if self.rows
            > LOOSE_ROWS
                .max(4 * self.parts[0][0].len())
                .min(2 * self.plan.rows_max)
        {
            self.combine()?;
        }
        Ok(())
    }

    fn combine(&mut self) -> Result<()> {
        if self.parts.len() > 1 {
            let mut columns = Vec::new();
            for place in 0..self.parts[0].len() {
                let arrays: Vec<&dyn Array> =
                    self.parts.iter().map(|own| own[place].as_ref()).collect();
                columns.push(concat(&arrays)?);
            }
            self.parts.clear();
            let (keys, inputs) = columns.split_at(1 + self.plan.groups.len());
            self.parts.push(self.folded(keys, inputs, Fold::Add)?);
            self.rows = self.parts[0][0].len();
        }
        match self.rows > self.plan.rows_max {
            true => Err(Error::TooManyRows(self.plan.rows_max)),
            false => Ok(()),
        }
    }

    /// `counting` is how a count is folded: rows are counted, and their counts are added.
    fn folded(
        &self,
        keys: &[ArrayRef],
        inputs: &[ArrayRef],
        counting: Fold,
    ) -> Result<Vec<ArrayRef>> {
        let (groups, mut columns) = group(keys)?;
        for (measure, input) in self.plan.measures.iter().zip(inputs) {
            let fold = match measure.kind {
                MeasureKind::Count => counting,
                MeasureKind::Min | MeasureKind::First(_) => Fold::Least,
                MeasureKind::Max | MeasureKind::Last(_) => Fold::Greatest,
                _ => Fold::Add,
            };
            columns.push(fold.apply(input, &groups, &measure.column)?);
        }
        Ok(columns)
    }

    pub(super) fn finish(mut self) -> Result<RecordBatch> {
        self.combine()?;
        let schema = self.plan.schema()?;
        let Some(mut columns) = self.parts.pop() else {
            return Ok(RecordBatch::new_empty(schema));
        };
        for column in &mut columns {
            if let Some(keyed) = column.as_struct_opt() {
                let is_absent = (0..keyed.len())
                    .map(|row| Some(keyed.is_null(row)))
                    .collect();
                *column = nullif(keyed.column(keyed.num_columns() - 1), &is_absent)?;
            }
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

/// With the keys of each group. Rows come sorted, so only the first of equal neighbours is looked up.
fn group(keys: &[ArrayRef]) -> Result<(Groups, Vec<ArrayRef>)> {
    let ranges: Vec<Range<usize>> = partition(keys)?.ranges();
    let heads = UInt32Array::from_iter_values(ranges.iter().map(|own| own.start as u32));
    let heads = take_arrays(keys, &heads, None)?;
    let fields = keys
        .iter()
        .map(|own| SortField::new(own.data_type().clone()));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(&heads)?;
    let (mut places, mut firsts) = (HashMap::with_capacity(ranges.len()), Vec::new());
    let stretches = (encoded.iter().zip(ranges).zip(0..)).map(|((key, range), head)| {
        let place = places.entry(key).or_insert_with(|| {
            firsts.push(head);
            firsts.len() - 1
        });
        (range, *place)
    });
    let stretches = stretches.collect();
    let firsts = UInt32Array::from(firsts);
    let keys = heads.iter().map(|own| take(own, &firsts, None));
    let count = firsts.len();
    Ok((Groups { stretches, count }, keys.collect::<Result<_, _>>()?))
}
