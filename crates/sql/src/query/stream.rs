use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tokio::runtime::Handle;

use crate::Result;

type Columns = BoxStream<'static, Result<Vec<ArrayRef>>>;

/// The rows of a one-off query. It ends at its first error, and dropping it stops the query.
pub struct QueryStream {
    schema: SchemaRef,
    first: Option<RecordBatch>,
    rest: Option<Columns>,
    runtime: Handle,
}

impl QueryStream {
    /// Waits for the first rows.
    pub(super) async fn start(
        schema: SchemaRef,
        batches: Columns,
        runtime: Handle,
    ) -> Result<Self> {
        let mut stream = Self {
            schema,
            first: None,
            rest: Some(batches),
            runtime,
        };
        stream.first = stream.next().await.transpose()?;
        Ok(stream)
    }

    /// The columns. Names may repeat.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// The columns as a batch of exactly the schema.
pub(crate) fn conform(schema: &SchemaRef, columns: &[ArrayRef]) -> Result<RecordBatch> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let columns = (columns.iter().zip(schema.fields())).map(|(column, field)| {
        match column.data_type() == field.data_type() {
            true => Ok(column.clone()),
            false => cast_with_options(column, field.data_type(), &strict),
        }
    });
    let columns = columns.collect::<Result<_, _>>();
    let batch = columns.and_then(|columns| RecordBatch::try_new(schema.clone(), columns));
    Ok(batch.map_err(DataFusionError::from)?)
}

impl Stream for QueryStream {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if let Some(first) = this.first.take() {
            return Poll::Ready(Some(Ok(first)));
        }
        // Polling starts tasks.
        let _entered = this.runtime.enter();
        while let Some(rest) = &mut this.rest {
            let next = ready!(rest.poll_next_unpin(context));
            match next.map(|columns| conform(&this.schema, &columns?)) {
                Some(Ok(batch)) if batch.num_rows() == 0 => {}
                Some(Ok(batch)) => return Poll::Ready(Some(Ok(batch))),
                Some(Err(error)) => {
                    this.rest = None;
                    return Poll::Ready(Some(Err(error)));
                }
                None => this.rest = None,
            }
        }
        Poll::Ready(None)
    }
}

impl fmt::Debug for QueryStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("QueryStream");
        fields.field("schema", &self.schema).finish_non_exhaustive()
    }
}
