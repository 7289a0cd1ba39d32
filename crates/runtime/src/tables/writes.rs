//! What a transaction has written and not yet committed.

use std::iter::Peekable;
use std::ops::Bound;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;
use sluicedb_store::{Bytes, Direction, Entries, KeyRange, Scan, Snapshot, View};

/// What a transaction did to one key.
#[derive(Clone)]
pub(crate) struct Write {
    /// The value in its snapshot. The commit fails unless that is still there.
    pub(crate) seen: Option<Bytes>,
    pub(crate) value: Option<Bytes>,
    /// The last statement that wrote it.
    pub(crate) statement: u64,
}

/// A clone costs nothing, and does not see later writes.
#[derive(Clone, Default)]
pub(crate) struct Writes {
    by_key: RedBlackTreeMapSync<Bytes, Write>,
    bytes: usize,
}

impl Writes {
    pub(crate) fn get(&self, key: &[u8]) -> Option<&Write> {
        self.by_key.get(key)
    }

    pub(crate) fn set(&mut self, key: Bytes, write: Write) {
        const BOOKKEEPING_BYTES: usize = 192;
        let size = |write: &Write| {
            let values = write.seen.iter().chain(&write.value);
            BOOKKEEPING_BYTES + key.len() + values.map(Bytes::len).sum::<usize>()
        };
        self.bytes = self.bytes + size(&write) - self.get(&key).map_or(0, size);
        self.by_key.insert_mut(key, write);
    }

    /// In the order of their keys.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Bytes, &Write)> {
        self.by_key.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    /// About the memory that they take.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// `stored` as it would be with these writes.
    pub(crate) fn over(&self, stored: &Snapshot) -> Snapshot {
        if self.is_empty() {
            return stored.clone();
        }
        let overlay = Overlay {
            writes: self.clone(),
            stored: stored.clone(),
        };
        Snapshot::new(stored.version(), Arc::new(overlay))
    }

    pub(crate) fn touch(&self, range: &KeyRange) -> bool {
        self.first_in(range, Direction::Forward).is_some()
    }

    fn first_in(&self, range: &KeyRange, direction: Direction) -> Option<(Bytes, Option<Bytes>)> {
        if range.is_empty() {
            return None;
        }
        let mut inside = self.by_key.range::<[u8], _>((range.start(), range.end()));
        let (key, write) = match direction {
            Direction::Forward => inside.next(),
            Direction::Reverse => inside.next_back(),
        }?;
        Some((key.clone(), write.value.clone()))
    }
}

struct Overlay {
    writes: Writes,
    stored: Snapshot,
}

impl View for Overlay {
    fn get(&self, key: &[u8]) -> sluicedb_store::Result<Option<Bytes>> {
        match self.writes.get(key) {
            Some(write) => Ok(write.value.clone()),
            None => self.stored.get(key),
        }
    }

    fn scan(self: Arc<Self>, range: KeyRange, direction: Direction) -> Entries {
        Box::new(Merged {
            stored: self.stored.scan(range.clone(), direction).peekable(),
            next_write: self.writes.first_in(&range, direction),
            writes: self.writes.clone(),
            range,
            direction,
        })
    }
}

struct Merged {
    stored: Peekable<Scan>,
    next_write: Option<(Bytes, Option<Bytes>)>,
    writes: Writes,
    range: KeyRange,
    direction: Direction,
}

impl Merged {
    fn write_after(&self, key: &Bytes) -> Option<(Bytes, Option<Bytes>)> {
        let passed = Bound::Excluded(key.clone());
        let own = |bound: Bound<&[u8]>| bound.map(Bytes::copy_from_slice);
        let rest = match self.direction {
            Direction::Forward => KeyRange::new(passed, own(self.range.end())),
            Direction::Reverse => KeyRange::new(own(self.range.start()), passed),
        };
        self.writes.first_in(&rest, self.direction)
    }
}

impl Iterator for Merged {
    type Item = sluicedb_store::Result<(Bytes, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some((written, value)) = self.next_write.clone() {
            let comes_first = |entry: &Self::Item| match (entry, self.direction) {
                (Err(_), _) => true,
                (Ok((key, _)), Direction::Forward) => *key < written,
                (Ok((key, _)), Direction::Reverse) => *key > written,
            };
            if let Some(entry) = self.stored.next_if(comes_first) {
                return Some(entry);
            }
            (self.stored).next_if(|entry| entry.as_ref().is_ok_and(|(key, _)| *key == written));
            self.next_write = self.write_after(&written);
            if let Some(value) = value {
                return Some(Ok((written, value)));
            }
        }
        self.stored.next()
    }
}
