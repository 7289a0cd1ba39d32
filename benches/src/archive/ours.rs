//! The Parquet backend, through the repository trait and through SQL.

use std::path::Path;
use std::time::Duration;

use chrono::DateTime;
use sluicedb::Connection;
use sluicedb::arrow::array::RecordBatch;
use sluicedb_archive::{
    AggregateQuery, Aggregation, Archives, Bins, Buckets, Column, ColumnType, Definition, Function,
    Repository, Rollup, Scope,
};
use sluicedb_archive_parquet::ParquetArchives;
use tokio::runtime::Runtime;

use super::Workload;
use super::input::{self, START_SECONDS, STEP_SECONDS, metrics};
use crate::Result;

const HOUR: Duration = Duration::from_secs(3600);

pub(super) struct Api {
    archives: Archives,
    runtime: Runtime,
}

fn averages() -> impl Iterator<Item = Aggregation> {
    metrics().map(|name| Aggregation::new(Function::Average, &name))
}

impl Api {
    pub(super) fn open(directory: &Path) -> Result<Self> {
        Ok(Self {
            archives: ParquetArchives::open(directory)?.tenant("bench")?,
            runtime: Runtime::new()?,
        })
    }

    /// Each batch is durable before the next is given. At the end all rows are in Parquet files.
    pub(super) fn ingest(&self, points: &Path) -> Result {
        let columns = metrics().map(|name| Column::new(name, ColumnType::Double));
        let definition = columns.fold(Definition::raw("m"), Definition::column);
        self.runtime.block_on(async {
            self.archives.ensure_database_created().await?;
            self.archives.ensure_archive_created(&definition).await?;
            for batch in input::read(points)? {
                self.archives.insert_batches("m", &[batch?]).await?;
            }
            Ok(self.archives.flush("m").await?)
        })
    }

    /// What the background does a minute later: merges the late rows in.
    pub(super) fn compact(&self) -> Result {
        Ok(self.runtime.block_on(self.archives.compact("m"))?)
    }

    pub(super) fn export(&self, workload: Workload) -> Result {
        match self
            .runtime
            .block_on(self.archives.export("m", None, tokio::io::sink()))?
        {
            rows if rows == workload.rows() => Ok(()),
            rows => Err(format!("the export has {rows} rows").into()),
        }
    }

    pub(super) fn roll_up(&self) -> Result {
        let rollup = Rollup::new(Buckets::fixed(HOUR)).source("m").with_history();
        let definition = Definition::rollup("hourly", averages().fold(rollup, Rollup::aggregate));
        self.runtime.block_on(async {
            self.archives.ensure_archive_created(&definition).await?;
            self.archives.settle("hourly").await?;
            Ok(self.archives.flush("hourly").await?)
        })
    }

    pub(super) fn downsample(&self, archive: &str, workload: Workload) -> Result<Vec<RecordBatch>> {
        let time = |seconds: i64| {
            DateTime::from_timestamp(START_SECONDS + seconds, 0).ok_or("too many rows")
        };
        let scope = Scope::between(time(0)?..time(workload.steps() as i64 * STEP_SECONDS)?);
        let query = averages().fold(
            AggregateQuery::new(scope).group_by("entity"),
            AggregateQuery::aggregate,
        );
        let answer =
            self.runtime
                .block_on(self.archives.downsample(archive, &query, Bins::of(HOUR)))?;
        Ok(vec![answer.rows])
    }
}

pub(super) struct Sql(Connection);

fn listed(form: impl Fn(String) -> String) -> String {
    metrics().map(form).collect::<Vec<String>>().join(", ")
}

impl Sql {
    /// Closing moves the last rows into Parquet files.
    pub(super) fn ingest(directory: &Path, points: &Path) -> Result {
        let mut connection = crate::machine::database(directory).open()?.connect();
        connection.execute(format!(
            "CREATE ARCHIVE m ({})",
            listed(|own| own + " DOUBLE PRECISION")
        ))?;
        for batch in input::read(points)? {
            connection.append("m", [batch?])?;
        }
        Ok(())
    }

    pub(super) fn compact(directory: &Path) -> Result<Self> {
        let mut connection = crate::machine::database(directory).open()?.connect();
        connection.execute("VACUUM m")?;
        Ok(Self(connection))
    }

    pub(super) fn roll_up(&mut self) -> Result {
        let averages = listed(|own| format!("avg({own})"));
        Ok(self.0.execute_script(&format!(
            "CREATE ROLLUP hourly ON m ({averages}) WITH (bucket = '1 hour'); VACUUM"
        ))?)
    }

    pub(super) fn downsample(&mut self, is_from_rollup: bool) -> Result<Vec<RecordBatch>> {
        let query = match is_from_rollup {
            true => format!(
                "SELECT window_start, entity, {} FROM hourly",
                listed(|own| own + "_avg")
            ),
            false => format!(
                "SELECT time_bucket('1 hour', ts), entity, {} FROM m GROUP BY 1, 2",
                listed(|own| format!("avg({own})"))
            ),
        };
        Ok(self
            .0
            .query(&(query + " ORDER BY 1, 2"))?
            .collect::<sluicedb::Result<_>>()?)
    }
}
