//! Sessions. Each row is stored as it is emitted, under its partition's key, and so in the order of time.
//!
//! Any one row tells its session's bounds. So a step reads whole sessions only where those may move.

use std::ops::Range;

use sluicedb_flow::{Delta, Entry, FlowTransaction, Merge, Shard, StateTable, TableLayout};
use sluicedb_rows::{ChangeBatch, ColumnType, PackedRows, RowEncoder, read_integer, write_integer};
use sluicedb_store::Snapshot;

use crate::encoded::RowOutput;
use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::{Error, Result, Session};

/// Where a session's end is in a stored row.
pub(crate) const END_COLUMN: usize = 2;

pub(crate) struct Sessions {
    session: Session,
    output: Vec<ColumnType>,
    tables: StateTables,
    layout: TableLayout,
    changes: Delta,
}

/// A row before and after a step.
struct Row<'a> {
    time: i64,
    /// The other columns, encoded.
    rest: &'a [u8],
    /// The session that it was in, which is empty if it was not there.
    was_in: Range<i64>,
    copies_before: i64,
    gained: i64,
}

impl<'a> Row<'a> {
    fn of_change(change: &Entry<'a>) -> Result<Self> {
        let mut rest = change.value;
        Ok(Self {
            time: read_integer(&mut rest)?,
            rest,
            was_in: 0..0,
            copies_before: 0,
            gained: change.weight,
        })
    }

    fn of_stored(mut rest: &'a [u8], copies: i64) -> Result<Self> {
        Ok(Self {
            time: read_integer(&mut rest)?,
            was_in: read_integer(&mut rest)?..read_integer(&mut rest)?,
            rest,
            copies_before: copies,
            gained: 0,
        })
    }

    fn copies(&self) -> i64 {
        self.copies_before.wrapping_add(self.gained)
    }
}

/// Some changes and the stored sessions that they touch, which together leave no gap.
struct Cluster {
    span: Range<i64>,
    changes: usize,
    /// The first of the stored sessions.
    stored: Option<Range<i64>>,
}

/// Takes a row, the session to show it in, and a weight.
type Write<'a> = &'a mut dyn FnMut(&Row<'_>, &Range<i64>, i64) -> Result<()>;

impl Sessions {
    pub(crate) fn new(
        session: &Session,
        input: &[ColumnType],
        tables: StateTables,
    ) -> Result<Self> {
        let (Some(time @ (ColumnType::Timestamp | ColumnType::TimestampTz)), 1..) =
            (input.first().copied(), session.gap_micros)
        else {
            return Err(Error::Plan("a session needs a time and a gap"));
        };
        let layout = tables.layout(0, Merge::Sum)?;
        Ok(Self {
            session: session.clone(),
            output: [&[time, time], input].concat(),
            tables,
            layout,
            changes: Delta::new(layout),
        })
    }

    /// Emits the rows that are stored in one vnode.
    pub(crate) fn emit_stored(
        &self,
        snapshot: &Snapshot,
        vnode: usize,
        output: &mut dyn Output,
    ) -> Result<()> {
        let mut output = RowOutput::new(&self.output, output);
        self.layout.try_scan(snapshot, vnode, |entry| {
            output.push(entry.value, entry.weight)
        })?;
        output.flush()
    }

    fn reach(&self, time: i64) -> i64 {
        time.saturating_add(self.session.gap_micros)
    }

    /// The cluster of the first of a partition's changes.
    fn cluster(&self, shard: Shard<'_>, key: &[u8], changes: &[Row<'_>]) -> Result<Cluster> {
        let first = changes[0].time;
        let mut cluster = Cluster {
            span: first..self.reach(first),
            changes: 1,
            stored: None,
        };
        let mut next = session_from(
            shard,
            key,
            first.saturating_sub(self.session.gap_micros - 1),
        )?;
        loop {
            let end = cluster.span.end;
            if let Some(change) = changes.get(cluster.changes).filter(|own| own.time < end) {
                cluster.span.end = end.max(self.reach(change.time));
                cluster.changes += 1;
            } else if let Some(stored) = next.take_if(|own| own.start < end) {
                cluster.span = cluster.span.start.min(stored.start)..end.max(stored.end);
                next = session_from(shard, key, stored.end)?;
                cluster.stored.get_or_insert(stored);
            } else {
                return Ok(cluster);
            }
        }
    }

    /// Takes one partition through its changes. `shard` does not have them yet.
    fn revise(
        &self,
        shard: Shard<'_>,
        key: &[u8],
        mut changes: Vec<Row<'_>>,
        write: Write<'_>,
    ) -> Result<()> {
        let mut changes = changes.drain(..);
        while !changes.as_slice().is_empty() {
            let Cluster {
                span,
                changes: count,
                stored,
            } = self.cluster(shard, key, changes.as_slice())?;
            let only_adds = changes.as_slice()[..count].iter().all(|own| own.gained > 0);
            let mut own = changes.by_ref().take(count);
            if only_adds && stored.is_none_or(|stored| stored == span) {
                own.try_for_each(|row| write(&row, &span, row.gained))?;
                continue;
            }
            let (mut stored, mut entries) = (
                PackedRows::default(),
                shard.values(key, &encoded(span.start))?,
            );
            while let Some(entry) = entries.next_entry()?
                && read_integer(&mut &*entry.value)? < span.end
            {
                stored.push(entry.value, entry.weight);
            }
            self.regroup(&merged(&stored, own)?, write)?;
        }
        Ok(())
    }

    /// Finds the sessions of a cluster's rows anew, and writes what differs.
    fn regroup(&self, rows: &[Row<'_>], write: Write<'_>) -> Result<()> {
        let mut session = i64::MIN..i64::MIN;
        for (at, row) in rows.iter().enumerate() {
            if row.copies() != 0 && row.time >= session.end {
                session = row.time..self.reach(row.time);
                for later in rows[at..].iter().filter(|own| own.copies() != 0) {
                    if later.time >= session.end {
                        break;
                    }
                    session.end = self.reach(later.time);
                }
            }
            if row.was_in == session {
                write(row, &session, row.gained)?;
            } else {
                write(row, &row.was_in, -row.copies_before)?;
                write(row, &session, row.copies())?;
            }
        }
        Ok(())
    }
}

fn encoded(time: i64) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(16);
    write_integer(time, &mut bytes);
    bytes
}

/// The session of a partition's first stored row from some time on.
fn session_from(shard: Shard<'_>, key: &[u8], time: i64) -> Result<Option<Range<i64>>> {
    let mut entries = shard.values(key, &encoded(time))?;
    let session = |entry: Entry<'_>| Ok(Row::of_stored(entry.value, entry.weight)?.was_in);
    entries.next_entry()?.map(session).transpose()
}

/// Both are in order, and so is the result.
fn merged<'a, 'b: 'a>(
    stored: &'a PackedRows,
    changes: impl Iterator<Item = Row<'b>>,
) -> Result<Vec<Row<'a>>> {
    let (mut rows, mut changes) = (Vec::new(), changes.peekable());
    for (bytes, copies) in stored.iter() {
        let mut row = Row::of_stored(bytes, copies)?;
        let place = (row.time, row.rest);
        while let Some(earlier) = changes.next_if(|own| (own.time, own.rest) < place) {
            rows.push(earlier);
        }
        if let Some(same) = changes.next_if(|own| (own.time, own.rest) == place) {
            row.gained = same.gained;
        }
        rows.push(row);
    }
    changes.for_each(|later| rows.push(later));
    Ok(rows)
}

impl Stage for Sessions {
    fn push(&mut self, _: usize, batch: ChangeBatch, _: &mut dyn Output) -> Result<()> {
        let key_columns = batch.select(&self.session.partition_by);
        let (keys, rows) = (
            RowEncoder::canonical(&key_columns),
            RowEncoder::exact(batch.columns()),
        );
        let (times, mut key, mut row) = (batch.columns()[0].nulls(), Vec::new(), Vec::new());
        for at in (0..batch.len()).filter(|&at| times.is_none_or(|own| own.is_valid(at))) {
            key.clear();
            row.clear();
            keys.encode(at, &mut key);
            rows.encode(at, &mut row);
            (self.changes).push(self.tables.vnode_of(&key), &key, &row, batch.weights()[at]);
        }
        Ok(())
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        let changes = self.changes.sort();
        if changes.is_empty() {
            return Ok(());
        }
        let mut rows = StateTable::take(transaction, self.layout)?;
        let mut output = RowOutput::new(&self.output, output);
        let (mut revised, mut bytes) = (Delta::new(self.layout), Vec::new());
        for vnode in changes.vnodes() {
            let entries: Vec<Entry<'_>> = changes.entries(vnode).collect();
            let shard = rows.shard(transaction, vnode)?;
            for own in entries.chunk_by(|a, b| a.key == b.key) {
                let (key, own) = (own[0].key, own.iter().map(Row::of_change));
                self.revise(
                    shard,
                    key,
                    own.collect::<Result<_>>()?,
                    &mut |row, session, weight| {
                        if weight == 0 {
                            return Ok(());
                        }
                        bytes.clear();
                        for time in [row.time, session.start, session.end] {
                            write_integer(time, &mut bytes);
                        }
                        bytes.extend_from_slice(row.rest);
                        revised.push(vnode, key, &bytes, weight);
                        output.push(&bytes, weight)
                    },
                )?;
            }
            rows.apply(transaction, &revised.sort())?;
        }
        rows.put_back(transaction);
        output.flush()
    }
}
