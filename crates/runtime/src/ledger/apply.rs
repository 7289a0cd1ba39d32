//! Turns a commit into writes to the store of tables. Committing, recovery and a transaction's
//! reads of its own views all go through here.

use std::collections::BTreeSet;
use std::sync::Arc;

use sluicedb_catalog::Mode;
use sluicedb_flow::{FlowNodeId, FlowTransaction, Params};
use sluicedb_rows::PackedRows;
use sluicedb_store::Bytes;

use super::views::{Gates, Replacement, Stage, Views};
use crate::definitions::Definitions;
use crate::input::Changes;
use crate::tables::{Shape, notes_of, rows_of};
use crate::{Result, Settings};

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
}

pub(super) struct Applier {
    pub(super) flow: FlowTransaction,
    pub(super) views: Views,
}

impl Applier {
    pub(super) fn new(params: Params, settings: &Arc<Settings>, gates: Gates) -> Self {
        Self {
            flow: FlowTransaction::transactional(params),
            views: Views::new(settings.clone(), gates),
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
        for (key, value) in &commit.notes {
            match value {
                Some(value) => self.flow.set(key.clone(), value.clone()),
                None => self.flow.remove(key.clone()),
            }
        }
        for (table, rows) in &commit.rows {
            self.write_rows(&Shape::new(&newer.catalog.tables[table]), rows, stamp)?;
        }
        if !Arc::ptr_eq(older, newer) {
            self.clear_dropped(older, newer);
            // They hold names, which may have changed.
            self.views.forget();
        }
        let mut changes = commit.rows.clone();
        for view in newer.views(Mode::Transactional) {
            if older.catalog.views.contains_key(&view.id) {
                self.views
                    .update(&mut self.flow, newer, view, &mut changes)?;
            } else {
                self.views.fill(&mut self.flow, newer, view, stage)?;
            }
        }
        Ok(Applied {
            changes,
            replacements: self.views.take_replacements(),
        })
    }

    pub(super) fn abort(&mut self) {
        self.flow.abort();
        self.views.forget();
    }

    fn write_rows(&mut self, shape: &Shape, rows: &PackedRows, stamp: u64) -> Result<()> {
        for (row, weight) in rows.iter() {
            let key = shape.key(row)?;
            if weight < 0 {
                self.flow.remove(key);
            } else {
                let stored = shape.store(row, stamp, |key| Ok(self.flow.get(key)?))?;
                self.flow.set(key, stored);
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
            if !counters.contains(&table.counters_id) {
                self.flow.remove_range(notes_of(table.counters_id));
            }
        }
        for view in older.views(Mode::Transactional) {
            if !newer.catalog.views.contains_key(&view.id) {
                (older.state_tables(view))
                    .for_each(|id| self.flow.state_clear(FlowNodeId::new(id)));
            }
        }
    }
}
