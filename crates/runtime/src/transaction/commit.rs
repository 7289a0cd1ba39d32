//! The end of a transaction, with the hooks around it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use sluicedb_catalog::{Table, View};
use sluicedb_flow::hooks::{AddedWrite, CatalogChange, PostCommit, PreCommit, Row, RowChange};
use sluicedb_rows::{NULL_VALUE, Value, write_canonical};
use sluicedb_store::Bytes;

use super::Transaction;
use super::rows::Placed;
use crate::build::await_views;
use crate::error::refuse;
use crate::hooks::{catalog_changes, encode_values, table_object};
use crate::shared::Shared;
use crate::tables::row_key;
use crate::{Error, Result};

/// What came of a commit.
#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// None if there was nothing to write.
    pub version: Option<u64>,
    /// The errors of post-commit hooks, and the failing rows of new views.
    pub notes: Vec<String>,
    /// How long it took to become durable and visible.
    pub latency: Duration,
}

impl Transaction {
    /// Returns once its writes are durable and visible, and its new views are filled. If its only
    /// statement made a view that could not be, that is the error.
    pub fn commit(mut self) -> Result<Committed> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        if self.proposal.is_empty() {
            return Ok(Committed::default());
        }
        let (id, hooks) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), self.hooks.clone());
        if hooks.registered().has_commit::<PreCommit>() {
            let writes = self
                .proposal
                .own_writes()
                .filter(|(_, own)| own.seen != own.value);
            let raw = writes.map(|(key, write)| (key.clone(), write.value.clone()));
            let event = PreCommit::new(
                id,
                self.catalog_changes(),
                self.row_changes()?,
                raw.collect(),
            );
            for write in hooks.fire(event)?.into_added() {
                self.add(write)?;
            }
        }
        let is_watched = hooks.registered().has_commit::<PostCommit>();
        let rows = is_watched.then(|| self.row_changes()).transpose()?;
        let changes = rows.map(|rows| (self.catalog_changes(), rows));
        let (shared, [older, newer]) = (
            self.shared.clone(),
            [&self.proposal.base.definitions, &self.definitions].map(|own| own.catalog.clone()),
        );
        let (is_redefined, is_alone) = (self.proposal.definitions.is_some(), self.statement <= 1);
        let started = Instant::now();
        let version = self.submit()?;
        let latency = started.elapsed();
        let mut errors = Vec::new();
        if let Some((definitions, rows)) = changes {
            let mut event = PostCommit::new(id, version, definitions, rows);
            errors = hooks.registered().fire_post_commit(&mut event);
        }
        let mut committed = Committed {
            version: Some(version),
            notes: Vec::new(),
            latency,
        };
        if is_redefined {
            let created = newer
                .views
                .values()
                .filter(|view| view.building.is_some() && !older.views.contains_key(&view.id));
            let created: Vec<_> = created.cloned().collect();
            // What is dropped is freed, and a new source is known, by the time that the statement returns.
            if older.views.len() != newer.views.len()
                || older.sources != newer.sources
                || older.sinks != newer.sinks
                || !created.is_empty()
            {
                match await_views(&shared, version, &created) {
                    Ok(ready) => committed = Committed { latency, ..ready },
                    Err(end @ Error::Cancelled(_)) if is_alone && give_up(&shared, &created)? => {
                        return Err(end);
                    }
                    Err(Error::Cancelled(_)) => (committed.notes)
                        .push("the commit stands; FLUSH waits for views to follow it".to_owned()),
                    Err(away @ Error::Unavailable(_)) => (committed.notes).push(format!(
                        "the commit stands, and views will follow it later; {away}"
                    )),
                    // The commit stands, whatever has become of the epoch.
                    Err(end @ (Error::Fault(_) | Error::Closed(_))) => {
                        committed.notes.push(end.to_string())
                    }
                    Err(cause) if is_alone => return Err(cause),
                    Err(cause) => committed
                        .notes
                        .push(format!("a new view was dropped again: {cause}")),
                }
                let mut unreleased = shared.unreleased.lock();
                (committed.notes)
                    .extend(older.sources.keys().filter_map(|id| unreleased.remove(id)));
            }
        }
        committed
            .notes
            .extend(errors.iter().map(ToString::to_string));
        Ok(committed)
    }

    /// Commits a change that is the engine's own doing.
    pub(super) fn commit_unseen(self) -> Result<()> {
        self.submit().map(drop)
    }

    fn submit(self) -> Result<u64> {
        let Self {
            shared,
            mut proposal,
            reservation,
            pin,
            ..
        } = self;
        drop(pin);
        if let Some(definitions) = &mut proposal.definitions {
            let mut stored = definitions.without_findings();
            stored.catalog_mut().next_id = shared.ids.lock().next_id();
            *definitions = Arc::new(stored);
        }
        let version = shared.ledger.commit(&proposal, reservation.is_some())?;
        if proposal.definitions.is_some() {
            // A full channel has woken it already.
            let _ = shared.builds_due.try_send(());
        }
        Ok(version)
    }

    fn catalog_changes(&self) -> Arc<[CatalogChange]> {
        let (older, newer) = (&self.proposal.base.definitions, &self.proposal.definitions);
        let changes = newer
            .as_ref()
            .map(|newer| catalog_changes(&older.catalog, &newer.catalog));
        changes.unwrap_or_default().into()
    }

    fn row_changes(&self) -> Result<Arc<[RowChange]>> {
        let (mut changes, mut last) = (Vec::new(), None);
        self.proposal.visit_rows(|shape, rows| {
            last.take_if(|(id, _)| *id != shape.table.id);
            let (_, object) =
                last.get_or_insert_with(|| (shape.table.id, table_object(&shape.table)));
            let row = |row: Bytes| Ok::<_, Error>(Row::new(object.clone(), shape.values(&row)?));
            let [old, new] = rows.map(|own| own.map(row).transpose());
            changes.push(RowChange::new(old?, new?));
            Ok(())
        })?;
        Ok(changes.into())
    }

    /// Makes a write that a hook has asked for.
    fn add(&mut self, write: AddedWrite) -> Result<()> {
        let (name, values, may_replace) = match write {
            AddedWrite::Insert { table, values } => (table, values, false),
            AddedWrite::Upsert { table, values } => (table, values, true),
            AddedWrite::Delete { table, key } => {
                let mut target = self.target(self.table_called(&table)?)?;
                let key = key_of(&target.shape.table, &key)?;
                return self.delete_row(&mut target, key).map(drop);
            }
            _ => unreachable!("no hook can add {write:?}"),
        };
        let mut target = self.target(self.table_called(&name)?)?;
        let (shape, table) = (target.shape.clone(), target.shape.table.clone());
        let mut row = self.row_numbers(&table, 1)?.next().unwrap_or_default();
        encode_values(&table_object(&table), &values, &mut row)?;
        for (column, rules) in table.rules.iter().enumerate() {
            if rules.generated.is_some()
                && shape.fields(&row)?[shape.first_column + column] == NULL_VALUE
            {
                row = shape.with_column(
                    &row,
                    column,
                    &self.identity_values(&table, column, 1)?[0],
                )?;
            }
        }
        let Placed::Taken(taken) = self.insert_row(&target, row)? else {
            return Ok(());
        };
        if !may_replace {
            return Err(target.duplicate(&taken.proposed));
        }
        let mut moving = Vec::new();
        self.update_row(
            &mut target,
            taken.key,
            |row| row.extend(taken.proposed),
            &mut moving,
        )?;
        moving
            .into_iter()
            .try_for_each(|moved| self.finish_move(&target, moved))
    }

    fn table_called(&self, name: &str) -> Result<u32> {
        let mut tables = self
            .definitions
            .catalog
            .tables
            .values()
            .filter(|own| !own.is_built_in());
        let is_meant = |table: &Table| {
            table.full_name() == name
                || name.split_once('.') == Some((&table.namespace, &table.name))
        };
        match tables.find(|table| is_meant(table)) {
            Some(table) => Ok(table.id),
            None => refuse(format!(
                "a pre-commit hook wrote to \"{name}\", which is not a table"
            )),
        }
    }
}

/// Drops those of some new views that are still being filled. Says whether there were any.
fn give_up(shared: &Arc<Shared>, views: &[Arc<View>]) -> Result<bool> {
    let mut has_dropped = false;
    for view in views {
        let transaction = Transaction::begin(shared, true)?;
        if (transaction.catalog().views.get(&view.id)).is_some_and(|own| own.building.is_some()) {
            transaction.abandon_view(view.id)?;
            has_dropped = true;
        }
    }
    Ok(has_dropped)
}

/// The stored key of a row whose primary key a hook has given.
fn key_of(table: &Table, values: &[Value]) -> Result<Bytes> {
    let wrong = |cause: &dyn std::fmt::Display| {
        let name = table.full_name();
        Error::Constraint(format!(
            "a pre-commit hook gave a wrong key for \"{name}\": {cause}"
        ))
    };
    match table.primary_key.len() {
        0 => return Err(wrong(&"it has no primary key")),
        count if count != values.len() => {
            return Err(wrong(&format!("its key has {count} columns")));
        }
        _ => {}
    }
    let mut key = row_key(table.id, &[]);
    for (value, &at) in values.iter().zip(&table.primary_key) {
        let (own, mut exact) = (table.columns[at].column_type, Vec::new());
        value
            .write(own, &mut exact)
            .map_err(|cause| wrong(&cause))?;
        write_canonical(own, &exact, &mut key)?;
    }
    Ok(key.into())
}
