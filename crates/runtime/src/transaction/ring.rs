//! Keeps each partition of a ring buffer within its capacity. All its writers write its note, so
//! no two can fill the same place.

use std::ops::Bound;

use sluicedb_catalog::TableKind;
use sluicedb_rows::{ColumnType, DamagedRow, Value};
use sluicedb_store::{Bytes, KeyRange};

use super::Transaction;
use super::rows::Target;
use super::rules::encode_number;
use crate::Result;
use crate::tables::{Note, read_numbers, row_key, write_numbers};

struct Partition {
    /// The values that its rows have in common.
    values: Vec<u8>,
    count: u64,
    /// No row has a lower number. A search from here meets none of those that were removed.
    oldest: u64,
}

impl Transaction {
    /// Counts a row that is about to be written, and makes room for it.
    pub(super) fn enter_ring(&mut self, target: &Target, row: &[u8]) -> Result<()> {
        let TableKind::RingBuffer { capacity, .. } = target.shape.table.kind else {
            return Ok(());
        };
        let mut partition = self.partition(target, row)?;
        if partition.count >= capacity {
            let (key, stored) = self.oldest_row(target, &partition)?;
            let evicted = self.load(target, &stored)?;
            self.remove(target, key, stored, &evicted)?;
            partition.count -= 1;
            partition.oldest = number_of(&evicted)? + 1;
        }
        partition.oldest = match partition.count {
            0 => number_of(row)?,
            _ => number_of(row)?.min(partition.oldest),
        };
        partition.count += 1;
        self.set_partition(target, &partition)
    }

    /// Counts a row that has been removed.
    pub(super) fn leave_ring(&mut self, target: &Target, row: &[u8]) -> Result<()> {
        if !matches!(target.shape.table.kind, TableKind::RingBuffer { .. }) {
            return Ok(());
        }
        let mut partition = self.partition(target, row)?;
        partition.count = partition.count.checked_sub(1).ok_or(DamagedRow)?;
        self.set_partition(target, &partition)
    }

    fn partition(&self, target: &Target, row: &[u8]) -> Result<Partition> {
        let values = target.shape.key_values(&target.shape.fields(row)?)?;
        let note = self.get(&Note::Partition.key(target.shape.table.id, &values))?;
        let [count, oldest] = read_numbers(note)?;
        Ok(Partition {
            values,
            count,
            oldest,
        })
    }

    fn set_partition(&mut self, target: &Target, partition: &Partition) -> Result<()> {
        let key = Note::Partition.key(target.shape.table.id, &partition.values);
        let note =
            (partition.count > 0).then(|| write_numbers(&[partition.count, partition.oldest]));
        self.put(key.clone(), self.get(&key)?, note)
    }

    fn oldest_row(&self, target: &Target, partition: &Partition) -> Result<(Bytes, Bytes)> {
        let mut start = row_key(target.shape.table.id, &partition.values);
        let end = KeyRange::prefix(&start).end().map(Bytes::copy_from_slice);
        start.extend(encode_number(partition.oldest));
        let mut rows = self
            .snapshot()
            .range(KeyRange::new(Bound::Included(start.into()), end));
        Ok(rows.next().ok_or(DamagedRow)??)
    }
}

fn number_of(mut row: &[u8]) -> Result<u64> {
    let number = Value::read(ColumnType::BigInt, &mut row)?.as_i64();
    Ok(number.ok_or(DamagedRow)? as u64)
}
