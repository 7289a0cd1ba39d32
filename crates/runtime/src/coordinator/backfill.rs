//! Fills a new view from the stored rows of what it reads. Input waits meanwhile.

use std::sync::Arc;

use sluicedb_rows::PackedRows;

use super::Coordinator;
use crate::Result;

impl Coordinator {
    /// The view's definition is published with the last of its rows, so a crash leaves neither.
    pub(super) fn backfill(&mut self, view: u32) -> Result<()> {
        let state = self.committer.settle()?;
        let mut relations: Vec<u32> = Vec::new();
        for (relation, _) in self.definitions.jobs[&view].scans() {
            if !relations.contains(&relation) {
                relations.push(relation);
            }
        }
        let epoch_bytes = self.shared.settings.epoch_bytes;
        // An aggregate without groups emits its row in the first step, with or without input.
        let mut writes = self.step(Vec::new(), vec![vec![view]])?;
        // Right inputs first, so that a left join does not pad rows only to take them back.
        for relation in relations.into_iter().rev() {
            let mut stored = state.stored_rows(relation)?;
            while let Some(rows) =
                stored.read(|rows: &PackedRows| rows.size() >= epoch_bytes / 2)?
            {
                self.stage(writes)?;
                writes = self.step(vec![(relation, Arc::new(rows))], vec![vec![view]])?;
            }
        }
        self.publish(writes, Vec::new())
    }
}
