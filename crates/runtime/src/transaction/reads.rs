//! Finds the point at which a statement reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use sluicedb_catalog::Relation;
use sluicedb_store::Snapshot;

use super::Transaction;
use crate::error::refuse;
use crate::state::State;
use crate::tables::rows_of;
use crate::{Reader, Result};

impl Transaction {
    /// Whether it has changes that one of these relations will show only after its commit.
    pub fn is_ahead_of(&self, relations: &[u32]) -> bool {
        let found = relations
            .iter()
            .filter_map(|&id| self.definitions.catalog.relation(id));
        found
            .filter(|own| own.is_deferred())
            .any(|own| self.own_change_beneath(own.id).is_some())
    }

    /// Lets a transaction of one query read an earlier commit, back to `version`, rather than wait
    /// for a long epoch.
    pub fn accept_older(&mut self, version: u64) {
        self.oldest_accepted = Some(version);
    }

    /// The commit that it has read, or 0.
    pub fn read_version(&self) -> u64 {
        self.read_version
    }

    /// Reads some relations, with the transaction's writes so far. An unknown id stands for a system
    /// table. It waits for deferred views to reach the transaction's snapshot.
    pub fn reader(&mut self, relations: &[u32]) -> Result<Reader> {
        let (mut needs_epoch, mut previewed) = (false, BTreeSet::new());
        for &id in relations {
            let Some(relation) = self.definitions.catalog.relation(id) else {
                // System tables are what tells of an outage, so they can't wait for its end.
                if self.shared.outage().is_none() {
                    needs_epoch = true;
                }
                continue;
            };
            needs_epoch |= relation.is_deferred();
            match self.own_change_beneath(id) {
                Some(cause) if relation.is_deferred() => return refuse(not_yet(&relation, &cause)),
                Some(_) => {
                    let views = self.definitions.catalog.with_views_beneath(id);
                    previewed.extend(views.iter().map(|view| view.id));
                    let indexes = self.definitions.catalog.indexes_of(relation);
                    let copies = indexes.iter().filter_map(|index| index.copy);
                    previewed.extend(
                        copies
                            .filter(|own| own.building.is_none())
                            .map(|own| own.id),
                    );
                }
                None => {}
            }
        }
        let epoch = match needs_epoch {
            true => self.epoch_for(relations)?,
            false => self.epoch.clone(),
        };
        if let Some(older) = epoch.tables.clone()
            && needs_epoch
            && older.version < self.pin.tables.version
        {
            self.read_version = older.version;
            return Ok(Reader::new(&self.shared, &older, epoch));
        }
        self.read_version = self.pin.tables.version;
        let tables = match previewed.is_empty() {
            true => self.snapshot(),
            false => self.preview(previewed)?,
        };
        Ok(Reader {
            settings: self.shared.settings.clone(),
            definitions: self.definitions.clone(),
            tables,
            epoch,
        })
    }

    /// What the transaction has done that a view's stored rows do not show.
    fn own_change_beneath(&self, id: u32) -> Option<String> {
        if self.proposal.is_empty() {
            return None;
        }
        let (catalog, committed) = (&self.definitions.catalog, &self.proposal.base.definitions);
        catalog.with_views_beneath(id).into_iter().find_map(|view| {
            if !committed.catalog.views.contains_key(&view.id) {
                return Some(format!("created \"{}\"", view.full_name()));
            }
            let mut tables = view.reads.keys().filter_map(|id| catalog.tables.get(id));
            let written = tables.find(|table| self.proposal.writes.touch(&rows_of(table.id)))?;
            Some(format!("written to \"{}\"", written.full_name()))
        })
    }

    fn preview(&mut self, views: BTreeSet<u32>) -> Result<Snapshot> {
        if let Some((_, known)) = self
            .preview
            .as_ref()
            .filter(|(own, _)| own.is_superset(&views))
        {
            return Ok(known.clone());
        }
        let preview = self.shared.ledger.preview(&self.proposal, &views)?;
        Ok(self.preview.insert((views, preview)).1.clone())
    }

    pub(super) fn epoch_for(&mut self, relations: &[u32]) -> Result<Arc<State>> {
        let version = self.pin.tables.version;
        if self.epoch.covered == version {
            return Ok(self.epoch.clone());
        }
        let epoch = self.shared.await_epoch(|newest, is_late| {
            let older = || (is_late && self.can_do_with(newest, relations)).then(|| newest.clone());
            self.pin.epoch().or_else(older)
        })?;
        if epoch.covered == version {
            // The pin moves on with the sources, and a transaction must not.
            self.epoch = epoch.clone();
        }
        Ok(epoch)
    }

    /// Whether an earlier epoch is recent enough, and has the relations as they were planned.
    fn can_do_with(&self, epoch: &State, relations: &[u32]) -> bool {
        let is_as_planned = |&id: &u32| match self.definitions.catalog.relation(id) {
            Some(planned) => (epoch.definitions.catalog.relation(id))
                .is_some_and(|found| found.columns == planned.columns),
            None => true,
        };
        let accepted = self.oldest_accepted.unwrap_or(u64::MAX)..self.pin.tables.version;
        accepted.contains(&epoch.covered)
            && epoch.tables.is_some()
            && relations.iter().all(is_as_planned)
    }
}

fn not_yet(view: &Relation<'_>, cause: &str) -> String {
    format!(
        "can't read the deferred view \"{}\" here: this transaction has {cause}, which it shows only after the commit; \
         commit first, or use a view WITH (mode = 'transactional')",
        view.full_name()
    )
}
