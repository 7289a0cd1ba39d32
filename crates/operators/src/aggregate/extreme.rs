//! `min` and `max`. All values of a group are kept in order, best first, so that when the best is
//! deleted the next is one seek away.
//!
//! A value is stored under its group's key followed by the number of the call (u16).

use arrow_array::Array;
use sluicedb_flow::{Delta, Entry, Shard};
use sluicedb_rows::{ChangeBatch, ColumnType, NULL_VALUE, RowEncoder};

use super::groups::Groups;
use crate::Result;
use crate::state::StateTables;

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

    pub(super) fn record(
        &self,
        batch: &ChangeBatch,
        group_of_row: &[u32],
        groups: &Groups,
        tables: &StateTables,
        changes: &mut Delta,
    ) {
        let column = &batch.columns()[self.argument];
        let values = RowEncoder::exact(std::slice::from_ref(column));
        let (mut key, mut value) = (Vec::new(), Vec::new());
        let nulls = column.nulls();
        for row in (0..batch.len()).filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row))) {
            let group_key = groups.key(group_of_row[row] as usize);
            self.write_key(group_key, &mut key);
            value.clear();
            values.encode(row, &mut value);
            self.flip(&mut value);
            changes.push(
                tables.vnode_of(group_key),
                &key,
                &value,
                batch.weights()[row],
            );
        }
    }

    /// Appends a group's new result to `out`. `old` is its last result, `best_change` the first of
    /// this step's changes to its values, and `shard` already has those changes.
    pub(super) fn write_result(
        &self,
        group_key: &[u8],
        old: &[u8],
        best_change: Option<Entry<'_>>,
        shard: Shard<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let start = out.len();
        out.extend_from_slice(old);
        let Some(change) = best_change else {
            return Ok(());
        };
        self.flip(&mut out[start..]);
        if old == NULL_VALUE || change.value <= &out[start..] {
            out.truncate(start);
            if change.weight > 0 {
                out.extend_from_slice(change.value);
            } else {
                // Seeking from the deleted value passes over all that was deleted before it.
                let mut key = Vec::new();
                self.write_key(group_key, &mut key);
                match shard.values(&key, change.value)?.next_entry()? {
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
