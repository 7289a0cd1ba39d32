//! Fires the user's hooks on what the engine does.

mod objects;
mod rows;

use std::cell::Cell;
use std::sync::Arc;

use sluicedb_catalog::{Table, View};
use sluicedb_flow::hooks::{
    CatalogChange, Event, Interceptors, Kind, PostAlter, PostCreate, PreAlter, PreDrop,
};
use sluicedb_operators::RowGate;

pub(crate) use self::objects::{catalog_changes, replacement_change, table_object};
pub(crate) use self::rows::{RowHooks, encode_values};
use crate::error::refuse;
use crate::{Error, Result, Settings};

thread_local! {
    /// The settings of the engine whose hook this thread is in.
    static CALLER: Cell<*const Settings> = const { Cell::new(std::ptr::null()) };
}

#[derive(Clone)]
pub(crate) struct Hooks {
    settings: Arc<Settings>,
    fires_post_events: bool,
}

impl Hooks {
    pub(crate) fn new(settings: &Arc<Settings>) -> Self {
        Self {
            settings: settings.clone(),
            fires_post_events: true,
        }
    }

    /// For rows that are only looked at, and will be computed again when they are written.
    pub(crate) fn without_post_events(mut self) -> Self {
        self.fires_post_events = false;
        self
    }

    /// A hook that waited for its own engine could wait for ever.
    pub(crate) fn refuse_reentry(settings: &Arc<Settings>) -> Result<()> {
        match CALLER.get() == Arc::as_ptr(settings) {
            true => refuse("a hook can't use the database that calls it"),
            false => Ok(()),
        }
    }

    pub(crate) fn registered(&self) -> &Interceptors {
        &self.settings.interceptors
    }

    pub(crate) fn fire<E: Event>(&self, mut event: E) -> Result<E> {
        let outer = CALLER.replace(Arc::as_ptr(&self.settings));
        let outcome = self.registered().fire(&mut event);
        CALLER.set(outer);
        outcome.map_err(|veto| Error::Vetoed(veto.to_string()))?;
        Ok(event)
    }

    /// None if no hook waits for the table's rows.
    pub(crate) fn of_table(&self, table: &Table) -> Option<RowHooks> {
        let kind = objects::kind_of(table);
        (self
            .registered()
            .has_row_hooks(kind, &table.namespace, &table.name))
        .then(|| RowHooks::new(self.clone(), table_object(table), table.numbers_rows()))
    }

    /// None if no hook waits for the view's rows.
    pub(crate) fn gate(&self, view: &View) -> Option<Box<dyn RowGate>> {
        (view.kind() == sluicedb_catalog::ObjectKind::View
            && self
                .registered()
                .has_row_hooks(Kind::View, &view.namespace, &view.name))
        .then(|| {
            Box::new(RowHooks::new(
                self.clone(),
                objects::view_object(view),
                false,
            )) as _
        })
    }

    pub(crate) fn fire_definitions(&self, changes: &[CatalogChange]) -> Result<()> {
        for change in changes {
            match (change.old().cloned(), change.object().cloned()) {
                (Some(old), Some(new)) => {
                    self.fire(PreAlter::new(old.clone()))?;
                    self.fire(PostAlter::new(old, new))?;
                }
                (Some(old), None) => drop(self.fire(PreDrop::new(old))?),
                (None, Some(new)) => drop(self.fire(PostCreate::new(new))?),
                (None, None) => {}
            }
        }
        Ok(())
    }
}
