//! Queries, and their answers.

use std::ops::Range;
use std::time::Duration;

use arrow_array::RecordBatch;
use chrono::{DateTime, Utc};

use crate::time::{length, micros};
use crate::{Aggregation, Value};

/// What a column's value must be. As in SQL, NULL passes nothing but `IsNull`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Condition {
    /// `=`
    Equal(Value),
    /// `!=`
    NotEqual(Value),
    /// `<`
    Less(Value),
    /// `<=`
    LessOrEqual(Value),
    /// `>`
    Greater(Value),
    /// `>=`
    GreaterOrEqual(Value),
    /// Text that matches a pattern with `%` and `_`, which a backslash escapes.
    Like(String),
    /// One of these.
    In(Vec<Value>),
    /// None of these.
    NotIn(Vec<Value>),
    /// From the first to the second, with both.
    Between(Value, Value),
    /// NULL.
    IsNull,
    /// Anything else.
    IsNotNull,
}

/// The rows that a query is about. At first that is all of them.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Scope {
    pub(crate) entity_type: Option<String>,
    pub(crate) entities: Vec<String>,
    pub(crate) from: Option<i64>,
    pub(crate) to: Option<i64>,
    pub(crate) filters: Vec<(String, Condition)>,
}

impl Scope {
    /// All rows.
    pub fn all() -> Self {
        Self::default()
    }

    /// The rows in `[start, end)`, or the windows that overlap it.
    pub fn between(range: Range<DateTime<Utc>>) -> Self {
        Self::all().from(range.start).to(range.end)
    }

    /// Rows from this time on, or windows that end after it.
    pub fn from(mut self, time: DateTime<Utc>) -> Self {
        self.from = Some(micros(time));
        self
    }

    /// Rows before this time, or windows that start before it.
    pub fn to(mut self, time: DateTime<Utc>) -> Self {
        self.to = Some(micros(time));
        self
    }

    /// Rows of this entity type, which are all of an archive's or none.
    pub fn of_type(mut self, entity_type: impl Into<String>) -> Self {
        self.entity_type = Some(entity_type.into());
        self
    }

    /// Rows of these entities. An empty list means all.
    pub fn entities(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.entities.extend(ids.into_iter().map(Into::into));
        self
    }

    /// Rows that also meet this condition.
    pub fn filter(mut self, column: impl Into<String>, condition: Condition) -> Self {
        self.filters.push((column.into(), condition));
        self
    }
}

/// A query for rows. They come in the order of their key, which also breaks ties.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct RowQuery {
    pub(crate) scope: Scope,
    pub(crate) columns: Vec<String>,
    /// Each with whether it descends.
    pub(crate) order: Vec<(String, bool)>,
    pub(crate) offset: usize,
    pub(crate) page_size: Option<usize>,
    pub(crate) limit: Option<usize>,
}

impl RowQuery {
    /// Every column of these rows.
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            ..Self::default()
        }
    }

    /// Only these columns, in this order.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds a sort key, with NULL last.
    pub fn ascending(mut self, column: impl Into<String>) -> Self {
        self.order.push((column.into(), false));
        self
    }

    /// Adds a sort key, with NULL first.
    pub fn descending(mut self, column: impl Into<String>) -> Self {
        self.order.push((column.into(), true));
        self
    }

    /// Skips this many rows.
    pub fn offset(mut self, rows: usize) -> Self {
        self.offset = rows;
        self
    }

    /// Returns at most this many rows.
    pub fn page_size(mut self, rows: usize) -> Self {
        self.page_size = Some(rows);
        self
    }

    /// Caps the whole result, inside which pages are cut.
    pub fn limit(mut self, rows: usize) -> Self {
        self.limit = Some(rows);
        self
    }
}

/// A query for aggregates. Its result has the groups' columns, then one for each aggregation.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct AggregateQuery {
    pub(crate) scope: Scope,
    pub(crate) aggregations: Vec<Aggregation>,
    pub(crate) groups: Vec<String>,
}

impl AggregateQuery {
    /// It needs an aggregation.
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            ..Self::default()
        }
    }

    /// Adds a result. A time-weighted one over raw rows needs a scope with both bounds.
    pub fn aggregate(mut self, aggregation: Aggregation) -> Self {
        self.aggregations.push(aggregation);
        self
    }

    /// Gives a row for each value of a column, in ascending order.
    pub fn group_by(mut self, column: impl Into<String>) -> Self {
        self.groups.push(column.into());
        self
    }
}

/// How a downsampling query cuts its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bins(pub(crate) Cut);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cut {
    Count(usize),
    Width(i64),
}

impl Bins {
    /// About this many: of whole seconds over raw rows, and of whole windows over the others.
    pub fn about(count: usize) -> Self {
        Self(Cut::Count(count))
    }

    /// Of this width, which must be a whole number of windows where those lie on a grid.
    pub fn of(width: Duration) -> Self {
        Self(Cut::Width(length(width)))
    }
}

/// The result of a query.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The rows, with the Arrow types of their [`ColumnType`](crate::ColumnType)s.
    pub rows: RecordBatch,
    /// The rows of all pages.
    pub total: u64,
}

impl Answer {
    /// The values of a column, if there is one of this name.
    pub fn column(&self, name: &str) -> Option<Vec<Value>> {
        let array = self.rows.column_by_name(&crate::physical_name(name))?;
        (0..array.len())
            .map(|row| Value::of_array(array, row))
            .collect()
    }
}
