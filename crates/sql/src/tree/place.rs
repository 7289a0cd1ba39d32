//! Moves conditions down a tree, and orders inner joins.
//!
//! A condition that can't fail goes as far down as it can. One that can fail stays above the joins
//! that it was written above, so it never sees a row that they would drop.

use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Operator};
use sluicedb_operators::JoinKind;

use super::conditions::can_fail;
use super::top::last_rank;
use super::{Columns, Id, Ids, Node, Top, Window, ids, ranking_of, read_by, substitute};

pub(super) fn conditions(mut tree: Node, columns: &Columns) -> Node {
    let placer = Placer {
        columns,
        move_all: has_risky_key(&mut tree, columns),
    };
    placer.place(tree, Vec::new())
}

struct Placer<'a> {
    columns: &'a Columns,
    /// A join key that can fail is computed below its join, so whatever might guard it has to go
    /// there too. That is where PostgreSQL puts every condition.
    move_all: bool,
}

impl Placer<'_> {
    /// `node`, filtered by the conditions from `above` it.
    fn place(&self, node: Node, mut above: Vec<Expr>) -> Node {
        match node {
            Node::Scan { .. } | Node::Planned { .. } | Node::Unit => node.filtered(above),
            Node::Threshold { .. } | Node::Expiring { .. } => unreachable!("they are added later"),
            Node::Expand { .. } | Node::Unnest { .. } => {
                let mut node = node;
                for input in node.inputs_mut() {
                    *input = self.place_movable(std::mem::take(input), &mut above);
                }
                node.filtered(above)
            }
            Node::Filter { input, conditions } => self.place(*input, [conditions, above].concat()),
            Node::Extend { input, values } => {
                let known = input.columns();
                let below = if read_by(&above).is_subset(&known) {
                    std::mem::take(&mut above)
                } else {
                    self.take_movable(&mut above, &known)
                };
                let input = Box::new(self.place(*input, below));
                Node::Extend { input, values }.filtered(above)
            }
            Node::Aggregate {
                input,
                groups,
                calls,
            } => {
                // Without groups there is a row even when the input has none.
                let keys = ids(&groups);
                let is_on_keys = |condition: &mut Expr| {
                    !keys.is_empty()
                        && read_by([&*condition]).is_subset(&keys)
                        && !can_fail(condition, self.columns)
                };
                let below = (above.extract_if(.., is_on_keys))
                    .map(|condition| substitute(condition, &groups))
                    .collect();
                let input = Box::new(self.place(*input, below));
                Node::Aggregate {
                    input,
                    groups,
                    calls,
                }
                .filtered(above)
            }
            Node::Top { input, top } => {
                let below = self.take_movable_on_keys(&mut above, &top.groups);
                let input = Box::new(self.place(*input, below));
                Node::Top { input, top }.filtered(above)
            }
            Node::Window { input, window } => {
                let below = self.take_movable_on_keys(&mut above, &window.groups);
                let input = Box::new(self.place(*input, below));
                self.limited(input, window, &above).filtered(above)
            }
            Node::Union { inputs, ids } => {
                let is_safe = |condition: &mut Expr| !can_fail(condition, self.columns);
                let below: Vec<Expr> = above.extract_if(.., is_safe).collect();
                let place = |(input, values): (Node, Vec<Expr>)| {
                    let named: Vec<_> = ids.iter().copied().zip(values.iter().cloned()).collect();
                    let below = below.iter().map(|own| substitute(own.clone(), &named));
                    (self.place(input, below.collect()), values)
                };
                let inputs = inputs.into_iter().map(place).collect();
                Node::Union { inputs, ids }.filtered(above)
            }
            Node::Join {
                kind: JoinKind::Inner,
                ..
            } => {
                let (mut inputs, mut conditions) = (Vec::new(), Vec::new());
                flatten(node, &mut inputs, &mut conditions);
                self.inner_joins(inputs, [conditions, above].concat())
            }
            Node::Join {
                kind,
                left,
                right,
                mut conditions,
            } => {
                // The side that is kept whole takes conditions from above; the other, from ON.
                let (for_left, for_right) = match kind {
                    JoinKind::Left => (&mut above, &mut conditions),
                    JoinKind::Right => (&mut conditions, &mut above),
                    _ => (&mut Vec::new(), &mut Vec::new()),
                };
                let left = Box::new(self.place_movable(*left, for_left));
                let right = Box::new(self.place_movable(*right, for_right));
                Node::Join {
                    kind,
                    left,
                    right,
                    conditions,
                }
                .filtered(above)
            }
        }
    }

    /// A rank that the conditions bound needs only the first rows of each group.
    fn limited(&self, input: Box<Node>, window: Window, conditions: &[Expr]) -> Node {
        let ranked = match &window.calls[..] {
            [(id, Expr::WindowFunction(call))] => ranking_of(call).map(|ranking| (*id, ranking)),
            _ => None,
        };
        let last = |own| last_rank(ranked?.0, own, self.columns);
        let parts = conditions.iter().flat_map(split_conjunction);
        let Some(limit) = parts.filter_map(last).min() else {
            return Node::Window { input, window };
        };
        let top = Top {
            carried: window.carried,
            groups: window.groups,
            order: window.order,
            offset: 0,
            limit: Some(limit),
            rank: ranked,
        };
        Node::Top { input, top }
    }

    /// Those that keep or drop whole groups.
    fn take_movable_on_keys(&self, conditions: &mut Vec<Expr>, keys: &[Expr]) -> Vec<Expr> {
        let keys: Ids = keys.iter().filter_map(Id::of_expr).collect();
        let is_on_keys = |condition: &mut Expr| {
            read_by([&*condition]).is_subset(&keys) && !can_fail(condition, self.columns)
        };
        conditions.extract_if(.., is_on_keys).collect()
    }

    /// Joins the inputs as they were written, except that one with a key goes before one without.
    fn inner_joins(&self, inputs: Vec<Node>, mut conditions: Vec<Expr>) -> Node {
        let mut waiting: Vec<_> = (inputs.into_iter())
            .map(|input| self.place_movable(input, &mut conditions))
            .collect();
        let mut joined = waiting.remove(0);
        while !waiting.is_empty() {
            let known = joined.columns();
            let has_key = |input: &Node| {
                let other = input.columns();
                let is_key = |condition| key(condition, Operator::Eq, &known, &other).is_some();
                conditions.iter().any(is_key)
            };
            let next = waiting.remove(waiting.iter().position(has_key).unwrap_or(0));
            joined = Node::Join {
                kind: JoinKind::Inner,
                conditions: if waiting.is_empty() {
                    std::mem::take(&mut conditions)
                } else {
                    self.take_movable(&mut conditions, &(&known | &next.columns()))
                },
                left: Box::new(joined),
                right: Box::new(next),
            };
        }
        joined
    }

    fn place_movable(&self, node: Node, conditions: &mut Vec<Expr>) -> Node {
        let movable = self.take_movable(conditions, &node.columns());
        self.place(node, movable)
    }

    fn take_movable(&self, conditions: &mut Vec<Expr>, known: &Ids) -> Vec<Expr> {
        let is_movable = |condition: &mut Expr| {
            read_by([&*condition]).is_subset(known)
                && (self.move_all || !can_fail(condition, self.columns))
        };
        conditions.extract_if(.., is_movable).collect()
    }
}

/// Gathers the inputs and conditions of a run of inner joins.
fn flatten(node: Node, inputs: &mut Vec<Node>, gathered: &mut Vec<Expr>) {
    match node {
        Node::Join {
            kind: JoinKind::Inner,
            left,
            right,
            conditions,
        } => {
            flatten(*left, inputs, gathered);
            flatten(*right, inputs, gathered);
            gathered.extend(conditions);
        }
        other => inputs.push(other),
    }
}

/// The left and the right operand, if `condition` compares the two sides of a join with `op`.
pub(crate) fn key<'a>(
    condition: &'a Expr,
    op: Operator,
    left: &Ids,
    right: &Ids,
) -> Option<(&'a Expr, &'a Expr)> {
    let Expr::BinaryExpr(binary) = condition else {
        return None;
    };
    let is_from = |expr: &Expr, side| expr.any_column_refs() && read_by([expr]).is_subset(side);
    [
        (&*binary.left, &*binary.right),
        (&*binary.right, &*binary.left),
    ]
    .into_iter()
    .find(|(a, b)| binary.op == op && is_from(a, left) && is_from(b, right))
}

fn has_risky_key(node: &mut Node, columns: &Columns) -> bool {
    let is_risky_key = |condition: &Expr| {
        matches!(condition, Expr::BinaryExpr(binary)
            if matches!(binary.op, Operator::Eq | Operator::IsNotDistinctFrom)
                && binary.left.any_column_refs()
                && binary.right.any_column_refs()
                && can_fail(condition, columns))
    };
    let is_risky = match node {
        Node::Filter { conditions, .. } | Node::Join { conditions, .. } => {
            conditions.iter().any(is_risky_key)
        }
        _ => false,
    };
    is_risky || (node.inputs_mut().into_iter()).any(|input| has_risky_key(input, columns))
}
