//! What a transaction asks to commit, and whether another has got there first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sluicedb_catalog::Table;
use sluicedb_rows::PackedRows;
use sluicedb_store::Bytes;

use super::apply::{Commit, FILL_STEP};
use super::{Arrivals, Head, Tables};
use crate::definitions::Definitions;
use crate::tables::{Shape, Write, Writes, is_index_entry, owner_of};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Proposal {
    /// What it has read.
    pub(crate) base: Arc<Tables>,
    pub(crate) writes: Writes,
    /// Set if it changes them.
    pub(crate) definitions: Option<Arc<Definitions>>,
    /// The tables of which it relies on every row, and on there being no other.
    pub(crate) wholly_read: BTreeSet<u32>,
    /// The keys of the counters that it has taken values from.
    pub(crate) counters: BTreeSet<Bytes>,
    /// By table with a watermark.
    pub(crate) arrivals: BTreeMap<u32, Arrivals>,
    is_fill_step: bool,
    pub(super) is_tick: bool,
}

/// A row before and after a transaction.
pub(crate) type RowPair = [Option<Bytes>; 2];

impl Proposal {
    pub(crate) fn new(base: Arc<Tables>) -> Self {
        Self {
            base,
            writes: Writes::default(),
            definitions: None,
            wholly_read: BTreeSet::new(),
            counters: BTreeSet::new(),
            arrivals: BTreeMap::new(),
            is_fill_step: false,
            is_tick: false,
        }
    }

    /// A commit that takes the filling of a transactional view one step further.
    pub(crate) fn fill_step(base: Arc<Tables>) -> Self {
        Self {
            is_fill_step: true,
            ..Self::new(base)
        }
    }

    /// A commit that brings `system.clock` up to the time.
    pub(crate) fn tick(base: Arc<Tables>) -> Self {
        Self {
            is_tick: true,
            ..Self::new(base)
        }
    }

    /// Its writes, less the entries of indexes, which are only for its own lookups.
    pub(crate) fn own_writes(&self) -> impl Iterator<Item = (&Bytes, &Write)> {
        self.writes.iter().filter(|(key, _)| !is_index_entry(key))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.definitions.is_none() && self.arrivals.is_empty()
    }

    /// Shows each row that it changes, table by table.
    pub(crate) fn visit_rows(
        &self,
        mut visit: impl FnMut(&Shape, RowPair) -> Result<()>,
    ) -> Result<()> {
        let mut last: Option<Shape> = None;
        for (key, write) in self.writes.iter() {
            let (owner, is_row) = owner_of(key);
            let Some(table) = self.table(owner).filter(|_| is_row) else {
                continue;
            };
            last.take_if(|shape| shape.table.id != owner);
            let shape = last.get_or_insert_with(|| Shape::new(table));
            let [old, new] = [&write.seen, &write.value].map(|stored| {
                (stored
                    .as_ref()
                    .map(|stored| shape.load(stored, &self.base.snapshot)))
                .transpose()
            });
            match [old?, new?] {
                [None, None] => {}
                pair => visit(shape, pair)?,
            }
        }
        Ok(())
    }

    pub(super) fn to_commit(&self) -> Result<Commit> {
        let mut tables: Vec<(u32, PackedRows)> = Vec::new();
        self.visit_rows(|shape, [old, new]| {
            if tables.last().is_none_or(|(id, _)| *id != shape.table.id) {
                tables.push((shape.table.id, PackedRows::default()));
            }
            let last = tables.len() - 1;
            old.inspect(|row| tables[last].1.push(row, -1));
            new.inspect(|row| tables[last].1.push(row, 1));
            Ok(())
        })?;
        let notes = self.own_writes().filter_map(|(key, write)| {
            let (owner, is_row) = owner_of(key);
            let is_change = !is_row && write.seen != write.value && self.table(owner).is_some();
            is_change.then(|| (key.clone(), write.value.clone()))
        });
        Ok(Commit {
            notes: notes
                .chain(self.is_fill_step.then(|| (Bytes::from(FILL_STEP), None)))
                .collect(),
            rows: (tables.into_iter().map(|(id, rows)| (id, Arc::new(rows)))).collect(),
        })
    }

    pub(super) fn check_against(&self, head: &Head) -> Result<()> {
        if head.version == self.base.version {
            return Ok(());
        }
        let is_redefined = !Arc::ptr_eq(&self.base.definitions, &head.definitions);
        if is_redefined && (self.definitions.is_some() || !self.wholly_read.is_empty()) {
            return conflict("changed definitions".to_owned());
        }
        let committed = &self.base.definitions.catalog.tables;
        for table in self.wholly_read.iter().filter_map(|id| committed.get(id)) {
            if head.changed_at.get(&table.id) > Some(&self.base.version) {
                return conflict(format!("written to \"{}\"", table.full_name()));
            }
        }
        for (key, write) in self.own_writes() {
            let Some(table) = self.table(owner_of(key).0) else {
                continue;
            };
            if is_redefined && head.definitions.catalog.tables.get(&table.id) != Some(table) {
                return conflict(format!("altered or dropped \"{}\"", table.full_name()));
            }
            let may_differ = head.changed_at.get(&table.id) > Some(&self.base.version);
            if may_differ && head.applier.flow.get(key)? != write.seen {
                return conflict(format!("written the same row of \"{}\"", table.full_name()));
            }
        }
        Ok(())
    }

    /// None if the transaction has dropped it.
    fn table(&self, id: u32) -> Option<&Arc<Table>> {
        let definitions = self.definitions.as_ref().unwrap_or(&self.base.definitions);
        definitions.catalog.tables.get(&id)
    }
}

pub(super) fn conflict(deed: String) -> Result<()> {
    Err(Error::Conflict(format!(
        "could not serialize access: another transaction has {deed} since this one began; run it again"
    )))
}
