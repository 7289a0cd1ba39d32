//! Reading: everything as it was at the end of one epoch.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use sluicedb_catalog::{Catalog, View};
use sluicedb_flow::TableLayout;
use sluicedb_offsets::{Offset, StoreOffsets};
use sluicedb_operators::Job;
use sluicedb_rows::{ChangeBatch, Column, Failures, NativeFormat, PackedRows, RowFormat};
use sluicedb_store::{Snapshot, Store};

use crate::{Error, Result, Settings, failures, source};

/// The first byte of the keys of offsets, which are stored under their sources' ids.
const OFFSETS_PREFIX: &[u8] = b"o";

/// The catalog, with the job of each view parsed.
#[derive(Clone)]
pub(crate) struct Definitions {
    pub(crate) catalog: Catalog,
    pub(crate) jobs: BTreeMap<u32, Arc<Job>>,
}

impl Definitions {
    pub(crate) fn job(&self, view: &View) -> &Arc<Job> {
        &self.jobs[&view.id]
    }

    /// The state table that holds a relation's rows.
    pub(crate) fn layout(&self, relation: u32) -> Result<TableLayout> {
        match self.jobs.get(&relation) {
            Some(job) => Ok(job.storage()?.0),
            None => Ok(source::table_layout(relation)),
        }
    }

    /// Reads `columns` out of a relation's stored rows. `name` is what messages call it.
    pub(crate) fn row_format(
        &self,
        settings: &Settings,
        relation: u32,
        name: &str,
        columns: &[Column],
    ) -> Result<Arc<dyn RowFormat>> {
        let gone = || Error::Refused(format!("\"{name}\" no longer exists"));
        let found = self.catalog.relation(relation).ok_or_else(gone)?;
        if let Some(source) = found.source {
            // A source knows its tables by their own names.
            let table = name
                .strip_prefix(&format!("{}.", source.name))
                .unwrap_or(name);
            return Ok(settings
                .connector(&source.connector)?
                .row_format(table, columns));
        }
        let order = self.jobs.get(&relation).ok_or_else(gone)?.storage()?.1;
        let stored: Vec<Column> = order
            .into_iter()
            .map(|position| found.columns[position].clone())
            .collect();
        Ok(Arc::new(
            NativeFormat::new(&stored, columns).ok_or_else(gone)?,
        ))
    }
}

/// All tables, views and offsets at one durable point of the input.
#[derive(Clone)]
pub struct State {
    pub(crate) snapshot: Snapshot,
    pub(crate) definitions: Arc<Definitions>,
    pub(crate) offsets: StoreOffsets,
    settings: Settings,
}

impl State {
    pub(crate) fn load(store: &Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let snapshot = store.snapshot()?;
        let catalog = Catalog::load(&snapshot)?;
        let mut jobs = BTreeMap::new();
        for view in catalog.views.values() {
            let damaged = |error| {
                Error::Fault(format!(
                    "the plan of view \"{}\" is damaged: {error}",
                    view.name
                ))
            };
            jobs.insert(
                view.id,
                Arc::new(serde_json::from_str(&view.job).map_err(damaged)?),
            );
        }
        let offsets = StoreOffsets::new(store.clone(), OFFSETS_PREFIX);
        Ok(Self {
            snapshot,
            definitions: Arc::new(Definitions { catalog, jobs }),
            offsets,
            settings,
        })
    }

    /// The definitions.
    pub fn catalog(&self) -> &Catalog {
        &self.definitions.catalog
    }

    /// How far a source has been read.
    pub fn offset(&self, source: u32) -> Result<Option<Offset>> {
        Ok(self.offsets.get_at(&self.snapshot, &source.to_string())?)
    }

    /// Why reads of a view fail: a failing row in it, or in a view beneath it.
    pub fn failure(&self, view: u32) -> Result<Option<String>> {
        let views = self.catalog().with_views_beneath(view);
        views
            .into_iter()
            .find_map(|view| failures::describe(&self.snapshot, view).transpose())
            .transpose()
    }

    /// Reads some columns of a table or view.
    pub fn scan(&self, relation: u32, columns: &[Column]) -> Result<Scan> {
        let found = self
            .catalog()
            .relation(relation)
            .ok_or_else(|| Error::Refused("no such table or view".into()))?;
        if let (Some(_), Some(message)) = (found.source, found.stopped) {
            return Err(Error::Stopped(message.to_owned()));
        }
        if let Some(message) = self.failure(relation)? {
            return Err(Error::FailingRow(message));
        }
        Ok(Scan {
            rows: self.stored_rows(relation)?,
            format: self.definitions.row_format(
                &self.settings,
                relation,
                &found.full_name(),
                columns,
            )?,
            ready: VecDeque::new(),
        })
    }

    pub(crate) fn stored_rows(&self, relation: u32) -> Result<StoredRows> {
        let layout = self.definitions.layout(relation)?;
        Ok(StoredRows {
            snapshot: self.snapshot.clone(),
            layout,
            key_is_part_of_row: self.catalog().views.contains_key(&relation),
            vnodes: 0..layout.vnode_count(),
        })
    }
}

/// A relation's rows as they are stored, read a vnode at a time.
pub(crate) struct StoredRows {
    snapshot: Snapshot,
    layout: TableLayout,
    key_is_part_of_row: bool,
    vnodes: Range<usize>,
}

impl StoredRows {
    /// Reads until the rows are `enough`. None at the end.
    pub(crate) fn read(
        &mut self,
        enough: impl Fn(&PackedRows) -> bool,
    ) -> Result<Option<PackedRows>> {
        let mut rows = PackedRows::default();
        while !enough(&rows)
            && let Some(vnode) = self.vnodes.next()
        {
            self.layout.scan(&self.snapshot, vnode, |entry| {
                rows.push_with(entry.weight, |row| {
                    if self.key_is_part_of_row {
                        row.extend_from_slice(entry.key);
                    }
                    row.extend_from_slice(entry.value);
                });
            })?;
        }
        Ok((!rows.is_empty()).then_some(rows))
    }
}

/// The rows of a table or view, in no order. Every weight is 1: a row that is there twice comes twice.
pub struct Scan {
    rows: StoredRows,
    format: Arc<dyn RowFormat>,
    ready: VecDeque<ChangeBatch>,
}

impl Scan {
    fn next_batch(&mut self) -> Result<Option<ChangeBatch>> {
        if self.ready.is_empty()
            && let Some(rows) = self.rows.read(PackedRows::fills_batch)?
        {
            let mut failures = Failures::default();
            for range in rows.batches() {
                self.ready
                    .push_back(self.format.decode(&rows, range, &mut failures)?);
            }
            if let Some((message, _)) = failures.iter().next() {
                return Err(Error::FailingRow(message.to_owned()));
            }
        }
        let Some(batch) = self.ready.pop_front() else {
            return Ok(None);
        };
        if batch.weights().iter().any(|&weight| weight < 1) {
            return Err(sluicedb_rows::DamagedRow.into());
        }
        let (copies, rest) = batch.split_off_copies();
        if let Some(rest) = rest {
            self.ready.push_front(rest);
        }
        Ok(Some(copies))
    }
}

impl Iterator for Scan {
    type Item = Result<ChangeBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
