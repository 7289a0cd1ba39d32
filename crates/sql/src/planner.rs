use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::Schema;
use datafusion::execution::SessionState;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use sluicedb_expr::TimeZone;
use sluicedb_operators::Operator;
use sluicedb_rows::Column;

use crate::inputs::Context;
use crate::limits::on_deep_stack;
use crate::prepared::Plan;
use crate::write::Defaults;
use crate::{
    Error, Inputs, Name, Prepared, Query, QueryStream, Relation, Result, SavedQuery, Statement,
    Tables, ViewPlan, Written, query, view,
};

/// Plans views, and plans and runs queries and writes. Build it once and share it.
#[derive(Debug)]
pub struct Planner {
    session: Arc<SessionState>,
    defaults: Defaults,
}

impl Planner {
    /// All running queries together get `memory_limit_bytes`; sorts, groups and joins that need
    /// more spill to the system's temporary folder. Each runs on up to `partitions` threads.
    pub fn new(memory_limit_bytes: usize, partitions: usize) -> Self {
        let partitions = partitions.max(1);
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(query::QueryMemory::new(memory_limit_bytes)))
            .build_arc()
            .expect("the temporary folder is not touched until a query spills");
        let mut builder = sluicedb_expr::session_builder().with_runtime_env(runtime);
        let physical = builder.physical_optimizers().get_or_insert_default();
        physical
            .rules
            .insert(0, Arc::new(query::ForgetBeforePadding));
        let mut session = builder.build();
        let options = session.config_mut().options_mut();
        options.execution.target_partitions = partitions;
        options.execution.sort_spill_reservation_bytes = (memory_limit_bytes / partitions / 16)
            .min(options.execution.sort_spill_reservation_bytes);
        // It fails a query whose two plans differ only in what they know to be never NULL.
        options.execution.skip_physical_aggregate_schema_check = true;
        // Users count on the order of a subquery, as PostgreSQL keeps it.
        options.sql_parser.enable_subquery_sort_elimination = false;
        Self {
            session: Arc::new(session),
            defaults: Defaults::default(),
        }
    }

    /// One that shares its memory, and reads times in another zone. What it prepares, it must run.
    pub fn in_zone(&self, zone: TimeZone) -> Self {
        Self {
            session: Arc::new(zone.session(&self.session)),
            defaults: Defaults::default(),
        }
    }

    /// The zone in which it reads times.
    pub fn time_zone(&self) -> TimeZone {
        TimeZone::of(&self.session)
    }

    /// Plans to compute a materialized view from scratch.
    pub fn prepare_verification(&self, saved: &SavedQuery) -> Result<Prepared> {
        let query = on_deep_stack(|| saved.parse())?;
        let prepared = Prepared::query(&self.session, &query, &saved.relations);
        Ok(prepared
            .map_err(Error::without_position)?
            .with_ties_as_in_views())
    }

    /// Plans the query of a materialized view. No rows are read.
    pub fn plan_view(&self, query: &Query, relations: &[Relation]) -> Result<ViewPlan> {
        on_deep_stack(|| query.planned(|query| view::plan(&self.session, query, relations)))
    }

    /// Plans a query or a write. No rows are read.
    pub fn prepare(&self, statement: &Statement, relations: &[Relation]) -> Result<Prepared> {
        match statement {
            Statement::Query(query) => Prepared::query(&self.session, query, relations),
            Statement::Write(write) => {
                Prepared::write(&self.session, &self.defaults, write, relations)
            }
            _ => Err(Error::invalid(
                "only SELECT, INSERT, UPDATE and DELETE are planned",
            )),
        }
    }

    /// Plans a materialized view anew, with the meaning that its names had and its columns' names.
    pub fn plan_view_again(&self, saved: &SavedQuery, columns: &[Column]) -> Result<ViewPlan> {
        let mut query = saved.parse()?;
        query.column_names = columns.iter().map(|own| own.name.clone()).collect();
        self.plan_view(&query, &saved.relations)
    }

    /// Plans to insert batches of a schema. Columns go by name, and the rest take their defaults.
    pub fn prepare_append(
        &self,
        table: &Name,
        schema: &Schema,
        overrides_identity: bool,
        relations: &[Relation],
    ) -> Result<Prepared> {
        Prepared::append(
            &self.session,
            &self.defaults,
            table,
            schema,
            overrides_identity,
            relations,
        )
    }

    /// Starts a query, and returns once its first rows are ready. Any executor may poll it.
    pub async fn query(&self, prepared: &Prepared, inputs: Inputs) -> Result<QueryStream> {
        let Plan::Query(selection) = &prepared.plan else {
            return Err(Error::invalid("the statement is not a query"));
        };
        let context = self.context(prepared, inputs)?;
        selection.stream(&self.session, context).await
    }

    /// Answers a lookup by whole keys on this thread, which it may block. None for any other query.
    pub fn query_direct(
        &self,
        prepared: &Prepared,
        inputs: &Inputs,
    ) -> Option<Result<Vec<RecordBatch>>> {
        match &prepared.plan {
            Plan::Query(selection) => {
                let types = prepared.parameter_types();
                let inputs = inputs.clone().in_zone(types, self.time_zone());
                inputs
                    .and_then(|inputs| selection.look_up(&inputs, types))
                    .transpose()
            }
            _ => None,
        }
    }

    /// Runs an `INSERT`, `UPDATE` or `DELETE`, and blocks. After an error, some of it may be written.
    pub fn write(
        &self,
        prepared: &Prepared,
        inputs: Inputs,
        tables: &mut dyn Tables,
    ) -> Result<Written> {
        let Plan::Write(write) = &prepared.plan else {
            return Err(Error::invalid(
                "the statement is not an INSERT, UPDATE or DELETE",
            ));
        };
        let context = self.context(prepared, inputs)?;
        write.run(&self.session, context, tables)
    }

    /// Inserts a batch of the schema given to [`Self::prepare_append`], as [`Self::write`] would.
    pub fn append(
        &self,
        prepared: &Prepared,
        batch: &RecordBatch,
        inputs: Inputs,
        tables: &mut dyn Tables,
    ) -> Result<Written> {
        let Plan::Append(append) = &prepared.plan else {
            return Err(Error::invalid("the statement is not an append"));
        };
        let arguments = inputs.arguments(&[])?;
        drop(inputs);
        append.run(batch, &arguments, self.time_zone(), tables)
    }

    fn context(&self, prepared: &Prepared, inputs: Inputs) -> Result<Context> {
        let types = prepared.parameter_types();
        Context::new(inputs.in_zone(types, self.time_zone())?, types)
    }

    /// Types the default of a column, as by assignment, and computes it once.
    pub(crate) fn constant(&self, sql_expression: &str, column: &Column) -> Result<ArrayRef> {
        self.defaults.compute(&self.session, sql_expression, column)
    }
}

impl ViewPlan {
    /// The relation and the columns of each scan.
    pub fn scans(&self) -> Vec<(u32, &[Column])> {
        let (mut scans, mut unseen) = (Vec::new(), vec![&self.plan]);
        while let Some(plan) = unseen.pop() {
            if let Operator::Scan { relation, columns } = &plan.operator {
                scans.push((*relation, &columns[..]));
            }
            unseen.extend(&plan.inputs);
        }
        scans
    }
}
