//! Fills deferred views between other epochs, and puts a replacement in the place of its view.

use std::sync::Arc;

use sluicedb_catalog::{Mode, View};
use sluicedb_store::Snapshot;

use super::{Coordinator, stops};
use crate::Result;
use crate::build::{Build, Difference};
use crate::definitions::Definitions;
use crate::ledger::Tables;

impl Coordinator {
    /// Takes up the view whose turn it is to be filled, if that is for epochs to do.
    pub(super) fn load_build(&mut self) -> Result<()> {
        let view = self.definitions.catalog.building();
        let view = view.filter(|view| view.mode == Mode::Deferred && view.stopped.is_none());
        let load = |view: &Arc<View>| {
            Build::load(
                &self.definitions,
                &self.shared.settings,
                view,
                &self.transaction,
            )
        };
        self.build = view.map(load).transpose()?;
        Ok(())
    }

    pub(super) fn has_rows_to_fill(&self) -> bool {
        self.spilling.is_none()
            && self
                .build
                .as_ref()
                .is_some_and(|build| !build.progress.is_done)
    }

    /// Makes one epoch of the next rows of the view's inputs.
    pub(super) fn fill(&mut self) -> Result<()> {
        let (Some(build), Some(tables)) = (&mut self.build, &self.tables) else {
            return Ok(());
        };
        let snapshot = match &self.unchanged_inputs {
            Some(snapshot) => snapshot,
            None => self
                .unchanged_inputs
                .insert(self.committer.settle()?.snapshot.clone()),
        };
        let bytes = self.shared.settings.epoch_bytes / 2;
        let inputs = build.read(&self.definitions, [&tables.snapshot, snapshot], bytes)?;
        build.save(&mut self.transaction)?;
        let view = build.view.id;
        self.unchanged_inputs.take_if(|_| build.progress.is_done);
        self.step(inputs, vec![vec![view]], Vec::new())?;
        self.publish(Vec::new())
    }

    /// Finds a view that is ready in `newer` but not filled here, as after a restore to between two points.
    /// If it is a replacement, the difference to its old rows is unknown, so its readers go with it.
    pub(super) fn note_unfilled(&mut self, newer: &mut Definitions) {
        let Some(build) = self.build.as_ref().filter(|own| !own.progress.is_done) else {
            return;
        };
        let catalog = newer.catalog.clone();
        let is_it = |view: &&Arc<View>| {
            view.failures_id == build.view.failures_id && view.building.is_none()
        };
        let Some(view) = catalog.views.values().find(is_it) else {
            return;
        };
        self.unfilled.insert(view.id);
        for reader in catalog.dependents([view.id]) {
            let has_sent =
                reader.is_sink && reader.building.is_none() && !self.unfilled.contains(&reader.id);
            if !has_sent {
                self.unfilled.insert(reader.id);
            } else if let Some(sink) = newer.catalog_mut().views.get_mut(&reader.id) {
                let cause = format!(
                    "\"{}\" was replaced after the point that the database was restored from",
                    view.full_name()
                );
                Arc::make_mut(sink)
                    .stopped
                    .get_or_insert(stops::message(reader, &cause));
            }
        }
    }

    /// Computes the unfilled views from nothing, within the epoch under way.
    pub(super) fn rebuild_views(&mut self, tables: &Tables) -> Result<()> {
        let (definitions, unfilled) =
            (self.definitions.clone(), std::mem::take(&mut self.unfilled));
        let running: Vec<_> = definitions
            .views(Mode::Deferred)
            .filter(|view| view.stopped.is_none() && unfilled.contains(&view.id))
            .collect();
        let mut without = Definitions::clone(&definitions);
        running.iter().for_each(|view| without.remove_view(view.id));
        for table in definitions.freed_tables(&without, Mode::Deferred) {
            self.transaction.state_clear(table);
        }
        self.settled_head()?;
        self.workers.reset()?;
        self.redefine(Definitions::clone(&definitions))?;
        for view in running.into_iter().filter(|view| view.building.is_none()) {
            let (head, bytes) = (self.settled_head()?, self.shared.settings.epoch_bytes / 2);
            let mut build =
                Build::load(&definitions, &self.shared.settings, view, &self.transaction)?;
            while !build.progress.is_done {
                let inputs = build.read(&definitions, [&tables.snapshot, &head], bytes)?;
                self.step(inputs, vec![vec![view.id]], Vec::new())?;
                self.stage()?;
            }
        }
        Ok(())
    }

    /// All that has been computed so far. Any worker can then take over any vnode.
    pub(super) fn settled_head(&mut self) -> Result<Snapshot> {
        self.stage()?;
        self.committer.head()
    }

    /// Gives the readers of a view what its replacement has changed. They run by the new definitions,
    /// and the state of the `older` ones is still there.
    pub(super) fn switch(
        &mut self,
        older: &Definitions,
        replacement: &View,
        id: u32,
        head: &Snapshot,
    ) -> Result<()> {
        if !self.definitions.feeds_epochs(id) && !self.shared.bus.watched().contains(&id) {
            return Ok(());
        }
        let (mut difference, bytes) = (
            Difference::new(older, replacement, head)?,
            self.shared.settings.epoch_bytes,
        );
        self.transaction.state_clear(difference.scratch());
        while difference.sum_more(&mut self.transaction, bytes)? {
            self.stage()?;
        }
        for rows in difference.parts(&self.settled_head()?, bytes) {
            self.compute(vec![(id, rows?)], &Default::default())?;
            self.stage()?;
        }
        Ok(())
    }
}
