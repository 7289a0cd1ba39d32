//! The versions that a backend has at hand.

use std::collections::VecDeque;

use crate::{Error, Result, Snapshot, Version};

/// A snapshot of every version from the oldest one in use to the newest.
pub(crate) struct History {
    /// Consecutive versions, and never empty.
    versions: VecDeque<Snapshot>,
}

impl History {
    pub(crate) fn new(newest: Snapshot) -> Self {
        let versions = VecDeque::from([newest]);
        Self { versions }
    }

    pub(crate) fn newest(&self) -> &Snapshot {
        &self.versions[self.versions.len() - 1]
    }

    pub(crate) fn push(&mut self, snapshot: Snapshot) {
        assert_eq!(snapshot.version(), self.newest().version().next());
        self.versions.push_back(snapshot);
    }

    pub(crate) fn at(&self, version: Version) -> Result<Snapshot> {
        let (oldest, newest) = (self.versions[0].version(), self.newest().version());
        if version > newest {
            Err(Error::Unpublished { version, newest })
        } else if version < oldest {
            Err(Error::Collected { version, oldest })
        } else {
            Ok(self.versions[(version.get() - oldest.get()) as usize].clone())
        }
    }

    /// Takes out the versions below the oldest reader and below `floor`. Freeing them can be slow,
    /// so the caller does that once it has let go of its lock.
    #[must_use]
    pub(crate) fn collect(&mut self, floor: Option<Version>) -> Vec<Snapshot> {
        let floor = floor.unwrap_or(self.newest().version());
        let unused = |old: &&Snapshot| old.version() < floor && !old.has_readers();
        let count = self.versions.iter().take_while(unused).count();
        self.versions.drain(..count).collect()
    }

    /// Makes `newest` the newest version, and takes out those above it.
    #[must_use]
    pub(crate) fn rewind(&mut self, newest: Snapshot) -> Vec<Snapshot> {
        let version = newest.version();
        let kept = self
            .versions
            .partition_point(|old| old.version() <= version);
        let dropped = self.versions.drain(kept..).collect();
        if kept == 0 {
            self.versions.push_back(newest);
        }
        dropped
    }
}

/// Refuses a version that is neither the newest nor retained.
pub(crate) fn check_retained(
    version: Version,
    floor: Option<Version>,
    newest: Version,
) -> Result<()> {
    let oldest = floor.unwrap_or(newest);
    if version > newest {
        Err(Error::Unpublished { version, newest })
    } else if version < oldest {
        Err(Error::NotRetained { version, oldest })
    } else {
        Ok(())
    }
}
