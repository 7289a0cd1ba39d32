//! Starts sources, starts them again after a failure, and tells when they have caught up.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use sluicedb_connector as connector;

use super::Coordinator;
use crate::connecting::{FIRST_PAUSE, LONGEST_PAUSE, next_pause};
use crate::source::{Report, RunningSource, Ticket};
use crate::{Error, Result};

pub(super) struct SourceSlot {
    running: Option<RunningSource>,
    /// When it is due to start, if it is not running.
    start_at: Instant,
    pause: Duration,
    /// The last request to catch up that it has dealt with, and how that ended.
    answered: Option<(Ticket, Result<()>)>,
}

impl SourceSlot {
    pub(super) fn new() -> Self {
        Self {
            running: None,
            start_at: Instant::now(),
            pause: FIRST_PAUSE,
            answered: None,
        }
    }

    /// For a source whose statement is about to ask it to catch up, and must hear its first failure.
    pub(super) fn on_request() -> Self {
        Self {
            start_at: Instant::now() + LONGEST_PAUSE,
            ..Self::new()
        }
    }

    pub(super) fn reports(&self) -> Option<&Receiver<Report>> {
        self.running.as_ref().map(|running| &running.reports)
    }

    fn answer_to(&self, ticket: Ticket) -> Option<&Result<()>> {
        self.answered
            .as_ref()
            .filter(|(answered, _)| *answered >= ticket)
            .map(|(_, answer)| answer)
    }
}

/// A request to catch up that is waiting for its sources.
pub(super) struct Flush {
    ticket: Ticket,
    sources: Vec<u32>,
    checks_views: bool,
    reply: Sender<Result<()>>,
}

impl Coordinator {
    /// Replies once all that one source, or every source, holds now is durably in every view.
    pub(crate) fn flush(&mut self, only: Option<u32>, reply: Sender<Result<()>>) -> Result<()> {
        self.catch_up_with_commits()?;
        self.last_ticket += 1;
        let mut sources = Vec::new();
        for (&id, slot) in self
            .sources
            .iter()
            .filter(|(id, _)| only.is_none_or(|only| only == **id))
        {
            sources.push(id);
            slot.running
                .iter()
                .for_each(|running| running.request(self.last_ticket));
        }
        self.flushes.push(Flush {
            ticket: self.last_ticket,
            sources,
            checks_views: only.is_none(),
            reply,
        });
        Ok(())
    }

    pub(super) fn answer_flushes(&mut self) -> Result<()> {
        for flush in std::mem::take(&mut self.flushes) {
            let slots = flush.sources.iter().filter_map(|id| self.sources.get(id));
            let Some(answers) = slots
                .map(|slot| slot.answer_to(flush.ticket))
                .collect::<Option<Vec<_>>>()
            else {
                self.flushes.push(flush);
                continue;
            };
            let mut answer = answers.into_iter().try_for_each(Result::clone);
            if flush.checks_views && answer.is_ok() {
                let stopped = self
                    .definitions
                    .catalog
                    .views
                    .values()
                    // An index that has stopped only makes lookups slower.
                    .filter(|view| view.index_of.is_none())
                    .find_map(|view| view.stopped.clone());
                answer = stopped.map_or(Ok(()), |message| Err(Error::Stopped(message)));
            }
            self.committer
                .then(move || flush.reply.send(answer).unwrap_or_default())?;
        }
        Ok(())
    }

    /// Returns when the next of those that still wait is due.
    pub(super) fn start_due_sources(&mut self) -> Result<Option<Instant>> {
        let mut next_due: Option<Instant> = None;
        for (id, slot) in self
            .sources
            .iter_mut()
            .filter(|(_, slot)| slot.running.is_none())
        {
            let is_awaited = self
                .flushes
                .iter()
                .any(|flush| flush.sources.contains(id) && slot.answer_to(flush.ticket).is_none());
            if is_awaited || slot.start_at <= Instant::now() {
                self.committer.settle()?;
                slot.running = Some(RunningSource::start(
                    &self.shared,
                    &self.definitions.catalog.sources[id],
                    self.last_ticket,
                )?);
            } else {
                next_due = Some(next_due.map_or(slot.start_at, |due| due.min(slot.start_at)));
            }
        }
        Ok(next_due)
    }

    /// The source has got further, so whatever stopped it has passed, unless it is only copying the same
    /// rows again.
    pub(super) fn source_advanced(&mut self, source: u32) {
        let is_copying =
            (self.shared.statuses.lock().get(&source)).is_some_and(|own| own.copying.is_some());
        if !is_copying {
            self.forget_failure(source);
        }
    }

    fn forget_failure(&mut self, source: u32) {
        if let Some(slot) = self.sources.get_mut(&source) {
            slot.pause = FIRST_PAUSE;
            self.shared.statuses.lock().entry(source).or_default().error = None;
        }
    }

    pub(super) fn source_reached(&mut self, source: u32, ticket: Ticket) {
        self.forget_failure(source);
        self.sources
            .entry(source)
            .and_modify(|slot| slot.answered = Some((ticket, Ok(()))));
    }

    pub(super) fn source_failed(
        &mut self,
        source: u32,
        ticket: Ticket,
        cause: connector::Error,
    ) -> Result<()> {
        let pause = self
            .sources
            .get(&source)
            .map_or(FIRST_PAUSE, |slot| slot.pause);
        let had_caught_up = (self.sources.get(&source))
            .is_some_and(|slot| matches!(slot.answered, Some((_, Ok(())))));
        self.abort_spill()?;
        self.shared
            .statuses
            .lock()
            .entry(source)
            .or_default()
            .copying = None;
        if had_caught_up && matches!(cause, connector::Error::Interrupted(_)) {
            // Its connection may have broken long ago, and the other side be back.
            self.sources.insert(source, SourceSlot::new());
            return Ok(());
        }
        let name = &self.definitions.catalog.sources[&source].name;
        let error = match cause {
            connector::Error::Options(_) => Error::Refused(format!("source \"{name}\": {cause}")),
            _ => Error::Stopped(format!("source \"{name}\" has stopped: {cause}")),
        };
        self.shared.statuses.lock().entry(source).or_default().error = Some(error.to_string());
        let slot = SourceSlot {
            running: None,
            start_at: Instant::now() + pause,
            pause: next_pause(pause, &cause),
            answered: Some((ticket, Err(error))),
        };
        self.sources.insert(source, slot);
        Ok(())
    }
}
