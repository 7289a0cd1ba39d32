//! Archives behind SQL.
//!
//! The catalog has an archive's name and columns, and a backend has all else. No commit spans the
//! two, so the [`Ledger`] names each archive from before it is made in its backend until after it is
//! gone from there. What the ledger has and the catalog lacks is swept away.

mod checkpoint;
mod copy;
mod definition;
mod ledger;
mod options;
mod points;
mod report;
mod scan;
mod sink;
mod types;
mod upkeep;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use sluicedb_archive::Archives;
use sluicedb_archive_parquet::ParquetArchives;
use sluicedb_catalog::{Catalog, Table};
use sluicedb_runtime::Engine;
use sluicedb_store::MemoryStore;
use tempfile::TempDir;
use tokio::runtime::{Handle, Runtime};

pub(crate) use self::checkpoint::{Checkpoint, abandon_missing};
pub(crate) use self::copy::Transfer;
pub(crate) use self::definition::Draft;
use self::ledger::{Ledger, Location};
pub(crate) use self::options::Options;
pub(crate) use self::points::Points;
pub(crate) use self::sink::ArchiveSinks;
pub(crate) use self::types::computed;
use crate::{Error, ErrorKind, Result, threads};

pub(crate) const DIRECTORY: &str = "archives";
/// The store in it.
pub(crate) const MANIFEST: &str = "manifest";
const LOCAL_TENANT: &str = "local";

/// The archives of one database. Nothing is opened, and no thread runs, until there is one.
pub(crate) struct Keeper {
    directory: Option<PathBuf>,
    buffer_bytes: usize,
    engine: Arc<Engine>,
    state: Mutex<State>,
}

enum State {
    Unused,
    Open { open: Arc<Open>, _runtime: Runtime },
    Closed,
}

struct Open {
    engine: Arc<Engine>,
    runtime: Handle,
    /// Held while an archive is created or swept, and while its columns change.
    defining: Mutex<()>,
    ledger: Mutex<Ledger>,
    tenants: Mutex<BTreeMap<Location, Archives>>,
    /// The last failure of each archive's upkeep.
    failures: Mutex<BTreeMap<String, String>>,
    /// How many dropped archives the last sweep could not remove.
    unswept: Mutex<usize>,
    local: ParquetArchives,
    /// Last, since the files are in it.
    _temporary: Option<TempDir>,
}

/// One archive or rollup in its backend.
#[derive(Clone)]
pub(crate) struct Stored {
    open: Arc<Open>,
    archives: Archives,
    id: String,
}

impl Keeper {
    pub(crate) fn open(
        directory: Option<&Path>,
        buffer_bytes: usize,
        engine: Arc<Engine>,
    ) -> Result<Self> {
        let directory = directory.map(|own| std::path::absolute(own.join(DIRECTORY)));
        let keeper = Self {
            directory: directory.transpose().map_err(storage)?,
            buffer_bytes,
            engine,
            state: Mutex::new(State::Unused),
        };
        if let Some(directory) = &keeper.directory {
            let ledger = Ledger::load(Some(directory))?;
            keeper.drop_abandoned(&ledger)?;
            ledger.check_against(&keeper.engine.catalog(), keeper.engine.statistics().version)?;
            if ledger.ids().next().is_some() {
                keeper.opened()?;
            }
        }
        Ok(keeper)
    }

    fn opened(&self) -> Result<Arc<Open>> {
        let mut state = self.state.lock();
        match &*state {
            State::Open { open, .. } => return Ok(open.clone()),
            State::Closed => return Err(Error::closed()),
            State::Unused => {}
        }
        let (local, temporary) = match &self.directory {
            Some(directory) => (ParquetArchives::open(directory), None),
            None => {
                let temporary = TempDir::with_prefix("sluicedb-").map_err(storage)?;
                let store = Arc::new(MemoryStore::new());
                (
                    ParquetArchives::with_store(&temporary, store),
                    Some(temporary),
                )
            }
        };
        let (local, ledger) = (
            local.map_err(storage)?,
            Ledger::load(self.directory.as_deref())?,
        );
        local.limit_buffers(self.buffer_bytes);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(self.engine.settings().workers)
            .thread_name("sluice-archive")
            .thread_stack_size(threads::STACK_BYTES)
            .enable_all()
            .build()
            .map_err(storage)?;
        let open = Arc::new(Open {
            engine: self.engine.clone(),
            runtime: runtime.handle().clone(),
            defining: Mutex::default(),
            ledger: Mutex::new(ledger),
            tenants: Mutex::default(),
            failures: Mutex::default(),
            unswept: Mutex::default(),
            local,
            _temporary: temporary,
        });
        runtime.spawn(open.clone().keep_up());
        *state = State::Open {
            open: open.clone(),
            _runtime: runtime,
        };
        Ok(open)
    }

    pub(crate) fn stored(&self, table: &Table) -> Result<Stored> {
        let id = table.archived().map_or("", |own| &own.stored_as);
        let gone = || Error::invalid(format_args!("\"{}\" has been dropped", table.full_name()));
        self.opened()?.stored(id)?.ok_or_else(gone)
    }

    /// Fails if the local archives take no more writes.
    pub(crate) fn check_health(&self) -> Result<()> {
        (self.if_open()).map_or(Ok(()), |open| open.local.check_health().map_err(storage))
    }

    fn if_open(&self) -> Option<Arc<Open>> {
        match &*self.state.lock() {
            State::Open { open, .. } => Some(open.clone()),
            State::Unused | State::Closed => None,
        }
    }

    /// Ends all that is running. Buffered rows go into files once the last statement has ended.
    pub(crate) fn close(&self) {
        let state = std::mem::replace(&mut *self.state.lock(), State::Closed);
        // tokio waits for its tasks only outside async code.
        std::thread::scope(|scope| drop(scope.spawn(|| drop(state))));
    }
}

impl Open {
    fn tenant(&self, location: &Location) -> Result<Archives> {
        let mut tenants = self.tenants.lock();
        if let Some(known) = tenants.get(location) {
            return Ok(known.clone());
        }
        let archives = match location {
            Location::Local => self.local.tenant(LOCAL_TENANT),
            #[cfg(feature = "archive-postgres")]
            Location::Postgres { url, tenant } => {
                sluicedb_archive_postgres::PostgresArchives::new(url)
                    .and_then(|own| own.tenant(tenant))
            }
            #[cfg(not(feature = "archive-postgres"))]
            Location::Postgres { .. } => {
                let message = "this build lacks the feature archive-postgres";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        let archives = archives.map_err(|error| self.failure(error))?;
        tenants.insert(location.clone(), archives.clone());
        Ok(archives)
    }

    fn stored(self: &Arc<Self>, id: &str) -> Result<Option<Stored>> {
        let Some(location) = self.ledger.lock().get(id).cloned() else {
            return Ok(None);
        };
        let (open, archives, id) = (self.clone(), self.tenant(&location)?, id.to_owned());
        Ok(Some(Stored { open, archives, id }))
    }

    /// Blocks. The work runs on the archives' own threads, whatever executor the caller is in.
    fn wait<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let task = self
            .runtime
            .spawn(async move { drop(sender.send(work.await)) });
        receiver
            .recv()
            .map_err(|_| match futures::FutureExt::now_or_never(task) {
                Some(Err(end)) if end.is_panic() => Error::panicked(),
                _ => Error::closed(),
            })
    }

    /// With the names that users know in place of ids.
    fn failure(&self, error: sluicedb_archive::Error) -> Error {
        use sluicedb_archive::Error as Archive;
        let cause = if let Archive::Import(_, cause) = &error {
            &**cause
        } else {
            &error
        };
        let kind = match cause {
            Archive::InvalidRow(_) => ErrorKind::Constraint,
            Archive::InvalidQuery(_) | Archive::Io(_) | Archive::Busy(_) => ErrorKind::Execution,
            Archive::TooManyRows(_) => ErrorKind::TooLarge,
            Archive::Storage(_) | Archive::Damaged(_) | Archive::NoDatabase(_) => {
                ErrorKind::Storage
            }
            _ => ErrorKind::Invalid,
        };
        let mut message = error.to_string();
        for (table, id) in listed(&self.engine.catalog()) {
            message = message.replace(&format!("\"{id}\""), &format!("\"{}\"", table.full_name()));
        }
        Error::new(kind, message)
    }
}

impl Stored {
    /// Blocks until a call on it has ended.
    pub(crate) fn call<T, F>(&self, work: impl FnOnce(Archives, String) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = sluicedb_archive::Result<T>> + Send + 'static,
    {
        let outcome = self
            .open
            .wait(work(self.archives.clone(), self.id.clone()))?;
        outcome.map_err(|error| self.open.failure(error))
    }
}

/// The archives and rollups of a catalog, each with its id in its backend.
fn listed(catalog: &Catalog) -> impl Iterator<Item = (&Arc<Table>, &str)> {
    (catalog.tables.values())
        .filter_map(|table| Some((table, table.archived()?.stored_as.as_str())))
}

fn storage(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, cause)
}
