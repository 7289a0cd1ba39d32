//! The backend that keeps everything in memory.

mod tree;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use self::tree::Tree;
use crate::history::{History, check_retained};
use crate::{Batch, Durability, Result, Snapshot, Store, Version};

/// A store that lasts as long as the value does. It has nothing to sync.
pub struct MemoryStore {
    writer: Mutex<Contents>,
    readers: RwLock<Readers>,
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

struct Readers {
    history: History,
    staged: Option<Snapshot>,
    floor: Option<Version>,
}

impl Contents {
    fn floor(&self) -> Option<Version> {
        let older = self.retained.as_ref()?.len() as u64;
        Some(Version::new(self.version.get() - older))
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

    /// What reopening a store with these contents gives.
    pub(crate) fn holding(mut contents: Contents) -> Self {
        contents.staged = None;
        let floor = contents.floor();
        let mut version = floor.unwrap_or(contents.version);
        let mut trees = contents.retained.iter().flatten().chain([&contents.newest]);
        let oldest = trees.next().unwrap_or(&contents.newest);
        let mut history = History::new(snapshot_of(version, oldest));
        for tree in trees {
            version = version.next();
            history.push(snapshot_of(version, tree));
        }
        let staged = None;
        Self {
            writer: Mutex::new(contents),
            readers: RwLock::new(Readers {
                history,
                staged,
                floor,
            }),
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

        let mut readers = self.readers.write();
        readers
            .history
            .push(snapshot_of(contents.version, &contents.newest));
        let _unused = (
            readers.staged.take(),
            readers.history.collect(contents.floor()),
        );
        drop(readers);
        Ok(contents.version)
    }

    fn stage(&self, batch: Batch) -> Result<()> {
        batch.check_limits()?;
        let mut contents = self.writer.lock();
        let mut tree = contents.take_head();
        tree.apply(&batch);
        let head = snapshot_of(contents.version.next(), &tree);
        contents.staged = Some(tree);
        let _unused = self.readers.write().staged.replace(head);
        Ok(())
    }

    fn discard_staged(&self) -> Result<()> {
        let mut contents = self.writer.lock();
        let _unused = self.readers.write().staged.take();
        contents.staged = None;
        Ok(())
    }

    fn sync(&self) -> Result<Version> {
        Ok(self.synced_version())
    }

    fn synced_version(&self) -> Version {
        self.readers.read().history.newest().version()
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.readers.read().history.newest().clone())
    }

    fn snapshot_at(&self, version: Version) -> Result<Snapshot> {
        let mut readers = self.readers.write();
        let floor = readers.floor;
        let _unused = readers.history.collect(floor);
        let snapshot = readers.history.at(version);
        drop(readers);
        snapshot
    }

    fn head(&self) -> Result<Snapshot> {
        let readers = self.readers.read();
        Ok(readers
            .staged
            .as_ref()
            .unwrap_or(readers.history.newest())
            .clone())
    }

    fn retain_from(&self, version: Option<Version>) -> Result<()> {
        let mut contents = self.writer.lock();
        match version {
            Some(version) => {
                check_retained(version, contents.floor(), contents.version)?;
                let kept = (contents.version.get() - version.get()) as usize;
                let retained = contents.retained.get_or_insert_default();
                retained.drain(..retained.len() - kept);
            }
            None => contents.retained = None,
        }
        let mut readers = self.readers.write();
        readers.floor = version;
        let _unused = readers.history.collect(version);
        drop(readers);
        Ok(())
    }

    fn retained_from(&self) -> Option<Version> {
        self.readers.read().floor
    }

    fn drop_above(&self, version: Version) -> Result<()> {
        let mut guard = self.writer.lock();
        let contents = &mut *guard;
        check_retained(version, contents.floor(), contents.version)?;
        let dropped = (contents.version.get() - version.get()) as usize;
        if let Some(retained) = &mut contents.retained
            && let Some(tree) = retained.drain(retained.len() - dropped..).next()
        {
            contents.newest = tree;
        }
        contents.version = version;
        contents.staged = None;

        let newest = snapshot_of(version, &contents.newest);
        let mut readers = self.readers.write();
        let _unused = (readers.staged.take(), readers.history.rewind(newest));
        drop(readers);
        Ok(())
    }
}
