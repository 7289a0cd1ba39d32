//! Sinks. A sink's query runs as a view that stores no rows. Its changes go to a [`Log`] with each
//! epoch, and a [`Courier`] takes them from there, so a sink that is down holds up nothing.

mod courier;
mod delivery;
mod log;
mod netting;

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::{CLOCK, Catalog, Mode, Sink};
use sluicedb_flow::FlowTransaction;
use sluicedb_store::Snapshot;

pub(crate) use self::courier::Courier;
pub(crate) use self::delivery::try_out;
pub(crate) use self::log::{Log, Logged};
use crate::shared::{Shared, Thread};
use crate::{Result, failures};

/// How a sink is doing at this moment.
#[derive(Clone, Debug, Default)]
pub struct SinkStatus {
    /// The last version that it is known to have committed.
    pub version: u64,
    /// The versions that wait for it.
    pub lag_versions: u64,
    /// The bytes of changes that are kept for it.
    pub kept_bytes: u64,
    /// Why it does not get on.
    pub error: Option<String>,
}

/// The running sinks, as the coordinator keeps them.
pub(crate) struct Sinks {
    shared: Arc<Shared>,
    running: BTreeMap<u32, Running>,
}

struct Running {
    definition: Arc<Sink>,
    courier: Arc<Courier>,
    thread: Option<Thread>,
}

impl Running {
    fn end(&mut self) {
        self.courier.close();
        self.thread = None;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
    }
}

impl Sinks {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self {
            shared: shared.clone(),
            running: BTreeMap::new(),
        }
    }

    /// Starts and ends threads, so that just the sinks of a catalog run.
    pub(crate) fn follow(&mut self, catalog: &Catalog) -> Result<()> {
        (self.running).retain(|id, own| catalog.sinks.get(id) == Some(&own.definition));
        for (&id, definition) in &catalog.sinks {
            if !self.running.contains_key(&id) {
                let (courier, thread) =
                    Courier::start(&self.shared, &catalog.views[&id], definition)?;
                let running = Running {
                    definition: definition.clone(),
                    courier,
                    thread: Some(thread),
                };
                self.running.insert(id, running);
            }
        }
        let couriers = (self.running.iter()).map(|(&id, own)| (id, own.courier.clone()));
        *self.shared.couriers.lock() = couriers.collect();
        Ok(())
    }

    /// Ends all threads. What they have delivered can still be trimmed.
    pub(crate) fn close(&mut self) {
        self.running.values().for_each(|own| own.courier.close());
        self.running.values_mut().for_each(Running::end);
    }

    /// Whether [`Self::trim`] is worth an epoch of its own.
    pub(crate) fn need_epoch(&self) -> bool {
        (self.running.values()).any(|own| own.courier.needs_epoch())
    }

    /// Frees what has been delivered, and lifts the fences that are waited at. Says whether it wrote.
    pub(crate) fn trim(&self, flow: &mut FlowTransaction) -> Result<bool> {
        let mut has_trimmed = false;
        for (&id, running) in &self.running {
            if running.courier.take_fence_request() {
                has_trimmed |= Log::of(id).lift_fence(flow)?;
            }
            if let Some(version) = running.courier.take_untrimmed() {
                has_trimmed |= Log::of(id).trim(flow, version)?;
            }
        }
        Ok(has_trimmed)
    }

    /// Makes a version of each sink's new changes, unless they lead to only a part of its result: while
    /// it is being filled, or a row fails. They then wait for the changes that complete them.
    pub(crate) fn seal(
        &self,
        flow: &mut FlowTransaction,
        catalog: &Catalog,
        tables: &Snapshot,
    ) -> Result<()> {
        for &id in catalog.sinks.keys() {
            let log = Log::of(id);
            if catalog.views[&id].building.is_some() || !log.has_news(flow)? {
                continue;
            }
            let mut is_failing = false;
            for view in catalog.with_views_beneath(id) {
                is_failing |= match view.mode {
                    Mode::Deferred => failures::has_any(flow, view)?,
                    Mode::Transactional => {
                        catalog.is_read(CLOCK) && failures::describe(tables, view)?.is_some()
                    }
                };
            }
            if !is_failing {
                log.seal(
                    flow,
                    self.running
                        .get(&id)
                        .is_some_and(|own| own.courier.is_checked()),
                )?;
            }
        }
        Ok(())
    }
}
