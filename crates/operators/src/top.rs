//! The first rows of each group. All rows are kept in order, and a step reads those of a group that it
//! touches up to the last place that is wanted, before and after its changes.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow_array::Int64Array;
use sluicedb_flow::{Delta, Entry, FlowTransaction, Merge, SortedDelta, StateTable, TableLayout};
use sluicedb_rows::{ChangeBatch, ColumnType, DamagedRow, PackedRows, RowDecoder, RowEncoder};
use sluicedb_store::Snapshot;

use crate::order::{SortKeys, split};
use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::{Ranking, Result, Top};

pub(crate) struct TopRows {
    top: Top,
    types: Vec<ColumnType>,
    tables: StateTables,
    layout: TableLayout,
    changes: Delta,
}

impl TopRows {
    pub(crate) fn new(top: &Top, input: &[ColumnType], tables: StateTables) -> Result<Self> {
        let layout = tables.layout(0, Merge::Sum)?;
        Ok(Self {
            top: top.clone(),
            types: input.to_vec(),
            tables,
            layout,
            changes: Delta::new(layout),
        })
    }

    /// The places that are emitted, from 0.
    fn wanted(&self) -> Range<i64> {
        let Top { offset, limit, .. } = self.top;
        offset..offset.saturating_add(limit.unwrap_or(i64::MAX))
    }

    /// Emits what the rows that are stored in one vnode give.
    pub(crate) fn emit_stored(
        &self,
        snapshot: &Snapshot,
        vnode: usize,
        output: &mut dyn Output,
    ) -> Result<()> {
        let mut found = Delta::new(self.layout);
        let (mut group, mut walk) = (Vec::new(), Walk::new(self.top.ranking, self.wanted(), 1));
        let mut outcome = Ok(());
        self.layout.scan(snapshot, vnode, |entry| {
            if entry.key != group {
                entry.key.clone_into(&mut group);
                walk = Walk::new(self.top.ranking, self.wanted(), 1);
            }
            if let Err(error) = walk.take(entry, &mut found) {
                outcome = Err(error);
            }
        })?;
        outcome?;
        self.emit(&found.sort(), output)
    }

    /// Adds the rows in `places` of each group that `changes` touches to `found`, times `sign`.
    fn read(
        &self,
        (rows, transaction): (&mut StateTable, &FlowTransaction),
        changes: &SortedDelta,
        (places, sign): (Range<i64>, i64),
        found: &mut Delta,
    ) -> Result<()> {
        for vnode in changes.vnodes() {
            let (shard, mut last_group) = (rows.shard(transaction, vnode)?, None);
            for group in changes.entries(vnode).map(|entry| entry.key) {
                if last_group.replace(group) == Some(group) {
                    continue;
                }
                let mut walk = Walk::new(self.top.ranking, places.clone(), sign);
                let mut entries = shard.values(group, &[])?;
                while let Some(entry) = entries.next_entry()?
                    && walk.take(entry, found)?.is_continue()
                {}
            }
        }
        Ok(())
    }

    /// The keys of `found` are ranks, and its values are rows.
    fn emit(&self, found: &SortedDelta, output: &mut dyn Output) -> Result<()> {
        let (mut rows, mut ranks) = (PackedRows::default(), Vec::new());
        for entry in found.entries(0) {
            rows.push(entry.value, entry.weight);
            let rank = entry.key.try_into().map_err(|_| DamagedRow)?;
            ranks.push(i64::from_be_bytes(rank));
        }
        for range in rows.batches() {
            let mut decoder = RowDecoder::new(&self.types);
            (range.clone()).try_for_each(|at| decoder.push(&mut rows.row(at)))?;
            let mut columns = decoder.finish()?;
            if self.top.ranking.is_some() {
                let ranks = Int64Array::from(ranks[range.clone()].to_vec());
                columns.push(Arc::new(ranks));
            }
            output.emit(ChangeBatch::new(columns, rows.weights()[range].to_vec()))?;
        }
        Ok(())
    }
}

impl Stage for TopRows {
    fn push(&mut self, _: usize, batch: ChangeBatch, _: &mut dyn Output) -> Result<()> {
        let group_columns = batch.select(&self.top.group_by);
        let groups = RowEncoder::canonical(&group_columns);
        let rows = RowEncoder::exact(batch.columns());
        let order = SortKeys::new(&self.top.order, &batch);
        let (mut group, mut value) = (Vec::new(), Vec::new());
        for (row, &weight) in batch.weights().iter().enumerate() {
            group.clear();
            groups.encode(row, &mut group);
            value.clear();
            order.write_ordered(&rows, row, &mut value);
            (self.changes).push(self.tables.vnode_of(&group), &group, &value, weight);
        }
        Ok(())
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let (changes, mut found) = (self.changes.sort(), Delta::new(self.layout));
        // With only an offset, the result is the input less the rows that are skipped.
        let (places, sign) = match (self.top.limit, self.top.ranking) {
            (None, None) => {
                for entry in changes.vnodes().flat_map(|vnode| changes.entries(vnode)) {
                    found.push(0, &NO_RANK, split(entry.value)?.1, entry.weight);
                }
                (0..self.top.offset, -1)
            }
            _ => (self.wanted(), 1),
        };
        let mut rows = StateTable::take(transaction, self.layout)?;
        let before = (places.clone(), -sign);
        self.read((&mut rows, transaction), &changes, before, &mut found)?;
        rows.apply(transaction, &changes)?;
        self.read(
            (&mut rows, transaction),
            &changes,
            (places, sign),
            &mut found,
        )?;
        rows.put_back(transaction);
        self.emit(&found.sort(), output)
    }
}

const NO_RANK: [u8; 8] = [0; 8];

/// Goes through one group's rows in order.
struct Walk {
    ranking: Option<Ranking>,
    places: Range<i64>,
    sign: i64,
    passed: i64,
    /// The sort key of the last row, and its place among ties.
    peers: Option<(Vec<u8>, i64)>,
}

impl Walk {
    fn new(ranking: Option<Ranking>, places: Range<i64>, sign: i64) -> Self {
        Self {
            ranking,
            places,
            sign,
            passed: 0,
            peers: None,
        }
    }

    /// Adds the copies of the next row that are in place to `found`. Breaks once no later row can be.
    fn take(&mut self, entry: Entry<'_>, found: &mut Delta) -> Result<ControlFlow<()>> {
        let (sort_key, row) = split(entry.value)?;
        let first = self.passed;
        self.passed = first.saturating_add(entry.weight);
        let copies = first.max(self.places.start)..self.passed.min(self.places.end);
        let mut add = |rank: [u8; 8], weight: i64| found.push(0, &rank, row, self.sign * weight);
        let next = match self.ranking {
            None => {
                if !copies.is_empty() {
                    add(NO_RANK, copies.end - copies.start);
                }
                self.passed
            }
            Some(Ranking::RowNumber) => {
                copies.for_each(|place| add((place + 1).to_be_bytes(), 1));
                self.passed
            }
            Some(ranking) => {
                let place = match &self.peers {
                    Some((key, place)) if key == sort_key => *place,
                    Some((_, place)) if ranking == Ranking::DenseRank => place + 1,
                    _ => first,
                };
                self.peers = Some((sort_key.to_vec(), place));
                if self.places.contains(&place) {
                    add((place + 1).to_be_bytes(), entry.weight);
                }
                place
            }
        };
        Ok(match next < self.places.end {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        })
    }
}
