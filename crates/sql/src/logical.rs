//! A query to DataFusion's logical plan, and the tables that such a plan reads.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider, Session, TableProvider,
};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use futures::executor::block_on;
use futures::stream;
use sluicedb_rows::{ChangeBatch, Column};

use crate::bind::{Purpose, bind};
use crate::error::ScanFailure;
use crate::{BoxError, Query, Relation, Relations, Result};

/// A query as DataFusion first plans it, before types are coerced.
pub(crate) struct Logical {
    pub(crate) session: SessionState,
    pub(crate) plan: LogicalPlan,
    pub(crate) column_names: Vec<String>,
}

/// Blocks, and needs a deep stack.
pub(crate) fn plan(
    base: &SessionState,
    query: &Query,
    relations: Arc<dyn Relations>,
    purpose: Purpose,
) -> Result<Logical> {
    let bound = bind(query, &relations.list(), purpose)?;
    let tables = MemorySchemaProvider::new();
    for (name, table) in bound.tables {
        let table = Table::new(relations.clone(), table.relation, table.unique_columns);
        tables.register_table(name, Arc::new(table))?;
    }
    let defaults = &base.config_options().catalog;
    let catalog = MemoryCatalogProvider::new();
    catalog.register_schema(&defaults.default_schema, Arc::new(tables))?;
    let catalogs = MemoryCatalogProviderList::new();
    catalogs.register_catalog(defaults.default_catalog.clone(), Arc::new(catalog));

    let mut session = base.clone();
    session.register_catalog_list(Arc::new(catalogs));
    match purpose {
        Purpose::OneOff => session.mark_start_execution(),
        Purpose::View => session.execution_props_mut().query_execution_start_time = None,
    }
    let mut statement = ast::Statement::Query(Box::new(bound.query));
    sluicedb_expr::prepare(&mut statement)?;
    let plan = block_on(session.statement_to_plan(Statement::Statement(Box::new(statement))))?;
    Ok(Logical {
        session,
        plan,
        column_names: bound.column_names,
    })
}

/// Some columns of a relation.
#[derive(Clone)]
pub(crate) struct Table {
    relations: Arc<dyn Relations>,
    pub(crate) id: u32,
    pub(crate) columns: Vec<Column>,
    schema: SchemaRef,
}

pub(crate) type Batches = Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>;

impl Table {
    /// All of `relation`, with the given names for its columns.
    pub(crate) fn new(
        relations: Arc<dyn Relations>,
        relation: Relation,
        names: impl IntoIterator<Item = String>,
    ) -> Self {
        let named = relation.columns.iter().zip(names);
        let fields: Vec<_> = named
            .map(|(column, name)| column.to_arrow().with_name(name))
            .collect();
        Self {
            relations,
            id: relation.id,
            columns: relation.columns,
            schema: Arc::new(Schema::new(fields)),
        }
    }

    /// Blocks. The scan is opened at the first call.
    fn read(
        &self,
        scan: Option<Batches>,
    ) -> DataFusionResult<Option<(RecordBatch, Option<Batches>)>> {
        let mut scan = match scan {
            Some(scan) => scan,
            None => (self.relations.scan(self.id, &self.columns)).map_err(ScanFailure::wrap)?,
        };
        let Some(batch) = scan.next().transpose().map_err(ScanFailure::wrap)? else {
            return Ok(None);
        };
        let batch = RecordBatch::try_new_with_options(
            self.schema.clone(),
            batch.columns().to_vec(),
            &RecordBatchOptions::new().with_row_count(Some(batch.len())),
        )?;
        Ok(Some((batch, Some(scan))))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({})", self.id)
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let mut table = self.clone();
        if let Some(positions) = projection {
            table.columns = positions.iter().map(|&i| self.columns[i].clone()).collect();
            table.schema = Arc::new(self.schema.project(positions)?);
        }
        let schema = table.schema.clone();
        let scan =
            StreamingTableExec::try_new(schema, vec![Arc::new(table)], None, [], false, limit)?;
        Ok(Arc::new(scan))
    }
}

impl PartitionStream for Table {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let table = Arc::new(self.clone());
        // A thread is taken for one batch at a time, so a slow reader holds none.
        let batches = stream::try_unfold(None, move |scan| {
            let table = table.clone();
            async move {
                let task = SpawnedTask::spawn_blocking(move || table.read(scan));
                let read = task.join_unwind().await;
                read.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?
            }
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
