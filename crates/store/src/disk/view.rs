//! The keys as they were after one step.

use std::sync::Arc;

use bytes::Bytes;
use fjall::Slice;
use parking_lot::{Mutex, RwLock};

use super::hot_keys::HotKeys;
use super::layout::{Span, Step, with_data_key};
use super::lsm::Base;
use super::packs::PackFiles;
use super::scan::{ChunkedScan, Parked};
use super::undo;
use crate::{Direction, Entries, KeyRange, Result, View};

/// Shorter values are copied, so that they do not keep a whole block of a file in memory.
pub(super) const SHARED_VALUE_BYTES_MIN: usize = 512;

/// What the writer shares with all views.
pub(super) struct Common {
    /// fjall after the last step.
    pub(super) latest: RwLock<Base>,
    pub(super) hot_keys: HotKeys,
    pub(super) packs: PackFiles,
}

pub(super) struct StepView {
    /// Read-locked during a read, so that the undo records it needs cannot be swept meanwhile.
    pub(super) position: RwLock<Position>,
    pub(super) common: Arc<Common>,
}

pub(super) struct Position {
    pub(super) step: Step,
    /// The cursors of scans over `base`, which go when it does.
    parked: Mutex<Parked>,
    /// fjall at that step. Once it is taken away, all later changes have undo records.
    base: Option<Base>,
}

impl Position {
    pub(super) fn new(step: Step, base: Option<Base>) -> Self {
        let parked = Mutex::default();
        Self { step, parked, base }
    }
}

/// Where one read of a view finds its answer.
pub(super) struct Source<'a> {
    pub(super) base: &'a Base,
    /// Set if `base` is newer than the view, whose step this is.
    pub(super) undo_to: Option<Step>,
    pub(super) parked: &'a Mutex<Parked>,
}

impl Source<'_> {
    /// The value in its stored form.
    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        if let Some(step) = self.undo_to
            && let Some(old) = undo::value_after(self.base, key, step)?
        {
            return Ok(old);
        }
        Ok(with_data_key(key, |key| self.base.get(key))?.map(to_bytes))
    }
}

pub(super) fn to_bytes(value: Slice) -> Bytes {
    match value.len() < SHARED_VALUE_BYTES_MIN {
        true => Bytes::copy_from_slice(&value),
        false => Bytes::from_owner(value),
    }
}

impl StepView {
    pub(super) fn read<T>(&self, read: impl FnOnce(Source<'_>) -> T) -> T {
        let position = self.position.read();
        let parked = &position.parked;
        match &position.base {
            Some(base) => read(Source {
                base,
                undo_to: None,
                parked,
            }),
            None => {
                let base = &self.common.latest.read().clone();
                read(Source {
                    base,
                    undo_to: Some(position.step),
                    parked,
                })
            }
        }
    }
}

impl View for StepView {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let stored = self.read(|source| source.get(key))?;
        stored
            .map(|own| self.common.packs.value_of(own))
            .transpose()
    }

    fn contains(&self, key: &[u8]) -> Result<bool> {
        self.read(|source| match source.undo_to {
            Some(_) => Ok(source.get(key)?.is_some()),
            None => with_data_key(key, |key| source.base.contains(key)),
        })
    }

    fn scan(self: Arc<Self>, range: KeyRange, direction: Direction) -> Entries {
        Box::new(ChunkedScan::new(self, Span::of(&range), direction))
    }
}
