//! How our own tables lie in the store of tables.
//!
//! | Key | Value |
//! |---|---|
//! | `t`, table, the canonical key columns, the row's number if it has one | A stored row |
//! | `n`, counters, `q`, column | How many values an identity column or the row numbers have taken |
//! | `n`, ring buffer, `r`, partition | Its number of rows, and a bound on the oldest one's number |
//! | `n`, dictionary, `i`, value | The value's id |
//! | `n`, dictionary, `l` | The last id given |
//! | `n`, table, `x`, index, its canonical columns, the end of the row's key | The length of that end |
//! | `n`, table, `f`, index | Nothing: it says that the index has all rows |
//! | `v` | The version of the last commit |

pub(crate) mod index;
mod rows;
mod shape;
mod writes;

use std::ops::Bound;

use sluicedb_catalog::Table;
use sluicedb_rows::{Column, ColumnType, DamagedRow, KeySpan, value_length};
use sluicedb_store::{Bytes, KeyRange};

pub(crate) use self::rows::TableRows;
pub(crate) use self::shape::Shape;
pub(crate) use self::writes::{Write, Writes};
use crate::Result;

pub(crate) const VERSION_KEY: &[u8] = b"v";
const ROW_PREFIX: u8 = b't';
const NOTE_PREFIX: u8 = b'n';

/// The id of the row's number among its stored columns.
const ROW_NUMBER_COLUMN: u32 = u32::MAX - 1;

/// What the engine keeps beside a table's rows.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Note {
    Counter = b'q',
    Partition = b'r',
    Index = b'i',
    LastId = b'l',
    Entry = b'x',
    Filled = b'f',
}

impl Note {
    pub(crate) fn key(self, owner: u32, rest: &[u8]) -> Bytes {
        let parts: [&[u8]; 4] = [&[NOTE_PREFIX], &owner.to_be_bytes(), &[self as u8], rest];
        parts.concat().into()
    }
}

/// The key of a row, or the start of some.
pub(crate) fn row_key(table: u32, rest: &[u8]) -> Vec<u8> {
    [&[ROW_PREFIX], &table.to_be_bytes()[..], rest].concat()
}

pub(crate) fn rows_of(table: u32) -> KeyRange {
    KeyRange::prefix(&row_key(table, &[]))
}

pub(crate) fn notes_of(owner: u32) -> KeyRange {
    KeyRange::prefix(&[&[NOTE_PREFIX], &owner.to_be_bytes()[..]].concat())
}

/// The table that a key belongs to, and whether it is that of a row.
pub(crate) fn owner_of(key: &[u8]) -> (u32, bool) {
    let id = key.get(1..).and_then(<[u8]>::first_chunk);
    let id = id.map_or(u32::MAX, |id| u32::from_be_bytes(*id));
    (id, key.first() == Some(&ROW_PREFIX))
}

pub(crate) fn is_index_entry(key: &[u8]) -> bool {
    matches!(key, [NOTE_PREFIX, _, _, _, _, kind, ..] if *kind == Note::Entry as u8)
}

/// The keys that are `start` and then lie in a span.
pub(crate) fn range_of(start: &[u8], span: &KeySpan) -> KeyRange {
    let key = |value: &Option<Vec<u8>>| {
        [start, &span.prefix, value.as_deref().unwrap_or_default()].concat()
    };
    let last = KeyRange::prefix(&key(&span.to));
    KeyRange::new(
        Bound::Included(key(&span.from).into()),
        last.end().map(Bytes::copy_from_slice),
    )
}

/// Reads the numbers of a note. A missing note holds zeros.
pub(crate) fn read_numbers<const N: usize>(note: Option<Bytes>) -> Result<[u64; N]> {
    let Some(note) = note else {
        return Ok([0; N]);
    };
    match note.as_chunks() {
        (numbers, []) if numbers.len() == N => {
            Ok(std::array::from_fn(|at| u64::from_be_bytes(numbers[at])))
        }
        _ => Err(DamagedRow.into()),
    }
}

pub(crate) fn write_numbers(numbers: &[u64]) -> Bytes {
    numbers.iter().flat_map(|own| own.to_be_bytes()).collect()
}

pub(crate) fn stored_columns(table: &Table) -> Vec<Column> {
    let number = Column::new(ROW_NUMBER_COLUMN, "", ColumnType::BigInt);
    let number = table.numbers_rows().then_some(number);
    number.into_iter().chain(table.columns.clone()).collect()
}

/// Whether the span fixes a value of each of the types.
pub(crate) fn is_whole_key(types: &[ColumnType], span: &KeySpan) -> bool {
    let rest = types.iter().try_fold(&span.prefix[..], |rest, &own| {
        rest.get(value_length(own, rest).ok()?..)
    });
    rest.is_some_and(<[u8]>::is_empty)
}
