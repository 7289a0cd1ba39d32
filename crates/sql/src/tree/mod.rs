//! A query as a tree without subqueries. Its columns are named by ids that are unique in it, so that
//! parts can move freely.
//!
//! Every view goes through it, and so does the part of a one-off query that has subqueries.

mod conditions;
mod groups;
mod joins;
mod lower;
mod matches;
mod node;
mod place;
mod subqueries;
mod top;
mod windows;

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{self, DFSchema, ExprSchema};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, SortExpr};
use sluicedb_expr::TimeZone;
use sluicedb_rows::{Column, ColumnType};

pub(crate) use self::conditions::{all_of, can_fail};
pub(crate) use self::groups::{aggregated, is_grouping};
pub(crate) use self::joins::is_lateral;
pub(crate) use self::lower::only_when;
pub(crate) use self::node::{Bound, Node, Top, Window};
pub(crate) use self::place::key;
pub(crate) use self::subqueries::{outer_names, subquery_of};
pub(crate) use self::top::constant_count;
pub(crate) use self::windows::{counts_places, follows_input, ranking_of, window_call};
use crate::bind::Purpose;
use crate::limits::QUERY_PARTS_MAX;
use crate::{Error, Result};

/// The tree of a typed plan, with its conditions in place; the plan's columns over it; and its order.
pub(crate) fn build(
    plan: &LogicalPlan,
    columns: &mut Columns,
) -> Result<(Node, Vec<Expr>, Vec<SortExpr>)> {
    let (rows, order) = match columns.purpose {
        Purpose::View => (lower::lower(plan, None, columns)?, Vec::new()),
        Purpose::OneOff => top::lower_ordered(plan, None, columns)?,
    };
    Ok((place::conditions(rows.node, columns), rows.outputs, order))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(usize);

pub(crate) type Ids = BTreeSet<Id>;

impl Id {
    pub(crate) fn expr(self) -> Expr {
        Expr::Column(self.column())
    }

    pub(crate) fn column(self) -> common::Column {
        common::Column::new_unqualified(self.0.to_string())
    }

    /// `value` under the name of this column.
    pub(crate) fn naming(self, value: Expr) -> Expr {
        value.alias(self.0.to_string())
    }

    /// Its value among `values`, or else its own column.
    pub(crate) fn value_in(self, values: &[(Self, Expr)]) -> Expr {
        let found = values.iter().find(|(id, _)| *id == self);
        found.map_or_else(|| self.expr(), |(_, value)| value.clone())
    }

    /// None unless the expression is nothing more than a column.
    pub(crate) fn of_expr(expr: &Expr) -> Option<Self> {
        expr.try_as_col().map(Self::of)
    }

    fn of(column: &common::Column) -> Self {
        Self(column.name.parse().expect("columns are named by their ids"))
    }
}

/// The columns that some expressions read.
pub(crate) fn read_by<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Ids {
    exprs
        .into_iter()
        .flat_map(Expr::column_refs)
        .map(Id::of)
        .collect()
}

/// `expr` with the given values in place of their columns.
pub(crate) fn substitute(expr: Expr, values: &[(Id, Expr)]) -> Expr {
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

pub(crate) fn ids<T>(columns: &[(Id, T)]) -> Ids {
    columns.iter().map(|(id, _)| *id).collect()
}

pub(crate) fn is_now(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "now")
}

pub(crate) fn reads_clock(expr: &Expr) -> bool {
    (expr.exists(|part| Ok(is_now(part)))).expect("no step can fail")
}

/// What a view says of any use of the time but a comparison.
pub(crate) const CLOCK_REFUSAL: &str = "now() or current_date, other than in a condition such as `ts > now() - INTERVAL '1 hour'` that all rows must meet,";

/// The types of all columns of a tree.
#[derive(Debug)]
pub(crate) struct Columns {
    fields: Vec<(ColumnType, FieldRef)>,
    scans: usize,
    purpose: Purpose,
}

impl Columns {
    pub(crate) fn new(purpose: Purpose) -> Self {
        Self {
            fields: Vec::new(),
            scans: 0,
            purpose,
        }
    }

    pub(crate) fn add(&mut self, column_type: ColumnType) -> Id {
        let id = self.fields.len();
        let field = Column::new(0, id.to_string(), column_type).to_arrow();
        self.fields.push((column_type, field.into()));
        Id(id)
    }

    /// A view's scan, and the ids of its columns.
    pub(crate) fn scan(&mut self, relation: u32, columns: &[Column]) -> Result<(Node, Vec<Id>)> {
        self.count_scan()?;
        let ids: Vec<Id> = columns
            .iter()
            .map(|own| self.add(own.column_type))
            .collect();
        let columns = ids.iter().copied().zip(columns.iter().cloned()).collect();
        Ok((Node::Scan { relation, columns }, ids))
    }

    /// Subqueries and grouping sets read their inputs again, so a short query may have a vast tree.
    fn count_scan(&mut self) -> Result<()> {
        self.scans += 1;
        if self.scans > QUERY_PARTS_MAX {
            return Err(Error::TooLarge(format!(
                "the query would read tables more than {QUERY_PARTS_MAX} times; move some of its subqueries to a materialized view"
            )));
        }
        Ok(())
    }

    pub(crate) fn column_type(&self, id: Id) -> ColumnType {
        self.fields[id.0].0
    }

    pub(crate) fn type_of(&self, expr: &Expr) -> Result<ColumnType> {
        if reads_clock(expr) {
            let planned = expr.get_type(self)?;
            return ColumnType::from_arrow(&planned).ok_or_else(|| Error::unsupported(planned));
        }
        let input: Vec<_> = read_by([expr]).into_iter().map(Some).collect();
        Ok(self.compile(expr, &input)?.1)
    }

    /// The expression as it is stored, for an input with the given columns. Some have no id.
    pub(crate) fn compile(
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
        if reads_clock(expr) {
            return Err(Error::not_in_views(CLOCK_REFUSAL));
        }
        let schema = self.schema(input)?;
        Ok(sluicedb_expr::Expr::from_datafusion(expr, &schema)?)
    }

    /// Without this, a call that the query itself does not have is computed in UTC.
    pub(crate) fn in_zone(&self, expr: Expr, zone: TimeZone) -> Result<Expr> {
        let input: Vec<_> = read_by([&expr]).into_iter().map(Some).collect();
        Ok(zone.analyse(expr, &self.schema(&input)?)?)
    }

    fn schema(&self, input: &[Option<Id>]) -> Result<DFSchema> {
        let field = |(position, id): (usize, &Option<Id>)| match id {
            Some(id) => self.fields[id.0].1.clone(),
            None => Field::new(format!("unread {position}"), DataType::Boolean, true).into(),
        };
        let fields: Vec<_> = input.iter().enumerate().map(field).collect();
        Ok(DFSchema::try_from(Schema::new(fields))?)
    }
}

impl ExprSchema for Columns {
    fn field_from_column(&self, column: &common::Column) -> common::Result<&FieldRef> {
        Ok(&self.fields[Id::of(column).0].1)
    }
}
