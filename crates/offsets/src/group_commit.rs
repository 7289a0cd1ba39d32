//! Carries commits to the store. All that arrive during one write share the next, and its sync.
//!
//! Whoever does the writing also settles the transactions, so a commit that has been submitted
//! finishes even if its future is dropped.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::transaction::Transactions;
use crate::{OffsetBatch, OffsetError, OffsetResult, OffsetStore, TransactionId};

/// What a manager shares with the thread that writes for it.
pub(crate) struct Shared {
    pub(crate) store: Box<dyn OffsetStore>,
    pub(crate) transactions: Mutex<Transactions>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Request>,
    has_writer: bool,
}

struct Request {
    id: TransactionId,
    batch: OffsetBatch,
    reply: oneshot::Sender<OffsetResult<()>>,
}

impl Shared {
    pub(crate) fn new(store: Box<dyn OffsetStore>) -> Arc<Self> {
        Arc::new(Self {
            store,
            transactions: Mutex::default(),
            queue: Mutex::default(),
        })
    }

    /// Stores the batch of a committing transaction, and settles its state.
    pub(crate) async fn commit(
        self: &Arc<Self>,
        id: TransactionId,
        batch: OffsetBatch,
    ) -> OffsetResult<()> {
        let (reply, outcome) = oneshot::channel();
        let had_writer = {
            let mut queue = self.queue.lock();
            queue.waiting.push(Request { id, batch, reply });
            mem::replace(&mut queue.has_writer, true)
        };
        if !had_writer {
            let mut writer = Writer(Some(Arc::clone(self)));
            match Handle::try_current() {
                Ok(runtime) => drop(runtime.spawn_blocking(move || while writer.write_group() {})),
                // Writing here saves two thread switches. The caller serves its own group only.
                Err(_) => _ = writer.write_group(),
            }
        }
        outcome.await.unwrap_or_else(|_| Err(panicked()))
    }

    /// Writes all that is waiting, and settles those transactions.
    fn write_group(&self) -> Vec<(Request, OffsetResult<()>)> {
        let group = mem::take(&mut self.queue.lock().waiting);
        let mut merged = OffsetBatch::new();
        for request in &group {
            merged.append(request.batch.clone());
        }
        let outcome = self.write(merged);
        // A refusal may be the fault of one transaction, which must not fail the others.
        let one_by_one =
            group.len() > 1 && !matches!(outcome, Ok(()) | Err(OffsetError::OutcomeUnknown(_)));
        let settle = |request: Request| {
            let outcome = match one_by_one {
                true => self.write(request.batch.clone()),
                false => outcome.clone(),
            };
            if let Some(transaction) = self.transactions.lock().get_mut(&request.id) {
                transaction.finish_commit(&outcome);
            }
            (request, outcome)
        };
        group.into_iter().map(settle).collect()
    }

    fn write(&self, batch: OffsetBatch) -> OffsetResult<()> {
        // A store that takes writes may have some staged, which even an empty commit publishes.
        if batch.is_empty() && !self.store.accepts_writes() {
            return Ok(());
        }
        catch_unwind(AssertUnwindSafe(|| self.store.commit_batch(batch)))
            .unwrap_or_else(|_| Err(panicked()))
    }
}

fn panicked() -> OffsetError {
    OffsetError::OutcomeUnknown("the offset store panicked during a commit".to_owned())
}

/// The duty to empty the queue, which one holder has at a time. `None` once it is done.
struct Writer(Option<Arc<Shared>>);

impl Writer {
    /// Writes all that is waiting, and returns whether more has arrived.
    fn write_group(&mut self) -> bool {
        let Some(shared) = &self.0 else {
            return false;
        };
        let settled = shared.write_group();
        let more = {
            let mut queue = shared.queue.lock();
            queue.has_writer = !queue.waiting.is_empty();
            queue.has_writer
        };
        // Let go before replying: whoever drops the manager after its last commit closes the store.
        if !more {
            self.0 = None;
        }
        for (request, outcome) in settled {
            // The caller may have stopped waiting.
            _ = request.reply.send(outcome);
        }
        more
    }
}

impl Drop for Writer {
    /// Passes the duty on when a caller has served its own group, or its runtime has shut down.
    fn drop(&mut self) {
        let Some(shared) = self.0.take() else {
            return;
        };
        let drain = |shared| {
            let mut writer = Writer(Some(shared));
            while writer.write_group() {}
        };
        let for_thread = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("offset-commit".to_owned());
        if thread.spawn(move || drain(for_thread)).is_err() {
            drain(shared);
        }
    }
}
