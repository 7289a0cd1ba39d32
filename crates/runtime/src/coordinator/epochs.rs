//! Takes changes through the views that read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::Mode;

use super::{Coordinator, stops};
use crate::build::Build;
use crate::definitions::Definitions;
use crate::input::{Changes, Input};
use crate::sink::Log;
use crate::source::{Declared, Report, Vnodes};
use crate::workers::Step;
use crate::{Result, failures};

impl Coordinator {
    pub(super) fn take_report(&mut self, source: u32, report: Report) -> Result<()> {
        match report {
            Report::Spill(chunk) => {
                self.spilling = Some(source);
                self.compute(chunk.changes, &chunk.vnodes)?;
                self.writes.push(chunk.writes);
                self.stage()
            }
            Report::Epoch {
                chunk,
                offset,
                tables,
            } => {
                if let Some(tables) = tables
                    && !self.follow_tables(source, tables)?
                {
                    return Ok(());
                }
                self.compute(chunk.changes, &chunk.vnodes)?;
                self.writes.push(chunk.writes);
                self.source_advanced(source);
                self.publish(vec![(source, offset)])
            }
            Report::Reached(ticket) => {
                self.source_reached(source, ticket);
                Ok(())
            }
            Report::Failed(ticket, error) => self.source_failed(source, ticket, error),
        }
    }

    /// Takes over a source's tables as they are after an epoch, and stops the views that can't
    /// follow. False if the epoch has to be read again.
    fn follow_tables(&mut self, source: u32, (tables, resyncs): Declared) -> Result<bool> {
        let mut definitions = Definitions::clone(&self.definitions);
        if let Some(source) = definitions.catalog_mut().sources.get_mut(&source) {
            let source = Arc::make_mut(source);
            (source.tables, source.resyncs_done) = (tables, resyncs);
        }
        let any_stopped = stops::stop_views(&mut definitions);
        if any_stopped && self.spilling.is_some() {
            // They have had part of the transaction. Take it back, and stop them before it.
            definitions.catalog_mut().sources = self.definitions.catalog.sources.clone();
            self.abort_spill()?;
            self.redefine(definitions)?;
            self.publish(Vec::new())?;
            return Ok(false);
        }
        self.redefine(definitions)?;
        Ok(true)
    }

    pub(super) fn compute(&mut self, changes: Changes, vnodes: &Vnodes) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.unchanged_inputs = None;
        let subscribed = self.shared.bus.watched();
        self.news
            .add_watched(&changes, &subscribed, &self.definitions);
        let mut level_of: BTreeMap<u32, usize> = BTreeMap::new();
        let mut levels: Vec<Vec<u32>> = Vec::new();
        let changed = changes.iter().map(|(relation, _)| *relation);
        for view in self
            .definitions
            .catalog
            .dependents(changed)
            .into_iter()
            .filter(|view| {
                view.mode == Mode::Deferred && view.stopped.is_none() && view.building.is_none()
            })
            .filter(|view| !self.unfilled.contains(&view.id))
        {
            let level = view
                .reads
                .keys()
                .filter_map(|read| level_of.get(read))
                .max()
                .map_or(0, |below| below + 1);
            level_of.insert(view.id, level);
            levels.resize(levels.len().max(level + 1), Vec::new());
            levels[level].push(view.id);
        }
        let mut inputs: Vec<(u32, Input)> = Input::all_of(&changes).collect();
        if !levels.is_empty() {
            let watched = subscribed
                .iter()
                .copied()
                .chain(self.build.iter().flat_map(Build::inputs));
            for (id, computed) in self.step(inputs.clone(), levels, watched.collect())? {
                if subscribed.contains(&id) {
                    self.news.add(id, computed.clone(), &self.definitions);
                }
                inputs.push((id, computed));
            }
        }
        self.news
            .keep_within(self.shared.settings.subscription_bytes);
        self.update_building(inputs, vnodes)
    }

    /// Gives the view that is being filled its part of a step's changes.
    fn update_building(&mut self, changes: Vec<(u32, Input)>, vnodes: &Vnodes) -> Result<()> {
        let Some(build) = &self.build else {
            return Ok(());
        };
        let (view, mut inputs) = (build.view.id, Vec::new());
        for (id, input) in changes {
            let vnodes = vnodes.get(&id).map_or(&[][..], Vec::as_slice);
            inputs.extend(build.admit(id, &input, vnodes)?.map(|input| (id, input)));
        }
        if !inputs.is_empty() {
            self.step(inputs, vec![vec![view]], Vec::new())?;
        }
        Ok(())
    }

    /// Returns the changes of what is `watched`.
    pub(super) fn step(
        &mut self,
        inputs: Vec<(u32, Input)>,
        levels: Vec<Vec<u32>>,
        watched: Vec<u32>,
    ) -> Result<Vec<(u32, Input)>> {
        let mut changes = Vec::new();
        let step = Step {
            inputs,
            levels,
            watched,
            logged: self.definitions.catalog.sinks.keys().copied().collect(),
        };
        let (writes, outcomes) = self.workers.step(step, &self.definitions)?;
        self.writes.extend(writes);
        for result in outcomes {
            // A row's insert and its delete may fail on different workers, so they meet here.
            for (view, failed) in &result.failures {
                let view = &self.definitions.catalog.views[view];
                failures::record(&mut self.transaction, view, failed)?;
            }
            for (sink, logged) in result.logged {
                Log::of(sink).append(&mut self.transaction, logged)?;
            }
            changes.extend(
                (result.changes.into_iter()).map(|(id, batch)| (id, Input::Computed(batch))),
            );
        }
        Ok(changes)
    }
}
