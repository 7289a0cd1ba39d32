//! Writes one row at a time, with its hooks and the bookkeeping of its kind of table.

use std::collections::HashSet;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use sluicedb_catalog::{Table, TableKind};
use sluicedb_store::Bytes;

use super::Transaction;
use crate::error::refuse;
use crate::hooks::RowHooks;
use crate::ledger::{Arrivals, micros_of};
use crate::tables::{Shape, index};
use crate::{Error, Result};

/// The table that a statement writes.
pub(super) struct Target {
    pub(super) shape: Shape,
    pub(super) hooks: Option<RowHooks>,
    /// Of a dictionary, once they have been looked for: the values that rows hold.
    pub(super) used_values: Option<HashSet<Vec<u8>>>,
}

pub(super) enum Placed {
    Written(Vec<u8>),
    /// Nothing was written.
    Taken(Taken),
    /// It is before the table's watermark, and was only counted.
    Late,
}

pub(super) struct Taken {
    pub(super) key: Bytes,
    pub(super) existing: Bytes,
    pub(super) proposed: Vec<u8>,
}

/// An updated row that has left its old key, and has yet to take its new one.
pub(super) struct Moving {
    key: Bytes,
    old: Bytes,
    new: Vec<u8>,
}

impl Transaction {
    pub(super) fn table(&self, id: u32) -> Result<Arc<Table>> {
        let table = self.definitions.catalog.tables.get(&id).cloned();
        table.ok_or_else(|| Error::Refused("the table no longer exists".into()))
    }

    pub(super) fn target(&self, table: u32) -> Result<Target> {
        let table = self.table(table)?;
        if table.archived().is_some() {
            let (name, kind) = (table.full_name(), table.object_kind().with_article());
            return Err(Error::Refused(format!(
                "\"{name}\" is {kind}, which no transaction can write to"
            )));
        }
        Ok(Target {
            shape: Shape::new(&table),
            hooks: self.hooks.of_table(&table),
            used_values: None,
        })
    }

    pub(super) fn insert_row(&mut self, target: &Target, row: Vec<u8>) -> Result<Placed> {
        if target.shape.table.kind == TableKind::Dictionary {
            return self.insert_entry(target, row).map(Placed::Written);
        }
        let row = self.prepare(target, None, row)?;
        let timing = target.timing(&row)?;
        if let Some((time, _)) = timing
            && self.arrivals(target)?.turns_away(time)
        {
            return Ok(Placed::Late);
        }
        let key = target.shape.key(&row)?;
        // A row's number is new, and so is a key that holds it.
        if !target.shape.table.numbers_rows()
            && let Some(stored) = self.get(&key)?
        {
            return Ok(Placed::Taken(Taken {
                existing: self.load(target, &stored)?,
                proposed: row,
                key,
            }));
        }
        self.place(target, key, None, &row)?;
        if let Some((time, delay_micros)) = timing {
            self.arrivals(target)?.admit(time, delay_micros);
        }
        Ok(Placed::Written(row))
    }

    fn arrivals(&mut self, target: &Target) -> Result<&mut Arrivals> {
        let (table, base) = (&target.shape.table, &self.proposal.base);
        Ok(match self.proposal.arrivals.entry(table.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Arrivals::at(
                &base.snapshot,
                &base.definitions.catalog,
                table,
            )?),
        })
    }

    /// Writes a row, and has the transaction's own lookups find it.
    fn put_row(
        &mut self,
        target: &Target,
        key: Bytes,
        current: Option<Bytes>,
        row: &[u8],
    ) -> Result<()> {
        for own in &target.shape.table.indexes {
            let (entry, value) = index::entry(&target.shape, own, &key, row)?;
            self.put(entry, None, Some(value))?;
        }
        self.put(key, current, Some(target.shape.store_uncommitted(row)))
    }

    /// `write` appends the new columns. Returns the new row, or none if the key has no row.
    pub(super) fn update_row(
        &mut self,
        target: &mut Target,
        key: Bytes,
        write: impl FnOnce(&mut Vec<u8>),
        moving: &mut Vec<Moving>,
    ) -> Result<Option<Vec<u8>>> {
        target.refuse_if_append_only("update")?;
        let Some(stored) = self.get(&key)? else {
            return Ok(None);
        };
        let old = self.load(target, &stored)?;
        let mut new = target.shape.fields(&old)?[..target.shape.first_column].concat();
        write(&mut new);
        let new = self.prepare(target, Some(&old), new)?;
        if target.shape.table.kind == TableKind::Dictionary {
            self.change_entry(target, &old, Some(&new))?;
        }
        let new_key = target.shape.key(&new)?;
        if new_key == key {
            self.put_row(target, key, Some(stored), &new)?;
            target.after_write(Some(&old), &new)?;
        } else {
            self.put(key, Some(stored), None)?;
            self.leave_ring(target, &old)?;
            let (key, new) = (new_key, new.clone());
            moving.push(Moving { key, old, new });
        }
        Ok(Some(new))
    }

    pub(super) fn finish_move(&mut self, target: &Target, moving: Moving) -> Result<()> {
        if self.get(&moving.key)?.is_some() {
            return Err(target.duplicate(&moving.new));
        }
        self.place(target, moving.key, Some(&moving.old), &moving.new)
    }

    /// Returns the row, or none if the key has no row.
    pub(super) fn delete_row(&mut self, target: &mut Target, key: Bytes) -> Result<Option<Bytes>> {
        target.refuse_if_append_only("delete from")?;
        let Some(stored) = self.get(&key)? else {
            return Ok(None);
        };
        let row = self.load(target, &stored)?;
        if target.shape.table.kind == TableKind::Dictionary {
            self.change_entry(target, &row, None)?;
        }
        self.remove(target, key, stored, &row)?;
        Ok(Some(row))
    }

    pub(super) fn remove(
        &mut self,
        target: &Target,
        key: Bytes,
        stored: Bytes,
        row: &[u8],
    ) -> Result<()> {
        (target.hooks.iter()).try_for_each(|hooks| hooks.before_delete(&key, row))?;
        self.put(key, Some(stored), None)?;
        self.leave_ring(target, row)?;
        (target.hooks.iter()).try_for_each(|hooks| hooks.after_delete(row))
    }

    /// Writes a row under a key that is free.
    pub(super) fn place(
        &mut self,
        target: &Target,
        key: Bytes,
        old: Option<&[u8]>,
        row: &[u8],
    ) -> Result<()> {
        self.enter_ring(target, row)?;
        self.put_row(target, key, None, row)?;
        target.after_write(old, row)
    }

    /// The row as it is to be stored: completed, shown to hooks, checked and interned.
    pub(super) fn prepare(
        &mut self,
        target: &Target,
        old: Option<&[u8]>,
        row: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let mut row = self.complete(&target.shape, row, old.is_none())?;
        if let Some(hooks) = &target.hooks
            && let Some(replaced) = hooks.before_write(old, &row)?
        {
            row = self.complete(&target.shape, replaced, old.is_none())?;
        }
        if target.shape.is_interned {
            target.check(&row)?;
            row = self.intern(&target.shape, row)?;
        }
        target.check(&row).map(|()| row)
    }

    pub(super) fn load(&self, target: &Target, stored: &Bytes) -> Result<Bytes> {
        // Only committed rows hold ids, and those are of committed entries.
        target.shape.load(stored, &self.proposal.base.snapshot)
    }
}

impl Target {
    /// A row's time and the watermark's delay, if the table has one.
    fn timing(&self, row: &[u8]) -> Result<Option<(i64, i64)>> {
        let Some((at, rule)) = self.shape.table.watermark() else {
            return Ok(None);
        };
        Ok(micros_of(&self.shape.value(row, at)?).map(|time| (time, rule.delay_micros)))
    }

    fn refuse_if_append_only(&self, verb: &str) -> Result<()> {
        match self.shape.table.watermark() {
            Some(_) => refuse(self.shape.table.append_only_message(verb)),
            None => Ok(()),
        }
    }

    fn after_write(&self, old: Option<&[u8]>, new: &[u8]) -> Result<()> {
        self.hooks
            .iter()
            .try_for_each(|hooks| hooks.after_write(old, new))
    }
}
