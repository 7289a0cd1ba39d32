//! Writes epochs to the store, in order, while the next is computed.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use sluicedb_flow::Pending;
use sluicedb_offsets::{Offset, TransactionManager, TransactionalContext};
use sluicedb_store::Batch;

use crate::shared::{Shared, Thread};
use crate::state::Definitions;
use crate::{Result, State};

/// What one step wrote. Its owners read from these until they are dropped, once the store has them.
pub(crate) type Writes = Vec<Arc<Pending>>;

/// The end of an epoch.
pub(crate) struct Epoch {
    pub(crate) writes: Writes,
    /// Sources by id, each with its new offset, or none if it is dropped.
    pub(crate) offsets: Vec<(u32, Option<Offset>)>,
    pub(crate) definitions: Arc<Definitions>,
}

enum Task {
    Stage(Writes),
    Discard,
    Publish(Epoch),
    Then(Box<dyn FnOnce() + Send>),
}

pub(crate) struct Committer {
    shared: Arc<Shared>,
    tasks: Sender<Task>,
    _thread: Thread,
}

impl Committer {
    pub(crate) fn start(shared: &Arc<Shared>) -> Result<Self> {
        // No task may wait in the channel: if the thread failed, whoever awaits it would never hear.
        let (tasks, queue) = bounded(0);
        let own = shared.clone();
        let thread = shared.spawn("sluice-commit", queue, move |queue| run(&own, queue))?;
        Ok(Self {
            shared: shared.clone(),
            tasks,
            _thread: thread,
        })
    }

    /// Writes part of an epoch, which nobody sees until the rest is published.
    pub(crate) fn stage(&self, writes: Writes) -> Result<()> {
        self.send(Task::Stage(writes))
    }

    /// Forgets what is staged.
    pub(crate) fn discard(&self) -> Result<()> {
        self.send(Task::Discard)
    }

    pub(crate) fn publish(&self, epoch: Epoch) -> Result<()> {
        self.send(Task::Publish(epoch))
    }

    /// Runs `action` once all that was sent before is done, and never if any of it fails.
    pub(crate) fn then(&self, action: impl FnOnce() + Send + 'static) -> Result<()> {
        self.send(Task::Then(Box::new(action)))
    }

    /// Waits until all that was sent is done, and returns what is then published.
    pub(crate) fn settle(&self) -> Result<Arc<State>> {
        let (done, wait) = bounded(1);
        self.then(move || done.send(()).unwrap_or_default())?;
        wait.recv().map_err(|_| self.shared.gone())?;
        Ok(self.shared.state())
    }

    fn send(&self, task: Task) -> Result<()> {
        self.tasks.send(task).map_err(|_| self.shared.gone())
    }
}

fn run(shared: &Shared, queue: &Receiver<Task>) -> Result<()> {
    let manager = TransactionManager::with_default_config(Box::new(shared.state().offsets.clone()));
    for task in queue {
        match task {
            Task::Stage(writes) => shared.store.stage(to_batch(&writes))?,
            Task::Discard => shared.store.discard_staged()?,
            Task::Publish(epoch) => futures::executor::block_on(publish(shared, &manager, epoch))?,
            Task::Then(action) => action(),
        }
    }
    Ok(())
}

fn to_batch(writes: &Writes) -> Batch {
    let mut batch = Batch::new();
    writes
        .iter()
        .for_each(|pending| batch.append(pending.to_batch()));
    batch
}

async fn publish(shared: &Shared, manager: &TransactionManager, epoch: Epoch) -> Result<()> {
    let mut state = State::clone(&shared.state());
    // One batch for all of it: were offsets and state apart, a crash between them would repeat or skip input.
    let transaction = TransactionalContext::with_timeout(manager, Duration::MAX).await?;
    transaction.buffer_writes(to_batch(&epoch.writes)).await?;
    if !Arc::ptr_eq(&epoch.definitions, &state.definitions) {
        transaction
            .buffer_writes(epoch.definitions.catalog.changes_since(state.catalog())?)
            .await?;
    }
    for (source, offset) in epoch.offsets {
        match offset {
            Some(offset) => {
                transaction
                    .buffer_offset(source.to_string(), offset)
                    .await?
            }
            None => transaction.buffer_clear(source.to_string()).await?,
        }
    }
    transaction.commit().await?;
    manager.cleanup(Duration::ZERO).await;

    state.snapshot = shared.store.snapshot()?;
    state.definitions = epoch.definitions;
    *shared.published.lock() = Arc::new(state);
    Ok(())
}
