use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use sluicedb_runtime::{Engine, Settings};
use sluicedb_sql::Planner;
use sluicedb_store::{FjallStore, MemoryStore, Store};
use sluicedb_tarantool::Tarantool;

use crate::{Database, Error, ErrorKind, Result};

const DEFAULT_MEMORY_LIMIT: u64 = 1 << 30;
const LEAST_MEMORY_LIMIT: u64 = 1 << 20;
const MOST_DEFAULT_WORKERS: usize = 8;
/// A view has this many vnodes, so more workers would have nothing to do.
const MOST_WORKERS: usize = 256;
/// Larger epochs gain nothing, and delay what readers see.
const MOST_EPOCH_BYTES: u64 = 64 << 20;

/// Settings for opening a [`Database`]. Any of them may differ the next time that it is opened.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    data_dir: Option<PathBuf>,
    workers: Option<usize>,
    memory_limit: Option<u64>,
}

impl Builder {
    /// Keeps the database in this directory, which is created if need be. One process at a time can
    /// have it open. Without a directory, all is in memory and nothing is kept.
    pub fn data_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(path.into());
        self
    }

    /// The number of threads that compute views, from 1 to 256. The default is one a core, up to 8.
    pub fn workers(mut self, count: usize) -> Self {
        self.workers = Some(count);
        self
    }

    /// The bytes from which caches, buffers and one-off queries get their sizes: at least 1 MiB, and
    /// 1 GiB by default. It is no hard cap, and does not bound a database without a directory.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Opens the database. Its sources go on from where they were.
    pub fn open(self) -> Result<Database> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let workers = self
            .workers
            .unwrap_or_else(|| cores().min(MOST_DEFAULT_WORKERS));
        let memory = self.memory_limit.unwrap_or(DEFAULT_MEMORY_LIMIT);
        if !(1..=MOST_WORKERS).contains(&workers) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("the number of workers must be 1 to {MOST_WORKERS}, not {workers}"),
            ));
        }
        if memory < LEAST_MEMORY_LIMIT {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("the memory limit must be at least 1 MiB, not {memory} bytes"),
            ));
        }
        let store: Arc<dyn Store> = match &self.data_dir {
            Some(dir) => {
                let options = FjallStore::options()
                    .cache_bytes(memory / 64)
                    .write_buffer_bytes(memory / 32);
                Arc::new(
                    options
                        .open(dir.join("store"))
                        .map_err(|error| Error::new(ErrorKind::Storage, error))?,
                )
            }
            None => Arc::new(MemoryStore::new()),
        };
        let settings = Settings {
            workers,
            cache_bytes: memory / 4,
            epoch_bytes: (memory / 64).min(MOST_EPOCH_BYTES) as usize,
            connectors: vec![Arc::new(Tarantool)],
        };
        let planner = Planner::new(usize::try_from(memory / 2).unwrap_or(usize::MAX), workers);
        Database::new(
            Engine::open(store, settings).map_err(Error::of_engine)?,
            planner,
        )
    }
}
