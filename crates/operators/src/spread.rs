//! Spreads a plan over workers: declares each operator's state, and puts exchanges where it needs them.

use sluicedb_expr::Expr;
use sluicedb_graph::{Exchange, Node, NodeId, Scan, TableId};
use sluicedb_rows::ColumnType;

use crate::{Error, JobOperator, JoinKind, Operator, Plan, Ranking, Result};

/// The plan with its exchanges, under the node that stores its rows: by `key`, if one is given.
pub(crate) fn spread(
    plan: &Plan,
    key: Option<&[usize]>,
) -> Result<sluicedb_graph::Plan<JobOperator>> {
    let mut builder = Builder {
        graph: sluicedb_graph::Plan::new(),
    };
    let result = builder.add(plan)?;
    // Groups spread evenly whatever their keys are; the rows of a join may not.
    let (key, is_unique) = match (key, &result.key) {
        (Some(key), _) => (key.to_vec(), false),
        (None, Some(key)) if result.is_unique => (key.clone(), true),
        _ => ((0..plan.types.len()).collect(), false),
    };
    let input = builder.spread_by(&result, &key);
    let materialize = Node::new(JobOperator::Materialize {
        key,
        types: plan.types.clone(),
        is_unique,
    });
    let materialize = materialize.state_table("outcomes", layout(&plan.types));
    builder.graph.add(materialize.materialize(), [input]);
    Ok(builder.graph)
}

/// The plan with its exchanges, under a node that hands its rows on wherever they are.
pub(crate) fn spread_for_sink(plan: &Plan) -> Result<sluicedb_graph::Plan<JobOperator>> {
    let mut builder = Builder {
        graph: sluicedb_graph::Plan::new(),
    };
    let result = builder.add(plan)?;
    let emit = Node::new(JobOperator::Emit {
        types: plan.types.clone(),
        key: result.key.filter(|_| result.is_unique).unwrap_or_default(),
    });
    builder.graph.add(emit.sink(), [result.node]);
    Ok(builder.graph)
}

/// A node, and how its rows lie on the workers.
struct Placed {
    node: NodeId,
    /// The columns by whose vnode they are spread. With none they are all in one place.
    key: Option<Vec<usize>>,
    is_unique: bool,
}

struct Builder {
    graph: sluicedb_graph::Plan<JobOperator>,
}

impl Builder {
    fn spread_by(&mut self, input: &Placed, key: &[usize]) -> NodeId {
        match key {
            _ if input.key.as_deref() == Some(key) => input.node,
            [] => self.graph.exchange(input.node, Exchange::single()),
            _ => self
                .graph
                .exchange(input.node, Exchange::hash(key.iter().copied())),
        }
    }

    fn add(&mut self, plan: &Plan) -> Result<Placed> {
        let mut inputs: Vec<Placed> = plan
            .inputs
            .iter()
            .map(|input| self.add(input))
            .collect::<Result<_>>()?;
        let (operator, bounds) = match &plan.operator {
            Operator::Expiring(expiring) => (&*expiring.operator, inputs.pop()),
            operator => (operator, None),
        };
        let node = Node::new(JobOperator::Query {
            operator: plan.operator.clone(),
            types: plan.types.clone(),
        });
        let input_layout = |input: usize| layout(&plan.inputs[input].types);
        let own_key = operator.output_key(plan.inputs.first().map_or(0, |left| left.types.len()));
        let (node, mut inputs, key, is_unique) = match (operator, inputs.as_slice()) {
            (Operator::Scan { relation, .. }, []) => (
                node.scan(Scan::new(TableId(*relation))),
                vec![],
                None,
                false,
            ),
            (Operator::Unit, []) => {
                let node = node.singleton().state_table("emitted", "");
                (node, vec![], own_key, true)
            }
            (Operator::Filter(_), [input]) => {
                (node, vec![input.node], input.key.clone(), input.is_unique)
            }
            (Operator::Project(expressions), [input]) => {
                let key = projected_key(input, expressions);
                (node, vec![input.node], key, input.is_unique)
            }
            (Operator::Expand(rows), [input]) => {
                let mut keys = rows.iter().map(|row| projected_key(input, row));
                let key = keys.next().flatten();
                let key = key.filter(|key| keys.all(|other| other.as_ref() == Some(key)));
                (node, vec![input.node], key, false)
            }
            (Operator::Unnest(arrays), [input]) => {
                let is_kept = |key: &Vec<usize>| !key.iter().any(|own| arrays.contains(own));
                let key = input.key.clone().filter(is_kept);
                (node, vec![input.node], key, false)
            }
            (Operator::Join(join), [left, right]) => {
                let (left_key, right_key): (Vec<usize>, Vec<usize>) =
                    join.keys.iter().copied().unzip();
                let inputs = vec![
                    self.spread_by(left, &left_key),
                    self.spread_by(right, &right_key),
                ];
                let mut node = node
                    .state_table("left", input_layout(0))
                    .state_table("right", input_layout(1));
                if join.kind != JoinKind::Inner && join.condition.is_some() {
                    node = node
                        .state_table("left_matches", input_layout(0))
                        .state_table("right_matches", input_layout(1));
                }
                (node, inputs, own_key, false)
            }
            (Operator::Aggregate(aggregate), [input]) => {
                let node = node
                    .state_table("groups", layout(&plan.types))
                    .state_table("values", input_layout(0));
                let inputs = vec![self.spread_by(input, &aggregate.group_by)];
                (node, inputs, own_key, true)
            }
            (Operator::Collect(collect), [input]) => {
                let node = node.state_table("values", input_layout(0));
                let inputs = vec![self.spread_by(input, &collect.group_by)];
                (node, inputs, own_key, true)
            }
            (Operator::Top(top), [input]) => {
                let node = node.state_table("rows", input_layout(0));
                let inputs = vec![self.spread_by(input, &top.group_by)];
                // Rows keep their own form of a key, so it must have only one.
                let is_unique = top.limit == Some(1)
                    && !top
                        .group_by
                        .iter()
                        .any(|&at| plan.types[at].has_equal_forms())
                    && matches!(top.ranking, None | Some(Ranking::RowNumber));
                (node, inputs, own_key, is_unique)
            }
            (Operator::Window(window), [input]) => {
                let node = node
                    .state_table("rows", layout(&plan.types))
                    .state_table("partitions", layout(&plan.types));
                let inputs = vec![self.spread_by(input, &window.partition_by)];
                (node, inputs, own_key, false)
            }
            (Operator::Session(session), [input]) => {
                let node = node.state_table("rows", layout(&plan.types));
                let inputs = vec![self.spread_by(input, &session.partition_by)];
                (node, inputs, own_key, false)
            }
            (Operator::Threshold(_), [rows, bound]) => {
                let node = node
                    .state_table("rows", input_layout(0))
                    .state_table("bound", input_layout(1));
                let inputs = vec![self.spread_by(rows, &[]), self.spread_by(bound, &[])];
                (node, inputs, own_key, false)
            }
            // Inputs that lie in different ways can't share a fragment.
            (Operator::Union, [_, ..]) => {
                let key: Vec<usize> = (0..plan.types.len()).collect();
                let inputs = inputs.iter().map(|input| self.spread_by(input, &key));
                (node, inputs.collect(), Some(key), false)
            }
            _ => return Err(Error::Plan("an operator has the wrong number of inputs")),
        };
        inputs.extend(bounds.map(|bounds| self.graph.exchange(bounds.node, Exchange::broadcast())));
        Ok(Placed {
            node: self.graph.add(node, inputs),
            key,
            is_unique,
        })
    }
}

/// Where the input's key is among some expressions, if they have all of it.
fn projected_key(input: &Placed, expressions: &[Expr]) -> Option<Vec<usize>> {
    let place =
        |&column: &usize| (expressions.iter()).position(|expr| expr.as_column() == Some(column));
    input.key.as_ref()?.iter().map(place).collect()
}

fn layout(types: &[ColumnType]) -> String {
    types
        .iter()
        .map(ColumnType::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}
