use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;

use crate::limits::on_deep_stack;
use crate::{Query, QueryStream, Relations, Result, ViewPlan, query, view};

/// Plans views and runs one-off queries. Build it once and share it.
#[derive(Debug)]
pub struct Planner {
    session: Arc<SessionState>,
}

impl Planner {
    /// All running queries together get `memory_limit_bytes`; sorts, groups and joins that need
    /// more spill to the system's temporary folder. Each runs on up to `partitions` threads.
    pub fn new(memory_limit_bytes: usize, partitions: usize) -> Self {
        let partitions = partitions.max(1);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(FairSpillPool::new(memory_limit_bytes)))
            .build_arc()
            .expect("the temporary folder is not touched until a query spills");
        let mut builder = sluicedb_expr::session_builder().with_runtime_env(runtime);
        let physical = builder.physical_optimizers().get_or_insert_default();
        physical
            .rules
            .insert(0, Arc::new(query::ForgetBeforePadding));
        let mut session = builder.build();
        session.register_udtf("generate_series", Arc::new(query::GenerateSeries));
        let options = session.config_mut().options_mut();
        options.execution.target_partitions = partitions;
        options.execution.sort_spill_reservation_bytes = (memory_limit_bytes / partitions / 16)
            .min(options.execution.sort_spill_reservation_bytes);
        // Users count on the order of a subquery, as PostgreSQL keeps it.
        options.sql_parser.enable_subquery_sort_elimination = false;
        Self {
            session: Arc::new(session),
        }
    }

    /// Plans the query of a materialized view. No rows are read.
    pub fn plan_view(&self, query: &Query, relations: Arc<dyn Relations>) -> Result<ViewPlan> {
        on_deep_stack(|| view::plan(&self.session, query, relations))
    }

    /// Starts a one-off query, and returns once its first rows are ready. It needs a Tokio runtime.
    pub async fn query(&self, query: &Query, relations: Arc<dyn Relations>) -> Result<QueryStream> {
        query::run(&self.session, query, relations).await
    }
}
