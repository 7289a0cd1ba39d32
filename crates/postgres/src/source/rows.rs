//! Where a member's rows are stored.
//!
//! A row's key is the oid of its partition, if it is in one, and then its key's values. A row without
//! a key has a hash of all its values in their place, and then its number among its equals.

use sluicedb_connector::{Error, Result, SourceTableId, SourceTables};
use sluicedb_rows::{DamagedRow, read_field, write_field};
use xxhash_rust::xxh3::xxh3_128;

use super::catalog::Member;

pub(super) fn table_id(table: u32) -> SourceTableId {
    SourceTableId(table.into())
}

/// It has the number of each row without a key that is there more than once.
pub(super) fn counts_id(table: u32) -> SourceTableId {
    SourceTableId(1 << 32 | u64::from(table))
}

pub(super) fn damaged(cause: DamagedRow) -> Error {
    Error::Stopped(format!("{cause}; run ALTER SOURCE … RESYNC"))
}

#[derive(Clone)]
pub(super) struct Rows {
    table: u32,
    pub(super) prefix: Vec<u8>,
    /// The ids of the key's columns.
    key: Vec<u32>,
}

impl Rows {
    pub(super) fn of(member: &Member) -> Self {
        let prefix = member.oid.to_be_bytes();
        Self {
            table: member.table,
            prefix: if member.oid == member.table {
                Vec::new()
            } else {
                prefix.to_vec()
            },
            key: member
                .attributes
                .iter()
                .filter(|own| own.is_key)
                .map(|own| own.id)
                .collect(),
        }
    }

    pub(super) fn has_key(&self) -> bool {
        !self.key.is_empty()
    }

    /// Appends a row's key, but for any number among its equals.
    #[inline]
    pub(super) fn write_key(&self, mut row: &[u8], key: &mut Vec<u8>) -> Result<()> {
        key.extend_from_slice(&self.prefix);
        if !self.has_key() {
            key.extend(xxh3_128(row).to_be_bytes());
        }
        let mut left = self.key.len();
        while left > 0
            && let Some((id, value)) = read_field(&mut row).map_err(damaged)?
        {
            if self.key.contains(&id) {
                write_field(id, value, key);
                left -= 1;
            }
        }
        Ok(())
    }

    pub(super) fn get<'a>(
        &self,
        tables: &'a mut dyn SourceTables,
        key: &[u8],
    ) -> Result<Option<&'a [u8]>> {
        tables.get(table_id(self.table), key)
    }

    #[inline]
    pub(super) fn put(&self, tables: &mut dyn SourceTables, key: &[u8], row: &[u8]) -> Result<()> {
        if self.has_key() {
            return tables.put(table_id(self.table), key, row);
        }
        let count = self.count(tables, key)?;
        tables.put(table_id(self.table), &numbered(key, count), row)?;
        match count {
            0 => Ok(()),
            _ => tables.put(counts_id(self.table), key, &(count + 1).to_be_bytes()),
        }
    }

    /// False if there is no such row.
    pub(super) fn remove(&self, tables: &mut dyn SourceTables, key: &[u8]) -> Result<bool> {
        if self.has_key() {
            let is_there = self.get(tables, key)?.is_some();
            return tables.remove(table_id(self.table), key).map(|()| is_there);
        }
        let Some(left) = self.count(tables, key)?.checked_sub(1) else {
            return Ok(false);
        };
        tables.remove(table_id(self.table), &numbered(key, left))?;
        match left {
            0 => {}
            1 => tables.remove(counts_id(self.table), key)?,
            _ => tables.put(counts_id(self.table), key, &left.to_be_bytes())?,
        }
        Ok(true)
    }

    fn count(&self, tables: &mut dyn SourceTables, key: &[u8]) -> Result<u64> {
        if self.get(tables, key)?.is_none() {
            return Ok(0);
        }
        let count = tables
            .get(counts_id(self.table), key)?
            .map(|own| own.first_chunk().ok_or(DamagedRow));
        Ok(count
            .transpose()
            .map_err(damaged)?
            .map_or(1, |own| u64::from_be_bytes(*own)))
    }
}

/// The first of equal rows has no number.
fn numbered(key: &[u8], number: u64) -> Vec<u8> {
    let number = (number > 0).then(|| number.to_be_bytes());
    key.iter()
        .copied()
        .chain(number.into_iter().flatten())
        .collect()
}

/// Removes all rows of some members, with one pass over each table.
pub(super) fn clear<'a>(
    tables: &mut dyn SourceTables,
    members: impl Iterator<Item = &'a Member>,
) -> Result<()> {
    let mut all: Vec<Rows> = members.map(Rows::of).collect();
    all.sort_by_key(|own| own.table);
    for alike in all.chunk_by(|a, b| a.table == b.table) {
        for id in [table_id(alike[0].table), counts_id(alike[0].table)] {
            if alike.iter().any(|own| own.prefix.is_empty()) {
                tables.clear(id)?;
                continue;
            }
            each_row(tables, id, |tables, key, _| {
                match alike.iter().any(|own| key.starts_with(&own.prefix)) {
                    true => tables.remove(id, key),
                    false => Ok(()),
                }
            })?;
        }
    }
    Ok(())
}

/// Appends the same fields to all rows of each of some members that have keys.
pub(super) fn extend(tables: &mut dyn SourceTables, mut all: Vec<(Rows, Vec<u8>)>) -> Result<()> {
    all.sort_by_key(|own| own.0.table);
    for alike in all.chunk_by(|a, b| a.0.table == b.0.table) {
        let id = table_id(alike[0].0.table);
        each_row(tables, id, |tables, key, row| {
            match alike.iter().find(|own| key.starts_with(&own.0.prefix)) {
                Some((_, fields)) => tables.put(id, key, &[row, fields].concat()),
                None => Ok(()),
            }
        })?;
    }
    Ok(())
}

fn each_row(
    tables: &mut dyn SourceTables,
    id: SourceTableId,
    mut visit: impl FnMut(&mut dyn SourceTables, &[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let mut part = 0;
    while let Some(rows) = tables.part(id, part)? {
        rows.iter()
            .try_for_each(|(key, row)| visit(tables, key, row))?;
        part += 1;
    }
    Ok(())
}
