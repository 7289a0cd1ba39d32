//! `string_agg` and `array_agg`. A group's values are kept in order, and read before and after a step that
//! changes them.
//!
//! Each is stored as an ordered row of the value and any separator. Rows that give no value are counted
//! under no bytes, since they too keep their group there.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use sluicedb_expr::AggregateFunction;
use sluicedb_flow::{Delta, Entry, FlowTransaction, Merge, Shard, StateTable, TableLayout};
use sluicedb_rows::{ChangeBatch, ColumnType, RowEncoder};
use sluicedb_store::Snapshot;

use crate::collection::Collection;
use crate::encoded::RowOutput;
use crate::order::{SortKeys, split};
use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::{Collect, Error, Result};

const NO_VALUE: &[u8] = &[];

pub(crate) struct CollectValues {
    collect: Collect,
    output: Vec<ColumnType>,
    tables: StateTables,
    layout: TableLayout,
    changes: Delta,
}

impl CollectValues {
    pub(crate) fn new(
        collect: &Collect,
        input: &[ColumnType],
        tables: StateTables,
    ) -> Result<Self> {
        let is_text = |column: usize| input[column].to_arrow() == ColumnType::Text.to_arrow();
        let fits = match collect.function {
            AggregateFunction::StringAgg => {
                is_text(collect.argument) && collect.separator.is_none_or(is_text)
            }
            AggregateFunction::ArrayAgg => collect.separator.is_none(),
            _ => false,
        };
        if !fits
            || collect
                .filter
                .is_some_and(|at| input[at] != ColumnType::Boolean)
        {
            return Err(Error::Plan("a collect does not fit its input"));
        }
        let result = collect
            .function
            .result_type(Some(input[collect.argument]))?;
        let keys = collect.group_by.iter().map(|&column| input[column]);
        let layout = tables.layout(0, Merge::Sum)?;
        Ok(Self {
            collect: collect.clone(),
            output: keys.chain([result]).collect(),
            tables,
            layout,
            changes: Delta::new(layout),
        })
    }

    /// Emits the groups that are stored in one vnode.
    pub(crate) fn emit_stored(
        &self,
        snapshot: &Snapshot,
        vnode: usize,
        output: &mut dyn Output,
    ) -> Result<()> {
        let mut groups = Vec::<(Vec<u8>, Collection)>::new();
        self.layout.try_scan(snapshot, vnode, |entry| {
            if groups.last().is_none_or(|(key, _)| key != entry.key) {
                groups.push((entry.key.to_vec(), Collection::default()));
            }
            groups
                .last_mut()
                .map_or(Ok(()), |(_, collection)| self.add(collection, entry))
        })?;
        let mut output = RowOutput::new(&self.output, output);
        for (key, collection) in groups {
            self.emit(&key, collection, 1, &mut output)?;
        }
        output.flush()
    }

    fn read(&self, shard: Shard<'_>, group: &[u8]) -> Result<Collection> {
        let (mut entries, mut collection) = (shard.values(group, &[])?, Collection::default());
        while let Some(entry) = entries.next_entry()? {
            self.add(&mut collection, entry)?;
        }
        Ok(collection)
    }

    fn emit(
        &self,
        group: &[u8],
        collection: Collection,
        weight: i64,
        output: &mut RowOutput<'_>,
    ) -> Result<()> {
        if collection == Collection::NoRows {
            return Ok(());
        }
        let mut row = group.to_vec();
        match collection.write(self.collect.function, &mut row) {
            Ok(()) => return output.push(&row, weight),
            Err(message) => output.fail(message, weight),
        }
        Ok(())
    }

    fn add(&self, collection: &mut Collection, entry: Entry<'_>) -> Result<()> {
        if entry.value == NO_VALUE {
            *collection = Collection::NoValues;
            return Ok(());
        }
        let copies = usize::try_from(entry.weight).unwrap_or(0);
        collection.add(self.collect.function, split(entry.value)?.1, copies)
    }
}

impl Stage for CollectValues {
    fn push(&mut self, _: usize, batch: ChangeBatch, _: &mut dyn Output) -> Result<()> {
        let collect = &self.collect;
        let key_columns = batch.select(&collect.group_by);
        let columns = batch.select(&[&[collect.argument], collect.separator.as_slice()].concat());
        let (keys, values) = (
            RowEncoder::canonical(&key_columns),
            RowEncoder::exact(&columns),
        );
        let order = SortKeys::new(&collect.order, &batch);
        let filter = collect.filter.map(|at| batch.columns()[at].as_boolean());
        let takes_nulls = collect.function == AggregateFunction::ArrayAgg;
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for (row, &weight) in batch.weights().iter().enumerate() {
            key.clear();
            keys.encode(row, &mut key);
            value.clear();
            if filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
                && (takes_nulls || columns[0].is_valid(row))
            {
                order.write_ordered(&values, row, &mut value);
            }
            (self.changes).push(self.tables.vnode_of(&key), &key, &value, weight);
        }
        Ok(())
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        // A row without a value, which is never removed, keeps the only group there.
        if self.collect.group_by.is_empty()
            && !StateTable::may_have_entries(transaction, self.layout, 0)?
        {
            self.changes.push(0, &[], NO_VALUE, 1);
        }
        let changes = self.changes.sort();
        if changes.is_empty() {
            return Ok(());
        }
        let mut values = StateTable::take(transaction, self.layout)?;
        let mut before = Vec::new();
        for vnode in changes.vnodes() {
            let (shard, entries) = (
                values.shard(transaction, vnode)?,
                Vec::from_iter(changes.entries(vnode)),
            );
            for own in entries.chunk_by(|a, b| a.key == b.key) {
                if !stays_the_same(shard, own)? {
                    before.push((vnode, own[0].key, self.read(shard, own[0].key)?));
                }
            }
        }
        values.apply(transaction, &changes)?;
        let mut output = RowOutput::new(&self.output, output);
        for (vnode, group, old) in before {
            let new = self.read(values.shard(transaction, vnode)?, group)?;
            if old != new {
                self.emit(group, old, -1, &mut output)?;
                self.emit(group, new, 1, &mut output)?;
            }
        }
        values.put_back(transaction);
        output.flush()
    }
}

/// Whether a group's changes are all to rows without a value, and it has rows before and after them.
fn stays_the_same(shard: Shard<'_>, changes: &[Entry<'_>]) -> Result<bool> {
    let [
        Entry {
            key,
            value: [],
            weight,
            ..
        },
    ] = changes
    else {
        return Ok(false);
    };
    let (mut entries, mut rows) = (shard.values(key, &[])?, 0);
    while let Some(entry) = entries.next_entry()? {
        rows = entry.weight.saturating_add(rows);
        if rows.saturating_add(*weight) > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}
