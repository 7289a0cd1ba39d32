//! The first rows of each group. All rows are kept as ordered rows. A step goes once through each group that
//! it touches, and compares each row's places before and after its changes, until no later row's can differ.
//!
//! Over an append-only input a row that is beyond the limit never comes back, and is not kept.

mod contenders;

use std::ops::Range;

use sluicedb_flow::{Delta, Entry, FlowTransaction, Merge, Shard, StateTable, TableLayout};
use sluicedb_rows::{ChangeBatch, ColumnType, write_integer};
use sluicedb_store::Snapshot;

use self::contenders::contenders;
use crate::encoded::RowOutput;
use crate::order::{push_ordered, split};
use crate::stage::{Output, Stage, refuse_removals};
use crate::state::StateTables;
use crate::{Ranking, Result, Top};

pub(crate) struct TopRows {
    top: Top,
    output: Vec<ColumnType>,
    tables: StateTables,
    layout: TableLayout,
    changes: Delta,
}

impl TopRows {
    pub(crate) fn new(top: &Top, input: &[ColumnType], tables: StateTables) -> Result<Self> {
        let layout = tables.layout(0, Merge::Sum)?;
        let rank = top.ranking.map(|_| ColumnType::BigInt);
        Ok(Self {
            top: top.clone(),
            output: [input, rank.as_slice()].concat(),
            tables,
            layout,
            changes: Delta::new(layout),
        })
    }

    /// Emits what the rows that are stored in one vnode give.
    pub(crate) fn emit_stored(
        &self,
        snapshot: &Snapshot,
        vnode: usize,
        output: &mut dyn Output,
    ) -> Result<()> {
        let (mut group, mut walk) = (Vec::new(), Walk::new(&self.top));
        let mut output = RowOutput::new(&self.output, output);
        self.layout.try_scan(snapshot, vnode, |entry| {
            if entry.key != group {
                entry.key.clone_into(&mut group);
                walk = Walk::new(&self.top);
            }
            let (sort_key, row) = split(entry.value)?;
            walk.take(sort_key, entry.weight).emit(row, 1, &mut output)
        })?;
        output.flush()
    }

    /// How many places there are up to the limit, if later rows are forgotten.
    fn kept_places(&self) -> Option<usize> {
        let limit = self.top.limit.filter(|_| self.top.is_append_only)?;
        usize::try_from(
            self.top
                .offset
                .checked_add(limit)
                .filter(|own| *own < i64::MAX)?,
        )
        .ok()
    }

    /// Emits what some changes do to their group. `shard` does not have them yet. `keep` gets the changes
    /// that leave just the rows up to the limit stored, if the input is append-only.
    fn compare(
        &self,
        shard: Shard<'_>,
        mut changes: &[Entry<'_>],
        output: &mut RowOutput<'_>,
        mut keep: impl FnMut(&[u8], i64),
    ) -> Result<()> {
        let (mut before, mut after) = (Walk::new(&self.top), Walk::new(&self.top));
        let mut entries = shard.values(changes[0].key, &[])?;
        let mut stored = entries.next_entry()?;
        while !(before.is_over && after.is_over || changes.is_empty() && before.goes_on_as(&after))
        {
            if before.takes_the_rest() && after.takes_the_rest() {
                return (changes.iter())
                    .try_for_each(|own| output.push(split(own.value)?.1, own.weight));
            }
            let next = [stored, changes.first().copied()];
            let Some(least) = next.iter().flatten().map(|entry| entry.value).min() else {
                break;
            };
            let [old, gained] = next.map(|own| {
                own.filter(|own| own.value == least)
                    .map_or(0, |own| own.weight)
            });
            let (sort_key, row) = split(least)?;
            let (was, is) = (
                before.take(sort_key, old),
                after.take(sort_key, old.wrapping_add(gained)),
            );
            match if after.is_beyond { -old } else { gained } {
                0 => {}
                weight => keep(least, weight),
            }
            if was != is {
                was.emit(row, -1, output)?;
                is.emit(row, 1, output)?;
            }
            if gained != 0 {
                changes = &changes[1..];
            }
            if old != 0 {
                stored = entries.next_entry()?;
            }
        }
        Ok(())
    }
}

impl Stage for TopRows {
    fn push(&mut self, _: usize, mut batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        if let Some(places) = self.kept_places() {
            refuse_removals(&batch, output);
            batch = contenders(&batch, &self.top, places);
        }
        let (group_by, order) = (&self.top.group_by, &self.top.order);
        push_ordered(&batch, group_by, order, &self.tables, &mut self.changes);
        Ok(())
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        let changes = self.changes.sort();
        if changes.is_empty() {
            return Ok(());
        }
        let mut rows = StateTable::take(transaction, self.layout)?;
        let mut output = RowOutput::new(&self.output, output);
        let mut kept = self.kept_places().map(|_| Delta::new(self.layout));
        for vnode in changes.vnodes() {
            let entries: Vec<Entry<'_>> = changes.entries(vnode).collect();
            let shard = rows.shard(transaction, vnode)?;
            for own in entries.chunk_by(|a, b| a.key == b.key) {
                self.compare(shard, own, &mut output, |row, weight| {
                    if let Some(kept) = &mut kept {
                        kept.push(vnode, own[0].key, row, weight);
                    }
                })?;
            }
        }
        rows.apply(transaction, &kept.map_or(changes, |mut own| own.sort()))?;
        rows.put_back(transaction);
        output.flush()
    }
}

/// What is emitted of the copies of one row.
#[derive(PartialEq, Eq)]
enum Kept {
    None,
    Copies(i64),
    /// So many copies with each of these places, which count from 0.
    Ranked(i64, Range<i64>),
}

impl Kept {
    fn emit(self, row: &[u8], sign: i64, output: &mut RowOutput<'_>) -> Result<()> {
        match self {
            Self::None => Ok(()),
            Self::Copies(copies) => output.push(row, sign * copies),
            Self::Ranked(copies, mut places) => {
                let mut ranked = row.to_vec();
                places.try_for_each(|place| {
                    ranked.truncate(row.len());
                    write_integer(place + 1, &mut ranked);
                    output.push(&ranked, sign * copies)
                })
            }
        }
    }
}

/// Goes through one group's rows in order.
struct Walk {
    ranking: Option<Ranking>,
    /// The places that are emitted, from 0.
    places: Range<i64>,
    passed: i64,
    /// Where ties share a place: that of the last row, and its sort key.
    shared_place: Option<i64>,
    sort_key: Vec<u8>,
    /// No later row is kept.
    is_over: bool,
    /// Nor is any copy of the last.
    is_beyond: bool,
}

impl Walk {
    fn new(top: &Top) -> Self {
        Self {
            ranking: top.ranking,
            places: top.offset..top.offset.saturating_add(top.limit.unwrap_or(i64::MAX)),
            passed: 0,
            shared_place: None,
            sort_key: Vec::new(),
            is_over: false,
            is_beyond: false,
        }
    }

    /// Whether both give every later row the same place.
    fn goes_on_as(&self, other: &Self) -> bool {
        (self.passed, self.shared_place, &self.sort_key)
            == (other.passed, other.shared_place, &other.sort_key)
    }

    /// Whether every later row is kept as it is.
    fn takes_the_rest(&self) -> bool {
        self.ranking.is_none() && self.places.end == i64::MAX && self.passed >= self.places.start
    }

    fn take(&mut self, sort_key: &[u8], copies: i64) -> Kept {
        if copies == 0 {
            return Kept::None;
        }
        let first = self.passed;
        self.passed = first.saturating_add(copies);
        if let Some(ranking @ (Ranking::Rank | Ranking::DenseRank)) = self.ranking {
            let place = match self.shared_place {
                Some(place) if self.sort_key == sort_key => place,
                Some(place) if ranking == Ranking::DenseRank => place + 1,
                _ => first,
            };
            (self.shared_place, self.is_over) = (Some(place), place >= self.places.end);
            self.is_beyond = self.is_over;
            sort_key.clone_into(&mut self.sort_key);
            return match self.places.contains(&place) {
                true => Kept::Ranked(copies, place..place + 1),
                false => Kept::None,
            };
        }
        (self.is_beyond, self.is_over) = (first >= self.places.end, self.passed >= self.places.end);
        match first.max(self.places.start)..self.passed.min(self.places.end) {
            places if places.is_empty() => Kept::None,
            places if self.ranking.is_some() => Kept::Ranked(1, places),
            places => Kept::Copies(places.end - places.start),
        }
    }
}
