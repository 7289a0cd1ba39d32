//! Fills a new deferred view from the stored rows of what it reads. Input waits meanwhile.

use std::sync::Arc;

use sluicedb_rows::PackedRows;

use super::{Coordinator, stops};
use crate::Result;
use crate::definitions::Definitions;
use crate::ledger::Tables;
use crate::reader::StoredRows;

impl Coordinator {
    /// The view's definition is published with the last of its rows, so a crash leaves neither.
    pub(super) fn add_view(&mut self, tables: &Tables, id: u32) -> Result<()> {
        let view = &tables.definitions.catalog.views[&id];
        let mut definitions = Definitions::clone(&self.definitions);
        definitions.add_view(view.clone(), tables.definitions.job(view).clone());
        // A source may have changed its tables since the view was planned.
        stops::stop_views(&mut definitions);
        self.redefine(definitions)?;
        let definitions = self.definitions.clone();
        if definitions.catalog.views[&id].stopped.is_some() {
            return Ok(());
        }
        self.stage()?;
        self.committer.settle()?;
        let (epoch, step_bytes) = (
            self.shared.store.head()?,
            self.shared.settings.epoch_bytes / 2,
        );
        // An aggregate without groups emits its row in the first step, with or without input.
        self.step(Vec::new(), vec![vec![id]])?;
        for relation in definitions.fill_order(view) {
            let snapshot = match definitions.catalog.relation(relation) {
                Some(own) if own.is_deferred() => &epoch,
                _ => &tables.snapshot,
            };
            let mut stored = StoredRows::new(&definitions, snapshot, relation, None)?;
            while let Some(rows) = stored.read(|rows: &PackedRows| rows.size() >= step_bytes)? {
                self.stage()?;
                self.step(vec![(relation, Arc::new(rows))], vec![vec![id]])?;
            }
        }
        Ok(())
    }
}
