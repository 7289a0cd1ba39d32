//! Turns pairs of stored rows into batches.

use arrow_array::new_null_array;
use sluicedb_expr::Evaluator;
use sluicedb_rows::{ChangeBatch, ColumnType, RowDecoder, fills_batch};

use crate::Result;
use crate::stage::Output;

const TOO_MANY_COPIES: &str =
    "a join made more than 2^63 copies of one row; drop the view, since it can't recover";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Left,
    Right,
}

impl Side {
    pub(super) const BOTH: [Self; 2] = [Self::Left, Self::Right];

    pub(super) fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }

    /// Something of this side and something of the other, as left and right.
    pub(super) fn arrange<T>(self, own: T, other: T) -> [T; 2] {
        match self {
            Self::Left => [own, other],
            Self::Right => [other, own],
        }
    }
}

/// Rows of one side, with NULLs for the other.
pub(super) fn padded(side: Side, batch: &ChangeBatch, other_types: &[ColumnType]) -> ChangeBatch {
    let nulls = other_types
        .iter()
        .map(|other| new_null_array(&other.to_arrow(), batch.len()))
        .collect();
    ChangeBatch::new(
        side.arrange(batch.columns().to_vec(), nulls).concat(),
        batch.weights().clone(),
    )
}

/// A batch of output rows in the making.
pub(super) struct Pairs {
    decoders: [RowDecoder; 2],
    weights: Vec<i64>,
    bytes: usize,
}

impl Pairs {
    pub(super) fn new(types: [&[ColumnType]; 2]) -> Self {
        Self {
            decoders: types.map(RowDecoder::new),
            weights: Vec::new(),
            bytes: 0,
        }
    }

    /// Adds a pair, in which a missing row stands for NULLs. Returns whether the batch is full.
    #[inline]
    pub(super) fn push(&mut self, rows: [Option<&[u8]>; 2], weight: i64) -> Result<bool> {
        for (decoder, row) in self.decoders.iter_mut().zip(rows) {
            match row {
                Some(mut row) => {
                    self.bytes += row.len();
                    decoder.push(&mut row)?;
                }
                None => decoder.push_nulls(),
            }
        }
        self.weights.push(weight);
        Ok(fills_batch(self.weights.len(), self.bytes))
    }

    pub(super) fn take(&mut self) -> Result<Option<ChangeBatch>> {
        if self.weights.is_empty() {
            return Ok(None);
        }
        self.bytes = 0;
        let [left, right] = &mut self.decoders;
        Ok(Some(ChangeBatch::new(
            [left.finish()?, right.finish()?].concat(),
            std::mem::take(&mut self.weights),
        )))
    }
}

/// Collects a join's output, and applies its condition to the matched pairs.
pub(super) struct JoinOutput<'a> {
    matched: Pairs,
    unmatched: Pairs,
    condition: Option<&'a Evaluator>,
    output: &'a mut dyn Output,
}

impl<'a> JoinOutput<'a> {
    pub(super) fn new(
        types: [&[ColumnType]; 2],
        condition: Option<&'a Evaluator>,
        output: &'a mut dyn Output,
    ) -> Self {
        Self {
            matched: Pairs::new(types),
            unmatched: Pairs::new(types),
            condition,
            output,
        }
    }

    #[inline]
    pub(super) fn matched(&mut self, rows: [&[u8]; 2], weights: [i64; 2]) -> Result<()> {
        let Some(weight) = weights[0].checked_mul(weights[1]) else {
            // The pair is lost, so this failure is never cancelled.
            self.output.failures().add(TOO_MANY_COPIES.to_owned(), 1);
            return Ok(());
        };
        if self.matched.push(rows.map(Some), weight)? {
            self.flush()
        } else {
            Ok(())
        }
    }

    pub(super) fn unmatched(&mut self, side: Side, row: &[u8], weight: i64) -> Result<()> {
        if self.unmatched.push(side.arrange(Some(row), None), weight)? {
            self.flush()
        } else {
            Ok(())
        }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        if let Some(mut batch) = self.matched.take()? {
            if let Some(condition) = self.condition {
                batch = batch.filter(&condition.evaluate_mask(&batch, self.output.failures()));
            }
            self.output.emit(batch)?;
        }
        self.unmatched
            .take()?
            .map_or(Ok(()), |batch| self.output.emit(batch))
    }
}
