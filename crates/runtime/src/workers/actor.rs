//! One worker's instance of a fragment.

use std::cell::RefCell;
use std::collections::BTreeMap;

use std::rc::Rc;

use sluicedb_flow::FlowTransaction;
use sluicedb_operators::{Output, Pipeline};
use sluicedb_rows::{ChangeBatch, Failures};

use super::exchange::{Parcel, Route};
use crate::input::{Input, Projection};
use crate::{Error, Result};

/// What all of a worker's operators share.
pub(super) struct WorkerState {
    pub(super) transaction: FlowTransaction,
    /// timely's operators can't return an error, so they leave it here.
    pub(super) error: Option<Error>,
}

/// What a view has produced on this worker in the current step.
#[derive(Default)]
pub(super) struct Results {
    /// Kept only if another view or a subscriber reads this one.
    pub(super) changes: Option<Vec<ChangeBatch>>,
    pub(super) failures: Failures,
    /// The operators whose output a replacement needs, among other ids.
    pub(super) watched: Vec<u32>,
    pub(super) observed: Vec<(u32, ChangeBatch)>,
}

/// Hands parcels to timely.
type Post<'a> = &'a mut dyn FnMut(&mut Vec<Parcel>);

pub(super) struct Actor {
    pub(super) pipeline: Pipeline,
    /// By the pipeline's number for the scan.
    pub(super) readers: BTreeMap<usize, Projection>,
    /// An actor without vnodes has no state, and must not emit what a singleton emits unprompted.
    pub(super) owns_vnodes: bool,
    pub(super) route: Option<Route>,
    pub(super) state: Rc<RefCell<WorkerState>>,
    pub(super) results: Rc<RefCell<Results>>,
}

impl Actor {
    pub(super) fn scan(&mut self, input: usize, feed: &Input, send: Post<'_>) {
        let batch = self.readers[&input].read(feed, &mut self.results.borrow_mut().failures);
        self.run(send, |pipeline, _, output| {
            Ok(pipeline.push(input, batch?, output)?)
        });
    }

    pub(super) fn receive(&mut self, input: usize, parcel: Parcel, send: Post<'_>) {
        self.run(send, |pipeline, _, output| {
            Ok(pipeline.push(input, parcel.batch, output)?)
        });
    }

    pub(super) fn finish(&mut self, send: Post<'_>) {
        if self.owns_vnodes {
            self.run(send, |pipeline, transaction, output| {
                Ok(pipeline.finish(transaction, output)?)
            });
        }
    }

    fn run(
        &mut self,
        send: Post<'_>,
        work: impl FnOnce(&mut Pipeline, &mut FlowTransaction, &mut dyn Output) -> Result<()>,
    ) {
        let WorkerState { transaction, error } = &mut *self.state.borrow_mut();
        if error.is_none() {
            let mut output = ActorOutput {
                route: self.route.as_mut(),
                results: &mut self.results.borrow_mut(),
                send,
            };
            *error = work(&mut self.pipeline, transaction, &mut output).err();
        }
    }
}

struct ActorOutput<'a> {
    route: Option<&'a mut Route>,
    results: &'a mut Results,
    send: Post<'a>,
}

impl Output for ActorOutput<'_> {
    fn emit(&mut self, batch: ChangeBatch) -> sluicedb_operators::Result<()> {
        if let Some(route) = &mut self.route {
            let mut parcels = Vec::new();
            route.split(batch, &mut parcels);
            (self.send)(&mut parcels);
        } else if let Some(changes) = &mut self.results.changes {
            changes.push(batch);
        }
        Ok(())
    }

    fn failures(&mut self) -> &mut Failures {
        &mut self.results.failures
    }

    fn observe(&mut self, operator: u32, batch: &ChangeBatch) {
        if self.results.watched.contains(&operator) {
            self.results.observed.push((operator, batch.clone()));
        }
    }
}
