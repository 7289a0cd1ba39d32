//! Which rows each row's frame has.

use std::cmp::Ordering;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use sluicedb_rows::ColumnType;

use super::{Partition, Peers};
use crate::TimeZone;
use crate::calendar::MICROS_PER_DAY;
use crate::interval::Interval;
use crate::numeric::{pow10, scale_of};
use crate::value::{exact_values, float_values};

/// A frame whose offsets have been given their types.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    pub(crate) bounds: WindowFrame,
    /// Of the first key.
    pub(crate) is_descending: bool,
    /// Where the days and months of an offset from a `TIMESTAMPTZ` are counted.
    pub(crate) zone: TimeZone,
}

impl Frame {
    pub(super) fn splits_peers(&self) -> bool {
        let is_whole =
            self.bounds.start_bound.is_unbounded() && self.bounds.end_bound.is_unbounded();
        self.bounds.units == WindowFrameUnits::Rows && !is_whole
    }

    /// Neither end ever moves back.
    pub(super) fn rows(&self, partition: &Partition, peers: &Peers) -> Vec<Range<usize>> {
        let starts = self.edges(&self.bounds.start_bound, false, partition, peers);
        let ends = self.edges(&self.bounds.end_bound, true, partition, peers);
        let frame = |(start, end): (usize, usize)| start..end.max(start);
        starts.into_iter().zip(ends).map(frame).collect()
    }

    /// For each row, the first row of its frame, or else the first after it.
    fn edges(
        &self,
        bound: &WindowFrameBound,
        is_end: bool,
        partition: &Partition,
        peers: &Peers,
    ) -> Vec<usize> {
        let rows = partition.rows;
        let (sign, offset) = match bound {
            _ if bound.is_unbounded() => return vec![if is_end { rows } else { 0 }; rows],
            WindowFrameBound::Preceding(offset) => (-1, offset),
            WindowFrameBound::CurrentRow => (0, &ScalarValue::UInt64(Some(0))),
            WindowFrameBound::Following(offset) => (1, offset),
        };
        let ScalarValue::UInt64(Some(count)) = *offset else {
            return self.range_edges(sign, offset, is_end, &partition.keys[0], peers);
        };
        let moved = |place: usize, places: usize| {
            let place = place as i128 + sign * i128::from(count) + i128::from(is_end);
            place.clamp(0, places as i128) as usize
        };
        let edge = |row| match self.splits_peers() {
            true => moved(row, rows),
            false => {
                let group = moved(peers.group_of_row[row], peers.groups.len());
                peers.groups.get(group).map_or(rows, |group| group.start)
            }
        };
        (0..rows).map(edge).collect()
    }

    /// The frame of a NULL key ends with its peers.
    fn range_edges(
        &self,
        sign: i128,
        offset: &ScalarValue,
        is_end: bool,
        keys: &ArrayRef,
        peers: &Peers,
    ) -> Vec<usize> {
        let sign = if self.is_descending { -sign } else { sign };
        let (compare, mut edge) = (against_moved(keys, sign, offset, self.zone), 0);
        let mut edges = Vec::with_capacity(keys.len());
        for row in 0..keys.len() {
            let is_passed = |other: usize| match compare(other, row) {
                _ if keys.is_null(other) => other < row,
                Ordering::Equal => is_end,
                order => order.is_lt() != self.is_descending,
            };
            if keys.is_null(row) {
                edge = if is_end {
                    peers.of(row).end
                } else {
                    peers.of(row).start
                };
            }
            while keys.is_valid(row) && edge < keys.len() && is_passed(edge) {
                edge += 1;
            }
            edges.push(edge);
        }
        edges
    }
}

/// Compares the key of one row with that of another, to which `sign * offset` is added.
fn against_moved(
    keys: &ArrayRef,
    sign: i128,
    offset: &ScalarValue,
    zone: TimeZone,
) -> Box<dyn Fn(usize, usize) -> Ordering> {
    let (units, scale) = match *offset {
        ScalarValue::Float64(Some(offset)) => {
            let keys = float_values(keys);
            return Box::new(move |row, base| {
                let (own, moved) = (keys[row], keys[base] + sign as f64 * offset);
                (own.partial_cmp(&moved)).unwrap_or(own.is_nan().cmp(&moved.is_nan()))
            });
        }
        ScalarValue::IntervalMonthDayNano(Some(offset)) => {
            let is_date = *keys.data_type() == DataType::Date32;
            let zone = match keys.data_type() {
                DataType::Timestamp(_, Some(_)) => zone,
                _ => TimeZone::UTC,
            };
            let (keys, size) = (exact_values(keys), if is_date { MICROS_PER_DAY } else { 1 });
            let offset = if sign < 0 {
                -Interval::from(offset)
            } else {
                offset.into()
            };
            return Box::new(move |row, base| {
                (keys[row] * size).cmp(&offset.after(keys[base] * size, zone))
            });
        }
        ScalarValue::Decimal128(Some(units), _, scale) => (units, scale as u8),
        ScalarValue::Int64(Some(units)) => (units.into(), 0),
        _ => unreachable!("the analyzer gives no offset the type of {offset:?}"),
    };
    let own_scale = ColumnType::from_arrow(keys.data_type()).map_or(0, scale_of);
    let shifted = |units, by| i256::from_i128(units) * i256::from_i128(pow10(by));
    let (keys, offset) = (exact_values(keys), shifted(sign * units, own_scale));
    Box::new(move |row, base| shifted(keys[row], scale).cmp(&(shifted(keys[base], scale) + offset)))
}
