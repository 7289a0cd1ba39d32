//! Functions of arrays. Positions count from 1.

use std::collections::HashSet;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;

use super::Call;
use super::lists::{Keys, Lists};
use super::string::grown;
use crate::function::ArrayFunction::{self, *};
use crate::{Result, TextColumn};

pub(super) fn compute(function: ArrayFunction, call: &Call) -> Result<ArrayRef> {
    let lists = |place: usize| Lists::of(&call.values[place]);
    match function {
        Make => {
            let sources: Vec<_> = call.values.iter().map(|value| &*value.array).collect();
            call.arrays(&sources, |row, picks| {
                picks.extend(call.values.iter().map(|value| value.index(row)).enumerate());
            })
        }
        Subscript => {
            let (lists, position) = (lists(0), call.values[1].exact());
            let places = call.each(|row| {
                let index = usize::try_from(position(row) - 1).ok();
                Ok(index.and_then(|index| Some(lists.places(row).nth(index)? as u32)))
            })?;
            Ok(take(lists.elements(), &UInt32Array::from(places), None)?)
        }
        Slice => {
            let (lists, first, last) = (lists(0), call.values[1].exact(), call.values[2].exact());
            call.arrays(&[lists.elements()], |row, picks| {
                let count = |number: i128| number.clamp(0, i32::MAX.into()) as usize;
                let places = lists.places(row).take(count(last(row)));
                picks.extend(places.skip(count(first(row) - 1)).map(|place| (0, place)));
            })
        }
        Concat | Append | Prepend => concatenate(function, call),
        Remove | Position => {
            let (lists, sought) = (lists(0), &call.values[1]);
            let (mut elements, mut keys) = (Keys::of(lists.elements()), Keys::of(&sought.array));
            let mut is_sought = |row, place| elements.at(place) == keys.at(sought.index(row));
            let call = call.strict_in(0..1);
            if function == Position {
                return call.counts(|row| {
                    let index = lists.places(row).position(|place| is_sought(row, place));
                    Ok(index.map(|index| index + 1))
                });
            }
            call.arrays(&[lists.elements()], |row, picks| {
                let kept = lists.places(row).filter(|&place| !is_sought(row, place));
                picks.extend(kept.map(|place| (0, place)));
            })
        }
        Contains | Overlaps => contains(function == Overlaps, 0, call),
        ContainedBy => contains(false, 1, call),
        Cardinality => call.counts(|row| Ok(Some(lists(0).places(row).len()))),
        Length => {
            let (lists, dimension) = (lists(0), call.values[1].exact());
            call.counts(|row| {
                let length = lists.places(row).len();
                Ok((length > 0 && dimension(row) == 1).then_some(length))
            })
        }
        ToText => join(&call.strict_in(0..2)),
        FromText => split(&call.strict_in(0..1)),
        Series => super::series::compute(call),
    }
}

/// An array that is NULL counts as empty, unless both are.
fn concatenate(function: ArrayFunction, call: &Call) -> Result<ArrayRef> {
    let (a, b) = (&call.values[0], &call.values[1]);
    let sides = [(a, function != Prepend), (b, function != Append)]
        .map(|(value, is_array)| (value, is_array.then(|| Lists::of(value))));
    let sources = sides.map(|(value, lists)| &**lists.map_or(&value.array, Lists::elements));
    let has_value = |row| function != Concat || !a.is_null(row) || !b.is_null(row);
    let nulls = Some((0..call.rows).map(has_value).collect());
    Call { nulls, ..*call }.arrays(&sources, |row, picks| {
        for (source, (value, lists)) in sides.iter().enumerate() {
            match lists {
                Some(lists) => picks.extend(lists.places(row).map(|place| (source, place))),
                None => picks.push((source, value.index(row))),
            }
        }
    })
}

/// Whether the argument at `whole` has any, or else all, of the other's elements. None has NULL.
fn contains(is_any_enough: bool, whole: usize, call: &Call) -> Result<ArrayRef> {
    let is_constant = call.values[whole].is_constant;
    let [whole, part] = [whole, 1 - whole].map(|place| Lists::of(&call.values[place]));
    let [mut whole_keys, mut part_keys] = [whole, part].map(|lists| Keys::of(lists.elements()));
    let mut held = HashSet::new();
    call.booleans(|row| {
        if held.is_empty() || !is_constant {
            held.clear();
            held.extend(whole.places(row).map(|place| whole_keys.at(place).to_vec()));
        }
        let is_held = |place| part.elements().is_valid(place) && held.contains(part_keys.at(place));
        Ok(match is_any_enough {
            true => part.places(row).any(is_held),
            false => part.places(row).all(is_held),
        })
    })
}

/// An argument of type text, unless it is left out or NULL.
fn optional_text<'a>(call: &Call<'a>, place: usize, row: usize) -> Option<&'a str> {
    let value = call.values.get(place).filter(|value| !value.is_null(row))?;
    Some(value.texts()(row))
}

fn join(call: &Call) -> Result<ArrayRef> {
    let (lists, separator) = (Lists::of(&call.values[0]), call.values[1].texts());
    let elements = TextColumn::in_zone(lists.elements(), call.zone)?;
    call.texts(|row, out| {
        let (null, mut gap) = (optional_text(call, 2, row), "");
        let added_each = separator(row).len() + null.map_or(0, str::len);
        grown(lists.places(row).len() as i128, added_each)?;
        for place in lists.places(row) {
            if lists.elements().is_valid(place) || null.is_some() {
                out.push_str(std::mem::replace(&mut gap, separator(row)));
                if !elements.write_briefly(place, out) {
                    out.extend(null);
                }
            }
        }
        Ok(())
    })
}

fn split(call: &Call) -> Result<ArrayRef> {
    let text = call.values[0].texts();
    call.text_arrays(|row, parts| {
        let (text, null) = (text(row), optional_text(call, 2, row));
        let part = |part| (Some(part) != null).then_some(part);
        match optional_text(call, 1, row) {
            _ if text.is_empty() => {}
            None => parts.extend(text.split_inclusive(|_| true).map(part)),
            Some("") => parts.push(part(text)),
            Some(separator) => parts.extend(text.split(separator).map(part)),
        }
        Ok(true)
    })
}
