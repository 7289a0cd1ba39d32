//! Joins as operators: which of their conditions are keys.

use datafusion::logical_expr::{Expr, Operator as Comparison};
use sluicedb_operators::{Join, JoinKind};

use super::emit::{Emitted, Emitter, Limit, join_plan};
use crate::Result;
use crate::lists::position_in;
use crate::tree::{Columns, Ids, Node, all_of, can_fail, key, only_when, read_by};

impl Emitter<'_> {
    pub(super) fn join(
        &self,
        kind: JoinKind,
        sides: [&Node; 2],
        conditions: &[Expr],
        needed: &Ids,
        limits: &[Option<Limit>],
    ) -> Result<Emitted> {
        let columns = self.columns;
        let known = sides.map(Node::columns);
        let has_plain_key = (conditions.iter())
            .any(|condition| key(condition, Comparison::Eq, &known[0], &known[1]).is_some());
        let op = if has_plain_key {
            Comparison::Eq
        } else {
            Comparison::IsNotDistinctFrom
        };
        let (mut keys, mut rest) = (Vec::new(), Vec::new());
        for condition in conditions {
            match key(condition, op, &known[0], &known[1]) {
                Some((left, right))
                    if columns.type_of(left)? == columns.type_of(right)?
                        && (has_plain_key || !can_fail(condition, columns)) =>
                {
                    keys.push([left, right]);
                }
                _ => rest.push(condition.clone()),
            }
        }

        let needed = needed | &read_by(&rest);
        let (mut inputs, mut layout) = (Vec::new(), Vec::new());
        let mut positions = [Vec::new(), Vec::new()];
        let mut expiring = [None, None];
        for side in 0..2 {
            let carried = &needed & &known[side];
            let mut values: Vec<_> = carried.iter().map(|id| id.expr()).collect();
            for key in &keys {
                let key = guarded_key(key[side], &rest, &known[side], columns);
                positions[side].push(position_in(&mut values, key));
            }
            if let Some((value, bound)) = limits.get(side).and_then(Option::as_ref) {
                expiring[side] = Some((position_in(&mut values, value.clone()), bound));
            }
            layout.extend(carried.iter().copied().map(Some));
            layout.extend((carried.len()..values.len()).map(|_| None));
            inputs.push(self.project(sides[side], &values)?);
        }
        let [left_keys, right_keys] = positions;
        let join = Join {
            kind,
            nulls_match: !has_plain_key && !keys.is_empty(),
            keys: left_keys.into_iter().zip(right_keys).collect(),
            condition: self.condition(rest, &layout)?,
        };
        let plan = self.expiring(join_plan(join, inputs), &expiring)?;
        Ok(Emitted { plan, layout })
    }
}

/// A row that an outer join keeps even though it fails `ON` needs no key: NULL matches nothing.
fn guarded_key(key: &Expr, conditions: &[Expr], side: &Ids, columns: &Columns) -> Expr {
    let guards = conditions
        .iter()
        .filter(|condition| read_by([*condition]).is_subset(side));
    match all_of(guards.cloned().collect()) {
        Some(guard) if can_fail(key, columns) => only_when(guard, key.clone()),
        _ => key.clone(),
    }
}
