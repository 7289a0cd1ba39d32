//! Scans a view in chunks. Between two chunks it holds nothing of fjall's, so an idle scan keeps no
//! write buffers in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::layout::{Span, Step, decode_undo_key, successor, user_key};
use super::lsm::Base;
use super::undo;
use super::view::{SHARED_VALUE_BYTES_MIN, Source, StepView};
use crate::{Direction, Result};

// Chunks start small, for callers that want a few entries, and grow to hide the cost of seeking.
const CHUNK_BYTES_MIN: usize = 16 << 10;
const CHUNK_BYTES_MAX: usize = 512 << 10;
const ENTRY_OVERHEAD_BYTES: usize = 128;
/// Keys and short values are copied into shared allocations of this size.
const ARENA_BYTES: usize = 2 << 10;
/// After this many undo records of one key, seeking is quicker than reading on.
const UNDO_RUN_MAX: usize = 32;

pub(super) struct ChunkedScan {
    view: Arc<StepView>,
    /// What has not been read yet.
    rest: Span,
    direction: Direction,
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
        self.chunk.pop_front().map(Ok)
    }
}

impl ChunkedScan {
    pub(super) fn new(view: Arc<StepView>, rest: Span, direction: Direction) -> Self {
        let (chunk, arena) = (VecDeque::new(), BytesMut::new());
        Self {
            view,
            rest,
            direction,
            chunk,
            chunk_bytes: CHUNK_BYTES_MIN,
            arena,
        }
    }

    fn read_chunk(&mut self, source: &Source<'_>) -> Result<()> {
        let hot_key = self.view.common.hot_keys.first(&self.rest, self.direction);
        let mut span = self.rest.clone();
        if let Some(key) = &hot_key {
            match self.direction {
                Direction::Forward => span.end = Some(key.clone()),
                Direction::Reverse => span.start = successor(key),
            }
        }
        let mut stopped_at = self.read_newest(source.base, &span)?;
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
            (Some(key), _) => {
                self.pass(&key);
                self.chunk_bytes = CHUNK_BYTES_MAX.min(4 * self.chunk_bytes);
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

    fn pass(&mut self, key: &[u8]) {
        match self.direction {
            Direction::Forward => self.rest.start = successor(key),
            Direction::Reverse => self.rest.end = Some(key.to_vec()),
        }
    }

    /// Fills the chunk from `base`. Returns the last key if that did not reach the end of `span`.
    fn read_newest(&mut self, base: &Base, span: &Span) -> Result<Option<Bytes>> {
        let mut bytes = 0;
        for entry in base.range(span.data_keys(), self.direction) {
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
        let mut records = base.range(span.undo_keys(), self.direction);
        let mut current: Option<(Bytes, usize)> = None;
        let mut bytes = 0;
        while let Some(record) = records.next() {
            let encoded = base.check(record.key())?;
            let (key, _) = base.decoded(&encoded, decode_undo_key(&encoded))?;
            if let Some((_, run)) = current.as_mut().filter(|(current, _)| *current == key) {
                *run += 1;
                if *run == UNDO_RUN_MAX {
                    let mut rest = span.clone();
                    match self.direction {
                        Direction::Forward => rest.start = successor(&key),
                        Direction::Reverse => rest.end = Some(key),
                    }
                    records = base.range(rest.undo_keys(), self.direction);
                }
                continue;
            }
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
            let value = undo::value_after(base, &key, step)?.unwrap_or(newest_value);
            bytes += key.len() + value.as_ref().map_or(0, Bytes::len) + ENTRY_OVERHEAD_BYTES;
            self.chunk.extend(value.map(|value| (key.clone(), value)));
            if bytes >= self.chunk_bytes {
                return Ok(Some(key));
            }
            current = Some((key, 1));
        }
        self.chunk.append(&mut newest);
        Ok(None)
    }
}
