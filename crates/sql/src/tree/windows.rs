//! Window functions.

use std::mem;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::{rank::rank_udwf, row_number::row_number_udwf};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionDefinition};
use datafusion::logical_expr::{
    self, Case, Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, cast, lit,
};
use sluicedb_operators::Ranking;
use sluicedb_rows::ColumnType;

use super::groups::as_planned;
use super::subqueries::{Outer, Over};
use super::top::{Ordered, constant_count, lower_ordered};
use super::{Columns, Id, Node, Window, read_by};
use crate::bind::Purpose;
use crate::{Error, Result};

pub(super) fn lower_window(
    plan: &logical_expr::Window,
    outer: Outer<'_>,
    columns: &mut Columns,
) -> Result<Ordered> {
    let (rows, inherited) = lower_ordered(&plan.input, outer, columns)?;
    let mut input = Over::lowered(&plan.input, outer, rows);
    let calls = input.inline_all(&plan.window_expr, columns)?;
    let mut rows = input.rows;
    // A subquery may be in a tree several times, and ties must go the same way in each.
    let read = rows
        .outputs
        .iter()
        .chain(&rows.domain)
        .chain(&calls)
        .chain(inherited.iter().map(|key| &key.expr));
    let mut carried = read_by(read);
    let mut windows = Windows(Vec::new(), columns);
    for (call, field) in calls
        .iter()
        .zip(&plan.schema.fields()[rows.outputs.len()..])
    {
        let mut call = window_call(call)?.clone();
        if follows_input(&call) {
            call.params.order_by.clone_from(&inherited);
        }
        (call.params.partition_by).splice(..0, rows.domain.iter().cloned());
        let column_type = ColumnType::from_arrow(field.data_type());
        let column_type = column_type.ok_or_else(|| Error::unsupported(field.data_type()))?;
        rows.outputs.push(windows.value(call, column_type)?);
    }
    for mut window in windows.0 {
        window.carried.clone_from(&carried);
        carried.extend(window.calls.iter().map(|(id, _)| *id));
        let input = Box::new(mem::take(&mut rows.node));
        rows.node = Node::Window { input, window };
    }
    Ok((as_planned(rows, &plan.schema, columns)?, inherited))
}

/// Whether its result depends on an order, and it has none but that in which its rows come.
pub(crate) fn follows_input(call: &WindowFunction) -> bool {
    let frame = &call.params.window_frame;
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    let is_aggregate = matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_));
    call.params.order_by.is_empty() && counts_places(call) && !(is_aggregate && is_whole)
}

pub(crate) fn window_call(call: &Expr) -> Result<&WindowFunction> {
    match call {
        Expr::WindowFunction(call) => Ok(call),
        _ => Err(Error::unsupported("a window of this form")),
    }
}

pub(crate) fn ranking_of(call: &WindowFunction) -> Option<Ranking> {
    match call.fun.name() {
        "row_number" => Some(Ranking::RowNumber),
        "rank" => Some(Ranking::Rank),
        "dense_rank" => Some(Ranking::DenseRank),
        _ => None,
    }
}

/// Whether it goes by places, and so takes no notice of which rows are peers.
pub(crate) fn counts_places(call: &WindowFunction) -> bool {
    match call.fun.name() {
        "row_number" | "ntile" | "lag" | "lead" => true,
        "rank" | "dense_rank" | "percent_rank" | "cume_dist" => false,
        _ => call.params.window_frame.units == WindowFrameUnits::Rows,
    }
}

struct Windows<'a>(Vec<Window>, &'a mut Columns);

impl Windows<'_> {
    /// A view computes the shares of a partition from ranks and counts.
    fn value(&mut self, call: WindowFunction, planned: ColumnType) -> Result<Expr> {
        let name = call.fun.name();
        if self.1.purpose == Purpose::OneOff
            || !matches!(name, "percent_rank" | "cume_dist" | "ntile")
        {
            let column_type = ranking_of(&call).map_or(planned, |_| ColumnType::BigInt);
            return Ok(self.add(call, column_type).expr());
        }
        let all = self.count(&call, WindowFrameBound::Following(ScalarValue::Null));
        let real = |number: Expr| cast(number, DataType::Float64);
        Ok(match name {
            "cume_dist" => real(self.count(&call, WindowFrameBound::CurrentRow)) / real(all),
            "percent_rank" => {
                let before = self.rank(&call, rank_udwf().into()) - lit(1_i64);
                let share = real(before) / real(all.clone() - lit(1_i64));
                choice(all.gt(lit(1_i64)), share, lit(0.0))
            }
            _ => {
                let tiles = match constant_count("ntile()", &call.params.args[0], self.1)? {
                    None => return Ok(lit(ScalarValue::Int32(None))),
                    Some(..=0) => {
                        return Err(Error::invalid(
                            "argument of ntile must be greater than zero",
                        ));
                    }
                    Some(tiles) => lit(tiles),
                };
                let before = self.rank(&call, row_number_udwf().into()) - lit(1_i64);
                let (size, larger) = (all.clone() / tiles.clone(), all % tiles);
                let large_size = size.clone() + lit(1_i64);
                let is_in_larger = before.clone().lt(larger.clone() * large_size.clone());
                let tile = choice(
                    is_in_larger,
                    before.clone() / large_size,
                    (before - larger) / size,
                );
                tile + lit(1_i64)
            }
        })
    }

    fn rank(&mut self, over: &WindowFunction, function: WindowFunctionDefinition) -> Expr {
        let mut call = over.clone();
        (call.fun, call.params.args) = (function, Vec::new());
        self.add(call, ColumnType::BigInt).expr()
    }

    fn count(&mut self, over: &WindowFunction, end: WindowFrameBound) -> Expr {
        let (mut call, start) = (over.clone(), WindowFrameBound::Preceding(ScalarValue::Null));
        (call.fun, call.params.args) = (count_udaf().into(), vec![lit(1_i64)]);
        call.params.window_frame = WindowFrame::new_bounds(WindowFrameUnits::Range, start, end);
        self.add(call, ColumnType::BigInt).expr()
    }

    fn add(&mut self, call: WindowFunction, column_type: ColumnType) -> Id {
        let (groups, order) = (&call.params.partition_by, &call.params.order_by);
        let is_same = |window: &Window| window.groups == *groups && window.order == *order;
        let place = self.0.iter().position(is_same).unwrap_or_else(|| {
            self.0.push(Window {
                carried: Default::default(),
                groups: groups.clone(),
                order: order.clone(),
                calls: Vec::new(),
            });
            self.0.len() - 1
        });
        let id = self.1.add(column_type);
        self.0[place].calls.push((id, call.into()));
        id
    }
}

fn choice(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    let branch = (Box::new(condition), Box::new(then));
    Expr::Case(Case::new(None, vec![branch], Some(Box::new(otherwise))))
}
