//! Applies writes and erasures in their order, giving distinct keys sorted by entity and time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave;
use hashbrown::HashMap;
use sluicedb_archive::Result;
use sluicedb_archive::backend::{Keys, ROW_CREATED, WAS_UPDATED, WriteMode};

use crate::buffer::Erasure;

pub(crate) enum Part<'a> {
    /// Their columns begin with the key.
    Rows(RecordBatch, WriteMode),
    Erasure(&'a Erasure),
}

#[derive(Clone, Copy, Default)]
struct Version {
    start: i64,
    end: i64,
    /// The place of its batch, and its own in that.
    batch: u32,
    row: u32,
}

impl Version {
    fn place(self) -> (usize, usize) {
        (self.batch as usize, self.row as usize)
    }
}

/// Only rows that start in the range are kept, and only those of `entities` unless that is empty.
pub(crate) fn merge(
    schema: SchemaRef,
    parts: &[Part<'_>],
    starts: &Range<i64>,
    entities: &[String],
) -> Result<RecordBatch> {
    let rows = parts.iter().filter_map(|part| match part {
        Part::Rows(rows, mode) => Some((rows, *mode)),
        Part::Erasure(_) => None,
    });
    let (batches, modes): (Vec<&RecordBatch>, Vec<WriteMode>) = rows.unzip();
    let mut by_entity = versions(parts, starts, entities);
    by_entity.sort_unstable_by_key(|(entity, _)| *entity);

    let mut winners = Vec::with_capacity(by_entity.iter().map(|(_, own)| own.len()).sum());
    // For each key that an insert has overwritten: its place in the result, and its first version.
    let mut overwritten = Vec::new();
    for (_, mut versions) in by_entity {
        versions.sort_by_key(|own| (own.start, own.end));
        for same in versions.chunk_by(|a, b| (a.start, a.end) == (b.start, b.end)) {
            let (mut winner, mut first) = (same[0], None);
            for &later in &same[1..] {
                match modes[later.batch as usize] {
                    WriteMode::Upsert => (winner, first) = (later, first.or(Some(winner))),
                    WriteMode::Replace => (winner, first) = (later, None),
                    WriteMode::InsertOnly => {}
                }
            }
            overwritten.extend(first.map(|first| (winners.len(), first)));
            winners.push(winner.place());
        }
    }
    if winners.is_empty() {
        return Ok(RecordBatch::new_empty(schema));
    }

    let mut columns: Vec<ArrayRef> = Vec::new();
    for (place, field) in schema.fields().iter().enumerate() {
        let arrays: Vec<&dyn Array> = batches
            .iter()
            .map(|own| own.column(place).as_ref())
            .collect();
        columns.push(match field.name().as_str() {
            ROW_CREATED if !overwritten.is_empty() => {
                let mut firsts = winners.clone();
                overwritten
                    .iter()
                    .for_each(|&(place, first)| firsts[place] = first.place());
                interleave(&arrays, &firsts)?
            }
            WAS_UPDATED if !overwritten.is_empty() => {
                let own = interleave(&arrays, &winners)?;
                let mut flags: Vec<bool> = own.as_boolean().values().iter().collect();
                overwritten
                    .iter()
                    .for_each(|&(place, _)| flags[place] = true);
                Arc::new(BooleanArray::from(flags))
            }
            _ => interleave(&arrays, &winners)?,
        });
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}

/// Each entity's rows that no later part erases, oldest first.
fn versions<'a>(
    parts: &'a [Part<'_>],
    starts: &Range<i64>,
    entities: &[String],
) -> Vec<(&'a str, Vec<Version>)> {
    let mut by_entity: Vec<(&str, Vec<Version>)> = Vec::new();
    let mut places: HashMap<&str, Option<usize>> = HashMap::new();
    let mut batch = 0;
    for part in parts {
        let keys = match part {
            Part::Rows(rows, _) => Keys::of(rows),
            Part::Erasure(erasure) => {
                let is_meant = |own: &str| erasure.entity.as_ref().is_none_or(|meant| meant == own);
                for (_, versions) in by_entity.iter_mut().filter(|(own, _)| is_meant(own)) {
                    versions.retain(|own| !erasure.starts.contains(&own.start));
                }
                continue;
            }
        };
        // No id is empty.
        let mut last = ("", None);
        for (row, &start) in keys
            .starts
            .iter()
            .enumerate()
            .filter(|(_, own)| starts.contains(own))
        {
            let entity = keys.entities.value(row);
            if entity != last.0 {
                let place = places.entry(entity).or_insert_with(|| {
                    is_among(entities, entity).then(|| {
                        by_entity.push((entity, Vec::new()));
                        by_entity.len() - 1
                    })
                });
                last = (entity, *place);
            }
            if let Some(place) = last.1 {
                let (end, row) = (keys.ends[row], row as u32);
                by_entity[place].1.push(Version {
                    start,
                    end,
                    batch,
                    row,
                });
            }
        }
        batch += 1;
    }
    by_entity
}

pub(crate) fn is_among(entities: &[String], entity: &str) -> bool {
    entities.is_empty()
        || entities
            .binary_search_by(|own| own.as_str().cmp(entity))
            .is_ok()
}
