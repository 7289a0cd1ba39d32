//! The entries of the indexes of our own tables.
//!
//! They follow from a commit's rows, so the journal has none. A transaction adds entries for its own
//! lookups but removes none: a lookup may give rows to spare.

use std::collections::BTreeSet;
use std::sync::Arc;

use sluicedb_catalog::{Table, TableIndex};
use sluicedb_rows::{DamagedRow, KeySpan, write_canonical};
use sluicedb_store::{Bytes, KEY_BYTES_MAX, KeyRange, Snapshot};

use super::{Note, Shape, TableRows, range_of, read_numbers, row_key, write_numbers};
use crate::{Error, Result};

/// A lookup sorts the keys that it finds. Beyond this many bytes of them, it keeps the index's order.
const FOUND_BYTES_MAX: usize = 16 << 20;

/// What a key costs in memory beside its bytes.
const BYTES_PER_KEY: usize = 48;

/// The key and value of the entry for a row that is stored under `key`.
pub(crate) fn entry(
    shape: &Shape,
    index: &TableIndex,
    key: &[u8],
    row: &[u8],
) -> Result<(Bytes, Bytes)> {
    let (table, fields) = (&shape.table, shape.fields(row)?);
    let mut entry = start_of(table.id, index.id).to_vec();
    for field in index.key.iter().map(|at| shape.first_column + at) {
        write_canonical(shape.types[field], fields[field], &mut entry)?;
    }
    let end = &key[row_key(table.id, &[]).len()..];
    entry.extend_from_slice(end);
    if entry.len() > KEY_BYTES_MAX {
        return Err(Error::TooLarge(format!(
            "an entry of index \"{}\" takes {} bytes, and the limit is {KEY_BYTES_MAX}",
            index.name,
            entry.len()
        )));
    }
    Ok((entry.into(), write_numbers(&[end.len() as u64])))
}

pub(crate) fn entries_of(table: u32, index: u32) -> KeyRange {
    KeyRange::prefix(&start_of(table, index))
}

/// It is there from the commit that creates the index on.
pub(crate) fn filled_key(table: u32, index: u32) -> Bytes {
    Note::Filled.key(table, &index.to_be_bytes())
}

/// At least the rows in `spans`. None if the table has to be read whole.
pub(crate) fn look_up(
    table: &Arc<Table>,
    index: u32,
    snapshot: &Snapshot,
    spans: &[KeySpan],
) -> Result<Option<TableRows>> {
    if snapshot.get(&filled_key(table.id, index))?.is_none() {
        return Ok(None);
    }
    let Some(place) = table.indexes.iter().position(|own| own.id == index) else {
        return Ok(None);
    };
    let start = start_of(table.id, index);
    let ranges = || spans.iter().map(|span| range_of(&start, span));
    let (mut keys, mut bytes) = (BTreeSet::new(), 0);
    for entry in ranges().flat_map(|range| snapshot.range(range)) {
        let (entry, value) = entry?;
        let key = key_in(table.id, &entry, value)?;
        bytes += BYTES_PER_KEY + key.len();
        if bytes > FOUND_BYTES_MAX {
            return Ok(Some(TableRows::of_entries(
                table,
                snapshot,
                place,
                ranges(),
            )));
        }
        keys.insert(key);
    }
    Ok(Some(TableRows::of_keys(table, snapshot, keys.into_iter())))
}

/// The key of the row that an entry was made for.
pub(super) fn key_in(table: u32, entry: &[u8], value: Bytes) -> Result<Bytes> {
    let [length] = read_numbers(Some(value))?;
    let end = entry.len().checked_sub(length as usize).ok_or(DamagedRow)?;
    Ok(row_key(table, &entry[end..]).into())
}

fn start_of(table: u32, index: u32) -> Bytes {
    Note::Entry.key(table, &index.to_be_bytes())
}
