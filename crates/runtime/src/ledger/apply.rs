//! Turns a commit into writes to the store of tables. Committing, recovery and a transaction's
//! reads of its own views all go through here.

use std::collections::BTreeSet;
use std::sync::Arc;

use sluicedb_catalog::{CLOCK, Mode, TableIndex, View};
use sluicedb_flow::{FlowTransaction, Params};
use sluicedb_rows::PackedRows;
use sluicedb_store::Bytes;

use super::views::{FILL_STEP_BYTES, Gates, Replacement, Stage, Views};
use crate::build::Difference;
use crate::bus::Bus;
use crate::definitions::Definitions;
use crate::input::{Changes, size_of_changes};
use crate::tables::{Shape, TableRows, index, notes_of, rows_of};
use crate::{Error, Result, Settings};

/// A note that is never stored. It stands for a step in filling a view, which recovery repeats.
pub(super) const FILL_STEP: &[u8] = b"fill";

/// What a transaction itself wrote.
pub(super) struct Commit {
    pub(super) notes: Vec<(Bytes, Option<Bytes>)>,
    /// Of tables. A row that changes goes before it comes.
    pub(super) rows: Changes,
}

/// What came of a commit.
pub(super) struct Applied {
    /// Of tables and views.
    pub(super) changes: Changes,
    pub(super) replacements: Vec<Replacement>,
    /// A replaced view that nothing read, so that its difference was not worked out.
    pub(super) uncompared: Option<u32>,
    /// The views to which the passing of time gave a failing row, each with the error.
    pub(super) failing: Vec<(u32, Error)>,
}

pub(super) struct Applier {
    pub(super) flow: FlowTransaction,
    pub(super) views: Views,
    /// Only at the head, where a commit can still be refused: the subscribers' news, and the bytes
    /// that a replaced view's difference may take.
    pub(super) live: Option<(Arc<Bus>, usize)>,
}

impl Applier {
    pub(super) fn new(params: Params, settings: &Arc<Settings>, gates: Gates) -> Self {
        Self {
            flow: FlowTransaction::transactional(params),
            views: Views::new(settings.clone(), gates),
            live: None,
        }
    }

    /// Leaves the writes pending in `flow`. After an error, [abort](Self::abort).
    pub(super) fn apply(
        &mut self,
        commit: &Commit,
        [older, newer]: [&Arc<Definitions>; 2],
        stamp: u64,
        stage: Stage<'_>,
    ) -> Result<Applied> {
        let mut is_fill_step = false;
        for (key, value) in &commit.notes {
            match value {
                _ if key == FILL_STEP => is_fill_step = true,
                Some(value) => self.flow.set(key.clone(), value.clone()),
                None => self.flow.remove(key.clone()),
            }
        }
        for (table, rows) in &commit.rows {
            let filled = filled_indexes(older, newer, *table);
            self.write_rows(
                &Shape::new(&newer.catalog.tables[table]),
                &filled,
                rows,
                stamp,
            )?;
        }
        let (mut changes, mut uncompared) = (commit.rows.clone(), None);
        if !Arc::ptr_eq(older, newer) {
            if let Some((replacement, id)) = older.switched(newer, Mode::Transactional) {
                let is_watched = self.live.iter().any(|(bus, _)| bus.watched().contains(&id));
                match is_watched || !newer.catalog.dependents([id]).is_empty() {
                    true => self.add_difference(older, replacement, id, &mut changes, stage)?,
                    false => uncompared = Some(id),
                }
            }
            self.clear_dropped(older, newer);
            self.fill_indexes(older, newer, stage)?;
            // They hold names and plans, which may have changed.
            self.views.forget();
        }
        let flow = &mut self.flow;
        self.views.begin(flow, newer)?;
        self.views.is_tick = matches!(commit.rows[..], [(CLOCK, _)]);
        for view in newer.views(Mode::Transactional) {
            if view.building.is_some() {
                self.views
                    .update_building(flow, newer, view, &changes, is_fill_step)?;
            } else if older.catalog.views.contains_key(&view.id) {
                self.views.update(flow, newer, view, &mut changes)?;
            } else {
                self.views.fill(flow, newer, view, stage)?;
            }
        }
        Ok(Applied {
            changes,
            uncompared,
            replacements: self.views.take_replacements(),
            failing: std::mem::take(&mut self.views.failing),
        })
    }

    pub(super) fn abort(&mut self) {
        self.flow.abort();
        self.views.forget();
    }

    fn write_rows(
        &mut self,
        shape: &Shape,
        indexes: &[&TableIndex],
        rows: &PackedRows,
        stamp: u64,
    ) -> Result<()> {
        for (row, weight) in rows.iter() {
            let key = shape.key(row)?;
            for own in indexes {
                match (index::entry(shape, own, &key, row)?, weight < 0) {
                    ((entry, _), true) => self.flow.remove(entry),
                    ((entry, value), false) => self.flow.set(entry, value),
                }
            }
            if weight < 0 {
                self.flow.remove(key);
            } else {
                let stored = shape.store(row, stamp, |key| Ok(self.flow.get(key)?))?;
                self.flow.set(key, stored);
            }
        }
        Ok(())
    }

    /// Enters all rows into the indexes that are new.
    fn fill_indexes(
        &mut self,
        older: &Definitions,
        newer: &Definitions,
        stage: Stage<'_>,
    ) -> Result<()> {
        for table in newer.catalog.tables.values() {
            let filled = filled_indexes(older, newer, table.id);
            for new in table.indexes.iter().filter(|own| !filled.contains(own)) {
                let (shape, mut bytes) = (Shape::new(table), 0);
                let mut rows = TableRows::new(table, &self.flow.snapshot()?, None);
                while let Some((key, row)) = rows.next_row()? {
                    let (entry, value) = index::entry(&shape, new, &key, &row)?;
                    bytes += entry.len();
                    self.flow.set(entry, value);
                    if bytes >= FILL_STEP_BYTES {
                        bytes = 0;
                        stage(&mut self.flow)?;
                    }
                }
                self.flow
                    .set(index::filled_key(table.id, new.id), Bytes::new());
            }
        }
        Ok(())
    }

    fn clear_dropped(&mut self, older: &Definitions, newer: &Definitions) {
        let tables = &newer.catalog.tables;
        let counters: BTreeSet<u32> = tables.values().map(|table| table.counters_id).collect();
        for table in older.catalog.tables.values() {
            if !tables.contains_key(&table.id) {
                self.flow.remove_range(rows_of(table.id));
                self.flow.remove_range(notes_of(table.id));
            }
            let kept = tables
                .get(&table.id)
                .map_or(&table.indexes, |now| &now.indexes);
            for dropped in table
                .indexes
                .iter()
                .filter(|own| kept.iter().all(|now| now.id != own.id))
            {
                self.flow
                    .remove_range(index::entries_of(table.id, dropped.id));
                self.flow.remove(index::filled_key(table.id, dropped.id));
            }
            if !counters.contains(&table.counters_id) {
                self.flow.remove_range(notes_of(table.counters_id));
            }
        }
        for table in older.freed_tables(newer, Mode::Transactional) {
            self.flow.state_clear(table);
        }
    }

    fn add_difference(
        &mut self,
        older: &Definitions,
        replacement: &View,
        id: u32,
        changes: &mut Changes,
        stage: Stage<'_>,
    ) -> Result<()> {
        let mut difference = Difference::new(older, replacement, &self.flow.snapshot()?)?;
        self.flow.state_clear(difference.scratch());
        while difference.sum_more(&mut self.flow, FILL_STEP_BYTES)? {
            stage(&mut self.flow)?;
        }
        for rows in difference.parts(&self.flow.snapshot()?, FILL_STEP_BYTES) {
            changes.push((id, rows?));
            if let Some((_, limit)) = self
                .live
                .as_ref()
                .filter(|(_, limit)| size_of_changes(changes) > *limit)
            {
                return Err(Error::TooLarge(format!(
                    "the rows of view \"{}\" that change take more than a transaction's limit of {} MiB; raise the memory limit",
                    replacement.full_name(),
                    limit >> 20
                )));
            }
        }
        Ok(())
    }
}

/// The indexes that a table has after a commit, and had before it.
fn filled_indexes<'a>(
    older: &Definitions,
    newer: &'a Definitions,
    table: u32,
) -> Vec<&'a TableIndex> {
    let before = older
        .catalog
        .tables
        .get(&table)
        .map_or(&[][..], |own| &own.indexes);
    let now = newer.catalog.tables[&table].indexes.iter();
    now.filter(|own| before.iter().any(|old| old.id == own.id))
        .collect()
}
