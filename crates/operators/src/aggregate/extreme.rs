//! `min` and `max`. All values of a group are kept in order, best first, so that when the best is
//! deleted the next is one seek away.
//!
//! A value is stored under its group's key followed by the number of the call (u16). Over an append-only
//! input none is stored.

use arrow_array::Array;
use sluicedb_flow::{Delta, Shard};
use sluicedb_rows::{ChangeBatch, ColumnType, NULL_VALUE, RowEncoder};
use smallvec::SmallVec;

use crate::Result;
use crate::groups::Groups;
use crate::state::StateTables;

/// A value in its stored form, or empty for none.
pub(super) type Best = SmallVec<[u8; 16]>;

/// A value in its stored form, and its weight.
pub(super) type Change<'a> = (&'a [u8], i64);

pub(super) struct Extreme {
    /// Its place among the aggregate's `min` and `max` calls.
    pub(super) number: u16,
    pub(super) argument: usize,
    pub(super) column_type: ColumnType,
    pub(super) is_max: bool,
}

impl Extreme {
    /// The group's key and the call's number in a stored key.
    pub(super) fn split_key(key: &[u8]) -> Option<(&[u8], usize)> {
        key.split_last_chunk()
            .map(|(group, number)| (group, u16::from_be_bytes(*number).into()))
    }

    fn write_key(&self, group_key: &[u8], key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(group_key);
        key.extend_from_slice(&self.number.to_be_bytes());
    }

    /// Turns an encoded value into its stored form, or back.
    fn flip(&self, value: &mut [u8]) {
        if self.is_max {
            value.iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    /// Visits each row that has a value, with the stored form of that.
    #[inline]
    fn each_value(&self, batch: &ChangeBatch, mut visit: impl FnMut(usize, &[u8])) {
        let column = &batch.columns()[self.argument];
        let (values, mut value) = (RowEncoder::exact(std::slice::from_ref(column)), Vec::new());
        let nulls = column.nulls();
        for row in (0..batch.len()).filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row))) {
            value.clear();
            values.encode(row, &mut value);
            self.flip(&mut value);
            visit(row, &value);
        }
    }

    pub(super) fn record(
        &self,
        batch: &ChangeBatch,
        group_of_row: &[u32],
        groups: &Groups,
        tables: &StateTables,
        changes: &mut Delta,
    ) {
        let mut key = Vec::new();
        self.each_value(batch, |row, value| {
            let group_key = groups.key(group_of_row[row] as usize);
            self.write_key(group_key, &mut key);
            changes.push(
                tables.vnode_of(group_key),
                &key,
                value,
                batch.weights()[row],
            );
        });
    }

    /// For an append-only input. Each group has `width` places in `bests`, one for each extreme.
    pub(super) fn keep_best(
        &self,
        batch: &ChangeBatch,
        group_of_row: &[u32],
        bests: &mut [Best],
        width: usize,
    ) {
        self.each_value(batch, |row, value| {
            let best = &mut bests[group_of_row[row] as usize * width + usize::from(self.number)];
            if batch.weights()[row] > 0 && (best.is_empty() || value < &best[..]) {
                *best = Best::from_slice(value);
            }
        });
    }

    /// Appends a group's new result to `out`. `old` is its last result, `best_change` the first of
    /// this step's changes to its values, and `shard` already has those changes.
    pub(super) fn write_result(
        &self,
        group_key: &[u8],
        old: &[u8],
        best_change: Option<Change<'_>>,
        shard: Shard<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let start = out.len();
        out.extend_from_slice(old);
        let Some((value, weight)) = best_change else {
            return Ok(());
        };
        self.flip(&mut out[start..]);
        if old == NULL_VALUE || value <= &out[start..] {
            out.truncate(start);
            if weight > 0 {
                out.extend_from_slice(value);
            } else {
                // Seeking from the deleted value passes over all that was deleted before it.
                let mut key = Vec::new();
                self.write_key(group_key, &mut key);
                match shard.values(&key, value)?.next_entry()? {
                    Some(next) => out.extend_from_slice(next.value),
                    None => {
                        out.extend_from_slice(NULL_VALUE);
                        return Ok(());
                    }
                }
            }
        }
        self.flip(&mut out[start..]);
        Ok(())
    }
}
