//! The backend on disk, built on the fjall LSM tree.
//!
//! fjall holds the newest value of each key. Every fjall batch is a numbered *step*, and a snapshot
//! is a view of the keys as they were after one step.
//!
//! A view normally reads a snapshot of fjall's own, so a plain commit writes nothing but its changes.
//! Those snapshots do not survive a reopen, and each keeps in memory all that was written after it.
//! So a step also saves the values that it replaces, as *undo records*, when it is staged, when
//! versions are retained, or when a reader has fallen too far behind. That reader then looks for the
//! first undo record after its step. Going back to an earlier step is just further steps, which
//! write the old values again.

mod changes;
mod directory;
mod draft;
mod hot_keys;
mod inspection;
mod integrity;
mod layout;
mod lsm;
mod options;
mod packs;
mod readers;
mod scan;
mod undo;
mod view;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

pub use self::inspection::Inspection;
pub use self::options::FjallOptions;
use self::writer::Writer;
use crate::history::History;
use crate::{Batch, Durability, Result, Snapshot, Store, Version};

/// A store in a directory, which one opener has to itself until the store and all its snapshots are
/// dropped.
///
/// Dropping the store syncs it; call [`sync`](Store::sync) first to learn whether that works.
///
/// ```
/// use sluicedb_store::{Batch, Durability, FjallStore, Store};
///
/// let directory = tempfile::tempdir()?;
/// let mut batch = Batch::new();
/// batch.put("greeting", "hello");
/// FjallStore::open(&directory)?.commit(batch, Durability::Synced)?;
///
/// let store = FjallStore::options().cache_bytes(8 << 20).open(&directory)?;
/// assert_eq!(store.snapshot()?.get(b"greeting")?.unwrap(), "hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct FjallStore {
    path: PathBuf,
    published: Arc<Published>,
    writer: Mutex<Writer>,
}

/// What can be read without waiting for the writer.
struct Published {
    history: History,
    synced_version: AtomicU64,
}

impl FjallStore {
    /// Opens the store in the directory `path` with default options, creating it if need be.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// The default options, to change before opening a store.
    pub fn options() -> FjallOptions {
        FjallOptions::default()
    }

    /// The directory of the store.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn open_with(path: &Path, options: &FjallOptions) -> Result<Self> {
        let (writer, published) = Writer::open(path, options)?;
        Ok(Self {
            path: path.to_owned(),
            published,
            writer: Mutex::new(writer),
        })
    }
}

impl Store for FjallStore {
    fn commit(&self, batch: Batch, durability: Durability) -> Result<Version> {
        let changes = changes::resolve(&batch)?;
        self.writer
            .lock()
            .run(|writer| writer.commit(&changes, durability))
    }

    fn stage(&self, batch: Batch) -> Result<()> {
        let changes = changes::resolve(&batch)?;
        self.writer.lock().run(|writer| writer.stage(&changes))
    }

    fn discard_staged(&self) -> Result<()> {
        self.writer.lock().run(Writer::discard_staged)
    }

    fn sync(&self) -> Result<Version> {
        self.writer.lock().run(Writer::sync)
    }

    fn synced_version(&self) -> Version {
        Version::new(self.published.synced_version.load(Ordering::Acquire))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.published.history.newest())
    }

    fn snapshot_at(&self, version: Version) -> Result<Snapshot> {
        self.published.history.at(version)
    }

    fn head(&self) -> Result<Snapshot> {
        Ok(self.published.history.head())
    }

    fn retain_from(&self, version: Option<Version>) -> Result<()> {
        self.writer.lock().run(|writer| writer.retain_from(version))
    }

    fn retained_from(&self) -> Option<Version> {
        self.published.history.floor()
    }

    fn drop_above(&self, version: Version) -> Result<()> {
        self.writer.lock().run(|writer| writer.drop_above(version))
    }
}

impl Drop for FjallStore {
    fn drop(&mut self) {
        // There is nobody to tell, and nothing that was promised depends on it.
        _ = self.writer.get_mut().run(Writer::close);
    }
}

impl fmt::Debug for FjallStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FjallStore").field(&self.path).finish()
    }
}
