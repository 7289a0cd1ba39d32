//! Rows as bytes that sort in a chosen order.
//!
//! An *ordered row* is its sort key, its columns, and the length of the sort key (u32). So ties go by
//! the columns, and no order depends on when rows arrived. None is a prefix of another.

use std::slice;

use sluicedb_flow::Delta;
use sluicedb_rows::{ChangeBatch, DamagedRow, NULL_VALUE, RowEncoder};

use crate::state::StateTables;
use crate::{Result, SortKey};

/// The first byte of each part of a sort key.
const NULL_FIRST: u8 = 0;
const NOT_NULL: u8 = 1;
const NULL_LAST: u8 = 2;

/// Writes the sort keys of a batch's rows.
pub(crate) struct SortKeys<'a>(Vec<(SortKey, RowEncoder<'a>)>);

impl<'a> SortKeys<'a> {
    pub(crate) fn new(order: &[SortKey], batch: &'a ChangeBatch) -> Self {
        let column = |key: &SortKey| slice::from_ref(&batch.columns()[key.column]);
        let parts = (order.iter()).map(|key| (*key, RowEncoder::canonical(column(key))));
        Self(parts.collect())
    }

    /// Appends a row's sort key.
    #[inline]
    pub(crate) fn write(&self, row: usize, out: &mut Vec<u8>) {
        for (key, encoder) in &self.0 {
            write_part(key, out, |out| encoder.encode(row, out));
        }
    }

    /// Appends an ordered row, whose columns are those of `columns`.
    #[inline]
    pub(crate) fn write_ordered(&self, columns: &RowEncoder<'_>, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        self.write(row, out);
        let key_length = (out.len() - start) as u32;
        columns.encode(row, out);
        out.extend(key_length.to_be_bytes());
    }
}

/// Adds each row of a batch to `changes` as an ordered row, under the key of its group.
pub(crate) fn push_ordered(
    batch: &ChangeBatch,
    group_by: &[usize],
    order: &[SortKey],
    tables: &StateTables,
    changes: &mut Delta,
) {
    let key_columns = batch.select(group_by);
    let keys = RowEncoder::canonical(&key_columns);
    let (order, columns) = (
        SortKeys::new(order, batch),
        RowEncoder::exact(batch.columns()),
    );
    let (mut key, mut ordered) = (Vec::new(), Vec::new());
    for (row, &weight) in batch.weights().iter().enumerate() {
        key.clear();
        keys.encode(row, &mut key);
        ordered.clear();
        order.write_ordered(&columns, row, &mut ordered);
        changes.push(tables.vnode_of(&key), &key, &ordered, weight);
    }
}

/// Appends one part of a sort key. `write` appends the value's canonical encoding.
#[inline]
pub(crate) fn write_part<T>(
    key: &SortKey,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> T,
) -> T {
    out.push(NOT_NULL);
    let start = out.len();
    let outcome = write(out);
    if out[start..] == *NULL_VALUE {
        out.truncate(start);
        out[start - 1] = if key.nulls_first {
            NULL_FIRST
        } else {
            NULL_LAST
        };
    } else if key.descending {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
    outcome
}

/// The sort key and the columns of an ordered row.
#[inline]
pub(crate) fn split(ordered: &[u8]) -> Result<(&[u8], &[u8])> {
    split_at_stored_length(ordered)
}

/// Cuts bytes in two, which end with the length of the first part (u32).
#[inline]
pub(crate) fn split_at_stored_length(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    let (both, length) = bytes.split_last_chunk().ok_or(DamagedRow)?;
    let length = u32::from_be_bytes(*length) as usize;
    Ok(both.split_at_checked(length).ok_or(DamagedRow)?)
}
