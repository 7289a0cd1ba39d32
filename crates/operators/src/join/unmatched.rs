//! The rows that an outer join pads with NULLs.
//!
//! No count of matches is stored, so a change to one side never rewrites the other. A stored row
//! changes its padding when its matches go from none to some or back; a changed row is padded if it
//! has no matches after the step.

use sluicedb_expr::Evaluator;
use sluicedb_flow::Shard;
use sluicedb_rows::{ColumnType, Failures, PackedRows};

use super::KeyChanges;
use super::pairs::{JoinOutput, Pairs, Side};
use crate::Result;

/// With no condition, all rows of a key share their fate. `known_others` is the number of stored
/// rows that the other side has for the key, if they have been read already.
pub(super) fn by_key(
    side: Side,
    key: &KeyChanges<'_>,
    shards: [Shard<'_>; 2],
    known_others: Option<i64>,
    output: &mut JoinOutput<'_>,
) -> Result<()> {
    let gained: i64 = key.changes[side.other() as usize]
        .iter()
        .map(|other| other.weight)
        .sum();
    let others = match known_others {
        Some(count) => count,
        None => count_past(shards[side.other() as usize], key.key, (-gained).max(0))?,
    };
    let (was_unmatched, is_unmatched) = (others == 0, others.saturating_add(gained) == 0);
    if was_unmatched != is_unmatched {
        let mut stored = shards[side as usize].values(key.key, &[])?;
        while let Some(row) = stored.next_entry()? {
            output.unmatched(
                side,
                row.value,
                if is_unmatched {
                    row.weight
                } else {
                    -row.weight
                },
            )?;
        }
    }
    if is_unmatched {
        for row in key.changes[side as usize] {
            output.unmatched(side, row.value, row.weight)?;
        }
    }
    Ok(())
}

/// Counts the rows of a key, but stops once there are more than `enough`.
fn count_past(shard: Shard<'_>, key: &[u8], enough: i64) -> Result<i64> {
    let (mut stored, mut count) = (shard.values(key, &[])?, 0);
    while count <= enough
        && let Some(row) = stored.next_entry()?
    {
        count += row.weight;
    }
    Ok(count)
}

/// With a condition, each row has matches of its own.
pub(super) fn by_row(
    side: Side,
    keys: &[KeyChanges<'_>],
    shards: [Shard<'_>; 2],
    condition: &Evaluator,
    types: [&[ColumnType]; 2],
    output: &mut JoinOutput<'_>,
) -> Result<()> {
    let mut rows = PackedRows::default();
    // For each of `rows`: its key, and whether it is stored or comes with this step.
    let mut origins: Vec<(&KeyChanges<'_>, bool)> = Vec::new();
    for key in keys {
        key.changes[side as usize]
            .iter()
            .for_each(|row| rows.push(row.value, row.weight));
        origins.resize(rows.len(), (key, false));
        if !key.changes[side.other() as usize].is_empty() {
            let mut stored = shards[side as usize].values(key.key, &[])?;
            while let Some(row) = stored.next_entry()? {
                rows.push(row.value, row.weight);
            }
            origins.resize(rows.len(), (key, true));
        }
    }

    let mut counter = MatchCounter::new(condition, types, rows.len());
    for (index, (key, _)) in origins.iter().enumerate() {
        for other in key.changes[side.other() as usize] {
            counter.add(
                index,
                side.arrange(rows.row(index), other.value),
                other.weight,
            )?;
        }
    }
    let gained = counter.finish()?;

    let mut counter = MatchCounter::new(condition, types, rows.len());
    let affected = || {
        origins
            .iter()
            .enumerate()
            .filter(|(index, (_, is_stored))| !is_stored || gained[*index] != 0)
    };
    for (index, (key, _)) in affected() {
        let mut stored = shards[side.other() as usize].values(key.key, &[])?;
        while let Some(other) = stored.next_entry()? {
            counter.add(
                index,
                side.arrange(rows.row(index), other.value),
                other.weight,
            )?;
        }
    }
    let before = counter.finish()?;

    for (index, &(_, is_stored)) in affected() {
        let was_padded = is_stored && before[index] == 0;
        let change = i64::from(before[index] + gained[index] == 0) - i64::from(was_padded);
        if change != 0 {
            output.unmatched(side, rows.row(index), change * rows.weights()[index])?;
        }
    }
    Ok(())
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
