//! What all threads of one engine have in common.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex};
use sluicedb_flow::{BlockCache, FlowTransaction, Params};
use sluicedb_graph::IdAllocator;
use sluicedb_store::Store;

use crate::bus::Bus;
use crate::cluster::Cluster;
use crate::definitions::Definitions;
use crate::health::Health;
use crate::ledger::Ledger;
use crate::sink::Courier;
use crate::state::State;
use crate::workers::Site;
use crate::{Cancellation, Error, Result, Settings, Storage};

/// Plans are read and compiled by recursion.
const STACK_BYTES: usize = 16 << 20;

/// A thread that has died tells nobody, so whoever waits for one looks this often.
pub(crate) const FAULT_CHECK: Duration = Duration::from_millis(200);

/// How a source is doing at this moment.
#[derive(Clone, Debug, Default)]
pub struct SourceStatus {
    /// The bytes of input that it has seen and not yet read.
    pub lag_bytes: u64,
    /// Why it stopped.
    pub error: Option<String>,
    /// What looks like a mistake, but need not be one.
    pub warnings: Vec<String>,
    /// The bytes of log that the other side keeps for it, if that is known.
    pub retained_bytes: Option<u64>,
    /// While it copies existing rows: how many it has, and about what part of all.
    pub copying: Option<(u64, f64)>,
}

pub(crate) struct Shared {
    /// The store of epochs. In a cluster it lacks the other members' state, which a [`State`] can read.
    pub(crate) store: Arc<dyn Store>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    pub(crate) ledger: Ledger,
    pub(crate) settings: Arc<Settings>,
    pub(crate) health: Arc<Health>,
    pub(crate) cache: BlockCache,
    pub(crate) statuses: Mutex<HashMap<u32, SourceStatus>>,
    /// Why dropped sources could not free what they held, until their `DROP` has heard.
    pub(crate) unreleased: Mutex<HashMap<u32, String>>,
    /// The sinks that are running, by id.
    pub(crate) couriers: Mutex<BTreeMap<u32, Arc<Courier>>>,
    /// Wakes the thread that sees new views through.
    pub(crate) builds_due: Sender<()>,
    /// Why views could not be filled, by their ids.
    pub(crate) failed_builds: Mutex<HashMap<u32, Error>>,
    pub(crate) ids: Mutex<IdAllocator>,
    /// What epochs changed, for subscribers.
    pub(crate) bus: Arc<Bus>,
    pub(crate) subscription_bytes: Arc<AtomicUsize>,
    published: Mutex<Arc<State>>,
    was_published: Condvar,
    /// Whether an epoch of many steps is under way.
    is_busy: AtomicBool,
    /// The definitions of a commit, those of an epoch, and the two together.
    combined: Mutex<Option<[Arc<Definitions>; 3]>>,
}

impl Shared {
    /// `nudge` wakes the coordinator.
    pub(crate) fn new(
        storage: Storage,
        settings: Settings,
        nudge: Sender<()>,
        builds_due: Sender<()>,
    ) -> Result<Self> {
        let (settings, health) = (Arc::new(settings), Arc::new(Health::default()));
        let cache = BlockCache::new(settings.cache_bytes);
        let mut state = State::load(&storage.epochs)?;
        settings.check_connectors(&state.definitions.catalog)?;
        let ledger = Ledger::open(&storage, state.covered, &settings, &health, &cache, nudge)?;
        let cluster = Cluster::open(&settings, &state.snapshot, storage.journal.as_deref())?;
        if let Some(cluster) = &cluster {
            cluster.learn_tables(&state.definitions);
            state.snapshot = cluster.whole(state.snapshot);
        }
        let newest = ledger.feed.newest();
        let next_id = (state.definitions.catalog.next_id).max(newest.definitions.catalog.next_id);
        state.tables = Some(newest).filter(|newest| newest.version == state.covered);
        let state = Arc::new(state);
        ledger.feed.resolve_pins(&state);
        Ok(Self {
            store: storage.epochs,
            cluster,
            ledger,
            ids: Mutex::new(IdAllocator::starting_at(next_id)),
            bus: Arc::new(Bus::new(settings.retention_bytes)),
            subscription_bytes: Arc::default(),
            published: Mutex::new(state),
            was_published: Condvar::new(),
            is_busy: AtomicBool::new(false),
            combined: Mutex::default(),
            statuses: Mutex::default(),
            unreleased: Mutex::default(),
            couriers: Mutex::default(),
            failed_builds: Mutex::default(),
            builds_due,
            settings,
            health,
            cache,
        })
    }

    /// The newest epoch.
    pub(crate) fn state(&self) -> Arc<State> {
        self.published.lock().clone()
    }

    pub(crate) fn publish(&self, state: State) {
        let state = Arc::new(state);
        let replaced = std::mem::replace(&mut *self.published.lock(), state.clone());
        self.ledger.feed.resolve_pins(&state);
        self.wake_waiters();
        self.couriers.lock().values().for_each(|own| own.wake());
        drop(replaced);
    }

    pub(crate) fn set_busy(&self, is_busy: bool) {
        if self.is_busy.swap(is_busy, Ordering::AcqRel) != is_busy {
            self.wake_waiters();
        }
    }

    fn wake_waiters(&self) {
        // A waiter holds the lock from its look until it sleeps.
        drop(self.published.lock());
        self.was_published.notify_all();
    }

    /// Waits until `pick` finds what it needs. It gets the newest epoch, and whether the next may
    /// be long in coming.
    pub(crate) fn await_epoch(
        &self,
        pick: impl Fn(&Arc<State>, bool) -> Option<Arc<State>>,
    ) -> Result<Arc<State>> {
        let mut newest = self.published.lock();
        loop {
            let health = self.check();
            let is_late = health.is_err() || self.is_busy.load(Ordering::Acquire);
            if let Some(state) = pick(&newest, is_late) {
                return Ok(state);
            }
            health?;
            Cancellation::check_current()?;
            self.ledger.feed.nudge();
            self.was_published.wait_for(&mut newest, FAULT_CHECK);
        }
    }

    /// A commit's definitions, with what an epoch has found out. It is the same `Arc` for as long
    /// as neither changes.
    pub(crate) fn combine(&self, committed: &Arc<Definitions>, epoch: &State) -> Arc<Definitions> {
        let mut cached = self.combined.lock();
        match &*cached {
            Some([first, second, both])
                if Arc::ptr_eq(first, committed) && Arc::ptr_eq(second, &epoch.definitions) =>
            {
                both.clone()
            }
            _ => {
                let mut both = committed.with_findings_of(&epoch.definitions);
                both.catalog_mut().next_id = 0;
                let both = match cached.take() {
                    Some([.., older]) if older.catalog == both.catalog => older,
                    _ => Arc::new(both),
                };
                *cached = Some([committed.clone(), epoch.definitions.clone(), both.clone()]);
                both
            }
        }
    }

    pub(crate) fn transaction(&self) -> FlowTransaction {
        FlowTransaction::deferred(Params::new(self.store.clone()).cache(self.cache.clone()))
    }

    pub(crate) fn new_id(&self) -> Result<u32> {
        Ok(self.ids.lock().allocate()?)
    }

    /// Fails while no epoch can be made.
    pub(crate) fn check(&self) -> Result<()> {
        self.health.check()?;
        self.outage().map_or(Ok(()), Err)
    }

    pub(crate) fn outage(&self) -> Option<Error> {
        self.cluster.as_ref()?.outage()
    }

    /// When a round ends, the writes of its last epochs are dropped under those who compute on from
    /// them, and who then find damage. A real fault comes again in the next round.
    pub(crate) fn blame_outage(&self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| self.outage().unwrap_or(error))
    }

    pub(crate) fn gone(&self) -> Error {
        self.trouble().unwrap_or_else(|| self.health.gone())
    }

    /// Runs the whole life of a thread, whose error or panic becomes the engine's fault. `owned` is
    /// dropped only after that, so whoever finds its channels closed also finds the reason.
    /// The loss of a member is no fault: it ends only the threads of that round.
    fn supervise_with<T>(&self, mut owned: T, run: impl FnOnce(&mut T) -> Result<()>) {
        let run = || match run(&mut owned) {
            Err(Error::Unavailable(_)) => Ok(()),
            outcome => outcome,
        };
        if let Err(fault) = self.health.insist(run) {
            self.end_subscriptions(&fault);
        }
    }

    pub(crate) fn end_subscriptions(&self, cause: &Error) {
        self.bus.end(cause);
        self.ledger.bus.end(cause);
    }

    /// Starts a [supervised](Self::supervise_with) thread.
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
            builder.spawn(move || shared.supervise_with(owned, run))?,
        )))
    }
}

impl Site for Shared {
    fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    fn transaction(&self) -> FlowTransaction {
        Self::transaction(self)
    }

    fn trouble(&self) -> Option<Error> {
        self.health.fault().or_else(|| self.outage())
    }

    fn supervise(&self, work: &mut dyn FnMut() -> Result<()>) {
        self.supervise_with((), |()| self.blame_outage(work()));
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
