use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, SendTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use sluicedb_catalog::{CLOCK, Catalog, Ddl, Mode, Name, ObjectKind, View};
use sluicedb_graph::IdAllocator;
use sluicedb_operators::{Job, Plan};

use crate::build::{await_views, run_finisher};
use crate::clock::{run_ticker, tick, tick_if_read};
use crate::coordinator::{Command, Coordinator, Inbox, run_rounds};

use crate::error::refuse;
use crate::hooks::Hooks;
use crate::shared::{FAULT_CHECK, Shared, Thread};
use crate::state::State;
use crate::subscription::Start;
use crate::{
    Cancellation, Checkpoint, Error, FragmentFlow, MemberStatus, NewSource, Reader, Result,
    Settings, SinkStatus, SourceStatus, Statistics, Storage, Subscription, Transaction,
};

/// The tables, running sources and views of one database. Its methods block, and return once what
/// they did is durable and visible. Dropping it closes it.
pub struct Engine {
    shared: Arc<Shared>,
    commands: Sender<Command>,
    running: Mutex<Option<(Sender<Infallible>, [Thread; 3])>>,
}

impl Engine {
    /// Recovers commits from the journal, and starts every source from its stored offset. No other
    /// state is read until it is needed.
    pub fn open(storage: Storage, settings: Settings) -> Result<Self> {
        let ((nudge, nudges), (builds_due, due)) = (bounded(1), bounded(1));
        let shared = Arc::new(Shared::new(storage, settings, nudge, builds_due)?);
        let ((commands, received), (open, closing)) = (bounded(0), bounded(0));
        let inbox = Inbox {
            commands: received,
            nudges,
            closing: closing.clone(),
        };
        let thread = match shared.cluster.clone() {
            None => {
                let owned = (inbox, Coordinator::new(shared.clone(), None)?);
                shared.spawn("sluice-epochs", owned, |(inbox, coordinator)| {
                    coordinator.run(inbox)
                })?
            }
            Some(cluster) => {
                let own = shared.clone();
                shared.spawn("sluice-epochs", inbox, move |inbox| {
                    run_rounds(&own, &cluster, inbox)
                })?
            }
        };
        let (own, ticker_closing) = (shared.clone(), closing.clone());
        let ticker = shared.spawn("sluice-clock", (), move |()| {
            run_ticker(&own, &ticker_closing)
        })?;
        let own = shared.clone();
        let finisher = shared.spawn("sluice-builds", (), move |()| {
            run_finisher(&own, &due, &closing)
        })?;
        let engine = Self {
            shared,
            commands,
            running: Mutex::new(Some((open, [thread, finisher, ticker]))),
        };
        // Time has passed while it was closed. After a failure it can still be read.
        tick_if_read(&engine.shared).unwrap_or_default();
        Ok(engine)
    }

    /// The settings that it runs with.
    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// What has been committed.
    pub fn statistics(&self) -> Statistics {
        self.shared.ledger.statistics()
    }

    /// How many versions the deferred views are behind the newest commit.
    pub fn views_behind(&self) -> u64 {
        let covered = self.shared.state().covered;
        match self
            .catalog()
            .views
            .values()
            .any(|own| own.mode == Mode::Deferred)
        {
            true => self.statistics().version.saturating_sub(covered),
            false => 0,
        }
    }

    /// Fails once nothing can be written any more.
    pub fn check_health(&self) -> Result<()> {
        self.shared.health.check()
    }

    /// The members of its cluster, if it is one.
    pub fn members(&self) -> Vec<MemberStatus> {
        self.shared
            .cluster
            .iter()
            .flat_map(|own| own.statuses())
            .collect()
    }

    /// Fails while its cluster is not whole.
    pub fn check_cluster(&self) -> Result<()> {
        self.shared.outage().map_or(Ok(()), Err)
    }

    /// All that is durable now. Writing goes on, but the journal is not trimmed until it is dropped.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of_running(&self.shared)
    }

    /// The fragments of a view, upstream first, with the rows that they have taken.
    pub fn flows(&self, view: u32) -> Vec<FragmentFlow> {
        let definitions = self.shared.ledger.feed.newest().definitions.clone();
        (definitions.jobs.get(&view)).map_or_else(Vec::new, |job| FragmentFlow::all_of(job))
    }

    /// The newest definitions. It is the same `Arc` for as long as they stay the same.
    pub fn catalog(&self) -> Arc<Catalog> {
        let committed = self.shared.ledger.feed.newest();
        (self
            .shared
            .combine(&committed.definitions, &self.shared.state())
            .catalog)
            .clone()
    }

    /// Begins a transaction at the newest commit.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::begin(&self.shared, false)
    }

    /// Begins a transaction that can't conflict, since no other commits until it has ended.
    pub fn begin_alone(&self) -> Result<Transaction> {
        Transaction::begin(&self.shared, true)
    }

    /// Follows a query: from its current result on, or else `after` a version.
    pub fn subscribe(&self, plan: &Plan, after: Option<u64>) -> Result<Subscription> {
        Hooks::refuse_reentry(&self.shared.settings)?;
        self.shared.health.check()?;
        // Its state is its own, so its ids need only differ from those that it reads.
        let mut ids = IdAllocator::starting_at(self.shared.ids.lock().next_id());
        let job = Job::new(plan, ids.allocate()?, "subscription", &mut ids)?;
        let relations = job.reading_order();
        let (catalog, mut follows_epochs) = (self.catalog(), false);
        for &id in &relations {
            let Some(relation) = catalog.relation(id) else {
                return refuse("a subscription can't read a system table");
            };
            follows_epochs |= relation.is_deferred();
        }
        if relations.contains(&CLOCK) {
            tick(&self.shared)?;
        }
        let start = match follows_epochs {
            true => self.ask(move |coordinator, reply| coordinator.subscribe(relations, reply))?,
            false => self.follow_commits(relations),
        };
        Subscription::new(&self.shared, &job, plan.types.clone(), start, after)
    }

    /// How a source is doing.
    pub fn source_status(&self, source: u32) -> SourceStatus {
        let mut status = self
            .shared
            .statuses
            .lock()
            .get(&source)
            .cloned()
            .unwrap_or_default();
        let fault = self.shared.health.fault();
        status.error = fault.map(|fault| fault.to_string()).or(status.error);
        status
    }

    /// Creates a source, and reads what its input holds, so that its tables exist on return.
    ///
    /// A source that stops after it has read something is kept, and the cause is among the notes
    /// that are returned. One that reads nothing, or whose options prove wrong, is not.
    pub fn create_source(&self, new: NewSource) -> Result<Vec<String>> {
        let name = new.name.clone();
        let (id, mut notes) = self.change(|own| own.create_source(new))?;
        let is_new = notes.is_empty();
        match self.catch_up(Some(id)) {
            Ok(()) => notes.extend(self.source_status(id).warnings),
            Err(end @ (Error::Fault(_) | Error::Closed(_))) => return Err(end),
            Err(away @ Error::Unavailable(_)) => notes.push(away.to_string()),
            Err(error)
                if is_new
                    && (matches!(error, Error::Refused(_))
                        || self.shared.state().offset(id)?.is_none()) =>
            {
                let drop = Ddl::Drop {
                    kind: ObjectKind::Source,
                    names: vec![Name {
                        namespace: None,
                        name,
                    }],
                    if_exists: true,
                    cascade: true,
                };
                self.change(|own| own.define(drop))?;
                return Err(error);
            }
            Err(error) => notes.push(error.to_string()),
        }
        Ok(notes)
    }

    /// Changes a source's options, and reads what its input holds. If it stops, the note says why.
    pub fn alter_source(
        &self,
        name: &str,
        options: BTreeMap<String, String>,
    ) -> Result<Vec<String>> {
        self.restart_source(self.change(|own| own.alter_source(name, options))?)
    }

    /// Copies a source's tables afresh, and passes on the difference. `table` must be one of them.
    pub fn resync_source(&self, name: &str, table: Option<&str>) -> Result<Vec<String>> {
        self.restart_source(self.change(|own| own.resync_source(name, table))?)
    }

    fn restart_source(&self, id: u32) -> Result<Vec<String>> {
        match self.catch_up(Some(id)) {
            Err(end @ (Error::Fault(_) | Error::Closed(_))) => Err(end),
            Err(error) => Ok(vec![error.to_string()]),
            Ok(()) => Ok(self.source_status(id).warnings),
        }
    }

    /// How a sink is doing.
    pub fn sink_status(&self, sink: u32) -> Result<SinkStatus> {
        let courier = self.shared.couriers.lock().get(&sink).cloned();
        courier.map_or(Ok(SinkStatus::default()), |own| own.status(&self.shared))
    }

    /// Changes a sink's options. It goes on from where it is.
    pub fn alter_sink(&self, name: &str, options: BTreeMap<String, String>) -> Result<()> {
        self.change(|own| own.alter_sink(name, options))
    }

    /// Returns once one sink, or every sink, has committed all that views have had so far.
    pub fn flush_sinks(&self, only: Option<u32>) -> Result<()> {
        let couriers = self.shared.couriers.lock().clone();
        let requests: Vec<_> = (couriers.iter())
            .filter(|(id, _)| only.is_none_or(|only| only == **id))
            .map(|(_, own)| (own, own.request()))
            .collect();
        let answers =
            (requests.into_iter()).map(|(own, request)| own.await_answer(&self.shared, request));
        answers.fold(Ok(()), Result::and)
    }

    /// Gives sinks a few seconds to commit what views have had, before a close that would lose it.
    pub fn finish_sinks(&self) {
        const PATIENCE: Duration = Duration::from_secs(5);
        let (couriers, version) = (
            self.shared.couriers.lock().clone(),
            self.statistics().version,
        );
        let is_covered = |epoch: &Arc<State>, is_late| {
            (is_late || epoch.covered >= version).then(|| epoch.clone())
        };
        if !couriers.is_empty() && self.shared.await_epoch(is_covered).is_ok() {
            let deadline = Instant::now() + PATIENCE;
            let requests: Vec<_> = couriers.values().map(|own| (own, own.request())).collect();
            (requests.into_iter())
                .for_each(|(own, request)| own.await_answer_until(request, deadline));
        }
    }

    /// Returns once all commits, the time, and all that the sources hold now, are durably in every view
    /// and sink. What has stopped is tried again. Fails if a source, view or sink is stopped, but only
    /// after the others have caught up.
    pub fn flush(&self) -> Result<()> {
        Hooks::refuse_reentry(&self.shared.settings)?;
        // One that is given up is reported to whoever created it.
        match self.await_views(|_| true) {
            Err(away @ Error::Unavailable(_)) => return Err(away),
            Err(_) => self.shared.health.check()?,
            Ok(_) => {}
        }
        let ticked = tick_if_read(&self.shared);
        self.catch_up(None).and(self.flush_sinks(None)).and(ticked)
    }

    /// Waits for those views that are being filled and that pass a test. Says what is wrong with them.
    pub fn await_views(&self, is_wanted: impl Fn(&View) -> bool) -> Result<Vec<String>> {
        Hooks::refuse_reentry(&self.shared.settings)?;
        let newest = self.shared.ledger.feed.newest();
        let views = newest.definitions.catalog.views.values();
        let views: Vec<_> = views
            .filter(|view| view.building.is_some() && is_wanted(view))
            .cloned()
            .collect();
        match views.is_empty() {
            true => Ok(Vec::new()),
            false => Ok(await_views(&self.shared, newest.version, &views)?.notes),
        }
    }

    /// Ends all threads and waits, and reports a fault if there was one. Readers stay usable.
    pub fn close(&self) -> Result<()> {
        let (shared, mut running) = (&self.shared, self.running.lock());
        shared.health.close();
        if running.take().is_some() {
            // A failure becomes the fault.
            let _ = shared.health.insist(|| shared.ledger.close());
            shared.end_subscriptions(&shared.gone());
        }
        shared.health.fault().map_or(Ok(()), Err)
    }

    fn follow_commits(&self, relations: Vec<u32>) -> Start {
        let (shared, epoch) = (&self.shared, self.shared.state());
        let (tables, cursor) = shared.ledger.watch(relations);
        Start {
            bus: shared.ledger.bus.clone(),
            cursor,
            reader: Reader::new(shared, &tables, epoch),
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut transaction = self.begin_alone()?;
        let outcome = change(&mut transaction)?;
        transaction.commit().map(|_| outcome)
    }

    fn catch_up(&self, only: Option<u32>) -> Result<()> {
        Hooks::refuse_reentry(&self.shared.settings)?;
        self.ask(move |coordinator, reply| coordinator.flush(only, reply))
    }

    fn ask<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Coordinator, Sender<Result<T>>) -> Result<()> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = bounded(1);
        let cluster = self.shared.cluster.as_ref();
        let outages = cluster.map_or(0, |own| own.outage_count());
        let check = || {
            let outage = cluster.and_then(|own| own.outage_since(outages));
            outage
                .filter(|_| self.shared.health.check().is_ok())
                .map_or(Ok(()), Err)
        };
        let mut unsent: Command = Box::new(move |coordinator| command(coordinator, reply));
        let mut is_awaited = loop {
            check()?;
            match self.commands.send_timeout(unsent, FAULT_CHECK) {
                Err(SendTimeoutError::Timeout(command)) => unsent = command,
                outcome => break outcome.is_ok(),
            }
        };
        while is_awaited {
            match answer.recv_timeout(FAULT_CHECK) {
                Ok(answer) => return answer,
                Err(RecvTimeoutError::Timeout) => Cancellation::check_current()?,
                Err(RecvTimeoutError::Disconnected) => is_awaited = false,
            }
        }
        // In a cluster, it soon shows whether that was a fault or an outage.
        while cluster.is_some() && self.shared.health.check().is_ok() {
            check()?;
            std::thread::sleep(FAULT_CHECK / 20);
        }
        // Only a failure leaves a request unanswered. Once the threads have ended, its cause is known.
        self.close()?;
        Err(self.shared.gone())
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Whoever wants to hear of a fault calls `close`.
        let _ = self.close();
    }
}
