//! Takes our own commits through the deferred views, and adopts the definitions that they made.

use std::sync::Arc;

use crossbeam_channel::Sender;
use sluicedb_catalog::Mode;
use sluicedb_flow::FlowNodeId;

use super::sources::SourceSlot;
use super::{Coordinator, stops};
use crate::committer::Offsets;
use crate::definitions::Definitions;
use crate::input::{Changes, size_of_changes};
use crate::ledger::Backlog;
use crate::subscription::Start;
use crate::{Error, Reader, Result, journal};

impl Coordinator {
    /// Covers every commit so far.
    pub(super) fn catch_up_with_commits(&mut self) -> Result<()> {
        let newest = self.shared.ledger.feed.newest().version;
        while self.tables.is_none() || self.covered < newest {
            self.follow_commits()?;
        }
        Ok(())
    }

    /// Makes one epoch of the commits that wait, or of those up to one that is pinned.
    pub(super) fn follow_commits(&mut self) -> Result<()> {
        let shared = self.shared.clone();
        let (backlog, is_trim_due) = (
            shared.ledger.feed.take(self.covered),
            shared.ledger.feed.take_trim(),
        );
        let tables = backlog.tables.clone();
        let mut offsets = Offsets::new();
        let (mut created, mut has_work) = (Vec::new(), false);
        let followed = self.tables.as_ref().map(|own| &own.definitions);
        if tables.version > self.covered
            && !followed.is_some_and(|own| Arc::ptr_eq(own, &tables.definitions))
        {
            created = self.adopt(&tables.definitions, &mut offsets)?;
            has_work = true;
        }
        has_work |= self.take_backlog(backlog)?;
        for view in created {
            self.add_view(&tables, view)?;
        }
        // What the journal loses must be covered on disk, not just in memory.
        has_work |= is_trim_due && tables.version > self.stored_covered;
        let has_moved = self.tables.is_none() || tables.version > self.covered;
        (self.covered, self.tables) = (tables.version, Some(tables.clone()));
        if has_work {
            self.publish(offsets)?;
        } else if has_moved {
            self.committer.advance(tables)?;
        }
        match is_trim_due {
            true => self.committer.trim(self.covered),
            false => Ok(()),
        }
    }

    /// Replies with the start of a subscription that follows epochs.
    pub(crate) fn subscribe(
        &mut self,
        relations: Vec<u32>,
        reply: Sender<Result<Start>>,
    ) -> Result<()> {
        let shared = self.shared.clone();
        let newest = shared.ledger.feed.newest();
        let is_committed = |&id: &u32| {
            (newest.definitions.catalog.relation(id)).is_some_and(|own| !own.is_deferred())
        };
        if relations.iter().any(is_committed) {
            shared.ledger.feed.make_eager();
        }
        self.catch_up_with_commits()?;
        let epoch = self.committer.settle()?;
        let tables = epoch.tables.clone().expect("set by catching up");
        let start = Start {
            bus: shared.bus.clone(),
            cursor: shared.bus.watch(relations, epoch.snapshot.version().get()),
            reader: Reader::new(&shared, &tables, epoch),
        };
        reply.send(Ok(start)).unwrap_or_default();
        Ok(())
    }

    /// Takes over all of a commit's definitions but its new deferred views, whose ids it returns.
    /// They must not get the changes from before that commit, since they are filled from it.
    fn adopt(&mut self, committed: &Definitions, offsets: &mut Offsets) -> Result<Vec<u32>> {
        let (older, mut newer) = (
            self.definitions.clone(),
            committed.with_findings_of(&self.definitions),
        );
        let ids = committed.views(Mode::Deferred).map(|view| view.id);
        let created: Vec<u32> = ids
            .filter(|id| !older.catalog.views.contains_key(id))
            .collect();
        created.iter().for_each(|&id| newer.remove_view(id));
        let mut state_tables = Vec::new();
        for view in older.views(Mode::Deferred) {
            if !newer.catalog.views.contains_key(&view.id) {
                state_tables.extend(older.state_tables(view));
            }
        }
        for (&id, source) in &older.catalog.sources {
            if !newer.catalog.sources.contains_key(&id) {
                self.sources.remove(&id);
                self.shared.statuses.lock().remove(&id);
                state_tables.extend(source.tables.values().map(|table| table.id));
                offsets.push((id, None));
            }
        }
        for (&id, source) in &newer.catalog.sources {
            if older
                .catalog
                .sources
                .get(&id)
                .is_none_or(|old| old.options != source.options)
            {
                let slot = match self.tables {
                    Some(_) => SourceSlot::on_request(),
                    None => SourceSlot::new(),
                };
                self.sources.insert(id, slot);
            }
        }
        for id in state_tables {
            self.transaction.state_clear(FlowNodeId::new(id));
        }
        stops::stop_views(&mut newer);
        self.redefine(newer)?;
        Ok(created)
    }

    /// Returns whether a view or a subscriber had any use for it.
    fn take_backlog(&mut self, backlog: Backlog) -> Result<bool> {
        let (definitions, watched) = (self.definitions.clone(), self.shared.bus.watched());
        let is_wanted = |id: u32| definitions.feeds_epochs(id) || watched.contains(&id);
        let (mut step, mut has_work) = (Step::default(), false);
        let mut own = definitions
            .catalog
            .relations()
            .filter(|own| !own.is_deferred());
        if backlog.journalled > self.covered && own.any(|own| is_wanted(own.id)) {
            let dir = self.shared.ledger.feed.journal.clone();
            let dir = dir
                .ok_or_else(|| Error::Fault("views are behind, and there is no journal".into()))?;
            has_work |= self.note_unjournalled(&watched);
            for entry in journal::read(&dir, self.covered, backlog.journalled)? {
                let types_of = |id: u32| definitions.row_types(id).filter(|_| is_wanted(id));
                for (id, rows) in entry?.rows(types_of)? {
                    has_work = true;
                    self.extend_step(&mut step, vec![(id, Arc::new(rows))])?;
                }
            }
        }
        for change in backlog.changes.into_iter().filter(|(id, _)| is_wanted(*id)) {
            has_work = true;
            self.extend_step(&mut step, vec![change])?;
        }
        self.compute(step.changes)?;
        Ok(has_work)
    }

    fn extend_step(&mut self, step: &mut Step, changes: Changes) -> Result<()> {
        if step.bytes >= self.shared.settings.epoch_bytes {
            self.compute(std::mem::take(step).changes)?;
            self.stage()?;
        }
        step.bytes += size_of_changes(&changes);
        step.changes.extend(changes);
        Ok(())
    }

    /// The journal has a transactional view's changes only if a deferred view reads it.
    fn note_unjournalled(&mut self, watched: &[u32]) -> bool {
        let views = self
            .definitions
            .views(Mode::Transactional)
            .map(|view| view.id);
        let lost: Vec<u32> = views.filter(|id| watched.contains(id)).collect();
        lost.iter().for_each(|&id| self.news.note_loss(id));
        !lost.is_empty()
    }
}

/// Input that is being gathered for the workers.
#[derive(Default)]
struct Step {
    changes: Changes,
    bytes: usize,
}
