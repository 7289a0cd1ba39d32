//! One JSON object a line.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use sluicedb_rows::{Column, ColumnType};

use crate::cells::{Cells, Misfit, Spelling, trim};
use crate::infer::{Guess, column_names, type_of_moment, type_of_number};
use crate::layout::{Layout, Shape, essence};
use crate::options::Reading;
use crate::reader::{Columns, Sniffed};
use crate::rows::{NOT_UTF_8, Parsed, Rows, Wanted};

const SAMPLE_LINES: usize = 20_000;

/// It borrows from the line, unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

struct Collect<'a, 'b>(&'b mut Members<'a>);

impl<'a> Visitor<'a> for Collect<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((Text(key), value)) = map.next_entry::<Text<'a>, &'a RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(())
    }
}

fn read_object<'a>(line: &'a str, members: &mut Members<'a>) -> Result<(), String> {
    members.clear();
    let mut reader = serde_json::Deserializer::from_str(line);
    let read = reader
        .deserialize_map(Collect(members))
        .and_then(|()| reader.end());
    read.map_err(|cause| {
        let message = cause.to_string();
        let what = message.split(" at line ").next().unwrap_or_default();
        format!(
            "it is not one JSON object on one line: {what}, at character {}",
            cause.column()
        )
    })
}

/// The lines that are not blank, with their line ends.
fn lines(bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, Option<&str>)> {
    let ends = memchr::memchr_iter(b'\n', bytes)
        .map(|at| at + 1)
        .chain([bytes.len()]);
    let ranges = ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end));
    let lines = ranges.map(|range| (range.clone(), str::from_utf8(&bytes[range]).ok().map(trim)));
    lines.filter(|(_, text)| *text != Some(""))
}

/// Whether a line without its end is whole all the same.
pub(crate) fn is_whole(line: &[u8]) -> bool {
    str::from_utf8(line).is_ok_and(|own| read_object(trim(own), &mut Vec::new()).is_ok())
}

/// Finds the column of a key: by its exact name, or else by its essence.
struct Keys<'a> {
    columns: &'a [Column],
    known: HashMap<String, Option<(usize, bool)>>,
}

impl Keys<'_> {
    /// Also says whether the name is exact.
    fn find(&mut self, key: &str, position: usize) -> Option<(usize, bool)> {
        if self
            .columns
            .get(position)
            .is_some_and(|own| own.name == key)
        {
            return Some((position, true));
        } else if let Some(found) = self.known.get(key) {
            return *found;
        }
        let (exact, loose) = (
            self.columns.iter().position(|own| own.name == key),
            essence(key),
        );
        let is_loose = |own: &Column| !loose.is_empty() && essence(&own.name) == loose;
        let found = exact
            .or_else(|| self.columns.iter().position(is_loose))
            .map(|at| (at, exact.is_some()));
        *self.known.entry(key.to_owned()).or_insert(found)
    }
}

fn keys(columns: &[Column]) -> Keys<'_> {
    Keys {
        columns,
        known: HashMap::new(),
    }
}

pub(crate) fn parse(bytes: &[u8], layout: &Layout, wanted: Wanted<'_>) -> Result<Parsed, String> {
    let mut defaulted = keys(&layout.defaulted);
    let (mut rows, mut keys, mut members) =
        (Rows::new(layout, wanted), keys(&layout.columns), Vec::new());
    let mut values: Vec<Option<(&str, bool)>> = vec![None; layout.columns.len()];
    for (range, text) in lines(bytes) {
        let read = text.map_or(Err(NOT_UTF_8.to_owned()), |own| {
            read_object(own, &mut members)
        });
        if let Err(cause) = read {
            rows.refuse_row(bytes, range, Misfit::Wrong(cause));
            continue;
        }
        values.fill(None);
        let mut fault = None;
        for (position, (key, value)) in members.iter().enumerate() {
            let Some((column, is_exact)) = keys.find(key, position) else {
                if !layout.defaulted.is_empty() && defaulted.find(key, position).is_some() {
                    let cause = format!(
                        "it has the key {key:?}, which the first objects lack; list the columns in COPY, and a missing key is NULL"
                    );
                    fault = Some((None, Misfit::Ambiguous(cause)));
                }
                continue;
            };
            match values[column] {
                Some((_, was_exact)) if was_exact == is_exact => {
                    fault = Some((
                        Some(column),
                        Misfit::Wrong("the object has two keys for it".to_owned()),
                    ));
                }
                Some((_, true)) => {}
                _ => values[column] = Some((value, is_exact)),
            }
        }
        for (column, (cells, value)) in rows.cells.iter_mut().zip(&values).enumerate() {
            let (value, column_type) = (
                value.map_or("null", |own| own.0),
                layout.columns[column].column_type,
            );
            if let Some(Err(misfit)) = cells
                .as_mut()
                .map(|own| push(own, column_type, value, &layout.spelling))
            {
                fault.get_or_insert((Some(column), misfit));
            } else if cells.is_none()
                && wanted.checks_all
                && value.contains("\\u")
                && let Some(Err(misfit)) = value.starts_with('"').then(|| string(value))
            {
                fault.get_or_insert((Some(column), misfit));
            }
        }
        rows.end_row(bytes, range, fault);
    }
    rows.finish()
}

fn string(value: &str) -> Result<Cow<'_, str>, Misfit> {
    let read = serde_json::from_str::<Text<'_>>(value);
    read.map(|own| own.0)
        .map_err(|_| Misfit::Wrong("it has half of a surrogate pair".to_owned()))
}

fn push(
    cells: &mut Cells<'_>,
    column_type: ColumnType,
    value: &str,
    spelling: &Spelling,
) -> Result<(), Misfit> {
    let text = match (value.as_bytes()[0], column_type) {
        (b'n', _) => Ok(None),
        (_, ColumnType::Json | ColumnType::Jsonb) => return cells.push(value),
        (b'"', _) => {
            string(value).map(|own| Some(own).filter(|own| spelling.null.as_deref() != Some(own)))
        }
        (b'[', ColumnType::Array(_)) => array_literal(value).map(|own| Some(own.into())),
        (b'-' | b'0'..=b'9', _) => return cells.push_number(value),
        _ => return cells.push(value),
    };
    match text {
        Ok(Some(text)) => cells.push(&text),
        other => {
            cells.push_null();
            other.map(drop)
        }
    }
}

/// As SQL spells an array.
fn array_literal(value: &str) -> Result<String, Misfit> {
    let elements: Vec<&RawValue> =
        serde_json::from_str(value).map_err(|cause| Misfit::Wrong(cause.to_string()))?;
    let spell = |own: &&RawValue| {
        let text = match own.get().as_bytes()[0] {
            b'n' => return Ok("NULL".to_owned()),
            b'"' => string(own.get())?,
            _ => own.get().into(),
        };
        Ok(format!(
            "\"{}\"",
            text.replace('\\', "\\\\").replace('"', "\\\"")
        ))
    };
    let elements: Vec<String> = elements.iter().map(spell).collect::<Result<_, _>>()?;
    Ok(format!("{{{}}}", elements.join(",")))
}

fn objects(bytes: &[u8]) -> impl Iterator<Item = Members<'_>> {
    lines(bytes).take(SAMPLE_LINES).filter_map(|(_, text)| {
        let mut members = Vec::new();
        read_object(text?, &mut members).ok().map(|()| members)
    })
}

/// The strings from the start of some lines, each with the type of its column.
pub(crate) fn sample_values(bytes: &[u8], layout: &Layout) -> Vec<(ColumnType, String)> {
    let mut keys = keys(&layout.columns);
    let mut typed = |(key, value): (Cow<'_, str>, &str)| {
        let column = &layout.columns[keys.find(&key, 0)?.0];
        Some((column.column_type, string(value).ok()?.into_owned()))
    };
    objects(bytes).flatten().filter_map(&mut typed).collect()
}

/// The essences that two keys of one object have, as `id` and `_id` do.
fn distinct_alike(bytes: &[u8]) -> HashSet<String> {
    let (mut alike, mut last) = (HashSet::new(), Vec::new());
    for object in objects(bytes) {
        let keys: Vec<Cow<'_, str>> = object.into_iter().map(|own| own.0).collect();
        if keys != last {
            let mut seen = HashSet::new();
            alike.extend(
                keys.iter()
                    .map(|own| essence(own))
                    .filter(|own| !seen.insert(own.clone())),
            );
            last = keys;
        }
    }
    alike
}

/// None while there is no object to infer columns from.
pub(crate) fn sniff(
    bytes: &[u8],
    reading: &Reading,
    columns: &Columns,
) -> Result<Option<Sniffed>, String> {
    if bytes.trim_ascii_start().starts_with(b"[") {
        return Err("it starts with an array, and NDJSON has one object on each line; `jq -c '.[]'` converts it".to_owned());
    }
    let (mut spelling, mut names, mut guesses) =
        (Spelling::default(), Vec::new(), Vec::<Guess>::new());
    spelling.follow(reading);
    let (mut places, distinct): (HashMap<String, usize>, _) =
        (HashMap::new(), distinct_alike(bytes));
    for (key, value) in objects(bytes).flatten() {
        let loose = Some(essence(&key)).filter(|own| !own.is_empty() && !distinct.contains(own));
        let place = *places
            .entry(loose.unwrap_or_else(|| key.to_string()))
            .or_insert(names.len());
        if place == names.len() {
            names.push(key.into_owned());
            guesses.push(Guess::default());
        }
        match (value.as_bytes()[0], string(value)) {
            (b'n', _) => {}
            (_, Ok(text)) if text.is_empty() || spelling.null.as_deref() == Some(&text) => {}
            (_, Ok(text)) => guesses[place].widen(type_of_moment(&text, &spelling)),
            (b't' | b'f', _) => guesses[place].widen(ColumnType::Boolean),
            (b'[' | b'{', _) => guesses[place].widen(ColumnType::Json),
            _ => guesses[place].widen(type_of_number(value)),
        }
    }
    let first_fault =
        || lines(bytes).find_map(|(_, text)| read_object(text?, &mut Vec::new()).err());
    let mut defaulted = Vec::new();
    let (columns, mut warnings): (Vec<Column>, Vec<String>) = match columns {
        Columns::Unknown if names.is_empty() && bytes.contains(&b'\n') => {
            return first_fault().map_or(Ok(None), |cause| {
                Err(format!("its first line shows no columns, since {cause}"))
            });
        }
        Columns::Unknown if names.is_empty() => return Ok(None),
        Columns::Unknown => {
            let column = |(at, name): (usize, String)| {
                Column::new(at as u32, name, guesses[at].column_type())
            };
            (
                column_names(names.into_iter())?
                    .into_iter()
                    .enumerate()
                    .map(column)
                    .collect(),
                Vec::new(),
            )
        }
        Columns::Known(known, may_be_absent) => {
            let mut keys = keys(known);
            let found: Vec<Option<usize>> =
                names.iter().map(|own| Some(keys.find(own, 0)?.0)).collect();
            let (mut kept, mut warnings) = (Vec::new(), Vec::new());
            for (at, column) in known.iter().enumerate() {
                let is_seen = names.is_empty() || found.contains(&Some(at));
                if !is_seen && may_be_absent[at] {
                    defaulted.push(column.clone());
                    continue;
                } else if !is_seen {
                    warnings.push(format!(
                        "its first objects have no key for the column \"{}\"",
                        column.name
                    ));
                }
                kept.push(column.clone());
            }
            let is_suspect = !reading.is_declared || !defaulted.is_empty();
            let unused = found
                .iter()
                .position(Option::is_none)
                .filter(|_| is_suspect);
            warnings.extend(unused.map(|at| {
                format!(
                    "no column is named as its key {:?}, which is left out",
                    names[at]
                )
            }));
            (kept, warnings)
        }
    };
    warnings.truncate(10);
    let layout = Layout {
        columns,
        shape: Shape::Ndjson,
        defaulted,
        spelling,
    };
    Ok(Some(Sniffed {
        start: 0,
        layout,
        warnings,
    }))
}
