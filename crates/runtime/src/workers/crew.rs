//! The worker threads of one process.

use std::any::Any;
use std::sync::Arc;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use sluicedb_cluster::Round;
use sluicedb_flow::{FlowTransaction, Pending};
use sluicedb_graph::Placement;
use timely::CommunicationConfig;
use timely::communication::{Allocator, AllocatorBuilder, WorkerGuards, initialize_from};

use super::worker::Worker;
use super::{Outcome, Step};
use crate::committer::Writes;
use crate::definitions::Definitions;
use crate::shared::FAULT_CHECK;
use crate::{Error, Result, Settings};

/// What workers need of their process.
pub(crate) trait Site: Send + Sync {
    fn settings(&self) -> &Arc<Settings>;

    fn transaction(&self) -> FlowTransaction;

    /// Why a step may never end.
    fn trouble(&self) -> Option<Error>;

    /// Makes an error or a panic the trouble.
    fn supervise(&self, work: &mut dyn FnMut() -> Result<()>);
}

/// How the workers of a process reach all others.
pub(crate) struct Wiring {
    builders: Vec<AllocatorBuilder>,
    network: Box<dyn Any + Send>,
    owners: Option<Placement>,
}

impl Wiring {
    pub(super) fn local(workers: usize) -> Result<Self> {
        let (builders, network) = CommunicationConfig::Process(workers)
            .try_build()
            .map_err(Error::Fault)?;
        Ok(Self {
            builders,
            network,
            owners: None,
        })
    }

    /// `owners` has the member of each vnode.
    pub(crate) fn across(
        round: &Arc<Round>,
        members: usize,
        workers: usize,
        owners: Placement,
    ) -> Result<Self> {
        let (builders, network) = round.start_network(members, workers)?;
        Ok(Self {
            builders,
            network: Box::new(network),
            owners: Some(owners),
        })
    }
}

/// Where all workers are.
#[derive(Clone)]
pub(super) struct Seating {
    /// Of each process.
    pub(super) workers: usize,
    /// In a cluster, the member of each vnode.
    pub(super) owners: Option<Placement>,
}

/// Every worker gets every order, since timely needs all to build the same dataflows in the same order.
#[derive(Clone)]
pub(super) enum Order {
    /// Run just the deferred views of these definitions that are not stopped.
    Follow(Arc<Definitions>),
    Reset,
    Step(Arc<Step>),
}

pub(super) type StepResult = (Arc<Pending>, Outcome);

pub(crate) struct Crew {
    site: Arc<dyn Site>,
    orders: Vec<Sender<Order>>,
    results: Receiver<StepResult>,
    /// Waits for the threads on drop, once `orders` has closed.
    _threads: WorkerGuards<()>,
}

impl Crew {
    pub(crate) fn start(site: Arc<dyn Site>, wiring: Wiring) -> Result<Self> {
        let count = wiring.builders.len();
        let (answer, results) = bounded(count);
        let (orders, inboxes): (Vec<_>, Vec<_>) = (0..count).map(|_| bounded(1)).unzip();
        let inboxes: Mutex<Vec<_>> = Mutex::new(inboxes.into_iter().map(Some).collect());
        let (own, seating) = (
            site.clone(),
            Seating {
                workers: count,
                owners: wiring.owners,
            },
        );
        let run = move |allocator: Allocator| {
            let inbox = inboxes.lock()[allocator.index() % count]
                .take()
                .expect("one inbox a worker");
            // It outlives a panic, during which timely would poison the queues of all others.
            let mut worker = Worker::new(own.clone(), allocator, seating.clone());
            own.supervise(&mut || worker.run(&inbox, &answer));
        };
        let threads =
            initialize_from(wiring.builders, wiring.network, run).map_err(Error::Fault)?;
        Ok(Self {
            site,
            orders,
            results,
            _threads: threads,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.orders.len()
    }

    pub(crate) fn follow(&self, definitions: &Arc<Definitions>) -> Result<()> {
        self.order(&Order::Follow(definitions.clone()))
    }

    pub(crate) fn reset(&self) -> Result<()> {
        self.order(&Order::Reset)
    }

    pub(crate) fn begin(&self, step: Step) -> Result<()> {
        self.order(&Order::Step(Arc::new(step)))
    }

    /// Waits for the step that has been begun.
    pub(crate) fn finish(&self) -> Result<(Writes, Vec<Outcome>)> {
        let mut results = Vec::new();
        while results.len() < self.len() {
            match self.results.recv_timeout(FAULT_CHECK) {
                Ok(result) => results.push(result),
                Err(RecvTimeoutError::Timeout) if self.site.trouble().is_none() => {}
                Err(_) => return Err(self.gone()),
            }
        }
        Ok(results.into_iter().unzip())
    }

    fn order(&self, order: &Order) -> Result<()> {
        self.orders
            .iter()
            .try_for_each(|worker| worker.send(order.clone()))
            .map_err(|_| self.gone())
    }

    fn gone(&self) -> Error {
        self.site
            .trouble()
            .unwrap_or_else(|| Error::Fault("a worker has ended".into()))
    }
}
