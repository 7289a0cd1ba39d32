//! What a plan scans, and how DataFusion reads it.

mod lookup;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DFSchema, Result as DataFusionResult, internal_datafusion_err};
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{self, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::sql::sqlparser::ast::Ident;
use futures::{Stream, StreamExt, stream};
use sluicedb_catalog::ROW_KEY_COLUMN;
use sluicedb_expr::{Expr, KeyFilter};
use sluicedb_rows::{ChangeBatch, Column, ColumnType};

pub(crate) use self::lookup::{Lookup, Lookups};
use crate::error::ScanFailure;
use crate::inputs::Context;

use crate::series::Series;
use crate::{BoxError, Error, Index, Relation, Result};

pub(crate) type Batches = Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>;

/// What a query without `FROM` reads.
pub(crate) fn one_row() -> ChangeBatch {
    static ROW: LazyLock<ChangeBatch> = LazyLock::new(|| ChangeBatch::new(Vec::new(), vec![1]));
    ROW.clone()
}

/// One use of a relation, or of other rows, with unique names for its columns.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    source: Source,
    pub(crate) columns: Vec<Column>,
    key: Vec<usize>,
    needs_whole_key: bool,
    indexes: Vec<Index>,
    is_archive: bool,
    schema: SchemaRef,
}

#[derive(Clone, Debug)]
enum Source {
    Relation(u32),
    Series(Series),
    /// The rows in [`Context::given`].
    Given,
}

impl Table {
    /// All of `relation`. One name more than it has columns is for its row key.
    pub(crate) fn stored(relation: &Relation, names: Vec<Ident>) -> Self {
        let mut columns = relation.columns.clone();
        if names.len() > columns.len() {
            columns.push(Column::new(ROW_KEY_COLUMN, "row key", ColumnType::Bytea));
        }
        let mut table = Self::new(Source::Relation(relation.id), columns, names);
        table.key.clone_from(&relation.key);
        table.needs_whole_key = relation.needs_whole_key;
        table.indexes.clone_from(&relation.indexes);
        table.is_archive = relation.is_archive();
        table
    }

    pub(crate) fn given(names: Vec<Ident>, types: impl IntoIterator<Item = ColumnType>) -> Self {
        let columns = (0..).zip(types).map(|(id, own)| Column::new(id, "", own));
        Self::new(Source::Given, columns.collect(), names)
    }

    pub(crate) fn series(series: Series) -> Self {
        let columns = vec![Column::new(0, "value", series.column_type)];
        Self::new(Source::Series(series), columns, vec![Ident::new("value")])
    }

    fn new(source: Source, columns: Vec<Column>, names: Vec<Ident>) -> Self {
        let named = columns.iter().zip(names);
        let fields: Vec<_> = named
            .map(|(column, name)| column.to_arrow().with_name(name.value))
            .collect();
        Self {
            source,
            columns,
            key: Vec::new(),
            needs_whole_key: false,
            indexes: Vec::new(),
            is_archive: false,
            schema: Arc::new(Schema::new(fields)),
        }
    }

    /// None for the working table of a recursive query.
    pub(crate) fn of(scan: &TableScan) -> Option<Arc<Self>> {
        let provider: Arc<dyn Any + Send + Sync> = source_as_provider(&scan.source).ok()?;
        provider.downcast().ok()
    }

    pub(crate) fn relation_id(&self) -> Option<u32> {
        match self.source {
            Source::Relation(id) => Some(id),
            _ => None,
        }
    }

    pub(crate) fn as_series(&self) -> Option<&Series> {
        match &self.source {
            Source::Series(series) => Some(series),
            _ => None,
        }
    }

    /// What conditions say about the key and the indexes. Their inputs are the arguments, then the
    /// columns at `places`.
    pub(crate) fn lookups(
        &self,
        conditions: &[Expr],
        arguments: &[ColumnType],
        places: &[usize],
    ) -> Result<Lookups> {
        let mut by_index = Vec::new();
        for index in &self.indexes {
            let filter = self.key_filter(&index.key, conditions, arguments, places)?;
            by_index.extend(filter.map(|filter| (index.id, filter)));
        }
        Ok(Lookups {
            by_key: self.key_filter(&self.key, conditions, arguments, places)?,
            needs_whole_key: self.needs_whole_key,
            by_index,
        })
    }

    fn key_filter(
        &self,
        key: &[usize],
        conditions: &[Expr],
        arguments: &[ColumnType],
        places: &[usize],
    ) -> Result<Option<KeyFilter>> {
        let type_at = |&place: &usize| self.columns[place].column_type;
        let input: Vec<_> = (arguments.iter().copied().chain(places.iter().map(type_at))).collect();
        let key_column = |key| {
            let position = places.iter().position(|place| place == key);
            (position.map(|found| arguments.len() + found), type_at(key))
        };
        let key: Vec<_> = key.iter().map(key_column).collect();
        if key.is_empty() {
            return Ok(None);
        }
        let filter = KeyFilter::new(conditions, &input, arguments.len(), &key)?;
        Ok(filter.map(|own| {
            if self.is_archive {
                own.crosswise()
            } else {
                own
            }
        }))
    }

    /// The same for filters of DataFusion's, in which arguments are constants by now.
    fn pushed_lookups(&self, filters: &[logical_expr::Expr]) -> Option<Lookups> {
        if self.key.is_empty() && self.indexes.is_empty() {
            return None;
        }
        let schema = DFSchema::try_from(self.schema.clone()).ok()?;
        let translate = |filter: &logical_expr::Expr| {
            let filter = logical_expr::expr_rewriter::unnormalize_col(filter.clone());
            Expr::with_arguments(&filter, &schema, &mut |place| place).ok()
        };
        let conditions: Vec<_> = filters.iter().filter_map(translate).collect();
        let places: Vec<_> = (0..self.columns.len()).collect();
        self.lookups(&conditions, &[], &places)
            .ok()
            .filter(|own| !own.is_empty())
    }

    /// Blocks, and so may the iterator.
    pub(crate) fn open(
        &self,
        columns: &[Column],
        lookup: Option<&Lookup>,
        context: &Context,
    ) -> Result<Batches> {
        match &self.source {
            Source::Relation(id) => {
                let relations = context
                    .relations
                    .as_ref()
                    .expect("kept while they are needed");
                let batches = match lookup {
                    Some(Lookup {
                        index: Some(index),
                        spans,
                    }) => relations.scan_index(*id, *index, columns, spans),
                    _ => relations.scan(*id, columns, lookup.map(|own| &own.spans[..])),
                };
                batches.map_err(Error::Scan)
            }
            Source::Series(series) => {
                let relations = context.relations.clone();
                let batches = series.open(columns.len(), &context.arguments)?;
                Ok(Box::new(batches.map(move |batch| {
                    (relations.iter()).try_for_each(|all| all.check_cancelled())?;
                    batch
                })))
            }
            Source::Given => {
                let places: Vec<_> = columns.iter().map(|column| column.id as usize).collect();
                let narrow = move |batch: ChangeBatch| {
                    Ok(ChangeBatch::new(
                        batch.select(&places),
                        batch.weights().clone(),
                    ))
                };
                Ok(Box::new(context.given.clone().into_iter().map(narrow)))
            }
        }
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

    fn supports_filters_pushdown(
        &self,
        filters: &[&logical_expr::Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&logical_expr::Expr| {
            let filter = std::slice::from_ref(*filter);
            match self.pushed_lookups(filter).is_some() {
                true => TableProviderFilterPushDown::Inexact,
                false => TableProviderFilterPushDown::Unsupported,
            }
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[logical_expr::Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let context = session.config().get_extension::<Context>();
        let all = (0..self.columns.len()).collect();
        let places = projection.unwrap_or(&all);
        let lookups = self.pushed_lookups(filters);
        let schema = Arc::new(self.schema.project(places)?);
        let scan = Scan {
            table: Arc::new(self.clone()),
            columns: places.iter().map(|&i| self.columns[i].clone()).collect(),
            lookup: lookups.and_then(|own| own.narrowest(&[])).map(Arc::new),
            schema: schema.clone(),
            context: context.ok_or_else(|| internal_datafusion_err!("a scan has no inputs"))?,
        };
        let scan =
            StreamingTableExec::try_new(schema, vec![Arc::new(scan)], None, [], false, limit)?;
        Ok(Arc::new(scan))
    }
}

#[derive(Clone)]
struct Scan {
    table: Arc<Table>,
    columns: Arc<[Column]>,
    lookup: Option<Arc<Lookup>>,
    schema: SchemaRef,
    context: Arc<Context>,
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scan({:?})", self.table.source)
    }
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (scan, schema) = (self.clone(), self.schema.clone());
        let batches = on_blocking_threads(move || {
            let batches =
                (scan.table).open(&scan.columns, scan.lookup.as_deref(), &scan.context)?;
            Ok(batches.map(|batch| batch.map_err(Error::Scan)))
        });
        let named = batches.map(move |batch| {
            let batch = batch.map_err(ScanFailure::wrap)?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.len()));
            let columns = batch.columns().to_vec();
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                columns,
                &options,
            )?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), named))
    }
}

/// The batches of an iterator that blocks, as `open` does. A thread of the current runtime is taken
/// for one batch at a time, so a slow reader holds none.
pub(crate) fn on_blocking_threads<I>(
    open: impl FnOnce() -> Result<I> + Send + 'static,
) -> impl Stream<Item = Result<ChangeBatch>> + Send
where
    I: Iterator<Item = Result<ChangeBatch>> + Send + 'static,
{
    stream::try_unfold(Err(open), |opened: Result<I, _>| async move {
        let task = SpawnedTask::spawn_blocking(move || {
            let mut batches = opened.or_else(|open| open())?;
            let next = batches.next().transpose()?;
            Ok(next.map(|batch| (batch, Ok(batches))))
        });
        let read = task.join_unwind().await;
        read.map_err(|cause| Error::Execution(format!("a scan was stopped: {cause}")))?
    })
}
