//! Conditions on `now()`, which let rows in and out as the clock moves.

use std::mem;
use std::rc::Rc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Operator};
use sluicedb_operators::{Comparison, JoinKind};

use crate::tree::{Bound, Columns, Id, Node, can_fail, is_now, reads_clock};
use crate::{Relation, Result};

/// Turns those that compare a row's value with a time into thresholds. Any other use is refused
/// when it is compiled.
pub(super) fn with_thresholds(node: &mut Node, columns: &mut Columns) -> Result<()> {
    for input in node.inputs_mut() {
        with_thresholds(input, columns)?;
    }
    let (Node::Filter { conditions, .. }
    | Node::Join {
        kind: JoinKind::Inner,
        conditions,
        ..
    }) = node
    else {
        return Ok(());
    };
    if !conditions.iter().any(reads_clock) {
        return Ok(());
    }
    let all = mem::take(conditions).into_iter();
    let (timed, others): (Vec<Expr>, Vec<Expr>) =
        all.flat_map(split_conjunction_owned).partition(reads_clock);
    // A condition on the time may guard one that can fail, and the other way round.
    let is_guarded = |own: &Expr| {
        can_fail(own, columns) && !matches!(own, Expr::BinaryExpr(test) if test.op == Operator::Eq)
    };
    let guards_time = timed
        .iter()
        .filter_map(compared)
        .any(|(value, ..)| can_fail(value, columns));
    let mut later: Vec<Expr>;
    (later, *conditions) = others
        .into_iter()
        .partition(|own| !guards_time && is_guarded(own));

    for condition in timed {
        let Some((value, comparisons, time)) = compared(&condition) else {
            later.push(condition);
            continue;
        };
        for &comparison in comparisons {
            let (source, now) = clock(columns)?;
            let at_now = |part: Expr| match is_now(&part) {
                true => Ok(Transformed::yes(now.expr())),
                false => Ok(Transformed::no(part)),
            };
            *node = Node::Threshold {
                input: Box::new(mem::take(node)),
                value: value.clone(),
                comparison,
                bound: Bound {
                    source: Rc::new(source),
                    value: time.clone().transform_up(at_now)?.data,
                },
            };
        }
    }
    *node = mem::take(node).filtered(later);
    Ok(())
}

/// What a row gives, how that must compare, and what only the clock gives.
fn compared(condition: &Expr) -> Option<(&Expr, &'static [Comparison], &Expr)> {
    let Expr::BinaryExpr(test) = condition else {
        return None;
    };
    let (value, op, time) = match (&*test.left, &*test.right) {
        (value, time) if !reads_clock(value) => (value, test.op, time),
        (time, value) if !reads_clock(value) => (value, test.op.swap()?, time),
        _ => return None,
    };
    let comparisons: &[Comparison] = match op {
        Operator::Lt => &[Comparison::Less],
        Operator::LtEq => &[Comparison::LessOrEqual],
        Operator::Gt => &[Comparison::Greater],
        Operator::GtEq => &[Comparison::GreaterOrEqual],
        Operator::Eq => &[Comparison::GreaterOrEqual, Comparison::LessOrEqual],
        _ => return None,
    };
    (!time.any_column_refs()).then_some((value, comparisons, time))
}

fn clock(columns: &mut Columns) -> Result<(Node, Id)> {
    let clock = Relation::clock();
    let (node, ids) = columns.scan(clock.id, &clock.columns)?;
    Ok((node, ids[0]))
}
