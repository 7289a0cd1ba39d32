//! One tenant's schema.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use sluicedb_archive::backend::{
    Aggregate, Backend, Change, Formula, Formulas, Records, Scan, Select, Selection, Table,
};
use sluicedb_archive::{Batches, Error, Health, Result, Stats};
use tokio_postgres::Row;
use tokio_postgres::types::FromSqlOwned;

use crate::commit;
use crate::dialect::{BEGIN_READING, BEGIN_WRITING, COMMIT, Schema, Statement};
use crate::pool::{Lease, Pool, failure};
use crate::values::{self, get};

/// A batch of a stream ends at either of these.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 16 << 20;

pub(crate) struct Tenant {
    pool: Arc<Pool>,
    name: String,
    schema: Schema,
}

fn only<T: FromSqlOwned>(rows: &[Row], place: usize) -> Result<T> {
    get(
        rows.first()
            .ok_or_else(|| Error::Storage("PostgreSQL gave no row".to_owned()))?,
        place,
    )
}

async fn end(lease: Lease) -> Result<()> {
    lease.script(COMMIT).await?;
    lease.finish();
    Ok(())
}

impl Tenant {
    pub(crate) fn new(pool: Arc<Pool>, name: &str) -> Self {
        let (schema, name) = (Schema::of(name), name.to_owned());
        Self { pool, name, schema }
    }

    async fn begin(&self, script: &str) -> Result<Lease> {
        let lease = self.pool.lease().await?;
        lease.script(script).await?;
        Ok(lease)
    }

    /// No rows if its table is not there.
    async fn query_if_any(&self, statement: &Statement) -> Result<Vec<Row>> {
        match self.pool.query(statement).await {
            Err(Error::Damaged(_)) => Ok(Vec::new()),
            other => other,
        }
    }

    async fn time(&self, statement: &Statement) -> Result<Option<i64>> {
        let time: Option<SystemTime> = only(&self.pool.query(statement).await?, 0)?;
        Ok(time.map(values::micros))
    }
}

#[async_trait]
impl Backend for Tenant {
    fn tenant(&self) -> &str {
        &self.name
    }

    fn formulas(&self) -> &dyn Formulas {
        self
    }

    async fn create_database(&self) -> Result<()> {
        let lease = self.begin(BEGIN_WRITING).await?;
        let [wait, look] = self.schema.claim();
        lease.query(&wait).await?;
        let has_schema = !lease.query(&look).await?.is_empty();
        lease.script(&self.schema.create(has_schema)).await?;
        end(lease).await
    }

    async fn delete_database(&self) -> Result<()> {
        let lease = self.begin(BEGIN_WRITING).await?;
        lease.script(&self.schema.delete()).await?;
        end(lease).await
    }

    async fn revision(&self) -> Result<Option<u64>> {
        let rows = self.query_if_any(&self.schema.revision()).await?;
        rows.first()
            .map(|row| Ok(get::<i64>(row, 0)? as u64))
            .transpose()
    }

    async fn records(&self) -> Result<Option<(u64, Records)>> {
        let rows = self.query_if_any(&self.schema.records()).await?;
        let mut records = Vec::new();
        for row in &rows {
            records.extend(get::<Option<String>>(row, 1)?.zip(get(row, 2)?));
        }
        rows.first()
            .map(|row| Ok((get::<i64>(row, 0)? as u64, records)))
            .transpose()
    }

    async fn commit(&self, revision: u64, changes: Vec<Change>) -> Result<bool> {
        let lease = self.begin(BEGIN_WRITING).await?;
        let is_next = !lease
            .query(&self.schema.raise_revision(revision))
            .await?
            .is_empty();
        for change in changes.into_iter().filter(|_| is_next) {
            commit::apply(&lease, &self.schema, change).await?;
        }
        end(lease).await?;
        Ok(is_next)
    }

    async fn scan(&self, scan: Scan) -> Result<Batches<'static>> {
        let schema = scan.selection.table.schema_of(&scan.columns)?;
        let mut lease = self.pool.lease().await?;
        let rows = Box::pin(lease.stream(&self.schema.scan(&scan)?).await?);
        let batches = stream::try_unfold(Some((lease, rows)), move |open| {
            let schema = schema.clone();
            async move {
                let Some((lease, mut rows)) = open else {
                    return Ok(None);
                };
                let (mut batch, mut bytes) = (Vec::new(), 0);
                while batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
                    let Some(row) = rows.try_next().await.map_err(failure)? else {
                        lease.finish();
                        let last = values::batch(&schema, &batch)?;
                        return Ok((!batch.is_empty()).then_some((last, None)));
                    };
                    bytes += row.raw_size_bytes();
                    batch.push(row);
                }
                Ok(Some((values::batch(&schema, &batch)?, Some((lease, rows)))))
            }
        });
        Ok(batches.fuse().boxed())
    }

    async fn select(&self, select: Select) -> Result<(RecordBatch, u64)> {
        let schema = select.selection.table.schema_of(&select.columns)?;
        let lease = self.begin(BEGIN_READING).await?;
        let rows = lease.query(&self.schema.page(&select)?).await?;
        let total = match rows.len() {
            count if count < select.page.len() && (count > 0 || select.page.start == 0) => {
                (select.page.start + count) as i64
            }
            _ => only(
                &lease.query(&self.schema.count(&select.selection)?).await?,
                0,
            )?,
        };
        end(lease).await?;
        Ok((values::batch(&schema, &rows)?, total as u64))
    }

    async fn aggregate(&self, aggregate: Aggregate) -> Result<RecordBatch> {
        let rows = match self
            .pool
            .query(&self.schema.aggregate(&aggregate, false)?)
            .await
        {
            Err(Error::InvalidQuery(_)) => {
                self.pool
                    .query(&self.schema.aggregate(&aggregate, true)?)
                    .await?
            }
            other => other?,
        };
        if rows.len() > aggregate.rows_max {
            return Err(Error::TooManyRows(aggregate.rows_max));
        }
        values::batch(&aggregate.schema()?, &rows)
    }

    async fn count_times(&self, selection: Selection, at_most: usize) -> Result<usize> {
        let rows = self
            .pool
            .query(&self.schema.count_times(&selection, at_most)?)
            .await?;
        Ok(only::<i64>(&rows, 0)? as usize)
    }

    async fn earliest(&self, table: &Table, within: Range<i64>) -> Result<Option<i64>> {
        self.time(&self.schema.earliest(table, &within)).await
    }

    async fn newest(&self, table: &Table) -> Result<Option<i64>> {
        self.time(&self.schema.newest(table)).await
    }

    async fn stats(&self, table: &Table) -> Result<Stats> {
        Ok(
            match self
                .query_if_any(&self.schema.size(&table.name))
                .await?
                .first()
            {
                Some(row) => Stats::new(
                    get::<i64>(row, 0)? as u64,
                    get::<i64>(row, 1)? as u64,
                    Health::Good,
                ),
                None => Stats::new(0, 0, Health::Critical),
            },
        )
    }

    async fn compact(&self, table: &Table, is_full: bool) -> Result<()> {
        if is_full {
            self.begin(&self.schema.vacuum(&table.name)).await?.finish();
        }
        Ok(())
    }
}

impl Formulas for Tenant {
    fn rename(
        &self,
        text: &str,
        rename: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Result<String, String> {
        sluicedb_expr::Formula::renamed(text, rename).map_err(|error| error.to_string())
    }

    fn compile(
        &self,
        text: &str,
        columns: &arrow_schema::Schema,
        result: &DataType,
    ) -> Result<Formula, String> {
        let formula =
            sluicedb_expr::Formula::new(text, columns, result).map_err(|e| e.to_string())?;
        Ok(Box::new(move |rows, now| formula.evaluate(rows, now)))
    }
}
