//! Queries that DataFusion optimizes and runs.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::StreamExt;
use futures::channel::oneshot;
use futures::executor::block_on;
use sluicedb_expr::with_arguments;

use super::{QueryStream, join_keys, large_joins, null_keys, plain, recursive, subqueries, totals};
use crate::inputs::Context;
use crate::limits::{deep_stack, no_thread};
use crate::{Error, Result, logical};

#[derive(Clone)]
pub(super) struct General {
    pub(super) plan: Arc<LogicalPlan>,
    pub(super) ties_as_in_views: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Joins {
    /// Fast, but the first side must fit in memory.
    Hash,
    /// The second must.
    Swapped,
    SortMerge,
}

pub(super) async fn run(
    session: Arc<SessionState>,
    plan: General,
    schema: SchemaRef,
    context: Context,
) -> Result<QueryStream> {
    let context = Arc::new(context);
    // Sizes are unknown, so running out of memory is how a join proves to be large.
    for joins in [Joins::Hash, Joins::Swapped, Joins::SortMerge] {
        match start(&session, &plan, &schema, &context, joins).await {
            Err(Error::OutOfMemory) => {}
            started => return started,
        }
    }
    Err(Error::OutOfMemory)
}

async fn start(
    session: &Arc<SessionState>,
    plan: &General,
    schema: &SchemaRef,
    context: &Arc<Context>,
    joins: Joins,
) -> Result<QueryStream> {
    let (sender, planned) = oneshot::channel();
    let runtime = context.runtime.clone();
    let (session, plan, context) = (session.clone(), plan.clone(), context.clone());
    deep_stack()
        .spawn(move || drop(sender.send(execute(&session, &plan, context, joins))))
        .map_err(no_thread)?;
    let batches = planned.await.map_err(|_| {
        Error::Execution("internal error: planning the query panicked".to_owned())
    })??;
    let columns = batches.map(|batch| Ok(batch?.into_parts().1));
    QueryStream::start(schema.clone(), Box::pin(columns), runtime).await
}

fn execute(
    base: &SessionState,
    query: &General,
    context: Arc<Context>,
    joins: Joins,
) -> Result<SendableRecordBatchStream> {
    let mut session = base.clone();
    session.config_mut().set_extension(context.clone());
    // Each step is one batch. Dealt to several partitions, they would lose their order, and a
    // `LIMIT` would no longer end them.
    if recursive::is_in(&query.plan)? {
        session
            .config_mut()
            .options_mut()
            .execution
            .target_partitions = 1;
    }
    let mut session = match joins {
        Joins::Hash => session,
        Joins::Swapped => large_joins::with_sides_swapped(session),
        Joins::SortMerge => large_joins::with_sorted_sides(session),
    };
    session.mark_start_execution();
    let plan = with_arguments((*query.plan).clone(), &context.arguments)?;
    let plan = match query.ties_as_in_views {
        true => Transformed::yes(subqueries::through_tree(&plan, &session)?),
        false => subqueries::as_joins(plan, &session)?,
    };
    let plan = totals::fence_grand_totals(match plan.transformed {
        true => logical::with_types(&session, plan.data)?,
        false => plan.data,
    })?;
    let plan = (session.optimizer()).optimize(null_keys::hide(plan)?, &session, |_, _| {})?;
    let plan = join_keys::name_apart(null_keys::reveal(plan)?)?;
    recursive::check_after_optimizing(&plan)?;
    let physical = |plan: &LogicalPlan, session: &SessionState| {
        block_on(session.query_planner().create_physical_plan(plan, session))
    };
    let plan = (physical(&plan, &session).and_then(plain::checked)).or_else(|_| {
        physical(
            &plain::with_plain_keys(plan)?,
            &plain::session(session.clone()),
        )
    })?;
    let plan = large_joins::without_spilling_loops(plan, &session)?;
    let _entered = context.runtime.enter();
    Ok(execute_stream(plan, session.task_ctx())?)
}
