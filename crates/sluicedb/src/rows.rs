use std::collections::VecDeque;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::channel::mpsc;
use futures::{FutureExt, SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use sluicedb_runtime::Cancellation;
use sluicedb_sql::Inputs;
use tokio::task::AbortHandle;

use crate::backend::Backend;
use crate::deserialize::Collector;
use crate::session::Failure;
use crate::statement::Plan;
use crate::{Database, Done, Error, Result, TextColumn, threads, zoned};

/// How far a query may run ahead of its reader, apart from the batch that it is sending.
const BATCHES_AHEAD: usize = 1;

/// The result of a query, as Arrow batches. It is computed as it is read, all from one point of the
/// input. Dropping it cancels the query.
pub struct Rows {
    batches: Batches,
    /// Held until the query has ended.
    database: Option<Database>,
}

/// How often the reader of a query that can be cancelled looks whether it has been.
const CANCEL_CHECK: Duration = Duration::from_millis(50);

impl Rows {
    /// Waits for the first rows, so that most errors come before there is a result.
    pub(crate) fn start(mut batches: Batches, database: &Database) -> Result<Self> {
        batches.wait_ready()?;
        let database = batches.running.is_some().then(|| database.clone());
        Ok(Self { batches, database })
    }

    /// The names and types of the columns.
    pub fn schema(&self) -> SchemaRef {
        self.batches.schema.clone()
    }

    /// The report of the write that returned these rows. A query has none.
    pub fn done(&self) -> Option<&Done> {
        self.batches.done.as_ref()
    }

    /// Reads all remaining rows as Rust values, by the rules of [`from_batch`](crate::from_batch).
    pub fn deserialize<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        Ok(self.gather(Collector::all())?.into_rows())
    }

    /// Reads all remaining rows as text, in the forms of [`TextColumn`]. NULL is `None`.
    pub fn into_text(self) -> Result<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::new();
        for batch in self {
            rows.extend(TextColumn::rows(&batch?)?);
        }
        Ok(rows)
    }

    pub(crate) fn gather<T: DeserializeOwned>(
        self,
        mut rows: Collector<T>,
    ) -> Result<Collector<T>> {
        for batch in self {
            rows.push(&batch?)?;
        }
        Ok(rows)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.batches.next();
        self.database.take_if(|_| self.batches.running.is_none());
        next
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows")
            .field("schema", &self.batches.schema)
            .finish_non_exhaustive()
    }
}

/// A result, for blocking and async readers alike.
pub(crate) struct Batches {
    pub(crate) schema: SchemaRef,
    pub(crate) done: Option<Done>,
    ready: VecDeque<RecordBatch>,
    /// None after the end or an error.
    running: Option<Running>,
}

struct Running {
    /// `None` marks the end.
    batches: mpsc::Receiver<Result<Option<RecordBatch>>>,
    task: AbortHandle,
    /// That of the transaction block in which the query began.
    failure: Option<Failure>,
    cancellation: Option<Cancellation>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Batches {
    pub(crate) fn complete(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        let mut ready = VecDeque::from(batches);
        ready.retain(|batch| batch.num_rows() > 0);
        Self {
            schema,
            done: None,
            ready,
            running: None,
        }
    }

    /// All that a plan has given.
    pub(crate) fn of(plan: &Plan, batches: Vec<RecordBatch>) -> Option<Self> {
        let zone = plan.planner.time_zone();
        let batches = batches.into_iter().map(|batch| zoned::batch(batch, zone));
        Some(Self::complete(plan.schema()?, batches.collect()))
    }

    /// One column of text.
    pub(crate) fn of_lines<'a>(name: &str, lines: impl Iterator<Item = &'a str>) -> Self {
        let schema = Arc::new(Schema::new(vec![Field::new(name, DataType::Utf8, true)]));
        let lines = Arc::new(StringArray::from_iter_values(lines.collect::<Vec<_>>()));
        let batch =
            RecordBatch::try_new(schema.clone(), vec![lines]).expect("it is one column of text");
        Self::complete(schema, vec![batch])
    }

    /// Starts a query on the query threads. A slow reader holds up none of them.
    pub(crate) fn spawn(
        backend: &Arc<Backend>,
        plan: Arc<Plan>,
        inputs: Inputs,
        failure: Option<Failure>,
    ) -> Self {
        let (mut sender, batches) = mpsc::channel(BATCHES_AHEAD);
        let schema = plan.schema().expect("a query has columns");
        let owned = backend.clone();
        let task = backend.queries.spawn(async move {
            // The backend must outlive what the query reads.
            let (_backend, zone) = (owned, plan.planner.time_zone());
            let query = async {
                let mut stream = plan.planner.query(&plan.prepared, inputs).await?;
                while let Some(batch) = stream.next().await.transpose()?
                    && sender
                        .send(Ok(Some(zoned::batch(batch, zone))))
                        .await
                        .is_ok()
                {}
                Ok(None)
            };
            let end = match AssertUnwindSafe(query).catch_unwind().await {
                Ok(end) => end.map_err(Error::of_sql),
                Err(_) => Err(Error::panicked()),
            };
            sender.send(end).await.unwrap_or_default();
        });
        Self::running(schema, batches, task.abort_handle(), failure)
    }

    /// What a blocking call passes on, at the reader's pace. Passing on fails once nobody reads.
    pub(crate) fn produce(
        backend: &Backend,
        schema: SchemaRef,
        work: impl FnOnce(&dyn Fn(RecordBatch) -> Result<()>) -> Result<()> + Send + 'static,
    ) -> Self {
        let (mut sender, batches) = mpsc::channel(BATCHES_AHEAD);
        let (made, mut taken) = tokio::sync::mpsc::channel(1);
        let end = threads::spawn(move || {
            work(&|batch| made.blocking_send(batch).map_err(|_| Error::closed()))
        });
        // Closing ends this task, and so the work, even if the reader has stalled.
        let task = backend.queries.spawn(async move {
            while let Some(batch) = taken.recv().await {
                sender.send(Ok(Some(batch))).await.unwrap_or_default();
            }
            let end = end.await.unwrap_or_else(|_| Err(Error::panicked()));
            sender.send(end.map(|()| None)).await.unwrap_or_default();
        });
        Self::running(schema, batches, task.abort_handle(), None)
    }

    fn running(
        schema: SchemaRef,
        batches: mpsc::Receiver<Result<Option<RecordBatch>>>,
        task: AbortHandle,
        failure: Option<Failure>,
    ) -> Self {
        Self {
            running: Some(Running {
                batches,
                task,
                failure,
                cancellation: Cancellation::current(),
            }),
            ..Self::complete(schema, Vec::new())
        }
    }

    /// Waits until there is a batch to take, or the query has ended.
    pub(crate) fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Some(running) = self.running.as_mut().filter(|_| self.ready.is_empty()) else {
            return Poll::Ready(Ok(()));
        };
        // Only closing ends the task without a last word.
        let next = ready!(running.batches.poll_next_unpin(context));
        match next.unwrap_or_else(|| Err(Error::closed())) {
            Ok(Some(batch)) => self.ready.push_back(batch),
            Ok(None) => self.running = None,
            Err(error) => {
                running.failure.iter().for_each(Failure::set);
                self.running = None;
                return Poll::Ready(Err(error));
            }
        }
        Poll::Ready(Ok(()))
    }

    /// As [`Self::poll_ready`], for a thread that may block.
    fn wait_ready(&mut self) -> Result<()> {
        while let Some(running) = &self.running
            && let Some(cancellation) = &running.cancellation
        {
            if let Err(cause) = cancellation.check() {
                running.failure.iter().for_each(Failure::set);
                self.running = None;
                return Err(Error::of_engine(cause));
            }
            let next_look = Instant::now().checked_add(CANCEL_CHECK);
            if let Some(ready) = threads::wait_until(next_look, |context| self.poll_ready(context))
            {
                return ready;
            }
        }
        threads::wait(|context| self.poll_ready(context))
    }

    /// Blocks.
    pub(crate) fn next(&mut self) -> Option<Result<RecordBatch>> {
        (self.wait_ready().map(|()| self.ready.pop_front())).transpose()
    }

    pub(crate) fn poll_next(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<RecordBatch>>> {
        self.poll_ready(context)
            .map(|ready| ready.map(|()| self.ready.pop_front()).transpose())
    }
}
