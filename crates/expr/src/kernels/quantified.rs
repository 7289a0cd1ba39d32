//! `ANY` and `ALL` over an array.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray};

use super::Call;
use super::compare::comparable;
use super::lists::{Keys, Lists};
use crate::coercion::comparison_type;
use crate::function::{Comparison, Quantifier};
use crate::value::Value;
use crate::{Error, Result};

pub(super) fn compute(by: Comparison, quantifier: Quantifier, call: &Call) -> Result<ArrayRef> {
    let (own, array) = (call.types[0], &call.values[1]);
    let types = call.types[1]
        .element()
        .and_then(|element| Some((element, comparison_type(own, element)?)));
    let (element, common) = types.ok_or_else(|| Error::invalid("ANY types cannot be matched"))?;
    let value = comparable(&call.values[0], own, common, call.zone)?;
    let (lengths, elements) = Lists::of(array).packed()?;
    let elements = comparable(&Value::column(elements), element, common, call.zone)?.array;
    let (mut value_keys, mut element_keys) = (Keys::of(&value.array), Keys::of(&elements));

    // One element for which the comparison gives this decides the row.
    let decisive = quantifier == Quantifier::Any;
    let (mut sorted, mut length, mut next) = (Vec::<Vec<u8>>::new(), 0, 0);
    let answers = (0..call.rows).map(|row| {
        if row == 0 || !array.is_constant {
            length = lengths[row];
            let known = (next..next + length).filter(|&place| elements.is_valid(place));
            sorted = known.map(|place| element_keys.at(place).to_vec()).collect();
            sorted.sort_unstable();
            next += length;
        }
        if array.is_null(row) || value.is_null(row) && length > 0 {
            return None;
        }
        let key = value_keys.at(value.index(row));
        // The least, the greatest and an equal one stand for all.
        let equal = sorted.binary_search_by(|other| other[..].cmp(key)).ok();
        let witnesses = [sorted.first(), sorted.last(), equal.map(|at| &sorted[at])];
        let mut orders = witnesses.into_iter().flatten().map(|other| key.cmp(other));
        match orders.any(|order| holds(by, order) == decisive) {
            true => Some(decisive),
            false => (sorted.len() == length).then_some(!decisive),
        }
    });
    Ok(Arc::new(answers.collect::<BooleanArray>()))
}

fn holds(comparison: Comparison, order: Ordering) -> bool {
    match comparison {
        Comparison::Equal | Comparison::NotDistinct => order.is_eq(),
        Comparison::NotEqual | Comparison::Distinct => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
    }
}
