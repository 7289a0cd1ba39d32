//! Queries.

use std::iter;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array, new_null_array};
use arrow_ord::sort::{LexicographicalComparator, SortColumn, SortOptions};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use arrow_select::take::take;
use futures::{StreamExt, TryStreamExt};

use super::Archives;
use super::catalog::Archive;
use super::measures::Plan;
use crate::backend::{Aggregate, Carry, Scan, Select, Selection, StoredColumn};
use crate::error::invalid_query;
use crate::limits::RESULT_ROWS_MAX;
use crate::rollup::LOOK_BACK;
use crate::time::ALWAYS;
use crate::{
    AggregateQuery, Answer, Batches, Bins, ColumnType, Condition, Error, Result, RowQuery, Scope,
    Value, physical_name,
};

impl Archives {
    /// Streams some columns of one snapshot in no set order, which is the fastest way to many rows.
    pub async fn scan(
        &self,
        archive: &str,
        scope: &Scope,
        columns: &[String],
    ) -> Result<Batches<'static>> {
        self.read(archive, |archive| async move {
            let selection = self.selection(&archive, scope)?;
            self.stream(&archive, selection, columns, false).await
        })
        .await
    }

    /// Reads an activated archive, and again if it failed because the columns changed meanwhile.
    async fn read<T, F: Future<Output = Result<T>>>(
        &self,
        id: &str,
        read: impl Fn(Arc<Archive>) -> F,
    ) -> Result<T> {
        let mut archive = self.catalog().await?.activated(id)?.clone();
        loop {
            let error = match read(archive.clone()).await {
                Ok(found) => return Ok(found),
                Err(error) => error,
            };
            let latest = self.catalog().await?.activated(id)?.clone();
            if latest.shape.table == archive.shape.table {
                return Err(error);
            }
            archive = latest;
        }
    }

    pub(super) async fn stream(
        &self,
        archive: &Archive,
        selection: Selection,
        names: &[String],
        is_ordered: bool,
    ) -> Result<Batches<'static>> {
        let (columns, schema) = archive.shape.projection(names)?;
        let scan = Scan {
            selection,
            columns,
            is_ordered,
            limit: None,
        };
        let batches = self.backend.scan(scan).await?;
        Ok(batches.map(move |own| renamed(&own?, &schema)).boxed())
    }

    pub(super) async fn collect(&self, scan: Scan) -> Result<RecordBatch> {
        let schema = scan.selection.table.schema_of(&scan.columns)?;
        let batches: Vec<RecordBatch> = self.backend.scan(scan).await?.try_collect().await?;
        Ok(concat_batches(&schema, &batches)?)
    }

    pub(super) async fn rows(&self, id: &str, query: &RowQuery) -> Result<Answer> {
        self.read(id, |archive| async move {
            let shape = &archive.shape;
            let (columns, schema) = match query.columns.is_empty() {
                true => shape.projection(&shape.readable_names())?,
                false => shape.projection(&query.columns)?,
            };
            let given = query
                .order
                .iter()
                .map(|(name, descends)| (name.as_str(), *descends));
            let mut order: Vec<(String, bool)> = Vec::new();
            for (name, descends) in given.chain(shape.table.key().iter().map(|&own| (own, false))) {
                let name = &shape.column(name)?.name;
                if order.iter().all(|(own, _)| own != name) {
                    order.push((name.clone(), descends));
                }
            }
            let limit = query.limit.unwrap_or(usize::MAX);
            let end = limit.min(
                query
                    .offset
                    .saturating_add(query.page_size.unwrap_or(usize::MAX)),
            );
            // Rows that are skipped must be sorted too, so they count.
            let page = match query.offset < end.min(RESULT_ROWS_MAX) {
                true => query.offset..end.min(RESULT_ROWS_MAX),
                false => 0..0,
            };
            let select = Select {
                selection: self.selection(&archive, &query.scope)?,
                columns,
                order,
                page,
            };
            let (rows, total) = self.backend.select(select).await?;
            let wanted = total.min(end as u64);
            if wanted > RESULT_ROWS_MAX.max(query.offset) as u64 {
                return Err(Error::TooManyRows(RESULT_ROWS_MAX));
            }
            Ok(Answer {
                rows: renamed(&rows, &schema)?,
                total: total.min(limit as u64),
            })
        })
        .await
    }

    pub(super) async fn aggregates(
        &self,
        id: &str,
        query: &AggregateQuery,
        bins: Option<Bins>,
    ) -> Result<Answer> {
        self.read(id, |archive| async move {
            let (aggregate, plan) = self.plan(&archive, query, bins).await?;
            let edges = aggregate.edges.clone();
            let mut found = self.backend.aggregate(aggregate).await?;
            if bins.is_none() && query.groups.is_empty() && found.num_rows() == 0 {
                let nulls = found
                    .columns()
                    .iter()
                    .map(|own| new_null_array(own.data_type(), 1));
                found = RecordBatch::try_new(found.schema(), nulls.collect())?;
            }
            let (groups, measures) = found.columns()[1..].split_at(query.groups.len());
            let names = query.groups.iter().map(|own| physical_name(own));
            let mut columns: Vec<_> = names.zip(groups.iter().cloned()).collect();
            columns.extend(plan.results(measures)?);
            let (starts, rows) = match (bins, order(&found, query.groups.len())?) {
                (Some(_), order) => {
                    let (starts, rows) = with_every_bin(found.column(0), &edges, order);
                    (Some(("bin_start".to_owned(), starts)), rows)
                }
                (None, order) => (None, order.into()),
            };
            for (_, array) in &mut columns {
                *array = take(array, &rows, None)?;
            }
            columns.splice(..0, starts);
            let nullable = columns.into_iter().map(|(name, array)| (name, array, true));
            let rows = RecordBatch::try_from_iter_with_nullable(nullable)?;
            let total = rows.num_rows() as u64;
            Ok(Answer { rows, total })
        })
        .await
    }

    async fn plan(
        &self,
        archive: &Archive,
        query: &AggregateQuery,
        bins: Option<Bins>,
    ) -> Result<(Aggregate, Plan)> {
        let (shape, scope) = (&archive.shape, &query.scope);
        if query.aggregations.is_empty() {
            return invalid_query("the query needs an aggregation");
        }
        let plan = Plan::new(shape, &query.aggregations)?;
        let groups = shape.projection(&query.groups)?.0;
        let mut selection = self.selection(archive, scope)?;
        let carries = plan.is_weighted() && !shape.table.is_windowed;
        let range = scope.from.zip(scope.to).map(|(from, to)| from..to);
        let edges = match (bins, range) {
            (Some(bins), Some(range)) => self.edges(shape, &selection, range, bins).await?,
            (Some(_), None) => return invalid_query("downsampling needs both a start and an end"),
            (None, Some(range)) if carries => vec![range.start, range.end.max(range.start)],
            (None, None) if carries => {
                return invalid_query("a time-weighted function needs both a start and an end");
            }
            (None, _) => vec![ALWAYS.start, ALWAYS.end],
        };
        if carries && !selection.starts.is_empty() {
            selection.starts.start = archive.kept_from(self.now()).max(edges[0] - LOOK_BACK);
        }
        let aggregate = Aggregate {
            selection,
            edges,
            groups,
            measures: plan.measures.clone(),
            carry: carries.then_some(Carry { reach: None }),
            rows_max: RESULT_ROWS_MAX,
        };
        Ok((aggregate, plan))
    }

    fn selection(&self, archive: &Archive, scope: &Scope) -> Result<Selection> {
        let shape = &archive.shape;
        let starts = archive.kept_from(self.now())..scope.to.unwrap_or(ALWAYS.end);
        let mut selection = Selection::new(shape.table.clone(), starts);
        match scope.from {
            Some(from) if shape.table.is_windowed => selection.ends_after = Some(from),
            Some(from) => selection.starts.start = selection.starts.start.max(from),
            None => {}
        }
        let own_type = &shape.definition().entity_type;
        let is_foreign = scope
            .entity_type
            .as_ref()
            .is_some_and(|own| own != own_type);
        // No stored id holds NUL, and no server takes it.
        selection.entities = scope.entities.clone();
        selection.entities.retain(|own| !own.contains('\0'));
        selection.entities.sort_unstable();
        selection.entities.dedup();
        if is_foreign || (selection.entities.is_empty() && !scope.entities.is_empty()) {
            selection.starts.end = selection.starts.start;
        }
        for (name, condition) in &scope.filters {
            let column = shape.column(name)?;
            (selection.filters).push((column.name.clone(), typed(condition, name, column)?));
        }
        Ok(selection)
    }
}

fn renamed(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    let columns = rows.columns().to_vec();
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

/// The condition with values of its column's type.
fn typed(condition: &Condition, name: &str, column: &StoredColumn) -> Result<Condition> {
    let own_type = column.column_type;
    let one = |value: &Value| match own_type.accept(value) {
        Some(Value::Null) => invalid_query(format_args!("the filter on \"{name}\" has no value")),
        Some(accepted) => Ok(accepted),
        None => invalid_query(format_args!(
            "the filter on \"{name}\" needs a value of type {own_type}, unlike {value}"
        )),
    };
    let all = |values: &[Value]| values.iter().map(one).collect::<Result<Vec<Value>>>();
    Ok(match condition {
        Condition::Equal(value) => Condition::Equal(one(value)?),
        Condition::NotEqual(value) => Condition::NotEqual(one(value)?),
        Condition::Less(value) => Condition::Less(one(value)?),
        Condition::LessOrEqual(value) => Condition::LessOrEqual(one(value)?),
        Condition::Greater(value) => Condition::Greater(one(value)?),
        Condition::GreaterOrEqual(value) => Condition::GreaterOrEqual(one(value)?),
        Condition::Between(low, high) => Condition::Between(one(low)?, one(high)?),
        Condition::In(values) => Condition::In(all(values)?),
        Condition::NotIn(values) => Condition::NotIn(all(values)?),
        Condition::Like(pattern) => {
            one(&pattern.as_str().into())?;
            if (pattern.len() - pattern.trim_end_matches('\\').len()) % 2 == 1 {
                return invalid_query(format_args!("the pattern for \"{name}\" ends in an escape"));
            }
            condition.clone()
        }
        Condition::IsNull | Condition::IsNotNull => condition.clone(),
    })
}

/// The places of the rows by bin, then by group. Backends give long stretches in the order of their
/// groups, which a merge sort passes quickly.
fn order(found: &RecordBatch, groups: usize) -> Result<Vec<u64>> {
    let key = |values: &ArrayRef| SortColumn {
        values: values.clone(),
        options: Some(SortOptions::default().nulls_last()),
    };
    let keys: Vec<SortColumn> = found.columns()[1..=groups].iter().map(key).collect();
    let groups = LexicographicalComparator::try_new(&keys)?;
    let bins = found.column(0).as_primitive::<Int64Type>().values();
    let mut order: Vec<u64> = (0..found.num_rows() as u64).collect();
    order.sort_by(|&a, &b| groups.compare(a as usize, b as usize));
    order.sort_by_key(|&row| bins[row as usize]);
    Ok(order)
}

/// Each result's `bin_start` and its row. A bin that has none gets a NULL.
fn with_every_bin(bins: &ArrayRef, edges: &[i64], order: Vec<u64>) -> (ArrayRef, UInt64Array) {
    let (bins, mut order) = (
        bins.as_primitive::<Int64Type>().values(),
        order.into_iter().peekable(),
    );
    let (mut starts, mut rows) = (Vec::new(), Vec::new());
    for (bin, &start) in (0..).zip(&edges[..edges.len() - 1]) {
        rows.extend(iter::from_fn(|| order.next_if(|&row| bins[row as usize] == bin)).map(Some));
        if rows.len() == starts.len() {
            rows.push(None);
        }
        starts.resize(rows.len(), Some(start));
    }
    (
        ColumnType::TimestampTz.primitive::<TimestampMicrosecondType>(starts.into_iter()),
        rows.into(),
    )
}
