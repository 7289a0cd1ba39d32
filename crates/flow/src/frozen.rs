//! A transaction's layers at one moment, and scans that merge them in key order.

use std::iter::Peekable;
use std::ops::Bound;
use std::sync::Arc;

use sluicedb_store::{Bytes, Direction, Entries, KeyRange, Result, Snapshot, Version, View};

use crate::Pending;
use crate::key_set::KeySet;
use crate::pending::owned_bounds;

pub(crate) struct Stack {
    /// Newest first.
    pub(crate) writes: Vec<Pending>,
    pub(crate) stored: Option<Snapshot>,
}

pub(crate) struct Frozen {
    pub(crate) state_keys: Arc<KeySet>,
    pub(crate) state: Stack,
    pub(crate) other: Stack,
}

impl Frozen {
    pub(crate) fn version(&self) -> Version {
        (self.other.stored.as_ref()).map_or_else(Version::default, Snapshot::version)
    }

    pub(crate) fn merge(&self, range: &KeyRange, direction: Direction) -> Merged {
        let wanted = KeySet::of(range);
        let mut cursors = Vec::new();
        for (stack, mut keys) in [
            (&self.state, wanted.intersection(&self.state_keys)),
            (&self.other, wanted.difference(&self.state_keys)),
        ] {
            for writes in &stack.writes {
                let layer = writes.clone();
                let scan = move |range| scan_writes(layer.clone(), &range, direction);
                cursors.push(Cursor::new(&keys, direction, self.version(), scan));
                // Lower layers are not even asked for what this one has removed as a range.
                for range in &writes.cleared {
                    keys = keys.difference(&KeySet::of(range));
                }
            }
            if let Some(snapshot) = stack.stored.clone() {
                let version = snapshot.version();
                let scan = move |range| {
                    let entries = snapshot.scan(range, direction);
                    entries.map(|entry| entry.map(|(key, value)| (key, Some(value))))
                };
                cursors.push(Cursor::new(&keys, direction, version, scan));
            }
        }
        Merged { cursors, direction }
    }
}

impl View for Frozen {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let stack = match self.state_keys.contains(key) {
            true => &self.state,
            false => &self.other,
        };
        match stack.writes.iter().find_map(|writes| writes.get(key)) {
            Some(answer) => Ok(answer),
            None => (stack.stored.as_ref()).map_or(Ok(None), |stored| stored.get(key)),
        }
    }

    fn scan(self: Arc<Self>, range: KeyRange, direction: Direction) -> Entries {
        let rows = self.merge(&range, direction);
        Box::new(rows.map(|row| row.map(|row| (row.key, row.value))))
    }
}

/// A key with its value, as a scan finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VersionedRow {
    /// The key.
    pub key: Bytes,
    /// Its value.
    pub value: Bytes,
    /// The version of the snapshot that it was read from, or the transaction's if it is in memory.
    pub version: Version,
}

/// A key with its value, or with `None` if the layer removes it.
type Write = Result<(Bytes, Option<Bytes>)>;

fn scan_writes(
    layer: Pending,
    range: &KeyRange,
    direction: Direction,
) -> impl Iterator<Item = Write> + use<> {
    let (mut start, mut end) = owned_bounds(range);
    std::iter::from_fn(move || {
        let mut rest = layer
            .writes
            .range::<Bytes, _>((start.as_ref(), end.as_ref()));
        let ((key, value), passed) = match direction {
            Direction::Forward => (rest.next()?, &mut start),
            Direction::Reverse => (rest.next_back()?, &mut end),
        };
        *passed = Bound::Excluded(key.clone());
        Some(Ok((key.clone(), value.clone())))
    })
}

/// A position in one layer.
struct Cursor {
    writes: Peekable<Box<dyn Iterator<Item = Write> + Send>>,
    version: Version,
}

impl Cursor {
    fn new<I: Iterator<Item = Write> + Send + 'static>(
        keys: &KeySet,
        direction: Direction,
        version: Version,
        scan: impl FnMut(KeyRange) -> I + Send + 'static,
    ) -> Self {
        let ranges: Vec<KeyRange> = match direction {
            Direction::Forward => keys.ranges().collect(),
            Direction::Reverse => keys.ranges().rev().collect(),
        };
        let writes: Box<dyn Iterator<Item = Write> + Send> =
            Box::new(ranges.into_iter().flat_map(scan));
        let writes = writes.peekable();
        Self { writes, version }
    }
}

/// The keys of several layers in order. It ends after an error.
pub(crate) struct Merged {
    /// Of two that hold a key, the first is the newer.
    cursors: Vec<Cursor>,
    direction: Direction,
}

impl Merged {
    /// The cursor that has failed, or else the newest of those at the next key.
    fn foremost(&mut self) -> Option<usize> {
        let mut best: Option<(usize, &Bytes)> = None;
        for (at, cursor) in self.cursors.iter_mut().enumerate() {
            let key = match cursor.writes.peek() {
                Some(Ok((key, _))) => key,
                Some(Err(_)) => return Some(at),
                None => continue,
            };
            if best.is_none_or(|(_, best)| match self.direction {
                Direction::Forward => key < best,
                Direction::Reverse => key > best,
            }) {
                best = Some((at, key));
            }
        }
        best.map(|(at, _)| at)
    }
}

impl Iterator for Merged {
    type Item = Result<VersionedRow>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let at = self.foremost()?;
            let version = self.cursors[at].version;
            let (key, value) = match self.cursors[at].writes.next()? {
                Ok(write) => write,
                Err(error) => {
                    self.cursors.clear();
                    return Some(Err(error));
                }
            };
            for older in &mut self.cursors[at + 1..] {
                (older.writes).next_if(|write| matches!(write, Ok((other, _)) if *other == key));
            }
            if let Some(value) = value {
                return Some(Ok(VersionedRow {
                    key,
                    value,
                    version,
                }));
            }
        }
    }
}
