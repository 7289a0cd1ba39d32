//! The operators of a tree.

use std::rc::Rc;

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use sluicedb_operators::{Comparison, JoinKind, Ranking};
use sluicedb_rows::Column;

use super::{Id, Ids, ids};

pub(crate) enum Node {
    Scan {
        relation: u32,
        columns: Vec<(Id, Column)>,
    },
    /// Only in a one-off query: a plan that DataFusion runs as it is, and its columns.
    Planned {
        plan: Box<LogicalPlan>,
        columns: Vec<(Id, Expr)>,
    },
    /// One row of no columns.
    Unit,
    Filter {
        input: Box<Node>,
        conditions: Vec<Expr>,
    },
    /// The columns of the input, and some more.
    Extend {
        input: Box<Node>,
        values: Vec<(Id, Expr)>,
    },
    /// Each row of the input once for each list, which has a value for each of the ids.
    Expand {
        input: Box<Node>,
        lists: Vec<Vec<Expr>>,
        ids: Vec<Id>,
    },
    /// Each row of the input once for each place in the arrays, with their elements there.
    Unnest {
        input: Box<Node>,
        arrays: Vec<(Id, Expr)>,
    },
    Join {
        kind: JoinKind,
        left: Box<Node>,
        right: Box<Node>,
        conditions: Vec<Expr>,
    },
    Aggregate {
        input: Box<Node>,
        groups: Vec<(Id, Expr)>,
        calls: Vec<(Id, Expr)>,
    },
    /// The rows of all inputs. Each has a value for each of the ids.
    Union {
        inputs: Vec<(Node, Vec<Expr>)>,
        ids: Vec<Id>,
    },
    Top {
        input: Box<Node>,
        top: Top,
    },
    Window {
        input: Box<Node>,
        window: Window,
    },
    /// Only in a view: the rows whose value compares in some way with a bound that moves.
    Threshold {
        input: Box<Node>,
        value: Expr,
        comparison: Comparison,
        bound: Bound,
    },
    /// Only in a view: a join, an aggregate, a top or a session, which frees the rows of each input whose value is
    /// below a bound.
    Expiring {
        input: Box<Node>,
        limits: Vec<Option<(Expr, Bound)>>,
    },
}

/// A value over a node that has at most one row.
#[derive(Clone)]
pub(crate) struct Bound {
    pub(crate) source: Rc<Node>,
    pub(crate) value: Expr,
}

/// Keeps the first rows of each group.
pub(crate) struct Top {
    /// The columns of the input that come out. Rows that tie go by them.
    pub(crate) carried: Ids,
    pub(crate) groups: Vec<Expr>,
    pub(crate) order: Vec<SortExpr>,
    pub(crate) offset: i64,
    pub(crate) limit: Option<i64>,
    pub(crate) rank: Option<(Id, Ranking)>,
}

/// Calls that have the same partitions and order.
pub(crate) struct Window {
    /// As in [`Top`].
    pub(crate) carried: Ids,
    pub(crate) groups: Vec<Expr>,
    pub(crate) order: Vec<SortExpr>,
    pub(crate) calls: Vec<(Id, Expr)>,
}

/// What stands in while a node is taken to build another.
impl Default for Node {
    fn default() -> Self {
        let (inputs, ids) = (Vec::new(), Vec::new());
        Self::Union { inputs, ids }
    }
}

impl Node {
    pub(crate) fn filtered(self, conditions: Vec<Expr>) -> Self {
        if conditions.is_empty() {
            return self;
        }
        Self::Filter {
            input: Box::new(self),
            conditions,
        }
    }

    pub(crate) fn joined(self, kind: JoinKind, right: Self, conditions: Vec<Expr>) -> Self {
        let (left, right) = (Box::new(self), Box::new(right));
        Self::Join {
            kind,
            left,
            right,
            conditions,
        }
    }

    pub(crate) fn columns(&self) -> Ids {
        match self {
            Self::Scan { columns, .. } => ids(columns),
            Self::Planned { columns, .. } => ids(columns),
            Self::Unit => Ids::new(),
            Self::Filter { input, .. }
            | Self::Threshold { input, .. }
            | Self::Expiring { input, .. } => input.columns(),
            Self::Extend { input, values: new } | Self::Unnest { input, arrays: new } => {
                &input.columns() | &ids(new)
            }
            Self::Expand { input, ids, .. } => &input.columns() | &ids.iter().copied().collect(),
            Self::Join { left, right, .. } => &left.columns() | &right.columns(),
            Self::Aggregate { groups, calls, .. } => &ids(groups) | &ids(calls),
            Self::Union { ids, .. } => ids.iter().copied().collect(),
            Self::Top { top, .. } => &top.carried | &ids(top.rank.as_slice()),
            Self::Window { window, .. } => &window.carried | &ids(&window.calls),
        }
    }

    pub(crate) fn inputs_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Scan { .. } | Self::Planned { .. } | Self::Unit => Vec::new(),
            Self::Filter { input, .. }
            | Self::Extend { input, .. }
            | Self::Expand { input, .. }
            | Self::Unnest { input, .. }
            | Self::Aggregate { input, .. }
            | Self::Top { input, .. }
            | Self::Window { input, .. }
            | Self::Threshold { input, .. }
            | Self::Expiring { input, .. } => vec![input],
            Self::Join { left, right, .. } => vec![left, right],
            Self::Union { inputs, .. } => inputs.iter_mut().map(|(input, _)| input).collect(),
        }
    }
}
