//! Writes epochs to the store, in order, while the next is computed.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use sluicedb_flow::Pending;
use sluicedb_offsets::{Offset, TransactionManager, TransactionalContext};
use sluicedb_store::{Batch, Snapshot};

use crate::bus::News;
use crate::cluster::{Marker, Team};
use crate::definitions::Definitions;
use crate::ledger::Tables;
use crate::shared::{Shared, Thread};
use crate::state::{COMMITS_OFFSET, State};
use crate::{Error, Result};

/// What one step wrote. Its owners read from these until they are dropped, once the store has them.
pub(crate) type Writes = Vec<Arc<Pending>>;

/// Sources by id, each with its new offset, or none if it is dropped.
pub(crate) type Offsets = Vec<(u32, Option<Offset>)>;

/// The end of an epoch.
pub(crate) struct Epoch {
    pub(crate) writes: Writes,
    pub(crate) offsets: Offsets,
    pub(crate) definitions: Arc<Definitions>,
    /// The last commit that it covers.
    pub(crate) tables: Arc<Tables>,
    pub(crate) news: News,
}

enum Task {
    /// With the number of the last step, up to which other members save their own writes.
    Stage(Writes, u64),
    Discard,
    Publish(Epoch, u64),
    Advance(Arc<Tables>),
    Trim(u64),
    Then(Box<dyn FnOnce() + Send>),
}

pub(crate) struct Committer {
    shared: Arc<Shared>,
    team: Option<Arc<Team>>,
    tasks: Sender<Task>,
    _thread: Thread,
}

impl Committer {
    pub(crate) fn start(shared: &Arc<Shared>, team: Option<Arc<Team>>) -> Result<Self> {
        // No task may wait in the channel: if the thread failed, whoever awaits it would never hear.
        let (tasks, queue) = bounded(0);
        let (own, others) = (shared.clone(), team.clone());
        let thread = shared.spawn("sluice-commit", queue, move |queue| {
            run(&own, others.as_deref(), queue)
        })?;
        Ok(Self {
            shared: shared.clone(),
            team,
            tasks,
            _thread: thread,
        })
    }

    /// Writes part of an epoch, which nobody sees until the rest is published.
    pub(crate) fn stage(&self, writes: Writes) -> Result<()> {
        self.send(Task::Stage(writes, self.steps()))
    }

    /// Forgets what is staged.
    pub(crate) fn discard(&self) -> Result<()> {
        self.send(Task::Discard)
    }

    pub(crate) fn publish(&self, epoch: Epoch) -> Result<()> {
        self.send(Task::Publish(epoch, self.steps()))
    }

    /// Has the last epoch cover further commits, which changed nothing in it. Nothing is written.
    pub(crate) fn advance(&self, tables: Arc<Tables>) -> Result<()> {
        self.send(Task::Advance(tables))
    }

    /// Frees the journal up to a commit that an epoch sent before covers.
    pub(crate) fn trim(&self, covered: u64) -> Result<()> {
        self.send(Task::Trim(covered))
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

    /// Waits as [`Self::settle`] does, and returns all that is written, staged or not.
    pub(crate) fn head(&self) -> Result<Snapshot> {
        self.settle()?;
        let local = self.shared.store.head()?;
        match &self.team {
            Some(team) => team.head(local),
            None => Ok(local),
        }
    }

    fn steps(&self) -> u64 {
        self.team.as_ref().map_or(0, |team| team.steps())
    }

    fn send(&self, task: Task) -> Result<()> {
        self.tasks.send(task).map_err(|_| self.shared.gone())
    }
}

fn run(shared: &Shared, team: Option<&Team>, queue: &Receiver<Task>) -> Result<()> {
    let manager = TransactionManager::with_default_config(Box::new(shared.state().offsets.clone()));
    for task in queue {
        match task {
            Task::Stage(writes, steps) => {
                let batch = to_batch(&writes);
                team.iter().try_for_each(|team| team.stage(steps, &batch))?;
                shared.store.stage(batch)?;
            }
            Task::Discard => {
                team.iter().try_for_each(|team| team.discard())?;
                shared.store.discard_staged()?;
            }
            Task::Publish(epoch, steps) => {
                let batch = to_batch(&epoch.writes);
                let marker = team
                    .map(|team| team.commit(steps, &batch))
                    .transpose()?
                    .flatten();
                futures::executor::block_on(publish(shared, &manager, epoch, batch, marker))?;
            }
            Task::Advance(tables) => shared.publish(State {
                covered: tables.version,
                tables: Some(tables),
                ..State::clone(&shared.state())
            }),
            Task::Trim(covered) => shared.ledger.trim(covered)?,
            Task::Then(action) => action(),
        }
    }
    Ok(())
}

pub(crate) fn to_batch(writes: &Writes) -> Batch {
    let mut batch = Batch::new();
    writes
        .iter()
        .for_each(|pending| batch.append(pending.to_batch()));
    batch
}

/// `batch` has the epoch's writes, and `marker` is what other members have stored with theirs.
async fn publish(
    shared: &Shared,
    manager: &TransactionManager,
    epoch: Epoch,
    mut batch: Batch,
    marker: Option<Marker>,
) -> Result<()> {
    if let Some(marker) = &marker {
        batch.append(marker.to_batch()?);
    }
    let older = shared.state();
    // One batch for all of it: were offsets and state apart, a crash between them would repeat or skip input.
    let transaction = TransactionalContext::with_timeout(manager, Duration::MAX).await?;
    transaction.buffer_writes(batch).await?;
    let is_redefined = !Arc::ptr_eq(&epoch.definitions, &older.definitions);
    if is_redefined {
        let (mut batch, catalog) = (Batch::new(), &epoch.definitions.catalog);
        (catalog.changes_since(&older.definitions.catalog)?.iter())
            .for_each(|own| own.write(&mut batch));
        transaction.buffer_writes(batch).await?;
    }
    let covered = epoch.tables.version;
    transaction
        .buffer_offset(COMMITS_OFFSET.to_owned(), Offset::Sequence(covered))
        .await?;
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

    let mut snapshot = shared.store.snapshot()?;
    if let Some(cluster) = &shared.cluster {
        marker.into_iter().for_each(|own| cluster.set_marker(own));
        snapshot = cluster.whole(snapshot);
    }
    let state = State {
        snapshot,
        definitions: epoch.definitions,
        offsets: older.offsets.clone(),
        covered,
        tables: Some(epoch.tables),
    };
    let (mut news, watched) = (epoch.news, shared.bus.watched());
    news.version = state.snapshot.version().get();
    if is_redefined {
        news.note_redefinitions(
            &watched,
            &older.definitions.catalog,
            &state.definitions.catalog,
        );
    }
    for view in watched {
        let failure = state.failure(view)?;
        news.troubles
            .extend(failure.map(|message| (view, Error::FailingRow(message))));
    }
    shared.publish(state);
    shared.bus.publish([news]);
    Ok(())
}
