//! Tells cheaply that a file or directory has not changed.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::Result;
use crate::directory::Names;
use crate::error::InFile;

/// The coarsest step of a file system's timestamps.
const TIMESTAMP_STEP: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Watch {
    /// The size and modification time, and when they were first seen.
    seen: Option<((u64, SystemTime), Instant)>,
    is_settled: bool,
}

impl Watch {
    /// Whether there may have been a change since the last call.
    ///
    /// Two changes can share a timestamp, so one is trusted only once it is a whole step old.
    pub(super) fn may_have_changed(&mut self, metadata: &Metadata) -> bool {
        let Ok(modified) = metadata.modified() else {
            return true;
        };
        let stamp = (metadata.len(), modified);
        match self.seen {
            Some((seen, _)) if seen == stamp && self.is_settled => return false,
            Some((seen, since)) if seen == stamp => {
                self.is_settled = since.elapsed() > TIMESTAMP_STEP
            }
            _ => {
                *self = Self {
                    seen: Some((stamp, Instant::now())),
                    is_settled: false,
                }
            }
        }
        true
    }
}

/// A directory's file names, read again only when it may have changed.
#[derive(Debug)]
pub(super) struct Listing {
    pub(super) path: PathBuf,
    pub(super) names: Names,
    watch: Watch,
}

impl Listing {
    pub(super) fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            names: Names::default(),
            watch: Watch::default(),
        }
    }

    /// Returns whether the names were read again.
    pub(super) fn refresh(&mut self) -> Result<bool> {
        let metadata = fs::metadata(&self.path).in_file(&*self.path)?;
        if !self.watch.may_have_changed(&metadata) {
            return Ok(false);
        }
        self.names = Names::read(&self.path).inspect_err(|_| self.invalidate())?;
        Ok(true)
    }

    pub(super) fn invalidate(&mut self) {
        self.watch = Watch::default();
    }
}

#[cfg(unix)]
pub(super) fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

#[cfg(not(unix))]
pub(super) fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    a.created().ok() == b.created().ok()
}
