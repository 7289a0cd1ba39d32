//! The catalog with the job of each view parsed, and how each relation's rows are laid out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sluicedb_catalog::{Catalog, Change, Holder, Mode, View};
use sluicedb_flow::{FlowNodeId, TableLayout};
use sluicedb_operators::Job;
use sluicedb_rows::{Column, ColumnType, NativeFormat, RowFormat};

use crate::failures::SoundViews;
use crate::{Error, Result, Settings, source, tables};

#[derive(Clone, Default)]
pub(crate) struct Definitions {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) jobs: BTreeMap<u32, Arc<Job>>,
    /// Of the replacements that keep some state: the part of the job that is not kept.
    partial_jobs: BTreeMap<u32, Arc<Job>>,
    pub(crate) sound: SoundViews,
}

impl Definitions {
    /// Parses the jobs that `older` does not have.
    pub(crate) fn new(catalog: Catalog, older: &Self) -> Result<Self> {
        let mut definitions = Self {
            catalog: Arc::new(catalog),
            ..Self::default()
        };
        for view in definitions.catalog.clone().views.values() {
            let damaged = |error| {
                let name = view.full_name();
                Error::Fault(format!("the plan of view \"{name}\" is damaged: {error}"))
            };
            let job = match older.catalog.views.get(&view.id) {
                Some(known) if known.job == view.job => older.jobs[&known.id].clone(),
                _ => serde_json::from_str(&view.job).map_err(damaged)?,
            };
            definitions.set_job(view, job)?;
        }
        Ok(definitions)
    }

    /// The definitions after a commit of the journal. It is the same `Arc` if that changed none.
    pub(crate) fn changed_by(self: &Arc<Self>, changes: &[Change]) -> Result<Arc<Self>> {
        if changes.is_empty() {
            return Ok(self.clone());
        }
        let mut catalog = Catalog::clone(&self.catalog);
        changes
            .iter()
            .try_for_each(|change| catalog.apply(change))?;
        Ok(Arc::new(Self::new(catalog, self)?))
    }

    pub(crate) fn catalog_mut(&mut self) -> &mut Catalog {
        self.sound = SoundViews::default();
        Arc::make_mut(&mut self.catalog)
    }

    pub(crate) fn with_findings_of(&self, followed: &Self) -> Self {
        Self {
            catalog: Arc::new(self.catalog.with_findings_of(&followed.catalog)),
            ..self.clone()
        }
    }

    /// The opposite of [`Self::with_findings_of`].
    pub(crate) fn without_findings(&self) -> Self {
        let mut bare = self.clone();
        let catalog = bare.catalog_mut();
        for source in catalog.sources.values_mut() {
            let source = Arc::make_mut(source);
            (source.tables, source.resyncs_done) = Default::default();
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

    /// What runs for the view now.
    pub(crate) fn job(&self, view: &View) -> &Arc<Job> {
        (self.partial_jobs.get(&view.id)).unwrap_or_else(|| &self.jobs[&view.id])
    }

    pub(crate) fn add_view(&mut self, view: Arc<View>, job: Arc<Job>) -> Result<()> {
        self.set_job(&view, job)?;
        self.catalog_mut().views.insert(view.id, view);
        Ok(())
    }

    fn set_job(&mut self, view: &View, job: Arc<Job>) -> Result<()> {
        if let Some(building) = view.building.as_ref().filter(|own| !own.kept.is_empty()) {
            self.partial_jobs
                .insert(view.id, Arc::new(job.above(&building.kept)?));
        }
        self.jobs.insert(view.id, job);
        Ok(())
    }

    pub(crate) fn remove_view(&mut self, id: u32) {
        self.jobs.remove(&id);
        self.partial_jobs.remove(&id);
        self.catalog_mut().views.remove(&id);
    }

    /// Each comes after those that it reads.
    pub(crate) fn views(&self, mode: Mode) -> impl Iterator<Item = &Arc<View>> {
        self.catalog
            .views_in_order()
            .into_iter()
            .filter(move |view| view.mode == mode)
    }

    /// Whether a deferred view reads the relation itself.
    pub(crate) fn feeds_epochs(&self, relation: u32) -> bool {
        (self.catalog.views.values())
            .any(|view| view.mode == Mode::Deferred && view.reads.contains_key(&relation))
    }

    /// The state tables that views of a mode have here, and no longer have in `newer`.
    pub(crate) fn freed_tables(&self, newer: &Self, mode: Mode) -> Vec<FlowNodeId> {
        let [before, after] = [self, newer].map(|own| {
            let tables_of = |view: &Arc<View>| {
                let scratch = view.building.as_ref().map(|building| building.scratch_id);
                own.jobs[&view.id]
                    .table_ids()
                    .chain([view.failures_id])
                    .chain(scratch)
            };
            own.views(mode)
                .flat_map(tables_of)
                .collect::<BTreeSet<u32>>()
        });
        before
            .difference(&after)
            .map(|&id| FlowNodeId::new(id))
            .collect()
    }

    /// The replacement here that has taken the place of its view in `newer`, with that view's id.
    pub(crate) fn switched(&self, newer: &Self, mode: Mode) -> Option<(&Arc<View>, u32)> {
        let replacement = self.catalog.building().filter(|view| view.mode == mode)?;
        let now = newer.catalog.views.get(&replacement.replaces()?)?;
        (now.failures_id == replacement.failures_id).then_some((replacement, now.id))
    }

    /// The state table that holds the rows of a view or of a source's table.
    pub(crate) fn layout(&self, relation: u32) -> Result<TableLayout> {
        match self.jobs.get(&relation) {
            Some(job) => Ok(job.storage()?.0),
            None => Ok(source::table_layout(relation)),
        }
    }

    /// The columns of one of our tables or views, in the order in which its rows hold them.
    pub(crate) fn stored_columns(&self, relation: u32) -> Result<Option<Vec<Column>>> {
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
        if found.is_watermark() {
            return Ok(Arc::new(
                NativeFormat::new(found.columns, columns).ok_or_else(gone)?,
            ));
        } else if let Holder::Source(source) = found.holder {
            // A source knows its tables by their own names.
            let table = name
                .strip_prefix(&format!("{}.", source.name))
                .unwrap_or(name);
            let connector = settings.connector(&source.connector)?;
            return Ok(match source.ingestion_column() {
                Some(_) => Arc::new(source::Stamped::new(&**connector, table, columns)),
                None => connector.row_format(table, columns),
            });
        }
        let stored = self.stored_columns(relation)?.ok_or_else(gone)?;
        Ok(Arc::new(
            NativeFormat::new(&stored, columns).ok_or_else(gone)?,
        ))
    }
}
