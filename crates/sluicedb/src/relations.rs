//! Shows a transaction's tables and views to the SQL planner.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::{Catalog, Holder};
use sluicedb_rows::{ChangeBatch, Column, KeySpan};
use sluicedb_runtime::{Reader, SourceStatus, Transaction};
use sluicedb_sql::{BoxError, Relation, Relations};

use crate::backend::Backend;
use crate::statement::Plan;
use crate::system::SystemTable;
use crate::{Error, Result};

/// Everything that a statement can name.
pub(crate) fn list(catalog: &Catalog) -> Arc<[Relation]> {
    let stored = catalog.relations().map(|relation| Relation {
        key: relation.key().to_vec(),
        table: match relation.holder {
            Holder::Table(table) => Some(table.clone()),
            Holder::Source(_) | Holder::View(_) => None,
        },
        ..Relation::new(
            relation.id,
            relation.namespace,
            relation.name,
            relation.columns.to_vec(),
        )
    });
    stored
        .chain(SystemTable::ALL.map(SystemTable::relation))
        .collect()
}

/// All that one statement reads, as it was when the statement began.
pub(crate) struct Visible {
    relations: Arc<[Relation]>,
    /// None if it reads nothing.
    reader: Option<Reader>,
    /// By source, if it reads them.
    statuses: BTreeMap<u32, SourceStatus>,
    backend: Arc<Backend>,
}

impl Visible {
    pub(crate) fn new(
        backend: &Arc<Backend>,
        transaction: &mut Transaction,
        plan: &Plan,
    ) -> Result<Self> {
        let reads = plan.prepared.reads();
        let reader = (!reads.is_empty()).then(|| transaction.reader(reads));
        let reader = reader.transpose().map_err(Error::of_engine)?;
        let statuses = match &reader {
            Some(reader) if reads.contains(&SystemTable::Sources.id()) => {
                let sources = reader.catalog().sources.keys();
                (sources.map(|&id| (id, backend.engine.source_status(id)))).collect()
            }
            _ => BTreeMap::new(),
        };
        Ok(Self {
            relations: plan.relations.clone(),
            reader,
            statuses,
            backend: backend.clone(),
        })
    }
}

impl Relations for Visible {
    fn list(&self) -> Vec<Relation> {
        self.relations.to_vec()
    }

    fn scan(
        &self,
        id: u32,
        columns: &[Column],
        spans: Option<&[KeySpan]>,
    ) -> Result<Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>, BoxError> {
        let reader = (self.reader.as_ref()).ok_or("internal error: a scan was not planned")?;
        let archives = &self.backend.archives;
        if let Some(table) =
            (reader.catalog().tables.get(&id)).filter(|own| own.archived().is_some())
        {
            let batches = archives.scan(table, columns, spans)?;
            return Ok(Box::new(batches.map(|batch| Ok(batch?))));
        }
        Ok(match SystemTable::with_id(id) {
            Some(table) => Box::new(std::iter::once(table.read(
                reader,
                &self.statuses,
                archives,
                columns,
            ))),
            None => Box::new(reader.scan(id, columns, spans)?.map(|batch| Ok(batch?))),
        })
    }
}
