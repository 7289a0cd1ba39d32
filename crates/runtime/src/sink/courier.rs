//! A sink's thread: it delivers what epochs have published, and tries again after a failure.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use sluicedb_catalog::{Sink, View};
use sluicedb_connector::{self as connector, Host, Setup};
use tokio::sync::watch;

use super::delivery::{Delivery, Executor};
use super::log::Published;
use super::{Log, SinkStatus};
use crate::connecting::{self, FIRST_PAUSE, next_pause};
use crate::shared::{FAULT_CHECK, Shared, Thread};
use crate::{Cancellation, Error, Result};

/// Less than this waits for an epoch that comes anyway.
const TRIM_BYTES: u64 = 1 << 20;

/// What a sink's thread shares with the others.
pub(crate) struct Courier {
    id: u32,
    name: String,
    closing: watch::Sender<bool>,
    desk: Mutex<Desk>,
    has_changed: Condvar,
}

#[derive(Default)]
struct Desk {
    /// Counts the requests to catch up.
    requested: u64,
    answered: u64,
    has_new_epoch: bool,
    /// Whether the destination has been found where the log goes on.
    is_checked: bool,
    is_at_fence: bool,
    delivered: u64,
    /// Set if `delivered` has moved since the log was trimmed.
    untrimmed_bytes: Option<u64>,
    error: Option<String>,
}

impl Host for Courier {
    fn is_closing(&self) -> bool {
        *self.closing.borrow()
    }
}

impl Courier {
    pub(super) fn start(
        shared: &Arc<Shared>,
        view: &View,
        sink: &Sink,
    ) -> Result<(Arc<Self>, Thread)> {
        let courier = Arc::new(Self {
            id: view.id,
            name: view.name.clone(),
            closing: watch::Sender::new(false),
            desk: Mutex::default(),
            has_changed: Condvar::new(),
        });
        let setup = shared.sink_setup(view, sink, Some(courier.clone()));
        let (own, engine, connector) = (courier.clone(), shared.clone(), sink.connector.clone());
        let thread = shared.spawn("sluice-sink", (), move |()| {
            own.run(&engine, &connector, &setup)
        })?;
        Ok((courier, thread))
    }

    /// Says that an epoch has been published.
    pub(crate) fn wake(&self) {
        if !std::mem::replace(&mut self.desk.lock().has_new_epoch, true) {
            self.has_changed.notify_all();
        }
    }

    pub(super) fn close(&self) {
        let _desk = self.desk.lock();
        self.closing.send_replace(true);
        self.has_changed.notify_all();
    }

    pub(super) fn needs_epoch(&self) -> bool {
        let desk = self.desk.lock();
        desk.is_at_fence || desk.untrimmed_bytes >= Some(TRIM_BYTES)
    }

    pub(super) fn is_checked(&self) -> bool {
        self.desk.lock().is_checked
    }

    pub(super) fn take_fence_request(&self) -> bool {
        std::mem::take(&mut self.desk.lock().is_at_fence)
    }

    /// The version up to which the log can go, if that is news.
    pub(super) fn take_untrimmed(&self) -> Option<u64> {
        let mut desk = self.desk.lock();
        desk.untrimmed_bytes.take().map(|_| desk.delivered)
    }

    /// Has it deliver all that is published, at once. The number is for [`Self::await_answer`].
    pub(crate) fn request(&self) -> u64 {
        let mut desk = self.desk.lock();
        desk.requested += 1;
        self.has_changed.notify_all();
        desk.requested
    }

    pub(crate) fn await_answer(&self, shared: &Shared, request: u64) -> Result<()> {
        let mut desk = self.desk.lock();
        while desk.answered < request && !self.is_closing() {
            shared.check()?;
            Cancellation::check_current()?;
            self.has_changed.wait_for(&mut desk, FAULT_CHECK);
        }
        let is_answered = desk.answered >= request;
        drop(desk);
        shared.check()?;
        let current = shared.couriers.lock().get(&self.id).cloned();
        if let Some(successor) = current.filter(|own| !is_answered && !std::ptr::eq(&**own, self)) {
            // The sink has been started again, as after an outage.
            return successor.await_answer(shared, successor.request());
        }
        (self.status(shared)?.error).map_or(Ok(()), |cause| Err(Error::Stopped(cause)))
    }

    /// Gives up at the deadline.
    pub(crate) fn await_answer_until(&self, request: u64, deadline: Instant) {
        let is_open = |desk: &mut Desk| desk.answered < request;
        (self.has_changed).wait_while_until(&mut self.desk.lock(), is_open, deadline);
    }

    pub(crate) fn status(&self, shared: &Shared) -> Result<SinkStatus> {
        let (delivered, error) = {
            let desk = self.desk.lock();
            (desk.delivered, desk.error.clone())
        };
        let state = shared.state();
        let log = Log::of(self.id).at(&state.snapshot)?;
        let view = state.definitions.catalog.views.get(&self.id);
        let failure = view
            .map(|view| state.failure(view.id))
            .transpose()?
            .flatten();
        let version = delivered.max(log.head.trimmed);
        Ok(SinkStatus {
            version,
            lag_versions: log.head.sealed.saturating_sub(version),
            kept_bytes: log.bytes_after(version)?,
            error: (view.and_then(|view| view.stopped.clone()).or(error))
                .or(failure.map(|cause| format!("sink \"{}\" is held back: {cause}", self.name))),
        })
    }

    fn run(&self, shared: &Shared, connector: &str, setup: &Setup) -> Result<()> {
        let executor = Executor {
            runtime: connecting::runtime()?,
            closing: self.closing.subscribe(),
        };
        let open = |known: u64| match shared.settings.connector(connector) {
            Ok(connector) => Delivery::open(&**connector, setup, &executor, known),
            Err(cause) => Err(connector::Error::Stopped(cause.to_string())),
        };
        let (mut delivery, mut pause) = (None, FIRST_PAUSE);
        while !self.is_closing() {
            let request = {
                let mut desk = self.desk.lock();
                desk.has_new_epoch = false;
                desk.requested
            };
            let was_open = delivery.is_some();
            let (rest, error) = match self.deliver(shared, &mut delivery, open) {
                Ok(rest) => (rest, None),
                Err(_) if self.is_closing() => break,
                // Its connection may have broken long ago, and the other side be back.
                Err(connector::Error::Interrupted(_)) if was_open => continue,
                Err(cause) => (pause, Some(cause)),
            };
            pause = error
                .as_ref()
                .map_or(FIRST_PAUSE, |cause| next_pause(pause, cause));
            self.answer_and_rest(request, error, rest);
        }
        Ok(())
    }

    /// Leaves `delivery` empty after an error. Returns how long to rest.
    fn deliver<'a>(
        &self,
        shared: &Shared,
        delivery: &mut Option<Delivery<'a>>,
        open: impl FnOnce(u64) -> connector::Result<Delivery<'a>>,
    ) -> connector::Result<Duration> {
        let mut log = self.log(shared)?;
        let known = log.head.trimmed.max(self.desk.lock().delivered);
        let mut own = delivery.take().map_or_else(|| open(known), Ok)?;
        own.check(&log, known)?;
        self.desk.lock().is_checked = true;
        // It has to be gone for good before it is passed, or a restart would find the sink ahead.
        while log.head.fence.is_some() {
            self.await_epoch_at_fence(shared)?;
            log = self.log(shared)?;
        }
        let (mut rest, mut bytes) = (Duration::ZERO, 0);
        loop {
            let mut desk = self.desk.lock();
            if std::mem::replace(&mut desk.delivered, own.version) != own.version {
                *desk.untrimmed_bytes.get_or_insert(0) += bytes;
            }
            drop(desk);
            if self.needs_epoch() {
                shared.ledger.feed.nudge();
            }
            if own.version == log.head.sealed {
                break;
            }
            bytes = own.commit_some(&log, 2 * shared.settings.epoch_bytes as u64)?;
            rest = own.interval();
        }
        *delivery = Some(own);
        Ok(rest)
    }

    fn log(&self, shared: &Shared) -> connector::Result<Published> {
        let log = Log::of(self.id).at(&shared.state().snapshot);
        log.map_err(|cause| connector::Error::Stopped(cause.to_string()))
    }

    fn await_epoch_at_fence(&self, shared: &Shared) -> connector::Result<()> {
        if self.is_closing() || shared.health.check().is_err() {
            return Err(connector::Error::Engine(shared.gone().to_string()));
        }
        let mut desk = self.desk.lock();
        desk.is_at_fence = true;
        shared.ledger.feed.nudge();
        let is_quiet = |desk: &mut Desk| !desk.has_new_epoch && !self.is_closing();
        self.has_changed
            .wait_while_for(&mut desk, is_quiet, FAULT_CHECK);
        desk.has_new_epoch = false;
        Ok(())
    }

    /// Waits for a request, or else for `rest` and then, unless it has failed, for an epoch.
    fn answer_and_rest(&self, request: u64, error: Option<connector::Error>, rest: Duration) {
        let (mut desk, rested) = (self.desk.lock(), Instant::now() + rest);
        desk.answered = request;
        desk.error = error.map(|cause| format!("sink \"{}\" has stopped: {cause}", self.name));
        self.has_changed.notify_all();
        let is_left_alone = |desk: &mut Desk| desk.requested == request && !self.is_closing();
        self.has_changed
            .wait_while_until(&mut desk, is_left_alone, rested);
        (self.has_changed).wait_while(&mut desk, |desk| {
            is_left_alone(desk) && desk.error.is_none() && !desk.has_new_epoch
        });
    }
}
