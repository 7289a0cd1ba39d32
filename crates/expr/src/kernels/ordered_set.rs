//! Percentiles and the mode of the values in an array. NULLs don't count.

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::take;
use sluicedb_rows::{ColumnType, PackedRows};

use super::Call;
use super::lists::{Keys, Lists};
use crate::function::OrderedSet;
use crate::value::Value;
use crate::{Error, Result};

/// The places of two neighbouring values, and how far the result is from the first to the second.
#[derive(Clone, Copy, Default)]
struct Pick {
    places: [usize; 2],
    share: f64,
}

pub(super) fn compute(function: OrderedSet, call: &Call) -> Result<ArrayRef> {
    let (lists, is_descending) = (Lists::of(&call.values[0]), call.values[1].booleans());
    let fraction = call.values.get(2).map(Value::floats);
    let mut keys = Keys::of(lists.elements());
    let picks = call.each(|row| {
        let fraction = fraction.as_ref().map_or(0.0, |fraction| fraction(row));
        if !(0.0..=1.0).contains(&fraction) {
            let message = format!("percentile value {fraction} is not between 0 and 1");
            return Err(Error::new(message));
        }
        let (places, mut encoded) = (lists.places(row), PackedRows::default());
        (places.clone()).for_each(|place| encoded.push(keys.at(place), 1));
        let mut sorted: Vec<_> = (encoded.iter().map(|(key, _)| key).zip(places))
            .filter(|&(_, place)| lists.elements().is_valid(place))
            .collect();
        sorted.sort_unstable();
        if is_descending(row) {
            sorted.reverse();
        }
        Ok((!sorted.is_empty()).then(|| pick(function, &sorted, fraction)))
    })?;
    match function {
        OrderedSet::PercentileCont => interpolate(call, lists.elements(), &picks),
        OrderedSet::PercentileDisc | OrderedSet::Mode => {
            let places = picks.iter().map(|pick| Some((*pick)?.places[0] as u32));
            let places: UInt32Array = places.collect();
            Ok(take(lists.elements(), &places, None)?)
        }
    }
}

/// `sorted` has the key and the place of each value, of which there is at least one.
fn pick(function: OrderedSet, sorted: &[(&[u8], usize)], fraction: f64) -> Pick {
    let count = sorted.len() as f64;
    let position = match function {
        OrderedSet::PercentileCont => fraction * (count - 1.0),
        OrderedSet::PercentileDisc => (fraction * count).ceil().max(1.0) - 1.0,
        OrderedSet::Mode => {
            let runs = sorted.chunk_by(|a, b| a.0 == b.0);
            // Of several that are as long, it gives the last.
            let longest = runs.rev().max_by_key(|run| run.len());
            return Pick {
                places: [longest.expect("there is a value")[0].1; 2],
                share: 0.0,
            };
        }
    };
    Pick {
        places: [position.floor(), position.ceil()].map(|at| sorted[at as usize].1),
        share: position.fract(),
    }
}

fn interpolate(call: &Call, values: &ArrayRef, picks: &[Option<Pick>]) -> Result<ArrayRef> {
    let nulls: NullBuffer = picks.iter().map(Option::is_some).collect();
    let call = Call {
        nulls: Some(nulls),
        ..*call
    };
    let values = Value::column(values.clone());
    if call.result == ColumnType::Interval {
        let interval = values.intervals();
        return call.intervals(|row| {
            let Pick { places, share } = picks[row].unwrap_or_default();
            let [first, second] = places.map(&interval);
            Ok(first + (second + -first).scale(|part| part * share)?)
        });
    }
    let number = values.floats();
    call.floats(|row| {
        let Pick { places, share } = picks[row].unwrap_or_default();
        let [first, second] = places.map(&number);
        // The difference of an infinity from itself would be NaN.
        Ok(match places[0] == places[1] {
            true => first,
            false => first + share * (second - first),
        })
    })
}
