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
use crate::source::{RunningSource, Vnodes};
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
        let mut round = Round::default();
        self.follow_journal(&mut round, backlog.journalled)?;
        for (definitions, changes) in backlog.commits {
            self.follow_definitions(&mut round, &definitions)?;
            self.follow_changes(&mut round, changes)?;
        }
        self.follow_definitions(&mut round, &tables.definitions)?;
        self.end_step(&mut round)?;
        if !self.unfilled.is_empty() {
            self.rebuild_views(&tables)?;
        }
        let (mut has_work, offsets) = (round.has_work, round.offsets);
        // What the journal loses must be covered on disk, not just in memory.
        has_work |= is_trim_due && tables.version > self.stored_covered;
        has_work |= self.sinks.need_epoch();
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

    /// Follows the commits up to `last`, which are no longer in memory.
    fn follow_journal(&mut self, round: &mut Round, last: u64) -> Result<()> {
        if last <= self.covered {
            return Ok(());
        }
        let Some(dir) = self.shared.ledger.feed.journal.clone() else {
            let mut own = self
                .definitions
                .catalog
                .relations()
                .filter(|own| !own.is_deferred());
            return match own.any(|own| self.definitions.feeds_epochs(own.id)) {
                true => Err(Error::Fault(
                    "views are behind, and there is no journal".into(),
                )),
                false => Ok(()),
            };
        };
        // The journal has a transactional view's changes only if a deferred view reads it.
        let watched = self.shared.bus.watched();
        for view in self
            .definitions
            .views(Mode::Transactional)
            .filter(|view| watched.contains(&view.id))
        {
            self.news.note_loss(view.id);
            round.has_work = true;
        }
        for entry in journal::read(&dir, self.covered, last)? {
            let entry = entry?;
            self.follow_definitions(round, &self.followed.changed_by(&entry.definitions)?)?;
            let is_wanted = |id: u32| self.definitions.feeds_epochs(id) || watched.contains(&id);
            let rows = entry.rows(|id| is_wanted(id).then(|| self.definitions.row_types(id))?)?;
            self.follow_changes(
                round,
                rows.into_iter()
                    .map(|(id, rows)| (id, Arc::new(rows)))
                    .collect(),
            )?;
        }
        Ok(())
    }

    fn follow_changes(&mut self, round: &mut Round, mut changes: Changes) -> Result<()> {
        let watched = self.shared.bus.watched();
        changes.retain(|(id, _)| self.definitions.feeds_epochs(*id) || watched.contains(id));
        if round.bytes >= self.shared.settings.epoch_bytes {
            self.end_step(round)?;
            self.stage()?;
        }
        round.has_work |= !changes.is_empty();
        round.bytes += size_of_changes(&changes);
        round.changes.extend(changes);
        Ok(())
    }

    fn end_step(&mut self, round: &mut Round) -> Result<()> {
        round.bytes = 0;
        self.compute(std::mem::take(&mut round.changes), &Vnodes::new())
    }

    /// Takes over a commit's definitions, after the changes of all commits before it.
    fn follow_definitions(
        &mut self,
        round: &mut Round,
        committed: &Arc<Definitions>,
    ) -> Result<()> {
        if Arc::ptr_eq(&self.followed, committed) {
            return Ok(());
        }
        self.end_step(round)?;
        (self.followed, round.has_work) = (committed.clone(), true);
        let (older, mut newer) = (
            self.definitions.clone(),
            committed.with_findings_of(&self.definitions),
        );
        let mut freed = older.freed_tables(&newer, Mode::Deferred);
        for (&id, source) in &older.catalog.sources {
            if !newer.catalog.sources.contains_key(&id) {
                self.sources.remove(&id);
                self.shared.statuses.lock().remove(&id);
                // Before the epoch that forgets it, so that a crash can't leave this undone.
                let warning = RunningSource::release(&self.shared, source)?;
                (self.shared.unreleased.lock()).extend(warning.map(|warning| (id, warning)));
                freed.extend(
                    source
                        .tables
                        .values()
                        .map(|table| FlowNodeId::new(table.id)),
                );
                round.offsets.push((id, None));
            }
        }
        for (&id, source) in &newer.catalog.sources {
            if older.catalog.sources.get(&id) != Some(source) {
                let slot = match self.is_resuming {
                    false => SourceSlot::on_request(),
                    true => SourceSlot::new(),
                };
                self.sources.insert(id, slot);
            }
        }
        self.note_unfilled(&mut newer);
        let switch = older
            .switched(&newer, Mode::Deferred)
            .filter(|(_, id)| !self.unfilled.contains(id));
        let head = switch.map(|_| self.settled_head()).transpose()?;
        if let Some(((replacement, id), head)) = switch.zip(head.as_ref())
            && let Some(view) = newer.catalog_mut().views.get_mut(&id)
        {
            Arc::make_mut(view).stopped =
                stops::after_switch(&older.catalog.views[&id], replacement, head)?;
        }
        stops::stop_views(&mut newer);
        self.redefine(newer)?;
        if let Some(((replacement, id), head)) = switch.zip(head) {
            self.switch(&older, replacement, id, &head)?;
        }
        freed
            .into_iter()
            .for_each(|table| self.transaction.state_clear(table));
        Ok(())
    }
}

/// The epoch that is being made of some commits.
#[derive(Default)]
struct Round {
    /// Input that is being gathered for the workers.
    changes: Changes,
    bytes: usize,
    offsets: Offsets,
    /// Whether there is anything to write, or to tell subscribers.
    has_work: bool,
}
