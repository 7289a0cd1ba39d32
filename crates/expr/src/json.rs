//! Reads JSON in place, so that numbers keep their digits and parts keep their form.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::text::parse::quoted;
use crate::text::trim_fraction;
use crate::{Error, Result};

const JSONB_DEPTH_MAX: usize = 200;
/// `JSONB` writes a number without an exponent.
const JSONB_EXPONENT_MAX: i32 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Object,
    Array,
    String,
    Number,
    Boolean,
    Null,
}

/// The text of one valid value, without spaces around it.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a>(pub(crate) &'a str);

fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        let text = quoted(text);
        Error::new(format!(
            "invalid input syntax for type json: {text} ({cause})"
        ))
    })
}

pub(crate) fn parse(text: &str) -> Result<Json<'_>> {
    read::<&RawValue>(text).map(|raw| Json(raw.get()))
}

impl<'a> Json<'a> {
    pub(crate) fn kind(self) -> Kind {
        match self.0.as_bytes()[0] {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b't' | b'f' => Kind::Boolean,
            b'n' => Kind::Null,
            _ => Kind::Number,
        }
    }

    /// Of an object. The last of several with one key counts.
    pub(crate) fn members(self) -> Result<impl Iterator<Item = (String, Json<'a>)>> {
        let members = read::<BTreeMap<String, &RawValue>>(self.0)?.into_iter();
        Ok(members.map(|(key, raw)| (key, Json(raw.get()))))
    }

    /// The keys and values of an object, in their order and with any repeats.
    pub(crate) fn written_members(self) -> Result<Vec<(Self, Self)>> {
        read(self.0).map(|WrittenMembers(members)| members)
    }

    /// `@>`.
    pub(crate) fn contains(self, part: Self) -> Result<bool> {
        match (self.kind(), part.kind()) {
            (Kind::Array, Kind::Array | Kind::Object) => self.covers(part, 0),
            (Kind::Array, _) => self.has_all(vec![part], 0),
            _ => self.covers(part, 0),
        }
    }

    fn covers(self, part: Self, depth: usize) -> Result<bool> {
        check_depth(depth)?;
        match self.kind() {
            kind if kind != part.kind() => Ok(false),
            Kind::Object => {
                let members: BTreeMap<_, _> = self.members()?.collect();
                all(part.members()?, |(key, wanted)| {
                    (members.get(&key)).map_or(Ok(false), |own| own.covers(wanted, depth + 1))
                })
            }
            Kind::Array => self.has_all(part.elements()?, depth),
            _ => Ok(self.0 == part.0 || self.as_scalar()? == part.as_scalar()?),
        }
    }

    /// Whether an array has an element that covers each of these.
    fn has_all(self, wanted: Vec<Self>, depth: usize) -> Result<bool> {
        let (mut scalars, mut others) = (HashSet::new(), Vec::new());
        for element in self.elements()? {
            match element.as_scalar()? {
                Some(scalar) => scalars.extend([scalar]),
                None => others.push(element),
            }
        }
        all(wanted, |part| match part.as_scalar()? {
            Some(scalar) => Ok(scalars.contains(&scalar)),
            None => Ok(!all(&others, |own| Ok(!own.covers(part, depth + 1)?))?),
        })
    }

    /// The one text of all scalars that are equal to it.
    fn as_scalar(self) -> Result<Option<String>> {
        if matches!(self.kind(), Kind::Object | Kind::Array) {
            return Ok(None);
        }
        let mut text = String::new();
        write_value(self, 0, &mut text)?;
        if self.kind() == Kind::Number && text.contains('.') {
            trim_fraction(&mut text);
        }
        Ok(Some(text))
    }

    /// Of an array.
    pub(crate) fn elements(self) -> Result<Vec<Json<'a>>> {
        let elements = read::<Vec<&RawValue>>(self.0)?.into_iter();
        Ok(elements.map(|raw| Json(raw.get())).collect())
    }

    /// Of a string.
    pub(crate) fn characters(self) -> Result<String> {
        read(self.0).and_then(without_zero)
    }
}

struct WrittenMembers<'a>(Vec<(Json<'a>, Json<'a>)>);

impl<'a> Deserialize<'a> for WrittenMembers<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for WrittenMembers<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0.push((Json(key.get()), Json(value.get())));
        }
        Ok(self)
    }
}

fn all<T>(items: impl IntoIterator<Item = T>, test: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    let mut outcomes = items.into_iter().map(test);
    outcomes.find(|own| *own != Ok(true)).unwrap_or(Ok(true))
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > JSONB_DEPTH_MAX {
        let message = format!("a jsonb value can be nested at most {JSONB_DEPTH_MAX} levels deep");
        return Err(Error::new(message));
    }
    Ok(())
}

fn without_zero(text: String) -> Result<String> {
    match text.contains('\0') {
        true => Err(Error::new(
            "unsupported Unicode escape sequence: \\u0000 cannot be text",
        )),
        false => Ok(text),
    }
}

/// Appends JSON as PostgreSQL prints a `JSONB`.
pub(crate) fn write_normal(text: &str, out: &mut String) -> Result<()> {
    write_value(parse(text)?, 0, out)
}

fn write_value(json: Json, depth: usize, out: &mut String) -> Result<()> {
    check_depth(depth)?;
    let gap = |place: usize| if place == 0 { "" } else { ", " };
    let string = |text: String| serde_json::Value::String(text).to_string();
    match json.kind() {
        Kind::Object => {
            let mut members: Vec<_> = json.members()?.collect();
            members.sort_by_key(|(key, _)| key.len());
            out.push('{');
            for (place, (key, value)) in members.into_iter().enumerate() {
                out.extend([gap(place), &string(without_zero(key)?), ": "]);
                write_value(value, depth + 1, out)?;
            }
            out.push('}');
        }
        Kind::Array => {
            out.push('[');
            for (place, value) in json.elements()?.into_iter().enumerate() {
                out.push_str(gap(place));
                write_value(value, depth + 1, out)?;
            }
            out.push(']');
        }
        Kind::String => out.push_str(&string(json.characters()?)),
        Kind::Number => write_number(json.0, out)?,
        Kind::Boolean | Kind::Null => out.push_str(json.0),
    }
    Ok(())
}

fn write_number(text: &str, out: &mut String) -> Result<()> {
    let unsigned = text.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponents = -JSONB_EXPONENT_MAX..=JSONB_EXPONENT_MAX;
    let exponent = (exponent.parse().ok().filter(|own| exponents.contains(own)))
        .ok_or_else(|| Error::new("value overflows numeric format"))?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let scale = fraction.len() as i64 - i64::from(exponent);
    let zeros = |count: i64| "0".repeat(count.max(0) as usize);
    let digits = [&zeros(scale), whole, fraction, &zeros(-scale)].concat();
    let (whole, fraction) = digits.split_at(digits.len() - scale.max(0) as usize);
    let whole = whole.trim_start_matches('0');
    let is_negative = text.starts_with('-') && digits.contains(|digit| digit != '0');
    out.extend(is_negative.then_some('-'));
    out.push_str(if whole.is_empty() { "0" } else { whole });
    out.extend((scale > 0).then_some('.'));
    out.push_str(fraction);
    Ok(())
}
