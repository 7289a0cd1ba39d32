//! The one writer of a store on disk: its state, and how it takes a step.

mod apply;
mod open;
mod packing;
mod restore;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fjall::Slice;

use self::packing::Packing;
use super::Published;
use super::directory::{Synced, SyncedFile, cannot};
use super::draft::Draft;
use super::hot_keys::RewriteCounter;
use super::layout::{LogPosition, State, Step, undo_key};
use super::lsm::{Base, Lsm, Written};
use super::readers::Readers;
use super::undo;
use super::view::{Common, StepView};
use crate::{Cause, Durability, Error, Result, Snapshot, Version};

/// A reader that is this many write buffers behind is moved over to undo records.
const READER_LAG_BUFFERS: u64 = 2;
/// Each step sweeps this many undo records that are due, plus one for each record of its own.
const SWEPT_RECORDS_MIN: usize = 1024;

pub(super) struct Writer {
    step: Step,
    state: State,
    readers: Readers,
    /// The part of the log that may still hold records.
    log: std::ops::Range<LogPosition>,
    rewrites: RewriteCounter,
    packing: Packing,
    written_bytes: u64,
    write_buffer_bytes: u64,
    synced_step: Step,
    synced_file: SyncedFile,
    /// Whether the call under way has made changes that it cannot take back.
    halfway: bool,
    failure: Option<Cause>,
    published: Arc<Published>,
    common: Arc<Common>,
    lsm: Arc<Lsm>,
}

impl Writer {
    pub(super) fn check_files(&self) -> Result<()> {
        self.lsm.check_files()
    }
    /// Makes one call of the store. If that fails halfway, all later ones are refused.
    pub(super) fn run<T>(&mut self, call: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.halfway && self.failure.is_none() {
            self.failure = Some(Arc::new(io::Error::other("a write panicked")));
        }
        if let Some(cause) = self.failure.clone() {
            return Err(Error::Stopped { cause });
        }
        let error = match call(self) {
            Ok(value) => {
                self.halfway = false;
                return Ok(value);
            }
            Err(error) if !self.halfway => return Err(error),
            Err(error) => error,
        };
        let cause = Arc::clone(self.failure.get_or_insert_with(|| Arc::new(error)));
        Err(Error::OutcomeUnknown { cause })
    }

    pub(super) fn sync(&mut self) -> Result<Version> {
        if self.synced_step < self.step {
            self.halfway = true;
            self.stop_on_failure(self.lsm.sync())?;
            self.record_sync()?;
        }
        Ok(self.state.version)
    }

    pub(super) fn close(&mut self) -> Result<()> {
        self.published.history.collect();
        self.remove_unused_packs()?;
        self.sync()?;
        self.synced_file
            .sync()
            .map_err(cannot("sync", self.lsm.directory().path()))
    }

    pub(super) fn retain_from(&mut self, floor: Option<Version>) -> Result<()> {
        if let Some(version) = floor {
            self.published.history.check_retained(version)?;
        }
        if floor != self.state.floor {
            self.prepare()?;
            let state = State {
                floor,
                ..self.state
            };
            self.write(&mut Draft::default(), state, Durability::Buffered)?;
            self.published.history.set_floor(floor);
        }
        Ok(())
    }

    fn latest(&self) -> Base {
        self.common.latest.read().clone()
    }

    /// The step that the view of the newest published version stands on.
    fn published_step(&self) -> Step {
        step_of(&self.published.history.newest())
    }

    /// Comes before each step, and keeps memory bounded.
    fn prepare(&mut self) -> Result<()> {
        self.published.history.collect();
        if self.readers.lag_bytes() > self.write_buffer_bytes.saturating_mul(READER_LAG_BUFFERS) {
            self.release_slow_readers()?;
        }
        self.make_room()
    }

    fn make_room(&mut self) -> Result<()> {
        self.stop_on_failure(self.lsm.make_room(self.write_buffer_bytes))
    }

    /// Writes the undo records that older views need, so that they can let go of their bases.
    fn release_slow_readers(&mut self) -> Result<()> {
        let was_halfway = std::mem::replace(&mut self.halfway, true);
        let last_change = self.readers.last_change();
        let mut draft = Draft::default();
        while let Some((step, before, keys)) = self.readers.take_unsaved() {
            for key in keys {
                draft.save_undo(step, &key, before.get(&key)?.as_deref());
                if draft.bytes >= self.write_buffer_bytes {
                    self.write(&mut draft, self.state, Durability::Buffered)?;
                    self.make_room()?;
                }
            }
        }
        if draft.len() > 0 {
            self.write(&mut draft, self.state, Durability::Buffered)?;
        }
        self.readers.take_bases_before(last_change);
        self.halfway = was_halfway;
        Ok(())
    }

    /// Takes a step: writes `draft` and the state that follows it. Returns the bytes written.
    fn write(&mut self, draft: &mut Draft, state: State, durability: Durability) -> Result<u64> {
        let step = self.step + 1;
        let swept_to = self.sweep(draft)?;
        // If a step is missing from the journal, the state before it is never removed.
        draft.push(State::key(self.step), None);
        draft.push(State::key(step), Some(state.encode()));
        if state.floor.is_some() {
            let position = LogPosition::after(state.restore_to.unwrap_or(step));
            draft.push(
                position.key(),
                Some(Slice::from(state.version.get().to_be_bytes())),
            );
            self.log.end = self.log.end.max(position.next());
        }
        self.halfway = true;
        for (key, record) in (self.packing.usage).apply(std::mem::take(&mut draft.usage), step) {
            draft.push(key, Some(record));
        }
        let (records, bytes) = draft.take();
        self.stop_on_failure(self.lsm.write(records, durability))?;

        (self.step, self.state) = (step, state);
        self.log = swept_to..self.log.end.max(draft.log_end().unwrap_or_default());
        *self.common.latest.write() = self.lsm.base();
        self.written_bytes += bytes;
        let buffers = self.written_bytes / self.write_buffer_bytes;
        self.rewrites.advance(buffers, &self.common.hot_keys);
        Ok(bytes)
    }

    /// Adds the removal of some undo records that no view needs, and returns where the log then starts.
    fn sweep(&mut self, draft: &mut Draft) -> Result<LogPosition> {
        let needed_from = LogPosition::after(self.readers.trim());
        if self.log.start < self.log.end.min(needed_from) {
            let enough = 2 * draft.len() + SWEPT_RECORDS_MIN;
            for record in undo::read_log(&self.latest(), self.log.start..needed_from) {
                let undo::LogRecord { position, keys } = record?;
                if draft.len() >= enough {
                    return Ok(position);
                }
                draft.push(position.key(), None);
                for key in keys {
                    draft.push(undo_key(&key, position.step), None);
                }
            }
        }
        Ok(needed_from)
    }

    /// Follows every sync of the journal.
    fn record_sync(&mut self) -> Result<()> {
        let synced = Synced {
            step: self.step,
            version: self.state.version,
        };
        let recorded = self.synced_file.record(synced);
        recorded.map_err(cannot(
            "record the last sync in",
            self.lsm.directory().path(),
        ))?;
        self.synced_step = synced.step;
        self.published
            .synced_version
            .store(synced.version.get(), Ordering::Release);
        Ok(())
    }

    fn stop_on_failure(&mut self, written: Written) -> Result<()> {
        written.map_err(|cause| Error::Stopped {
            cause: Arc::clone(self.failure.insert(cause)),
        })
    }
}

fn step_of(snapshot: &Snapshot) -> Step {
    let view = snapshot
        .view::<StepView>()
        .expect("the history holds only this backend's views");
    view.position.read().step
}
