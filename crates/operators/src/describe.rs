//! Jobs as people read them. `#0` is the first column of an operator's input.

use std::fmt;

use sluicedb_flow::{FlowNodeId, Merge, TableLayout};
use sluicedb_graph::{Fragment, FragmentId};

use crate::{Job, JobOperator, Operator, Result, SortKey};

fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

fn columns(positions: &[usize]) -> String {
    list(positions.iter().map(|at| format!("#{at}")))
}

impl fmt::Display for JobOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Query { operator, .. } => operator.fmt(f),
            Self::Materialize { key, .. } => write!(f, "Materialize by ({})", columns(key)),
        }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scan { relation, columns } => {
                write!(
                    f,
                    "Scan relation {relation} ({})",
                    list(columns.iter().map(|own| &own.name))
                )
            }
            Self::Union => f.write_str("Union"),
            Self::Top(top) => {
                let key = |key: &SortKey| {
                    let direction = if key.descending { " desc" } else { "" };
                    let nulls = match (key.nulls_first, key.descending) {
                        (true, false) => " nulls first",
                        (false, true) => " nulls last",
                        _ => "",
                    };
                    format!("#{}{direction}{nulls}", key.column)
                };
                let (order, groups) = (list(top.order.iter().map(key)), columns(&top.group_by));
                let limit = top.limit.map_or("all".to_owned(), |own| own.to_string());
                write!(
                    f,
                    "Top {limit} after {} in order ({order}) by ({groups})",
                    top.offset
                )?;
                (top.ranking.iter()).try_for_each(|ranking| write!(f, " with {ranking:?}"))
            }
            Self::Filter(condition) => write!(f, "Filter {condition}"),
            Self::Project(expressions) => write!(f, "Project {}", list(expressions)),
            Self::Join(join) => {
                let keys = join
                    .keys
                    .iter()
                    .map(|(left, right)| format!("#{left} = #{right}"));
                write!(f, "{:?} join on ({})", join.kind, list(keys))?;
                join.condition
                    .iter()
                    .try_for_each(|condition| write!(f, " where {condition}"))
            }
            Self::Aggregate(aggregate) => {
                let calls = aggregate.calls.iter().map(|call| match call.argument {
                    Some(column) => format!("{}(#{column})", call.function),
                    None => format!("{}(*)", call.function),
                });
                write!(
                    f,
                    "Aggregate ({}) by ({})",
                    list(calls),
                    columns(&aggregate.group_by)
                )
            }
        }
    }
}

impl Job {
    /// The tables in which a fragment keeps its state, the view's own included.
    pub fn fragment_tables(&self, id: FragmentId) -> Result<Vec<TableLayout>> {
        let (fragment, vnodes): (&Fragment<JobOperator>, _) =
            (self.fragment(id)?, self.vnode_count(id)?);
        let mut layouts = Vec::new();
        for table in fragment.operators().flat_map(|node| node.state_tables()) {
            let merge = match &*table.kind {
                "groups" => Merge::Latest,
                _ => Merge::Sum,
            };
            layouts.push(TableLayout::new(
                FlowNodeId::new(table.id.0),
                merge,
                vnodes.get(),
            ));
        }
        if id == self.graph.root_fragment_id() {
            layouts.push(self.storage()?.0);
        }
        Ok(layouts)
    }
}
