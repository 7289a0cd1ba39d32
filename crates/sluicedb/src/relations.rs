//! Shows the engine's published state to the SQL planner.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_rows::{ChangeBatch, Column};
use sluicedb_runtime::{Engine, SourceStatus, State};
use sluicedb_sql::{BoxError, Relation, Relations};

use crate::system::SystemTable;

/// All that one statement can read, as it was when the statement began.
pub(crate) struct PublishedRelations {
    pub(crate) state: Arc<State>,
    /// By source.
    pub(crate) statuses: BTreeMap<u32, SourceStatus>,
}

impl PublishedRelations {
    pub(crate) fn new(engine: &Engine) -> Self {
        let state = engine.state();
        let statuses = state
            .catalog()
            .sources
            .keys()
            .map(|&id| (id, engine.source_status(id)))
            .collect();
        Self { state, statuses }
    }
}

impl Relations for PublishedRelations {
    fn list(&self) -> Vec<Relation> {
        let stored = self.state.catalog().relations().map(|relation| Relation {
            id: relation.id,
            namespace: relation.namespace.to_owned(),
            name: relation.name.to_owned(),
            columns: relation.columns.to_vec(),
        });
        stored
            .chain(SystemTable::ALL.map(SystemTable::relation))
            .collect()
    }

    fn scan(
        &self,
        id: u32,
        columns: &[Column],
    ) -> Result<Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>, BoxError> {
        Ok(
            match SystemTable::ALL.into_iter().find(|table| table.id() == id) {
                Some(table) => Box::new(std::iter::once(Ok(table.read(self, columns)?))),
                None => Box::new(self.state.scan(id, columns)?.map(|batch| Ok(batch?))),
            },
        )
    }
}
