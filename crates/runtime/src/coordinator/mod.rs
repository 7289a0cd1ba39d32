//! The one thread that puts epochs and changes of definition in order.

mod backfill;
mod ddl;
mod epochs;
mod sources;
mod stops;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, Select};
use sluicedb_flow::FlowTransaction;
use sluicedb_offsets::Offset;

pub use self::ddl::{NewView, ObjectKind};
use self::sources::{Flush, SourceSlot};
use crate::committer::{Committer, Epoch, Writes};
use crate::shared::Shared;
use crate::source::{Report, Ticket};
use crate::state::Definitions;
use crate::workers::Workers;
use crate::{Error, Result};

/// A request from a connection. It answers through a channel of its own, and returns only faults.
pub(crate) type Command = Box<dyn FnOnce(&mut Coordinator) -> Result<()> + Send>;

/// The ends of the channels by which an engine reaches its coordinator.
pub(crate) struct Inbox {
    pub(crate) commands: Receiver<Command>,
    /// Nothing is sent on it. It can be heard closing even while commands have to wait.
    pub(crate) closing: Receiver<Infallible>,
}

enum Event {
    Report(u32, Report),
    Command(Command),
    TimePassed,
    Closing,
}

pub(crate) struct Coordinator {
    shared: Arc<Shared>,
    /// As they will be once the committer has caught up.
    definitions: Arc<Definitions>,
    sources: BTreeMap<u32, SourceSlot>,
    /// The source whose transaction is partly staged. Nothing else may happen until it ends.
    spilling: Option<u32>,
    flushes: Vec<Flush>,
    last_ticket: Ticket,
    /// Holds the views' failing rows, and clears the state of what is dropped.
    transaction: FlowTransaction,
    workers: Workers,
    committer: Committer,
}

impl Coordinator {
    pub(crate) fn new(shared: Arc<Shared>) -> Result<Self> {
        let definitions = shared.state().definitions.clone();
        let workers = Workers::start(&shared)?;
        workers.follow(&definitions)?;
        Ok(Self {
            sources: definitions
                .catalog
                .sources
                .keys()
                .map(|&id| (id, SourceSlot::new()))
                .collect(),
            definitions,
            spilling: None,
            flushes: Vec::new(),
            last_ticket: 0,
            transaction: shared.transaction(),
            workers,
            committer: Committer::start(&shared)?,
            shared,
        })
    }

    pub(crate) fn run(&mut self, inbox: &Inbox) -> Result<()> {
        loop {
            let wake_at = if self.spilling.is_none() {
                self.start_due_sources()?
            } else {
                None
            };
            match self.next_event(inbox, wake_at)? {
                Event::Report(source, report) => self.take_report(source, report)?,
                Event::Command(command) => command(self)?,
                Event::TimePassed => {}
                Event::Closing => break,
            }
            self.answer_flushes()?;
        }
        self.sources.clear();
        if self.spilling.is_some() {
            self.committer.discard()?;
        }
        self.committer.settle().map(drop)
    }

    fn next_event(&self, inbox: &Inbox, wake_at: Option<Instant>) -> Result<Event> {
        let heard: Vec<_> = (self.sources.iter())
            .filter(|(id, _)| self.spilling.is_none_or(|spilling| spilling == **id))
            .filter_map(|(&id, slot)| Some((id, slot.reports()?)))
            .collect();
        let mut select = Select::new();
        for (_, reports) in &heard {
            select.recv(reports);
        }
        let closing = select.recv(&inbox.closing);
        if self.spilling.is_none() {
            select.recv(&inbox.commands);
        }
        let ready = match wake_at.map(|deadline| select.select_deadline(deadline)) {
            Some(Ok(ready)) => ready,
            Some(Err(_)) => return Ok(Event::TimePassed),
            None => select.select(),
        };
        Ok(match heard.get(ready.index()) {
            Some(&(source, reports)) => {
                Event::Report(source, ready.recv(reports).map_err(|_| self.shared.gone())?)
            }
            None if ready.index() == closing => ready
                .recv(&inbox.closing)
                .map_or(Event::Closing, |never| match never {}),
            None => ready
                .recv(&inbox.commands)
                .map_or(Event::Closing, Event::Command),
        })
    }

    /// Runs `action` once all so far is durable and visible.
    pub(crate) fn when_published(&self, action: impl FnOnce() + Send + 'static) -> Result<()> {
        self.committer.then(action)
    }

    /// Makes new definitions current, to be published with the next epoch.
    fn redefine(&mut self, mut definitions: Definitions) -> Result<()> {
        definitions.catalog.next_id = self.shared.ids.lock().next_id();
        self.definitions = Arc::new(definitions);
        self.workers.follow(&self.definitions)
    }

    fn publish(&mut self, mut writes: Writes, offsets: Vec<(u32, Option<Offset>)>) -> Result<()> {
        writes.push(self.transaction.hand_off()?);
        self.spilling = None;
        self.committer.publish(Epoch {
            writes,
            offsets,
            definitions: self.definitions.clone(),
        })
    }

    fn stage(&mut self, mut writes: Writes) -> Result<()> {
        writes.push(self.transaction.hand_off()?);
        self.committer.stage(writes)
    }

    /// Undoes a partly staged transaction, in the store and in every cache that has seen it.
    fn abort_spill(&mut self) -> Result<()> {
        if let Some(source) = self.spilling.take() {
            self.sources.insert(source, SourceSlot::new());
            self.committer.discard()?;
            self.committer.settle()?;
            self.transaction = self.shared.transaction();
            self.workers = Workers::start(&self.shared)?;
            self.workers.follow(&self.definitions)?;
        }
        Ok(())
    }
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::Refused(message))
}
