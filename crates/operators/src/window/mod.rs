//! Window functions. Each partition's rows are kept in order, each with its results and with the running
//! state that the next row's rest on.
//!
//! A step reads a *stretch* of rows around a change and computes it anew. If the change reaches past an
//! end of the stretch, it reads twice as many on that side and tries again. So the cost follows the
//! number of rows whose results change, and the width of their frames.

mod calls;
mod collector;
mod folds;
mod frames;
mod results;
mod stored;
mod stretch;
mod whole;

use sluicedb_flow::{Delta, Entry, FlowTransaction, Merge, Shard, StateTable, TableLayout};
use sluicedb_rows::{ChangeBatch, ColumnType, PackedRows};
use sluicedb_store::Snapshot;

use self::calls::Calls;
use self::results::Patch;
use self::stored::StoredRow;
use self::stretch::{Halt, Reach, Stretch};
use self::whole::Summary;
use crate::encoded::RowOutput;
use crate::order::push_ordered;
use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::{Result, Window};

const ROWS_TABLE: usize = 0;
const PARTITIONS_TABLE: usize = 1;

/// Each copy of a row is stored on its own, since it may have results of its own.
const MOST_COPIES: i64 = 1 << 24;
const TOO_MANY_COPIES: &str = "a window function was given more than 16777216 copies of one row at once; drop the view, since it can't recover";

pub(crate) struct WindowRows {
    window: Window,
    calls: Calls,
    tables: StateTables,
    rows: TableLayout,
    partitions: TableLayout,
    /// Ordered rows, by partition.
    changes: Delta,
}

/// What has been computed anew for a stretch.
struct Revision {
    reach: Reach,
    /// The first change that lies after the stretch.
    next_change: usize,
    /// The last stored row that was read.
    last_read: Vec<u8>,
    /// Stored rows that go or come.
    rows: PackedRows,
}

impl WindowRows {
    pub(crate) fn new(window: &Window, input: &[ColumnType], tables: StateTables) -> Result<Self> {
        let rows = tables.layout(ROWS_TABLE, Merge::Sum)?;
        Ok(Self {
            window: window.clone(),
            calls: Calls::new(window, input)?,
            rows,
            partitions: tables.layout(PARTITIONS_TABLE, Merge::Latest)?,
            tables,
            changes: Delta::new(rows),
        })
    }

    /// Emits the rows that are stored in one vnode.
    pub(crate) fn emit_stored(
        &self,
        snapshot: &Snapshot,
        vnode: usize,
        output: &mut dyn Output,
    ) -> Result<()> {
        let mut rows = PackedRows::default();
        (self.rows).scan(snapshot, vnode, |entry| {
            rows.push(entry.value, entry.weight)
        })?;
        let mut output = RowOutput::new(&self.calls.output, output);
        self.emit(&rows, &mut output)?;
        output.flush()
    }

    /// Emits what some stored rows stand for, except where one makes up for the one before it.
    fn emit(&self, rows: &PackedRows, output: &mut RowOutput<'_>) -> Result<()> {
        let (calls, mut buffer) = (self.window.calls.len(), Vec::new());
        let mut waiting: Option<(StoredRow<'_>, i64)> = None;
        for (row, weight) in rows.iter() {
            let row = StoredRow::parse(row)?;
            if let Some((last, last_weight)) = waiting.take() {
                if last_weight == -weight && last.gives_the_same(&row, calls)? {
                    continue;
                }
                last.emit(calls, last_weight, &mut buffer, output)?;
            }
            waiting = Some((row, weight));
        }
        waiting.map_or(Ok(()), |(row, weight)| {
            row.emit(calls, weight, &mut buffer, output)
        })
    }

    /// Takes one partition through its changes, in stretches that have no row in common.
    fn revise(
        &self,
        shard: Shard<'_>,
        changes: &[Entry<'_>],
        summary: &Summary,
    ) -> Result<Vec<Revision>> {
        let mut done: Vec<Revision> = Vec::new();
        let mut reach = match summary.has_new_results {
            true => Reach::ALL,
            false => Reach::around(0),
        };
        while reach.first_change < changes.len() {
            let (stored, is_open) = reach.read(shard, changes)?;
            let overlaps =
                |last: &mut Revision| !stored.is_empty() && *stored.row(0) <= *last.last_read;
            if let Some(last) = done.pop_if(overlaps) {
                reach = last.reach.joined(reach);
                continue;
            }
            let own = &changes[reach.first_change..];
            let attempt = Stretch::new(&stored, own, is_open).and_then(|mut stretch| {
                let patches = results::compute(&self.calls, &mut stretch, summary)?;
                Ok((stretch.changes, stored_changes(&stretch, &patches)?))
            });
            match attempt {
                Ok((taken, rows)) => {
                    let revision = Revision {
                        reach,
                        next_change: reach.first_change + taken,
                        last_read: stored
                            .iter()
                            .last()
                            .map_or(Vec::new(), |(row, _)| row.to_vec()),
                        rows,
                    };
                    reach = Reach::around(revision.next_change);
                    done.push(revision);
                }
                Err(Halt::Needs(side)) => reach.widen(side),
                Err(Halt::Failed(error)) => return Err(error),
            }
        }
        Ok(done)
    }
}

/// The stored rows that go and come, when each cell of a stretch has been patched.
fn stored_changes(stretch: &Stretch<'_>, patches: &[Patch]) -> Result<PackedRows> {
    let mut changes = PackedRows::default();
    (stretch.removed.iter()).for_each(|row| changes.push(row, -1));
    let mut new = Vec::new();
    for (at, row) in stretch.rows.iter().enumerate() {
        if !row.is_new() && !patches.iter().any(|patch| patch.get(at).is_some()) {
            continue;
        }
        new.clear();
        row.write_with(patches.iter().map(|patch| patch.get(at)), &mut new)?;
        if new != row.bytes {
            if !row.is_new() {
                changes.push(row.bytes, -1);
            }
            changes.push(&new, 1);
        }
    }
    Ok(changes)
}

impl Stage for WindowRows {
    fn push(&mut self, _: usize, batch: ChangeBatch, _: &mut dyn Output) -> Result<()> {
        let (partition_by, order) = (&self.window.partition_by, &self.window.order);
        push_ordered(&batch, partition_by, order, &self.tables, &mut self.changes);
        Ok(())
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        let changes = self.changes.sort();
        if changes.is_empty() {
            return Ok(());
        }
        let mut rows = StateTable::take(transaction, self.rows)?;
        let mut partitions = StateTable::take(transaction, self.partitions)?;
        let (mut new_rows, mut summaries) = (Delta::new(self.rows), Delta::new(self.partitions));
        let mut output = RowOutput::new(&self.calls.output, output);
        for vnode in changes.vnodes() {
            let mut entries: Vec<Entry<'_>> = changes.entries(vnode).collect();
            for _ in entries.extract_if(.., |entry| entry.weight > MOST_COPIES) {
                output.fail(TOO_MANY_COPIES.to_owned(), 1);
            }
            let shard = rows.shard(transaction, vnode)?;
            for own in entries.chunk_by(|a, b| a.key == b.key) {
                let (key, mut summary) = (own[0].key, Summary::default());
                if self.calls.has_whole() {
                    let old = partitions.shard(transaction, vnode)?.get(key)?;
                    summary = Summary::new(&self.calls, old.as_deref(), own, shard)?;
                    summaries.push(vnode, key, summary.stored(), summary.has_rows.into());
                }
                for revision in self.revise(shard, own, &summary)? {
                    self.emit(&revision.rows, &mut output)?;
                    for (row, weight) in revision.rows.iter() {
                        new_rows.push(vnode, key, row, weight);
                    }
                }
            }
            rows.apply(transaction, &new_rows.sort())?;
        }
        partitions.apply(transaction, &summaries.sort())?;
        rows.put_back(transaction);
        partitions.put_back(transaction);
        output.flush()
    }
}
