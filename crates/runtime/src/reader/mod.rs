//! Reading tables and views, all at one point of the input.

mod fragments;
mod scan;
mod source_keys;
mod spans;
mod stored;

use std::sync::Arc;

use sluicedb_catalog::{CLOCK, Catalog, Holder, Source, View};
use sluicedb_connector::Rejection;
use sluicedb_offsets::Offset;
use sluicedb_rows::{Column, KeySpan};
use sluicedb_store::Snapshot;

pub use self::fragments::{FragmentFlow, FragmentState};
pub use self::scan::Scan;
pub(crate) use self::stored::{RowForm, StoredRows};
use crate::definitions::Definitions;
use crate::ledger::Tables;
use crate::shared::Shared;
use crate::state::State;
use crate::tables::index;
use crate::{Error, Progress, Result, Settings};

/// The relations that a statement asked for, as they were when it began.
#[derive(Clone)]
pub struct Reader {
    pub(crate) definitions: Arc<Definitions>,
    /// Our own tables and transactional views.
    pub(crate) tables: Snapshot,
    /// It covers the same commit as `tables` if a deferred relation was asked for.
    pub(crate) epoch: Arc<State>,
    pub(crate) settings: Arc<Settings>,
}

impl Reader {
    pub(crate) fn new(shared: &Shared, tables: &Tables, epoch: Arc<State>) -> Self {
        Self {
            definitions: Arc::new(tables.definitions.with_findings_of(&epoch.definitions)),
            tables: tables.snapshot.clone(),
            settings: shared.settings.clone(),
            epoch,
        }
    }

    /// The definitions.
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.definitions.catalog
    }

    /// How far a source has been read.
    pub fn offset(&self, source: u32) -> Result<Option<Offset>> {
        self.epoch.offset(source)
    }

    /// The rows that a source has skipped, in the order of their files and lines.
    pub fn rejections(&self, source: &Source) -> Result<Vec<Rejection>> {
        crate::source::rejections(&self.epoch.snapshot, source)
    }

    /// A source's watermark, and how many of its rows were late, if it has one.
    pub fn watermark(&self, source: &Source) -> Result<Option<(Option<i64>, i64)>> {
        crate::source::watermark(&self.epoch.snapshot, source)
    }

    /// Why reads of a view fail: a failing row in it, or in a view beneath it.
    pub fn failure(&self, view: u32) -> Result<Option<String>> {
        (self.definitions.sound).check(self.catalog(), view, &self.tables, &self.epoch.snapshot)
    }

    /// How far a view has been filled.
    pub fn progress(&self, view: &View) -> Result<Progress> {
        Progress::at(self.origin(view.id).1, view)
    }

    /// Reads some columns of a table or view: all rows, or at least those in `spans`.
    pub fn scan(
        &self,
        relation: u32,
        columns: &[Column],
        spans: Option<&[KeySpan]>,
    ) -> Result<Scan> {
        let rows = self.stored_rows(relation, spans)?;
        Scan::new(
            rows,
            self.origin(relation).0,
            &self.settings,
            relation,
            columns,
        )
    }

    /// Reads at least the rows whose key in an index lies in `spans`. If the index can't tell
    /// them, as while it is being filled, that is all rows.
    pub fn scan_index(
        &self,
        relation: u32,
        index: u32,
        columns: &[Column],
        spans: &[KeySpan],
    ) -> Result<Scan> {
        // This also fails as a read of the relation would.
        let all = self.stored_rows(relation, None)?;
        let definitions = self.origin(relation).0;
        let (id, rows) = match definitions.catalog.tables.get(&relation) {
            Some(table) => {
                let found = index::look_up(table, index, &self.tables, spans)?;
                (
                    relation,
                    found.map_or(all, |rows| StoredRows::Table(Box::new(rows))),
                )
            }
            None if self.is_usable_copy(index, columns)? => {
                (index, self.stored_rows(index, Some(spans))?)
            }
            None => (relation, all),
        };
        Scan::new(rows, definitions, &self.settings, id, columns)
    }

    fn is_usable_copy(&self, index: u32, columns: &[Column]) -> Result<bool> {
        let Some(copy) = self.origin(index).0.catalog.views.get(&index) else {
            return Ok(false);
        };
        let has = |wanted: &Column| {
            copy.columns
                .iter()
                .any(|own| (own.id, own.column_type) == (wanted.id, wanted.column_type))
        };
        Ok(copy.building.is_none()
            && copy.stopped.is_none()
            && columns.iter().all(has)
            && self.failure(index)?.is_none())
    }

    pub(crate) fn stored_rows(&self, id: u32, spans: Option<&[KeySpan]>) -> Result<StoredRows> {
        let (definitions, snapshot) = self.origin(id);
        let Some(relation) = definitions.catalog.relation(id) else {
            return Err(Error::Refused("a table has just been dropped".into()));
        };
        if let (Holder::Source(_), Some(message)) = (relation.holder, relation.stopped) {
            return Err(Error::Stopped(message.to_owned()));
        }
        if let Holder::View(view) = relation.holder
            && view.building.is_some()
        {
            let (name, percent) = (view.full_name(), 100.0 * self.progress(view)?.fraction);
            return Err(Error::Refused(format!(
                "view \"{name}\" is still being filled ({percent:.0}%); wait with FLUSH"
            )));
        }
        if matches!(relation.holder, Holder::View(_))
            && (relation.is_deferred() || self.catalog().is_read(CLOCK))
            && let Some(message) = self.failure(id)?
        {
            return Err(Error::FailingRow(message));
        }
        if let Some(spans) = spans
            && let Some(keys) = self.source_keys(relation, spans)?
        {
            return Ok(StoredRows::of_keys(snapshot, definitions.layout(id)?, keys));
        }
        StoredRows::new(definitions, snapshot, id, spans)
    }

    /// The store that holds a relation, with its definitions.
    pub(crate) fn origin(&self, id: u32) -> (&Definitions, &Snapshot) {
        match self.catalog().relation(id) {
            Some(relation) if !relation.is_deferred() => (&self.definitions, &self.tables),
            _ => (&self.epoch.definitions, &self.epoch.snapshot),
        }
    }
}
