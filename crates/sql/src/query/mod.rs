//! One-off queries, which DataFusion runs.

mod padding;
mod series;
mod subqueries;
mod totals;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::{Stream, StreamExt};
use sluicedb_rows::ColumnType;

pub(crate) use self::padding::ForgetBeforePadding;
pub(crate) use self::series::GenerateSeries;
use crate::bind::Purpose;
use crate::limits::{deep_stack, no_thread};
use crate::logical::{self, Logical};
use crate::{Error, Query, Relations, Result};

/// The rows of a one-off query. It ends at its first error, and dropping it stops the query.
pub struct QueryStream {
    schema: SchemaRef,
    first: Option<RecordBatch>,
    rest: Option<SendableRecordBatchStream>,
}

impl QueryStream {
    /// The columns. Names may repeat.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch, DataFusionError> {
        let strict = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        let columns = (batch.columns().iter().zip(self.schema.fields()))
            .map(|(column, field)| cast_with_options(column, field.data_type(), &strict))
            .collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }
}

impl Stream for QueryStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(first) = self.first.take() {
            return Poll::Ready(Some(Ok(first)));
        }
        while let Some(rest) = &mut self.rest {
            let next = ready!(rest.poll_next_unpin(context));
            match next.map(|batch| self.conform(&batch?)) {
                Some(Ok(batch)) if batch.num_rows() == 0 => {}
                Some(Ok(batch)) => return Poll::Ready(Some(Ok(batch))),
                Some(Err(error)) => {
                    self.rest = None;
                    return Poll::Ready(Some(Err(error.into())));
                }
                None => self.rest = None,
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Joins {
    /// Fast, but one side must fit in memory.
    Hash,
    SortMerge,
}

pub(crate) async fn run(
    session: &Arc<SessionState>,
    query: &Query,
    relations: Arc<dyn Relations>,
) -> Result<QueryStream> {
    // Sizes are unknown, so running out of memory is how a join proves to be large.
    match start(session, query, relations.clone(), Joins::Hash).await {
        Err(Error::OutOfMemory) => start(session, query, relations, Joins::SortMerge).await,
        started => started,
    }
}

async fn start(
    session: &Arc<SessionState>,
    query: &Query,
    relations: Arc<dyn Relations>,
    joins: Joins,
) -> Result<QueryStream> {
    let (sender, planned) = oneshot::channel();
    let (session, query) = (session.clone(), query.clone());
    deep_stack()
        .spawn(move || drop(sender.send(plan(&session, &query, relations, joins))))
        .map_err(no_thread)?;
    let physical = planned.await.map_err(|_| {
        Error::Execution("internal error: planning the query panicked".to_owned())
    })??;
    let mut stream = QueryStream {
        schema: physical.schema,
        first: None,
        rest: Some(execute_stream(physical.plan, physical.context)?),
    };
    stream.first = stream.next().await.transpose()?;
    Ok(stream)
}

struct Physical {
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    schema: SchemaRef,
}

fn plan(
    base: &SessionState,
    query: &Query,
    relations: Arc<dyn Relations>,
    joins: Joins,
) -> Result<Physical> {
    let Logical {
        mut session,
        plan,
        column_names,
    } = logical::plan(base, query, relations, Purpose::OneOff)?;
    subqueries::check_before_optimizing(&plan)?;
    let plan = subqueries::without_correlated_aliases(plan)?;
    let plan = totals::fence_grand_totals(plan)?;
    if joins == Joins::SortMerge {
        let options = session.config_mut().options_mut();
        options.optimizer.prefer_hash_join = false;
        // DataFusion sorts and merges only where it has several partitions.
        options.execution.target_partitions = options.execution.target_partitions.max(2);
    }
    let plan = session.optimize(&plan)?;
    subqueries::check_after_optimizing(&plan)?;
    let plan = block_on(
        session
            .query_planner()
            .create_physical_plan(&plan, &session),
    )?;

    let field = |(name, field): (String, &Arc<Field>)| {
        let canonical = ColumnType::from_arrow(field.data_type()).map(ColumnType::to_arrow);
        let data_type = canonical.unwrap_or_else(|| field.data_type().clone());
        Field::new(name, data_type, true).with_metadata(field.metadata().clone())
    };
    let planned = plan.schema();
    let fields: Vec<_> = column_names
        .into_iter()
        .zip(planned.fields())
        .map(field)
        .collect();
    Ok(Physical {
        plan,
        context: session.task_ctx(),
        schema: Arc::new(Schema::new(fields)),
    })
}
