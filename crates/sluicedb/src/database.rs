use std::fmt;
use std::path::Path;
use std::sync::Arc;

use sluicedb_runtime::Engine;
use sluicedb_sql::Planner;
use tokio::runtime::{Handle, Runtime};

use crate::{Builder, Connection, Error, ErrorKind, Result};

/// Expressions are evaluated by recursion.
const QUERY_STACK_BYTES: usize = 16 << 20;

/// An open database. Clones share it, and its sources are followed for as long as it is open.
///
/// It closes when its last clone, connection and result are dropped.
#[derive(Clone)]
pub struct Database(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) queries: QueryThreads,
    pub(crate) engine: Engine,
    pub(crate) planner: Arc<Planner>,
}

impl Database {
    /// Opens the database in a directory, and creates it if there is none.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().data_dir(path.as_ref()).open()
    }

    /// Opens an empty database of which nothing is kept.
    pub fn in_memory() -> Result<Self> {
        Self::builder().open()
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A new connection. It costs next to nothing.
    pub fn connect(&self) -> Connection {
        Connection::new(self.clone())
    }

    /// Stops following sources, for all clones, and reports a failure to write if there was one.
    /// Nothing is lost without it: whatever could be seen was already durable.
    pub fn close(self) -> Result<()> {
        self.0.engine.close().map_err(Error::of_engine)
    }

    pub(crate) fn new(engine: Engine, planner: Planner) -> Result<Self> {
        let queries = QueryThreads::start(engine.settings().workers)?;
        Ok(Self(Arc::new(Inner {
            queries,
            engine,
            planner: Arc::new(planner),
        })))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}

/// Where one-off queries run. The caller needs no tokio runtime, and may be inside another.
pub(crate) struct QueryThreads {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl QueryThreads {
    fn start(count: usize) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(count)
            .thread_name("sluice-query")
            .thread_stack_size(QUERY_STACK_BYTES)
            .build()
            .map_err(|error| {
                Error::new(
                    ErrorKind::Storage,
                    format!("can't start the query threads: {error}"),
                )
            })?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    pub(crate) fn spawn(
        &self,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> tokio::task::AbortHandle {
        self.handle.spawn(task).abort_handle()
    }
}

impl Drop for QueryThreads {
    fn drop(&mut self) {
        // Tasks hold the store open, so wait for them. tokio allows that only outside async code.
        let runtime = self.runtime.take();
        std::thread::scope(|scope| drop(scope.spawn(|| drop(runtime))));
    }
}
