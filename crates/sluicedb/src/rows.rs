use std::fmt;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, bounded};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use futures::StreamExt;
use sluicedb_sql::{Planner, Query, Relations};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use crate::{Database, Error, ErrorKind, Result, TextColumn};

/// How far a query may run ahead of its reader.
const BATCHES_AHEAD: usize = 2;

enum Message {
    Schema(SchemaRef),
    Batch(RecordBatch),
    End,
}

/// The result of a query, as Arrow batches. It is computed as it is read, all from one point of the
/// input. Dropping it cancels the query.
pub struct Rows {
    schema: SchemaRef,
    /// None after the end or an error.
    running: Option<Running>,
}

struct Running {
    messages: Receiver<sluicedb_sql::Result<Message>>,
    /// The query waits on this, not on the channel, so that a slow reader holds up no thread.
    room: Arc<Semaphore>,
    task: AbortHandle,
    _database: Database,
}

impl Running {
    fn receive(&self) -> Result<Message> {
        let broken = |_| {
            Error::new(
                ErrorKind::Execution,
                "internal error: the query ended without a result",
            )
        };
        self.messages.recv().map_err(broken)?.map_err(Error::of_sql)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn produce(
    planner: &Planner,
    query: &Query,
    relations: Arc<dyn Relations>,
    room: &Semaphore,
    messages: &Sender<sluicedb_sql::Result<Message>>,
) -> sluicedb_sql::Result<Message> {
    let mut stream = planner.query(query, relations).await?;
    messages
        .send(Ok(Message::Schema(stream.schema())))
        .unwrap_or_default();
    while let (Ok(permit), Some(batch)) = (room.acquire().await, stream.next().await) {
        permit.forget();
        messages
            .send(Ok(Message::Batch(batch?)))
            .unwrap_or_default();
    }
    Ok(Message::End)
}

impl Rows {
    pub(crate) fn start(
        database: &Database,
        query: Query,
        relations: Arc<dyn Relations>,
    ) -> Result<Self> {
        // Room for the schema and the end too, so that sending never blocks.
        let (sender, messages) = bounded(BATCHES_AHEAD + 2);
        let room = Arc::new(Semaphore::new(BATCHES_AHEAD));
        let (planner, own_room) = (database.0.planner.clone(), room.clone());
        let task = database.0.queries.spawn(async move {
            let last = produce(&planner, &query, relations, &own_room, &sender).await;
            sender.send(last).unwrap_or_default();
        });
        let running = Running {
            messages,
            room,
            task,
            _database: database.clone(),
        };
        match running.receive()? {
            Message::Schema(schema) => Ok(Self {
                schema,
                running: Some(running),
            }),
            Message::Batch(_) | Message::End => unreachable!("a query sends its schema first"),
        }
    }

    /// The names and types of the columns.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Reads all remaining rows as text, in the forms of [`TextColumn`]. NULL is `None`.
    pub fn into_text(self) -> Result<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::new();
        for batch in self {
            let batch = batch?;
            let columns: Vec<TextColumn> = batch
                .columns()
                .iter()
                .map(TextColumn::new)
                .collect::<Result<_>>()?;
            let text_of = |column: &TextColumn, row: usize| {
                let mut text = String::new();
                column.write(row, &mut text).then_some(text)
            };
            rows.extend(
                (0..batch.num_rows())
                    .map(|row| columns.iter().map(|column| text_of(column, row)).collect()),
            );
        }
        Ok(rows)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let running = self.running.take()?;
        match running.receive() {
            Ok(Message::Batch(batch)) => {
                running.room.add_permits(1);
                self.running = Some(running);
                Some(Ok(batch))
            }
            Ok(Message::Schema(_) | Message::End) => None,
            Err(error) => Some(Err(error)),
        }
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows")
            .field("schema", &self.schema)
            .finish_non_exhaustive()
    }
}
