//! One-off queries, and those that writes are made of.

mod blocking;
mod direct;
mod general;
mod join_keys;
mod large_joins;
mod memory;
mod null_keys;
mod padding;
mod plain;
mod raise;
mod recursive;
mod stream;
mod subqueries;
mod totals;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use sluicedb_rows::{ChangeBatch, ColumnType};

use self::blocking::BlockingRows;
pub(crate) use self::direct::Direct;
use self::direct::DirectRows;
use self::general::General;
pub(crate) use self::memory::QueryMemory;
pub(crate) use self::padding::ForgetBeforePadding;
pub use self::stream::QueryStream;
pub(crate) use self::stream::conform;
use crate::inputs::{Context, argument_types};
use crate::table::on_blocking_threads;
use crate::{Inputs, Result, logical};

/// A query, planned as far as it can be without its arguments.
pub(crate) struct Selection {
    pub(crate) schema: SchemaRef,
    /// The type of each column; none for a plain NULL, whose values come as text.
    pub(crate) types: Vec<Option<ColumnType>>,
    direct: Option<Arc<Direct>>,
    general: General,
}

impl Selection {
    /// Columns beyond `names` have none. It needs a deep stack.
    pub(crate) fn new(
        session: &SessionState,
        plan: LogicalPlan,
        names: &[String],
        parameters: &[ColumnType],
    ) -> Result<Self> {
        let plan = logical::with_types(session, plan)?;

        let (mut fields, mut types) = (Vec::new(), Vec::new());
        for (place, field) in plan.schema().fields().iter().enumerate() {
            let (name, planned) = (names.get(place).map_or("", |name| name), field.data_type());
            let own = ColumnType::from_arrow(planned);
            let data_type = own.map_or_else(|| planned.clone(), ColumnType::to_arrow);
            fields.push(Field::new(name, data_type, true));
            types.push(own.filter(|_| !planned.is_null()));
        }
        Ok(Self {
            schema: Arc::new(Schema::new(fields)),
            types,
            direct: Direct::of(&plan, &argument_types(parameters)).map(Arc::new),
            general: General {
                plan: Arc::new(plan),
                ties_as_in_views: false,
            },
        })
    }

    /// Among rows that tie under a limit or in a window, it then picks those that a view does.
    pub(crate) fn with_ties_as_in_views(mut self) -> Self {
        (self.direct, self.general.ties_as_in_views) = (None, true);
        self
    }

    /// None if it takes DataFusion to run.
    pub(crate) fn direct(&self) -> Option<&Arc<Direct>> {
        self.direct.as_ref()
    }

    pub(crate) async fn stream(
        &self,
        session: &Arc<SessionState>,
        context: Context,
    ) -> Result<QueryStream> {
        let schema = self.schema.clone();
        match &self.direct {
            None => general::run(session.clone(), self.general.clone(), schema, context).await,
            Some(direct) => {
                let (direct, runtime) = (direct.clone(), context.runtime.clone());
                let batches = on_blocking_threads(move || direct.rows(&context));
                let columns = batches.map_ok(|batch| batch.columns().to_vec());
                QueryStream::start(schema, Box::pin(columns), runtime).await
            }
        }
    }

    /// Blocks, and so does the iterator. No batch is empty.
    pub(crate) fn rows(&self, session: &Arc<SessionState>, context: &Context) -> Result<Rows> {
        Ok(match &self.direct {
            Some(direct) => Rows::Direct(direct.rows(context)?),
            None => Rows::General(BlockingRows::start(context, |context| {
                general::run(
                    session.clone(),
                    self.general.clone(),
                    self.schema.clone(),
                    context,
                )
            })?),
        })
    }

    /// The answer, if the query asks for whole keys. It blocks.
    pub(crate) fn look_up(
        &self,
        inputs: &Inputs,
        parameters: &[ColumnType],
    ) -> Result<Option<Vec<RecordBatch>>> {
        let Some(direct) = self.direct() else {
            return Ok(None);
        };
        let context = Context {
            relations: Some(inputs.relations.clone()),
            arguments: inputs.arguments(parameters)?,
            runtime: inputs.runtime.clone(),
            given: Vec::new(),
        };
        let keys = direct.spans(&context.arguments);
        let Some(keys) = keys.filter(|keys| keys.are_whole_keys) else {
            return Ok(None);
        };
        let rows = Rows::Direct(direct.rows_in(Some(&keys.spans), &context)?);
        let named = rows.map(|batch| conform(&self.schema, batch?.columns()));
        named.collect::<Result<_>>().map(Some)
    }
}

/// The rows of a [`Selection`], for a thread that may block.
pub(crate) enum Rows {
    Direct(DirectRows),
    General(BlockingRows),
}

impl Iterator for Rows {
    type Item = Result<ChangeBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Direct(rows) => {
                rows.find(|batch| !batch.as_ref().is_ok_and(ChangeBatch::is_empty))
            }
            Self::General(rows) => rows.next(),
        }
    }
}
