//! The contract that every backend keeps.

use std::fmt;

use crate::{Batch, Result, Snapshot};

/// The number of a commit. An empty store is at version 0, and each commit adds one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(u64);

impl Version {
    /// The version with this number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number of this version.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The version that follows this one.
    pub const fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a commit waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Durability {
    /// The commit and all before it are on disk before it is visible or acknowledged.
    #[default]
    Synced,
    /// A crash may lose the commit, but only whole, and only together with all later ones.
    Buffered,
}

/// Ordered keys under rising commit versions.
///
/// Writes take turns, in the order of their versions. Reads never wait for them.
///
/// # Failed writes
///
/// After [`Error::OutcomeUnknown`](crate::Error::OutcomeUnknown) the write may or may not be found
/// when the store is reopened, and until then every write fails with
/// [`Error::Stopped`](crate::Error::Stopped). Any other error means that nothing was written.
///
/// # Old versions
///
/// A version can be read if it is the newest, if a snapshot of it or of an older one is alive, or
/// if it is [retained](Store::retain_from). All others are collected.
pub trait Store: Send + Sync + 'static {
    /// Publishes whatever is staged, followed by `batch`, as the next version.
    ///
    /// An empty batch makes a version too.
    fn commit(&self, batch: Batch, durability: Durability) -> Result<Version>;

    /// Writes a part of the next version, which the next [`commit`](Store::commit) publishes,
    /// whoever makes it.
    ///
    /// Until then only [`head`](Store::head) shows it, and a crash or reopen discards it. A backend
    /// on disk can stage far more than fits in memory.
    fn stage(&self, batch: Batch) -> Result<()>;

    /// Takes back everything staged since the last commit.
    fn discard_staged(&self) -> Result<()>;

    /// Makes every published version durable, and returns the newest.
    fn sync(&self) -> Result<Version>;

    /// The newest version that is known to be durable.
    fn synced_version(&self) -> Version;

    /// Reads the newest published version.
    fn snapshot(&self) -> Result<Snapshot>;

    /// Reads the given version, unless it is collected or not yet published.
    fn snapshot_at(&self, version: Version) -> Result<Snapshot>;

    /// Reads everything written so far, staged batches included. Later writes do not change it.
    ///
    /// If anything is staged, it reports the version that the next commit will get.
    fn head(&self) -> Result<Snapshot>;

    /// Keeps `version` and all later ones, also across a reopen, for
    /// [`snapshot_at`](Store::snapshot_at) and [`drop_above`](Store::drop_above). `None` ends that.
    ///
    /// `version` must be the newest or already retained, so the floor only rises. The setting is
    /// durable from the next sync on. While it lasts, commits also save the values they replace.
    fn retain_from(&self, version: Option<Version>) -> Result<()>;

    /// The oldest retained version, if any is.
    fn retained_from(&self) -> Option<Version>;

    /// Durably drops whatever is staged and all versions above `version`, which must be the newest
    /// or retained.
    ///
    /// Later commits use the dropped numbers again. Snapshots already taken read what they did.
    fn drop_above(&self, version: Version) -> Result<()>;
}
