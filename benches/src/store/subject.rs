//! The two stores that are compared, behind the same few calls.

use std::ops::{Bound, Deref};
use std::path::Path;
use std::thread;

use fjall::config::CompressionPolicy;
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode, Readable};
use sluicedb_store::{Batch, Bytes, Direction, Durability, FjallStore, KeyRange, Snapshot, Store};

use super::workload::{Key, Value};
use crate::Result;

const CACHE_BYTES: u64 = 32 << 20;
const WRITE_BUFFER_BYTES: u64 = 32 << 20;

pub(super) trait Subject: Sized {
    type Reader: Reader;

    fn open(path: &Path) -> Result<Self>;

    /// Commits one batch, without a sync.
    fn write(&self, entries: impl Iterator<Item = (Key, Value)>) -> Result;

    fn sync(&self) -> Result;

    fn snapshot(&self) -> Result<Self::Reader>;

    /// A snapshot whose version stays readable, as lastingly as the store can make it.
    fn retain(&self) -> Result<Self::Reader> {
        self.snapshot()
    }
}

pub(super) trait Reader {
    type Bytes: Deref<Target = [u8]>;

    fn get(&self, key: &Key) -> Result<Option<Self::Bytes>>;

    /// The entries from `start` up to, and without, `end`.
    fn scan(
        &self,
        start: Key,
        end: Key,
        direction: Direction,
    ) -> impl Iterator<Item = Result<(Self::Bytes, Self::Bytes)>>;
}

pub(super) struct Versioned(FjallStore);

impl Subject for Versioned {
    type Reader = Snapshot;

    fn open(path: &Path) -> Result<Self> {
        let options = FjallStore::options()
            .cache_bytes(CACHE_BYTES)
            .write_buffer_bytes(WRITE_BUFFER_BYTES);
        Ok(Self(options.open(path)?))
    }

    fn write(&self, entries: impl Iterator<Item = (Key, Value)>) -> Result {
        let mut batch = Batch::new();
        entries.for_each(|(key, value)| batch.put(key.to_vec(), value.to_vec()));
        self.0.commit(batch, Durability::Buffered)?;
        Ok(())
    }

    fn sync(&self) -> Result {
        Ok(self.0.sync().map(drop)?)
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.0.snapshot()?)
    }

    fn retain(&self) -> Result<Snapshot> {
        let snapshot = self.0.snapshot()?;
        self.0.retain_from(Some(snapshot.version()))?;
        Ok(snapshot)
    }
}

impl Reader for Snapshot {
    type Bytes = Bytes;

    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        Ok(Snapshot::get(self, key)?)
    }

    fn scan(
        &self,
        start: Key,
        end: Key,
        direction: Direction,
    ) -> impl Iterator<Item = Result<(Bytes, Bytes)>> {
        let [start, end] = [start, end].map(|key| Bytes::copy_from_slice(&key));
        let range = KeyRange::new(Bound::Included(start), Bound::Excluded(end));
        Snapshot::scan(self, range, direction).map(|entry| Ok(entry?))
    }
}

/// fjall with the sizes, threads and compression that the store gives it.
pub(super) struct Plain {
    keyspace: Keyspace,
    database: Database,
}

impl Subject for Plain {
    type Reader = (fjall::Snapshot, Keyspace);

    fn open(path: &Path) -> Result<Self> {
        let database = Database::builder(path)
            .cache_size(CACHE_BYTES)
            .journal_compression(CompressionType::None)
            .worker_threads((thread::available_parallelism()?.get() / 2).clamp(1, 4))
            .open()?;
        let keyspace = database.keyspace("plain", || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(WRITE_BUFFER_BYTES)
                .data_block_compression_policy(CompressionPolicy::disabled())
        })?;
        Ok(Self { keyspace, database })
    }

    fn write(&self, entries: impl Iterator<Item = (Key, Value)>) -> Result {
        let mut batch = self.database.batch();
        entries.for_each(|(key, value)| batch.insert(&self.keyspace, key, value));
        Ok(batch.durability(Some(PersistMode::Buffer)).commit()?)
    }

    fn sync(&self) -> Result {
        Ok(self.database.persist(PersistMode::SyncData)?)
    }

    fn snapshot(&self) -> Result<Self::Reader> {
        Ok((self.database.snapshot(), self.keyspace.clone()))
    }
}

impl Reader for (fjall::Snapshot, Keyspace) {
    type Bytes = fjall::Slice;

    fn get(&self, key: &Key) -> Result<Option<fjall::Slice>> {
        Ok(self.0.get(&self.1, key)?)
    }

    fn scan(
        &self,
        start: Key,
        end: Key,
        direction: Direction,
    ) -> impl Iterator<Item = Result<(fjall::Slice, fjall::Slice)>> {
        let mut entries = self.0.range(&self.1, start..end);
        std::iter::from_fn(move || match direction {
            Direction::Forward => entries.next(),
            Direction::Reverse => entries.next_back(),
        })
        .map(|entry| Ok(entry.into_inner()?))
    }
}
