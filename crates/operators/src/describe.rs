//! Jobs as people read them. `#0` is the first column of an operator's input.

use std::fmt;

use sluicedb_flow::{FlowNodeId, Merge, TableLayout};
use sluicedb_graph::{Fragment, FragmentId};

use crate::{
    Comparison, FrameBound, Job, JobOperator, Operator, Result, SortKey, WindowCall, WindowFunction,
};

fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

fn columns(positions: &[usize]) -> String {
    list(positions.iter().map(|at| format!("#{at}")))
}

fn appends(is_append_only: bool) -> &'static str {
    if is_append_only { ", append-only" } else { "" }
}

fn order(keys: &[SortKey]) -> String {
    list(keys.iter().map(|key| {
        let direction = if key.descending { " desc" } else { "" };
        let nulls = match (key.nulls_first, key.descending) {
            (true, false) => " nulls first",
            (false, true) => " nulls last",
            _ => "",
        };
        format!("#{}{direction}{nulls}", key.column)
    }))
}

fn window_call(call: &WindowCall) -> String {
    let argument = call.argument.map_or("*".to_owned(), |at| format!("#{at}"));
    let function = match call.function {
        WindowFunction::Rank(ranking) => return format!("{ranking:?}"),
        WindowFunction::Shift { by, default } => {
            let name = if by < 0 { "lag" } else { "lead" };
            let default = default.map(|at| format!(", #{at}")).unwrap_or_default();
            return format!("{name}({argument}, {}{default})", by.unsigned_abs());
        }
        WindowFunction::First => format!("first_value({argument})"),
        WindowFunction::Last => format!("last_value({argument})"),
        WindowFunction::Nth(place) => format!("nth_value({argument}, {place})"),
        WindowFunction::Aggregate(function) | WindowFunction::Collect { function, .. } => {
            format!("{function}({argument})")
        }
    };
    let [start, end] = [call.frame.start, call.frame.end].map(|bound| match bound {
        FrameBound::Unbounded => "unbounded".to_owned(),
        FrameBound::Current => "current".to_owned(),
        FrameBound::Offset(offset) => format!("{offset:+}"),
        FrameBound::Value(column) => format!("#{column}"),
    });
    format!("{function} over {:?} {start} to {end}", call.frame.units)
}

impl fmt::Display for JobOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Query { operator, .. } => operator.fmt(f),
            Self::Materialize { key, .. } => write!(f, "Materialize by ({})", columns(key)),
            Self::Emit { .. } => f.write_str("Emit to the sink"),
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
                let (order, groups) = (order(&top.order), columns(&top.group_by));
                let limit = top.limit.map_or("all".to_owned(), |own| own.to_string());
                write!(
                    f,
                    "Top {limit} after {} in order ({order}) by ({groups})",
                    top.offset
                )?;
                (top.ranking.iter()).try_for_each(|ranking| write!(f, " with {ranking:?}"))?;
                f.write_str(appends(top.is_append_only))
            }
            Self::Unit => f.write_str("Unit"),
            Self::Expand(rows) => {
                let rows = rows.iter().map(|row| format!("({})", list(row)));
                write!(f, "Expand {}", list(rows))
            }
            Self::Unnest(arrays) => write!(f, "Unnest {}", columns(arrays)),
            Self::Window(window) => write!(
                f,
                "Window ({}) in order ({}) by ({})",
                list(window.calls.iter().map(window_call)),
                order(&window.order),
                columns(&window.partition_by)
            ),
            Self::Session(session) => write!(
                f,
                "Session with a gap of {} µs by ({})",
                session.gap_micros,
                columns(&session.partition_by)
            ),
            Self::Threshold(threshold) => {
                let sign = match threshold.comparison {
                    Comparison::Less => "<",
                    Comparison::LessOrEqual => "<=",
                    Comparison::Greater => ">",
                    Comparison::GreaterOrEqual => ">=",
                };
                write!(f, "Threshold #{} {sign} bound", threshold.column)
            }
            Self::Collect(collect) => {
                let arguments = [&[collect.argument], collect.separator.as_slice()].concat();
                write!(
                    f,
                    "Collect {}({}) in order ({}) by ({})",
                    collect.function,
                    columns(&arguments),
                    order(&collect.order),
                    columns(&collect.group_by)
                )?;
                (collect.filter.iter()).try_for_each(|column| write!(f, " where #{column}"))
            }
            Self::Expiring(expiring) => {
                let column =
                    |own: &Option<usize>| own.map_or("none".to_owned(), |at| format!("#{at}"));
                let columns = list(expiring.columns.iter().map(column));
                write!(f, "{}, expiring by ({columns})", expiring.operator)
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
                    "Aggregate ({}) by ({}){}",
                    list(calls),
                    columns(&aggregate.group_by),
                    appends(aggregate.is_append_only)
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
                "groups" | "partitions" => Merge::Latest,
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
