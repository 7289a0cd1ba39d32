//! Takes a source's changes through the views that read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::SourceTable;
use sluicedb_rows::PackedRows;

use super::{Coordinator, stops};
use crate::committer::Writes;
use crate::source::{Chunk, Report};
use crate::state::Definitions;
use crate::workers::Step;
use crate::{Result, failures};

impl Coordinator {
    pub(super) fn take_report(&mut self, source: u32, report: Report) -> Result<()> {
        match report {
            Report::Spill(chunk) => {
                self.spilling = Some(source);
                let writes = self.compute(chunk)?;
                self.stage(writes)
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
                let writes = self.compute(chunk)?;
                self.source_advanced(source);
                self.publish(writes, vec![(source, offset)])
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
    fn follow_tables(&mut self, source: u32, tables: BTreeMap<u64, SourceTable>) -> Result<bool> {
        let mut definitions = Definitions::clone(&self.definitions);
        if let Some(source) = definitions.catalog.sources.get_mut(&source) {
            Arc::make_mut(source).tables = tables;
        }
        let any_stopped = stops::stop_views(&mut definitions);
        if any_stopped && self.spilling.is_some() {
            // They have had part of the transaction. Take it back, and stop them before it.
            definitions.catalog.sources = self.definitions.catalog.sources.clone();
            self.abort_spill()?;
            self.redefine(definitions)?;
            self.publish(Vec::new(), Vec::new())?;
            return Ok(false);
        }
        self.redefine(definitions)?;
        Ok(true)
    }

    fn compute(&mut self, chunk: Chunk) -> Result<Writes> {
        let mut level_of: BTreeMap<u32, usize> = BTreeMap::new();
        let mut levels: Vec<Vec<u32>> = Vec::new();
        let changed = chunk.changes.iter().map(|(relation, _)| *relation);
        for view in self
            .definitions
            .catalog
            .dependents(changed)
            .into_iter()
            .filter(|view| view.stopped.is_none())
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
        let mut writes = if levels.is_empty() {
            Vec::new()
        } else {
            self.step(chunk.changes, levels)?
        };
        writes.push(chunk.writes);
        Ok(writes)
    }

    pub(super) fn step(
        &mut self,
        inputs: Vec<(u32, Arc<PackedRows>)>,
        levels: Vec<Vec<u32>>,
    ) -> Result<Writes> {
        let mut writes = Vec::new();
        for result in self.workers.step(Step { inputs, levels })? {
            // A row's insert and its delete may fail on different workers, so they meet here.
            for (view, failed) in &result.failures {
                failures::record(
                    &mut self.transaction,
                    &self.definitions.catalog.views[view],
                    failed,
                )?;
            }
            writes.push(result.writes);
        }
        Ok(writes)
    }
}
