//! What runs behind a [`Database`](crate::Database), and the order in which it is closed.

use std::convert::Infallible;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;
use sluicedb_runtime::Engine;
use sluicedb_sql::Planner;
use tokio::runtime::{Handle, Runtime};

use crate::archives::Keeper;
use crate::lease::{Lease, Leases};
use crate::session::Session;
use crate::{Error, ErrorKind, Result, Statistics, threads};

/// Whatever holds a snapshot holds this too, and drops it last. So once this is gone, the
/// directory is free.
pub(crate) struct Backend {
    pub(crate) engine: Arc<Engine>,
    /// That of a connection in UTC.
    pub(crate) planner: Arc<Planner>,
    pub(crate) rows_read: Arc<AtomicU64>,
    /// Where one-off queries run. The caller needs no tokio runtime, and may be inside another.
    pub(crate) queries: Handle,
    pub(crate) leases: Leases,
    pub(crate) archives: Keeper,
    _alive: Sender<Infallible>,
}

/// A database from its opening on, also after it has been closed.
pub(crate) struct Opened {
    /// Never locked for long.
    state: Mutex<State>,
    /// Locked by whoever closes, so that a second caller waits for the first.
    closing: Mutex<Closing>,
    dir: Option<PathBuf>,
}

enum State {
    Open(Arc<Backend>),
    Closed(Statistics),
}

struct Closing {
    queries: Option<Runtime>,
    backend_alive: Receiver<Infallible>,
    outcome: Result<()>,
}

/// Databases that were dropped by async code, and are not yet closed.
static CLOSING: Mutex<Vec<Arc<Opened>>> = Mutex::new(Vec::new());

impl Opened {
    pub(crate) fn new(
        engine: Engine,
        planner: Planner,
        archive_bytes: usize,
        dir: Option<&Path>,
    ) -> Result<Self> {
        let engine = Arc::new(engine);
        let archives = Keeper::open(dir, archive_bytes, engine.clone())?;
        let queries = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(engine.settings().workers)
            .thread_name("sluice-query")
            .thread_stack_size(threads::STACK_BYTES)
            .build()
            .map_err(|error| {
                let message = format!("can't start the query threads: {error}");
                Error::new(ErrorKind::Storage, message)
            })?;
        let (alive, backend_alive) = bounded(0);
        let backend = Backend {
            archives,
            engine,
            planner: Arc::new(planner),
            rows_read: Arc::default(),
            queries: queries.handle().clone(),
            leases: Leases::new(),
            _alive: alive,
        };
        Ok(Self {
            state: Mutex::new(State::Open(Arc::new(backend))),
            closing: Mutex::new(Closing {
                queries: Some(queries),
                backend_alive,
                outcome: Ok(()),
            }),
            dir: dir.and_then(|dir| dir.canonicalize().ok()),
        })
    }

    pub(crate) fn new_session(&self) -> Lease<Session> {
        match &*self.state.lock() {
            State::Open(backend) => backend.leases.lease(Session::new(backend.clone())),
            State::Closed(_) => Lease::revoked(),
        }
    }

    /// Closing waits until it is dropped.
    pub(crate) fn backend(&self) -> Result<Arc<Backend>> {
        match &*self.state.lock() {
            State::Open(backend) => Ok(backend.clone()),
            State::Closed(_) => Err(Error::closed()),
        }
    }

    pub(crate) fn statistics(&self) -> Statistics {
        match &*self.state.lock() {
            State::Open(backend) => Statistics::of(backend),
            State::Closed(last) => *last,
        }
    }

    /// Returns once all threads have ended and all files are closed.
    pub(crate) fn close(&self) -> Result<()> {
        let mut closing = self.closing.lock();
        let closed = State::Closed(self.statistics());
        let State::Open(backend) = mem::replace(&mut *self.state.lock(), closed) else {
            return closing.outcome.clone();
        };
        if self.dir.is_none() {
            backend.engine.finish_sinks();
        }
        // First, since it ends the waits of the statements that hold leases.
        closing.outcome = backend.engine.close().map_err(Error::of_engine);
        backend.archives.close();
        backend.leases.revoke();
        *self.state.lock() = State::Closed(Statistics::of(&backend));
        // tokio waits for its tasks only outside async code.
        let queries = closing.queries.take();
        std::thread::scope(|scope| drop(scope.spawn(|| drop(queries))));
        drop(backend);
        let Err(_disconnected) = closing.backend_alive.recv();
        closing.outcome.clone()
    }

    pub(crate) fn close_in_background(self: Arc<Self>) {
        CLOSING.lock().push(self.clone());
        threads::spawn(move || {
            // Nobody is left to tell.
            let _ = self.close();
            CLOSING.lock().retain(|other| !Arc::ptr_eq(other, &self));
        });
    }

    /// Waits for the database in `dir` if it is closing in the background.
    pub(crate) fn finish_closing(dir: &Path) {
        let Ok(dir) = dir.canonicalize() else { return };
        let closing = CLOSING.lock().clone();
        for opened in closing {
            if opened.dir.as_ref() == Some(&dir) {
                let _ = opened.close();
            }
        }
    }
}
