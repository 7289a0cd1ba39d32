//! Shows a transaction's tables and views to the SQL planner.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use sluicedb_catalog::{Catalog, Holder};
use sluicedb_rows::{ChangeBatch, Column, KeySpan};
use sluicedb_runtime::{Reader, Scan, SourceStatus, Transaction};
use sluicedb_sql::{BoxError, Index, Relation, Relations};

use crate::backend::Backend;
use crate::saved::{self, Resolver};
use crate::statement::Plan;
use crate::system::SystemTable;
use crate::{Error, Result};

type Scanned = Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>;

/// Everything that a statement can name.
pub(crate) fn list(catalog: &Catalog) -> Arc<[Relation]> {
    let mut all: Vec<Relation> = (catalog.relations().map(|own| describe(catalog, own)))
        .chain(SystemTable::ALL.map(SystemTable::relation))
        .chain([Relation::clock(), Relation::watermarks()])
        .collect();
    if !catalog.plain_views.is_empty() {
        let mut resolver = Resolver::new(catalog, &all);
        let queries: Vec<_> = all.iter().map(|own| resolver.plain_view(own.id)).collect();
        for (relation, query) in all.iter_mut().zip(queries) {
            relation.view = query;
        }
    }
    all.into()
}

fn describe(catalog: &Catalog, relation: sluicedb_catalog::Relation<'_>) -> Relation {
    let table = match relation.holder {
        Holder::Table(table) => Some(table.clone()),
        _ => None,
    };
    let place = |id: &u32| relation.columns.iter().position(|own| own.id == *id);
    let index = |index: sluicedb_catalog::Index<'_>| Index {
        id: index.id,
        key: index.key.iter().map_while(place).collect(),
    };
    Relation {
        key: relation.key().to_vec(),
        watermark: table.as_ref().and_then(|table| Some(table.watermark()?.0)),
        indexes: catalog
            .indexes_of(relation)
            .into_iter()
            .map(index)
            .collect(),
        table,
        ..Relation::new(
            relation.id,
            relation.namespace,
            relation.name,
            relation.columns.to_vec(),
        )
    }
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

    fn reader_of(&self, id: u32, columns: &[Column]) -> Result<&Reader, BoxError> {
        let reader = (self.reader.as_ref()).ok_or("internal error: a scan was not planned")?;
        saved::check_columns(reader.catalog(), id, columns)?;
        Ok(reader)
    }

    fn counted(&self, scan: Scan) -> Scanned {
        let rows_read = self.backend.rows_read.clone();
        Box::new(scan.map(move |batch| {
            let batch = batch?;
            rows_read.fetch_add(batch.len() as u64, Ordering::Relaxed);
            Ok(batch)
        }))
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
    ) -> Result<Scanned, BoxError> {
        let reader = self.reader_of(id, columns)?;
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
            None => self.counted(reader.scan(id, columns, spans)?),
        })
    }

    fn scan_index(
        &self,
        id: u32,
        index: u32,
        columns: &[Column],
        spans: &[KeySpan],
    ) -> Result<Scanned, BoxError> {
        Ok(self.counted(
            self.reader_of(id, columns)?
                .scan_index(id, index, columns, spans)?,
        ))
    }
}
