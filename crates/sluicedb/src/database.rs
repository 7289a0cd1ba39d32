use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use sluicedb_runtime::Engine;

use crate::backend::{Backend, Opened};
use crate::{AsyncConnection, Builder, Connection, Result, backup, threads};

/// An open database. Clones share it, and its sources are followed for as long as it is open.
///
/// It closes when its last clone, connection, result and subscription are dropped. Blocking code
/// waits for that. Async code does not: the database then closes in the background, and opening
/// its directory again in this process waits for it. A drop counts as async if it happens under
/// tokio or the `futures` executor, if what is dropped is async, or if the database was opened with
/// [`open_async`](Self::open_async).
#[derive(Clone)]
pub struct Database(Arc<Closer>);

struct Closer {
    opened: Arc<Opened>,
    is_async: bool,
}

impl Drop for Closer {
    fn drop(&mut self) {
        if self.is_async || threads::is_in_executor() {
            self.opened.clone().close_in_background();
        } else {
            // Whoever wants to know calls `close`.
            let _ = self.opened.close();
        }
    }
}

impl Database {
    /// Opens the database in a directory, and creates it if there is none.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().data_dir(path.as_ref()).open()
    }

    /// As [`open`](Self::open), without blocking the executor.
    pub async fn open_async(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().data_dir(path.as_ref()).open_async().await
    }

    /// Opens an empty database of which nothing is kept.
    pub fn in_memory() -> Result<Self> {
        Self::builder().open()
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A new connection for blocking code. It costs next to nothing, and sees all earlier commits.
    pub fn connect(&self) -> Connection {
        Connection::new(self.0.opened.new_session(), self.clone())
    }

    /// A new connection for async code. It costs next to nothing, and sees all earlier commits.
    pub fn connect_async(&self) -> AsyncConnection {
        AsyncConnection::new(self.0.opened.new_session(), self.clone())
    }

    /// What has been committed. This does not block.
    pub fn statistics(&self) -> Statistics {
        self.0.opened.statistics()
    }

    /// Adds what is committed now to the [backup](crate::backup) in a directory, which is created if
    /// need be. It blocks, but holds up no reader or writer.
    pub fn back_up(&self, destination: impl AsRef<Path>) -> Result<backup::Report> {
        backup::of_running(&*self.backend()?, destination.as_ref())
    }

    /// Closes the database for all clones, and reports a failure to write if there was one. On
    /// return the directory can be opened again.
    ///
    /// Open transactions are rolled back and subscriptions end. Connections and unfinished results
    /// give [`ErrorKind::Closed`](crate::ErrorKind::Closed) from then on. Nothing is lost without
    /// this call: whatever could be seen was already durable.
    pub fn close(self) -> Result<()> {
        self.0.opened.close()
    }

    /// As [`close`](Self::close), without blocking the executor.
    pub fn close_async(self) -> impl Future<Output = Result<()>> + Send {
        let opened = self.0.opened.clone();
        let handle = AsyncHandle::new(self);
        async move {
            let _handle = handle;
            threads::unblock(move || opened.close()).await
        }
    }

    pub(crate) fn backend(&self) -> Result<Arc<Backend>> {
        self.0.opened.backend()
    }

    pub(crate) fn with_engine<T>(&self, look: impl FnOnce(&Engine) -> T) -> Result<T> {
        Ok(look(&self.backend()?.engine))
    }

    pub(crate) fn new(opened: Opened) -> Self {
        Self(Arc::new(Closer {
            opened: Arc::new(opened),
            is_async: false,
        }))
    }

    pub(crate) fn new_async(opened: Opened) -> Self {
        Self(Arc::new(Closer {
            opened: Arc::new(opened),
            is_async: true,
        }))
    }

    pub(crate) fn drop_without_blocking(self) {
        if let Some(mut last) = Arc::into_inner(self.0) {
            last.is_async = true;
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}

/// Keeps a database open for async code, so dropping it never blocks.
#[derive(Clone)]
pub(crate) struct AsyncHandle(Option<Database>);

impl AsyncHandle {
    pub(crate) fn new(database: Database) -> Self {
        Self(Some(database))
    }

    pub(crate) fn database(&self) -> &Database {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for AsyncHandle {
    fn drop(&mut self) {
        if let Some(database) = self.0.take() {
            database.drop_without_blocking();
        }
    }
}

/// Counts of a database's commits and reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The commits that wrote something, since it was opened.
    pub commits: u64,
    /// The syncs of its journal, since it was opened. Concurrent commits share one.
    pub syncs: u64,
    /// The version of its newest commit.
    pub version: u64,
    /// The rows that queries and writes have read from tables and views, since it was opened.
    pub rows_read: u64,
}

impl Statistics {
    pub(crate) fn of(backend: &Backend) -> Self {
        let counts = backend.engine.statistics();
        Self {
            commits: counts.commits,
            syncs: counts.syncs,
            version: counts.version,
            rows_read: backend.rows_read.load(Ordering::Relaxed),
        }
    }
}
