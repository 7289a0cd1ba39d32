//! The rows that an outer join with a condition pads with NULLs.
//!
//! Each row has matches of its own, and finding them again would mean reading the whole other side
//! of its key. So a state table counts them: its entry for a row weighs as much as the row's pairs.

use sluicedb_expr::Evaluator;
use sluicedb_flow::{Delta, FlowTransaction, Shard, StateTable, TableLayout};
use sluicedb_rows::{ColumnType, Failures, PackedRows};

use super::KeyChanges;
use super::pairs::{JoinOutput, Pairs, Side};
use crate::Result;

/// One outer side, for the length of one step.
pub(super) struct ConditionalPadding<'a> {
    side: Side,
    condition: &'a Evaluator,
    types: [&'a [ColumnType]; 2],
    pairs: StateTable,
    pair_changes: Delta,
}

impl<'a> ConditionalPadding<'a> {
    pub(super) fn take(
        transaction: &mut FlowTransaction,
        layout: TableLayout,
        side: Side,
        condition: &'a Evaluator,
        types: [&'a [ColumnType]; 2],
    ) -> Result<Self> {
        Ok(Self {
            side,
            condition,
            types,
            pairs: StateTable::take(transaction, layout)?,
            pair_changes: Delta::new(layout),
        })
    }

    pub(super) fn put_back(mut self, transaction: &mut FlowTransaction) -> Result<()> {
        self.pairs.apply(transaction, &self.pair_changes.sort())?;
        self.pairs.put_back(transaction);
        Ok(())
    }

    pub(super) fn update(
        &mut self,
        transaction: &FlowTransaction,
        vnode: usize,
        keys: &[KeyChanges<'_>],
        shards: [Shard<'_>; 2],
        output: &mut JoinOutput<'_>,
    ) -> Result<()> {
        let (own, other) = (self.side as usize, self.side.other() as usize);
        let mut rows = PackedRows::default();
        // For each of `rows`: its key, and whether it is stored or comes with this step.
        let mut origins: Vec<(&KeyChanges<'_>, bool)> = Vec::new();
        for key in keys {
            key.changes[own]
                .iter()
                .for_each(|row| rows.push(row.value, row.weight));
            origins.resize(rows.len(), (key, false));
            if !key.changes[other].is_empty() {
                let mut stored = shards[own].values(key.key, &[])?;
                while let Some(row) = stored.next_entry()? {
                    rows.push(row.value, row.weight);
                }
                origins.resize(rows.len(), (key, true));
            }
        }

        // A stored row needs only the matches that it gains; one that comes or goes needs them all.
        let mut counter = MatchCounter::new(self.condition, self.types, rows.len());
        for (index, &(key, is_stored)) in origins.iter().enumerate() {
            let mut count = |value: &[u8], weight: i64| {
                counter.add(index, self.side.arrange(rows.row(index), value), weight)
            };
            key.changes[other]
                .iter()
                .try_for_each(|row| count(row.value, row.weight))?;
            if !is_stored {
                let mut stored = shards[other].values(key.key, &[])?;
                while let Some(row) = stored.next_entry()? {
                    count(row.value, row.weight)?;
                }
            }
        }

        let stored_pairs = self.pairs.shard(transaction, vnode)?;
        for (((row, weight), &(key, is_stored)), matches) in
            rows.iter().zip(&origins).zip(counter.finish()?)
        {
            let gained = weight.wrapping_mul(matches);
            let padded = match (is_stored, gained) {
                (false, 0) => weight,
                (false, _) | (true, 0) => 0,
                (true, _) => {
                    let mut entries = stored_pairs.values(key.key, row)?;
                    let before = entries
                        .next_entry()?
                        .filter(|entry| entry.value == row)
                        .map_or(0, |entry| entry.weight);
                    weight * (i64::from(before.wrapping_add(gained) == 0) - i64::from(before == 0))
                }
            };
            if gained != 0 {
                self.pair_changes.push(vnode, key.key, row, gained);
            }
            if padded != 0 {
                output.unmatched(self.side, row, padded)?;
            }
        }
        Ok(())
    }
}

/// Adds up, for each of some rows, the weights of the pairs that meet the condition.
struct MatchCounter<'a> {
    condition: &'a Evaluator,
    pairs: Pairs,
    row_of_pair: Vec<usize>,
    matches: Vec<i64>,
}

impl<'a> MatchCounter<'a> {
    fn new(condition: &'a Evaluator, types: [&[ColumnType]; 2], rows: usize) -> Self {
        Self {
            condition,
            pairs: Pairs::new(types),
            row_of_pair: Vec::new(),
            matches: vec![0; rows],
        }
    }

    fn add(&mut self, row: usize, pair: [&[u8]; 2], weight: i64) -> Result<()> {
        self.row_of_pair.push(row);
        if self.pairs.push(pair.map(Some), weight)? {
            self.evaluate()
        } else {
            Ok(())
        }
    }

    fn evaluate(&mut self) -> Result<()> {
        if let Some(batch) = self.pairs.take()? {
            // A pair that fails is reported where matches are emitted, and must not count twice.
            let mask = self
                .condition
                .evaluate_mask(&batch, &mut Failures::default());
            for pair in mask.values().set_indices() {
                self.matches[self.row_of_pair[pair]] += batch.weights()[pair];
            }
        }
        self.row_of_pair.clear();
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<i64>> {
        self.evaluate()?;
        Ok(self.matches)
    }
}
