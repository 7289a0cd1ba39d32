//! The one thread that puts epochs in order.

mod backfill;
mod commits;
mod epochs;
mod rounds;
mod sources;
mod stops;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, Select};
use sluicedb_flow::FlowTransaction;
use sluicedb_store::Snapshot;

pub(crate) use self::rounds::run_rounds;
use self::sources::{Flush, SourceSlot};
pub(crate) use self::stops::obstacle;
use crate::build::Build;
use crate::bus::News;
use crate::cluster::Team;
use crate::committer::{Committer, Epoch, Offsets, Writes};
use crate::definitions::Definitions;
use crate::ledger::Tables;
use crate::shared::Shared;
use crate::sink::Sinks;
use crate::source::{Report, Ticket};
use crate::state::covered_by;

use crate::Result;
use crate::workers::Workers;

/// A request from a connection. It answers through a channel of its own, and returns only faults.
pub(crate) type Command = Box<dyn FnOnce(&mut Coordinator) -> Result<()> + Send>;

/// The ends of the channels by which an engine reaches its coordinator.
pub(crate) struct Inbox {
    pub(crate) commands: Receiver<Command>,
    /// Says that there may be commits to follow.
    pub(crate) nudges: Receiver<()>,
    /// Nothing is sent on it. It can be heard closing even while commands have to wait.
    pub(crate) closing: Receiver<Infallible>,
}

enum Event {
    Report(u32, Report),
    Command(Command),
    Nudge,
    TimePassed,
    Closing,
}

pub(crate) struct Coordinator {
    shared: Arc<Shared>,
    /// As they will be once the committer has caught up.
    definitions: Arc<Definitions>,
    /// The last commit that is in the views, and what it left once that is known.
    covered: u64,
    tables: Option<Arc<Tables>>,
    /// Behind `covered` by commits that changed no view.
    stored_covered: u64,
    /// Whether it follows commits from before its start, whose statements no longer wait.
    is_resuming: bool,
    /// Of the epoch under way: what is neither staged nor published, and what subscribers get.
    writes: Writes,
    news: News,
    /// The definitions of the last commit that has been followed.
    followed: Arc<Definitions>,
    build: Option<Build>,
    /// The views that take no changes, since the epoch under way will compute them from nothing.
    unfilled: BTreeSet<u32>,
    /// The store of epochs, for as long as only the view being filled has changed in it.
    unchanged_inputs: Option<Snapshot>,
    sources: BTreeMap<u32, SourceSlot>,
    sinks: Sinks,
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
    pub(crate) fn new(shared: Arc<Shared>, team: Option<Arc<Team>>) -> Result<Self> {
        let state = shared.state();
        let definitions = state.definitions.clone();
        let workers = Workers::start(&shared, team.clone())?;
        workers.follow(&definitions)?;
        let mut sinks = Sinks::new(&shared);
        sinks.follow(&definitions.catalog)?;
        Ok(Self {
            sinks,
            sources: definitions
                .catalog
                .sources
                .keys()
                .map(|&id| (id, SourceSlot::new()))
                .collect(),
            definitions,
            covered: state.covered,
            tables: state.tables.clone(),
            stored_covered: covered_by(&state.snapshot)?,
            is_resuming: state.tables.is_none() || shared.cluster.is_some(),
            writes: Writes::new(),
            news: News::default(),
            followed: match &state.tables {
                Some(tables) => tables.definitions.clone(),
                None => Arc::new(state.definitions.without_findings()),
            },
            build: None,
            unfilled: BTreeSet::new(),
            unchanged_inputs: None,
            spilling: None,
            flushes: Vec::new(),
            last_ticket: 0,
            transaction: shared.transaction(),
            workers,
            committer: Committer::start(&shared, team)?,
            shared,
        })
    }

    pub(crate) fn run(&mut self, inbox: &Inbox) -> Result<()> {
        self.load_build()?;
        // Before any source starts, since a commit may have dropped or moved it.
        self.follow_commits()?;
        self.catch_up_with_commits()?;
        self.is_resuming = false;
        let mut fill_at = Instant::now();
        loop {
            self.shared.outage().map_or(Ok(()), Err)?;
            let wake_at = if self.spilling.is_none() {
                self.start_due_sources()?
            } else {
                None
            };
            let wake_at = self.has_rows_to_fill().then(Instant::now).or(wake_at);
            let event = self.next_event(inbox, wake_at)?;
            let is_idle = matches!(event, Event::TimePassed);
            match event {
                Event::Report(source, report) => self.take_report(source, report)?,
                Event::Command(command) => command(self)?,
                Event::Nudge => self.follow_commits()?,
                Event::TimePassed => {}
                Event::Closing => break,
            }
            self.answer_flushes()?;
            // Filling gets all time that nothing else wants, and half of it in any case.
            let now = Instant::now();
            if self.has_rows_to_fill() && (is_idle || now >= fill_at) {
                self.fill()?;
                fill_at = now + 2 * now.elapsed();
            }
        }
        self.sources.clear();
        self.sinks.close();
        if self.spilling.is_some() {
            self.committer.discard()?;
        } else if self.sinks.trim(&mut self.transaction)? {
            self.publish(Vec::new())?;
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
        let nudge = self.spilling.is_none().then(|| {
            select.recv(&inbox.commands);
            select.recv(&inbox.nudges)
        });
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
            None if Some(ready.index()) == nudge => ready
                .recv(&inbox.nudges)
                .map_or(Event::Closing, |()| Event::Nudge),
            None => ready
                .recv(&inbox.commands)
                .map_or(Event::Closing, Event::Command),
        })
    }

    /// Makes new definitions current, to be published with the next epoch.
    fn redefine(&mut self, mut definitions: Definitions) -> Result<()> {
        definitions.catalog_mut().next_id = self.shared.ids.lock().next_id();
        self.definitions = Arc::new(definitions);
        self.unchanged_inputs = None;
        self.load_build()?;
        self.sinks.follow(&self.definitions.catalog)?;
        self.workers.follow(&self.definitions)
    }

    /// Ends the epoch under way.
    fn publish(&mut self, offsets: Offsets) -> Result<()> {
        let tables = self.tables.clone().expect("commits are followed first");
        self.sinks.trim(&mut self.transaction)?;
        (self.sinks).seal(
            &mut self.transaction,
            &self.definitions.catalog,
            &tables.snapshot,
        )?;
        self.writes.push(self.transaction.hand_off()?);
        self.spilling = None;
        self.stored_covered = self.covered;
        self.shared.set_busy(false);
        self.committer.publish(Epoch {
            writes: std::mem::take(&mut self.writes),
            offsets,
            definitions: self.definitions.clone(),
            tables,
            news: std::mem::take(&mut self.news),
        })
    }

    /// Moves what the epoch has written so far out of memory.
    fn stage(&mut self) -> Result<()> {
        self.writes.push(self.transaction.hand_off()?);
        self.shared.set_busy(true);
        self.committer.stage(std::mem::take(&mut self.writes))
    }

    /// Undoes a partly staged transaction, in the store and in every cache that has seen it.
    fn abort_spill(&mut self) -> Result<()> {
        if let Some(source) = self.spilling.take() {
            self.sources.insert(source, SourceSlot::new());
            self.committer.discard()?;
            self.committer.settle()?;
            (self.writes, self.news) = Default::default();
            self.shared.set_busy(false);
            self.transaction = self.shared.transaction();
            self.workers.reset()?;
            self.workers.follow(&self.definitions)?;
        }
        Ok(())
    }
}
