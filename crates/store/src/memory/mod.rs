//! The backend that keeps everything in memory.

mod tree;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use self::tree::Tree;
use crate::history::History;
use crate::{Batch, Durability, Result, Snapshot, Store, Version};

/// A store that lasts as long as the value does. It has nothing to sync.
pub struct MemoryStore {
    writer: Mutex<Contents>,
    history: History,
}

/// All that a store holds. A clone shares the keys and values.
#[derive(Clone, Default)]
pub(crate) struct Contents {
    version: Version,
    newest: Tree,
    staged: Option<Tree>,
    /// The retained versions below the newest, in order; `None` if retention is off.
    retained: Option<VecDeque<Tree>>,
}

impl Contents {
    fn floor(&self) -> Option<Version> {
        let older = self.retained.as_ref()?.len() as u64;
        Some(Version::new(self.version.get() - older))
    }

    #[cfg(feature = "faults")]
    pub(crate) fn without_staged(self) -> Self {
        Self {
            staged: None,
            ..self
        }
    }

    fn take_head(&mut self) -> Tree {
        self.staged.take().unwrap_or_else(|| self.newest.clone())
    }
}

fn snapshot_of(version: Version, tree: &Tree) -> Snapshot {
    Snapshot::new(version, Arc::new(tree.clone()))
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::holding(Contents::default())
    }

    #[cfg(feature = "faults")]
    pub(crate) fn contents(&self) -> Contents {
        self.writer.lock().clone()
    }

    /// A store with these contents. Its head does not show what they have staged.
    pub(crate) fn holding(contents: Contents) -> Self {
        let floor = contents.floor();
        let versions = (floor.unwrap_or(contents.version).get()..).map(Version::new);
        let trees = contents.retained.iter().flatten().chain([&contents.newest]);
        let snapshots = versions
            .zip(trees)
            .map(|(version, tree)| snapshot_of(version, tree));
        Self {
            history: History::new(snapshots.collect(), floor),
            writer: Mutex::new(contents),
        }
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryStore({})", self.synced_version())
    }
}

impl Store for MemoryStore {
    fn commit(&self, batch: Batch, _: Durability) -> Result<Version> {
        batch.check_limits()?;
        let mut contents = self.writer.lock();
        let mut tree = contents.take_head();
        tree.apply(&batch);
        let previous = std::mem::replace(&mut contents.newest, tree);
        if let Some(retained) = &mut contents.retained {
            retained.push_back(previous);
        }
        contents.version = contents.version.next();
        self.history
            .publish(snapshot_of(contents.version, &contents.newest));
        Ok(contents.version)
    }

    fn stage(&self, batch: Batch) -> Result<()> {
        batch.check_limits()?;
        let mut contents = self.writer.lock();
        let mut tree = contents.take_head();
        tree.apply(&batch);
        self.history
            .stage(snapshot_of(contents.version.next(), &tree));
        contents.staged = Some(tree);
        Ok(())
    }

    fn discard_staged(&self) -> Result<()> {
        let mut contents = self.writer.lock();
        self.history.rewind(contents.version)?;
        contents.staged = None;
        Ok(())
    }

    fn sync(&self) -> Result<Version> {
        Ok(self.synced_version())
    }

    fn synced_version(&self) -> Version {
        self.history.newest().version()
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.history.newest())
    }

    fn snapshot_at(&self, version: Version) -> Result<Snapshot> {
        self.history.at(version)
    }

    fn head(&self) -> Result<Snapshot> {
        Ok(self.history.head())
    }

    fn retain_from(&self, version: Option<Version>) -> Result<()> {
        let mut contents = self.writer.lock();
        match version {
            Some(version) => {
                self.history.check_retained(version)?;
                let kept = (contents.version.get() - version.get()) as usize;
                let retained = contents.retained.get_or_insert_default();
                retained.drain(..retained.len() - kept);
            }
            None => contents.retained = None,
        }
        self.history.set_floor(version);
        Ok(())
    }

    fn retained_from(&self) -> Option<Version> {
        self.history.floor()
    }

    fn drop_above(&self, version: Version) -> Result<()> {
        let contents = &mut *self.writer.lock();
        self.history.rewind(version)?;
        let dropped = (contents.version.get() - version.get()) as usize;
        if let Some(retained) = &mut contents.retained
            && let Some(tree) = retained.drain(retained.len() - dropped..).next()
        {
            contents.newest = tree;
        }
        contents.version = version;
        contents.staged = None;
        Ok(())
    }
}
