//! Scans a view in chunks. Between two chunks the view holds the scan's cursor, and drops it along
//! with its base. So an idle scan keeps no more in memory than its view does.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Bytes, BytesMut};

use super::layout::{Span, Step, successor, user_key};
use super::lsm::{Base, Cursor};
use super::undo;
use super::view::{SHARED_VALUE_BYTES_MIN, Source, StepView};
use crate::{Direction, Result};

// Chunks start small, for callers that want a few entries, and then grow: quickly if each has to seek.
const CHUNK_BYTES_MIN: usize = 512;
const CHUNK_BYTES_MAX: usize = 16 << 10;
const SEEKING_CHUNK_BYTES_MAX: usize = 512 << 10;
const ENTRY_OVERHEAD_BYTES: usize = 128;
/// Keys and short values are copied into shared allocations of this size.
const ARENA_BYTES: usize = 2 << 10;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// By the id of its scan, each cursor and the hot key at which it ends.
pub(super) type Parked = BTreeMap<u64, (Cursor, Option<Vec<u8>>)>;

pub(super) struct ChunkedScan {
    id: u64,
    is_parked: bool,
    view: Arc<StepView>,
    /// What has not been read yet.
    rest: Span,
    direction: Direction,
    /// Its values are in their stored form.
    chunk: VecDeque<(Bytes, Bytes)>,
    chunk_bytes: usize,
    arena: BytesMut,
}

impl Iterator for ChunkedScan {
    type Item = Result<(Bytes, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.chunk.is_empty() && !self.rest.is_empty() {
            if let Err(error) = Arc::clone(&self.view).read(|source| self.read_chunk(&source)) {
                return Some(Err(error));
            }
        }
        // Only now is the value surely the view's own, whose pack lasts as long as the view.
        let (key, stored) = self.chunk.pop_front()?;
        Some(
            self.view
                .common
                .packs
                .value_of(stored)
                .map(|value| (key, value)),
        )
    }
}

impl Drop for ChunkedScan {
    fn drop(&mut self) {
        if self.is_parked {
            Arc::clone(&self.view).read(|source| drop(self.unpark(&source)));
        }
    }
}

impl ChunkedScan {
    pub(super) fn new(view: Arc<StepView>, rest: Span, direction: Direction) -> Self {
        let (chunk, arena) = (VecDeque::new(), BytesMut::new());
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            is_parked: false,
            view,
            rest,
            direction,
            chunk,
            chunk_bytes: CHUNK_BYTES_MIN,
            arena,
        }
    }

    fn read_chunk(&mut self, source: &Source<'_>) -> Result<()> {
        let (cursor, hot_key) = match self.unpark(source) {
            Some((cursor, hot_key)) => (Some(cursor), hot_key),
            None => (
                None,
                self.view.common.hot_keys.first(&self.rest, self.direction),
            ),
        };
        let mut span = self.rest.clone();
        if let Some(key) = &hot_key {
            match self.direction {
                Direction::Forward => span.end = Some(key.clone()),
                Direction::Reverse => span.start = successor(key),
            }
        }
        let mut cursor =
            cursor.unwrap_or_else(|| source.base.range(span.data_keys(), self.direction));
        let mut stopped_at = self.read_newest(source.base, &mut cursor)?;
        if let Some(step) = source.undo_to {
            if let Some(key) = &stopped_at {
                match self.direction {
                    Direction::Forward => span.end = Some(successor(key)),
                    Direction::Reverse => span.start = key.to_vec(),
                }
            }
            stopped_at = self.apply_undo(source.base, &span, step)?.or(stopped_at);
        }
        match (stopped_at, hot_key) {
            (Some(key), _) if source.undo_to.is_some() => {
                self.pass(&key);
                self.chunk_bytes = SEEKING_CHUNK_BYTES_MAX.min(8 * self.chunk_bytes);
            }
            (Some(key), hot_key) => {
                self.pass(&key);
                self.chunk_bytes = CHUNK_BYTES_MAX.min(self.chunk_bytes + self.chunk_bytes / 2);
                source.parked.lock().insert(self.id, (cursor, hot_key));
                self.is_parked = true;
            }
            (None, Some(key)) => {
                self.pass(&key);
                self.chunk
                    .extend(source.get(&key)?.map(|value| (key.into(), value)));
            }
            (None, None) => self.rest.end = Some(Vec::new()),
        }
        Ok(())
    }

    fn unpark(&mut self, source: &Source<'_>) -> Option<(Cursor, Option<Vec<u8>>)> {
        std::mem::take(&mut self.is_parked).then(|| source.parked.lock().remove(&self.id))?
    }

    fn pass(&mut self, key: &[u8]) {
        match self.direction {
            Direction::Forward => self.rest.start = successor(key),
            Direction::Reverse => self.rest.end = Some(key.to_vec()),
        }
    }

    /// Fills the chunk from `cursor`. Returns the last key if that did not reach its end.
    fn read_newest(&mut self, base: &Base, cursor: &mut Cursor) -> Result<Option<Bytes>> {
        let mut bytes = 0;
        for entry in cursor {
            let (key, value) = base.check(entry.into_inner())?;
            bytes += key.len() + value.len() + ENTRY_OVERHEAD_BYTES;
            let key = self.copy(user_key(&key));
            let value = match value.len() < SHARED_VALUE_BYTES_MIN {
                true => self.copy(&value),
                false => Bytes::from_owner(value),
            };
            if bytes >= self.chunk_bytes {
                self.chunk.push_back((key.clone(), value));
                return Ok(Some(key));
            }
            self.chunk.push_back((key, value));
        }
        Ok(None)
    }

    fn copy(&mut self, bytes: &[u8]) -> Bytes {
        if self.arena.capacity() < bytes.len() {
            self.arena = BytesMut::with_capacity(ARENA_BYTES.max(bytes.len()));
        }
        self.arena.extend_from_slice(bytes);
        self.arena.split().freeze()
    }

    /// Turns the chunk, which covers `span`, into what it was after `step`. If there is too much to
    /// undo, cuts the chunk short and returns the last key that it covers.
    fn apply_undo(&mut self, base: &Base, span: &Span, step: Step) -> Result<Option<Bytes>> {
        let mut newest = std::mem::take(&mut self.chunk);
        let mut bytes = 0;
        let mut undone = undo::OldValues::new(base, span, self.direction, step)?;
        while let Some((key, old)) = undone.next()? {
            let key = Bytes::from(key);
            let comes_first = |(other, _): &mut (Bytes, Bytes)| match self.direction {
                Direction::Forward => *other < key,
                Direction::Reverse => *other > key,
            };
            self.chunk
                .extend(std::iter::from_fn(|| newest.pop_front_if(comes_first)));
            let newest_value = newest
                .pop_front_if(|(other, _)| *other == key)
                .map(|entry| entry.1);
            let value = old.unwrap_or(newest_value);
            bytes += key.len() + value.as_ref().map_or(0, Bytes::len) + ENTRY_OVERHEAD_BYTES;
            self.chunk.extend(value.map(|value| (key.clone(), value)));
            if bytes >= self.chunk_bytes {
                return Ok(Some(key));
            }
        }
        self.chunk.append(&mut newest);
        Ok(None)
    }
}
