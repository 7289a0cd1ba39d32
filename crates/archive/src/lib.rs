//! Time-series archives: the [`Repository`] trait, their lifecycle, and rollups that mend themselves.
//!
//! [`Archives`] does all of that for one tenant over a [`backend`]. Get one from
//! `sluicedb-archive-parquet`, which needs no server, or from `sluicedb-archive-postgres`.
//!
//! **Promise:** a batch is checked whole and stored whole, durably, together with the note of which
//! buckets it outdates. So no crash loses an acknowledged row or leaves a rollup wrong. Files, servers
//! and SQL are unknown here.
//!
//! ```
//! use chrono::Utc;
//! use sluicedb_archive::{
//!     Aggregation, Archives, Buckets, Column, ColumnType, Definition, Function, Period, Point,
//!     Repository, Result, Rollup, RowQuery, Scope,
//! };
//!
//! async fn daily_means(archives: &Archives) -> Result<()> {
//!     archives.ensure_database_created().await?;
//!     let meters = Definition::raw("meters").column(Column::new("kwh", ColumnType::Double));
//!     let daily = Rollup::new(Buckets::calendar(Period::Day, "Europe/Vienna"))
//!         .source("meters")
//!         .aggregate(Aggregation::new(Function::Average, "kwh"))
//!         .with_history();
//!     archives.ensure_archive_created(&meters).await?;
//!     archives.ensure_archive_created(&Definition::rollup("daily", daily)).await?;
//!
//!     archives.insert("meters", &Point::new("cellar", Utc::now()).with("kwh", 1.5)).await?;
//!     archives.settle("daily").await?;
//!     let days = archives.query("daily", &RowQuery::new(Scope::all())).await?;
//!     println!("{:?}", days.column("kwh_avg"));
//!     Ok(())
//! }
//! ```
//!
//! Calls need a tokio runtime. The feature `conformance` adds the tests that every backend must pass.

pub mod backend;
#[cfg(feature = "conformance")]
pub mod conformance;
mod definition;
mod error;
mod formula;
mod grid;
pub mod limits;
mod ndjson;
mod point;
mod query;
mod repository;
mod rollup;
mod service;
mod spans;
mod status;
mod time;
mod value;

pub use arrow_array;
pub use arrow_schema;
pub use chrono;
pub use definition::{Column, ComputedColumn, Definition, Kind, physical_name};
pub use error::{Error, InvalidRow, Problem, Result};
pub use grid::{Buckets, Period};
pub use point::{ImportMode, Imported, Inserted, Point, WindowPoint};
pub use query::{AggregateQuery, Answer, Bins, Condition, RowQuery, Scope};
pub use repository::{Batches, Repository};
pub use rollup::{Aggregation, Function, Rollup};
pub use service::Archives;
pub use status::{
    ComputedState, ComputedStatus, Coverage, Health, Job, JobState, RollupStatus, State, Stats,
    Status, Transition,
};
/// The runtime that calls need, and whose readers and writers an export takes.
pub use tokio;
pub use value::{ColumnType, Value};
