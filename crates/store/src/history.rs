//! The snapshots that a backend has at hand for its readers.

use std::collections::VecDeque;

use parking_lot::RwLock;

use crate::{Error, Result, Snapshot, Version};

/// A snapshot of every version from the oldest one in use to the newest, and of what is staged.
///
/// Its lock is never held for long. Freeing a snapshot can be slow, so those that go are bound to
/// `_unused` and dropped after the lock.
pub(crate) struct History(RwLock<Inner>);

struct Inner {
    /// Consecutive versions, and never empty.
    versions: VecDeque<Snapshot>,
    staged: Option<Snapshot>,
    floor: Option<Version>,
}

impl History {
    pub(crate) fn new(versions: VecDeque<Snapshot>, floor: Option<Version>) -> Self {
        assert!(!versions.is_empty());
        Self(RwLock::new(Inner {
            versions,
            staged: None,
            floor,
        }))
    }

    pub(crate) fn newest(&self) -> Snapshot {
        self.0.read().newest().clone()
    }

    pub(crate) fn head(&self) -> Snapshot {
        let inner = self.0.read();
        inner.staged.as_ref().unwrap_or(inner.newest()).clone()
    }

    pub(crate) fn floor(&self) -> Option<Version> {
        self.0.read().floor
    }

    pub(crate) fn at(&self, version: Version) -> Result<Snapshot> {
        self.collect();
        let inner = self.0.read();
        let (oldest, newest) = (inner.versions[0].version(), inner.newest().version());
        if version > newest {
            Err(Error::Unpublished { version, newest })
        } else if version < oldest {
            Err(Error::Collected { version, oldest })
        } else {
            Ok(inner.versions[(version.get() - oldest.get()) as usize].clone())
        }
    }

    /// Refuses a version that is neither the newest nor retained.
    pub(crate) fn check_retained(&self, version: Version) -> Result<()> {
        let inner = self.0.read();
        let newest = inner.newest().version();
        let oldest = inner.floor.unwrap_or(newest);
        if version > newest {
            Err(Error::Unpublished { version, newest })
        } else if version < oldest {
            Err(Error::NotRetained { version, oldest })
        } else {
            Ok(())
        }
    }

    pub(crate) fn stage(&self, head: Snapshot) {
        let _unused = self.0.write().staged.replace(head);
    }

    pub(crate) fn publish(&self, snapshot: Snapshot) {
        let mut inner = self.0.write();
        assert_eq!(snapshot.version(), inner.newest().version().next());
        inner.versions.push_back(snapshot);
        let _unused = (inner.staged.take(), inner.take_unused());
        drop(inner);
    }

    pub(crate) fn set_floor(&self, floor: Option<Version>) {
        self.0.write().floor = floor;
        self.collect();
    }

    /// Forgets what is staged and all versions above `version`, which must be the newest or retained.
    pub(crate) fn rewind(&self, version: Version) -> Result<()> {
        self.check_retained(version)?;
        let mut inner = self.0.write();
        let kept = inner
            .versions
            .partition_point(|old| old.version() <= version);
        let _unused = (inner.staged.take(), inner.versions.split_off(kept));
        drop(inner);
        Ok(())
    }

    /// Forgets the versions below the oldest reader and below the floor.
    pub(crate) fn collect(&self) {
        let _unused = self.0.write().take_unused();
    }

    /// Whether anything but the head is at hand, or someone is reading that.
    #[cfg(feature = "fjall")]
    pub(crate) fn is_read(&self) -> bool {
        let inner = self.0.read();
        inner.versions.len() > 1 || inner.staged.is_some() || inner.newest().has_readers()
    }
}

impl Inner {
    fn newest(&self) -> &Snapshot {
        &self.versions[self.versions.len() - 1]
    }

    fn take_unused(&mut self) -> Vec<Snapshot> {
        let floor = self.floor.unwrap_or(self.newest().version());
        let unused = |old: &&Snapshot| old.version() < floor && !old.has_readers();
        let count = self.versions.iter().take_while(unused).count();
        self.versions.drain(..count).collect()
    }
}
