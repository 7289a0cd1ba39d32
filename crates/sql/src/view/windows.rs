//! Window functions as operators.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::WindowFunction as Written;
use datafusion::logical_expr::{
    Expr, ExprSchemable, SortExpr, WindowFrameBound, WindowFrameUnits, cast, lit,
};
use sluicedb_operators::{
    Frame, FrameBound, FrameUnits, Operator, Plan, WindowCall, WindowFunction,
};
use sluicedb_rows::ColumnType;

use super::aggregates::{collects, filtered_argument, function_named};
use super::emit::{Emitted, Emitter, sort_keys};
use crate::lists::position_in;
use crate::tree::{Ids, Node, Window, constant_count, counts_places, ranking_of, window_call};
use crate::{Error, Result};

impl Emitter<'_> {
    pub(super) fn window(&self, input: &Node, window: &Window, needed: &Ids) -> Result<Emitted> {
        let (mut ids, mut written) = (Vec::new(), Vec::new());
        for (id, call) in window.calls.iter().filter(|(id, _)| needed.contains(id)) {
            ids.push(*id);
            written.push(window_call(call)?);
        }
        if ids.is_empty() {
            return self.emit(input, needed);
        }
        let carried = match written.iter().any(|call| tells_peers_apart(call)) {
            true => window.carried.clone(),
            false => needed & &window.carried,
        };
        let mut calls = Calls {
            emitter: self,
            values: carried.iter().map(|id| id.expr()).collect(),
            order: window.order.clone(),
        };
        calls.widen_key(&written)?;
        let planned = written.iter().map(|call| calls.plan(call));
        let planned = planned.collect::<Result<_>>()?;
        let mut place = |value: &Expr| position_in(&mut calls.values, value.clone());
        let operator = Operator::Window(sluicedb_operators::Window {
            partition_by: window.groups.iter().map(&mut place).collect(),
            order: sort_keys(&calls.order, &mut place),
            calls: planned,
        });
        let input = self.project(input, &calls.values)?;
        let mut layout: Vec<_> = carried.into_iter().map(Some).collect();
        layout.resize(calls.values.len(), None);
        layout.extend(ids.iter().copied().map(Some));
        let plan = Plan {
            operator,
            types: [input.types.clone(), self.types(ids)].concat(),
            inputs: vec![input],
        };
        Ok(Emitted { plan, layout })
    }
}

fn tells_peers_apart(call: &Written) -> bool {
    let name = call.fun.name();
    let is_whole = call.params.window_frame.start_bound.is_unbounded()
        && call.params.window_frame.end_bound.is_unbounded();
    matches!(name, "first_value" | "last_value" | "nth_value")
        || counts_places(call) && !(is_whole && function_named(name).is_some())
}

/// The offsets of a `RANGE` frame, of which an end that has none is NULL.
fn offsets(call: &Written) -> Option<[ScalarValue; 2]> {
    let frame = &call.params.window_frame;
    let offset = |end: &WindowFrameBound| match end {
        WindowFrameBound::Preceding(size) | WindowFrameBound::Following(size) => size.clone(),
        WindowFrameBound::CurrentRow => ScalarValue::Null,
    };
    (frame.units == WindowFrameUnits::Range)
        .then(|| [&frame.start_bound, &frame.end_bound].map(offset))
}

struct Calls<'a> {
    emitter: &'a Emitter<'a>,
    /// The columns of the operator's input.
    values: Vec<Expr>,
    order: Vec<SortExpr>,
}

impl Calls<'_> {
    /// Gives the order's key a type that also holds the ends of all ranges.
    fn widen_key(&mut self, calls: &[&Written]) -> Result<()> {
        let sizes = calls.iter().copied().filter_map(offsets).flatten();
        let sizes: Vec<ScalarValue> = sizes.filter(|size| !size.is_null()).collect();
        let ([key], [_, ..]) = (&mut self.order[..], &sizes[..]) else {
            return Ok(());
        };
        let scale_of = |data_type: DataType| match data_type {
            DataType::Decimal128(_, scale) => scale,
            _ => 0,
        };
        let wide = match key.expr.get_type(self.emitter.columns)? {
            DataType::Date32 => ColumnType::Timestamp.to_arrow(),
            DataType::Float32 => DataType::Float64,
            exact if exact.is_integer() || exact.is_decimal() => {
                let scales = sizes.iter().map(|size| scale_of(size.data_type()));
                DataType::Decimal128(38, scales.fold(scale_of(exact), i8::max))
            }
            _ => return Ok(()),
        };
        key.expr = cast(key.expr.clone(), wide);
        Ok(())
    }

    fn place(&mut self, value: &Expr) -> usize {
        position_in(&mut self.values, value.clone())
    }

    fn plan(&mut self, call: &Written) -> Result<WindowCall> {
        let (name, parameters) = (call.fun.name(), &call.params);
        let refused = |form: &str| Error::not_in_views(format_args!("{name}({form}) OVER"));
        if parameters.distinct || parameters.null_treatment.is_some() {
            return Err(refused("DISTINCT or IGNORE NULLS"));
        }
        let count = |place: usize| match parameters.args.get(place) {
            Some(count) => constant_count(&format!("{name}()"), count, self.emitter.columns)?
                .ok_or_else(|| refused("NULL")),
            None => Ok(1),
        };
        let mut argument = parameters.args.first().cloned();
        let function = match (name, ranking_of(call)) {
            (_, Some(ranking)) => WindowFunction::Rank(ranking),
            ("lag" | "lead", _) => WindowFunction::Shift {
                by: count(1)?.saturating_mul(if name == "lag" { -1 } else { 1 }),
                default: parameters.args.get(2).map(|value| self.place(value)),
            },
            ("first_value", _) => WindowFunction::First,
            ("last_value", _) => WindowFunction::Last,
            ("nth_value", _) => match count(1)? {
                ..=0 => {
                    return Err(Error::invalid(
                        "argument of nth_value must be greater than zero",
                    ));
                }
                place => WindowFunction::Nth(place),
            },
            _ => {
                let function = function_named(name).ok_or_else(|| refused(""))?;
                let filter = parameters.filter.as_deref();
                let guarded = |value: &Expr| filtered_argument(function, value, filter);
                argument = argument.as_ref().and_then(guarded);
                let separator = parameters.args.get(1).and_then(guarded);
                match collects(function) {
                    true => WindowFunction::Collect {
                        function,
                        separator: separator.map(|own| self.place(&own)),
                        filter: filter.map(|own| self.place(own)),
                    },
                    false => WindowFunction::Aggregate(function),
                }
            }
        };
        let frame = &parameters.window_frame;
        let units = match frame.units {
            WindowFrameUnits::Rows => FrameUnits::Rows,
            WindowFrameUnits::Range => FrameUnits::Range,
            WindowFrameUnits::Groups => FrameUnits::Groups,
        };
        Ok(WindowCall {
            function,
            argument: argument.map(|value| self.place(&value)),
            frame: Frame {
                units,
                start: self.end(&frame.start_bound, units)?,
                end: self.end(&frame.end_bound, units)?,
            },
        })
    }

    fn end(&mut self, written: &WindowFrameBound, units: FrameUnits) -> Result<FrameBound> {
        let (size, is_following) = match written {
            WindowFrameBound::CurrentRow => return Ok(FrameBound::Current),
            _ if written.is_unbounded() => return Ok(FrameBound::Unbounded),
            WindowFrameBound::Preceding(size) => (size, false),
            WindowFrameBound::Following(size) => (size, true),
        };
        match (units, size, &self.order[..]) {
            (FrameUnits::Range, _, [key]) => {
                let (value, size) = (key.expr.clone(), lit(size.clone()));
                let key_type = value.get_type(self.emitter.columns)?;
                let moved = if is_following == key.asc {
                    value + size
                } else {
                    value - size
                };
                let Emitter { columns, zone } = self.emitter;
                let moved = columns.in_zone(cast(moved, key_type), *zone)?;
                Ok(FrameBound::Value(self.place(&moved)))
            }
            (FrameUnits::Rows | FrameUnits::Groups, ScalarValue::UInt64(Some(count)), _) => {
                let count = i64::try_from(*count).unwrap_or(i64::MAX);
                Ok(FrameBound::Offset(if is_following {
                    count
                } else {
                    -count
                }))
            }
            _ => Err(Error::not_in_views("a window frame of this form")),
        }
    }
}
