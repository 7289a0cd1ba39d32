//! Queries as a backend gets them.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::Table;
use crate::{ColumnType, Condition, Result, Value};

/// Some rows of a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Selection {
    /// The table.
    pub table: Arc<Table>,
    /// Where their time or window start lies.
    pub starts: Range<i64>,
    /// A time after which their window ends.
    pub ends_after: Option<i64>,
    /// Their entities, in ascending order. An empty list means all.
    pub entities: Vec<String>,
    /// What their columns meet. Each value has its column's type, and is not NULL.
    pub filters: Vec<(String, Condition)>,
}

impl Selection {
    /// The rows whose time or window start lies in a range.
    pub fn new(table: Arc<Table>, starts: Range<i64>) -> Self {
        Self {
            table,
            starts,
            ends_after: None,
            entities: Vec::new(),
            filters: Vec::new(),
        }
    }
}

/// A stream of rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scan {
    /// The rows.
    pub selection: Selection,
    /// Their columns, perhaps none.
    pub columns: Vec<String>,
    /// Whether they come in the order of their key.
    pub is_ordered: bool,
    /// The most rows to give.
    pub limit: Option<usize>,
}

/// A page of rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Select {
    /// The rows.
    pub selection: Selection,
    /// Their columns.
    pub columns: Vec<String>,
    /// Their sort keys, each with whether it descends. NULL is greatest. The table's key is among them.
    pub order: Vec<(String, bool)>,
    /// The places, in that order, of the rows to give.
    pub page: Range<usize>,
}

/// Measures of rows, by bin and group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Aggregate {
    /// The rows.
    pub selection: Selection,
    /// The start of each bin, then the end of the last. A row counts in the bin that holds its time,
    /// or its whole window.
    pub edges: Vec<i64>,
    /// The columns that split a bin.
    pub groups: Vec<String>,
    /// What is computed.
    pub measures: Vec<Measure>,
    /// How long raw rows hold, if a measure needs that. Without it, a window's weight is its length.
    pub carry: Option<Carry>,
    /// More rows than this in the result are [`Error::TooManyRows`](crate::Error::TooManyRows).
    pub rows_max: usize,
}

impl Aggregate {
    /// The result's: the bin's place as a 64-bit integer, the groups, then the measures.
    pub fn schema(&self) -> Result<SchemaRef> {
        let mut fields = vec![Field::new("bin", DataType::Int64, true)];
        for group in &self.groups {
            fields.push(self.selection.table.column(group)?.to_arrow());
        }
        let measures = self.measures.iter();
        fields.extend(measures.map(|own| Field::new(&own.column, own.result.to_arrow(), true)));
        Ok(Arc::new(Schema::new(fields)))
    }
}

/// A selected row holds until its entity's next one. In each bin it has the weight of the time that
/// it holds there, and it makes a group in each such bin. Measures that are not weighted see it only
/// in the bin of its own time.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Carry {
    /// If there is one, a row does not reach a bin that starts more than this after it.
    pub reach: Option<i64>,
}

/// One result of each bin and group. All but a count are NULL where there is nothing to measure.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measure {
    /// What is computed.
    pub kind: MeasureKind,
    /// Of which column.
    pub column: String,
    /// The type of the result.
    pub result: ColumnType,
}

/// What a [`Measure`] computes. Weights are microseconds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MeasureKind {
    /// The number of values that are not NULL.
    Count,
    /// Their sum.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// The value of the row with the least key, among those in which the named column is positive.
    First(Option<String>),
    /// The same for the greatest key.
    Last(Option<String>),
    /// The sum of each value times its weight.
    Integral,
    /// The sum of the weights of the values that are not NULL.
    Duration,
    /// The sum of the weights of the values that equal this one.
    DurationOf(Value),
}

impl MeasureKind {
    /// Whether it needs the rows' weights.
    pub fn is_weighted(&self) -> bool {
        matches!(self, Self::Integral | Self::Duration | Self::DurationOf(_))
    }
}
