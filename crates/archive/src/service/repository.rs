//! Which part of the service answers which call.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::RecordBatch;
use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::Archives;
use super::formulas::normalized;
use crate::time::{self, ALWAYS};
use crate::{
    AggregateQuery, Answer, Batches, Bins, ComputedColumn, Definition, ImportMode, Inserted, Point,
    Repository, Result, RowQuery, Stats, WindowPoint, physical_name,
};

#[async_trait]
impl Repository for Archives {
    async fn ensure_database_created(&self) -> Result<()> {
        self.backend.create_database().await
    }

    async fn delete_database(&self) -> Result<()> {
        self.backend.delete_database().await
    }

    async fn ensure_archive_created(&self, definition: &Definition) -> Result<()> {
        self.ensure(definition).await
    }

    async fn delete_archive(&self, archive: &str) -> Result<()> {
        self.delete(archive).await
    }

    async fn validate_computed_columns(
        &self,
        archive: &str,
        columns: &[ComputedColumn],
    ) -> Result<()> {
        self.validate(archive, columns).await
    }

    async fn normalize_computed_formula(&self, archive: &str, formula: &str) -> Result<String> {
        let catalog = self.catalog().await?;
        let shape = &catalog.get(archive)?.shape;
        Ok(normalized(shape, self.backend.formulas(), archive, formula)?.0)
    }

    async fn add_computed_column_storage(
        &self,
        archive: &str,
        column: &ComputedColumn,
    ) -> Result<()> {
        self.edit(|edit| edit.add_computed(archive, column)).await
    }

    async fn add_pending_computed_column_storage(
        &self,
        archive: &str,
        column: &str,
        formula: &str,
    ) -> Result<()> {
        let name = physical_name(column);
        self.edit(|edit| edit.add_version(archive, &name, formula))
            .await
    }

    async fn backfill_computed_column(&self, archive: &str, column: &str) -> Result<()> {
        let name = physical_name(column);
        self.edit(|edit| edit.start_backfill(archive, &name))
            .await?;
        self.continue_backfill(archive, &name, super::PATIENCE_SECONDS)
            .await
    }

    async fn insert_many(&self, archive: &str, points: &[Point]) -> Result<Inserted> {
        self.insert_points(archive, points).await
    }

    async fn insert_time_range(&self, archive: &str, points: &[WindowPoint]) -> Result<Inserted> {
        self.insert_points(archive, points).await
    }

    async fn insert_batches(&self, archive: &str, batches: &[RecordBatch]) -> Result<Inserted> {
        self.insert_arrow(archive, batches).await
    }

    async fn query(&self, archive: &str, query: &RowQuery) -> Result<Answer> {
        self.rows(archive, query).await
    }

    async fn aggregate(&self, archive: &str, query: &AggregateQuery) -> Result<Answer> {
        self.aggregates(archive, query, None).await
    }

    async fn downsample(
        &self,
        archive: &str,
        query: &AggregateQuery,
        bins: Bins,
    ) -> Result<Answer> {
        self.aggregates(archive, query, Some(bins)).await
    }

    async fn export_rows(
        &self,
        archive: &str,
        window: Option<Range<DateTime<Utc>>>,
    ) -> Result<Batches<'static>> {
        let window = window.as_ref().map_or(ALWAYS, time::span);
        self.export_batches(archive, window).await
    }

    async fn import_rows(&self, archive: &str, rows: Batches<'_>, mode: ImportMode) -> Result<u64> {
        self.import_batches(archive, rows, mode).await
    }

    async fn aggregate_bucket(
        &self,
        source: &str,
        rollup: &str,
        bucket: Range<DateTime<Utc>>,
    ) -> Result<u64> {
        self.one_bucket(source, rollup, time::span(&bucket)).await
    }

    async fn clear_recompute_generations(&self, rollup: &str, from: DateTime<Utc>) -> Result<()> {
        self.edit(|edit| {
            if let Some(Ok((_, grid))) = edit.catalog.archives.get(rollup).map(|a| a.shape.rollup())
            {
                edit.set_generation(rollup, grid.floor(time::micros(from))..i64::MAX, None);
            }
            Ok(())
        })
        .await
    }

    async fn min_timestamp(&self, archive: &str) -> Result<Option<DateTime<Utc>>> {
        match self.find(archive).await? {
            Some(archive) => Ok(self.earliest_of(&archive).await?.map(time::moment)),
            None => Ok(None),
        }
    }

    async fn coverage(&self, archive: &str) -> Result<Option<(DateTime<Utc>, DateTime<Utc>)>> {
        match self.find(archive).await? {
            Some(archive) => self.range_of(&archive).await,
            None => Ok(None),
        }
    }

    async fn stats(&self, archives: &[&str]) -> Result<BTreeMap<String, Stats>> {
        self.stats_of(archives).await
    }
}
