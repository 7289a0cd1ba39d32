//! Inserts, updates and deletes, as batches of Arrow columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use sluicedb_rows::{
    ChangeBatch, Changed, Conflicts, DamagedRow, Inserted, OnConflict, PackedRows, RowDecoder,
    RowEncoder,
};
use sluicedb_store::Bytes;

use super::Transaction;
use super::rows::Placed;
use crate::tables::Shape;
use crate::{Error, Result};

impl Transaction {
    /// Takes the next values of an identity column.
    pub fn generate(&mut self, table: u32, column: usize, count: usize) -> Result<ArrayRef> {
        let table = self.table(table)?;
        let mut decoder = RowDecoder::new(&[table.columns[column].column_type]);
        for value in self.identity_values(&table, column, count)? {
            decoder.push(&mut &value[..])?;
        }
        Ok(decoder.finish()?.remove(0))
    }

    /// Adds rows that have all of the table's columns, in its types.
    pub fn insert(
        &mut self,
        table: u32,
        rows: &ChangeBatch,
        on_conflict: OnConflict,
        returning: bool,
    ) -> Result<Inserted> {
        let target = self.target(table)?;
        let encoder = RowEncoder::exact(rows.columns());
        let mut numbers = self.row_numbers(&target.shape.table, rows.len())?;
        let mut written = Tally::new(returning);
        let (mut keys, mut existing, mut proposed) = Default::default();
        for index in 0..rows.len() {
            let mut row = numbers.next().unwrap_or_default();
            encoder.encode(index, &mut row);
            match self.insert_row(&target, row)? {
                Placed::Written(row) => written.add(&row),
                Placed::Late => {}
                Placed::Taken(taken) => match on_conflict {
                    OnConflict::Fail => return Err(target.duplicate(&taken.proposed)),
                    OnConflict::Skip => {}
                    OnConflict::Report => {
                        self.report(&taken.key)?;
                        Vec::push(&mut keys, taken.key);
                        PackedRows::push(&mut existing, &taken.existing, 1);
                        PackedRows::push(&mut proposed, &taken.proposed, 1);
                    }
                },
            }
        }
        let conflicts = (!keys.is_empty()).then(|| {
            Ok::<_, Error>(Conflicts {
                keys: Arc::new(BinaryArray::from_iter_values(&keys)),
                existing: to_batch(&target.shape, &existing, 0..keys.len())?,
                proposed: to_batch(&target.shape, &proposed, 0..keys.len())?,
            })
        });
        Ok(Inserted {
            changed: written.finish(&target.shape)?,
            conflicts: conflicts.transpose()?.into_iter().collect(),
        })
    }

    /// Replaces rows, each given by its stored key and all its new columns. Keys need to be unique
    /// only at the end.
    pub fn update(
        &mut self,
        table: u32,
        changes: &[(ArrayRef, ChangeBatch)],
        returning: bool,
    ) -> Result<Changed> {
        let mut target = self.target(table)?;
        let (mut written, mut moving) = (Tally::new(returning), Vec::new());
        for (keys, rows) in changes {
            let encoder = RowEncoder::exact(rows.columns());
            for (index, key) in stored_keys(keys).enumerate() {
                let write = |row: &mut Vec<u8>| encoder.encode(index, row);
                if let Some(row) = self.update_row(&mut target, key, write, &mut moving)? {
                    written.add(&row);
                }
            }
        }
        for moved in moving {
            self.finish_move(&target, moved)?;
        }
        written.finish(&target.shape)
    }

    /// Removes rows by their stored keys.
    pub fn delete(&mut self, table: u32, keys: &ArrayRef, returning: bool) -> Result<Changed> {
        let (mut target, mut removed) = (self.target(table)?, Tally::new(returning));
        for key in stored_keys(keys) {
            if let Some(row) = self.delete_row(&mut target, key)? {
                removed.add(&row);
            }
        }
        removed.finish(&target.shape)
    }

    /// Notes that the statement goes on to update the row of a key, which it may do only once.
    fn report(&mut self, key: &Bytes) -> Result<()> {
        let written = self.proposal.writes.get(key);
        if written.is_some_and(|write| write.statement == self.statement)
            || !self.reported.insert(key.clone())
        {
            return Err(Error::Constraint(
                "ON CONFLICT DO UPDATE command cannot affect row a second time: the statement has two rows with one key".into(),
            ));
        }
        Ok(())
    }
}

fn stored_keys(keys: &ArrayRef) -> impl Iterator<Item = Bytes> {
    keys.as_binary::<i32>()
        .iter()
        .flatten()
        .map(Bytes::copy_from_slice)
}

/// Counts rows, and keeps them if they are to be returned.
struct Tally {
    count: u64,
    rows: Option<PackedRows>,
}

impl Tally {
    fn new(returning: bool) -> Self {
        Self {
            count: 0,
            rows: returning.then(PackedRows::default),
        }
    }

    fn add(&mut self, row: &[u8]) {
        self.count += 1;
        self.rows.iter_mut().for_each(|rows| rows.push(row, 1));
    }

    fn finish(self, shape: &Shape) -> Result<Changed> {
        let batches = (self.rows.iter()).flat_map(|rows| {
            rows.batches()
                .map(move |range| to_batch(shape, rows, range))
        });
        Ok(Changed {
            count: self.count,
            rows: batches.collect::<std::result::Result<_, _>>()?,
        })
    }
}

fn to_batch(
    shape: &Shape,
    rows: &PackedRows,
    range: std::ops::Range<usize>,
) -> std::result::Result<ChangeBatch, DamagedRow> {
    let (mut decoder, weights) = (RowDecoder::new(&shape.types), vec![1; range.len()]);
    for index in range {
        decoder.push(&mut rows.row(index))?;
    }
    Ok(ChangeBatch::new(
        decoder.finish()?.split_off(shape.first_column),
        weights,
    ))
}
