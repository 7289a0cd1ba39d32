//! Reading one version.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::{KEY_BYTES_MAX, KeyRange, Result, Version};

/// The order of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// Ascending keys.
    Forward,
    /// Descending keys.
    Reverse,
}

/// The keys and values that a [`View`] yields for a scan.
pub type Entries = Box<dyn Iterator<Item = Result<(Bytes, Bytes)>> + Send>;

/// What a backend supplies behind a [`Snapshot`]: contents that never change.
pub trait View: Any + Send + Sync {
    /// The value of `key`, which is at most [`KEY_BYTES_MAX`] long.
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>>;

    /// Whether `key`, which is at most [`KEY_BYTES_MAX`] long, has a value.
    fn contains(&self, key: &[u8]) -> Result<bool> {
        Ok(self.get(key)?.is_some())
    }

    /// The entries of `range`, which is not empty but may have bounds of any length.
    fn scan(self: Arc<Self>, range: KeyRange, direction: Direction) -> Entries;
}

/// One version of a store. It cannot be collected while a clone or a scan of it is alive.
#[derive(Clone)]
pub struct Snapshot {
    version: Version,
    view: Arc<dyn View>,
}

impl Snapshot {
    /// Wraps a backend's view of `version`.
    pub fn new(version: Version, view: Arc<dyn View>) -> Self {
        Self { version, view }
    }

    /// The version that is read.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The value of `key`.
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        if key.len() > KEY_BYTES_MAX {
            return Ok(None);
        }
        self.view.get(key)
    }

    /// Whether `key` has a value.
    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        Ok(key.len() <= KEY_BYTES_MAX && self.view.contains(key)?)
    }

    /// The entries of `range` by ascending key.
    pub fn range(&self, range: KeyRange) -> Scan {
        self.scan(range, Direction::Forward)
    }

    /// The entries of `range` by descending key.
    pub fn range_rev(&self, range: KeyRange) -> Scan {
        self.scan(range, Direction::Reverse)
    }

    /// The entries whose keys start with `prefix`, by ascending key.
    pub fn prefix(&self, prefix: &[u8]) -> Scan {
        self.range(KeyRange::prefix(prefix))
    }

    /// The entries whose keys start with `prefix`, by descending key.
    pub fn prefix_rev(&self, prefix: &[u8]) -> Scan {
        self.range_rev(KeyRange::prefix(prefix))
    }

    /// The entries of `range` in the given order.
    pub fn scan(&self, range: KeyRange, direction: Direction) -> Scan {
        Scan {
            entries: (!range.is_empty()).then(|| Arc::clone(&self.view).scan(range, direction)),
            snapshot: self.clone(),
        }
    }

    /// The backend's own view, if it is a `V`.
    pub fn view<V: View>(&self) -> Option<&V> {
        (&*self.view as &dyn Any).downcast_ref()
    }

    /// Whether anyone else holds this snapshot.
    pub(crate) fn has_readers(&self) -> bool {
        Arc::strong_count(&self.view) > 1
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot({})", self.version)
    }
}

/// An iterator over the keys and values of a [`Snapshot`]. It ends after an error.
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Scan {
    entries: Option<Entries>,
    snapshot: Snapshot,
}

impl Iterator for Scan {
    type Item = Result<(Bytes, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.entries.as_mut()?.next();
        if !matches!(entry, Some(Ok(_))) {
            self.entries = None;
        }
        entry
    }
}

impl std::iter::FusedIterator for Scan {}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scan({})", self.snapshot.version)
    }
}
