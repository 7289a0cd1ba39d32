//! Commits and stages batches.

use fjall::Slice;

use super::Writer;
use super::packing::is_large;
use crate::disk::changes::Changes;
use crate::disk::draft::{Draft, RECORD_OVERHEAD_BYTES};
use crate::disk::layout::{Span, State, data_key, successor, user_key};
use crate::disk::packs::inline;
use crate::disk::readers::Change;
use crate::{Direction, Durability, Result, Version};

/// If range removals hit more keys than this while someone reads, their undo records are written at
/// once and in parts. Making them later, for a slow reader, would take all their values into memory.
const UNSAVED_REMOVALS_MAX: usize = 8192;

/// The changes of a step that has not been written yet.
pub(super) struct Pending {
    draft: Draft,
    undo: Undo,
}

pub(super) enum Undo {
    /// Saved with the changes, which may then be written in several steps.
    Now,
    /// Saved only if a reader falls behind. Holds the changed keys.
    Later(Vec<Slice>),
    /// Never needed, because earlier steps have saved the same keys.
    Covered,
}

impl Pending {
    pub(super) fn new(undo: Undo) -> Self {
        Self {
            draft: Draft::default(),
            undo,
        }
    }
}

impl Writer {
    pub(in crate::disk) fn commit(
        &mut self,
        changes: &Changes<'_>,
        durability: Durability,
    ) -> Result<Version> {
        self.prepare()?;
        self.remove_unused_packs()?;
        let save_undo = self.state.floor.is_some() || self.readers.rely_on_undo();
        let mut pending = self.gather(changes, save_undo)?;
        let version = self.state.version.next();
        let state = State {
            version,
            restore_to: None,
            ..self.state
        };
        self.write_changes(&mut pending, state, durability)?;
        let snapshot = self
            .readers
            .open_view(version, self.step, Some(self.latest()));
        self.published.history.publish(snapshot);
        if durability == Durability::Synced {
            self.record_sync()?;
        }
        self.readers.trim();
        Ok(version)
    }

    pub(in crate::disk) fn stage(&mut self, changes: &Changes<'_>) -> Result<()> {
        self.prepare()?;
        self.remove_unused_packs()?;
        let mut pending = self.gather(changes, true)?;
        self.write_changes(&mut pending, self.unpublished_state(), Durability::Buffered)?;
        let head =
            self.readers
                .open_view(self.state.version.next(), self.step, Some(self.latest()));
        self.published.history.stage(head);
        Ok(())
    }

    /// The state after a step that a reopen must undo.
    pub(super) fn unpublished_state(&self) -> State {
        let newest = self.published.history.newest();
        State {
            version: newest.version(),
            restore_to: Some(self.published_step()),
            ..self.state
        }
    }

    /// Turns `changes` into records. If that takes too much memory, some are written unpublished.
    fn gather(&mut self, changes: &Changes<'_>, save_undo: bool) -> Result<Pending> {
        let packed = self.pack(changes)?;
        let mut ranges: Vec<Span> = changes.ranges.iter().rev().cloned().collect();
        let mut removals = self.find_removals(&mut ranges, changes)?;
        let many_removals = !ranges.is_empty()
            || removals.len() > UNSAVED_REMOVALS_MAX && self.published.history.is_read();
        let mut pending = Pending::new(match save_undo || many_removals {
            true => Undo::Now,
            false => Undo::Later(Vec::with_capacity(removals.len() + changes.writes.len())),
        });
        loop {
            for key in removals {
                self.change(&mut pending, key, None)?;
            }
            if ranges.is_empty() {
                break;
            }
            removals = self.find_removals(&mut ranges, changes)?;
        }
        let (mut pointers, mut buffer) = (packed.own.into_iter(), Vec::new());
        for write in &changes.writes {
            self.rewrites.count(write.key, &self.common.hot_keys);
            let stored = |value: &[u8]| match is_large(value).then(|| pointers.next()).flatten() {
                Some(pointer) => pointer.encode(),
                None => inline(value, &mut buffer),
            };
            self.change(&mut pending, data_key(write.key), write.value.map(stored))?;
        }
        for (key, pointer) in packed.moved {
            self.change(&mut pending, data_key(&key), Some(pointer.encode()))?;
        }
        Ok(pending)
    }

    /// Takes up to a write buffer of data keys out of `ranges`, whose last comes first.
    fn find_removals(&self, ranges: &mut Vec<Span>, changes: &Changes<'_>) -> Result<Vec<Slice>> {
        let (mut keys, mut bytes) = (Vec::new(), 0);
        while let Some(span) = ranges.last_mut() {
            let base = self.latest();
            for entry in base.range(span.data_keys(), Direction::Forward) {
                let key = base.check(entry.key())?;
                bytes += key.len() as u64 + RECORD_OVERHEAD_BYTES;
                if !changes.writes_to(user_key(&key)) {
                    // A copy, or the key would keep its block of the file in memory.
                    keys.push(Slice::new(&key));
                }
                if bytes >= self.write_buffer_bytes {
                    span.start = successor(user_key(&key));
                    return Ok(keys);
                }
            }
            ranges.pop();
        }
        Ok(keys)
    }

    /// Adds one change, in its stored form, to `pending`, after writing it unpublished if it has grown too large.
    pub(super) fn change(
        &mut self,
        pending: &mut Pending,
        key: Slice,
        value: Option<Slice>,
    ) -> Result<()> {
        if pending.draft.bytes >= self.write_buffer_bytes && !matches!(pending.undo, Undo::Later(_))
        {
            self.write_changes(pending, self.unpublished_state(), Durability::Buffered)?;
            self.prepare()?;
        }
        let old = match matches!(pending.undo, Undo::Now) || !self.packing.usage.is_empty() {
            true => self.common.latest.read().get(&key)?,
            false => None,
        };
        (pending.draft).count_usage(&key, [old.as_deref(), value.as_deref()]);
        match &mut pending.undo {
            Undo::Now => (pending.draft).save_undo(self.step + 1, &key, old.as_deref()),
            Undo::Later(keys) => keys.push(key.clone()),
            Undo::Covered => {}
        }
        pending.draft.push(key, value);
        Ok(())
    }

    pub(super) fn write_changes(
        &mut self,
        pending: &mut Pending,
        state: State,
        durability: Durability,
    ) -> Result<()> {
        let unsaved = match &mut pending.undo {
            Undo::Later(keys) => Some((self.latest(), std::mem::take(keys))),
            Undo::Now | Undo::Covered => None,
        };
        let bytes = self.write(&mut pending.draft, state, durability)?;
        self.readers.note(Change {
            step: self.step,
            bytes,
            unsaved,
        });
        Ok(())
    }
}
