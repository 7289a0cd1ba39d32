//! Dictionaries, and the columns that are bound to them.

use std::collections::HashSet;

use sluicedb_rows::{ColumnType, DamagedRow, NULL_VALUE, Value};
use sluicedb_store::Bytes;

use super::Transaction;
use super::rows::Target;
use super::rules::{encode_integer, encode_number, shown};
use crate::tables::{Note, Shape, TableRows, read_numbers, write_numbers};
use crate::{Error, Result};

const ID: usize = 0;
const VALUE: usize = 1;

impl Transaction {
    /// Returns the entry of the row's value, which may be an old one.
    pub(super) fn insert_entry(&mut self, target: &Target, row: Vec<u8>) -> Result<Vec<u8>> {
        let (shape, table) = (&target.shape, &target.shape.table);
        let row = self.prepare(target, None, row)?;
        let index = Note::Index.key(table.id, shape.fields(&row)?[VALUE]);
        if let Some(id) = self.rely_on(&index)? {
            let id = Value::read(ColumnType::BigInt, &mut &id[..])?.as_i64();
            let id = encode_integer(table, ID, id.ok_or(DamagedRow)?.into())?;
            return shape.with_column(&row, ID, &id);
        }
        let last_id = Note::LastId.key(table.id, &[]);
        let last = self.get(&last_id)?;
        let id = read_numbers::<1>(last.clone())?[0] + 1;
        let row = shape.with_column(&row, ID, &encode_integer(table, ID, id.into())?)?;
        self.put(last_id, last, Some(write_numbers(&[id])))?;
        self.put(index, None, Some(encode_number(id).into()))?;
        self.place(target, shape.key(&row)?, None, &row)?;
        Ok(row)
    }

    /// Keeps the index in step with an entry that is about to change or, without `new`, to go.
    pub(super) fn change_entry(
        &mut self,
        target: &mut Target,
        old: &[u8],
        new: Option<&[u8]>,
    ) -> Result<()> {
        if new == Some(old) {
            return Ok(());
        }
        let (shape, dictionary) = (&target.shape, target.shape.table.id);
        let refuse = |row: &[u8], cause: &str| {
            let (value, name) = (shown(&shape.value(row, VALUE)?), shape.table.full_name());
            Err(Error::Constraint(format!(
                "the entry ({value}) of dictionary \"{name}\" {cause}"
            )))
        };
        let fields = shape.fields(old)?;
        let used = match &mut target.used_values {
            Some(used) => used,
            unknown => unknown.insert(self.used_values(dictionary)?),
        };
        if used.contains(fields[VALUE]) {
            return refuse(old, "is in use, and can't be changed or deleted");
        }
        let index = Note::Index.key(dictionary, fields[VALUE]);
        let id = self.get(&index)?;
        self.put(index, id.clone(), None)?;
        let Some(new) = new else {
            return Ok(());
        };
        let new_fields = shape.fields(new)?;
        let index = Note::Index.key(dictionary, new_fields[VALUE]);
        match self.get(&index)? {
            _ if new_fields[ID] != fields[ID] => refuse(old, "can't change its id"),
            Some(_) => refuse(new, "already exists"),
            None => self.put(index, None, id),
        }
    }

    /// Adds the row's values to the dictionaries of their columns, whose hooks may replace them.
    pub(super) fn intern(&mut self, shape: &Shape, mut row: Vec<u8>) -> Result<Vec<u8>> {
        for (column, rules) in shape.table.rules.iter().enumerate() {
            let Some(dictionary) = rules.dictionary else {
                continue;
            };
            let value = shape.fields(&row)?[shape.first_column + column];
            if value == NULL_VALUE || self.rely_on(&Note::Index.key(dictionary, value))?.is_some() {
                continue;
            }
            row = shape.with_column(&row, column, &self.add_value(dictionary, value)?)?;
        }
        Ok(row)
    }

    /// Returns the value as the dictionary has it.
    pub(super) fn add_value(&mut self, dictionary: u32, value: &[u8]) -> Result<Vec<u8>> {
        let target = self.target(dictionary)?;
        let entry = self.insert_entry(&target, [NULL_VALUE, value].concat())?;
        Ok(target.shape.fields(&entry)?[VALUE].to_vec())
    }

    /// Reads a note. If it is there, the commit fails should another transaction change it.
    fn rely_on(&mut self, key: &Bytes) -> Result<Option<Bytes>> {
        let value = self.get(key)?;
        if value.is_some() && self.proposal.writes.get(key).is_none() {
            self.put(key.clone(), value.clone(), value.clone())?;
        }
        Ok(value)
    }

    fn used_values(&mut self, dictionary: u32) -> Result<HashSet<Vec<u8>>> {
        let (mut used, catalog, snapshot) = (HashSet::new(), self.catalog(), self.snapshot());
        // Also where no table is bound yet, since one may be by the time of the commit.
        self.proposal.wholly_read.insert(dictionary);
        for table in catalog.tables.values() {
            let is_bound = |at: &usize| table.rules[*at].dictionary == Some(dictionary);
            let bound: Vec<usize> = (0..table.rules.len()).filter(is_bound).collect();
            if bound.is_empty() {
                continue;
            }
            self.proposal.wholly_read.insert(table.id);
            let (shape, mut rows) = (Shape::new(table), TableRows::new(table, &snapshot, None));
            while let Some((_, row)) = rows.next_row()? {
                let fields = shape.fields(&row)?;
                used.extend(
                    bound
                        .iter()
                        .map(|at| fields[shape.first_column + at].to_vec()),
                );
            }
        }
        Ok(used)
    }
}
