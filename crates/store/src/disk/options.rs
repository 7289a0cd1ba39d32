//! How much memory a store on disk may use.

use std::path::Path;

use super::FjallStore;
use crate::Result;

const WRITE_BUFFER_BYTES_MIN: u64 = 4 << 10;

/// Options for opening a [`FjallStore`]. They are not stored, and may differ from open to open.
///
/// The store uses memory for its cache, for several write buffers, and for copies of the
/// last few batches, however much is staged and however long snapshots are held. Each version that
/// can still be read adds about 200 bytes.
#[derive(Clone, Debug)]
pub struct FjallOptions {
    pub(super) cache_bytes: u64,
    pub(super) write_buffer_bytes: u64,
}

impl Default for FjallOptions {
    fn default() -> Self {
        Self {
            cache_bytes: 32 << 20,
            write_buffer_bytes: 32 << 20,
        }
    }
}

impl FjallOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the size of the cache for what is read from disk: 32 MiB by default.
    #[must_use]
    pub fn cache_bytes(mut self, bytes: u64) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// Sets how much is written before it moves from memory to a sorted file: 32 MiB by default, and
    /// never less than 4 KiB.
    #[must_use]
    pub fn write_buffer_bytes(mut self, bytes: u64) -> Self {
        self.write_buffer_bytes = bytes.max(WRITE_BUFFER_BYTES_MIN);
        self
    }

    /// Opens the store in the directory `path`, creating it if need be.
    ///
    /// Whatever was staged is discarded. A store that is open elsewhere, has a newer format, or has
    /// lost a synced commit is refused.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<FjallStore> {
        FjallStore::open_with(path.as_ref(), self)
    }
}
