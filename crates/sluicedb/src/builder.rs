use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use sluicedb_runtime::{Clock, Engine, Member, Membership, Settings, Storage};
use sluicedb_sql::Planner;
use sluicedb_store::{MemoryStore, Store};

use crate::archives::ArchiveSinks;
use crate::backend::Opened;
use crate::connector::Connector;
use crate::hooks::Interceptors;
use crate::{Database, Error, Result, directory, memory, threads};

const LEAST_MEMORY_LIMIT: u64 = 1 << 20;
const MOST_DEFAULT_WORKERS: usize = 8;
/// A view has this many vnodes, so more workers would have nothing to do.
const MOST_WORKERS: usize = 256;
/// Larger epochs gain nothing, and delay what readers see.
const MOST_EPOCH_BYTES: u64 = 64 << 20;

/// Settings for opening a [`Database`]. Any of them may differ the next time that it is opened.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    data_dir: Option<PathBuf>,
    workers: Option<usize>,
    memory_limit: Option<u64>,
    interceptors: Interceptors,
    clock: Clock,
    connectors: Vec<Arc<dyn Connector>>,
    wrap_epochs: Option<StoreWrapper>,
    cluster: Option<Membership>,
}

type StoreWrapper = fn(Arc<dyn Store>) -> Arc<dyn Store>;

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

    /// The bytes from which caches, buffers and one-off queries get their sizes: at least 1 MiB. The
    /// default is a quarter of the machine's or the container's memory, and at least 64 MiB. It is no
    /// hard cap, and does not bound a database without a directory.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// The [hooks](crate::hooks) that see, change or refuse what is written. A hook must not use the
    /// database that calls it.
    pub fn interceptors(mut self, interceptors: Interceptors) -> Self {
        self.interceptors = interceptors;
        self
    }

    /// Where `now()`, the clock of views and ingestion times come from, so that a test can set the
    /// time. `FLUSH` brings views up to it. Archives keep to the system's clock.
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Clock::new(now);
        self
    }

    /// Adds a kind of [source or sink](crate::connector). It takes the place of any other of its name.
    /// A database that has such a source can't be opened without it.
    pub fn connector(mut self, connector: impl Connector + 'static) -> Self {
        self.connectors.insert(0, Arc::new(connector));
        self
    }

    /// Lets the fault simulation plant a bug, to show that it would be found. It is not promised.
    #[doc(hidden)]
    pub fn wrap_epochs(mut self, wrap: StoreWrapper) -> Self {
        self.wrap_epochs = Some(wrap);
        self
    }

    /// Makes it a member of a cluster, for `sluicedb serve`. It is not promised.
    #[doc(hidden)]
    pub fn cluster(mut self, membership: Membership) -> Self {
        self.cluster = Some(membership);
        self
    }

    /// Starts a member other than process 0, which has no database of its own. It is not promised.
    #[doc(hidden)]
    pub fn join(self) -> Result<Member> {
        let (settings, memory) = self.settings(&ArchiveSinks::default())?;
        let dir = self
            .data_dir
            .ok_or_else(|| Error::invalid("a member of a cluster needs a data directory"))?;
        Member::start(Arc::new(directory::open_member(&dir, memory)?), settings)
            .map_err(Error::of_engine)
    }

    /// Opens the database. Its sources go on from where they were.
    pub fn open(self) -> Result<Database> {
        self.start().map(Database::new)
    }

    /// Opens the database without blocking the executor. Dropping it will not block either.
    pub async fn open_async(self) -> Result<Database> {
        threads::unblock(|| self.start().map(Database::new_async)).await
    }

    /// Also gives the memory limit.
    fn settings(&self, archive_sinks: &ArchiveSinks) -> Result<(Settings, u64)> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let workers = self
            .workers
            .unwrap_or_else(|| cores().min(MOST_DEFAULT_WORKERS));
        let memory = self.memory_limit.unwrap_or_else(memory::default_limit);
        if !(1..=MOST_WORKERS).contains(&workers) {
            return Err(Error::invalid(format_args!(
                "the number of workers must be 1 to {MOST_WORKERS}, not {workers}"
            )));
        }
        if memory < LEAST_MEMORY_LIMIT {
            return Err(Error::invalid(format_args!(
                "the memory limit must be at least 1 MiB, not {memory} bytes"
            )));
        }
        let built_in: Vec<Arc<dyn Connector>> = vec![
            Arc::new(archive_sinks.clone()),
            Arc::new(sluicedb_files::Files),
            #[cfg(feature = "postgres")]
            Arc::new(sluicedb_postgres::Postgres),
            #[cfg(feature = "tarantool")]
            Arc::new(sluicedb_tarantool::Tarantool),
        ];
        let settings = Settings {
            workers,
            cache_bytes: memory / 4,
            epoch_bytes: size((memory / 64).min(MOST_EPOCH_BYTES)),
            connectors: [self.connectors.clone(), built_in].concat(),
            transaction_bytes: size((memory / 2).clamp(64 << 20, 1 << 30)),
            retention_bytes: size((memory / 32).max(4 << 20)),
            subscription_bytes: size((memory / 4).max(16 << 20)),
            interceptors: self.interceptors.clone(),
            clock: self.clock.clone(),
            cluster: self.cluster.clone(),
        };
        Ok((settings, memory))
    }

    fn start(self) -> Result<Opened> {
        let archive_sinks = ArchiveSinks::default();
        let (settings, memory) = self.settings(&archive_sinks)?;
        let workers = settings.workers;
        let open = |mut storage: Storage| {
            if let Some(wrap) = self.wrap_epochs {
                storage.epochs = wrap(storage.epochs);
            }
            Engine::open(storage, settings).map_err(Error::of_engine)
        };
        let engine = match &self.data_dir {
            Some(dir) => {
                Opened::finish_closing(dir);
                directory::open(dir, memory, open)?
            }
            None => open(Storage {
                epochs: Arc::new(MemoryStore::new()),
                tables: Arc::new(MemoryStore::new()),
                journal: None,
            })?,
        };
        let planner = Planner::new(size(memory / 2), workers);
        let opened = Opened::new(engine, planner, size(memory / 8), self.data_dir.as_deref())?;
        archive_sinks.attach(&opened.backend()?);
        Ok(opened)
    }
}

fn size(bytes: u64) -> usize {
    usize::try_from(bytes).unwrap_or(usize::MAX)
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("data_dir", &self.data_dir)
            .field("workers", &self.workers)
            .field("memory_limit", &self.memory_limit)
            .finish_non_exhaustive()
    }
}
