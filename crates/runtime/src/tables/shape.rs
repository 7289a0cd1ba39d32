//! The forms of one table's rows.
//!
//! A *row* is its number, if it has one, and all its columns, in the row encoding. A *stored row*
//! starts with a stamp (u64) that tells the commits that wrote its key apart, and its number of
//! columns (u16), which is less than the table's if some were added since. It has ids in place of
//! interned values, unless its stamp is [`UNCOMMITTED`].

use std::sync::Arc;

use sluicedb_catalog::Table;
use sluicedb_rows::{ColumnType, DamagedRow, NULL_VALUE, Value, value_length, write_canonical};
use sluicedb_store::{Bytes, Snapshot};
use smallvec::SmallVec;

use super::{Note, row_key};
use crate::Result;

const UNCOMMITTED: u64 = 0;
const HEADER_BYTES: usize = 10;

/// The encoded values of a row.
pub(crate) type Fields<'a> = SmallVec<[&'a [u8]; 16]>;

#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) table: Arc<Table>,
    /// One for each field.
    pub(crate) types: Vec<ColumnType>,
    /// The field of the first column.
    pub(crate) first_column: usize,
    pub(crate) is_interned: bool,
}

impl Shape {
    pub(crate) fn new(table: &Arc<Table>) -> Self {
        Self {
            table: table.clone(),
            types: table.row_types(),
            first_column: table.numbers_rows().into(),
            is_interned: table.rules.iter().any(|rules| rules.dictionary.is_some()),
        }
    }

    pub(crate) fn fields<'a>(&self, mut row: &'a [u8]) -> Result<Fields<'a>> {
        let mut fields = Fields::new();
        for &own in &self.types {
            fields.push(split_value(own, &mut row)?);
        }
        Ok(fields)
    }

    /// The value of one column.
    pub(crate) fn value(&self, row: &[u8], column: usize) -> Result<Value> {
        let field = self.first_column + column;
        Ok(Value::read(
            self.types[field],
            &mut &*self.fields(row)?[field],
        )?)
    }

    /// The values of all columns.
    pub(crate) fn values(&self, mut row: &[u8]) -> Result<Vec<Value>> {
        let values = self.types.iter().map(|&own| Value::read(own, &mut row));
        let mut values = values.collect::<std::result::Result<Vec<_>, _>>()?;
        values.drain(..self.first_column);
        Ok(values)
    }

    /// The row with another encoded value in one column.
    pub(crate) fn with_column(&self, row: &[u8], column: usize, value: &[u8]) -> Result<Vec<u8>> {
        let mut fields = self.fields(row)?;
        fields[self.first_column + column] = value;
        Ok(fields.concat())
    }

    /// The canonical values of the table's key columns.
    pub(crate) fn key_values(&self, fields: &Fields<'_>) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        for field in self.table.key().iter().map(|at| self.first_column + at) {
            write_canonical(self.types[field], fields[field], &mut key)?;
        }
        Ok(key)
    }

    /// The key under which a row is stored.
    pub(crate) fn key(&self, row: &[u8]) -> Result<Bytes> {
        let fields = self.fields(row)?;
        let mut key = self.key_values(&fields)?;
        if self.table.numbers_rows() {
            key.extend_from_slice(fields[0]);
        }
        Ok(row_key(self.table.id, &key).into())
    }

    /// A row as its own transaction holds it.
    pub(crate) fn store_uncommitted(&self, row: &[u8]) -> Bytes {
        [&self.header(UNCOMMITTED)[..], row].concat().into()
    }

    /// A row as a commit stores it. `get` reads the indexes of dictionaries.
    pub(crate) fn store(
        &self,
        row: &[u8],
        stamp: u64,
        get: impl Fn(&[u8]) -> Result<Option<Bytes>>,
    ) -> Result<Bytes> {
        if !self.is_interned {
            return Ok([&self.header(stamp)[..], row].concat().into());
        }
        let mut stored = self.header(stamp).to_vec();
        for (at, field) in self.fields(row)?.into_iter().enumerate() {
            match self.dictionary_of(at).filter(|_| field != NULL_VALUE) {
                Some(dictionary) => {
                    let id = get(&Note::Index.key(dictionary, field))?;
                    stored.extend_from_slice(&id.ok_or(DamagedRow)?);
                }
                None => stored.extend_from_slice(field),
            }
        }
        Ok(stored.into())
    }

    /// The row that was stored. `snapshot` has its dictionaries.
    pub(crate) fn load(&self, stored: &Bytes, snapshot: &Snapshot) -> Result<Bytes> {
        let (stamp, rest) = stored.split_first_chunk().ok_or(DamagedRow)?;
        let (width, mut rest) = rest.split_first_chunk().ok_or(DamagedRow)?;
        let width = usize::from(u16::from_be_bytes(*width));
        let has_ids = self.is_interned && u64::from_be_bytes(*stamp) != UNCOMMITTED;
        if width == self.table.columns.len() && !has_ids {
            return Ok(stored.slice(HEADER_BYTES..));
        }
        let added = self.table.rules.get(width..).ok_or(DamagedRow)?;
        let mut row = Vec::with_capacity(rest.len());
        for (at, &own) in self.types[..self.first_column + width].iter().enumerate() {
            let Some(dictionary) = self.dictionary_of(at).filter(|_| has_ids) else {
                row.extend_from_slice(split_value(own, &mut rest)?);
                continue;
            };
            match split_value(ColumnType::BigInt, &mut rest)? {
                NULL_VALUE => row.extend_from_slice(NULL_VALUE),
                id => {
                    let entry = snapshot.get(&row_key(dictionary, id))?.ok_or(DamagedRow)?;
                    row.extend_from_slice(entry.get(HEADER_BYTES + id.len()..).ok_or(DamagedRow)?);
                }
            }
        }
        for rules in added {
            row.extend_from_slice(rules.missing.as_deref().unwrap_or(NULL_VALUE));
        }
        Ok(row.into())
    }

    /// The row that was stored, in a table that has no dictionary and never gains a column.
    pub(crate) fn plain_row(stored: &Bytes) -> Result<Bytes> {
        stored.get(HEADER_BYTES..).ok_or(DamagedRow)?;
        Ok(stored.slice(HEADER_BYTES..))
    }

    fn dictionary_of(&self, field: usize) -> Option<u32> {
        self.table.rules[field.checked_sub(self.first_column)?].dictionary
    }

    fn header(&self, stamp: u64) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        header[..8].copy_from_slice(&stamp.to_be_bytes());
        header[8..].copy_from_slice(&(self.table.columns.len() as u16).to_be_bytes());
        header
    }
}

fn split_value<'a>(column_type: ColumnType, input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = value_length(column_type, input)?;
    Ok(input.split_off(..length).ok_or(DamagedRow)?)
}
