//! Applies writes and erasures in their order, giving distinct keys sorted by entity and time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow_select::interleave::interleave;
use hashbrown::HashMap;
use sluicedb_archive::Result;
use sluicedb_archive::backend::{Keys, ROW_CREATED, WAS_UPDATED, WriteMode};

use crate::buffer::Erasure;

pub(crate) enum Part<'a> {
    /// Their columns begin with the key.
    Rows(&'a RecordBatch, WriteMode),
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

/// Which row of which batch each row of the result is.
pub(crate) struct Merged {
    winners: Vec<(usize, usize)>,
    /// For each key that an insert has overwritten: its place in the result, and its first version.
    overwritten: Vec<(usize, Version)>,
}

impl Merged {
    /// Only rows that start in the range are kept, and only those of `entities` unless that is empty.
    pub(crate) fn new(parts: &[Part<'_>], starts: &Range<i64>, entities: &[String]) -> Self {
        let modes = parts.iter().filter_map(|part| match part {
            Part::Rows(_, mode) => Some(*mode),
            Part::Erasure(_) => None,
        });
        let modes: Vec<WriteMode> = modes.collect();
        let mut by_entity = versions(parts, starts, entities);
        by_entity.sort_unstable_by_key(|(entity, _)| *entity);

        let mut winners = Vec::with_capacity(by_entity.iter().map(|(_, own)| own.len()).sum());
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
        Self {
            winners,
            overwritten,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.winners.len()
    }

    /// The rows at the places that pass a test.
    pub(crate) fn part(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let (mut winners, mut overwritten) = (Vec::new(), Vec::new());
        let mut firsts = self.overwritten.iter().peekable();
        for (place, &winner) in self.winners.iter().enumerate() {
            let first = firsts.next_if(|(own, _)| *own == place);
            if is_kept(place) {
                overwritten.extend(first.map(|&(_, first)| (winners.len(), first)));
                winners.push(winner);
            }
        }
        Self {
            winners,
            overwritten,
        }
    }

    /// One column of the result, from that of each batch.
    pub(crate) fn column(&self, name: &str, arrays: &[ArrayRef]) -> Result<ArrayRef> {
        let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
        let overwritten = self.overwritten.iter();
        Ok(match name {
            _ if arrays.iter().all(|own| own.null_count() == own.len()) => {
                new_null_array(arrays[0].data_type(), self.len())
            }
            ROW_CREATED if overwritten.len() > 0 => {
                let mut firsts = self.winners.clone();
                overwritten.for_each(|&(place, first)| firsts[place] = first.place());
                interleave(&arrays, &firsts)?
            }
            WAS_UPDATED if overwritten.len() > 0 => {
                let own = interleave(&arrays, &self.winners)?;
                let mut flags: Vec<bool> = own.as_boolean().values().iter().collect();
                overwritten.for_each(|&(place, _)| flags[place] = true);
                Arc::new(BooleanArray::from(flags))
            }
            _ => interleave(&arrays, &self.winners)?,
        })
    }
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
