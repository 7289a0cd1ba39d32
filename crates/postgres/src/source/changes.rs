//! Applies the stream's changes to one member.

use sluicedb_connector::{Result, SourceTables};
use sluicedb_rows::write_field;

use super::catalog::{Attribute, Member};
use super::pgoutput::{Cell, Described, Tuple};
use super::rows::{Rows, damaged};
use super::types::Form;
use crate::row::find_field;

/// The fields that rows which are older than some columns have for them.
pub(super) fn missing_fields(attributes: &[Attribute]) -> Vec<u8> {
    let mut fields = Vec::new();
    for own in attributes {
        (own.missing.iter()).for_each(|text| own.form.write(own.id, text.as_bytes(), &mut fields));
    }
    fields
}

/// How the tuples of a member are read.
pub(super) struct Mapping {
    rows: Rows,
    /// For each cell, unless it is left out.
    columns: Vec<Option<(u32, Form)>>,
    /// Of the columns that the catalog has, and the stream not yet.
    missing: Vec<u8>,
    /// Whether old tuples have all that a row is found by.
    identifies: bool,
    row: Vec<u8>,
    old_row: Vec<u8>,
    keys: [Vec<u8>; 2],
}

impl Mapping {
    /// None unless the stream has the member's columns, or at least the `settled` first.
    pub(super) fn new(member: &Member, described: &[Described], settled: usize) -> Option<Self> {
        let (mut attributes, mut columns, mut identifies) =
            (member.attributes.iter(), Vec::new(), true);
        for column in described {
            if member.generated.contains(&column.name) {
                columns.push(None);
                continue;
            }
            let own = attributes.next()?;
            if (&own.name, own.type_oid, own.modifier)
                != (&column.name, column.type_oid, column.modifier)
            {
                return None;
            }
            identifies &= column.is_identity || !own.is_key && member.has_key();
            columns.push(own.column_type.map(|_| (own.id, own.form)));
        }
        (member.attributes.len() - attributes.len() >= settled).then(|| Self {
            rows: Rows::of(member),
            columns,
            missing: missing_fields(attributes.as_slice()),
            identifies,
            row: Vec::new(),
            old_row: Vec::new(),
            keys: Default::default(),
        })
    }

    /// False if it does not fit the stored rows, which may then be in any state.
    #[inline]
    pub(super) fn apply(
        &mut self,
        tables: &mut dyn SourceTables,
        is_insert: bool,
        old: Option<Tuple<'_>>,
        new: Option<Tuple<'_>>,
    ) -> Result<bool> {
        let (rows, [old_key, key]) = (&self.rows, &mut self.keys);
        let read = |tuple: Tuple<'_>, before: &[u8], row: &mut Vec<u8>| {
            write_row(&self.columns, tuple, before, &self.missing, row)
        };
        if old
            .iter()
            .chain(&new)
            .any(|own| own.width != self.columns.len())
            || !is_insert && !self.identifies
        {
            return Ok(false);
        }
        old_key.clear();
        if let Some(old) = old {
            read(old, &[], &mut self.old_row)?;
            rows.write_key(&self.old_row, old_key)?;
        }
        let Some(new) = new else {
            return rows.remove(tables, old_key);
        };
        let is_whole = read(new, &[], &mut self.row)?;
        if !is_insert && old.is_none() {
            if !rows.has_key() {
                return Ok(false);
            }
            rows.write_key(&self.row, old_key)?;
        }
        if !is_whole && rows.has_key() {
            let Some(stored) = rows.get(tables, old_key)? else {
                return Ok(false);
            };
            read(new, stored, &mut self.row)?;
        } else if !is_whole {
            read(new, &self.old_row, &mut self.row)?;
        }
        key.clear();
        rows.write_key(&self.row, key)?;
        if !is_insert && key != old_key && !rows.remove(tables, old_key)? {
            return Ok(false);
        } else if is_insert || key != old_key || rows.has_key() {
            rows.put(tables, key, &self.row)?;
        }
        Ok(true)
    }
}

/// Values that are unchanged come from the row `before`. False if there are any.
#[inline]
fn write_row(
    columns: &[Option<(u32, Form)>],
    tuple: Tuple<'_>,
    before: &[u8],
    missing: &[u8],
    row: &mut Vec<u8>,
) -> Result<bool> {
    let mut is_whole = true;
    row.clear();
    for (cell, column) in tuple.cells().zip(columns) {
        match (cell, *column) {
            (Cell::Text(text), Some((id, form))) => form.write(id, text, row),
            (Cell::Unchanged, Some((id, _))) => {
                is_whole = false;
                find_field(before, id)
                    .map_err(damaged)?
                    .inspect(|own| write_field(id, own, row));
            }
            _ => {}
        }
    }
    row.extend_from_slice(missing);
    Ok(is_whole)
}
