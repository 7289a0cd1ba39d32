//! The operations on one tenant's archives.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::RecordBatch;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;

use crate::{
    AggregateQuery, Answer, Bins, ComputedColumn, Definition, ImportMode, Inserted, Point, Result,
    RowQuery, Stats, WindowPoint,
};

/// Rows that come a batch at a time.
pub type Batches<'a> = BoxStream<'a, Result<RecordBatch>>;

/// One tenant's archives, each addressed by its id. [`Archives`](crate::Archives) implements it.
///
/// A write is durable and readable when it returns. Dropping a future cancels it: a batch is then
/// wholly stored or not at all, and a backfill goes on at the next call or tick.
#[async_trait]
pub trait Repository: Send + Sync {
    /// Creates the tenant's database, unless it is there.
    async fn ensure_database_created(&self) -> Result<()>;

    /// Drops the tenant's database with all its archives, if it is there.
    async fn delete_database(&self) -> Result<()>;

    /// Creates and activates an archive, unless it has its table. A disabled one stays disabled.
    async fn ensure_archive_created(&self, definition: &Definition) -> Result<()>;

    /// Drops an archive with its rows, if it is there. It is refused while a rollup reads it.
    async fn delete_archive(&self, archive: &str) -> Result<()>;

    /// Checks a set of computed columns as if they were all that the archive has, and stores nothing.
    async fn validate_computed_columns(
        &self,
        archive: &str,
        columns: &[ComputedColumn],
    ) -> Result<()>;

    /// Puts stored names for the paths in a formula. An unknown name is left as it was written.
    async fn normalize_computed_formula(&self, archive: &str, formula: &str) -> Result<String>;

    /// Adds a computed column, unless the same one is there. New rows get it, and it is hidden until
    /// it has been [backfilled](Self::backfill_computed_column).
    async fn add_computed_column_storage(
        &self,
        archive: &str,
        column: &ComputedColumn,
    ) -> Result<()>;

    /// Adds the next version of a computed column. Inserts write both, and readers see the old one
    /// until the new one has been [backfilled](Self::backfill_computed_column).
    async fn add_pending_computed_column_storage(
        &self,
        archive: &str,
        column: &str,
        formula: &str,
    ) -> Result<()>;

    /// Computes a new column or version for the old rows, and then shows it in one step.
    async fn backfill_computed_column(&self, archive: &str, column: &str) -> Result<()>;

    /// Stores one point.
    async fn insert(&self, archive: &str, point: &Point) -> Result<Inserted> {
        self.insert_many(archive, std::slice::from_ref(point)).await
    }

    /// Stores points in a raw archive: all, or none. A repeated key overwrites every column.
    async fn insert_many(&self, archive: &str, points: &[Point]) -> Result<Inserted>;

    /// The same for a time-range archive. A repeated key also sets `was_updated`.
    async fn insert_time_range(&self, archive: &str, points: &[WindowPoint]) -> Result<Inserted>;

    /// The same for Arrow batches, in either kind of archive. Columns go by name, and those of the key
    /// are required.
    async fn insert_batches(&self, archive: &str, batches: &[RecordBatch]) -> Result<Inserted>;

    /// Reads a page of rows.
    async fn query(&self, archive: &str, query: &RowQuery) -> Result<Answer>;

    /// Aggregates rows into one, or into one for each group.
    async fn aggregate(&self, archive: &str, query: &AggregateQuery) -> Result<Answer>;

    /// Aggregates by bins of time, whose starts are the first column, `bin_start`. The scope needs
    /// both bounds. A bin without rows gives one row of NULLs.
    async fn downsample(&self, archive: &str, query: &AggregateQuery, bins: Bins)
    -> Result<Answer>;

    /// Streams one snapshot in the order of the key: all rows, or those whose time or window start
    /// lies in `window`. It works in every state.
    async fn export_rows(
        &self,
        archive: &str,
        window: Option<Range<DateTime<Utc>>>,
    ) -> Result<Batches<'static>>;

    /// Stores rows such as an export has, with their flags and times, a batch at a time. Computed
    /// columns are evaluated anew, and a rollup is frozen up to its last imported window that has
    /// ended. Rows beyond the retention are left out, and the number of the others is returned.
    async fn import_rows(&self, archive: &str, rows: Batches<'_>, mode: ImportMode) -> Result<u64>;

    /// Computes one bucket of a rollup from the source that covers it, and returns the number of its
    /// rows. It can be repeated, and leaves the watermark alone.
    async fn aggregate_bucket(
        &self,
        source: &str,
        rollup: &str,
        bucket: Range<DateTime<Utc>>,
    ) -> Result<u64>;

    /// Forgets the generations of the buckets that end after `from`. Their rows stay readable until
    /// they are aggregated again, since a recompute leaves no older generation behind.
    async fn clear_recompute_generations(&self, rollup: &str, from: DateTime<Utc>) -> Result<()>;

    /// The earliest time or window start. None if there is no table or no row.
    async fn min_timestamp(&self, archive: &str) -> Result<Option<DateTime<Utc>>>;

    /// That, and the latest time or window end.
    async fn coverage(&self, archive: &str) -> Result<Option<(DateTime<Utc>, DateTime<Utc>)>>;

    /// An entry for each id, also for an unknown one.
    async fn stats(&self, archives: &[&str]) -> Result<BTreeMap<String, Stats>>;
}
