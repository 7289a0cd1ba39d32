//! How a rollup is computed. The serde forms here are stored and exported, so they never change.

use std::ops::Range;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::time::{ALWAYS, DAY, length, micros};
use crate::{Buckets, Value, physical_name};

/// How far back a time-weighted function looks for its opening value, unless it is told.
pub(crate) const LOOK_BACK: i64 = 35 * DAY;

/// The sources, buckets and aggregations of a rollup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Rollup {
    pub(crate) buckets: Buckets,
    pub(crate) sources: Vec<Source>,
    pub(crate) aggregations: Vec<Aggregation>,
    pub(crate) lag_micros: i64,
    pub(crate) look_back_micros: i64,
    pub(crate) reach_micros: Option<i64>,
    pub(crate) covers_history: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) archive: String,
    pub(crate) from: Option<i64>,
    pub(crate) to: Option<i64>,
}

impl Source {
    pub(crate) fn span(&self) -> Range<i64> {
        self.from.unwrap_or(ALWAYS.start)..self.to.unwrap_or(ALWAYS.end)
    }
}

impl Rollup {
    /// It needs a source and an aggregation.
    pub fn new(buckets: Buckets) -> Self {
        Self {
            buckets,
            sources: Vec::new(),
            aggregations: Vec::new(),
            lag_micros: 0,
            look_back_micros: LOOK_BACK,
            reach_micros: None,
            covers_history: false,
        }
    }

    /// Takes all times from this archive.
    pub fn source(self, archive: impl Into<String>) -> Self {
        self.source_between(archive, None, None)
    }

    /// Takes the times in `[from, to)` from this archive. The spans of sources must be disjoint, and
    /// end on the edges of buckets.
    pub fn source_between(
        mut self,
        archive: impl Into<String>,
        from: Option<DateTime<Utc>>,
        to: Option<DateTime<Utc>>,
    ) -> Self {
        self.sources.push(Source {
            archive: archive.into(),
            from: from.map(micros),
            to: to.map(micros),
        });
        self
    }

    /// Adds a result for each bucket and entity.
    pub fn aggregate(mut self, aggregation: Aggregation) -> Self {
        self.aggregations.push(aggregation);
        self
    }

    /// How long after its end a bucket is finished. Until then its rows are provisional.
    pub fn lag(mut self, lag: Duration) -> Self {
        self.lag_micros = length(lag);
        self
    }

    /// How far before a bucket its time-weighted functions look for a value. The default is 35 days.
    pub fn look_back(mut self, look_back: Duration) -> Self {
        self.look_back_micros = length(look_back);
        self
    }

    /// Late points mend only the buckets that are at most this old. The rest is reported.
    pub fn recompute_reach(mut self, reach: Duration) -> Self {
        self.reach_micros = Some(length(reach));
        self
    }

    /// Starts a backfill when it is first activated.
    pub fn with_history(mut self) -> Self {
        self.covers_history = true;
        self
    }

    /// Its buckets.
    pub fn buckets(&self) -> &Buckets {
        &self.buckets
    }

    /// Its results.
    pub fn aggregations(&self) -> &[Aggregation] {
        &self.aggregations
    }

    /// The ids of its sources.
    pub fn source_ids(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|source| source.archive.as_str())
    }
}

/// What is computed over the values of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Function {
    /// How many are not NULL.
    Count,
    /// Their sum.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// Their mean.
    Average,
    /// Their mean, each weighted by how long it held.
    TimeWeightedAverage,
    /// How long the value was a given one. See [`Aggregation::state_duration`].
    StateDuration,
    /// That of the earliest row, even if it is NULL.
    First,
    /// That of the latest row, even if it is NULL.
    Last,
}

impl Function {
    /// What follows the column's name in that of the result.
    pub fn token(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Min => "min",
            Self::Max => "max",
            Self::Average => "avg",
            Self::TimeWeightedAverage => "twavg",
            Self::StateDuration => "stateduration",
            Self::First => "first",
            Self::Last => "last",
        }
    }

    pub(crate) fn is_time_weighted(self) -> bool {
        matches!(self, Self::TimeWeightedAverage | Self::StateDuration)
    }
}

/// A function of a column, in a query or a rollup. Over a rollup it names the original column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Aggregation {
    pub(crate) column: String,
    pub(crate) function: Function,
    /// A number, boolean or text.
    pub(crate) state: Option<serde_json::Value>,
    name: String,
}

impl Aggregation {
    /// Its result is called `<column>_<token>`.
    pub fn new(function: Function, column: &str) -> Self {
        let column = physical_name(column);
        Self {
            name: format!("{column}_{}", function.token()),
            column,
            function,
            state: None,
        }
    }

    /// How long a column equals a finite number, a boolean or a text. It is NULL if it never does.
    pub fn state_duration(column: &str, state: impl Into<Value>) -> Self {
        let state = match state.into() {
            Value::Boolean(value) => Some(value.into()),
            Value::Integer(value) => serde_json::Number::from_i128(value).map(Into::into),
            Value::Float(value) => serde_json::Number::from_f64(value).map(Into::into),
            Value::Text(value) => Some(value.into()),
            _ => None,
        };
        Self {
            state,
            ..Self::new(Function::StateDuration, column)
        }
    }

    /// Gives its result another name.
    pub fn named(mut self, name: &str) -> Self {
        self.name = physical_name(name);
        self
    }

    /// The name of its result.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The stored name of its column.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// Its function.
    pub fn function(&self) -> Function {
        self.function
    }

    pub(crate) fn state(&self) -> Option<Value> {
        Some(match self.state.as_ref()? {
            serde_json::Value::Bool(value) => (*value).into(),
            serde_json::Value::String(text) => text.as_str().into(),
            serde_json::Value::Number(number) => match number.as_i128() {
                Some(whole) => whole.into(),
                None => number.as_f64()?.into(),
            },
            _ => return None,
        })
    }
}
