//! What can be told about an archive.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use arrow_schema::SchemaRef;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{ComputedColumn, Definition};

/// Where an archive is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// It is defined, and has no table.
    Created,
    /// It takes inserts and answers queries.
    Activated,
    /// It keeps its rows, and can be exported and imported into.
    Disabled,
    /// Its table could not be made.
    Failed,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// An archive as it is now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// What it was created from, with its present retention.
    pub definition: Definition,
    /// Its state.
    pub state: State,
    /// The columns that can be read. A rollup has its results from its first activation on.
    pub schema: SchemaRef,
    /// How old its rows may get.
    pub retention: Option<Duration>,
    /// Its computed columns, with their formulas in stored names.
    pub computed: Vec<ComputedStatus>,
    /// How far it is, if it is a rollup that has been activated.
    pub rollup: Option<RollupStatus>,
}

/// A computed column as it is now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ComputedStatus {
    /// The column, with the formula whose values are read.
    pub column: ComputedColumn,
    /// Its state.
    pub state: ComputedState,
    /// How often its formula has been changed.
    pub version: u32,
    /// The formula of the next version, while that is written beside this one.
    pub next_formula: Option<String>,
}

/// Where a computed column is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ComputedState {
    /// New rows get it.
    Pending,
    /// Old rows are getting it.
    Backfilling,
    /// It can be read.
    Active,
    /// Its backfill failed. Backfill it again, or remove it.
    Failed,
}

/// How far a rollup is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RollupStatus {
    /// The end of the last finished bucket.
    pub watermark: DateTime<Utc>,
    /// Buckets that end at or before this keep their rows.
    pub frozen_until: Option<DateTime<Utc>>,
    /// The finished buckets that writes to a source have outdated, and that no job has taken yet.
    pub dirty: Vec<Range<DateTime<Utc>>>,
    /// The outdated buckets that lay beyond its reach. A manual recompute mends them.
    pub left_out: Vec<Range<DateTime<Utc>>>,
    /// The latest recomputed ranges, each with its generation. All else has generation 0.
    pub generations: Vec<(Range<DateTime<Utc>>, u64)>,
    /// Its latest jobs, oldest first.
    pub jobs: Vec<Job>,
}

/// A recompute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// Its number in its rollup, which is also the generation that it writes.
    pub id: u64,
    /// Its state.
    pub state: JobState,
    /// The rows that it has written.
    pub rows: u64,
    /// The buckets that it has computed. Stretches without data are passed over.
    pub windows: u64,
    /// Why it failed.
    pub error: Option<String>,
}

/// Where a job is in its life. A chunk's rows are swapped in by one transaction, so that has no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobState {
    /// It has not begun.
    Pending,
    /// Some of its chunks are done.
    Running,
    /// All are.
    Completed,
    /// It failed, or was cancelled.
    Failed,
    /// The active job with this id has taken over its range.
    Coalesced(u64),
}

/// An entry of the audit trail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transition {
    /// When it happened.
    pub at: DateTime<Utc>,
    /// The state after it. None means deleted.
    pub to: Option<State>,
    /// Why it failed.
    pub error: Option<String>,
}

/// An archive, and the times that it has rows for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Coverage {
    /// The archive. Its definition has its buckets and functions.
    pub status: Status,
    /// From its first time or window start to its last time or window end. None if it is empty.
    pub range: Option<(DateTime<Utc>, DateTime<Utc>)>,
}

/// What an archive takes up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Its rows, with those that have expired and are not yet dropped.
    pub rows: u64,
    /// Its size in storage.
    pub bytes: u64,
    /// Whether all of it is there.
    pub health: Health,
}

impl Stats {
    /// For a backend to report.
    pub fn new(rows: u64, bytes: u64, health: Health) -> Self {
        Self {
            rows,
            bytes,
            health,
        }
    }

    /// Whether the archive has a table.
    pub fn table_exists(&self) -> bool {
        self.health != Health::Unknown
    }
}

/// The condition of an archive's storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// It has no table.
    #[default]
    Unknown,
    /// All is well.
    Good,
    /// All rows are there, but upkeep fails.
    Warning,
    /// Rows are missing.
    Critical,
}
