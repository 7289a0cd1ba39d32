//! Chooses how each call is computed, and which cells it has.

use sluicedb_expr::{AggregateFunction, Totals};
use sluicedb_rows::ColumnType;

use super::collector::Collector;
use super::stretch::Side;
use crate::{
    Error, Frame, FrameBound, FrameUnits, Ranking, Result, SortKey, Window, WindowCall,
    WindowFunction,
};

pub(super) struct Calls {
    pub(super) input: Vec<ColumnType>,
    pub(super) output: Vec<ColumnType>,
    pub(super) calls: Vec<Call>,
    /// The columns that bound ranges, each with the order's key and with its cell.
    pub(super) bounds: Vec<(SortKey, usize)>,
    pub(super) cells: usize,
}

pub(super) struct Call {
    pub(super) argument: Option<usize>,
    pub(super) frame: Frame,
    pub(super) method: Method,
}

pub(super) enum Method {
    /// The frame is unbounded on one side. Each row's cell has the fold from there up to that row.
    Running { fold: Fold, from: Side, cell: usize },
    /// Both ends of the frame move.
    Sliding(Aggregation),
    /// The frame is the partition.
    Whole(Aggregation),
    /// The value of the frame's row of this number, or else that of a column, or else NULL.
    Nth(usize, Option<usize>),
    /// The value of the frame's last row.
    Last,
    /// Reads the whole frame.
    Collect(Collector),
}

pub(super) enum Fold {
    Aggregate(Aggregation),
    Rank(Ranking),
    Nth(i64),
}

pub(super) enum Aggregation {
    /// With totals of its kind for no groups. Those of a count take no values.
    Total {
        empty: Totals,
        is_count: bool,
    },
    Extreme {
        is_max: bool,
    },
}

impl Calls {
    pub(super) fn new(window: &Window, input: &[ColumnType]) -> Result<Self> {
        let mut calls = Self {
            input: input.to_vec(),
            output: input.to_vec(),
            calls: Vec::new(),
            bounds: Vec::new(),
            cells: window.calls.len(),
        };
        for call in &window.calls {
            calls.add(call, &window.order)?;
        }
        Ok(calls)
    }

    pub(super) fn has_whole(&self) -> bool {
        (self.calls.iter()).any(|call| matches!(call.method, Method::Whole(_)))
    }

    fn add(&mut self, call: &WindowCall, order: &[SortKey]) -> Result<()> {
        use FrameBound::{Current, Offset, Unbounded};
        use WindowFunction::{Aggregate, Collect, First, Last, Nth, Rank, Shift};

        let argument = call.argument.map(|column| self.input[column]);
        self.output.push(match call.function {
            Rank(_) => ColumnType::BigInt,
            Aggregate(function) | Collect { function, .. } => function.result_type(argument)?,
            _ => argument.ok_or(Error::Plan("a window function has no argument"))?,
        });
        let mut frame = call.frame;
        if order.is_empty() && frame.units != FrameUnits::Rows {
            // All rows are peers.
            for bound in [&mut frame.start, &mut frame.end] {
                if *bound == Current {
                    *bound = Unbounded;
                }
            }
        }
        let rows = |start, end| Frame {
            units: FrameUnits::Rows,
            start,
            end,
        };
        let function = match call.function {
            First => Nth(1),
            other => other,
        };
        let (frame, method) = match (function, frame.start, frame.end) {
            (Rank(ranking), ..) => (
                rows(Unbounded, Current),
                self.running(Fold::Rank(ranking), Side::Before),
            ),
            (Shift { by, default }, ..) => (rows(Offset(by), Offset(by)), Method::Nth(1, default)),
            (First | Nth(..=0), ..) => {
                return Err(Error::Plan("a frame's rows are counted from 1"));
            }
            // In a whole partition, these need only the rows up to the one that they pick.
            (Nth(place), Unbounded, Unbounded) => (
                rows(Unbounded, Offset(place - 1)),
                self.running(Fold::Nth(place), Side::Before),
            ),
            (Last, Unbounded, Unbounded) => (
                rows(Current, Unbounded),
                self.running(Fold::Nth(1), Side::After),
            ),
            (Nth(place), Unbounded, _) => (frame, self.running(Fold::Nth(place), Side::Before)),
            (Last, _, Unbounded) => (frame, self.running(Fold::Nth(1), Side::After)),
            (Nth(place), ..) => (
                frame,
                Method::Nth(usize::try_from(place).unwrap_or(usize::MAX), None),
            ),
            (Last, ..) => (frame, Method::Last),
            (
                Collect {
                    function,
                    separator,
                    filter,
                },
                start,
                end,
            ) => {
                let is_whole = start == Unbounded && end == Unbounded;
                let collector = Collector {
                    function,
                    columns: call.argument.into_iter().chain(separator).collect(),
                    filter,
                    sorts_peers: is_whole || frame.units != FrameUnits::Rows,
                };
                (frame, Method::Collect(collector))
            }
            (Aggregate(function), start, end) => {
                let aggregation = Aggregation::new(function, argument)?;
                let method = match (start, end) {
                    (Unbounded, Unbounded) => Method::Whole(aggregation),
                    (Unbounded, _) => self.running(Fold::Aggregate(aggregation), Side::Before),
                    (_, Unbounded) => self.running(Fold::Aggregate(aggregation), Side::After),
                    _ => Method::Sliding(aggregation),
                };
                (frame, method)
            }
        };
        for bound in [frame.start, frame.end] {
            self.add_bound(frame.units, bound, order)?;
        }
        self.calls.push(Call {
            argument: call.argument,
            frame,
            method,
        });
        Ok(())
    }

    fn running(&mut self, fold: Fold, from: Side) -> Method {
        let cell = self.add_cell();
        Method::Running { fold, from, cell }
    }

    fn add_bound(&mut self, units: FrameUnits, bound: FrameBound, order: &[SortKey]) -> Result<()> {
        match (units, bound, order) {
            (FrameUnits::Range, FrameBound::Value(column), [key])
                if self.input[column].to_arrow() == self.input[key.column].to_arrow() =>
            {
                if !self.bounds.iter().any(|(own, _)| own.column == column) {
                    let cell = self.add_cell();
                    self.bounds.push((SortKey { column, ..*key }, cell));
                }
                Ok(())
            }
            (_, FrameBound::Value(_), _) | (FrameUnits::Range, FrameBound::Offset(_), _) => Err(
                Error::Plan("a frame's bound does not fit its units or its order"),
            ),
            _ => Ok(()),
        }
    }

    fn add_cell(&mut self) -> usize {
        self.cells += 1;
        self.cells - 1
    }
}

impl Aggregation {
    fn new(function: AggregateFunction, argument: Option<ColumnType>) -> Result<Self> {
        let is_count = function == AggregateFunction::Count;
        Ok(match function {
            AggregateFunction::Min => Self::Extreme { is_max: false },
            AggregateFunction::Max => Self::Extreme { is_max: true },
            _ => Self::Total {
                empty: Totals::new(function, argument.filter(|_| !is_count))?,
                is_count,
            },
        })
    }
}
