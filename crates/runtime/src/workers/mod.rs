//! The timely workers. Each view is a dataflow on every worker, with one operator a fragment.

mod actor;
mod dataflow;
mod exchange;
mod worker;

use std::sync::Arc;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use sluicedb_flow::Pending;
use sluicedb_rows::{ChangeBatch, Failures};
use timely::CommunicationConfig;
use timely::communication::{Allocator, WorkerGuards, initialize};

use crate::definitions::Definitions;
use crate::input::Input;
use crate::shared::{FAULT_CHECK, Shared};
use crate::sink::Logged;
use crate::{Error, Result};

/// Changes to run through some views.
pub(crate) struct Step {
    pub(crate) inputs: Vec<(u32, Input)>,
    /// The views, level by level: one reads only inputs and views of earlier levels.
    pub(crate) levels: Vec<Vec<u32>>,
    /// The views and operators whose changes are wanted back.
    pub(crate) watched: Vec<u32>,
    /// The sinks, whose changes are wanted in the form of their logs.
    pub(crate) logged: Vec<u32>,
}

/// What one worker made of a step.
pub(crate) struct StepResult {
    pub(crate) writes: Arc<Pending>,
    /// By view.
    pub(crate) failures: Vec<(u32, Failures)>,
    /// Of what is watched.
    pub(crate) changes: Vec<(u32, ChangeBatch)>,
    /// By sink.
    pub(crate) logged: Vec<(u32, Logged)>,
}

/// Every worker gets every order, since timely needs all to build the same dataflows in the same order.
#[derive(Clone)]
enum Order {
    /// Run just the deferred views of these definitions that are not stopped.
    Follow(Arc<Definitions>),
    Step(Arc<Step>),
}

pub(crate) struct Workers {
    shared: Arc<Shared>,
    orders: Vec<Sender<Order>>,
    results: Receiver<StepResult>,
    /// Waits for the threads on drop, once `orders` has closed.
    _threads: WorkerGuards<()>,
}

impl Workers {
    /// Starts workers with no views and nothing in memory.
    pub(crate) fn start(shared: &Arc<Shared>) -> Result<Self> {
        let count = shared.settings.workers;
        let (answer, results) = bounded(count);
        let (orders, inboxes): (Vec<_>, Vec<_>) = (0..count).map(|_| bounded(1)).unzip();
        let inboxes: Mutex<Vec<_>> = Mutex::new(inboxes.into_iter().map(Some).collect());
        let own = shared.clone();
        let run = move |allocator: Allocator| {
            let inbox = inboxes.lock()[allocator.index()]
                .take()
                .expect("one inbox a worker");
            own.supervise(inbox, |inbox| {
                worker::run(own.clone(), allocator, inbox, &answer)
            });
        };
        let threads = initialize(CommunicationConfig::Process(count), run).map_err(Error::Fault)?;
        Ok(Self {
            shared: shared.clone(),
            orders,
            results,
            _threads: threads,
        })
    }

    /// Starts and ends dataflows, so that just the deferred views that are not stopped run.
    pub(crate) fn follow(&self, definitions: &Arc<Definitions>) -> Result<()> {
        self.order(&Order::Follow(definitions.clone()))
    }

    pub(crate) fn step(&self, step: Step) -> Result<Vec<StepResult>> {
        self.order(&Order::Step(Arc::new(step)))?;
        let mut results = Vec::new();
        while results.len() < self.orders.len() {
            match self.results.recv_timeout(FAULT_CHECK) {
                Ok(result) => results.push(result),
                Err(RecvTimeoutError::Timeout) if self.shared.health.fault().is_none() => {}
                Err(_) => return Err(self.shared.gone()),
            }
        }
        Ok(results)
    }

    fn order(&self, order: &Order) -> Result<()> {
        self.orders
            .iter()
            .try_for_each(|worker| worker.send(order.clone()))
            .map_err(|_| self.shared.gone())
    }
}
