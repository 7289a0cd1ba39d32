//! Where a follower starts, and what it accepts.

use std::path::{Path, PathBuf};
use std::time::Duration;

use uuid::Uuid;

use crate::directory::parent_of;
use crate::{Follower, Limits, ReadOptions, Result, VClock};

/// Settings for a [`Follower`].
#[derive(Debug, Clone)]
pub struct FollowOptions {
    pub(super) start: Option<VClock>,
    pub(super) is_start_foreign: bool,
    pub(super) instance: Option<Uuid>,
    pub(super) snap_dir: Option<PathBuf>,
    pub(super) allow_gaps: bool,
    pub(super) poll_interval: Duration,
    pub(super) read: ReadOptions,
}

impl Default for FollowOptions {
    fn default() -> Self {
        Self {
            start: None,
            is_start_foreign: false,
            instance: None,
            snap_dir: None,
            allow_gaps: false,
            poll_interval: Duration::from_millis(10),
            read: ReadOptions::new(),
        }
    }
}

impl FollowOptions {
    /// Starts at the oldest xlog, whoever wrote it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts after the rows that `vclock` covers.
    #[must_use]
    pub fn after(mut self, vclock: VClock) -> Self {
        self.start = Some(vclock);
        self.is_start_foreign = false;
        self
    }

    /// Starts after a position that was reached on another member of the replica set.
    ///
    /// Its component 0 is ignored, and local transactions are skipped until this log reaches it.
    #[must_use]
    pub fn after_foreign(mut self, vclock: VClock) -> Self {
        self.start = Some(vclock.without_local());
        self.is_start_foreign = true;
        self
    }

    /// Accepts only this instance's files. Otherwise the first file read decides.
    #[must_use]
    pub fn instance(mut self, instance: Uuid) -> Self {
        self.instance = Some(instance);
        self
    }

    /// Says where the snapshots are, if not beside the xlogs.
    ///
    /// When the server collects all its xlogs, only a snapshot shows that rows were missed.
    #[must_use]
    pub fn snap_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.snap_dir = Some(path.into());
        self
    }

    /// Accepts, as Tarantool does, a file that starts beyond the last row of the one before it.
    ///
    /// A filtered copy looks like that, but so does a file whose last rows were cut off.
    #[must_use]
    pub fn allow_gaps(mut self, allow: bool) -> Self {
        self.allow_gaps = allow;
        self
    }

    /// Sets how long waiting sleeps between polls. The default is 10 ms.
    #[must_use]
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval;
        self
    }

    /// Sets the largest input accepted.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.read = self.read.limits(limits);
        self
    }

    /// Follows the xlogs of a directory, which need not hold any yet.
    pub fn open(&self, directory: impl AsRef<Path>) -> Result<Follower> {
        Follower::start(directory.as_ref(), None, self)
    }

    /// Follows one xlog, of any name, until it [is finished](Follower::is_finished).
    pub fn open_file(&self, path: impl AsRef<Path>) -> Result<Follower> {
        let path = path.as_ref();
        Follower::start(parent_of(path), Some(path), self)
    }
}
