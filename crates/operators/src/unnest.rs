//! Turns arrays into rows.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ListArray, UInt32Array};
use arrow_select::take::take;
use sluicedb_rows::{ChangeBatch, ColumnType, RowEncoder, fills_batch};

use crate::stage::{Output, Stage};
use crate::{Error, Result};

pub(crate) struct Unnest {
    arrays: Vec<usize>,
    others: Vec<usize>,
}

impl Unnest {
    pub(crate) fn new(arrays: &[usize], input: &[ColumnType]) -> Result<Self> {
        let is_array = |&at: &usize| matches!(input.get(at), Some(ColumnType::Array(_)));
        if !arrays.iter().all(is_array) {
            return Err(Error::Plan("what is unnested is not an array"));
        }
        Ok(Self {
            arrays: arrays.to_vec(),
            others: (0..input.len()).filter(|at| !arrays.contains(at)).collect(),
        })
    }

    /// One row for each pair of a row and a place in its arrays.
    fn gather(&self, batch: &ChangeBatch, picks: &[(usize, usize)]) -> ChangeBatch {
        let rows: UInt32Array = picks.iter().map(|&(row, _)| row as u32).collect();
        let columns = batch.columns().iter().enumerate().map(|(at, column)| {
            if !self.arrays.contains(&at) {
                return take(column, &rows, None);
            }
            let arrays = column.as_list::<i32>();
            let element = |&(row, place): &(usize, usize)| {
                let first = arrays.value_offsets()[row] as u32;
                (place < length(arrays, row)).then_some(first + place as u32)
            };
            take(
                arrays.values(),
                &UInt32Array::from_iter(picks.iter().map(element)),
                None,
            )
        });
        let columns = columns.map(|column| column.expect("a batch of a handy size fits"));
        let weights: Vec<i64> = picks.iter().map(|&(row, _)| batch.weights()[row]).collect();
        ChangeBatch::new(columns.collect(), weights)
    }
}

fn length(arrays: &ListArray, row: usize) -> usize {
    match arrays.is_null(row) {
        true => 0,
        false => arrays.value_length(row) as usize,
    }
}

impl Stage for Unnest {
    fn push(&mut self, _: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        let (arrays, others) = (batch.select(&self.arrays), batch.select(&self.others));
        // The other columns are repeated, so a large row must make smaller batches.
        let (others, mut repeated) = (RowEncoder::exact(&others), Vec::new());
        let (mut picks, mut bytes) = (Vec::new(), 0);
        for row in 0..batch.len() {
            repeated.clear();
            others.encode(row, &mut repeated);
            let longest = arrays.iter().map(|own| length(own.as_list(), row)).max();
            for place in 0..longest.unwrap_or(0) {
                picks.push((row, place));
                bytes += repeated.len();
                if fills_batch(picks.len(), bytes) {
                    output.emit(self.gather(&batch, &picks))?;
                    picks.clear();
                    bytes = 0;
                }
            }
        }
        output.emit(self.gather(&batch, &picks))
    }
}
