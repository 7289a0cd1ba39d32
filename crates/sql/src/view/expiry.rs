//! Finds the state that watermarks make useless.
//!
//! A table's watermark is a *floor* of its time column: no later change has a value below it. A function
//! that keeps order carries a floor along. A group whose key is below its floor never changes again, and
//! a joined row is of no more use once it is below its own floor and that of what it must be to match.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::{iter, mem};

use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::min_max::max_udaf;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Operator, cast, lit};
use sluicedb_expr::TimeZone;
use sluicedb_rows::ColumnType;

use super::sessions::SessionWindow;
use crate::tree::{Bound, Columns, Id, Node, aggregated, only_when, read_by};
use crate::{Relation, Result};

type Floors = BTreeMap<Id, Expr>;

pub(super) fn with_expiry(
    tree: &mut Node,
    relations: &[Relation],
    session: &SessionState,
    columns: &mut Columns,
) -> Result<()> {
    let mut tables = Vec::new();
    watermarked(tree, relations, &mut tables);
    if tables.is_empty() {
        return Ok(());
    }
    let (source, marks) = watermarks(&tables, columns)?;
    let mut floors = BTreeMap::new();
    for (table, mark) in iter::zip(tables, marks) {
        let column = &table.columns[table.watermark.expect("it was chosen for that")];
        let floor = match column.column_type {
            ColumnType::Timestamp => mark.expr(),
            other => cast(mark.expr(), other.to_arrow()),
        };
        floors.insert((table.id, column.id), floor);
    }
    let planner = Expiry {
        source: Rc::new(source),
        floors,
        session,
    };
    planner.plan(tree);
    Ok(())
}

fn watermarked<'a>(node: &mut Node, relations: &'a [Relation], found: &mut Vec<&'a Relation>) {
    if let Node::Scan { relation, .. } = node
        && !found.iter().any(|own| own.id == *relation)
    {
        let is_it = |own: &&Relation| own.id == *relation && own.watermark.is_some();
        found.extend(relations.iter().find(is_it));
    }
    for input in node.inputs_mut() {
        watermarked(input, relations, found);
    }
}

/// One row with the watermark of each table.
fn watermarks(tables: &[&Relation], columns: &mut Columns) -> Result<(Node, Vec<Id>)> {
    let all = Relation::watermarks();
    let holders: BTreeSet<u32> = tables.iter().map(|own| own.watermark_holder).collect();
    let scans = holders.into_iter().map(|id| columns.scan(id, &all.columns));
    let mut scans: Vec<(Node, Vec<Id>)> = scans.collect::<Result<_>>()?;
    let (scan, ids) = if scans.len() == 1 {
        scans.remove(0)
    } else {
        let ids: Vec<Id> = (all.columns.iter())
            .map(|own| columns.add(own.column_type))
            .collect();
        let values =
            |(scan, own): (Node, Vec<Id>)| (scan, own.iter().map(|id| id.expr()).collect());
        let inputs = scans.into_iter().map(values).collect();
        (
            Node::Union {
                inputs,
                ids: ids.clone(),
            },
            ids,
        )
    };
    let column = |name: &str| {
        let place = all.columns.iter().position(|own| own.name == name);
        ids[place.expect("the table is built in")].expr()
    };
    let numbers: Vec<Expr> = tables.iter().map(|own| lit(i64::from(own.id))).collect();
    let of_table = |number: &Expr| {
        let mark = only_when(
            column("relation_id").eq(number.clone()),
            column("watermark"),
        );
        max_udaf().call(vec![mark])
    };
    let calls = numbers.iter().map(of_table).collect();
    let ours = scan.filtered(vec![column("relation_id").in_list(numbers, false)]);
    aggregated(ours, Vec::new(), calls, columns)
}

struct Expiry<'a> {
    source: Rc<Node>,
    /// By table and column.
    floors: BTreeMap<(u32, u32), Expr>,
    session: &'a SessionState,
}

impl Expiry<'_> {
    /// Marks what can expire, and returns the floors of the node's columns.
    fn plan(&self, node: &mut Node) -> Floors {
        let mut inputs: Vec<Floors> = (node.inputs_mut().into_iter())
            .map(|input| self.plan(input))
            .collect();
        let mut floors = Floors::new();
        let mut limits: Vec<Option<(Expr, Expr)>> = vec![None; inputs.len()];
        match &*node {
            Node::Scan { relation, columns } => {
                for (id, column) in columns {
                    let floor = self.floors.get(&(*relation, column.id));
                    floors.extend(floor.map(|floor| (*id, floor.clone())));
                }
            }
            Node::Filter { .. } | Node::Expand { .. } => floors = inputs.remove(0),
            Node::Extend { values, .. } => {
                floors = self.floors_of(values, &inputs[0]);
                floors.append(&mut inputs[0]);
            }
            Node::Unnest { arrays, .. } => {
                let start = |(id, array): &(Id, Expr)| Some((*id, series_start(array)?.clone()));
                let starts: Vec<_> = arrays.iter().filter_map(start).collect();
                floors = self.floors_of(&starts, &inputs[0]);
                floors.append(&mut inputs[0]);
            }
            Node::Union { inputs: lists, ids } => {
                for (place, id) in ids.iter().enumerate() {
                    let each = iter::zip(lists, &inputs)
                        .map(|((_, values), floors)| self.floor(&values[place], floors));
                    let each: Option<Vec<Expr>> = each.collect();
                    floors.extend(each.map(|each| (*id, self.least(each))));
                }
            }
            Node::Aggregate { groups, .. } => {
                floors = self.floors_of(groups, &inputs[0]);
                let limit = |(id, key): &(Id, Expr)| Some((key.clone(), floors.get(id)?.clone()));
                limits[0] = groups.iter().find_map(limit);
            }
            Node::Top { top, .. } => {
                let limit = |key: &Expr| Some((key.clone(), self.floor(key, &inputs[0])?));
                limits[0] = top.groups.iter().find_map(limit);
                floors = inputs.remove(0);
                floors.retain(|id, _| top.groups.contains(&id.expr()));
            }
            Node::Join { conditions, .. } => {
                for (high, low) in conditions
                    .iter()
                    .flat_map(split_conjunction)
                    .flat_map(ordered)
                {
                    for side in 0..2 {
                        let own = self.floor(high, &inputs[side]);
                        if let (Some(own), Some(other)) = (own, self.floor(low, &inputs[1 - side]))
                        {
                            let floor = self.least(vec![own, other]);
                            floors.extend(column_floor(high, floor.clone()));
                            limits[side].get_or_insert((high.clone(), floor));
                        }
                    }
                }
            }
            // A change reaches only sessions that end after its time, but those may have begun long before.
            Node::Window { window, .. } if let Some(session) = SessionWindow::of(window) => {
                if let Some(floor) = self.floor(session.time, &inputs[0]) {
                    floors.insert(session.end, floor.clone());
                    limits[0] = Some((session.time.clone(), floor));
                }
            }
            // These take back rows of any age.
            Node::Window { .. } | Node::Threshold { .. } => {}
            Node::Unit | Node::Planned { .. } | Node::Expiring { .. } => {}
        }
        if limits.iter().any(Option::is_some) {
            let bounded = |(own, value)| {
                let source = self.source.clone();
                (own, Bound { source, value })
            };
            *node = Node::Expiring {
                input: Box::new(mem::take(node)),
                limits: limits.into_iter().map(|own| own.map(bounded)).collect(),
            };
        }
        floors
    }

    fn floors_of(&self, values: &[(Id, Expr)], input: &Floors) -> Floors {
        let floor = |(id, value): &(Id, Expr)| Some((*id, self.floor(value, input)?));
        values.iter().filter_map(floor).collect()
    }

    fn floor(&self, value: &Expr, input: &Floors) -> Option<Expr> {
        if let Some(id) = Id::of_expr(value) {
            return input.get(&id).cloned();
        }
        let Expr::ScalarFunction(call) = value else {
            return None;
        };
        let place = ordered_argument(call, TimeZone::of_call(value))?;
        let mut call = call.clone();
        call.args[place] = self.floor(&call.args[place], input)?;
        Some(Expr::ScalarFunction(call))
    }

    fn least(&self, mut values: Vec<Expr>) -> Expr {
        values.dedup();
        match values.len() {
            1 => values.remove(0),
            _ => self.session.scalar_functions()["least"].call(values),
        }
    }
}

/// The only argument that is not a literal, if a greater value of it never gives a lesser result.
/// Months differ in length, and so do the days of a time zone.
fn ordered_argument(call: &ScalarFunction, zone: TimeZone) -> Option<usize> {
    let mut places = (0..call.args.len()).filter(|&at| call.args[at].as_literal().is_none());
    let (place, None) = (places.next()?, places.next()) else {
        return None;
    };
    let is_fixed = |length: &Expr| {
        matches!(length.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(length)))
                if length.months == 0 && (length.days == 0 || zone == TimeZone::UTC))
    };
    let keeps_order = match (call.name(), place, &call.args[..]) {
        ("+" | "-", 0, [_, length]) | ("+", 1, [length, _]) => is_fixed(length),
        ("date_bin", 1, _) => true,
        ("date_trunc" | "time_bucket", 1, [_, _]) | ("::date", 0, [_]) => zone == TimeZone::UTC,
        _ => false,
    };
    keeps_order.then_some(place)
}

/// From the floor of a column that is moved by a fixed length, that of the column.
fn column_floor(moved: &Expr, floor: Expr) -> Option<(Id, Expr)> {
    let Expr::ScalarFunction(call) = moved else {
        return Some((Id::of_expr(moved)?, floor));
    };
    match (call.name(), &call.args[..]) {
        ("+", [value, length @ Expr::Literal(..)] | [length @ Expr::Literal(..), value]) => {
            column_floor(value, floor - length.clone())
        }
        ("-", [value, length @ Expr::Literal(..)]) => column_floor(value, floor + length.clone()),
        _ => None,
    }
}

/// The first element of a series that goes up.
fn series_start(array: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = array else {
        return None;
    };
    match (call.name(), &call.args[..]) {
        (
            "series array",
            [
                start,
                _,
                Expr::Literal(ScalarValue::IntervalMonthDayNano(step), _),
                ..,
            ],
        ) => {
            step.filter(|own| own.months == 0 && own.days == 0 && own.nanoseconds > 0)?;
            Some(start)
        }
        _ => None,
    }
}

/// Pairs of which the first is at least the second wherever the condition holds.
fn ordered(condition: &Expr) -> Vec<(&Expr, &Expr)> {
    let Expr::BinaryExpr(test) = condition else {
        return Vec::new();
    };
    let (left, right) = (&*test.left, &*test.right);
    match test.op {
        Operator::Eq | Operator::IsNotDistinctFrom => vec![(left, right), (right, left)],
        Operator::Gt | Operator::GtEq => vec![(left, right)],
        Operator::Lt | Operator::LtEq => vec![(right, left)],
        _ => Vec::new(),
    }
}

/// The conditions under which the bounds hold. `least` would pass over a watermark that is NULL.
pub(super) fn when_known(bounds: &[&Bound]) -> Vec<Expr> {
    let marks = read_by(bounds.iter().map(|bound| &bound.value));
    marks.iter().map(|id| id.expr().is_not_null()).collect()
}
