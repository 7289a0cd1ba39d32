//! Runs the calls of one connection in order, also when their callers have stopped waiting.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures::channel::oneshot;
use parking_lot::Mutex;

use crate::lease::Lease;
use crate::session::Session;
use crate::{Error, Result, threads};

type Job = Box<dyn FnOnce(&Lease<Session>) + Send>;

/// Dropping it ends the session, after the calls that are under way.
pub(super) struct Mailbox(Arc<Queue>);

struct Queue {
    session: Lease<Session>,
    /// None while no thread works on them.
    jobs: Mutex<Option<VecDeque<Job>>>,
}

impl Mailbox {
    pub(super) fn new(session: Lease<Session>) -> Self {
        let jobs = Mutex::default();
        Self(Arc::new(Queue { session, jobs }))
    }

    /// Runs `work` whole, or not at all if the caller leaves before its turn.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = oneshot::channel();
        self.push(Box::new(move |session| {
            if !sender.is_canceled() {
                drop(sender.send(session.with(work)));
            }
        }));
        answer.await.map_err(|_| Error::panicked())?
    }

    /// Runs `work` before any later call, unless the database closes.
    pub(super) fn post(&self, work: impl FnOnce(&mut Session) + Send + 'static) {
        self.push(Box::new(|session| {
            drop(session.with(|session| {
                work(session);
                Ok(())
            }));
        }));
    }

    fn push(&self, job: Job) {
        let mut jobs = self.0.jobs.lock();
        let is_idle = jobs.is_none();
        jobs.get_or_insert_default().push_back(job);
        drop(jobs);
        if is_idle {
            let queue = self.0.clone();
            threads::spawn(move || queue.work());
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.push(Box::new(Lease::end));
    }
}

impl Queue {
    fn work(&self) {
        while let Some(job) = self.next() {
            // The caller learns of a panic from its channel, and later jobs must still run.
            drop(catch_unwind(AssertUnwindSafe(|| job(&self.session))));
        }
    }

    fn next(&self) -> Option<Job> {
        let mut jobs = self.jobs.lock();
        let next = jobs.as_mut()?.pop_front();
        jobs.take_if(|_| next.is_none());
        next
    }
}
