//! What all threads of one engine have in common.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use sluicedb_connector::Connector;
use sluicedb_flow::{BlockCache, FlowTransaction};
use sluicedb_graph::IdAllocator;
use sluicedb_store::Store;

use crate::{Error, Result, State};

/// Plans are read and compiled by recursion.
const STACK_BYTES: usize = 16 << 20;

/// How an engine runs. None of this is stored, so it may differ at the next start.
#[derive(Clone)]
pub struct Settings {
    /// The number of worker threads.
    pub workers: usize,
    /// The bytes that cached state may take.
    pub cache_bytes: u64,
    /// The bytes of input at which an epoch is cut. A transaction of twice as many is spilled.
    pub epoch_bytes: usize,
    /// The kinds of source.
    pub connectors: Vec<Arc<dyn Connector>>,
}

impl Settings {
    /// The connector of a name.
    pub fn connector(&self, name: &str) -> Result<&Arc<dyn Connector>> {
        self.connectors
            .iter()
            .find(|connector| connector.name() == name)
            .ok_or_else(|| {
                let known: Vec<&str> = self
                    .connectors
                    .iter()
                    .map(|connector| connector.name())
                    .collect();
                Error::Refused(format!(
                    "unknown connector \"{name}\"; the connectors are: {}",
                    known.join(", ")
                ))
            })
    }
}

/// How a source is doing at this moment.
#[derive(Clone, Debug, Default)]
pub struct SourceStatus {
    /// The bytes of input that it has seen and not yet read.
    pub lag_bytes: u64,
    /// Why it stopped.
    pub error: Option<String>,
    /// What looks like a mistake, but need not be one.
    pub warnings: Vec<String>,
}

pub(crate) struct Shared {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) settings: Settings,
    pub(crate) published: Mutex<Arc<State>>,
    pub(crate) statuses: Mutex<HashMap<u32, SourceStatus>>,
    pub(crate) ids: Mutex<IdAllocator>,
    cache: BlockCache,
    fault: OnceLock<String>,
}

impl Shared {
    pub(crate) fn new(store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let state = State::load(&store, settings.clone())?;
        Ok(Self {
            ids: Mutex::new(IdAllocator::starting_at(state.catalog().next_id)),
            published: Mutex::new(Arc::new(state)),
            statuses: Mutex::default(),
            cache: BlockCache::new(settings.cache_bytes),
            fault: OnceLock::new(),
            store,
            settings,
        })
    }

    pub(crate) fn state(&self) -> Arc<State> {
        self.published.lock().clone()
    }

    pub(crate) fn transaction(&self) -> FlowTransaction {
        FlowTransaction::deferred(self.store.clone(), self.cache.clone())
    }

    pub(crate) fn new_id(&self) -> Result<u32> {
        Ok(self.ids.lock().allocate()?)
    }

    /// The first failure of any thread.
    pub(crate) fn fault(&self) -> Option<Error> {
        let message = |cause| {
            format!(
                "{cause}; what was committed is kept, and nothing more is written until the database is opened again"
            )
        };
        self.fault.get().map(|cause| Error::Fault(message(cause)))
    }

    /// The error for a thread that no longer answers.
    pub(crate) fn gone(&self) -> Error {
        self.fault()
            .unwrap_or_else(|| Error::Fault("the database is closed".into()))
    }

    /// Runs the whole life of a thread, whose error or panic becomes the engine's fault. `owned` is
    /// dropped only after that, so whoever finds its channels closed also finds the reason.
    pub(crate) fn supervise<T>(&self, mut owned: T, run: impl FnOnce(&mut T) -> Result<()>) {
        let cause = match catch_unwind(AssertUnwindSafe(|| run(&mut owned))) {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied());
                format!("internal error: {}", text.unwrap_or("a thread panicked"))
            }
        };
        self.fault.get_or_init(|| cause);
    }

    /// Starts a [supervised](Self::supervise) thread.
    pub(crate) fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        name: &str,
        owned: T,
        run: impl FnOnce(&mut T) -> Result<()> + Send + 'static,
    ) -> Result<Thread> {
        let shared = self.clone();
        let builder = std::thread::Builder::new()
            .name(name.to_owned())
            .stack_size(STACK_BYTES);
        Ok(Thread(Some(
            builder.spawn(move || shared.supervise(owned, run))?,
        )))
    }
}

/// A thread that is waited for on drop. Declare it after the channels whose closing ends it.
pub(crate) struct Thread(Option<JoinHandle<()>>);

impl Drop for Thread {
    fn drop(&mut self) {
        // A panic has been recorded as the fault already.
        let _ = self.0.take().map(JoinHandle::join);
    }
}
