//! Shows a transaction's tables and views to the SQL planner.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use sluicedb_catalog::{Catalog, Holder, WATERMARKS};
use sluicedb_rows::{ChangeBatch, Column, KeySpan};
use sluicedb_runtime::{Cancellation, Reader, Scan, Transaction};
use sluicedb_sql::{BoxError, Index, Relation, Relations};

use crate::access::Rights;
use crate::backend::Backend;
use crate::saved::{self, Resolver};
use crate::serving::{Extension, Sight};
use crate::statement::Plan;
use crate::system::SystemTable;
use crate::{Error, Result};

type Scanned = Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>;

/// Everything that a statement can name, with what a server's user is denied.
pub(crate) fn list(catalog: &Catalog, user: Option<u32>) -> Result<Vec<Relation>> {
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
    if let Some(rights) = user
        .map(|user| Rights::of(catalog, user))
        .transpose()?
        .flatten()
    {
        (all.iter_mut()).for_each(|relation| relation.denial = rights.denial(relation.id));
    }
    Ok(all)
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
    let watermark = match relation.holder {
        Holder::Table(table) => table.watermark().map(|(column, _)| (column, WATERMARKS)),
        Holder::Source(source) => {
            (source.watermark.map(|own| own.0)).zip(source.watermark_relation())
        }
        _ => None,
    };
    Relation {
        key: relation.key().to_vec(),
        needs_whole_key: matches!(relation.holder, Holder::Source(_)),
        watermark: watermark.map(|own| own.0),
        watermark_holder: watermark.map_or(WATERMARKS, |own| own.1),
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
    /// Set for a server's connection, if it reads a relation that describes the database.
    sight: Option<Sight>,
    cancellation: Option<Cancellation>,
    /// None if it reads nothing.
    reader: Option<Reader>,
    backend: Arc<Backend>,
}

impl Visible {
    pub(crate) fn new(
        backend: &Arc<Backend>,
        transaction: &mut Transaction,
        plan: &Plan,
    ) -> Result<Self> {
        let mut reads = Cow::Borrowed(plan.prepared.reads());
        let is_descriptive = reads.iter().any(|&id| plan.catalog.relation(id).is_none());
        let sight = is_descriptive.then(|| plan.sight()).flatten();
        if let Some(sight) = &sight {
            reads
                .to_mut()
                .retain(|&id| extension_of(sight, id).is_none());
        }
        let reader = (!reads.is_empty()).then(|| transaction.reader(&reads));
        let reader = reader.transpose().map_err(Error::of_engine)?;
        Ok(Self {
            sight,
            cancellation: Cancellation::current(),
            reader,
            backend: backend.clone(),
        })
    }

    fn reader_of(&self, id: u32, columns: &[Column]) -> Result<&Reader, BoxError> {
        let reader = (self.reader.as_ref()).ok_or("internal error: a scan was not planned")?;
        saved::check_columns(reader.catalog(), id, columns)?;
        Ok(reader)
    }

    fn counted(&self, scan: Scan) -> Scanned {
        let (rows_read, cancellation) = (self.backend.rows_read.clone(), self.cancellation.clone());
        Box::new(scan.map(move |batch| {
            cancellation.iter().try_for_each(Cancellation::check)?;
            let batch = batch?;
            rows_read.fetch_add(batch.len() as u64, Ordering::Relaxed);
            Ok(batch)
        }))
    }
}

fn extension_of(sight: &Sight, id: u32) -> Option<&dyn Extension> {
    let extension = &*sight.settings.guest.as_ref()?.extension;
    extension.owns(id).then_some(extension)
}

impl Relations for Visible {
    fn check_cancelled(&self) -> Result<(), BoxError> {
        Ok(self.cancellation.iter().try_for_each(Cancellation::check)?)
    }

    fn scan(
        &self,
        id: u32,
        columns: &[Column],
        spans: Option<&[KeySpan]>,
    ) -> Result<Scanned, BoxError> {
        if let Some(sight) = &self.sight
            && let Some(extension) = extension_of(sight, id)
        {
            let all = extension.read(id, sight)?;
            let wanted = columns.iter().map(|own| all[own.id as usize].clone());
            let batch = ChangeBatch::new(wanted.collect(), vec![1; all[0].len()]);
            return Ok(Box::new(std::iter::once(Ok(batch))));
        }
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
                self.sight.as_ref().map(|own| own.user),
                &self.backend,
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
