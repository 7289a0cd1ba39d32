//! The catalog with the job of each view parsed, and how each relation's rows are laid out.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::{Catalog, Holder, Mode, View};
use sluicedb_flow::TableLayout;
use sluicedb_operators::Job;
use sluicedb_rows::{Column, ColumnType, NativeFormat, RowFormat};

use crate::{Error, Result, Settings, source, tables};

#[derive(Clone, Default)]
pub(crate) struct Definitions {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) jobs: BTreeMap<u32, Arc<Job>>,
}

impl Definitions {
    /// Parses the jobs that `older` does not have.
    pub(crate) fn new(catalog: Catalog, older: &Self) -> Result<Self> {
        let mut jobs = BTreeMap::new();
        for view in catalog.views.values() {
            let damaged = |error| {
                let name = view.full_name();
                Error::Fault(format!("the plan of view \"{name}\" is damaged: {error}"))
            };
            let job = match older.catalog.views.get(&view.id) {
                Some(known) if known.job == view.job => older.job(known).clone(),
                _ => serde_json::from_str(&view.job).map_err(damaged)?,
            };
            jobs.insert(view.id, job);
        }
        let catalog = Arc::new(catalog);
        Ok(Self { catalog, jobs })
    }

    pub(crate) fn catalog_mut(&mut self) -> &mut Catalog {
        Arc::make_mut(&mut self.catalog)
    }

    pub(crate) fn with_findings_of(&self, followed: &Self) -> Self {
        Self {
            catalog: Arc::new(self.catalog.with_findings_of(&followed.catalog)),
            jobs: self.jobs.clone(),
        }
    }

    /// The opposite of [`Self::with_findings_of`].
    pub(crate) fn without_findings(&self) -> Self {
        let mut bare = self.clone();
        let catalog = bare.catalog_mut();
        for source in catalog.sources.values_mut() {
            Arc::make_mut(source).tables.clear();
        }
        for view in catalog
            .views
            .values_mut()
            .filter(|view| view.stopped.is_some())
        {
            Arc::make_mut(view).stopped = None;
        }
        bare
    }

    pub(crate) fn job(&self, view: &View) -> &Arc<Job> {
        &self.jobs[&view.id]
    }

    pub(crate) fn add_view(&mut self, view: Arc<View>, job: Arc<Job>) {
        self.jobs.insert(view.id, job);
        self.catalog_mut().views.insert(view.id, view);
    }

    pub(crate) fn remove_view(&mut self, id: u32) {
        self.jobs.remove(&id);
        self.catalog_mut().views.remove(&id);
    }

    /// Each comes after those that it reads.
    pub(crate) fn views(&self, mode: Mode) -> impl Iterator<Item = &Arc<View>> {
        (self.catalog.views.values()).filter(move |view| view.mode == mode)
    }

    /// Whether a deferred view reads the relation itself.
    pub(crate) fn feeds_epochs(&self, relation: u32) -> bool {
        (self.views(Mode::Deferred)).any(|view| view.reads.contains_key(&relation))
    }

    /// What a view reads, in the order in which to fill it: right inputs first, so that a left join
    /// does not pad rows only to take them back.
    pub(crate) fn fill_order(&self, view: &View) -> Vec<u32> {
        let mut relations: Vec<u32> = Vec::new();
        for (relation, _) in self.job(view).scans() {
            if !relations.contains(&relation) {
                relations.insert(0, relation);
            }
        }
        relations
    }

    /// All state tables of a view.
    pub(crate) fn state_tables(&self, view: &View) -> impl Iterator<Item = u32> {
        self.job(view).table_ids().chain([view.failures_id])
    }

    /// The state table that holds the rows of a view or of a source's table.
    pub(crate) fn layout(&self, relation: u32) -> Result<TableLayout> {
        match self.jobs.get(&relation) {
            Some(job) => Ok(job.storage()?.0),
            None => Ok(source::table_layout(relation)),
        }
    }

    /// The columns of one of our tables or views, in the order in which its rows hold them.
    fn stored_columns(&self, relation: u32) -> Result<Option<Vec<Column>>> {
        if let Some(table) = self.catalog.tables.get(&relation) {
            return Ok(Some(tables::stored_columns(table)));
        }
        let Some(view) = self.catalog.views.get(&relation) else {
            return Ok(None);
        };
        let order = self.job(view).storage()?.1.into_iter();
        Ok(Some(order.map(|at| view.columns[at].clone()).collect()))
    }

    /// The types of the values in the rows of one of our tables or views.
    pub(crate) fn row_types(&self, relation: u32) -> Option<Vec<ColumnType>> {
        if let Some(table) = self.catalog.tables.get(&relation) {
            return Some(table.row_types());
        }
        let columns = self.stored_columns(relation).ok()??;
        Some(columns.iter().map(|column| column.column_type).collect())
    }

    /// Reads `columns` out of a relation's packed rows. `name` is what messages call it.
    pub(crate) fn row_format(
        &self,
        settings: &Settings,
        relation: u32,
        name: &str,
        columns: &[Column],
    ) -> Result<Arc<dyn RowFormat>> {
        let gone = || Error::Refused(format!("\"{name}\" no longer exists"));
        let found = self.catalog.relation(relation).ok_or_else(gone)?;
        if let Holder::Source(source) = found.holder {
            // A source knows its tables by their own names.
            let table = name
                .strip_prefix(&format!("{}.", source.name))
                .unwrap_or(name);
            let connector = settings.connector(&source.connector)?;
            return Ok(connector.row_format(table, columns));
        }
        let stored = self.stored_columns(relation)?.ok_or_else(gone)?;
        Ok(Arc::new(
            NativeFormat::new(&stored, columns).ok_or_else(gone)?,
        ))
    }
}
