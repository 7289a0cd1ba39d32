//! A member's work during one round.

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use sluicedb_cluster::{Hello, Link, Purpose, Round};
use sluicedb_flow::{FlowTransaction, Params};
use sluicedb_store::Batch;

use super::Seat;
use crate::cluster::messages::{Edit, End, Order, Save, SentChange};
use crate::committer::{Writes, to_batch};
use crate::definitions::Definitions;
use crate::health::catch_panic;
use crate::workers::{Crew, Site, Wiring};
use crate::{Error, Result, Settings};

pub(super) struct Shift {
    pub(super) id: u64,
    name: String,
    round: Arc<Round>,
    settings: Arc<Settings>,
    params: Params,
    member_end: Sender<Result<()>>,
    /// What each step has written, by its number, until the store has it.
    unsaved: Mutex<VecDeque<(u64, Writes)>>,
}

impl Shift {
    pub(super) fn new(seat: &Seat, id: u64) -> Arc<Self> {
        Arc::new(Self {
            id,
            name: seat.roster.name(seat.roster.process()),
            round: Round::new(&seat.roster, |_| {}),
            settings: seat.settings.clone(),
            params: Params::new(seat.share.store.clone()).cache(seat.cache.clone()),
            member_end: seat.end.clone(),
            unsaved: Mutex::default(),
        })
    }

    /// `why` follows the member's name.
    pub(super) fn end(&self, why: &str) {
        self.round
            .end(sluicedb_cluster::Error(format!("{} {why}", self.name)));
    }

    pub(super) fn serve(self: &Arc<Self>, seat: &Seat, hello: &Hello, link: &Link) {
        // The round has to end before its workers are waited for.
        let mut crew = None;
        self.supervise(&mut || {
            self.round.adopt(hello.purpose, link)?;
            match hello.purpose {
                Purpose::Orders(_) => self.take_orders(seat, &hello.database, link, &mut crew),
                Purpose::Commits(_) => self.take_saves(seat, link),
                _ => Ok(()),
            }
        });
        if let Some((cause, _)) = self.round.cause().zip(crew.as_ref()) {
            tracing::warn!(%cause, "the cluster stands still");
        }
    }

    fn take_orders(
        self: &Arc<Self>,
        seat: &Seat,
        database: &str,
        link: &Link,
        crew: &mut Option<Crew>,
    ) -> Result<()> {
        let (mut definitions, mut steps) = (Arc::<Definitions>::default(), 0);
        loop {
            match (self.round.receive(link)?, crew.as_ref()) {
                (
                    Order::Start {
                        members,
                        workers,
                        owners,
                    },
                    None,
                ) => {
                    for peer in seat.roster.process() + 1..members {
                        self.round.dial(peer, database, Purpose::Pulse(self.id))?;
                        self.round
                            .dial(peer, database, Purpose::Dataflow(self.id))?;
                    }
                    *crew = Some(Crew::start(
                        self.clone(),
                        Wiring::across(&self.round, members, workers, owners)?,
                    )?);
                    tracing::info!(members, workers, "the cluster is whole");
                    self.round.send(link, &())?;
                }
                (Order::Follow(changes), Some(crew)) => {
                    let changes: Vec<_> =
                        changes.into_iter().map(SentChange::into_change).collect();
                    definitions = definitions.changed_by(&changes)?;
                    crew.follow(&definitions)?;
                }
                (Order::Reset, Some(crew)) => crew.reset()?,
                (Order::Step(mut step), Some(crew)) => {
                    let inputs = std::mem::take(&mut step.inputs).into_iter();
                    crew.begin(
                        step.with_inputs(inputs.map(|(id, own)| (id, own.into_input())).collect()),
                    )?;
                    let (writes, outcomes) = crew.finish()?;
                    steps += 1;
                    self.unsaved.lock().push_back((steps, writes));
                    self.round.send(link, &outcomes)?;
                }
                (Order::Retire, None) => {
                    let outcome = seat.share.retire();
                    _ = link.send(&());
                    _ = seat.end.try_send(outcome);
                }
                _ => return Err(Error::Fault("an order came out of turn".into())),
            }
        }
    }

    fn take_saves(&self, seat: &Seat, link: &Link) -> Result<()> {
        loop {
            let Save {
                steps,
                edits,
                end,
                stamps,
            } = self.round.receive(link)?;
            let (mut unsaved, mut writes) = (self.unsaved.lock(), Writes::new());
            let is_discarded = matches!(end, End::Discard);
            while let Some((_, own)) =
                unsaved.pop_front_if(|(step, _)| is_discarded || *step <= steps)
            {
                writes.extend(own);
            }
            drop(unsaved);
            let mut batch: Batch = to_batch(&writes);
            batch.append(Edit::batch_of(edits));
            let outcome = seat.share.save(batch, end, &stamps);
            if let Err(cause) = &outcome {
                // Before the writes are dropped, and workers read a store that lacks them.
                self.end(&format!("has failed: {cause}"));
            }
            seat.end_on_fault(outcome)?;
            self.round.send(link, &())?;
        }
    }
}

impl Site for Shift {
    fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    fn transaction(&self) -> FlowTransaction {
        FlowTransaction::deferred(self.params.clone())
    }

    fn trouble(&self) -> Option<Error> {
        self.round.cause().map(Error::from)
    }

    fn supervise(&self, work: &mut dyn FnMut() -> Result<()>) {
        if let Err(cause) = catch_panic(work) {
            // Another round would only meet it again.
            if self.round.cause().is_none() {
                _ = self.member_end.try_send(Err(cause.clone()));
            }
            self.end(&format!("has failed: {cause}"));
        }
    }
}
