use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use futures::{Stream, TryStreamExt};
use serde::de::DeserializeOwned;

use crate::database::AsyncHandle;
use crate::deserialize::Collector;
use crate::rows::Batches;
use crate::{Done, Result, TextColumn};

/// [`Rows`](crate::Rows) for async code: a stream of Arrow batches. Dropping it cancels the query.
pub struct RowStream {
    batches: Batches,
    _handle: AsyncHandle,
}

impl RowStream {
    /// Waits for the first rows, so that most errors come before there is a result.
    pub(super) async fn start(mut batches: Batches, handle: &AsyncHandle) -> Result<Self> {
        poll_fn(|context| batches.poll_ready(context)).await?;
        Ok(Self {
            batches,
            _handle: handle.clone(),
        })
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
    pub async fn deserialize<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        Ok(self.gather(Collector::all()).await?.into_rows())
    }

    /// Reads all remaining rows as text, in the forms of [`TextColumn`]. NULL is `None`.
    pub async fn into_text(mut self) -> Result<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::new();
        while let Some(batch) = self.try_next().await? {
            rows.extend(TextColumn::rows(&batch)?);
        }
        Ok(rows)
    }

    pub(super) async fn gather<T: DeserializeOwned>(
        mut self,
        mut rows: Collector<T>,
    ) -> Result<Collector<T>> {
        while let Some(batch) = self.try_next().await? {
            rows.push(&batch)?;
        }
        Ok(rows)
    }
}

impl Stream for RowStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next(context)
    }
}

impl fmt::Debug for RowStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowStream")
            .field("schema", &self.batches.schema)
            .finish_non_exhaustive()
    }
}
