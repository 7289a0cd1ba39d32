//! The stream plan. Its serde form is stored in the catalog, so it only ever gains variants.

use serde::{Deserialize, Serialize};
use sluicedb_expr::{AggregateFunction, Expr};
use sluicedb_rows::{Column, ColumnType};

/// A view's query as a tree of operators, before it is spread over workers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Plan {
    /// The operator at the root.
    pub operator: Operator,
    /// Its inputs: none for a scan, left and right for a join, several for a union, otherwise one.
    pub inputs: Vec<Plan>,
    /// The types of its output columns.
    pub types: Vec<ColumnType>,
}

/// One step of a query. Columns of an input are named by position.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    /// Some columns, perhaps none, of a table or view.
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
            Self::Scan { .. } | Self::Filter(_) | Self::Project(_) | Self::Union => None,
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
