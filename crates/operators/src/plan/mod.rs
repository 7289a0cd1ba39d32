//! The stream plan. Its serde form is stored in the catalog, so it only ever gains variants.

mod appends;
mod window;

use serde::{Deserialize, Serialize};
use sluicedb_expr::{AggregateFunction, Expr};
use sluicedb_rows::{Column, ColumnType};

pub use self::window::{Frame, FrameBound, FrameUnits, Window, WindowCall, WindowFunction};

/// A view's query as a tree of operators, before it is spread over workers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Plan {
    /// The operator at the root.
    pub operator: Operator,
    /// Its inputs. There is one, unless the operator says otherwise.
    pub inputs: Vec<Plan>,
    /// The types of its output columns.
    pub types: Vec<ColumnType>,
}

/// One step of a query. Columns of an input are named by position.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    /// Some columns, perhaps none, of a table or view. It has no inputs.
    Scan {
        /// Its id in the catalog.
        relation: u32,
        /// The columns, as the catalog has them.
        columns: Vec<Column>,
    },
    /// The rows for which a boolean expression is true.
    Filter(Expr),
    /// One column for each expression.
    Project(Vec<Expr>),
    /// The columns of the left input, then those of the right.
    Join(Join),
    /// The grouping columns, then one column for each call.
    Aggregate(Aggregate),
    /// The rows of all inputs, which have the same types.
    Union,
    /// The first rows of each group: the input's columns, then any rank.
    Top(Top),
    /// One row of no columns. It has no inputs.
    Unit,
    /// For each row, one row for each list of expressions. All lists have the same types.
    Expand(Vec<Vec<Expr>>),
    /// Puts their elements in place of these arrays, side by side, with NULLs after the shorter ones.
    Unnest(Vec<usize>),
    /// The input's columns, then one column for each call.
    Window(Window),
    /// The rows of the left input that compare in some way with the only value of the right.
    Threshold(Threshold),
    /// The grouping columns, then their values as one string or array.
    Collect(Collect),
    /// What another operator gives, which forgets state that a last input says is of no more use.
    Expiring(Expiring),
    /// The input's first column, the start and the end of the row's session, and the other columns.
    Session(Session),
}

impl Operator {
    /// The output columns by whose vnode an operator with state leaves its rows, if there are such.
    pub(crate) fn output_key(&self, left_width: usize) -> Option<Vec<usize>> {
        match self {
            Self::Aggregate(aggregate) => Some((0..aggregate.group_by.len()).collect()),
            Self::Top(top) => Some(top.group_by.clone()),
            // The key of a side that can be padded no longer says where a row is.
            Self::Join(join) => (join.kind != JoinKind::Full).then(|| {
                let column = |&(left, right): &(usize, usize)| match join.kind {
                    JoinKind::Right => left_width + right,
                    _ => left,
                };
                join.keys.iter().map(column).collect()
            }),
            Self::Collect(collect) => Some((0..collect.group_by.len()).collect()),
            Self::Window(window) => Some(window.partition_by.clone()),
            Self::Session(session) => {
                let moved = |&at: &usize| if at == 0 { 0 } else { at + 2 };
                Some(session.partition_by.iter().map(moved).collect())
            }
            Self::Unit | Self::Threshold(_) => Some(Vec::new()),
            Self::Expiring(expiring) => expiring.operator.output_key(left_width),
            Self::Scan { .. }
            | Self::Filter(_)
            | Self::Project(_)
            | Self::Union
            | Self::Expand(_)
            | Self::Unnest(_) => None,
        }
    }
}

/// Which unmatched rows a join keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JoinKind {
    /// None.
    Inner,
    /// Those of the left input.
    Left,
    /// Those of the right input.
    Right,
    /// Those of both.
    Full,
}

/// A join on equal keys and a further condition.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Join {
    /// Which unmatched rows are kept.
    pub kind: JoinKind,
    /// Pairs of a left and a right column of one type. With none, every pair of rows is a candidate.
    pub keys: Vec<(usize, usize)>,
    /// Whether a NULL in the keys matches a NULL.
    pub nulls_match: bool,
    /// What else must be true of a pair, over the output columns.
    pub condition: Option<Expr>,
}

/// `GROUP BY`. With no grouping columns it has exactly one row, even over no input.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregate {
    /// The grouping columns.
    pub group_by: Vec<usize>,
    /// The aggregates; with none, this is `DISTINCT`.
    pub calls: Vec<AggregateCall>,
    /// Whether the input never takes a row back. `min` and `max` then keep only their results.
    #[serde(default)]
    pub is_append_only: bool,
}

/// `LIMIT` and `OFFSET` within each group. Rows that tie go by the order of all their columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Top {
    /// The grouping columns.
    pub group_by: Vec<usize>,
    /// The order within a group.
    pub order: Vec<SortKey>,
    /// How many places are skipped. It is not negative.
    pub offset: i64,
    /// How many places are kept. It is not negative.
    pub limit: Option<i64>,
    /// Gives each row a `BIGINT` from 1 on, which is then its place.
    pub ranking: Option<Ranking>,
    /// Whether the input never takes a row back. Rows beyond the limit are then not kept.
    #[serde(default)]
    pub is_append_only: bool,
}

/// One key of an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    /// The column.
    pub column: usize,
    /// Whether greater values come first.
    pub descending: bool,
    /// Whether NULL comes before all values.
    pub nulls_first: bool,
}

/// How rows that tie are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ranking {
    /// Each has a number of its own.
    RowNumber,
    /// They share the first one's number, and leave a gap.
    Rank,
    /// They share a number, and leave no gap.
    DenseRank,
}

/// One aggregate function over a column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    /// The function.
    pub function: AggregateFunction,
    /// The column that it reads; none for `count(*)`.
    pub argument: Option<usize>,
}

/// A filter whose bound moves. The right input has at most one row, of one value of the column's type.
/// Nothing passes if there is none, or it is NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Threshold {
    /// The column of the left input.
    pub column: usize,
    /// How it must compare with the bound.
    pub comparison: Comparison,
}

/// How a value compares with a bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    /// `<`.
    Less,
    /// `<=`.
    LessOrEqual,
    /// `>`.
    Greater,
    /// `>=`.
    GreaterOrEqual,
}

/// `string_agg` or `array_agg`. Each group that has input has a row, whatever the filter says. With no
/// grouping columns there is exactly one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Collect {
    /// The grouping columns.
    pub group_by: Vec<usize>,
    /// The function.
    pub function: AggregateFunction,
    /// The column that it reads.
    pub argument: usize,
    /// For `string_agg`, the column that goes before each value but the first.
    pub separator: Option<usize>,
    /// The order of the values. Ties go by the value, with NULL last, and then by the separator.
    pub order: Vec<SortKey>,
    /// A boolean column that must be true for a value to count.
    pub filter: Option<usize>,
}

/// Runs of rows that are less than a gap apart. The input's first column is their time, and a row
/// without one is dropped.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Session {
    /// The columns that the rows of a session share.
    pub partition_by: Vec<usize>,
    /// A session ends so long after its last row. It is above 0.
    pub gap_micros: i64,
}

/// An operator whose old state may be deleted. It has that operator's inputs, and then one with at most
/// one row: a *bound* for each of the columns, of its type.
///
/// The planner promises that after the step that brings a bound, no row whose column is below it is
/// added, removed or matched. NULL is below nothing, and nothing is below NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Expiring {
    /// A join, an aggregate, a top, a collect or a session.
    pub operator: Box<Operator>,
    /// For each of its inputs, the column by which rows expire: any in a join, and otherwise a grouping
    /// column. In a session it is the time, and rows expire once their session's end is below its bound.
    pub columns: Vec<Option<usize>>,
}
