//! The operators and functions of JSON, which is held as text.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use sluicedb_rows::ColumnType;

use super::Call;
use super::lists::Lists;
use crate::function::JsonFunction::{self, *};
use crate::json::{Json, Kind, parse};
use crate::{Error, Result};

pub(super) fn compute(function: JsonFunction, call: &Call) -> Result<ArrayRef> {
    let text = call.values[0].texts();
    match function {
        TypeOf => call.texts(|row, out| {
            out.push_str(match parse(text(row))?.kind() {
                Kind::Object => "object",
                Kind::Array => "array",
                Kind::String => "string",
                Kind::Number => "number",
                Kind::Boolean => "boolean",
                Kind::Null => "null",
            });
            Ok(())
        }),
        ArrayLength => call.counts(|row| {
            let json = parse(text(row))?;
            match json.kind() {
                Kind::Array => Ok(Some(json.elements()?.len())),
                Kind::Object => Err(Error::new("cannot get array length of a non-array")),
                _ => Err(Error::new("cannot get array length of a scalar")),
            }
        }),
        Member | MemberText if call.types[1] == ColumnType::Text => {
            let key = call.values[1].texts();
            parts(function, call, |row, json| member(json, key(row)))
        }
        Member | MemberText => {
            let index = call.values[1].exact();
            parts(function, call, |row, json| element(json, index(row)))
        }
        Path | PathText => {
            let paths = Lists::of(&call.values[1]);
            let steps = paths.elements().as_string::<i32>();
            parts(function, call, |row, mut json| {
                for place in paths.places(row) {
                    let step = steps.value(place);
                    let found = match (json.kind(), step.trim_start().parse()) {
                        _ if steps.is_null(place) => None,
                        (Kind::Array, Ok(index)) => element(json, index)?,
                        _ => member(json, step)?,
                    };
                    let Some(found) = found else {
                        return Ok(None);
                    };
                    json = found;
                }
                Ok(Some(json))
            })
        }
    }
}

/// The part that `find` gives of each row's value, as JSON or as text.
fn parts(
    function: JsonFunction,
    call: &Call,
    find: impl Fn(usize, Json<'_>) -> Result<Option<Json<'_>>>,
) -> Result<ArrayRef> {
    let (text, is_text) = (
        call.values[0].texts(),
        matches!(function, MemberText | PathText),
    );
    call.optional_texts(|row, out| {
        let Some(part) = find(row, parse(text(row))?)? else {
            return Ok(false);
        };
        match part.kind() {
            Kind::Null if is_text => return Ok(false),
            Kind::String if is_text => out.push_str(&part.characters()?),
            _ => out.push_str(part.0),
        }
        Ok(true)
    })
}

fn member<'a>(json: Json<'a>, key: &str) -> Result<Option<Json<'a>>> {
    if json.kind() != Kind::Object {
        return Ok(None);
    }
    let found = json.members()?.find(|(own, _)| own == key);
    Ok(found.map(|(_, value)| value))
}

/// The first has index 0, and the last also -1.
fn element(json: Json<'_>, index: i128) -> Result<Option<Json<'_>>> {
    if json.kind() != Kind::Array {
        return Ok(None);
    }
    let elements = json.elements()?;
    let from_start = if index < 0 {
        index + elements.len() as i128
    } else {
        index
    };
    let place = usize::try_from(from_start).ok();
    Ok(place.and_then(|place| elements.get(place).copied()))
}
