use serde::{Deserialize, Serialize};
use sluicedb_expr::AggregateFunction;

use super::{Ranking, SortKey};

/// Window functions over one order. Rows that tie go by the order of all their columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The columns of `PARTITION BY`.
    pub partition_by: Vec<usize>,
    /// The order within a partition. Rows that tie in it are *peers*.
    pub order: Vec<SortKey>,
    /// The functions.
    pub calls: Vec<WindowCall>,
}

/// One window function over a column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    /// The function.
    pub function: WindowFunction,
    /// The column that it reads; none for a rank or `count(*)`.
    pub argument: Option<usize>,
    /// The rows that it reads. A rank or a shift ignores it.
    pub frame: Frame,
}

/// What a [`WindowCall`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WindowFunction {
    /// A `BIGINT` from 1 on.
    Rank(Ranking),
    /// `lead` or `lag`.
    Shift {
        /// How many rows further on the value is taken. It is negative for `lag`.
        by: i64,
        /// The column, of the argument's type, that is used if there is no such row.
        default: Option<usize>,
    },
    /// `first_value`.
    First,
    /// `last_value`.
    Last,
    /// `nth_value`, counted from 1.
    Nth(i64),
    /// `min`, `max`, or an aggregate that has running totals.
    Aggregate(AggregateFunction),
    /// `string_agg` or `array_agg`. Peers that the frame does not part go by value.
    Collect {
        /// Which of the two.
        function: AggregateFunction,
        /// The column of what comes before each text but the first.
        separator: Option<usize>,
        /// The column that is true for the rows that count, if not all do.
        filter: Option<usize>,
    },
}

/// The rows of its partition that a row's function reads. Both bounds are inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// What the bounds count.
    pub units: FrameUnits,
    /// Where it starts.
    pub start: FrameBound,
    /// Where it ends.
    pub end: FrameBound,
}

/// What the bounds of a [`Frame`] count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameUnits {
    /// Rows.
    Rows,
    /// Values of the order's key.
    Range,
    /// Sets of peers.
    Groups,
}

/// One end of a [`Frame`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameBound {
    /// The partition's own end.
    Unbounded,
    /// The row, and unless the units are rows, its peers.
    Current,
    /// So many rows or groups further on. It is negative for `PRECEDING`.
    Offset(i64),
    /// For a range: the column that has the order's only key, moved by the offset. It has the key's
    /// type, and is NULL just where the key is.
    Value(usize),
}
