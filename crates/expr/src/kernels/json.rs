//! The operators and functions of JSON, which is held as text.

use std::borrow::Cow;
use std::collections::HashSet;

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
        Contains | ContainedBy => {
            let (other, is_first_whole) = (call.values[1].texts(), function == Contains);
            call.booleans(|row| {
                let (a, b) = (parse(text(row))?, parse(other(row))?);
                if is_first_whole {
                    a.contains(b)
                } else {
                    b.contains(a)
                }
            })
        }
        HasKey => {
            let key = call.values[1].texts();
            call.booleans(|row| Ok(names(parse(text(row))?)?.contains(key(row))))
        }
        HasAnyKey | HasAllKeys => {
            let lists = Lists::of(&call.values[1]);
            let keys = lists.elements().as_string::<i32>();
            call.booleans(|row| {
                let names = names(parse(text(row))?)?;
                let given = lists.places(row).filter(|&place| keys.is_valid(place));
                let mut found = given.map(|place| names.contains(keys.value(place)));
                Ok(match function {
                    HasAnyKey => found.any(|is_found| is_found),
                    _ => found.all(|is_found| is_found),
                })
            })
        }
        Elements | ElementTexts | Keys | Values | ValueTexts => {
            call.text_arrays(|row, out| unpack(function, parse(text(row))?, out).map(|()| true))
        }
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
        Ok(shown(part, is_text)?
            .map(|own| out.push_str(&own))
            .is_some())
    })
}

fn shown(json: Json<'_>, is_text: bool) -> Result<Option<Cow<'_, str>>> {
    Ok(match json.kind() {
        Kind::Null if is_text => None,
        Kind::String if is_text => Some(json.characters()?.into()),
        _ => Some(json.0.into()),
    })
}

fn unpack<'a>(
    function: JsonFunction,
    json: Json<'a>,
    out: &mut Vec<Option<Cow<'a, str>>>,
) -> Result<()> {
    let is_text = matches!(function, Keys | ElementTexts | ValueTexts);
    let parts = match (function, json.kind()) {
        (Elements | ElementTexts, Kind::Array) => json.elements()?,
        (Elements | ElementTexts, Kind::Object) => {
            return Err(Error::new("cannot extract elements from an object"));
        }
        (Elements | ElementTexts, _) => {
            return Err(Error::new("cannot extract elements from a scalar"));
        }
        (Keys, Kind::Object) => json
            .written_members()?
            .into_iter()
            .map(|own| own.0)
            .collect(),
        (_, Kind::Object) => json
            .written_members()?
            .into_iter()
            .map(|own| own.1)
            .collect(),
        _ => return Err(Error::new("cannot extract keys from a non-object")),
    };
    for part in parts {
        out.push(shown(part, is_text)?);
    }
    Ok(())
}

/// What `?` finds: the keys of an object, the strings in an array, or a string itself.
fn names(json: Json) -> Result<HashSet<String>> {
    let candidates = match json.kind() {
        Kind::Object => return Ok(json.members()?.map(|(key, _)| key).collect()),
        Kind::Array => json.elements()?,
        _ => vec![json],
    };
    let strings = candidates
        .into_iter()
        .filter(|own| own.kind() == Kind::String);
    strings.map(Json::characters).collect()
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
