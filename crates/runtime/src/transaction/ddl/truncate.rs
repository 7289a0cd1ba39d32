//! Empties a table: by giving it a new id if nobody needs to see its rows go, or else row by row.

use std::sync::Arc;

use sluicedb_catalog::{Grant, Name, ObjectKind, Table, TableKind};
use sluicedb_flow::hooks::{PostCommit, PreCommit};

use super::{Transaction, find};
use crate::Result;
use crate::definitions::Definitions;
use crate::error::refuse;
use crate::tables::rows_of;

impl Transaction {
    pub(super) fn truncate(&mut self, name: &Name, restart_identity: bool) -> Result<()> {
        let Some(id) = find(&self.definitions.catalog, ObjectKind::Table, name, true)? else {
            return refuse(format!("table \"{name}\" does not exist"));
        };
        let mut table = Table::clone(&*self.table(id)?);
        if table.watermark().is_some() {
            return refuse(table.append_only_message("truncate"));
        }
        self.proposal.wholly_read.insert(id);
        if self.is_observed(&table) {
            let mut target = self.target(id)?;
            for entry in self.snapshot().range(rows_of(id)) {
                self.delete_row(&mut target, entry?.0)?;
            }
        } else {
            table.id = self.shared.new_id()?;
        }
        if restart_identity {
            table.counters_id = self.shared.new_id()?;
        }
        if table != *self.table(id)? {
            let mut draft = Definitions::clone(&self.definitions);
            let catalog = draft.catalog_mut();
            if let Some(grant) = catalog.grants.remove(&id) {
                let (id, privileges) = (table.id, grant.privileges.clone());
                catalog
                    .grants
                    .insert(id, Arc::new(Grant { id, privileges }));
            }
            catalog.renumber_in_queries(id, table.id);
            catalog.tables.remove(&id);
            catalog.tables.insert(table.id, Arc::new(table));
            self.redefine(draft);
        }
        Ok(())
    }

    fn is_observed(&self, table: &Table) -> bool {
        let (hooks, shared) = (self.hooks.registered(), &self.shared);
        table.kind == TableKind::Dictionary
            || !self.definitions.catalog.dependents([table.id]).is_empty()
            || self.hooks.of_table(table).is_some()
            || hooks.has_commit::<PreCommit>()
            || hooks.has_commit::<PostCommit>()
            || [&shared.bus, &shared.ledger.bus]
                .iter()
                .any(|bus| bus.has_subscriber(table.id))
    }
}
