//! Joins. Each side keeps its rows under their join key, and a step's changes meet the other side:
//! `Δ(L ⋈ R) = ΔL ⋈ R + L ⋈ ΔR + ΔL ⋈ ΔR`, with L and R as they were before the step.

mod conditional;
mod pairs;
mod unmatched;

use sluicedb_expr::Evaluator;
use sluicedb_flow::{Delta, Entry, FlowTransaction, Merge, Shard, SortedDelta, StateTable};
use sluicedb_rows::{ChangeBatch, ColumnType, RowEncoder};

use self::conditional::ConditionalPadding;
use self::pairs::{JoinOutput, Side};
use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::{Join, JoinKind, Result};

/// The left and right rows come first among the state tables, then their counts of matches.
const MATCHES_TABLES: usize = 2;

struct Input {
    key_columns: Vec<usize>,
    types: Vec<ColumnType>,
    keeps_unmatched: bool,
    changes: Delta,
    /// Of the rows with a NULL in their key, if they are kept. They are stored only so that the
    /// join's whole output can be told from its state.
    unmatchable: Delta,
}

pub(crate) struct HashJoin {
    inputs: [Input; 2],
    tables: StateTables,
    nulls_match: bool,
    condition: Option<Evaluator>,
}

/// A step's changes to one key, on each side.
struct KeyChanges<'a> {
    key: &'a [u8],
    changes: [&'a [Entry<'a>]; 2],
}

impl HashJoin {
    pub(crate) fn new(join: &Join, types: [&[ColumnType]; 2], tables: StateTables) -> Result<Self> {
        let (left_keys, right_keys) = join.keys.iter().copied().unzip();
        let input = |side: Side, key_columns: Vec<usize>, outer: JoinKind| -> Result<Input> {
            Ok(Input {
                key_columns,
                types: types[side as usize].to_vec(),
                keeps_unmatched: join.kind == outer || join.kind == JoinKind::Full,
                changes: Delta::new(tables.layout(side as usize, Merge::Sum)?),
                unmatchable: Delta::new(tables.layout(side as usize, Merge::Sum)?),
            })
        };
        let compile = |condition| Evaluator::new(std::slice::from_ref(condition), &types.concat());
        Ok(Self {
            inputs: [
                input(Side::Left, left_keys, JoinKind::Left)?,
                input(Side::Right, right_keys, JoinKind::Right)?,
            ],
            nulls_match: join.nulls_match,
            condition: join.condition.as_ref().map(compile).transpose()?,
            tables,
        })
    }

    fn types(&self) -> [&[ColumnType]; 2] {
        self.inputs.each_ref().map(|input| input.types.as_slice())
    }

    fn outer_sides(&self) -> impl Iterator<Item = Side> {
        Side::BOTH
            .into_iter()
            .filter(|&side| self.inputs[side as usize].keeps_unmatched)
    }

    fn join_keys(
        &self,
        keys: &[KeyChanges<'_>],
        shards: [Shard<'_>; 2],
        output: &mut JoinOutput<'_>,
    ) -> Result<()> {
        for key in keys {
            let stored_rows = emit_matches(key, shards, output)?;
            for side in self.outer_sides().filter(|_| self.condition.is_none()) {
                unmatched::by_key(
                    side,
                    key,
                    shards,
                    stored_rows[side.other() as usize],
                    output,
                )?;
            }
        }

        Ok(())
    }
}

/// Returns the number of stored rows of each side that had to be read.
fn emit_matches(
    key: &KeyChanges<'_>,
    shards: [Shard<'_>; 2],
    output: &mut JoinOutput<'_>,
) -> Result<[Option<i64>; 2]> {
    let mut emit = |side: Side, row: Entry<'_>, other: Entry<'_>| {
        output.matched(
            side.arrange(row.value, other.value),
            [row.weight, other.weight],
        )
    };
    let mut stored_rows = [None; 2];
    for side in Side::BOTH {
        let changes = key.changes[side as usize];
        if changes.is_empty() {
            continue;
        }
        let mut stored = shards[side.other() as usize].values(key.key, &[])?;
        let count: &mut i64 = stored_rows[side.other() as usize].insert(0);
        while let Some(other) = stored.next_entry()? {
            *count = count.saturating_add(other.weight);
            changes.iter().try_for_each(|&row| emit(side, row, other))?;
        }
    }
    for &left in key.changes[Side::Left as usize] {
        key.changes[Side::Right as usize]
            .iter()
            .try_for_each(|&right| emit(Side::Left, left, right))?;
    }
    Ok(stored_rows)
}

/// Lines up the changes of the two sides, which are each in key order.
fn by_key<'a>(mut sides: [&'a [Entry<'a>]; 2]) -> Vec<KeyChanges<'a>> {
    let mut keys = Vec::new();
    while let Some(key) = sides
        .iter()
        .filter_map(|side| Some(side.first()?.key))
        .min()
    {
        let changes = sides.each_mut().map(|side| {
            let (changes, rest) =
                side.split_at(side.iter().take_while(|entry| entry.key == key).count());
            *side = rest;
            changes
        });
        keys.push(KeyChanges { key, changes });
    }
    keys
}

impl Stage for HashJoin {
    fn push(&mut self, input: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        let side = Side::BOTH[input];
        let input = &mut self.inputs[input];
        let key_columns = batch.select(&input.key_columns);
        let (keys, rows) = (
            RowEncoder::canonical(&key_columns),
            RowEncoder::exact(batch.columns()),
        );
        let (mut key, mut row, mut never_match) = (Vec::new(), Vec::new(), Vec::new());
        for (index, &weight) in batch.weights().iter().enumerate() {
            let changes = match !self.nulls_match && keys.has_null(index) {
                false => &mut input.changes,
                true if input.keeps_unmatched => {
                    never_match.push(index as u32);
                    &mut input.unmatchable
                }
                true => continue,
            };
            key.clear();
            row.clear();
            keys.encode(index, &mut key);
            rows.encode(index, &mut row);
            changes.push(self.tables.vnode_of(&key), &key, &row, weight);
        }
        if !never_match.is_empty() {
            let other_types = &self.inputs[side.other() as usize].types;
            output.emit(pairs::padded(side, &batch.take(never_match), other_types))?;
        }
        Ok(())
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        for input in self
            .inputs
            .iter_mut()
            .filter(|input| !input.unmatchable.is_empty())
        {
            StateTable::write(transaction, &input.unmatchable.sort())?;
        }
        let changes: [SortedDelta; 2] = self.inputs.each_mut().map(|input| input.changes.sort());
        let mut vnodes: Vec<usize> = changes.iter().flat_map(SortedDelta::vnodes).collect();
        if vnodes.is_empty() {
            return Ok(());
        }
        vnodes.sort_unstable();
        vnodes.dedup();

        let mut left = StateTable::take(transaction, self.tables.layout(0, Merge::Sum)?)?;
        let mut right = StateTable::take(transaction, self.tables.layout(1, Merge::Sum)?)?;
        let mut conditional = Vec::new();
        if let Some(condition) = &self.condition {
            for side in self.outer_sides() {
                let layout = self
                    .tables
                    .layout(MATCHES_TABLES + side as usize, Merge::Sum)?;
                conditional.push(ConditionalPadding::take(
                    transaction,
                    layout,
                    side,
                    condition,
                    self.types(),
                )?);
            }
        }
        let mut output = JoinOutput::new(self.types(), self.condition.as_ref(), output);
        for vnode in vnodes {
            let entries: [Vec<Entry<'_>>; 2] =
                changes.each_ref().map(|side| side.entries(vnode).collect());
            let shards = [
                left.shard(transaction, vnode)?,
                right.shard(transaction, vnode)?,
            ];
            let keys = by_key([&entries[0], &entries[1]]);
            self.join_keys(&keys, shards, &mut output)?;
            for padding in &mut conditional {
                padding.update(transaction, vnode, &keys, shards, &mut output)?;
            }
        }
        output.flush()?;
        conditional
            .into_iter()
            .try_for_each(|padding| padding.put_back(transaction))?;
        for (mut table, changes) in [left, right].into_iter().zip(changes) {
            table.apply(transaction, &changes)?;
            table.put_back(transaction);
        }
        Ok(())
    }
}
