//! A backend for testing the code above a store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::{fmt, io};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::memory::Contents;
use crate::{
    Batch, Cause, Direction, Durability, Entries, Error, KeyRange, MemoryStore, Result, Snapshot,
    Store, Version, View,
};

/// How a write to a [`FaultyStore`] fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It gets [`Error::Backend`], changes nothing, and can be repeated.
    Refused,
    /// It gets [`Error::OutcomeUnknown`] and stops the store. It has not reached the disk.
    Lost,
    /// It gets [`Error::OutcomeUnknown`] and stops the store, but has reached the disk.
    Unacknowledged,
}

/// A store in memory that fails on demand, and loses in a crash what was not synced.
///
/// ```
/// use sluicedb_store::{Batch, Durability, FaultyStore, Store, Version};
///
/// let store = FaultyStore::new();
/// store.commit(Batch::new(), Durability::Synced)?;
/// store.commit(Batch::new(), Durability::Buffered)?;
/// assert_eq!(store.crash().snapshot()?.version(), Version::new(1));
/// # Ok::<(), sluicedb_store::Error>(())
/// ```
pub struct FaultyStore {
    live: MemoryStore,
    disk: Mutex<Disk>,
    synced_version: AtomicU64,
    reads_fail: Arc<AtomicBool>,
}

struct Disk {
    synced: Contents,
    syncs: u64,
    /// A fault, and how many writes succeed before it.
    planned: Option<(u64, Fault)>,
    failure: Option<Cause>,
}

impl FaultyStore {
    /// An empty store with no fault planned.
    pub fn new() -> Self {
        Self::holding(Contents::default())
    }

    fn holding(contents: Contents) -> Self {
        let contents = contents.without_staged();
        let live = MemoryStore::holding(contents.clone());
        Self {
            synced_version: AtomicU64::new(live.synced_version().get()),
            live,
            disk: Mutex::new(Disk {
                synced: contents,
                syncs: 0,
                planned: None,
                failure: None,
            }),
            reads_fail: Arc::default(),
        }
    }

    /// Lets `successes` more writes through, and fails the one after them. Every call that may change
    /// or sync the store counts as a write. This replaces an earlier plan.
    pub fn fail_write(&self, successes: u64, fault: Fault) {
        self.disk.lock().planned = Some((successes, fault));
    }

    /// Makes the reads of all snapshots fail with [`Error::Backend`], or work again.
    pub fn fail_reads(&self, fail: bool) {
        self.reads_fail.store(fail, Ordering::Release);
    }

    /// Cuts the power. This store takes no more writes, and the result holds what was synced.
    #[must_use = "the result is the reopened store"]
    pub fn crash(&self) -> FaultyStore {
        let mut disk = self.disk.lock();
        disk.failure.get_or_insert_with(|| injected("a power cut"));
        Self::holding(disk.synced.clone())
    }

    /// How often the store has synced.
    pub fn sync_count(&self) -> u64 {
        self.disk.lock().syncs
    }

    fn write<T>(
        &self,
        durability: Durability,
        call: impl FnOnce(&MemoryStore) -> Result<T>,
    ) -> Result<T> {
        let mut disk = self.disk.lock();
        if let Some(cause) = disk.failure.clone() {
            return Err(Error::Stopped { cause });
        }
        match disk.planned.take() {
            Some((0, Fault::Refused)) => {
                let action = "write".to_owned();
                return Err(Error::Backend {
                    action,
                    cause: injected("a refusal"),
                });
            }
            Some((0, fault)) => {
                if fault == Fault::Unacknowledged {
                    let unseen = MemoryStore::holding(self.live.contents());
                    call(&unseen)?;
                    disk.synced = unseen.contents();
                }
                let cause = Arc::clone(disk.failure.insert(injected("a failed sync")));
                return Err(Error::OutcomeUnknown { cause });
            }
            Some((successes, fault)) => disk.planned = Some((successes - 1, fault)),
            None => {}
        }
        let value = call(&self.live)?;
        if durability == Durability::Synced {
            disk.synced = self.live.contents();
            disk.syncs += 1;
            self.synced_version
                .store(self.live.synced_version().get(), Ordering::Release);
        }
        Ok(value)
    }

    fn breakable(&self, snapshot: Snapshot) -> Snapshot {
        let fail = Arc::clone(&self.reads_fail);
        Snapshot::new(
            snapshot.version(),
            Arc::new(BreakableView { snapshot, fail }),
        )
    }
}

fn injected(what: &str) -> Cause {
    Arc::new(io::Error::other(format!("the test injected {what}")))
}

impl Default for FaultyStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FaultyStore").field(&self.live).finish()
    }
}

impl Store for FaultyStore {
    fn commit(&self, batch: Batch, durability: Durability) -> Result<Version> {
        self.write(durability, |store| store.commit(batch, durability))
    }

    fn stage(&self, batch: Batch) -> Result<()> {
        self.write(Durability::Buffered, |store| store.stage(batch))
    }

    fn discard_staged(&self) -> Result<()> {
        self.write(Durability::Buffered, MemoryStore::discard_staged)
    }

    fn sync(&self) -> Result<Version> {
        self.write(Durability::Synced, MemoryStore::sync)
    }

    fn synced_version(&self) -> Version {
        Version::new(self.synced_version.load(Ordering::Acquire))
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.breakable(self.live.snapshot()?))
    }

    fn snapshot_at(&self, version: Version) -> Result<Snapshot> {
        Ok(self.breakable(self.live.snapshot_at(version)?))
    }

    fn head(&self) -> Result<Snapshot> {
        Ok(self.breakable(self.live.head()?))
    }

    fn retain_from(&self, version: Option<Version>) -> Result<()> {
        self.write(Durability::Buffered, |store| store.retain_from(version))
    }

    fn retained_from(&self) -> Option<Version> {
        self.live.retained_from()
    }

    fn drop_above(&self, version: Version) -> Result<()> {
        self.write(Durability::Synced, |store| store.drop_above(version))
    }
}

struct BreakableView {
    snapshot: Snapshot,
    fail: Arc<AtomicBool>,
}

impl BreakableView {
    fn check(&self) -> Result<()> {
        match self.fail.load(Ordering::Acquire) {
            true => Err(Error::Backend {
                action: "read".to_owned(),
                cause: injected("a bad read"),
            }),
            false => Ok(()),
        }
    }
}

impl View for BreakableView {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.check()?;
        self.snapshot.get(key)
    }

    fn scan(self: Arc<Self>, range: KeyRange, direction: Direction) -> Entries {
        let mut entries = self.snapshot.scan(range, direction);
        Box::new(std::iter::from_fn(move || match self.check() {
            Ok(()) => entries.next(),
            Err(error) => Some(Err(error)),
        }))
    }
}
