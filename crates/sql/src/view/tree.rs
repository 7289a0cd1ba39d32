//! A view's query with columns named by ids that are unique in it, so that parts can move freely.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{self, DFSchema, ExprSchema};
use datafusion::logical_expr::{Expr, SortExpr};
use sluicedb_expr::AggregateFunction;
use sluicedb_operators::{JoinKind, Ranking};
use sluicedb_rows::{Column, ColumnType};

use crate::limits::MAX_QUERY_PARTS;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id(usize);

pub(super) type Ids = BTreeSet<Id>;

impl Id {
    pub(super) fn expr(self) -> Expr {
        Expr::Column(common::Column::new_unqualified(self.0.to_string()))
    }

    fn of(column: &common::Column) -> Self {
        Self(column.name.parse().expect("columns are named by their ids"))
    }
}

/// The columns that some expressions read.
pub(super) fn read_by<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Ids {
    exprs
        .into_iter()
        .flat_map(Expr::column_refs)
        .map(Id::of)
        .collect()
}

/// `expr` with the given values in place of their columns.
pub(super) fn substitute(expr: Expr, values: &[(Id, Expr)]) -> Expr {
    let replace = |expr: Expr| {
        let Expr::Column(column) = &expr else {
            return Ok(Transformed::no(expr));
        };
        Ok(match values.iter().find(|(id, _)| *id == Id::of(column)) {
            Some((_, value)) => Transformed::yes(value.clone()),
            None => Transformed::no(expr),
        })
    };
    expr.transform_up(replace).expect("no step can fail").data
}

pub(super) enum Node {
    Scan {
        relation: u32,
        columns: Vec<(Id, Column)>,
    },
    Filter {
        input: Box<Node>,
        conditions: Vec<Expr>,
    },
    /// The columns of the input, and some more.
    Extend {
        input: Box<Node>,
        values: Vec<(Id, Expr)>,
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
        calls: Vec<(Id, Call)>,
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
}

/// Keeps the first rows of each group.
pub(super) struct Top {
    /// The columns of the input that come out.
    pub(super) carried: Ids,
    pub(super) groups: Vec<Expr>,
    pub(super) order: Vec<SortExpr>,
    pub(super) offset: i64,
    pub(super) limit: Option<i64>,
    pub(super) rank: Option<(Id, Ranking)>,
}

/// What stands in while a node is taken to build another.
impl Default for Node {
    fn default() -> Self {
        let (inputs, ids) = (Vec::new(), Vec::new());
        Self::Union { inputs, ids }
    }
}

#[derive(Clone)]
pub(super) struct Call {
    pub(super) function: AggregateFunction,
    pub(super) argument: Option<Expr>,
    pub(super) distinct: bool,
}

impl Node {
    pub(super) fn filtered(self, conditions: Vec<Expr>) -> Self {
        if conditions.is_empty() {
            return self;
        }
        Self::Filter {
            input: Box::new(self),
            conditions,
        }
    }

    pub(super) fn columns(&self) -> Ids {
        match self {
            Self::Scan { columns, .. } => ids(columns),
            Self::Filter { input, .. } => input.columns(),
            Self::Extend { input, values } => &input.columns() | &ids(values),
            Self::Join { left, right, .. } => &left.columns() | &right.columns(),
            Self::Aggregate { groups, calls, .. } => &ids(groups) | &ids(calls),
            Self::Union { ids, .. } => ids.iter().copied().collect(),
            Self::Top { top, .. } => &top.carried | &ids(top.rank.as_slice()),
        }
    }

    pub(super) fn joined(self, kind: JoinKind, right: Self, conditions: Vec<Expr>) -> Self {
        let (left, right) = (Box::new(self), Box::new(right));
        Self::Join {
            kind,
            left,
            right,
            conditions,
        }
    }
}

pub(super) fn ids<T>(columns: &[(Id, T)]) -> Ids {
    columns.iter().map(|(id, _)| *id).collect()
}

/// The types of all columns of a tree, and the number of its scans.
#[derive(Debug, Default)]
pub(super) struct Columns(Vec<(ColumnType, FieldRef)>, usize);

impl Columns {
    pub(super) fn add(&mut self, column_type: ColumnType) -> Id {
        let id = self.0.len();
        let field = Column::new(0, id.to_string(), column_type).to_arrow();
        self.0.push((column_type, field.into()));
        Id(id)
    }

    /// Subqueries and grouping sets read their inputs again, so a short query may have a vast tree.
    pub(super) fn count_scan(&mut self) -> Result<()> {
        self.1 += 1;
        if self.1 > MAX_QUERY_PARTS {
            return Err(Error::TooLarge(format!(
                "the view would read tables more than {MAX_QUERY_PARTS} times; move some of its subqueries to another view"
            )));
        }
        Ok(())
    }

    pub(super) fn column_type(&self, id: Id) -> ColumnType {
        self.0[id.0].0
    }

    pub(super) fn type_of(&self, expr: &Expr) -> Result<ColumnType> {
        let input: Vec<_> = read_by([expr]).into_iter().map(Some).collect();
        Ok(self.compile(expr, &input)?.1)
    }

    /// The expression as it is stored, for an input with the given columns. Some have no id.
    pub(super) fn compile(
        &self,
        expr: &Expr,
        input: &[Option<Id>],
    ) -> Result<(sluicedb_expr::Expr, ColumnType)> {
        if let Expr::Column(column) = expr {
            let id = Id::of(column);
            let position = input.iter().position(|known| *known == Some(id));
            let position = position.expect("an input has the columns that are read from it");
            return Ok((sluicedb_expr::Expr::column(position), self.column_type(id)));
        }
        let field = |(position, id): (usize, &Option<Id>)| match id {
            Some(id) => self.0[id.0].1.clone(),
            None => Field::new(format!("unread {position}"), DataType::Boolean, true).into(),
        };
        let fields: Vec<_> = input.iter().enumerate().map(field).collect();
        let schema = DFSchema::try_from(Schema::new(fields))?;
        Ok(sluicedb_expr::Expr::from_datafusion(expr, &schema)?)
    }
}

impl ExprSchema for Columns {
    fn field_from_column(&self, column: &common::Column) -> common::Result<&FieldRef> {
        Ok(&self.0[Id::of(column).0].1)
    }
}
