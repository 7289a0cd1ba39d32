//! What a comparison says about one column of a key.

use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, TimestampMicrosecondArray};
use sluicedb_rows::ColumnType::{self, *};
use sluicedb_rows::{NULL_VALUE, RowEncoder};

use crate::TimeZone;
use crate::assignment::convert;
use crate::calendar::{MICROS_PER_DAY, TIMESTAMPS};
use crate::coercion::{is_exact, is_float};
use crate::function::Comparison;
use crate::numeric::scale_of;
use crate::value::{exact_values, float_values};

/// Many exact numbers become one float, and a cast back keeps 15 digits. All lie this close to it.
const FLOAT_SLACK: f64 = 1e-13;

/// Encoded values, both included. None is open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Bounds {
    pub(super) from: Option<Vec<u8>>,
    pub(super) to: Option<Vec<u8>>,
}

/// Where a value lies among those of a key's type.
#[derive(Clone)]
enum Place {
    BelowAll,
    /// No value of the type lies between the two.
    Beside(Vec<u8>),
    AboveAll,
    Unknown,
}

/// Whether a cast keeps the order of values, and a cast back finds each again.
pub(super) fn keeps_order(from: ColumnType, to: ColumnType) -> bool {
    match (from, to) {
        _ if from.to_arrow() == to.to_arrow() => true,
        (Date | Timestamp | TimestampTz, Timestamp | TimestampTz) => true,
        // The comparable form of an array.
        (Array(_), Bytea) => true,
        (_, Double) => from == Real || is_exact(from),
        _ => is_exact(from) && is_exact(to) && scale_of(from) <= scale_of(to),
    }
}

impl Bounds {
    pub(super) fn null() -> Self {
        let null = || Some(NULL_VALUE.to_vec());
        Self {
            from: null(),
            to: null(),
        }
    }

    /// The values of type `key` that may compare so with one of type `own`. None if none does.
    pub(super) fn of(
        key: ColumnType,
        comparison: Comparison,
        value: &ArrayRef,
        own: ColumnType,
    ) -> Option<Self> {
        use Comparison::{Greater, GreaterOrEqual, Less, LessOrEqual, NotDistinct};
        if value.is_null(0) {
            return (comparison == NotDistinct).then(Self::null);
        }
        let [low, high] = if is_float(own) && is_exact(key) {
            let value = float_values(value)[0];
            let slack = if value.is_finite() {
                value.abs() * FLOAT_SLACK
            } else {
                0.0
            };
            let array = |end| -> ArrayRef { Arc::new(Float64Array::from(vec![end])) };
            [value - slack, value + slack].map(|end| place(&array(end), Double, key))
        } else {
            let place = place(value, own, key);
            [place.clone(), place]
        };
        let from = match low {
            _ if matches!(comparison, Less | LessOrEqual) => None,
            Place::Beside(bytes) => Some(bytes),
            Place::AboveAll => return None,
            Place::BelowAll | Place::Unknown => None,
        };
        let to = match high {
            _ if matches!(comparison, Greater | GreaterOrEqual) => None,
            Place::Beside(bytes) => Some(bytes),
            Place::BelowAll => return None,
            Place::AboveAll | Place::Unknown => None,
        };
        Some(Self { from, to })
    }

    /// As [`Self::of`], for an instant and a key of dates or times that are read in a zone.
    pub(super) fn of_local(
        key: ColumnType,
        comparison: Comparison,
        instant: &ArrayRef,
        zone: TimeZone,
    ) -> Option<Self> {
        use Comparison::{Greater, GreaterOrEqual, Less, LessOrEqual};
        if instant.is_null(0) {
            return Self::of(key, comparison, instant, TimestampTz);
        }
        // Around a change of the clocks, local times are not in the order of their instants.
        let instant = exact_values(instant)[0];
        let mut locals =
            [-2, -1, 0, 1, 2].map(|days| instant + zone.offset_at(instant + days * MICROS_PER_DAY));
        locals.sort_unstable();
        let side = |comparison, local: i128| {
            let local = local.clamp(*TIMESTAMPS.start(), *TIMESTAMPS.end()) as i64;
            let local: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![local]));
            Self::of(key, comparison, &local, Timestamp)
        };
        let [earliest, .., latest] = locals;
        match comparison {
            Less | LessOrEqual => side(LessOrEqual, latest),
            Greater | GreaterOrEqual => side(GreaterOrEqual, earliest),
            _ => side(GreaterOrEqual, earliest)?.within(&side(LessOrEqual, latest)?),
        }
    }

    /// The values that both allow. None if there are none.
    pub(super) fn within(&self, other: &Self) -> Option<Self> {
        let from = self.from.as_ref().max(other.from.as_ref());
        let to = self.to.iter().chain(&other.to).min();
        from.zip(to)
            .is_none_or(|(from, to)| from <= to)
            .then(|| Self {
                from: from.cloned(),
                to: to.cloned(),
            })
    }
}

fn place(value: &ArrayRef, own: ColumnType, key: ColumnType) -> Place {
    if let (Bytea, Array(_)) = (own, key) {
        return Place::Beside(value.as_binary::<i32>().value(0).to_vec());
    }
    let converted = match own == key {
        true => Ok(value.clone()),
        false => convert(value.clone(), own, key),
    };
    match converted {
        Ok(converted) => {
            let mut bytes = Vec::new();
            RowEncoder::canonical(slice::from_ref(&converted)).encode(0, &mut bytes);
            Place::Beside(bytes)
        }
        // An exact type fails only by overflow. NaN is above every number.
        Err(_) if is_exact(key) => {
            let is_negative = match is_float(own) {
                true => float_values(value)[0] < 0.0,
                false => exact_values(value)[0] < 0,
            };
            if is_negative {
                Place::BelowAll
            } else {
                Place::AboveAll
            }
        }
        Err(_) => Place::Unknown,
    }
}
