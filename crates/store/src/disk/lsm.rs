//! All calls into fjall, and the guards that it needs.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fjall::config::{CompressionPolicy, PartitioningPolicy};
use fjall::{
    AbstractTree, CompressionType, Database, Guard, Keyspace, KeyspaceCreateOptions, LsmError,
    PersistMode, Readable, Slice,
};

use super::directory::{Directory, cannot, damaged};
use super::layout::FjallRange;
use super::{FjallOptions, integrity};
use crate::{Cause, Direction, Durability, Error, Result};

/// One keyspace holds everything, so that a flush can never part a step's records.
const KEYSPACE: &str = "store";

// fjall halts a writer at 4 full buffers or 30 runs, for ever if its workers have failed.
// Waiting here, sooner, bounds memory and notices the failure.
const FULL_BUFFERS_MAX: usize = 2;
const UNMERGED_RUNS_MAX: usize = 16;

/// After an error, what is on disk is unknown.
pub(super) type Written = std::result::Result<(), Cause>;

pub(super) struct Lsm {
    keyspace: Keyspace,
    database: Database,
    /// Last, so that the lock outlives fjall.
    directory: Directory,
}

/// A snapshot of fjall. While it lives, fjall keeps in memory every write buffer filled since.
#[derive(Clone)]
pub(super) struct Base {
    snapshot: Arc<fjall::Snapshot>,
    lsm: Arc<Lsm>,
}

/// Walks a range of a [`Base`], and keeps in memory what that does.
pub(super) struct Cursor {
    entries: Option<fjall::Iter>,
    direction: Direction,
}

impl Iterator for Cursor {
    type Item = Guard;

    fn next(&mut self) -> Option<Guard> {
        match self.direction {
            Direction::Forward => self.entries.as_mut()?.next(),
            Direction::Reverse => self.entries.as_mut()?.next_back(),
        }
    }
}

/// The records of one fjall batch, each key at most once: they all share a sequence number.
pub(super) type Records = Vec<(Slice, Option<Slice>)>;

fn open_fjall(path: &Path, options: &FjallOptions) -> fjall::Result<(Keyspace, Database)> {
    // With several workers, the first spins while another compacts. Few cores cannot spare that.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let database = Database::builder(path)
        .cache_size(options.cache_bytes)
        .journal_compression(CompressionType::None)
        .worker_threads((cores / 2).clamp(1, 4))
        .open()?;
    let keyspace = database.keyspace(KEYSPACE, || {
        // Its files for large values are not used: it never syncs their names. Packs take their place.
        KeyspaceCreateOptions::default()
            // fjall would store its limit for good and apply it late, so buffers are rotated here.
            .max_memtable_size(u64::MAX)
            .data_block_compression_policy(CompressionPolicy::disabled())
            // A file's whole filter or index may be too large for the cache, and is then read for each key.
            .filter_block_partitioning_policy(PartitioningPolicy::all(true))
            .index_block_partitioning_policy(PartitioningPolicy::all(true))
    })?;
    Ok((keyspace, database))
}

impl Lsm {
    pub(super) fn open(path: &Path, options: &FjallOptions) -> Result<Arc<Self>> {
        let open = |path: &Path| open_fjall(path, options).map_err(|e| failure("open", path, e));
        let directory = Directory::open(path, |path| open(path).map(drop))?;
        integrity::check_manifests(&directory.fjall_path())?;
        let (keyspace, database) = open(&directory.fjall_path())?;
        Ok(Arc::new(Self {
            keyspace,
            database,
            directory,
        }))
    }

    pub(super) fn directory(&self) -> &Directory {
        &self.directory
    }

    /// Reads each of fjall's sorted files whole, with the filters and indexes that no scan needs.
    pub(super) fn check_files(&self) -> Result<()> {
        let files = self.keyspace.tree.current_version();
        files
            .iter_tables()
            .try_for_each(|own| integrity::check_file(&own.path, own.checksum().into_u128()))
    }

    /// Only the writer may call this: a flush makes a batch visible while it is still being applied.
    pub(super) fn base(self: &Arc<Self>) -> Base {
        Base {
            snapshot: Arc::new(self.database.snapshot()),
            lsm: Arc::clone(self),
        }
    }

    pub(super) fn write(&self, records: Records, durability: Durability) -> Written {
        let mode = match durability {
            Durability::Synced => PersistMode::SyncData,
            Durability::Buffered => PersistMode::Buffer,
        };
        let mut batch = fjall::OwnedWriteBatch::with_capacity(self.database.clone(), records.len());
        for (key, value) in records {
            match value {
                Some(value) => batch.insert(&self.keyspace, key, value),
                None => batch.remove(&self.keyspace, key),
            }
        }
        batch
            .durability(Some(mode))
            .commit()
            .map_err(|error| self.write_failure(error))
    }

    pub(super) fn sync(&self) -> Written {
        self.database
            .persist(PersistMode::SyncData)
            .map_err(|error| self.write_failure(error))
    }

    /// Starts the flush of a full write buffer, and waits while fjall is too far behind.
    pub(super) fn make_room(&self, write_buffer_bytes: u64) -> Written {
        let tree = &self.keyspace.tree;
        if tree.active_memtable().size() < write_buffer_bytes {
            return Ok(());
        }
        while tree.sealed_memtable_count() >= FULL_BUFFERS_MAX
            || tree.l0_run_count() >= UNMERGED_RUNS_MAX
        {
            // This does nothing but fail if a worker has.
            self.database
                .persist(PersistMode::Buffer)
                .map_err(|e| self.write_failure(e))?;
            std::thread::sleep(Duration::from_millis(1));
        }
        self.keyspace
            .rotate_memtable()
            .map(drop)
            .map_err(|error| self.write_failure(error))
    }

    /// Shows the key of every record in the write buffer, old values included.
    pub(super) fn for_each_buffered(&self, mut visit: impl FnMut(&[u8])) {
        let buffer = self.keyspace.tree.active_memtable();
        buffer.iter().for_each(|record| visit(&record.key.user_key));
    }

    fn write_failure(&self, error: fjall::Error) -> Cause {
        let error = match error {
            fjall::Error::Io(error) | fjall::Error::Storage(LsmError::Io(error)) => error,
            fjall::Error::Poisoned => {
                io::Error::other("a flush or compaction failed; is the disk full?")
            }
            error => io::Error::other(error),
        };
        Arc::new(cannot("write to", self.directory.path())(error))
    }
}

impl Base {
    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        self.check(self.snapshot.get(&self.lsm.keyspace, key))
    }

    pub(super) fn contains(&self, key: &[u8]) -> Result<bool> {
        self.check(self.snapshot.contains_key(&self.lsm.keyspace, key))
    }

    /// Values are read only when they are taken from a guard. Pass the result to [`Self::check`].
    pub(super) fn range(&self, range: FjallRange, direction: Direction) -> Cursor {
        let entries =
            (range.start < range.end).then(|| self.snapshot.range(&self.lsm.keyspace, range));
        Cursor { entries, direction }
    }

    pub(super) fn check<T>(&self, read: fjall::Result<T>) -> Result<T> {
        read.map_err(|error| failure("read", &self.lsm.directory.fjall_path(), error))
    }

    /// Turns a record of ours that could not be decoded into an error.
    pub(super) fn decoded<T>(&self, key: &[u8], record: Option<T>) -> Result<T> {
        record.ok_or_else(|| self.damaged(format!("record {} is malformed", key.escape_ascii())))
    }

    pub(super) fn damaged(&self, detail: impl Into<String>) -> Error {
        damaged(self.lsm.directory.fjall_path(), detail)
    }
}

fn failure(verb: &str, path: &Path, error: fjall::Error) -> Error {
    match error {
        fjall::Error::Io(error) | fjall::Error::Storage(LsmError::Io(error)) => {
            cannot(verb, path)(error)
        }
        fjall::Error::Locked => Error::InUse {
            path: path.to_owned(),
        },
        error => damaged(path.to_owned(), error.to_string()),
    }
}
