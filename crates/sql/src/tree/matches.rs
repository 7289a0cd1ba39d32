//! An outer join whose `ON` has a subquery over both sides.
//!
//! The inner join says for which values of the two sides the condition holds. Those values are joined
//! to the right side, and the left side then looks for its own among them.

use std::{iter, mem};

use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, lit};
use sluicedb_operators::JoinKind;

use super::groups::aggregated;
use super::joins::names_read_by;
use super::lower::{Lowered, lower};
use super::subqueries::{Outer, same};
use super::{Columns, Node};
use crate::Result;

/// The distinct values of the columns that `ON` reads, in the pairs that match.
pub(super) struct Matches {
    node: Node,
    /// Each after its place among the join's columns.
    values: Vec<(usize, Expr)>,
    domain: Vec<Expr>,
    /// True, until an outer join pads it.
    present: Expr,
}

impl Matches {
    pub(super) fn of(join: &Join, outer: Outer<'_>, columns: &mut Columns) -> Result<Self> {
        let inner = LogicalPlan::Join(Join {
            join_type: JoinType::Inner,
            ..join.clone()
        });
        let pairs = lower(&inner, outer, columns)?;
        // With all that `ON` reads, each of these that a right row has is sure to find a left one.
        let names = join.filter.as_ref().map_or(Ok(Vec::new()), names_read_by)?;
        let is_read = |&place: &usize| names.contains(join.schema.field(place).name());
        let places: Vec<usize> = (0..pairs.outputs.len()).filter(is_read).collect();
        let values = places.iter().map(|&place| pairs.outputs[place].clone());
        let keys = iter::once(lit(true))
            .chain(values)
            .chain(pairs.domain)
            .collect();
        let (node, ids) = aggregated(pairs.node, keys, Vec::new(), columns)?;
        let mut keys = ids.iter().map(|id| id.expr());
        Ok(Self {
            node,
            present: keys.next().unwrap_or_default(),
            values: iter::zip(places, &mut keys).collect(),
            domain: keys.collect(),
        })
    }

    /// Returns the conditions that stand for the subqueries when the sides are joined.
    pub(super) fn put_between(
        self,
        [left, right]: [&mut Lowered; 2],
        kind: JoinKind,
        is_lateral: bool,
        outer: Outer<'_>,
        columns: &mut Columns,
    ) -> Result<Vec<Expr>> {
        let (mut for_left, mut for_right) = (Vec::new(), Vec::new());
        for (place, value) in &self.values {
            match place.checked_sub(left.outputs.len()) {
                None => for_left.push(same((&left.outputs[*place], value))),
                Some(place) => for_right.push(same((value, &right.outputs[place]))),
            }
        }
        if !self.domain.is_empty() {
            left.correlate(outer, columns)?;
            // The domain of a lateral side is another: the rows to its left.
            if is_lateral {
                for_left.extend(iter::zip(&left.domain, &self.domain).map(same));
            } else {
                right.correlate(outer, columns)?;
                for_right.extend(iter::zip(&self.domain, &right.domain).map(same));
            }
        }
        let own_kind = match kind {
            JoinKind::Right | JoinKind::Full => {
                for_left.push(self.present.is_not_null());
                JoinKind::Right
            }
            _ => JoinKind::Inner,
        };
        right.node = self
            .node
            .joined(own_kind, mem::take(&mut right.node), for_right);
        Ok(for_left)
    }
}
